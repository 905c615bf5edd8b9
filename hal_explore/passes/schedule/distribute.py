"""Tiles a kernel over workgroups.

`shared_loops.py` finds the parallel loops that all the generics have in common, and `tiling.py`
picks tile sizes for the heaviest generic, the *root*. The kernel is then rebuilt as one loop over
tiles: each load, generic and store is narrowed to the tile's window. Workgroup w of n takes tiles
w, w + n, and so on. If no loop is shared, the whole body is the only tile. A kernel that is one
parallel loop already has its tiles: see `spread.py`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import TensorType, UnitAttr
from xdsl.ir import Block, Operation, OpResult, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from hal_explore.abi.encoding import round_up
from hal_explore.abi.machine import Machine
from hal_explore.dialects import dispatch, kernel
from hal_explore.dialects.builder import Builder, Extent, Term, is_scalar_constant, mixed
from hal_explore.dialects.encoding_attributes import encoding_of
from hal_explore.dialects.hal import executable
from hal_explore.dialects.hal.attributes import DeviceType
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.hal.interface import SubspanOp, exports_reaching, is_left_to_scheduler
from hal_explore.dialects.shapes import element_of, is_memref, is_tensor
from hal_explore.dialects.slices import Slice, segmented, static_of
from hal_explore.dialects.upstream import linalg, tensor, vector, vector_memory
from hal_explore.dialects.upstream.affine import coefficients, evaluate
from hal_explore.dialects.upstream.forall import ForallOp
from hal_explore.passes.base import KernelPass
from hal_explore.passes.destinations import carries_tensors
from hal_explore.passes.editing import erase, ops_in, replace
from hal_explore.passes.encoded_subspans import materialize_layout, tiled_layout
from hal_explore.passes.extents import (
    extents_of,
    indices_in_whole,
    kept_axes,
    loop_extents,
    loops_of,
    map_of,
)
from hal_explore.passes.schedule import tiling as schedule
from hal_explore.passes.schedule.shared_loops import SharedLoop, shared_loops, stored_axis
from hal_explore.passes.schedule.spread import spread
from hal_explore.passes.structured import copy, empty, flat_workgroup, generic

_MAX_WORKGROUPS_PER_WORKER = 64
_MAX_MAPPED_WORKGROUPS = 1 << 20
_BLOCK = 8
"""On a GPU, neighbouring invocations take a square of tiles with this side."""
Window = tuple[Extent, Extent]
"""An offset and a size."""


@dataclass(frozen=True)
class Distribute(KernelPass, Machine):
    """A kernel on tensors is one loop over tiles, in which all of its ops are fused.

    Workgroups take turns at the tiles, so any count gives the same result. A kernel that its
    author distributed stays as it is. No subspan has an encoding.
    """

    name = "kernel-distribute"

    overlapping: bool = False
    """Whether a subspan that is written may share bytes with another. Then there is one tile."""

    def rewrite(self, function: Function, b: Builder) -> None:
        encoded = [
            op for op in ops_in(function) if isinstance(op, SubspanOp) and encoding_of(op.shaped)
        ]
        # An encoding's tile is too much for one GPU invocation, so there its store is a phase.
        if encoded and (self.is_gpu or not self._shared_loops(function)):
            while encoded:
                materialize_layout(b, encoded.pop())
        if is_left_to_scheduler(function):
            self._distribute(function, b)
        for subspan in encoded:
            materialize_layout(b, subspan)

    def _shared_loops(self, function: Function) -> list[SharedLoop]:
        if self.overlapping or kernel.UNFUSED in function.attributes:
            return []
        generics = [op for op in function.body.ops if isinstance(op, linalg.GenericOp)]
        stores = [op for op in function.body.ops if isinstance(op, dispatch.StoreOp)]
        return [] if _has_other_effects(function, stores) else shared_loops(generics, stores)

    def _distribute(self, function: Function, b: Builder) -> None:
        ending = function.body.block.last_op
        assert ending is not None
        body = [
            op for op in function.body.block.ops if op is not ending and not is_scalar_constant(op)
        ]
        generics = [op for op in body if isinstance(op, linalg.GenericOp)]
        stores = [op for op in body if isinstance(op, dispatch.StoreOp)]
        if not self.overlapping and (tiles := spread(b, function, self)) is not None:
            self._finish(function, b.range(tiles).high)
            return
        b.before(ending)
        b.location = function.location
        loops = self._shared_loops(function)
        tiling = _Tiling(b, generics, stores, loops, self) if loops else None

        def run(tile: Extent, _: Sequence[Term]) -> Sequence[Term]:
            if tiling:
                tiling.build(tile, stores)
                return ()
            for op in body:
                op.detach()
                b.place(op)
            return ()

        tiles = math.prod(tiling.counts) if tiling else 1
        first, workgroups = flat_workgroup(b)
        b.loop((first, tiles, workgroups), run)
        self._finish(function, b.range(tiles).high)

    def _finish(self, function: Function, tiles: int) -> None:
        function.attributes[kernel.SCHEDULED] = UnitAttr()
        ending = function.body.block.last_op
        assert ending is not None
        most = self.workers * _MAX_WORKGROUPS_PER_WORKER
        # One for each iteration, as in IREE, lets a checked run see a race between any two.
        if not self.is_gpu and any(map(_is_spread_as_mapped, function.body.ops)):
            most = _MAX_MAPPED_WORKGROUPS
        for export in exports_reaching(ending):
            _set_count(export, max(min(tiles, most), 1))


def _is_spread_as_mapped(op: Operation) -> bool:
    return kernel.SPREAD in op.attributes and isinstance(op, ForallOp) and op.is_on_workgroups


def _has_other_effects(function: Function, stores: Sequence[dispatch.StoreOp]) -> bool:
    return any(
        (isinstance(op, dispatch.StoreOp) and op not in stores)
        or isinstance(op, kernel.UpdateOp | vector.TransferOp | vector_memory.MaskedAccessOp)
        or carries_tensors(op)
        or any(is_memref(operand.type) for operand in op.operands)
        for op in ops_in(function)
    )


def _stored_tile(store: dispatch.StoreOp, loop: SharedLoop) -> int:
    """The extent along a loop of the tiles in which an encoding has a store's elements."""
    if (layout := tiled_layout(store)) is None:
        return 1
    return layout.tile[kept_axes(store)[stored_axis(store, loop)]]


