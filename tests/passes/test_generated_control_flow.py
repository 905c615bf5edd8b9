"""Random loops and branches over memrefs, against the same program in Python."""

import random

import numpy as np
import pytest
from kernels import kernel

SIZE, WORKGROUPS = 8, 3
ROW = f"memref<{SIZE}xi32, strided<[1], offset: ?>>"
TYPES = {
    "%in": f"memref<{SIZE}xi32>",
    "%out": ROW,
    "%own": f"memref<{SIZE}xi32>",
    "%big": "memref<99xi32>",
}
OPERATORS = {"addi": "+", "subi": "-", "muli": "*", "xori": "^", "andi": "&"}
HEAD = f"""%in = SUBSPAN(0) : {TYPES["%in"]}
%all = SUBSPAN(1) : memref<{WORKGROUPS}x{SIZE}xi32>
%group = hal.interface.workgroup.id[0] : index
%id = arith.index_cast %group : index to i32
%word = CONSTANT(0) : i32
%out = memref.subview %all[%group, 0] [1, {SIZE}] [1, 1] : memref<{WORKGROUPS}x{SIZE}xi32> to {ROW}
%own = memref.alloca() : {TYPES["%own"]}
%big = memref.alloc() : {TYPES["%big"]}
%c1 = arith.constant 1 : index
%one = arith.constant 1 : i32
%zero = arith.constant 0 : i32
%mask = arith.constant {SIZE - 1} : i32
%first = memref.load %in[%c1] : {TYPES["%in"]}
memref.store %first, %out[%c1] : {ROW}"""


class Program:
    """Writes each statement in MLIR and in Python, where `%x` is `v_x` and an i32 is from 0 to 2^32."""

    def __init__(self, seed):
        self.random, self.mlir, self.python, self.names = random.Random(seed), [HEAD], [], 0
        self.block(["%id", "%word", "%first", "%one"], 0, 10)

    def say(self, depth, mlir, *python):
        self.mlir.append(mlir)
        self.python += ["  " * depth + each.replace("%", "v_") for each in python]

    def name(self):
        self.names += 1
        return f"%v{self.names}"

    def small(self, value, depth, as_index=True):
        low, index = self.name(), self.name()
        self.say(
            depth,
            f"{low} = arith.andi {value}, %mask : i32",
            f"{low} = {index} = {value} & {SIZE - 1}",
        )
        self.say(depth, f"{index} = arith.index_cast {low} : i32 to index")
        return index if as_index else low

    def block(self, outer, depth, length):
        """Gives the last value in scope."""
        values, simple = list(outer), [self.compute, self.load, self.store, self.store]
        for _ in range(length):
            statement = self.random.choice(
                simple + [self.branch, self.loop, self.count_down] * (depth < 3)
            )
            values += statement(values, *self.random.choices(values, k=2), self.name(), depth)
        return values[-1]

    def inner(self, values, depth):
        return self.block(values, depth + 1, self.random.randint(1, 4))

    def compute(self, values, a, b, result, depth):
        op, sign = self.random.choice([*OPERATORS.items()])
        self.say(
            depth,
            f"{result} = arith.{op} {a}, {b} : i32",
            f"{result} = ({a} {sign} {b}) & 0xFFFFFFFF",
        )
        return [result]

    def load(self, values, a, b, result, depth):
        source, at = self.random.choice([*TYPES]), self.small(a, depth)
        self.say(
            depth,
            f"{result} = memref.load {source}[{at}] : {TYPES[source]}",
            f"{result} = {source}[{at}]",
        )
        return [result]

    def store(self, values, a, b, result, depth):
        target, at = self.random.choice(["%out", "%out", "%own", "%big"]), self.small(a, depth)
        self.say(
            depth, f"memref.store {b}, {target}[{at}] : {TYPES[target]}", f"{target}[{at}] = {b}"
        )
        return []

    def branch(self, values, a, b, result, depth):
        test, sides = self.name(), self.random.choice(["then", "both", "yielding"])
        yields = sides == "yielding"
        self.say(depth, f"{test} = arith.cmpi ule, {a}, {b} : i32")
        self.say(
            depth,
            f"{result} = scf.if {test} -> i32 {{" if yields else f"scf.if {test} {{",
            f"if {a} <= {b}:",
        )
        for number in range(1 if sides == "then" else 2):
            self.say(depth, "} else {" * number, *["else:"] * number)
            last = self.inner(values, depth)
            self.say(depth + 1, f"scf.yield {last} : i32" * yields, f"{result} = {last}")
        self.say(depth, "}")
        return [result] * yields

    def loop(self, values, a, b, result, depth):
        start, stop = (self.small(each, depth) for each in (self.random.choice(["%zero", b]), a))
        index, counter, carried = self.name(), self.name(), self.name()
        header = f"{result} = scf.for {index} = {start} to {stop} step %c1 iter_args({carried} = {b}) -> i32 {{"
        self.say(depth, header, f"{result} = {b}", f"for {counter} in range({start}, {stop}):")
        self.say(
            depth + 1,
            f"{counter} = arith.index_cast {index} : index to i32",
            f"{carried} = {result}",
        )
        last = self.inner([*values, counter, carried], depth)
        self.say(depth + 1, f"scf.yield {last} : i32\n}}", f"{result} = {last}")
        return [result]

    def count_down(self, values, a, b, result, depth):
        start = self.small(a, depth, as_index=False)
        before, test, left, fewer = (self.name() for _ in range(4))
        header = f"""{result} = scf.while ({before} = {start}) : (i32) -> i32 {{
          {test} = arith.cmpi ugt, {before}, %one : i32
          scf.condition({test}) {before} : i32
        }} do {{
        ^bb0({left}: i32):"""
        self.say(depth, header, f"{result} = {start}", f"while ({left} := {result}) > 1:")
        self.inner([*values, left], depth)
        self.say(
            depth + 1,
            f"{fewer} = arith.subi {left}, %one : i32\nscf.yield {fewer} : i32\n}}",
            f"{result} -= 1",
        )
        return [result]

    def row(self, given, word, workgroup):
        out = [0, given[1], *[0] * (SIZE - 2)]
        known = {"in": given, "out": out, "own": [0] * SIZE, "big": [0] * SIZE, "first": given[1]}
        known |= {"id": workgroup, "word": word, "one": 1, "zero": 0}
        exec("\n".join(self.python), {f"v_{name}": value for name, value in known.items()})
        return out


@pytest.mark.parametrize("seed", range(12))
def test_a_random_program(seed, device):
    program, given = Program(seed), np.random.default_rng(seed).integers(0, 2**32, SIZE, np.uint32)
    export, actual = kernel("\n".join(program.mlir)), np.zeros((WORKGROUPS, SIZE), np.uint32)
    export.dispatch({0: given, 1: actual}, [seed + 3], device, workgroups=WORKGROUPS)
    assert actual.tolist() == [
        program.row(given.tolist(), seed + 3, each) for each in range(WORKGROUPS)
    ]
    if device.name == "cpu":
        inputs = [given, np.zeros_like(actual)][: sum(each.reads for each in export.subspans)]
        run = export.inspect(*inputs, constants=[seed + 3], workgroups=WORKGROUPS)
        assert bytes(run.results) == actual.tobytes()
        assert {each.kind for each in run.findings} <= {"uninitialized-read"}
