"""NumPy, the CPU and Vulkan agree on kernels of random form, at sizes where tiles and splits begin."""

import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from kernels import generic, kernel, tensor_body, type_of

EXTENTS = [1, 2, 3, 4, 8, 17, 32, 61, 64, 130, 256, 515, 4096, 40_000]
FLOAT = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "maximumf": np.maximum}
INTEGER = {"addi": np.add, "muli": np.multiply, "xori": np.bitwise_xor, "minsi": np.minimum}
TYPES = [("f4", "f4"), ("f2", "f4"), ("i4", "i4"), ("i1", "i4"), ("i2", "i4"), ("i1", "i1")]


@st.composite
def kernels(draw):
    """`total = combine(total, op(x, y))`, in any loops, on operands in any order of axes."""
    extents = {}
    for loop in "ijkl"[: draw(st.integers(1, 4))]:
        room = 2**21 // math.prod(extents.values())
        extents[loop] = draw(st.sampled_from([n for n in reversed(EXTENTS) if n <= room]))
    first, second, output = (
        draw(st.permutations([*extents]))[draw(st.integers(0, len(extents))) :] for _ in range(3)
    )
    first += [loop for loop in extents if loop not in first + second]
    given, wide = draw(st.sampled_from(TYPES))
    ops = FLOAT if wide == "f4" else INTEGER
    combiners = [name for name in ops if name[:3] not in ("sub", "mul")]
    chosen = draw(st.sampled_from([*ops])), draw(st.sampled_from(combiners))
    return extents, (first, second, output), given, wide, chosen


@settings(max_examples=25)
@given(kernels())
def test_any_map_and_reduction(device, case):
    extents, terms, given, wide, (op, combiner) = case
    rng, ops, loops = np.random.default_rng(0), FLOAT | INTEGER, [*extents]
    a, b, start = (
        np.asarray(rng.integers(-2, 3, [extents[loop] for loop in term]), dtype)
        for term, dtype in zip(terms, (given, given, wide), strict=True)
    )
    order = terms[2] + [loop for loop in loops if loop not in terms[2]]
    x, y = (
        each.astype(wide)
        .transpose([term.index(loop) for loop in order if loop in term])
        .reshape([extents[loop] if loop in term else 1 for loop in order])
        for each, term in zip((a, b), terms, strict=False)
    )
    reduced = tuple(range(len(terms[2]), len(order)))
    expected = ops[combiner](start, ops[combiner].reduce(ops[op](x, y), reduced, wide))
    narrow, element = (type_of(np.zeros((), each)) for each in (given, wide))
    widen = "arith.bitcast" if given == wide else "arith.extf" if wide == "f4" else "arith.extsi"
    body = generic(
        [("%a", type_of(a)), ("%b", type_of(b)), ("%c", type_of(start))],
        [", ".join(term) for term in terms],
        f"{' '.join(terms[2])} | {' '.join(order[len(terms[2]) :])}",
        f"""%x = {widen} %x0 : {narrow} to {element}
%y = {widen} %x1 : {narrow} to {element}
%z = arith.{op} %x, %y : {element}
%total = arith.{combiner} %x2, %z : {element}
linalg.yield %total : {element}""",
    )
    export = kernel(tensor_body([*map(type_of, (a, b, start))], [type_of(start)], body))
    np.testing.assert_array_equal(export(a, b, start, device=device), expected, strict=True)
