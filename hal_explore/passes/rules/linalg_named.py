"""Rewrites `linalg`'s named ops as `linalg.generic`."""

import math
from collections.abc import Sequence
from typing import cast

from xdsl.dialects.builtin import (
    AnyFloat,
    f32,
    i1,
)
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.ir.affine import (
    AffineMap,
)
from xdsl.utils.exceptions import VerifyException

from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.semantics import DIVISIONS
from hal_explore.dialects.shapes import (
    element_of,
    integer_bits,
    part_of,
)
from hal_explore.dialects.upstream import linalg
from hal_explore.passes.bounds import (
    GUARDS,
    check_same_shape,
)
from hal_explore.passes.extents import (
    SHAPES,
    SameShapeAs,
    extents_of,
    loops_in,
    map_of,
)
from hal_explore.passes.generalization import GENERALIZATIONS
from hal_explore.passes.structured import (
    Body,
    empty,
    fill,
    generic,
)


@GENERALIZATIONS.register(linalg.AxesOp)
def _generalize_axes_op(b: Builder, op: linalg.AxesOp) -> Sequence[SSAValue]:
    """For `map`, `reduce`, `broadcast` and `transpose`."""
    maps = op.maps
    return generic(b, op.inputs, op.outputs, maps, _body(b, op), _reductions(maps)).results


def _reductions(maps: Sequence[AffineMap]) -> list[int]:
    written = loops_in(maps[-1])
    return [loop for loop in range(maps[-1].num_dims) if loop not in written]


def _body(b: Builder, op: linalg.AxesOp) -> Body | Region:
    if op.body:
        if len((block := op.body[0].block).args) < len(op.operands):
            block.insert_arg(element_of(op.outputs[0].type), len(block.args))
        return op.detach_region(0)
    if op.payload is None:
        return lambda x: x[:1]
    name = op.payload.data
    type = element_of(op.outputs[0].type)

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


def _on_booleans(op: Operation, name: str) -> str:
    """In a named op, MLIR adds i1 by OR, where `arith.addi` would wrap."""
    if name == "arith.subi" or name in DIVISIONS:
        raise cannot_run(op, "on i1, for which MLIR defines no subtraction or division")
    return "arith.ori" if name == "arith.addi" else name


@GENERALIZATIONS.register(linalg.NamedOp)
def _generalize_named(b: Builder, op: linalg.NamedOp) -> Sequence[SSAValue]:
    named = op.named
    type = element_of(op.outputs[0].type)
    unsigned = "unsigned" in f"{op.name} {op.get_attr_or_prop('cast')}"

    def body(arguments: Sequence[Term]) -> list[Term]:
        if named.rule == "arith.select":
            return [_scalar(b, op, named.rule, arguments[:3], type)]
        if any(bool(part_of(x.type) or part_of(type)) and x.type != type for x in arguments):
            raise cannot_run(op, "between these types")
        *inputs, total = (b.convert(argument, type, unsigned=unsigned) for argument in arguments)
        if named.rule == "copy":
            return inputs
        if named.rule != "multiply":
            # The rule lists the op for floats, then for integers, then for complex numbers.
            names = named.rule.split()
            name = names[
                min(2 if part_of(type) else 1 if integer_bits(type) else 0, len(names) - 1)
            ]
            if type == i1:
                name = _on_booleans(op, name)
            return [_scalar(b, op, name, (total, inputs[0]) if named.windowed else inputs, type)]
        if type == i1 and len(inputs) > 2:
            raise cannot_run(op, "on i1, for which MLIR defines no subtraction")
        x, y = inputs if len(inputs) == 2 else (inputs[0] - inputs[2], inputs[1] - inputs[3])
        if isinstance(type, AnyFloat):  # A term's operators would let the two be fused.
            return [b.op("arith.addf", total, b.op("arith.mulf", x, y))]
        return [total | (x & y) if type == i1 else total + x * y]

    maps = op.maps
    return generic(b, op.inputs, op.outputs, maps, body, _reductions(maps)).results


@SHAPES.register(linalg.SoftmaxOp)
def _softmax_shape(b: Builder, op: linalg.SoftmaxOp) -> SameShapeAs:
    return SameShapeAs([op.output])


@GUARDS.register(linalg.SoftmaxOp)
def _guard_softmax(b: Builder, op: linalg.SoftmaxOp) -> None:
    check_same_shape(b, extents_of(b, op.input), extents_of(b, op.output))


IN_OWN_TYPE = "kernel.in_own_type"
"""On a softmax of narrow floats: it computes in those, as IREE's does, and not in f32."""


@GENERALIZATIONS.register(linalg.SoftmaxOp)
def _generalize_softmax(b: Builder, op: linalg.SoftmaxOp) -> Sequence[SSAValue]:
    stored = element_of(op.input.type)
    if not op.results or not isinstance(stored, AnyFloat):
        raise cannot_run(op, "on memrefs, or on elements that are not real floats")
    type = stored if stored.bitwidth > 32 or IN_OWN_TYPE in op.attributes else f32
    axis = op.dimension.value.data
    extents = extents_of(b, op.input)
    others = [other for other in range(len(extents)) if other != axis]
    whole = AffineMap.identity(len(extents))
    row = map_of(len(extents), others)

    def reduce(name: str, source: SSAValue, start: float) -> SSAValue:
        def step(elements: Sequence[Term]) -> list[Term]:
            x, total = elements
            return [b.op(name, total, b.convert(x, type))]

        totals = fill(b, empty(b, [extents[other] for other in others], type), start).results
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
    ).results
