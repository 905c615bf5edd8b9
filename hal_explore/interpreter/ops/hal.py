"""The `hal` ops on buffers, views, allocators and devices."""

from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import SSAValue

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.abi.encoding import Encoding
from hal_explore.abi.lifetimes import pack_slices
from hal_explore.dialects import util
from hal_explore.dialects.hal import allocator, buffer, buffer_view, executable
from hal_explore.dialects.hal.host_op import BUFFER, Argument, ImportOp
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import shape_of
from hal_explore.dialects.slices import merge
from hal_explore.errors import Error
from hal_explore.interpreter import imports, scalars
from hal_explore.interpreter.commands import Span
from hal_explore.interpreter.constants import constant_view
from hal_explore.interpreter.core import Exit, Frame, Results, runs
from hal_explore.interpreter.submissions import Observer
from hal_explore.interpreter.values import HostValue, boolean
from hal_explore.runtime.buffer import View

_TARGET_QUERIES = ("hal.device.id", "hal.executable.format")


def call_runtime(frame: Frame, op: ImportOp) -> Results:
    """The result of the op's runtime function, if it has one."""

    def evaluate(argument: Argument) -> HostValue | list[HostValue]:
        if isinstance(argument, int | str):
            return argument
        return frame[argument] if isinstance(argument, SSAValue) else frame.values(argument)

    if any(frame[operand] is None for operand in op.operands):
        raise Error("an operand is null")
    arguments = {name: evaluate(argument) for name, argument in op.arguments().items()}
    result = imports.IMPORTS[op.import_name](**arguments)
    return [result] if op.results else []


@runs(ImportOp)
def run_import(frame: Frame, op: ImportOp) -> Results:
    return call_runtime(frame, op)


@runs(buffer_view.AssertOp, buffer_view.DimOp, buffer.GetDeviceOp, shapes_only=True)
def run_shape_import(frame: Frame, op: ImportOp) -> Results:
    return call_runtime(frame, op)


@runs(allocator.ImportBytesOp)
def run_import_bytes(frame: Frame, op: allocator.ImportBytesOp) -> Results:
    return [boolean(True), *call_runtime(frame, op)]


@runs(allocator.ConstantOp)
def run_constant(frame: Frame, op: allocator.ConstantOp) -> Results:
    if op.value is None:
        raise cannot_run(op, "in a host function")
    view = constant_view(op, op.value)
    return [view.buffer if op.made[0].type == BUFFER else view]


@runs(allocator.FlagsOp)
def run_flags(frame: Frame, op: allocator.FlagsOp) -> Results:
    return [op.names.data.bits]


@runs(allocator.ComputeOp)
def run_compute(frame: Frame, op: allocator.ComputeOp) -> Results:
    type = imports.view_type(
        frame.integers(op.shape), frame.integer(op.element_type), frame.integer(op.encoding_type)
    )
    if isinstance(op, allocator.ComputeRangeOp):
        return type.range(tuple(frame.integers(op.indices)), tuple(frame.integers(op.lengths)))
    if isinstance(op, allocator.ComputeOffsetOp):
        return [type.offset(tuple(frame.integers(op.indices)))]
    return [type.byte_length]


@runs(allocator.PackOp)
def run_pack(frame: Frame, op: allocator.PackOp) -> Results:
    total, offsets = pack_slices(op.lifetimes, frame.integers(op.sizes))
    base = frame.integer(op.offset) if op.offset else 0
    return [total, *(base + offset for offset in offsets)]


@runs(buffer.LoadOp)
def run_load(frame: Frame, op: buffer.LoadOp) -> Results:
    if isinstance(queue := frame.program.queue, Observer):
        queue.require_values(frame.buffer(op.buffer))
    return [imports.load_scalar(frame.buffer(op.buffer), frame.integer(op.offset), op.result.type)]


@runs(buffer.StoreOp)
def run_store(frame: Frame, op: buffer.StoreOp) -> Results:
    data = scalars.to_bytes(frame.scalar(op.value), op.value.type)
    imports.write(frame.buffer(op.buffer), frame.integer(op.offset), data)
    if isinstance(queue := frame.program.queue, Observer):
        queue.note_store(Span(frame.buffer(op.buffer), frame.integer(op.offset), len(data)))
    return ()


@runs(buffer_view.ElementTypeOp, shapes_only=True)
def run_element_type(frame: Frame, op: buffer_view.ElementTypeOp) -> Results:
    return [op.code]


@runs(buffer_view.EncodingTypeOp, shapes_only=True)
def run_encoding_type(frame: Frame, op: buffer_view.EncodingTypeOp) -> Results:
    return [Encoding.DENSE_ROW_MAJOR.value]


@runs(buffer_view.DimsOp, shapes_only=True)
def run_dims(frame: Frame, op: buffer_view.DimsOp) -> Results:
    return [imports.dim(frame.view(op.buffer_view), axis) for axis in range(len(op.results))]


@runs(buffer_view.TensorCastOp)
def run_tensor_cast(frame: Frame, op: buffer_view.TensorCastOp) -> Results:
    if isinstance(source := frame[op.source], View):
        source.type.require_dense("tensor")
        data = source.buffer
    else:
        data = frame.buffer(op.source)
    if op.result.type == BUFFER:
        return [data]
    extents = merge(shape_of(op.tensor), op.dims)
    shape = [extent if isinstance(extent, int) else frame.integer(extent) for extent in extents]
    element = buffer_view.element_code(op, op.tensor)
    return [imports.create_view(data, element, Encoding.DENSE_ROW_MAJOR, shape)]


@runs(executable.DeviceQueryOp)
def run_device_query(frame: Frame, op: executable.DeviceQueryOp) -> Results:
    if not isinstance(device := frame[op.device], DeviceInfo):
        # Initializers choose among the targets that were compiled for. We follow the first.
        if isinstance(frame.function, util.InitializerOp) and op.category.data in _TARGET_QUERIES:
            return [boolean(True), scalars.scalar(1, op.value.type)]
        raise cannot_run(op, "in a host function")
    answer = device.query(op.category.data, op.key.data)
    if answer is not None:
        return [boolean(True), scalars.scalar(answer, op.value.type)]
    default = op.default_value
    number = default.value.data if isinstance(default, IntegerAttr | FloatAttr) else 0
    return [boolean(False), scalars.scalar(number, op.value.type)]


@runs(executable.ReturnOp)
def run_return(frame: Frame, op: executable.ReturnOp) -> Exit:
    return Exit(frame.values(op.operands))
