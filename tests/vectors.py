"""Builds a kernel around ops on vectors, so that a test is those ops and NumPy's results."""

import re

import numpy as np
import pytest
from kernels import executable, type_of

import hal_explore as hx


def sizes(small, large):
    """An extent `n` for which vectors are in registers, and one for which the CPU's are in memory."""
    cases = [(small, "cpu"), (small, "vulkan"), (large, "cpu")]
    return pytest.mark.parametrize(("n", "target"), cases)


def numbers(*shape, dtype=np.float32, seed=0):
    """Small whole numbers, whose sums and products are exact in any order."""
    return np.random.default_rng([seed, *shape]).integers(-9, 10, shape).astype(dtype)


def memory_kernel(body, inputs, outputs, constants=0):
    """The memrefs are `%in0`, ... and `%out0`, ..., and `%i0`, ... are constants as indices.

    `%c0` to `%c9` are indices too. `A`, `B`, ... and `R0`, `R1`, ... stand for the shapes and
    element types of the arrays.
    """
    types = dict(zip("ABCD", map(type_of, inputs), strict=False))
    types |= {f"R{n}": type_of(output) for n, output in enumerate(outputs)}
    names = [f"in{n}" for n in range(len(inputs))] + [f"out{n}" for n in range(len(outputs))]
    lines = [f"%c{n} = arith.constant {n} : index" for n in range(10)]
    for n in range(constants):
        lines.append(f"%k{n} = CONSTANT({n}) : i32")
        lines.append(f"%i{n} = arith.index_cast %k{n} : i32 to index")
    for binding, (name, type) in enumerate(zip(names, types.values(), strict=True)):
        flags = " flags(ReadOnly)" if binding < len(inputs) else ""
        lines.append(f"%{name} = SUBSPAN({binding}){flags} : memref<{type}>")
    body = re.sub(r"(?<=<)([A-D]|R\d+)(?=>)", lambda match: types[match[1]], body)
    return executable("\n".join([*lines, body]))


def vector_kernel(body, inputs, outputs, constants=0):
    """As `memory_kernel`. It reads the inputs whole as `%a`, `%b`, ..., and writes `%r0`, ..."""

    def corner(array):
        return ", ".join(["%c0"] * array.ndim)

    lines = []
    for n, (name, array) in enumerate(zip("abcd", inputs, strict=False)):
        types = f"memref<{name.upper()}>, vector<{name.upper()}>"
        lines.append(f"%{name} = vector.load %in{n}[{corner(array)}] : {types}")
    lines.append(body)
    for n, array in enumerate(outputs):
        lines.append(f"vector.store %r{n}, %out{n}[{corner(array)}] : memref<R{n}>, vector<R{n}>")
    return memory_kernel("\n".join(lines), inputs, outputs, constants)


def check(body, inputs, expected, constants=(), device="cpu", kernel=vector_kernel):
    inputs, expected = [*map(np.asarray, inputs)], [*map(np.asarray, expected)]
    export = hx.parse(kernel(body, inputs, expected, len(constants)))["kernel"]
    results = export(*inputs, constants=constants, device=device)
    results = results if isinstance(results, tuple) else [results]
    for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        actual = np.asarray(result).view(wanted.dtype)
        np.testing.assert_array_equal(actual, wanted, f"result {number}", strict=True)
