"""The one form of `llvm.inline_asm` that IREE writes long before the rest of the LLVM dialect.

MLIR's 8 × 8 transpose for AVX2 blends rows with it. The reader keeps any other form opaque.
"""

from typing import Self

from xdsl.dialects.builtin import StringAttr, VectorType, f32
from xdsl.irdl import IRDLOperation, operand_def, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.syntax import write

BLEND = r'\s+asm_dialect = intel "vblendps \$0, \$1, \$2, 0x[0-9a-fA-F]{1,2}", "=x,x,x" '
"""What follows the op's name in that form."""
_ROW = VectorType(f32, [8])


@op_definition
class BlendOp(IRDLOperation):
    name = "llvm.inline_asm"
    first = operand_def(_ROW)
    second = operand_def(_ROW)
    instruction = prop_def(StringAttr)
    result = result_def(_ROW)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        for word in ("asm_dialect", "=", "intel"):
            parser.parse_characters(word)
        instruction, _ = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_str_literal
        )
        rows = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_operand)
        parser.parse_punctuation(":")
        return cls.create(
            operands=rows,
            properties={"instruction": StringAttr(instruction)},
            result_types=parser.parse_function_type().outputs.data,
        )

    def print(self, printer: Printer) -> None:
        write(printer, " asm_dialect = intel ", self.instruction, ', "=x,x,x" ', self.operands)
        write(printer, " : (", self.operand_types, ") -> ", self.result.type)

    @property
    def takes_second(self) -> list[bool]:
        """For each lane, its bit of the instruction's last operand."""
        bits = int(self.instruction.data.rpartition(" ")[2], 16)
        return [bool(bits >> lane & 1) for lane in range(8)]


OPS = (BlendOp,)
