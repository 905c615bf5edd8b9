"""Host functions of HAL ops give NumPy's answers, before and after each pass."""

from functools import cache

import numpy as np
import pytest
import real_iree
from hypothesis import given, settings
from hypothesis import strategies as st

import hal_explore as hx

PIPELINES = [
    "",
    "canonicalize",
    "hal-convert-tensors",
    "hal-to-vm",
    "hal-to-vm{index_bits=64}",
    "hal-convert-tensors,canonicalize,cse,hal-to-vm,canonicalize",
]
each_pipeline = pytest.mark.parametrize("passes", PIPELINES)
OF_2021, OF_TODAY = (
    (real_iree.ROOT / f"tests/data/host_functions.{each}.mlir").read_text()
    for each in ("2021", "3x")
)
GRID = np.arange(12, dtype=np.float32).reshape(3, 4)


@cache
def after(passes, text=OF_2021):
    """The module after the passes, printed and read again."""
    return hx.parse(str(hx.parse(text).apply(passes))) if passes else hx.parse(text)


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except hx.Error:
        return "refused"


@each_pipeline
@settings(max_examples=80)
@given(st.sampled_from(["f32", "i4", "i2", "cf128"]), st.sampled_from([1, 1, 1, 0]), st.data())
def test_sizes_offsets_and_ranges_are_those_of_a_view(passes, name, encoding, data):
    shape = data.draw(st.tuples(st.integers(0, 4), st.integers(0, 4)))
    starts = [data.draw(st.integers(0, extent)) for extent in shape]
    lengths = [data.draw(st.integers(0, n - a + 1)) for a, n in zip(starts, shape, strict=True)]
    view = hx.BufferView.from_buffer(hx.Allocator().allocate(256), shape, name, encoding)
    module, type = after(passes), (*shape, view.element_type.code, encoding)
    assert outcome(module["size"], *type) == (view.byte_length if encoding else "refused")
    assert outcome(module["offset"], *starts, *type) == outcome(view.offset, starts)
    assert outcome(module["range"], *starts, *lengths, *type) == outcome(
        view.range, starts, lengths
    )


@each_pipeline
def test_queries_answer_as_the_view_was_made(passes):
    assert after(passes)["describe"](GRID) == (2, 3, 4, 48, 0x21000020, 1)
    made = after(passes)["make_and_describe"]
    assert made(bytes(100), 1) == (2, 5, 40, 0x03000020, 1, 100)
    assert made(bytes(100), 0) == (2, 5, 100, 0x03000020, 0, 100)


@each_pipeline
def test_tensors_and_constants_become_dense_views(passes):
    same, rows, constant, allocated = after(passes)["tensors"](GRID)
    np.testing.assert_array_equal(same, GRID)
    assert (rows, str(constant), str(allocated)) == (3, "3xi32=1 2 3", "2x2xf32=[7 7][7 7]")
    with pytest.raises(hx.Error, match="dense_row_major"):
        after(passes)["tensors"](hx.BufferView(GRID, encoding="opaque"))


@each_pipeline
def test_packed_slices_overlap_only_if_their_lifetimes_do_not(passes):
    total, *offsets = after(passes)["pack"](100, 30, 50)
    long, early, late = (
        set(range(start, start + size)) for start, size in zip(offsets, (100, 30, 50), strict=True)
    )
    assert not long & (early | late)
    assert early & late
    assert min(offsets) == 1024
    assert max(long | early | late) < 1024 + total
    assert (total, *offsets) == after("")["pack"](100, 30, 50)


@each_pipeline
def test_allocating_mapping_loading_and_storing(passes):
    assert after(passes)["copy_word"](GRID.tobytes(), 8).map().view(np.float32).tolist() == [0, 2]
    with pytest.raises(hx.Error, match="do not fit in a buffer of 48"):
        after(passes)["copy_word"](GRID.tobytes(), 46)


@pytest.mark.parametrize("passes", ["", "canonicalize", "hal-to-vm", "canonicalize,hal-to-vm"])
def test_todays_ops_give_what_iree_gives(passes, capfd):
    module = after(passes, OF_TODAY)
    row, doubled = module["second_row"](GRID)
    expected = real_iree.run(OF_TODAY, "second_row", GRID, flags=real_iree.VMVX)
    assert (np.asarray(row).tolist(), doubled) == (GRID[1].tolist(), 2 * GRID[1, 0])
    assert (np.asarray(row).tolist(), doubled) == (expected[0].tolist(), expected[1])
    assert capfd.readouterr().out == "=== row ===\n4xf32=4 5 6 7\n"
    with pytest.raises(hx.Error, match="the grid is 4x3xf32, not 3x4xf32"):
        module["second_row"](GRID.T)


def test_the_calling_conventions_of_create():
    assert "riiCiD_r" in repr(after("hal-to-vm"))
    assert "rIIiiCID_r" in repr(after("hal-to-vm", OF_TODAY))


def test_todays_imports_are_irees():
    theirs = real_iree.tools.compile_str(OF_TODAY, extra_args=[*real_iree.VMVX, "--compile-to=vm"])
    ours, real = after("hal-to-vm", OF_TODAY).imports, hx.parse(theirs.decode()).imports
    assert len(ours) > 4
    assert ours == {name: real[name] for name in ours}


def test_an_encoding_that_is_not_known_to_be_dense_is_not_expanded():
    text = str(after("canonicalize"))
    assert text.count("hal.allocator.compute_") == 3
    assert "hal.buffer_view.byte_length" in str(after("canonicalize")["make_and_describe"])


@each_pipeline
def test_a_view_that_needs_more_than_its_buffer_is_refused(passes):
    with pytest.raises(hx.Error, match="needs 40 bytes, but its buffer has 39"):
        after(passes)["make_and_describe"](bytes(39), 1)


def test_a_size_past_a_32_bit_index_is_an_error_and_does_not_wrap():
    arguments = 2**20, 2**20, 32, 1
    assert after("hal-to-vm{index_bits=64}")["size"](*arguments) == 2**42
    with pytest.raises(hx.Error, match="overflow"):
        after("hal-to-vm")["size"](*arguments)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [((1, 2), "takes 4 arguments, not 2"), ((1, 2.5, 32, 1), "expected an integer for index")],
)
def test_wrong_arguments_are_named(arguments, reason):
    with pytest.raises(hx.Error, match=reason):
        after("")["size"](*arguments)
