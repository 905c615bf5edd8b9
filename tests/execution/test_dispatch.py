"""Bindings, push constants and workgroups."""

from types import SimpleNamespace

import numpy as np
import pytest
from kernels import SPELLINGS, generic, kernel, whole

import hal_explore as hx

SCALE = """
%word = CONSTANT(0) : i32
%offset = arith.index_castui %word : i32 to index
%bits = CONSTANT(1) : i32
%scale = arith.bitcast %bits : i32 to f32
%c8 = arith.constant 8 : index
%in = SUBSPAN(0, 3) offset(%c8) : !DISPATCH.tensor<readonly:tensor<37xf32>>
%out = SUBSPAN(2, 5) alignment(64) offset(%offset) : !DISPATCH.tensor<writeonly:tensor<37xf32>>
%x = DISPATCH.tensor.load %in, offsets = [0], sizes = [37], strides = [1] : !DISPATCH.tensor<readonly:tensor<37xf32>> -> tensor<37xf32>
%e = tensor.empty() : tensor<37xf32>
{}
DISPATCH.tensor.store %r0, %out, offsets = [0], sizes = [37], strides = [1] : tensor<37xf32> -> !DISPATCH.tensor<writeonly:tensor<37xf32>>
""".format(
    generic(
        [("%x", "37xf32"), ("%e", "37xf32")],
        ["i", "i"],
        "i",
        "%y = arith.mulf %x0, %scale : f32\nlinalg.yield %y : f32",
    )
)


@pytest.mark.parametrize("spelling", SPELLINGS[:2])
@pytest.mark.parametrize("offset", [0, 20, 256])
def test_sparse_sets_and_an_offset_from_a_constant_leave_other_bytes_alone(
    spelling, offset, device, rng
):
    source, target = rng.standard_normal(50, np.float32), rng.integers(0, 256, 512, np.uint8)
    before, expected = source.copy(), target.copy()
    expected[offset : offset + 148] = (source[2:39] * np.float32(-2.5)).view(np.uint8)
    kernel(SCALE, spelling=spelling).dispatch(
        {(0, 3): source, (2, 5): target}, (offset, -2.5), device
    )
    np.testing.assert_array_equal(target, expected)
    np.testing.assert_array_equal(source, before)


def test_a_call_places_the_data_itself(device):
    export, x = kernel(SCALE, spelling="2024-07"), np.arange(37, dtype=np.float32)
    assert [
        (s.set, s.binding, s.access, s.shape, str(s.element_type), s.offset)
        for s in export.subspans
    ] == [
        (0, 3, "readonly", (37,), "f32", 8),
        (2, 5, "writeonly", (37,), "f32", None),
    ]
    inputs = [
        x,
        x.astype(">f4"),
        np.repeat(x, 2)[::2],
        hx.BufferView(x),
        "37xf32=" + " ".join(map(str, range(37))),
    ]
    for each in inputs:
        np.testing.assert_array_equal(export(each, constants=(4000, 2.0), device=device), 2 * x)


def test_dispatch_updates_strided_arrays_and_views_in_place(device):
    export, source = kernel(SCALE, spelling="2024-08"), np.ones(39, np.float32)
    strided, view = np.zeros(74, np.float32), hx.BufferView.parse("37xf32=0")
    export.dispatch({(0, 3): source, (2, 5): strided[::2]}, (0, 3.0), device)
    export.dispatch({(0, 3): source.tobytes(), (2, 5): view}, (0, 3.0), device)
    assert strided.tolist() == [3, 0] * 37
    assert np.asarray(view).tolist() == [3] * 37


SEVERAL = """
%c0 = arith.constant 0 : index
%c16 = arith.constant 16 : index
%word = CONSTANT(0) : index
%late = SUBSPAN(0) offset(%word) : memref<2xi32>
%early = SUBSPAN(0) offset(%c16) : memref<2xi32>
%again = SUBSPAN(0) offset(%c16) : memref<2xi32>
%second = SUBSPAN(1) offset(%c16) : memref<2xi32>
%first = SUBSPAN(1) : memref<2xi32>
%a = memref.load %late[%c0] : memref<2xi32>
%b = memref.load %early[%c0] : memref<2xi32>
%c = memref.load %again[%c0] : memref<2xi32>
%sum = memref.load %first[%c0] : memref<2xi32>
%d = arith.subi %a, %b : i32
%e = arith.addi %sum, %c : i32
memref.store %d, %second[%c0] : memref<2xi32>
memref.store %e, %first[%c0] : memref<2xi32>
"""


