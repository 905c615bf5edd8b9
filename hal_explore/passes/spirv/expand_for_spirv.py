"""Rewrites the scalar ops that SPIR-V lacks, or that it defines more loosely than MLIR does."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import f32, i32, i64
from xdsl.ir import Operation

from hal_explore.dialects.builder import Builder, Extent, Operand, Term
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.semantics import DIVISIONS
from hal_explore.dialects.shapes import integer_bits
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in, replace
from hal_explore.passes.scalar.library_math import FUNCTIONS, Library, power_in_f64

_EXTREMES = ("maximumf", "minimumf", "maxnumf", "minnumf")


@dataclass(frozen=True)
class ExpandForSpirv(KernelPass):
    """Each scalar op is one that SPIR-V has, and is defined there for all the operands it can get."""

    name = "kernel-expand-for-spirv"

    has_f64: bool = False

    def rewrite(self, function: Function, b: Builder) -> None:
        for op in ops_in(function):
            if op.operands and op.name.startswith(("arith.", "math.")):
                name = op.name.partition(".")[2]
                operands = [b.term(operand) for operand in op.operands]
                expand = _on_integers if integer_bits(operands[0].type) else self._on_floats
                if (results := expand(b.before(op), op, name, *operands)) is not None:
                    replace(op, b.results_for(op, results))

    def _on_floats(
        self, b: Builder, op: Operation, name: str, x: Term, *others: Term
    ) -> Sequence[Operand] | None:
        library = Library(b, x.type)
        if name in ("powf", "fpowi"):
            if x.type == f32 and self.has_f64:
                return [power_in_f64(b, x, others[0])]
            return [library.powf(x, b.convert(others[0], x.type))]
        if name in FUNCTIONS or name == "copysign":
            return [getattr(library, name)(x, *others)]
        if name in _EXTREMES:
            return [_extreme(library, name, x, *others)]
        match name:
            case "remf":
                return [library.remainder(x, *others)]
            case "rsqrt":
                return [1.0 / library.sqrt(x)]
            case "round":
                whole = b.op("math.trunc", size := library.abs(x))
                rounded = library.where(
                    library.exactly("sub", size, whole), "oge", 0.5, whole + 1.0, whole
                )
                return [library.copysign(rounded, x)]
            case "floor" | "ceil" | "trunc" | "roundeven":  # Drivers may lose the sign of a zero.
                return [library.copysign(b.op(op.name, x), x)]
            case _:
                return None


def _extreme(library: Library, name: str, x: Term, y: Term) -> Term:
    is_max = name.startswith("max")
    picked = library.where(x, "ogt" if is_max else "olt", y, x, y)
    if "num" in name:
        return library.where(y, "une", y, x, picked)
    tied = library.from_bits(
        library.bits(x) & library.bits(y) if is_max else library.bits(x) | library.bits(y)
    )
    return library.where(x, "une", x, x, library.where(x, "oeq", y, tied, picked))


def _on_integers(
    b: Builder, op: Operation, name: str, x: Term, *others: Term
) -> Sequence[Operand] | None:
    bits = integer_bits(x.type) or 64
    if op.name in DIVISIONS:
        return _divide(b, name, x, *others)
    if name in ("ctpop", "ctlz", "cttz"):
        wide = b.convert(x, i64 if bits > 32 else i32, unsigned=True)
        return [b.convert(_count_bits(b, name, wide, bits), x.type, unsigned=True)]
    match name:
        case "absi":
            return [b.select(b.compare("slt", x, 0), 0 - x, x)]
        case "addui_extended":
            return [total := x + others[0], b.compare("ult", total, x)]
        case "mului_extended" | "mulsi_extended":
            return [
                x * others[0],
                _high_half(b, x, others[0], bits, is_signed=name == "mulsi_extended"),
            ]
        case _:
            return None


def _divide(b: Builder, name: str, x: Term, y: Term) -> Sequence[Operand] | None:
    """A check has ruled out zero, but not in lanes that are masked off, and INT_MIN / -1 may trap."""
    is_plain = b.range(y).low > 0 and b.range(x).low >= 0
    if is_plain and name in ("divui", "remui"):
        return None
    is_signed = name.endswith("si") and not is_plain
    negates = is_signed and b.compare("eq", y, -1)
    safe = b.term(b.select(b.any([b.compare("eq", y, 0), negates]), 1, y), y.type)
    quotient = b.op("arith.divsi" if is_signed else "arith.divui", x, safe)
    # Vulkan leaves the remainder of a negative number undefined.
    remainder = x - quotient * safe
    quotient = b.select(negates, 0 - quotient, quotient)
    if name.startswith(("div", "rem")):
        return [quotient if name.startswith("div") else remainder]
    rounds_up = name.startswith("ceil")
    went_wrong_way = b.compare("sge" if rounds_up else "slt", x ^ y, 0) if is_signed else rounds_up
    adjusts = b.all([b.compare("ne", remainder, 0), went_wrong_way])
    return [b.select(adjusts, quotient + (1 if rounds_up else -1), quotient)]


def _count_bits(b: Builder, name: str, value: Term, bits: int) -> Extent:
    """`ctlz` and `cttz` are reduced to a population count, which adds bits in parallel."""
    x: Extent = value
    width = integer_bits(value.type) or 64
    if name == "ctlz":
        for step in range(width.bit_length() - 1):
            x |= x >> (1 << step)
    elif name == "cttz":
        x = (x - 1) & (x ^ -1) & (1 << bits) - 1
    for step in (1 << level for level in range(width.bit_length() - 1)):
        mask = (2**width - 1) // (2**step + 1)
        x = (x & mask) + (x >> step & mask)
    return bits - x if name == "ctlz" else x


def _high_half(b: Builder, x: Term, y: Term, bits: int, *, is_signed: bool) -> Extent:
    if bits <= 32:
        wide = i32 if bits <= 16 else i64
        wide_x, wide_y = (b.convert(factor, wide, unsigned=not is_signed) for factor in (x, y))
        return b.convert(wide_x * wide_y >> bits, x.type)
    if bits < 64:
        x64, y64 = (b.convert(factor, i64, unsigned=not is_signed) for factor in (x, y))
        above = _high_half(b, x64, y64, 64, is_signed=is_signed)
        return b.convert(above << 64 - bits | x64 * y64 >> bits, x.type)
    half = bits // 2
    (x0, x1), (y0, y1) = ((factor & (1 << half) - 1, factor >> half) for factor in (x, y))
    middle = x1 * y0 + (x0 * y0 >> half)
    high = x1 * y1 + (middle >> half) + ((middle & (1 << half) - 1) + x0 * y1 >> half)
    for sign, other in ((x, y), (y, x)) if is_signed else ():
        high -= b.integer("shrsi", sign, bits - 1) & other
    return high
