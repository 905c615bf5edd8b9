"""The text of a module, for the explorer's pane of IR."""

import re
from bisect import bisect_right
from itertools import accumulate

from xdsl.ir import Operation

from hal_explore.analysis.kernel.outline import Outline
from hal_explore.dialects.origin import line_of, position_of
from hal_explore.reader.printer import print_ir
from hal_explore.views.explorer.pages import Json

_DIGITS_KEPT, _LONGEST_DATA = 64, 4096
_DATA = re.compile(rf'("0x[0-9A-Fa-f]{{{_DIGITS_KEPT}}})([0-9A-Fa-f]{{{_LONGEST_DATA},}})')


def without_weights(text: str) -> str:
    """Long hexadecimal constants are most of a model's text, and no one reads them."""
    return _DATA.sub(lambda data: f"{data[1]}… {len(data[2]) // 2:,} more bytes", text)


def text_as_read(module: Operation) -> str | None:
    """The user's own text, unless passes have changed the module since."""
    position = position_of(module)
    return position.source.text if position and position.source.module is module else None


def text_data(outline: Outline) -> Json:
    """Printing takes seconds for a large model, so it is only for a module that has no text.

    `origins` then has, for each row, the line of the user's file that its op came from, or 0. Such a
    line may be of any of several files, so `kernelRows` says where each export's code is.
    """
    module = outline.module
    if (text := text_as_read(module)) is not None:
        return {"text": without_weights(text.rstrip("\n")), "origins": None}
    printed = print_ir(module)
    text = printed.preamble + printed.body
    ends = [*accumulate(len(line) + 1 for line in text.split("\n"))]
    rows = {op: bisect_right(ends, start + len(printed.preamble)) for start, _, op in printed.ops}
    origins = [0] * len(ends)
    for op, row in reversed(rows.items()):
        origins[row] = line_of(op) or 0
    kernel_rows = [rows.get(export.code) for export in outline.exports.values()]
    return {"text": without_weights(text), "origins": origins, "kernelRows": kernel_rows}
