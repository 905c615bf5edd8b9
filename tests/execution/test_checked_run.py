"""`export.inspect`, on planted faults and against index sets that NumPy works out."""

import numpy as np
import pytest
import real_iree
from kernels import executable, generic, kernel, line_of, tensor_body

import hal_explore as hx

COUNT = "%x = arith.constant 4 : index\n%one = arith.constant 1 : index\nhal.return %x, %one, %one : index, index, index"
X = np.arange(16, dtype=np.float32)


def tiles(read="%at", written="%at", offset=0, before="", last="%v"):
    """Four workgroups, each of which copies four elements."""
    return executable(
        f"""%c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c4 = arith.constant 4 : index
        %offset = arith.constant {offset} : index
        %in = SUBSPAN(0) offset(%offset) : memref<16xf32>
        %out = SUBSPAN(1) : memref<16xf32>
        %id = hal.interface.workgroup.id[0] : index
        %first = arith.muli %id, %c4 : index
        scf.for %i = %c0 to %c4 step %c1 {{
          %at = arith.addi %first, %i : index
          %next = arith.addi %at, %c1 : index
          %back = arith.subi %offset, %at : index
          %v = memref.load %in[{read}] : memref<16xf32>
          {before}
          memref.store {last}, %out[{written}] : memref<16xf32>
        }}""",
        count=COUNT,
    )


def inspect(text, *inputs):
    return hx.parse(text)["kernel"].inspect(*inputs)


