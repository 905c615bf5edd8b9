"""Random chains of integer ops against Python's integers. Back ends narrow what they can prove small."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from integer_ops import INTEGER_OPS
from kernels import elementwise

WIDTHS = {"i1": 1, "i5": 5, "i8": 8, "i32": 32, "i48": 48, "i64": 64, "index": 64}
EDGES = [0, 1, -1, 2, 31, 33, 255, -128, 2**31 - 1, -(2**31), 2**31, 2**32 + 5, 2**63 - 1, -(2**63)]
BINARY = (
    *("addi", "subi", "muli", "andi", "ori", "xori", "minsi", "maxui", "minui"),
    *("floordivsi", "divui", "remui", "shli", "shrsi", "shrui"),
)
steps = st.tuples(
    st.sampled_from([*BINARY, "select"]),
    st.sampled_from(list(WIDTHS)),
    st.booleans(),
    st.sampled_from([*EDGES, None, None]),
)


def wrapped(number, type, unsigned=False):
    bits = WIDTHS[type]
    return number % 2**bits if unsigned else (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


class Program:
    def __init__(self):
        self.lines = []

    def add(self, text, type, values):
        self.lines.append(f"%v{len(self.lines)} = arith.{text}")
        return f"%v{len(self.lines) - 1}", type, [wrapped(each, type) for each in values]

    def cast(self, value, type, unsigned):
        name, old, values = value
        if old == type:
            return value
        plain = "trunci" if WIDTHS[type] < WIDTHS[old] else "extui" if unsigned else "extsi"
        op = "index_cast" + "ui" * unsigned if "index" in (old, type) else plain
        return self.add(
            f"{op} {name} : {old} to {type}", type, [wrapped(x, old, unsigned) for x in values]
        )


@settings(max_examples=40)
@given(st.lists(steps, min_size=3, max_size=8))
def test_any_chain_of_integer_ops(device, chain):
    program, value = Program(), ("%x0", "i64", EDGES)
    for op, type, unsigned, number in chain:
        x = program.cast(value, type, unsigned)
        if op.startswith("sh"):
            number = (number or 0) % WIDTHS[type]
        elif ("div" in op or "rem" in op) and not wrapped(number or 0, type):
            number = -1
        if number is None:
            y = program.cast(program.cast(("%x1", "i64", EDGES[::-1]), "i8", False), type, unsigned)
        else:
            y = program.add(
                f"constant {wrapped(number, type, type == 'i1')} : {type}",
                type,
                [number] * len(EDGES),
            )
        pairs = [
            [wrapped(each, type, op.endswith("ui") or op == "select") for each in pair]
            for pair in zip(x[2], y[2], strict=True)
        ]
        if op == "select":
            less = program.add(f"cmpi ult, {x[0]}, {y[0]} : {type}", "i1", [])
            value = program.add(f"select {less[0]}, {y[0]}, {x[0]} : {type}", type, map(max, pairs))
        else:
            value = program.add(
                f"{op} {x[0]}, {y[0]} : {type}", type, [INTEGER_OPS[op](*pair) for pair in pairs]
            )
    name, _, expected = program.cast(value, "i64", False)
    text = "\n".join(["arith.constant 0 : i64", *program.lines])
    assert (
        elementwise(
            text, np.int64(EDGES), np.int64(EDGES[::-1]), device=device, yielded=name
        ).tolist()
        == expected
    )
