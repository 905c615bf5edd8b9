import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from xdsl.dialects import arith
from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, f32, i1
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.utils.exceptions import VerifyException

from hal_explore.abi.encoding import linear_index
from hal_explore.dialects import dispatch
from hal_explore.dialects.builder import Builder, Condition, Extent, Term
from hal_explore.dialects.dense import stored_values
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.semantics import DIVISIONS
from hal_explore.dialects.shapes import element_of, integer_bits, is_tensor, part_of
from hal_explore.dialects.slices import integers_in
from hal_explore.dialects.syntax import INDEX
from hal_explore.dialects.upstream import linalg, memref, pack, tensor
from hal_explore.passes.base import KernelPass, ops_in, replace
from hal_explore.passes.guard import check_index
from hal_explore.passes.structured import (
    Body,
    copy,
    empty,
    extents_of,
    fill,
    generic,
    groups_of,
    kept_axes,
    load,
    map_of,
    padding_of,
    rank_of,
    slice_of,
    tabulate,
    unravelled,
)


@dataclass(frozen=True)
class Generalize(KernelPass):
    """Every tensor is a load, an empty, a constant or the result of a `linalg.generic`."""

    name = "kernel-generalize"

    def rewrite(self, function: Function, b: Builder) -> None:
        for op in ops_in(function):
            if op.parent and (results := _generalize(b.before(op), op)) is not None:
                replace(op, results)


def _generalize(b: Builder, op: Operation) -> Sequence[SSAValue] | None:
    match op:
        case linalg.NamedOp():
            return _named(b, op).results
        case linalg.AxesOp():
            maps = op.maps
            return generic(b, op.inputs, op.outputs, maps, _body(b, op), _reductions(maps)).results
        case linalg.SoftmaxOp():
            return _softmax(b, op).results
        case memref.CopyOp():
            return copy(b, op.source, op.target).results
        case dispatch.StoreOp() if not isinstance(op.value.owner, linalg.GenericOp):
            op.operands[0] = copy(b, op.value, _empty_like(b, op.value)).results[0]
        case stock_tensor.CastOp():
            return copy(b, op.source, _empty_like(b, op.results[0])).results
        case tensor.RankOp():
            return [b.value(rank_of(op.source))]
        case tensor.BitcastOp():
            maps, type = [AffineMap.identity(rank_of(op.source))] * 2, element_of(op.result.type)
            target = _empty_like(b, op.result)
            return generic(
                b, [op.source], [target], maps, lambda x: [b.cast("bitcast", x[0], type)]
            ).results
        case stock_tensor.SplatOp():
            return fill(b, _empty_like(b, op.result), op.operands[0]).results
        case arith.ConstantOp(value=DenseIntOrFPElementsAttr() as dense) if is_tensor(
            op.result.type
        ):
            if (values := stored_values(dense)).size == 1:  # pyright: ignore
                return fill(b, _empty_like(b, op.result), values[0].item()).results
        case _ if op.name in _ELEMENTS:
            element = _ELEMENTS[op.name]
            return tabulate(b, _empty_like(b, op.results[0]), lambda at: element(b, op, at)).results
        case _:
            pass
    return None


def _empty_like(b: Builder, value: SSAValue) -> SSAValue:
    return empty(b, extents_of(b, value), element_of(value.type))


def _reductions(maps: Sequence[AffineMap]) -> list[int]:
    written = {loop for expr in maps[-1].results for loop in expr.used_dims()}
    return [loop for loop in range(maps[-1].num_dims) if loop not in written]


def _body(b: Builder, op: linalg.AxesOp) -> Body | Region:
    if op.body:
        if len((block := op.body[0].block).args) < len(op.operands):
            block.insert_arg(element_of(op.outputs[0].type), len(block.args))
        return op.detach_region(0)
    if op.payload is None:
        return lambda x: x[:1]
    name, type = op.payload.data, element_of(op.outputs[0].type)

    def body(x: Sequence[Term]) -> list[Term]:
        operands = x[:-1] if op.name == linalg.MapOp.name else x[::-1]
        return [_scalar(b, op, name, operands, type)]

    return body


def _scalar(
    b: Builder, op: Operation, name: str, operands: Sequence[Term], type: Attribute
) -> Term:
    if name == "square":
        return operands[0] * operands[0]
    if name == "reciprocal":
        return _scalar(b, op, "arith.divf", [b.term(1, type), operands[0]], type)
    if name in DIVISIONS:
        b.check(b.compare("ne", operands[-1], 0), "division by zero")
    try:
        made = b.op(name, *operands, type=type)
        cast(Operation, made.value.owner).verify_()
    except (KeyError, VerifyException):
        raise cannot_run(op, f"with {name} on {type}") from None
    return made


