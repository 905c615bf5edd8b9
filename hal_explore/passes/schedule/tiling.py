"""The scheduler: from a generic's indexing maps and a machine's numbers to vector and tile sizes.

`plan` picks the loop to vectorize: the one whose memory accesses cost least, counting gathers and
the lanes wasted on padding. It may also unroll a second loop, whose iterations share loads.
`tile_sizes` starts from the whole iteration space, and halves loops until a tile fits in the cache
and there are enough tiles for the workers. Neither looks at an op's name or a particular shape.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir.affine import AffineMap

from hal_explore.abi.machine import Machine
from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder, Extent
from hal_explore.dialects.shapes import element_of, shape_of, stored_bits
from hal_explore.dialects.syntax import INDEX
from hal_explore.dialects.upstream import linalg
from hal_explore.dialects.upstream.affine import coefficients
from hal_explore.passes.extents import keeps_outputs_in_registers, loops_in, loops_of
from hal_explore.passes.scalar.expand_math import EXPANSIONS
from hal_explore.passes.schedule.lanes import is_load, reordered_combiners_of, rounds, steps_along

_TYPICAL_EXTENT = 1024
"""The estimate for a dynamic extent that nothing bounds."""
_GATHER_COST, _SCATTER_COST = 8, 16
"""The costs of a gather and a scatter, where a contiguous vector access costs 1."""
_REUSE_WORTH_PACKING = 16
_WORK_WORTH_SHARING = 1 << 15
"""With fewer operations than this, a workgroup costs more to schedule than to run."""
_TILES_PER_WORKER = 4
_MOST_TRANSPOSED_ROWS = 16
_LONG_SUM = 256
"""On a GPU, a reduction with this many terms is unrolled."""
_MOST_ROWS = 16
_MOST_DEPTH = 8
MOST_TERMS = 1 << 15
"""The most terms in one running sum. Later terms would lose their digits beside the total."""
_BLOCK_BITS = 12
"""A long sum has blocks of 2**12 terms, until there would be more than 2**12 of them."""


@dataclass(frozen=True)
class Plan:
    """Each step of the loop nest covers `rows` of loop `unrolled` by `lanes` of loop `across`."""

    across: int | None = None
    lanes: int = 1
    unrolled: int | None = None
    rows: int = 1
    depth: int = 1
    """How often the innermost reduction loop is unrolled, so that its loads can overlap."""

    @property
    def steps(self) -> dict[int, int]:
        """The vector's dimensions, outermost first: each one's loop and size."""
        pairs = ((self.unrolled, self.rows), (self.across, self.lanes))
        return {loop: size for loop, size in pairs if loop is not None}


def estimate(b: Builder, extents: Sequence[Extent]) -> list[int]:
    return [
        extent if isinstance(extent, int) else min(b.range(extent).high, _TYPICAL_EXTENT)
        for extent in extents
    ]


def sums_in_blocks(b: Builder, op: linalg.GenericOp, extents: Sequence[Extent]) -> bool:
    """Whether a reduction may have too many terms for one running sum, and may be reordered."""
    terms = math.prod(b.range(extents[loop]).high for loop in op.reductions)
    return terms > MOST_TERMS and any(map(rounds, reordered_combiners_of(op) or ()))


def block_sizes(b: Builder, extents: Sequence[Extent], units: Sequence[int]) -> list[Extent]:
    """How much of each reduction loop, outermost first, one block of a long sum takes.

    Each size is a multiple of its loop's unit. Blocks grow with the sum, so that they stay few.
    """
    even_share = math.prod(extents) >> _BLOCK_BITS
    room = b.minimum(b.maximum(even_share, 1 << _BLOCK_BITS), MOST_TERMS)
    sizes: list[Extent] = []
    for extent, unit in zip(reversed(extents), reversed(units), strict=True):
        sizes.insert(0, b.maximum(room // unit, 1) * unit)
        room = room // b.maximum(extent, 1)
    return sizes


def reusable_inputs(op: linalg.GenericOp, extents: Sequence[int], loop: int) -> list[int]:
    """The inputs along `loop` that a reduction reads so often that copying them first pays."""
    found: list[int] = []
    for number, map in enumerate(op.maps[: len(op.inputs)]):
        loops = loops_of(map) or []
        others = (
            n
            for other, n in enumerate(extents)
            if other not in loops and other not in op.reductions
        )
        if (
            loop in loops
            and op.reductions
            and loop not in op.reductions
            and math.prod(others) >= _REUSE_WORTH_PACKING
        ):
            found.append(number)
    return found


def plan(
    op: linalg.GenericOp, extents: Sequence[int], machine: Machine, *, is_whole: bool = False
) -> Plan:
    """Choose how to vectorize a generic. `is_whole` says that the extents are not of one tile."""
    may_pack = is_whole and not machine.is_gpu
    if not keeps_outputs_in_registers(op):
        return Plan()
    if is_whole and machine.is_gpu and kernel.STREAMED in op.attributes:
        return Plan()  # Its rows are few and long, so each gets an invocation to itself.
    native = machine.vector_bits // _widest_element(op)
    costs: dict[int, float] = {}
    for loop in reversed(range(len(extents))):
        if extents[loop] > 1 and (loop not in op.reductions or reordered_combiners_of(op)):
            free = reusable_inputs(op, extents, loop) if may_pack else []
            if (cost := _memory_cost(op, loop, free)) is not None:
                padded = -(-extents[loop] // native) * native
                arithmetic = 2.5 if loop in op.reductions else 2
                costs[loop] = (cost + arithmetic) * padded / extents[loop]
    if not costs:
        return Plan()
    across = min(costs, key=costs.__getitem__)
    wanted = 1 << (extents[across] - 1).bit_length()
    if not op.reductions:
        lanes = min(native, wanted)
        if (transposed := _loop_to_transpose(op, extents, across)) is not None:
            return Plan(
                across,
                lanes,
                transposed,
                min(lanes, _MOST_TRANSPOSED_ROWS, 1 << (extents[transposed] - 1).bit_length()),
            )
        # Two vectors at once hide the latency of a long polynomial.
        is_long = not machine.is_gpu and any(inner.name in EXPANSIONS for inner in op.body.ops)
        return Plan(across, min(native * (2 if is_long else 1), wanted))
    if machine.is_gpu:
        return _plan_sums_on_gpu(op, extents, machine, across, native, is_whole=is_whole)
    # Several independent sums hide the latency of each.
    vectors = min(machine.registers // 8, max(wanted // native, 1))
    while vectors > 1 and -extents[across] % (vectors * native) > extents[across] // 8:
        vectors //= 2
    lanes = min(vectors * native, wanted)
    unrolled = _loop_to_unroll(op, extents, across)
    if unrolled is None:
        return Plan(across, lanes)
    limit = min(
        machine.registers * 3 // 4 // vectors // len(op.outputs),
        4 if across in op.reductions else 12,
    )
    rows = max(
        range(1, max(limit, 1) + 1), key=lambda n: _efficiency(extents[unrolled], n, vectors)
    )
    return Plan(across, lanes, unrolled, rows) if rows > 1 else Plan(across, lanes)


def _plan_sums_on_gpu(
    op: linalg.GenericOp,
    extents: Sequence[int],
    machine: Machine,
    across: int,
    native: int,
    *,
    is_whole: bool,
) -> Plan:
    """Plan a reduction on a GPU.

    A larger tile loads less for each sum, but leaves fewer invocations to hide the loads' latency.
    """
    wanted = 1 << (extents[across] - 1).bit_length()
    unrolled = _loop_to_unroll(op, extents, across)
    if unrolled is None or across in op.reductions:
        return Plan(across, min(native, wanted))
    sums = math.prod(n for loop, n in enumerate(extents) if loop not in op.reductions)
    most = machine.registers * native // len(op.outputs)
    size = min(sums // machine.workers if is_whole else sums if sums <= most else native**2, most)
    lanes = min(2 * native if size >= 2 * native**2 else native, wanted)
    rows = 1 << max(min(size // lanes, extents[unrolled], _MOST_ROWS), 1).bit_length() - 1
    is_long = math.prod(extents[loop] for loop in op.reductions) >= _LONG_SUM
    depth = math.gcd(extents[op.reductions[-1]], max(_MOST_DEPTH // rows, native) if is_long else 1)
    return Plan(across, lanes, unrolled if rows > 1 else None, rows, depth)


def _loop_to_transpose(op: linalg.GenericOp, extents: Sequence[int], across: int) -> int | None:
    """For an operand that is strided along `across`, a loop along which it is contiguous.

    A block of the two loops can then be loaded by rows and transposed.
    """
    for operand, map in zip(op.operands, op.maps, strict=True):
        shape = shape_of(operand.type)
        for loop in () if _is_contiguous(shape, _steps_of(map, across)) else range(len(extents)):
            moves = _steps_of(map, loop)
            if (
                extents[loop] > 1
                and any(moves)
                and _is_contiguous(shape, moves)
                and _can_unroll(op, loop)
            ):
                return loop
    return None


def _can_unroll(op: linalg.GenericOp, loop: int) -> bool:
    steps = steps_along(op, loop)
    return steps is not None and not any(steps.values())


def _efficiency(extent: int, rows: int, vectors: int) -> float:
    """Useful work for each instruction: rows past the end are wasted, and each load is shared."""
    return extent / (-(-extent // rows) * (rows * vectors + 0.4 * (rows + vectors) + 1))


def _widest_element(op: linalg.GenericOp) -> int:
    block = op.body.block
    values = (*block.args, *(result for inner in block.ops for result in inner.results))
    return max([8, *(stored_bits(value.type) or 0 for value in values if value.type != INDEX)])


def _memory_cost(op: linalg.GenericOp, loop: int, free: Sequence[int]) -> float | None:
    if (steps := steps_along(op, loop)) is None:
        return None
    cost = 0.0
    for number, (operand, map) in enumerate(zip(op.operands, op.maps, strict=True)):
        if number not in free and not _is_contiguous(shape_of(operand.type), _steps_of(map, loop)):
            is_output = number >= len(op.inputs)
            cost += (1 if op.reductions else _SCATTER_COST) if is_output else _GATHER_COST
    for inner in filter(is_load, op.body.block.ops):
        moves = [steps.get(index) or 0 for index in inner.operands[1:]]
        cost += 0 if _is_contiguous(shape_of(inner.operands[0].type), moves) else _GATHER_COST
    return cost


def _steps_of(map: AffineMap, loop: int) -> list[int]:
    return [(coefficients(expr) or {}).get(loop, 0) for expr in map.results]


def _is_contiguous(shape: Sequence[int], steps: Sequence[int]) -> bool:
    """Whether the steps lead to the next element in memory, or stay on the same one."""
    moving = [axis for axis, step in enumerate(steps) if step]
    return not moving or (
        len(moving) == 1 and steps[moving[0]] == 1 and set(shape[moving[0] + 1 :]) <= {1}
    )


def _loop_to_unroll(op: linalg.GenericOp, extents: Sequence[int], across: int) -> int | None:
    """A parallel loop whose iterations share a vector that they load."""
    used = [loops_in(map) for map in op.maps[: len(op.inputs)]]
    for loop in reversed(range(len(extents))):
        shares = any(across in loops and loop not in loops for loops in used)
        if shares and extents[loop] > 1 and loop not in op.reductions and _can_unroll(op, loop):
            return loop
    return None


def tile_sizes(
    op: linalg.GenericOp,
    extents: Sequence[int],
    loops: Sequence[int],
    chosen: Plan,
    machine: Machine,
) -> dict[int, int]:
    """How much of each of `loops` one workgroup takes. `op` is the kernel's heaviest."""
    sizes = [max(extent, 1) for extent in extents]
    cost = max(len(op.body.block.ops) - 1, 1)
    share = max(
        math.prod(sizes) * cost // (machine.workers * _TILES_PER_WORKER), _WORK_WORTH_SHARING
    )
    packed = [] if chosen.across is None else reusable_inputs(op, extents, chosen.across)
    if packed and chosen.across is not None and chosen.across in loops:
        # A panel one vector wide stays in the cache while every row passes over it.
        sizes[chosen.across] = min(sizes[chosen.across], chosen.lanes)
    strided = chosen.across is not None and _memory_cost(op, chosen.across, packed)

    def footprint() -> int:
        """The bytes that one tile must keep in the cache. Streamed inputs do not count."""
        streamed = (
            range(len(op.inputs))
            if packed or (chosen.across not in op.reductions and op.reductions)
            else ()
        )
        return sum(
            math.prod(sizes[loop] for loop in loops_in(map))
            * ((stored_bits(element_of(operand.type)) or 8) + 7 >> 3)
            for number, (operand, map) in enumerate(zip(op.operands, op.maps, strict=True))
            if number not in streamed
        )

    budget = machine.cache_bytes // 8
    while footprint() > budget or math.prod(sizes) * cost > share:
        open_loops = [loop for loop in loops if sizes[loop] > chosen.steps.get(loop, 1)]
        if not open_loops:
            break
        # Outer loops go first, which keeps rows whole. A gather wants a square.
        outer = [loop for loop in open_loops if loop != chosen.across] or open_loops
        loop = max(open_loops, key=sizes.__getitem__) if strided else outer[0]
        sizes[loop] = _halved(sizes[loop], extents[loop], chosen.steps.get(loop, 1))
    return {loop: sizes[loop] for loop in loops}


def _halved(size: int, extent: int, unit: int) -> int:
    """About half of `size` in whole units; a divisor of the extent if one is near."""
    half = max(-(-size // (2 * unit)), 1) * unit
    near = (divisor for divisor in range(half, half * 2 // 3, -unit) if extent % divisor == 0)
    return next(near, half)
