"""Lowers each `linalg.generic` on memrefs to loops over vectors.

The scheduler's `Plan` names up to two loops that become the vector's dimensions. The parallel loops
go outside, and the reduction loops inside them carry the outputs as loop values. In the body, a
value that is equal in all lanes stays a scalar, and so does a linear index, which stands for its
first lane. At the end of a loop that the vector does not divide, only some lanes are valid.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import VectorType, i1
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Attribute, Operation, SSAValue

from hal_explore.abi.machine import Machine
from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.registry import OPS
from hal_explore.dialects.semantics import COMBINERS
from hal_explore.dialects.shapes import element_of, integer_bits, is_memref, is_vector
from hal_explore.dialects.slices import integer_array
from hal_explore.dialects.syntax import INDEX, index_attr
from hal_explore.dialects.upstream import linalg
from hal_explore.dialects.upstream.affine import coefficients, evaluate
from hal_explore.dialects.upstream.vector import combining_kind
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import erase, ops_in, replace
from hal_explore.passes.extents import (
    keeps_outputs_in_registers,
    load,
    loop_extents,
    loops_of,
    unravelled,
)
from hal_explore.passes.schedule import tiling as schedule
from hal_explore.passes.schedule.lanes import Steps, combiners_of, is_load, steps_along
from hal_explore.passes.structured import load_tile, store, store_tile

_ANY_ORDER = arith.FastMathFlagsAttr([FastMathFlag.REASSOC])
Inner = Callable[[Sequence[Term]], Sequence[Term]]


@dataclass(frozen=True)
class Vectorize(KernelPass, Machine):
    """Each `linalg.generic` is a nest of loops over vectors, with its sums in registers.

    A sum that may be long is taken in blocks, each of which is added to the output.
    """

    name = "kernel-vectorize"

    def rewrite(self, function: Function, b: Builder) -> None:
        for op in ops_in(function):
            if isinstance(op, linalg.GenericOp):
                if op.results or any(isinstance(inner, linalg.GenericOp) for inner in ops_in(op)):
                    raise cannot_run(op, "on tensors, or with another inside it")
                _Nest(b.before(op), op, self).build()
                erase(op)


class _Nest:
    def __init__(self, b: Builder, op: linalg.GenericOp, machine: Machine) -> None:
        self.b = b
        self.op = op
        self.maps = op.maps
        self.extents = loop_extents(b, op)
        self.plan = schedule.plan(
            op, schedule.estimate(b, self.extents), machine, is_whole=kernel.SPREAD in op.attributes
        )
        self.steps = self.plan.steps
        self.varying: dict[int, Steps] = {loop: steps_along(op, loop) or {} for loop in self.steps}
        self.outputs = range(len(op.inputs), len(op.operands))
        self.counters: list[Extent] = [0] * len(self.extents)
        self.valid: dict[int, Extent] = {}
        """For each of the vector's loops, how many lanes are in bounds at the current step."""
        self.combiners = (combiners_of(op) or []) if self.plan.across in op.reductions else []
        self.blocks: dict[int, tuple[Extent, Extent]] = {}
        """For each loop of a sum in blocks, where this block starts and how long it is."""

    def build(self) -> None:
        everything = range(len(self.extents))
        if not keeps_outputs_in_registers(self.op):
            self._loops(everything, lambda _: self._update([]), ())
            return
        # The vector's loops go innermost, so that what they share stays in the cache.
        order = [*(loops_of(self.maps[-1]) or []), *self.op.reductions]
        order = [loop for loop in order if loop not in self.steps] + list(reversed(self.steps))
        reductions = [loop for loop in order if loop in self.op.reductions]
        parallel = [loop for loop in order if loop not in reductions]
        if kernel.SPREAD in self.op.attributes:
            self._spread(parallel, lambda _: self._accumulate(reductions))
        else:
            self._loops(parallel, lambda _: self._accumulate(reductions), ())

    def _accumulate(self, reductions: Sequence[int]) -> Sequence[Term]:
        if not schedule.sums_in_blocks(self.b, self.op, self.extents):
            return self._update(reductions)
        extents = [self.extents[loop] for loop in reductions]
        units = [self.steps.get(loop, 1) * self._depth(loop) for loop in reductions]
        sizes = schedule.block_sizes(self.b, extents, units)

        def blocks_from(level: int) -> Sequence[Term]:
            if level == len(reductions):
                return self._update(reductions)

            def body(first: Extent, _: Sequence[Term]) -> Sequence[Term]:
                length = self.b.minimum(extents[level] - first, sizes[level])
                self.blocks[reductions[level]] = first, length
                return blocks_from(level + 1)

            return self.b.loop((0, extents[level], sizes[level]), body)

        return blocks_from(0)

    def _depth(self, loop: int) -> int:
        is_deep = loop in self.op.reductions[-1:] and isinstance(self.extents[loop], int)
        return self.plan.depth if is_deep else 1

    def _spread(self, loops: Sequence[int], inner: Inner) -> None:
        """Collapse several loops into one, and share its iterations among the workgroups."""
        steps = [self.steps.get(loop, 1) for loop in loops]
        counts: list[Extent] = [
            (self.extents[loop] + (step - 1)) // step
            for loop, step in zip(loops, steps, strict=True)
        ]

        def body(number: Extent, _: Sequence[Term]) -> Sequence[Term]:
            for loop, step, at in zip(
                loops, steps, unravelled(self.b, number, counts), strict=True
            ):
                self._enter(loop, at * step)
            return inner(())

        first, stride = (
            self.b.op(f"hal.interface.workgroup.{quantity}", dimension=index_attr(0))
            for quantity in ("id", "count")
        )
        self.b.loop((first, math.prod(counts), stride), body)

    def _enter(self, loop: int, counter: Extent) -> None:
        self.counters[loop] = counter
        if loop in self.steps:
            extent = self.extents[loop]
            step = self.steps[loop]
            divides = isinstance(extent, int) and extent % step == 0
            self.valid[loop] = step if divides else self.b.minimum(extent - counter, step)

    def _loops(self, loops: Sequence[int], inner: Inner, carried: Sequence[Term]) -> Sequence[Term]:
        if not loops:
            return inner(carried)
        loop = loops[0]
        first, extent = self.blocks.get(loop, (0, self.extents[loop]))
        step = self.steps.get(loop, 1)
        depth = self._depth(loop)

        def body(counter: Extent, values: Sequence[Term]) -> Sequence[Term]:
            for offset in range(depth):
                self._enter(loop, first + counter + offset)
                values = self._loops(loops[1:], inner, values)
            return values

        return self.b.loop((0, extent, step * depth), body, carried)

    def _update(self, reductions: Sequence[int]) -> Sequence[Term]:
        """Read the outputs, run the reduction loops on them, and write them back."""
        parallel = [loop for loop in self.steps if loop not in reductions]
        if self.combiners or self.blocks:
            combiners = combiners_of(self.op) or []
            partials = self._loops(reductions, self._body, [*map(self._identity, combiners)])
            totals = [
                self._reduce(combiner, partial, self._read(number, parallel))
                for combiner, partial, number in zip(combiners, partials, self.outputs, strict=True)
            ]
        else:
            starts = [self._read(number, parallel) for number in self.outputs]
            totals = self._loops(reductions, self._body, starts)
        for number, total in zip(self.outputs, totals, strict=True):
            target = self.op.operands[number]
            at = self._indices(number)
            if parallel:
                store_tile(
                    self.b,
                    total,
                    target,
                    at,
                    self._strides(number, parallel),
                    self._valid(parallel),
                )
            else:
                store(self.b, total, target, at)
        return ()

    def _type(
        self, element: Attribute, loops: Sequence[int] | None = None
    ) -> VectorType[Attribute]:
        return VectorType(element, [self.steps[loop] for loop in loops or self.steps])

    def _valid(self, loops: Sequence[int]) -> list[Extent]:
        return [self.valid[loop] for loop in loops]

    def _indices(self, number: int) -> list[Extent]:
        return [evaluate(expr, self.counters) for expr in self.maps[number].results]

    def _strides(self, number: int, loops: Sequence[int]) -> list[list[Extent]]:
        linear = [coefficients(expr) or {} for expr in self.maps[number].results]
        return [[steps.get(loop, 0) for steps in linear] for loop in loops]

    def _read(self, number: int, loops: Sequence[int]) -> Term:
        source = self.op.operands[number]
        if not is_memref(source.type):
            return self.b.term(source)
        if not loops:
            return load(self.b, source, self._indices(number))
        type = self._type(element_of(source.type), loops)
        return load_tile(
            self.b,
            source,
            self._indices(number),
            self._strides(number, loops),
            self._valid(loops),
            type,
        )

    def _identity(self, combiner: Operation) -> Term:
        type = combiner.results[0].type
        return self.b.term(
            COMBINERS[combiner.name].identity(integer_bits(type) or 0),
            self._type(type) if self.steps else type,
        )

    def _reduce(self, combiner: Operation, partial: Term, start: Term) -> Term:
        if self.plan.across not in self.op.reductions:
            return self.b.op(combiner.name, start, partial)
        kind = combining_kind(COMBINERS[combiner.name].kind)
        if self.plan.unrolled is None:
            flags = {} if integer_bits(start.type) else {"fastmath": _ANY_ORDER}
            return self.b.op("vector.reduction", partial, start, kind=kind, **flags)
        return self.b.op(
            "vector.multi_reduction", partial, start, kind=kind, reduction_dims=integer_array([1])
        )

    def _varies(self, value: SSAValue) -> bool:
        return any(value in steps for steps in self.varying.values())

    def _body(self, totals: Sequence[Term]) -> Sequence[Term]:
        b = self.b
        block = self.op.body.block
        loops = list(self.steps)
        # A value is a scalar if all lanes agree. An index with a fixed step is its first lane's.
        values: dict[SSAValue, SSAValue] = {}
        for number, argument in enumerate(block.args):
            if number in self.outputs:
                values[argument] = totals[number - len(self.op.inputs)].value
            elif argument.first_use:
                values[argument] = self._read(number, loops if self._varies(argument) else []).value
        for op in list(block.ops)[:-1]:
            b.location = op.location
            self._op(op, values)
        b.location = self.op.location
        results = [
            self._vector(value, values) if loops else b.term(values.get(value, value))
            for value in self.op.yielded
        ]
        if self.combiners and self.valid[loops[-1]] != self.plan.lanes:
            sizes = [*list(self.steps.values())[:-1], self.valid[loops[-1]]]
            inside = b.op("vector.create_mask", *map(b.value, sizes), type=self._type(i1))
            results = [b.select(inside, new, old) for new, old in zip(results, totals, strict=True)]
        return results

    def _step(self, value: SSAValue, loop: int | None) -> int | None:
        return 0 if loop is None else self.varying[loop].get(value, 0)

    def _op(self, op: Operation, values: dict[SSAValue, SSAValue]) -> None:
        b = self.b
        if isinstance(op, linalg.IndexOp):
            values[op.result] = b.value(self.counters[op.dim.value.data])
        elif not any(
            self._step(result, loop) is None for result in op.results for loop in self.steps
        ):
            copy = b.place(op.clone(values))
            for index in [inner for inner in ops_in(copy) if isinstance(inner, linalg.IndexOp)]:
                replace(index, [b.value(self.counters[index.dim.value.data])])
        elif is_load(op):
            source, *indices = op.operands
            # The plan vectorizes only loops along which each index of a load is linear.
            strides = [
                [cast(int, self._step(index, loop)) for index in indices] for loop in self.steps
            ]
            at = b.extents(values.get(index, index) for index in indices)
            type = self._type(op.results[0].type)
            values[op.results[0]] = load_tile(
                b, source, at, strides, self._valid(list(self.steps)), type
            ).value
        else:
            # A user's pass may have made one of xDSL's own ops, not all of which take vectors.
            wide = OPS.get(op.name, op.__class__).create(
                operands=[self._vector(operand, values).value for operand in op.operands],
                result_types=[self._type(value_type) for value_type in op.result_types],
                properties=op.properties,
            )
            values |= zip(op.results, b.insert(wide).results, strict=True)

    def _vector(self, value: SSAValue, values: dict[SSAValue, SSAValue]) -> Term:
        b = self.b
        known = values.get(value, value)
        if is_vector(known.type):
            return b.term(known)
        wide = b.op("vector.broadcast", known, type=self._type(known.type))
        if step := self._step(value, self.plan.across):
            lanes = b.op("vector.step", type=VectorType(INDEX, [self.plan.lanes]))
            wide += (
                lanes if len(self.steps) == 1 else b.op("vector.broadcast", lanes, type=wide.type)
            ) * step
        return wide
