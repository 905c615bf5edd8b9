"""Interval analysis: the values that an integer may take.

`Ranges` works on demand, from a value back through the ops that define it, and caches what it finds.
Each op's bounds are computed exactly, and then widened to the whole type if they may have wrapped.
An op without a rule may give any value. Guards are left out on the word of this analysis, so a range
may be too wide but never too narrow. Given a launch's push constants, most ranges are one value.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, IntegerAttr
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineDimExpr

from hal_explore.abi.entry_point import MAX_WORKGROUPS
from hal_explore.dialects import threads, util
from hal_explore.dialects.dispatch import WorkloadOrdinalOp
from hal_explore.dialects.hal.interface import ConstantLoadOp, WorkgroupOp
from hal_explore.dialects.semantics import (
    COMPARISONS,
    INTEGER_CASTS,
    INTEGER_RULES,
    compute,
    predicate_of,
    signed,
)
from hal_explore.dialects.shapes import integer_bits, shape_of
from hal_explore.dialects.upstream import affine, gpu, linalg

PASS_THROUGH = (
    util.AssumeIntOp,
    util.OptimizationBarrierOp,
    util.DoNotOptimizeOp,
    WorkloadOrdinalOp,
)


@dataclass(frozen=True, slots=True)
class Interval:
    """Signed bounds, both included. The arithmetic is exact, and `within` accounts for wrapping."""

    low: int
    high: int

    @staticmethod
    def of(value: "Interval | int") -> "Interval":
        return value if isinstance(value, Interval) else Interval(value, value)

    @staticmethod
    def around(values: Iterable[int]) -> "Interval":
        ordered = sorted(values)
        return Interval(ordered[0], ordered[-1])

    @staticmethod
    def every(bits: int) -> "Interval":
        return Interval(-(1 << bits - 1), (1 << bits - 1) - 1)

    @property
    def exact(self) -> int | None:
        return self.low if self.low == self.high else None

    def within(self, bits: int) -> "Interval":
        low = signed(self.low, bits)
        high, every = low + self.high - self.low, Interval.every(bits)
        return Interval(low, high) if high <= every.high else every

    def unsigned(self, bits: int) -> "Interval":
        if self.high < 0:
            return self + (1 << bits)
        return self if self.low >= 0 else Interval(0, (1 << bits) - 1)

    def corners(self, other: "Interval | int", function: Callable[[int, int], int]) -> "Interval":
        """The range of a function that is monotonic in each argument."""
        other = Interval.of(other)
        return Interval.around(
            function(a, b) for a in (self.low, self.high) for b in (other.low, other.high)
        )

    def __add__(self, other: "Interval | int") -> "Interval":
        other = Interval.of(other)
        return Interval(self.low + other.low, self.high + other.high)

    def __mul__(self, other: "Interval | int") -> "Interval":
        return self.corners(other, int.__mul__)

    def remainder(self, divisor: "Interval") -> "Interval":
        """The range of Python's `%`, for a positive divisor."""
        if divisor.exact and self.low // divisor.low == self.high // divisor.low:
            return Interval(self.low % divisor.low, self.high % divisor.low)
        return Interval(0, divisor.high - 1)

    # Affine maps use `//` and `%`. They compute in `index`, so their operands may have wrapped.

    def __floordiv__(self, other: "Interval | int") -> "Interval":
        divisor = Interval.of(other).within(64)
        return self.within(64).corners(divisor, int.__floordiv__) if divisor.low > 0 else _ANY

    def __mod__(self, other: "Interval | int") -> "Interval":
        divisor = Interval.of(other).within(64)
        return self.within(64).remainder(divisor) if divisor.low > 0 else _ANY

    def __rfloordiv__(self, other: int) -> "Interval":
        return Interval.of(other) // self

    def __rmod__(self, other: int) -> "Interval":
        return Interval.of(other) % self

    __radd__ = __add__
    __rmul__ = __mul__


_ANY = Interval.every(64)
_MONOTONIC = ("addi", "subi", "muli", "minsi", "maxsi", "minui", "maxui")


def _binary(name: str, a: Interval, b: Interval, bits: int) -> Interval | None:
    if a.exact is not None and b.exact is not None:
        value = compute(name, a.low, b.low, bits)
        return None if value is None else Interval.of(value)
    rule, short = INTEGER_RULES[name], name.removeprefix("arith.")
    if rule.unsigned or short == "andi":
        a, b = a.unsigned(bits), b.unsigned(bits)
    is_shift = short.startswith("sh") and b.low >= 0 and b.high < bits
    if short in _MONOTONIC or is_shift or ("div" in short and b.low > 0):
        return a.corners(b, rule.compute)
    if "rem" in short and a.low >= 0 and b.low > 0:
        return a.remainder(b)
    if short == "andi":
        return Interval(0, min(a.high, b.high))
    if short in ("ori", "xori") and a.low >= 0 and b.low >= 0:
        return Interval(0, (1 << max(a.high, b.high).bit_length()) - 1)
    return None


def compare(predicate: str, a: Interval, b: Interval, bits: int) -> bool | None:
    """The result of `arith.cmpi`, if it is the same for all values in the ranges."""
    if predicate[0] == "u":
        a, b = a.unsigned(bits), b.unsigned(bits)
    least, most = a.low - b.high, a.high - b.low
    differences = (least, most, 0) if least <= 0 <= most else (least, most)
    outcomes = {COMPARISONS[predicate[-2:]](difference, 0) for difference in differences}
    return outcomes.pop() if len(outcomes) == 1 else None


