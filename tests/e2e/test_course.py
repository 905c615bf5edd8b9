"""nbval checks the notebooks as they are. This checks them with their solutions filled in."""

import re

import nbformat
import pytest
from nbclient import NotebookClient
from real_iree import ROOT

NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


def said(cell):
    return "".join(each.get("text", "") for each in cell.outputs).splitlines()[-1]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_each_solution_is_right_on_one_core_with_no_driver(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    exercises = [
        (cell, after)
        for cell, after in zip(notebook.cells, notebook.cells[1:], strict=False)
        if "# Change this." in cell.source
    ]
    assert len(exercises) == 2
    for cell, after in exercises:
        assert said(cell).startswith("Not yet. Hint: ")
        (solution,) = re.findall(r"```python\n(.*)\n```", after.source)
        cell.source = solution + cell.source.partition("# Change this.")[2]
    monkeypatch.setenv("VK_LOADER_DRIVERS_DISABLE", "*")
    monkeypatch.setenv("CPU_LIMIT", "1")
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert [said(cell) for cell, _ in exercises] == ["Right", "Right"]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_reads_with_no_kernel(path):
    outputs = [x for cell in nbformat.read(path, 4).cells for x in cell.get("outputs", ())]
    kinds = {kind for each in outputs for kind in each.get("data", ())}
    assert kinds == {"text/plain", "text/html"}
    assert "stderr" not in [each.get("name") for each in outputs]
