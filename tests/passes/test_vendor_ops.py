"""AMD's moves between lanes and its checked buffers, and `iree_vector_ext`, against NumPy."""

import numpy as np
import pytest
from kernels import kernel, tensor_body
from threaded import SHARED, threaded

LANE = np.arange(64)
ROW, WITHIN = LANE // 16, LANE % 16
OLD, ZERO = 64, 65
"""In place of a lane's number: the result is `%old`, or zero."""
MOVES = {
    "amdgpu.dpp %old %x quad_perm([2 : i32, 2 : i32, 0 : i32, 1 : i32])": LANE // 4 * 4
    + np.tile([2, 2, 0, 1], 16),
    "amdgpu.dpp %old %x row_shl(3 : i32)": np.where(WITHIN < 13, LANE + 3, OLD),
    "amdgpu.dpp %old %x row_shr(2 : i32) bound_ctrl(true)": np.where(WITHIN >= 2, LANE - 2, ZERO),
    "amdgpu.dpp %old %x row_ror(5 : i32)": np.roll(LANE.reshape(4, 16), 5, axis=1).ravel(),
    "amdgpu.dpp %old %x wave_shl": np.where(LANE < 63, LANE + 1, OLD),
    "amdgpu.dpp %old %x wave_shr bound_ctrl(true)": np.where(LANE > 0, LANE - 1, ZERO),
    "amdgpu.dpp %old %x wave_rol": np.roll(LANE, -1),
    "amdgpu.dpp %old %x wave_ror": np.roll(LANE, 1),
    "amdgpu.dpp %old %x row_mirror bank_mask(6)": np.where(
        np.isin(WITHIN // 4, (1, 2)), ROW * 16 + 15 - WITHIN, OLD
    ),
    "amdgpu.dpp %old %x row_half_mirror": LANE.reshape(8, 8)[:, ::-1].ravel(),
    "amdgpu.dpp %old %x row_bcast_15 row_mask(10)": np.where(ROW % 2, ROW * 16 - 1, OLD),
    "amdgpu.dpp %old %x row_bcast_31": np.where(ROW >= 2, 31, OLD),
    "amdgpu.swizzle_bitmode %x 28 1 16": LANE // 32 * 32 + ((LANE & 28 | 1) ^ 16),
    "amdgpu.permlane_swap %x 32": np.roll(LANE, 32),
    "rocdl.readfirstlane %x": LANE * 0,
    "rocdl.readlane %x, %low : (i32, i32) -> i32 //": LANE * 0 + 0x21,
    "rocdl.permlanex16 %old, %x, %low, %old, true, false : i32, i32 //": (ROW ^ 1) * 16
    + np.tile([1, 2, *[0] * 6, *[15] * 8], 4),
}


def test_moves_between_lanes():
    type = f"memref<{len(MOVES)}x128xi32>"
    body = f"""%in = SUBSPAN(0) flags(ReadOnly) : memref<128xi32>
        %out = SUBSPAN(1) : {type}
        %t = gpu.thread_id x
        %x = memref.load %in[%t] : memref<128xi32>
        %old = arith.constant -1 : i32
        %low = arith.constant 0x21 : i32
        amdgpu.sched_barrier allow = none
        amdgpu.lds_barrier"""
    for n, move in enumerate(MOVES):
        body += f"\n%y{n} = {move} : i32\nmemref.store %y{n}, %out[%c{n}, %t] : {type}"
    x = np.arange(100, 228, dtype=np.int32)
    actual = np.asarray(threaded(body, (128, 1, 1), subgroup_size=64)(x))
    choices = np.hstack([x.reshape(2, 64), [[-1, 0]] * 2])
    expected = {move: choices[:, lanes].ravel().tolist() for move, lanes in MOVES.items()}
    assert dict(zip(MOVES, actual.tolist(), strict=True)) == expected


def test_an_inactive_lane_counts_as_out_of_bounds():
    body = """%out = SUBSPAN(0) : memref<64xi32>
        %t = gpu.thread_id x
        %x = arith.index_cast %t : index to i32
        %old = arith.constant -1 : i32
        %is_on = arith.cmpi ult, %t, %c5 : index
        %y = scf.if %is_on -> i32 {
          %next = amdgpu.dpp %old %x row_shl(1 : i32) : i32
          scf.yield %next : i32
        } else {
          scf.yield %x : i32
        }
        memref.store %y, %out[%t] : memref<64xi32>"""
    actual = np.asarray(threaded(body, (64, 1, 1), subgroup_size=64)())
    assert actual.tolist() == [1, 2, 3, 4, -1, *range(5, 64)]


def test_a_gather_lands_in_the_order_of_the_lanes():
    x, shared = np.arange(16, dtype=np.float16).reshape(8, 2), f"memref<9x2xf16, {SHARED}>"
    body = f"""%in = SUBSPAN(0) flags(ReadOnly) : memref<8x2xf16>
        %out = SUBSPAN(1) : memref<8x2xf16>
        %rows = memref.alloc() : {shared}
        %t = gpu.thread_id x
        %other = arith.subi %c7, %t : index
        amdgpu.gather_to_lds %in[%other, %c0], %rows[%c1, %c0] : vector<2xf16>, memref<8x2xf16>, {shared}
        amdgpu.lds_barrier
        %next = arith.addi %t, %c1 : index
        %v = vector.load %rows[%next, %c0] : {shared}, vector<2xf16>
        vector.store %v, %out[%t, %c0] : memref<8x2xf16>, vector<2xf16>"""
    assert np.array_equal(threaded(body, (8, 1, 1))(x), x[::-1])


def test_a_transposing_load():
    x, type = np.arange(256, dtype=np.float16).reshape(64, 4), "memref<64x4xf16>"
    body = f"""%in = SUBSPAN(0) flags(ReadOnly) : {type}
        %out = SUBSPAN(1) : {type}
        %t = gpu.thread_id x
        %v = amdgpu.transpose_load %in[%t, %c0] : {type} -> vector<4xf16>
        vector.store %v, %out[%t, %c0] : {type}, vector<4xf16>"""
    actual = threaded(body, (64, 1, 1), subgroup_size=64)(x)
    assert np.array_equal(actual, x.reshape(4, 4, 16).mT.reshape(64, 4))


def fat_copy(reading="", writing=""):
    """Thread `t` copies 4 elements from the start of row `t`, though there are 3 rows of 3."""
    plain, fat = "memref<3x3xi32>", "memref<3x3xi32, #amdgpu.address_space<fat_raw_buffer>>"
    wide, fat_wide = plain.replace("3x3", "3x4"), fat.replace("3x3", "3x4")
    body = f"""%in = SUBSPAN(0) flags(ReadOnly) : {plain}
        %out = SUBSPAN(1) : {wide}
        %twenty = arith.constant 20 : i64
        %a = amdgpu.fat_raw_buffer_cast %in {reading} resetOffset : {plain} to {fat}
        %b = amdgpu.fat_raw_buffer_cast %out {writing} resetOffset : {wide} to {fat_wide}
        %t = gpu.thread_id x
        %v = vector.load %a[%t, %c0] : {fat}, vector<4xi32>
        vector.store %v, %b[%t, %c0] : {fat_wide}, vector<4xi32>"""
    return threaded(body, (8, 1, 1))


X = np.arange(1, 10, dtype=np.int32).reshape(3, 3)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[1, 2, 3, 4], [4, 5, 6, 7], [7, 8, 9, 0]]),
        ({"reading": "validBytes(%twenty)"}, [[1, 2, 3, 4], [4, 5, 0, 0], [0] * 4]),
        ({"writing": "validBytes(%twenty)"}, [[1, 2, 3, 4], [4, 0, 0, 0], [0] * 4]),
    ],
)
def test_a_fat_buffer_defines_what_is_out_of_bounds(options, expected):
    assert np.asarray(fat_copy(**options)(X)).tolist() == expected


