"""Lowers `iree_codegen.inner_tiled`: to generics on whole tiles, or to a product among lanes."""

import math
from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import SSAValue

from hal_explore.abi.encoding import linear_index
from hal_explore.abi.matrix_layouts import (
    Digit,
    Instruction,
    count,
    extents_in,
    indices_of,
    number_of,
)
from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.matrix.inner_tiled import InnerTiledOp, MmaSemantics
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, is_tensor, shape_of
from hal_explore.passes.extents import extents_of, load, map_of, unravelled
from hal_explore.passes.matrix.intrinsics import Kind, kind_of
from hal_explore.passes.matrix.lowering import LOWERINGS, Lowering
from hal_explore.passes.matrix.orientation import order_of
from hal_explore.passes.matrix.products import Factor, sum_type
from hal_explore.passes.structured import empty, fill, generic, tabulate
from hal_explore.passes.vector_ops import as_tensor, as_vector


@LOWERINGS.register(InnerTiledOp)
def _lower_inner_tiled(lowering: Lowering, op: InnerTiledOp) -> Sequence[Term | SSAValue]:
    b, kind = lowering.b, kind_of(op)
    if not isinstance(op.semantics, MmaSemantics) or (len(op.inputs), len(op.outputs)) != (2, 1):
        raise cannot_run(op, "other than as a product of two factors, with its semantics given")
    acc = op.outputs[0]
    if not op.semantics.flag("distributed"):
        total = _multiply_tiles(b, op, kind)
        return [total if is_tensor(acc.type) else as_vector(b, total)]
    if kind.instruction is None:
        raise cannot_run(op, f"on lanes with {op.kind}", "we have no layout for it")
    total = _multiply_parts(lowering, op, kind.instruction).value
    return [as_tensor(b, total, acc) if is_tensor(acc.type) else total]


def _loop_axes(op: InnerTiledOp, operand: int) -> list[str]:
    return [f"d{loop}" for loop in op.loops_of(operand)]


def _multiply_parts(lowering: Lowering, op: InnerTiledOp, instruction: Instruction) -> Term:
    """The op's loops are just more digits of a position in each lane's operands."""
    b, extents = lowering.b, dict[str, int]()
    layouts = list(instruction)
    for number, operand in enumerate(op.operands):
        if DYNAMIC_INDEX in (shape := shape_of(operand.type)):
            raise cannot_run(op, "on lanes with a dynamic shape")
        # The dimensions of 1 are where the lanes' digits were, so moving them changes nothing.
        moved = [
            place
            for place, n in zip(op.permutation_of(number), op.tile_of(number), strict=True)
            if n > 1
        ]
        if moved != sorted(moved):
            raise cannot_run(op, "on lanes with a permutation")
        loops = list(map(Digit, _loop_axes(op, number), shape))
        if any(extents.setdefault(axis, size) != size for axis, size, _ in loops):
            raise error_at(op, f"the shapes of {op.name} disagree")
        layouts[number] = layouts[number]._replace(elements=(*loops, *layouts[number].elements))
    lhs, rhs, acc = (as_vector(b, operand) for operand in op.operands)
    factors = Factor(lhs.value), Factor(rhs.value)
    return lowering.products.multiply(op, Instruction(*layouts), *factors, acc)


class _Tiles:
    """An operand, and a view of it with one dimension for each loop and each axis of its tiles."""

    def __init__(self, b: Builder, op: InnerTiledOp, number: int, kind: Kind) -> None:
        digits = kind.tiles[number]
        self._b = b
        self._stored = as_tensor(b, op.operands[number])
        self._digits = [digit for digit in digits if digit.size > 1]
        self._tile = op.tile_of(number)
        self._order = order_of(op, number, kind.instruction and kind.instruction[number])
        if DYNAMIC_INDEX in self._tile or math.prod(self._tile) != count(digits):
            raise error_at(op, f"a tile of {self._stored.type} must have {count(digits)} elements")
        self._unpermuted = [size for _, size in sorted(zip(self._order, self._tile, strict=True))]
        self._extents = extents_in(self._digits)
        self._loops = len(op.loops_of(number))
        self._is_plain = len(self._extents) == len(self._digits) and self._unpermuted == list(
            self._extents.values()
        )
        axes = list(self._extents)
        self.axes = _loop_axes(op, number) + (
            [axes[i] for i in self._order] if self._is_plain else axes
        )

    def _rearranged(
        self, source: SSAValue, tile: Sequence[int], place: Callable[[list[Term]], Sequence[Extent]]
    ) -> SSAValue:
        """Tiles of a new shape. `place` says where in the old tile an element comes from."""
        if self._is_plain:
            return source
        b, loops = self._b, self._loops
        target = empty(b, [*extents_of(b, source)[:loops], *tile], element_of(source.type))
        return tabulate(
            b, target, lambda at: load(b, source, [*at[:loops], *place(at[loops:])])
        ).results[0]

    def view(self) -> SSAValue:
        def place(at: list[Term]) -> Sequence[Extent]:
            position = number_of(self._digits, dict(zip(self._extents, at, strict=True)))
            unpermuted = unravelled(self._b, position, self._unpermuted)
            return [unpermuted[axis] for axis in self._order]

        return self._rearranged(self._stored, list(self._extents.values()), place)

    def from_view(self, view: SSAValue) -> SSAValue:
        def place(at: list[Term]) -> Sequence[Extent]:
            unpermuted = [at[self._order.index(axis)] for axis in range(len(at))]
            indices = indices_of(self._digits, linear_index(unpermuted, self._unpermuted))
            return [indices[axis] for axis in self._extents]

        return self._rearranged(view, self._tile, place)


def _accumulate(
    b: Builder, operands: Sequence[tuple[SSAValue, Sequence[str]]], add: Callable[..., Term]
) -> SSAValue:
    """A generic on tensors whose dimensions are named. The last is the output, and `k` is innermost."""
    *inputs, (output, kept) = operands
    named = dict.fromkeys([*kept, *(axis for _, axes in inputs for axis in axes)])
    loops = sorted(named, key=lambda axis: axis == "k")
    maps = [map_of(len(loops), [loops.index(axis) for axis in axes]) for _, axes in operands]
    summed = [loop for loop, axis in enumerate(loops) if axis not in kept]
    tensors = [tensor for tensor, _ in inputs]
    return generic(b, tensors, [output], maps, lambda x: [add(*x)], summed).results[0]


def _multiply_tiles(b: Builder, op: InnerTiledOp, kind: Kind) -> SSAValue:
    operands = [_Tiles(b, op, number, kind) for number in range(3)]
    *factors, acc = [(tiles.view(), tiles.axes) for tiles in operands]
    element = element_of(acc[0].type)
    wide = sum_type(element)

    def add_product(lhs: Term, rhs: Term, total: Term) -> Term:
        return total + b.convert(lhs, wide) * b.convert(rhs, wide)

    if element == wide:
        return operands[-1].from_view(_accumulate(b, [*factors, acc], add_product))

    # Each instruction sums in the wide type, and rounds once.
    extents = {
        axis: extent
        for tensor, axes in (acc, *factors)
        for axis, extent in zip(axes, extents_of(b, tensor), strict=True)
        if axis != "k"
    }
    zeros = fill(b, empty(b, list(extents.values()), wide), 0).results[0]
    sums = _accumulate(b, [*factors, (zeros, list(extents))], add_product)

    def add_sum(sum: Term, total: Term) -> Term:
        return b.convert(b.convert(total, wide) + sum, element)

    return operands[-1].from_view(_accumulate(b, [(sums, list(extents)), acc], add_sum))
