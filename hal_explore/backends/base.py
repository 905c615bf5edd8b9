"""What the rest of the package asks of a back end.

A `Backend` compiles an export to a `Kernel`. A kernel plans a launch for some constants and
workgroups. Launches, fills and copies are the steps of `runtime/steps.py`, which the back end
prepares once as a `Runner` and then runs on any memory of the same sizes.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.abi.element_type import ElementType
from hal_explore.abi.layout import Slot
from hal_explore.abi.packing import Bytes
from hal_explore.abi.shader_launch import Alignment
from hal_explore.errors import Error
from hal_explore.runtime.launch import Triple
from hal_explore.runtime.memory import Located, Memory
from hal_explore.runtime.steps import Base, Fault, Step

if TYPE_CHECKING:  # Listing the devices needs no xDSL.
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.ir import Operation
    from xdsl.passes import ModulePass

    from hal_explore.dialects.hal.executable import ExportOp
    from hal_explore.passes.tracing import PassResult


class KernelOptions(NamedTuple):
    """What a kernel is specialized for, besides its device."""

    overlapping: bool = False
    """Whether a subspan that it writes may share bytes with another."""
    alignment: Alignment = Alignment.QUAD
    """The least of any subspan's."""


class Kernel(Protocol):
    """One export, compiled."""

    @property
    def export(self) -> "ExportOp":
        """The export after lowering, whose count region may be the scheduler's."""
        ...

    @property
    def ir(self) -> "Operation":
        """The last IR that there was before its code."""
        ...

    @property
    def is_scheduled(self) -> bool:
        """Whether we distributed it. Then its workgroups share one fixed amount of work."""
        ...

    def plan(self, constants: tuple[int, ...], count: Triple) -> Hashable:
        """A launch, for a `LaunchStep` on the same back end."""
        ...

    def error(self, fault: Fault) -> Error:
        """What to tell the user of a check that failed."""
        ...


class Runner(Protocol):
    """A list of steps, ready to run."""

    def run(self, bases: Sequence[Located]) -> Fault | None:
        """Run the steps in order, up to any that fails a check. The caller keeps the memory alive."""
        ...

    def timed(self, bases: Sequence[Located]) -> tuple[Fault | None, float]:
        """As `run`, with the seconds that the steps took. `Backend.timed_span` says what those include."""
        ...


class Binary(Protocol):
    """Device code that IREE has finished. It says nothing of shapes, and has none of our checks."""

    @property
    def slots(self) -> Sequence[Slot]: ...

    @property
    def written(self) -> frozenset[Slot]: ...

    def run(
        self, constants: tuple[int, ...], count: Triple, bindings: Mapping[Slot, Memory]
    ) -> Mapping[Slot, Bytes]:
        """The bytes of each binding afterwards."""
        ...


class Backend(Protocol):
    """One device. Subclass this to inherit the defaults."""

    name: str
    device_info: DeviceInfo
    has_own_memory: bool = False
    """Whether `allocate` gives memory that the host cannot address."""
    minds_alignment: bool = False
    """Whether its kernels differ with `KernelOptions.alignment`."""
    timed_span: str = (
        "on the host's clock, with about a microsecond of Python and any waking of threads"
    )
    """What `Runner.timed` measures."""

    def compile(self, export: "ExportOp", options: KernelOptions) -> Kernel: ...

    def prepare(self, steps: Sequence[Step], bases: Sequence[Base]) -> Runner:
        """A base may be the host's memory, or any that this back end `holds`."""
        ...

    def allocate(self, size: int, *, zeroed: bool) -> Memory: ...

    def holds(self, memory: Memory) -> bool:
        """Whether the memory is of the kind that `allocate` gives, on this device."""
        ...

    def with_device_info(self, device_info: DeviceInfo) -> "Backend":
        """The same device, claiming other features."""
        ...

    def pipeline(self) -> Sequence["ModulePass"]:
        """The passes that `compile` runs, for a trace."""
        ...

    def listings(self, lowered: "ModuleOp") -> Iterator["PassResult"]:
        """The stages of a trace that come after its pipeline, as text."""
        return iter(())

    def keeps_subnormals(self, element_type: ElementType) -> bool:
        return True

    def load_binary(self, export: "ExportOp", code: "Operation") -> Binary:
        raise Error(f"the device {self.name} runs no finished code")

    def whereabouts(self) -> tuple[str, Mapping[str, str]]:
        """For real IREE to find the same Vulkan device: its UUID, and what its environment needs."""
        raise Error(f"the device {self.name} is not a Vulkan device")