def test_only_a_fat_buffer_without_its_check_has_findings():
    assert not fat_copy().inspect(X).findings
    findings = fat_copy(reading="boundsCheck(false)").inspect(X).findings
    assert {finding.kind for finding in findings} == {"out-of-bounds"}


def test_gather_and_scatter(rng):
    table = rng.integers(1, 99, (5, 4), np.int32)
    maps = "affine_map<(i, j)[s] -> (s, j)>, affine_map<(i, j)[s] -> (i)>, affine_map<(i, j)[s] -> (i)>"
    body = f"""%c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %pad = arith.constant -1 : i32
        %rows = arith.constant dense<[4, 99, 0]> : vector<3xindex>
        %mask = arith.constant dense<[true, false, true]> : vector<3xi1>
        %v = iree_vector_ext.transfer_gather %a[%c0, %c1] [%rows : vector<3xindex>], %pad, %mask
            <indexing_maps = [{maps}]> : tensor<5x4xi32>, vector<3x2xi32>, vector<3xi1>
        %r0 = vector.transfer_write %v, %e0[%c0, %c0] : vector<3x2xi32>, tensor<3x2xi32>
        %r1 = iree_vector_ext.transfer_scatter %v into %a[%c0, %c0] [%rows : vector<3xindex>], %mask
            <indexing_maps = [{maps}]> : vector<3x2xi32>, tensor<5x4xi32>, vector<3xi1> -> tensor<5x4xi32>"""
    gathered, scattered = kernel(tensor_body(["5x4xi32"], ["3x2xi32", "5x4xi32"], body))(table)
    assert np.array_equal(gathered, [table[4, 1:3], [-1, -1], table[0, 1:3]])
    table[[4, 0], :2] = table[[4, 0], 1:3]
    assert np.array_equal(scattered, table)


