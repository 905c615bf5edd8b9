"""`Module`: a file of IR, and the ways to get one."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from hal_explore.api.device import Device, as_device_info
from hal_explore.api.display import Shown
from hal_explore.api.export import Export, Kernels
from hal_explore.api.function import Function
from hal_explore.api.profile import Profile
from hal_explore.dialects.origin import position_of
from hal_explore.errors import Error
from hal_explore.execution.launch_options import one_or_many
from hal_explore.execution.loaded_module import LoadedModule
from hal_explore.execution.names import NamedExport
from hal_explore.formats.parameters import GivenParameters, open_parameters
from hal_explore.paths import as_path, has_suffix
from hal_explore.progress import working
from hal_explore.reader import reuse
from hal_explore.reader.folders import read_folder
from hal_explore.reader.printer import print_ir
from hal_explore.reader.text import BYTECODE, decode, read_file_bytes, read_text
from hal_explore.reader.verify import verify

if TYPE_CHECKING:
    from hal_explore.api.fit import Fit
    from hal_explore.api.lowering import Target
    from hal_explore.api.trace import Trace
    from hal_explore.views.explorer.model import ModelPage
    from hal_explore.views.explorer.pages import Page
    from hal_explore.views.html import Picture
    from hal_explore.views.live.panel import Explorer


@working("Reading IR")
def load(
    path: str | os.PathLike[str],
    part: int | None = None,
    *,
    phase: str | None = None,
    parameters: GivenParameters = None,
) -> "Module":
    """Read MLIR as IREE writes it at any phase: text or, if IREE is installed, bytecode.

    Args:
        path: A file; the folder of `--dump-compilation-phases-to`; or that of
            `--iree-hal-dump-executable-files-to`, whose executables become one module.
        part: Picks one, from 0, of the parts that `// -----` lines split a file into.
        phase: Picks from a folder, by `--compile-to`'s names. The default is "executable-sources"
            or, if the compile ended before that, the last phase.
        parameters: The model's weights. Each scope has an `.irpa`, `.safetensors` or `.gguf` file,
            a list of them, or a mapping from names to arrays. None is ever changed.

    Example:
        >>> module = hx.load("model.mlir", parameters={"model": "weights.irpa"})  # doctest: +SKIP
    """
    file = as_path(path, "use hx.parse for text")
    if os.path.isdir(file):
        if part is not None:
            raise Error(f"part= picks from a file, and {file} is a folder", hint="use phase=")
        return _remembered(read_folder(file, phase), parameters)
    if has_suffix(file, ".onnx"):
        raise Error(f"{file} is an ONNX model, not MLIR", hint="hx.iree.sources compiles it")
    data = read_file_bytes(file)
    if phase is not None:
        raise Error(f"phase= picks from a folder, and {file} is a file")
    return _remembered(read_text(_text_of(data, str(file)), str(file), part), parameters)


def _text_of(data: bytes, name: str) -> str:
    if not data.startswith(BYTECODE):
        return decode(data, name)
    from hal_explore.backends.iree.programs import mlir_text

    return mlir_text(data, name)


@working("Reading IR")
def parse(
    text: str | bytes,
    part: int | None = None,
    name: str = "<text>",
    *,
    parameters: GivenParameters = None,
) -> "Module":
    """Read MLIR text.

    Args:
        text: The IR.
        part, parameters: As for `load`.
        name: What errors call it.

    Example:
        >>> hx.parse("func.func @same(%x: i32) -> i32 { return %x : i32 }")["same"](7)
        7
    """
    if not isinstance(text, str | bytes):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise Error(
            f"parse takes MLIR text, not {type(text).__name__}", hint="use hx.load for a file"
        )
    if (
        isinstance(text, str)
        and has_suffix(text, ".mlir", ".mlirbc", ".vmfb")
        and len(text.split()) == 1
    ):
        raise Error(f"'{text}' is a path, not MLIR text", hint="use hx.load for a file")
    return _remembered(
        read_text(text if isinstance(text, str) else _text_of(text, name), name, part), parameters
    )


def _remembered(op: ModuleOp, parameters: GivenParameters) -> "Module":
    reuse.remember(op)
    return Module(op, parameters)


class Module(Shown):
    """IR that has been read and verified. It never changes: `apply` gives a new one.

    `module["name"]` is an export or a host function, and `str(module)` is MLIR text in the
    spelling that it was read in.
    """

    def __init__(self, op: ModuleOp, parameters: GivenParameters = None) -> None:
        self._op, self._loaded = op, LoadedModule(op, open_parameters(parameters))
        self._with_same_parameters = partial(Module, parameters=self._loaded.parameters)
        self._outline = self._loaded.outline

    @property
    def op(self) -> ModuleOp:
        """The IR in xDSL. Each is a new copy, so changing it does not change this module."""
        return self._op.clone()

    @cached_property
    def exports(self) -> Mapping[str, Export]:
        """The exports in IR order, by name or, where names clash, by `executable::variant::export`."""
        return self._loaded.exports.converted(
            lambda named: Export(named, self._loaded, self._with_same_parameters)
        )

    @cached_property
    def functions(self) -> Mapping[str, Function]:
        """The public host functions, by name."""
        kernels = self._kernels
        return self._loaded.functions.converted(lambda op: Function(op, self._loaded, kernels))

    @cached_property
    def _kernels(self) -> Kernels:
        return Kernels(self.exports, self._loaded, self._with_same_parameters)

    @property
    def imports(self) -> Mapping[str, str]:
        """After `hal-to-vm`, each runtime function that is called, with its calling convention."""
        return dict(self._outline.imports)

    def __getitem__(self, name: str) -> Any:
        is_export = isinstance(self._loaded[name], NamedExport)
        return self.exports[name] if is_export else self.functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter((*self.exports, *self.functions))

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)

    @working("Running passes")
    def apply(self, passes: str | ModulePass | Iterable[str | ModulePass]) -> "Module":
        """Run passes, and give the new module.

        Args:
            passes: Names of ours or xDSL's, as in "hal-attach-layouts,cse", or your own `ModulePass`.
        """
        from hal_explore.passes.running import as_passes, run_passes

        pipeline = [found for item in one_or_many(passes) for found in as_passes(item)]
        op = self._op.clone()
        run_passes(op, pipeline)
        verify(op)
        return self._with_same_parameters(op)

    def lower(self, passes: "Target | Iterable[Target]" = "cpu") -> "Trace":
        """Run passes one at a time, and keep the IR after each.

        Args:
            passes: A device or profile, for the pipeline that a call on it uses; passes, as for
                `apply`; or a list that ends in a device, such as `["cse", MyPass(), "cpu"]`.

        Example:
            >>> [stage.name for stage in hx.example("mlp").lower("cse,canonicalize")]
            ['input', 'cse', 'canonicalize']
        """
        from hal_explore.api.lowering import lower

        return lower(self._name, self._op, passes, self._with_same_parameters)

    def fit(self, device: str | Device | Profile) -> "Fit":
        """Judge each variant: what it requires, beside what a device offers.

        Args:
            device: A device, or a `Profile` of one that is not here.

        Example:
            >>> all(verdict.ok for verdict in hx.example("mlp").fit("cpu"))
            True
        """
        from hal_explore.api.fit import Fit

        return Fit(self._op, as_device_info(device))

    @working("Printing IR")
    def __str__(self) -> str:
        return str(print_ir(self._op))

    def __repr__(self) -> str:
        from hal_explore.views.module import module_text

        return module_text(self._outline)

    @property
    def _name(self) -> str:
        position = position_of(self._op)
        return Path(position.source.name).name.removeprefix("<text>") if position else ""

    def _picture(self) -> "Picture":
        from hal_explore.views.module import module_picture

        return module_picture(self._name, self._op, self._outline)

    def _html(self) -> str:
        return self._picture().html

    def _page(self) -> "ModelPage":
        from hal_explore.views.explorer.subjects import module_page

        return module_page(self._name, self._loaded)

    def _pages(self) -> Sequence["Page"]:
        return [self._page()]

    @working("Drawing")
    def explore(self) -> "Explorer":
        """The explorer: the IR, the kernels, and each function's graph and memory. No kernel runs."""
        from hal_explore.views.live.model import explore_model

        return explore_model(self._picture, self._page())
