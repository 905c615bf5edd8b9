import kernels
import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from khronos import validate

import hal_explore as hx
from hal_explore.backends.vulkan import compiler as shader
from hal_explore.errors import InternalError

settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("repeatable")

NO_NARROW_STORAGE = {"storage.bitwidths": 0}


def pytest_generate_tests(metafunc):
    """`gpu` is each Vulkan device by descriptors and the best by addresses too. `device` adds the CPU."""
    for fixture, others in (("device", ["cpu"]), ("gpu", [])):
        if fixture in metafunc.fixturenames:
            hx.device("vulkan")
            names = [*(f"{gpu.name} direct" for gpu in hx.devices()[1:]), "vulkan indirect"]
            metafunc.parametrize(fixture, [*others, *names, "vulkan emulating"], indirect=True)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def vulkan_is_valid(monkeypatch, capfd):
    """Each binary passes `spirv-val` before a driver sees it, and the validation layers stay silent."""
    serialize = shader.serialize
    monkeypatch.setattr(shader, "serialize", lambda module: validate(serialize(module)))
    yield
    said = "".join(capfd.readouterr())
    assert "Validation " not in said, said


@pytest.fixture(autouse=True)
def internal_errors(monkeypatch):
    """An internal error fails the test even if it is caught, as any `hx.Error` may be."""
    raised, during = [], InternalError.during

    def noting(*arguments):
        raised.append(during(*arguments))
        return raised[-1]

    monkeypatch.setattr(InternalError, "during", noting)
    yield raised
    if raised:
        raise raised[0]


def _device(request, monkeypatch):
    name, _, mode = request.param.partition(" ")
    if mode == "indirect":
        monkeypatch.setattr(kernels, "FORMAT", "vulkan-spirv-fb-ptr")
    return hx.device(name).limited_to(NO_NARROW_STORAGE) if mode == "emulating" else hx.device(name)


device, gpu = (pytest.fixture(name=name)(_device) for name in ("device", "gpu"))
