"""Rules for `iree_linalg_ext.fft`, one stage of a radix-2 transform. Its butterflies are independent."""

import math
from collections.abc import Sequence

from xdsl.dialects.builtin import f32, f64
from xdsl.ir import SSAValue

from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.linalg_ext.rows import FftOp
from hal_explore.dialects.shapes import element_of
from hal_explore.passes.bounds import GUARDS, MAX_ELEMENTS, check_same_shape
from hal_explore.passes.extents import extents_of
from hal_explore.passes.generalization import GENERALIZATIONS
from hal_explore.passes.updates import Output, element_at, update

_LAST_STAGE = MAX_ELEMENTS.bit_length() - 1


def _half_block(b: Builder, op: FftOp) -> Extent:
    """The distance between the two elements of a butterfly."""
    return b.integer("shli", 1, b.integer("minui", b.extent(op.stage) - 1, _LAST_STAGE))


@GUARDS.register(FftOp)
def _guard_fft(b: Builder, op: FftOp) -> None:
    shape = extents_of(b, op.real)
    check_same_shape(b, shape, extents_of(b, op.imaginary))
    stage, half = b.extent(op.stage), _half_block(b, op)
    fits = b.all(
        [b.compare("ult", stage - 1, _LAST_STAGE), b.compare("eq", shape[-1] % (2 * half), 0)]
    )
    b.check(fits, "a transform of {} elements has no stage {}", shape[-1], stage)
    for part in op.twiddles:
        check_same_shape(b, extents_of(b, part), [half])


@GENERALIZATIONS.register(FftOp)
def _generalize_fft(b: Builder, op: FftOp) -> Sequence[SSAValue]:
    *rows, length = extents_of(b, op.real)
    half = _half_block(b, op)

    def butterfly(at: Sequence[Term], parts: Sequence[Output]) -> None:
        *row, block, offset = at
        low = [*row, block * (2 * half) + offset]
        high = [*row, low[-1] + half]
        cosine, sine = _twiddle(b, op, offset, half)
        real, imaginary = (part.read(high) for part in parts)
        turned = cosine * real - sine * imaginary, cosine * imaginary + sine * real
        for part, product in zip(parts, turned, strict=True):
            kept = part.read(low)
            part.write(kept + product, low)
            part.write(b.term(kept - product), high)

    return update(b, op, op.outputs, [*rows, length // (2 * half), half], butterfly)


def _twiddle(b: Builder, op: FftOp, offset: Term, half: Extent) -> list[Term]:
    """The real and imaginary parts of exp(-iπ offset / half)."""
    if op.twiddles:
        return [element_at(b, part, [offset]) for part in op.twiddles]
    element = element_of(op.real.type)
    wide = f64 if element == f64 else f32
    angle = b.convert(offset, wide) / b.convert(half, wide) * -math.pi
    return [b.convert(b.op(name, angle), element) for name in ("math.cos", "math.sin")]
