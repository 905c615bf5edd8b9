"""`gather`, `arg_compare`, `map_load` and `map_store` of `iree_linalg_ext`, against NumPy."""

import kernels
import numpy as np
import pytest
import real_iree

import hal_explore as hx

on_both_devices = pytest.mark.parametrize("where", ["cpu", "vulkan"])


def kernel_for(arrays, results, body):
    """The kernel, once its text is seen to print back as IREE reads it and to have no findings."""
    types = [*map(kernels.type_of, arrays)]
    text = kernels.executable(kernels.tensor_body(types, results, body))
    wanted = real_iree.canonical(text)
    assert wanted is not None
    generic = real_iree.canonical(text, "print_generic_op_form")
    assert real_iree.canonical(str(hx.parse(text))) == wanted
    assert real_iree.canonical(str(hx.parse(generic))) == wanted
    kernel = hx.parse(text)["kernel"]
    assert kernel.inspect(*arrays).findings == []
    return kernel


@on_both_devices
def test_gather_takes_slices_and_checks_the_indices_that_are_not_masked(rng, where):
    source, kept = rng.random((4, 5, 9), np.float32), rng.random((3, 9), np.float32)
    indices, mask = np.array([[4, 3], [99, 99], [0, 2]], np.int32), np.array([True, False, True])
    body = """%r0 = iree_linalg_ext.gather dimension_map = [1, 0]
        ins(%a, %b, %c : tensor<4x5x9xf32>, tensor<3x2xi32>, tensor<3xi1>)
        outs(%d : tensor<3x9xf32>) -> tensor<3x9xf32>"""
    kernel = kernel_for([source, indices, mask, kept], ["3x9xf32"], body)
    found = kernel(source, indices, mask, kept, device=where)
    np.testing.assert_array_equal(found, [source[3, 4], kept[1], source[2, 0]])
    with pytest.raises(hx.Error, match="index 99 is out of bounds for dimension 1, of extent 5"):
        kernel(source, indices, ~mask, kept, device=where)


def test_gather_reports_an_index_out_of_bounds_in_a_checked_run(rng):
    source, indices = rng.random((4, 9), np.float32), np.array([[3, 0], [1, 1]], np.int64)
    body = """%r0 = iree_linalg_ext.gather dimension_map = [0]
        ins(%a, %b : tensor<4x9xf32>, tensor<2x2xi64>) outs(%e0 : tensor<2x2x9xf32>) -> tensor<2x2x9xf32>"""
    kernel = kernel_for([source, indices], ["2x2x9xf32"], body)
    np.testing.assert_array_equal(kernel(source, indices), source[indices])
    (finding,) = kernel.inspect(source, indices + 1).findings
    assert "index 4 is out of bounds" in str(finding)


@on_both_devices
@pytest.mark.parametrize("given", [False, True])
def test_arg_compare_keeps_the_first_best(rng, where, given):
    values = rng.integers(0, 6, (3, 40, 9)).astype(np.float32)
    labels = rng.integers(0, 1000, values.shape, np.int32)
    arrays = [values, np.full((3, 9), -1, np.float32), np.zeros((3, 9), np.int32), labels]
    ins = "%a, %d : tensor<3x40x9xf32>, tensor<3x40x9xi32>" if given else "%a : tensor<3x40x9xf32>"
    body = f"""%base = arith.constant 7 : index
    %r0, %r1 = iree_linalg_ext.arg_compare dimension(1) ins({ins})
        outs(%b, %c : tensor<3x9xf32>, tensor<3x9xi32>) {"" if given else "index_base(%base : index)"} {{
    ^bb0(%new: f32, %best: f32):
      %better = arith.cmpf ogt, %new, %best : f32
      iree_linalg_ext.yield %better : i1
    }} -> tensor<3x9xf32>, tensor<3x9xi32>"""
    best, index = kernel_for(arrays, ["3x9xf32", "3x9xi32"], body)(*arrays, device=where)
    first = values.argmax(1)
    np.testing.assert_array_equal(best, values.max(1))
    wanted = np.take_along_axis(labels, first[:, None], 1)[:, 0] if given else first + 7
    np.testing.assert_array_equal(index, wanted)


@on_both_devices
def test_map_load_pads_what_is_out_of_bounds(rng, where):
    source = rng.random((5, 4), np.float32)
    body = """%one = arith.constant 1 : index
    %pad = arith.constant -2.0 : f32
    %r0 = iree_linalg_ext.map_load %a into %e0 {
    ^bb0(%i: index, %j: index):
      %row = arith.subi %j, %one : index
      iree_linalg_ext.yield %row, %i, %pad : index, index, f32
    } : tensor<5x4xf32> into tensor<4x7xf32> -> tensor<4x7xf32>"""
    found = kernel_for([source], ["4x7xf32"], body)(source, device=where)
    np.testing.assert_array_equal(found, np.pad(source.T, [(0, 0), (1, 1)], constant_values=-2))


@on_both_devices
def test_map_store_keeps_what_it_does_not_write_and_checks_what_it_does(rng, where):
    source, start = rng.random((5, 4), np.float32), rng.random((4, 9), np.float32)
    body = """%rows = tensor.extract %c[] : tensor<i32>
    %limit = arith.index_cast %rows : i32 to index
    %three = arith.constant 3 : index
    %r0 = iree_linalg_ext.map_store %a into %b {
    ^bb0(%i: index, %j: index):
      %column = arith.muli %i, %three : index
      %on = arith.cmpi ult, %i, %limit : index
      iree_linalg_ext.yield %j, %column, %on : index, index, i1
    } : tensor<5x4xf32> into tensor<4x9xf32> -> tensor<4x9xf32>"""
    kernel = kernel_for([source, start, np.array(3, np.int32)], ["4x9xf32"], body)
    wanted = start.copy()
    wanted[:, ::3] = source[:3].T
    np.testing.assert_array_equal(
        kernel(source, start, np.array(3, np.int32), device=where), wanted
    )
    with pytest.raises(hx.Error, match="index 9 is out of bounds for dimension 1, of extent 9"):
        kernel(source, start, np.array(4, np.int32), device=where)


def test_map_store_in_place_is_parallel_and_holds_no_copy():
    bound = "!DISPATCH.tensor<readwrite:tensor<512x512xf32>>"
    whole = kernels.whole("512x512xf32")
    body = f"""%both = SUBSPAN(1) : {bound}
    %old = DISPATCH.tensor.load %both, {whole} : {bound} -> tensor<512x512xf32>
    %on = arith.constant true
    %new = iree_linalg_ext.map_store %a into %old {{
    ^bb0(%i: index, %j: index):
      iree_linalg_ext.yield %j, %i, %on : index, index, i1
    }} : tensor<512x512xf32> into tensor<512x512xf32> -> tensor<512x512xf32>
    DISPATCH.tensor.store %new, %both, {whole} : tensor<512x512xf32> -> {bound}"""
    export = kernels.kernel(kernels.tensor_body(["512x512xf32"], [], body))
    workgroups, scratch_bytes = kernels.launch(export, "cpu")
    assert workgroups > 1
    assert scratch_bytes == 0
