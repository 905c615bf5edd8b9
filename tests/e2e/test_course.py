"""nbval checks the notebooks' saved outputs. This checks their hidden answers and their exercises."""

import re
from functools import cache

import nbformat
import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from nbclient import NotebookClient
from real_iree import ROOT
from traitlets.config import Config

NOTEBOOKS = {int(path.name[:2]): path for path in sorted(ROOT.glob("notebooks/*.ipynb"))}
MARK = "  # Change this."

# For each exercise, answers other than its solution, and words that the verdict must have.
ANSWERS = {
    "1.1": {"4": "counts bytes", "32": "16 bytes between", "-4": "at least 0", "'16'": "whole"},
    "1.2": {
        "np.zeros((8, 10), np.float32)": "Right",
        "np.ones(10, np.float32)": "8x10xf32",
        "np.full((8, 10), np.inf, np.float32)": "is nan",
    },
    "2.1": {"1": "set 2, binding 7", "4": "only 3 items", "None": "whole number"},
    "2.2": {"1": "up to number 0", "4": "would fit with 3", "0": "at least 1"},
    "3.1": {
        "(3, 0, 4)": "inside element 0",
        "(12, 0, 3)": "gives 111,000",
        "(12, 4)": "3 numbers",
        "(0, 12, 4)": "out of bounds",
    },
    "3.2": {"5 * 2**30, 0": "32 bits", "1, 1": "byte 4,294,967,297", "0, 1.25": "whole number"},
    "4.1": {"(9, 6)": "Right", "(2, 3)": "bit 4 of byte 1", "(1, 6)": "no row 1", "6": "several"},
    "4.2": {"(1, 2, 2)": "byte 44", "21": "several", "(1, 2)": "3 numbers", "(3, 1, 2)": "refused"},
    "5.1": {"'hal-to-vmvx'": "all gone", "'banana'": "banana", "25": "in quotes"},
    "5.2": {
        "'arith.addf', 'arith.negf'": "one operand",
        "'arith.mulf', 'arith.subf'": "On random inputs",
        "'arith.add ', 'arith.sub '": "does not have",
        "'arith.addf', 'arith.subi'": "refused",
    },
    "6.1": {
        "'UniformAndStorageBuffer16BitAccess'": "Right",
        "'UniformAndStorageBuffer8BitAccess'": "8-bit elements",
        "'StorageBuffer16BitAccess'": "not Uniform",
        "'Int16'": "still share a word",
        "'banana'": "banana",
    },
    "6.2": {"2": "only 8", "2.5": "whole number", "4": "16 bytes"},
    "7.1": {
        "{'compute.bitwidths.int': 7, 'storage.bitwidths': 3}": "Right",
        "{'compute.bitwidths.int': 3}": "8-bit storage",
        "{'int': 3}": "refused",
        "3": "refused",
    },
    "7.2": {
        "{'compute.bitwidths.int': 3}": "Right",
        "{'compute.bitwidths.int': 0}": "skips @narrow too",
        "{}": "still fits",
        "'address.mode'": "refused",
    },
    "8.1": {"224": "not a multiple of 64", "192": "overlaps", "320": "A lower multiple"},
    "8.2": {"2**20 / 64": "Right", "2**20 / 96": "whole number", "2**15": "2,097,152 bytes"},
    "9.1": {"5, 4": "out-of-bounds", "4, 3": "race", "5, 2": "only 10", "5, 0": "at least 1"},
    "9.2": {
        "[array * 0 for array in inputs]": "Right",
        "[abs(inputs[0]), *inputs[1:]]": "Command 0 writes",
        "inputs[:2]": "refused",
        "abs(inputs[0])": "list",
    },
    "10.1": {"'iree-hal-materialize-interfaces'": "already", "'banana'": "banana", "3": "quotes"},
    "10.2": {"0": "no kernel has a subspan", "590": "before stage 590", "9999": "refused"},
    "11.1": {"'banana'": "no predicate", "'ugt'": "began with", "'ult'": "the kernel differs"},
    "11.2": {
        "lambda s: s * s": "not a number",
        "lambda s: s": "not an op",
        "lambda s: arith.MuliOp(s, s)": "multiplies integers",
        "lambda s: arith.MulfOp(s)": "operand2",
        "lambda s: arith.SubfOp(s, s)": "is 0.00",
    },
    "12.1": {"724": "over 16,777,216", "707": "more will fit", "708.25": "whole number"},
    "12.2": {"24": "9.76 FLOPs", "26": "Fewer tokens", "0": "at least 1"},
    "13.1": {
        "[1, 3, 4]": "Right",
        "[1, 2, 3, 4]": "after step 3 is not needed",
        "[2, 4]": "races",
        "[1, 2]": "races",
        "[0]": "from 1 to 6",
        "3": "several",
    },
    "13.2": {"[9, 25, 41, 57]": "column 5 of b", "[36, 37, 38, 39]": "Lane 36 loads nothing"},
    "14.1": {
        "w.astype(np.int32) % 256": "Right",
        "abs(w)": "not the shader's",
        "w & 127": "from 0 to 127",
        "w.T": "shape",
    },
    "14.2": {"24, 24": "gives 1, not 2", "8, 24": "gives 3, not 2", "16, 32": "undefined"},
}


