"""The atomic updates of the `memref` dialect, and the one op of ours that both become."""

from typing import Self

from xdsl.dialects.builtin import IndexType, IntegerAttr, MemRefType, i1, i64
from xdsl.ir import Attribute
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, MemoryReadEffect, MemoryWriteEffect

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, shape_of
from hal_explore.dialects.syntax import parse_colon_type, parse_indices, write

KINDS = (
    *("addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu"),
    *("minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori"),
)
"""In the order of MLIR's numbers for them."""


def _verify_place(op: "UpdateOp | GenericUpdateOp | CompareExchangeOp") -> None:
    type = op.memref.type
    if len(op.indices) != len(shape_of(type)) or op.old.type != element_of(type):
        raise error_at(
            op, f"this takes an index for each dimension of {type}, and gives an element"
        )


@op_definition
class UpdateOp(IRDLOperation):
    name = "memref.atomic_rmw"
    value = operand_def()
    memref = operand_def(MemRefType[Attribute])
    indices = var_operand_def(IndexType)
    kind = prop_def(IntegerAttr)
    old = result_def()
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kind = IntegerAttr(KINDS.index(parser.parse_keyword_in(KINDS)), i64)
        start = parser.pos
        names = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        indices = parse_indices(parser, parser.Delimiter.SQUARE)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        return cls.create(
            operands=[*parser.resolve_operands(names, type.inputs.data, start), *indices],
            properties={"kind": kind},
            attributes=attributes,
            result_types=type.outputs.data,
        )

    def print(self, printer: Printer) -> None:
        operands = self.value, self.memref
        write(printer, f" {self.kind_name} ", operands, "[", self.indices, "]")
        printer.print_op_attributes(self.attributes)
        write(printer, " : (", self.operand_types[:2], ") -> ", self.old.type)

    @property
    def kind_name(self) -> str:
        return KINDS[self.kind.value.data]

    def verify_(self) -> None:
        _verify_place(self)
        if not 0 <= self.kind.value.data < len(KINDS) or self.value.type != self.old.type:
            raise error_at(
                self, "this needs a known kind, and a value of the memref's element type"
            )


@op_definition
class YieldOp(IRDLOperation):
    name = "memref.atomic_yield"
    value = operand_def()
    traits = traits_def(IsTerminator())
    assembly_format = "$value attr-dict `:` type($value)"

    def verify_(self) -> None:
        if not isinstance(self.parent_op(), GenericUpdateOp):
            raise error_at(self, f"{self.name} belongs in a {GenericUpdateOp.name}")


@op_definition
class GenericUpdateOp(IRDLOperation):
    """The body makes the new element of the old one. It may run more than once."""

    name = "memref.generic_atomic_rmw"
    memref = operand_def(MemRefType[Attribute])
    indices = var_operand_def(IndexType)
    old = result_def()
    body = region_def("single_block")
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        indices = parse_indices(parser, parser.Delimiter.SQUARE)
        type = parse_colon_type(parser)
        return cls.create(
            operands=[parser.resolve_operand(name, type), *indices],
            regions=[parser.parse_region()],
            attributes=parser.parse_optional_attr_dict(),
            result_types=[element_of(type)],
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.memref, "[", self.indices, "] : ", self.memref.type, " ")
        printer.print_region(self.body)
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        _verify_place(self)
        ending, types = self.body.block.last_op, self.result_types
        if not isinstance(ending, YieldOp) or {self.body.block.arg_types, ending.operand_types} != {
            types
        }:
            raise error_at(self, "the body must take an element, and yield one")


@op_definition
class CompareExchangeOp(IRDLOperation):
    """In one step, stores `new` if the element has the bits of `expected`."""

    name = "kernel.compare_exchange"
    expected = operand_def()
    new = operand_def()
    memref = operand_def(MemRefType[Attribute])
    indices = var_operand_def(IndexType)
    old = result_def()
    has_stored = result_def(i1)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
    assembly_format = (
        "$expected `,` $new `,` $memref `[` $indices `]` attr-dict "
        "`:` type($expected) `,` type($new) `,` type($memref) `->` type($old)"
    )

    def verify_(self) -> None:
        _verify_place(self)
        if {self.expected.type, self.new.type} != {self.old.type}:
            raise error_at(self, "both values must have the memref's element type")


AtomicOp = UpdateOp | GenericUpdateOp | CompareExchangeOp
OPS = (UpdateOp, YieldOp, GenericUpdateOp, CompareExchangeOp)
