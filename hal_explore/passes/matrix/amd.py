"""Lowers the ops of `amdgpu` and `rocdl`."""

import math
from collections.abc import Sequence

from xdsl.dialects.builtin import (
    ArrayAttr,
    IntegerAttr,
    Signedness,
    VectorType,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute, SSAValue

from hal_explore.abi import matrix_layouts
from hal_explore.dialects.builder import Builder, Condition, Extent, Term
from hal_explore.dialects.matrix import amdgpu, rocdl
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, is_vector, shape_of, stored_bits
from hal_explore.dialects.syntax import INDEX
from hal_explore.passes.matrix.lowering import LOWERINGS, Lowering, as_tf32, signedness_of
from hal_explore.passes.matrix.products import Factor, sum_type
from hal_explore.passes.structured import address_of, load_tile, reinterpreted, store_tile
from hal_explore.passes.threads.workgroup import Workgroup
from hal_explore.passes.vector_ops import (
    load_vector,
    shuffled,
    size_of,
    store_vector,
)

_ROW = 16
"""The lanes in a row, within which most permutations stay."""


@LOWERINGS.register(rocdl.HintOp)
def _drop_hint(lowering: Lowering, op: rocdl.HintOp) -> Sequence[Term]:
    return ()


@LOWERINGS.register(rocdl.BarrierOp)
def _lower_barrier(lowering: Lowering, op: rocdl.BarrierOp) -> Sequence[Term]:
    Workgroup(lowering.b, op).barrier(bindings=op.name != "amdgpu.lds_barrier")
    return ()


@LOWERINGS.register(amdgpu.MfmaOp)
def _lower_mfma(lowering: Lowering, op: amdgpu.MfmaOp) -> Sequence[Term]:
    b, (m, n, k), blocks = lowering.b, op.sizes, op.number("blocks", 1)
    if (
        op.number("cbsz")
        or op.number("abid")
        or op.blgp not in (None, rocdl.FactorPermutation("none"))
    ):
        raise cannot_run(op, "with cbsz, abid or blgp")
    is_f64 = element_of(op.acc.type) == f64
    if m != n or not matrix_layouts.is_mfma(m, k, blocks, is_f64=is_f64):
        raise error_at(op, f"no MFMA has {blocks} blocks of {m}x{n}x{k}")
    negations = (op.negates_lhs, op.negates_rhs, op.negates_acc)
    lhs, rhs, acc = (
        operand if negates is None else b.op("arith.negf", operand).value
        for operand, negates in zip(op.operands, negations, strict=True)
    )
    if op.reduces_precision is not None:
        lhs, rhs = as_tf32(b, lhs), as_tf32(b, rhs)
    instruction = matrix_layouts.mfma(m, k, blocks, is_f64=is_f64)
    return [lowering.products.multiply(op, instruction, Factor(lhs), Factor(rhs), b.term(acc))]


@LOWERINGS.register(amdgpu.SparseMfmaOp)
def _lower_sparse_mfma(lowering: Lowering, op: amdgpu.SparseMfmaOp) -> Sequence[Term]:
    """Each lane spreads its elements among zeros, and so holds its part of a dense matrix."""
    b, (m, n, k), size = lowering.b, op.sizes, size_of(op.lhs)
    is_cdna3 = size * (stored_bits(op.lhs.type) or 0) == 64 and is_vector(op.places.type)
    if not is_cdna3 or m != n or not matrix_layouts.is_mfma(m, k, 1, is_f64=False):
        raise cannot_run(op, f"as {m}x{n}x{k} on {op.lhs.type}", "only CDNA3's shapes can run")
    chosen = 0 if op.number("cbsz") else op.number("abid") % size_of(op.places)
    word = shuffled(b, b.term(op.places), b.term(op.places), [chosen] * (2 * size))
    position = b.op("vector.step", type=VectorType(INDEX, [2 * size]))
    places = b.convert(word, INDEX, unsigned=True) >> (position & -4)
    kept = b.convert(op.lhs, sum_type(op.acc.type))
    parts: list[Term] = []
    for second in (0, 1):
        is_here = b.term(b.compare("eq", places >> 2 * second & 3, position & 3))
        spread = shuffled(b, kept, kept, (i // 4 * 2 + second for i in range(2 * size)))
        parts.append(b.select(is_here, spread, 0))
    factors = Factor((parts[0] + parts[1]).value), Factor(op.rhs)
    return [lowering.products.multiply(op, matrix_layouts.mfma(m, k), *factors, b.term(op.acc))]


@LOWERINGS.register(amdgpu.GatherToSharedOp)
def _lower_gather_to_shared(lowering: Lowering, op: amdgpu.GatherToSharedOp) -> Sequence[Term]:
    """The copy is done at once."""
    b, element = lowering.b, element_of(op.source.type)
    bits = math.prod(shape_of(op.moved)) * (stored_bits(op.moved) or 0)
    if (
        bits not in (32, 128)
        or bits % (stored_bits(element) or 256)
        or element != element_of(op.target.type)
    ):
        raise cannot_run(op, f"of {op.moved} from {op.source.type} to {op.target.type}")
    size = bits // (stored_bits(element) or bits)
    base, first = address_of(b, op.target, op.target_indices)
    target = reinterpreted(b, base, first + Workgroup(b, op).lane_id() * size, [size], [1])
    store_vector(b, load_vector(b, op.source, b.extents(op.source_indices), size), target, [0])
    return ()


@LOWERINGS.register(amdgpu.TransposeLoadOp)
def _lower_transpose_load(lowering: Lowering, op: amdgpu.TransposeLoadOp) -> Sequence[Term]:
    b, group, type = lowering.b, Workgroup(lowering.b, op), op.result.type
    size, element = size_of(op.result), element_of(op.memref.type)
    is_cdna4 = group.subgroup_size == 64 and (size, stored_bits(element)) in ((4, 16), (8, 8))
    if not is_cdna4 or type != VectorType(element, [size]):
        raise cannot_run(op, f"of {type} from {op.memref.type} on {group.subgroup_size} lanes")
    lane, rows = group.lane_id(), group.subgroup_memory([64 * size], element)
    loaded = load_vector(b, op.memref, b.extents(op.indices), size)
    store_tile(b, loaded, rows, [lane * size], [[1]], [size])
    group.sync()
    return [
        load_tile(b, rows, [lane // _ROW * (_ROW * size) + lane % _ROW], [[_ROW]], [size], type)
    ]


def _wmma_factor(value: SSAValue, unsigned: Attribute | None) -> Factor:
    if (signedness := signedness_of(value.type)) is not Signedness.SIGNLESS:
        return Factor(value, signedness is Signedness.UNSIGNED)
    return Factor(value, unsigned is not None)


@LOWERINGS.register(amdgpu.WmmaOp)
def _lower_wmma(lowering: Lowering, op: amdgpu.WmmaOp) -> Sequence[Term]:
    b, (m, n, k), acc = lowering.b, op.sizes, lowering.b.term(op.acc)
    lanes = Workgroup(b, op).subgroup_size
    if (m, n) != (16, 16) or lanes not in (32, 64) or k < 1 or k * 16 % lanes:
        raise cannot_run(op, f"as {m}x{n}x{k} on subgroups of {lanes}")
    # Only on RDNA3 does a lane hold a whole row of a factor.
    is_rdna3 = size_of(op.lhs) == k == 16
    instruction = (
        matrix_layouts.rdna3_wmma(lanes) if is_rdna3 else matrix_layouts.rdna4_wmma(k, lanes)
    )
    factors = _wmma_factor(op.lhs, op.unsigned_lhs), _wmma_factor(op.rhs, op.unsigned_rhs)
    if not is_rdna3 or stored_bits(acc.type) != 16:
        saturates = op.clamp is not None
        return [lowering.products.multiply(op, instruction, *factors, acc, saturates=saturates)]
    half, size = op.number("subwordOffset"), size_of(acc)
    if half not in (0, 1) or size * lanes != 2 * m * n:
        raise error_at(op, f"the sums must be in one half of each of {m * n // lanes} registers")
    used = shuffled(b, acc, acc, range(half, size, 2))
    sums = lowering.products.multiply(op, instruction, *factors, used)
    return [shuffled(b, acc, sums, (size + i // 2 if i % 2 == half else i for i in range(size)))]


def _read_lane(
    group: Workgroup, value: SSAValue, lane: Extent, exists: Condition, otherwise: Term
) -> Term:
    """The value of a lane, if there is such a lane and it is active."""
    b = group.b
    read = group.exchange(b.term(value))
    is_inside = b.compare("ult", lane, group.subgroup_size)
    is_there = b.term(b.all([exists, is_inside, group.is_active(lane)]), i1)
    return b.select(is_there, read(lane), otherwise)


def _nibble(b: Builder, nibbles: Term | int, place: Extent) -> Extent:
    return b.integer("andi", b.integer("shrui", nibbles, place * 4), 15)


def _dpp_source(b: Builder, op: amdgpu.DppOp, lane: Extent, lanes: int) -> tuple[Extent, Condition]:
    """The lane that this one reads, and whether that is inside the row that it must be in."""
    kind, within = op.kind.data, lane % _ROW
    match kind, op.argument:
        case "quad_perm", ArrayAttr(data=picks) if len(picks) == 4:
            numbers = [pick.value.data for pick in picks if isinstance(pick, IntegerAttr)]
            packed = sum((number & 3) << 4 * place for place, number in enumerate(numbers))
            return lane // 4 * 4 + _nibble(b, packed, lane % 4), True
        case "row_shl" | "row_shr", IntegerAttr():
            distance = op.number("permArgument") * (1 if kind == "row_shl" else -1)
            return lane + distance, b.compare("ult", within + distance, _ROW)
        case "row_ror", IntegerAttr():
            return lane - within + (within + -op.number("permArgument") % _ROW) % _ROW, True
        case "wave_shl" | "wave_shr", _:
            return lane + (1 if kind == "wave_shl" else -1), True
        case "wave_rol" | "wave_ror", _:
            return (lane + (1 if kind == "wave_rol" else lanes - 1)) % lanes, True
        case "row_mirror" | "row_half_mirror", _:
            return b.integer("xori", lane, 15 if kind == "row_mirror" else 7), True
        case "row_bcast_15", _:
            return lane - within - 1, True
        case "row_bcast_31", _:
            return 31, True
        case _:
            raise cannot_run(op, f"with this {kind}")


@LOWERINGS.register(amdgpu.DppOp)
def _lower_dpp(lowering: Lowering, op: amdgpu.DppOp) -> Sequence[Term]:
    b, group, old = lowering.b, Workgroup(lowering.b, op), lowering.b.term(op.old)
    lane = group.lane_id()
    source, exists = _dpp_source(b, op, lane, group.subgroup_size)
    otherwise = b.term(0, old.type) if op.number("bound_ctrl") else old
    moved = _read_lane(group, op.source, source, exists, otherwise)
    # A broadcast leaves alone the rows before its source.
    rows = op.number("row_mask", 15) & {"row_bcast_15": 14, "row_bcast_31": 12}.get(
        op.kind.data, 15
    )
    masks = ((rows, lane // _ROW), (op.number("bank_mask", 15), lane % _ROW // 4))
    writes = b.all(
        b.compare("ne", b.integer("andi", b.integer("shrui", mask, bit), 1), 0)
        for mask, bit in masks
        if mask != 15
    )
    return [b.select(writes, moved, old)]


@LOWERINGS.register(amdgpu.SwizzleOp)
def _lower_swizzle(lowering: Lowering, op: amdgpu.SwizzleOp) -> Sequence[Term]:
    b, group = lowering.b, Workgroup(lowering.b, op)
    keep, add, flip = (op.number(key) & 31 for key in op.NUMBERS)
    source = (b.term(group.lane_id()) & (keep | 32) | add) ^ flip
    return [_read_lane(group, op.source, source, True, b.term(0, op.source.type))]


def _permute_rows(
    group: Workgroup,
    source: SSAValue,
    lane: Extent,
    old: SSAValue,
    *,
    fetches_inactive: bool,
    zeroes: bool,
) -> Term:
    b = group.b
    if fetches_inactive:
        return group.exchange(b.term(source))(lane)
    return _read_lane(group, source, lane, True, b.term(0 if zeroes else old, old.type))


@LOWERINGS.register(amdgpu.SwapRowsOp)
def _lower_swap(lowering: Lowering, op: amdgpu.SwapRowsOp) -> Sequence[Term]:
    group = Workgroup(lowering.b, op)
    lane = lowering.b.integer("xori", group.lane_id(), op.number("row_length"))
    fetches, zeroes = bool(op.number("fetch_inactive")), bool(op.number("bound_ctrl"))
    return [
        _permute_rows(group, op.source, lane, op.source, fetches_inactive=fetches, zeroes=zeroes)
    ]


@LOWERINGS.register(rocdl.PermuteAcrossRowsOp)
def _lower_permute(lowering: Lowering, op: rocdl.PermuteAcrossRowsOp) -> Sequence[Term]:
    b, group = lowering.b, Workgroup(lowering.b, op)
    low, high = (b.convert(x, i64, unsigned=True) for x in (op.low_selectors, op.high_selectors))
    own = group.lane_id()
    pick = _nibble(b, b.convert(high << 32 | low, INDEX), own % _ROW)
    lane = b.integer("xori", own // _ROW, 1) * _ROW + pick
    fetches, zeroes = bool(op.fetches_inactive.value.data), bool(op.bound_control.value.data)
    return [_permute_rows(group, op.source, lane, op.old, fetches_inactive=fetches, zeroes=zeroes)]


@LOWERINGS.register(rocdl.ReadLaneOp, rocdl.ReadFirstLaneOp)
def _lower_read_lane(
    lowering: Lowering, op: rocdl.ReadLaneOp | rocdl.ReadFirstLaneOp
) -> Sequence[Term]:
    b, group = lowering.b, Workgroup(lowering.b, op)
    read = group.exchange(b.term(op.source))
    if isinstance(op, rocdl.ReadLaneOp):
        return [read(b.convert(op.lane, INDEX))]
    return [read(group.first_active_lane())]
