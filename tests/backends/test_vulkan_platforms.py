"""Finding Vulkan as on macOS and Windows, with lavapipe and its loader laid out as they are there."""

import json
import os
import subprocess
import sys

import pytest

from hal_explore.backends.vulkan.driver.install import driver_folder

PROGRAM = """import hal_explore as hx
from hal_explore.backends.vulkan.driver import install
install.platform = type("Platform", (), {{"system": staticmethod(lambda: {system!r})}})
gpu = hx.device("vulkan")
print(len(hx.devices()), gpu.upload("2xi32=3 4"))
print(*{{line.split()[-1] for line in open("/proc/self/maps")}})"""


@pytest.fixture
def lavapipe():
    """Its manifest."""
    manifests = list(driver_folder().glob("share/vulkan/icd.d/lvp*.json"))
    if not manifests:
        pytest.skip("lavapipe was not fetched")
    return json.loads(manifests[0].read_text())


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def devices_and_libraries(system, folder, **settings):
    """In a process that sees no driver but those in the folder."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("VK_")}
    own = {"HAL_EXPLORE_VULKAN": str(folder), "XDG_DATA_DIRS": str(folder / "none")}
    said = subprocess.run(
        [sys.executable, "-c", PROGRAM.format(system=system)],
        env=inherited | own | settings,
        capture_output=True,
        text=True,
    )
    assert said.returncode == 0, said.stderr
    return said.stdout.splitlines()


@pytest.mark.parametrize(
    ("system", "loader", "prefix"),
    [
        ("Linux", "lib/libvulkan.so.1", "."),
        ("Windows", "Library/bin/vulkan-1.dll", "Library"),
        ("Darwin", "lib/libvulkan.1.dylib", "."),
    ],
)
def test_what_was_fetched_is_found_where_conda_puts_it(system, loader, prefix, lavapipe, tmp_path):
    write(tmp_path / loader, (driver_folder() / "lib/libvulkan.so.1").read_bytes())
    write(tmp_path / prefix / "share/vulkan/icd.d/lvp.json", json.dumps(lavapipe).encode())
    devices, libraries = devices_and_libraries(system, tmp_path)
    assert devices == "2 2xi32=3 4"
    assert str(tmp_path / loader) in libraries


def test_a_portability_driver_such_as_moltenvk_is_listed(lavapipe, tmp_path):
    loader = tmp_path / "sdk/lib/libvulkan.1.dylib"
    write(loader, (driver_folder() / "lib/libvulkan.so.1").read_bytes())
    lavapipe["ICD"]["is_portability_driver"] = True
    write(tmp_path / "molten.json", json.dumps(lavapipe).encode())
    settings = {
        "VULKAN_SDK": str(tmp_path / "sdk"),
        "VK_DRIVER_FILES": str(tmp_path / "molten.json"),
    }
    devices, libraries = devices_and_libraries("Darwin", tmp_path, **settings)
    assert devices == "2 2xi32=3 4"
    assert str(loader) in libraries
