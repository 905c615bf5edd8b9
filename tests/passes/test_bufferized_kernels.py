"""The ops on memory that IREE's stages add, from bufferization on."""

import numpy as np
import pytest
import real_iree
from kernels import elementwise, executable, generic, kernel, tensor_body

import hal_explore as hx

X = np.arange(24, dtype=np.float32)
START = """%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c4 = arith.constant 4 : index
%c16 = arith.constant 16 : index
"""
ON_WORKGROUPS = "{mapping = [#iree_codegen.workgroup_mapping<x>]}"


def checked(body, *inputs, **options):
    """The results of a kernel that has no finding, and whose text IREE reads as we print it."""
    text = executable(START + body, **options)
    assert real_iree.canonical(str(hx.parse(text))) == real_iree.canonical(text) is not None
    run = hx.parse(text)["kernel"].inspect(*inputs)
    assert not run.findings
    return np.asarray(run.results)


def reinterpreting(offset, rows=2):
    type = f"memref<{rows}x3xf32, strided<[1, 7], offset: {offset}>>"
    corner = f"memref<2x3xf32, strided<[1, 7], offset: {offset}>>"
    return f"""%x = SUBSPAN(0) : memref<24xf32>
    %out = SUBSPAN(1) : memref<2x3xf32>
    %view = memref.reinterpret_cast %x to offset: [{offset}], sizes: [{rows}, 3], strides: [1, 7] : memref<24xf32> to {type}
    %corner = memref.subview %view[0, 0] [2, 3] [1, 1] : {type} to {corner}
    memref.copy %corner, %out : {corner} to memref<2x3xf32>"""


def test_a_reinterpreted_memref_may_overhang_if_no_access_does(device):
    result = kernel(reinterpreting(8, rows=99))(X, device=device)
    assert np.array_equal(result, X[8 + np.arange(2)[:, None] + 7 * np.arange(3)])


def test_an_access_outside_the_reinterpreted_memory_is_a_fault():
    export = kernel(reinterpreting(9))
    with pytest.raises(hx.Error, match="reaches element 24 of memory that has 24"):
        export(X)
    assert [finding.kind for finding in export.inspect(X).findings] == ["out-of-bounds"]


@pytest.mark.parametrize("dialect", ["memref", "iree_codegen"])
def test_a_subspans_offset_counts_from_its_binding(dialect):
    whole, part = (f"memref<{n}xf32, strided<[5, 1], offset: ?>>" for n in ("4x5", "2x3"))
    body = f"""%x = SUBSPAN(0) offset(%c16) : {whole}
    %out = SUBSPAN(1) : memref<4xf32>
    %part = memref.subview %x[1, 2] [2, 3] [1, 1] : {whole} to {part}
    %base, %offset, %size:2, %stride:2 = {dialect}.extract_strided_metadata %part : {part} -> memref<f32>, index, index, index, index, index
    %column = memref.reinterpret_cast %base to offset: [%offset], sizes: [%size#0], strides: [%stride#0] : memref<f32> to memref<?xf32, strided<[?], offset: ?>>
    %loaded = memref.load %column[%c1] : memref<?xf32, strided<[?], offset: ?>>
    %number = arith.index_cast %offset : index to i32
    %converted = arith.sitofp %number : i32 to f32
    memref.store %loaded, %out[%c0] : memref<4xf32>
    memref.store %converted, %out[%c1] : memref<4xf32>"""
    out = np.zeros(4, np.float32)
    kernel(START + body).dispatch({0: X, 1: out})
    assert out[:2].tolist() == [4 + 2 * 5 + 2, 4 + 5 + 2]


def test_views_of_one_allocation_share_its_bytes():
    body = """%x = SUBSPAN(0) : memref<24xf32>
    %out = SUBSPAN(1) : memref<8xi16>
    %bytes = memref.alloc() : memref<100xi8>
    %floats = memref.view %bytes[%c4][] : memref<100xi8> to memref<24xf32>
    %halves = memref.view %bytes[%c16][] : memref<100xi8> to memref<8xi16>
    memref.copy %x, %floats : memref<24xf32> to memref<24xf32>
    memref.copy %halves, %out : memref<8xi16> to memref<8xi16>"""
    assert np.array_equal(checked(body, X), X[3:7].view(np.int16))
    with pytest.raises(hx.Error, match="offset 16, size 96 is out of bounds"):
        kernel(START + body.replace("%bytes[%c4]", "%bytes[%c16]"))(X)


