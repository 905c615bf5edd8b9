"""The few `rocdl` intrinsics that come before the LLVM dialect."""

from typing import ClassVar, Self

from xdsl.dialects.builtin import IntegerAttr, i1, i16, i32
from xdsl.ir import Attribute
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    irdl_attr_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.matrix.options import Keywords, OptionsOp, parse_i32
from hal_explore.dialects.syntax import define, write


@irdl_attr_definition
class ScheduleMask(Keywords):
    name = "rocdl.sched_group_mask"


@irdl_attr_definition
class FactorPermutation(Keywords):
    name = "rocdl.mfma_perm_b"


class HintOp(OptionsOp):
    """An op that changes only when instructions run."""


@op_definition
class ReadLaneOp(IRDLOperation):
    name = "rocdl.readlane"
    T: ClassVar = VarConstraint("T", AnyAttr())
    source = operand_def(T)
    lane = operand_def(i32)
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = (
        "$source `,` $lane attr-dict `:` `(` type($source) `,` type($lane) `)` `->` type($result)"
    )


@op_definition
class ReadFirstLaneOp(IRDLOperation):
    name = "rocdl.readfirstlane"
    T: ClassVar = VarConstraint("T", AnyAttr())
    source = operand_def(T)
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($result)"


@op_definition
class PermuteAcrossRowsOp(IRDLOperation):
    """Lane `i` of a row of 16 reads the lane of the other row that the selectors' nibble `i` names."""

    name = "rocdl.permlanex16"
    T: ClassVar = VarConstraint("T", AnyAttr())
    old = operand_def(T)
    source = operand_def(T)
    low_selectors = operand_def(i32)
    high_selectors = operand_def(i32)
    fetches_inactive = prop_def(IntegerAttr.constr(i1), prop_name="fi")
    bound_control = prop_def(IntegerAttr.constr(i1), prop_name="boundControl")
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = (
        "$old `,` $source `,` $low_selectors `,` $high_selectors `,` $fi `,` $boundControl "
        "attr-dict `:` type($source) `,` type($low_selectors)"
    )


@op_definition
class ScheduleBarrierOp(HintOp):
    name = "rocdl.sched.barrier"
    mask = prop_def(ScheduleMask)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        mask = ScheduleMask.parse_bare(parser)
        return cls.assemble([], {"mask": mask} | cls.parse_options(parser))

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.mask.data)
        self.print_options(printer)


@op_definition
class ScheduleGroupOp(HintOp):
    name = "rocdl.sched.group.barrier"
    mask = prop_def(ScheduleMask)
    size = prop_def(IntegerAttr.constr(i32))
    group = prop_def(IntegerAttr.constr(i32), prop_name="groupId")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        named: dict[str, Attribute] = {"mask": ScheduleMask.parse_bare(parser)}
        for key in ("size", "groupId"):
            parser.parse_punctuation(",")
            named[key] = parse_i32(parser)
        return cls.assemble([], named | cls.parse_options(parser))

    def print(self, printer: Printer) -> None:
        write(printer, " ", [self.mask.data, self.number("size"), self.number("groupId")])
        self.print_options(printer)


class BarrierOp(IRDLOperation):
    """A barrier for the workgroup."""

    assembly_format = "attr-dict"


_NUMBERED_HINTS = (
    ("rocdl.s.setprio", "priority", i16),
    ("rocdl.s.waitcnt", "bitfield", i32),
    ("rocdl.iglp.opt", "variant", i32),
)
OPS = (
    ReadLaneOp,
    ReadFirstLaneOp,
    PermuteAcrossRowsOp,
    ScheduleBarrierOp,
    ScheduleGroupOp,
    define(BarrierOp, "rocdl.barrier"),
    define(BarrierOp, "rocdl.s.barrier"),
    *(
        define(
            HintOp,
            name,
            assembly_format=f"${key} attr-dict",
            **{key: prop_def(IntegerAttr.constr(type))},
        )
        for name, key, type in _NUMBERED_HINTS
    ),
)
ATTRIBUTES = (ScheduleMask, FactorPermutation)
