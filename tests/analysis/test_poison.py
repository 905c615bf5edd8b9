"""A checked run finds poison in just those elements of a result that it reaches."""

import numpy as np
import pytest
from kernels import executable, line_of, tensor_body
from threaded import per_thread
from vectors import check, memory_kernel, numbers, vector_kernel

import hal_explore as hx


def poisoned(body, n, kernel=vector_kernel, constants=()):
    """Each finding's line, first element and message, where `%a` and `%r0` have 2 × n elements."""
    a = numbers(2, n)
    text = kernel(body.replace("MASK", f"vector<2x{n}xi1>"), [a], [a], len(constants))
    findings = hx.parse(text)["kernel"].inspect(a, constants=constants).findings
    assert {finding.kind for finding in findings} <= {"poison"}
    return text, [
        (found.line, found.offset and found.offset // 4, found.message) for found in findings
    ]


PADDED = """
%pad = ub.poison : f32
%v = vector.transfer_read %in0[%c0, %c1], %pad : memref<A>, vector<A>
%inside = vector.create_mask %c2, %i0 : MASK
"""
"""The last column of `%v` is poison, and `%inside` has as many columns as the constant says."""


@pytest.mark.parametrize("n", [4, 300])
@pytest.mark.parametrize(
    "ending",
    [
        "%e = math.exp %v : vector<A>\n%r0 = arith.select %inside, %e, %a : MASK, vector<A>",
        """%zero = arith.constant dense<0.0> : vector<2xf32>
        %sums = vector.mask %inside { vector.multi_reduction <add>, %v, %zero [1] : vector<A> to vector<2xf32> } : MASK -> vector<2xf32>
        %column = vector.shape_cast %sums : vector<2xf32> to vector<2x1xf32>
        %r0 = vector.broadcast %column : vector<2x1xf32> to vector<A>""",
        """%private = memref.alloca() : memref<A>
        vector.store %a, %private[%c0, %c0] : memref<A>, vector<A>
        vector.transfer_write %v, %private[%c0, %c0], %inside : vector<A>, memref<A>
        %r0 = vector.load %private[%c0, %c0] : memref<A>, vector<A>""",
    ],
    ids=["select", "masked sum", "masked write"],
)
def test_padding_is_a_fault_only_if_a_mask_lets_it_through(ending, n):
    assert poisoned(PADDED + ending, n, constants=(n - 1,))[1] == []
    text, [(line, first, message)] = poisoned(PADDED + ending, n, constants=(n,))
    is_summed = "multi_reduction" in ending
    assert (line, first) == (line_of(text, "vector.store %r0"), 0 if is_summed else n - 1)
    assert f"poison from line {line_of(text, 'ub.poison')} " in message
    assert f"{2 * n if is_summed else 2} times in all" in message


@pytest.mark.parametrize("n", [4, 300])
@pytest.mark.parametrize(("rows", "firsts"), [(2, []), (1, [1])])
def test_a_loop_may_overwrite_poison(rows, firsts, n):
    body = f"""
%nothing = ub.poison : vector<A>
%r0 = scf.for %i = %c0 to %i0 step %c1 iter_args(%v = %nothing) -> vector<A> {{
  %row = vector.extract %a[%i] : vector<{n}xf32> from vector<A>
  %next = vector.insert %row, %v [%i] : vector<{n}xf32> into vector<A>
  scf.yield %next : vector<A>
}}"""
    assert [first // n for _, first, _ in poisoned(body, n, constants=(rows,))[1]] == firsts


@pytest.mark.parametrize(("count", "firsts"), [(4, []), (3, [7])])
def test_poison_in_a_result_may_be_overwritten(count, firsts):
    body = """
%pad = ub.poison : f32
%v = vector.transfer_read %in0[%c1, %c0], %pad : memref<A>, vector<A>
vector.store %v, %out0[%c0, %c0] : memref<A>, vector<A>
%row = vector.extract %v[0] : vector<4xf32> from vector<A>
%some = vector.create_mask %i0 : vector<4xi1>
vector.maskedstore %out0[%c1, %c0], %some, %row : memref<A>, vector<4xi1>, vector<4xf32>"""
    assert [first for _, first, _ in poisoned(body, 4, memory_kernel, (count,))[1]] == firsts


def test_a_position_out_of_bounds_gives_poison():
    body = """
%row = vector.extract %a[%i0] : vector<4xf32> from vector<A>
%r0 = vector.insert %row, %a [1] : vector<4xf32> into vector<A>"""
    assert poisoned(body, 4, constants=(1,))[1] == []
    assert [first for _, first, _ in poisoned(body, 4, constants=(2,))[1]] == [4]


def test_a_branch_on_poison_is_reported_where_it_is():
    body = """
%p = ub.poison : i1
%r0 = scf.if %p -> vector<A> {
  scf.yield %a : vector<A>
} else {
  scf.yield %a : vector<A>
}"""
    text, [(line, _, message)] = poisoned(body, 4)
    assert line == line_of(text, "scf.if")
    assert "the condition or a bound of this op is poison" in message


def test_a_vector_read_from_an_empty_tensor_is_poison():
    body = """%c0 = arith.constant 0 : index
%pad = arith.constant 0.0 : f32
%old = vector.transfer_read %e0[%c0], %pad : tensor<4xf32>, vector<4xf32>
%new = vector.transfer_read %a[%c0], %pad : tensor<4xf32>, vector<4xf32>
%v = vector.shuffle %old, %new [4, 5, PICK, 7] : vector<4xf32>, vector<4xf32>
%r0 = vector.transfer_write %v, %e0[%c0] : vector<4xf32>, tensor<4xf32>"""
    text = executable(tensor_body(["4xf32"], ["4xf32"], body))
    assert not hx.parse(text.replace("PICK", "6"))["kernel"].inspect(numbers(4)).findings
    [found] = hx.parse(text.replace("PICK", "2"))["kernel"].inspect(numbers(4)).findings
    assert (found.kind, found.binding, found.offset, found.length) == ("poison", 1, 8, 4)
    assert f"poison from line {line_of(text, 'tensor.empty')} " in found.message


def test_poison_passes_between_threads_and_names_the_one_that_stored_it():
    body = """%p = ub.poison : i32
        %one = arith.constant 1 : i32
        %width = arith.constant 8 : i32
        %id = gpu.thread_id x
        %is_third = arith.cmpi eq, %id, %c2 : index
        %own = arith.select %is_third, %p, %x : i32
        %y, %valid = gpu.shuffle xor %own, %one, %width : i32"""
    [found] = per_thread(body, 8).inspect(np.arange(8, dtype=np.int32)).findings
    assert (found.kind, found.thread, found.offset) == ("poison", (3, 0, 0), 12)


def test_in_a_plain_run_poison_is_nan_or_minus_one(device):
    body = """
%r0 = ub.poison : vector<R0>
%p = ub.poison : i32
%one = arith.constant 1 : i32
%sum = arith.addi %p, %one : i32
%r1 = vector.from_elements %p, %sum : vector<R1>"""
    check(body, [numbers(1)], [np.full(3, np.nan, np.float32), np.int32([-1, 0])], device=device)
