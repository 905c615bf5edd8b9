"""What the CPU is asked to run."""

from dataclasses import dataclass

from hal_explore.backends.cpu.driver.jit import Library
from hal_explore.runtime.launch import Triple


@dataclass(frozen=True, eq=False)
class CpuLaunch:
    library: Library
    symbol: str
    constants: tuple[int, ...]
    workgroup_count: Triple
    workgroup_size: Triple
    scratch_bytes: int
    steps: float
    """At most this many instructions run in all. It may be infinite."""
    is_serial: bool = False
    """Whether the workgroups must run one at a time, in order."""
