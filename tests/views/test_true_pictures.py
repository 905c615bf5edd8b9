"""Pictures say what the IR says, and say so where it leaves something unknown."""

import re

import numpy as np
import pytest
import real_iree
from kernels import kernel

import hal_explore as hx

DOUBLE = """func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = arith.addf %x, %x : tensor<?xf32>
  return %0 : tensor<?xf32>
}"""
VULKAN = ["--iree-hal-target-device=vulkan"]


def lowered(flags):
    done = real_iree.tool(
        "iree-compile", "-", *flags, "--compile-to=executable-targets", text=DOUBLE
    )
    return done.stdout


def meanings(export):
    return re.findall(r"constant \d+: (.*)", repr(export.layout))


@pytest.mark.parametrize(
    ("flags", "function", "expected"),
    [
        # The default Vulkan target has no Int64, so its shader drops the extent's high word.
        (VULKAN, "spirv.func", ["loaded by the shader", "unused"]),
        (real_iree.CPU, "llvm.func", ["use unknown"] * 2),
        (real_iree.VMVX, "vm.func", ["use unknown"] * 2),
    ],
)
def test_a_lowered_export_has_its_function(flags, function, expected):
    module = hx.parse(lowered(flags))
    (export,) = module.exports.values()
    assert meanings(export) == expected
    assert re.search(rf"^{function} .*@{export.name}", str(export), re.MULTILINE)
    assert f"lowered to {function}" in repr(module)
    for shown in (module, export, export.layout, export.subspans):
        assert not re.search("no function|no subspan", repr(shown) + shown._repr_html_())


def test_a_constant_that_a_shader_picks_as_it_runs_may_be_any():
    text, count = re.subn(
        r"( +)(%\w+ = spirv.AccessChain %__push\w+\[(%\w+), )%\w+",
        r"\1%any = spirv.IAdd \3, \3 : i32\n\1\2%any",
        lowered(VULKAN),
    )
    assert count == 1
    (export,) = hx.parse(text).exports.values()
    assert meanings(export) == ["use unknown"] * 2


def test_an_entry_point_is_not_said_to_ignore_its_constants():
    (export,) = hx.iree.sources(DOUBLE).lower("cpu")["hal-to-vmvx"].module.exports.values()
    assert meanings(export) == ["use unknown"] * 2
    assert "() -> ()" not in repr(export)


def test_bytes_that_hold_another_kernels_tensor_are_not_called_padding():
    subspans = list(hx.example("mlp").exports.values())[2].subspans
    assert "not used here: bytes 0 to 768" in repr(subspans)
    assert "padding 768" not in subspans._repr_html_()


@pytest.mark.parametrize(
    ("shape", "strides", "offset"),
    [((4, 3), (8, 1), 0), ((4, 3), (1, 4), 16), ((5,), (3,), 2), ((2, 6), (0, 1), 7)],
)
@pytest.mark.parametrize("is_repeated", [True, False])
def test_a_strided_subspan_has_the_bounds_that_numpy_gives(shape, strides, offset, is_repeated):
    memory = np.zeros(100, np.float32)
    view = np.ndarray(shape, np.float32, memory, 4 * offset, [4 * step for step in strides])
    expected = [bound - memory.ctypes.data for bound in np.lib.array_utils.byte_bounds(view)]
    type = f"memref<{'x'.join(map(str, shape))}xf32, strided<{list(strides)}, offset: {offset}>>"
    export = kernel(
        f"%at = arith.constant {4 * offset if is_repeated else 0} : index\n"
        f"%a = SUBSPAN(0) offset(%at) : {type}"
    )
    assert [export.subspans[0].offset, export.subspans[0].end] == expected
    with pytest.raises(hx.Error, match=r"not dense row-major|type puts it at byte"):
        export(view)


def test_a_subspan_with_two_different_offsets_does_not_run():
    export = kernel("%a = SUBSPAN(0) : memref<4xf32, strided<[1], offset: 4>>")
    with pytest.raises(hx.Error, match="type puts it at byte 16"):
        export.dispatch({(0, 0): np.zeros(8, np.float32)})


def test_interleaved_subspans_are_not_said_to_overlap():
    export = kernel("""%four = arith.constant 4 : index
        %even = SUBSPAN(0) : memref<4xf32, strided<[2]>>
        %odd = SUBSPAN(0) offset(%four) : memref<4xf32, strided<[2], offset: 1>>""")
    assert re.findall(r"    (.*overlap)", repr(export.subspans)) == ["may overlap"]


@pytest.mark.parametrize(
    ("memref", "expected"),
    [
        ("10xi8", [*map(str, range(10))]),
        ("3xf16", ["0", "1", "2"]),
        ("11xi4", ["0…7", "8…10"]),
        ("9xi4", ["0…7", "8"]),
        ("3xi8, strided<[1], offset: 2>", ["2", "3", "4"]),
    ],
)
def test_a_spirv_type_draws_only_the_elements_that_there_are(memref, expected):
    html = hx.spirv_type(f"memref<{memref}>")._repr_html_()
    assert re.findall(r">([\d…]+)</span>", html) == expected
