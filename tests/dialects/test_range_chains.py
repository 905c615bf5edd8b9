"""`Ranges` decides which guards are left out, so a range must hold every value that can occur.

Each test builds random chains of ops, gives the arguments ranges, and runs the chain on values from
those ranges in Python's own integers. Every intermediate value must lie in its range.
"""

import operator
import random

import pytest
from integer_ops import INTEGER_OPS

import hal_explore as hx
from hal_explore.dialects.ranges import Interval, Ranges

BITS = {f"i{bits}": bits for bits in (1, 2, 4, 7, 8, 16, 32, 33, 64, 128)} | {"index": 64}
PREDICATES = ("eq", "ne", *(sign + order for sign in "su" for order in ("lt", "le", "gt", "ge")))
CHAINS, LENGTH, RANGES_PER_CHAIN, RUNS_PER_RANGE = 25, 14, 8, 6


def wrapped(value, type):
    half = 1 << BITS[type] - 1
    return (value + half) % (2 * half) - half


def unsigned(value, type):
    return value % (1 << BITS[type])


def edge_value(rng, type):
    """A value near zero or near a power of two, where wrapping and signs change."""
    base = rng.choice([0, 0, 1 << BITS[type] - 1, 1 << rng.randrange(BITS[type])])
    return wrapped(rng.choice([base, -base]) + rng.randint(-3, 5), type)


def random_range(rng, type):
    ends = [edge_value(rng, type)]
    ends.append(rng.choice([edge_value(rng, type), wrapped(ends[0] + rng.randrange(9), type)]))
    return Interval(min(ends), max(ends))


def value_in(rng, bounds):
    near_zero = min(max(rng.randint(-1, 1), bounds.low), bounds.high)
    return rng.choice([bounds.low, bounds.high, near_zero, rng.randint(bounds.low, bounds.high)])


class Chain:
    """A function's text, and how to compute each of its values. None stands for undefined."""

    def __init__(self, rng, type):
        self.rng = rng
        self.arguments = [type, type, type]
        self.types = list(self.arguments)
        self.lines = []
        self.steps = []
        makers = [self.binary] * 5 + [self.constant, self.compare, self.select, self.cast]
        if type == "index":
            makers += [self.affine] * 3
        while len(self.steps) < LENGTH:
            rng.choice(makers)(rng.choice(self.types[-4:]))

    def pick(self, type):
        """The number of a recent value of this type, so that ops form long chains."""
        return self.rng.choice([n for n, own in enumerate(self.types) if own == type][-4:])

    def add(self, text, type, operands, compute):
        self.lines.append(f"%v{len(self.types)} = {text.format(*(f'%v{n}' for n in operands))}")
        self.types.append(type)
        self.steps.append((type, operands, compute))

    def constant(self, type):
        value = self.rng.choice([edge_value(self.rng, type), self.rng.randrange(BITS[type])])
        literal = str(bool(value)).lower() if type == "i1" else f"{value} : {type}"
        self.add(f"arith.constant {literal}", type, [], lambda: value)

    def binary(self, type):
        name = self.rng.choice(sorted(INTEGER_OPS))

        def compute(x, y):
            if name.endswith("ui"):
                x, y = unsigned(x, type), unsigned(y, type)
            if name.startswith("sh") and not 0 <= y < BITS[type]:
                return None
            if ("div" in name or "rem" in name) and y == 0:
                return None
            return INTEGER_OPS[name](x, y)

        operands = [self.pick(type), self.pick(type)]
        self.add(f"arith.{name} {{}}, {{}} : {type}", type, operands, compute)

    def compare(self, type):
        predicate = self.rng.choice(PREDICATES)
        read = unsigned if predicate.startswith("u") else wrapped
        holds = getattr(operator, predicate[-2:])
        text = f"arith.cmpi {predicate}, {{}}, {{}} : {type}"
        operands = [self.pick(type), self.pick(type)]
        self.add(text, "i1", operands, lambda x, y: holds(read(x, type), read(y, type)))

    def select(self, type):
        self.compare(type)
        operands = [self.pick("i1"), self.pick(type), self.pick(type)]
        text = f"arith.select {{}}, {{}}, {{}} : {type}"
        self.add(text, type, operands, lambda condition, x, y: x if condition else y)

    def cast(self, source):
        target = self.rng.choice([type for type in BITS if type != source])
        if "index" in (source, target):
            name = self.rng.choice(["index_cast", "index_castui"])
        elif BITS[target] < BITS[source]:
            name = "trunci"
        else:
            name = self.rng.choice(["extsi", "extui"])
        read = unsigned if name.endswith("ui") else wrapped
        text = f"arith.{name} {{}} : {source} to {target}"
        self.add(text, target, [self.pick(source)], lambda x: read(x, source))

    def affine(self, _):
        """`(d0 * scale + d1) op divisor`, whose sum wraps as index arithmetic does."""
        scale, divisor = self.rng.choice([-3, 2, 3, 1 << 20]), self.rng.choice([5, 7, 64])
        word, divide = self.rng.choice([("floordiv", operator.floordiv), ("mod", operator.mod)])
        name, choose = self.rng.choice([("apply", None), ("min", min), ("max", max)])
        results = f"(d0 * {scale} + d1) {word} {divisor}"
        if choose:
            results += ", d1"

        def compute(x, y):
            first = divide(wrapped(x * scale + y, "index"), divisor)
            return choose(first, y) if choose else first

        text = f"affine.{name} affine_map<(d0, d1) -> ({results})>({{}}, {{}})"
        self.add(text, "index", [self.pick("index"), self.pick("index")], compute)

    def text(self):
        arguments = ", ".join(f"%v{n}: {type}" for n, type in enumerate(self.arguments))
        return "\n".join([f"func.func @f({arguments}) {{", *self.lines, "return", "}"])

    def run(self, arguments):
        values = list(arguments)
        for type, operands, compute in self.steps:
            inputs = [values[number] for number in operands]
            result = None if None in inputs else compute(*inputs)
            values.append(None if result is None else wrapped(result, type))
        return values


