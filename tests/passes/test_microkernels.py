"""IREE's microkernels, as ops on tensors, as ops on memrefs and as calls, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
import real_iree
from kernels import executable, tensor_body, type_of

import hal_explore as hx

FORMS = pytest.mark.parametrize("form", ["tensors", "memrefs", "call"])
ACCUMULATE, SKIP_ROUNDINGS = 0x100, 0x400
TRANSPOSE_INNER, TRANSPOSE_OUTER = 0x100, 0x200


def text_of(form, name, inputs, outputs, numbers, strides):
    """The outputs start as their arrays. `numbers` are pairs of a value and a type."""
    types = [type_of(array) for array in (*inputs, *outputs)]
    lines = [f"%n{i} = arith.constant {n} : {type}" for i, (n, type) in enumerate(numbers)]
    kind = "tensor" if form == "tensors" else "memref"
    shaped = [(f"%{name}", f"{kind}<{type}>") for name, type in zip("abc", types, strict=False)]

    def listed(pairs):
        return f"{', '.join(name for name, _ in pairs)} : {', '.join(type for _, type in pairs)}"

    rest = [(f"%n{i}", type) for i, (_, type) in enumerate(numbers)]
    op = (
        f'iree_codegen.ukernel.generic "{name}" ins({listed(shaped[: len(inputs)])}) '
        f"outs({listed(shaped[len(inputs) :])}) ({listed(rest)}) "
        f"strided_dims({[list(range(strides))] * len(types)})"
    )
    if form == "tensors":
        results = ", ".join(f"%r{i}" for i in range(len(outputs)))
        lines.append(f"{results} = {op} -> {', '.join(type for _, type in shaped[len(inputs) :])}")
        return executable(tensor_body(types, types[len(inputs) :], "\n".join(lines)))
    lines += [f"{name} = SUBSPAN({i}) : {type}" for i, (name, type) in enumerate(shaped)]
    text = executable("\n".join([*lines, op]))
    if form == "memrefs":
        return text
    passes = "hal.executable(hal.executable.variant(builtin.module(iree-codegen-lower-ukernel-ops-to-calls)))"
    lowered = real_iree.tool("iree-opt", f"--pass-pipeline=builtin.module({passes})", text=text)
    assert f"call @{name}" in lowered.stdout, lowered.stderr
    return lowered.stdout


def run(form, name, inputs, outputs, numbers, strides):
    text = text_of(form, name, inputs, outputs, numbers, strides)
    assert real_iree.canonical(str(hx.parse(text))) == real_iree.canonical(text) is not None
    results = [output.copy() for output in outputs]
    arrays = [*inputs, *(outputs if form == "tensors" else ()), *results]
    hx.parse(text)["kernel"].dispatch(dict(enumerate(arrays)))
    return results


def sizes(*numbers):
    return [(number, "index") for number in numbers]


def mmt4d(form, lhs, rhs, out, flags):
    (m, k, m0, k0), (n, _, n0, _) = lhs.shape, rhs.shape
    numbers = [*sizes(m, n, k), *((number, "i32") for number in (m0, n0, k0, flags))]
    return run(form, "iree_uk_mmt4d", [lhs, rhs], [out], numbers, strides=1)[0]


@pytest.mark.parametrize(
    ("form", "flags", "types"),
    [
        ("tensors", 1, (np.float32, np.float32, np.float32)),
        ("memrefs", 1 | ACCUMULATE, (np.float32, np.float32, np.float32)),
        ("call", 2, (np.int8, np.int8, np.int32)),
        ("tensors", 3 | ACCUMULATE, (np.float16, np.float16, np.float32)),
        ("call", 4 | ACCUMULATE | SKIP_ROUNDINGS, (np.float16, np.float16, np.float16)),
        ("memrefs", 5, (ml_dtypes.bfloat16, ml_dtypes.bfloat16, np.float32)),
        ("tensors", 6 | SKIP_ROUNDINGS, (ml_dtypes.bfloat16,) * 3),
        ("memrefs", 7, (np.int16, np.int16, np.int32)),
        ("tensors", 9, (np.int16, np.int8, np.int32)),
    ],
)
def test_mmt4d(form, flags, types):
    random = np.random.default_rng(0)
    shapes = (2, 5, 3, 2), (3, 5, 4, 2), (2, 3, 3, 4)
    lhs, rhs, out = (random.integers(-4, 4, shape) for shape in shapes)
    expected = np.einsum("mkac,nkbc->mnab", lhs, rhs) + (out if flags & ACCUMULATE else 0)
    arrays = [array.astype(type) for array, type in zip((lhs, rhs, out), types, strict=True)]
    assert np.array_equal(mmt4d(form, *arrays, flags), expected.astype(types[2]))


@pytest.mark.parametrize(("flags", "type", "least"), [(8, np.int16, 0), (10, np.int8, -8)])
def test_mmt4d_of_nibbles_that_have_become_bytes(flags, type, least):
    random = np.random.default_rng(0)
    lhs, rhs = (
        random.integers(-99, 99, (1, 3, 2, 4)),
        random.integers(16, size=(1, 3, 5, 4)) + least,
    )
    packed = (rhs[..., ::2] & 15 | rhs[..., 1::2] << 4).astype(np.int8)
    result = mmt4d("call", lhs.astype(type), packed, np.zeros((1, 1, 2, 5), np.int32), flags)
    assert np.array_equal(result, np.einsum("mkac,nkbc->mnab", lhs, rhs))


@pytest.mark.parametrize(("flags", "total"), [(4, 2048), (4 | SKIP_ROUNDINGS, 3000)])
def test_mmt4d_rounds_each_term_unless_it_may_skip_that(flags, total):
    ones = np.ones((1, 3000, 1, 1), np.float16)
    assert mmt4d("memrefs", ones, ones, np.zeros((1, 1, 1, 1), np.float16), flags) == total


@pytest.mark.parametrize(
    ("form", "flags"),
    [("tensors", TRANSPOSE_INNER), ("memrefs", TRANSPOSE_OUTER), ("call", 0), ("call", 0x300)],
)
def test_pack_pads_and_unpack_undoes_it(form, flags):
    plain = np.arange(35, dtype=np.float32).reshape(5, 7)
    tiles = np.pad(plain, [(0, 1), (0, 1)], constant_values=-2).reshape(3, 2, 2, 4)
    outer = (2, 0) if flags & TRANSPOSE_OUTER else (0, 2)
    inner = (3, 1) if flags & TRANSPOSE_INNER else (1, 3)
    tiles = np.ascontiguousarray(tiles.transpose(*outer, *inner))
    padding, flags = (int(np.float32(-2).view(np.uint32)), "i64"), (flags | 1, "i32")
    numbers = [*sizes(*plain.shape, *tiles.shape), padding, flags]
    assert np.array_equal(run(form, "iree_uk_pack", [plain], [0 * tiles], numbers, 2)[0], tiles)
    numbers = [*sizes(*tiles.shape, *plain.shape), flags]
    assert np.array_equal(run(form, "iree_uk_unpack", [tiles], [0 * plain], numbers, 2)[0], plain)


@FORMS
def test_argmax_finds_the_first_greatest(form):
    row = np.float32([[-3, np.nan, 5, -np.inf, 5, 1]])
    outputs = [np.float32([99]), np.int64([99])]
    numbers = [(6, "index"), (1, "i1")]
    value, index = run(form, "iree_uk_amdgpu_argmax_f32i64", [row], outputs, numbers, strides=0)
    assert (value, index) == (np.nanmax(row), np.nanargmax(row))


def test_a_size_beyond_the_memory_is_a_fault():
    plain, tiles = np.zeros((4, 4), np.float32), np.zeros((2, 2, 2, 2), np.float32)
    numbers = [*sizes(*tiles.shape, 4, 5), (1, "i32")]
    with pytest.raises(hx.Error, match="out of bounds|reaches element"):
        run("memrefs", "iree_uk_unpack", [tiles], [plain], numbers, strides=2)


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("iree_uk_other", 1, "of the microkernel iree_uk_other"),
        ("iree_uk_unpack", 0x801, "of iree_uk_unpack with the flags 0x801"),
        ("iree_uk_unpack", 4, "of iree_uk_unpack with flags that are not for f32"),
    ],
)
def test_what_is_not_known_is_refused(name, flags, cause):
    plain, tiles = np.zeros((4, 4), np.float32), np.zeros((2, 2, 2, 2), np.float32)
    with pytest.raises(hx.Error, match=cause):
        run("tensors", name, [tiles], [plain], [*sizes(*tiles.shape, 4, 4), (flags, "i32")], 2)
