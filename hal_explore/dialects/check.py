"""IREE's `check` dialect: expectations that a test program states about its own values."""

from typing import ClassVar

from xdsl.dialects.builtin import Float32Type, FloatAttr, IntegerType, f32
from xdsl.ir import Dialect
from xdsl.irdl import AnyAttr, IRDLOperation, VarConstraint, operand_def, opt_operand_def, prop_def
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
    irdl_custom_directive,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.hal.attributes import DeviceType


class ExpectScalarOp(IRDLOperation):
    operand = operand_def(IntegerType)
    assembly_format = "`(` $operand `)` attr-dict `:` type($operand)"


@op_definition
class ExpectTrueOp(ExpectScalarOp):
    name = "check.expect_true"


@op_definition
class ExpectFalseOp(ExpectScalarOp):
    name = "check.expect_false"


_DEVICE = "(`` `<` $device^ `>`)? ``"


@op_definition
class ExpectAllTrueOp(IRDLOperation):
    name = "check.expect_all_true"
    device = opt_operand_def(DeviceType())
    operand = operand_def()
    assembly_format = f"{_DEVICE} `(` $operand `)` attr-dict `:` type($operand)"


class ComparisonOp(IRDLOperation):
    T: ClassVar = VarConstraint("T", AnyAttr())
    device = opt_operand_def(DeviceType())
    actual = operand_def(T)
    expected = operand_def(T)


@op_definition
class ExpectEqOp(ComparisonOp):
    name = "check.expect_eq"
    assembly_format = f"{_DEVICE} `(` $actual `,` $expected `)` attr-dict `:` type($actual)"


@irdl_custom_directive
class Tolerances(CustomDirective):
    """`, atol 0.1, rtol 0.2`. Both start with a comma, which optional groups cannot tell apart."""

    atol: AttributeVariable
    rtol: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        while parser.parse_optional_punctuation(","):
            is_absolute = parser.parse_keyword_in(("atol", "rtol")) == "atol"
            (self.atol if is_absolute else self.rtol).parse(parser, state)

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        for tolerance in (self.atol, self.rtol):
            if tolerance.is_present(op):
                printer.print_string(f", {tolerance.name}")
                tolerance.print(printer, state, op)


@op_definition
class ExpectAlmostEqOp(ComparisonOp):
    name = "check.expect_almost_eq"
    atol = prop_def(FloatAttr[Float32Type], default_value=FloatAttr(1e-4, f32))
    rtol = prop_def(FloatAttr[Float32Type], default_value=FloatAttr(0.0, f32))
    custom_directives = (Tolerances,)
    assembly_format = (
        f"{_DEVICE} `(` $actual `,` $expected custom<Tolerances>($atol, $rtol) `)` "
        "attr-dict `:` type($actual)"
    )


Check = Dialect(
    "check", [ExpectTrueOp, ExpectFalseOp, ExpectAllTrueOp, ExpectEqOp, ExpectAlmostEqOp], []
)
