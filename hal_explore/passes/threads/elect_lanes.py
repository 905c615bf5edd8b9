"""Runs the stages in which IREE has tiled a product to subgroups, but not yet made it matrix ops."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)

from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.launch_config import has_pipeline
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import is_memref
from hal_explore.dialects.slices import integers_in
from hal_explore.dialects.upstream import affine, gpu, linalg, memref, vector
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in, replace
from hal_explore.passes.threads.workgroup import Workgroup


@dataclass(frozen=True)
class ElectLanes(KernelPass):
    """In IREE's pipeline for cooperative matrices, one lane runs each op that stands for a subgroup.

    Those are the ops on tiles whose operands are the same in all its lanes. If each lane ran them,
    a product would be added to its result once for each.
    """

    name = "kernel-elect-lanes"
    SWEEPS = False

    def rewrite(self, function: Function, b: Builder) -> None:
        if not has_pipeline(function, "CooperativeMatrixVectorize"):
            return
        ops = ops_in(function)
        products = [*filter(_is_product, ops)]
        if not products or not any(isinstance(op, gpu.IndexOp) for op in ops):
            return
        group = Workgroup(b, products[0])
        own = _reached_from(_own_values(ops, group), _may_differ(group.subgroup_size))
        elected = [op for op in ops if op not in own and _works_on_tiles(op)]
        results = (result for op in elected for result in op.results)
        for op in (*products, *_reached_from(results, lambda op, _: op.results)):
            if op in own:
                raise cannot_run(
                    op, "on the tiles of a subgroup, if it may differ from lane to lane"
                )
        is_first = b.before(ops[0]).compare("eq", group.lane_id(), 0)
        for op in elected:
            _run_if(b.before(op), b.term(is_first, i1), op)


def _is_product(op: Operation) -> bool:
    if isinstance(op, linalg.DestinationOp):
        return _works_on_tiles(op) and op.uses_values_of(len(op.inputs))
    return isinstance(op, vector.ContractOp)


def _works_on_tiles(op: Operation) -> bool:
    if isinstance(op, linalg.DestinationOp | memref.CopyOp | vector.TransferOp):
        return any(is_memref(operand.type) for operand in op.operands)
    return isinstance(op, vector.ContractOp)


def _own_values(ops: Sequence[Operation], group: Workgroup) -> Iterable[SSAValue]:
    """The ids that differ within a subgroup, and each thread's private memory."""
    has_whole_rows = group.size[0] % group.subgroup_size == 0
    for op in ops:
        if isinstance(op, gpu.ThreadIdOp):
            if op.axis == 0 or not has_whole_rows:
                yield op.result
        elif isinstance(op, gpu.LaneIdOp):
            yield op.result
        elif (
            isinstance(op, memref.AllocOp) and gpu.address_space_of(op.memref.type) != gpu.WORKGROUP
        ):
            yield op.memref


_Dependents = Callable[[Operation, int], Sequence[SSAValue]]
"""The results of an op that depend on its operand of that number."""


def _reached_from(sources: Iterable[SSAValue], dependents: _Dependents) -> set[Operation]:
    """The ops that depend on any of these values, and all that is nested in those."""
    values, reached = dict.fromkeys(sources), set[Operation]()
    pending = list(values)
    while pending:
        for use in pending.pop().uses:
            op = use.operation
            if isinstance(op, scf.YieldOp) or (isinstance(op, scf.ForOp) and use.index > 2):
                found = _carried_by(op, use.index)
            else:
                inner = ops_in(op)
                reached |= {op, *inner}
                found = [*dependents(op, use.index), *(r for one in inner for r in one.results)]
            pending += [value for value in found if value not in values]
            values |= dict.fromkeys(found)
    return reached


def _carried_by(op: Operation, operand: int) -> Sequence[SSAValue]:
    holder, place = (op.parent_op(), operand) if isinstance(op, scf.YieldOp) else (op, operand - 3)
    if isinstance(holder, scf.ForOp):
        return holder.body.block.args[1 + place], holder.results[place]
    return holder.results if holder else ()


def _may_differ(lanes: int) -> _Dependents:
    """A thread's id, divided by a multiple of `lanes`, is the same in all of its subgroup."""

    def dependents(op: Operation, operand: int) -> Sequence[SSAValue]:
        id = op.operands[operand].owner
        if not isinstance(id, gpu.ThreadIdOp) or id.axis:
            return op.results
        if isinstance(op, affine.DelinearizeOp) and not op.dynamic_basis:
            basis = integers_in(op.static_basis)[::-1]
            divisors = [math.prod(basis[:count]) for count in range(len(op.results))][::-1]
            return [index for index, by in zip(op.results, divisors, strict=True) if by % lanes]
        if isinstance(op, affine.MapOp):
            dims = op.map.data.num_dims
            name = AffineDimExpr(operand) if operand < dims else AffineSymExpr(operand - dims)
            if not any(_tells_lanes_apart(expr, name, lanes) for expr in op.map.data.results):
                return ()
        return op.results

    return dependents


def _tells_lanes_apart(expr: AffineExpr, id: AffineExpr, lanes: int) -> bool:
    if not isinstance(expr, AffineBinaryOpExpr):
        return expr == id
    is_division = expr.kind is AffineBinaryOpKind.FloorDiv and expr.lhs == id
    if is_division and isinstance(expr.rhs, AffineConstantExpr) and expr.rhs.value % lanes == 0:
        return False
    return _tells_lanes_apart(expr.lhs, id, lanes) or _tells_lanes_apart(expr.rhs, id, lanes)


def _run_if(b: Builder, condition: Term, op: Operation) -> None:
    results = b.branch(
        condition,
        lambda: [*map(b.term, b.place(op.clone()).results)],
        lambda: [b.term(0, type) for type in op.result_types],
    )
    replace(op, results)
