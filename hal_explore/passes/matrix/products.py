"""What a matrix instruction computes, given its layouts.

Each lane puts its part of the factors in memory that its subgroup shares. After a sync, it adds to
each element of its accumulator the products of the row and the column that the layouts point to.
"""

import itertools
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from xdsl.dialects.builtin import UnrealizedConversionCastOp, f32, f64, i32, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.traits import is_side_effect_free

from hal_explore.abi.matrix_layouts import Instruction, count, extents_in, indices_of, number_of
from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.matrix.lane_product import LaneProductOp
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, integer_bits, is_vector
from hal_explore.dialects.slices import integer_array
from hal_explore.passes.editing import replace
from hal_explore.passes.structured import store, store_tile
from hal_explore.passes.threads.workgroup import Workgroup
from hal_explore.passes.vector_ops import flattened, size_of, typed_as


class Factor(NamedTuple):
    """This lane's part of a matrix: a scalar or a vector."""

    value: SSAValue
    is_unsigned: bool = False


def sum_type(acc: Attribute) -> Attribute:
    """The type in which one instruction sums. A narrower accumulator is rounded once, after it."""
    element = element_of(acc)
    if bits := integer_bits(element):
        return i32 if bits <= 32 else i64
    return f64 if element == f64 else f32


def reduced_axes(instruction: Instruction) -> dict[str, int]:
    """The axes that are summed over, with their extents. The instruction's own `k` is the last."""
    kept = {"copy", "empty", *extents_in(instruction.acc.digits)}
    extents = extents_in(instruction.lhs.digits) | extents_in(instruction.rhs.digits)
    summed = {axis: extent for axis, extent in extents.items() if axis not in kept}
    return dict(sorted(summed.items(), key=lambda item: item[0] == "k"))


def _points(extents: Mapping[str, int]) -> list[dict[str, int]]:
    every = itertools.product(*map(range, extents.values()))
    return [dict(zip(extents, point, strict=True)) for point in every]


class _Pending(NamedTuple):
    """A product that is yet to be built. It sums over the axes that `start` does not fix."""

    instruction: Instruction
    is_unsigned: tuple[bool, bool]
    start: Mapping[str, int]