def _set_count(export: executable.ExportOp, count: int) -> None:
    old = export.count.blocks.first
    block = Block(arg_types=old.arg_types if old else [DeviceType()])
    b = Builder(block)
    b.location = export.location
    b.insert(executable.ReturnOp(b.value(count), b.value(1), b.value(1)))
    for old_block in list(export.count.blocks):
        export.count.detach_block(old_block)
    export.count.add_block(block)


class _Tiling:
    """Chooses the tile sizes, and rebuilds the kernel's ops on one tile."""

    def __init__(
        self,
        b: Builder,
        generics: list[linalg.GenericOp],
        stores: Sequence[dispatch.StoreOp],
        loops: list[SharedLoop],
        machine: Machine,
    ) -> None:
        self.b = b
        self.generics = generics
        self.extents = {op: loop_extents(b, op) for op in generics}
        estimates = {op: schedule.estimate(b, self.extents[op]) for op in generics}
        candidates = [op for op in generics if all(op in loop for loop in loops)]
        self.root = max(
            candidates, key=lambda op: math.prod(estimates[op]) * len(op.body.block.ops)
        )
        self.plan = schedule.plan(self.root, estimates[self.root], machine, is_whole=True)
        may_pack = not machine.is_gpu and kernel.STREAMED not in self.root.attributes
        across = self.plan.across if may_pack else None
        self.packed = (
            []
            if across is None
            else schedule.reusable_inputs(self.root, estimates[self.root], across)
        )
        self.loops = sorted(loops, key=lambda loop: loop[self.root])
        own = [loop[self.root] for loop in self.loops]
        sizes = schedule.tile_sizes(self.root, estimates[self.root], own, self.plan, machine)
        self.sizes = [
            round_up(size, math.lcm(*(_stored_tile(store, loop) for store in stores)))
            for size, loop in zip(sizes.values(), self.loops, strict=True)
        ]
        self.wholes = [self.extents[self.root][root_loop] for root_loop in own]
        self.counts: list[Extent] = [
            (n + (size - 1)) // size for n, size in zip(self.wholes, self.sizes, strict=True)
        ]
        # Invocations that run together take a square of tiles, whose rows and columns they then share.
        in_plane = [own.index(x) for x in (self.plan.across, self.plan.unrolled) if x in own]
        is_square = (
            machine.is_gpu and len(in_plane) == 2 and all(isinstance(n, int) for n in self.counts)
        )
        self.blocks = {
            axis: math.gcd(cast(int, self.counts[axis]), _BLOCK) for axis in in_plane if is_square
        }
        self.tiles: dict[SSAValue, SSAValue] = {}
        self.windows: dict[linalg.GenericOp, list[Window]] = {}

    def build(self, tile: Extent, stores: Sequence[dispatch.StoreOp]) -> None:
        b = self.b
        self.windows = {op: [(0, extent) for extent in self.extents[op]] for op in self.generics}
        within: dict[int, Extent] = {}
        for axis, side in self.blocks.items():
            within[axis] = tile % side
            tile = tile // side
        for axis in reversed(range(len(self.loops))):
            size = self.sizes[axis]
            whole = self.wholes[axis]
            count = self.counts[axis]
            if count == 1:
                continue
            side = self.blocks.get(axis, 1)
            position, tile = (
                (tile % (count // side), tile // (count // side)) if axis else (tile, 0)
            )
            offset = (position * side + within.get(axis, 0)) * size
            divides = isinstance(whole, int) and whole % size == 0
            window = offset, size if divides else b.minimum(whole - offset, size)
            for op, loop in self.loops[axis].items():
                self.windows[op][loop] = window
        for op in self.generics:
            b.location = op.location
            self.tiles |= zip(op.results, self._generic(op).results, strict=True)
        for store in stores:
            b.location = store.location
            result = cast(OpResult, store.value)
            producer = cast(linalg.GenericOp, result.op)
            map = producer.maps[len(producer.inputs) + result.index]
            slice = self._narrowed(store, self._windows_of(result, map, self.windows[producer]))
            operands = [self.tiles[store.value], store.subspan, store.dims, *slice.operands]
            b.insert(segmented(type(store), operands=operands, properties=slice.properties))
            erase(store)

    def _generic(self, op: linalg.GenericOp) -> linalg.GenericOp:
        b = self.b
        windows = self.windows[op]
        maps = op.maps
        operands = [
            self._operand(operand, map, windows)
            for operand, map in zip(op.operands, maps, strict=True)
        ]
        for number in self.packed if op is self.root else ():
            operands[number], maps[number] = self._pack(operands[number], maps[number])
        body = Region(Block(arg_types=op.body.block.arg_types))
        self._move_body(op, body.block)
        tiled = generic(
            b, operands[: len(op.inputs)], operands[len(op.inputs) :], maps, body, op.reductions
        )
        if kernel.STREAMED in op.attributes:
            tiled.attributes[kernel.STREAMED] = op.attributes[kernel.STREAMED]
        return tiled

    def _move_body(self, op: linalg.GenericOp, block: Block) -> None:
        """The loops now count from the tile's corner, so `linalg.index` needs the offset added."""
        b = self.b
        old = op.body.block
        for before, after in zip(old.args, block.args, strict=True):
            before.replace_all_uses_with(after)
        with b.inside(block):
            for index in [inner for inner in ops_in(op) if isinstance(inner, linalg.IndexOp)]:
                shifted = (
                    b.op(index.name, dim=index.dim) + self.windows[op][index.dim.value.data][0]
                )
                replace(index, [shifted])
            for inner in list(old.ops):
                inner.detach()
                b.place(inner)

    def _pack(self, source: SSAValue, map: AffineMap) -> tuple[SSAValue, AffineMap]:
        """Copy an input so that the loop nest reads it front to back."""
        loops = loops_of(map) or []
        ranked = sorted(
            loops, key=lambda loop: (loop == self.plan.across, loop in self.root.reductions, loop)
        )
        order = [loops.index(loop) for loop in ranked]
        extents = extents_of(self.b, source)
        is_whole = self.windows[self.root][ranked[-1]][0] == 0
        if ranked == loops and (is_whole or isinstance(source.owner, linalg.GenericOp)):
            return source, map
        target = empty(self.b, [extents[axis] for axis in order], element_of(source.type))
        return copy(self.b, source, target, order).results[0], map_of(map.num_dims, ranked)

    def _windows_of(self, value: SSAValue, map: AffineMap, loops: Sequence[Window]) -> list[Window]:
        found: list[Window] = []
        for expr, extent in zip(map.results, extents_of(self.b, value), strict=True):
            if isinstance(expr, AffineDimExpr):
                found.append(loops[expr.position])
            elif all(loops[loop][0] == 0 for loop in expr.used_dims()):
                found.append((0, extent))
            else:
                steps = (coefficients(expr) or {}).items()
                offset = sum(loops[loop][0] * step for loop, step in steps)
                found.append((offset, evaluate(expr, [size - 1 for _, size in loops]) + 1))
        return found

    def _operand(self, value: SSAValue, map: AffineMap, loops: Sequence[Window]) -> SSAValue:
        if value in self.tiles or not is_tensor(value.type):
            return self.tiles.get(value, value)
        windows = self._windows_of(value, map, loops)
        source = value.owner
        sizes = [size for _, size in windows]
        if isinstance(source, tensor.EmptyOp):
            return empty(self.b, sizes, element_of(value.type))
        result = TensorType(element_of(value.type), static_of(mixed(sizes)))
        if isinstance(source, dispatch.LoadOp):
            slice = self._narrowed(source, windows)
            kind = type(source)
            operands = [source.subspan, source.dims]
        else:
            slice = Slice(mixed(offset for offset, _ in windows), mixed(sizes), [1] * len(sizes))
            kind = stock_tensor.ExtractSliceOp
            operands = [value]
        op = segmented(
            kind,
            operands=[*operands, *slice.operands],
            properties=slice.properties,
            result_types=[result],
        )
        return self.b.insert(op).results[0]

    def _narrowed(self, op: dispatch.LoadOp | dispatch.StoreOp, windows: Sequence[Window]) -> Slice:
        _, sizes, strides = map(self.b.extents, op.slice)
        offsets = indices_in_whole(self.b, op, [offset for offset, _ in windows])
        for axis, (_, size) in zip(kept_axes(op), windows, strict=True):
            sizes[axis] = size
        return Slice(mixed(offsets), mixed(sizes), mixed(strides))
