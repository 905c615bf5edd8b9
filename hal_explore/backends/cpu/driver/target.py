"""What differs between the processors and systems that the CPU device runs on."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import llvmlite.binding as llvm


@dataclass(frozen=True)
class Target:
    triple: str
    """LLVM's. Unlike `platform.machine()`, it describes the process, which may be an emulated one."""

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def is_windows(self) -> bool:
        return "-windows" in self.triple

    @property
    def spin_hint(self) -> str:
        """An instruction in LLVM IR that tells the core that it is only waiting."""
        if self.is_arm:
            return "call void @llvm.aarch64.hint(i32 1)"
        return "call void @llvm.x86.sse2.pause()" if self.triple.startswith("x86_64") else ""

    @property
    def yield_function(self) -> str:
        """The system's function that lets another thread run."""
        return "SwitchToThread" if self.is_windows else "sched_yield"


HOST = Target(llvm.get_process_triple())


def after_fork(restart: Callable[[], None]) -> None:
    """Call `restart` in a forked child, which has none of its parent's threads. Windows cannot fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=restart)
