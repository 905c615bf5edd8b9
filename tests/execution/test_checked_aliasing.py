"""Checked runs of bindings that share bytes, and of tensors that are written in parts."""

from pathlib import Path

import kernels
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hal_explore as hx
from hal_explore.runtime.launch import Bound, overlapping_groups

REVERSE = (Path(__file__).parent.parent / "data/reverse_in_place.mlir").read_text()


def reversing(written_at):
    """It reads the first 8 of 16 floats, and writes 8 from a byte offset on."""
    text = REVERSE.replace("{%c32}", "{%c64}").replace("tensor<8xf32>", "tensor<16xf32>")
    text = text.replace("wo %b[%c0", "wo %b[%at").replace(
        "  %c32 =",
        f"  %at = arith.constant {written_at} : index\n%c64 = arith.constant 64 : index\n%c32 =",
    )
    return hx.parse(text)["main"].record(np.arange(16, dtype="f4")).commands[0]


@pytest.mark.parametrize("written_at", [0, 8, 20, 26])
def test_a_race_between_two_bindings_is_found(written_at):
    command = reversing(written_at)
    races = [finding for finding in command.inspect().findings if finding.kind == "race"]
    assert races
    assert {finding.line for finding in races} == {
        REVERSE[: REVERSE.index("memref.store")].count("\n") + 1
    }
    assert np.array_equal(command.inputs[0], np.arange(8))


@pytest.mark.parametrize("written_at", [28, 32])
def test_bindings_that_share_only_what_one_workgroup_touches_do_not_race(written_at):
    # At byte 28, workgroup 0 reads the last input and then writes over it.
    run = reversing(written_at).inspect()
    assert run.findings == []
    assert np.array_equal(run.results, np.arange(8)[::-1])
    assert run.only(3).findings == []


