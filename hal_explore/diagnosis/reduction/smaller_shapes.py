"""A move that shrinks every dimension of one size, wherever it appears.

Dimensions that must agree have one size, so this keeps most programs valid with no rule for each op.
The few that follow from others, as a convolution's input does, are worked out from the ops.
"""

from collections.abc import Iterator, Mapping

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Operation
from xdsl.ir.affine import AffineDimExpr

from hal_explore.abi.tolerance import Values
from hal_explore.diagnosis.reduction.case import Case
from hal_explore.diagnosis.reduction.fewer_ops import Run
from hal_explore.dialects.dense import dense_array, dense_attr, is_dense
from hal_explore.dialects.shapes import element_of, is_tensor, shape_of
from hal_explore.dialects.slices import Slice, integer_array, integers_in
from hal_explore.dialects.upstream import linalg
from hal_explore.passes.editing import ops_in, retype

Sizes = Mapping[int, int]
"""From old sizes to new ones."""
_SHAPE_PROPERTIES = ("static_sizes", "static_output_shape")


def smaller_shapes(case: Case, run: Run) -> Iterator[Case]:
    ops = ops_in(case.function)
    types = {*case.body.arg_types, *(type for op in ops for type in op.result_types)}
    sizes = {size for type in types if is_tensor(type) for size in shape_of(type) if size > 1}
    for old in sorted(sizes, reverse=True):
        for new in sorted({1, 2, 4, 8, old // 4, old // 2} & set(range(1, old))):
            changes = {old: new}
            for op in reversed(ops):
                changes = {**_following(op, changes), **changes}
            yield _resized(case, changes)


def _following(op: Operation, sizes: Sizes) -> dict[int, int]:
    """The sizes of an op's operands that its loops or its slice settle, once those have shrunk."""
    found: dict[int, int] = {}
    if isinstance(op, linalg.GenericOp | linalg.NamedOp):
        axes = [
            (expr, size)
            for operand, map in zip(op.operands, op.maps, strict=True)
            for expr, size in zip(map.results, shape_of(operand.type), strict=True)
        ]
        loops = {expr.position: size for expr, size in axes if isinstance(expr, AffineDimExpr)}
        last = [sizes.get(size, size) - 1 for _, size in sorted(loops.items())]
        for expr, size in axes:
            has_shrunk = any(loops.get(loop) in sizes for loop in expr.used_dims())
            if has_shrunk and not isinstance(expr, AffineDimExpr):
                found[size] = expr.eval(last, []) + 1
    elif op.name == "tensor.extract_slice":
        for whole, offset, size, stride in zip(
            shape_of(op.operands[0].type), *Slice.of(op), strict=True
        ):
            if (
                isinstance(size, int)
                and isinstance(offset, int)
                and isinstance(stride, int)
                and size in sizes
            ):
                found[whole] = offset + sizes[size] * stride
    return {old: new for old, new in found.items() if 0 < new < old}


def _resized(case: Case, sizes: Sizes) -> Case:
    def convert(type: Attribute) -> Attribute:
        if not is_tensor(type):
            return type
        return TensorType(element_of(type), [sizes.get(size, size) for size in shape_of(type)])

    def cropped(array: Values) -> Values:
        return array[(..., *(slice(sizes.get(size, size)) for size in array.shape))].copy()

    def edit(twin: Case, inputs: list[Values]) -> None:
        retype(twin.function, convert)
        inputs[:] = map(cropped, inputs)
        for op in ops_in(twin.function):
            for key, value in op.properties.items():
                if key in _SHAPE_PROPERTIES:
                    op.properties[key] = integer_array(sizes.get(n, n) for n in integers_in(value))
                elif key == "value" and is_dense(value):
                    op.properties[key] = dense_attr(op.result_types[0], cropped(dense_array(value)))

    return case.edited(edit)