def test_inputs_and_results_go_by_binding_and_evaluated_offset(device):
    export = kernel(SEVERAL)
    assert [each.access for each in export.subspans] == ["readonly"] * 3 + [
        "writeonly",
        "readwrite",
    ]
    total = np.uint32([100, 200])

    def call(offset, *inputs):
        return [
            np.asarray(each).tolist()
            for each in export(*inputs, total, constants=[offset], device=device)
        ]

    assert call(64, "2xi32=1 0", "2xi32=10 0") == [[101, 200], [9, 0]]
    assert call(0, "2xi32=1 0", "2xi32=10 0") == [[110, 200], [-9, 0]]
    assert call(16, "2xi32=7 0") == [[107, 200], [0, 0]]
    assert total.tolist() == [100, 200]
    with pytest.raises(hx.Error, match="overlaps an earlier one"):
        call(20, "2xi32=1 2", "2xi32=3 4")


def in_place(index, load=None, store=None, shape="300x300xf32"):
    bound = "!DISPATCH.tensor<readwrite:tensor<300x300xf32>>"
    body = generic(
        [("%x", shape), ("%e", shape)],
        [index, "i, j"],
        "i j",
        "%y = arith.addf %x0, %x0 : f32\nlinalg.yield %y : f32",
    )
    return f"""%io = SUBSPAN(0) : {bound}
    %x = DISPATCH.tensor.load %io, {load or whole(shape)} : {bound} -> tensor<{shape}>
    %e = tensor.empty() : tensor<{shape}>
    {body}
    DISPATCH.tensor.store %r0, %io, {store or whole(shape)} : tensor<{shape}> -> {bound}"""


@pytest.mark.parametrize("workgroups", [None, 1, (3, 2, 2)])
def test_a_load_sees_the_tensor_as_it_was_before_the_store(workgroups, device, rng):
    x = rng.standard_normal((300, 300), np.float32)
    np.testing.assert_array_equal(
        kernel(in_place("i, j"))(x, workgroups=workgroups, device=device), 2 * x
    )
    np.testing.assert_array_equal(
        kernel(in_place("j, i"))(x, workgroups=workgroups, device=device), 2 * x.T
    )
    shift = in_place(
        "i, j", store="offsets = [1, 0], sizes = [299, 300], strides = [1, 1]", shape="299x300xf32"
    )
    np.testing.assert_array_equal(
        kernel(shift)(x, workgroups=workgroups, device=device), np.vstack([x[:1], 2 * x[:-1]])
    )


def test_one_array_behind_two_bindings(device):
    data = np.arange(60, dtype=np.float32)
    expected = np.concatenate([data[:3], data[2:39] * 2, data[40:]])
    kernel(SCALE, spelling="2024-08").dispatch({(0, 3): data, (2, 5): data}, (12, 2.0), device)
    np.testing.assert_array_equal(data, expected)


GRID = """
%out = SUBSPAN(0) : memref<2x3x4x3xi32>
%x = hal.interface.workgroup.id[0] : index
%y = hal.interface.workgroup.id[1] : index
%z = hal.interface.workgroup.id[2] : index
""" + "\n".join(
    f"""%c{axis} = arith.constant {axis} : index
    %size{axis} = hal.interface.workgroup.size[{axis}] : index
    %count{axis} = hal.interface.workgroup.count[{axis}] : index
    %both{axis} = affine.apply affine_map<()[s0, s1] -> (s0 * 10 + s1)>()[%size{axis}, %count{axis}]
    %value{axis} = arith.index_cast %both{axis} : index to i32
    memref.store %value{axis}, %out[%z, %y, %x, %c{axis}] : memref<2x3x4x3xi32>"""
    for axis in range(3)
)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_distributed_kernel_runs_as_written(spelling, device):
    count = "%c2 = arith.constant 2 : index\n%x = arith.ceildivui %w0, %c2 : index\nhal.return %x, %w1, %c2 : index, index, index"
    export = kernel(GRID, spelling=spelling, count=count, size=(8, 2, 1))
    expected = np.zeros((2, 3, 4, 3), np.int32)
    expected[:, :2, :3] = [83, 22, 12]
    np.testing.assert_array_equal(export(workload=(5, 2), device=device), expected)
    np.testing.assert_array_equal(export(workgroups=(3, 2, 2), device=device), expected)
    assert not np.asarray(export(workgroups=0, device=device)).any()
    with pytest.raises(hx.Error, match="pass workload= with 2 values"):
        export(device=device)


