"""Subspans' sliders and rulers, and the places of packed elements."""

import gc
import re
import weakref

import pytest
from kernels import kernel

import hal_explore as hx
from hal_explore.analysis.program.dispatch_sites import dispatch_sites

MOVED = """%word = CONSTANT(0) : i32
%index = arith.index_castui %word : i32 to index
%offset = util.assume.int %index[<umin = 0, umax = 0>, <umin = 393216, umax = 393216>] : index
%out = SUBSPAN(0) offset(%offset) : memref<4xf32, strided<[1], offset: ?>>"""


def text_of(widget):
    return re.sub("<[^>]*>", "", widget.panel.html)


def test_a_slider_reaches_the_offsets_that_the_ir_names():
    slider, box = (widget := kernel(MOVED).subspans.explore()).controls
    slider.value = 393_216
    assert box.value == 393_216
    assert "bytes 393,216 to 393,232" in text_of(widget)


def test_a_typed_value_is_kept_or_refused_in_words():
    slider, box = (widget := kernel(MOVED).subspans.explore()).controls
    box.value = 50_000_002
    assert slider.value == 50_000_002
    assert "bytes 50,000,002 to 50,000,018, not aligned" in text_of(widget)
    box.value = -4
    assert "-4 does not fit constant 0" in text_of(widget)
    assert box.value == -4


def test_bindings_of_one_buffer_share_a_ruler():
    second = hx.example("mlp")["classify_dispatch_1_matmul_8x10x24_f32"]
    assert repr(second.subspans).splitlines()[1:] == [
        "  binding 0 and binding 2, in one buffer",
        "    binding 0: readonly 8x24xf32, bytes 0 to 768",
        "    binding 2: writeonly 8x10xf32, bytes 768 to 1,088",
        "  binding 1",
        "    readonly 24x10xf32, bytes 0 to 960",
    ]
    assert second.subspans._repr_html_().count("a tick is") == 2


def test_a_binding_that_starts_later_in_the_buffer_moves_along_the_ruler():
    text = str(hx.example("mlp")).replace("ro %arg9[%c0 for", "ro %arg9[%c96 for", 1)
    subspans = hx.parse(text)["classify_dispatch_1_matmul_8x10x24_f32"].subspans
    assert "binding 0 starts at byte 96" in repr(subspans)
    assert "overlap: bytes 768 to 864" in repr(subspans)


def test_dispatches_that_bind_differently_are_chosen_one_at_a_time():
    (export,) = hx.example("chain").exports.values()
    assert "in one buffer" not in repr(export.subspans)
    widget = export.subspans.explore()
    chosen = widget.controls[-1]
    sharing = []
    for chosen.index in range(1, 5):
        sharing.append("in one buffer" in text_of(widget))
    assert sharing == [False, True, True, False]


def test_what_is_known_of_dispatches_does_not_keep_a_module_alive():
    (export,) = hx.example("chain").exports.values()
    copy = export.facts.op.get_toplevel_object().clone()
    assert dispatch_sites(copy)
    root = weakref.ref(copy)
    del copy
    gc.collect()
    assert root() is None


@pytest.mark.parametrize(
    ("view", "corners", "place"),
    [
        ("2x4xi4=1", ["1,3", "1,3"], "[1, 3]: byte 3, bits 4 to 7"),
        ("2x4xi4=1", ["0,1", "0,2"], "2 elements from [0, 1]: byte 0, bit 4 to byte 1, bit 3"),
        ("2x4xi4=1", ["1,0", "1,1"], "= (2, 1): bytes 2 to 3"),
        ("3xi2=1", ["2", "2"], "[2]: byte 0, bits 4 to 5"),
    ],
)
def test_packed_elements_give_their_bits(view, corners, place):
    widget = hx.BufferView.parse(view).explore()
    widget.panel.dragged = corners
    assert place in text_of(widget)
    assert "byte boundary" not in text_of(widget)
