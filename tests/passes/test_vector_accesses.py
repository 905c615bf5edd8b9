"""Ops that move vectors to and from memory, against NumPy."""

from functools import partial

import numpy as np
import pytest
import vectors
from kernels import kernel, line_of, tensor_body
from vectors import memory_kernel, numbers, sizes

import hal_explore as hx
from tests.threaded import per_thread

SIZES = sizes(small=6, large=200)

check = partial(vectors.check, kernel=memory_kernel)
PAD = "%pad = arith.constant 77.0 : f32"


@SIZES
def test_a_read_permutes_broadcasts_masks_and_pads(n, target):
    a = numbers(4, 3, n)
    moved = "permutation_map = affine_map<(i, j, k) -> (k, 0, i)>"
    body = f"""{PAD}
%v = vector.transfer_read %in0[%c1, %c2, %i0], %pad {{{moved}}} : memref<A>, vector<R0>
vector.store %v, %out0[%c0, %c0, %c0] : memref<R0>, vector<R0>
%box = vector.create_mask %c2, %i0 : vector<4x{n}xi1>
%w = vector.transfer_read %in0[%c1, %c2, %i0], %pad, %box {{in_bounds = [true, true, true], {moved}}} : memref<A>, vector<R0>
vector.store %w, %out1[%c0, %c0, %c0] : memref<R0>, vector<R0>
%x = vector.transfer_read %in0[%c3, %c1, %i0], %pad : memref<A>, vector<f32>
vector.transfer_write %x, %out2[] : vector<f32>, memref<f32>
%y = vector.transfer_read %in0[%c0, %c9, %c0], %pad : memref<A>, vector<R3>
vector.store %y, %out3[%c0, %c0] : memref<R3>, vector<R3>"""
    padded, masked = np.full((2, n, 2, 4), 77, np.float32)
    padded[: n - 3, :, :3] = a[1:, 2, 3:].T[:, None]
    masked[:3, :, :2] = padded[:3, :, :2]
    outside = np.full((2, n), 77, np.float32)
    check(body, [a], [padded, masked, a[3, 1, 3], outside], constants=(3,), device=target)


@SIZES
def test_a_write_permutes_and_leaves_elements_out(n, target):
    a = numbers(n, 3)
    moved = "{permutation_map = affine_map<(i, j) -> (j, i)>}"
    body = f"""{PAD}
%v = vector.load %in0[%c0, %c0] : memref<A>, vector<A>
vector.transfer_write %v, %out0[%c1, %i0] {moved} : vector<A>, memref<R0>
%t = vector.transpose %v, [1, 0] : vector<A> to vector<R0>
%zeros = arith.constant dense<0.0> : vector<R0>
%positive = arith.cmpf ogt, %t, %zeros : vector<R0>
vector.mask %positive {{ vector.transfer_write %v, %out1[%c0, %c0] {moved} : vector<A>, memref<R0> }} : vector<3x{n}xi1>
%w = vector.mask %positive, %t {{ vector.transfer_read %out0[%c0, %c0], %pad : memref<R0>, vector<R0> }} : vector<3x{n}xi1> -> vector<R0>
vector.store %w, %out2[%c0, %c0] : memref<R0>, vector<R0>"""
    shifted = np.zeros((3, n), np.float32)
    shifted[1:, 2:] = a.T[:2, :-2]
    expected = [shifted, np.maximum(a.T, 0), np.where(a.T > 0, shifted, a.T)]
    outputs = np.zeros((3, 3, n), np.float32)
    bindings = {(0, binding): array for binding, array in enumerate([a, *outputs])}
    export = hx.parse(memory_kernel(body, [a], expected, 1))["kernel"]
    export.dispatch(bindings, constants=(2,), device=target)
    np.testing.assert_array_equal(outputs, expected)


