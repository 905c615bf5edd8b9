"""The walk of `kernel-lower-vectors`, which gives each vector a table. See `tables.py`."""

import math
from collections.abc import Sequence

from xdsl.ir import Operation

from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import MAX_VECTOR_ELEMENTS, element_of, is_vector, shape_of
from hal_explore.dialects.upstream import vector
from hal_explore.dialects.upstream.arith import shaped_like
from hal_explore.passes.destinations import ControlFlow
from hal_explore.passes.editing import erase, sweep
from hal_explore.passes.vector import accesses as accesses  # These fill `LOWERINGS`.
from hal_explore.passes.vector import moves
from hal_explore.passes.vector import reductions as reductions
from hal_explore.passes.vector.carried import Carried
from hal_explore.passes.vector.loops import elementwise_all
from hal_explore.passes.vector.tables import (
    LOWERINGS,
    Table,
    Vectors,
    register_shape,
)

_MOST_ELEMENTS = 1 << 20
_MOST_IN_CPU_REGISTERS = 512
"""LLVM's time grows with each element that is not in memory."""


def lower_vectors(
    b: Builder, function: Function, ops: Sequence[Operation], *, is_gpu: bool
) -> None:
    # A GPU invocation has no memory to spare for vectors that its registers cannot hold.
    most = MAX_VECTOR_ELEMENTS if is_gpu else _MOST_ELEMENTS
    v = Vectors(b, function, most if is_gpu else _MOST_IN_CPU_REGISTERS)
    carried = Carried(v)
    lowered: list[Operation] = []
    for op in ops:
        has_vectors = any(is_vector(value.type) for value in (*op.operands, *op.results))
        is_yield = isinstance(op, vector.YieldOp)
        if not (has_vectors or is_yield or any(operand in v.tables for operand in op.operands)):
            continue
        parent = op.parent_op()
        v.op = parent if isinstance(parent, vector.MaskOp) else op
        b.before(v.op)
        if any(math.prod(shape_of(type)) > most for type in op.result_types if is_vector(type)):
            raise cannot_run(op, f"with a vector of over {most:,} elements")
        if not isinstance(op, moves.KEEP_SCALARS_IN_TABLES):
            _give_operands(v, op, vectors=False)
        if isinstance(op, ControlFlow):
            carried.enter(op)
        if op in carried.homes:
            carried.send(op)
        elif has_vectors or is_yield:
            if _lower(v, op):
                lowered.append(op)
            else:
                _give_operands(v, op, vectors=True)
    for op in reversed(lowered):
        erase(op)
    sweep(function)


def _give_operands(v: Vectors, op: Operation, *, vectors: bool) -> None:
    """Put together the op's scalar operands or its vectors, in the types that they have."""
    for number, operand in enumerate(op.operands):
        if operand in v.tables and is_vector(operand.type) == vectors:
            op.operands[number] = v.in_registers(v.tables[operand], shape_of(operand.type))


def _lower(v: Vectors, op: Operation) -> bool:
    """Give the op's results their tables, unless the op is to stay."""
    if isinstance(op, vector.MaskOp):
        return True
    try:
        rule = LOWERINGS.rule_for(op)
        if (tables := rule(v, op) if rule else None) is None:
            tables = _elementwise(v, op)
    except (ValueError, IndexError) as error:  # NumPy finds most of the shapes that disagree.
        raise error_at(op, f"invalid {op.name}: {error}") from None
    if tables is None:
        return False
    given = [(table.shape, v.element(table)) for table in tables]
    if given != [(shape_of(type), element_of(type)) for type in op.result_types]:
        raise error_at(op, f"invalid {op.name}: its operands do not make its result type")
    v.tables |= zip(op.results, tables, strict=True)
    return True


def _elementwise(v: Vectors, op: Operation) -> Sequence[Table] | None:
    if not op.name.startswith(("arith.", "math.")) or not op.operands:
        return None
    shape = shape_of(op.results[0].type)
    if shape and shape == register_shape(shape) and math.prod(shape) <= v.most_in_registers:
        return None

    def compute(*terms: Term) -> list[Term]:
        twin = op.create(
            operands=[term.value for term in terms],
            result_types=[shaped_like(terms[0].type, element_of(t)) for t in op.result_types],
            properties=op.properties,
        )
        return [v.b.term(result) for result in v.b.insert(twin).results]

    return elementwise_all(v, compute, *(v[operand] for operand in op.operands))
