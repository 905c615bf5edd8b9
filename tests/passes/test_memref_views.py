"""Subviews, reshapes and casts of memrefs reach the elements that NumPy's views do."""

import numpy as np
import pytest
from kernels import kernel

import hal_explore as hx

X = np.arange(24, dtype=np.float32).reshape(4, 6)


def copying(views, type, shape):
    return kernel(f"""%x = SUBSPAN(0) : memref<4x6xf32>
        %out = SUBSPAN(1) : memref<{shape}xf32>
        {views}
        memref.copy %view, %out : {type} to memref<{shape}xf32>""")


def test_a_strided_subview_is_expanded(device):
    half, type = (
        "memref<2x6xf32, strided<[12, 1], offset: 6>>",
        "memref<2x2x3xf32, strided<[12, 3, 1], offset: 6>>",
    )
    views = f"""%odd = memref.subview %x[1, 0] [2, 6] [2, 1] : memref<4x6xf32> to {half}
        %view = memref.expand_shape %odd [[0], [1, 2]] output_shape [2, 2, 3] : {half} into {type}"""
    assert np.array_equal(copying(views, type, "2x2x3")(X, device=device), X[1::2].reshape(2, 2, 3))


def test_contiguous_rows_are_collapsed_and_cast(device):
    rows, flat = (
        "memref<2x6xf32, strided<[6, 1], offset: 6>>",
        "memref<12xf32, strided<[1], offset: 6>>",
    )
    type = "memref<12xf32, strided<[?], offset: ?>>"
    views = f"""%rows = memref.subview %x[1, 0] [2, 6] [1, 1] : memref<4x6xf32> to {rows}
        %flat = memref.collapse_shape %rows [[0, 1]] : {rows} into {flat}
        %view = memref.cast %flat : {flat} to {type}"""
    assert np.array_equal(copying(views, type, "12")(X, device=device), X[1:3].ravel())


def test_rows_with_gaps_cannot_be_collapsed():
    rows, type = "memref<4x3xf32, strided<[6, 1]>>", "memref<12xf32, strided<[1]>>"
    views = f"""%rows = memref.subview %x[0, 0] [4, 3] [1, 1] : memref<4x6xf32> to {rows}
        %view = memref.collapse_shape %rows [[0, 1]] : {rows} into {type}"""
    with pytest.raises(hx.Error, match="not contiguous"):
        copying(views, type, "12")(X)


def test_dimensions_of_one_are_collapsed_whatever_their_strides():
    one, type = (
        "memref<1x1xf32, strided<[6, 1], offset: 8>>",
        "memref<1xf32, strided<[6], offset: 8>>",
    )
    views = f"""%one = memref.subview %x[1, 2] [1, 1] [1, 1] : memref<4x6xf32> to {one}
        %view = memref.collapse_shape %one [[0, 1]] : {one} into {type}"""
    assert np.array_equal(copying(views, type, "1")(X), [8])
