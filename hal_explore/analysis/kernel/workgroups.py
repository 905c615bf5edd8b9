"""How many workgroups a dispatch has."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from hal_explore.analysis.kernel.subspans import interface_ops
from hal_explore.dialects.dispatch import WorkloadOrdinalOp
from hal_explore.dialects.hal.executable import ExportOp, Function, ReturnOp
from hal_explore.dialects.hal.interface import WorkgroupCountOp, WorkgroupIdOp
from hal_explore.dialects.launch_config import CountHintOp, is_left_open
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.ranges import Ranges
from hal_explore.dialects.syntax import INDEX
from hal_explore.errors import counted

_OVERRIDE = "pass workgroups=(x, y, z)"


def workload_of(function: Function, ranges: Ranges) -> dict[int, int]:
    """The elements of the workload that the kernel gets through its constants, by ordinal."""
    ops = (op for op in interface_ops(function) if isinstance(op, WorkloadOrdinalOp))
    found = {op.ordinal.value.data: ranges.exact(op.operand) for op in ops}
    return {ordinal: value for ordinal, value in found.items() if value is not None}


def workgroup_count(
    export: ExportOp, function: Function | None, ranges: Ranges, workload: Sequence[int] | None
) -> Sequence[int]:
    """Evaluate the export's count region. `function` is the kernel before lowering, with its `ranges`."""
    block = export.count.blocks.first
    if block is None:
        sizes = zip([*(workload or ()), 1, 1, 1], export.size, strict=False)
        return [-(-work // size) for work, size in sizes]
    ending = block.last_op
    if function and is_left_open(export.count):
        return _count_left_open(export, function, ranges)
    arguments = [argument for argument in block.args if argument.type == INDEX]
    if workload is not None and len(workload) != len(arguments):
        raise error_at(
            export,
            f"the count region takes a workload of {counted(len(arguments), 'value')}, not {len(workload)}",
        )
    given = (
        workload_of(function, ranges)
        if function and workload is None
        else dict(enumerate(workload or ()))
    )
    known: dict[SSAValue, int | None] = {
        argument: given.get(i) for i, argument in enumerate(arguments)
    }
    inner = Ranges(known.get)
    count = (
        [inner.exact(operand) for operand in ending.operands]
        if isinstance(ending, ReturnOp)
        else [None]
    )
    if None not in count:
        return [extent or 0 for extent in count]
    if None in known.values():
        hint = f"pass workload= with {counted(len(arguments), 'value')}, or {_OVERRIDE}"
        raise error_at(
            export, "the workgroup count depends on a workload that the constants do not give", hint
        )
    raise error_at(export, "the workgroup count cannot be worked out from the workload", _OVERRIDE)


def _count_left_open(export: ExportOp, function: Function, ranges: Ranges) -> Sequence[int]:
    """Choose a count where the export leaves it to the compiler.

    The kernel may hint at one. If not, one workgroup covers all the work, provided that the
    kernel reads the workgroup count on each axis on which it reads its id, as a grid-stride loop does.
    """
    ops = list(interface_ops(function))
    if hints := [_hinted_count(op, ranges) for op in ops if isinstance(op, CountHintOp)]:
        return [max(counts) for counts in zip(*hints, strict=True)]
    ids, counts = (
        {op.axis for op in ops if isinstance(op, kind)}
        for kind in (WorkgroupIdOp, WorkgroupCountOp)
    )
    if not ids <= counts:
        raise error_at(
            export,
            "the kernel uses its workgroup id, but the export does not say how many there are",
            _OVERRIDE,
        )
    return 1, 1, 1


def _hinted_count(hint: CountHintOp, ranges: Ranges) -> list[int]:
    counts = [count if isinstance(count, int) else ranges.exact(count) for count in hint.counts]
    if None in counts:
        raise error_at(hint, "the constants do not settle this workgroup count", _OVERRIDE)
    return [*(count or 0 for count in counts), 1, 1, 1][:3]
