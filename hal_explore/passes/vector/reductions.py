"""Rules for reductions, scans and products. Each takes its terms in order, in the written type."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np
from xdsl.dialects import vector as stock_vector
from xdsl.ir import Attribute, Operation

from hal_explore.dialects.builder import Term
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.semantics import COMBINERS, combiner_of_kind
from hal_explore.dialects.shapes import element_of, integer_bits, shape_of, stored_bits
from hal_explore.dialects.slices import integers_in
from hal_explore.dialects.upstream import vector
from hal_explore.passes.extents import loops_of
from hal_explore.passes.vector.loops import elementwise, fold
from hal_explore.passes.vector.masks import factors_of, mask_around
from hal_explore.passes.vector.tables import LOWERINGS, Table, Vectors

Step = Callable[..., Term]


def _combiner(op: Operation, kind: str, element: Attribute) -> str:
    if (name := combiner_of_kind(kind, is_float=not integer_bits(element))) is None:
        raise cannot_run(op, f"of kind {kind} on {element}")
    return name


def _fold_masked(
    v: Vectors, op: Operation, step: Step, start: Table, terms: Sequence[Table], order: list[int]
) -> Table:
    """`fold` with the axes in this order. A step that a `vector.mask` turns off changes nothing."""
    mask = mask_around(v, op)
    if mask is not None and mask.shape != (terms[0].shape or (1,)):
        raise ValueError("its mask has the wrong shape")
    if start.shape != tuple(terms[0].shape[axis] for axis in order[: start.ndim]):
        raise ValueError("its accumulator has the wrong shape")
    factors = [] if mask is None else factors_of(v, mask.reshape(terms[0].shape))

    def masked_step(total: Term, *rest: Term) -> Term:
        following = step(total, *rest[: len(terms)])
        if not factors:
            return following
        return v.b.select(reduce(Term.__and__, rest[len(terms) :]), following, total)

    return fold(v, masked_step, start, *(table.transpose(order) for table in (*terms, *factors)))


@LOWERINGS.register(vector.ReductionOp, vector.MultiReductionOp)
def _reduction(v: Vectors, op: vector.ReductionOp | vector.MultiReductionOp) -> Sequence[Table]:
    b, source = v.b, v[op.source]
    element = v.element(source)
    name = _combiner(op, op.kind.data.value, element)
    axes = range(source.ndim)
    reduced = axes if isinstance(op, vector.ReductionOp) else sorted(integers_in(op.reduction_dims))
    kept = [axis for axis in axes if axis not in reduced]
    # The back ends' own reduction would round a narrow float only once, at the end.
    is_native = (integer_bits(element) or stored_bits(element) in (32, 64)) and (
        mask_around(v, op) is None and 1 < source.size <= v.most_in_registers
    )
    if is_native and all(source.shape[axis] == 1 for axis in kept):
        operands = [v.in_registers(source.ravel())]
        if op.start:
            operands.append(v.in_registers(v[op.start], ()))
        flags = {"fastmath": op.fastmath} if op.fastmath else {}
        total = b.op("vector.reduction", *operands, type=element, kind=op.kind, **flags)
        return [v[total.value].reshape([1] * len(kept))]
    identity = COMBINERS[name].identity(integer_bits(element) or 0)
    start = v[op.start or b.constant(identity, element)]
    return [_fold_masked(v, op, partial(b.op, name), start, [source], [*kept, *reduced])]


@LOWERINGS.register(vector.ScanOp)
def _scan(v: Vectors, op: vector.ScanOp) -> Sequence[Table]:
    """As in MLIR's lowering, an inclusive scan does not use its initial value."""
    axis = op.reduction_dim.value.data
    source = np.moveaxis(v[op.source], axis, 0)
    name = _combiner(op, op.kind.data.value, v.element(source))
    terms = [source[index, ...] for index in range(len(source))]
    first, *rest = terms if op.inclusive.value.data else [v[op.start], *terms[:-1]]
    totals = [first]
    for term in rest:
        totals.append(elementwise(v, partial(v.b.op, name), totals[-1], term))
    return [np.stack(totals, axis), totals[-1]]


def _multiply_add(v: Vectors, op: vector.ProductOp) -> Step:
    b, element = v.b, element_of(op.result.type)
    name, multiply = _combiner(op, op.kind_name, element), _combiner(op, "mul", element)

    def step(total: Term, x: Term, y: Term) -> Term:
        if name == "arith.addf":
            return b.op("math.fma", x, y, total)
        return b.op(name, total, b.op(multiply, x, y))

    return step


@LOWERINGS.register(vector.OuterProductOp)
def _outer_product(v: Vectors, op: vector.OuterProductOp) -> Sequence[Table]:
    lhs, rhs = v[op.lhs], v[op.rhs]
    terms = np.broadcast_arrays(lhs.reshape(-1, *[1] * rhs.ndim), rhs)
    if op.start is None:
        multiply = _combiner(op, "mul", v.element(lhs))
        return [elementwise(v, partial(v.b.op, multiply), *terms)]
    order = list(range(terms[0].ndim))
    return [_fold_masked(v, op, _multiply_add(v, op), v[op.start], terms, order)]


@LOWERINGS.register(vector.ContractOp)
def _contract(v: Vectors, op: vector.ContractOp) -> Sequence[Table]:
    """Narrow operands are first extended to the accumulator's type, and integers are signed."""
    element = element_of(op.result.type)
    loops = range(len(op.iterator_types))
    lhs, rhs, parallel = (loops_of(map.data) for map in op.indexing_maps)
    if lhs is None or rhs is None or parallel is None:
        raise ValueError("its maps must be projected permutations")
    extents: dict[int, int] = {}
    for operand, own in zip(op.operands, (lhs, rhs, parallel), strict=True):
        for loop, extent in zip(own, shape_of(operand.type), strict=True):
            if extents.setdefault(loop, extent) != extent:
                raise ValueError(f"its operands disagree on the extent of d{loop}")
    shape = [extents.get(loop, 1) for loop in loops]

    def over_all_loops(table: Table, own: list[int]) -> Table:
        if v.element(table) != element:
            table = elementwise(v, partial(v.b.convert, element=element), table)
        missing = [loop for loop in loops if loop not in own]
        return np.broadcast_to(np.expand_dims(table.transpose(np.argsort(own)), missing), shape)

    terms = [over_all_loops(v[op.lhs], lhs), over_all_loops(v[op.rhs], rhs)]
    order = [*parallel, *(loop for loop in loops if loop not in parallel)]
    return [_fold_masked(v, op, _multiply_add(v, op), v[op.operands[2]], terms, order)]


@LOWERINGS.register(stock_vector.FMAOp)
def _fma(v: Vectors, op: stock_vector.FMAOp) -> Sequence[Table]:
    return [elementwise(v, partial(v.b.op, "math.fma"), *(v[x] for x in op.operands))]
