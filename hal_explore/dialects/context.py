"""The xDSL context that the reader and the passes work in."""

from functools import cache

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.ir import Dialect

from hal_explore.dialects.hal.host_op import Folds
from hal_explore.dialects.hal_folding import Fold
from hal_explore.dialects.registry import ATTRIBUTES, OPS

Folds.patterns = (Fold(),)  # It builds ops of every dialect, so their definitions cannot import it.


@cache
def shared_context() -> Context:
    """A context of our own, which no other user of xDSL in the process sees."""
    context = Context(allow_unregistered=True)
    for name in dict.fromkeys(op_name.partition(".")[0] for op_name in OPS):
        ops = [op for op in OPS.values() if op.dialect_name() == name]
        attributes = [kind for kind in ATTRIBUTES.values() if kind.name.startswith(f"{name}.")]
        interfaces = [arith.ArithConstantMaterializationInterface()] if name == "arith" else []
        context.load_dialect(Dialect(name, ops, attributes, list(interfaces)))
    return context
