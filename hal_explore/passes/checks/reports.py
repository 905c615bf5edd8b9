"""Turns each `kernel.report` into a counter in a table, with the details of its first occurrence."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue

from hal_explore.abi import shadow
from hal_explore.dialects import kernel
from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.origin import line_of
from hal_explore.dialects.syntax import INDEX, int_of
from hal_explore.passes.checks.routines import Routines
from hal_explore.passes.editing import erase
from hal_explore.passes.extents import load
from hal_explore.passes.structured import store


@dataclass(frozen=True)
class Site:
    """A row of the table of reports.

    Each `{}` in the message takes a value. So do `{workgroup}` and `{thread}`, whose value counts
    from 1 and is 0 for an unknown one, and `{line}`, whose value is a line's number in the shadows.
    """

    kind: str
    message: str
    line: int | None
    binding: int | None

    @staticmethod
    def of(op: kernel.ReportOp) -> "Site":
        return Site(op.kind.data, op.message.data, line_of(op), int_of(op.binding))


class Reports:
    def __init__(self, b: Builder, routines: Routines, table: SSAValue, workgroup: Term) -> None:
        self._b = b
        self._routines = routines
        self._table = table
        self._workgroup = workgroup
        self.sites: list[Site] = []
        self._first_rows: dict[tuple[Site, ...], int] = {}

    def rows_for(self, sites: Sequence[Site]) -> int:
        """The first of the adjacent rows that these sites have."""
        key = tuple(sites)
        if key not in self._first_rows:
            self._first_rows[key] = len(self.sites)
            self.sites += sites
        return self._first_rows[key]

    def lower(self, op: kernel.ReportOp, row: Extent, thread: Extent) -> None:
        b = self._b.before(op)

        def count_finding() -> Sequence[Term]:
            details = [b.convert(value, INDEX) for value in (thread, *op.values)]
            self._routines.call(Reports, self._count, b.term(row), *details)
            return ()

        b.branch(b.term(op.condition), tuple, count_finding)
        erase(op)

    def _count(self, row: Term, *details: Term) -> None:
        b, start = self._b, shadow.row_start(0) + row * shadow.Column.SIZE.value

        def save_details() -> Sequence[Term]:
            for column, value in enumerate((self._workgroup, *details), shadow.Column.WORKGROUP):
                store(b, b.convert(value, i64), self._table, [start + column])
            return ()

        count = load(b, self._table, [start])
        store(b, count + 1, self._table, [start])
        b.branch(b.compare("eq", count, 0), save_details)
