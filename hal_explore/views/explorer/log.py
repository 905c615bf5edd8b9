"""A trace in a report: every stage, with its whole text and its diff.

Most lines are in many stages, so each distinct line is stored once. A stage's text is runs of their
numbers, and its diff is runs of rows.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from hal_explore.analysis.logs.diff import Diff, Row
from hal_explore.views.explorer.pages import Json, Question
from hal_explore.views.explorer.text import without_weights
from hal_explore.views.trace import StageLike, TraceLike

_LINES_IN_A_BLOCK = 4096


class LogPage:
    def __init__(self, trace: TraceLike, opens_on: int | None = None) -> None:
        self._trace, self._opens_on = trace, opens_on
        self._numbers: dict[str, int] = {}
        self._lines: list[str] = []
        self._stages: list[Json] = []
        self._diffs: list[Json] = []

    def answer(self, question: Question) -> Json:
        match question:
            case ("stage", number):
                return self._diffs[number]
            case ("lines", block):
                lines = self._lines[block * _LINES_IN_A_BLOCK : (block + 1) * _LINES_IN_A_BLOCK]
                return [*map(without_weights, lines)]
            case _:
                return self._start()

    def questions(self) -> Iterator[Question]:
        yield from (("stage", number) for number in range(len(self._diffs)))
        blocks = range(0, len(self._lines), _LINES_IN_A_BLOCK)
        yield from (("lines", block) for block in range(len(blocks)))

    def _start(self) -> Json:
        trace = self._trace
        for number in range(len(self._stages), len(trace)):
            self._add(trace[number])
        return {
            "kind": "log",
            "tab": "Passes",
            "title": trace.name,
            "failure": trace.error and str(trace.error),
            "stage": self._opens_on,
            "stages": self._stages,
            "blockSize": _LINES_IN_A_BLOCK,
            "lineCount": len(self._lines),
        }

    def _add(self, stage: StageLike) -> None:
        diff, changed = stage.diff, stage.changed
        is_compared = changed and bool(diff.old)
        data: dict[str, Json] = {"new": self._runs(diff.new)}
        if is_compared:
            data |= {"old": self._runs(diff.old), "rows": _rows(diff.rows), "marks": _marks(diff)}
        self._diffs.append(data)
        self._stages.append(
            {
                "name": stage.name,
                "title": stage.title,
                "options": stage.options,
                "scope": stage.scope,
                "isBefore": stage.is_before,
                "cause": stage.cause if stage.is_before and changed else "",
                "failed": stage.failed,
                "isCut": stage.is_cut,
                "changed": changed,
                "counts": diff.counts if is_compared else None,
                "explanation": stage.explanation,
                "ambiguity": stage.ambiguity,
                "diagnostics": stage.diagnostics,
            }
        )

    def _runs(self, lines: Iterable[str]) -> list[int]:
        """The first number and the length of each run, one after the other."""
        runs: list[int] = []
        for line in lines:
            if (number := self._numbers.setdefault(line, len(self._lines))) == len(self._lines):
                self._lines.append(line)
            if runs and runs[-2] + runs[-1] == number:
                runs[-1] += 1
            else:
                runs += number, 1
        return runs


def _kind(row: Row) -> str:
    if row.old is None or row.new is None:
        return "added" if row.old is None else "removed"
    return "edited" if row.is_changed else "same"


def _rows(rows: Sequence[Row]) -> Json:
    return [(kind, sum(1 for _ in run)) for kind, run in groupby(map(_kind, rows))]


def _marks(diff: Diff) -> Json:
    """For each edited row, the columns of what differs in its old and its new line."""
    edited = (row for row in diff.rows if _kind(row) == "edited")
    return [[*map(_columns, diff.marked(row))] for row in edited]


def _columns(pieces: Sequence[tuple[str, bool]]) -> list[int]:
    """Each start and end, in the UTF-16 units that a browser counts."""
    columns: list[int] = []
    start = 0
    for text, differs in pieces:
        end = start + len(without_weights(text).encode("utf-16-le", "surrogatepass")) // 2
        if differs:
            columns += start, end
        start = end
    return columns
