"""Rules for the sorts and top-ks of `iree_linalg_ext`. Rows are independent, and each is done in scratch."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import i1, i32
from xdsl.ir import SSAValue

from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.linalg_ext.rows import RowOp, SortOp, TopkOp, TopkV2Op
from hal_explore.dialects.shapes import element_of
from hal_explore.dialects.syntax import INDEX
from hal_explore.passes.bounds import GUARDS, check_same_shape
from hal_explore.passes.extents import extents_of, load
from hal_explore.passes.generalization import GENERALIZATIONS
from hal_explore.passes.structured import alloc, store
from hal_explore.passes.updates import (
    Output,
    apply_region,
    element_at,
    in_row,
    repeat,
    rows_of,
    update,
)

_LONGEST_ROW = 2**30
"""Keeps the positions in a row within 32 bits, which is all that some GPUs have."""


@GUARDS.register(SortOp)
def _guard_sort(b: Builder, op: SortOp) -> None:
    shape = extents_of(b, op.operands[0])
    for operand in op.operands[1:]:
        check_same_shape(b, shape, extents_of(b, operand))
    _check_length(b, shape[op.axis])


def _check_length(b: Builder, length: Extent) -> None:
    message = f"a row to sort may have {_LONGEST_ROW} elements, not {{}}"
    b.check(b.compare("ule", length, _LONGEST_ROW), message, length)


@GENERALIZATIONS.register(SortOp)
def _generalize_sort(b: Builder, op: SortOp) -> Sequence[SSAValue]:
    rows, length = rows_of(b, op.operands[0], op.axis)

    def body(row: Sequence[Term], outputs: Sequence[Output]) -> None:
        def read(index: Extent) -> list[Term]:
            return [output.read(in_row(row, op.axis, index)) for output in outputs]

        sorted_at = _merge_sort(b, op, op.unsorted, length, read)
        repeat(b, [length], lambda at: _write(outputs, sorted_at(at[0]), in_row(row, op.axis, *at)))

    return update(b, op, op.unsorted, rows, body)


def _write(outputs: Sequence[Output], values: Sequence[Term], at: Sequence[Extent]) -> None:
    for output, value in zip(outputs, values, strict=True):
        output.write(value, at)


def _merge_sort(
    b: Builder,
    op: RowOp,
    like: Sequence[SSAValue],
    length: Extent,
    read: Callable[[Extent], Sequence[Term]],
) -> Callable[[Extent], list[Term]]:
    """Sort a row stably, and return a function that loads the elements at a position in it.

    Each level merges runs from one half of the scratch memory into runs twice as long in the other.
    Whatever the op's region answers, every element is kept once.
    """
    length = b.integer("minui", length, _LONGEST_ROW)
    scratch = [alloc(b, [2, length], element_of(value.type)) for value in like]

    def get(half: Extent, index: Extent) -> list[Term]:
        return [load(b, memory, [half, index]) for memory in scratch]

    def put(half: Extent, index: Extent, values: Sequence[Term]) -> None:
        for memory, value in zip(scratch, values, strict=True):
            store(b, value, memory, [half, index])

    def merge(level: Extent) -> Sequence[Term]:
        width = b.integer("shli", 1, level)
        half = level % 2

        def step(index: Extent, heads: Sequence[Term]) -> Sequence[Term]:
            start = b.integer("shli", b.integer("shrui", index, level + 1), level + 1)
            middle, end = (b.minimum(start + runs * width, length) for runs in (1, 2))
            is_new = b.compare("eq", index, start)
            left, right = (
                b.term(b.select(is_new, b.convert(first, i32), head))
                for first, head in zip((start, middle), heads, strict=True)
            )
            lefts, rights = (
                get(half, b.integer("minui", b.convert(head, INDEX, unsigned=True), length - 1))
                for head in (left, right)
            )
            is_left_over = b.compare("uge", left, b.convert(middle, i32))
            has_right = b.compare("ult", right, b.convert(end, i32))
            is_right_first = _is_strictly_before(b, op, rights, lefts)
            takes_right = b.term(b.all([has_right, b.any([is_left_over, is_right_first])]), i1)
            pairs = zip(rights, lefts, strict=True)
            put(1 - half, index, [b.select(takes_right, *pair) for pair in pairs])
            return b.select(takes_right, left, left + 1), b.select(takes_right, right + 1, right)

        b.loop((0, length, 1), step, [b.term(0, i32)] * 2)
        return ()

    repeat(b, [length], lambda at: put(0, at[0], read(at[0])))
    levels: Extent = 0
    for level in range(max(b.range(length).high - 1, 0).bit_length()):
        levels = b.select(b.compare("ugt", length, 1 << level), level + 1, levels)
    b.loop((0, levels, 1), lambda level, _: merge(level))
    return lambda index: get(levels % 2, index)


def _is_strictly_before(
    b: Builder, op: RowOp, first: Sequence[Term], second: Sequence[Term]
) -> Term:
    """The region is asked both ways, since some mean `<` and others `<=`."""

    def ask(these: Sequence[Term], those: Sequence[Term]) -> Term:
        arguments = [value for pair in zip(these, those, strict=True) for value in pair]
        return apply_region(b, op.body, arguments[: len(op.body.block.args)])

    return ask(first, second) & (ask(second, first) ^ 1)


@GUARDS.register(TopkOp, TopkV2Op)
def _guard_top(b: Builder, op: TopkOp | TopkV2Op) -> None:
    shape, top = extents_of(b, op.values), extents_of(b, op.top_values)
    if op.indices is not None:
        check_same_shape(b, shape, extents_of(b, op.indices))
    if op.top_indices is not None:
        check_same_shape(b, top, extents_of(b, op.top_indices))
    check_same_shape(b, [*shape[: op.axis], *top[op.axis :][:1], *shape[op.axis + 1 :]], top)
    if isinstance(op, TopkV2Op) and len(top) == len(shape):
        count, length = top[op.axis], shape[op.axis]
        b.check(b.compare("ule", count, length), "a row of {} has no top {}", length, count)
        _check_length(b, length)


def _candidate(b: Builder, op: TopkOp | TopkV2Op, row: Sequence[Term], index: Extent) -> list[Term]:
    """A value of the input and, if the op gives indices, its index."""
    at = in_row(row, op.axis, index)
    value = element_at(b, op.values, at)
    if op.top_indices is None:
        return [value]
    if op.indices is None:
        return [value, b.convert(index, element_of(op.top_indices.type))]
    return [value, element_at(b, op.indices, at)]


@GENERALIZATIONS.register(TopkV2Op)
def _generalize_sorted_top(b: Builder, op: TopkV2Op) -> Sequence[SSAValue]:
    rows, length = rows_of(b, op.values, op.axis)
    _, count = rows_of(b, op.top_values, op.axis)

    def body(row: Sequence[Term], outputs: Sequence[Output]) -> None:
        sorted_at = _merge_sort(b, op, op.outputs, length, lambda at: _candidate(b, op, row, at))
        repeat(b, [count], lambda at: _write(outputs, sorted_at(at[0]), in_row(row, op.axis, *at)))

    return update(b, op, op.outputs, rows, body)


@GENERALIZATIONS.register(TopkOp)
def _generalize_top(b: Builder, op: TopkOp) -> Sequence[SSAValue]:
    """Each candidate passes along the best so far, and changes places with any that it beats.

    Between equal values, the lower index goes first.
    """
    rows, length = rows_of(b, op.values, op.axis)
    _, count = rows_of(b, op.top_values, op.axis)

    def body(row: Sequence[Term], outputs: Sequence[Output]) -> None:
        best = [alloc(b, [count], element_of(output.type)) for output in op.outputs]

        def get(place: Extent) -> list[Term]:
            return [load(b, memory, [place]) for memory in best]

        def start(at: list[Extent]) -> None:
            for memory, output in zip(best, outputs, strict=True):
                store(b, output.read(in_row(row, op.axis, *at)), memory, at)

        def challenge(place: Extent, moving: Sequence[Term]) -> Sequence[Term]:
            held = get(place)
            wins = apply_region(b, op.body, [moving[0], held[0]])
            loses = apply_region(b, op.body, [held[0], moving[0]])
            is_earlier = b.all([b.compare("eq", wins, loses), b.compare("slt", moving[1], held[1])])
            swaps = wins, b.term(b.any([wins, is_earlier]), i1)
            for memory, swap, new, old in zip(best, swaps, moving, held, strict=True):
                store(b, b.select(swap, new, old), memory, [place])
            return [b.select(*choice) for choice in zip(swaps, held, moving, strict=True)]

        repeat(b, [count], start)
        repeat(
            b, [length], lambda at: b.loop((0, count, 1), challenge, _candidate(b, op, row, *at))
        )
        repeat(b, [count], lambda at: _write(outputs, get(at[0]), in_row(row, op.axis, *at)))

    return update(b, op, op.outputs, rows, body)
