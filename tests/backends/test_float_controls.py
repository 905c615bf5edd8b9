"""NaN, infinity and subnormals are kept at each width where the driver can keep them."""

import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from kernels import elementwise, generic, kernel, tensor_body

import hal_explore as hx
from hal_explore.backends.vulkan.driver.device import VulkanDevice

ONLY_32_BIT, ALL, NONE = 0, 1, 2  # VkShaderFloatControlsIndependence


def reporting(**fields):
    """The best Vulkan device, as if its driver had reported these fields."""
    real = hx.device("vulkan")
    adapter = replace(
        real.backend.driver.adapter, reported=real.backend.driver.adapter.reported | fields
    )
    return hx.Device(
        replace(real.backend, device_info=adapter.device_info, driver=VulkanDevice(adapter))
    )


def widths_with(mode, element, device):
    """Those for which the shader that squares this element has the execution mode."""
    type = f"8x{element}"
    body = f"%y = arith.mulf %x0, %x0 : {element}\nlinalg.yield %y : {element}"
    squares = generic([("%a", type), ("%e0", type)], ["i", "i"], "i", body)
    code = bytes(kernel(tensor_body([type], [type], squares)).spirv(device))
    text = subprocess.run(["spirv-dis", "-"], input=code, capture_output=True, check=True).stdout
    return sorted(map(int, re.findall(rf"OpExecutionMode \S+ {mode} (\d+)", text.decode())))


def test_f32_keeps_nan_on_a_driver_that_cannot_for_f64():
    gpu = reporting(shaderSignedZeroInfNanPreserveFloat64=0)
    assert widths_with("SignedZeroInfNanPreserve", "f32", gpu) == [32]
    assert widths_with("SignedZeroInfNanPreserve", "f64", gpu) == []
    x = np.array([np.nan, np.inf, -np.inf, 1], np.float32)
    differences = elementwise("arith.subf %x0, %x0 : f32", x, device=gpu)
    np.testing.assert_array_equal(differences, [np.nan, np.nan, np.nan, 0])


@pytest.mark.parametrize(
    ("independence", "supported", "asked"),
    [
        (ALL, [16], []),
        (ALL, [16, 32], [32]),
        (ALL, [64], [64]),
        (ONLY_32_BIT, [32, 64], [32]),
        (ONLY_32_BIT, [16, 64], [16, 64]),
        (NONE, [32, 64], []),
        (NONE, [16, 32, 64], [16, 32, 64]),
    ],
)
def test_subnormals_are_asked_for_where_all_tied_widths_allow(independence, supported, asked):
    support = {f"shaderDenormPreserveFloat{width}": width in supported for width in (16, 32, 64)}
    gpu = reporting(denormBehaviorIndependence=independence, **support)
    for element, width in (("f32", 32), ("f64", 64)):
        assert widths_with("DenormPreserve", element, gpu) == (asked if width in asked else [])
    for name, width in (("f32", 32), ("bf16", 32), ("cf64", 32), ("f64", 64), ("cf128", 64)):
        assert gpu.keeps_subnormals(hx.ElementType.parse(name)) == (width in asked)


@pytest.mark.parametrize("name", ["f8E5M2", "f8E4M3FN", "f16", "bf16", "f32", "f64"])
def test_a_device_that_says_it_keeps_subnormals_does(name, device):
    element = hx.ElementType.parse(name)
    bits = np.array([1, 2, 3], f"u{element.bytes}")
    x = bits.view(element.dtype)
    doubled = elementwise(f"arith.addf %x0, %x0 : {name}", x, device=device).view(bits.dtype)
    if device.name == "cpu" or name not in ("bf16", "f32", "f64"):
        assert device.keeps_subnormals(element)
    allowed = [[2, 4, 6]] if device.keeps_subnormals(element) else [[2, 4, 6], [0, 0, 0]]
    assert doubled.tolist() in allowed