SIDE = 5
SPAN = st.tuples(st.integers(0, SIDE - 1), st.integers(1, SIDE), st.integers(1, 3)).map(
    lambda span: (span[0], min(span[1], (SIDE - 1 - span[0]) // span[2] + 1), span[2])
)
WHOLE = st.just((0, SIDE, 1))


def inserting(inserts, is_dynamic):
    lines = [f"%t0 = tensor.empty() : tensor<{SIDE}x{SIDE}xf32>", "%one = arith.constant 1.0 : f32"]
    lines += [
        "%word = hal.interface.constant.load layout(#layout) ordinal(0) : i32",
        "%zero = arith.index_castui %word : i32 to index",
    ]
    for n, spans in enumerate(inserts):
        offsets, sizes, strides = (list(field) for field in zip(*spans, strict=True))
        if is_dynamic:
            lines += [
                f"%k{n} = arith.constant {offsets[0]} : index",
                f"%at{n} = arith.addi %zero, %k{n} : index",
            ]
            offsets[0] = f"%at{n}"
        part = f"tensor<{sizes[0]}x{sizes[1]}xf32>"
        lines += [
            f"%p{n} = tensor.splat %one : {part}",
            f"%t{n + 1} = tensor.insert_slice %p{n} into %t{n}[{offsets[0]}, {offsets[1]}] {sizes} {strides} : {part} into tensor<{SIDE}x{SIDE}xf32>",
        ]
    return storing("\n".join(lines), f"%t{len(inserts)}")


def storing(body, value):
    tensor = f"tensor<{SIDE}x{SIDE}xf32>"
    subspan = f"!iree_tensor_ext.dispatch.tensor<writeonly:{tensor}>"
    store = f"iree_tensor_ext.dispatch.tensor.store {value}, %out, offsets = [0, 0], sizes = [{SIDE}, {SIDE}], strides = [1, 1] : {tensor} -> {subspan}"
    return hx.parse(f"""#layout = #hal.pipeline.layout<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer>]>
    hal.executable @e {{ hal.executable.variant @v target(<"llvm-cpu", "{kernels.FORMAT}">) {{
      hal.executable.export @k ordinal(0) layout(#layout)
      builtin.module {{ func.func @k() {{
        %out = hal.interface.binding.subspan layout(#layout) binding(0) : {subspan}
        {body}
        {store if value else ""}
        return
      }} }}
    }} }}""")["k"]


@settings(max_examples=40)
@given(st.lists(st.tuples(SPAN, SPAN | WHOLE | WHOLE), min_size=2, max_size=6), st.booleans())
def test_a_gap_between_inserts_is_found_if_numpy_has_one(inserts, is_dynamic):
    is_written = np.zeros((SIDE, SIDE), bool)
    for spans in inserts:
        is_written[tuple(slice(at, at + (n - 1) * step + 1, step) for at, n, step in spans)] = True
    findings = inserting(inserts, is_dynamic).inspect(constants=[0]).findings
    assert [finding.kind for finding in findings] == (
        [] if is_written.all() else ["uninitialized-read"]
    )


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_gap_is_found_where_other_inserts_overlap(is_dynamic):
    rows = [((0, 3, 1), (0, SIDE, 1)), ((1, 2, 1), (0, SIDE, 1)), ((4, 1, 1), (0, SIDE, 1))]
    (finding,) = inserting(rows, is_dynamic).inspect(constants=[0]).findings
    assert (finding.kind, finding.offset) == ("uninitialized-read", 3 * SIDE * 4)
    rows.append(((1, 2, 2), (0, SIDE, 1)))
    assert inserting(rows, is_dynamic).inspect(constants=[0]).findings == []


def test_a_result_that_a_kernel_never_writes_is_a_finding():
    (finding,) = storing("", "").inspect(constants=[0]).findings
    assert (finding.kind, finding.binding, finding.length) == ("unwritten-result", 0, 100)


# Rows 0, 1 and 3 are written, row 1 twice. So there are as many inserted elements as the tensor has.
ROWS_WITH_A_GAP = """%one = arith.constant 1.0 : f32
%e = tensor.empty() : tensor<4x5xf32>
%two = tensor.splat %one : tensor<2x5xf32>
%row = tensor.splat %one : tensor<1x5xf32>
%a = tensor.insert_slice %two into %e[0, 0] [2, 5] [1, 1] : tensor<2x5xf32> into tensor<4x5xf32>
%b = tensor.insert_slice %row into %a[1, 0] [1, 5] [1, 1] : tensor<1x5xf32> into tensor<4x5xf32>
%rows = tensor.insert_slice %row into %b[3, 0] [1, 5] [1, 1] : tensor<1x5xf32> into tensor<4x5xf32>
%c0 = arith.constant 0 : index
%n = arith.constant {} : index
"""
READERS = {
    "extract": """%x = tensor.extract %rows[%n, %c0] : tensor<4x5xf32>
        %r = tensor.splat %x : tensor<5x5xf32>""",
    "reshape": """%flat = tensor.collapse_shape %rows [[0, 1]] : tensor<4x5xf32> into tensor<20xf32>
        %c5 = arith.constant 5 : index
        %at = arith.muli %n, %c5 : index
        %x = tensor.extract %flat[%at] : tensor<20xf32>
        %r = tensor.splat %x : tensor<5x5xf32>""",
    "slice and pad": """%part = tensor.extract_slice %rows[%n, 0] [1, 5] [1, 1] : tensor<4x5xf32> to tensor<1x5xf32>
        %r = tensor.pad %part low[3, 0] high[1, 0] {
          ^bb0(%i: index, %j: index): tensor.yield %one : f32
        } : tensor<1x5xf32> to tensor<5x5xf32>""",
    "insert": """%part = tensor.extract_slice %rows[%n, 0] [1, 2] [1, 1] : tensor<4x5xf32> to tensor<2xf32>
        %once = tensor.insert %one into %part[%c0] : tensor<2xf32>
        %twice = tensor.insert %one into %once[%c0] : tensor<2xf32>
        %ones = tensor.splat %one : tensor<5x5xf32>
        %r = tensor.insert_slice %twice into %ones[2, 2] [1, 2] [1, 1] : tensor<2xf32> into tensor<5x5xf32>""",
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("row", [1, 2, 3])
def test_a_gap_is_followed_through_other_ops(reader, row):
    run = storing(ROWS_WITH_A_GAP.format(row) + READERS[reader], "%r").inspect(constants=[0])
    assert [finding.kind for finding in run.findings] == (
        ["uninitialized-read"] if row == 2 else []
    )


def test_uploaded_buffers_overlap_only_themselves():
    first, second = (hx.device("vulkan").upload("16xi32=0").buffer.memory for _ in range(2))
    bound = [Bound(memory) for memory in (first[:32], second, first[16:48], first[48:])]
    assert sorted(overlapping_groups(bound)) == [[0, 2], [1], [3]]
