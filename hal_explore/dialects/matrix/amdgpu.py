"""The `amdgpu` ops that compute, or move values between lanes or to workgroup memory."""

import re
from typing import ClassVar, Self

from xdsl.dialects.builtin import IndexType, IntegerAttr, MemRefType, UnitAttr, i32
from xdsl.ir import Attribute
from xdsl.irdl import (
    AnyAttr,
    AttrSizedOperandSegments,
    VarConstraint,
    irdl_attr_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from hal_explore.dialects.definition import SharedOperandsOp, op_definition
from hal_explore.dialects.matrix.options import Keywords, OptionsOp, parse_i32, parse_types
from hal_explore.dialects.matrix.rocdl import BarrierOp, FactorPermutation, HintOp, ScheduleMask
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.syntax import (
    define,
    optional_clause,
    parse_colon_type,
    parse_typed_operands,
    setting,
    write,
    write_clause,
)


@irdl_attr_definition
class DppKind(Keywords):
    name = "amdgpu.dpp_perm"


class ProductOp(OptionsOp, SharedOperandsOp):
    """`MxNxK %lhs * %rhs + %acc`, on each lane's part of the matrices."""

    lhs = operand_def()
    rhs = operand_def()
    acc = operand_def()
    m = prop_def(IntegerAttr.constr(i32))
    n = prop_def(IntegerAttr.constr(i32))
    k = prop_def(IntegerAttr.constr(i32))
    result = result_def()
    traits = traits_def(Pure())

    @property
    def sizes(self) -> tuple[int, int, int]:
        return self.number("m"), self.number("n"), self.number("k")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        blocks = optional_clause(parser, "blocks", lambda: parse_i32(parser))
        named: dict[str, Attribute] = {} if blocks is None else {"blocks": blocks}
        m, rest = parser.parse_integer(), parser.parse_identifier()
        if not (sizes := re.fullmatch(r"x(\d+)x(\d+)", rest)):
            parser.raise_error("expected sizes such as 16x16x4")
        for key, size in zip("mnk", (m, *sizes.groups()), strict=True):
            named[key] = IntegerAttr(int(size), i32)
        names = [parser.parse_unresolved_operand()]
        for sign in ("*", "+"):
            parser.parse_punctuation(sign)
            names.append(parser.parse_unresolved_operand())
        sparse = optional_clause(parser, "sparse", lambda: parse_typed_operands(parser)) or ()
        named |= cls.parse_options(parser)
        types = parse_types(parser)
        operands = [*parser.resolve_operands(names, types, parser.pos), *sparse]
        return cls.assemble(operands, named, types[-1:])

    def print(self, printer: Printer) -> None:
        if "blocks" in self.properties:
            write_clause(printer, "blocks", self.number("blocks"))
        write(printer, " {}x{}x{} ".format(*self.sizes), self.lhs, " * ", self.rhs, " + ", self.acc)
        for places in self.operands[3:]:
            write(printer, " sparse(", places, " : ", places.type, ")")
        self.print_options(printer)
        write(printer, " : ", self.operand_types[:3])

    def verify_(self) -> None:
        if self.acc.type != self.result.type:
            raise error_at(self, "the result must have the type of the accumulator")


@op_definition
class MfmaOp(ProductOp):
    name = "amdgpu.mfma"
    OPTIONS: ClassVar = {
        "abid": int,
        "blgp": FactorPermutation,
        "cbsz": int,
        **dict.fromkeys(("reducePrecision", "negateA", "negateB", "negateC"), UnitAttr),
    }
    blocks = opt_prop_def(IntegerAttr.constr(i32))
    abid = opt_prop_def(IntegerAttr.constr(i32))
    blgp = opt_prop_def()
    cbsz = opt_prop_def(IntegerAttr.constr(i32))
    reduces_precision = opt_prop_def(UnitAttr, prop_name="reducePrecision")
    negates_lhs = opt_prop_def(UnitAttr, prop_name="negateA")
    negates_rhs = opt_prop_def(UnitAttr, prop_name="negateB")
    negates_acc = opt_prop_def(UnitAttr, prop_name="negateC")


@op_definition
class SparseMfmaOp(ProductOp):
    """`lhs` has two of each four elements of a row, and `places` has two bits for each of those."""

    name = "amdgpu.sparse_mfma"
    OPTIONS: ClassVar = {"abid": int, "cbsz": int}
    places = operand_def()
    abid = opt_prop_def(IntegerAttr.constr(i32))
    cbsz = opt_prop_def(IntegerAttr.constr(i32))


@op_definition
class WmmaOp(ProductOp):
    name = "amdgpu.wmma"
    OPTIONS: ClassVar = {
        "subwordOffset": int,
        **dict.fromkeys(("unsignedA", "unsignedB", "clamp"), UnitAttr),
    }
    subword_offset = opt_prop_def(IntegerAttr.constr(i32), prop_name="subwordOffset")
    unsigned_lhs = opt_prop_def(UnitAttr, prop_name="unsignedA")
    unsigned_rhs = opt_prop_def(UnitAttr, prop_name="unsignedB")
    clamp = opt_prop_def(UnitAttr)


@op_definition
class DppOp(OptionsOp):
    """Each lane reads `source` from another. One that is masked off, or has none, keeps `old`."""

    name = "amdgpu.dpp"
    OPTIONS: ClassVar = {"row_mask": int, "bank_mask": int, "bound_ctrl": bool}
    T: ClassVar = VarConstraint("T", AnyAttr())
    old = operand_def(T)
    source = operand_def(T)
    kind = prop_def(DppKind)
    argument = opt_prop_def(prop_name="permArgument")
    row_mask = opt_prop_def(IntegerAttr)
    bank_mask = opt_prop_def(IntegerAttr)
    bound_ctrl = opt_prop_def(IntegerAttr)
    result = result_def(T)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = [parser.parse_unresolved_operand() for _ in range(2)]
        named: dict[str, Attribute] = {"kind": DppKind.parse_bare(parser)}
        if parser.parse_optional_punctuation("("):
            named["permArgument"] = parser.parse_attribute()
            parser.parse_punctuation(")")
        named |= cls.parse_options(parser)
        type = parse_colon_type(parser)
        return cls.assemble(parser.resolve_operands(names, [type] * 2, parser.pos), named, [type])

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.old, " ", self.source, " ", self.kind.data)
        if self.argument is not None:
            write(printer, "(", self.argument, ")")
        self.print_options(printer)
        write(printer, " : ", self.result.type)


