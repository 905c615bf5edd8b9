"""Random whole programs on tensors, with NumPy's results for them.

Floats hold small whole numbers, so every result is exact in any order of summing.
"""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

DTYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "i64": np.int64,
    "i32": np.int32,
    "i16": np.int16,
    "i8": np.int8,
    "i1": np.bool_,
}
LARGEST_FLOAT = 128


@dataclass(eq=False)
class Value:
    name: str
    element: str
    array: np.ndarray

    @property
    def is_float(self):
        return "f" in self.element


class Program:
    """`text` takes `inputs` and then, if it has `has_output`, the storage for its first result."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.is_dynamic = self.rng.random() < 0.5
        self.extents = self.rng.integers(1, 8, 2).tolist()
        if self.rng.random() < 0.25:
            self.extents.append(0)
        self.elements = [str(name) for name in self.rng.choice(list(DTYPES), 2)]
        self.lines, self.inputs, self.values, self.updated = [], [], [], set()
        self.argument()
        steps = self.rng.integers(2, 7)
        while len(self.values) - len(self.inputs) < steps:
            self.pick(self.RULES)(self, self.pick(self.values))
        # IREE returns the new contents of a value that it updates in place and also returns.
        others = [value for value in self.values[:-1] if value not in self.updated]
        self.results = [self.values[-1], *(v for v in others if self.rng.random() < 0.3)]
        self.has_output = self.rng.random() < 0.2 and self.results[0] not in self.inputs

    @property
    def text(self):
        arguments = [f"{value.name}: {self.type(value)}" for value in self.inputs]
        if self.has_output:
            arguments.append(f"%out: {self.type(self.results[0])} {{iree.abi.output = 0 : index}}")
        types = ", ".join(map(self.type, self.results))
        return "\n".join(
            (
                f"func.func @main({', '.join(arguments)}) -> ({types}) {{",
                *self.lines,
                f"return {', '.join(value.name for value in self.results)} : {types}",
                "}",
            )
        )

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def type(self, value):
        extents = ("?" if self.is_dynamic else extent for extent in value.array.shape)
        return f"tensor<{''.join(f'{extent}x' for extent in extents)}{value.element}>"

    def emit(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def argument(self, shape=None, element=None):
        shape = shape or (self.pick(self.extents), self.pick(self.extents))
        element = element or self.pick(self.elements)
        numbers = self.rng.integers(*((0, 2) if element == "i1" else (-3, 4)), shape)
        array = numbers.astype(DTYPES[element])
        twins = [v for v in self.inputs if (v.array.shape, v.element) == (shape, element)]
        if twins and self.rng.random() < 0.5:
            array = self.pick(twins).array
        self.inputs.append(Value(f"%a{len(self.inputs)}", element, array))
        self.values.append(self.inputs[-1])
        return self.inputs[-1]

    def like(self, shape, element):
        found = [v for v in self.values if (v.array.shape, v.element) == (shape, element)]
        if found and self.rng.random() < 0.6:
            return self.pick(found)
        return self.argument(shape, element)

    def define(self, exact, element, text):
        """`text` makes the op from its result's type. A float that would round is left out."""
        if "f" not in element or np.abs(exact).max(initial=0) <= LARGEST_FLOAT:
            value = Value("", element, np.asarray(exact).astype(DTYPES[element]))
            value.name = self.emit(text(self.type(value)))
            self.values.append(value)

    def extent(self, value, axis):
        if not self.is_dynamic:
            return str(value.array.shape[axis])
        index = self.emit(f"arith.constant {axis} : index")
        return self.emit(f"tensor.dim {value.name}, {index} : {self.type(value)}")

    def half(self, value, axis):
        if not self.is_dynamic:
            return str(value.array.shape[axis] // 2)
        two = self.emit("arith.constant 2 : index")
        return self.emit(f"arith.divui {self.extent(value, axis)}, {two} : index")

    def scalar(self, number, element):
        return self.emit(
            f"arith.constant {float(number) if 'f' in element else number} : {element}"
        )

    def operands(self, *values):
        return f"{', '.join(v.name for v in values)} : {', '.join(map(self.type, values))}"

    def elementwise(self, x):
        y = self.like(x.array.shape, x.element)
        if x.element == "i1":
            rules = {"andi": np.logical_and, "ori": np.logical_or, "xori": np.logical_xor}
        elif x.is_float:
            rules = {
                "addf": np.add,
                "subf": np.subtract,
                "mulf": np.multiply,
                "maximumf": np.maximum,
            }
        else:
            rules = {"addi": np.add, "subi": np.subtract, "muli": np.multiply, "minsi": np.minimum}
        name = self.pick(list(rules))
        exact = rules[name](wide(x), wide(y))
        self.define(exact, x.element, lambda type: f"arith.{name} {x.name}, {y.name} : {type}")

    def convert(self, x):
        element = self.pick(self.elements)
        if element == "i1":
            if x.element != "i1":
                y = self.like(x.array.shape, x.element)
                op = "cmpf olt" if x.is_float else "cmpi slt"
                text = f"arith.{op}, {x.name}, {y.name} : {self.type(x)}"
                self.define(wide(x) < wide(y), "i1", lambda type: text)
            return
        sign = "ui" if x.element == "i1" else "si"
        old, new = (np.dtype(DTYPES[name]).itemsize for name in (x.element, element))
        if x.is_float and "f" not in element and np.abs(wide(x)).max(initial=0) < 128:
            name = "fptosi"
        elif "f" in element and not x.is_float:
            name = f"{sign}tofp"
        elif x.is_float != ("f" in element) or (old == new and x.element != "i1"):
            return
        elif x.is_float:
            name = "extf" if new > old else "truncf"
        else:
            name = f"ext{sign}" if new >= old else "trunci"
        self.define(
            wide(x), element, lambda type: f"arith.{name} {x.name} : {self.type(x)} to {type}"
        )

    def accumulate_product(self, x):
        if x.element == "i1":
            return
        rows, inner = x.array.shape
        y = self.like((inner, self.pick(self.extents)), x.element)
        start = self.like((rows, y.array.shape[1]), x.element)
        if x.is_float and (abs(wide(x)) @ abs(wide(y)) + abs(wide(start))).max(initial=0) > 256:
            return
        self.updated.add(start)
        text = f"linalg.matmul ins({self.operands(x, y)}) outs({self.operands(start)})"
        self.define(wide(x) @ wide(y) + wide(start), x.element, lambda type: f"{text} -> {type}")

    def accumulate_rows(self, x):
        """Adds the sum of each row of `x` to each element of that row of another tensor."""
        start = self.like((x.array.shape[0], self.pick(self.extents)), x.element)
        if x.element == "i1":
            name, exact = "ori", start.array | x.array.any(1, keepdims=True)
        elif x.is_float and (abs(wide(start)) + abs(wide(x)).sum(1)[:, None]).max(initial=0) > 256:
            return
        else:
            name, exact = "addf" if x.is_float else "addi", wide(start) + wide(x).sum(1)[:, None]
        self.updated.add(start)
        text = f"""linalg.generic {{indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, j)>],
            iterator_types = ["parallel", "parallel", "reduction"]}} ins({self.operands(x)}) outs({self.operands(start)}) {{
          ^bb0(%x: {x.element}, %total: {x.element}):
            %new = arith.{name} %x, %total : {x.element}
            linalg.yield %new : {x.element}
          }}"""
        self.define(exact, x.element, lambda type: f"{text} -> {type}")

    def transpose(self, x):
        sizes = f"{self.extent(x, 1)}, {self.extent(x, 0)}" if self.is_dynamic else ""

        def text(type):
            target = self.emit(f"tensor.empty({sizes}) : {type}")
            return f"linalg.transpose ins({self.operands(x)}) outs({target} : {type}) permutation = [1, 0]"

        self.define(x.array.T, x.element, text)

    def halves(self, x):
        """The second half of the rows or of the columns, as an index and as the text of a slice."""
        axis = self.rng.integers(2)
        offsets, sizes = ["0", "0"], [self.extent(x, 0), self.extent(x, 1)]
        offsets[axis] = sizes[axis] = self.half(x, axis)
        index, half = [slice(None)] * 2, x.array.shape[axis] // 2
        index[axis] = slice(half, 2 * half)
        return tuple(index), f"[{', '.join(offsets)}] [{', '.join(sizes)}] [1, 1]"

    def extract(self, x):
        index, slice_text = self.halves(x)
        text = f"tensor.extract_slice {x.name}{slice_text} : {self.type(x)}"
        self.define(x.array[index], x.element, lambda type: f"{text} to {type}")

    def insert(self, x):
        index, slice_text = self.halves(x)
        part, exact = self.like(x.array[index].shape, x.element), x.array.copy()
        exact[index] = part.array
        self.updated.add(x)
        text = f"tensor.insert_slice {part.name} into {x.name}{slice_text} : {self.type(part)}"
        self.define(exact, x.element, lambda type: f"{text} into {type}")

    def pad(self, x):
        (a, c), (b, d) = widths = self.rng.integers(0, 3, (2, 2)).tolist()
        one = self.scalar(1, x.element)
        text = f"""tensor.pad {x.name} low[{a}, {b}] high[{c}, {d}] {{
          ^bb0(%i: index, %j: index):
            tensor.yield {one} : {x.element}
          }} : {self.type(x)}"""
        exact = np.pad(wide(x), widths, constant_values=1)
        self.define(exact, x.element, lambda type: f"{text} to {type}")

    def concatenate(self, x):
        if x.element == "i1":  # IREE's executable sources for this are wrong already.
            return
        y = self.like((self.pick(self.extents), x.array.shape[1]), x.element)
        text = f"tensor.concat dim(0) {x.name}, {y.name} : ({self.type(x)}, {self.type(y)})"
        self.define(np.concatenate([x.array, y.array]), x.element, lambda type: f"{text} -> {type}")

    RULES = (
        *(elementwise, elementwise, convert, accumulate_product, accumulate_rows),
        *(transpose, extract, insert, pad, concatenate),
    )


def wide(value):
    return value.array.astype(np.float64 if value.is_float else np.int64)
