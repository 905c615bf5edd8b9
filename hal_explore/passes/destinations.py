"""How a tensor passes from op to op: which operand each result is a changed copy of."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.dialects import tensor as stock_tensor
from xdsl.ir import BlockArgument, Operation, OpResult, Region, SSAValue

from hal_explore.dialects import iree_gpu, kernel
from hal_explore.dialects.shapes import is_tensor
from hal_explore.dialects.upstream import linalg
from hal_explore.dialects.upstream.forall import ForallOp
from hal_explore.dialects.upstream.vector import TransferWriteOp
from hal_explore.dialects.upstream.vector_memory import MaskedWriteOp

ControlFlow = scf.ForOp | scf.WhileOp | scf.IfOp
VectorWrite = TransferWriteOp | MaskedWriteOp
Insertion = stock_tensor.InsertOp | stock_tensor.InsertSliceOp | VectorWrite
WithOutputs = linalg.GenericOp | kernel.UpdateOp | ForallOp
Writer = WithOutputs | Insertion | ControlFlow | iree_gpu.ValueBarrierOp
"""An op whose results bufferization gives memory that nothing else uses."""


def carries_tensors(op: Operation) -> bool:
    """Whether the op is a loop or branch that takes or gives a tensor."""
    return isinstance(op, ControlFlow | ForallOp) and any(
        is_tensor(value.type) for value in (*op.operands, *op.results)
    )


def passed_on(region: Region) -> Sequence[SSAValue]:
    """The values that a region of a loop or branch ends with."""
    ending = region.block.last_op
    assert ending is not None
    return ending.args if isinstance(ending, scf.ConditionOp) else ending.operands


class Handover(NamedTuple):
    """One value that a loop or branch carries."""

    senders: Sequence[tuple[Operation, int]]
    """The ops that may give it, each with the number of its operand."""
    receivers: Sequence[SSAValue]
    """The arguments and results that it becomes."""


def handovers_of(op: ControlFlow) -> list[Handover]:
    def linked(
        senders: Sequence[Operation | None], *receivers: Sequence[SSAValue]
    ) -> list[Handover]:
        """The last operands of each sender become the values of each receiver."""
        return [
            Handover([(sender, len(sender.operands) + n) for sender in senders if sender], values)
            for n, values in enumerate(zip(*receivers, strict=True), -len(receivers[0]))
        ]

    endings = [block.last_op for region in op.regions for block in region.blocks]
    if isinstance(op, scf.ForOp):
        return linked([op, *endings], op.body.block.args[1:], op.results)
    if isinstance(op, scf.WhileOp):
        before, after = (region.block.args for region in op.regions)
        return linked([op, endings[1]], before) + linked(endings[:1], after, op.results)
    return linked(endings, op.results)


def starts_of(op: Operation) -> Sequence[SSAValue]:
    """The operands that an op would write over, if it worked in place."""
    if isinstance(op, WithOutputs):
        return op.outputs
    if isinstance(op, Insertion):
        return [op.dest]
    if isinstance(op, iree_gpu.ValueBarrierOp):
        return op.inputs
    if isinstance(op, scf.ForOp):
        return op.iter_args
    if isinstance(op, scf.WhileOp):
        return op.arguments
    if isinstance(op, scf.IfOp):
        return [start for start in _branch_starts(op) if start is not None]
    return ()


def start_of(value: SSAValue) -> SSAValue | None:
    """The one of its op's `starts_of` whose memory a result would have."""
    if not isinstance(value, OpResult) or not isinstance(op := value.op, Writer):
        return None
    if isinstance(op, scf.IfOp):
        return _branch_starts(op)[value.index]
    if isinstance(op, scf.WhileOp):
        position = kept_positions(op)[value.index]
        return None if position is None else op.arguments[position]
    return starts_of(op)[value.index]


def kept_positions(op: scf.WhileOp) -> list[int | None]:
    """For each result, the position of the operand that it is a changed copy of."""
    found: list[int | None] = []
    arguments = op.before_region.block.args
    for value in passed_on(op.before_region):
        origin = _origin_in(op, value)
        position = arguments.index(origin) if origin in arguments else None
        found.append(None if position in found else position)
    return found


def _branch_starts(op: scf.IfOp) -> list[SSAValue | None]:
    """For each result, a tensor from outside that every branch yields, changed or not."""
    found: list[SSAValue | None] = []
    for number, result in enumerate(op.results):
        first, second = (_origin_in(op, passed_on(region)[number]) for region in op.regions)
        is_shared = is_tensor(result.type) and first is second and first not in found
        found.append(first if is_shared else None)
    return found


def _origin_in(op: Operation, value: SSAValue) -> SSAValue:
    """Follow `start_of` back for as long as it stays inside an op."""
    while is_defined_in(op, value) and (start := start_of(value)) is not None:
        value = start
    return value


def is_defined_in(op: Operation, value: SSAValue) -> bool:
    return value.owner is not op and op.is_ancestor(value.owner)


def shaped_like(argument: BlockArgument) -> SSAValue | None:
    """A value whose shape an argument of a loop or an update always has."""
    match op := argument.block.parent_op():
        case scf.ForOp():
            return op.iter_args[argument.index - 1]
        case scf.WhileOp() if argument.block is op.before_region.block:
            return op.arguments[argument.index]
        case scf.WhileOp():
            return op.results[argument.index]
        case iree_gpu.BarrierRegionOp():
            return op.inputs[argument.index]
        case ForallOp() | kernel.UpdateOp():
            return op.outputs[argument.index - len(op.counters)]
        case _:
            return None
