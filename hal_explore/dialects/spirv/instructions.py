"""The ops that are one SPIR-V instruction on values. They differ in how their types are written."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import ClassVar, Self, cast

from xdsl.dialects.builtin import ArrayAttr, FunctionType, IntegerAttr, StringAttr, i1, i32
from xdsl.ir import Attribute
from xdsl.irdl import (
    IRDLOperation,
    opt_prop_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import Pure

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.shapes import element_of, is_vector
from hal_explore.dialects.spirv.types import AnyArrayType, MatrixType, PointerType, StructType
from hal_explore.dialects.syntax import optional_clause, write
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
    MULTIPLY_ADD = auto()
    """`: A, B -> C`, for three operands."""
    PAIR = auto()
    """`: !spirv.struct<(T, T)>`, for two operands of `T`."""
    REDUCE = auto()
    """`: vector<NxT>`, for a result of `T`."""
    STORE = auto()
    """`: A, B, C`, with no result."""
    FUNCTION = auto()
    ATOMIC = auto()
    """`: !spirv.ptr<T, ...>`."""
    EXTRACT = auto()
    INSERT = auto()
    EXTRACT_AT = auto()
    """`%vector[%index] : V, I`."""
    INSERT_AT = auto()
    """`%element, %vector[%index] : V, I`."""
    BARRIER = auto()


_INDEXED = (Form.EXTRACT_AT, Form.INSERT_AT)


@op_definition
class Instruction(IRDLOperation):
    name = "spirv.Nop"
    FORM: ClassVar[Form]
    ENUMS: ClassVar[Sequence[str]] = ()
    """The kinds of the `<Names>` that come before the operands."""

    inputs = var_operand_def()
    outputs = var_result_def()
    enums = opt_prop_def(ArrayAttr[StringAttr])
    formats = opt_prop_def(ArrayAttr[StringAttr])
    """The `<Names>` that come after the operands."""
    literals = opt_prop_def(ArrayAttr[IntegerAttr])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def literals() -> list[Attribute] | None:
            return parser.parse_optional_comma_separated_list(
                parser.Delimiter.SQUARE, parser.parse_attribute
            )

        enums = [_parse_leading_enum(parser) for _ in cls.ENUMS]
        properties: dict[str, Attribute] = {"enums": ArrayAttr(enums)} if enums else {}
        if cls.FORM is Form.BARRIER:
            return cls.create(properties=properties, attributes=parser.parse_optional_attr_dict())
        before = literals()
        names, formats = _parse_operands(parser, cls.FORM)
        if formats:
            properties["formats"] = ArrayAttr(formats)
        if given := before or literals():
            properties["literals"] = ArrayAttr(given)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        if cls.FORM is Form.STORE:
            types, results = _parse_type_list(parser), []
        else:
            types, result = _parse_types(parser, cls.FORM, len(names), given or ())
            results = [result]
        operands = parser.resolve_operands(names, types, parser.pos)
        return cls.create(
            operands=operands, result_types=results, properties=properties, attributes=attributes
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
        elif form in _INDEXED:
            write(printer, " ", self.operands[:-1][::-1], "[", self.operands[-1], "]")
        elif "GroupOperation" in self.ENUMS and len(self.operands) == 2:
            write(printer, " ", self.operands[0], " cluster_size(", self.operands[1], ")")
        elif self.operands:
            write(printer, " ", self.operands, *literals)
        write(printer, *(f", <{format.data}>" for format in self.formats or ()))
        printer.print_op_attributes(self.attributes)
        match form:
            case Form.BARRIER:
                return
            case Form.SAME | Form.TEST | Form.ATOMIC | Form.EXTRACT | Form.REDUCE:
                parts = ([*types, *results][0],)
            case Form.EACH | Form.STORE:
                parts = (types,)
            case Form.SELECT:
                parts = (types[:2],)
            case Form.EXTRACT_AT | Form.INSERT_AT:
                parts = ([types[0], types[-1]],)
            case Form.PAIR:
                parts = (results,)
            case Form.MULTIPLY_ADD:
                parts = types[:2], " -> ", results
            case Form.CAST:
                parts = types, " to ", results
            case Form.INSERT:
                parts = types[0], " into ", results
            case Form.ARROW | Form.DOT:
                parts = types[: 1 if form is Form.DOT else None], " -> ", results
            case Form.FUNCTION:
                parts = "(", types, ") -> ", results
        write(printer, " : ", *parts)


def _parse_operands(parser: Parser, form: Form) -> tuple[list[UnresolvedOperand], list[StringAttr]]:
    """The operands, and the `<Names>` that follow them."""
    names: list[UnresolvedOperand] = []
    formats: list[StringAttr] = []
    while name := parser.parse_optional_unresolved_operand():
        names.append(name)
        if not parser.parse_optional_punctuation(","):
            break
    else:
        if names:
            formats = parser.parse_comma_separated_list(
                parser.Delimiter.NONE, lambda: _parse_enum(parser)
            )
    if form in _INDEXED:
        names.reverse()  # The vector is the first operand, though it is written last.
        with parser.in_square_brackets():
            names.append(parser.parse_unresolved_operand())
    elif form is Form.ARROW and (
        cluster := optional_clause(parser, "cluster_size", parser.parse_unresolved_operand)
    ):
        names.append(cluster)
    return names, formats


def _parse_leading_enum(parser: Parser) -> StringAttr:
    enum = _parse_enum(parser)
    parser.parse_optional_punctuation(",")
    return enum


def _parse_enum(parser: Parser) -> StringAttr:
    with parser.in_angle_brackets():
        names = [parser.parse_identifier()]
        while parser.parse_optional_punctuation("|"):
            names.append(parser.parse_identifier())
    return StringAttr("|".join(names))


def _parse_type_list(parser: Parser) -> list[Attribute]:
    return [*parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)]


def _parse_types(
    parser: Parser, form: Form, count: int, literals: Sequence[Attribute]
) -> tuple[Sequence[Attribute], Attribute]:
    types = _parse_type_list(parser)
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
        case Form.MULTIPLY_ADD:
            parser.parse_punctuation("->")
            return [*types, result := parser.parse_type()], result
        case Form.PAIR if half := _part_at(first, [IntegerAttr(0, i32)]):
            return [half, half], first
        case Form.EXTRACT if part := _part_at(first, literals):
            return types, part
        case Form.EXTRACT_AT | Form.REDUCE if is_vector(first):
            return types, element_of(first)
        case Form.INSERT_AT if is_vector(first):
            return [first, element_of(first), *types[1:]], first
        case _:
            return parser.raise_error("these are not the types of this op")


def _part_at(type: Attribute, path: Sequence[Attribute]) -> Attribute | None:
    """The type of a composite's part, if it has that part."""
    for step in path:
        position = cast(IntegerAttr, step).value.data if isinstance(step, IntegerAttr) else -1
        if isinstance(type, StructType) and 0 <= position < len(members := type.data.members or ()):
            type = members[position].type
        elif isinstance(type, AnyArrayType | MatrixType):
            type = type.data.element
        elif is_vector(type):
            type = element_of(type)
        else:
            return None
    return type if path else None


