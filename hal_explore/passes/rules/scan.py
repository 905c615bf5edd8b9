"""Rules for `iree_linalg_ext.scan`. Rows are independent, and each is combined in order."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.linalg_ext.rows import ScanOp
from hal_explore.passes.bounds import GUARDS, check_same_shape
from hal_explore.passes.extents import extents_of
from hal_explore.passes.generalization import GENERALIZATIONS
from hal_explore.passes.updates import Output, apply_region, in_row, rows_of, update


@GUARDS.register(ScanOp)
def _guard_scan(b: Builder, op: ScanOp) -> None:
    check_same_shape(b, extents_of(b, op.source), extents_of(b, op.target))
    check_same_shape(b, rows_of(b, op.source, op.axis)[0], extents_of(b, op.total))


@GENERALIZATIONS.register(ScanOp)
def _generalize_scan(b: Builder, op: ScanOp) -> Sequence[SSAValue]:
    rows, length = rows_of(b, op.source, op.axis)

    def body(row: Sequence[Term], outputs: Sequence[Output]) -> None:
        running, last = outputs

        def step(index: Extent, carried: Sequence[Term]) -> Sequence[Term]:
            total, previous = carried
            element = running.read(in_row(row, op.axis, index))
            term = element if op.inclusive.value.data else previous
            total = apply_region(b, op.body, [total, term])
            running.write(total, in_row(row, op.axis, index))
            return total, element

        def scan() -> Sequence[Term]:
            element = running.read(in_row(row, op.axis, 0))
            first = element if op.inclusive.value.data else last.read(row)
            running.write(first, in_row(row, op.axis, 0))
            return b.loop((1, length, 1), step, [first, element])[:1]

        (total,) = b.branch(b.compare("sgt", length, 0), scan, lambda: [last.read(row)])
        last.write(total, row)

    return update(b, op, [op.source, op.total], rows, body)
