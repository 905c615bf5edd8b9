"""`mmt4d`, `pack` and `unpack`. The arguments and flags are those of IREE's `builtins/ukernel`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerType, bf16, f16, f32, i8, i16, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineMap

from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.microkernel import ACCUMULATE
from hal_explore.dialects.shapes import element_of, integer_bits, stored_bits
from hal_explore.passes.bounds import is_inside
from hal_explore.passes.extents import load, map_of
from hal_explore.passes.generalization import load_or
from hal_explore.passes.microkernels.call import Call, Pointer, output_of
from hal_explore.passes.structured import empty, fill, generic, loop_index, tabulate

_TYPE = 0xFF
_ALLOW_FALLBACK, _SKIP_ROUNDINGS = 0x200, 0x400
_TRANSPOSE_INNER, _TRANSPOSE_OUTER = 0x100, 0x200


class _Product(NamedTuple):
    lhs: Attribute
    rhs: Attribute
    out: Attribute
    is_rhs_unsigned: bool = False


_I4 = IntegerType(4)
_PRODUCTS = {
    1: _Product(f32, f32, f32),
    2: _Product(i8, i8, i32),
    3: _Product(f16, f16, f32),
    4: _Product(f16, f16, f16),
    5: _Product(bf16, bf16, f32),
    6: _Product(bf16, bf16, bf16),
    7: _Product(i16, i16, i32),
    8: _Product(i16, _I4, i32, is_rhs_unsigned=True),
    9: _Product(i16, i8, i32),
    10: _Product(i8, _I4, i32),
}
_PACKED_BITS = {1: 32, 2: 8, 3: 32, 4: 16, 5: 16}


def _require_bits(call: Call, pointer: Pointer, bits: int | None) -> None:
    """Memory may have another type of the same width, as bf16 has i16 in late stages."""
    if stored_bits(pointer.element) != bits:
        raise call.refusal(f"flags that are not for {pointer.element}")


def mmt4d(call: Call) -> Sequence[SSAValue]:
    b, flags = call.b, call.flags(_TYPE | ACCUMULATE | _ALLOW_FALLBACK | _SKIP_ROUNDINGS)
    if (types := _PRODUCTS.get(flags & _TYPE)) is None:
        raise call.refusal(f"the flags {flags:#x}")
    sizes = [call.size(number) for number in call.numbers[:6]]
    # The loops are in the order of the sizes: M, N, K, M0, N0, K0.
    loops = (0, 2, 3, 5), (1, 2, 4, 5), (0, 1, 3, 4)
    shapes = [[sizes[loop] for loop in own] for own in loops]
    maps = [map_of(len(sizes), own) for own in loops]
    pointers, stored = list(call.pointers), [types.lhs, types.rhs, types.out]
    # Once narrow types are emulated, the memory is of bytes, but the arguments still count nibbles.
    has_nibbles_in_bytes = types.rhs == _I4 and pointers[1].element == i8
    if has_nibbles_in_bytes:
        stored[1], pointers[1] = i8, _halved(pointers[1])
        shapes[1][-1] //= 2
        maps[1] = AffineMap(len(sizes), 0, (*maps[1].results[:-1], maps[1].results[-1] // 2))
    for pointer, type in zip(pointers, stored, strict=True):
        _require_bits(call, pointer, stored_bits(type))
    lhs, rhs, out = map(call.array, pointers, shapes)
    wide = i32 if integer_bits(types.out) else f32
    # A sum of narrow floats is rounded after each term, or once if the flags allow that.
    summed = wide if flags & _SKIP_ROUNDINGS else types.out
    total = out
    if summed != element_of(out.type):
        total = empty(b, shapes[2], summed)
    if not flags & ACCUMULATE:
        total = output_of(fill(b, total, 0))
    elif total is not out:
        total = _converted(b, out, total, types.out)

    def add_product(elements: Sequence[Term]) -> list[Term]:
        x = b.convert(b.cast("bitcast", elements[0], types.lhs), wide)
        y = elements[1]
        if has_nibbles_in_bytes:
            y = b.convert(y >> b.convert(loop_index(b, 5) % 2 * 4, i8), _I4)
        y = b.convert(b.cast("bitcast", y, types.rhs), wide, types.is_rhs_unsigned)
        return [b.convert(b.convert(elements[2], wide) + x * y, summed)]

    total = output_of(generic(b, [lhs, rhs], [total], maps, add_product, reductions=(2, 5)))
    return [total if summed == element_of(out.type) else _converted(b, total, out, types.out)]


def _halved(pointer: Pointer) -> Pointer:
    return Pointer(pointer.base, pointer.offset // 2, [stride // 2 for stride in pointer.strides])


def _converted(b: Builder, source: SSAValue, target: SSAValue, meant: Attribute) -> SSAValue:
    """Copy between the sums and the output, whose elements hold the bits of a `meant`."""

    def convert(elements: Sequence[Term]) -> list[Term]:
        value, old = elements
        if stored_bits(value.type) == stored_bits(meant):
            value = b.cast("bitcast", value, meant)
        if stored_bits(old.type) == stored_bits(meant):
            return [b.cast("bitcast", b.convert(value, meant), old.type)]
        return [b.convert(value, old.type)]

    return output_of(generic(b, [source], [target], [map_of(4, range(4))] * 2, convert))


class _Tiles:
    """A matrix and its tiles, which are indexed by two outer and then two inner dimensions."""

    def __init__(self, call: Call, sizes: Sequence[Term]) -> None:
        flags = call.flags(_TYPE | _TRANSPOSE_INNER | _TRANSPOSE_OUTER)
        for pointer in call.pointers:
            _require_bits(call, pointer, _PACKED_BITS.get(flags & _TYPE))
        self.sizes = [call.size(size) for size in sizes]
        outer = (1, 0) if flags & _TRANSPOSE_OUTER else (0, 1)
        inner = (3, 2) if flags & _TRANSPOSE_INNER else (2, 3)
        self.axes = list(zip(outer, inner, strict=True))
        """For the matrix's rows and for its columns, the tiles' outer and inner dimension."""


def _tiled_array(call: Call, pointer: Pointer, tiles: _Tiles) -> SSAValue:
    # The function takes a second stride, but assumes that a row of tiles is dense.
    return call.array(replace(pointer, strides=pointer.strides[:1]), tiles.sizes)


def pack(call: Call) -> Sequence[SSAValue]:
    b, tiles = call.b, _Tiles(call, call.numbers[2:6])
    plain, tiled = call.pointers
    shape = [call.size(size) for size in call.numbers[:2]]
    source = call.array(plain, shape)
    bits = b.convert(call.numbers[6], IntegerType(stored_bits(plain.element) or 0))
    padding = b.cast("bitcast", bits, plain.element)

    def element(at: list[Term]) -> Term:
        place = [at[outer] * tiles.sizes[inner] + at[inner] for outer, inner in tiles.axes]
        return load_or(b, is_inside(b, place, shape), source, place, lambda: padding)

    return [output_of(tabulate(b, _tiled_array(call, tiled, tiles), element))]


def unpack(call: Call) -> Sequence[SSAValue]:
    b, tiles = call.b, _Tiles(call, call.numbers[:4])
    tiled, plain = call.pointers
    source = _tiled_array(call, tiled, tiles)

    def element(at: list[Term]) -> Term:
        place: list[Extent] = [0] * 4
        for index, (outer, inner) in zip(at, tiles.axes, strict=True):
            place[outer], place[inner] = index // tiles.sizes[inner], index % tiles.sizes[inner]
        return load(b, source, place)

    target = call.array(plain, [call.size(size) for size in call.numbers[4:6]])
    return [output_of(tabulate(b, target, element))]
