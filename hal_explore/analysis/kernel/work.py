"""The arithmetic that a kernel's IR asks for, whatever a compiler then makes of it.

A copy of the kernel is lowered until named ops are `linalg.generic`s. Each scalar op then runs once
for each trip of the loops around it.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.dialects.builtin import AnyFloat, ComplexType, IndexType, VectorType
from xdsl.ir import Attribute, Operation, SSAValue

from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import launch_ranges
from hal_explore.backends.kernels import isolate
from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.interface import WorkgroupOp
from hal_explore.dialects.opaque import is_opaque
from hal_explore.dialects.ranges import Ranges
from hal_explore.dialects.shapes import element_of
from hal_explore.dialects.slices import integers_in, merge
from hal_explore.dialects.upstream import linalg
from hal_explore.dialects.upstream.forall import ForallOp
from hal_explore.errors import Error, InternalError
from hal_explore.passes.base import kernel_functions
from hal_explore.passes.extents import loop_extents
from hal_explore.passes.hal.attach_layouts import AttachLayouts
from hal_explore.passes.memory.raise_buffers import RaiseBuffers
from hal_explore.passes.running import run_passes
from hal_explore.passes.scalar.inline_calls import InlineCalls
from hal_explore.passes.scalar.lower_affine import LowerAffine
from hal_explore.passes.tensor.drop_encodings import DropEncodings
from hal_explore.passes.tensor.generalize import Generalize
from hal_explore.passes.tensor.wrap_elementwise import WrapElementwise

_TO_GENERICS = (
    *(AttachLayouts(), InlineCalls(), LowerAffine(), DropEncodings()),
    *(WrapElementwise(), RaiseBuffers(), Generalize()),
)
"""The start of every pipeline, without the passes that add arithmetic of their own."""
_SCALAR_DIALECTS = ("arith", "math", "complex")
_FLOAT_ARITHMETIC = {
    *("arith.addf", "arith.subf", "arith.mulf", "arith.divf", "arith.remf", "arith.negf"),
    *("arith.maximumf", "arith.minimumf", "arith.maxnumf", "arith.minnumf"),
}
_ONLY_MOVE = ("complex.create", "complex.re", "complex.im", "complex.constant", "arith.constant")
_UNCOUNTED = ("vector", "gpu", "iree_gpu", "iree_codegen", "amdgpu", "nvgpu", "spirv", "llvm")
"""Dialects in which one op may do many operations."""

_Bound = int | SSAValue


class _Loop(NamedTuple):
    start: _Bound
    stop: _Bound
    step: _Bound

    def trips(self, ranges: Ranges) -> int | None:
        start, stop, step = map(ranges.exact, self)
        if start is None or stop is None or not step:
            return None
        return max(-((start - stop) // step), 0)


class _Site(NamedTuple):
    """A scalar op, and the loops around it. None if something else decides how often it runs."""

    op: Operation
    loops: Sequence[_Loop] | None


class KernelWork(NamedTuple):
    sites: Sequence[_Site]

    def flops(self, words: Sequence[int]) -> int | None:
        """For a dispatch with these push constants. None if they do not settle it."""
        ranges, total = launch_ranges(words), 0
        for op, loops in self.sites:
            if (count := _flops_of(op)) == 0:
                continue
            trips = [None] if loops is None else [loop.trips(ranges) for loop in loops]
            if count is None or None in trips:
                return None
            total += count * math.prod(trip or 0 for trip in trips)
        return total

    @property
    def operations(self) -> Counter[str]:
        """How often the IR writes each scalar op on elements. Fusing or tiling kernels keeps these."""
        return Counter(
            f"{op.name} {element_of(op.results[0].type)}"
            for op, loops in self.sites
            if loops != ()
            and not any(isinstance(x.type, IndexType) for x in (*op.operands, *op.results))
        )


def work_of(export: ExportFacts) -> KernelWork | None:
    """None if it is compiled code, or has an op that we cannot see into."""
    if not export.has_interface:
        return None
    try:
        run_passes(module := isolate(export.op), _TO_GENERICS)
        (function,) = kernel_functions(module)
        ops = list(function.walk())
        if any(
            is_opaque(op) or (op.dialect_name() in _UNCOUNTED and _has_floats(op)) for op in ops
        ):
            return None
        # If it asks which workgroup it is, its body runs once for each.
        is_repeated = any(isinstance(op, WorkgroupOp) for op in ops)
        loops = None if is_repeated or len(function.body.blocks) > 1 else ()
        return KernelWork([*_sites(Builder(function.body.blocks[0]), function, loops)])
    except InternalError:
        raise
    except Error:
        return None


def _sites(b: Builder, parent: Operation, loops: Sequence[_Loop] | None) -> Iterator[_Site]:
    for op in [op for region in parent.regions for block in region.blocks for op in block.ops]:
        if op.dialect_name() in _SCALAR_DIALECTS and op.name not in _ONLY_MOVE:
            yield _Site(op, loops)
        elif op.regions:
            own = _loops_of(b, op)
            yield from _sites(b, op, None if loops is None or own is None else [*loops, *own])


def _loops_of(b: Builder, op: Operation) -> list[_Loop] | None:
    if isinstance(op, linalg.GenericOp):
        extents = loop_extents(b.before(op), op)
        return [_Loop(0, x if isinstance(x, int) else x.value, 1) for x in extents]
    if isinstance(op, scf.ForOp):
        return [_Loop(op.lb, op.ub, op.step)]
    if isinstance(op, ForallOp):
        starts = merge(integers_in(op.static_starts), op.dynamic_starts)
        stops = merge(integers_in(op.static_stops), op.dynamic_stops)
        return [*map(_Loop, starts, stops, merge(integers_in(op.static_steps), op.dynamic_steps))]
    return None


def _has_floats(op: Operation) -> bool:
    return any(isinstance(element_of(type), AnyFloat) for type in op.result_types)


def _flops_of(op: Operation) -> int | None:
    """A function such as `exp` counts as one. Comparisons and conversions do not count."""
    type: Attribute = op.results[0].type
    if any(isinstance(element_of(x.type), ComplexType) for x in op.operands):
        return 0 if op.name == "arith.select" else None
    if not (op.name in _FLOAT_ARITHMETIC or (op.dialect_name() == "math" and _has_floats(op))):
        return 0
    lanes = math.prod(type.get_shape()) if isinstance(type, VectorType) else 1
    return lanes * (2 if op.name == "math.fma" else 1)
