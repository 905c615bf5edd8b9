"""The package as users get it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from IPython.core.interactiveshell import InteractiveShell
from real_iree import ROOT

import hal_explore as hx
from hal_explore.cli.lab import copy_course

UV = Path(sys.executable).with_name("uv")
USE = """
import sys
from pathlib import Path
import hal_explore as hx
assert "numpy" not in sys.modules
from hal_explore.cli.lab import copy_course
import numpy as np
assert Path(hx.__file__).is_relative_to(sys.argv[1]), hx.__file__
module = hx.example("mlp")
softmax = list(module.exports.values())[2]
assert "llvmlite" not in sys.modules
assert np.allclose(softmax("8x10xf32=1"), 0.1)
assert "function render" in softmax.explore().panel._esm
assert "function Graph" in module.save_report("report.html").read_text(encoding="utf-8")
assert copy_course(Path("course")).name == "01-tour.ipynb"
"""


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("form", ["wheel", "git", "editable"])
def test_outside_the_checkout(form, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT,
        source,
        ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist"),
    )
    if form == "wheel":
        run(UV, "build", "--out-dir", tmp_path / "dist", source)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    elif form == "editable":
        requirement = f"--editable={source}"
    else:
        identity = (
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
            "-c",
            "commit.gpgsign=false",
        )
        for command in (("init",), ("add", "."), (*identity, "commit", "-m", "All")):
            run("git", *command, cwd=source)
        requirement = f"git+{source.as_uri()}"
    run(
        UV, "pip", "install", "--no-deps", "--python", sys.executable, "--target", site, requirement
    )
    extension = ROOT / "widgets/labextension"
    for file in extension.rglob("*.js*"):
        installed = site / "share/jupyter/labextensions/hal-explore" / file.relative_to(extension)
        assert installed.read_bytes() == file.read_bytes()
    if form == "editable":
        return
    shutil.rmtree(source)
    modules = {path.relative_to(ROOT) for path in ROOT.glob("hal_explore/**/*.py")}
    assert modules <= {path.relative_to(site) for path in site.rglob("*.py")}
    run(sys.executable, "-c", USE, site, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)})


def test_the_course_never_overwrites_an_edit(tmp_path):
    first = copy_course(tmp_path / "course")
    original = first.read_bytes()
    first.write_text("my notes")
    assert copy_course(tmp_path / "course").read_text() == "my notes"
    first.unlink()
    assert copy_course(tmp_path / "course").read_bytes() == original


def test_the_magic_counts_lines_as_the_editor_does():
    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "hal_explore")
    assert (
        shell.run_cell_magic("mlir", "module", "func.func private @f()") is shell.user_ns["module"]
    )
    with pytest.raises(hx.Error) as raised:
        shell.run_cell_magic("mlir", "module", "\n%0 = arith.adf")
    assert raised.value.line == 3
    assert "@f" in str(shell.user_ns["module"])