def _named(b: Builder, op: linalg.NamedOp) -> linalg.GenericOp:
    named, type = op.named, element_of(op.outputs[0].type)
    unsigned = "unsigned" in f"{op.name} {op.get_attr_or_prop('cast')}"

    def body(arguments: Sequence[Term]) -> list[Term]:
        if named.rule == "arith.select":
            return [_scalar(b, op, named.rule, arguments[:3], type)]
        if any(bool(part_of(x.type) or part_of(type)) and x.type != type for x in arguments):
            raise cannot_run(op, "between these types")
        *inputs, total = (b.convert(each, type, unsigned) for each in arguments)
        if named.rule == "copy":
            return inputs
        if named.rule != "multiply":
            names = named.rule.split()
            name = names[min(2 if part_of(type) else bool(integer_bits(type)), len(names) - 1)]
            return [_scalar(b, op, name, (total, inputs[0]) if named.windowed else inputs, type)]
        x, y = inputs if len(inputs) == 2 else (inputs[0] - inputs[2], inputs[1] - inputs[3])
        return [total | (x & y) if type == i1 else total + x * y]

    maps = op.maps
    return generic(b, op.inputs, op.outputs, maps, body, _reductions(maps))


def _softmax(b: Builder, op: linalg.SoftmaxOp) -> linalg.GenericOp:
    stored: Any = element_of(op.input.type)
    if not op.results or integer_bits(stored):
        raise cannot_run(op, "on memrefs or integers")
    type = stored if stored.bitwidth > 32 else f32
    axis, extents = op.dimension.value.data, extents_of(b, op.input)
    others = [each for each in range(len(extents)) if each != axis]
    whole, row = AffineMap.identity(len(extents)), map_of(len(extents), others)

    def reduce(name: str, source: SSAValue, start: float) -> SSAValue:
        def step(elements: Sequence[Term]) -> list[Term]:
            x, total = elements
            return [b.op(name, total, b.convert(x, type))]

        totals = fill(b, empty(b, [extents[each] for each in others], type), start).results
        return generic(b, [source], totals, [whole, row], step, [axis]).results[0]

    def shifted(elements: Sequence[Term]) -> list[Term]:
        x, peak, _ = elements
        return [b.op("math.exp", b.convert(x, type) - peak)]

    def scaled(elements: Sequence[Term]) -> list[Term]:
        x, total, _ = elements
        return [b.convert(x / total, element_of(op.output.type))]

    peaks = reduce("arith.maxnumf", op.input, -math.inf)
    (powers,) = generic(
        b, [op.input, peaks], [empty(b, extents, type)], [whole, row, whole], shifted
    ).results
    return generic(
        b, [powers, reduce("arith.addf", powers, 0)], [op.output], [whole, row, whole], scaled
    )


# Each function below gives the element of an op's result at some indices.


def _either(
    b: Builder, inside: Condition, source: SSAValue, at: Sequence[Extent], otherwise: Any
) -> Term:
    return b.branch(inside, lambda: [load(b, source, at)], lambda: [otherwise()])[0]


def _inside(b: Builder, source: SSAValue, at: Sequence[Extent]) -> Condition:
    return b.all(b.compare("ult", *pair) for pair in zip(at, extents_of(b, source), strict=True))


def _extracted(b: Builder, op: stock_tensor.ExtractSliceOp, at: list[Term]) -> Term:
    offsets, _, strides = map(b.extents, slice_of(op)[0])
    for axis, index in zip(kept_axes(op), at, strict=True):
        offsets[axis] = index * strides[axis] + offsets[axis]
    return load(b, op.source, offsets)


