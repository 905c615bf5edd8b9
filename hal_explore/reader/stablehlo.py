"""Gives StableHLO ops their types and attributes, when something needs them.

The reader leaves StableHLO opaque, so that all of it opens. Here the text that an opaque op kept is
parsed, in a copy of the program, into the same op in MLIR's generic form.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

import numpy as np
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    IntegerAttr,
    TensorType,
    UnregisteredOp,
    i1,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from hal_explore.dialects.dense import dense_attr
from hal_explore.dialects.host_tensors import is_stablehlo
from hal_explore.dialects.opaque import UNKNOWN_TYPE, Hole, OpaqueAttr, OpaqueOp, mark_refused
from hal_explore.dialects.slices import integer_array
from hal_explore.dialects.syntax import parse_integers
from hal_explore.errors import Error
from hal_explore.reader.parser import Reader
from hal_explore.reader.text import read_fragment

_Item = TypeVar("_Item")
Layout = list[str | int]
"""What each axis of a convolution's tensor is: a letter, or the number of a spatial dimension."""

_ARRAYS = {
    "broadcast_in_dim": {"dims": "broadcast_dimensions"},
    "transpose": {"dims": "permutation"},
    "reverse": {"dims": "dimensions"},
    "dynamic_slice": {"sizes": "slice_sizes"},
    "pad": {"low": "edge_padding_low", "high": "edge_padding_high", "interior": "interior_padding"},
    "convolution": {
        "stride": "window_strides",
        "lhs_dilate": "lhs_dilation",
        "rhs_dilate": "rhs_dilation",
    },
}
"""The attribute that each `keyword = [...]` of an op stands for."""
_DIMENSIONS = {"concatenate": "dimension", "iota": "iota_dimension"}
"""The same for `dim = 0`."""
_generic_class = cache(UnregisteredOp.with_name)


def to_generic_form(root: Operation) -> dict[Operation, Operation]:
    """Gives the op that each new one replaced. One that we cannot parse stays, marked as refused."""
    replaced: dict[Operation, Operation] = {}
    for op in [op for op in root.walk() if isinstance(op, OpaqueOp) and is_stablehlo(op)]:
        text = "".join(map(_as_text, op.pieces))
        try:
            syntax = read_fragment(text, lambda reader, op=op: _Syntax(reader, op).parse(), op)
        except Error as error:
            mark_refused(op, f"in this form: {error.message}")
            continue
        assert op.parent is not None
        op.parent.insert_op_before(new := syntax.build(), op)
        for old, result in zip(op.results, new.results, strict=True):
            old.replace_all_uses_with(result)
        op.detach()
        op.drop_all_references()
        replaced[new] = op
    return replaced


def enum_in(attribute: Attribute) -> str:
    """The `GT` of `#stablehlo<comparison_direction GT>`."""

    def parse(reader: Reader) -> str:
        reader.parse_identifier()
        return reader.parse_identifier()

    return _inside(attribute, "#stablehlo", parse)


def fields_in(attribute: Attribute, name: str) -> dict[str, list[int]]:
    """Those of `#stablehlo.dot<...>` or the like. A number becomes a list of one."""

    def parse(reader: Reader) -> dict[str, list[int]]:
        fields: dict[str, list[int]] = {}
        while key := reader.parse_optional_identifier():
            reader.parse_punctuation("=")
            number = reader.parse_optional_integer()
            fields[key] = parse_integers(reader) if number is None else [number]
            reader.parse_optional_punctuation(",")
        return fields

    return _inside(attribute, f"#stablehlo.{name}", parse)


def layouts_in(attribute: Attribute) -> list[Layout]:
    """Of a convolution's input, kernel and result."""
    return _inside(attribute, "#stablehlo.conv", _parse_layouts)


def _inside(attribute: Attribute, name: str, parse: Callable[[Reader], _Item]) -> _Item:
    def parse_whole(reader: Reader) -> _Item:
        reader.parse_characters(name)
        with reader.in_angle_brackets():
            return parse(reader)

    return read_fragment(str(attribute), parse_whole, None)


def _parse_layouts(reader: Reader) -> list[Layout]:
    def parse_layout() -> Layout:
        return _list(reader, lambda: reader.parse_optional_identifier() or reader.parse_integer())

    image = parse_layout()
    reader.parse_characters("x")
    kernel = parse_layout()
    reader.parse_characters("->")
    return [image, kernel, parse_layout()]


