"""Matrix instructions against NumPy. Each lane's part is picked by the vendors' own formulas."""

import ml_dtypes
import numpy as np
import pytest
from kernels import kernel, tensor_body
from threaded import SHARED, threaded

import hal_explore as hx

DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "i8": np.int8,
    "i32": np.int32,
}


def small(rng, shape, element):
    """Integers whose products and sums every type here holds exactly."""
    return rng.integers(-3, 4, shape).astype(DTYPES[element])


def on_lanes(body, arrays, types):
    """Each lane loads `%a`, `%b` and `%c` from its row of each array, and stores `%r` like `%c`."""
    lines = ["%t = gpu.thread_id x"]
    for binding, (name, array, type) in enumerate(
        zip("abcr", [*arrays, arrays[2]], [*types, types[2]], strict=True)
    ):
        element = type.removesuffix(">").split("x")[-1]
        memref = f"memref<{'x'.join(map(str, array.shape))}x{element}>"
        at = f"%m{name}[%t{', %c0' * (array.ndim - 1)}] : {memref}"
        dialect, at = ("vector", f"{at}, {type}") if array.ndim > 1 else ("memref", at)
        lines.append(
            f"%m{name} = SUBSPAN({binding}) {'flags(ReadOnly)' * (name != 'r')} : {memref}"
        )
        lines.append(
            f"{body}\n{dialect}.store %r, {at}" if name == "r" else f"%{name} = {dialect}.load {at}"
        )
    lanes = len(arrays[0])
    return np.asarray(threaded("\n".join(lines), (lanes, 1, 1), subgroup_size=lanes)(*arrays))


def vector_type(array, element):
    return f"vector<{'x'.join(map(str, array.shape[1:]))}x{element}>" if array.ndim > 1 else element


def check_product(rng, op, sizes, elements, lanes, places):
    """`places` gives, for a lane and an element, the indices in each of the three matrices."""
    m, n, k = sizes
    a, b, c = map(small, [rng] * 3, [(m, k), (k, n), (m, n)], [elements[0], *elements])
    indices = [
        place(np.arange(lanes)[:, None], np.arange(np.prod(shape, dtype=int)))
        for shape, place in places
    ]
    parts = [
        matrix[at].reshape(lanes, *shape)
        for matrix, at, (shape, _) in zip((a, b, c), indices, places, strict=True)
    ]
    types = list(map(vector_type, parts, [elements[0], *elements]))
    expected = a.astype(np.float64) @ b.astype(np.float64) + c.astype(np.float64)
    actual = on_lanes("%r = " + op.format(*types), parts, types)
    assert np.array_equal(actual.reshape(lanes, -1), expected[indices[2]])


