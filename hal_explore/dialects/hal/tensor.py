"""`hal.tensor.*`: between the buffers of a program's ABI and the tensors that it computes on."""

from typing import ClassVar, Self

from xdsl.dialects.builtin import DYNAMIC_INDEX, StringAttr, TensorType, UnitAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    RangeOf,
    RangeVarConstraint,
    VarConstraint,
    base,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.dispatch import verify_dynamic_dims
from hal_explore.dialects.hal.fence import FenceType
from hal_explore.dialects.shapes import shape_of
from hal_explore.dialects.syntax import (
    INDEX,
    optional_clause,
    parse_colon_type,
    parse_optional_indices,
    parse_unit,
    write,
    write_clause,
    write_unit,
)

_TENSOR = base(TensorType[Attribute])
_ON = "(`on` `(` $affinity^ `)`)?"
_SOURCE = "$source `:` type($source) (`` `{` $dims^ `}`)?"


def _parse_label(parser: Parser) -> StringAttr | None:
    text = parser.parse_optional_str_literal()
    return None if text is None else StringAttr(text)


def _parse_tensor(parser: Parser) -> tuple[Attribute, Attribute, list[SSAValue]]:
    """Read `outer as inner{%dims}`: the type that the caller sees, that of the value, and its extents."""
    outer = parser.parse_type()
    inner = parser.parse_type() if parser.parse_optional_keyword("as") else outer
    if DYNAMIC_INDEX not in shape_of(inner):
        return outer, inner, []
    return outer, inner, [*parse_optional_indices(parser, parser.Delimiter.BRACES)]


def _write_tensor(
    printer: Printer, outer: Attribute, inner: Attribute, dims: tuple[SSAValue, ...]
) -> None:
    if outer != inner:
        write(printer, outer, " as ")
    write(printer, inner)
    if dims:
        write(printer, "{", dims, "}")


@op_definition
class ImportOp(IRDLOperation):
    name = "hal.tensor.import"
    source = operand_def()
    dims = var_operand_def(INDEX)
    wait_fence = opt_operand_def(FenceType)
    byte_offset = opt_operand_def(INDEX)
    encoding = prop_def(Attribute, prop_name="target_encoding")
    """The tensor type that the caller gives."""
    consume = opt_prop_def(UnitAttr)
    label = opt_prop_def(StringAttr, prop_name="name")
    affinity = opt_prop_def(Attribute)
    result = result_def(_TENSOR)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        affinity = optional_clause(parser, "on", parser.parse_attribute)
        if fence := optional_clause(parser, "wait", lambda: parser.parse_operand(FenceType())):
            parser.parse_punctuation("=")
            parser.parse_punctuation(">")
        consume, name = parse_unit(parser, "consume"), parser.parse_unresolved_operand()
        offset = optional_clause(parser, "offset", lambda: parser.parse_operand(INDEX))
        label = _parse_label(parser)
        source = parser.resolve_operand(name, parse_colon_type(parser))
        parser.parse_punctuation("->")
        encoding, type, dims = _parse_tensor(parser)
        return cls.build(
            operands=[source, dims, fence, offset],
            properties={
                "target_encoding": encoding,
                "consume": consume,
                "name": label,
                "affinity": affinity,
            },
            attributes=parser.parse_optional_attr_dict(),
            result_types=[type],
        )

    def print(self, printer: Printer) -> None:
        write_clause(printer, "on", self.affinity)
        if self.wait_fence:
            write(printer, " wait(", self.wait_fence, ") =>")
        write_unit(printer, "consume", self.consume)
        write(printer, " ", self.source)
        write_clause(printer, "offset", self.byte_offset)
        if self.label is not None:
            write(printer, " ", self.label)
        write(printer, " : ", self.source.type, " -> ")
        _write_tensor(printer, self.encoding, self.result.type, self.dims)
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        verify_dynamic_dims(self, self.result.type, shape_of(self.result.type), len(self.dims))


@op_definition
class ExportOp(IRDLOperation):
    name = "hal.tensor.export"
    source = operand_def(_TENSOR)
    dims = var_operand_def(INDEX)
    encoding = prop_def(Attribute, prop_name="source_encoding")
    """The tensor type that the caller gets."""
    label = opt_prop_def(StringAttr, prop_name="name")
    affinity = opt_prop_def(Attribute)
    result = result_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        affinity = optional_clause(parser, "on", parser.parse_attribute)
        name, label = parser.parse_unresolved_operand(), _parse_label(parser)
        parser.parse_punctuation(":")
        encoding, type, dims = _parse_tensor(parser)
        parser.parse_punctuation("->")
        return cls.build(
            operands=[parser.resolve_operand(name, type), dims],
            properties={"source_encoding": encoding, "name": label, "affinity": affinity},
            result_types=[parser.parse_type()],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        write_clause(printer, "on", self.affinity)
        write(printer, " ", self.source)
        if self.label is not None:
            write(printer, " ", self.label)
        printer.print_string(" : ")
        _write_tensor(printer, self.encoding, self.source.type, self.dims)
        write(printer, " -> ", self.result.type)
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        verify_dynamic_dims(self, self.source.type, shape_of(self.source.type), len(self.dims))


@op_definition
class AliasOp(IRDLOperation):
    """Puts a tensor in the caller's storage, which is how an output is updated in place."""

    name = "hal.tensor.alias"
    T: ClassVar = VarConstraint("T", _TENSOR)
    source = operand_def(T)
    dims = var_operand_def(INDEX)
    storage = operand_def()
    wait_fence = opt_operand_def(FenceType)
    affinity = opt_prop_def(Attribute)
    result = result_def(T)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        f"{_ON} (`wait` `(` $wait_fence^ `)` `=` `` `>`)? {_SOURCE} "
        "`to` $storage `:` type($storage) attr-dict"
    )


@op_definition
class TransientsOp(IRDLOperation):
    """Offers the caller's storage for the intermediate values that lead to a tensor."""

    name = "hal.tensor.transients"
    T: ClassVar = VarConstraint("T", _TENSOR)
    source = operand_def(T)
    dims = var_operand_def(INDEX)
    storage = operand_def()
    affinity = opt_prop_def(Attribute)
    result = result_def(T)
    assembly_format = f"{_ON} {_SOURCE} `from` $storage `:` type($storage) attr-dict"


@op_definition
class BarrierOp(IRDLOperation):
    """Signals a fence once its tensors are ready."""

    name = "hal.tensor.barrier"
    T: ClassVar = RangeVarConstraint("T", RangeOf(_TENSOR))
    sources = var_operand_def(T)
    signal_fence = operand_def(FenceType)
    ready = var_result_def(T)
    assembly_format = (
        "`join` `` `(` $sources `:` type($sources) `)` `=` `` `>` "
        "$signal_fence `:` type($signal_fence) attr-dict-with-keyword"
    )


OPS = (ImportOp, ExportOp, AliasOp, TransientsOp, BarrierOp)
