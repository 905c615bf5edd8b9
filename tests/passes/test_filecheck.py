"""Runs each file in `filecheck/` through the passes on its first line, and FileCheck on the result."""

import subprocess
import sys
from pathlib import Path

import pytest

import hal_explore as hx

FILES = sorted(Path(__file__).with_name("filecheck").glob("*.mlir"))


def filecheck(path, text):
    command = [sys.executable, "-m", "filecheck", str(path)]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_the_passes_give_what_the_file_expects(path):
    passes = path.read_text().splitlines()[0].removeprefix("// PASSES: ")
    module = hx.load(path)
    result = filecheck(path, str(module.apply(passes)))
    assert result.returncode == 0, result.stdout + result.stderr
    assert filecheck(path, str(module)).returncode != 0, "the checks hold without the passes"