def test_the_constants_give_the_workload_to_irees_classic_tiled_form(device, rng):
    bound = "!DISPATCH.tensor<readwrite:tensor<?xf32>>"
    negate = generic(
        [("%tile", "?xf32")], ["i"], "i", "%y = arith.negf %x0 : f32\nlinalg.yield %y : f32"
    )
    body = f"""%word = CONSTANT(0) : index
    %n = DISPATCH.workload.ordinal %word, 0 : index
    %io = SUBSPAN(0) : {bound}{{%n}}
    %id = hal.interface.workgroup.id[0] : index
    %start = affine.apply affine_map<()[s0] -> (s0 * 64)>()[%id]
    %size = affine.min affine_map<(d0)[s0] -> (64, s0 - d0)>(%start)[%n]
    %tile = DISPATCH.tensor.load %io, offsets = [%start], sizes = [%size], strides = [1] : {bound}{{%n}} -> tensor<?xf32>
    {negate}
    DISPATCH.tensor.store %r0, %io, offsets = [%start], sizes = [%size], strides = [1] : tensor<?xf32> -> {bound}{{%n}}"""
    count = "%c1 = arith.constant 1 : index\n%x = affine.apply affine_map<()[s0] -> (s0 ceildiv 64)>()[%w0]\nhal.return %x, %c1, %c1 : index, index, index"
    export = kernel(body, count=count)
    for n in (1, 64, 1000):
        x = rng.standard_normal(n, np.float32)
        np.testing.assert_array_equal(export(x, constants=[n], device=device), -x)


def test_views_allocations_and_constants_in_a_memref_kernel(device, rng):
    body = """%c0 = arith.constant 0 : index
    %n = CONSTANT(0) : index
    %in = SUBSPAN(0) : memref<6x8xf32>
    %out = SUBSPAN(1) : memref<?xf32>{%n}
    %table = memref.get_global @weights : memref<4xf32>
    %part = memref.subview %in[1, 1] [4, 3] [1, 2] : memref<6x8xf32> to memref<4x3xf32, strided<[8, 2], offset: 9>>
    %sums = memref.alloc() : memref<3xf32>
    linalg.vecmat ins(%table, %part : memref<4xf32>, memref<4x3xf32, strided<[8, 2], offset: 9>>) outs(%sums : memref<3xf32>)
    %any = memref.cast %sums : memref<3xf32> to memref<?xf32>
    %copy = memref.alloca(%n) : memref<?xf32>
    memref.copy %any, %copy : memref<?xf32> to memref<?xf32>
    memref.copy %copy, %out : memref<?xf32> to memref<?xf32>
    memref.dealloc %sums : memref<3xf32>"""
    export = kernel(
        body,
        extra='memref.global "private" constant @weights : memref<4xf32> = dense<[1.0, 2.0, 4.0, 8.0]>',
    )
    x = rng.integers(-9, 9, (6, 8)).astype(np.float32)
    for _ in range(2):
        np.testing.assert_array_equal(
            export(x, constants=[3], device=device), [1, 2, 4, 8] @ x[1:5, 1:7:2]
        )


def test_vector_ops_in_a_memref_kernel(device):
    body = """%c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %pad = arith.constant -1.0 : f32
    %in = SUBSPAN(0) : memref<3x5xf32>
    %out = SUBSPAN(1) : memref<4x6xf32>
    %total = SUBSPAN(2) : memref<f32>
    %tile = vector.transfer_read %in[%c0, %c1], %pad {permutation_map = affine_map<(i, j) -> (j, i)>} : memref<3x5xf32>, vector<5x4xf32>
    vector.transfer_write %tile, %out[%c0, %c1] : vector<5x4xf32>, memref<4x6xf32>
    %row = vector.load %in[%c1, %c1] : memref<3x5xf32>, vector<4xf32>
    %first = vector.extract %row[0] : f32 from vector<4xf32>
    %wide = vector.broadcast %first : f32 to vector<4xf32>
    %mixed = vector.fma %row, %row, %wide : vector<4xf32>
    %sum = vector.reduction <add>, %mixed : vector<4xf32> into f32
    memref.store %sum, %total[] : memref<f32>"""
    x = np.arange(15, dtype=np.float32).reshape(3, 5)
    tile, total = kernel(body)(x, device=device)
    np.testing.assert_array_equal(
        tile, np.hstack([np.zeros((4, 1)), x[:, 1:].T, np.full((4, 1), -1), np.zeros((4, 1))])
    )
    assert np.asarray(total) == (x[1, 1:] ** 2 + x[1, 1]).sum()