def cells(number):
    return nbformat.read(NOTEBOOKS[number], as_version=4).cells


def tagged(cell, tag):
    return tag in cell.metadata.get("tags", ())


def exercises(number):
    """The cell of each exercise, and the one with its solution."""
    found = cells(number)
    return [(cell, found[n + 1]) for n, cell in enumerate(found) if MARK in cell.source]


class Student:
    """Runs a notebook in this process. Only the text of predictions is drawn, which saves most of the time."""

    def __init__(self, number):
        self.shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}))
        self.shell.restore_sys_module_state()  # It has replaced `__main__`.
        self.answers = []
        for cell in cells(number):
            if cell.cell_type != "code" or MARK in cell.source or tagged(cell, "raises-exception"):
                continue
            if tagged(cell, "prediction"):
                self.answers.append(self.run(cell.source, shows_result=True).splitlines())
            elif "predict.profile" not in cell.source:  # It is slow, and defines nothing.
                self.run(cell.source)

    def run(self, source, *, shows_result=False):
        *_, last = source.splitlines()
        has_result = shows_result and not last.startswith((" ", "print("))
        if has_result:
            source = f"{source.removesuffix(last)}print(repr(({last})))"
        with capture_output(display=False) as output:
            exec(self.shell.transform_cell(source), self.shell.user_ns)
        return output.stdout


student = cache(Student)


@pytest.mark.parametrize("number", NOTEBOOKS)
def test_the_hidden_answers_are_what_the_cells_give(number):
    saved = [cell.metadata.answer for cell in cells(number) if tagged(cell, "prediction")]
    assert saved
    assert student(number).answers == saved


@pytest.mark.parametrize("name", [f"{number}.{n}" for number in NOTEBOOKS for n in (1, 2)])
def test_an_exercise_judges_the_answer(name):
    number, which = map(int, name.split("."))
    cell, after = exercises(number)[which - 1]
    first, _, rest = cell.source.partition(MARK)
    (solution,) = re.findall(r"```python\n(.*)\n```", after.source)
    assert student(number).run(cell.source).startswith("Not yet. ")
    assert student(number).run(solution + rest) == "Right\n"
    for answer, words in ANSWERS[name].items():
        verdict = student(number).run(f"{first.partition(' = ')[0]} = {answer}{rest}")
        assert verdict.startswith("Right" if words == "Right" else "Not yet. "), answer
        assert words in verdict, answer


@pytest.mark.parametrize("number", NOTEBOOKS)
def test_predictions_are_hidden_and_errors_announced(number):
    found = cells(number)
    for before, cell, after in zip(found, found[1:], found[2:], strict=False):
        assert tagged(cell, "prediction") == ("*Predict:*" in before.source)
        assert tagged(cell, "raises-exception") == ("fails on purpose" in before.source)
        if tagged(cell, "prediction"):
            assert cell.outputs == []
            assert after.source.startswith("<details>")


@pytest.mark.parametrize("number", NOTEBOOKS)
def test_it_reads_with_no_kernel(number):
    outputs = [output for cell in cells(number) for output in cell.get("outputs", ())]
    kinds = {kind for output in outputs for kind in output.get("data", ())}
    assert kinds == {"text/plain", "text/html"}
    assert "stderr" not in [output.get("name") for output in outputs]


@pytest.mark.parametrize(
    "number", [n for n, path in NOTEBOOKS.items() if "hx.devices()" in path.read_text()]
)
def test_it_runs_on_one_core_with_no_driver(number, tmp_path, monkeypatch):
    monkeypatch.setenv("VK_LOADER_DRIVERS_DISABLE", "*")
    monkeypatch.setenv("CPU_LIMIT", "1")
    notebook = nbformat.read(NOTEBOOKS[number], as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell("print(best.name)"))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert notebook.cells[-1].outputs[0].text == "cpu\n"


def test_the_decoder_is_the_model_that_its_notebook_describes():
    names = student(12).shell.user_ns
    weights, tokens = names["weights"], np.int32([7, 255, 0, 7, 31])

    def norm(x):
        return x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-6)

    x = weights["embedding"][tokens].astype(np.float64)
    for layer in range(4):
        query, key, value = (norm(x) @ weights[f"{n}{layer}"] for n in ("query", "key", "value"))
        shares = np.tril(np.exp(query @ key.transpose(0, 2, 1) / np.sqrt(32)))
        shares /= shares.sum(axis=2, keepdims=True)
        x = x + (shares @ value @ weights[f"output{layer}"]).sum(axis=0)
        x = x + np.maximum(norm(x) @ weights[f"up{layer}"], 0) @ weights[f"down{layer}"]
    np.testing.assert_allclose(names["predict"](tokens), norm(x) @ weights["logits"], atol=1e-4)
