"""Small programs that IREE 3.14 gets wrong. The first line of each has its flags."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

FOLDER = Path(__file__).parent / "data/miscompiles"


class Miscompile(NamedTuple):
    text: str
    flags: list[str]
    inputs: list[np.ndarray]
    wanted: list[np.ndarray]


def miscompile(name):
    text = (FOLDER / f"{name}.mlir").read_text()
    with np.load(FOLDER / f"{name}.npz") as values:
        inputs, wanted = (
            [values[key] for key in values if key.startswith(s)] for s in ("in", "want")
        )
    return Miscompile(text, text.partition("\n")[0].split()[2:], inputs, wanted)
