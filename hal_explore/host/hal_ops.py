"""The host ops that are not one call into the runtime."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Attribute, Operation

from hal_explore.abi.encoding import Encoding
from hal_explore.abi.lifetimes import pack_slices
from hal_explore.abi.memory import MemoryAccess
from hal_explore.dialects import util, vm
from hal_explore.dialects.dense import float_array
from hal_explore.dialects.hal import allocator, buffer, buffer_view
from hal_explore.dialects.hal.folding import CONSTANT_MEMORY, CONSTANT_USAGE, WHOLE_BUFFER
from hal_explore.dialects.hal.host_op import BUFFER
from hal_explore.dialects.opaque import cannot_run, is_opaque
from hal_explore.dialects.shapes import is_tensor, shape_of
from hal_explore.dialects.slices import merge
from hal_explore.host import imports, scalars
from hal_explore.host.constants import constant_bytes
from hal_explore.host.operands import Read
from hal_explore.runtime.buffer import Allocator, Buffer, View

_DENSE = Encoding.DENSE_ROW_MAJOR

_WRONG_STAGE = (
    "a model runs from iree-compile --compile-to=executable-sources, or hx.iree.sources(text)"
)


def evaluate(op: Operation, read: Read) -> Sequence[Any]:
    match op:
        case arith.ConstantOp(value=IntegerAttr() as number) | vm.ConstOp(number=number):
            return [scalars.scalar(number.value.data, op.result.type)]
        case arith.ConstantOp(value=FloatAttr() as number):
            return [float_array(number.value.data, number.type)[()]]
        case arith.ConstantOp() | util.DynamicShapeConstantOp() if is_tensor(op.result.type):
            return [_constant_view(op, op.value)]
        case allocator.ConstantOp() if op.value is not None:
            view = _constant_view(op, op.value)
            return [view.buffer if op.made[0].type == BUFFER else view]
        case util.BytesOp():
            return [_bytes(op, op.value)]
        case buffer_view.ElementTypeOp():
            return [op.code]
        case buffer_view.EncodingTypeOp():
            return [_DENSE.value]
        case allocator.FlagsOp():
            return [op.names.data.bits]
        case buffer_view.DimsOp():
            return [imports.dim(read(op.buffer_view), axis) for axis in range(len(op.results))]
        case buffer_view.TensorCastOp():
            return [_cast(op, read)]
        case allocator.ComputeOp():
            return _compute(op, read)
        case allocator.PackOp():
            total, offsets = pack_slices(op.lifetimes, [*map(read, op.sizes)])
            return [total, *(each + (read(op.offset) if op.offset else 0) for each in offsets)]
        case buffer.LoadOp():
            data = imports.read(read(op.buffer), read(op.offset), scalars.size_of(op.result.type))
            return [scalars.from_bytes(data, op.result.type)]
        case buffer.StoreOp():
            imports.write(
                read(op.buffer), read(op.offset), scalars.to_bytes(read(op.value), op.value.type)
            )
            return ()
        case _ if op.name == "tensor.dim":
            return [imports.dim(*map(read, op.operands))]
        case _ if op.name.startswith(("arith.", "math.")) and op.operands and not is_opaque(op):
            return [scalars.arithmetic(op, [*map(read, op.operands)])]
        case _:
            raise cannot_run(op, "in a host function", _WRONG_STAGE)


def _bytes(op: Operation, value: Attribute) -> Buffer:
    return Allocator().wrap(constant_bytes(op, value), access=MemoryAccess.READ)


def _constant_view(op: Any, value: Any) -> View:
    data = imports.wrap_bytes(
        Allocator(), CONSTANT_MEMORY.bits, CONSTANT_USAGE.bits, _bytes(op, value), 0, WHOLE_BUFFER
    )
    return imports.create_view(
        data, buffer_view.element_code(op, value.type), _DENSE, shape_of(value.type)
    )


def _cast(op: buffer_view.TensorCastOp, read: Read) -> Buffer | View:
    data = read(op.source)
    if isinstance(data, View):
        data.type.require_dense("tensor")
        data = data.buffer
    if op.result.type == BUFFER:
        return data
    shape = [
        each if isinstance(each, int) else read(each)
        for each in merge(shape_of(op.tensor), op.dims)
    ]
    return imports.create_view(data, buffer_view.element_code(op, op.tensor), _DENSE, shape)


def _compute(op: allocator.ComputeOp, read: Read) -> Sequence[int]:
    type = imports.view_type([*map(read, op.shape)], read(op.element_type), read(op.encoding_type))
    if isinstance(op, allocator.ComputeRangeOp):
        return type.range(tuple(map(read, op.indices)), tuple(map(read, op.lengths)))
    return [
        type.offset(tuple(map(read, op.indices)))
        if isinstance(op, allocator.ComputeOffsetOp)
        else type.byte_length
    ]
