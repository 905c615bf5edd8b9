"""Runs a shader on the CPU, as the kernel that `spirv-to-kernel` makes of it."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr, UnitAttr
from xdsl.rewriter import InsertPoint, Rewriter

from hal_explore.abi.layout import Slot
from hal_explore.analysis.kernel.lone_kernels import in_executable
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import subspans_of
from hal_explore.backends.base import Backend
from hal_explore.dialects import threads
from hal_explore.dialects.collector import collector_paused
from hal_explore.dialects.hal.executable import ExportOp, Function
from hal_explore.dialects.spirv import structure
from hal_explore.dialects.syntax import index_attr
from hal_explore.errors import Error
from hal_explore.execution.dispatches import CheckedDispatch, PreparedDispatch, WholeBindings
from hal_explore.execution.launch_options import LaunchOptions
from hal_explore.execution.launcher import SourceLauncher
from hal_explore.execution.raw_bindings import RawBindings
from hal_explore.passes.from_spirv.to_kernel import raise_shader
from hal_explore.runtime.buffer import Buffer
from hal_explore.runtime.launch import in_whole_words, slot_name
from hal_explore.runtime.memory import on_host

if TYPE_CHECKING:
    from hal_explore.analysis.kernel.checked_run import AccessFacts


class RaisedShader:
    """In each method, `options` has the workgroup count."""

    def __init__(
        self,
        export: ExportOp,
        shader: structure.FuncOp,
        addresses: Mapping[tuple[Slot, int], Slot] | None = None,
        *,
        is_serial: bool = False,
    ) -> None:
        with collector_paused():
            raised, function = raise_shader(export, shader, addresses)
        _show_repeated_work(raised, function)
        if is_serial:
            function.attributes[threads.SERIAL] = UnitAttr()
        in_executable([raised], ModuleOp([function]))
        self._kernel = ExportFacts(raised)
        self._launcher = SourceLauncher(self._kernel)

    def run(self, options: LaunchOptions, bindings: WholeBindings, backend: Backend) -> None:
        with self._prepared(options, bindings) as (dispatch, padded):
            dispatch.run_in_place(padded, backend)

    def inspect_in_place(
        self, options: LaunchOptions, bindings: WholeBindings, only: int | None
    ) -> "AccessFacts":
        with self._prepared(options, bindings) as (dispatch, padded):
            return dispatch.inspect_in_place(padded, only)

    def inspect_copies(
        self, options: LaunchOptions, bindings: WholeBindings, only: int | None
    ) -> CheckedDispatch:
        with self._prepared(options, bindings, is_in_place=False) as (dispatch, padded):
            return dispatch.inspect_copies(padded, only)

    @contextmanager
    def _prepared(
        self, options: LaunchOptions, bindings: WholeBindings, *, is_in_place: bool = True
    ) -> Generator[tuple[PreparedDispatch, WholeBindings]]:
        """The kernel with its bindings' lengths, and those bindings in whole words."""
        layout, written = self._kernel.layout, self._kernel.written
        slots = [binding.slot for binding in layout.bindings]
        raw = RawBindings(layout, (), bindings, [slots[index] for index in written])
        for subspan in self._kernel.subspans:
            raw.given(subspan.slot, subspan.op)
        padded = [bound.data for bound in in_whole_words(raw.bound)]
        for slot, data in zip(slots, padded, strict=True):
            if data.size >= 2**32:
                raise Error(f"{slot_name(slot)} has {data.size:,} bytes, and a shader takes 4 GiB")
        words = (*options.words, *(data.size for data in padded))
        buffers = (Buffer(data, 0, data.size) for data in padded)
        yield (
            self._launcher.prepare(options._replace(words=words)),
            dict[object, object](zip(slots, buffers, strict=True)),
        )
        if is_in_place:
            for index in written:
                if (given := raw.bound[index].data) is not padded[index]:
                    Buffer(given, 0, given.size).write(on_host(padded[index])[: given.size])
            raw.write_back()


def _show_repeated_work(export: ExportOp, function: Function) -> None:
    """Threads that never ask which they are all do the same, and so race if they update a binding."""
    asks = threads.THREADED in function.attributes or any(
        op.dialect_name() == "gpu" for op in function.walk()
    )
    updates = any(subspan.reads and subspan.writes for subspan in subspans_of(function))
    axes = [axis for axis, size in enumerate(export.size) if size > 1]
    if updates and axes and not asks:
        export.workgroup_size = ArrayAttr(
            index_attr(2 if axis == axes[0] else 1) for axis in range(3)
        )
        function.attributes |= {
            threads.THREADED: StringAttr("spirv.func"),
            threads.ALIKE: UnitAttr(),
        }
        Rewriter.insert_op(threads.SyncOp.create(), InsertPoint.at_start(function.body.block))