class Products:
    """Builds the matrix instructions of one function.

    `multiply` leaves a stand-in, and `finish` builds them. Instructions that follow each other then
    share one sync, and a factor that they share is stored once.
    """

    def __init__(self, b: Builder) -> None:
        self._b = b
        self._pending: dict[Operation, _Pending] = {}

    def multiply(
        self,
        op: Operation,
        instruction: Instruction,
        lhs: Factor,
        rhs: Factor,
        acc: Term,
        *,
        saturates: bool = False,
    ) -> Term:
        """This lane's part of `acc + lhs × rhs`, for `op`. `saturates` is for sums of i32."""
        b, element = self._b, element_of(acc.type)
        _check(b, op, instruction, [lhs.value, rhs.value, acc.value])
        saturates = saturates and element == i32
        wide = i64 if saturates else sum_type(element)
        outer = {axis: n for axis, n in reduced_axes(instruction).items() if axis != "k"}
        total = flattened(b, acc)
        for start in [{}] if wide == element else _points(outer):
            total = b.convert(total, wide)
            stand_in = UnrealizedConversionCastOp.get(
                [lhs.value, rhs.value, total.value], [total.type]
            )
            self._pending[stand_in] = _Pending(
                instruction, (lhs.is_unsigned, rhs.is_unsigned), start
            )
            total = b.term(b.insert(stand_in).results[0])
            if saturates:
                total = b.op("arith.minsi", b.op("arith.maxsi", total, -(2**31)), 2**31 - 1)
            total = b.convert(total, element)
        return typed_as(b, total, acc.type)

    def finish(self) -> None:
        for block in dict.fromkeys(op.parent for op in self._pending):
            assert block is not None
            self._finish_block(block)

    def _finish_block(self, block: Block) -> None:
        """Put off the products, and the pure ops that use them, until something needs a result."""
        put_off: dict[Operation | Block, None] = {}
        for op in list(block.ops):
            is_product = op in self._pending
            uses = [operand.owner in put_off for operand in op.operands]
            if is_product:
                needs_results = any(uses[:2])
            else:
                needs_results = bool(op.regions) or (any(uses) and not is_side_effect_free(op))
            if put_off and (needs_results or op is block.last_op):
                self._build([op for op in put_off if isinstance(op, Operation)], before=op)
                put_off, uses = {}, []
            if is_product or any(uses):
                put_off[op] = None
        assert not put_off, "a block with a product must have a terminator"

    def _build(self, ops: Sequence[Operation], *, before: Operation) -> None:
        b, products = self._b, [op for op in ops if op in self._pending]
        b.before(before).location = products[0].location
        group = Workgroup(b, products[0])
        lane, lanes = group.lane_id(), group.subgroup_size

        # Each factor takes one part for each lane, in the memory for the type that is summed in.
        places: dict[tuple[Factor, Attribute], int] = {}
        sizes: dict[Attribute, int] = {}
        for op in products:
            wide = element_of(op.results[0].type)
            for factor in self._factors_of(op):
                if (factor, wide) not in places:
                    places[factor, wide] = sizes.get(wide, 0)
                    sizes[wide] = places[factor, wide] + lanes * size_of(factor.value)
        memories = {wide: group.subgroup_memory([size], wide) for wide, size in sizes.items()}
        for (factor, wide), place in places.items():
            value = b.convert(factor.value, wide, factor.is_unsigned)
            _store_flat(b, value, memories[wide], lane * size_of(value) + place)
        group.sync()

        starts: dict[Instruction, list[Extent]] = {}
        for op in ops:
            if op not in self._pending:
                op.detach()
                b.place(op)
                continue
            b.location = op.location
            instruction, _, start = self._pending[op]
            if instruction not in starts:
                starts[instruction] = _first_places(instruction, lane)
            wide = element_of(op.results[0].type)
            at = [
                b.value(first + (places[factor, wide] + number_of(layout.digits, start)))
                for first, factor, layout in zip(
                    starts[instruction], self._factors_of(op), instruction, strict=False
                )
            ]
            product = LaneProductOp.create(
                operands=[memories[wide], *at, op.operands[2]],
                properties=dict(_offsets(instruction, tuple(start))),
                result_types=op.result_types,
            )
            replace(op, b.insert(product).results)

    def _factors_of(self, op: Operation) -> list[Factor]:
        return list(map(Factor, op.operands[:2], self._pending[op].is_unsigned))


def _check(
    b: Builder, op: Operation, instruction: Instruction, operands: Sequence[SSAValue]
) -> None:
    lanes = Workgroup(b, op).subgroup_size
    if lanes != instruction.subgroup_size:
        hint = f"this instruction is for subgroups of {instruction.subgroup_size}"
        raise cannot_run(op, f"on subgroups of {lanes}", hint)
    for operand, layout in zip(operands, instruction, strict=True):
        if size_of(operand) != (wanted := count(layout.elements)):
            raise error_at(op, f"each lane must give {wanted} elements, not {operand.type}")


def _store_flat(b: Builder, value: Term, memory: SSAValue, at: Extent) -> None:
    if is_vector(value.type):
        store_tile(b, flattened(b, value), memory, [at], [[1]], [size_of(value)])
    else:
        store(b, value, memory, [at])


def _first_places(instruction: Instruction, lane: Extent) -> list[Extent]:
    """Where in each factor this lane finds the first term for its first element."""
    indices = indices_of(instruction.acc.lanes, lane)
    if any(digit.axis == "copy" for digit in instruction.lhs.lanes):
        indices["copy"] = indices_of(instruction.lhs.lanes, lane)["copy"]
    return [number_of(layout.digits, indices) for layout in instruction[:2]]


@lru_cache(64)
def _offsets(instruction: Instruction, fixed: tuple[str, ...]) -> Mapping[str, Attribute]:
    """How far from there the other terms are. Places add up, as no two indices share a digit."""
    digits = instruction.acc.elements
    summed = {axis: n for axis, n in reduced_axes(instruction).items() if axis not in fixed}
    points = {
        "elements": [indices_of(digits, element) for element in range(count(digits))],
        "steps": _points(summed),
    }
    return {
        f"{side}_{kind}": integer_array([number_of(layout.digits, point) for point in listed])
        for side, layout in (("lhs", instruction.lhs), ("rhs", instruction.rhs))
        for kind, listed in points.items()
    }
