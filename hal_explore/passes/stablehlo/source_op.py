"""A StableHLO op as a rule sees it, and the table of rules."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    IntegerAttr,
    IntegerType,
    TensorType,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.dense import dense_array, is_dense
from hal_explore.dialects.flow.tensor import BitcastOp
from hal_explore.dialects.opaque import name_of
from hal_explore.dialects.shapes import element_of, integer_bits, shape_of
from hal_explore.dialects.slices import integers_in, segmented
from hal_explore.errors import Error

BOOLEAN, SIGNED, UNSIGNED, FLOAT = range(4)
_KINDS = {
    "i1": BOOLEAN,
    **dict.fromkeys(("i8", "i16", "i32", "i64"), SIGNED),
    **dict.fromkeys(("ui8", "ui16", "ui32", "ui64"), UNSIGNED),
    **dict.fromkeys(("f16", "bf16", "f32", "f64"), FLOAT),
}
_CHANGE_NO_VALUE = ("op_name__", "mhlo.sharding", "sdy.sharding", "precision_config")


class Refusal(Error):
    """Its message goes on from "cannot run 'stablehlo.add'"."""


def require(
    condition: object, what: str = "whose operands, attributes and results disagree"
) -> None:
    if not condition:
        raise Refusal(what)


def kind_of(type: Attribute) -> int:
    return _KINDS[str(element_of(type))]


def signless(type: Attribute) -> Attribute:
    """A tensor's element type, as `arith` takes it."""
    element = element_of(type)
    return IntegerType(bits) if (bits := integer_bits(element)) else element


def retyped(b: Builder, value: SSAValue, shape: Sequence[int], element: Attribute) -> SSAValue:
    """The same bytes as another tensor. It needs no kernel."""
    if (type := TensorType(element, shape)) == value.type:
        return value
    return b.insert(segmented(BitcastOp, [value, (), ()], {}, [type])).result


class SourceOp:
    """An op in generic form, on static tensors. It notes which attributes a rule has read."""

    def __init__(self, op: Operation) -> None:
        self.op, self.name = op, name_of(op).removeprefix("stablehlo.")
        self.types = op.operand_types
        for type in (*self.types, *op.result_types):
            element, shape = element_of(type), shape_of(type)
            is_plain = str(element) in _KINDS and type == TensorType(element, shape)
            require(is_plain and DYNAMIC_INDEX not in shape, f"on {type}")
        require(op.results)
        self.result = op.result_types[0]
        self.shape, self.element = shape_of(self.result), signless(self.result)
        named = op.properties | op.attributes
        self._unread = {key: value for key, value in named.items() if key not in _CHANGE_NO_VALUE}

    def require_all_read(self) -> None:
        require(not self._unread, f"with '{next(iter(self._unread), '')}'")

    def optional(self, key: str) -> Attribute | None:
        return self._unread.pop(key, None)

    def attribute(self, key: str) -> Attribute:
        if (found := self.optional(key)) is None:
            raise Refusal(f"without '{key}'")
        return found

    def integer(self, key: str, allowed: range) -> int:
        found = self.attribute(key)
        if not isinstance(found, IntegerAttr) or found.value.data not in allowed:
            raise Refusal(f"with this '{key}'")
        return found.value.data

    def integers(self, key: str, count: int | None = None, default: int | None = None) -> list[int]:
        """If there is a default, the attribute may be left out."""
        if default is not None and key not in self._unread:
            return [default] * (count or 0)
        found, values = self.attribute(key), None
        if is_dense(found) and integer_bits(element_of(found.type)):
            values = dense_array(found).ravel().tolist()
        elif isa(found, DenseArrayBase[IntegerType]):
            values = list(integers_in(found))
        if values is None or count not in (None, len(values)):
            raise Refusal(f"with this '{key}'")
        return values

    def steps(self, key: str, count: int) -> list[int]:
        """Strides or dilations, which are 1 if they are left out."""
        values = self.integers(key, count, default=1)
        require(all(value > 0 for value in values), f"with this '{key}'")
        return values


def require_axes(axes: Sequence[int], rank: int) -> None:
    require(len(set(axes) & set(range(rank))) == len(axes), f"with the dimensions {list(axes)}")


Rule = Callable[[Builder, SourceOp, Sequence[SSAValue]], Sequence[SSAValue]]
"""From an op's operands to its results, all with signless elements."""
RULES: dict[str, Rule] = {}


def lowers(*names: str, operands: int | None = None) -> Callable[[Rule], Rule]:
    """`operands` is how many these ops have. None is one or more."""

    def register(rule: Rule) -> Rule:
        def checked(b: Builder, op: SourceOp, values: Sequence[SSAValue]) -> Sequence[SSAValue]:
            require(values if operands is None else len(values) == operands)
            return rule(b, op, values)

        RULES.update(dict.fromkeys(names, checked))
        return rule

    return register
