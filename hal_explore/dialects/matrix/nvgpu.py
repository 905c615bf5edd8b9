"""The `nvgpu` ops for Ampere's tensor cores and asynchronous copies."""

from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    UnitAttr,
    VectorType,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import Pure

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.matrix.options import OptionsOp, parse_flag, parse_i32
from hal_explore.dialects.opaque import OpaqueType
from hal_explore.dialects.syntax import (
    INDEX,
    index_attr,
    optional_setting,
    parse_colon_type,
    parse_indices,
    setting,
    write,
)

TOKEN = OpaqueType("!nvgpu.device.async.token")


@op_definition
class MmaSyncOp(OptionsOp):
    name = "nvgpu.mma.sync"
    OPTIONS: ClassVar = {"tf32Enabled": UnitAttr}
    lhs = operand_def(VectorType[Attribute])
    rhs = operand_def(VectorType[Attribute])
    acc = operand_def(VectorType[Attribute])
    shape = prop_def(ArrayAttr[IntegerAttr], prop_name="mmaShape")
    uses_tf32 = opt_prop_def(UnitAttr, prop_name="tf32Enabled")
    result = result_def(VectorType[Attribute])
    traits = traits_def(Pure())

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(size.value.data for size in self.shape)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, parser.parse_unresolved_operand
        )
        shape = optional_setting(parser, "mmaShape", parser.parse_attribute)
        named = ({} if shape is None else {"mmaShape": shape}) | cls.parse_options(parser)
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        operands = parser.resolve_operands(names, type.inputs.data, parser.pos)
        return cls.assemble(operands, named, type.outputs.data)

    def print(self, printer: Printer) -> None:
        write(printer, "(", self.operands, ") mmaShape = [", self.sizes, "]")
        self.print_options(printer)
        write(printer, " : (", self.operand_types, ") -> ", self.result.type)


@op_definition
class LoadMatrixOp(OptionsOp):
    """Loads tiles of 8 rows of 16 bytes. Lane `8 * t + r` gives the place of row `r` of tile `t`."""

    name = "nvgpu.ldmatrix"
    memref = operand_def(MemRefType[Attribute])
    indices = var_operand_def(IndexType)
    tiles = prop_def(IntegerAttr, prop_name="numTiles")
    transpose = prop_def(IntegerAttr)
    result = result_def(VectorType[Attribute])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        indices = parse_indices(parser, parser.Delimiter.SQUARE)
        named: dict[str, Attribute] = {}
        if (tiles := optional_setting(parser, "numTiles", lambda: parse_i32(parser))) is not None:
            transpose = setting(parser, "transpose", lambda: parse_flag(parser))
            named = {"numTiles": tiles, "transpose": transpose}
        named |= cls.parse_options(parser)
        memref = parser.resolve_operand(name, parse_colon_type(parser))
        parser.parse_punctuation("->")
        return cls.assemble([memref, indices], named, [parser.parse_type()])

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.memref, "[", self.indices, "]")
        write(printer, " numTiles = ", self.number("numTiles"), " transpose = ", self.transpose)
        self.print_options(printer)
        write(printer, " : ", self.memref.type, " -> ", self.result.type)


@op_definition
class AsyncCopyOp(OptionsOp):
    """Writes `dstElements` elements: the first `source_count` from the source, and then zeros."""

    name = "nvgpu.device_async_copy"
    OPTIONS: ClassVar = {"bypassL1": UnitAttr}
    target = operand_def(MemRefType[Attribute])
    target_indices = var_operand_def(IndexType)
    source = operand_def(MemRefType[Attribute])
    source_indices = var_operand_def(IndexType)
    source_count = opt_operand_def(IndexType)
    target_count = prop_def(IntegerAttr, prop_name="dstElements")
    bypasses_cache = opt_prop_def(UnitAttr, prop_name="bypassL1")
    token = result_def()
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names: list[UnresolvedOperand] = []
        indices: list[list[SSAValue]] = []
        for _ in ("source", "target"):
            names.append(parser.parse_unresolved_operand())
            indices.append(parse_indices(parser, parser.Delimiter.SQUARE))
            parser.parse_punctuation(",")
        named: dict[str, Attribute] = {"dstElements": index_attr(parser.parse_integer())}
        count = parser.parse_operand(INDEX) if parser.parse_optional_punctuation(",") else None
        named |= cls.parse_options(parser)
        source = parser.resolve_operand(names[0], parse_colon_type(parser))
        parser.parse_keyword("to")
        target = parser.resolve_operand(names[1], parser.parse_type())
        return cls.assemble([target, indices[1], source, indices[0], count], named, [TOKEN])

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.source, "[", self.source_indices, "], ")
        write(printer, self.target, "[", self.target_indices, "], ", self.number("dstElements"))
        if self.source_count:
            write(printer, ", ", self.source_count)
        self.print_options(printer)
        write(printer, " : ", self.source.type, " to ", self.target.type)


@op_definition
class AsyncGroupOp(OptionsOp):
    name = "nvgpu.device_async_create_group"
    copies = var_operand_def()
    token = result_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = parser.parse_optional_undelimited_comma_separated_list(
            parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
        )
        copies = [parser.resolve_operand(name, TOKEN) for name in names or ()]
        return cls.assemble([copies], cls.parse_options(parser), [TOKEN])

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.copies)
        self.print_options(printer)


@op_definition
class AsyncWaitOp(OptionsOp):
    name = "nvgpu.device_async_wait"
    token = operand_def()
    groups = opt_prop_def(IntegerAttr, prop_name="numGroups")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        token = parser.parse_operand(TOKEN)
        groups = optional_setting(parser, "numGroups", lambda: parse_i32(parser))
        named = {} if groups is None else {"numGroups": groups}
        return cls.assemble([token], named | cls.parse_options(parser))

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.token)
        if self.groups is not None:
            write(printer, " numGroups = ", self.number("numGroups"))
        self.print_options(printer)


OPS = (MmaSyncOp, LoadMatrixOp, AsyncCopyOp, AsyncGroupOp, AsyncWaitOp)