def test_masked_and_indexed_accesses(device):
    a, offsets = numbers(4, 6), np.int32([5, -2, 900, 13, 0, 7])
    on = np.array([1, 1, 0, 1, 0, 1], bool)
    types = "vector<6xi1>, vector<6xf32>"
    body = f"""
%on = arith.constant dense<[true, true, false, true, false, true]> : vector<6xi1>
%first = vector.create_mask %i0 : vector<6xi1>
%pass = arith.constant dense<77.0> : vector<6xf32>
%at = vector.load %in1[%c0] : memref<B>, vector<B>
%row = vector.load %in0[%c0, %c0] : memref<A>, vector<6xf32>
%v0 = vector.maskedload %in0[%c3, %c4], %first, %pass : memref<A>, {types} into vector<6xf32>
%v1 = vector.maskedload %in0[%c1, %c0], %on, %pass : memref<A>, {types} into vector<6xf32>
%v2 = vector.gather %in0[%c1, %c1] [%at], %on, %pass : memref<A>, vector<B>, {types} into vector<6xf32>
%v3 = vector.expandload %in0[%c2, %c2], %on, %pass : memref<A>, {types} into vector<6xf32>
vector.store %v0, %out0[%c0, %c0] : memref<A>, vector<6xf32>
vector.store %v1, %out0[%c1, %c0] : memref<A>, vector<6xf32>
vector.store %v2, %out0[%c2, %c0] : memref<A>, vector<6xf32>
vector.store %v3, %out0[%c3, %c0] : memref<A>, vector<6xf32>
%zeros = arith.constant dense<0.0> : vector<R1>
vector.store %zeros, %out1[%c0, %c0] : memref<R1>, vector<R1>
vector.maskedstore %out1[%c5, %c4], %first, %row : memref<R1>, {types}
vector.maskedstore %out1[%c4, %c0], %on, %row : memref<R1>, {types}
vector.compressstore %out1[%c3, %c2], %on, %row : memref<R1>, {types}
vector.scatter %out1[%c0, %c2] [%at], %on, %row : memref<R1>, vector<B>, {types}"""
    read, written = np.full((4, 6), 77, np.float32), np.zeros((6, 6), np.float32)
    read[0, :2], read[1, on] = a[3, 4:], a[1, on]
    read[2, on], read[3, on] = a.flat[7 + offsets[on]], a[2, 2:]
    written[5, 4:], written[4, on], written[3, 2:] = a[0, :2], a[0, on], a[0, on]
    written.flat[2 + offsets[on]] = a[0, on]
    check(body, [a, offsets], [read, written], constants=(2,), device=device)


def test_accesses_to_tensors_leave_their_operands_as_they_were(device):
    a = numbers(4, 6)
    body = f"""{PAD}
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c4 = arith.constant 4 : index
%twice = linalg.elementwise kind=#linalg.elementwise_kind<add> ins(%a, %a : tensor<4x6xf32>, tensor<4x6xf32>) outs(%e0 : tensor<4x6xf32>) -> tensor<4x6xf32>
%r0 = scf.for %i = %c1 to %c4 step %c1 iter_args(%t = %twice) -> tensor<4x6xf32> {{
  %above = arith.subi %i, %c1 : index
  %v = vector.transfer_read %twice[%above, %c1], %pad : tensor<4x6xf32>, vector<6xf32>
  %next = vector.transfer_write %v, %t[%i, %c0] : vector<6xf32>, tensor<4x6xf32>
  scf.yield %next : tensor<4x6xf32>
}}
%at = arith.constant dense<[7, 0]> : vector<2xindex>
%on = vector.constant_mask [2] : vector<2xi1>
%none = ub.poison : vector<2xf32>
%two = vector.gather %a[%c1, %c0] [%at], %on, %none : tensor<4x6xf32>, vector<2xindex>, vector<2xi1>, vector<2xf32> into vector<2xf32>
%r1 = vector.scatter %a[%c0, %c0] [%at], %on, %two : tensor<4x6xf32>, vector<2xindex>, vector<2xi1>, vector<2xf32> -> tensor<4x6xf32>"""
    shifted, scattered = 2 * a, a.copy()
    shifted[1:] = np.pad(2 * a[:3, 1:], [(0, 0), (0, 1)], constant_values=77)
    scattered.flat[[7, 0]] = a.flat[[13, 6]]
    results = kernel(tensor_body(["4x6xf32"], ["4x6xf32"] * 2, body))(a, device=device)
    np.testing.assert_array_equal(results, [shifted, scattered])


