from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation
from xdsl.traits import is_side_effect_free

from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.shapes import is_memref
from hal_explore.dialects.syntax import index_attr
from hal_explore.dialects.upstream import linalg, memref
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ancestor_in, erase, ops_in
from hal_explore.passes.extents import keeps_outputs_in_registers

_MOST_PHASES = 256


@dataclass(frozen=True)
class SplitPhases(KernelPass):
    """A kernel that has only one tile runs its generics one after another, each on all workgroups.

    So it does with loops whose iterations are independent. A workgroup's y is its phase. The
    device must finish each phase before it starts the next, and let all of them share the allocations.
    """

    name = "kernel-split-phases"

    def rewrite(self, function: Function, b: Builder) -> None:
        loop = next((op for op in function.body.ops if isinstance(op, scf.ForOp)), None)
        if (
            kernel.SCHEDULED not in function.attributes
            or loop is None
            or b.ranges.exact(loop.ub) != 1
        ):
            return
        *body, _ = loop.body.block.ops
        phases = [op for op in body if _is_phase(op)]
        if (
            loop.body.block.args[0].first_use
            or not 0 < len(phases) <= _MOST_PHASES
            or not all(map(_can_repeat, body))
        ):
            return
        for op in body:
            op.detach()
            b.before(loop)
            if op not in phases:
                b.place(op)
                continue
            x, phase = (
                b.op("hal.interface.workgroup.id", dimension=index_attr(axis)) for axis in (0, 1)
            )
            is_due = b.compare("eq", phase, phases.index(op))
            if not isinstance(op, linalg.GenericOp):
                count = b.op("hal.interface.workgroup.count", dimension=index_attr(0))
                op.operands = [x.value, op.operands[1], count.value]
            elif keeps_outputs_in_registers(op) and not any(
                isinstance(inner, memref.StoreOp) for inner in ops_in(op)
            ):
                op.attributes[kernel.SPREAD] = UnitAttr()
            else:
                is_due = b.all([is_due, b.compare("eq", x, 0)])
            b.branch(is_due, lambda op=op: (b.place(op), ())[1])
            branch = ancestor_in(loop.parent, op)
            assert branch is not None
            branch.attributes[kernel.PHASES] = UnitAttr()
        erase(loop)
        function.attributes[kernel.PHASES] = index_attr(len(phases))


def _is_phase(op: Operation) -> bool:
    return isinstance(op, linalg.GenericOp) or kernel.INDEPENDENT in op.attributes


def _can_repeat(op: Operation) -> bool:
    """Whether the op can be a phase, or is safe for every workgroup of every phase to repeat."""
    if _is_phase(op) or isinstance(op, kernel.CheckOp):
        return not any(isinstance(inner, memref.AllocOp) for inner in ops_in(op))
    return not op.regions and (
        any(map(is_memref, op.result_types))
        or op.name.startswith(("arith.", "math.", "memref.dealloc"))
        or is_side_effect_free(op)
    )
