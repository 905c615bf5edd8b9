import re

import numpy as np
import pytest
import real_iree
from kernels import executable
from xdsl.dialects import memref
from xdsl.dialects.builtin import StringAttr

import hal_explore as hx
from hal_explore.dialects.ranges import Ranges

SPARSE = """
%c = CONSTANT(2) : i32
%n = arith.index_cast %c : i32 to index
%c96 = arith.constant 96 : index
%a = SUBSPAN(0, 7) offset(%c96) : memref<4x5xf32>
%b = SUBSPAN(2, 1) : memref<8xi8>
%d = SUBSPAN(2, 4) offset(%n) : memref<3x?xi16>{%c96}
%e = SUBSPAN(0, 3) offset(%c96) : memref<7xi4>
%x = hal.interface.workgroup.id[0] : index
%y = hal.interface.workgroup.size[1] : index
%z = hal.interface.workgroup.count[2] : index
%f = CONSTANT(0) : f32
"my.use"(%a, %b, %d, %e, %x, %y, %z, %f) : (memref<4x5xf32>, memref<8xi8>, memref<3x?xi16>, memref<7xi4>, index, index, index, f32) -> ()
"""


def module(spelling, body=SPARSE, **options):
    return hx.parse(executable(body, spelling=spelling, **options))


def test_attaching_layouts_gives_the_spelling_of_2024_08():
    before = module("2024-07")
    assert str(before.apply("hal-attach-layouts")) == str(module("2024-08"))
    assert "type(storage_buffer)" in str(before)


@pytest.mark.parametrize("spelling", ["2024-07", "2024-08"])
def test_flattening_numbers_bindings_in_order_of_set_and_ordinal(spelling):
    before = module(spelling)
    assert [
        before["kernel"].layout.flat_index(*slot) for slot in [(0, 3), (0, 7), (2, 1), (2, 4)]
    ] == [0, 1, 2, 3]
    after = before.apply("hal-flatten-sets")
    assert [(each.set, each.binding) for each in after["kernel"].subspans] == [
        (0, 1),
        (0, 2),
        (0, 3),
        (0, 0),
    ]
    assert after["kernel"].layout.constants == 3
    assert real_iree.canonical(re.sub(r'"my.use".*', "", str(after)))


@pytest.mark.parametrize("spelling", ["2024-07", "2024-08"])
def test_the_entry_point(spelling):
    converted = module(spelling).apply("hal-to-vmvx")
    assert "hal.interface" not in str(converted)
    assert str(hx.parse(str(converted))) == str(converted)
    ops = list(converted.op.walk())
    function = next(op for op in ops if op.name == "func.func")
    assert list(map(str, function.function_type.inputs)) == [
        "memref<?xi8>",
        "memref<?xi32>",
        "!util.list<memref<?xi8>>",
        *["index"] * 9,
    ]
    ranges = Ranges()
    assert [ranges.exact(op.index) for op in ops if op.name == "util.list.get"] == [1, 2, 3, 0]
    subviews = [op for op in ops if isinstance(op, memref.SubviewOp)]
    assert [op.static_sizes.get_values()[0] for op in subviews] == [4 * 5 * 4, 3 * 96 * 2, 4]
    assert subviews[0].static_offsets.get_values() == (96,)
    loads = [op for op in ops if op.name == "memref.load"]
    assert [(op.memref.index, ranges.exact(op.indices[0])) for op in loads] == [(1, 2), (1, 0)]
    use = next(op for op in ops if op.name == "builtin.unregistered")
    assert [each.index for each in use.operands[4:7]] == [3, 7, 11]
    assert ranges.exact(use.operands[2].owner.sizes[0]) == 96


def test_the_entry_point_of_a_dynamic_tensor_kernel_counts_all_its_bytes():
    body = """%c = CONSTANT(0) : index
    %t = SUBSPAN(0) offset(%c) : !DISPATCH.tensor<readonly:tensor<?x3xf64>>{%c}
    "my.use"(%t) : (!DISPATCH.tensor<readonly:tensor<?x3xf64>>) -> ()"""
    subview = next(
        op
        for op in module("3.x", body).apply("hal-to-vmvx").op.walk()
        if isinstance(op, memref.SubviewOp)
    )
    assert (
        Ranges(lambda value: 5 if value.owner.name == "memref.load" else None).exact(
            subview.sizes[0]
        )
        == 5 * 3 * 8
    )


def test_a_helper_that_uses_the_interface_takes_its_callers_layout(device):
    helper = """func.func private @put(%v: i32) {
      %m = SUBSPAN(1, 2) : memref<i32>
      memref.store %v, %m[] : memref<i32>
      return
    }"""
    before = module("2024-07", "%v = CONSTANT(0) : i32\ncall @put(%v) : (i32) -> ()", extra=helper)
    assert "hal.interface" not in str(before.apply("hal-to-vmvx"))
    assert np.asarray(before["kernel"](constants=[-7], device=device)) == -7


def test_affine_mod_is_never_negative():
    text = """func.func @f() -> index {
      %x = arith.constant -7 : index
      %r = affine.apply affine_map<(d0) -> (d0 mod 3 * 100 + d0 floordiv 2 * 10 + d0 ceildiv 2)>(%x)
      return %r : index
    }"""
    lowered = hx.parse(text).apply("lower-affine")
    assert "affine." not in str(lowered)
    assert (
        Ranges().exact(lowered.op.body.block.first_op.body.block.last_op.operands[0])
        == 2 * 100 - 4 * 10 - 3
    )


def test_a_module_never_changes():
    before = module("2024-07")
    text = str(before)
    before.apply("hal-flatten-sets, cse, canonicalize")
    changed = before.op
    changed.body.block.first_op.sym_name = StringAttr("renamed")
    assert "@renamed" in str(changed)
    assert "@renamed" not in str(before.op)
    assert str(before) == str(before.apply("")) == text


def test_an_unknown_pass_gets_a_suggestion():
    with pytest.raises(hx.Error, match="did you mean 'hal-to-vmvx'"):
        module("2024-07").apply("hal-to-vmx")


@pytest.mark.parametrize("passes", ["hal-attach-layouts", "hal-flatten-sets,hal-to-vmvx"])
def test_xdsl_opt_has_our_dialects_and_passes(passes):
    text = executable(SPARSE, spelling="2024-07")
    result = real_iree.tool("xdsl-opt", "--allow-unregistered-dialect", "-p", passes, text=text)
    assert result.returncode == 0, result.stderr
    assert str(hx.parse(result.stdout)).split("module", 1)[1] == str(
        hx.parse(text).apply(passes)
    ).split("module", 1)[1].replace("#layout", "#pipeline_layout")