def test_masks_and_gathers_as_mlir_lowers_them(device):
    a = numbers(3, 4)
    body = """
%lanes = arith.constant dense<[0, 1, 2, 3]> : vector<4xi32>
%count = vector.broadcast %k0 : i32 to vector<4xi32>
%first = arith.cmpi sgt, %count, %lanes : vector<4xi32>
%one = vector.load %in0[%c0, %c9] : memref<A>, vector<1xf32>
%pass = vector.broadcast %one : vector<1xf32> to vector<4xf32>
%v = vector.maskedload %in0[%c2, %c2], %first, %pass : memref<A>, vector<4xi1>, vector<4xf32> into vector<4xf32>
vector.store %v, %out0[%c0] : memref<R0>, vector<R0>"""
    check(body, [a], [a.flat[[10, 11, 9, 9]]], constants=(2,), device=device)
    lowered = hx.parse(memory_kernel(body, [a], [a[0]], 1)).apply("kernel-lower-vectors")
    assert "scf.for" not in str(lowered), "the masked load should move a whole row"


def test_a_thread_s_temporary_leaves_alone_what_others_have_yet_to_shuffle():
    body = """%one = arith.constant 1 : i32
        %width = arith.constant 8 : i32
        %id = gpu.thread_id x
        %first = arith.remui %id, %c1 : index
        %own = scf.for %i = %first to %c2 step %c1 iter_args(%sum = %x) -> i32 {
          %pair = vector.from_elements %sum, %one : vector<2xi32>
          %temporary = memref.alloca() : memref<2xi32>
          vector.store %pair, %temporary[%c0] : memref<2xi32>, vector<2xi32>
          %term = memref.load %temporary[%i] : memref<2xi32>
          %next = arith.addi %sum, %term : i32
          scf.yield %next : i32
        }
        %y, %valid = gpu.shuffle xor %own, %one, %width : i32"""
    x = np.arange(8, dtype=np.int32) * 10
    np.testing.assert_array_equal(per_thread(body, 8)(x), (2 * x + 1)[np.arange(8) ^ 1])


def test_elements_smaller_than_a_byte():
    body = """%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%pad = arith.constant 7 : i4
%in = SUBSPAN(0) : memref<2x4xi4>
%out = SUBSPAN(1) : memref<2x4xi4>
%row = vector.load %in[%c1, %c0] : memref<2x4xi4>, vector<4xi4>
%padded = vector.transfer_read %in[%c0, %c1], %pad : memref<2x4xi4>, vector<4xi4>
vector.store %row, %out[%c0, %c0] : memref<2x4xi4>, vector<4xi4>
vector.store %padded, %out[%c1, %c0] : memref<2x4xi4>, vector<4xi4>"""
    packed, result = np.uint8([0x21, 0x43, 0x65, 0x09]), np.zeros(4, np.uint8)
    kernel(body).dispatch({(0, 0): packed, (0, 1): result})
    assert result.tolist() == [0x65, 0x09, 0x32, 0x74]


FAULTS = {
    "promise": "vector.transfer_read %in0[%c0, %i0], %pad {in_bounds = [true, true]} : memref<A>, vector<R0>",
    "masked promise": "vector.transfer_read %in0[%c0, %i0], %pad, %all {in_bounds = [true, true]} : memref<A>, vector<R0>",
    "masked load": "vector.maskedload %in0[%c0, %i0], %all, %pass : memref<A>, MASK, vector<R0> into vector<R0>",
    "gather": "vector.gather %in0[%c0, %i0] [%last], %all, %pass : memref<A>, OFFSETS, MASK, vector<R0> into vector<R0>",
}


@pytest.mark.parametrize("n", [4, 300])
@pytest.mark.parametrize("fault", FAULTS)
def test_an_access_that_is_out_of_bounds_is_a_fault(fault, n):
    a = numbers(2, n)
    body = f"""{PAD}
%all = vector.constant_mask [2, {n}] : MASK
%last = arith.constant dense<{2 * n - 1}> : OFFSETS
%pass = ub.poison : vector<R0>
%v = {FAULTS[fault]}
vector.store %v, %out0[%c0, %c0] : memref<R0>, vector<R0>"""
    body = body.replace("MASK", f"vector<2x{n}xi1>").replace("OFFSETS", f"vector<2x{n}xi32>")
    text = memory_kernel(body, [a], [a], 1)
    export = hx.parse(text)["kernel"]
    assert not export.inspect(a, constants=(0,)).findings
    first = export.inspect(a, constants=(1,)).findings[0]
    assert (first.kind, first.line) == ("out-of-bounds", line_of(text, "%v ="))
    with pytest.raises(hx.Error, match="out of bounds"):
        export(a, constants=(1,))
