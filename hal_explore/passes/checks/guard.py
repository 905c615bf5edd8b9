import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects import arith, cf, scf
from xdsl.dialects import memref as stock_memref
from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import (
    NoneAttr,
    StridedLayoutAttr,
    VectorType,
    f32,
    i1,
    i64,
)
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineDimExpr, AffineExpr

from hal_explore.dialects import dispatch, kernel, util
from hal_explore.dialects.builder import Builder, Condition, Extent, Term
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.opaque import cannot_run, is_opaque
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.ranges import PASS_THROUGH
from hal_explore.dialects.semantics import DIVISIONS, signed
from hal_explore.dialects.shapes import (
    element_of,
    integer_bits,
    is_memref,
    is_tensor,
    is_vector,
    shape_of,
    stored_bits,
)
from hal_explore.dialects.upstream import linalg, memref, pack, tensor, vector
from hal_explore.dialects.upstream.affine import evaluate
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import erase, ops_in, replace
from hal_explore.passes.extents import (
    CollapseOp,
    ExpandOp,
    SliceOp,
    StructuredOp,
    extents_of,
    groups_of,
    loop_extents,
    padding_of,
    picked_extents,
    row_major_strides,
    slice_of,
)

MAX_ELEMENTS = 2**44
"""Keeps all index arithmetic far from overflow."""
_STORED_WIDTHS = (1, 2, 4, 8, 16, 32, 64, 128)
_MAX_COEFFICIENT = 2**16
_BOUNDS, _ELEMENT = (kernel.BOUNDS,), (kernel.BOUNDS, kernel.ELEMENT)

_ALWAYS_SAFE = (
    arith.ConstantOp,
    stock_memref.DeallocOp,
    stock_memref.GetGlobalOp,
    memref.AssumeAlignmentOp,
    stock_tensor.FromElementsOp,
    tensor.GenerateOp,
    tensor.RankOp,
)


@dataclass(frozen=True)
class Guard(KernelPass):
    """Every access, shape and division is proved safe or follows a `kernel.check`.

    Ops that it cannot make safe are refused. A later pass that makes an access checks it too.
    """

    name = "kernel-guard"

    def rewrite(self, function: Function, b: Builder) -> None:
        ops = ops_in(function)
        for op in ops:
            if is_opaque(op) or op.successors:
                raise cannot_run(op)
        for op in ops:
            _guard(b.before(op), op)


def _guard(b: Builder, op: Operation) -> None:
    for result in op.results:
        if _is_memory(result.type):
            _require_plain_type(op, result.type)
        elif isinstance(result.type, VectorType) and any(result.type.get_scalable_dims()):  # pyright: ignore
            raise cannot_run(op, "on scalable vectors")
    if op.name in DIVISIONS:
        b.check(_divisor_is_nonzero(b, op), "division by zero")
    elif isinstance(op, PASS_THROUGH):
        if isinstance(op, util.AssumeIntOp):
            _guard_assumptions(b, op)
        replace(op, op.operands)
    elif isinstance(op, cf.AssertOp):
        b.check(b.term(op.arg), op.msg.data.replace("{", "(").replace("}", ")"))
        erase(op)
    elif isinstance(op, stock_tensor.DimOp | memref.DimOp):
        extents, axis = extents_of(b, op.operands[0]), b.ranges.exact(op.operands[1])
        if axis is None or not 0 <= axis < len(extents):
            raise error_at(op, f"{op.name} needs a constant axis below {len(extents)}")
        replace(op, [b.value(extents[axis])])
    elif any(_is_memory(each.type) for each in (*op.operands, *op.results)):
        _guard_memory(b, op)
    elif isinstance(op, scf.ForOp):
        step = b.extent(op.step)
        b.check(b.compare("sgt", step, 0), "a loop's step must be positive, not {}", step)


def _is_memory(type: Attribute) -> bool:
    return is_tensor(type) or is_memref(type) or isinstance(type, dispatch.DispatchTensorType)


def _require_plain_type(op: Operation, type: Attribute) -> None:
    shaped: Any = type.tensor if isinstance(type, dispatch.DispatchTensorType) else type
    if not isinstance(getattr(shaped, "encoding", NoneAttr()), NoneAttr):
        raise cannot_run(op, f"on a tensor with the encoding {shaped.encoding}")
    if (stored_bits(shaped) or 0) not in _STORED_WIDTHS or is_vector(element_of(shaped)):
        raise cannot_run(op, f"on elements of {element_of(shaped)}")


