"""Sets up all that hal_explore needs, inside this folder, and runs one of these:

    python3 start.py lab     open the course in JupyterLab
    python3 start.py test    run the tests
    python3 start.py check   run ruff, pyright and the import contract
    python3 start.py iree    install IREE's compiler and runtime, which `hx.iree` needs
    python3 start.py devices, run, diagnose, opt or report
                             the same command of `hal-explore`

Further arguments go to `hal-explore` or to pytest.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
COMMANDS = {
    **{
        name: [["hal-explore", name]]
        for name in ("lab", "devices", "run", "diagnose", "opt", "report")
    },
    "iree": [["iree-compile", "--version"]],
    "test": [["pytest"]],
    "check": [["ruff", "check"], ["ruff", "format", "--check"], ["pyright"], ["lint-imports"]],
}
FOR_DEVELOPERS = ("test", "check")


def find_uv() -> str:
    """uv installs from the lock file, and fetches Python 3.11 if this one is older."""
    folder = ROOT / ".uv"
    search = os.pathsep.join((str(folder / "bin"), os.environ.get("PATH", "")))
    if not shutil.which("uv", path=search):
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", str(folder), "uv"]
        subprocess.call(install)
    return shutil.which("uv", path=search) or sys.exit(
        "Install uv, or pip for this Python, and try again."
    )


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
        print(__doc__)
        return 2
    name, extra = sys.argv[1], sys.argv[2:]
    run = [find_uv(), "run", "--frozen", "--project", str(ROOT)]
    folder = ROOT if name in FOR_DEVELOPERS else None
    if name not in FOR_DEVELOPERS:
        run.append(
            "--no-dev"
        )  # Users need none of those tools, of which IREE is by far the largest.
    if name in ("iree", "diagnose"):
        run.append("--extra=iree")
    if name == "lab":
        print(
            "`hal-explore` works in JupyterLab's terminal. Elsewhere, say `python3 start.py` for it.",
            flush=True,
        )
    try:
        return max(
            subprocess.call([*run, *command, *extra], cwd=folder) for command in COMMANDS[name]
        )
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
