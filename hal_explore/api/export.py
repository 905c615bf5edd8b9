"""`Export`: one kernel, to look at and to run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.api.buffer_view import BufferView, as_view
from hal_explore.api.device import Device, as_device
from hal_explore.api.display import Shown
from hal_explore.api.layout import Layout
from hal_explore.api.profile import Profile
from hal_explore.api.subspans import Subspans
from hal_explore.diagnosis.expected import one_or_tuple
from hal_explore.execution.launch_options import Constants, Counts, constant_words
from hal_explore.progress import working
from hal_explore.runtime.spares import take

if TYPE_CHECKING:
    from hal_explore.api.checked_run import CheckedRun
    from hal_explore.api.lowering import Target
    from hal_explore.api.spirv import Spirv
    from hal_explore.api.trace import Trace
    from hal_explore.execution.variants import Selector
    from hal_explore.views.live.panel import Explorer


class Export(Shown):
    """An entry point of an executable. Call it to run it on arrays.

    A call takes one input for each subspan that the kernel reads, in order of set, binding and
    offset, and returns a `BufferView` for each that it writes. An input is a NumPy array, a
    `BufferView` or text such as "4xf32=1 2 3 4", and is left unchanged.

    `constants` has one 32-bit word for each ordinal: an int, or a float for its f32 bits.
    `workload` feeds the export's count region where the constants do not, and `workgroups`
    overrides the count. `device` is "cpu", "vulkan" or a `Device`. Where conditions rule this
    export out on the device, its fallback or its twin in another variant runs.
    """

    def __init__(self, facts: ExportFacts, in_any_variant: bool = False) -> None:
        self.facts, self._in_any_variant = facts, in_any_variant

    @property
    def name(self) -> str:
        """The export's symbol."""
        return self.facts.name

    @property
    def executable(self) -> str:
        """The name of the executable that holds it."""
        return self.facts.executable

    @property
    def variant(self) -> str:
        """The name of the variant that holds it."""
        return self.facts.variant

    @property
    def workgroup_size(self) -> tuple[int, int, int]:
        """What the IR gives, or (1, 1, 1)."""
        return self.facts.op.size

    @property
    def layout(self) -> Layout:
        """Its push constants and bindings."""
        return Layout(self.facts)

    @property
    def subspans(self) -> Subspans:
        """The parts of its bindings that it uses, in IR order."""
        return Subspans(self.facts)

    @cached_property
    def _selector(self) -> "Selector":
        from hal_explore.execution.variants import Selector

        return Selector(self.facts, self._in_any_variant)

    def _prepare(
        self,
        constants: Constants,
        device: Device,
        workload: Counts | None,
        workgroups: Counts | None,
    ) -> Any:
        words = constant_words(constants, self.facts.layout.constants)
        return self._selector.launcher(device, words, workload).prepare(words, workload, workgroups)

    def spirv(self, device: str | Device | Profile = "vulkan") -> "Spirv":
        """The SPIR-V that this export runs as on a device or a profile. `bytes()` of it is the binary."""
        from hal_explore.api.spirv import spirv_of

        target = device if isinstance(device, Profile) else as_device(device)
        chosen = self._selector.likeliest(target, None, None)
        return spirv_of(self._selector.launcher_of(chosen.op), target)

    def __call__(
        self,
        *inputs: Any,
        constants: Constants = (),
        device: str | Device = "cpu",
        workload: Counts | None = None,
        workgroups: Counts | None = None,
    ) -> Any:
        """Run the kernel on `inputs`, and return what it writes: one `BufferView` or a tuple."""
        device = as_device(device)
        results: list[BufferView] = self._prepare(constants, device, workload, workgroups).call(
            inputs, device
        )
        return one_or_tuple(results)

    def resolve(self, command: Any, device: Device) -> tuple[Any, Any] | None:
        """For tools: the kernel and launch of a host program's dispatch, unless it is finished SPIR-V."""
        dispatch = self._prepare(command.constants, device, command.workload, None)
        given = command.buffers(self.facts.layout)
        return dispatch.resolve(given, device) if hasattr(dispatch, "resolve") else None

    def facts_for(self, command: Any, device: Device) -> ExportFacts:
        """For tools: the twin or fallback that a host program's dispatch runs on a device."""
        return self._selector.likeliest(device, command.words, command.workload)

    def call_as(
        self,
        original: "Export",
        inputs: Sequence[Any],
        constants: Constants = (),
        device: str | Device = "cpu",
        workload: Counts | None = None,
        workgroups: Counts | None = None,
    ) -> list[BufferView]:
        """For tools: call it with the inputs and results of the export that it was lowered from."""
        device = as_device(device)
        own, shaped = (
            each._prepare(constants, device, workload, workgroups) for each in (self, original)
        )
        return own.call(inputs, device, shaped)

    def lower(self, passes: "Target | Iterable[Target]" = "cpu") -> "Trace":
        """As `Module.lower`, for this export alone."""
        from hal_explore.api.lowering import lower
        from hal_explore.backends.kernels import isolate

        return lower(f"@{self.name}", isolate(self.facts.op), passes)

    @working("Checking each access")
    def inspect(
        self,
        *inputs: Any,
        constants: Constants = (),
        workload: Counts | None = None,
        workgroups: Counts | None = None,
    ) -> "CheckedRun":
        """Call it on the CPU, recording which workgroup reads and writes each byte.

        `.findings` lists accesses that are out of bounds, misaligned, to read-only bindings, of
        memory that nothing has written, or in a race between workgroups.
        """
        from hal_explore.api.checked_run import CheckedRun

        dispatch = self._prepare(constants, as_device("cpu"), workload, workgroups)
        views = [*map(_kept, inputs)]
        return CheckedRun(lambda only: dispatch.inspect(views, only))

    @working("Checking each access")
    def inspect_command(self, command: Any, device: Device) -> "CheckedRun":
        """For tools: a checked run, on copies of its bytes, of what a program's dispatch runs on a device."""
        from hal_explore.api.checked_run import CheckedRun

        launcher = self._selector.launcher_of(self.facts_for(command, device).op)
        dispatch = launcher.prepare(command.words, command.workload, None)
        given = command.buffers(self.facts.layout)
        return CheckedRun(lambda only: dispatch.inspect_copies(given, only))

    def dispatch(
        self,
        bindings: Mapping[Any, Any],
        constants: Constants = (),
        device: str | Device = "cpu",
        workload: Counts | None = None,
        workgroups: Counts | None = None,
    ) -> None:
        """Run the kernel on whole bindings, given as `{(set, binding): array}`.

        Each array or view is the binding's bytes, whatever its type, and those that the kernel
        writes are updated in place. If a check stops the kernel, it may have written some already.
        """
        device = as_device(device)
        self._prepare(constants, device, workload, workgroups).run_in_place(bindings, device)

    def __str__(self) -> str:
        from hal_explore.reader.printer import print_ir

        return str(print_ir(self.facts.code))

    def __repr__(self) -> str:
        from hal_explore.views.export import export_text

        return export_text(self.facts)

    def _html(self) -> str:
        from hal_explore.views.export import export_picture

        return export_picture(self.facts).html

    def explore(self) -> "Explorer":
        """A widget for the kernel's IR: click a value for its definition and uses, fold, search."""
        from hal_explore.views import export
        from hal_explore.views.live import ir as live

        facts = self.facts
        return live.explore_ir(
            lambda: export.export_picture(facts),
            export.export_heading(facts),
            export.export_listing(facts),
        )


def _kept(given: Any) -> BufferView:
    """A copy, since one workgroup may be run again after the caller has changed the original."""
    view = as_view(given)
    data, _ = take(view.byte_length, "a copy of an input")
    data[:] = view.buffer.data[: data.size]
    return BufferView.of(
        replace(view.buffer, allocation=data, byte_offset=0, byte_length=data.size), view.type
    )
