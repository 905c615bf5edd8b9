"""Which lane of a subgroup holds which element of a matrix instruction's operands.

An instruction adds `lhs[block, m, k] * rhs[block, k, n]` to `acc[block, m, n]`. A lane's number,
and an element's position in the lane's vector, are each a number of several digits, and each digit
is a part of one of those indices.

The layouts are those of AMD's ISA manuals and of NVIDIA's PTX manual. Both factors number `k` in
the same way, so its order decides only the order of the sum.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from hal_explore.abi.encoding import Number, linear_index


class Digit(NamedTuple):
    """It counts to `size`, and each count adds `step` to the index along `axis`."""

    axis: str
    size: int
    step: int = 1


M, N, K, BLOCK = (partial(Digit, axis) for axis in ("m", "n", "k", "block"))
COPY = partial(Digit, "copy")
"""Lanes that differ only in this digit must hold the same elements. Each reads its own copy."""


class Layout(NamedTuple):
    """The digits of a lane's number and of a position in its vector, most significant first."""

    lanes: tuple[Digit, ...]
    elements: tuple[Digit, ...]

    @property
    def digits(self) -> tuple[Digit, ...]:
        return (*self.lanes, *self.elements)

    def renamed(self, names: Mapping[str, str]) -> "Layout":
        lanes, elements = (
            tuple(digit._replace(axis=names.get(digit.axis, digit.axis)) for digit in digits)
            for digits in self
        )
        return Layout(lanes, elements)


class Instruction(NamedTuple):
    lhs: Layout
    rhs: Layout
    acc: Layout

    @property
    def subgroup_size(self) -> int:
        return count(self.acc.lanes)


def count(digits: Sequence[Digit]) -> int:
    return math.prod(digit.size for digit in digits)


def extents_in(digits: Sequence[Digit]) -> dict[str, int]:
    """The extent of each axis, in the order in which the digits first name them."""
    return {axis: count([digit for digit in digits if digit.axis == axis]) for axis, *_ in digits}


def indices_of(digits: Sequence[Digit], number: Number) -> dict[str, Number | int]:
    """The index along each axis that a number with these digits stands for."""
    indices: dict[str, Number | int] = {}
    for digit in reversed(digits):
        indices[digit.axis] = indices.get(digit.axis, 0) + number % digit.size * digit.step
        number = number // digit.size
    return indices


def number_of(digits: Sequence[Digit], indices: Mapping[str, Number]) -> Number | int:
    """The inverse of `indices_of`. An index that is not given is 0."""
    values = [indices.get(digit.axis, 0) // digit.step % digit.size for digit in digits]
    return linear_index(values, [digit.size for digit in digits])


def _square(lhs: Layout, acc: Layout) -> Instruction:
    """On AMD, the right factor is laid out as the left one, with columns for rows."""
    return Instruction(lhs, lhs.renamed({"m": "n"}), acc)


def is_mfma(size: int, k: int, blocks: int, *, is_f64: bool) -> bool:
    """Whether the operands of such an instruction fill 64 lanes as `mfma` needs."""
    shapes = ((4, 4), (16, 1)) if is_f64 else ((4, 16), (16, 4), (16, 1), (32, 2), (32, 1))
    return (size, blocks) in shapes and k.bit_count() == 1 and size * blocks * k >= 64


def mfma(size: int, k: int, blocks: int = 1, *, is_f64: bool = False) -> Instruction:
    """CDNA's `v_mfma_*`, on `blocks` products of `size` × `k` and `k` × `size`."""
    groups = 64 // (size * blocks)
    run = k // groups
    lhs = Layout((K(groups, run), BLOCK(blocks), M(size)), (K(run),))
    # A lane holds runs of `height` rows of one column. Small blocks lie side by side in the lanes.
    height = 1 if is_f64 else 4
    beside = math.ceil(64 * height / size**2)
    bands = 64 // (size * beside)
    acc = Layout(
        (M(bands, height), BLOCK(beside), N(size)),
        (BLOCK(blocks // beside, beside), M(size // (height * bands), height * bands), M(height)),
    )
    return _square(lhs, acc)


def rdna3_wmma(lanes: int = 32) -> Instruction:
    """RDNA3's `v_wmma_*`, on 16 × 16 × 16. A result of 16 bits takes half of each register."""
    groups = lanes // 16
    lhs = Layout((COPY(groups), M(16)), (K(16),))
    return _square(lhs, Layout((M(groups), N(16)), (M(16 // groups, groups),)))


def rdna4_wmma(k: int, lanes: int = 32) -> Instruction:
    """The `v_wmma_*` of RDNA4 and gfx1250, on 16 × 16 × `k`."""
    groups = lanes // 16
    lhs = Layout((K(groups, k // groups), M(16)), (K(k // groups),))
    if lanes == 32:
        return _square(lhs, Layout((M(2, 8), N(16)), (M(8),)))
    return _square(lhs, Layout((M(2, 4), M(2, 8), N(16)), (M(4),)))


def mma_sync(m: int, k: int, bits: int) -> Instruction:
    """PTX's `mma.sync` on `m` × 8 × `k`, for factors whose elements have this many bits."""
    run = max(32 // bits, 1)
    registers = K(k // (4 * run), 4 * run)
    return Instruction(
        Layout((M(8), K(4, run)), (registers, M(m // 8, 8), K(run))),
        Layout((N(8), K(4, run)), (registers, K(run))),
        Layout((M(8), N(4, 2)), (M(m // 8, 8), N(2))),
    )


def by_rows(m: int, n: int, k: int, lanes: int) -> Instruction:
    """Our layout for matrices that have none specified: each of the first lanes holds a row."""
    return Instruction(
        Layout((Digit("empty", lanes // m), M(m)), (K(k),)),
        Layout((Digit("empty", lanes // k), K(k)), (N(n),)),
        Layout((Digit("idle", lanes // m), M(m)), (N(n),)),
    )
