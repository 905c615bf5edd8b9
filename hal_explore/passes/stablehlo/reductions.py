"""Reductions, products and convolutions. Each becomes one `linalg.generic` with reduction loops."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.dense import is_dense, stored_values
from hal_explore.dialects.opaque import OpaqueOp, name_of
from hal_explore.dialects.registry import OPS
from hal_explore.dialects.shapes import element_of, shape_of, stored_bits
from hal_explore.dialects.slices import segmented
from hal_explore.errors import Error
from hal_explore.passes.extents import load, map_of, rank_of
from hal_explore.passes.stablehlo.elementwise import OPERAND_COUNTS, apply, convert, element_from
from hal_explore.passes.stablehlo.movement import Values, broadcast, padded
from hal_explore.passes.stablehlo.source_op import (
    FLOAT,
    Refusal,
    SourceOp,
    kind_of,
    lowers,
    require,
    require_axes,
    retyped,
    signless,
)
from hal_explore.passes.structured import empty, generic
from hal_explore.reader.stablehlo import Layout, fields_in, layouts_in


def _filled(b: Builder, shape: Sequence[int], scalar: Term) -> SSAValue:
    target = empty(b, shape, scalar.type)
    fill = segmented(OPS["linalg.fill"], [scalar.value, target], {}, [target.type])
    return b.insert(fill).results[0]


def _literal(b: Builder, value: Attribute, type: Attribute) -> Term:
    if not is_dense(value) or value.type != type:
        raise Refusal("with this kind of value")
    return b.term(stored_values(value)[0].item(), signless(type))


def _started(b: Builder, shape: Sequence[int], start: SSAValue) -> SSAValue:
    """A tensor of a reduction's initial value. A fill with a constant needs no kernel of its own."""
    if isinstance(start.owner, arith.ConstantOp) and is_dense(value := start.owner.value):
        return _filled(b, shape, _literal(b, value, start.type))
    return broadcast(b, start, shape, [])


def _inputs_and_starts(op: SourceOp, operands: Values) -> tuple[Values, Values]:
    count = len(op.op.results)
    scalars = [TensorType(element_of(type), []) for type in op.types[:count]]
    require(list(op.types[count:]) == scalars and len({*map(shape_of, op.types[:count])}) == 1)
    require(len(op.op.regions) == 1 and len(op.op.regions[0].blocks) == 1)
    body = op.op.regions[0].block
    require(list(body.arg_types) == scalars * 2, "with a body on other types than its inputs'")
    require(body.last_op and name_of(body.last_op) == "stablehlo.return")
    return operands[:count], operands[count:]


def _combined(
    b: Builder, op: SourceOp, totals: Sequence[Term], terms: Sequence[Term]
) -> list[Term]:
    """What the op's body gives."""
    body = op.op.regions[0].block
    known: dict[SSAValue, Term] = dict(zip(body.args, (*totals, *terms), strict=True))

    def scalar(value: SSAValue) -> Term:
        if value in known:
            return known[value]
        is_scalar = value.type == TensorType(signless(value.type), [])
        require(is_scalar, f"with a {value.type} from outside the body")
        return load(b, value, [])

    *steps, ending = body.ops
    for step in steps:
        try:
            result = _step(b, step, [*map(scalar, step.operands)])
        except Error as error:
            raise Refusal(f"whose body has '{name_of(step)}' {error.message}".strip()) from None
        known[step.results[0]] = result
    require(ending.operand_types == body.arg_types[: len(totals)])
    return [*map(scalar, ending.operands)]


def _step(b: Builder, op: Operation, operands: Sequence[Term]) -> Term:
    require(name_of(op).removeprefix("stablehlo.") in (*OPERAND_COUNTS, "constant"), "")
    require(not isinstance(op, OpaqueOp), "in this form")
    step = SourceOp(op)
    require(not step.shape and len(op.results) == 1, f"on {step.result}")
    if step.name == "constant":
        result = _literal(b, step.attribute("value"), step.result)
    else:
        result = element_from(b, step, operands)
    step.require_all_read()
    require(result.type == step.element)
    return result


@lowers("reduce")
def _reduce(b: Builder, op: SourceOp, operands: Values) -> Values:
    inputs, starts = _inputs_and_starts(op, operands)
    shape, count = shape_of(op.types[0]), len(inputs)
    require_axes(axes := op.integers("dimensions"), len(shape))
    # Whether the initial value then counts is left open, and compilers differ.
    require(axes, "across no dimensions")
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    outputs = [_started(b, [shape[axis] for axis in kept], start) for start in starts]
    maps = [AffineMap.identity(len(shape))] * count + [map_of(len(shape), kept)] * count
    return generic(
        b, inputs, outputs, maps, lambda x: _combined(b, op, x[count:], x[:count]), axes
    ).results


