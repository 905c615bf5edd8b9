"""Cooperative matrices, as the `gpu.subgroup_mma_*` ops."""

from collections.abc import Sequence

from xdsl.dialects.builtin import IntegerType, Signedness, UnitAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.utils.hints import isa

from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.matrix import gpu
from hal_explore.dialects.shapes import element_of
from hal_explore.dialects.spirv.instructions import Instruction
from hal_explore.dialects.spirv.types import MatrixType
from hal_explore.dialects.syntax import index_attr
from hal_explore.passes.from_spirv.memory import Memories
from hal_explore.passes.from_spirv.pointers import Pointer, size_of
from hal_explore.passes.from_spirv.values import UnsupportedError, plain_type

_ELEMENTWISE = {
    **{f"F{name}": f"{name.lower()}f" for name in ("Add", "Sub", "Mul", "Div", "Negate")},
    **{f"I{name}": f"{name.lower()}i" for name in ("Add", "Sub", "Mul")},
    "SDiv": "divs",
    "UDiv": "divu",
    "SNegate": "negates",
    "MatrixTimesScalar": "mulf",
}


def has_matrices(op: Instruction) -> bool:
    return any(isinstance(value.type, MatrixType) for value in (*op.results, *op.operands))


def _options(op: Instruction) -> list[str]:
    return [name for format in op.formats or () for name in format.data.split("|")]


def _layout(
    b: Builder, memories: Memories, op: Instruction, pointer: Pointer, stride: Term
) -> tuple[list[SSAValue], dict[str, Attribute]]:
    """The memref and index of a load or store, and its properties. The stride counts pointees."""
    memref, index = memories.place(pointer, element_of(plain_type(pointer.pointee)))
    if (pointees := b.ranges.exact(stride.value)) is None:
        raise UnsupportedError("with a stride that is not constant")
    distance = pointees * size_of(pointer.pointee) // size_of(element_of(memref.type))
    properties: dict[str, Attribute] = {"leadDimension": index_attr(distance)}
    if "ColumnMajor" in _options(op):
        properties["transpose"] = UnitAttr()
    elif "RowMajor" not in _options(op):
        raise UnsupportedError("in this layout")
    return [memref, b.value(index)], properties


def load_matrix(
    b: Builder, memories: Memories, op: Instruction, pointer: Pointer, stride: Term
) -> Term:
    operands, properties = _layout(b, memories, op, pointer, stride)
    types = [plain_type(op.results[0].type)]
    made = gpu.LoadMatrixOp.create(operands=operands, properties=properties, result_types=types)
    return b.term(b.insert(made).matrix)


def store_matrix(
    b: Builder, memories: Memories, op: Instruction, pointer: Pointer, matrix: Term, stride: Term
) -> None:
    operands, properties = _layout(b, memories, op, pointer, stride)
    b.insert(gpu.StoreMatrixOp.create(operands=[matrix.value, *operands], properties=properties))


def compute_matrix(b: Builder, op: Instruction, operands: Sequence[Term]) -> Term:
    name, type = op.name.removeprefix("spirv."), plain_type(op.results[0].type)
    if name == "CompositeConstruct" and len(operands) == 1:
        return b.op(gpu.ConstantMatrixOp.name, *operands, type=type)
    if name == "KHR.CooperativeMatrixMulAdd":
        _require_plain_product(op)
        return b.op(gpu.ComputeOp.name, *operands, type=type)
    if name == "MatrixTimesScalar":
        operands = operands[0], b.op(gpu.ConstantMatrixOp.name, operands[-1], type=type)
    if name == "FConvert":
        source, target = (_element(value.type) for value in (op.operands[0], op.results[0]))
        kind = "extf" if size_of(target) > size_of(source) else "truncf"
    elif (kind := _ELEMENTWISE.get(name)) is None:
        raise UnsupportedError("on matrices")
    return b.op(gpu.ElementwiseOp.name, *operands, type=type, opType=gpu.ElementwiseKind(kind))


def _element(type: Attribute) -> Attribute:
    if not isinstance(type, MatrixType):
        raise UnsupportedError(f"on {type}, which is no matrix")
    return type.data.element


def _require_plain_product(op: Instruction) -> None:
    """Here the op's options say whether a factor is signed, and in `gpu` its type does."""
    options = _options(op)
    if "AccSat" in options:
        raise UnsupportedError("with a sum that saturates")
    total = _element(op.results[0].type)
    for letter, factor in zip("AB", op.operands, strict=False):
        element = _element(factor.type)
        if isa(element, IntegerType) and size_of(element) < size_of(total):
            is_signed = element.signedness.data is not Signedness.UNSIGNED
            if is_signed != (f"{letter}Signed" in options):
                raise UnsupportedError(
                    f"on {element} {'without' if is_signed else 'with'} {letter}Signed"
                )
