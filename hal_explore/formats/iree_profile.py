"""IREE's `.ireeprof` files, which `iree-profile` decodes for us."""

import json
from pathlib import Path
from typing import NamedTuple

from hal_explore.backends.iree.compiler import run_tool
from hal_explore.backends.iree.process import runtime_tool_path
from hal_explore.errors import Error

_ON_THE_HOST, _ON_THE_DEVICE = "host_execution_event", "dispatch_event"
_SPANS = {
    _ON_THE_HOST: "from the start of its first workgroup to the end of its last, on the host's clock",
    _ON_THE_DEVICE: "between the device's timestamps before and after it",
}


def profiling_mode(driver: str) -> str:
    """The value of `--device_profiling_mode` with which a driver times each dispatch."""
    events = "host-execution" if driver.startswith("local") else "dispatch-events"
    return f"{events},executable-metadata"


class TimedDispatch(NamedTuple):
    name: str
    workgroups: tuple[int, ...]
    seconds: float | None
    """None if IREE marks the event as invalid, or could not convert its ticks."""


class IreeProfile(NamedTuple):
    dispatches: list[TimedDispatch]
    """In the order that they were submitted."""
    span: str
    """What a dispatch's time runs between."""


def read_iree_profile(path: Path) -> IreeProfile:
    command = [runtime_tool_path("iree-profile"), "export", "--format=ireeperf-jsonl"]
    printed = run_tool(
        [*command, str(path.absolute())], b"", f"IREE cannot read the profile {path}"
    )
    rows = [*map(json.loads, printed.decode(errors="replace").split("\n")[:-1])]
    for kind, span in _SPANS.items():
        events = [
            row
            for row in rows
            if row["record_type"] == kind and row.get("op", "dispatch") == "dispatch"
        ]
        # They are written as they end, and those with no barrier between them end in any order.
        events.sort(key=lambda row: (row["submission_id"], row["command_index"]))
        dispatches = [
            TimedDispatch(
                row["key"]
                or f"function {row['function_ordinal']} of executable {row['executable_id']}",
                tuple(row["workgroup_count"]),
                row["duration_ns"] / 1e9
                if row["valid"] and row.get("duration_ns") is not None
                else None,
            )
            for row in events
        ]
        if dispatches:
            return IreeProfile(dispatches, span)
    raise Error(
        f"{path} has no times of dispatches",
        hint=f"write it with --device_profiling_mode={profiling_mode('local')} on the CPU, "
        f"or {profiling_mode('vulkan')} on a GPU",
    )
