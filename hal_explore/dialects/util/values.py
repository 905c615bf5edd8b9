"""Ops that compute a number or a reference from their operands alone."""

from xdsl.dialects.builtin import StringAttr, i1, i32
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    operand_def,
    opt_prop_def,
    result_def,
    var_operand_def,
)
from xdsl.utils.exceptions import VerifyException

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.syntax import INDEX

_SAME_TYPE = VarConstraint("T", AnyAttr())


@op_definition
class NullOp(IRDLOperation):
    name = "util.null"
    result = result_def()
    assembly_format = "attr-dict `:` type($result)"


class _CompareOp(IRDLOperation):
    lhs = operand_def(_SAME_TYPE)
    rhs = operand_def(_SAME_TYPE)
    result = result_def(i1)
    assembly_format = "$lhs `,` $rhs attr-dict `:` type($lhs)"


@op_definition
class CmpEqOp(_CompareOp):
    name = "util.cmp.eq"


@op_definition
class CmpNeOp(_CompareOp):
    name = "util.cmp.ne"


class _RangeOp(IRDLOperation):
    values = var_operand_def(_SAME_TYPE)
    result = result_def(_SAME_TYPE)
    assembly_format = "$values attr-dict `:` type($result)"

    def verify_(self) -> None:
        if not self.values:
            raise VerifyException("it needs at least one operand")


@op_definition
class RangeMinOp(_RangeOp):
    name = "util.range.min"


@op_definition
class RangeMaxOp(_RangeOp):
    name = "util.range.max"


@op_definition
class AlignOp(IRDLOperation):
    name = "util.align"
    value = operand_def(_SAME_TYPE)
    alignment = operand_def(_SAME_TYPE)
    result = result_def(_SAME_TYPE)
    assembly_format = "$value `,` $alignment attr-dict `:` type($result)"


@op_definition
class SwitchOp(IRDLOperation):
    name = "util.switch"
    index = operand_def(INDEX)
    default_value = operand_def(_SAME_TYPE)
    values = var_operand_def(_SAME_TYPE)
    result = result_def(_SAME_TYPE)
    assembly_format = (
        "type($default_value) `from` ` ` `[` $values `]` `at` $index `else` $default_value "
        "attr-dict `:` type($result)"
    )


@op_definition
class StatusCheckOkOp(IRDLOperation):
    name = "util.status.check_ok"
    status = operand_def(i32)
    message = opt_prop_def(StringAttr)
    assembly_format = "$status (`,` $message^)? attr-dict"
