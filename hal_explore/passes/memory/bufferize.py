"""Replaces tensors with memrefs: `in_place.py` decides what to copy, then each op's rule runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import is_tensor
from hal_explore.passes.base import KernelPass
from hal_explore.passes.buffers import BUFFERIZATIONS, Buffers
from hal_explore.passes.editing import erase, ops_in
from hal_explore.passes.in_place import InPlaceAnalysis


@dataclass(frozen=True)
class Bufferize(KernelPass):
    """No tensors remain. A result goes straight to its subspan where no read can tell.

    Memory that is read before it is written reads as zero.
    """

    name = "kernel-bufferize"

    overlapping: bool = False
    """Whether a subspan that is written may share bytes with another."""

    def rewrite(self, function: Function, b: Builder) -> None:
        ops = ops_in(function)
        # A loop is spread only if it works in place, and copies would undo that.
        is_spread = any(kernel.SPREAD in op.attributes for op in function.body.ops)
        analysis = InPlaceAnalysis(ops, overlapping=self.overlapping and not is_spread)
        buffers = Buffers(function, b, analysis)
        for op in ops:
            b.before(op)
            rule = BUFFERIZATIONS.rule_for(op)
            if rule and rule(buffers, op):
                continue
            if any(is_tensor(value.type) for value in (*op.operands, *op.results)):
                raise cannot_run(op, "on tensors")
        for op in reversed(buffers.replaced):
            erase(op)
        for op in reversed(buffers.carriers):
            _drop_tensors(b, op)


def _drop_tensors(b: Builder, op: Operation) -> None:
    """Rebuild a loop or branch with only the operands, arguments and results that are not tensors."""
    for region in op.regions:
        block = region.block
        assert block.last_op is not None
        block.last_op.operands = _without_tensors(block.last_op.operands)
        for argument in reversed(block.args):
            if is_tensor(argument.type):
                block.erase_arg(argument, safe_erase=False)
    kept = _without_tensors(op.results)
    rebuilt = op.create(
        operands=_without_tensors(op.operands),
        result_types=[result.type for result in kept],
        attributes=op.attributes,
        regions=[op.detach_region(region) for region in op.regions],
    )
    for old, new in zip(kept, b.before(op).insert(rebuilt).results, strict=True):
        old.replace_all_uses_with(new)
    erase(op)


def _without_tensors(values: Sequence[SSAValue]) -> list[SSAValue]:
    return [value for value in values if not is_tensor(value.type)]
