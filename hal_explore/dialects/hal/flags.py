"""Memory types and buffer usages as the IR spells them, today and in 2021."""

from dataclasses import dataclass
from enum import IntFlag
from functools import reduce
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Data, Operation
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from hal_explore.abi.memory import BufferUsage, MemoryType
from hal_explore.dialects.hal.attributes import flags_text
from hal_explore.errors import suggest

_OLD_USAGES = {
    "Constant": (1, BufferUsage.SHARING_IMMUTABLE),
    "Transfer": (2, BufferUsage.TRANSFER),
    "Mapping": (4, BufferUsage.MAPPING),
    "Dispatch": (8, BufferUsage.DISPATCH_STORAGE),
}


@dataclass(frozen=True, eq=False)
class Numbering:
    names: dict[str, int]
    is_2021: bool

    def spelt(self, bits: int) -> list[str]:
        """The names that IREE prints. In 2021, a name used up its bits, which later names then lacked."""
        found: list[str] = []
        for name, value in self.names.items():
            if bits & value and (self.is_2021 or bits & value == value):
                found.append(name)
                bits &= ~value if self.is_2021 else -1
        return found or ["None"]


def _today(flags: type[IntFlag]) -> Numbering:
    names = {name.title().replace("_", ""): int(bits) for name, bits in flags.__members__.items()}
    return Numbering(names, is_2021=False)


MEMORY_TYPES, USAGES = _today(MemoryType), _today(BufferUsage)
MEMORY_TYPES_2021 = Numbering(
    {"Transient": 1, "HostVisible": 2, "HostCoherent": 4, "HostCached": 8, "HostLocal": 6}
    | {"DeviceVisible": 0x10, "DeviceLocal": 0x30},
    is_2021=True,
)
USAGES_2021 = Numbering(
    {name: old for name, (old, _) in _OLD_USAGES.items()} | {"All": 14}, is_2021=True
)


def usage_from_2021(bits: int) -> BufferUsage:
    return reduce(
        BufferUsage.__or__, (new for old, new in _OLD_USAGES.values() if bits & old), BufferUsage(0)
    )


class Flags(NamedTuple):
    bits: int
    numbering: Numbering

    @staticmethod
    def named(text: str, numbering: Numbering) -> "Flags":
        names = (name.strip() for name in text.split("|"))
        return Flags(
            reduce(int.__or__, (numbering.names[n] for n in names if n != "None"), 0), numbering
        )

    @staticmethod
    def parse(parser: AttrParser, *numberings: Numbering) -> "Flags":
        """Read flags in the first of the numberings that has all their names."""
        start = parser.pos
        text = parser.expect(parser.parse_optional_identifier_or_str_literal, "expected flags")
        unknown = ""
        for numbering in numberings:
            try:
                return Flags.named(text, numbering)
            except KeyError as error:
                unknown = error.args[0]
        return parser.raise_error(
            f"unknown flag '{unknown}'; {suggest(unknown, numberings[0].names)}", start
        )

    def __str__(self) -> str:
        return flags_text(self.numbering.spelt(self.bits))


@irdl_attr_definition
class FlagsAttr(Data[Flags]):
    name = "hal.flags"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Flags:
        parser.raise_error("flags are read by the op that has them")

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


def adopt_flags(op: Operation, numbering: Numbering, *, theirs: str, ours: str) -> None:
    """Turn the integer property that IREE's generic form has into our named flags."""
    if isinstance(bits := op.properties.get(theirs), IntegerAttr):
        del op.properties[theirs]
        op.properties[ours] = FlagsAttr(Flags(bits.value.data, numbering))
