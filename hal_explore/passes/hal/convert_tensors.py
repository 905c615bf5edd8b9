from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.ir import Attribute, Operation, SSAValue, TypedAttribute
from xdsl.passes import ModulePass

from hal_explore.dialects import util
from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal import allocator, buffer, buffer_view
from hal_explore.dialects.hal.attributes import DeviceType
from hal_explore.dialects.hal.flags import FlagsAttr
from hal_explore.dialects.hal.host_op import ALLOCATOR, BUFFER, BUFFER_VIEW
from hal_explore.dialects.hal_folding import (
    CONSTANT_MEMORY,
    CONSTANT_USAGE,
    dense_view,
    require_dense,
)
from hal_explore.dialects.opaque import name_of
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.ranges import PASS_THROUGH
from hal_explore.dialects.shapes import is_tensor, shape_of
from hal_explore.dialects.slices import merge
from hal_explore.dialects.syntax import INDEX, index_attr
from hal_explore.passes.base import host_functions_in
from hal_explore.passes.editing import ops_in, replace, retype

_MOVES_VALUES = ("func.", "scf.", "cf.", "util.return", "arith.select")


@dataclass(frozen=True)
class ConvertTensors(ModulePass):
    """Each tensor in a host function is a buffer view, with an element type and an encoding."""

    name = "hal-convert-tensors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions_in(op):
            users = [
                user
                for user in ops_in(function)
                if any(is_tensor(v.type) for v in (*user.operands, *user.results))
            ]
            # Last first, so that each op still sees its operands as tensors.
            for user in reversed(users):
                _convert(Builder(function.body.blocks[0]).before(user), user)
            retype(function, lambda type: BUFFER_VIEW if is_tensor(type) else type)


def _convert(b: Builder, op: Operation) -> None:
    results: Sequence[SSAValue]
    match op:
        case buffer_view.TensorCastOp():
            results = [_cast(b, op)]
        case arith.ConstantOp():
            results = [_constant(b, op, op.value)]
        case util.DynamicShapeConstantOp():
            hidden = util.DoNotOptimizeOp.create(
                operands=[_constant(b, op, op.value)], result_types=[BUFFER_VIEW]
            )
            results = b.insert(hidden).results
        case stock_tensor.DimOp() if (axis := b.ranges.exact(op.index)) is not None:
            results = [
                b.op(buffer_view.DimOp.name, op.source, type=INDEX, index=index_attr(axis)).value
            ]
        case _ if op.name.startswith(_MOVES_VALUES) or isinstance(op, PASS_THROUGH):
            return
        case _:
            raise error_at(op, f"'{name_of(op)}' computes on tensors, which only a dispatch can do")
    replace(op, results)


def _constant(
    b: Builder, op: arith.ConstantOp | util.DynamicShapeConstantOp, value: Attribute
) -> SSAValue:
    type = cast(TypedAttribute, value).get_type()
    device = b.op(buffer.SharedDeviceOp.name, type=DeviceType())
    owner = b.op(buffer.DeviceAllocatorOp.name, device, type=ALLOCATOR).value
    data = allocator.ConstantOp.build(
        operands=[owner, [], None, None, None, None],
        properties={
            "type_names": FlagsAttr(CONSTANT_MEMORY),
            "usage_names": FlagsAttr(CONSTANT_USAGE),
            "value": value,
        },
        result_types=[[BUFFER]],
    )
    return dense_view(b, b.insert(data).made[0], shape_of(type), buffer_view.element_code(op, type))


def _cast(b: Builder, op: buffer_view.TensorCastOp) -> SSAValue:
    data = op.source
    tensor = op.tensor
    from_tensor = is_tensor(op.source.type)
    if from_tensor or data.type == BUFFER_VIEW:
        if not from_tensor:
            require_dense(b, b.op("hal.buffer_view.encoding_type", data, type=i32).value)
        data = b.op("hal.buffer_view.buffer", data, type=BUFFER).value
    if op.result.type == BUFFER:
        return data
    return dense_view(
        b, data, merge(shape_of(tensor), op.dims), buffer_view.element_code(op, tensor)
    )
