"""Replaces each vector with scalars.

A NumPy array of SSA values stands for each vector, so NumPy does the broadcasting and indexing.
Loops and branches get one operand, argument and result for each lane.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects import arith, scf
from xdsl.dialects import vector as stock_vector
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder, Condition, Extent, Operand
from hal_explore.dialects.dense import dense_array, is_dense
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.semantics import combiner_of_kind
from hal_explore.dialects.shapes import (
    MAX_VECTOR_ELEMENTS,
    element_of,
    integer_bits,
    is_vector,
    shape_of,
)
from hal_explore.dialects.slices import integers_in
from hal_explore.dialects.upstream import ub, vector
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import erase, ops_in
from hal_explore.passes.extents import load
from hal_explore.passes.structured import store

Lanes = NDArray[Any]
"""An array of `SSAValue`s in a vector's shape. NumPy's types cannot say what an object array holds."""


@dataclass(frozen=True)
class UnrollVectors(KernelPass):
    """No vectors remain: each element is a scalar of its own, as it is in a GPU's registers."""

    name = "kernel-unroll-vectors"

    def rewrite(self, function: Function, b: Builder) -> None:
        unroller = _Unroller(b)
        gone: list[Operation] = []
        for op in ops_in(function):
            has_vectors = any(is_vector(value.type) for value in (*op.operands, *op.results))
            if has_vectors or isinstance(op, ub.PoisonOp):
                unroller.unroll(op)
                gone.append(op)
        for op in reversed(gone):
            erase(op)
        for argument in unroller.old_arguments:
            argument.block.erase_arg(argument, safe_erase=False)


def _lanes(values: Sequence[SSAValue], shape: Sequence[int]) -> Lanes:
    return np.fromiter(values, object).reshape(shape)


def _scalar_types(types: Sequence[Attribute]) -> list[Attribute]:
    return [element_of(type) for type in types for _ in range(math.prod(shape_of(type)))]


