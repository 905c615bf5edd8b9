"""How tensors flow through a host function, in IR from before `stream`."""

from collections import Counter
from collections.abc import Sequence

from markupsafe import Markup
from xdsl.dialects import tensor as stock_tensor
from xdsl.ir import BlockArgument, Operation, SSAValue

from hal_explore.abi.encoding import shaped_name
from hal_explore.dialects.flow.dispatch import DispatchOp, RegionOp, WorkgroupsOp
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.host_tensors import host_ops, needs_kernel
from hal_explore.dialects.opaque import name_of
from hal_explore.dialects.origin import line_of
from hal_explore.dialects.shapes import element_of, is_tensor, shape_of
from hal_explore.dialects.upstream import tensor
from hal_explore.errors import counted, listed
from hal_explore.views.export import MOST_NODES
from hal_explore.views.graph import Graph
from hal_explore.views.html import join, note

_CARRY_NO_DATA = (tensor.EmptyOp, stock_tensor.DimOp)


def work_facts(kernels: Sequence[Operation]) -> list[str]:
    """Counts of the work that is in no executable yet."""
    regions = sum(isinstance(op, RegionOp | WorkgroupsOp) for op in kernels)
    counts = {"dispatch region": regions, "tensor op": len(kernels) - regions}
    return [counted(count, noun) for noun, count in counts.items() if count]


def work_text(function: Function) -> str:
    """Its kinds of tensor ops and dispatches, the commonest first. Empty if it has none."""
    work = (op for op in host_ops(function) if needs_kernel(op) or isinstance(op, DispatchOp))
    counts = Counter(map(name_of, work)).most_common()
    return listed(f"{count} {name}" for name, count in counts) if counts else ""


def _label(op: Operation) -> tuple[str, str]:
    if isinstance(op, DispatchOp):
        return op.export, name_of(op)
    if isinstance(op, RegionOp | WorkgroupsOp):
        inner = dict.fromkeys(
            name_of(step)
            for step in op.body.blocks[0].ops
            if name_of(step).startswith(("linalg.", "iree_linalg_ext."))
        )
        return listed(inner, 3) if inner else name_of(op), f"dispatch region, line {line_of(op)}"
    return name_of(op), f"line {line_of(op)}"


def _tensors_used(op: Operation) -> list[SSAValue]:
    """With those that a kernel's body reads from around it."""
    users = op.walk() if needs_kernel(op) else [op]
    return [*dict.fromkeys(v for user in users for v in user.operands if is_tensor(v.type))]


def host_graph(function: Function) -> Markup:
    """Empty for a function that does no work on tensors."""
    if not work_text(function):
        return join()
    ops = [
        op
        for op in host_ops(function)
        if not isinstance(op, _CARRY_NO_DATA)
        and any(map(is_tensor, (*op.operand_types, *op.result_types)))
    ]
    if len(ops) > MOST_NODES:
        name = function.sym_name.data
        return note(f"@{name} has too many ops on tensors to draw: {work_text(function)}")
    graph = Graph("TB" if len(ops) > 8 else "LR")
    keys: dict[Operation | SSAValue, str] = {}
    for argument in function.body.blocks[0].args:
        if is_tensor(argument.type):
            keys[argument] = f"a{argument.index}"
            graph.node(keys[argument], f"argument {argument.index}", "")
    for number, op in enumerate(ops):
        keys[op] = f"n{number}"
        graph.node(keys[op], *_label(op))
    for op in ops:
        for value in _tensors_used(op):
            # What a loop carries comes from the loop.
            maker = value.block.parent_op() if isinstance(value, BlockArgument) else value.owner
            source = keys.get(value) or (isinstance(maker, Operation) and keys.get(maker))
            if source and maker is not op:
                shape = [None if extent < 0 else extent for extent in shape_of(value.type)]
                graph.edge(source, keys[op], shaped_name(shape, element_of(value.type)))
    return graph.image(f"The tensors of {function.sym_name.data}")
