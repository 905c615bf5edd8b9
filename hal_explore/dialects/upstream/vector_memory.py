"""Vector loads and stores that always have a mask. Transfers are in `vector.py`."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import IRDLOperation, opt_prop_def, opt_result_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, is_memref, is_tensor, is_vector, shape_of
from hal_explore.dialects.syntax import (
    define,
    int_of,
    optional_setting,
    parse_indices,
    write,
)
from hal_explore.dialects.upstream.vector import parse_types


class MaskedAccessOp(IRDLOperation):
    """The operands are a base, its indices, perhaps a vector of offsets, a mask and a vector.

    A load takes the elements that are masked off from that vector, and a store writes it.
    """

    READS: ClassVar[bool] = False
    HAS_OFFSETS: ClassVar[bool] = False
    arguments = var_operand_def()
    alignment = opt_prop_def(IntegerAttr)
    result = opt_result_def()

    @property
    def base(self) -> SSAValue:
        return self.operands[0]

    @property
    def indices(self) -> Sequence[SSAValue]:
        return self.operands[1 : -3 if self.HAS_OFFSETS else -2]

    @property
    def offsets(self) -> SSAValue:
        return self.operands[-3]

    @property
    def mask(self) -> SSAValue:
        return self.operands[-2]

    @property
    def vector(self) -> SSAValue:
        return self.operands[-1]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = [parser.parse_unresolved_operand()]
        indices = parse_indices(parser, parser.Delimiter.SQUARE)
        if cls.HAS_OFFSETS:
            with parser.in_square_brackets():
                names.append(parser.parse_unresolved_operand())
        while parser.parse_optional_punctuation(","):
            names.append(parser.parse_unresolved_operand())
        alignment = optional_setting(parser, "alignment", parser.parse_integer)
        attributes = parser.parse_optional_attr_dict()
        types = parse_types(parser)
        has_result = parser.parse_optional_characters("into" if cls.READS else "->")
        base, *vectors = parser.resolve_operands(names, types, parser.pos)
        return cls.create(
            operands=[base, *indices, *vectors],
            result_types=[parser.parse_type()] if has_result else [],
            properties={} if alignment is None else {"alignment": IntegerAttr(alignment, i64)},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.base, "[", self.indices, "]")
        if self.HAS_OFFSETS:
            write(printer, " [", self.offsets, "]")
        write(printer, ", ", [self.mask, self.vector])
        if self.alignment is not None:
            write(printer, f" alignment = {int_of(self.alignment)}")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", [self.base.type, *self.operand_types[1 + len(self.indices) :]])
        if self.result:
            write(printer, " into " if self.READS else " -> ", self.result.type)

    def verify_(self) -> None:
        count = 3 if self.HAS_OFFSETS else 2
        if len(self.operands) <= count or not (
            is_memref(self.base.type) or is_tensor(self.base.type)
        ):
            raise error_at(self, f"{self.name} takes a memref or tensor, and {count} vectors")
        base, vectors = self.base.type, self.operand_types[-count:]
        if len(self.indices) != (rank := len(shape_of(base))):
            raise error_at(self, f"{base} takes {rank} indices, not {len(self.indices)}")
        if not all(map(is_vector, vectors)) or len(set(map(shape_of, vectors))) != 1:
            raise error_at(self, f"the vectors of {self.name} must have one shape")
        if element_of(base) != element_of(self.vector.type):
            raise error_at(self, f"{base} does not hold {self.vector.type}")
        wanted = [self.vector.type] if self.READS else [base] if is_tensor(base) else []
        if list(self.result_types) != wanted:
            raise error_at(self, f"{self.name} must give {wanted[0] if wanted else 'nothing'}")


class MaskedReadOp(MaskedAccessOp):
    READS: ClassVar[bool] = True


class MaskedWriteOp(MaskedAccessOp):
    @property
    def dest(self) -> SSAValue:
        return self.base


@op_definition
class GatherOp(MaskedReadOp):
    name = "vector.gather"
    HAS_OFFSETS: ClassVar[bool] = True


@op_definition
class ScatterOp(MaskedWriteOp):
    name = "vector.scatter"
    HAS_OFFSETS: ClassVar[bool] = True


MaskedLoadOp = define(MaskedReadOp, "vector.maskedload")
ExpandLoadOp = define(MaskedReadOp, "vector.expandload")
MaskedStoreOp = define(MaskedWriteOp, "vector.maskedstore")
CompressStoreOp = define(MaskedWriteOp, "vector.compressstore")

OPS = (MaskedLoadOp, ExpandLoadOp, GatherOp, MaskedStoreOp, CompressStoreOp, ScatterOp)
