import math
from dataclasses import dataclass

from xdsl.dialects import memref as stock_memref
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, SSAValue

from hal_explore.abi.encoding import bytes_for
from hal_explore.abi.entry_point import ARGUMENTS, SCRATCH_ALIGNMENT
from hal_explore.dialects.builder import Builder, Extent
from hal_explore.dialects.hal.executable import Function, is_entry_point
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import element_of, shape_of, stored_bits
from hal_explore.dialects.upstream import memref
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import replace
from hal_explore.passes.extents import extents_of


@dataclass(frozen=True)
class UseScratch(KernelPass):
    """Each allocation is a view of the entry point's local memory, and lasts as long as its block."""

    name = "vmvx-use-scratch"

    def rewrite(self, function: Function, b: Builder) -> None:
        if is_entry_point(function):
            entry = function.body.blocks[0]
            _place(b, entry, entry.args[ARGUMENTS.index("local_memory")], 0)


def _place(b: Builder, block: Block, scratch: SSAValue, offset: Extent) -> None:
    for op in list(block.ops):
        if isinstance(op, memref.AllocOp):
            if not (bits := stored_bits(op.memref.type)):
                raise cannot_run(op, f"on elements of {element_of(op.memref.type)}")
            type = MemRefType(element_of(op.memref.type), shape_of(op.memref.type))
            size = bytes_for(math.prod(extents_of(b.before(op), op.memref)), bits)
            view = stock_memref.ViewOp.create(
                operands=[scratch, b.value(offset), *op.dynamic_sizes], result_types=[type]
            )
            b.insert(view)
            offset = (
                offset + (size + (SCRATCH_ALIGNMENT - 1)) // SCRATCH_ALIGNMENT * SCRATCH_ALIGNMENT
            )
            replace(op, view.results)
        for region in op.regions:
            for inner in region.blocks:
                _place(b, inner, scratch, offset)
