"""How data moves through a kernel, from the subspans that it reads to those that it writes."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import MemRefType, TensorType
from xdsl.ir import Operation, SSAValue

from hal_explore.analysis.kernel.effects import READS, WRITES, effect_on
from hal_explore.dialects.dispatch import DispatchTensorType
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.upstream import linalg, tensor


@dataclass(frozen=True)
class Flow:
    source: Operation
    target: Operation
    value: SSAValue


def _steps(root: Operation) -> Iterator[Operation]:
    """Every op, with the body of a `linalg` op counted as part of it."""
    for region in root.regions:
        for block in region.blocks:
            for op in block.ops:
                if not isinstance(op, linalg.DestinationOp | tensor.PadOp):
                    yield from _steps(op)
                yield op


def dataflow(function: Function) -> list[Flow]:
    """The edges between the ops that handle tensors or memrefs. A write points at the memory written."""
    flows: list[Flow] = []
    producers: dict[SSAValue, Operation] = {}
    for op in _steps(function):
        is_whole = isinstance(op, linalg.DestinationOp | tensor.PadOp)
        uses = [
            (user, i, v)
            for user in (op.walk() if is_whole else [op])
            for i, v in enumerate(user.operands)
            if v in producers
        ]
        for user, number, value in uses:
            is_memory = isinstance(value.type, MemRefType | DispatchTensorType)
            effect = effect_on(user, number)[0] if is_memory else READS
            if effect != WRITES:
                flows.append(Flow(producers[value], op, value))
            if effect >= WRITES:
                flows.append(Flow(op, producers[value], value))
        makes_data = any(isinstance(result.type, TensorType | MemRefType) for result in op.results)
        if (uses or makes_data or isinstance(op, SubspanOp)) and not isinstance(op, tensor.EmptyOp):
            producers |= dict.fromkeys(op.results, op)
        if uses and op.name == "scf.yield" and (parent := op.parent_op()):
            producers |= dict.fromkeys(parent.results, op)
    return list({(flow.source, flow.target): flow for flow in flows}.values())
