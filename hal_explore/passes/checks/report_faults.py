"""For a checked run: turns the guards' checks of bounds into findings.

The checks of an op come just before it. Each becomes a `kernel.report` of the bytes that the op
would touch. An access to one element or vector then runs under an `scf.if`, so that the kernel goes
on and later faults are found too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from hal_explore.abi.encoding import bytes_for, linear_index
from hal_explore.dialects import dispatch, kernel
from hal_explore.dialects.builder import Builder, ByteRange, Extent
from hal_explore.dialects.encoding_attributes import layout_of
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.shapes import element_of, shape_of, stored_bits
from hal_explore.dialects.threads import SHARED_BY
from hal_explore.dialects.upstream import memref
from hal_explore.passes.base import KernelPass
from hal_explore.passes.checks.unwritten import report_unwritten
from hal_explore.passes.editing import erase, ops_in, replace
from hal_explore.passes.extents import SliceOp, extents_of, indices_in_whole, slice_of

_ELEMENT_ACCESSES = memref.LoadOp | memref.StoreOp | stock_tensor.ExtractOp
_SLICES = dispatch.LoadOp | dispatch.StoreOp | stock_tensor.InsertSliceOp | SliceOp


@dataclass(frozen=True)
class ReportFaults(KernelPass):
    """For a checked run: no check of bounds ends the dispatch, and reads of `tensor.empty` are reported.

    An element that is out of bounds is skipped, or read as zero. Any other access ends its workgroup.
    """

    name = "kernel-report-faults"

    is_first: bool = False
    """Whether this run comes before bufferization, so that every allocation is to be watched."""

    def rewrite(self, function: Function, b: Builder) -> None:
        checks: list[kernel.CheckOp] = []
        for op in ops_in(function):
            if isinstance(op, kernel.CheckOp):
                if kernel.BOUNDS in op.attributes:
                    checks.append(op)
            elif not op.name.startswith("arith."):
                report_unwritten(b.before(op), op)
                _report_bounds(b, op, checks)
                checks = []
            if isinstance(op, memref.AllocOp) and self.is_first and SHARED_BY not in op.attributes:
                op.attributes[kernel.WATCHED] = UnitAttr()


def _report_bounds(b: Builder, op: Operation, checks: Sequence[kernel.CheckOp]) -> None:
    """Turn checks into reports. `op` is the next op, which need not be the one they guard.

    That one may have been erased as unused, or may come later.
    """
    of_elements = [check for check in checks if kernel.ELEMENT in check.attributes]
    skipping = [check for check in of_elements if check.location == op.location]
    for check in checks:
        is_near = (check.parent, check.location) == (op.parent, op.location) and all(
            not isinstance(operand.owner, Operation) or not check.is_before_in_block(operand.owner)
            for operand in op.operands
        )
        is_own = (
            check in skipping
            or not isinstance(op, _ELEMENT_ACCESSES)
            or {*check.values[:1]} & {*op.operands}
        )
        where = _bytes(b.before(check), op) if is_near and is_own else None
        values = b.before(check).extents(check.values)
        b.report(b.term(check.condition), "out-of-bounds", check.message.data, where, *values)
        check.attributes = {kernel.QUIET: UnitAttr()}
    if skipping and isinstance(op, _ELEMENT_ACCESSES):
        inside = b.before(op).all(b.term(check.condition) for check in skipping)
        results = b.branch(
            inside,
            lambda: [*map(b.term, b.place(op.clone()).results)],
            lambda: [b.term(0, value_type) for value_type in op.result_types],
        )
        replace(op, results)
    for check in of_elements:
        erase(check)


def _bytes(b: Builder, op: Operation) -> ByteRange | None:
    """The bytes from the first element that the op accesses to the last."""
    if isinstance(op, _ELEMENT_ACCESSES):
        whole = op.tensor if isinstance(op, stock_tensor.ExtractOp) else op.memref
        first: list[Extent] = b.extents(op.indices)
        moved = (op.results or op.operands)[0].type
        shape = () if moved == element_of(whole.type) else shape_of(moved)
        sizes = [*[1] * len(first), *shape][len(shape) :]
        strides = [1] * len(first)
    elif isinstance(op, _SLICES):
        slice, whole, _ = slice_of(op)
        first, sizes, strides = map(b.extents, slice)
    else:
        return None
    last = [x + (n - 1) * step for x, n, step in zip(first, sizes, strides, strict=True)]
    (root, start), (_, end) = (_position(b, whole, corner) for corner in (first, last))
    subspan = root.owner if isinstance(root.owner, SubspanOp) else None
    if subspan and layout_of(subspan.shaped):
        return None  # Outside its shape, an element has no place in a tile or a padded row.
    bits = stored_bits(subspan.shaped or root.type if subspan else root.type) or 8
    length = bytes_for(end - start + 1, bits)
    if subspan is None:
        return ByteRange(None, start * bits // 8, length)
    binding = subspan.required_layout().layout.flat_index(*subspan.slot)
    return ByteRange(binding, start * bits // 8 + b.extent(subspan.byte_offset or 0), length)


def _position(b: Builder, value: SSAValue, at: Sequence[Extent]) -> tuple[SSAValue, Extent]:
    """The subspan or allocation that a value is a view of, and an element's place in it."""
    op = value.owner
    if isinstance(op, memref.CastOp | memref.AssumeAlignmentOp):
        return _position(b, op.operands[0], at)
    if not isinstance(op, dispatch.LoadOp | SliceOp):
        return value, linear_index(at, extents_of(b, value))
    return _position(b, slice_of(op)[1], indices_in_whole(b, op, at))
