import math
from dataclasses import dataclass

from xdsl.dialects import memref as stock_memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    FunctionType,
    MemRefType,
    StridedLayoutAttr,
    UnrealizedConversionCastOp,
    i8,
    i32,
)
from xdsl.ir import SSAValue

from hal_explore.abi.encoding import bytes_for
from hal_explore.abi.entry_point import ARGUMENTS
from hal_explore.dialects import util
from hal_explore.dialects.builder import Builder, Extent, Term, mixed
from hal_explore.dialects.hal.executable import Function, has_arguments_or_results, is_entry_point
from hal_explore.dialects.hal.interface import ConstantLoadOp, SubspanOp, WorkgroupOp
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import integer_bits, is_memref, stored_bits
from hal_explore.dialects.slices import Slice, dynamic_of, segmented, static_of
from hal_explore.dialects.syntax import INDEX
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in, replace
from hal_explore.passes.extents import load, row_major_strides
from hal_explore.passes.scalar.inline_calls import inline_interface_users

BYTES = MemRefType(i8, [DYNAMIC_INDEX])
_TYPES = (BYTES, MemRefType(i32, [DYNAMIC_INDEX]), util.ListType(BYTES), *[INDEX] * 9)


@dataclass(frozen=True)
class ToVmvx(KernelPass):
    """Each kernel takes the entry point's 12 arguments, and uses them in place of the interface."""

    name = "hal-to-vmvx"
    SWEEPS = False

    def rewrite(self, function: Function, b: Builder) -> None:
        if is_entry_point(function):
            return
        if has_arguments_or_results(function):
            raise error_at(
                function, "a function that uses the interface must have no arguments or results"
            )
        inline_interface_users(function)
        arguments: dict[str, SSAValue] = {}
        for name, type in zip(ARGUMENTS, _TYPES, strict=True):
            arguments[name] = function.body.blocks[0].insert_arg(type, len(arguments))
            arguments[name].name_hint = name
        function.function_type = FunctionType.from_lists(_TYPES, ())
        for op in ops_in(function):
            if isinstance(op, WorkgroupOp):
                replace(op, [arguments[op.argument_name]])
            elif isinstance(op, ConstantLoadOp):
                replace(op, [_constant(b.before(op), op, arguments["constants"])])
            elif isinstance(op, SubspanOp):
                replace(op, [_subspan(b.before(op), op, arguments["bindings"])])


def _constant(b: Builder, op: ConstantLoadOp, constants: SSAValue) -> Term:
    word = load(b, constants, [op.index])
    type = op.runnable_type
    if integer_bits(type):
        return b.convert(word, type, unsigned=type == INDEX)
    return b.cast("bitcast", word, type)


def _subspan(b: Builder, op: SubspanOp, bindings: SSAValue) -> SSAValue:
    index = op.required_layout().layout.flat_index(*op.slot)
    data = b.op(util.ListGetOp.name, bindings, b.value(index), type=BYTES).value
    offset = b.extent(op.byte_offset or 0)
    extents = b.extents(op.extents)
    if offset != 0 or op.dynamic_dims:
        if op.shaped is None or not (bits := stored_bits(op.shaped)):
            raise error_at(op, f"the size in bytes of {op.result.type} is unknown")
        data = _byte_range(b, data, offset, bytes_for(math.prod(extents), bits))
    dims = () if is_memref(op.result.type) else op.dynamic_dims
    result = b.insert(UnrealizedConversionCastOp.get([data, *dims], [op.result.type])).results[0]
    if dims or not op.dynamic_dims:
        return result
    # The cast cannot say what the dynamic dimensions are.
    slice = Slice([0], op.extents, mixed(row_major_strides(extents)))
    return b.insert(
        segmented(
            stock_memref.ReinterpretCastOp,
            operands=[result, *slice.operands],
            properties=slice.properties,
            result_types=[result.type],
        )
    ).result


def _byte_range(b: Builder, data: SSAValue, offset: Extent, length: Extent) -> SSAValue:
    slice = Slice(mixed([offset]), mixed([length]), [1])
    layout = StridedLayoutAttr(
        [1], None if dynamic_of(slice.offsets) else static_of(slice.offsets)[0]
    )
    type = MemRefType(i8, static_of(slice.sizes), layout)
    subview = segmented(
        stock_memref.SubviewOp,
        operands=[data, *slice.operands],
        properties=slice.properties,
        result_types=[type],
    )
    return b.insert(subview).result
