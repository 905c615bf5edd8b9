"""Finds the ops that stand for the work of a whole subgroup or workgroup, and runs each just once.

IREE distributes a kernel in steps. Between two of them, some ops use thread ids while others still
work on a whole tile: a copy to workgroup memory, or a subgroup's product. If every thread ran
`C += A * B` on the same tile, the sum would be wrong. So an op that writes a tile to memory that
threads share, with operands that are the same in all of them, is left to the first.

A tile is a `linalg` op's output or a vector as large as a cooperative matrix. A smaller access is
each thread's own, and may race.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import i1
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import is_side_effect_free

from hal_explore.dialects import kernel, threads
from hal_explore.dialects.builder import Term
from hal_explore.dialects.shapes import is_tensor, is_vector, shape_of
from hal_explore.dialects.upstream import linalg, memref
from hal_explore.dialects.upstream.forall import ForallOp
from hal_explore.passes.editing import ops_in
from hal_explore.passes.threads.foralls import level_of
from hal_explore.passes.threads.workgroup import Workgroup

_SMALLEST_MATRIX = 8 * 8
_VECTOR_STORES = ("vector.transfer_write", "vector.store")


class _Varies(IntEnum):
    """Between which threads a value may differ."""

    NEVER = 0
    BY_SUBGROUP = 1
    BY_LANE = 2


def leave_tiles_to_one_thread(group: Workgroup, function: Operation) -> None:
    ops = ops_in(function)
    if not (writers := [op for op in ops if _writes_tile(op)]):
        return
    variation = _Variation(group, ops)
    levels = {op: level for op in writers if (level := variation.of(op)) < _Varies.BY_LANE}
    if not levels:
        return
    # One subgroup's first thread has every value that the workgroup's does.
    levels |= dict.fromkeys(_feeders(ops, levels, variation), _Varies.BY_SUBGROUP)
    for block in dict.fromkeys(op.parent for op in levels):
        assert block is not None
        for level, run in list(_runs(block, levels)):
            is_all = level is _Varies.NEVER or not group.has_subgroup_size
            _leave_to_first(group, run, group.thread_count if is_all else group.subgroup_size)


def is_pure(op: Operation) -> bool:
    """xDSL does not say so of these two."""
    return is_side_effect_free(op) or op.name in ("arith.remui", "memref.assume_alignment")


def _writes_tile(op: Operation) -> bool:
    if op.results:
        return False
    if op.name in _VECTOR_STORES:
        shape = shape_of(op.operands[0].type)
        return sum(extent > 1 for extent in shape) > 1 and math.prod(shape) >= _SMALLEST_MATRIX
    return isinstance(op, linalg.GenericOp)


class _Variation:
    """How each value varies. Memory that threads share is taken to look the same to them all."""

    def __init__(self, group: Workgroup, ops: Sequence[Operation]) -> None:
        self._ranges = group.b.ranges
        self._lanes = group.subgroup_size if group.has_subgroup_size else group.thread_count
        self._levels: dict[SSAValue, _Varies] = {}
        self._ids: set[SSAValue] = set()
        """Values that are the lane's id plus a multiple of the subgroup size that all lanes share."""
        self._has_changed = True
        while self._has_changed:
            self._has_changed = False
            for op in ops:
                self._visit(op)

    def of(self, op: Operation) -> _Varies:
        """Of what an op takes, and of whether it runs at all."""
        inner = (operand for child in op.walk() for operand in child.operands)
        return max(self._among(inner), self._control(op))

    def _among(self, values: Iterable[SSAValue]) -> _Varies:
        return max((self._levels.get(v, _Varies.NEVER) for v in values), default=_Varies.NEVER)

    def _control(self, op: Operation) -> _Varies:
        match parent := op.parent_op():
            case scf.ForOp():
                return max(self._among(parent.operands[:3]), self._control(parent))
            case scf.IfOp() | ForallOp() if level_of(parent) is None:
                return max(self._among(parent.operands), self._control(parent))
            case scf.WhileOp() | ForallOp():
                return _Varies.BY_LANE
            case _:
                return _Varies.NEVER

    def _raise(self, values: Iterable[SSAValue], level: _Varies) -> None:
        for value in values:
            if level > self._levels.get(value, _Varies.NEVER):
                self._levels[value] = level
                self._has_changed = True

    def _visit(self, op: Operation) -> None:
        if isinstance(op, scf.YieldOp):
            parent = op.parent_op()
            assert parent is not None
            for value, result in zip(op.operands, parent.results, strict=False):
                self._raise([result], max(self._among([value]), self._control(op)))
        elif isinstance(op, scf.ForOp):
            counter, *carried = op.body.block.args
            self._raise([counter], self._among([op.lb, op.step]))
            for start, argument, result in zip(op.iter_args, carried, op.results, strict=True):
                self._raise([argument, result], self._among([start, result]))
        elif isinstance(op, scf.WhileOp) or level_of(op):
            arguments = (argument for region in op.regions for argument in region.block.args)
            self._raise([*arguments, *op.results], _Varies.BY_LANE)
        elif op.results and not isinstance(op, scf.IfOp):
            self._raise(op.results, self._computed(op))

    def _computed(self, op: Operation) -> _Varies:
        if isinstance(op, memref.AllocOp):
            is_shared = threads.WORKGROUP_MEMORY in op.attributes
            return _Varies.NEVER if is_shared else _Varies.BY_LANE
        if isinstance(op, threads.ThreadIdOp):
            self._ids.add(op.result)
            return _Varies.BY_LANE
        if op.name in ("arith.divui", "arith.remui") and op.operands[0] in self._ids:
            divisor = self._ranges.exact(op.operands[1])
            if divisor and divisor % self._lanes == 0:
                if op.name == "arith.divui":
                    return _Varies.BY_SUBGROUP
                self._ids.add(op.results[0])
        is_plain = is_pure(op) or op.name.startswith(("vector.", "memref."))
        if not is_plain or any(map(is_tensor, op.result_types)):
            return _Varies.BY_LANE
        if not op.regions:
            is_known = len(op.results) == 1 and self._ranges.exact(op.results[0]) is not None
            return _Varies.NEVER if is_known else self._among(op.operands)
        return self.of(op)