def test_arg_compare(rng):
    x = rng.uniform(0, 1, (3, 9)).astype(np.float32)
    body = """%c0 = arith.constant 0 : index
        %pad = arith.constant 0.0 : f32
        %low = arith.constant dense<-1.0> : vector<3xf32>
        %none = arith.constant dense<0> : vector<3xi32>
        %v = vector.transfer_read %a[%c0, %c0], %pad : tensor<3x9xf32>, vector<3x9xf32>
        %best:2 = iree_vector_ext.arg_compare dimension(1) ins(%v : vector<3x9xf32>)
            inits(%low, %none : vector<3xf32>, vector<3xi32>) {
        ^bb0(%p: f32, %q: f32):
          %wins = arith.cmpf ogt, %p, %q : f32
          iree_vector_ext.yield %wins : i1
        } -> vector<3xf32>, vector<3xi32>
        %r0 = vector.transfer_write %best#1, %e0[%c0] : vector<3xi32>, tensor<3xi32>"""
    assert np.array_equal(kernel(tensor_body(["3x9xf32"], ["3xi32"], body))(x), x.argmax(1))


def test_workgroups_map_vectors_into_one_tensor_in_place():
    body = """%c0 = arith.constant 0 : index
        %pad = arith.constant 0 : i32
        %true = arith.constant true
        %r0 = scf.forall (%row) in (3) shared_outs(%all = %e0) -> (tensor<3x3xi32>) {
          %v = vector.transfer_read %a[%row, %c0], %pad : tensor<3x3xi32>, vector<3xi32>
          %mapped = iree_linalg_ext.map_store %v into %all {
          ^bb0(%i: index):
            iree_linalg_ext.yield %i, %row, %true : index, index, i1
          } : vector<3xi32> into tensor<3x3xi32> -> tensor<3x3xi32>
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %mapped into %all[0, 0] [3, 3] [1, 1] : tensor<3x3xi32> into tensor<3x3xi32>
          }
        } {mapping = [#iree_codegen.workgroup_mapping<x>]}"""
    run = kernel(tensor_body(["3x3xi32"], ["3x3xi32"], body)).inspect(X)
    assert not run.findings
    assert np.array_equal(run.results, X.T)


def test_a_copy_onto_a_view_of_the_whole_is_no_race():
    type, view = "memref<8xi32>", "memref<8xi32, strided<[1]>>"
    body = f"""%out = SUBSPAN(0) : {type}
        %t = gpu.thread_id x
        %x = arith.index_cast %t : index to i32
        memref.store %x, %out[%t] : {type}
        %whole = memref.subview %out[0] [8] [1] : {type} to {view}
        memref.copy %out, %whole : {type} to {view}"""
    run = threaded(body, (8, 1, 1)).inspect(np.zeros(8, np.int32))
    assert not run.findings
    assert np.array_equal(run.results, range(8))


def test_a_vector_of_whole_rows_may_run_past_a_fat_buffer():
    plain, fat = "memref<3x3xi32>", "memref<3x3xi32, #amdgpu.address_space<fat_raw_buffer>>"
    body = f"""%in = SUBSPAN(0) flags(ReadOnly) : {plain}
        %out = SUBSPAN(1) : memref<6xi32>
        %a = amdgpu.fat_raw_buffer_cast %in resetOffset : {plain} to {fat}
        %v = vector.load %a[%c2, %c0] : {fat}, vector<6xi32>
        vector.store %v, %out[%c0] : memref<6xi32>, vector<6xi32>"""
    assert np.asarray(threaded(body, (1, 1, 1))(X)).tolist() == [7, 8, 9, 0, 0, 0]
