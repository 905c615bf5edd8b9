"""Runs tests on the CPU device of another platform, from x86-64 Linux.

    uv run tools/other_platforms.py aarch64 FOLDER [pytest's arguments]   # Needs qemu-user-static.
    uv run tools/other_platforms.py windows FOLDER [pytest's arguments]   # Needs wine.

FOLDER gets that platform's Python from conda-forge, by way of micromamba, and its wheels. Tests that need
Vulkan cannot pass there, nor can most that start IREE's tools.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TESTS = [
    "tests/execution/test_dispatch.py",
    "tests/passes/test_scalar_ops.py",
    "tests/execution/test_safety.py",
]
PYTHON = "python=3.11"
TEST_PACKAGES = ["pytest", "hypothesis", "iree-base-compiler==3.14.*", "iree-base-runtime==3.14.*"]


def install(folder, conda_platform, conda_packages, wheel_platform):
    if not (folder / "python").exists():
        create = ["micromamba", "create", "-qy", "-c", "conda-forge", "--platform", conda_platform]
        subprocess.run([*create, "-p", folder / "python", *conda_packages], check=True)
    wheels = ["--python-platform", wheel_platform, "--python-version", "3.11"]
    ours = ["--reinstall-package", "hal-explore", ROOT]
    subprocess.run(
        ["uv", "pip", "install", "-q", "--target", folder / "site", *wheels, *ours, *TEST_PACKAGES],
        check=True,
    )


def under_qemu(folder, search_path):
    packages = [PYTHON, "sysroot_linux-aarch64", "libstdcxx"]
    packages += ["libglib", "xorg-libxrender", "xorg-libxext"]  # pygraphviz's wheel links to these.
    install(folder, "linux-aarch64", packages, "aarch64-manylinux_2_28")
    prefix = folder / "python"
    qemu = ["qemu-aarch64-static", "-cpu", "neoverse-n1", "-E", f"LD_LIBRARY_PATH={prefix}/lib"]
    sysroot = prefix / "aarch64-conda-linux-gnu/sysroot"
    environment = {"PYTHONPATH": ":".join(map(str, search_path))}
    return [*qemu, "-L", sysroot, prefix / "bin/python3.11"], environment


def under_wine(folder, search_path):
    install(folder, "win-64", [PYTHON], "x86_64-pc-windows-msvc")
    environment = {
        "PYTHONPATH": ";".join(f"Z:{path}" for path in search_path),
        "WINEPREFIX": str(folder / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "ucrtbase=n,b",  # Microsoft's C library, which comes with Python.
    }
    subprocess.run(["wine", "winecfg", "-v", "win10"], env=os.environ | environment, check=True)
    return ["wine", folder / "python/python.exe"], environment


def main():
    platforms = {"aarch64": under_qemu, "windows": under_wine}
    if len(sys.argv) < 3 or sys.argv[1] not in platforms:
        return __doc__
    folder = Path(sys.argv[2]).resolve()
    python, environment = platforms[sys.argv[1]](folder, [folder / "site", ROOT / "tools"])
    # -P keeps this folder off the path, so that the tests import the installed package.
    pytest = ["-P", "-m", "pytest", "--noconftest", "-p", "cpu_only", "-o", "addopts="]
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    command = [*python, *pytest, *(sys.argv[3:] or TESTS)]
    return subprocess.call(command, cwd=ROOT, env=os.environ | environment)


if __name__ == "__main__":
    sys.exit(main())
