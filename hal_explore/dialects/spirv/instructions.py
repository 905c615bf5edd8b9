"""The ops that are one SPIR-V instruction on values. They differ in how their types are written."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import ClassVar, Self

from xdsl.dialects.builtin import ArrayAttr, FunctionType, IntegerAttr, StringAttr, i1, i32
from xdsl.ir import Attribute
from xdsl.irdl import (
    IRDLOperation,
    opt_prop_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.shapes import element_of
from hal_explore.dialects.spirv.types import PointerType
from hal_explore.dialects.syntax import write
from hal_explore.dialects.upstream.arith import shaped_like


class Form(Enum):
    """How an instruction's types are written."""

    SAME = auto()
    """`: T`, for the operands and the result."""
    TEST = auto()
    """`: T`, for the operands of a boolean result."""
    EACH = auto()
    """`: A, B`, with a result like the first."""
    SELECT = auto()
    CAST = auto()
    ARROW = auto()
    """`: A -> R`, or `: A, B -> R`."""
    DOT = auto()
    """`: A -> R`, for two vectors and perhaps a sum so far."""
    FUNCTION = auto()
    ATOMIC = auto()
    """`: !spirv.ptr<T, ...>`."""
    EXTRACT = auto()
    INSERT = auto()
    BARRIER = auto()


@op_definition
class Instruction(IRDLOperation):
    name = "spirv.Nop"
    FORM: ClassVar[Form]
    ENUMS: ClassVar[Sequence[str]] = ()
    """The kinds of the `<Names>` that come before the operands."""

    inputs = var_operand_def()
    outputs = var_result_def()
    enums = opt_prop_def(ArrayAttr[StringAttr])
    literals = opt_prop_def(ArrayAttr[IntegerAttr])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def literals() -> list[Attribute] | None:
            return parser.parse_optional_comma_separated_list(
                parser.Delimiter.SQUARE, parser.parse_attribute
            )

        enums = [_parse_enum(parser) for _ in cls.ENUMS]
        properties: dict[str, Attribute] = {"enums": ArrayAttr(enums)} if enums else {}
        if cls.FORM is Form.BARRIER:
            return cls.create(properties=properties, attributes=parser.parse_optional_attr_dict())
        before = literals()
        names = (
            parser.parse_optional_undelimited_comma_separated_list(
                parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
            )
            or []
        )
        if given := before or literals():
            properties["literals"] = ArrayAttr(given)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types, result = _parse_types(parser, cls.FORM, len(names))
        operands = parser.resolve_operands(names, types, parser.pos)
        return cls.create(
            operands=operands, result_types=[result], properties=properties, attributes=attributes
        )

    def print(self, printer: Printer) -> None:
        form, types, results = self.FORM, self.operand_types, self.result_types
        enums = (", " if form is Form.BARRIER else " ").join(
            f"<{enum.data}>" for enum in self.enums or ()
        )
        literals = ("[", self.literals.data, "]") if self.literals else ()
        if enums:
            write(printer, f" {enums}")
        if form is Form.ARROW and literals:
            write(printer, " ", *literals, " ", self.operands)
        elif self.operands:
            write(printer, " ", self.operands, *literals)
        printer.print_op_attributes(self.attributes)
        match form:
            case Form.BARRIER:
                return
            case Form.SAME | Form.TEST | Form.ATOMIC | Form.EXTRACT:
                parts = ([*types, *results][0],)
            case Form.EACH | Form.SELECT:
                parts = (types[:2],)
            case Form.CAST:
                parts = types, " to ", results
            case Form.INSERT:
                parts = types[0], " into ", results
            case Form.ARROW | Form.DOT:
                parts = types[: 1 if form is Form.DOT else None], " -> ", results
            case Form.FUNCTION:
                parts = "(", types, ") -> ", results
        write(printer, " : ", *parts)


def _parse_enum(parser: Parser) -> StringAttr:
    with parser.in_angle_brackets():
        names = [parser.parse_identifier()]
        while parser.parse_optional_punctuation("|"):
            names.append(parser.parse_identifier())
    parser.parse_optional_punctuation(",")
    return StringAttr("|".join(names))


