"""`hal-explore lab`: opens the user's own copy of the course in JupyterLab."""

import os
import sysconfig
from argparse import ArgumentParser, Namespace
from importlib.resources import files
from pathlib import Path

from jupyterlab.labapp import LabApp

from hal_explore.errors import Error
from hal_explore.paths import as_path


def add_arguments(parser: ArgumentParser) -> None:
    parser.description = "Copy the notebooks that the folder lacks, and open the first. Other options go to JupyterLab."
    parser.allow_abbrev = False
    parser.add_argument(
        "--folder", type=Path, default=Path("hal-explore-course"), help="default: %(default)s"
    )
    parser.set_defaults(passed_on=[])


def run(options: Namespace) -> None:
    first = copy_course(options.folder)
    print(f"Your copy of the course is in {first.parent}")
    arguments = [
        f"--ServerApp.root_dir={first.parent}",
        f"--LabApp.default_url=/lab/tree/{first.name}",
        *options.passed_on,
    ]
    # Terminals and cells inherit this, so `hal-explore` is found with no environment activated.
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if os.name != "nt":  # Jupyter may otherwise start a login shell, whose profile resets the PATH.
        shell = os.environ.get("SHELL") or "sh"
        LabApp.serverapp_config = {"terminado_settings": {"shell_command": [shell]}}
    LabApp.launch_instance(arguments)  # pyright: ignore[reportUnknownMemberType]


def copy_course(folder: Path) -> Path:
    """Add the notebooks that `folder` lacks, never touching one that it has. Returns the first."""
    notebooks = sorted(
        (file for file in files("hal_explore.notebooks").iterdir() if file.name.endswith(".ipynb")),
        key=str,
    )
    folder = as_path(folder).resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for notebook in notebooks:
            if not (folder / notebook.name).exists():
                with (folder / notebook.name).open("xb") as copy:
                    copy.write(notebook.read_bytes())
    except OSError as error:
        raise Error(
            f"cannot copy the course to {folder}: {error.strerror}",
            hint="choose another with --folder",
        ) from None
    return folder / notebooks[0].name
