"""IREE 3.14, the independent source of expected values."""

import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import kernels
import numpy as np
from iree import _runtime_libs, runtime
from iree.compiler import ir, tools
from iree.compiler.tools import binaries

ROOT = Path(__file__).parent.parent
CPU = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
]
VMVX = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=vmvx"]


def executable(name):
    """IREE's tools on the PATH are Python wrappers, which are slow to start."""
    if name in ("iree-compile", "iree-opt"):
        return binaries.find_tool(name)
    if name.startswith("iree-"):
        return Path(_runtime_libs.__file__).with_name(name)
    return Path(sys.executable).with_name(name)


def tool(name, *arguments, text=None):
    command = [executable(name), *map(str, arguments)]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)


def canonical(text, *flags):
    """The IR as IREE prints it back, or None if it refuses the text."""
    with ir.Context():
        try:
            return ir.Module.parse(text).operation.get_asm(
                use_local_scope=True, **dict.fromkeys(flags, True)
            )
        except ir.MLIRError:
            return None


def sources(text):
    return _sources(text).replace('"embedded-elf-x86_64"', f'"{kernels.FORMAT}"')


@cache
def _sources(text):
    return tools.compile_str(text, extra_args=[*CPU, "--compile-to=executable-sources"]).decode()


def program(name):
    return (ROOT / "benchmarks" / "programs" / f"{name}.mlir").read_text()


def argument_types(name):
    return re.findall(r"%arg\d+: tensor<(\w+)>", program(name).partition("->")[0])


def run(text, function, *arrays, flags=CPU):
    module = runtime.load_vm_flatbuffer(
        tools.compile_str(text, extra_args=flags), driver="local-sync"
    )
    results = module[function](*arrays)
    if isinstance(results, tuple | list):
        return [np.asarray(each).copy() for each in results]
    return np.asarray(results).copy()