def literal(number: int) -> ArrayAttr[IntegerAttr]:
    return ArrayAttr([IntegerAttr(number, i32)])


_RELATIONS = ("GreaterThan", "GreaterThanEqual", "LessThan", "LessThanEqual")
_GLSL = """Acos Acosh Asin Asinh Atan Atan2 Atanh Ceil Cos Cosh Exp Exp2 FAbs FClamp FMax FMin FSign FindILsb
    FindSMsb FindUMsb Floor Fma Fract InverseSqrt Log Log2 NClamp NMax NMin Pow Round RoundEven SAbs SClamp SMax
    SMin SSign Sin Sinh Sqrt Tan Tanh Trunc UClamp UMax UMin"""
_OPENCL = """acos acosh asin asinh atan atan2 atanh cbrt ceil clz copysign cos cosh ctz erf erfc exp exp2 expm1
    fabs fclamp floor fma fmax fmin fmod log log10 log1p log2 pow rint round rsqrt s_abs s_clamp s_max s_min sin
    sinh sqrt tan tanh trunc u_clamp u_max u_min"""
_PURE = {
    Form.SAME: (
        *"""IAdd ISub IMul SDiv UDiv SMod SRem UMod SNegate FAdd FSub FMul FDiv FMod FRem FNegate Not BitCount
        BitReverse BitwiseAnd BitwiseOr BitwiseXor LogicalAnd LogicalOr LogicalNot LogicalEqual
        LogicalNotEqual Undef""".split(),  # noqa: SIM905
        *(f"GL.{name}" for name in _GLSL.split()),
        *(f"CL.{name}" for name in _OPENCL.split()),
    ),
    Form.TEST: (
        *("IEqual", "INotEqual", "IsNan", "IsInf", "IsFinite", "IsNormal", "Ordered", "Unordered"),
        *(sign + relation for sign in "SU" for relation in _RELATIONS),
        *(
            order + relation
            for order in ("FOrd", "FUnord")
            for relation in ("Equal", "NotEqual", *_RELATIONS)
        ),
    ),
    Form.EACH: (
        "ShiftLeftLogical",
        "ShiftRightLogical",
        "ShiftRightArithmetic",
        "MatrixTimesScalar",
    ),
    Form.SELECT: ("Select",),
    Form.CAST: (
        *("Bitcast", "FConvert", "SConvert", "UConvert"),
        *(
            f"Convert{conversion}"
            for conversion in ("FToS", "FToU", "SToF", "UToF", "UToPtr", "PtrToU")
        ),
    ),
    Form.ARROW: ("VectorShuffle", "GL.PackHalf2x16", "GL.UnpackHalf2x16"),
    Form.PAIR: ("IAddCarry", "ISubBorrow", "SMulExtended", "UMulExtended"),
    Form.REDUCE: ("Any", "All"),
    Form.EXTRACT_AT: ("VectorExtractDynamic",),
    Form.INSERT_AT: ("VectorInsertDynamic",),
    Form.DOT: ("Dot", *(f"{sign}Dot{end}" for sign in ("S", "U", "SU") for end in ("", "AccSat"))),
    Form.FUNCTION: ("CompositeConstruct", "VectorTimesScalar"),
    Form.EXTRACT: ("CompositeExtract",),
    Form.INSERT: ("CompositeInsert",),
}
_ATOMICS = ("And", "Or", "Xor", "IAdd", "ISub", "SMax", "SMin", "UMax", "UMin", "Exchange")
_GROUP_SUMS = (
    *("FAdd", "FMul", "FMax", "FMin", "IAdd", "IMul", "SMax", "SMin", "UMax", "UMin"),
    *(kind + name for kind in ("Bitwise", "Logical") for name in ("And", "Or", "Xor")),
)
_WITH_EFFECTS = (
    ([f"Atomic{name}" for name in _ATOMICS], Form.ATOMIC, ("Scope", "MemorySemantics")),
    (["EXT.AtomicFAdd"], Form.ATOMIC, ("Scope", "MemorySemantics")),
    (["KHR.CooperativeMatrixLoad"], Form.ARROW, ()),
    (["KHR.CooperativeMatrixStore"], Form.STORE, ()),
    (["KHR.CooperativeMatrixMulAdd"], Form.MULTIPLY_ADD, ()),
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
