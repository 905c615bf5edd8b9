"""Writes `kernel.lane_product` as a call. An unrolled kernel has hundreds, of one or two kinds."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

from hal_explore.backends.cpu.emitter.shuffles import shuffle
from hal_explore.backends.cpu.emitter.text import I64, POINTER, Rows, Type, Value, Writer
from hal_explore.dialects.matrix.lane_product import LaneProductOp, Places


def lane_product(w: Writer, op: LaneProductOp, operands: Sequence[Rows]) -> Rows:
    (memory, *_), (lhs,), (rhs,), (acc,) = operands
    name, definition = _function(acc.type, op.lhs_places, op.rhs_places)
    w.globals[definition] = None
    factors = (w.address(memory, acc.type.scalar, start) for start in (lhs, rhs))
    return [w.call(acc.type, name, *factors, acc)]


@lru_cache(64)
def _function(type: Type, lhs: Places, rhs: Places) -> tuple[str, str]:
    """The name and the text of a function that loops over the steps."""
    name = f"product.{hashlib.sha256(repr((type, lhs, rhs)).encode()).hexdigest()[:16]}"
    w, step, total = Writer(), Value(I64, "%step"), Value(type, "%total")
    factors: list[Value] = []
    tables: list[str] = []
    for side, (elements, steps) in (("lhs", lhs), ("rhs", rhs)):
        table = Value(POINTER, f"@{name}.{side}")
        listed = ", ".join(f"i64 {offset}" for offset in steps)
        tables.append(f"{table.name} = private constant [{len(steps)} x i64] [{listed}]")
        offset = w.instruction(I64, f"load i64, {w.address(table, I64, step)}")
        start = w.address(Value(POINTER, f"%{side}"), type.scalar, offset)
        factors.append(_gather(w, start, type.scalar, elements))
    if type.is_float:
        added = w.call(type, "llvm.fmuladd", *factors, total)
    else:
        added = w.binary("add", w.binary("mul", *factors), total)
    following = w.binary("add", step, 1)
    is_last = w.compare("icmp eq", following, len(lhs[1]))
    lines = [
        *tables,
        f"define internal {type} @{name}(ptr %lhs, ptr %rhs, {type} %acc) noinline nounwind #0 {{",
        "start:",
        "  br label %loop",
        "loop:",
        f"  %step = phi i64 [0, %start], [{following.name}, %loop]",
        f"  %total = phi {type} [%acc, %start], [{added.name}, %loop]",
        *w.lines,
        f"  br {is_last}, label %done, label %loop",
        "done:",
        f"  ret {added}",
        "}",
    ]
    return name, "\n".join(lines)


def _gather(w: Writer, start: Value, element: Type, offsets: Sequence[int]) -> Value:
    """Elements of a row or column share their factor, which is loaded once."""
    distinct = sorted(set(offsets))
    loaded = [
        w.instruction(element, f"load {element}, {w.address(start, element, I64.constant(offset))}")
        for offset in distinct
    ]
    return shuffle(w, w.assemble(loaded), None, map(distinct.index, offsets))
