"""Compiles LLVM IR to native code in this process, with llvmlite.

A `Library` parses and tidies its module at once, generates code on a background thread, and links
it when a symbol is first looked up.
"""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false

import ctypes
import itertools
import os
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import cast

import llvmlite.binding as llvm

from hal_explore.backends.cpu.driver.target import HOST, after_fork
from hal_explore.errors import Error

_lock = threading.Lock()
_library_numbers = itertools.count()


@cache
def host_features() -> frozenset[str]:
    features = cast(dict[str, bool], llvm.get_host_cpu_features())
    return frozenset(name for name, present in features.items() if present)


def _target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # `jitdefault` is the large code model, and the only one for which llvmlite emits ELF on Windows.
    reloc, model = ("static", "jitdefault") if HOST.is_windows else ("pic", "small")
    return llvm.Target.from_triple(HOST.triple).create_target_machine(
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
        opt=2,
        reloc=reloc,
        codemodel=model,
        jit=HOST.is_windows,
    )


@cache
def _toolchain() -> tuple[llvm.TargetMachine, llvm.LLJIT]:
    """The code generator and the linker.

    The small code model needs code and constants within 2 GiB of each other, as JITLink maps them.
    Windows has only the older linker, which maps each section wherever there is room.
    """
    linker = llvm.create_lljit_compiler(
        _target_machine(), use_jit_link=not HOST.is_windows, suppress_errors=True
    )
    return _target_machine(), linker


class Library:
    """Native code, which is freed with this object.

    LLVM makes it on another thread, so Python can lower the next kernel meanwhile.
    """

    def __init__(self, text: str, symbols: tuple[str, ...]) -> None:
        self._symbols = symbols
        begun = threading.Event()
        self._linked: llvm.ResourceTracker | None = None
        machine, _ = _toolchain()
        module = _optimized(text, machine)
        self._imports: dict[str, int | None] = _windows_math(module) if os.name == "nt" else {}

        def emit() -> bytes:
            with module:
                begun.set()
                return machine.emit_object(module)

        self._code = _backend().submit(emit)
        begun.wait()  # Give up the GIL now, or the thread would not start until we next do.

    def __getitem__(self, symbol: str) -> int:
        with _lock:
            if self._linked is None:
                builder = (
                    llvm.JITLibraryBuilder()
                    .add_object_img(self._code.result())
                    .add_current_process()
                )
                for name, address in self._imports.items():
                    builder.import_symbol(name, address)
                for exported in self._symbols:
                    builder.export_symbol(exported)
                try:
                    self._linked = builder.link(_toolchain()[1], f"kernel{next(_library_numbers)}")
                except RuntimeError as error:
                    raise Error(
                        f"this kernel needs a function that the C library lacks: {error}"
                    ) from None
        return self._linked[symbol]


def _windows_math(module: llvm.ModuleRef) -> dict[str, int | None]:
    """The addresses in `ucrtbase` of the C functions that a module calls.

    A search of the process may come first to the obsolete `msvcrt`, whose results differ.
    """
    library = ctypes.cdll.ucrtbase
    functions = cast(Iterable[llvm.ValueRef], module.functions)
    called = [cast(str, function.name) for function in functions if function.is_declaration]
    return {
        name: ctypes.cast(library[name], ctypes.c_void_p).value
        for name in called
        if hasattr(library, name)
    }


@cache
def _backend() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "hal_explore_llvm")


after_fork(_backend.cache_clear)


def listings(text: str) -> tuple[str, str]:
    """The optimized LLVM IR and the assembly that a `Library` would make of this text."""
    with _lock:
        machine, _ = _toolchain()
        with _optimized(text, machine) as module:
            return str(module), machine.emit_assembly(module)


def _optimized(text: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    """Our passes have tiled and vectorized already, so LLVM has only to tidy up."""
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module
