"""`hal.allocator.*`: the byte arithmetic of 2021, and the ways to make a buffer."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import DenseArrayBase, i1, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from hal_explore.dialects.definition import OwnLayoutOp, op_definition
from hal_explore.dialects.hal import flags
from hal_explore.dialects.hal.buffer_view import SHAPE_TYPE_ENCODING
from hal_explore.dialects.hal.flags import Flags, FlagsAttr, Numbering
from hal_explore.dialects.hal.host_op import (
    ALLOCATOR,
    BUFFER,
    BUFFER_VIEW,
    Argument,
    Folds,
    ImportOp,
    receiver,
)
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.slices import integer_array, integers_in
from hal_explore.dialects.syntax import (
    INDEX,
    optional_clause,
    parse_colon_type,
    parse_integers,
    parse_keyword_attributes,
    parse_optional_indices,
    parse_typed_operands,
    write,
    write_clause,
    write_keyword_attributes,
)


class ComputeOp(IRDLOperation):
    allocator = operand_def(ALLOCATOR)
    shape = var_operand_def(INDEX)
    element_type = operand_def(i32)
    encoding_type = operand_def(i32)
    traits = traits_def(Pure(), Folds())


def _compute_format(*lists: str) -> str:
    clauses = " ".join(f"`{name}` `(` `[` ${name} `]` `)`" for name in lists)
    return f"{receiver('allocator')} {clauses} {SHAPE_TYPE_ENCODING} `:` type(results) attr-dict-with-keyword"


@op_definition
class ComputeSizeOp(ComputeOp):
    name = "hal.allocator.compute_size"
    size = result_def(INDEX)
    assembly_format = _compute_format()


@op_definition
class ComputeOffsetOp(ComputeOp):
    name = "hal.allocator.compute_offset"
    indices = var_operand_def(INDEX)
    offset = result_def(INDEX)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = _compute_format("indices")


@op_definition
class ComputeRangeOp(ComputeOp):
    name = "hal.allocator.compute_range"
    indices = var_operand_def(INDEX)
    lengths = var_operand_def(INDEX)
    offset = result_def(INDEX)
    length = result_def(INDEX)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = _compute_format("indices", "lengths")


class MakesBuffer(ImportOp, OwnLayoutOp):
    """`<allocator> source(bytes)[offset, length] affinity(a) type(t) usage(u) : results{size} = value`.

    Each op has some of those clauses. The flags are names, or since 2025 values.
    """

    allocator = operand_def(ALLOCATOR)
    source_range = var_operand_def()
    affinity = opt_operand_def(i64)
    type_value = opt_operand_def(i32)
    usage_value = opt_operand_def(i32)
    size = opt_operand_def(INDEX)
    type_names = opt_prop_def(FlagsAttr)
    usage_names = opt_prop_def(FlagsAttr)
    value = opt_prop_def(Attribute)
    made = var_result_def()
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def adopt(cls, generic: Operation) -> None:
        """IREE's order is the allocator, the affinity, any flags, and then the size or the source."""
        if "operandSegmentSizes" in generic.properties or len(generic.operands) < 3:
            return
        flags.adopt_flags(generic, flags.MEMORY_TYPES, theirs="memory_types", ours="type_names")
        flags.adopt_flags(generic, flags.USAGES, theirs="buffer_usage", ours="usage_names")
        allocator, affinity, *rest = generic.operands
        count = 0 if "type_names" in generic.properties else 1
        values, rest = rest[: 2 * count], rest[2 * count :]
        source, size = ([], rest) if cls is AllocateOp else (rest, [])
        generic.operands = [allocator, *source, affinity, *values, *size]
        generic.properties["operandSegmentSizes"] = DenseArrayBase.from_list(
            i32, [1, len(source), 1, count, count, len(size)]
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_angle_brackets():
            allocator = parse_typed_operands(parser)
        source = [*(optional_clause(parser, "source", lambda: parse_typed_operands(parser)) or ())]
        source += parse_optional_indices(parser, parser.Delimiter.SQUARE)
        affinity = optional_clause(parser, "affinity", lambda: parser.parse_operand(i64))

        def named(
            keyword: str, today: Numbering, old: Numbering
        ) -> tuple[SSAValue | None, FlagsAttr | None]:
            parser.parse_keyword(keyword)
            with parser.in_parens():
                value = parser.parse_optional_operand(i32)
                return value, None if value else FlagsAttr(
                    Flags.parse(parser, *([today] if affinity else [old, today]))
                )

        type_value, type_names = named("type", flags.MEMORY_TYPES, flags.MEMORY_TYPES_2021)
        usage_value, usage_names = named("usage", flags.USAGES, flags.USAGES_2021)
        parser.parse_punctuation(":")
        results = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        size = parse_optional_indices(parser, parser.Delimiter.BRACES)
        value = parser.parse_attribute() if parser.parse_optional_punctuation("=") else None
        return cls.build(
            operands=[allocator, source, affinity, type_value, usage_value, size],
            properties={"type_names": type_names, "usage_names": usage_names, "value": value},
            result_types=[results],
            attributes=parse_keyword_attributes(parser),
        )

    def print(self, printer: Printer) -> None:
        write(printer, "<", self.allocator, " : ", ALLOCATOR, ">")
        if self.source_range:
            source, *range = self.source_range
            write(printer, " source(", source, " : ", source.type, ")[", range, "]")
        write_clause(printer, "affinity", self.affinity)
        write_clause(
            printer, "type", str(self.type_names.data) if self.type_names else self.type_value
        )
        write_clause(
            printer, "usage", str(self.usage_names.data) if self.usage_names else self.usage_value
        )
        write(printer, " : ", self.result_types)
        if self.size:
            write(printer, "{", self.size, "}")
        if self.value is not None:
            write(printer, " = ", self.value)
        write_keyword_attributes(printer, self.attributes)

    def _require(self, clauses: str, *results: Sequence[Attribute]) -> None:
        given = {
            "source": len(self.source_range) == 3,
            "size": bool(self.size),
            "value": self.value is not None,
        }
        if [name for name, present in given.items() if present] != [clauses] or len(
            self.source_range
        ) % 3:
            raise error_at(self, f"{self.name} takes a {clauses}, and only that")
        if list(self.result_types) not in map(list, results):
            raise error_at(self, f"{self.name} returns {', '.join(map(str, results[0]))}")

    def flag_arguments(self) -> dict[str, Argument]:
        """The flags as the runtime takes them. Without a queue affinity, it reads 2021's numbering."""
        found: dict[str, Argument] = {}
        if self.affinity or not (self.usage_names and self.usage_names.data.numbering.is_2021):
            found["queue_affinity"] = self.affinity or -1
        for key, value, names in (
            ("memory_types", self.type_value, self.type_names),
            ("buffer_usage", self.usage_value, self.usage_names),
        ):
            found[key] = value or (names.data.bits if names else 0)
        return found

    def source_arguments(self) -> dict[str, Argument]:
        return dict(zip(("source", "offset", "length"), self.source_range, strict=True))


@op_definition
class AllocateOp(MakesBuffer):
    name = "hal.allocator.allocate"

    def arguments(self) -> Mapping[str, Argument]:
        return {
            "allocator": self.allocator,
            **self.flag_arguments(),
            "allocation_size": self.size or 0,
        }

    def verify_(self) -> None:
        self._require("size", [BUFFER])


@op_definition
class MapOp(MakesBuffer):
    name = "hal.allocator.map"

    @property
    def import_name(self) -> str:
        return "hal.allocator.wrap.byte_buffer"

    def arguments(self) -> Mapping[str, Argument]:
        return {"allocator": self.allocator, **self.flag_arguments(), **self.source_arguments()}

    def verify_(self) -> None:
        self._require("source", [BUFFER])


@op_definition
class ImportBytesOp(MakesBuffer):
    """Today's `map`. Its first result says whether it worked, which in host memory it always does."""

    name = "hal.allocator.import"

    def arguments(self) -> Mapping[str, Argument]:
        return {
            "allocator": self.allocator,
            "try": 1,
            **self.flag_arguments(),
            **self.source_arguments(),
        }

    def verify_(self) -> None:
        self._require("source", [i1, BUFFER])


@op_definition
class ConstantOp(MakesBuffer):
    """A buffer or a view with constant contents. It always expands, and so has no call of its own."""

    name = "hal.allocator.constant"
    traits = traits_def(Pure(), Folds())

    def verify_(self) -> None:
        self._require("value", [BUFFER], [BUFFER_VIEW])


@op_definition
class PackOp(IRDLOperation):
    """Places slices in one allocation. Those whose lifetimes do not meet may share bytes."""

    name = "hal.allocator.pack"
    allocator = operand_def(ALLOCATOR)
    offset = opt_operand_def(INDEX)
    sizes = var_operand_def(INDEX)
    lifetime_intervals = prop_def(DenseArrayBase.constr(i64))
    total = result_def(INDEX)
    offsets = var_result_def(INDEX)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(Pure(), Folds())

    @property
    def lifetimes(self) -> list[tuple[int, int]]:
        ends = integers_in(self.lifetime_intervals)
        return list(zip(ends[::2], ends[1::2], strict=True))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_angle_brackets():
            allocator = parse_typed_operands(parser)
        offset = optional_clause(parser, "offset", lambda: parser.parse_operand(INDEX))
        ends, sizes = list[int](), list[SSAValue]()
        parser.parse_keyword("slices")
        with parser.in_parens(), parser.in_braces():
            while parser.lexer.input.at(parser.pos) == "[":
                ends += parse_integers(parser)
                parser.parse_punctuation("=")
                sizes.append(parser.parse_operand(INDEX))
                parser.parse_optional_punctuation(",")
        return cls.build(
            operands=[allocator, offset, sizes],
            properties={"lifetime_intervals": integer_array(ends)},
            result_types=[parse_colon_type(parser), [INDEX] * len(sizes)],
            attributes=parse_keyword_attributes(parser),
        )

    def print(self, printer: Printer) -> None:
        write(printer, "<", self.allocator, " : ", ALLOCATOR, ">")
        write_clause(printer, "offset", self.offset)
        printer.print_string(" slices({")
        for number, (lifetime, size) in enumerate(zip(self.lifetimes, self.sizes, strict=True)):
            write(printer, "," if number else "", "\n  [", lifetime, "] = ", size)
        write(printer, "\n" if self.sizes else "", "}) : ", INDEX)
        write_keyword_attributes(printer, self.attributes)

    def verify_(self) -> None:
        if len(self.lifetime_intervals) != 2 * len(self.sizes) or any(
            a > b for a, b in self.lifetimes
        ):
            raise error_at(
                self, "each slice needs a lifetime [first, last], with first no later than last"
            )


class FlagsOp(OwnLayoutOp):
    """A value that holds some flags."""

    NUMBERING: ClassVar[Numbering]
    names = prop_def(FlagsAttr)
    result = result_def(i32)
    traits = traits_def(Pure(), Folds())

    @classmethod
    def adopt(cls, generic: Operation) -> None:
        key = "type" if cls is MemoryTypeOp else "usage"
        flags.adopt_flags(generic, cls.NUMBERING, theirs=key, ours="names")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_angle_brackets():
            names = FlagsAttr(Flags.parse(parser, cls.NUMBERING))
        attributes = parser.parse_optional_attr_dict()
        return cls.create(
            properties={"names": names},
            attributes=attributes,
            result_types=[parse_colon_type(parser)],
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(f"<{self.names.data}>")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", i32)


@op_definition
class MemoryTypeOp(FlagsOp):
    name = "hal.memory_type"
    NUMBERING: ClassVar[Numbering] = flags.MEMORY_TYPES


@op_definition
class BufferUsageOp(FlagsOp):
    name = "hal.buffer_usage"
    NUMBERING: ClassVar[Numbering] = flags.USAGES


OPS = (
    *(ComputeSizeOp, ComputeOffsetOp, ComputeRangeOp),
    *(AllocateOp, MapOp, ImportBytesOp, ConstantOp, PackOp),
    *(MemoryTypeOp, BufferUsageOp),
)