OF_VECTORS = """%x = SUBSPAN(0) : memref<2x3xvector<4xf32>>
%out = SUBSPAN(1) : memref<4xvector<4xf32>>
%kept = memref.alloc() : memref<5xvector<4xf32>>
%v = memref.load %x[%c1, %c1] : memref<2x3xvector<4xf32>>
memref.store %v, %kept[%c4] : memref<5xvector<4xf32>>
%w = memref.load %kept[%c4] : memref<5xvector<4xf32>>
memref.store %w, %out[%c1] : memref<4xvector<4xf32>>"""


def test_memrefs_of_vectors(device):
    out = np.zeros(16, np.float32)
    kernel(START + OF_VECTORS).dispatch({0: X, 1: out}, device=device)
    assert out.tolist() == [*[0] * 4, 16, 17, 18, 19, *[0] * 8]


def test_a_loop_that_passes_on_its_memref(device):
    body = """%x = SUBSPAN(0) : memref<24xf32>
    %out = SUBSPAN(1) : memref<16xf32>
    %r = scf.for %i = %c0 to %c16 step %c4 iter_args(%m = %out) -> (memref<16xf32>) {
      %s = scf.for %j = %c0 to %c4 step %c1 iter_args(%n = %m) -> (memref<16xf32>) {
        %k = arith.addi %i, %j : index
        %is_late = arith.cmpi uge, %k, %c4 : index
        %t = scf.if %is_late -> (memref<16xf32>) {
          %v = memref.load %x[%k] : memref<24xf32>
          memref.store %v, %n[%k] : memref<16xf32>
          scf.yield %n : memref<16xf32>
        } else {
          scf.yield %n : memref<16xf32>
        }
        scf.yield %t : memref<16xf32>
      }
      scf.yield %s : memref<16xf32>
    }
    %last = memref.load %x[%c16] : memref<24xf32>
    memref.store %last, %r[%c0] : memref<16xf32>"""
    assert np.asarray(kernel(START + body)(X, device=device)).tolist() == [
        16,
        0,
        0,
        0,
        *range(4, 16),
    ]


def tiles(step, after):
    tile = "memref<2xf32, strided<[1], offset: ?>>"
    return f"""%x = SUBSPAN(0) flags(ReadOnly) : memref<600xf32>
    %out = SUBSPAN(1) : memref<600xf32>
    %kept = memref.alloca() : memref<2xf32>
    scf.forall (%i) = (0) to (599) step ({step}) {{
      %from = memref.subview %x[%i] [2] [1] : memref<600xf32> to {tile}
      %to = memref.subview %out[%i] [2] [1] : memref<600xf32> to {tile}
      memref.copy %from, %kept : {tile} to memref<2xf32>
      memref.copy %kept, %to : memref<2xf32> to {tile}
    }} {ON_WORKGROUPS}
    {after}"""


def test_each_iteration_of_a_mapped_forall_is_a_workgroup():
    x = np.arange(600, dtype=np.float32)
    onto_itself = "memref.copy %out, %out : memref<600xf32> to memref<600xf32>"
    assert np.array_equal(checked(tiles(2, onto_itself), x, 0 * x), x)
    (race,) = kernel(tiles(1, onto_itself)).inspect(x, x.copy()).findings
    assert (race.kind, "598 times" in race.message) == ("race", True)


def test_what_follows_a_mapped_forall_sees_all_of_its_work():
    x = np.arange(600, dtype=np.float32)
    after = """%last = memref.load %kept[%c1] : memref<2xf32>
    memref.store %last, %out[%c0] : memref<600xf32>"""
    assert checked(tiles(2, after), x).tolist() == [599, *range(1, 600)]


def test_an_empty_slice_may_start_past_the_end():
    tile = "memref<?xf32, strided<[1], offset: ?>>"
    body = f"""%x = SUBSPAN(0) : memref<24xf32>
    %out = SUBSPAN(1) : memref<24xf32>
    scf.forall (%i) = (0) to (64) step (16) {{
      %rest = affine.max affine_map<(i) -> (0, 24 - i)>(%i)
      %size = arith.minsi %rest, %c16 : index
      %from = memref.subview %x[%i] [%size] [1] : memref<24xf32> to {tile}
      %to = memref.subview %out[%i] [%size] [1] : memref<24xf32> to {tile}
      memref.copy %from, %to : {tile} to {tile}
    }} {ON_WORKGROUPS}"""
    assert np.array_equal(checked(body, X), X)


