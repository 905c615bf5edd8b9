"""Run-time checks of indices, slices and shapes, from which the ops' guard rules are built.

Each helper inserts `kernel.check` ops, except where `Ranges` proves that the check would pass.
Indices are compared as unsigned numbers, so that one comparison also rejects a negative index.
"""

import math
from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import (
    NoneAttr,
    StridedLayoutAttr,
    f32,
)
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from hal_explore.dialects import dispatch, kernel
from hal_explore.dialects.builder import Builder, Condition, Extent, Term
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import (
    element_of,
    is_memref,
    is_tensor,
    shape_of,
)
from hal_explore.dialects.upstream import memref
from hal_explore.passes.editing import replace
from hal_explore.passes.extents import (
    CollapseOp,
    ExpandOp,
    InsertSlice,
    extents_of,
    groups_of,
    row_major_strides,
    slice_of,
)
from hal_explore.passes.op_table import OpTable

GUARDS = OpTable[Builder, None]()
"""A rule inserts, before its op, the checks that make the op safe. It may also replace the op."""
MAX_ELEMENTS = 2**44
"""Keeps all index arithmetic far from overflow."""
BOUNDS = (kernel.BOUNDS,)
"""Marks a check that a checked run turns into a finding."""
ELEMENT_BOUNDS = (kernel.BOUNDS, kernel.ELEMENT)
"""As `BOUNDS`, for an access that the checked run can skip."""


def is_memory(type: Attribute) -> bool:
    return is_tensor(type) or is_memref(type) or isinstance(type, dispatch.DispatchTensorType)


def refuse_memory(op: Operation) -> None:
    """Refuse the op if it takes or gives a tensor, memref or subspan."""
    if any(is_memory(value.type) for value in (*op.operands, *op.results)):
        raise cannot_run(op, "on tensors or memrefs")


def check_size(b: Builder, extents: Sequence[Extent]) -> None:
    """No extent is negative, and there are at most `MAX_ELEMENTS` elements."""
    ranges = [b.range(extent) for extent in extents]
    if (
        all(bounds.low >= 0 for bounds in ranges)
        and math.prod(max(bounds.high, 1) for bounds in ranges) <= MAX_ELEMENTS
    ):
        return
    count: float | Term = float(
        math.prod(max(extent % 2**64, 1) for extent in extents if isinstance(extent, int))
    )
    for axis, extent in enumerate(extents):
        if isinstance(extent, Term):
            b.check(
                b.compare("ule", extent, MAX_ELEMENTS), f"dimension {axis} cannot be {{}}", extent
            )
            count = b.convert(b.maximum(extent, 1), f32) * count
    fits = (
        count <= MAX_ELEMENTS
        if not isinstance(count, Term)
        else b.compare("ole", count, float(MAX_ELEMENTS))
    )
    b.check(fits, "this shape has too many elements")


def check_same_shape(b: Builder, first: Sequence[Extent], second: Sequence[Extent]) -> None:
    b.check(len(first) == len(second), "the ranks disagree")
    for axis, (x, y) in enumerate(zip(first, second, strict=False)):
        b.check(
            b.compare("eq", x, y), f"the shapes disagree: dimension {axis} is {{}} and {{}}", x, y
        )


def guard_new_memory(b: Builder, op: Operation) -> None:
    """The guard of an op that makes a tensor, allocation or subspan of a given shape."""
    check_size(b, extents_of(b, op.results[0]))
    _require_dense(b, op)


def _require_dense(b: Builder, op: Operation) -> None:
    layout = getattr(op.results[0].type, "layout", NoneAttr())
    if isinstance(layout, StridedLayoutAttr):
        wanted = row_major_strides(extents_of(b, op.results[0]))
        if all(
            given in (None, stride)
            for given, stride in zip(layout.get_strides(), wanted, strict=False)
        ):
            return
    if not isinstance(layout, NoneAttr):
        raise cannot_run(op, f"with the layout {layout}, which is not dense row-major")


def guard_same_shape(b: Builder, op: Operation) -> None:
    """The guard of a cast, whose result must have its operand's shape."""
    check_same_shape(b, extents_of(b, op.operands[0]), extents_of(b, op.results[0]))


def is_inside(b: Builder, at: Sequence[Extent], extents: Sequence[Extent]) -> Condition:
    return b.all(b.compare("ult", *pair) for pair in zip(at, extents, strict=True))


def _is_counter_below(b: Builder, index: Extent, extent: Extent) -> bool:
    """Whether the index is the counter of a loop that runs from at least 0 up to `extent`."""
    if (
        not isinstance(index, Term)
        or not isinstance(index.value, BlockArgument)
        or index.value.index
    ):
        return False
    loop = index.value.block.parent_op()
    return isinstance(loop, scf.ForOp) and b.extent(loop.ub) == extent and b.range(index).low >= 0