class _Unroller:
    def __init__(self, b: Builder) -> None:
        self.b = b
        self.known: dict[SSAValue, Lanes] = {}
        self.old_arguments: list[BlockArgument] = []

    def of(self, value: SSAValue) -> Lanes:
        return self.known[value] if is_vector(value.type) else _lanes([value], ())

    def define(self, old: Sequence[SSAValue], new: Sequence[SSAValue]) -> None:
        rest = iter(new)
        for old_value in old:
            shape = shape_of(old_value.type)
            lanes = [next(rest) for _ in range(math.prod(shape))]
            if is_vector(old_value.type):
                self.known[old_value] = _lanes(lanes, shape)
            else:
                old_value.replace_all_uses_with(lanes[0])

    def unroll(self, op: Operation) -> None:
        b = self.b.before(op)
        if any(
            math.prod(shape_of(value_type)) > MAX_VECTOR_ELEMENTS for value_type in op.result_types
        ):
            raise cannot_run(op, f"with a vector of over {MAX_VECTOR_ELEMENTS:,} elements")
        if op.regions or isinstance(op, scf.YieldOp | scf.ConditionOp):
            return self._control_flow(op)
        if isinstance(op, kernel.StoreOp):
            return self._store(op)
        if op.name.startswith(("arith.", "math.")) and op.operands:
            types = [element_of(value_type) for value_type in op.result_types]
            if len(types) == 1:
                made = [
                    b.op(op.name, *lane, type=types[0], **op.properties).value
                    for lane in self._together(op)
                ]
            else:
                twins = [
                    b.insert(op.create(operands=lane, result_types=types))
                    for lane in self._together(op)
                ]
                made = [twin.results[number] for number in range(len(types)) for twin in twins]
            return self.define(op.results, made)
        element = element_of(op.results[0].type)
        return self.define(op.results, [b.value(lane, element) for lane in self._values(op)])

    def _together(self, op: Operation) -> list[Sequence[SSAValue]]:
        shape = shape_of(op.results[0].type)
        return list(
            zip(
                *(np.broadcast_to(self.of(operand), shape).flat for operand in op.operands),
                strict=True,
            )
        )

    def _control_flow(self, op: Operation) -> None:
        twin = op.create(
            operands=[lane for operand in op.operands for lane in self.of(operand).flat],
            result_types=_scalar_types(op.result_types),
            regions=[op.detach_region(region) for region in op.regions],
        )
        self.define(op.results, self.b.insert(twin).results)
        for block in (block for region in twin.regions for block in region.blocks):
            old = block.args
            self.define(
                old,
                [
                    block.insert_arg(value_type, len(block.args))
                    for value_type in _scalar_types(block.arg_types)
                ],
            )
            self.old_arguments += old

    def _values(self, op: Operation) -> Sequence[Operand]:
        b = self.b
        shape = shape_of(op.results[0].type)
        match op:
            case arith.ConstantOp() if is_dense(op.value):
                return dense_array(op.value).ravel().tolist()
            case ub.PoisonOp():
                return [-1 if integer_bits(element_of(op.result.type)) else math.nan] * math.prod(
                    shape
                )
            case kernel.PickOp():
                lanes = [lane for source in op.sources for lane in self.of(source).flat]
                return [lanes[pick] for pick in integers_in(op.picks)]
            case kernel.LoadOp():
                places = [self._place(op, index, clamps=True) for index in np.ndindex(shape)]
                loaded = {place: load(b, op.memref, [place]) for place in dict.fromkeys(places)}
                return [loaded[place] for place in places]
            case stock_vector.BroadcastOp() if vector.can_broadcast(op):
                return list(np.broadcast_to(self.of(op.source), shape).flat)
            case stock_vector.ExtractOp() if vector.extracts_known_place(op):
                return list(self.of(op.vector)[(*integers_in(op.static_position), ...)].flat)
            case stock_vector.FMAOp():
                return [b.term(x) * y + z for x, y, z in self._together(op)]
            case vector.StepOp():
                return range(math.prod(shape))
            case vector.CreateMaskOp():
                return [
                    self._is_valid(index, b.extents(op.operands)) for index in np.ndindex(shape)
                ]
            case vector.ReductionOp():
                return [self._reduce(op, [*op.operands[1:], *self.of(op.operands[0]).flat])]
            case vector.MultiReductionOp() if vector.reduces_rows(op):
                rows = zip(self.of(op.operands[1]), self.of(op.source), strict=True)
                return [self._reduce(op, [start, *row]) for start, row in rows]
            case _:
                raise cannot_run(op, "in this form")

    def _reduce(
        self, op: vector.ReductionOp | vector.MultiReductionOp, values: Sequence[SSAValue]
    ) -> SSAValue:
        kind = op.kind.data.value
        is_float = not integer_bits(values[0].type)
        if (name := combiner_of_kind(kind, is_float)) is None:
            raise cannot_run(op, f"of kind {kind} on {values[0].type}")
        return reduce(lambda total, value: self.b.op(name, total, value).value, values)

    def _is_valid(self, index: Sequence[int], counts: Sequence[Extent]) -> Condition:
        return self.b.all(
            self.b.compare("sgt", count, at) for at, count in zip(index, counts, strict=True)
        )

    def _place(self, op: kernel.TileAccess, index: Sequence[int], *, clamps: bool) -> Extent:
        """A lane's index in memory. With `clamps`, an invalid lane takes the last valid one's."""
        b = self.b
        place = b.extent(op.indices[0])
        for at, (step,), valid in zip(
            index, op.mixed_steps, b.extents(op.mixed_valid), strict=True
        ):
            if at and step != 0:
                place = place + (b.minimum(valid - 1, at) if clamps else at) * b.extent(step)
        return place

    def _store(self, op: kernel.StoreOp) -> None:
        b = self.b
        counts = self.b.extents(op.mixed_valid)
        for index, value in np.ndenumerate(self.of(op.value)):
            place = self._place(op, index, clamps=False)
            # The first element along each dimension is always valid.
            inside = b.all(
                b.compare("sgt", count, at) for at, count in zip(index, counts, strict=True) if at
            )
            b.branch(
                inside,
                lambda value=value, place=place: store(b, b.term(value), op.memref, [place]) or (),
            )