def mfma_places(size, k, *, is_f64=False):
    """From section 7.1.4 of the CDNA3 manual."""
    run = k * size // 64
    shape = (run,) if run > 1 else ()

    def result(lane, i):
        if is_f64:
            return 4 * i + lane // 16, lane % 16
        return 256 // size * (i // 4) + 4 * (lane // size) + i % 4, lane % size

    return [
        (shape, lambda lane, i: (lane % size, lane // size * run + i)),
        (shape, lambda lane, i: (lane // size * run + i, lane % size)),
        ((size * size // 64,), result),
    ]


RDNA3 = [
    ((16,), lambda lane, i: (lane % 16, i)),
    ((16,), lambda lane, i: (i, lane % 16)),
    ((8,), lambda lane, i: (2 * i + lane // 16, lane % 16)),
]
RDNA4 = [
    ((8,), lambda lane, i: (lane % 16, i // 4 * 8 + lane // 16 * 4 + i % 4)),
    ((8,), lambda lane, i: (i // 4 * 8 + lane // 16 * 4 + i % 4, lane % 16)),
    ((8,), lambda lane, i: (lane // 16 * 8 + i, lane % 16)),
]


def ptx_places(run):
    """From the PTX manual's fragments for m16n8, where a register holds `run` elements."""

    def k(lane, i, register):
        return lane % 4 * run + i % run + 4 * run * register

    return [
        ((4, run), lambda lane, i: (lane // 4 + i // run % 2 * 8, k(lane, i, i // run // 2))),
        ((2, run), lambda lane, i: (k(lane, i, i // run), lane // 4)),
        ((2, 2), lambda lane, i: (lane // 4 + i // 2 * 8, lane % 4 * 2 + i % 2)),
    ]


@pytest.mark.parametrize(
    ("size", "k", "elements"),
    [
        (16, 4, ("f32", "f32")),
        (16, 4, ("f64", "f64")),
        (32, 8, ("bf16", "f32")),
        (16, 32, ("f8E4M3FNUZ", "f32")),
        (32, 16, ("i8", "i32")),
    ],
)
def test_mfma(rng, size, k, elements):
    op = f"amdgpu.mfma {size}x{size}x{k} %a * %b + %c : {{}}, {{}}, {{}}"
    places = mfma_places(size, k, is_f64=elements[0] == "f64")
    check_product(rng, op, (size, size, k), elements, 64, places)


@pytest.mark.parametrize(("places", "elements"), [(RDNA3, ("f16", "f32")), (RDNA4, ("f16", "f16"))])
def test_wmma(rng, places, elements):
    op = "amdgpu.wmma 16x16x16 %a * %b + %c : {}, {}, {}"
    check_product(rng, op, (16, 16, 16), elements, 32, places)


@pytest.mark.parametrize(
    ("run", "elements"), [(2, ("f16", "f32")), (4, ("i8", "i32")), (1, ("f32", "f32"))]
)
def test_mma_sync(rng, run, elements):
    op = f"nvgpu.mma.sync(%a, %b, %c) mmaShape = [16, 8, {8 * run}] {'tf32Enabled' * (run == 1)}"
    op += " : ({0}, {1}, {2}) -> {2}"
    check_product(rng, op, (16, 8, 8 * run), elements, 32, ptx_places(run))


def test_blocks_are_separate_products(rng):
    a, b, c = (
        small(rng, (16, 4, 4), "f16"),
        small(rng, (16, 4, 4), "f16"),
        small(rng, (16, 4, 4), "f32"),
    )
    types = ["vector<4xf16>", "vector<4xf16>", "vector<4xf32>"]
    op = f"%r = amdgpu.mfma blocks(16) 4x4x4 %a * %b + %c : {', '.join(types)}"
    parts = [x.reshape(64, 4) for x in (a, b.mT, c.mT)]
    assert np.array_equal(on_lanes(op, parts, types).reshape(16, 4, 4).mT, a @ b + c)


def test_a_sparse_factor(rng):
    kept, b, c = (
        small(rng, (16, 16), "f16"),
        small(rng, (32, 16), "f16"),
        small(rng, (16, 16), "f32"),
    )
    a = np.zeros((16, 32), np.float32)
    # The second set of places is 0b10_01_11_00: elements 0 and 3, and then 1 and 2 of the next four.
    a[:, np.tile(np.bool_([1, 0, 0, 1, 0, 1, 1, 0]), 4)] = kept
    lanes = np.arange(64)[:, None]
    (_, lhs), _, (_, acc) = mfma_places(16, 16)
    _, (_, rhs), _ = mfma_places(16, 32)
    at = lhs(lanes, np.arange(4)), rhs(lanes, np.arange(8)), acc(lanes, np.arange(4))
    types = ["vector<4xf16>", "vector<8xf16>", "vector<4xf32>"]
    body = f"""%places = arith.constant dense<[0x44, 0x9C, 0, 0]> : vector<4xi8>
        %r = amdgpu.sparse_mfma 16x16x32 %a * %b + %c sparse(%places : vector<4xi8>) abid(1) : {", ".join(types)}"""
    actual = on_lanes(body, [kept[at[0]], b[at[1]], c[at[2]]], types)
    assert np.array_equal(actual, (a @ b + c)[at[2]])


def test_a_narrow_sum_is_rounded_once_and_keeps_to_its_half_of_the_registers():
    ones, start = np.ones((32, 16), np.float16), np.full((32, 16), 2048, np.float16)
    types = ["vector<16xf16>"] * 3
    op = f"%r = amdgpu.wmma 16x16x16 %a * %b + %c subwordOffset(1) : {', '.join(types)}"
    # In f16, 2048 + 1 is 2048.
    assert on_lanes(op, [ones, ones, start], types).tolist() == [[2048, 2064] * 8] * 32


def test_integer_sums_are_unsigned_and_clamped_on_request():
    factor, start = np.full((32, 16), -1, np.int8), np.int32([[0] * 7 + [2**31 - 5]] * 32)
    types = ["vector<16xi8>", "vector<16xi8>", "vector<8xi32>"]
    op = f"%r = amdgpu.wmma 16x16x16 %a * %b + %c unsignedA unsignedB clamp : {', '.join(types)}"
    assert (
        on_lanes(op, [factor, factor, start], types).tolist()
        == [[16 * 255**2] * 7 + [2**31 - 1]] * 32
    )


def test_a_product_can_be_a_factor_of_the_next(rng):
    a, b = small(rng, (16, 16), "f16"), small(rng, (16, 16), "f16")
    at = [place(np.arange(64)[:, None], np.arange(4)) for _, place in mfma_places(16, 16)]
    types = ["vector<4xf16>", "vector<4xf16>", "vector<4xf32>"]
    body = f"""%p = amdgpu.mfma 16x16x16 %a * %b + %c : {", ".join(types)}
        %q = amdgpu.mfma 16x16x16 %a * %b + %p : {", ".join(types)}
        %h = arith.truncf %q : vector<4xf32> to vector<4xf16>
        %r = amdgpu.mfma 16x16x16 %a * %h + %p : {", ".join(types)}"""
    actual = on_lanes(body, [a[at[0]], b[at[1]], np.zeros((64, 4), np.float32)], types)
    a, b = a.astype(np.float32), b.astype(np.float32)
    assert np.array_equal(actual, (a @ (2 * a @ b) + a @ b)[at[2]])


@pytest.mark.parametrize(
    ("op", "lanes", "message"),
    [
        ("16x16x4 %a * %b + %c", 32, "cannot run 'amdgpu.mfma' on subgroups of 32"),
        ("16x16x4 %a * %b + %c cbsz(1)", 64, "with cbsz, abid or blgp"),
        ("16x16x16 %a * %b + %c", 64, "each lane must give 4 elements"),
        ("8x8x4 %a * %b + %c", 64, "no MFMA has"),
    ],
)
def test_what_no_hardware_does_is_refused(op, lanes, message):
    arrays = [np.zeros(shape, np.float32) for shape in (lanes, lanes, (lanes, 4))]
    types = ["f32", "f32", "vector<4xf32>"]
    with pytest.raises(hx.Error, match=message):
        on_lanes(f"%r = amdgpu.mfma {op} : {', '.join(types)}", arrays, types)


def inner_tiled(kind, *, distributed, loops=True, more=""):
    maps = ("(i, l)", "(j, l)", "(i, j)") if loops else ("()",) * 3
    listed = ", ".join(f"affine_map<({'i, j, l' * loops}) -> {map}>" for map in maps)
    iterators = ("parallel", "parallel", "reduction") * loops
    return (
        f"iree_codegen.inner_tiled ins(%a, %b) outs(%c) <indexing_maps = [{listed}], "
        f"iterator_types = [{', '.join(f'#linalg.iterator_type<{it}>' for it in iterators)}], "
        f"kind = #iree_gpu.{kind}, "
        f"semantics = #iree_gpu.mma_semantics<distributed = {str(distributed).lower()}, opaque = true>{more}>"
    )


def on_tiles(op, arrays, elements):
    types = [
        "x".join([*map(str, array.shape), element])
        for array, element in zip(arrays, elements, strict=True)
    ]
    body = f"%r0 = {op} : tensor<{types[0]}>, tensor<{types[1]}> into tensor<{types[2]}>"
    return np.asarray(kernel(tensor_body(types, types[2:], body))(*arrays))


def test_whole_tiles_may_be_permuted_and_reshaped(rng):
    a, b, c = (
        small(rng, (2, 3, 16, 16), "i8"),
        small(rng, (1, 3, 16, 16), "i8"),
        small(rng, (2, 1, 16, 16), "i32"),
    )
    more = ", permutations = [array<i64: 0, 1>, array<i64: 1, 0>, array<i64: 2, 0, 1>]"
    op = inner_tiled("mma_layout<WMMAR3_I32_16x16x16_I8>", distributed=False, more=more)

    def stored(x):
        return x.reshape(2, 1, 8, 2, 16).transpose(0, 1, 4, 2, 3)

    expected = c + np.einsum("ilmk,jlkn->ijmn", a, b, dtype=np.int32)
    assert np.array_equal(on_tiles(op, [a, b.mT, stored(c)], ["i8", "i8", "i32"]), stored(expected))


def test_whole_tiles_are_rounded_after_each_instruction():
    a, c = np.zeros((1, 3, 16, 16), np.float16), np.full((1, 1, 16, 16), 2048, np.float16)
    a[0, 0, :, :4], a[0, 1:, :, 0] = 1, 1
    op = inner_tiled("mma_layout<NV_WMMA_F16_16x16x16_F16>", distributed=False)
    # 2048 + 4, and then twice 1, which is half of a step there.
    assert np.all(on_tiles(op, [a, np.ones_like(a), c], ["f16"] * 3) == 2052)


def test_data_tiles_are_in_the_order_of_the_lanes(rng):
    a, b, c = small(rng, (32, 32), "f16"), small(rng, (32, 32), "f16"), small(rng, (32, 32), "f32")
    kind = (
        "data_tiled_mma_layout<intrinsic = MFMA_F32_16x16x16_F16, intrinsics_m = 2, "
        "subgroups_n = 2, intrinsics_k = 2, operands_interleaving_intrinsics_k = [0, 1]>"
    )

    def factor(x):
        return x.reshape(2, 16, 2, 4, 4).transpose(0, 3, 1, 2, 4)

    def sums(x):
        return x.reshape(2, 4, 4, 2, 16).transpose(3, 0, 1, 4, 2)

    op = inner_tiled(kind, distributed=False, loops=False)
    actual = on_tiles(op, [factor(a), factor(b.T), sums(c)], ["f16", "f16", "f32"])
    assert np.array_equal(actual, sums(a @ b + c))


@pytest.mark.parametrize("is_by_columns", [False, True])
def test_tiles_on_lanes(rng, is_by_columns):
    a, b, c = (
        small(rng, (2, 3, 16, 32), "f16"),
        small(rng, (2, 3, 32, 16), "f16"),
        small(rng, (2, 2, 16, 16), "f32"),
    )
    at = [place(np.arange(64)[:, None], np.arange(size)) for (size,), place in mfma_places(16, 32)]
    if is_by_columns:
        at[2] = at[2][::-1]

    def parts(x, at):
        return np.moveaxis(x[:, :, *at], 2, 0)

    arrays = list(map(parts, (a, b, c), at))
    types = list(map(vector_type, arrays, ["f16", "f16", "f32"]))
    kind = f"virtual_mma_layout<VMFMA_F32_16x16x32_F16{', col_major = true' * is_by_columns}>"
    op = f"%r = {inner_tiled(kind, distributed=True)} : {types[0]}, {types[1]} into {types[2]}"
    expected = c + np.einsum("ilmk,jlkn->ijmn", a, b, dtype=np.float32)
    assert np.array_equal(on_lanes(op, arrays, types), parts(expected, at[2]))


@pytest.mark.parametrize("lanes", [32, 64])
def test_opaque_matrices_in_memory_of_another_type(rng, lanes):
    a, b = rng.integers(0, 256, (16, 64), np.uint8), rng.integers(-128, 128, (16, 32), np.int8)
    lhs, rhs, acc = (
        f'!gpu.mma_matrix<{type}, "{use}Op">'
        for type, use in zip(("16x32xui8", "32x16xsi8", "16x16xi32"), "ABC", strict=True)
    )
    vectors = f"memref<80xvector<4xi32>, {SHARED}>"
    body = f"""%a = SUBSPAN(0) flags(ReadOnly) : memref<16x16xi32>
        %b = SUBSPAN(1) flags(ReadOnly) : memref<16x32xi8>
        %out = SUBSPAN(2) : memref<16x16xi32>
        %seven = arith.constant 7 : i32
        %start = gpu.subgroup_mma_constant_matrix %seven : {acc}
        %y = gpu.subgroup_mma_load_matrix %b[%c0, %c0] leadDimension 32 transpose : memref<16x32xi8> -> {rhs}
        %sum = scf.for %k = %c0 to %c16 step %c8 iter_args(%total = %start) -> ({acc}) {{
          %x = gpu.subgroup_mma_load_matrix %a[%c0, %k] leadDimension 16 : memref<16x16xi32> -> {lhs}
          %more = gpu.subgroup_mma_compute %x, %y, %total : {lhs}, {rhs} -> {acc}
          scf.yield %more : {acc}
        }}
        %padded = memref.alloc() : {vectors}
        gpu.subgroup_mma_store_matrix %sum, %padded[%c1] leadDimension 5 : {acc}, {vectors}
        %same = gpu.subgroup_mma_load_matrix %padded[%c1] leadDimension 5 : {vectors} -> {acc}
        %less = gpu.subgroup_mma_elementwise divs %same, %start : ({acc}, {acc}) -> {acc}
        gpu.subgroup_mma_store_matrix %less, %out[%c0, %c0] leadDimension 16 transpose : {acc}, memref<16x16xi32>"""
    export = threaded(body, (lanes, 1, 1), subgroup_size=lanes)
    words = a.view(np.int32)
    expected = np.trunc((a.astype(int) @ np.tile(b.T, (2, 1)) + 7) / 7).T
    assert np.array_equal(export(words, b), expected)
    assert not export.inspect(words, b).findings


@pytest.mark.parametrize("is_transposed", [False, True])
def test_an_asynchronous_copy_and_ldmatrix(rng, is_transposed):
    x, shared = rng.integers(1, 99, (32, 8)).astype(np.float16), f"memref<32x8xf16, {SHARED}>"
    body = f"""%in = SUBSPAN(0) flags(ReadOnly) : memref<32x8xf16>
        %out = SUBSPAN(1) : memref<32x4x2xf16>
        %t = gpu.thread_id x
        %tiles = memref.alloc() : {shared}
        %copy = nvgpu.device_async_copy %in[%t, %c0], %tiles[%t, %c0], 8, %c7 : memref<32x8xf16> to {shared}
        %group = nvgpu.device_async_create_group %copy
        nvgpu.device_async_wait %group
        gpu.barrier
        %v = nvgpu.ldmatrix %tiles[%t, %c0] numTiles = 4 transpose = {str(is_transposed).lower()} : {shared} -> vector<4x2xf16>
        vector.store %v, %out[%t, %c0, %c0] : memref<32x4x2xf16>, vector<4x2xf16>"""
    tiles = np.where(np.arange(8) < 7, x, 0).reshape(4, 8, 8)
    expected = (tiles.mT if is_transposed else tiles).reshape(4, 32, 2).transpose(1, 0, 2)
    assert np.array_equal(threaded(body, (32, 1, 1), subgroup_size=32)(x), expected)


def test_a_layout_says_which_way_round_a_tile_is(rng):
    a, b = small(rng, (16, 16), "f16"), small(rng, (16, 16), "f16")
    layout = """#iree_vector_ext.nested_layout<subgroup_tile = [1, 1], batch_tile = [1, 1],
        outer_tile = [1, 1], thread_tile = [4, 16], element_tile = [4, 1],
        subgroup_strides = [0, 0], thread_strides = [16, 1]>"""
    op = inner_tiled("mma_layout<MFMA_F32_16x16x16_F16>", distributed=False, loops=False)
    body = f"""%c0 = arith.constant 0 : index
        %pad = arith.constant 0.0 : f16
        %c = arith.constant dense<0.0> : vector<16x16xf32>
        %x = vector.transfer_read %a[%c0, %c0], %pad : tensor<16x16xf16>, vector<16x16xf16>
        %read = vector.transfer_read %b[%c0, %c0], %pad : tensor<16x16xf16>, vector<16x16xf16>
        %held = iree_vector_ext.to_layout %read to layout({layout}) : vector<16x16xf16>
        %y = vector.transpose %held, [1, 0] : vector<16x16xf16> to vector<16x16xf16>
        %sums = {op.replace("%a, %b", "%x, %y")} : vector<16x16xf16>, vector<16x16xf16> into vector<16x16xf32>
        %r0 = vector.transfer_write %sums, %e0[%c0, %c0] : vector<16x16xf32>, tensor<16x16xf32>"""
    assert np.array_equal(kernel(tensor_body(["16x16xf16"] * 2, ["16x16xf32"], body))(a, b), a @ b)
