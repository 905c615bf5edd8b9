"""LLVM IR to native code in this process."""

# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false

import itertools
import threading
from functools import cache, lru_cache
from typing import Any

import llvmlite.binding as llvm

from hal_explore.errors import Error

_lock = threading.Lock()
_library_numbers = itertools.count()


@cache
def host_features() -> frozenset[str]:
    features: Any = llvm.get_host_cpu_features()
    return frozenset(name for name, present in features.items() if present)


def _target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(
        llvm.get_host_cpu_name(), features, opt=2, reloc="pic", codemodel="small"
    )


@cache
def _toolchain() -> tuple[Any, Any]:
    return _target_machine(), llvm.create_lljit_compiler(_target_machine(), suppress_errors=True)


Library = Any
"""Gives the address of a symbol, as a mapping does. The code is freed with it."""


@lru_cache(maxsize=256)
def compile_library(text: str, symbols: tuple[str, ...]) -> Library:
    with _lock:
        machine, jit = _toolchain()
        with _optimized(text, machine) as module:
            code = machine.emit_object(module)
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for each in symbols:
            builder.export_symbol(each)
        try:
            return builder.link(jit, f"kernel{next(_library_numbers)}")
        except RuntimeError as error:
            raise Error(f"this kernel needs a function that the C library lacks: {error}") from None


def listings(text: str) -> tuple[str, str]:
    """What `compile_library` makes on the way: tidied LLVM IR, and assembly."""
    with _lock:
        machine, _ = _toolchain()
        with _optimized(text, machine) as module:
            return str(module), machine.emit_assembly(module)


def _optimized(text: str, machine: Any) -> Any:
    """Our passes have tiled and vectorized already, so LLVM has only to tidy up."""
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return module
