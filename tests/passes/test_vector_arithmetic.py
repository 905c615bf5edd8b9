"""Ops that compute with vectors, in registers and in memory, against NumPy."""

import numpy as np
import pytest
from vectors import check, numbers, sizes

import hal_explore as hx

SIZES = sizes(small=3, large=70)


def contract(maps, loops, kind="add"):
    """The attributes of a contraction. Each map is a string of loops."""
    names = ", ".join(loops)
    written = ", ".join(f"affine_map<({names}) -> ({', '.join(map)})>" for map in maps)
    kinds = ", ".join('"parallel"' if loop in maps[2] else '"reduction"' for loop in loops)
    return (
        f"vector.contract {{indexing_maps = [{written}], iterator_types = [{kinds}], "
        f"kind = #vector.kind<{kind}>}}"
    )


@SIZES
def test_contractions(n, target):
    a, b, c = numbers(2, n, 5), numbers(4, 2, n), numbers(5, 2, 4)
    body = f"""
%r0 = {contract(["bki", "jbk", "ibj"], "kbij")} %a, %b, %c : vector<A>, vector<B> into vector<C>
%r1 = {contract(["bki", "jbk", "ibj"], "ijbk", "maximumf")} %a, %b, %c : vector<A>, vector<B> into vector<C>
%one = arith.constant 1.0 : f32
%dot = {contract(["ijk", "ijk", ""], "ijk")} %a, %a, %one : vector<A>, vector<A> into f32
%r2 = vector.broadcast %dot : f32 to vector<f32>"""
    products = np.einsum("bki,jbk->ibjk", a, b)
    expected = [c + products.sum(-1), np.maximum(c, products.max(-1)), (a * a).sum() + 1]
    check(body, [a, b, c], expected, device=target)


@pytest.mark.parametrize(("narrow", "wide"), [(np.int8, np.int32), (np.float16, np.float32)])
@pytest.mark.parametrize("n", [4, 40])
def test_a_contraction_extends_its_operands_first(narrow, wide, n):
    a, b = numbers(n, n, dtype=narrow) * narrow(13), numbers(n, n, dtype=narrow) * narrow(11)
    c = numbers(n, n, dtype=wide)
    body = f"%r0 = {contract(['ik', 'kj', 'ij'], 'ijk')} %a, %b, %c : vector<A>, vector<B> into vector<C>"
    check(body, [a, b, c], [a.astype(wide) @ b.astype(wide) + c])