def test_while_and_if(device):
    body = """%out = SUBSPAN(0) : memref<i32>
    %start = CONSTANT(0) : i32
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %c3 = arith.constant 3 : i32
    %end:2 = scf.while (%n = %start, %steps = %c0) : (i32, i32) -> (i32, i32) {
      %more = arith.cmpi ne, %n, %c1 : i32
      scf.condition(%more) %n, %steps : i32, i32
    } do {
    ^bb0(%n: i32, %steps: i32):
      %odd = arith.trunci %n : i32 to i1
      %next = scf.if %odd -> i32 {
        %triple = arith.muli %n, %c3 : i32
        %up = arith.addi %triple, %c1 : i32
        scf.yield %up : i32
      } else {
        %half = arith.shrui %n, %c1 : i32
        scf.yield %half : i32
      }
      %one_more = arith.addi %steps, %c1 : i32
      scf.yield %next, %one_more : i32, i32
    }
    memref.store %end#1, %out[] : memref<i32>"""
    assert (
        np.asarray(kernel(body)(constants=[27], device=device)) == 111
    )  # The Collatz steps from 27.


COPY_FOUR = """%in = SUBSPAN(0) : memref<4xf32>
%out = SUBSPAN(1) : memref<4xf32>
memref.copy %in, %out : memref<4xf32> to memref<4xf32>"""


def test_a_strided_dlpack_tensor_is_updated_in_place():
    memory = np.zeros(8, np.float32)
    every_other = memory[::2]
    tensor = SimpleNamespace(
        __dlpack__=every_other.__dlpack__, __dlpack_device__=every_other.__dlpack_device__
    )
    kernel(COPY_FOUR).dispatch({0: "4xf32=1 2 3 4", 1: tensor})
    assert memory.tolist() == [1, 0, 2, 0, 3, 0, 4, 0]


def test_a_view_is_bound_without_the_rest_of_its_buffer():
    memory = np.zeros(4, np.float32)
    half = hx.BufferView.from_buffer(hx.Allocator().wrap(memory), 2, "f32")
    with pytest.raises(hx.Error, match=r"needs 16 bytes .* which has 8"):
        kernel(COPY_FOUR).dispatch({0: "4xf32=1", 1: half})
    assert not memory.any()


def test_the_signature_shows_the_input_that_a_call_takes():
    export = kernel(f"%longer = SUBSPAN(0) : !DISPATCH.tensor<readonly:tensor<8xf32>>\n{COPY_FOUR}")
    assert "(8xf32) -> 4xf32" in repr(export)
    assert str(export("8xf32=2")) == "4xf32=2 2 2 2"


def test_a_loaded_tensor_does_not_see_a_later_store_through_a_memref(device):
    bound = "!DISPATCH.tensor<readwrite:tensor<4xf32>>"
    export = kernel(f"""%tensor = SUBSPAN(0) : {bound}
        %memref = SUBSPAN(0) : memref<4xf32>
        %out = SUBSPAN(1) : {bound}
        %c0 = arith.constant 0 : index
        %nine = arith.constant 9.0 : f32
        %before = DISPATCH.tensor.load %tensor, {whole("4xf32")} : {bound} -> tensor<4xf32>
        memref.store %nine, %memref[%c0] : memref<4xf32>
        DISPATCH.tensor.store %before, %out, {whole("4xf32")} : tensor<4xf32> -> {bound}""")
    shared, out = np.ones(4, np.float32), np.zeros(4, np.float32)
    export.dispatch({0: shared, 1: out}, device=device)
    assert (shared.tolist(), out.tolist()) == ([9, 1, 1, 1], [1, 1, 1, 1])