def _guard_memory(b: Builder, op: Operation) -> None:
    match op:
        case SubspanOp() | tensor.EmptyOp() | memref.AllocOp() | stock_tensor.SplatOp():
            _guard_size(b, extents_of(b, op.results[0]))
            _require_row_major(b, op)
        case memref.LoadOp() | memref.StoreOp() if op.name.startswith("vector."):
            _guard_vector(b, op.memref, op.indices, shape_of(op.value.type))
        case memref.LoadOp() | memref.StoreOp():
            _guard_indices(b, op.memref, op.indices, _ELEMENT)
        case kernel.TileAccess():
            _guard_tile(b, op)
        case stock_tensor.ExtractOp():
            _guard_indices(b, op.tensor, op.indices, _ELEMENT)
        case stock_tensor.InsertOp():
            _guard_indices(b, op.dest, op.indices, _BOUNDS)
        case vector.TransferReadOp() | vector.TransferWriteOp():
            pass  # Lowering masks or checks each element.
        case tensor.ReshapeOp():
            _guard_size(b, extents := extents_of(b, op.result))
            count, wanted = math.prod(extents_of(b, op.source)), math.prod(extents)
            b.check(
                b.compare("eq", count, wanted), "cannot reshape {} elements to {}", count, wanted
            )
        case tensor.GatherOp() | tensor.ScatterOp():
            part = op.result if isinstance(op, tensor.GatherOp) else op.source
            _guard_equal(b, picked_extents(b, op), extents_of(b, part))
        case stock_tensor.CastOp() | memref.CastOp() | tensor.BitcastOp():
            _guard_equal(b, extents_of(b, op.operands[0]), extents_of(b, op.results[0]))
        case memref.CopyOp() | linalg.SoftmaxOp():
            _guard_equal(b, extents_of(b, op.operands[0]), extents_of(b, op.operands[1]))
        case tensor.PadOp() | stock_tensor.ConcatOp():
            _guard_assembly(b, op)
        case pack.PackOp() | pack.UnpackOp():
            _guard_tiles(b, op)
        case _ if isinstance(
            op, dispatch.LoadOp | dispatch.StoreOp | stock_tensor.InsertSliceOp | SliceOp
        ):
            _guard_slice(b, op)
        case _ if isinstance(op, ExpandOp | CollapseOp):
            _guard_reshape(b, op)
        case _ if isinstance(op, StructuredOp):
            _guard_loops(b, op)
        case _ if not isinstance(op, _ALWAYS_SAFE):
            raise cannot_run(op, "on tensors or memrefs")
        case _:
            _guard_size(b, [extent for result in op.results for extent in extents_of(b, result)])


def _divisor_is_nonzero(b: Builder, op: Operation) -> Condition:
    divisor = op.operands[1]
    nonzero = b.compare("ne", divisor, 0)
    if not is_vector(divisor.type):
        return nonzero
    if len(shape_of(divisor.type)) != 1:
        raise cannot_run(op, "on vectors of several dimensions")
    return b.op("vector.reduction", nonzero, type=i1, kind=vector.combining_kind("and"))


def _guard_assumptions(b: Builder, op: util.AssumeIntOp) -> None:
    for operand, assumptions in zip(op.inputs, op.assumptions, strict=True):
        value = b.convert(operand, i64, unsigned=True)

        def holds(
            each: util.Assumption, value: Term = value, bits: int = integer_bits(operand.type) or 64
        ) -> Condition:
            tests = [b.compare("uge", value, signed(each.umin or 0, 64))]
            tests.append(each.umax is None or b.compare("ule", value, signed(each.umax, 64)))
            divisor = each.udiv or 1
            if signed(divisor, bits) < 0:  # IREE's word for a negative factor, which wraps.
                divisor &= -divisor
            tests.append(divisor == 1 or b.compare("eq", b.integer("remui", value, divisor), 0))
            return b.all(tests)

        promised = list(dict.fromkeys(each.data for each in assumptions))
        message = f"the kernel assumes {' or '.join(map(str, promised))} of a value that is {{}}"
        b.check(not promised or b.any(map(holds, promised)), message, value)


def _guard_size(b: Builder, extents: Sequence[Extent]) -> None:
    ranges = [b.range(each) for each in extents]
    if (
        all(each.low >= 0 for each in ranges)
        and math.prod(max(each.high, 1) for each in ranges) <= MAX_ELEMENTS
    ):
        return
    count: Any = float(math.prod(max(each % 2**64, 1) for each in extents if isinstance(each, int)))
    for axis, extent in enumerate(extents):
        if isinstance(extent, Term):
            b.check(
                b.compare("ule", extent, MAX_ELEMENTS), f"dimension {axis} cannot be {{}}", extent
            )
            count = b.convert(b.maximum(extent, 1), f32) * count
    fits = (
        count <= MAX_ELEMENTS
        if isinstance(count, float)
        else b.compare("ole", count, float(MAX_ELEMENTS))
    )
    b.check(fits, "this shape has too many elements")


