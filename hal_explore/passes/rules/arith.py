"""Rules for integer division and for constant tensors."""

import math
from collections.abc import Sequence
from itertools import count

from xdsl.dialects import arith
from xdsl.dialects import memref as stock_memref
from xdsl.dialects.builtin import MemRefType, StringAttr, SymbolRefAttr, UnitAttr, VectorType, i1
from xdsl.ir import Attribute, Operation, SSAValue

from hal_explore.dialects.builder import Builder, Condition
from hal_explore.dialects.dense import is_dense, stored_values
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.registry import OPS
from hal_explore.dialects.resources import RESOURCE, resource_values
from hal_explore.dialects.semantics import DIVISIONS
from hal_explore.dialects.shapes import element_of, is_tensor, is_vector, shape_of
from hal_explore.dialects.upstream import memref, vector
from hal_explore.passes.bounds import GUARDS, check_size, is_memory
from hal_explore.passes.buffers import BUFFERIZATIONS, Buffers
from hal_explore.passes.extents import extents_of
from hal_explore.passes.generalization import GENERALIZATIONS
from hal_explore.passes.structured import empty_like, fill


@GUARDS.register(*(OPS[name] for name in DIVISIONS))
def _guard_division(b: Builder, op: Operation) -> None:
    b.check(_divisor_is_nonzero(b, op), "division by zero")


def _divisor_is_nonzero(b: Builder, op: Operation) -> Condition:
    divisor = op.operands[1]
    nonzero = b.compare("ne", divisor, 0)
    if not is_vector(divisor.type):
        return nonzero
    if len(shape := shape_of(divisor.type)) != 1:
        nonzero = b.op("vector.shape_cast", nonzero, type=VectorType(i1, [math.prod(shape)]))
    return b.op("vector.reduction", nonzero, type=i1, kind=vector.combining_kind("and"))


@GUARDS.register(arith.ConstantOp)
def _guard_constant(b: Builder, op: arith.ConstantOp) -> None:
    if is_memory(op.result.type):
        check_size(b, extents_of(b, op.result))


@GENERALIZATIONS.register(arith.ConstantOp)
def _generalize_constant(b: Builder, op: arith.ConstantOp) -> Sequence[SSAValue] | None:
    """A splat becomes a fill."""
    if not is_tensor(op.result.type) or not is_dense(op.value):
        return None
    values = stored_values(op.value)
    return fill(b, empty_like(b, op.result), values[0].item()).results if values.size == 1 else None


@BUFFERIZATIONS.register(arith.ConstantOp)
def _bufferize_constant(buffers: Buffers, op: arith.ConstantOp) -> bool:
    if not is_tensor(op.result.type):
        return False
    buffers.memrefs[op.result] = _as_global(buffers, op)
    buffers.replaced.append(op)
    return True


def _as_global(buffers: Buffers, op: arith.ConstantOp) -> SSAValue:
    module = buffers.function.parent
    assert module is not None
    taken = {symbol.properties.get("sym_name") for symbol in module.ops}
    name = next(
        candidate
        for candidate in (StringAttr(f"constant_{n}") for n in count())
        if candidate not in taken
    )
    type = MemRefType(element_of(op.result.type), shape_of(op.result.type))
    properties: dict[str, Attribute] = {
        "sym_name": name,
        "sym_visibility": StringAttr("private"),
        "type": type,
    }
    table = memref.GlobalOp.create(
        properties=properties | {"constant": UnitAttr(), "initial_value": _literal(op)}
    )
    table.location = op.location
    module.insert_op_before(table, buffers.function)
    use = stock_memref.GetGlobalOp.create(
        result_types=[type], properties={"name": SymbolRefAttr(name)}
    )
    return buffers.b.insert(use).memref


def _literal(op: arith.ConstantOp) -> Attribute:
    if is_dense(op.value):
        return op.value
    if not (match := RESOURCE.fullmatch(str(op.value))):
        raise cannot_run(op, "with this kind of value")
    return resource_values(op, match[1], op.result.type)
