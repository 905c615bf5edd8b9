"""`hal.fence.*`: how a caller and an asynchronous function wait for each other."""

from xdsl.dialects.builtin import IntegerAttr, i32, i64
from xdsl.ir import ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    operand_def,
    opt_prop_def,
    result_def,
    var_operand_def,
)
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
from hal_explore.dialects.hal.flags import Flags, Numbering
from hal_explore.dialects.hal.host_op import RESULT, receiver
from hal_explore.dialects.syntax import optional_clause, write_clause


@irdl_attr_definition
class FenceType(ParametrizedAttribute, TypeAttribute):
    name = "hal.fence"


FENCE = FenceType()
_FLAGS = Numbering({"Reserved": 1}, is_2021=False)


@irdl_custom_directive
class FenceFlags(CustomDirective):
    """`flags("None")`, which `join` and `await` did not have in 2024."""

    flags: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        if flags := optional_clause(parser, "flags", lambda: Flags.parse(parser, _FLAGS)):
            self.flags.set(state, IntegerAttr(flags.bits, i64))

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        if isinstance(bits := self.flags.get(op), IntegerAttr):
            write_clause(printer, "flags", "Reserved" if bits.value.data else '"None"')


class _FlaggedOp(IRDLOperation):
    flags = opt_prop_def(IntegerAttr)
    custom_directives = (FenceFlags,)


@op_definition
class CreateOp(_FlaggedOp):
    name = "hal.fence.create"
    device = operand_def(DeviceType())
    result = result_def(FENCE)
    assembly_format = (
        f"`device` `(` $device `:` type($device) `)` custom<FenceFlags>($flags) {RESULT}"
    )


@op_definition
class JoinOp(_FlaggedOp):
    name = "hal.fence.join"
    fences = var_operand_def(FENCE)
    result = result_def(FENCE)
    assembly_format = (
        "`at` `(` `[` $fences `]` `)` custom<FenceFlags>($flags) `->` type($result) "
        "attr-dict-with-keyword"
    )


@op_definition
class AwaitOp(_FlaggedOp):
    name = "hal.fence.await"
    timeout_millis = operand_def(i32)
    fences = var_operand_def(FENCE)
    result = result_def(i32)
    assembly_format = (
        "`until` `(` `[` $fences `]` `)` `timeout_millis` `(` $timeout_millis `)` "
        f"custom<FenceFlags>($flags) {RESULT}"
    )


@op_definition
class QueryOp(IRDLOperation):
    name = "hal.fence.query"
    fence = operand_def(FENCE)
    result = result_def(i32)
    assembly_format = f"{receiver('fence')} {RESULT}"


@op_definition
class SignalOp(IRDLOperation):
    name = "hal.fence.signal"
    fence = operand_def(FENCE)
    assembly_format = f"{receiver('fence')} attr-dict-with-keyword"


OPS = (CreateOp, JoinOp, AwaitOp, QueryOp, SignalOp)