def _require_row_major(b: Builder, op: Operation) -> None:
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


def _is_counter_below(b: Builder, index: Extent, extent: Extent) -> bool:
    if (
        not isinstance(index, Term)
        or not isinstance(index.value, BlockArgument)
        or index.value.index
    ):
        return False
    loop = index.value.block.parent_op()
    return isinstance(loop, scf.ForOp) and b.extent(loop.ub) == extent and b.range(index).low >= 0


def _guard_indices(
    b: Builder, source: SSAValue, indices: Sequence[SSAValue], marks: Sequence[str]
) -> None:
    for axis, (index, extent) in enumerate(
        zip(b.extents(indices), extents_of(b, source), strict=True)
    ):
        check_index(b, axis, index, extent, marks)


def check_index(
    b: Builder, axis: int, index: Extent, extent: Extent, marks: Sequence[str] = _BOUNDS
) -> None:
    inside = _is_counter_below(b, index, extent) or b.compare("ult", index, extent)
    b.check(
        inside,
        f"index {{}} is out of bounds for dimension {axis}, of extent {{}}",
        index,
        extent,
        marks=marks,
    )


def _guard_vector(
    b: Builder, source: SSAValue, indices: Sequence[SSAValue], shape: Sequence[int]
) -> None:
    sizes = [*[1] * len(indices), *shape][len(shape) :]
    for axis, (index, extent) in enumerate(
        zip(b.extents(indices), extents_of(b, source), strict=True)
    ):
        _guard_range(b, axis, index, sizes[axis], 1, extent, _ELEMENT)


def _guard_tile(b: Builder, op: kernel.TileAccess) -> None:
    """Only a stage that is run again has these."""
    shape, valid = shape_of((op.results or op.operands)[0].type), b.extents(op.mixed_valid)
    if (
        len(op.static_steps) != len(shape) * len(op.indices)
        or len(valid) != len(shape)
        or not shape
    ):
        raise error_at(
            op, "there must be a count, and a step for each index, for each dimension of the vector"
        )
    for count, most in zip(valid, shape, strict=True):
        b.check(
            b.compare("ult", count - 1, most), f"{{}} of {most} elements cannot be valid", count
        )
    extents = extents_of(b, op.memref)
    for axis, (index, extent) in enumerate(zip(b.extents(op.indices), extents, strict=True)):
        low = high = index
        for steps, count in zip(op.mixed_steps, valid, strict=True):
            step = b.extent(steps[axis])
            b.check(
                b.compare("ule", step + MAX_ELEMENTS, 2 * MAX_ELEMENTS), "a step cannot be {}", step
            )
            reach: Any = step * (count - 1)
            low, high = low + b.minimum(reach, 0), high + b.maximum(reach, 0)
        for each in dict.fromkeys((index, low, high)):
            check_index(b, axis, each, extent)


def _guard_range(
    b: Builder,
    axis: int,
    offset: Extent,
    size: Extent,
    stride: Extent,
    extent: Extent,
    marks: Sequence[str] = _BOUNDS,
) -> None:
    room: Any = extent - offset
    if stride == 1:
        inside = b.all([b.compare("ule", offset, extent), b.compare("ule", size, room)])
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


def _guard_slice(b: Builder, op: Operation) -> None:
    slice, whole, part = slice_of(op)
    extents = extents_of(b, whole)
    kept = slice.kept(op, len(extents), shape_of(part.type))
    if element_of(part.type) != element_of(getattr(whole.type, "tensor", whole.type)):
        raise error_at(op, "a slice has the element type of the whole")
    for axis, (offset, size, stride) in enumerate(zip(*map(b.extents, slice), strict=True)):
        _guard_range(b, axis, offset, size, stride, extents[axis])
        if (moves := b.compare("ne", stride, 0)) is not True:
            _guard_size(b, b.extents(slice.sizes))
            if isinstance(op, dispatch.StoreOp | stock_tensor.InsertSliceOp):
                message = f"a slice that is written cannot have stride 0, as dimension {axis} does"
                b.check(b.any([moves, b.compare("ule", size, 1)]), message)
    _guard_equal(b, b.extents(slice.sizes[axis] for axis in kept), extents_of(b, part))


def _guard_equal(b: Builder, first: Sequence[Extent], second: Sequence[Extent]) -> None:
    b.check(len(first) == len(second), "the ranks disagree")
    for axis, (x, y) in enumerate(zip(first, second, strict=False)):
        b.check(
            b.compare("eq", x, y), f"the shapes disagree: dimension {axis} is {{}} and {{}}", x, y
        )