def _list(reader: Reader, parse: Callable[[], _Item]) -> list[_Item]:
    return reader.parse_comma_separated_list(reader.Delimiter.SQUARE, parse)


def _as_text(piece: str | Hole) -> str:
    """A hole becomes its kind and its number."""
    return piece if isinstance(piece, str) else f" {piece.kind} {piece.number} "


def _enum(name: str, case: str) -> Attribute:
    return OpaqueAttr(f"#stablehlo<{name} {case}>")


class _Syntax:
    """Parses what follows one op's name. Nothing changes until `build`."""

    def __init__(self, reader: Reader, op: OpaqueOp) -> None:
        self.reader, self.op, self.name = reader, op, op.name.removeprefix("stablehlo.")
        self.operands: list[SSAValue] = []
        self.result_types: Sequence[Attribute] = ()
        self.properties: dict[str, Attribute] = {}
        self.attributes: dict[str, Attribute] = {}
        self._dot_fields: list[str] = []
        self._applied: str | None = None
        self._arguments: list[tuple[SSAValue, Attribute]] = []

    def parse(self) -> "_Syntax":
        reader = self.reader
        if self.name == "constant":
            self.attributes = reader.parse_optional_attr_dict()
            value = self.properties["value"] = reader.parse_attribute()
            self.result_types = [getattr(value, "type", UNKNOWN_TYPE)]
        else:
            self._head()
            self.attributes = reader.parse_optional_attr_dict()
            self._types()
        if self.name == "reduce" and self._applied is None:
            self._reducer()
        reader.parse_optional_location()
        if len(self.result_types) != len(self.op.results) or any(
            used not in (UNKNOWN_TYPE, declared)
            for used, declared in zip(self.op.result_types, self.result_types, strict=True)
        ):
            raise Error("its results are used with other types")
        return self

    def build(self) -> Operation:
        return _generic_class(self.op.name).create(
            operands=self.operands,
            result_types=self.result_types,
            properties=self.properties,
            attributes=dict(self.attributes),
            regions=[Region(self._body())] if self.name == "reduce" else [],
            location=self.op.location,
        )

    def _operand(self) -> SSAValue:
        self.reader.parse_characters("operand")
        return self.op.operands[self.reader.parse_integer()]

    def _head(self) -> None:
        """All that comes before the attributes and types."""
        reader = self.reader
        if self.name == "reduce":
            self._reduce_head()
            return
        if self.name == "convolution":
            self.operands = reader.parse_comma_separated_list(reader.Delimiter.PAREN, self._operand)
        elif self.name == "compare":
            self._enum_property("comparison_direction", "comparison_direction")
            reader.parse_punctuation(",")
        reader.parse_comma_separated_list(reader.Delimiter.NONE, self._item)
        if self.name == "slice":
            ranges = _list(reader, self._range)
            for place, key in enumerate(("start_indices", "limit_indices", "strides")):
                self.properties[key] = integer_array(bounds[place] for bounds in ranges)
        elif self.name == "dot_general":
            fields = ", ".join(self._dot_fields)
            self.properties["dot_dimension_numbers"] = OpaqueAttr(f"#stablehlo.dot<{fields}>")

    def _item(self) -> None:
        if self.reader.token.text == "operand":
            self.operands.append(self._operand())
        elif self.name == "compare":
            self._enum_property("compare_type", "comparison_type")
        else:
            self._setting()

    def _enum_property(self, key: str, enum: str) -> None:
        self.properties[key] = _enum(enum, self.reader.parse_identifier())

    def _range(self) -> tuple[int, int, int]:
        reader = self.reader
        start = reader.parse_integer()
        reader.parse_punctuation(":")
        limit = reader.parse_integer()
        return start, limit, reader.parse_integer() if reader.parse_optional_punctuation(":") else 1

    def _setting(self) -> None:
        reader, properties = self.reader, self.properties
        keyword = reader.parse_identifier()
        reader.parse_punctuation("=")
        match self.name, keyword:
            case name, _ if keyword in _ARRAYS.get(name, ()):
                properties[_ARRAYS[name][keyword]] = integer_array(parse_integers(reader))
            case name, "dim" if name in _DIMENSIONS:
                properties[_DIMENSIONS[name]] = IntegerAttr(reader.parse_integer(), i64)
            case "dot" | "dot_general", "precision":
                cases = _list(reader, reader.parse_identifier)
                properties["precision_config"] = ArrayAttr(_enum("precision", c) for c in cases)
            case "dot_general", "batching_dims" | "contracting_dims":
                field = keyword.replace("dims", "dimensions")
                self._dot_fields.append(f"lhs_{field} = {parse_integers(reader)}")
                reader.parse_characters("x")
                self._dot_fields.append(f"rhs_{field} = {parse_integers(reader)}")
            case "convolution", "dim_numbers":
                start = reader.pos
                _parse_layouts(reader)
                layouts = reader.text[start : reader.pos].strip()
                properties["dimension_numbers"] = OpaqueAttr(f"#stablehlo.conv<{layouts}>")
            case "convolution", "window":
                reader.parse_comma_separated_list(reader.Delimiter.BRACES, self._setting)
            case "convolution", "pad":
                edges = [edge for pair in _list(reader, self._pair) for edge in pair]
                type = TensorType(i64, [len(edges) // 2, 2])
                properties["padding"] = dense_attr(type, np.array(edges, np.int64))
            case "convolution", "reverse":
                flags = _list(reader, lambda: int(bool(reader.parse_integer())))
                properties["window_reversal"] = DenseArrayBase.from_list(i1, flags)
            case _:
                raise Error(f"we do not know its '{keyword}'")

    def _pair(self) -> list[int]:
        if len(pair := parse_integers(self.reader)) != 2:
            raise Error("expected a low and a high padding")
        return pair

    def _types(self) -> None:
        reader, count = self.reader, len(self.operands)
        reader.parse_punctuation(":")
        if reader.token.text == "(":
            signature = reader.parse_function_type()
            types, self.result_types = signature.inputs.data, signature.outputs.data
        else:
            # The last type stands for the operands that have none, and for the result.
            types = reader.parse_comma_separated_list(reader.Delimiter.NONE, reader.parse_type)
            self.result_types = [] if self.name == "return" else types[-1:]
            types = [*types, *(types[-1] for _ in range(count - len(types)))] if count else []
        if list(types) != [operand.type for operand in self.operands]:
            raise Error("its operands have other types")

    def _reduce_head(self) -> None:
        reader = self.reader

        def parse_pair() -> tuple[SSAValue, SSAValue]:
            with reader.in_parens():
                source = self._operand()
                reader.parse_characters("init")
                reader.parse_punctuation(":")
                return source, self._operand()

        pairs = reader.parse_comma_separated_list(reader.Delimiter.NONE, parse_pair)
        self.operands = [source for source, _ in pairs] + [start for _, start in pairs]
        if len(pairs) == 1 and reader.parse_optional_keyword("applies"):
            self._applied = reader.parse_identifier()
        for word in ("across", "dimensions", "="):
            reader.parse_characters(word)
        self.properties["dimensions"] = integer_array(parse_integers(reader))

    def _reducer(self) -> None:
        """Its arguments are written in pairs. The block has the first of each, and then the second."""
        reader = self.reader

        def parse_argument() -> tuple[SSAValue, Attribute]:
            reader.parse_characters("argument")
            argument = self.op.regions[0].blocks[0].args[reader.parse_integer()]
            reader.parse_punctuation(":")
            type = reader.parse_type()
            reader.parse_optional_location()
            return argument, type

        reader.parse_characters("reducer")
        pairs = [
            reader.parse_comma_separated_list(reader.Delimiter.PAREN, parse_argument)
            for _ in self.operands[::2]
        ]
        reader.parse_characters("region")
        reader.parse_integer()
        if any(len(pair) != 2 for pair in pairs) or len(self.op.regions[0].blocks) != 1:
            raise Error("expected one block, with two arguments for each input")
        self._arguments = [pair[0] for pair in pairs] + [pair[1] for pair in pairs]

    def _body(self) -> Block:
        if self._applied is not None:
            type, location = self.operands[1].type, self.op.location
            block = Block(arg_types=[type, type])
            step = _generic_class(self._applied).create(
                operands=block.args, result_types=[type], attributes={}, location=location
            )
            ending = _generic_class("stablehlo.return").create(
                operands=step.results, attributes={}, location=location
            )
            block.add_ops([step, ending])
            return block
        block = Block(arg_types=[type for _, type in self._arguments])
        for (old, _), new in zip(self._arguments, block.args, strict=True):
            old.replace_all_uses_with(new)
        for op in list(self.op.regions[0].block.ops):
            op.detach()
            block.add_op(op)
        return block
