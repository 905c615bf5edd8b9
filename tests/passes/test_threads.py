"""Threads on the CPU device: ids, barriers, subgroup ops and mapped foralls, against NumPy."""

import numpy as np
import pytest
import real_iree
from threaded import per_thread, threaded, threaded_text

import hal_explore as hx

X = np.random.default_rng(0).integers(1, 100, 16, dtype=np.int32)
LANES = np.arange(16) % 8
SUBGROUPS = X.reshape(2, 8)


def test_ids_and_sizes():
    queries = [
        *(f"gpu.{name} {axis}" for name in ("thread_id", "block_dim") for axis in "xyz"),
        "gpu.lane_id",
        *(f"gpu.{name} : index" for name in ("subgroup_id", "subgroup_size", "num_subgroups")),
    ]
    type = "memref<10x2x3x5xi32>"
    body = f"%out = SUBSPAN(0) : {type}\n"
    body += "".join(f"%q{n} = {query}\n" for n, query in enumerate(queries))
    for n in range(len(queries)):
        body += f"""%i{n} = arith.index_cast %q{n} : index to i32
            memref.store %i{n}, %out[%c{n}, %q2, %q1, %q0] : {type}\n"""
    z, y, x = np.indices((2, 3, 5))
    number = np.arange(30).reshape(2, 3, 5)
    expected = np.broadcast_arrays(x, y, z, 5, 3, 2, number % 8, number // 8, 8, 4)
    assert np.array_equal(threaded(body, (5, 3, 2))(), expected)


@pytest.mark.parametrize(
    ("op", "source"),
    [
        ("gpu.shuffle xor %x, %three, %width", LANES ^ 3),
        ("gpu.shuffle up %x, %three, %width", LANES - 3),
        ("gpu.shuffle down %x, %three, %width", LANES + 3),
        ("gpu.shuffle idx %x, %three, %width", LANES * 0 + 3),
        ("gpu.rotate %x, 3, 8", (LANES + 3) % 8),
    ],
)
def test_shuffles(op, source):
    body = f"""%three = arith.constant 3 : i32
        %width = arith.constant 8 : i32
        %none = arith.constant -1 : i32
        %s, %valid = {op} : i32
        %y = arith.select %valid, %s, %none : i32"""
    expected = np.where((source >= 0) & (source < 8), SUBGROUPS[np.arange(16) // 8, source % 8], -1)
    assert np.array_equal(per_thread(body, 16)(X), expected)


@pytest.mark.parametrize(
    ("kind", "reduce", "size", "stride"),
    [
        ("add", np.add, 8, 1),
        ("maxsi", np.maximum, 4, 1),
        ("xor", np.bitwise_xor, 2, 2),
        ("mul", np.multiply, 2, 4),
    ],
)
def test_reductions_in_clusters(kind, reduce, size, stride):
    cluster = f"cluster(size = {size}, stride = {stride})"
    export = per_thread(f"%y = gpu.subgroup_reduce {kind} %x {cluster} : (i32) -> i32", 16)
    clusters = X.reshape(-1, size, stride)
    expected = np.broadcast_to(reduce.reduce(clusters, axis=1, keepdims=True), clusters.shape)
    assert np.array_equal(export(X), expected.ravel())


def test_reduction_of_narrow_vectors_in_a_short_subgroup():
    body = """%v = vector.broadcast %x : f16 to vector<3xf16>
        %r = gpu.subgroup_reduce add %v : (vector<3xf16>) -> vector<3xf16>
        %y = vector.extract %r[2] : f16 from vector<3xf16>"""
    result = per_thread(body, 11, element="f16")(X[:11].astype(np.float16))
    assert np.array_equal(result, [X[:8].sum()] * 8 + [X[8:11].sum()] * 3)


def test_scans():
    # The combiner keeps the order of its operands: it appends a decimal digit.
    combiner = """cluster(size = 4) {
        ^bb0(%left: i32, %right: i32):
          %ten = arith.constant 10 : i32
          %shifted = arith.muli %left, %ten : i32
          %joined = arith.addi %shifted, %right : i32
          iree_gpu.yield %joined : i32
        } : i32"""
    digits = np.arange(1, 9, dtype=np.int32)
    inclusive = per_thread(f"%y, %all = iree_gpu.subgroup_scan inclusive (%x) {combiner}", 8)
    assert np.array_equal(inclusive(digits), [1, 12, 123, 1234, 5, 56, 567, 5678])
    body = f"""%zero = arith.constant 0 : i32
        %before, %all = iree_gpu.subgroup_scan(%x, identity = %zero : i32) {combiner}
        %y = arith.subi %all, %before : i32"""
    expected = np.repeat([1234, 5678], 4) - [0, 1, 12, 123, 0, 5, 56, 567]
    assert np.array_equal(per_thread(body, 8)(digits), expected)


def test_subgroup_ops_in_a_branch_see_its_lanes_only():
    body = """%lane = gpu.lane_id
        %is_low = arith.cmpi ult, %lane, %c3 : index
        %true = arith.constant true
        %y = scf.if %is_low -> i32 {
          %sum = gpu.subgroup_reduce add %x : (i32) -> i32
          scf.yield %sum : i32
        } else {
          %first = gpu.subgroup_broadcast %x, first_active_lane : i32
          %lanes = gpu.ballot %true : i32
          %both = arith.muli %first, %lanes : i32
          scf.yield %both : i32
        }"""
    low, high = SUBGROUPS[:, :3].sum(axis=1), SUBGROUPS[:, 3] * 0b11111000
    assert np.array_equal(
        per_thread(body, 16)(X), np.where(LANES < 3, low.repeat(8), high.repeat(8))
    )


@pytest.mark.parametrize(
    "loop",
    [
        """%total = scf.for %i = %c0 to %lane step %c1 iter_args(%sum = %zero) -> i32 {
          %all = gpu.subgroup_reduce add %x : (i32) -> i32
          %next = arith.addi %sum, %all : i32
          scf.yield %next : i32
        }""",
        """%last, %total = scf.while (%i = %c0, %sum = %zero) : (index, i32) -> (index, i32) {
          %more = arith.cmpi ult, %i, %lane : index
          scf.condition(%more) %i, %sum : index, i32
        } do {
        ^bb0(%i: index, %sum: i32):
          %all = gpu.subgroup_reduce add %x : (i32) -> i32
          %next = arith.addi %sum, %all : i32
          %j = arith.addi %i, %c1 : index
          scf.yield %j, %next : index, i32
        }""",
    ],
)
def test_lanes_leave_a_loop_one_by_one_and_meet_after_it(loop):
    body = f"""%lane = gpu.lane_id
        %zero = arith.constant 0 : i32
        %seven = arith.constant 7 : i32
        {loop}
        %longest = gpu.subgroup_broadcast %total, specific_lane %seven : i32
        %y = arith.addi %longest, %total : i32"""
    totals = np.array(
        [
            [sum(row[trip + 1 :].sum() for trip in range(lane)) for lane in range(8)]
            for row in SUBGROUPS
        ]
    )
    assert np.array_equal(per_thread(body, 16)(X), (totals + totals[:, 7:]).ravel())


def test_private_memory_outlasts_barriers_in_a_loop():
    body = """%shared = memref.alloc() : memref<16xi32, SHARED>
        %own = memref.alloca() : memref<1xi32, #gpu.address_space<private>>
        memref.store %x, %own[%c0] : memref<1xi32, #gpu.address_space<private>>
        %next = arith.addi %t, %c1 : index
        %neighbour = arith.remui %next, %c16 : index
        scf.for %i = %c0 to %c3 step %c1 {
          %mine = memref.load %own[%c0] : memref<1xi32, #gpu.address_space<private>>
          gpu.barrier
          memref.store %mine, %shared[%t] : memref<16xi32, SHARED>
          gpu.barrier memfence [SHARED]
          %theirs = memref.load %shared[%neighbour] : memref<16xi32, SHARED>
          memref.store %theirs, %own[%c0] : memref<1xi32, #gpu.address_space<private>>
        }
        %y = memref.load %own[%c0] : memref<1xi32, #gpu.address_space<private>>"""
    assert np.array_equal(per_thread(body, 16)(X), np.roll(X, -3))


def test_memory_of_a_nested_block_is_apart_from_what_other_threads_hold():
    body = """%y0 = scf.for %i = %c0 to %c2 step %c1 iter_args(%sum = %x) -> i32 {
          %own = memref.alloca() : memref<1xi32>
          memref.store %sum, %own[%c0] : memref<1xi32>
          %same = memref.load %own[%c0] : memref<1xi32>
          %twice = arith.addi %same, %sum : i32
          scf.yield %twice : i32
        }
        %y = gpu.subgroup_reduce add %y0 : (i32) -> i32"""
    assert np.array_equal(per_thread(body, 16)(X), 4 * SUBGROUPS.sum(axis=1).repeat(8))


def test_product_that_all_lanes_would_repeat_is_the_work_of_their_subgroup():
    tile = "memref<8x8xf32, strided<[8, 1], offset: ?>>"
    body = f"""%in = SUBSPAN(0) flags(ReadOnly) : memref<16x8xf32>
        %out = SUBSPAN(1) : memref<16x8xf32>
        %t = gpu.thread_id x
        %ids:2 = affine.delinearize_index %t into (2, 8) : index, index
        %row = arith.muli %ids#0, %c8 : index
        %a = memref.subview %in[%row, 0] [8, 8] [1, 1] : memref<16x8xf32> to {tile}
        %c = memref.subview %out[%row, 0] [8, 8] [1, 1] : memref<16x8xf32> to {tile}
        linalg.matmul ins(%a, %a : {tile}, {tile}) outs(%c : {tile})
        %start = vector.load %c[%c0, %c0] : {tile}, vector<8x8xf32>
        %end = scf.for %i = %c0 to %c2 step %c1 iter_args(%sum = %start) -> vector<8x8xf32> {{
          gpu.barrier
          %term = vector.load %a[%c0, %c0] : {tile}, vector<8x8xf32>
          %next = arith.addf %sum, %term : vector<8x8xf32>
          scf.yield %next : vector<8x8xf32>
        }}
        vector.store %end, %c[%c0, %c0] : {tile}, vector<8x8xf32>"""
    a = np.arange(128, dtype=np.float32).reshape(2, 8, 8)
    run = threaded(body, (16, 1, 1)).inspect(a.reshape(16, 8), a.reshape(16, 8))
    assert run.findings == []
    assert np.array_equal(run.results, (a @ a + 3 * a).reshape(16, 8))


def test_barrier_that_some_threads_skip_is_an_error():
    body = """%is_low = arith.cmpi ult, %t, %c5 : index
        scf.if %is_low {
          gpu.barrier
        }
        %y = arith.addi %x, %x : i32"""
    with pytest.raises(hx.Error, match="only some threads reach this barrier: thread 5 does not"):
        per_thread(body, 16)(X)


def test_kernel_with_no_thread_ids_is_the_work_of_the_whole_workgroup(device):
    body = """%data = SUBSPAN(0) : memref<1xi32>
        %old = memref.load %data[%c0] : memref<1xi32>
        gpu.barrier
        %new = arith.addi %old, %old : i32
        memref.store %new, %data[%c0] : memref<1xi32>"""
    assert np.array_equal(threaded(body, (8, 1, 1))(np.int32([3]), device=device), [6])


@pytest.mark.parametrize(
    ("mapping", "size", "expected"),
    [
        (
            "#gpu.thread<linear_dim_1>, #gpu.thread<linear_dim_0>",
            (5, 1, 1),
            lambda i, j: (4 * i + j) % 5,
        ),
        (
            "#gpu.thread<linear_dim_0>, #gpu.thread<linear_dim_1>",
            (16, 1, 1),
            lambda i, j: i + 3 * j,
        ),
        ("#gpu.thread<y>, #gpu.thread<x>", (8, 2, 1), lambda i, j: j + 0 * i),
    ],
)
def test_forall_gives_iterations_to_threads(mapping, size, expected):
    body = f"""%out = SUBSPAN(0) : memref<3x4xi32>
        scf.forall (%i, %j) in (3, 4) {{
          %t = gpu.thread_id x
          %id = arith.index_cast %t : index to i32
          memref.store %id, %out[%i, %j] : memref<3x4xi32>
        }} {{mapping = [{mapping}]}}"""
    assert np.array_equal(threaded(body, size)(), expected(*np.indices((3, 4))))


@pytest.mark.parametrize(
    "outside", ["", "%t = gpu.thread_id x\nmemref.store %t, %ids[%t] : memref<16xindex, SHARED>"]
)
def test_lanes_in_a_forall_on_subgroups(outside):
    body = f"""%in = SUBSPAN(0) flags(ReadOnly) : memref<4x8xi32>
        %out = SUBSPAN(1) : memref<4x8xi32>
        %ids = memref.alloc() : memref<16xindex, SHARED>
        {outside}
        scf.forall (%row) in (4) {{
          scf.forall (%lane) in (8) {{
            %x = memref.load %in[%row, %lane] : memref<4x8xi32>
            %sum = gpu.subgroup_reduce add %x : (i32) -> i32
            %old = memref.load %out[%row, %lane] : memref<4x8xi32>
            %new = arith.addi %old, %sum : i32
            memref.store %new, %out[%row, %lane] : memref<4x8xi32>
          }} {{mapping = [#iree_gpu.lane_id<0>]}}
        }} {{mapping = [#gpu.warp<linear_dim_0>]}}"""
    x = np.arange(32, dtype=np.int32).reshape(4, 8)
    assert np.array_equal(threaded(body, (16, 1, 1))(x, x), x + x.sum(axis=1, keepdims=True))


def test_forall_among_explicit_threads_is_over_before_they_go_on():
    body = """%tile = memref.alloc() : memref<16xi32, SHARED>
        scf.forall (%i) in (16) {
          %element = memref.load %in[%i] : memref<16xi32>
          memref.store %element, %tile[%i] : memref<16xi32, SHARED>
        } {mapping = [#gpu.thread<x>]}
        %mirror = arith.subi %c15, %t : index
        %y = memref.load %tile[%mirror] : memref<16xi32, SHARED>"""
    run = per_thread(body, 16).inspect(X)
    assert run.findings == []
    assert np.array_equal(run.results, X[::-1])


def test_ops_print_as_iree_reads_them():
    body = """%out = SUBSPAN(0) : memref<1xi32>
        %v = arith.constant 1.0 : f32
        %i = arith.constant 1 : i32
        %t = tensor.empty() : tensor<4xf32, SHARED>
        %0 = gpu.thread_id x upper_bound 8
        %1 = gpu.subgroup_id upper_bound 4 : index
        %2, %p = gpu.shuffle down %v, %i, %i : f32
        %3 = gpu.subgroup_reduce maxnumf %v uniform cluster(size = 4, stride = 2) : (f32) -> f32
        %4 = gpu.subgroup_broadcast %v, specific_lane %i : f32
        %5:2 = gpu.rotate %v, 1, 8 : f32
        %6 = gpu.ballot %p : i32
        gpu.barrier memfence [SHARED]
        gpu.barrier scope <subgroup>
        %7:2 = iree_gpu.value_barrier %t, %t : tensor<4xf32, SHARED>, tensor<4xf32, SHARED>
        %8 = iree_gpu.buffer_resource_cast %t cacheSwizzleStride(%0) : tensor<4xf32, SHARED>
        %9:2 = iree_gpu.subgroup_scan(%v, identity = %v : f32) cluster(size = 4) {
        ^bb0(%left: f32, %right: f32):
          iree_gpu.yield %left : f32
        } : f32"""
    for text in (threaded_text(body, (8, 1, 1)), threaded_text(REVERSE_TENSOR, (16, 1, 1))):
        expected = real_iree.canonical(text)
        assert expected is not None
        for spelling in (text, real_iree.canonical(text, "print_generic_op_form")):
            assert real_iree.canonical(str(hx.parse(spelling))) == expected


REVERSE_TENSOR = """
    %in = SUBSPAN(0) : !DISPATCH.tensor<readonly:tensor<16xi32>>
    %out = SUBSPAN(1) : !DISPATCH.tensor<writeonly:tensor<16xi32>>
    %x = DISPATCH.tensor.load %in, offsets = [0], sizes = [16], strides = [1]
      : !DISPATCH.tensor<readonly:tensor<16xi32>> -> tensor<16xi32>
    %empty = tensor.empty() : tensor<16xi32>
    %y = scf.forall (%t) in (16) shared_outs(%result = %empty) -> (tensor<16xi32>) {
      %mine = tensor.extract_slice %x[%t] [1] [1] : tensor<16xi32> to tensor<1xi32>
      %all = iree_gpu.barrier_region ins(%empty : tensor<16xi32>) {
      ^bb0(%shared: tensor<16xi32>):
        %filled = tensor.insert_slice %mine into %shared[%t] [1] [1] : tensor<1xi32> into tensor<16xi32>
        iree_gpu.yield %filled : tensor<16xi32>
      } : tensor<16xi32>
      %mirror = arith.subi %c15, %t : index
      %theirs = tensor.extract_slice %all[%mirror] [1] [1] : tensor<16xi32> to tensor<1xi32>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %theirs into %result[%t] [1] [1] : tensor<1xi32> into tensor<16xi32>
      }
    } {mapping = [#gpu.thread<linear_dim_0>]}
    DISPATCH.tensor.store %y, %out, offsets = [0], sizes = [16], strides = [1]
      : tensor<16xi32> -> !DISPATCH.tensor<writeonly:tensor<16xi32>>"""


def test_barrier_region_gathers_what_each_thread_inserts():
    export = threaded(REVERSE_TENSOR, (16, 1, 1))
    assert np.array_equal(export(X), X[::-1])
    assert export.inspect(X).findings == []


def test_vulkan_refuses_threads_by_name():
    export = per_thread("%y = arith.addi %x, %x : i32", 16)
    with pytest.raises(
        hx.Error, match=r"cannot run 'gpu.thread_id' on Vulkan(?s:.*)device=\"cpu\""
    ):
        export(X, device="vulkan")


def test_missing_sizes_are_asked_for():
    text = threaded_text("%out = SUBSPAN(0) : memref<1xi32>\n%lane = gpu.lane_id", (8, 1, 1))
    with pytest.raises(hx.Error, match="'gpu.lane_id' without knowing the subgroup size"):
        hx.parse(text.replace(", subgroup_size = 8", ""))["kernel"](X[:1])