def body_of(text):
    return hx.parse(text).op.body.block.first_op.body.block


@pytest.mark.parametrize("type", BITS)
def test_ranges_hold_every_value_of_a_chain(type):
    rng = random.Random(type)
    compared = narrowed = 0
    for _ in range(CHAINS):
        chain = Chain(rng, type)
        block = body_of(chain.text())
        values = [*block.args, *(result for op in block.ops for result in op.results)]
        for _ in range(RANGES_PER_CHAIN):
            given = [random_range(rng, type) for _ in block.args]
            ranges = Ranges(dict(zip(block.args, given, strict=True)).get)
            for _ in range(RUNS_PER_RANGE):
                arguments = [value_in(rng, bounds) for bounds in given]
                for number, actual in enumerate(chain.run(arguments)):
                    if actual is None:
                        continue
                    claimed = ranges[values[number]]
                    assert claimed.low <= actual <= claimed.high, (
                        f"%v{number} for {arguments} in {given} of\n{chain.text()}"
                    )
                    compared += 1
                    narrowed += claimed != Interval.every(BITS[chain.types[number]])
    # A range of all values is always sound, so most must say more than that.
    assert narrowed > compared // 2


@pytest.mark.parametrize("type", ["i8", "i32", "index"])
def test_a_range_holds_every_value_of_a_loop_counter(type):
    rng = random.Random(type)
    block = body_of(f"""func.func @f(%lb: {type}, %ub: {type}, %step: {type}) {{
      scf.for %i = %lb to %ub step %step {"" if type == "index" else f": {type}"} {{}}
      return
    }}""")
    counter = block.first_op.body.block.args[0]
    for _ in range(500):
        starts, stops = random_range(rng, type), random_range(rng, type)
        claimed = Ranges({block.args[0]: starts, block.args[1]: stops}.get)[counter]
        if counters := range(value_in(rng, starts), value_in(rng, stops), rng.randint(1, 4)):
            assert claimed.low <= counters[0] <= counters[-1] <= claimed.high
