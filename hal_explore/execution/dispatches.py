"""What callers ask of an export, whether it is source that we compile or code that IREE has finished."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from xdsl.ir import Operation

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.backends.base import Backend, Kernel
from hal_explore.errors import Error
from hal_explore.execution.launch_options import LaunchOptions
from hal_explore.runtime.buffer import View

if TYPE_CHECKING:  # It imports the passes of a checked run.
    from hal_explore.analysis.kernel.checked_run import AccessFacts

WholeBindings = Mapping[object, object]
"""From a binding, or a set and binding, to an array, view or buffer that is all of its bytes."""


class UnsuitedStage(Error):
    """A stage of our own was compiled for other calls than this one, which says nothing against it."""


class KernelLaunch(NamedTuple):
    kernel: Kernel
    launch: Hashable


class CheckedDispatch(NamedTuple):
    accesses: "AccessFacts"
    results: Sequence[View]


class PreparedDispatch(Protocol):
    """An export with its constants and workgroups, which may run on any memory."""

    def call(
        self, inputs: Sequence[object], backend: Backend, like: "PreparedDispatch | None" = None
    ) -> list[View]:
        """Run it on copies of the inputs. With `like`, they and the results are laid out as for that."""
        ...

    def run_in_place(self, bindings: WholeBindings, backend: Backend) -> None: ...

    def launch_for(self, bindings: WholeBindings, backend: Backend) -> KernelLaunch | None:
        """What runs on bindings of these sizes and places. None if it cannot be one of a list of steps."""
        ...

    def inspect(self, inputs: Sequence[View], only: int | None) -> CheckedDispatch:
        """A checked `call` on the CPU, of every workgroup or of `only` one."""
        ...

    def inspect_copies(self, bindings: WholeBindings, only: int | None) -> CheckedDispatch:
        """A checked run on copies of whole bindings, which share bytes where those do."""
        ...

    def inspect_in_place(self, bindings: WholeBindings, only: int | None) -> "AccessFacts":
        """A checked `run_in_place`, on bindings in the host's memory."""
        ...


class Launcher(Protocol):
    """One export of one variant."""

    export: ExportFacts

    def prepare(self, options: LaunchOptions) -> PreparedDispatch: ...

    def shader(self, device_info: DeviceInfo, backend: Backend | None) -> Operation:
        """The `spirv.module` that it runs as on a back end or, with none, on a device on paper."""
        ...
