"""A driver's pipeline, a quarter of a megabyte on lavapipe, goes when its kernel does."""

import gc
from dataclasses import replace

import numpy as np
from kernels import kernel

import hal_explore as hx
from hal_explore import caches
from hal_explore.backends.vulkan.driver import device
from hal_explore.backends.vulkan.driver.pipeline import Pipeline


def writing(number, comment=""):
    return kernel(f"""%out = SUBSPAN(0) : memref<i32> // {comment}
        %number = arith.constant {number} : i32
        memref.store %number, %out[] : memref<i32>""")


def test_pipelines_last_as_long_as_their_kernels(monkeypatch):
    monkeypatch.setitem(caches.LIMITS, "kernels", 2)
    monkeypatch.setitem(caches.LIMITS, "command buffers", 2)
    shared = hx.device("vulkan").backend
    gpu = hx.Device(replace(shared, driver=device.VulkanDevice(shared.driver.adapter)))

    def pipelines():
        with gpu.backend.driver.exclusive() as context:
            return [owner for owner in context.owners if isinstance(owner, Pipeline)]

    # These two have equal shaders. The one that made their pipeline goes first.
    dropped, held = writing(-1, "dropped"), writing(-1, "held")
    assert np.asarray(dropped(device=gpu)) == np.asarray(held(device=gpu)) == -1
    (kept,) = pipelines()
    del dropped
    for number in range(12):
        gc.collect()
        assert np.asarray(writing(number)(device=gpu)) == number
    assert len(pipelines()) <= 5
    assert kept in pipelines()
    assert np.asarray(held(device=gpu)) == -1
    gpu.backend.driver.close()
