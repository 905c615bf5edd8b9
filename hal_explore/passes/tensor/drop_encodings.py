from dataclasses import dataclass

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute

from hal_explore.dialects.builder import Builder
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
        if any(encoding_of(result.type) for op in ops_in(function) for result in op.results):
            retype(function, _plain)


def _plain(type: Attribute) -> Attribute:
    return TensorType(element_of(type), shape_of(type)) if encoding_of(type) else type
