"""A benchmark program, and real IREE's side of timing it."""

import hashlib
import re
import subprocess
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from iree import runtime

import hal_explore as hx

CACHE = Path(__file__).with_name(".compiled")
_HOST = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
]
_VULKAN, _O3 = ["--iree-hal-target-device=vulkan"], "--iree-opt-level=O3"
_AMPERE = [*_VULKAN, "--iree-vulkan-target=ampere"]
FLAG_SETS = {
    "cpu": [_HOST, [*_HOST, _O3], [*_HOST, _O3, "--iree-opt-data-tiling"]],
    "vulkan": [_VULKAN, _AMPERE, [*_AMPERE, _O3]],
}
DRIVERS = {"cpu": ["local-task", "local-sync"], "vulkan": ["vulkan"]}
config = cache(runtime.Config)


def find_compiler() -> str | None:
    """The binary, as IREE's Python API calls it. The one on the PATH starts Python first."""
    try:
        from iree.compiler.tools import binaries
    except ImportError:  # A machine with a full CACHE needs no compiler.
        return None
    return binaries.find_tool("iree-compile")


COMPILER = find_compiler()


def compiled(text: str, flags: list[str]) -> bytes | None:
    if COMPILER is None:
        raise SystemExit("This needs IREE's compiler: pip install iree-base-compiler")
    command = [COMPILER, "-", *flags]
    done = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
    return None if done.returncode else done.stdout


def kept(text: str, flags: list[str]) -> bytes | None:
    """`compiled`, once. With the folder that this fills, a machine needs only IREE's runtime."""
    path = CACHE / hashlib.sha256(f"{flags}{text}".encode()).hexdigest()[:20]
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        path.write_bytes(compiled(text, flags) or b"")
    return path.read_bytes() or None


def on_host(array, driver: str) -> np.ndarray:
    """IREE's `to_host` imports NumPy's memory, which Vulkan drivers refuse unless it is whole pages."""
    if driver != "vulkan":
        return array.to_host()
    device, source = config(driver).device, array._buffer_view.get_buffer()
    target = device.allocator.allocate_buffer(
        int(runtime.MemoryType.HOST_LOCAL | runtime.MemoryType.DEVICE_VISIBLE),
        int(runtime.BufferUsage.TRANSFER_TARGET | runtime.BufferUsage.MAPPING_SCOPED),
        source.byte_length(),
    )
    semaphore = device.create_semaphore(0)
    before, after = (runtime.HalFence.create_at(semaphore, timepoint) for timepoint in (0, 1))
    device.queue_copy(source, target, wait_semaphores=before, signal_semaphores=after)
    after.wait()
    return target.map().asarray(array._buffer_view.shape, np.dtype(array.dtype)).copy()


@dataclass
class Program:
    path: Path
    device: str

    @cached_property
    def text(self) -> str:
        return self.path.read_text()

    @cached_property
    def sources(self) -> str:
        flags = [*FLAG_SETS[self.device][0], "--compile-to=executable-sources"]
        return (kept(self.text, flags) or b"").decode()

    @cached_property
    def inputs(self) -> list[np.ndarray]:
        """A program with dynamic shapes gives them in a comment."""
        given, rng = re.search(r"// Arguments: (.*)", self.text), np.random.default_rng(0)
        signature = self.text.partition("->")[0]
        types = given[1].split() if given else re.findall(r"%arg\d+: tensor<(\w+)>", signature)
        return [
            (rng.standard_normal(x.shape) * (0.2 if x.element_type.is_float else 30)).astype(
                x.element_type.dtype
            )
            for x in map(hx.BufferView.parse, types)
        ]

    @cached_property
    def expected(self) -> np.ndarray:
        """From IREE on any CPU, with its default flags."""
        binary = kept(self.text, [*_HOST[:2], "--iree-llvmcpu-target-cpu=generic"])
        return self.loaded(binary, "local-task")().to_host().copy()

    def is_right(self, result: object) -> bool:
        return np.allclose(result, self.expected, 1e-3, 1e-3 * np.abs(self.expected).max())

    def loaded(self, binary: bytes, driver: str):
        """A call of it, on inputs that are on the device already."""
        own = config(driver)
        module = runtime.load_vm_module(runtime.VmModule.copy_buffer(own.vm_instance, binary), own)
        function, inputs = (
            module["main"],
            [runtime.asdevicearray(own.device, x) for x in self.inputs],
        )
        return lambda: function(*inputs)

    def binaries(self) -> list[bytes]:
        return [*filter(None, (kept(self.text, flags) for flags in FLAG_SETS[self.device]))]

    def calls(self) -> list:
        """One for each set of flags and driver that gives the right result."""
        found = []
        for binary in self.binaries():
            for driver in DRIVERS[self.device]:
                try:
                    call = self.loaded(binary, driver)
                    if self.is_right(on_host(call(), driver)):
                        found.append(call)
                except (RuntimeError, ValueError):  # The device lacks what the flags assume.
                    continue
        return found

    def from_sources(self, sources: str) -> None:
        binary = compiled(
            sources, [*FLAG_SETS[self.device][0], "--compile-from=executable-sources"]
        )
        driver = DRIVERS[self.device][0]
        on_host(self.loaded(binary, driver)(), driver)
