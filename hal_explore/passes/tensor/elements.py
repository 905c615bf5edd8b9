"""The element of a tensor op's result at some indices."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from xdsl.dialects import tensor as stock_tensor
from xdsl.ir import SSAValue

from hal_explore.abi.encoding import linear_index
from hal_explore.dialects.builder import Builder, Condition, Extent, Term
from hal_explore.dialects.shapes import element_of
from hal_explore.dialects.slices import integers_in
from hal_explore.dialects.syntax import INDEX
from hal_explore.dialects.upstream import pack, tensor
from hal_explore.passes.checks.guard import check_index
from hal_explore.passes.extents import (
    extents_of,
    groups_of,
    indices_in_slice,
    indices_in_whole,
    load,
    padding_of,
    rank_of,
    unravelled,
)


def _either(
    b: Builder, inside: Condition, source: SSAValue, at: Sequence[Extent], otherwise: Any
) -> Term:
    return b.branch(inside, lambda: [load(b, source, at)], lambda: [otherwise()])[0]


def _inside(b: Builder, source: SSAValue, at: Sequence[Extent]) -> Condition:
    return b.all(b.compare("ult", *pair) for pair in zip(at, extents_of(b, source), strict=True))


def _extracted(b: Builder, op: stock_tensor.ExtractSliceOp, at: list[Term]) -> Term:
    return load(b, op.source, indices_in_whole(b, op, at))


def _with_slice(b: Builder, op: stock_tensor.InsertSliceOp, at: list[Term]) -> Term:
    is_inserted, inner = indices_in_slice(b, op, at)
    return _either(b, is_inserted, op.source, inner, lambda: load(b, op.dest, at))


def _with_element(b: Builder, op: stock_tensor.InsertOp, at: list[Term]) -> Term:
    here = b.all(b.compare("eq", *pair) for pair in zip(at, op.indices, strict=True))
    return b.term(b.select(here, op.scalar, load(b, op.dest, at)))


def _listed(b: Builder, op: stock_tensor.FromElementsOp, at: list[Term]) -> Term:
    position = linear_index(at, extents_of(b, op.result))
    chosen = b.term(op.elements[0] if op.elements else 0, element_of(op.result.type))
    for number, element in enumerate(op.elements[1:], 1):
        chosen = b.term(b.select(b.compare("eq", position, number), element, chosen))
    return chosen


def _generated(b: Builder, op: tensor.PadOp | tensor.GenerateOp, at: list[Term]) -> Term:
    *body, ending = op.body.block.ops
    for argument, index in zip(op.body.block.args, at, strict=True):
        argument.replace_all_uses_with(index.value)
    for each in body:
        each.detach()
        b.place(each)
    return b.term(ending.operands[0])


def _reshaped(b: Builder, op: tensor.ReshapeOp, at: list[Term]) -> Term:
    position = linear_index(at, extents_of(b, op.result))
    return load(b, op.source, unravelled(b, position, extents_of(b, op.source)))


def _coordinates(b: Builder, op: tensor.IndexedOp, at: Sequence[Extent]) -> dict[int, Term]:
    """Where the list of indices at `at` points, along each axis that it has a say in."""
    extents = extents_of(b, op.whole)
    found = {
        axis: b.convert(load(b, op.indices, [*at, position]), INDEX)
        for position, axis in enumerate(integers_in(op.dims))
    }
    for axis, index in found.items():
        check_index(b, axis, index, extents[axis])
    return found


def _gathered(b: Builder, op: tensor.GatherOp, at: list[Term]) -> Term:
    batch = rank_of(op.indices) - 1
    picked = _coordinates(b, op, at[:batch])
    rest = dict(zip(op.kept_axes, at[batch:], strict=True))
    return load(b, op.source, [(rest | picked)[axis] for axis in range(rank_of(op.source))])


def _scattered(b: Builder, op: tensor.ScatterOp, at: list[Term]) -> Term:
    """Each element looks through all the indices for one that points to it."""
    *batch, _ = extents_of(b, op.indices)

    def search(outer: list[Extent], found: Sequence[Term]) -> Sequence[Term]:
        if len(outer) < len(batch):
            return b.loop((0, batch[len(outer)], 1), lambda i, x: search([*outer, i], x), found)
        picked = _coordinates(b, op, outer)
        inner = [0 if axis in picked else at[axis] for axis in op.kept_axes]
        here = b.all(b.compare("eq", at[axis], index) for axis, index in picked.items())
        return [b.select(here, load(b, op.source, [*outer, *inner]), found[0])]

    return search([], [load(b, op.whole, at)])[0]


def _padded(b: Builder, op: tensor.PadOp, at: list[Term]) -> Term:
    inner = [index - low for index, low in zip(at, padding_of(b, op)[0], strict=True)]
    return _either(b, _inside(b, op.source, inner), op.source, inner, lambda: _generated(b, op, at))


def _concatenated(b: Builder, op: stock_tensor.ConcatOp, at: list[Any]) -> Term:
    """By halves, since drivers limit how deep branches nest."""
    axis = op.dim.value.data
    starts: list[Any] = [0, *accumulate(extents_of(b, each)[axis] for each in op.inputs[:-1])]

    def among(first: int, stop: int) -> Sequence[Term]:
        if (middle := (first + stop) // 2) == first:
            return [
                load(b, op.inputs[first], [*at[:axis], at[axis] - starts[first], *at[axis + 1 :]])
            ]
        is_early = b.compare("ult", at[axis], starts[middle])
        return b.branch(is_early, lambda: among(first, middle), lambda: among(middle, stop))

    return among(0, len(op.inputs))[0]


def _expanded(b: Builder, op: stock_tensor.ExpandShapeOp, at: list[Term]) -> Term:
    extents = extents_of(b, op.result)
    groups = groups_of(op)
    return load(
        b, op.src, [linear_index([at[i] for i in g], [extents[i] for i in g]) for g in groups]
    )


def _collapsed(b: Builder, op: stock_tensor.CollapseShapeOp, at: list[Any]) -> Term:
    extents, inner = extents_of(b, op.src), list[Extent]([0] * rank_of(op.src))
    for index, group in zip(at, groups_of(op), strict=True):
        for axis in reversed(group[1:]):
            inner[axis], index = index % extents[axis], index // extents[axis]
        inner[group[0]] = index
    return load(b, op.src, inner)


def _packed(b: Builder, op: pack.PackOp, at: list[Term]) -> Term:
    rank = rank_of(op.source)
    inner: list[Any] = [at[list(op.outer_axes(rank)).index(axis)] for axis in range(rank)]
    for axis, index, tile in zip(
        op.tiled_axes, at[rank:], extents_of(b, op.dest)[rank:], strict=True
    ):
        inner[axis] = inner[axis] * tile + index
    inside = op.padding_value is None or _inside(b, op.source, inner)
    return _either(b, inside, op.source, inner, lambda: b.term(op.padding_value or 0))


def _unpacked(b: Builder, op: pack.UnpackOp, at: list[Term]) -> Term:
    tiles = dict(zip(op.tiled_axes, extents_of(b, op.source)[len(at) :], strict=True))
    outer = [at[axis] // tiles.get(axis, 1) for axis in op.outer_axes(len(at))]
    return load(b, op.source, [*outer, *(at[axis] % tile for axis, tile in tiles.items())])


ELEMENT_OF: dict[str, Any] = {
    "tensor.extract_slice": _extracted,
    "tensor.insert_slice": _with_slice,
    "tensor.insert": _with_element,
    "tensor.from_elements": _listed,
    "tensor.pad": _padded,
    "tensor.generate": _generated,
    "tensor.reshape": _reshaped,
    "tensor.gather": _gathered,
    "tensor.scatter": _scattered,
    "tensor.concat": _concatenated,
    "tensor.expand_shape": _expanded,
    "tensor.collapse_shape": _collapsed,
    **dict.fromkeys(("tensor.pack", "linalg.pack"), _packed),
    **dict.fromkeys(("tensor.unpack", "linalg.unpack"), _unpacked),
}
