"""Flattens memrefs to one dimension.

Each view (a subview, cast or reshape) is traced to its root, as an offset and strides. An access
then indexes the flat root directly, and the view ops are erased.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.dialects import memref as stock_memref
from xdsl.dialects.builtin import MemRefType, TensorType
from xdsl.ir import Attribute, Operation, SSAValue

from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder, Extent, mixed
from hal_explore.dialects.dense import dense_attr, is_dense, stored_values
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, is_memref, shape_of
from hal_explore.dialects.slices import Slice, dynamic_of, static_of
from hal_explore.dialects.upstream import memref
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import erase, ops_in, replace
from hal_explore.passes.extents import extents_of, groups_of, kept_axes, load, row_major_strides
from hal_explore.passes.structured import alloc, load_tile, store, store_tile


@dataclass(frozen=True)
class FlattenSubspans(KernelPass):
    """Every memref is a whole subspan, allocation or constant, and has one dimension."""

    name = "kernel-flatten-subspans"

    def rewrite(self, function: Function, b: Builder) -> None:
        views: dict[SSAValue, _View] = {}
        gone: list[Operation] = []
        for op in ops_in(function):
            if any(is_memref(value.type) for value in (*op.operands, *op.results)):
                b.before(op)
                if isinstance(op, memref.LoadOp | memref.StoreOp | kernel.TileAccess):
                    _access(b, op, views[op.memref])
                    continue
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

    def distance(self, indices: Sequence[Extent]) -> Extent:
        return sum(index * stride for index, stride in zip(indices, self.strides, strict=True))


def _view(b: Builder, op: Operation, views: dict[SSAValue, _View], function: Function) -> _View:
    if isinstance(op, SubspanOp | memref.AllocOp | stock_memref.GetGlobalOp):
        extents = extents_of(b, op.results[0])
        return _View(_root(b, op, math.prod(extents), function), 0, row_major_strides(extents))
    source = views.get(op.operands[0]) if op.operands else None
    match op:
        case memref.CastOp() | memref.AssumeAlignmentOp() if source:
            return source
        case stock_memref.SubviewOp() if source:
            offsets, _, steps = map(b.extents, Slice.of(op))
            strides = [source.strides[axis] * steps[axis] for axis in kept_axes(op)]
            return _View(source.flat, source.offset + source.distance(offsets), strides)
        case stock_memref.ExpandShapeOp() if source:
            extents = extents_of(b, op.result)
            groups = zip(groups_of(op), source.strides, strict=True)
            strides = [
                s * inner_stride
                for group, s in groups
                for inner_stride in row_major_strides([extents[i] for i in group])
            ]
            return _View(source.flat, source.offset, strides or [1] * len(extents))
        case stock_memref.CollapseShapeOp() if source:
            return _View(
                source.flat,
                source.offset,
                [_merged(b, op, source, group) for group in groups_of(op)],
            )
        case _:
            raise cannot_run(op, "on memrefs")


def _merged(
    b: Builder, op: stock_memref.CollapseShapeOp, source: _View, group: list[int]
) -> Extent:
    """The stride of the dimension that a group collapses to. The group must be contiguous."""
    extents = extents_of(b, op.src)
    axes = [axis for axis in group if extents[axis] != 1] or group
    for outer, inner in itertools.pairwise(axes):
        joined = b.compare("eq", source.strides[outer], source.strides[inner] * extents[inner])
        b.check(
            joined,
            f"dimensions {outer} and {inner} are not contiguous, so they cannot be collapsed",
        )
    return source.strides[axes[-1]]


def _root(b: Builder, op: Operation, count: Extent, function: Function) -> SSAValue:
    element = element_of(op.results[0].type)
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
    if not table.constant or not is_dense(table.initial_value):
        raise cannot_run(use, "of a global that is not a dense constant")
    values = stored_values(table.initial_value)
    table.type = type
    table.initial_value = dense_attr(TensorType(type.element_type, shape_of(type)), values)


def _access(
    b: Builder, op: memref.LoadOp | memref.StoreOp | kernel.TileAccess, view: _View
) -> None:
    if isinstance(view.flat.owner, stock_memref.GetGlobalOp) and not op.results:
        raise error_at(op, "this writes to a constant")
    at = [view.offset + view.distance(b.extents(op.indices))]
    if isinstance(op, memref.LoadOp):
        return replace(op, [load(b, view.flat, at)])
    if isinstance(op, memref.StoreOp):
        store(b, b.term(op.value), view.flat, at)
        return erase(op)
    steps = [[view.distance(b.extents(row))] for row in op.mixed_steps]
    valid = b.extents(op.mixed_valid)
    if isinstance(op, kernel.LoadOp):
        return replace(op, [load_tile(b, view.flat, at, steps, valid, op.result.type)])
    assert isinstance(op, kernel.StoreOp)
    store_tile(b, b.term(op.value), view.flat, at, steps, valid)
    return erase(op)
