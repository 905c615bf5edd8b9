"""Moves elements between the lanes of vectors."""

from collections.abc import Iterable, Sequence

from hal_explore.backends.cpu.emitter.text import Type, Value, Writer, vector_constant


def shuffle(w: Writer, a: Value, b: Value | None, picks: Iterable[int]) -> Value:
    lanes = list(picks)
    other, order = b or f"{a.type} poison", vector_constant(Type("i32", len(lanes)), lanes)
    return w.instruction(Type(a.type.element, len(lanes)), f"shufflevector {a}, {other}, {order}")


def pick(w: Writer, sources: Sequence[Value], picks: Sequence[int], type: Type) -> list[Value]:
    """`kernel.pick`. The sources are scalars or rows, and so are the results, of `type`."""
    elements = [(source, lane) for source in sources for lane in range(source.type.lanes or 1)]
    width = type.lanes or 1
    return [
        _pick_row(w, [elements[number] for number in picks[first : first + width]], type)
        for first in range(0, len(picks), width)
    ]


def _pick_row(w: Writer, elements: Sequence[tuple[Value, int]], type: Type) -> Value:
    def scalar(source: Value, lane: int) -> Value:
        return w.extract(source, lane) if source.type.lanes else source

    if not type.lanes:
        return scalar(*elements[0])
    lanes_from: dict[Value, dict[int, int]] = {}
    for place, (source, lane) in enumerate(elements):
        lanes_from.setdefault(source, {})[place] = lane
    places = range(type.lanes)
    row = nothing = Value(type, "poison")
    for source, lanes in lanes_from.items():
        if len(lanes) == 1:
            ((place, lane),) = lanes.items()
            row = w.instruction(type, f"insertelement {row}, {scalar(source, lane)}, i32 {place}")
            continue
        if not source.type.lanes:
            moved = w.splat(source, type.lanes)
        elif source.type == type and all(place == lane for place, lane in lanes.items()):
            moved = source
        else:
            moved = shuffle(w, source, None, (lanes.get(place, 0) for place in places))
        blend = (place + type.lanes if place in lanes else place for place in places)
        row = moved if row is nothing else shuffle(w, row, moved, blend)
    return row


def rows_from_columns(w: Writer, columns: Sequence[Value]) -> list[Value]:
    """Transpose. Both counts must be powers of two, with at least as many columns as rows."""
    rows, vectors = columns[0].type.lanes, list(columns)
    while len(vectors) > rows:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [shuffle(w, a, b, range(2 * a.type.lanes)) for a, b in pairs]
    # Taking all the even elements before the odd ones rotates the bits of their positions.
    for _ in range(rows.bit_length() - 1):
        pairs = [*zip(vectors[::2], vectors[1::2], strict=True)]
        vectors = [
            shuffle(w, a, b, range(odd, 2 * len(columns), 2)) for odd in (0, 1) for a, b in pairs
        ]
    return vectors


def columns_from_rows(w: Writer, rows: Sequence[Value]) -> list[Value]:
    """The inverse of `rows_from_columns`."""
    count, lanes, vectors = len(rows), rows[0].type.lanes, list(rows)
    zipped = [lane + side * lanes for lane in range(lanes) for side in (0, 1)]
    for _ in range(count.bit_length() - 1):
        pairs = zip(vectors[: count // 2], vectors[count // 2 :], strict=True)
        vectors = [
            shuffle(w, a, b, half) for a, b in pairs for half in (zipped[:lanes], zipped[lanes:])
        ]
    return [
        shuffle(w, x, None, range(i, i + count)) for x in vectors for i in range(0, lanes, count)
    ]


def pair_dot(w: Writer, a: Value, b: Value) -> Value:
    """`kernel.pair_dot`, in the pattern that LLVM selects as one instruction, such as `pmaddwd`."""
    lanes = a.type.lanes or 1
    halves = Type("i16", 2 * lanes)
    x, y = (
        w.cast("sext", w.instruction(halves, f"bitcast {operand} to {halves}"), "i32")
        for operand in (a, b)
    )
    products = w.binary("mul", x, y)
    total = w.binary(
        "add", *(shuffle(w, products, None, range(odd, 2 * lanes, 2)) for odd in (0, 1))
    )
    return total if a.type.lanes else w.extract(total, 0)
