"""The instructions that build vectors, arrays and structs, and take them apart."""

from collections.abc import Callable, Sequence

from xdsl.ir import Attribute

from hal_explore.dialects.builder import Builder, Condition, Term
from hal_explore.dialects.shapes import element_of, shape_of
from hal_explore.dialects.spirv.instructions import Instruction
from hal_explore.dialects.syntax import INDEX
from hal_explore.passes.bounds import check_index
from hal_explore.passes.from_spirv.values import (
    UnsupportedError,
    Value,
    as_term,
    lane,
    lanes,
    part_types,
    plain_type,
    undefined,
    vector_of,
)

_UNDEFINED_LANE = 2**32 - 1


def _literals(op: Instruction) -> list[int]:
    return [literal.value.data % 2**32 for literal in op.literals or ()]


def _vector(b: Builder, elements: Sequence[Term], type: Attribute) -> Term:
    type = plain_type(type)
    wanted = [element_of(type)] * (shape_of(type) or (0,))[0]
    if not elements or [element.type for element in elements] != wanted:
        raise UnsupportedError(f"on parts that do not make up {type}")
    return vector_of(b, elements)


def _construct(b: Builder, op: Instruction, operands: Sequence[Value]) -> Value:
    type = op.results[0].type
    if part_types(type) == list(op.operand_types):
        return tuple(operands)
    return _vector(b, [part for operand in operands for part in lanes(b, as_term(operand))], type)


def _part(b: Builder, whole: Value, position: int) -> Value:
    if isinstance(whole, Term):
        return lane(b, whole, position)
    if position >= len(whole):
        raise UnsupportedError(f"at position {position} of {len(whole)} parts")
    return whole[position]


def _extract(b: Builder, op: Instruction, operands: Sequence[Value]) -> Value:
    value = operands[0]
    for position in _literals(op):
        value = _part(b, value, position)
    return value


def _insert(b: Builder, op: Instruction, operands: Sequence[Value]) -> Value:
    def replaced(whole: Value, path: Sequence[int]) -> Value:
        if not path:
            return operands[0]
        position = path[0]
        part = replaced(_part(b, whole, position), path[1:])
        if not isinstance(whole, Term):
            return (*whole[:position], part, *whole[position + 1 :])
        elements = lanes(b, whole)
        elements[position] = as_term(part)
        return _vector(b, elements, whole.type)

    return replaced(operands[1], _literals(op))


def _shuffle(b: Builder, op: Instruction, operands: Sequence[Value]) -> Value:
    type = op.results[0].type
    both = tuple(element for operand in operands for element in lanes(b, as_term(operand)))
    picked = [
        undefined(b, element_of(type)) if position == _UNDEFINED_LANE else _part(b, both, position)
        for position in _literals(op)
    ]
    return _vector(b, [*map(as_term, picked)], type)


def _is_at(b: Builder, vector: Term, index: Term) -> list[Condition]:
    """For each lane, whether the index names it. To name none is undefined behaviour."""
    (count,) = shape_of(vector.type)
    check_index(b, 0, b.convert(index, INDEX), count)
    return [b.compare("eq", index, position) for position in range(count)]


def _extract_at(b: Builder, op: Instruction, operands: Sequence[Value]) -> Value:
    vector, index = map(as_term, operands)
    elements = lanes(b, vector)
    found = elements[0]
    for is_named, element in zip(_is_at(b, vector, index), elements, strict=True):
        found = b.select(is_named, element, found)
    return found


def _insert_at(b: Builder, op: Instruction, operands: Sequence[Value]) -> Value:
    vector, new, index = map(as_term, operands)
    choices = zip(_is_at(b, vector, index), lanes(b, vector), strict=True)
    return vector_of(b, [b.select(is_named, new, old) for is_named, old in choices])


RULES: dict[str, Callable[[Builder, Instruction, Sequence[Value]], Value]] = {
    "CompositeConstruct": _construct,
    "CompositeExtract": _extract,
    "CompositeInsert": _insert,
    "VectorShuffle": _shuffle,
    "VectorExtractDynamic": _extract_at,
    "VectorInsertDynamic": _insert_at,
}
