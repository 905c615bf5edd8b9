"""However hal_explore was set up, its command and the hints to install more work."""

import json
import os
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
import urllib.request
from contextlib import closing
from pathlib import Path

import lab
import pytest
import websocket
from packaging.requirements import Requirement
from real_iree import ROOT

import hal_explore as hx


def test_the_command_is_found_in_jupyterlabs_terminal(tmp_path, monkeypatch):
    (tmp_path / ".profile").write_text(f"PATH={os.defpath}\n")  # As Debian's /etc/profile does.
    for name, value in {"HOME": tmp_path, "SHELL": "/bin/sh", "PATH": os.defpath}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with lab.serve(tmp_path) as (address, token):
        with urllib.request.urlopen(f"{address}/api/terminals?token={token}", b"{}") as response:
            name = json.load(response)["name"]
        url = f"{address.replace('http', 'ws')}/terminals/websocket/{name}?token={token}"
        with closing(websocket.create_connection(url, timeout=60)) as terminal:
            terminal.send(json.dumps(["stdin", "hal-explore --help; echo status $?\r"]))
            said = ""
            while not (status := re.search(r"status (\d+)\s", said)):
                kind, text = json.loads(terminal.recv())
                if kind == "stdout":
                    said += text
    assert status[1] == "0", said
    assert "usage: hal-explore" in said


def test_start_runs_the_command_in_the_callers_folder(tmp_path):
    (tmp_path / "a.mlir").write_text("func.func private @mine()")
    programs = Path(sys.executable).parent
    this_environment = {
        "UV_NO_SYNC": "1",
        "UV_PROJECT_ENVIRONMENT": sys.prefix,
        "PATH": os.pathsep.join([str(programs), os.defpath]),
    }
    done = subprocess.run(
        [sys.executable, ROOT / "start.py", "opt", "a.mlir"],
        cwd=tmp_path,
        env=os.environ | this_environment,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "@mine" in done.stdout


def test_the_hint_to_install_iree_names_what_we_depend_on(monkeypatch):
    monkeypatch.setitem(sys.modules, "iree.compiler.tools.binaries", None)
    with pytest.raises(hx.Error, match="not installed") as caught:
        hx.iree.sources("module {}")
    hinted = Requirement(shlex.split(caught.value.hint.partition(",")[0])[2])
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (needed,) = (
        Requirement(x) for x in project["optional-dependencies"]["iree"] if hinted.name in x
    )
    for version in ("3.13.0", "3.14.0", "3.14.9", "3.15.0"):
        assert (version in hinted.specifier) == (version in needed.specifier)
    assert (
        re.findall(r"python3 start.py (\w+)", caught.value.hint)[0]
        in runpy.run_path(str(ROOT / "start.py"))["COMMANDS"]
    )


def test_nothing_says_to_install_us_from_pypi():
    pages = ["README.md", "docs/*.md", "notebooks/*.ipynb", "hal_explore/**/*.py"]
    for path in (path for pattern in pages for path in ROOT.glob(pattern)):
        assert not re.search(r"pip install\W+hal[-_]explore", path.read_text()), path
