"""What the CPU is asked to run. It loads no LLVM."""

from dataclasses import dataclass
from typing import Any

from hal_explore.runtime.launch import Triple


@dataclass(frozen=True)
class Launch:
    library: Any
    symbol: str
    constants: tuple[int, ...]
    workgroup_count: Triple
    workgroup_size: Triple
    scratch_bytes: int
    steps: float
    """At most this many instructions run in all. It may be infinite."""
    is_serial: bool = False
    """Whether the workgroups must run one at a time, in order."""
