"""Pseudo-random numbers in IR, for the passes that perturb a kernel's arithmetic."""

from collections.abc import Sequence

from xdsl.dialects.builtin import f32
from xdsl.ir import Attribute

from hal_explore.abi.element_type import float_info
from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.dense import numpy_type

_MULTIPLIER = 0x2C1B3C6D
_ONE = 0x3F800000
_SIGN_AND_FRACTION = 0x807FFFFF


def noise(b: Builder, keys: Sequence[Term], stream: int, trial: int) -> Term:
    """An f32 of magnitude 1 to 2 and either sign: a hash of the i32 `keys`, the stream and the trial."""
    hash = keys[0] ^ (trial // 2 * 64 + stream + 1) * _MULTIPLIER % 2**31
    for key in (*keys[1:], 0, 0):
        hash = (hash ^ hash >> 15) * _MULTIPLIER + key
    bits = (hash ^ hash >> 16) & _SIGN_AND_FRACTION | _ONE
    return b.cast("bitcast", bits ^ trial % 2 << 31, f32)


def unit_roundoff(type: Attribute) -> float:
    """The largest relative error of one rounding to a float type."""
    dtype = numpy_type(type)
    assert dtype is not None
    return float(float_info(dtype).eps) / 2
