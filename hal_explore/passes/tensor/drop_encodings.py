from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseResourceAttr, TensorType
from xdsl.ir import Attribute

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.dense import is_dense
from hal_explore.dialects.encoding_attributes import encoding_of
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.shapes import element_of, shape_of
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in, retype


@dataclass(frozen=True)
class DropEncodings(KernelPass):
    """Only subspans have encodings: one says where elements lie in memory, and changes no value."""

    name = "kernel-drop-encodings"
    SWEEPS = False

    def rewrite(self, function: Function, b: Builder) -> None:
        encoded = [op for op in ops_in(function) if any(map(encoding_of, op.result_types))]
        if not encoded:
            return
        retype(function, _plain)
        for op in encoded:
            if isinstance(op, arith.ConstantOp):
                op.properties["value"] = _with_type(op.value, op.result.type)


def _with_type(constant: Attribute, type: Attribute) -> Attribute:
    if is_dense(constant):
        return constant.new([type, constant.data])
    if isinstance(constant, DenseResourceAttr):
        return constant.new([constant.resource_handle, type])
    return constant


def _plain(type: Attribute) -> Attribute:
    return TensorType(element_of(type), shape_of(type)) if encoding_of(type) else type
