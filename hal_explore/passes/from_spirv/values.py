"""What a shader's values and types become in a kernel."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    DenseArrayBase,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    VectorType,
    i64,
)
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.dense import dense_array, dense_attr, is_dense, stored_values
from hal_explore.dialects.matrix import gpu
from hal_explore.dialects.registry import OPS
from hal_explore.dialects.shapes import element_of, is_vector, shape_of
from hal_explore.dialects.spirv.types import ArrayType, MatrixType, StructType
from hal_explore.errors import Error

Value = Term | tuple["Value", ...]
"""An array or a struct is a tuple of its parts."""


_MATRIX_USES = {"MatrixA": "AOp", "MatrixB": "BOp", "MatrixAcc": "COp"}


class UnsupportedError(Error):
    """Ends the sentence "cannot run 'op' ...", for the op that is being raised."""


def plain_type(type: Attribute) -> Attribute:
    """A scalar, vector or matrix type. The first two lose their sign, which instructions ignore."""
    if isinstance(type, MatrixType):
        return _matrix_type(type)
    element = element_of(type)
    if isa(element, IntegerType):
        element = IntegerType(element.bitwidth)
    elif not isinstance(element, AnyFloat):
        raise UnsupportedError(f"on {type}")
    if type is element_of(type):
        return element
    if not is_vector(type) or len(shape_of(type)) != 1:
        raise UnsupportedError(f"on {type}")
    return VectorType(element, shape_of(type))


def _matrix_type(type: MatrixType) -> Attribute:
    rows, columns, element, scope, use = type.data
    if scope != "Subgroup" or use not in _MATRIX_USES:
        raise UnsupportedError(f"on {type}")
    return gpu.MatrixType.of(rows, columns, element, _MATRIX_USES[use])


def as_term(value: Value) -> Term:
    if not isinstance(value, Term):
        raise UnsupportedError("on an array or struct")
    return value


def filled(b: Builder, type: Attribute, scalar: Callable[[Attribute], Term]) -> Term:
    """A scalar, vector or matrix, by a function that makes a scalar or vector of a given type."""
    if not isinstance(type, MatrixType):
        return scalar(plain_type(type))
    element = scalar(plain_type(type.data.element))
    return b.op(gpu.ConstantMatrixOp.name, element, type=plain_type(type))


def part_types(type: Attribute) -> Sequence[Attribute] | None:
    """Those of an array or struct that can be a value."""
    if isinstance(type, ArrayType):
        return [type.data.element] * (type.data.length or 0)
    if isinstance(type, StructType) and type.data.members is not None:
        return [member.type for member in type.data.members]
    return None


def constant(b: Builder, literal: Attribute, type: Attribute) -> Value:
    if isinstance(type, MatrixType) and is_dense(literal) and stored_values(literal).size == 1:
        return filled(b, type, lambda plain: b.term(stored_values(literal).item(), plain))
    parts = part_types(type)
    if isa(literal, ArrayAttr[Attribute]) and parts and len(parts) == len(literal):
        return tuple(constant(b, *pair) for pair in zip(literal, parts, strict=True))
    if isinstance(literal, IntegerAttr | FloatAttr):
        return b.term(literal.value.data, plain_type(type))
    if not is_dense(literal):
        raise UnsupportedError("of this kind")
    return _from_array(b, dense_array(literal).reshape(-1), type)


def _from_array(b: Builder, values: NDArray[np.generic], type: Attribute) -> Value:
    if parts := part_types(type):
        if values.size % len(parts):
            raise UnsupportedError(f"with {values.size} elements for {type}")
        rows = values.reshape(len(parts), -1)
        return tuple(_from_array(b, *pair) for pair in zip(rows, parts, strict=True))
    type = plain_type(type)
    if values.size != math.prod(shape_of(type)):
        raise UnsupportedError(f"with {values.size} elements for {type}")
    if not is_vector(type):
        return b.term(values.item(), type)
    op = OPS["arith.constant"].create(
        result_types=[type], properties={"value": dense_attr(type, values)}
    )
    return b.term(b.insert(op).results[0])


def undefined(b: Builder, type: Attribute) -> Value:
    if parts := part_types(type):
        return tuple(undefined(b, part) for part in parts)
    return filled(b, type, lambda plain: b.op("ub.poison", type=plain))


def lane(b: Builder, vector: Term, position: int) -> Term:
    """One element of a vector."""
    if not 0 <= position < math.prod(shape_of(vector.type)) or not is_vector(vector.type):
        raise UnsupportedError(f"at position {position} of {vector.type}")
    made_by = vector.value.owner
    if isinstance(made_by, Operation) and made_by.name == "vector.from_elements":
        return b.term(made_by.operands[position])  # So that `Ranges` knows a thread's id.
    place = DenseArrayBase.from_list(i64, [position])
    return b.op("vector.extract", vector, type=element_of(vector.type), static_position=place)


def lanes(b: Builder, value: Term) -> list[Term]:
    """The elements of a vector, or just a scalar."""
    if not is_vector(value.type):
        return [value]
    return [lane(b, value, position) for position in range(shape_of(value.type)[0])]


def vector_of(b: Builder, elements: Sequence[Term]) -> Term:
    return b.op(
        "vector.from_elements", *elements, type=VectorType(elements[0].type, [len(elements)])
    )