def _feeders(
    ops: Sequence[Operation], writers: Iterable[Operation], variation: _Variation
) -> list[Operation]:
    """The ops on vectors whose results only the writers need, directly or through loops."""
    found = {
        op: None
        for op in ops
        if op.results
        and not op.regions
        and all(map(is_vector, op.result_types))
        and not isinstance(op, arith.ConstantOp)
        and variation.of(op) < _Varies.BY_LANE
    }
    kept = set(writers)
    pending = [op for op in ops if op not in found and op not in kept and not _passes_on(op)]
    needed = [operand for op in pending for operand in op.operands if is_vector(operand.type)]
    seen: set[SSAValue] = set()
    while needed:
        if (value := needed.pop()) not in seen:
            seen.add(value)
            if isinstance(value.owner, Operation):
                found.pop(value.owner, None)
            needed += (source for source in _sources(value) if is_vector(source.type))
    return list(found)


def _passes_on(op: Operation) -> bool:
    return isinstance(op, scf.ForOp) or (
        isinstance(op, scf.YieldOp) and isinstance(op.parent_op(), scf.ForOp)
    )


def _sources(value: SSAValue) -> Sequence[SSAValue]:
    owner = value.owner
    op = owner.parent_op() if isinstance(owner, Block) else owner
    if not isinstance(op, scf.ForOp):
        return op.operands if op is not None else ()
    carried = op.body.block.args[1:] if isinstance(owner, Block) else op.results
    position, ending = list[SSAValue](carried).index(value), op.body.block.last_op
    assert ending is not None
    return op.iter_args[position], ending.operands[position]


def _runs(
    block: Block, levels: dict[Operation, _Varies]
) -> Iterator[tuple[_Varies, list[Operation]]]:
    """The block's ops that are in `levels`, in groups that can each move down to their last."""
    run: list[Operation] = []
    for op in block.ops:
        is_neutral = isinstance(op, kernel.CheckOp | kernel.ReportOp) or (
            op.next_op is not None and not op.regions and is_pure(op)
        )
        if run and (levels[op] is not levels[run[0]] if op in levels else not is_neutral):
            yield levels[run[0]], run
            run = []
        if op in levels:
            run.append(op)


def _leave_to_first(group: Workgroup, run: Sequence[Operation], sharers: int) -> None:
    """The other threads get zeros for the results, which they only pass on."""
    assert run[-1].next_op is not None
    b = group.b.before(run[-1].next_op)
    b.location = run[-1].location
    is_first = b.term(b.compare("eq", group.thread_id() % sharers, 0), i1)
    inside = set(run)
    uses = {
        result: outside
        for op in run
        for result in op.results
        if (outside := [use for use in result.uses if use.operation not in inside])
    }

    def work() -> Sequence[Term]:
        for op in run:
            op.detach()
            b.place(op)
        return [b.term(result) for result in uses]

    results = b.branch(is_first, work, lambda: [b.term(0, result.type) for result in uses])
    for outside, result in zip(uses.values(), results, strict=True):
        for use in outside:
            use.operation.operands[use.index] = result.value