def test_hints_and_bufferization_ops_keep_their_values():
    body = """%x = SUBSPAN(0) : memref<24xf32>
    %out = SUBSPAN(1) : memref<24xf32>
    %at = iree_codegen.index_hint %c4(#iree_gpu.lane_constant<16>) : index
    %a = bufferization.to_tensor %x restrict : memref<24xf32> to tensor<24xf32>
    %b = bufferization.alloc_tensor() copy(%a) : tensor<24xf32>
    %c = iree_codegen.fusion_barrier %b : tensor<24xf32>
    %seen = bufferization.to_buffer %c read_only : tensor<24xf32> to memref<24xf32>
    %v = memref.load %seen[%at] : memref<24xf32>
    %e = bufferization.alloc_tensor(%c4) <{memory_space = #gpu.address_space<private>}> : tensor<?xf32>
    %f = iree_codegen.swizzle_hint %e[#iree_codegen.rotate_rows<4, 2>] : tensor<?xf32>
    %g = linalg.fill ins(%v : f32) outs(%f : tensor<?xf32>) -> tensor<?xf32>
    %h = tensor.insert_slice %g into %c[0] [%c4] [1] : tensor<?xf32> into tensor<24xf32>
    bufferization.materialize_in_destination %h in writable %out : (tensor<24xf32>, memref<24xf32>) -> ()"""
    assert checked(body, X).tolist() == [4, 4, 4, 4, *range(4, 24)]


def test_a_vector_may_cover_whole_rows_of_a_memref():
    body = """%x = SUBSPAN(0) : memref<3x4x2xf32>
    %out = SUBSPAN(1) : memref<8x1xf32>
    %v = vector.load %x[%c1, %c1, %c0] : memref<3x4x2xf32>, vector<8xf32>
    vector.store %v, %out[%c0, %c0] : memref<8x1xf32>, vector<8xf32>"""
    assert np.array_equal(checked(body, X.reshape(3, 4, 2)).ravel(), X[10:18])
    with pytest.raises(hx.Error, match="reaches element 8 of memory that has 8"):
        kernel(START + body.replace("%out[%c0,", "%out[%c1,"))(X.reshape(3, 4, 2))


def test_a_load_that_was_a_gather_has_its_whole_offset_in_the_last_index():
    body = """%x = SUBSPAN(0) : memref<4x6xf32>
    %out = SUBSPAN(1) : memref<1xf32>
    %offsets = arith.constant dense<[3, 17]> : vector<2xindex>
    %offset = vector.extract %offsets[1] : index from vector<2xindex>
    %v = vector.load %x[%c1, %offset] : memref<4x6xf32>, vector<1xf32>
    vector.store %v, %out[%c0] : memref<1xf32>, vector<1xf32>"""
    assert checked(body, X.reshape(4, 6)) == X[6 + 17]


def test_a_fused_multiply_add_in_f16_keeps_the_products_low_bits():
    x = np.float16([1 + 2**-10] * 16)
    result = elementwise("math.fma %x0, %x1, %x2 : f16", x, x, -np.float16([1 + 2**-9] * 16))
    assert result.tolist() == [2**-20] * 16


@pytest.mark.parametrize(
    ("name", "types"), [("smmla", "i1 i1"), ("ummla", "u1 u1"), ("usmmla", "u1 i1")]
)
def test_arms_matrix_instructions(name, types):
    body = f"""%x = SUBSPAN(0) : memref<32xi8>
    %out = SUBSPAN(1) : memref<4xi32>
    %a = vector.load %x[%c0] : memref<32xi8>, vector<16xi8>
    %b = vector.load %x[%c16] : memref<32xi8>, vector<16xi8>
    %start = arith.constant dense<[1, 2, 3, 4]> : vector<4xi32>
    %r = arm_neon.intr.{name} %start, %a, %b : vector<16xi8> to vector<4xi32>
    vector.store %r, %out[%c0] : memref<4xi32>, vector<4xi32>"""
    x = np.random.default_rng(0).integers(-128, 128, 32).astype(np.int8)
    a, b = (
        rows.view(type).astype(int)
        for rows, type in zip(x.reshape(2, 2, 8), types.split(), strict=True)
    )
    assert np.array_equal(checked(body, x), (a @ b.T).ravel() + np.arange(1, 5))


def test_atomics_may_be_the_first_to_write_an_allocation():
    body = """%out = SUBSPAN(0) : memref<1xi8>
    %byte = memref.alloca() : memref<1xi8>
    %five = arith.constant 5 : i8
    %old = memref.atomic_rmw assign %five, %byte[%c0] : (i8, memref<1xi8>) -> i8
    memref.copy %byte, %out : memref<1xi8> to memref<1xi8>"""
    assert checked(body) == 5


