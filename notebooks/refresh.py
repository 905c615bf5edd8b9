"""Runs the course's notebooks and saves their outputs: `python notebooks/refresh.py [NOTEBOOK...]`.

Each widget keeps only its static picture, which is the same every time and needs no extension.
A cell tagged `prediction` is saved as if it had not run, so that its answer is off the screen.
Its text goes into its metadata, for the tests to compare.
"""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient


def hide_answer(cell: nbformat.NotebookNode) -> None:
    texts = (output.get("text") or output.data["text/plain"] for output in cell.outputs)
    cell.metadata.answer = "".join(texts).splitlines()
    cell.outputs, cell.execution_count = [], None


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, record_timing=False, store_widget_state=False).execute()
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            # A line of progress leaves an empty output behind, on a machine that is slow enough.
            cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
            for output in cell.outputs:
                output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
            if "prediction" in cell.metadata.get("tags", ()):
                hide_answer(cell)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb")):
        refresh(Path(path))