@SIZES
def test_outer_products_and_elementwise_ops(n, target):
    a, b, c = numbers(n), numbers(9), numbers(n, 9)
    body = f"""
%r0 = vector.outerproduct %a, %b : vector<A>, vector<B>
%r1 = vector.outerproduct %a, %b, %c {{kind = #vector.kind<minnumf>}} : vector<A>, vector<B>
%two = arith.constant 2.0 : f32
%r2 = vector.outerproduct %a, %two, %a : vector<A>, f32
%r3 = vector.fma %c, %r0, %c : vector<C>
%whole = arith.fptosi %r3 : vector<C> to vector<R4>
%sevens = arith.constant dense<7> : vector<R4>
%r4 = arith.floordivsi %whole, %sevens : vector<R4>
%steps = vector.step : vector<{9 * n}xindex>
%r5 = arith.index_cast %steps : vector<{9 * n}xindex> to vector<R5>"""
    outer = np.outer(a, b)
    fused = c * outer + c
    expected = [outer, np.minimum(outer, c), a * 3, fused, fused.astype(np.int32) // 7]
    check(body, [a, b, c], [*expected, np.arange(9 * n, dtype=np.int32)], device=target)


@SIZES
def test_reductions(n, target):
    a, b = numbers(3, n, 4, dtype=np.int32), numbers(n, dtype=np.int32)
    body = """
%r0 = vector.multi_reduction <add>, %a, %b [0, 2] : vector<A> to vector<B>
%r1 = vector.multi_reduction <minui>, %a, %b [2, 0] : vector<A> to vector<B>
%nine = arith.constant 9 : i32
%all = vector.multi_reduction <xor>, %a, %nine [0, 1, 2] : vector<A> to i32
%most = vector.reduction <maxsi>, %b : vector<B> into i32
%r2 = vector.from_elements %all, %most : vector<2xi32>
%r3 = vector.multi_reduction <mul>, %a, %a [] : vector<A> to vector<A>"""
    least = np.minimum(a.view(np.uint32).min((0, 2)), b.view(np.uint32)).view(np.int32)
    scalars = np.int32([np.bitwise_xor.reduce(a, None) ^ 9, b.max()])
    check(body, [a, b], [a.sum((0, 2), np.int32) + b, least, scalars, a * a], device=target)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("n", [20, 200, 700])
def test_a_float_reduction_keeps_its_order_and_width(dtype, n):
    a = np.ones(n, dtype)
    a[n // 2] = 2 / np.finfo(dtype).eps  # The ones after it are rounded away.
    type = hx.ElementType.from_dtype(a.dtype)
    body = f"""
%sum = vector.reduction <add>, %a : vector<A> into {type}
%r0 = vector.broadcast %sum : {type} to vector<R0>"""
    in_order = np.cumsum(a, dtype=dtype)[-1]
    assert in_order != dtype(a.sum(dtype=np.float64))
    check(body, [a], [in_order])


def test_an_fma_of_halves_is_fused():
    a = np.float16([1 + 2**-10, 3])
    body = "%b = arith.negf %a : vector<A>\n%square = arith.mulf %a, %b : vector<A>\n"
    body += "%r0 = vector.fma %a, %a, %square : vector<A>"
    check(body, [a], [np.float16([2**-20, 0])])


def test_scans(device):
    a, b = numbers(3, 4), numbers(3)
    body = """
%r0, %r1 = vector.scan <add>, %a, %b reduction_dim = 1, inclusive = true : vector<A>, vector<B>
%r2, %r3 = vector.scan <mul>, %a, %b {reduction_dim = 1 : i64, inclusive = false} : vector<A>, vector<B>"""
    before = np.cumprod(np.column_stack([b, a[:, :-1]]), 1)
    check(body, [a, b], [np.cumsum(a, 1), a.sum(1), before, before[:, -1]], device=device)


@SIZES
def test_masks_leave_terms_out(n, target):
    a, b, c = numbers(4, n), numbers(n, 5), numbers(4, 5)
    body = f"""
%box = vector.create_mask %c3, %i0, %c2 : vector<4x5x{n}xi1>
%r0 = vector.mask %box {{ {contract(["ik", "kj", "ij"], "ijk")} %a, %b, %c : vector<A>, vector<B> into vector<C> }} : vector<4x5x{n}xi1> -> vector<C>
%zeros = arith.constant dense<0.0> : vector<A>
%negative = arith.cmpf olt, %a, %zeros : vector<A>
%ones = arith.constant dense<1.0> : vector<4xf32>
%r1 = vector.mask %negative {{ vector.multi_reduction <add>, %a, %ones [1] : vector<A> to vector<4xf32> }} : vector<4x{n}xi1> -> vector<4xf32>
%row = vector.extract %a[1] : vector<{n}xf32> from vector<A>
%two = vector.constant_mask [2] : vector<{n}xi1>
%least = vector.mask %two {{ vector.reduction <minimumf>, %row : vector<{n}xf32> into f32 }} : vector<{n}xi1> -> f32
%r2 = vector.broadcast %least : f32 to vector<f32>
%r3 = arith.extui %box : vector<4x5x{n}xi1> to vector<R3>"""
    box = np.zeros((4, 5, n), np.int32)
    box[:3, :4, :2] = 1
    product = c + np.einsum("ik,kj,ijk->ij", a, b, box.astype(np.float32))
    expected = [product, np.minimum(a, 0).sum(1) + 1, a[1, :2].min(), box]
    check(body, [a, b, c], expected, constants=(4,), device=target)


def test_a_division_by_zero_in_any_lane_is_an_error():
    a = np.arange(-2, 4, dtype=np.int32).reshape(2, 3)
    with pytest.raises(hx.Error, match="division by zero"):
        check("%r0 = arith.divsi %a, %a : vector<A>", [a], [a])