def updating(type, update):
    return f"""%x = SUBSPAN(0) : memref<4096x{type}>
    %out = SUBSPAN(1) : memref<1x{type}>
    scf.forall (%i) in (4096) {{
      %v = memref.load %x[%i] : memref<4096x{type}>
      {update}
    }} {ON_WORKGROUPS}"""


@pytest.mark.parametrize(
    ("kind", "type", "combine"),
    [
        ("addf", "f32", np.add),
        ("addi", "i8", np.add),
        ("xori", "i32", np.bitwise_xor),
        ("maxs", "i32", np.maximum),
        ("mins", "i8", np.minimum),
    ],
)
def test_atomic_updates_lose_nothing_and_do_not_race(kind, type, combine):
    x = np.random.default_rng(0).integers(-99, 99, 4096).astype(hx.ElementType.parse(type).dtype)
    update = f"%old = memref.atomic_rmw {kind} %v, %out[%c0] : ({type}, memref<1x{type}>) -> {type}"
    start = np.full(1, 5, x.dtype)
    expected = [combine.reduce(x, dtype=x.dtype, initial=5)]
    assert checked(updating(type, update), x, start).tolist() == expected
    assert np.asarray(kernel(START + updating(type, update))(x, start)).tolist() == expected


def test_a_generic_atomic_update():
    update = """%old = memref.generic_atomic_rmw %out[%c0] : memref<1xi32> {
    ^bb0(%current: i32):
      %less = arith.subi %current, %v : i32
      memref.atomic_yield %less : i32
    }"""
    x = np.arange(4096, dtype=np.int32)
    assert checked(updating("i32", update), x, np.int32([7])).tolist() == [7 - x.sum()]


def test_a_narrow_sum_that_iree_has_tiled_runs_as_written():
    operands = [("%a", "4096xf16"), ("%sum", "f16")]
    addition = "%y = arith.addf %x0, %x1 : f16\nlinalg.yield %y : f16"
    body = f"""{START}%zero = arith.constant dense<0.0> : tensor<f16>
    %r0 = scf.for %i = %c0 to %c1 step %c1 iter_args(%sum = %zero) -> (tensor<f16>) {{
      {generic(operands, ["k", ""], "| k", addition, name="%added")}
      scf.yield %added : tensor<f16>
    }}"""
    text = executable(tensor_body(["4096xf16"], ["f16"], body))
    info = (
        "translation_info = #iree_codegen.translation_info<pipeline = #iree_cpu.pipeline<Default>>"
    )
    tiled = text.replace("@kernel() {", f"@kernel() attributes {{{info}}} {{")
    ones = np.ones(4096, np.float16)
    # In f16, 2048 + 1 is 2048.
    assert [np.asarray(hx.parse(t)["kernel"](ones)) for t in (text, tiled)] == [4096, 2048]


def test_tiles_of_a_scatter_may_overlap_where_it_writes_nothing():
    body = """%x = SUBSPAN(0) flags(ReadOnly) : memref<24xf32>
    %out = SUBSPAN(1) : memref<24xf32>
    %updates = iree_codegen.load_from_buffer %x : memref<24xf32> -> tensor<24xf32>
    %start = iree_codegen.load_from_buffer %out : memref<24xf32> -> tensor<24xf32>
    %places = arith.constant dense<[7, 0, 3]> : tensor<3xi32>
    %r = scf.forall (%i) in (3) shared_outs(%shared = %start) -> (tensor<24xf32>) {
      %update = tensor.extract_slice %updates[%i] [1] [1] : tensor<24xf32> to tensor<1xf32>
      %place = tensor.extract_slice %places[%i] [1] [1] : tensor<3xi32> to tensor<1xi32>
      %old = tensor.extract_slice %shared[1] [9] [1] : tensor<24xf32> to tensor<9xf32>
      %new = iree_linalg_ext.scatter dimension_map = [0] unique_indices(true) ins(%update, %place : tensor<1xf32>, tensor<1xi32>) outs(%old : tensor<9xf32>) {
      ^bb0(%a: f32, %b: f32):
        iree_linalg_ext.yield %a : f32
      } -> tensor<9xf32>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %new into %shared[1] [9] [1] : tensor<9xf32> into tensor<24xf32>
      }
    } {mapping = [#iree_codegen.workgroup_mapping<x>]}
    iree_codegen.store_to_buffer %r, %out : tensor<24xf32> into memref<24xf32>"""
    expected = -X
    expected[[8, 1, 4]] = X[:3]
    assert np.array_equal(checked(body, X, -X), expected)