Known = Callable[[SSAValue], Interval | int | None]


def known_constants(words: Sequence[int]) -> Known:
    """What a kernel loads from these push constants."""

    def known(value: SSAValue) -> int | None:
        load = value.owner
        if (
            not isinstance(load, ConstantLoadOp)
            or not integer_bits(value.type)
            or load.index >= len(words)
        ):
            return None
        return (
            words[load.index]
            if isinstance(value.type, IndexType)
            else signed(words[load.index], 32)
        )

    return known


class Ranges:
    """`ranges[value]` is an `Interval`. `known` supplies facts from outside, such as push constants."""

    def __init__(self, known: Known = lambda _: None) -> None:
        self._known = known
        self._ranges: dict[SSAValue, Interval] = {}

    def exact(self, value: SSAValue | int) -> int | None:
        return self[value].exact

    def __getitem__(self, value: SSAValue | int) -> Interval:
        if isinstance(value, int):
            return Interval.of(value)
        # An explicit stack, since a chain of ops may be deeper than Python's recursion limit.
        pending = [value]
        while pending:
            top = pending[-1]
            if top not in self._ranges:
                given = self._known(top)
                inputs = _inputs(top) if given is None else ()
                if missing := [input for input in inputs if input not in self._ranges]:
                    pending += missing
                    continue
                bits = integer_bits(top.type) or 64
                found = (
                    _derive(top, [self._ranges[input] for input in inputs], bits)
                    if given is None
                    else given
                )
                self._ranges[top] = (
                    Interval.every(bits) if found is None else Interval.of(found).within(bits)
                )
            pending.pop()
        return self._ranges[value]


def most_trips(loop: scf.ForOp, ranges: Ranges) -> int:
    distance = max(ranges[loop.ub].high - ranges[loop.lb].low, 0)
    return -(-distance // max(ranges[loop.step].low, 1))


def _inputs(value: SSAValue) -> Sequence[SSAValue]:
    if isinstance(value, BlockArgument):
        loop = value.block.parent_op()
        return (loop.lb, loop.ub) if isinstance(loop, scf.ForOp) and value.index == 0 else ()
    assert isinstance(value, OpResult)
    op = value.op
    if isinstance(op, PASS_THROUGH):
        return [op.operands[value.index]]
    scalar = all(integer_bits(operand.type) for operand in op.operands)
    return (
        op.operands
        if scalar and op.name.startswith(("arith.", "affine.")) and not op.regions
        else ()
    )


def _derive(value: SSAValue, inputs: list[Interval], bits: int) -> Interval | int | None:
    op = value.owner
    if not isinstance(op, Operation):
        # A loop's step is positive, or a check has stopped the kernel before it.
        return Interval(inputs[0].low, max(inputs[0].low, inputs[1].high - 1)) if inputs else None
    if isinstance(op, arith.ConstantOp):
        return op.value.value.data if isinstance(op.value, IntegerAttr) else None
    if isinstance(op, WorkgroupOp):
        return Interval(0 if op.QUANTITY == "id" else 1, MAX_WORKGROUPS)
    if isinstance(op, gpu.IndexOp):
        return Interval(0, threads.MAX_THREADS)
    if isinstance(op, threads.ThreadIdOp):
        return Interval(0, op.count.value.data - 1)
    if isinstance(op, linalg.IndexOp):
        return Interval(0, max(_loop_bound(op) - 1, 0))
    if isinstance(op, affine.MapOp):
        results = [Interval.of(result).within(64) for result in op.values(inputs)]
        return Interval(
            op.pick(result.low for result in results), op.pick(result.high for result in results)
        )
    if isinstance(op, affine.BasisOp):
        return op.values(inputs)[op.results.index(value)]
    if not inputs:
        return None
    operand_bits = integer_bits(op.operands[0].type) or 64
    if isinstance(op, PASS_THROUGH):
        return inputs[0]
    if op.name in INTEGER_RULES:
        return _binary(op.name, inputs[0], inputs[1], bits)
    if op.name in INTEGER_CASTS:
        return inputs[0].unsigned(operand_bits) if INTEGER_CASTS[op.name] else inputs[0]
    if op.name == "arith.cmpi":
        return compare(predicate_of(op), inputs[0], inputs[1], operand_bits)
    if op.name == "arith.select":
        if inputs[0].exact is not None:
            return inputs[1 if inputs[0].exact else 2]
        return Interval(min(inputs[1].low, inputs[2].low), max(inputs[1].high, inputs[2].high))
    return None


def _loop_bound(index: linalg.IndexOp) -> int:
    generic = index.parent_op()
    while generic is not None and not isinstance(generic, linalg.DestinationOp):
        generic = generic.parent_op()
    if isinstance(generic, linalg.GenericOp):
        for operand, map in zip(generic.operands, generic.maps, strict=True):
            for expr, extent in zip(map.results, shape_of(operand.type), strict=True):
                if expr == AffineDimExpr(index.dim.value.data) and extent != DYNAMIC_INDEX:
                    return extent
    return _ANY.high
