"""Lowers vector loads, stores and transfers to `kernel.load` and `kernel.store`.

A transfer's lanes that are out of bounds become invalid lanes, which a read fills with its padding.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import VectorType, i1
from xdsl.ir.affine import AffineDimExpr, AffineMap

from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import element_of, is_memref, shape_of
from hal_explore.dialects.upstream import memref, vector
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in, replace
from hal_explore.passes.extents import extents_of
from hal_explore.passes.structured import load_tile, store_tile


@dataclass(frozen=True)
class LowerTransfers(KernelPass):
    """The only ops that move vectors to and from memory are `kernel.load` and `kernel.store`."""

    name = "kernel-lower-transfers"

    def rewrite(self, function: Function, b: Builder) -> None:
        for op in ops_in(function):
            if isinstance(op, memref.LoadOp | memref.StoreOp) and op.name.startswith("vector."):
                replace(op, _access(b.before(op), op))
            elif isinstance(op, vector.TransferReadOp | vector.TransferWriteOp):
                replace(op, _transfer(b.before(op), op))


def _steps(map: AffineMap) -> list[list[Extent]]:
    return [
        [int(expr == AffineDimExpr(axis)) for axis in range(map.num_dims)] for expr in map.results
    ]


def _access(b: Builder, op: memref.LoadOp | memref.StoreOp) -> Sequence[Term]:
    shape = shape_of(op.value.type)
    at = b.extents(op.indices)
    if not 0 < len(shape) <= len(at):
        raise cannot_run(op, "with a vector of rank 0, or of higher rank than the memref")
    steps = _steps(AffineMap.minor_identity(len(at), len(shape)))
    if isinstance(op, memref.LoadOp):
        return [load_tile(b, op.memref, at, steps, shape, op.value.type)]
    store_tile(b, b.term(op.value), op.memref, at, steps, shape)
    return ()


def _transfer(b: Builder, op: vector.TransferReadOp | vector.TransferWriteOp) -> Sequence[Term]:
    type = op.vector.type
    at = b.extents(op.indices)
    shape = shape_of(type)
    if (
        op.mask
        or not shape
        or not is_memref(op.base.type)
        or element_of(op.base.type) != element_of(type)
    ):
        raise cannot_run(op, "with a mask, a tensor or a vector of rank 0")
    map = (
        op.permutation_map.data
        if op.permutation_map
        else AffineMap.minor_identity(len(at), len(shape))
    )
    steps = _steps(map)
    extents = extents_of(b, op.base)
    moved = [step.index(1) for step in steps if 1 in step]
    if map.num_dims != len(at) or len(steps) != len(shape) or len(set(moved)) != len(moved):
        raise cannot_run(op, f"with the map {map}")
    promised = [bool(flag) for flag in op.in_bounds or ()] + [False] * len(shape)
    valid: list[Extent] = list(shape)
    # How many elements must be in bounds along each axis: one if the vector does not move along it,
    # all if it is marked `in_bounds`, and otherwise none, since those lanes are masked.
    needed = [1] * len(at)
    for dimension, step in enumerate(steps):
        if 1 in step:
            axis = step.index(1)
            needed[axis] = shape[dimension] if promised[dimension] else 0
            if not promised[dimension]:
                valid[dimension] = b.minimum(extents[axis] - at[axis], shape[dimension])
    for axis, size in enumerate(needed):
        inside = b.all(
            [
                b.compare("sge", at[axis], 0),
                not size or b.compare("sle", at[axis], extents[axis] - size),
            ]
        )
        b.check(
            inside,
            f"a transfer at {{}} is out of bounds for dimension {axis}, of extent {{}}",
            at[axis],
            extents[axis],
            marks=[kernel.BOUNDS],
        )
    touches = b.all(b.compare("sgt", count, 0) for count in valid)
    if isinstance(op, vector.TransferWriteOp):
        return b.branch(
            touches, lambda: store_tile(b, b.term(op.vector), op.base, at, steps, valid) or ()
        )
    padding = b.op("vector.broadcast", op.padding, type=type)

    def read() -> Sequence[Term]:
        inside = b.op(
            "vector.create_mask", *(b.term(count) for count in valid), type=VectorType(i1, shape)
        )
        return [b.select(inside, load_tile(b, op.base, at, steps, valid, type), padding)]

    return b.branch(touches, read, lambda: [padding])