def _guard_reshape(b: Builder, op: ExpandOp | CollapseOp) -> None:
    coarse, fine = extents_of(b, op.operands[0]), extents_of(b, op.results[0])
    if isinstance(op, CollapseOp):
        coarse, fine = fine, coarse
    _guard_size(b, fine)
    groups = groups_of(op)
    if groups and [axis for group in groups for axis in group] != list(range(len(fine))):
        raise error_at(op, f"the groups must list the axes 0 to {len(fine) - 1} in order")
    products = [math.prod(fine[axis] for axis in group) for group in groups]
    _guard_equal(b, coarse or [1], products or [math.prod(fine)])


def _guard_assembly(b: Builder, op: tensor.PadOp | stock_tensor.ConcatOp) -> None:
    result = extents_of(b, op.result)
    _guard_size(b, result)
    if isinstance(op, tensor.PadOp):
        parts = zip(*padding_of(b, op), extents_of(b, op.source), strict=True)
        _guard_equal(b, [*map(sum, parts)], result)
        return
    axis, parts = op.dim.value.data, [extents_of(b, each) for each in op.operands]
    for part in parts:
        _guard_equal(
            b, [*part[:axis], sum(each[axis] for each in parts), *part[axis + 1 :]], result
        )


def _guard_tiles(b: Builder, op: pack.PackOp | pack.UnpackOp) -> None:
    plain, tiled = extents_of(b, op.source), extents_of(b, op.dest)
    if isinstance(op, pack.UnpackOp):
        plain, tiled = tiled, plain
    tiles = dict(zip(op.tiled_axes, tiled[len(plain) :], strict=True))
    exact = isinstance(op, pack.PackOp) and op.padding_value is None
    for axis, outer in zip(op.outer_axes(len(plain)), tiled, strict=False):
        room = outer * tiles.get(axis, 1)
        message = f"dimension {axis} has {{}} elements, but its tiles hold {{}}"
        b.check(b.compare("eq" if exact else "ule", plain[axis], room), message, plain[axis], room)


def _guard_loops(b: Builder, op: StructuredOp) -> None:
    loops = loop_extents(b, op)
    for number, (operand, map) in enumerate(zip(op.operands, op.maps, strict=True)):
        for axis, (expr, extent) in enumerate(
            zip(map.results, extents_of(b, operand), strict=True)
        ):
            where = f"dimension {axis} of operand {number}"
            if isinstance(expr, AffineDimExpr):
                loop = loops[expr.position]
                message = f"the shapes disagree: loop {expr} has extent {{}}, but {where} is {{}}"
                b.check(b.compare("eq", loop, extent), message, loop, extent)
                continue
            low, high = _bounds(b, op, expr, loops)
            inside = b.all([b.compare("sge", low, 0), b.compare("slt", high, extent)])
            no_work = b.any(b.compare("eq", each, 0) for each in loops)
            message = f"indices {{}} to {{}} are out of bounds for {where}, of extent {{}}"
            b.check(b.any([inside, no_work]), message, low, high, extent, marks=_BOUNDS)


def _bounds(
    b: Builder, op: Operation, expr: AffineExpr, loops: Sequence[Extent], scale: int = 1
) -> tuple[Any, Any]:
    """The least and greatest values of an index expression."""
    if isinstance(expr, AffineDimExpr):
        extent = loops[expr.position]
        if scale > _MAX_COEFFICIENT:
            b.check(
                b.compare("ule", extent, 2**60 // scale),
                "the indices overflow for an extent of {}",
                extent,
            )
        return 0, extent - 1
    if not isinstance(expr, AffineBinaryOpExpr) or not expr.used_dims():
        return evaluate(expr, ()), evaluate(expr, ())
    if expr.kind == AffineBinaryOpKind.Add:
        first, second = (_bounds(b, op, each, loops, scale) for each in (expr.lhs, expr.rhs))
        return first[0] + second[0], first[1] + second[1]
    swapped = expr.kind == AffineBinaryOpKind.Mul and expr.rhs.used_dims()
    term, number = (expr.rhs, expr.lhs) if swapped else (expr.lhs, expr.rhs)
    if number.used_dims() or (evaluate(number, ()) <= 0 and expr.kind != AffineBinaryOpKind.Mul):
        raise cannot_run(op, f"with the index {expr}")
    factor: int = evaluate(number, ())
    low, high = _bounds(
        b, op, term, loops, scale * abs(factor) if expr.kind == AffineBinaryOpKind.Mul else scale
    )
    if expr.kind == AffineBinaryOpKind.Mod:
        return 0, b.minimum(high, factor - 1) if b.range(low).low >= 0 else factor - 1
    step = AffineBinaryOpExpr(expr.kind, AffineDimExpr(0), number)
    ends = evaluate(step, [low]), evaluate(step, [high])
    return ends if factor >= 0 else (ends[1], ends[0])
