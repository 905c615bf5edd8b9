"""The tests fetch a Vulkan driver and Khronos' checkers of their own, and run under validation."""

import json
import os
from pathlib import Path

from hal_explore.backends.vulkan.driver import install

VULKAN = Path(__file__).parent / ".vulkan"
CHECKERS = ("spirv-tools", "vulkan-validation-layers", "vulkan-tools")


def pytest_addoption(parser):
    parser.addoption(
        "--system-vulkan", action="store_true", help="fetch nothing; use this machine's drivers"
    )


def pytest_configure(config):
    if config.getoption("--system-vulkan"):
        return
    manifest = VULKAN / "layers/validation.json"
    if not manifest.exists():
        install.fetch([*install.DRIVER_PACKAGES, *CHECKERS], VULKAN)
        # The packaged manifest names its library without a folder.
        layer = json.loads(
            next(VULKAN.glob("share/vulkan/explicit_layer.d/*validation.json")).read_text()
        )
        layer["layer"]["library_path"] = f"../lib/{layer['layer']['library_path']}"
        manifest.parent.mkdir(exist_ok=True)
        manifest.write_text(json.dumps(layer))
    os.environ |= {
        "HAL_EXPLORE_VULKAN": str(VULKAN),
        "PATH": os.environ["PATH"] + os.pathsep + str(VULKAN / "bin"),
        # The layers need a newer C++ library than NumPy would load. This reaches only xdist's workers.
        "LD_PRELOAD": str(VULKAN / "lib/libstdc++.so.6"),
        "VK_LAYER_PATH": str(manifest.parent),
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
        "VK_KHRONOS_VALIDATION_REPORT_FLAGS": "error,warn",
        "VK_KHRONOS_VALIDATION_ENABLE_MESSAGE_LIMIT": "false",
        "VK_KHRONOS_VALIDATION_CHECK_SHADERS_CACHING": "false",
    }


def pytest_collectstart(collector):
    """nbval compares each output's text, which carries the facts. Graph geometry depends on fonts."""
    if collector.path.suffix == ".ipynb":
        collector.skip_compare += ("text/html", "application/vnd.jupyter.widget-view+json")
