"""The ops of the phases before `stream`: read as IREE reads them, and run on tensors as values."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import real_iree

import hal_explore as hx
from hal_explore.dialects.opaque import is_opaque

TEXT = (Path(__file__).parent.parent / "data" / "every_flow_op.mlir").read_text()


@pytest.fixture(params=["custom", "generic"])
def module(request):
    flags = ["print_generic_op_form"] if request.param == "generic" else []
    return hx.parse(real_iree.canonical(TEXT, *flags))


@pytest.fixture(params=["cpu", "vulkan"])
def on(request):
    return {"device": request.param}


def lists(views):
    return [np.asarray(view).tolist() for view in views]


def test_every_op_is_defined_and_prints_back(module):
    assert not [op.name for op in module.op.walk() if is_opaque(op)]
    assert real_iree.canonical(str(module)) == real_iree.canonical(TEXT) is not None


def test_an_update_in_place_leaves_values_that_are_still_used(module, on):
    x = np.float32([1, 2, 3])
    once, twice, same = lists(module["scale_twice"](x, 0.5, -(2**33), **on))
    assert once == (x * 0.5 - 2**33).tolist()
    assert twice == (np.float32(once) * 0.5 - 2**33).tolist()
    assert same == x.tolist() == [1, 2, 3]


def test_a_stream_kernel_that_is_already_distributed(module, on):
    assert np.asarray(module["number"](constants=[10], **on)).tolist() == [10, 14, 18]


def test_moves(module, on):
    x = np.arange(6, dtype=np.int32).reshape(3, 2)
    stored, bits, last, wide = module["moves"](x, 2, **on)
    assert lists([stored, wide]) == [[[4, 5], [7, 7], [7, 20]], [2**40] * 2]
    assert (np.asarray(bits).dtype, bytes(bits), last) == (np.float32, x.tobytes(), 5)


def test_a_slice_out_of_bounds_names_its_line():
    with pytest.raises(hx.Error, match=r"(?s)index 3 is out of bounds.*flow\.tensor\.slice %x"):
        hx.parse(TEXT)["moves"]("3x2xi32=0", 3)


def test_moves_within_a_byte(on):
    shifted, fourth = hx.parse(TEXT)["nibbles"](np.array([1, 2, 3, -4, 5], ml_dtypes.int4), **on)
    assert (np.asarray(shifted).tolist(), fourth) == ([2, 3, -4, -4, 5], -4)


def test_regions_and_a_global(module, on):
    results = [module["accumulate"](np.float32([2, 3, 4]), **on) for _ in range(2)]
    assert lists(results) == [[4, 9], [8, 18]]


def test_a_trace(module, capfd):
    module["traced"]()
    assert capfd.readouterr().out == "=== both ===\n2xi32=1 2\n2xi32=1 2\n"


def test_an_import_keeps_its_values_when_its_memory_becomes_an_output(module, on):
    x = np.float32([1, 2, 3])
    doubled = module["negate_in_place"](x, bytes(64), **on)
    assert lists([x, doubled]) == [[-1, -2, -3], [2, 4, 6]]


def test_an_import_checks_its_type():
    with pytest.raises(hx.Error, match="x is 3xi32, not 3xf32"):
        hx.parse(TEXT)["negate_in_place"](np.int32([1, 2, 3]), bytes(64))


def test_a_missing_extent_is_an_error():
    text = TEXT.replace("clone %x : tensor<?xf32>{%n}", "clone %x : tensor<?xf32>")
    with pytest.raises(hx.Error, match="has 1 dynamic dimensions but gives 0"):
        hx.parse(text)