def _with_slice(b: Builder, op: stock_tensor.InsertSliceOp, at: list[Term]) -> Term:
    inner: list[Extent] = []
    tests: list[Condition] = []
    for index, (offset, size, stride) in zip(
        at, zip(*map(b.extents, slice_of(op)[0]), strict=True), strict=True
    ):
        inner.append((index - offset) // stride)
        tests += [
            b.compare("ult", inner[-1], size),
            stride == 1 or b.compare("eq", (index - offset) % stride, 0),
        ]
    return _either(
        b,
        b.all(tests),
        op.source,
        [inner[axis] for axis in kept_axes(op)],
        lambda: load(b, op.dest, at),
    )


def _with_element(b: Builder, op: stock_tensor.InsertOp, at: list[Term]) -> Term:
    here = b.all(b.compare("eq", *pair) for pair in zip(at, op.indices, strict=True))
    return b.term(b.select(here, op.scalar, load(b, op.dest, at)))


def _listed(b: Builder, op: stock_tensor.FromElementsOp, at: list[Term]) -> Term:
    position = linear_index(at, extents_of(b, op.result))
    chosen = b.term(op.elements[0] if op.elements else 0, element_of(op.result.type))
    for number, element in enumerate(op.elements[1:], 1):
        chosen = b.term(b.select(b.compare("eq", position, number), element, chosen))
    return chosen


def _generated(b: Builder, op: tensor.PadOp | tensor.GenerateOp, at: list[Term]) -> Term:
    *body, ending = op.body.block.ops
    for argument, index in zip(op.body.block.args, at, strict=True):
        argument.replace_all_uses_with(index.value)
    for each in body:
        each.detach()
        b.place(each)
    return b.term(ending.operands[0])


def _reshaped(b: Builder, op: tensor.ReshapeOp, at: list[Term]) -> Term:
    position = linear_index(at, extents_of(b, op.result))
    return load(b, op.source, unravelled(b, position, extents_of(b, op.source)))


def _coordinates(b: Builder, op: tensor.IndexedOp, at: Sequence[Extent]) -> dict[int, Term]:
    """Where the list of indices at `at` points, along each axis that it has a say in."""
    found: dict[int, Term] = {}
    for position, axis in enumerate(integers_in(op.dims)):
        found[axis] = b.convert(load(b, op.indices, [*at, position]), INDEX)
        check_index(b, axis, found[axis], extents_of(b, op.whole)[axis])
    return found


def _gathered(b: Builder, op: tensor.GatherOp, at: list[Term]) -> Term:
    batch = rank_of(op.indices) - 1
    picked = _coordinates(b, op, at[:batch])
    rest = dict(zip(op.kept_axes, at[batch:], strict=True))
    return load(b, op.source, [(rest | picked)[axis] for axis in range(rank_of(op.source))])


def _scattered(b: Builder, op: tensor.ScatterOp, at: list[Term]) -> Term:
    """Each element looks through all the indices for one that points to it."""
    *batch, _ = extents_of(b, op.indices)

    def search(outer: list[Extent], found: Sequence[Term]) -> Sequence[Term]:
        if len(outer) < len(batch):
            return b.loop((0, batch[len(outer)], 1), lambda i, x: search([*outer, i], x), found)
        picked = _coordinates(b, op, outer)
        inner = [0 if axis in picked else at[axis] for axis in op.kept_axes]
        here = b.all(b.compare("eq", at[axis], index) for axis, index in picked.items())
        return [b.select(here, load(b, op.source, [*outer, *inner]), found[0])]

    return search([], [load(b, op.whole, at)])[0]


def _padded(b: Builder, op: tensor.PadOp, at: list[Term]) -> Term:
    inner = [index - low for index, low in zip(at, padding_of(b, op)[0], strict=True)]
    return _either(b, _inside(b, op.source, inner), op.source, inner, lambda: _generated(b, op, at))


def _concatenated(b: Builder, op: stock_tensor.ConcatOp, at: list[Any], first: int = 0) -> Term:
    axis, part = op.dim.value.data, op.inputs[first]
    extent = extents_of(b, part)[axis]
    inside = first == len(op.inputs) - 1 or b.compare("ult", at[axis], extent)

    def later() -> Term:
        return _concatenated(b, op, [*at[:axis], at[axis] - extent, *at[axis + 1 :]], first + 1)

    return _either(b, inside, part, at, later)


def _expanded(b: Builder, op: stock_tensor.ExpandShapeOp, at: list[Term]) -> Term:
    extents = extents_of(b, op.result)
    groups = groups_of(op)
    return load(
        b, op.src, [linear_index([at[i] for i in g], [extents[i] for i in g]) for g in groups]
    )


def _collapsed(b: Builder, op: stock_tensor.CollapseShapeOp, at: list[Any]) -> Term:
    extents, inner = extents_of(b, op.src), list[Extent]([0] * rank_of(op.src))
    for index, group in zip(at, groups_of(op), strict=True):
        for axis in reversed(group[1:]):
            inner[axis], index = index % extents[axis], index // extents[axis]
        inner[group[0]] = index
    return load(b, op.src, inner)


def _packed(b: Builder, op: pack.PackOp, at: list[Term]) -> Term:
    rank = rank_of(op.source)
    inner: list[Any] = [at[list(op.outer_axes(rank)).index(axis)] for axis in range(rank)]
    for axis, index, tile in zip(
        op.tiled_axes, at[rank:], extents_of(b, op.dest)[rank:], strict=True
    ):
        inner[axis] = inner[axis] * tile + index
    inside = op.padding_value is None or _inside(b, op.source, inner)
    return _either(b, inside, op.source, inner, lambda: b.term(op.padding_value or 0))


def _unpacked(b: Builder, op: pack.UnpackOp, at: list[Term]) -> Term:
    tiles = dict(zip(op.tiled_axes, extents_of(b, op.source)[len(at) :], strict=True))
    outer = [at[axis] // tiles.get(axis, 1) for axis in op.outer_axes(len(at))]
    return load(b, op.source, [*outer, *(at[axis] % tile for axis, tile in tiles.items())])


_ELEMENTS: dict[str, Any] = {
    "tensor.extract_slice": _extracted,
    "tensor.insert_slice": _with_slice,
    "tensor.insert": _with_element,
    "tensor.from_elements": _listed,
    "tensor.pad": _padded,
    "tensor.generate": _generated,
    "tensor.reshape": _reshaped,
    "tensor.gather": _gathered,
    "tensor.scatter": _scattered,
    "tensor.concat": _concatenated,
    "tensor.expand_shape": _expanded,
    "tensor.collapse_shape": _collapsed,
    **dict.fromkeys(("tensor.pack", "linalg.pack"), _packed),
    **dict.fromkeys(("tensor.unpack", "linalg.unpack"), _unpacked),
}
