"""The manual's examples run, its links lead somewhere, and it leaves out no public name."""

import doctest
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from real_iree import ROOT
from reports import data_of

import hal_explore as hx

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PUBLIC = sorted(set(hx.__all__) - {"load_ipython_extension"})
DOUBLE = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = arith.addf %x, %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x, "python")], ids=lambda x: x.name)
def test_the_python_runs(page):
    code = "\n".join(blocks(page, "python"))
    assert "assert " in code
    exec(code, {})


def test_the_commands_run():
    Path("model.mlir").write_text(DOUBLE)
    (script,) = blocks(ROOT / "docs/commands.md", "sh")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-ec", script], check=True, env=os.environ | {"PATH": path})
    assert "main_dispatch_0" in data_of(Path("report.html"))
    assert "main" in hx.load("tidied.mlir").functions


def test_the_profile_opens():
    Path("phone.json").write_text(*blocks(ROOT / "docs/vulkan.md", "json"))
    assert hx.Profile.load("phone.json").query("hal.dispatch", "storage.bitwidths") == 2


@pytest.mark.parametrize("page", [*PAGES, *ROOT.glob("notebooks/*.ipynb")], ids=lambda x: x.name)
def test_links(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\(([\w./-]+\.(?:md|png|svg|ipynb))?(?:#([\w-]+))?\)", text):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_is_listed_and_explains_itself(name):
    assert re.search(rf"`hx\.{name}\b", (ROOT / "docs/api.md").read_text())
    thing = getattr(hx, name)
    members = vars(thing) if inspect.isclass(thing) or inspect.ismodule(thing) else {}
    documented = [
        each
        for each, member in members.items()
        if each[0] != "_"
        and (callable(member) or hasattr(member, "__get__"))
        and not inspect.ismemberdescriptor(member)
    ]
    assert thing.__doc__
    assert not thing.__doc__.startswith(f"{name}(")
    assert [each for each in documented if not inspect.getdoc(getattr(thing, each))] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_in_docstrings_run(name):
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(getattr(hx, name), name, globs={"hx": hx}):
        runner.run(example)
    assert runner.failures == 0
