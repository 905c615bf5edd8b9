"""Fetches lavapipe, Mesa's Vulkan driver for the CPU, into a folder of the user's, and finds it again."""

import asyncio
import os
import platform
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from platformdirs import user_data_path

from hal_explore.errors import Error

# Older lavapipes cut long loops short.
DRIVER_PACKAGES = ("mesa-lavapipe >=26", "libvulkan-loader")
_SYSTEM_DRIVERS = {
    "Linux": "your system's Vulkan driver, such as mesa-vulkan-drivers",
    "Darwin": "MoltenVK, with `brew install molten-vk vulkan-loader` or the Vulkan SDK",
    "Windows": "the driver from your GPU's maker",
}


def driver_folder() -> Path:
    return Path(os.environ.get("HAL_EXPLORE_VULKAN") or user_data_path("hal_explore") / "vulkan")


def fetched_drivers() -> list[str]:
    """The fetched drivers' manifests. On Windows, conda keeps all but Python under `Library`."""
    folder = driver_folder().absolute()
    prefix = folder / "Library" if platform.system() == "Windows" else folder
    return [str(manifest) for manifest in prefix.glob("share/vulkan/icd.d/*.json")]


def loader_candidates() -> list[str]:
    """The paths and names that the Vulkan loader may have, best first."""
    folder = driver_folder().absolute()
    match platform.system():
        case "Windows":
            return [str(folder / "Library/bin/vulkan-1.dll"), "vulkan-1.dll"]
        case "Darwin":
            # macOS does not search the folders of the SDK or of Homebrew. Their loaders come before
            # the fetched one, since each knows where its own MoltenVK is.
            prefixes = [os.environ.get("VULKAN_SDK"), "/opt/homebrew", "/usr/local", folder]
            name = "libvulkan.1.dylib"
            return [*(str(Path(prefix, "lib", name)) for prefix in prefixes if prefix), name]
        case _:
            return [str(folder / "lib/libvulkan.so.1"), "libvulkan.so.1"]


def install_driver() -> None:
    """Add the driver to what the folder has, since `fetch` removes all that it is not asked for."""
    folder = driver_folder()
    present = [record.stem.rsplit("-", 2)[0] for record in folder.glob("conda-meta/*.json")]
    fetch([*DRIVER_PACKAGES, *present], folder)


def fetch(packages: Sequence[str], folder: Path) -> None:
    """Make `folder` hold these packages of conda-forge."""
    import rattler

    async def solve_and_install() -> None:
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=system)
        await rattler.install(records, folder.absolute(), show_progress=False)

    try:
        with ThreadPoolExecutor(1) as thread:  # A notebook's own thread has an event loop already.
            thread.submit(asyncio.run, solve_and_install()).result()
    except Exception as error:  # Rattler's exceptions have no common base.
        raise Error(
            f"cannot fetch {', '.join(packages)} for {platform.system()} from conda-forge: {error}",
            hint=f"or install {_SYSTEM_DRIVERS.get(platform.system(), 'your Vulkan driver')}",
        ) from None
