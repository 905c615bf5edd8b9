"""A back end needs nothing but the protocols of `backends/base.py`."""

from dataclasses import dataclass, field

import numpy as np
import pytest
import real_iree

import hal_explore as hx
from hal_explore.abi.device_info import DeviceInfo
from hal_explore.backends.base import Backend
from hal_explore.backends.cpu.backend import CPU

INPUTS = "8x32xf32=1", "32x24xf32=0.5", "24xf32=1", "24x10xf32=0.25"


@dataclass(eq=False)
class Counting(Backend):
    """Runs kernels as the CPU does, and keeps the kinds of step that it is given."""

    name: str = "counting"
    device_info: DeviceInfo = CPU.device_info
    steps: list = field(default_factory=list)

    def compile(self, export, options):
        return CPU.compile(export, options)

    def prepare(self, steps, bases):
        self.steps += [type(step).__name__ for step in steps]
        return CPU.prepare(steps, bases)

    def allocate(self, size, *, zeroed):
        return CPU.allocate(size, zeroed=zeroed)

    def holds(self, memory):
        return CPU.holds(memory)

    def with_device_info(self, device_info):
        return Counting(device_info=device_info)

    def pipeline(self):
        return CPU.pipeline()


def test_a_new_back_end_runs_compares_and_traces():
    device, classify = hx.Device(backend := Counting()), hx.example("mlp")["classify"]
    for _ in range(3):
        assert np.allclose(classify(*INPUTS, device=device), 0.1)
    assert backend.steps == ["LaunchStep"] * 3
    assert hx.compare(classify, *INPUTS, devices=("cpu", device)).first_difference is None
    assert hx.example("mlp").lower(device)[-1].name == "vmvx-use-scratch"


def test_a_step_that_a_device_refuses_names_its_op():
    count = hx.device("vulkan").limits["storage_range"] // 4 + 1
    if count > 1 << 26:
        pytest.skip("this device's storage range is too large to exceed here")
    text = real_iree.sources(f"""func.func @main(%x: tensor<{count}xf32>) -> tensor<{count}xf32> {{
      %0 = arith.addf %x, %x : tensor<{count}xf32>
      return %0 : tensor<{count}xf32>
    }}""")
    with pytest.raises(hx.Error, match="storage range") as caught:
        hx.parse(text)["main"](np.zeros(count, "f4"), device="vulkan")
    assert "stream.cmd.dispatch" in text.split("\n")[caught.value.line - 1]