def check_indices(
    b: Builder, source: SSAValue, indices: Sequence[SSAValue], marks: Sequence[str]
) -> None:
    for axis, (index, extent) in enumerate(
        zip(b.extents(indices), extents_of(b, source), strict=True)
    ):
        check_index(b, axis, index, extent, marks)


def check_index(
    b: Builder, axis: int, index: Extent, extent: Extent, marks: Sequence[str] = BOUNDS
) -> None:
    inside = _is_counter_below(b, index, extent) or b.compare("ult", index, extent)
    b.check(
        inside,
        f"index {{}} is out of bounds for dimension {axis}, of extent {{}}",
        index,
        extent,
        marks=marks,
    )


def reach_of(
    b: Builder, first: Extent, steps: Sequence[Extent], counts: Sequence[Extent]
) -> list[Extent]:
    """The first, lowest and highest of the indices that a tile has along one axis."""
    low = high = first
    for step, count in zip(steps, counts, strict=True):
        b.check(
            b.compare("ule", step + MAX_ELEMENTS, 2 * MAX_ELEMENTS), "a step cannot be {}", step
        )
        reach = step * (count - 1)
        low = low + b.minimum(reach, 0)
        high = high + b.maximum(reach, 0)
    return list(dict.fromkeys((first, low, high)))


def check_range(
    b: Builder,
    axis: int,
    offset: Extent,
    size: Extent,
    stride: Extent,
    extent: Extent,
    marks: Sequence[str] = BOUNDS,
) -> None:
    """A slice stays inside one dimension. It divides, since size × stride could overflow."""
    room = extent - offset
    if stride == 1:
        # A thread that has no part of a tile takes an empty slice, which may start past the end.
        starts_inside = b.compare("ule", offset, extent)
        if starts_inside is not True:
            starts_inside = b.any([starts_inside, b.compare("eq", size, 0)])
        inside = b.all([starts_inside, b.compare("ule", size, room)])
    else:
        is_backward = b.compare("slt", stride, 0)
        length = b.integer("maxui", b.select(is_backward, 0 - stride, stride), 1)
        steps = b.integer("divui", b.select(is_backward, offset, room - 1), length)
        steps = b.select(b.compare("eq", stride, 0), MAX_ELEMENTS, steps)
        fits = b.all([b.compare("ult", offset, extent), b.compare("ule", size - 1, steps)])
        inside = b.any([b.compare("eq", size, 0), fits])
    stepping = "" if stride == 1 else " and stride {}"
    b.check(
        inside,
        f"a slice with offset {{}}, size {{}}{stepping} is out of bounds for dimension {axis}, of extent {{}}",
        *(offset, size, *([stride] if stepping else []), extent),
        marks=marks,
    )


def guard_slice(b: Builder, op: Operation) -> None:
    slice, whole, part = slice_of(op)
    extents = extents_of(b, whole)
    kept = slice.kept(op, len(extents), shape_of(part.type))
    if element_of(part.type) != element_of(getattr(whole.type, "tensor", whole.type)):
        raise error_at(op, "a slice has the element type of the whole")
    for axis, (offset, size, stride) in enumerate(zip(*map(b.extents, slice), strict=True)):
        check_range(b, axis, offset, size, stride, extents[axis])
        if (moves := b.compare("ne", stride, 0)) is not True:
            check_size(b, b.extents(slice.sizes))
            if isinstance(op, dispatch.StoreOp | InsertSlice):
                message = f"a slice that is written cannot have stride 0, as dimension {axis} does"
                b.check(b.any([moves, b.compare("ule", size, 1)]), message)
    check_same_shape(b, b.extents(slice.sizes[axis] for axis in kept), extents_of(b, part))


def guard_reshape(b: Builder, op: ExpandOp | CollapseOp) -> None:
    coarse, fine = extents_of(b, op.operands[0]), extents_of(b, op.results[0])
    if isinstance(op, CollapseOp):
        coarse, fine = fine, coarse
    check_size(b, fine)
    groups = groups_of(op)
    if groups and [axis for group in groups for axis in group] != list(range(len(fine))):
        raise error_at(op, f"the groups must list the axes 0 to {len(fine) - 1} in order")
    products = [math.prod(fine[axis] for axis in group) for group in groups]
    check_same_shape(b, coarse or [1], products or [math.prod(fine)])


def guard_result_sizes(b: Builder, op: Operation) -> None:
    """The guard of an op that accesses no memory at a computed index."""
    check_size(b, [extent for result in op.results for extent in extents_of(b, result)])


def fold_dim(b: Builder, op: stock_tensor.DimOp | memref.DimOp) -> None:
    """Replace a `dim` op with the extent that it asks for."""
    extents = extents_of(b, op.operands[0])
    axis = b.ranges.exact(op.operands[1])
    if axis is None or not 0 <= axis < len(extents):
        raise error_at(op, f"{op.name} needs a constant axis below {len(extents)}")
    replace(op, [b.value(extents[axis])])