class NumberedShuffleOp(OptionsOp):
    """`%source 1 2 : type`, where `NUMBERS` names the numbers."""

    NUMBERS: ClassVar[tuple[str, ...]]
    T: ClassVar = VarConstraint("T", AnyAttr())
    source = operand_def(T)
    result = result_def(T)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_unresolved_operand()
        named = {key: parse_i32(parser) for key in cls.NUMBERS} | cls.parse_options(parser)
        type = parse_colon_type(parser)
        return cls.assemble([parser.resolve_operand(name, type)], named, [type])

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.source, *(f" {self.number(key)}" for key in self.NUMBERS))
        self.print_options(printer)
        write(printer, " : ", self.result.type)


@op_definition
class SwizzleOp(NumberedShuffleOp):
    """Within each 32 lanes, lane `i` reads lane `((i & and_mask) | or_mask) ^ xor_mask`."""

    name = "amdgpu.swizzle_bitmode"
    NUMBERS: ClassVar = ("and_mask", "or_mask", "xor_mask")
    and_mask = prop_def(IntegerAttr.constr(i32))
    or_mask = prop_def(IntegerAttr.constr(i32))
    xor_mask = prop_def(IntegerAttr.constr(i32))


@op_definition
class SwapRowsOp(NumberedShuffleOp):
    """Even and odd rows of `row_length` lanes swap their values."""

    name = "amdgpu.permlane_swap"
    NUMBERS: ClassVar = ("row_length",)
    OPTIONS: ClassVar = {"fetch_inactive": bool, "bound_ctrl": bool}
    row_length = prop_def(IntegerAttr.constr(i32))
    fetch_inactive = opt_prop_def(IntegerAttr)
    bound_ctrl = opt_prop_def(IntegerAttr)


@op_definition
class GatherToSharedOp(OptionsOp):
    """Each lane copies one `transferType`. They land in the lanes' order, from the target's indices."""

    name = "amdgpu.gather_to_lds"
    source = operand_def(MemRefType[Attribute])
    source_indices = var_operand_def(IndexType)
    target = operand_def(MemRefType[Attribute])
    target_indices = var_operand_def(IndexType)
    moved = prop_def(prop_name="transferType")
    is_async = opt_prop_def(UnitAttr, prop_name="async")
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "(`async` $async^)? $source `[` $source_indices `]` `,` $target `[` $target_indices `]` "
        "attr-dict `:` $transferType `,` type($source) `,` type($target)"
    )


@op_definition
class TransposeLoadOp(OptionsOp):
    """What each 16 lanes load, taken in order, is a matrix of 16 columns. Each lane gets one."""

    name = "amdgpu.transpose_load"
    memref = operand_def(MemRefType[Attribute])
    indices = var_operand_def(IndexType)
    result = result_def()
    assembly_format = "$memref `[` $indices `]` attr-dict `:` type($memref) `->` type($result)"


@op_definition
class ScheduleBarrierOp(HintOp):
    name = "amdgpu.sched_barrier"
    allowed = prop_def(ScheduleMask, prop_name="opts")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        allowed = setting(parser, "allow", lambda: ScheduleMask.parse_bare(parser))
        return cls.assemble([], {"opts": allowed} | cls.parse_options(parser))

    def print(self, printer: Printer) -> None:
        write(printer, " allow = ", self.allowed.data)
        self.print_options(printer)


@op_definition
class CounterWaitOp(HintOp):
    name = "amdgpu.memory_counter_wait"
    OPTIONS: ClassVar = dict.fromkeys(("load", "store", "ds", "exp", "tensor"), int)
    load = opt_prop_def(IntegerAttr)
    store = opt_prop_def(IntegerAttr)
    ds = opt_prop_def(IntegerAttr)
    exp = opt_prop_def(IntegerAttr)
    tensor = opt_prop_def(IntegerAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.assemble([], cls.parse_options(parser))

    def print(self, printer: Printer) -> None:
        self.print_options(printer)


OPS = (
    MfmaOp,
    SparseMfmaOp,
    GatherToSharedOp,
    TransposeLoadOp,
    WmmaOp,
    DppOp,
    SwizzleOp,
    SwapRowsOp,
    ScheduleBarrierOp,
    CounterWaitOp,
    define(BarrierOp, "amdgpu.lds_barrier"),
)
ATTRIBUTES = (DppKind,)