class _Window(NamedTuple):
    """How a window slides along one axis of a padded tensor."""

    size: int
    stride: int
    dilation: int

    def positions(self, extent: int) -> int:
        require(self.size > 0, "with an empty window")
        return max((extent - (self.size - 1) * self.dilation - 1) // self.stride + 1, 0)

    def reach(self, position_loop: int, window_loop: int) -> AffineExpr:
        """The tensor's index, from the window's position and a place in the window."""
        position, within = map(AffineExpr.dimension, (position_loop, window_loop))
        return position * self.stride + within * self.dilation


def _edges(op: SourceOp, rank: int) -> list[tuple[int, int]]:
    padding = op.integers("padding", 2 * rank, default=0)
    return [*zip(padding[::2], padding[1::2], strict=True)]


@lowers("reduce_window")
def _reduce_window(b: Builder, op: SourceOp, operands: Values) -> Values:
    inputs, starts = _inputs_and_starts(op, operands)
    rank, count = rank_of(inputs[0]), len(inputs)
    sizes = op.integers("window_dimensions", rank)
    strides, dilations = op.steps("window_strides", rank), op.steps("window_dilations", rank)
    windows = [*map(_Window, sizes, strides, dilations)]
    edges, steps = _edges(op, rank), op.steps("base_dilations", rank)
    inputs = [
        padded(b, source, lambda start=start: load(b, start, []), edges, steps)
        for source, start in zip(inputs, starts, strict=True)
    ]
    shape = [*map(_Window.positions, windows, shape_of(inputs[0].type))]
    # The loops over a window get their extents from a tensor that nothing reads.
    window, within = empty(b, sizes, op.element), range(rank, 2 * rank)
    sliding = AffineMap(2 * rank, 0, tuple(map(_Window.reach, windows, range(rank), within)))
    maps = [sliding] * count + [map_of(2 * rank, within)] + [map_of(2 * rank, range(rank))] * count
    outputs = [_started(b, shape, start) for start in starts]
    return generic(
        b,
        [*inputs, window],
        outputs,
        maps,
        lambda x: _combined(b, op, x[-count:], x[:count]),
        within,
    ).results


def _sum_of_products(
    b: Builder, op: SourceOp, factors: Values, shape: Sequence[int], maps: Sequence[AffineMap]
) -> SSAValue:
    """The first loops run over `shape`, and the rest are summed.

    Each factor is first converted to the result's type, as in StableHLO's own interpreter. Where
    that could round it, implementations differ.
    """
    result = element_of(op.result)
    for element in map(element_of, op.types):
        is_wider = (stored_bits(result) or 0) > (stored_bits(element) or 0)
        is_exact = element == result or (kind_of(result) == FLOAT and is_wider)
        require(is_exact or kind_of(element) != FLOAT, f"from {element} to {result}")

    def body(elements: Sequence[Term]) -> list[Term]:
        x, y = (convert(b, elements[side], op.types[side], result) for side in (0, 1))
        return [apply(b, "add", result, elements[2], apply(b, "multiply", result, x, y))]

    loops, zeros = maps[0].num_dims, _filled(b, shape, b.term(0, op.element))
    maps = [*maps, map_of(loops, range(len(shape)))]
    return generic(b, factors, [zeros], maps, body, range(len(shape), loops)).results[0]


@lowers("dot", "dot_general", operands=2)
def _dot(b: Builder, op: SourceOp, operands: Values) -> Values:
    shapes = [*map(shape_of, op.types)]
    if op.name == "dot":
        require(all(len(shape) in (1, 2) for shape in shapes))
        batched, summed = [list[int](), list[int]()], [[len(shapes[0]) - 1], [0]]
    else:
        fields = fields_in(op.attribute("dot_dimension_numbers"), "dot")
        batched, summed = (
            [fields.pop(f"{side}_{role}_dimensions", list[int]()) for side in ("lhs", "rhs")]
            for role in ("batching", "contracting")
        )
        require(not fields, "with these 'dot_dimension_numbers'")
    for side in (0, 1):
        require_axes(batched[side] + summed[side], len(shapes[side]))
    for left, right in (batched, summed):
        require([shapes[0][axis] for axis in left] == [shapes[1][axis] for axis in right])
    # The loops are the batch, each side's own axes, and then those that are summed.
    shape = [shapes[0][axis] for axis in batched[0]]
    loops = [{axis: loop for loop, axis in enumerate(axes)} for axes in batched]
    for side in (0, 1):
        for axis, extent in enumerate(shapes[side]):
            if axis not in batched[side] + summed[side]:
                loops[side][axis] = len(shape)
                shape.append(extent)
    maps: list[AffineMap] = []
    for loop_of, axes in zip(loops, summed, strict=True):
        loop_of |= {axis: loop for loop, axis in enumerate(axes, len(shape))}
        maps.append(map_of(len(shape) + len(axes), [loop_of[axis] for axis in sorted(loop_of)]))
    return [_sum_of_products(b, op, operands, shape, maps)]


def _with_groups(layout: Layout, split: str) -> Layout:
    """The layout once the features `split` are a group, "g", and a feature within it."""
    at = layout.index(split)
    return [*layout[:at], "g", *layout[at:]]


@lowers("convolution", operands=2)
def _convolution(b: Builder, op: SourceOp, operands: Values) -> Values:
    image, kernel = operands
    layouts, spatial = layouts_in(op.attribute("dimension_numbers")), range(len(op.shape) - 2)
    for layout, letters, type in zip(
        layouts, ("bf", "io", "bf"), (*op.types, op.result), strict=True
    ):
        require(len(layout) == len(shape_of(type)) == len(op.shape))
        require({*layout} == {*letters, *spatial})
    image_layout, kernel_layout, result_layout = layouts
    require(
        not any(op.integers("window_reversal", len(spatial), default=0)), "with a reversed window"
    )
    feature_groups, batch_groups = (
        op.integer(f"{name}_group_count", range(1, 1 << 62)) for name in ("feature", "batch")
    )
    edges = dict[str | int, tuple[int, int]](enumerate(_edges(op, len(spatial))))
    steps = dict[str | int, int](enumerate(op.steps("lhs_dilation", len(spatial))))
    image = padded(
        b,
        image,
        lambda: b.term(0, signless(op.types[0])),
        [edges.get(axis, (0, 0)) for axis in image_layout],
        [steps.get(axis, 1) for axis in image_layout],
    )
    of_image = dict(zip(image_layout, shape_of(image.type), strict=True))
    of_kernel = dict(zip(kernel_layout, shape_of(kernel.type), strict=True))
    groups, batch = feature_groups * batch_groups, of_image["b"] // batch_groups
    require(1 in (feature_groups, batch_groups) and of_kernel["o"] % groups == 0)
    require(
        (of_image["b"], of_image["f"]) == (batch * batch_groups, of_kernel["i"] * feature_groups)
    )
    strides, dilations = (op.steps(key, len(spatial)) for key in ("window_strides", "rhs_dilation"))
    windows = [_Window(of_kernel[axis], strides[axis], dilations[axis]) for axis in spatial]

    of_result: dict[str | int, int] = {
        axis: windows[axis].positions(of_image[axis]) for axis in spatial
    }
    of_result |= {"b": batch, "f": of_kernel["o"]}
    result_shape = [of_result[axis] for axis in result_layout]
    of_kernel |= {"g": groups, "o": of_kernel["o"] // groups}
    of_result |= {"g": groups, "f": of_kernel["o"]}
    kernel_layout, result_layout = (
        _with_groups(kernel_layout, "o"),
        _with_groups(result_layout, "f"),
    )
    kernel = retyped(
        b, kernel, [of_kernel[axis] for axis in kernel_layout], element_of(kernel.type)
    )

    # The loops are the result's axes, and then the window's and the input features, which are summed.
    outer = {axis: loop for loop, axis in enumerate(result_layout)}
    inner: dict[str | int, int] = {
        axis: loop for loop, axis in enumerate((*spatial, "i"), len(outer))
    }
    group = AffineExpr.dimension(outer["g"])
    in_image: dict[str | int, AffineExpr] = {
        axis: windows[axis].reach(outer[axis], inner[axis]) for axis in spatial
    }
    in_image |= {"b": AffineExpr.dimension(outer["b"]), "f": AffineExpr.dimension(inner["i"])}
    if feature_groups > 1:
        in_image["f"] += group * of_kernel["i"]
    if batch_groups > 1:
        in_image["b"] += group * batch
    in_kernel, loops = inner | {"g": outer["g"], "o": outer["f"]}, len(outer) + len(inner)
    maps = [
        AffineMap(loops, 0, tuple(in_image[axis] for axis in image_layout)),
        map_of(loops, [in_kernel[axis] for axis in kernel_layout]),
    ]
    shape = [of_result[axis] for axis in result_layout]
    return [
        retyped(b, _sum_of_products(b, op, [image, kernel], shape, maps), result_shape, op.element)
    ]
