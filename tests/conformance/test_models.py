"""Three exported models against PyTorch's and ONNX Runtime's results, where a checkout has them.

Each is compiled for one target by default, and for every target if `HAL_EXPLORE_ALL_MODELS` is set.
"""

import gzip
import itertools
import os
from functools import cache

import numpy as np
import pytest
import real_iree

import hal_explore as hx

FOLDER = real_iree.ROOT.parent / "shared/models"
HOST = [*real_iree.CPU[:2], "--iree-llvmcpu-target-cpu=host"]
HIP = ["--iree-hal-target-device=hip", "--iree-rocm-target=gfx942"]
TILING, O3 = "--iree-opt-data-tiling", "--iree-opt-level=O3"
TARGETS = {
    "cpu": real_iree.CPU,
    "cpu O3": [*real_iree.CPU, O3],
    "cpu tiled": [*real_iree.CPU, TILING],
    "host O3 tiled": [*HOST, O3, TILING],
    "vulkan": ["--iree-hal-target-device=vulkan"],
    "hip": HIP,
    "hip tiled": [*HIP, TILING],
    "cuda": ["--iree-hal-target-device=cuda"],
}
CASES = [("resnet", "cpu O3"), ("llama", "cpu tiled"), ("decoder_irpa", "hip")]
if os.environ.get("HAL_EXPLORE_ALL_MODELS"):
    CASES = list(itertools.product([model for model, _ in CASES], TARGETS))

pytestmark = [
    pytest.mark.skipif(not FOLDER.exists(), reason="the models are not beside this checkout"),
    pytest.mark.parametrize(("model", "target"), CASES),
]


@cache
def compiled(model, target):
    text = gzip.decompress((FOLDER / model / "model.mlir.gz").read_bytes())
    parameters = {"model": FOLDER / model / "weights.irpa"} if model == "decoder_irpa" else None
    module = hx.iree.sources(text, TARGETS[target], parameters=parameters)
    return module["main_graph" if model == "resnet" else "main"]


def stored(model, prefix):
    with np.load(FOLDER / model / "values.npz") as values:
        return [values[name] for name in sorted(values) if name.startswith(prefix)]


@pytest.mark.parametrize("where", ["cpu", "vulkan"])
def test_a_model_gives_its_stored_results(model, target, where):
    results = compiled(model, target)(*stored(model, "in"), device=where)
    results = results if isinstance(results, tuple) else (results,)
    for result, wanted in zip(results, stored(model, "want"), strict=True):
        np.testing.assert_allclose(np.asarray(result), wanted, rtol=1e-5, atol=1e-5)


def test_a_model_has_no_finding(model, target):
    recording = compiled(model, target).record(*stored(model, "in"))
    assert recording.findings == []
    kernels = {command.name: command for command in recording.commands if command.bindings}
    assert kernels
    for command in kernels.values():
        assert command.inspect().findings == []
