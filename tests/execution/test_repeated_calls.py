"""A repeated call replays a plan in memory that is used again. None of that may show."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

import hal_explore as hx

CHAIN = """func.func @main(%a: tensor<?x64xf32>, %w: tensor<64x64xf32>) -> tensor<?x64xf32> {
  %0 = stablehlo.dot %a, %w : (tensor<?x64xf32>, tensor<64x64xf32>) -> tensor<?x64xf32>
  %1 = stablehlo.dot %0, %w : (tensor<?x64xf32>, tensor<64x64xf32>) -> tensor<?x64xf32>
  return %1 : tensor<?x64xf32>
}"""
PARTLY_WRITTEN = """func.func @main(%a: tensor<100xf32>) -> tensor<300xf32> {
  %e = tensor.empty() : tensor<300xf32>
  %r = tensor.insert_slice %a into %e[50] [100] [1] : tensor<100xf32> into tensor<300xf32>
  return %r : tensor<300xf32>
}
func.func @dirty(%a: tensor<300xf32>) -> tensor<300xf32> {
  %r = arith.addf %a, %a : tensor<300xf32>
  return %r : tensor<300xf32>
}"""
GATHER = """func.func @main(%table: tensor<8xf32>, %at: tensor<4xi32>) -> tensor<4xf32> {
  %e = tensor.empty() : tensor<4xf32>
  %r = linalg.map ins(%at : tensor<4xi32>) outs(%e : tensor<4xf32>) (%n: i32, %unused: f32) {
    %i = arith.index_cast %n : i32 to index
    %x = tensor.extract %table[%i] : tensor<8xf32>
    linalg.yield %x : f32
  }
  return %r : tensor<4xf32>
}"""
sources = cache(hx.iree.sources)
W = np.eye(64, k=1, dtype=np.float32) * 2


def rows(count, start=0):
    return np.arange(start, start + count * 64, dtype=np.float32).reshape(count, 64)


@pytest.mark.parametrize("uploads", [False, True])
def test_a_result_keeps_its_values_however_it_is_held(uploads, device):
    main, place = sources(CHAIN)["main"], device.upload if uploads else np.asarray
    holders = [
        lambda x: x,
        np.asarray,
        lambda x: np.asarray(x)[:],
        lambda x: memoryview(np.asarray(x)),
    ]
    held = [hold(main(place(rows(9, n)), W, device=device)) for n, hold in enumerate(holders * 4)]
    for n, each in enumerate(held):
        np.testing.assert_array_equal(each, rows(9, n) @ W @ W)


def test_shapes_strides_and_alignments_take_turns(device):
    main = sources(CHAIN)["main"]
    skewed = np.arange(1 + 5 * 64, dtype=np.float32)[1:].reshape(5, 64)
    for a in [rows(5), rows(300), skewed, rows(10)[::2], np.asfortranarray(rows(5)), rows(0)] * 2:
        np.testing.assert_array_equal(main(a, W, device=device), a @ W @ W)
    with pytest.raises(hx.Error, match="f64"):
        main(rows(5).astype(float), W, device=device)


@pytest.mark.parametrize("uploads", [False, True])
def test_bytes_that_nothing_writes_are_zero_in_used_memory(uploads, device):
    module, place = sources(PARTLY_WRITTEN), device.upload if uploads else np.asarray
    ones = place(np.ones(100, np.float32))
    for _ in range(3):
        module["dirty"](place(np.full(300, 7, np.float32)), device=device)
        np.testing.assert_array_equal(
            module["main"](ones, device=device), np.pad(np.ones(100), (50, 150))
        )


def test_a_fault_does_not_outlast_its_call(device):
    main, table = sources(GATHER)["main"], np.arange(8, dtype=np.float32)
    for _ in range(2):
        np.testing.assert_array_equal(
            main(table, np.int32([3, 0, 7, 1]), device=device), [3, 0, 7, 1]
        )
        with pytest.raises(hx.Error, match="900"):
            main(table, np.int32([3, 900, 7, 1]), device=device)


def test_threads_may_share_a_function(device):
    main = sources(CHAIN)["main"]

    def is_right(n):
        return np.array_equal(main(rows(200, n), W, device=device), rows(200, n) @ W @ W)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(100)))
