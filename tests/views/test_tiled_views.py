"""Views and pictures of tiled tensors."""

import re

import kernels
import numpy as np
import pytest

import hal_explore as hx

INFO = "innerDimsPos = [0, 1], innerTileSizes = [2, 2], outerDimsPerm = [0, 1]"
RESOLVER = f"#iree_cpu.cpu_encoding_resolver<configuration = {{encoding_info = {{{INFO}}}}}>"
TILED = f"tensor<3x3xi8, #iree_encoding.layout<[{RESOLVER}]>>"
WHOLE = kernels.whole("3x3xi8")
ENCODE = f"""%in = SUBSPAN(0) : !DISPATCH.tensor<readonly:tensor<3x3xi8>>
%out = SUBSPAN(1) : !DISPATCH.tensor<writeonly:{TILED}>
%a = DISPATCH.tensor.load %in, {WHOLE} : !DISPATCH.tensor<readonly:tensor<3x3xi8>> -> tensor<3x3xi8>
%b = iree_encoding.set_encoding %a : tensor<3x3xi8> -> {TILED}
DISPATCH.tensor.store %b, %out, {WHOLE} : {TILED} -> !DISPATCH.tensor<writeonly:{TILED}>"""
STORED = [1, 2, 4, 5, 3, 0, 6, 0, 7, 8, 0, 0, 9, 0, 0, 0]


@pytest.fixture(scope="module")
def view():
    return kernels.kernel(ENCODE)("3x3xi8=1 2 3 4 5 6 7 8 9")


def boxes(html):
    """The text of each box under "Bytes"."""
    return re.findall(r"padding:0 3px;margin-right:1px;[^>]*>([^<]*)<", html)


def test_a_tiled_view_has_logical_elements_and_stored_bytes(view, tmp_path):
    assert str(view) == "3x3xi8=[1 2 3][4 5 6][7 8 9]"
    assert repr(view) == "3x3xi8=[1 2 3][4 5 6][7 8 9] in tiles of 2x2"
    assert list(bytes(view)) == STORED
    assert np.array_equal(view.storage, np.reshape(STORED, (2, 2, 2, 2)))
    assert bytes(hx.BufferView(view)) == bytes(view)
    view.save(tmp_path / "x.npy")
    assert np.load(tmp_path / "x.npy").ravel().tolist() == list(range(1, 10))


def test_offsets_and_ranges_follow_the_tiles(view):
    for index in np.ndindex(3, 3):
        assert view.offset(index) == STORED.index(3 * index[0] + index[1] + 1)
    assert view.range((0, 0), (2, 2)) == (0, 4)
    assert view.range((2, 0), (1, 2)) == (8, 2)
    with pytest.raises(hx.Error, match="3 elements are spread over 5"):
        view.range((0, 0), (1, 3))


def test_what_needs_row_major_order_is_refused(view):
    with pytest.raises(hx.Error, match="in tiles of 2x2 has no other shape"):
        view.reshape(9)
    with pytest.raises(hx.Error, match="in tiles of 2x2 has no subviews"):
        view.subview((0, 0), (2, 2))
    with pytest.raises(ValueError, match="needs a copy"):
        np.asarray(view, copy=False)


def test_the_picture_of_a_value_has_its_bytes_in_order_with_their_padding(view):
    html = view._repr_html_()
    assert boxes(html) == [f"{byte:02x}" for byte in STORED]
    assert "2x2x2x2xi8, with 7 elements of padding" in html


def test_the_picture_of_a_subspan_says_which_element_is_where():
    subspans = kernels.kernel(ENCODE).subspans
    assert "writeonly 3x3xi8, bytes 0 to 16, in tiles of 2x2" in repr(subspans)
    wanted = ["{},{}".format(*divmod(value - 1, 3)) if value else "·" for value in STORED]
    assert boxes(subspans._repr_html_()) == wanted