def _parse_types(parser: Parser, form: Form, count: int) -> tuple[Sequence[Attribute], Attribute]:
    types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    first = types[0]
    match form:
        case Form.SAME | Form.TEST:
            return types * count, first if form is Form.SAME else shaped_like(first, i1)
        case Form.EACH:
            return types, first
        case Form.SELECT:
            return [*types, types[-1]], types[-1]
        case Form.CAST | Form.INSERT | Form.ARROW:
            parser.parse_characters({Form.CAST: "to", Form.INSERT: "into"}.get(form, "->"))
            result = parser.parse_type()
            return [first, result] if form is Form.INSERT else types * (count // len(types)), result
        case Form.DOT:
            parser.parse_punctuation("->")
            return [first, first, result := parser.parse_type()][:count], result
        case Form.FUNCTION if isinstance(first, FunctionType) and len(first.outputs) == 1:
            return first.inputs.data, first.outputs.data[0]
        case Form.ATOMIC if isinstance(first, PointerType):
            return [first, *[first.data.pointee] * (count - 1)], first.data.pointee
        case Form.EXTRACT if element_of(first) != first:
            return types, element_of(first)
        case _:
            return parser.raise_error("these are not the types of this op")


def literal(number: int) -> ArrayAttr[IntegerAttr]:
    return ArrayAttr([IntegerAttr(number, i32)])


_RELATIONS = ("GreaterThan", "GreaterThanEqual", "LessThan", "LessThanEqual")
_GLSL = """Acos Asin Atan Ceil Cos Cosh Exp Exp2 FAbs FClamp FMax FMin FSign FindSMsb FindUMsb Floor Fma
    InverseSqrt Log Log2 NMax NMin Pow Round RoundEven SAbs SClamp SMax SMin SSign Sin Sinh Sqrt Tan Tanh Trunc
    UClamp UMax UMin"""
_PURE = {
    Form.SAME: (
        *"""IAdd ISub IMul SDiv UDiv SMod SRem UMod SNegate FAdd FSub FMul FDiv FMod FRem FNegate Not BitCount
        BitReverse BitwiseAnd BitwiseOr BitwiseXor LogicalAnd LogicalOr LogicalNot LogicalEqual
        LogicalNotEqual Undef""".split(),  # noqa: SIM905
        *(f"GL.{name}" for name in _GLSL.split()),
    ),
    Form.TEST: (
        *("IEqual", "INotEqual", "IsNan", "IsInf"),
        *(sign + relation for sign in "SU" for relation in _RELATIONS),
        *(
            order + relation
            for order in ("FOrd", "FUnord")
            for relation in ("Equal", "NotEqual", *_RELATIONS)
        ),
    ),
    Form.EACH: ("ShiftLeftLogical", "ShiftRightLogical", "ShiftRightArithmetic"),
    Form.SELECT: ("Select",),
    Form.CAST: (
        *("Bitcast", "FConvert", "SConvert", "UConvert"),
        *(
            f"Convert{conversion}"
            for conversion in ("FToS", "FToU", "SToF", "UToF", "UToPtr", "PtrToU")
        ),
    ),
    Form.ARROW: ("VectorShuffle",),
    Form.DOT: ("Dot", *(f"{sign}Dot{end}" for sign in ("S", "U", "SU") for end in ("", "AccSat"))),
    Form.FUNCTION: ("CompositeConstruct", "VectorTimesScalar"),
    Form.EXTRACT: ("CompositeExtract",),
    Form.INSERT: ("CompositeInsert",),
}
_ATOMICS = ("And", "Or", "Xor", "IAdd", "ISub", "SMax", "SMin", "UMax", "UMin", "Exchange")
_GROUP_SUMS = ("FAdd", "FMul", "FMax", "FMin", "IAdd", "IMul", "SMax", "SMin", "UMax", "UMin")
_WITH_EFFECTS = (
    ([f"Atomic{name}" for name in _ATOMICS], Form.ATOMIC, ("Scope", "MemorySemantics")),
    (["AtomicCompareExchange"], Form.ATOMIC, ("Scope", "MemorySemantics", "MemorySemantics")),
    (["ControlBarrier"], Form.BARRIER, ("Scope", "Scope", "MemorySemantics")),
    (["MemoryBarrier"], Form.BARRIER, ("Scope", "MemorySemantics")),
    (
        [f"GroupNonUniformShuffle{suffix}" for suffix in ("", "Xor", "Up", "Down")],
        Form.EACH,
        ("Scope",),
    ),
    ([f"GroupNonUniform{name}" for name in _GROUP_SUMS], Form.ARROW, ("Scope", "GroupOperation")),
)


_IS_PURE = traits_def(Pure())


def _instruction_class(name: str, **members: object) -> type[Instruction]:
    """One instruction's class. All share one IRDL definition, since one each would slow the import."""
    return type(name.replace(".", ""), (Instruction,), {"name": f"spirv.{name}", **members})


OPS = (
    *(
        _instruction_class(name, FORM=form, traits=_IS_PURE)
        for form, names in _PURE.items()
        for name in names
    ),
    *(
        _instruction_class(name, FORM=form, ENUMS=enums)
        for names, form, enums in _WITH_EFFECTS
        for name in names
    ),
)
