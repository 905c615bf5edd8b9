from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation
from xdsl.ir.affine import AffineMap

from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.opaque import is_opaque
from hal_explore.dialects.shapes import element_of, is_tensor
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in, replace
from hal_explore.passes.extents import extents_of, map_of, rank_of
from hal_explore.passes.structured import empty_of_type, generic


@dataclass(frozen=True)
class WrapElementwise(KernelPass):
    """Each `arith` or `math` op on whole tensors is a `linalg.generic` of that op on scalars."""

    name = "kernel-wrap-elementwise"
    SWEEPS = False

    def rewrite(self, function: Function, b: Builder) -> None:
        for op in ops_in(function):
            if (
                op.name.startswith(("arith.", "math."))
                and not is_opaque(op)
                and any(map(is_tensor, op.operand_types))
            ):
                _wrap(b.before(op), op)


def _wrap(b: Builder, op: Operation) -> None:
    like = next(operand for operand in op.operands if is_tensor(operand.type))
    rank = rank_of(like)
    types = [element_of(value_type) for value_type in op.result_types]

    def body(elements: Sequence[Term]) -> list[Term]:
        operands = [element.value for element in elements[: len(op.operands)]]
        twin = op.create(operands=operands, result_types=types, properties=op.properties)
        return [b.term(result) for result in b.insert(twin).results]

    outputs = [empty_of_type(b, type, extents_of(b, like)) for type in op.result_types]
    maps = [
        AffineMap.identity(rank) if is_tensor(value.type) else map_of(rank, ())
        for value in (*op.operands, *outputs)
    ]
    replace(op, generic(b, op.operands, outputs, maps, body).results)
