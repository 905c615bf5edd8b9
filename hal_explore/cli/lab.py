"""The user's own copy of the course."""

from importlib.resources import files
from pathlib import Path

from hal_explore.errors import Error
from hal_explore.paths import as_path


def copy_course(folder: Path) -> Path:
    """Add the notebooks that `folder` lacks, never touching one that it has. Returns the first."""
    notebooks = sorted(
        (each for each in files("hal_explore.notebooks").iterdir() if each.name.endswith(".ipynb")),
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
