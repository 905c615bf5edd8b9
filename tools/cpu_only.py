"""The pytest plug-in of `other_platforms.py`: the tests' fixtures, for a platform with no Vulkan."""

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import hal_explore as hx

settings.register_profile(
    "emulated", derandomize=True, deadline=None, max_examples=10, suppress_health_check=HealthCheck
)
settings.load_profile("emulated")


@pytest.fixture
def device():
    return hx.device("cpu")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def pytest_collection_modifyitems(items):
    items[:] = [x for x in items if "gpu" not in x.fixturenames and "vulkan" not in x.name]
