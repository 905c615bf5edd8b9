"""Lowers `gpu.subgroup_mma_*`. A `!gpu.mma_matrix` is a vector: lane `i` holds row `i`."""

import math
from collections.abc import Sequence
from functools import reduce

from xdsl.dialects.builtin import (
    IntegerType,
    Signedness,
    VectorType,
)
from xdsl.ir import Attribute, SSAValue

from hal_explore.abi import matrix_layouts
from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.matrix import gpu
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import element_of, is_vector, shape_of, stored_bits
from hal_explore.passes.extents import load
from hal_explore.passes.matrix.lowering import LOWERINGS, Lowering, signedness_of
from hal_explore.passes.matrix.products import Factor
from hal_explore.passes.structured import address_of, load_tile, reinterpreted, store, store_tile
from hal_explore.passes.threads.workgroup import Workgroup
from hal_explore.passes.vector_ops import (
    load_vector,
    reshaped,
    shuffled,
    size_of,
    store_vector,
)

_BINARY = {
    **{name: name for name in ("addf", "subf", "mulf", "divf", "addi", "subi", "muli")},
    "maxf": "maximumf",
    "minf": "minimumf",
    "divs": "divsi",
    "divu": "divui",
}


def row_type(matrix: gpu.MatrixType) -> VectorType[Attribute]:
    element = matrix.element
    signless = IntegerType(element.bitwidth) if isinstance(element, IntegerType) else element
    return VectorType(signless, matrix.shape[1:])


class _Rows:
    """The rows of memory that a load or store moves, one for each of the first `count` lanes."""

    def __init__(self, lowering: Lowering, op: gpu.LoadMatrixOp | gpu.StoreMatrixOp) -> None:
        (matrix,) = lowering.matrices[op]
        self._b = b = lowering.b
        self.group = _subgroup_for(b, op, matrix.shape)
        self.count, length = matrix.shape if op.transpose is None else matrix.shape[::-1]
        self.type = VectorType(row_type(matrix).element_type, [length])
        bits, word_bits = length * (stored_bits(self.type) or 0), stored_bits(op.memref.type)
        if not bits or not word_bits or bits % word_bits:
            raise cannot_run(op, f"with rows of {self.type} in {op.memref.type}")
        self._words = bits // word_bits
        self._word = element_of(op.memref.type)
        lane = self.group.lane_id()
        self.has_row = b.compare("ult", lane, self.count)
        base, corner = address_of(b, op.memref, op.indices)
        first = corner + lane % self.count * op.number("leadDimension")
        self._memory = reinterpreted(b, base, first, [self._words], [1])

    def load(self) -> Term:
        b = self._b

        def joined(first: Term, second: Term) -> Term:
            return shuffled(b, first, second, range(size_of(first) + size_of(second)))

        if is_vector(self._word):
            words = (load(b, self._memory, [word]) for word in range(self._words))
            return _bitcast(b, reduce(joined, words), self.type)
        return _bitcast(b, load_vector(b, self._memory, [0], self._words), self.type)

    def store(self, row: Term) -> None:
        b, size = self._b, math.prod(shape_of(self._word))
        whole = _bitcast(b, row, VectorType(element_of(self._word), [self._words * size]))
        if not is_vector(self._word):
            store_vector(b, whole, self._memory, [0])
            return
        for word in range(self._words):
            part = shuffled(b, whole, whole, range(word * size, (word + 1) * size))
            store(b, part, self._memory, [word])


def _bitcast(b: Builder, value: Term, type: Attribute) -> Term:
    return value if value.type == type else b.op("vector.bitcast", value, type=type)


def _subgroup_for(b: Builder, op: gpu.OptionsOp, extents: Sequence[int]) -> Workgroup:
    group = Workgroup(b, op)
    if any(group.subgroup_size % extent for extent in extents):
        shape = "x".join(map(str, extents))
        raise cannot_run(op, f"as {shape} on subgroups of {group.subgroup_size}")
    return group


def _transposed(group: Workgroup, row: Term, count: int) -> Term:
    """From the first `count` lanes' rows, the column with this lane's number."""
    b, lane, length = group.b, group.lane_id(), size_of(row)
    memory = group.subgroup_memory([group.subgroup_size, length], element_of(row.type))
    store_tile(b, row, memory, [lane, 0], [[0, 1]], [length])
    group.sync()
    column = VectorType(element_of(row.type), [count])
    return load_tile(b, memory, [0, lane % length], [[1, 0]], [count], column)


@LOWERINGS.register(gpu.LoadMatrixOp)
def _lower_load(lowering: Lowering, op: gpu.LoadMatrixOp) -> Sequence[Term]:
    b, rows = lowering.b, _Rows(lowering, op)
    (row,) = b.branch(rows.has_row, lambda: [rows.load()], lambda: [b.term(0, rows.type)])
    return [row if op.transpose is None else _transposed(rows.group, row, rows.count)]


@LOWERINGS.register(gpu.StoreMatrixOp)
def _lower_store(lowering: Lowering, op: gpu.StoreMatrixOp) -> Sequence[Term]:
    b, rows, row = lowering.b, _Rows(lowering, op), lowering.b.term(op.matrix)
    if op.transpose is not None:
        row = _transposed(rows.group, row, lowering.matrices[op][0].shape[0])
    b.branch(rows.has_row, lambda: rows.store(row) or ())
    return ()


@LOWERINGS.register(gpu.ComputeOp)
def _lower_compute(lowering: Lowering, op: gpu.ComputeOp) -> Sequence[Term]:
    def factor(value: SSAValue, matrix: gpu.MatrixType) -> Factor:
        return Factor(value, signedness_of(matrix.element) is Signedness.UNSIGNED)

    lhs, rhs, *_ = lowering.matrices[op]
    (m, k), (_, n) = lhs.shape, rhs.shape
    lanes = _subgroup_for(lowering.b, op, (m, n, k)).subgroup_size
    factors = factor(op.lhs, lhs), factor(op.rhs, rhs)
    instruction = matrix_layouts.by_rows(m, n, k, lanes)
    return [lowering.products.multiply(op, instruction, *factors, lowering.b.term(op.acc))]


@LOWERINGS.register(gpu.ConstantMatrixOp)
def _lower_constant(lowering: Lowering, op: gpu.ConstantMatrixOp) -> Sequence[Term]:
    if op.value.type != element_of(op.matrix.type):
        raise cannot_run(op, f"from {op.value.type}")
    return [reshaped(lowering.b, lowering.b.term(op.value), shape_of(op.matrix.type))]


@LOWERINGS.register(gpu.ElementwiseOp)
def _lower_elementwise(lowering: Lowering, op: gpu.ElementwiseOp) -> Sequence[Term]:
    b = lowering.b
    match op.kind.data, list(op.arguments):
        case "extf" | "truncf", [source]:
            return [b.convert(source, element_of(op.result.type))]
        case "negatef", [source]:
            return [b.op("arith.negf", source)]
        case "negates", [source]:
            return [b.op("arith.subi", 0, source)]
        case "divs" | "divu" as kind, [left, right]:
            # The lanes that hold no row must not divide by their zeros.
            has_row = b.compare(
                "ult", Workgroup(b, op).lane_id(), lowering.matrices[op][0].shape[0]
            )
            return [b.op(f"arith.{_BINARY[kind]}", left, b.select(has_row, right, 1))]
        case kind, [left, right] if kind in _BINARY:
            return [b.op(f"arith.{_BINARY[kind]}", left, right)]
        case kind, _:
            raise cannot_run(op, f"with {kind} of {len(op.arguments)} operands")