def test_who_touched_each_byte():
    run = inspect(tiles(), X)
    assert run.findings == []
    np.testing.assert_array_equal(run.results, X)
    np.testing.assert_array_equal(run.readers(0), np.arange(64) // 16)
    np.testing.assert_array_equal(run.writers(1), np.arange(64) // 16)
    assert set(run.writers(0)) == {run.NOBODY}
    assert (
        inspect(tiles(read="%i"), X).readers(0).tolist() == [run.SEVERAL] * 16 + [run.NOBODY] * 48
    )
    np.testing.assert_array_equal(run.only(2).writers(1), np.where(np.arange(64) // 16 == 2, 2, -1))


WRAPPED = "%c16 = arith.constant 16 : index\n%j = arith.remui %next, %c16 : index\n"
LOCAL = "%local = memref.alloca() : memref<4xf32>\nmemref.store %v, %local[%c0] : memref<4xf32>\n"
READ_ONLY = (
    "#hal.pipeline.binding<storage_buffer>]",
    "#hal.pipeline.binding<storage_buffer, ReadOnly>]",
)
FAULTS = {
    "a read past the end": (tiles(read="%next"), "out-of-bounds", "%v = memref.load", (3, 0, 64)),
    "a write before the start": (
        tiles(written="%back"),
        "out-of-bounds",
        "memref.store",
        (0, 1, -4),
    ),
    "an odd offset": (tiles(offset=6), "misaligned", "%in =", (0, 0, 6)),
    "a read-only binding": (
        tiles().replace(*READ_ONLY),
        "read-only-write",
        "memref.store",
        (0, 1, 0),
    ),
    "two writers": (tiles(written="%i"), "race", "memref.store", (1, 1, 0)),
    "a write after a read": (
        tiles(before=WRAPPED + "%w = memref.load %out[%j] : memref<16xf32>", last="%w"),
        "race",
        "memref.store",
        (1, 1, 16),
    ),
    "a read after a write": (
        tiles(before="%w = memref.load %out[%i] : memref<16xf32>", last="%w"),
        "race",
        "memref.store",
        (1, 1, 0),
    ),
    "local memory": (
        tiles(before=LOCAL + "%w = memref.load %local[%i] : memref<4xf32>", last="%w"),
        "uninitialized-read",
        "%w =",
        (0, None, 4),
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found_with_its_line_workgroup_and_bytes(name):
    text, kind, needle, (workgroup, binding, offset) = FAULTS[name]
    run = inspect(text, *[X] * sum(each.reads for each in hx.parse(text)["kernel"].subspans))
    assert {(each.kind, each.line) for each in run.findings} == {(kind, line_of(text, needle))}
    first = run.findings[0]
    assert (first.workgroup, first.binding, first.offset) == ((workgroup, 0, 0), binding, offset)
    assert kind in repr(run)
    assert kind in run._repr_html_()


def test_a_run_goes_on_after_a_fault():
    text = tiles(read="%next", written="%next")
    run = inspect(text, X)
    assert [each.line for each in run.findings] == [
        line_of(text, "%v ="),
        line_of(text, "memref.store"),
    ]
    np.testing.assert_array_equal(run.results, X)
    with pytest.raises(hx.Error, match="out of bounds"):
        hx.parse(text)["kernel"](X)


def sliced(step, size):
    whole = "!DISPATCH.tensor<writeonly:tensor<4x100xf32>>"
    return executable(
        f"""%out = SUBSPAN(0) : {whole}
        %id = hal.interface.workgroup.id[0] : index
        %at = affine.apply affine_map<()[s] -> (s * {step})>()[%id]
        %ones = arith.constant dense<1.0> : tensor<4x{size}xf32>
        DISPATCH.tensor.store %ones, %out, offsets = [0, %at], sizes = [4, {size}], strides = [1, 1] : tensor<4x{size}xf32> -> {whole}""",
        count=COUNT,
    )


@pytest.mark.parametrize(
    ("step", "size", "found"),
    [
        (25, 25, []),
        (20, 21, [("race", (1, 0, 0), 80)]),
        (27, 27, [("out-of-bounds", (3, 0, 0), 324)]),
    ],
)
def test_tiles_of_a_tensor(step, size, found):
    run = inspect(text := sliced(step, size))
    assert [(each.kind, each.workgroup, each.offset) for each in run.findings] == found
    assert {each.line for each in run.findings} <= {line_of(text, "tensor.store")}
    columns = run.writers(0).reshape(4, 100, 4)[2, :, 0]
    users = [[k for k in range(4) if k * step <= j < k * step + size <= 100] for j in range(100)]
    assert columns.tolist() == [
        run.SEVERAL if each[1:] else [*each, run.NOBODY][0] for each in users
    ]


MATMUL = "%r0 = linalg.matmul ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs({} : tensor<4x4xf32>) -> tensor<4x4xf32>"
HALF = """%top = tensor.extract_slice %a[0, 0] [2, 4] [1, 1] : tensor<4x4xf32> to tensor<2x4xf32>
%half = tensor.insert_slice %top into %e0[0, 0] [2, 4] [1, 1] : tensor<2x4xf32> into tensor<4x4xf32>
%full = tensor.insert_slice %top into %half[2, 0] [2, 4] [1, 1] : tensor<2x4xf32> into tensor<4x4xf32>
"""


@pytest.mark.parametrize(("start", "length"), [("%e0", 64), ("%half", 32), ("%full", None)])
def test_a_sum_into_an_empty_tensor(start, length):
    text = executable(tensor_body(["4x4xf32"], ["4x4xf32"], HALF + MATMUL.format(start)))
    found = [
        (each.kind, each.line, each.length) for each in inspect(text, X.reshape(4, 4)).findings
    ]
    assert found == [("uninitialized-read", line_of(text, "linalg.matmul"), length)] * bool(length)


def test_a_gather_past_the_end():
    body = "%j = arith.index_cast %x0 : i32 to index\n%v = tensor.extract %b[%j] : tensor<16xf32>\nlinalg.yield %v : f32"
    op = generic([("%a", "3xi32"), ("%e0", "3xf32")], ["i", "i"], "i", body)
    run = kernel(tensor_body(["3xi32", "16xf32"], ["3xf32"], op)).inspect("3xi32=5 99 7", X)
    assert [(each.kind, each.binding, each.offset) for each in run.findings] == [
        ("out-of-bounds", 1, 396)
    ]
    assert str(run.results) == "3xf32=5 0 7"


@pytest.mark.parametrize("name", ["mlp_128", "conv_58x58x64", "transformer_block_128x256"])
def test_irees_kernels_have_no_findings_and_the_same_results(name, rng):
    main = hx.parse(real_iree.sources(real_iree.program(name)))["main"]
    shapes = [hx.BufferView.parse(each).shape for each in real_iree.argument_types(name)]
    for command in main.record(*(rng.random(each, np.float32) / 9 for each in shapes)).commands:
        run = command.inspect()
        assert run.findings == []
        results = run.results if isinstance(run.results, tuple) else [run.results]
        for ours, plain in zip(results, command.outputs, strict=True):
            np.testing.assert_array_equal(ours, plain)


@pytest.mark.parametrize("far", [[1 << 40, 1], [1, 1 << 40], [-1, -(1 << 40)]])
def test_a_gather_with_any_index_outside(far):
    gather = "%r0 = tensor.gather %a[%b] gather_dims([0, 1]) : (tensor<4x4xf32>, tensor<1x2xi64>) -> tensor<1xf32>"
    run = kernel(tensor_body(["4x4xf32", "1x2xi64"], ["1xf32"], gather)).inspect(
        X.reshape(4, 4), np.int64([far])
    )
    assert [each.kind for each in run.findings] == ["out-of-bounds"]


def test_a_load_that_nothing_uses_does_not_blame_the_next_store():
    text = executable("""%in = SUBSPAN(0) : memref<16xf32>
        %out = SUBSPAN(1) : memref<1xf32>
        %at = CONSTANT(0) : index
        %c0 = arith.constant 0 : index
        %v = memref.load %in[%c0] : memref<16xf32>
        %unused = memref.load %in[%at] : memref<16xf32>
        memref.store %v, %out[%c0] : memref<1xf32>""")
    run = hx.parse(text)["kernel"].inspect(X + 5, constants=[99])
    assert [(each.line, each.binding) for each in run.findings] == [
        (line_of(text, "%unused"), None)
    ]
    assert np.asarray(run.results).tolist() == [5]


def test_one_workgroup_runs_on_the_inputs_as_they_were():
    run = hx.parse(tiles())["kernel"].inspect(changing := X.copy())
    changing[:] = -1
    np.testing.assert_array_equal(np.asarray(run.only(1).results)[4:8], X[4:8])


def test_the_map_of_a_large_tensor_shows_a_race_on_one_element():
    export = kernel(
        """%out = SUBSPAN(0) : memref<1000x1000xf32>
        %at = arith.constant 503 : index
        %one = arith.constant 1.0 : f32
        memref.store %one, %out[%at, %at] : memref<1000x1000xf32>""",
        count=COUNT,
    )
    assert 'title="!"' in export.inspect()._repr_html_()
