from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.microkernel import ARGMAX_TYPES, microkernel_of
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import integer_bits, is_tensor
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ops_in, replace
from hal_explore.passes.microkernels import cpu, rocm
from hal_explore.passes.microkernels.call import Call

_MEANINGS: dict[str, Callable[[Call], Sequence[SSAValue]]] = {
    "iree_uk_mmt4d": cpu.mmt4d,
    "iree_uk_pack": cpu.pack,
    "iree_uk_unpack": cpu.unpack,
    **dict.fromkeys(ARGMAX_TYPES, rocm.argmax),
}
"""Each builds the microkernel's work, and gives its outputs as they are afterwards."""


@dataclass(frozen=True)
class ExpandMicrokernels(KernelPass):
    """Each of IREE's microkernels is `linalg` ops, on just the elements that its arguments name."""

    name = "kernel-expand-microkernels"
    SWEEPS = False

    def rewrite(self, function: Function, b: Builder) -> None:
        for op in ops_in(function):
            if name := microkernel_of(op):
                _expand(b.before(op), op, name)


def _expand(b: Builder, op: Operation, name: str) -> None:
    if name not in _MEANINGS:
        raise cannot_run(op, f"of the microkernel {name}")
    call = Call(b, op, name)
    tensors = [output for output in _MEANINGS[name](call) if is_tensor(output.type)]
    # The function's own result is a status, which these never set.
    statuses = op.results[len(tensors) :]
    if tuple(tensor.type for tensor in tensors) != op.result_types[: len(tensors)] or not all(
        integer_bits(status.type) for status in statuses
    ):
        raise call.refusal("these results")
    replace(op, [*tensors, *(b.constant(0, status.type) for status in statuses)])
