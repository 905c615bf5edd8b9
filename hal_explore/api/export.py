"""`Export`: one kernel, to look at and to run."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hal_explore.analysis.kernel.outline import Outline
from hal_explore.api.buffer_view import BufferView, one_or_tuple
from hal_explore.api.device import Device, device_named
from hal_explore.api.display import Shown
from hal_explore.api.layout import Layout
from hal_explore.api.profile import Profile
from hal_explore.api.subspans import Subspans
from hal_explore.execution.launch_options import Constants, Counts, launch_options
from hal_explore.execution.loaded_module import LoadedModule
from hal_explore.execution.names import NamedExport
from hal_explore.progress import working
from hal_explore.runtime.buffer import View
from hal_explore.runtime.spares import take
from hal_explore.runtime.views import as_view

if TYPE_CHECKING:
    from hal_explore.api.checked_run import CheckedRun
    from hal_explore.api.lowering import Target
    from hal_explore.api.spirv import Spirv
    from hal_explore.api.trace import OpenModule, Trace
    from hal_explore.execution.variants import Selector
    from hal_explore.views.live.panel import Explorer


class Export(Shown):
    """An entry point of an executable: one kernel. `module.exports` has them. Call it to run it on arrays.

    Where conditions rule this export out on a device, its fallback or its twin in another variant runs.

    Example:
        >>> softmax = list(hx.example("mlp").exports.values())[2]
        >>> softmax("8x10xf32=0").shape
        (8, 10)
    """

    def __init__(self, named: NamedExport, module: LoadedModule, open_module: "OpenModule") -> None:
        self.facts = named.facts
        self._named, self._module, self._open_module = named, module, open_module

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
        return self._module.selector(self._named)

    def __call__(
        self,
        *inputs: object,
        constants: Constants = (),
        device: str | Device = "cpu",
        workload: Counts | None = None,
        workgroups: Counts | None = None,
    ) -> BufferView | tuple[BufferView, ...]:
        """Run the kernel.

        Args:
            *inputs: One for each subspan that it reads, in order of set, binding and offset. Each is
                a NumPy array, a `BufferView` or text such as "4xf32=1 2 3 4", and is left unchanged.
            constants: One 32-bit word for each ordinal: an int, or a float for its f32 bits.
            device: "cpu", "vulkan" or a `Device`.
            workload: Feeds the export's count region, where the constants do not.
            workgroups: Overrides the count.

        Returns:
            A `BufferView` for each subspan that it writes, in a tuple if there are several.
        """
        backend = device_named(device).backend
        options = launch_options(self.facts, constants, workload, workgroups)
        return one_or_tuple(self._selector.prepare(options, backend).call(inputs, backend))

    def dispatch(
        self,
        bindings: Mapping[Any, object],
        constants: Constants = (),
        device: str | Device = "cpu",
        workload: Counts | None = None,
        workgroups: Counts | None = None,
    ) -> None:
        """Run the kernel in place on whole bindings. If a check stops it, it may have written some already.

        Args:
            bindings: `{(set, binding): array}`. Each array or view is all of the binding's bytes,
                whatever its type. Those that the kernel writes are updated.
            constants, device, workload, workgroups: As for a call.

        Example:
            >>> export.dispatch({(0, 0): x, (0, 1): out})  # doctest: +SKIP
        """
        backend = device_named(device).backend
        options = launch_options(self.facts, constants, workload, workgroups)
        self._selector.prepare(options, backend).run_in_place(bindings, backend)

    @working("Checking each access")
    def inspect(
        self,
        *inputs: object,
        constants: Constants = (),
        workload: Counts | None = None,
        workgroups: Counts | None = None,
    ) -> "CheckedRun":
        """Call it on the CPU, recording which workgroup reads and writes each byte.

        Args:
            *inputs, constants, workload, workgroups: As for a call.

        Returns:
            The run. Its `.findings` list accesses that are out of bounds, misaligned, to read-only
            bindings, of memory that nothing has written, or in a race between workgroups.
        """
        from hal_explore.api.checked_run import CheckedRun

        options = launch_options(self.facts, constants, workload, workgroups)
        dispatch = self._selector.prepare(options, device_named("cpu").backend)
        views = [*map(_kept, inputs)]
        return CheckedRun(lambda only: dispatch.inspect(views, only))

    def spirv(self, device: str | Device | Profile = "vulkan") -> "Spirv":
        """The SPIR-V that this export runs as.

        Args:
            device: A Vulkan device, or a `Profile` of one that is not here.

        Returns:
            The shader. `bytes()` of it is the binary, and `str()` its `spirv.module`.
        """
        from hal_explore.api.spirv import Spirv

        backend = None if isinstance(device, Profile) else device_named(device).backend
        target = device if isinstance(device, Profile) else device_named(device).backend
        chosen = self._selector.likeliest(target, None)
        shader = self._selector.launcher_of(chosen.op).shader(target.device_info, backend)
        return Spirv(chosen.name, shader)

    def lower(self, passes: "Target | Iterable[Target]" = "cpu") -> "Trace":
        """As `Module.lower`, for this export alone."""
        from hal_explore.api.lowering import lower
        from hal_explore.backends.kernels import isolate

        return lower(f"@{self.name}", isolate(self.facts.op), passes, self._open_module)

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


class Kernels(dict[str, Export]):
    """A module's exports. It also answers to the names of the kernels that we make of tensor ops."""

    def __init__(
        self, exports: Mapping[str, Export], module: LoadedModule, open_module: "OpenModule"
    ) -> None:
        super().__init__(exports)
        self._exports, self._module, self._open_module = exports, module, open_module
        self.outline = module.outline

    def __missing__(self, name: str) -> Export:
        if name in self._exports:
            return self._exports[name]
        return Export(self._module.kernels[name], self._module, self._open_module)


def outline_of(exports: Mapping[str, Export]) -> Outline | None:
    """That of their module. A recording from one of IREE's files may have none."""
    return exports.outline if isinstance(exports, Kernels) else None


def _kept(given: object) -> View:
    """A copy, since one workgroup may be run again after the caller has changed the original."""
    view = as_view(given)
    data, _ = take(view.byte_length, "a copy of an input")
    data[:] = view.buffer.data[: data.size]
    return View(
        replace(view.buffer, allocation=data, byte_offset=0, byte_length=data.size), view.type
    )
