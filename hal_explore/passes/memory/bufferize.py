"""Replaces tensors with memrefs: `in_place.py` decides what to copy, then each op's rule runs."""

from dataclasses import dataclass

from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import is_tensor
from hal_explore.passes.base import KernelPass
from hal_explore.passes.buffers import BUFFERIZATIONS, Buffers
from hal_explore.passes.editing import drop_carried, erase, ops_in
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
            drop_carried(b, op, is_tensor)
