"""Each stage of the pipeline is IR that a person can read, edit and read back."""

import pytest
import real_iree

import hal_explore as hx
from hal_explore.abi.machine import Machine
from hal_explore.passes.pipelines import cpu_pipeline


@pytest.mark.parametrize(
    "name", ["mlp_128", "layer_norm_1024x768", "matvec_2048", "conv_58x58x64", "gelu_1024x3072"]
)
def test_every_stage_verifies_and_reads_back(name):
    module = hx.parse(real_iree.sources(real_iree.program(name)))
    for each in cpu_pipeline(Machine(), (), overlapping=False):
        module = module.apply(each)
        assert str(hx.parse(str(module))) == str(module)
    assert "vector<" in str(module)
    assert "linalg" not in str(module)
    assert "hal.interface" not in str(module)
