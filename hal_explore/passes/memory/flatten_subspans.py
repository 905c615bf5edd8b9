"""Flattens memrefs to one dimension.

Each view (a subview, cast or reshape) is traced to its root, as an offset and strides. An access
then indexes the flat root directly, and the view ops are erased.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.dialects import memref as stock_memref
from xdsl.dialects.builtin import DenseResourceAttr, MemRefType, StridedLayoutAttr, TensorType
from xdsl.ir import Attribute, Operation, SSAValue

from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder, Extent, mixed
from hal_explore.dialects.dense import dense_attr, is_dense, stored_values
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.matrix.lane_product import LaneProductOp
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.resources import resource_values
from hal_explore.dialects.shapes import element_of, is_memref, is_vector, shape_of, stored_bits
from hal_explore.dialects.slices import Slice, dynamic_of, static_of
from hal_explore.dialects.upstream import memref
from hal_explore.dialects.upstream.amdgpu import BufferCastOp
from hal_explore.dialects.upstream.atomics import CompareExchangeOp
from hal_explore.passes.base import KernelPass
from hal_explore.passes.bounds import BOUNDS, reach_of
from hal_explore.passes.editing import erase, ops_in, replace
from hal_explore.passes.extents import extents_of, groups_of, kept_axes, load, row_major_strides
from hal_explore.passes.structured import alloc, load_tile, store, store_tile

_Access = memref.LoadOp | memref.StoreOp | kernel.TileAccess | CompareExchangeOp


@dataclass(frozen=True)
class FlattenSubspans(KernelPass):
    """Every memref is a whole subspan, allocation, constant or `memref.view`, with one dimension of scalars."""

    name = "kernel-flatten-subspans"

    def rewrite(self, function: Function, b: Builder) -> None:
        views: dict[SSAValue, _View] = {}
        gone: list[Operation] = []
        for op in ops_in(function):
            if any(is_memref(value.type) for value in (*op.operands, *op.results)):
                b.before(op)
                if isinstance(op, _Access):
                    _access(b, op, views[op.memref])
                    continue
                if isinstance(op, LaneProductOp):
                    op.operands[0] = views[op.memref].flat
                    continue
                if isinstance(op, memref.MetadataOp):
                    _give_metadata(b, op, views[op.source])
                if op.results:
                    views[op.results[0]] = _view(b, op, views, function)
                elif not isinstance(op, stock_memref.DeallocOp | memref.AssumeAlignmentOp):
                    raise cannot_run(op, "on memrefs")
                gone.append(op)
        for op in reversed(gone):
            erase(op)


@dataclass(frozen=True)
class _View:
    """A memref as a strided window on a flat one."""

    flat: SSAValue
    offset: Extent
    strides: Sequence[Extent]
    base: Extent | None = 0
    """Where the memref's base lies, from which its own offset counts. None: at its binding's."""
    is_inside: bool = True
    """Whether all of its elements are known to be in the flat memref."""

    def moved(self, offset: Extent, strides: Sequence[Extent]) -> "_View":
        return _View(self.flat, offset, strides, self.base, self.is_inside)

    def distance(self, indices: Sequence[Extent]) -> Extent:
        return sum(index * stride for index, stride in zip(indices, self.strides, strict=True))


def _view(b: Builder, op: Operation, views: dict[SSAValue, _View], function: Function) -> _View:
    if isinstance(op, SubspanOp | memref.AllocOp | stock_memref.GetGlobalOp):
        extents = extents_of(b, op.results[0])
        layout = cast("MemRefType[Attribute]", op.results[0].type).layout
        # IREE gives a subspan's type an offset unless the subspan starts at its binding's start.
        has_offset = isinstance(layout, StridedLayoutAttr) and layout.get_offset() != 0
        base = None if has_offset and isinstance(op, SubspanOp) else 0
        return _View(
            _root(b, op, math.prod(extents), function), 0, row_major_strides(extents), base
        )
    source = views.get(op.operands[0]) if op.operands else None
    match op:
        case BufferCastOp() if source and op.resets_offset:
            return dataclasses.replace(source, base=source.offset)
        case memref.MetadataOp() if source:
            return _reinterpreted(b, op.base, source, 0, ())
        case stock_memref.ReinterpretCastOp() if source:
            (offset,), _, strides = map(b.extents, Slice.of(op))
            return _reinterpreted(b, op.result, source, offset, strides)
        case stock_memref.ViewOp() if source and source.is_inside and source.strides == [1]:
            return _retyped(b, op, source)
        case memref.CastOp() | memref.AssumeAlignmentOp() if source:
            return source
        case stock_memref.SubviewOp() if source:
            offsets, _, steps = map(b.extents, Slice.of(op))
            strides = [source.strides[axis] * steps[axis] for axis in kept_axes(op)]
            return source.moved(source.offset + source.distance(offsets), strides)
        case stock_memref.ExpandShapeOp() if source:
            extents = extents_of(b, op.result)
            groups = zip(groups_of(op), source.strides, strict=True)
            strides = [
                s * inner_stride
                for group, s in groups
                for inner_stride in row_major_strides([extents[i] for i in group])
            ]
            return source.moved(source.offset, strides or [1] * len(extents))
        case stock_memref.CollapseShapeOp() if source:
            strides = [_merged(b, op, source, group) for group in groups_of(op)]
            return source.moved(source.offset, strides)
        case _:
            raise cannot_run(op, "on memrefs")


def _base_of(b: Builder, view: _View, type: Attribute) -> Extent:
    if view.base is not None:
        return view.base
    subspan = cast(SubspanOp, view.flat.owner)
    return 0 - b.extent(subspan.byte_offset or 0) * 8 // (stored_bits(type) or 8)


def _give_metadata(b: Builder, op: memref.MetadataOp, view: _View) -> None:
    """`kernel-guard` has replaced the sizes."""
    numbers = view.offset - _base_of(b, view, op.source.type), *view.strides
    for result, number in zip((op.offset, *op.strides), numbers, strict=True):
        result.replace_all_uses_with(b.value(number))


def _reinterpreted(
    b: Builder, result: SSAValue, source: _View, offset: Extent, strides: Sequence[Extent]
) -> _View:
    base = _base_of(b, source, result.type)
    return _View(source.flat, base + offset, strides, base, is_inside=False)


def _retyped(b: Builder, op: stock_memref.ViewOp, source: _View) -> _View:
    """The view is a root of its own, since its elements are not those of its source."""
    extents = extents_of(b, op.result)
    element, lanes = _scalars_in(op.result.type)
    size = mixed([math.prod(extents) * lanes])
    operands = [source.flat, b.value(source.offset + b.extent(op.byte_shift)), *dynamic_of(size)]
    flat = op.create(operands=operands, result_types=[MemRefType(element, static_of(size))])
    _stop_watching(source.flat)
    return _View(b.insert(flat).result, 0, row_major_strides(extents))


def _stop_watching(flat: SSAValue) -> None:
    """A checked run sees no atomic or view write to it, so cannot tell what nothing has written."""
    cast(Operation, flat.owner).attributes.pop(kernel.WATCHED, None)


def _scalars_in(type: Attribute) -> tuple[Attribute, int]:
    """The type and the number of the scalars in one element of a memref."""
    element = element_of(type)
    return element_of(element), math.prod(shape_of(element))


def _merged(
    b: Builder, op: stock_memref.CollapseShapeOp, source: _View, group: list[int]
) -> Extent:
    """The stride of the dimension that a group collapses to. The group must be contiguous."""
    extents = extents_of(b, op.src)
    axes = [axis for axis in group if extents[axis] != 1] or group[-1:]
    for outer, inner in itertools.pairwise(axes):
        joined = b.compare("eq", source.strides[outer], source.strides[inner] * extents[inner])
        b.check(
            joined,
            f"dimensions {outer} and {inner} are not contiguous, so they cannot be collapsed",
        )
    return source.strides[axes[-1]]


def _root(b: Builder, op: Operation, count: Extent, function: Function) -> SSAValue:
    element, lanes = _scalars_in(op.results[0].type)
    count = count * lanes
    if isinstance(op, memref.AllocOp):
        flat = alloc(b, [count], element)
        cast(Operation, flat.owner).attributes |= op.attributes
        return flat
    size = mixed([count])
    type = MemRefType(element, static_of(size))
    if isinstance(op, SubspanOp):
        return b.insert(op.retyped(type, dynamic_of(size))).result
    assert isinstance(op, stock_memref.GetGlobalOp)
    _flatten_global(op, type, function)
    return b.insert(op.create(properties=op.properties, result_types=[type])).memref


def _flatten_global(
    use: stock_memref.GetGlobalOp, type: MemRefType[Attribute], function: Function
) -> None:
    table = memref.global_named(function, use.name_.root_reference.data)
    if (
        table is None
        or math.prod(shape_of(table.type)) != shape_of(type)[0]
        or element_of(table.type) != type.element_type
    ):
        raise error_at(use, f"there is no memref.global {use.name_} of this type")
    if isinstance(resource := table.initial_value, DenseResourceAttr):
        table.initial_value = resource_values(table, resource.resource_handle.data, resource.type)
    if not table.constant or not is_dense(table.initial_value):
        raise cannot_run(use, "of a global that is not a dense constant")
    values = stored_values(table.initial_value)
    table.type = type
    table.initial_value = dense_attr(TensorType(type.element_type, shape_of(type)), values)


def _access(b: Builder, op: _Access, view: _View) -> None:
    is_load = isinstance(op, memref.LoadOp | kernel.LoadOp)
    if isinstance(view.flat.owner, stock_memref.GetGlobalOp) and not is_load:
        raise error_at(op, "this writes to a constant")
    at = view.offset + view.distance(b.extents(op.indices))
    steps: list[Extent] = []
    valid: list[Extent] = []
    if is_vector(element := element_of(op.memref.type)):
        assert isinstance(op, memref.LoadOp | memref.StoreOp)
        valid = list(shape_of(element))
        at, steps = at * math.prod(valid), row_major_strides(valid)
    elif isinstance(op, kernel.TileAccess):
        steps = [view.distance(b.extents(row)) for row in op.mixed_steps]
        valid = b.extents(op.mixed_valid)
    if not view.is_inside:
        _check_inside(b, view.flat, at, steps, valid)
    if isinstance(op, CompareExchangeOp):
        _stop_watching(view.flat)
        op.operands = [op.expected, op.new, view.flat, b.value(at)]
        return None
    rows = [[step] for step in steps]
    if is_load:
        type = op.results[0].type
        loaded = (
            load_tile(b, view.flat, [at], rows, valid, type) if rows else load(b, view.flat, [at])
        )
        return replace(op, [loaded])
    if rows:
        store_tile(b, b.term(op.operands[0]), view.flat, [at], rows, valid)
    else:
        store(b, b.term(op.operands[0]), view.flat, [at])
    return erase(op)


def _check_inside(
    b: Builder, flat: SSAValue, at: Extent, steps: Sequence[Extent], valid: Sequence[Extent]
) -> None:
    (count,) = extents_of(b, flat)
    for reached in reach_of(b, at, steps, valid):
        message = "with its offset and strides, this reaches element {} of memory that has {}"
        b.check(b.compare("ult", reached, count), message, reached, count, marks=BOUNDS)
