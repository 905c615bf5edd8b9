"""Real IREE as a `Backend`: a driver and flags. `compiled.py` has what it makes of a module."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.abi.element_type import ElementType, Kind
from hal_explore.backends.base import Backend, Kernel, KernelOptions, Runner
from hal_explore.backends.registry import IREE, backend_named
from hal_explore.errors import Error
from hal_explore.runtime.memory import Memory
from hal_explore.runtime.steps import Base, Step

if TYPE_CHECKING:
    from xdsl.passes import ModulePass

    from hal_explore.dialects.hal.executable import ExportOp


@dataclass(eq=False)
class IreeBackend(Backend):
    """When a program's dispatches go to IREE one at a time, its memory, fills and copies are the CPU's."""

    driver: str | None = None
    """None is whichever the module's target needs."""
    flags: tuple[str, ...] = ()
    seconds: float | None = None
    name: str = IREE

    def __post_init__(self) -> None:
        self._host = backend_named("cpu")
        # IREE picks variants itself. These features only say whose subspans describe a dispatch.
        self.device_info = replace(self._host.device_info, name="real IREE")

    def compile(self, export: "ExportOp", options: KernelOptions) -> Kernel:
        raise _not_ours()

    def pipeline(self) -> Sequence["ModulePass"]:
        raise _not_ours()

    def with_device_info(self, device_info: DeviceInfo) -> Backend:
        raise _not_ours()

    def prepare(self, steps: Sequence[Step], bases: Sequence[Base]) -> Runner:
        return self._host.prepare(steps, bases)

    def allocate(self, size: int, *, zeroed: bool) -> Memory:
        return self._host.allocate(size, zeroed=zeroed)

    def holds(self, memory: Memory) -> bool:
        return self._host.holds(memory)

    def keeps_subnormals(self, element_type: ElementType) -> bool:
        """IREE's CPU threads flush them to zero, and its shaders do not ask to keep them."""
        return not (element_type.is_float or element_type.kind == Kind.COMPLEX)


def find_backends() -> Sequence[Backend]:
    return [IreeBackend()]


def _not_ours() -> Error:
    return Error(
        "real IREE compiles with its own passes, for the target that its flags name",
        hint="hx.iree.trace(program, flags) has the IR after each",
    )
