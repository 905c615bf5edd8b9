"""The `stream` types, and the pieces of syntax that many of its ops share."""

from collections.abc import Sequence

from xdsl.ir import Attribute, Data, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import IRDLOperation, irdl_attr_definition, opt_prop_def
from xdsl.parser import AttrParser, Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from hal_explore.dialects.syntax import INDEX, write

UNKNOWN_LIFETIME = "*"
_LIFETIMES = ("external", "staging", "transient", "variable", "constant")


@irdl_attr_definition
class ResourceType(Data[str], TypeAttribute):
    """Device memory. `data` is its lifetime, or `*` if IREE has not yet chosen one."""

    name = "stream.resource"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return parser.parse_optional_punctuation("*") or parser.parse_keyword_in(_LIFETIMES)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class TimepointType(ParametrizedAttribute, TypeAttribute):
    name = "stream.timepoint"


@irdl_attr_definition
class FileType(ParametrizedAttribute, TypeAttribute):
    name = "stream.file"


TYPES = (ResourceType, TimepointType, FileType)
TIMEPOINT, FILE = TimepointType(), FileType()


class AffinityOp(IRDLOperation):
    """An op that may say which device it runs on."""

    affinity = opt_prop_def(Attribute)


ON = "(`on` `(` $affinity^ `)`)?"
ARROW = "`=` `` `>`"
AWAIT = f"(`await` `(` $await_timepoint^ `)` {ARROW})"
RESULT_TIMEPOINT = f"{ARROW} type($result_timepoint)"


def sized(value: str, size: str = "") -> str:
    """The format of `!stream.resource<...>{%size}`."""
    return f"type(${value}) `` `{{` ${size or f'{value}_size'} `}}`"


def parse_arrow(parser: Parser) -> None:
    parser.parse_punctuation("=")
    parser.parse_punctuation(">")


def parse_sized_type(parser: Parser) -> tuple[Attribute, SSAValue]:
    """Read `!stream.resource<...>{%size}`."""
    type = parser.parse_type()
    parser.parse_punctuation("{")
    size = parser.parse_operand(INDEX)
    parser.parse_punctuation("}")
    return type, size


def write_sized_type(printer: Printer, resource: SSAValue, size: SSAValue) -> None:
    write(printer, resource.type, "{", size, "}")


def parse_sized_resources(parser: Parser) -> tuple[Sequence[SSAValue], Sequence[SSAValue]]:
    """Read `%a, %b : A{%size}, B{%size}`, which may be empty, as resources and sizes."""
    start = parser.pos
    names: list[UnresolvedOperand] | None = parser.parse_optional_undelimited_comma_separated_list(
        parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
    )
    if not names:
        return (), ()
    parser.parse_punctuation(":")
    pairs = parser.parse_comma_separated_list(
        parser.Delimiter.NONE, lambda: parse_sized_type(parser)
    )
    resources = parser.resolve_operands(names, [type for type, _ in pairs], start)
    return resources, [size for _, size in pairs]


def write_sized_resources(
    printer: Printer, resources: Sequence[SSAValue], sizes: Sequence[SSAValue]
) -> None:
    if resources:
        write(printer, " ", resources, " : ")
        pairs = zip(resources, sizes, strict=True)
        printer.print_list(pairs, lambda pair: write_sized_type(printer, *pair))


def verify_same_count(**lists: Sequence[object]) -> None:
    """The lists have an entry for each resource of an op."""
    if len({len(entries) for entries in lists.values()}) > 1:
        counts = ", ".join(f"{len(entries)} {name}" for name, entries in lists.items())
        raise VerifyException(f"these must be as many: {counts}")
