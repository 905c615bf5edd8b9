"""What compiling and launching an export needs on any device."""

import math
from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from hal_explore.abi.encoding import bytes_for
from hal_explore.dialects.hal.executable import (
    ExportOp,
    Function,
    SourceOp,
    VariantOp,
    is_entry_point,
)
from hal_explore.dialects.hal.interface import called_by
from hal_explore.dialects.launch_config import completed
from hal_explore.dialects.opaque import is_opaque, name_of
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.ranges import Ranges, most_trips
from hal_explore.dialects.shapes import shape_of, stored_bits
from hal_explore.dialects.slices import merge
from hal_explore.dialects.threads import ThreadsOp
from hal_explore.dialects.upstream import memref
from hal_explore.passes.bounds import MAX_ELEMENTS

RUN_FROM_SOURCE = (
    "run it from IR that still has its subspans, such as --compile-to=executable-sources"
)


def tile_count(function: Function, ranges: Ranges) -> int:
    """Of a kernel that we scheduled, whose outermost loops go over its tiles."""
    forks = (op for op in function.body.ops if isinstance(op, ThreadsOp))
    outermost = (op for owner in (function, *forks) for op in owner.body.ops)
    loops = (op for op in outermost if isinstance(op, scf.ForOp))
    return max((1, *(ranges[loop.ub].high for loop in loops)))


def may_run(op: Operation, ranges: Ranges) -> bool:
    """Whether each loop around an op may have a trip. Inside one that has none, ranges mean nothing."""
    around = op.parent_op()
    while around is not None:
        if isinstance(around, scf.ForOp) and not most_trips(around, ranges):
            return False
        around = around.parent_op()
    return True


def most_bytes(allocation: Operation, sizes: Sequence[SSAValue], ranges: Ranges) -> int:
    if not may_run(allocation, ranges):
        return 0
    type = allocation.results[0].type
    elements = math.prod(max(ranges[extent].high, 0) for extent in merge(shape_of(type), sizes))
    if elements > MAX_ELEMENTS:
        raise error_at(
            allocation,
            "this allocation is too large, or nothing known before the launch bounds its size",
        )
    return bytes_for(elements, stored_bits(type) or 0)


def kernel_function(export: ExportOp) -> Function:
    """The function that an export names, or the reason that there is none to run."""
    function, name = export.function, export.sym_name.data
    if function is not None and function.body.blocks and not is_entry_point(function):
        return function
    inner = export.inner_module
    lowered = (
        function
        if function and function.body.blocks
        else next(filter(is_opaque, inner.ops if inner else ()), None)
    )
    if lowered is None:
        raise error_at(export, f"@{name} cannot run: its variant has no function of that name")
    raise error_at(
        lowered,
        f"@{name} cannot run: it has been lowered past the HAL's interface ('{name_of(lowered)}')",
        RUN_FROM_SOURCE,
    )


def isolate(export: ExportOp) -> ModuleOp:
    """A copy of an export and of what its function needs, in a module of their own."""
    function = kernel_function(export)
    needed = called_by(function)
    assert function.parent is not None
    inner = ModuleOp(
        [
            op.clone()
            for op in function.parent.ops
            if op in needed or isinstance(op, memref.GlobalOp)
        ]
    )
    variant = export.parent_op()
    if isinstance(variant, VariantOp):
        holder = variant.clone_without_regions()
    else:
        holder = SourceOp.create(properties={"sym_name": export.sym_name}, regions=[Region()])
    holder.body.add_block(Block([completed(export), inner]))
    module = ModuleOp([holder])
    module.location = export.location
    return module
