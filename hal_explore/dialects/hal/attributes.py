"""Layouts in both of their forms, targets, and the HAL's handle types."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, NoneAttr, StringAttr
from xdsl.ir import Attribute, Data, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from hal_explore.abi.layout import (
    DESCRIPTOR_TYPES,
    Binding,
    DescriptorFlags,
    DescriptorSet,
    PipelineLayout,
)
from hal_explore.dialects.syntax import optional_setting, parse_attribute_of, setting, write
from hal_explore.errors import Error, suggest


class SpelledLayout(NamedTuple):
    layout: PipelineLayout
    has_sets: bool
    """True for `push_constants = N, sets = [...]`; false for `constants = N, bindings = [...]`."""


def parse_flags(parser: AttrParser) -> tuple[str, ...]:
    """Read `ReadOnly` or `"ReadOnly|Indirect"`."""
    start = parser.pos
    text = parser.expect(parser.parse_optional_identifier_or_str_literal, "expected flags")
    flags = tuple(flag.strip() for flag in text.split("|"))
    known = ["None", *DescriptorFlags.__members__]
    for flag in flags:
        if flag not in known:
            parser.raise_error(f"unknown flag '{flag}'; {suggest(flag, known)}", start)
    return flags


def flags_text(flags: Sequence[str]) -> str:
    return flags[0] if len(flags) == 1 else f'"{"|".join(flags)}"'


def _optional_flags(parser: AttrParser) -> tuple[str, ...]:
    if not parser.parse_optional_punctuation(","):
        return ()
    return setting(parser, "flags", lambda: parse_flags(parser))


def _parse_binding(parser: AttrParser, set: int | None) -> Binding:
    """Read a binding of a set, or, with no set, of a flat layout."""
    kind = BindingAttr if set is None else SetBindingAttr
    return replace(parse_attribute_of(parser, kind).data, set=set or 0)


def _parse_descriptor(parser: AttrParser, ordinal: int) -> Binding:
    type = parser.parse_keyword_in(DESCRIPTOR_TYPES)
    flags = parse_flags(parser) if parser.parse_optional_punctuation(",") else ()
    return Binding(0, ordinal, type, () if flags == ("None",) else flags)


def _descriptor_text(binding: Binding) -> str:
    return f"{binding.type}, {flags_text(binding.flags)}" if binding.flags else binding.type


def _flags_suffix(flags: Sequence[str]) -> str:
    return f", flags = {flags_text(flags)}" if flags else ""


def _set_text(set: DescriptorSet) -> str:
    bindings = ", ".join(
        f"<{binding.ordinal}, {_descriptor_text(binding)}>" for binding in set.bindings
    )
    return f"<{set.ordinal}, bindings = [{bindings}]{_flags_suffix(set.flags)}>"


@irdl_attr_definition
class BindingAttr(Data[Binding]):
    name = "hal.pipeline.binding"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Binding:
        with parser.in_angle_brackets():
            return _parse_descriptor(parser, 0)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{_descriptor_text(self.data)}>")


@irdl_attr_definition
class SetBindingAttr(Data[Binding]):
    name = "hal.descriptor_set.binding"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Binding:
        with parser.in_angle_brackets():
            ordinal = parser.parse_integer(allow_negative=False)
            parser.parse_punctuation(",")
            return _parse_descriptor(parser, ordinal)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data.ordinal}, {_descriptor_text(self.data)}>")


@irdl_attr_definition
class SetAttr(Data[DescriptorSet]):
    name = "hal.descriptor_set.layout"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> DescriptorSet:
        with parser.in_angle_brackets():
            ordinal = parser.parse_integer(allow_negative=False)
            parser.parse_punctuation(",")
            return DescriptorSet(ordinal, _parse_bindings(parser, ordinal), _optional_flags(parser))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(_set_text(self.data))


def _parse_bindings(parser: AttrParser, set: int | None) -> tuple[Binding, ...]:
    def bindings() -> list[Binding]:
        return parser.parse_comma_separated_list(
            parser.Delimiter.SQUARE, lambda: _parse_binding(parser, set)
        )

    return tuple(setting(parser, "bindings", bindings))


def _parse_sets(parser: AttrParser) -> tuple[DescriptorSet, ...]:
    def one() -> DescriptorSet:
        return parse_attribute_of(parser, SetAttr).data

    return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, one))


def flat_layout(
    constants: int, bindings: Sequence[Binding], flags: tuple[str, ...]
) -> SpelledLayout:
    """The layout that numbers these bindings from 0, in set 0."""
    dense = tuple(replace(binding, set=0, ordinal=i) for i, binding in enumerate(bindings))
    return SpelledLayout(
        PipelineLayout(constants, (DescriptorSet(0, dense),), flags), has_sets=False
    )


@irdl_attr_definition
class LayoutAttr(Data[SpelledLayout]):
    name = "hal.pipeline.layout"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> SpelledLayout:
        start = parser.pos
        with parser.in_angle_brackets():
            pushed = optional_setting(parser, "push_constants", parser.parse_integer)
            constants = optional_setting(parser, "constants", parser.parse_integer)
            if pushed is not None or constants is not None:
                parser.parse_punctuation(",")
            sets = None if pushed is None else setting(parser, "sets", lambda: _parse_sets(parser))
            bindings = _parse_bindings(parser, None) if sets is None else ()
            flags = _optional_flags(parser)
        try:
            if sets is None:
                return flat_layout(constants or 0, bindings, flags)
            return SpelledLayout(PipelineLayout(pushed or 0, sets, flags), has_sets=True)
        except Error as error:
            parser.raise_error(error.message, start)

    def print_parameter(self, printer: Printer) -> None:
        layout = self.layout
        if self.data.has_sets:
            sets = ", ".join(map(_set_text, layout.sets))
            text = f"push_constants = {layout.constants}, sets = [{sets}]"
        else:
            bindings = ", ".join(
                f"#{BindingAttr.name}<{_descriptor_text(b)}>" for b in layout.bindings
            )
            text = f"constants = {layout.constants}, " if layout.constants else ""
            text += f"bindings = [{bindings}]"
        printer.print_string(f"<{text}{_flags_suffix(layout.flags)}>")

    @property
    def layout(self) -> PipelineLayout:
        return self.data.layout

    def flattened(self) -> "LayoutAttr":
        layout = self.layout
        flags = (
            flag for flagged in (layout, *layout.sets) for flag in flagged.flags if flag != "None"
        )
        flat = flat_layout(layout.constants, layout.bindings, tuple(dict.fromkeys(flags)))
        return LayoutAttr(flat) if self.data.has_sets else self


@irdl_attr_definition
class TargetAttr(ParametrizedAttribute):
    name = "hal.executable.target"
    backend: StringAttr
    format: StringAttr
    configuration: DictionaryAttr | NoneAttr

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            backend = StringAttr(parser.parse_str_literal())
            parser.parse_punctuation(",")
            format = StringAttr(parser.parse_str_literal())
            configured = parser.parse_optional_punctuation(",")
            return backend, format, parser.parse_attribute() if configured else NoneAttr()

    def print_parameters(self, printer: Printer) -> None:
        write(printer, "<", [p for p in self.parameters if not isinstance(p, NoneAttr)], ">")


@irdl_attr_definition
class DeviceTargetAttr(ParametrizedAttribute):
    name = "hal.device.target"
    fields: ArrayAttr[Attribute]
    """The kind of device, then its configuration and its executable targets if it has them."""
    type: Attribute

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        fields = parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parser.parse_attribute)
        type = parser.parse_type() if parser.parse_optional_punctuation(":") else NoneAttr()
        return ArrayAttr(fields), type

    def print_parameters(self, printer: Printer) -> None:
        write(printer, "<", self.fields.data, ">")
        if self.type != NoneAttr():
            write(printer, " : ", self.type)


@irdl_attr_definition
class DeviceType(ParametrizedAttribute, TypeAttribute):
    name = "hal.device"


ATTRIBUTES = (
    BindingAttr,
    SetBindingAttr,
    SetAttr,
    LayoutAttr,
    TargetAttr,
    DeviceTargetAttr,
    DeviceType,
)
