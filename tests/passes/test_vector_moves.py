"""Ops that move a vector's elements, in registers and in memory, against NumPy."""

import numpy as np
import pytest
from kernels import type_of
from vectors import check, numbers, sizes

import hal_explore as hx

SIZES = sizes(small=4, large=100)


@SIZES
def test_static_moves(n, target):
    a, b = numbers(2, 3, n), numbers(3, n)
    inserted = a.copy()
    inserted[1] = b
    inserted[0, 1:, 1:3] = b[:2, 2:4]
    inserted[0, 0, 0] = a[1, 2, 3]
    body = f"""
%r0 = vector.transpose %a, [2, 0, 1] : vector<A> to vector<R0>
%r1 = vector.shape_cast %r0 : vector<R0> to vector<R1>
%r2 = vector.broadcast %b : vector<B> to vector<R2>
%part = vector.extract_strided_slice %b offsets = [0, 2], sizes = [2, 2], strides = [1, 1] : vector<B> to vector<2x2xf32>
%one = vector.extract %a[1, 2, 3] : f32 from vector<A>
%x = vector.insert %b, %a [1] : vector<B> into vector<A>
%y = vector.insert_strided_slice %part, %x {{offsets = [0, 1, 1], strides = [1, 1]}} : vector<2x2xf32> into vector<A>
%r3 = vector.insert %one, %y [0, 0, 0] : f32 into vector<A>
%r4 = vector.interleave %a, %r3 : vector<A> -> vector<R4>
%even, %r5 = vector.deinterleave %a : vector<A> -> vector<R5>
%r6 = vector.shuffle %a, %r3 [3, 0, 0] : vector<A>, vector<A>
%e:4 = vector.to_elements %part : vector<2x2xf32>
%r7 = vector.from_elements %e#3, %one, %e#0 : vector<3xf32>
%column = vector.extract_strided_slice %a offsets = [0, 1], sizes = [2, 1], strides = [1, 1] : vector<A> to vector<2x1x{n}xf32>
%r8 = vector.broadcast %column : vector<2x1x{n}xf32> to vector<R8>"""
    expected = [
        a.transpose(2, 0, 1),
        a.transpose(2, 0, 1).reshape(6, n),
        np.broadcast_to(b, (5, 3, n)),
        inserted,
        np.stack([a, inserted], -1).reshape(2, 3, -1),
        a[..., 1::2],
        np.concatenate([a, inserted])[[3, 0, 0]],
        np.array([b[1, 3], a[1, 2, 3], b[0, 2]]),
        np.broadcast_to(a[:, 1:2], (2, 4, n)),
    ]
    check(body, [a, b], expected, device=target)


@SIZES
def test_dynamic_positions(n, target):
    a, b = numbers(3, 2, n), numbers(n)
    changed = a.copy()
    changed[2, 1] = b
    changed[1, 0, 2] = a[2, 1, 3]
    body = """
%r0 = vector.extract %a[%i0] : vector<R0> from vector<A>
%one = vector.extract %a[%i0, %i1, 3] : f32 from vector<A>
%x = vector.insert %b, %a [%i0, 1] : vector<B> into vector<A>
%r1 = vector.insert %one, %x [%i1, 0, %i0] : f32 into vector<A>"""
    check(body, [a, b], [a[2], changed], constants=(2, 1), device=target)


def random_move(rng, x):
    """An op on `%v`, up to its result type, and what NumPy makes of `x`."""
    type = f"vector<{type_of(x)}>"
    match rng.integers(6):
        case 0:
            order = rng.permutation(x.ndim).tolist()
            return f"vector.transpose %v, {order} : {type} to RESULT", x.transpose(order)
        case 1 if x.size < 2000 and x.ndim < 5:
            return f"vector.broadcast %v : {type} to RESULT", np.broadcast_to(x, (3, *x.shape))
        case 2:
            offsets = [int(rng.integers(n // 4 + 1)) for n in x.shape]
            y = x[tuple(slice(first, None) for first in offsets)]
            window = f"offsets = {offsets}, sizes = {list(y.shape)}, strides = {[1] * x.ndim}"
            return f"vector.extract_strided_slice %v {window} : {type} to RESULT", y
        case 3:
            rows = rng.integers(len(x), size=len(x)).tolist()
            return f"vector.shuffle %v, %v {rows} : {type}, {type}", x[rows]
        case 4:
            return f"vector.shape_cast %v : {type} to RESULT", x.reshape(rng.permutation(x.shape))
        case _:
            return f"arith.addi %v, %v : {type}", x + x


@pytest.mark.parametrize("seed", [0, 2, 3, 6])
def test_chains_of_moves_on_both_sides_of_the_size_of_registers(seed):
    rng = np.random.default_rng(seed)
    a = x = np.arange(720, dtype=np.int32).reshape(8, 9, 10)
    lines, name = [], "%a"
    for step in range(16):
        op, x = random_move(rng, x)
        op = op.replace("%v", name).replace("RESULT", f"vector<{type_of(x)}>")
        name = "%r0" if step == 15 else f"%x{step}"
        lines.append(f"{name} = {op}")
    check("\n".join(lines), [a], [x])


def test_the_ops_of_2024():
    a = numbers(4)
    body = """
%one = vector.extractelement %a[%k0 : i32] : vector<A>
%all = vector.splat %one : vector<A>
%first = vector.extractelement %a[%c0 : index] : vector<A>
%r0 = vector.insertelement %first, %all[%i0 : index] : vector<A>"""
    check(body, [a], [a[[2, 2, 0, 2]]], constants=(2,))


def test_vectors_of_rank_0(device):
    a, b = np.float32(3), numbers(2)
    body = """
%twice = arith.addf %a, %a : vector<f32>
%four = arith.constant dense<4.0> : vector<f32>
%total = scf.for %i = %c0 to %c3 step %c1 iter_args(%t = %four) -> vector<f32> {
  %next = arith.addf %t, %twice : vector<f32>
  scf.yield %next : vector<f32>
}
%scalar = vector.extract %total[] : f32 from vector<f32>
%r0 = vector.broadcast %scalar : f32 to vector<f32>
%r1 = vector.interleave %a, %twice : vector<f32> -> vector<2xf32>
%r2 = vector.shuffle %a, %four [1, 0, 1] : vector<f32>, vector<f32>"""
    check(body, [a, b], [np.float32(22), np.float32([3, 6]), np.float32([4, 3, 4])], device=device)


@pytest.mark.parametrize("n", [2, 300])
def test_bitcasts_put_low_bits_first(n):
    a = np.random.default_rng(0).integers(0, 2**31, (2, n), np.int32) & ~0x40004000
    nibbles = np.stack([a.view(np.uint8) & 15, a.view(np.uint8) >> 4], -1).reshape(2, -1)
    body = f"""
%r0 = vector.bitcast %a : vector<A> to vector<R0>
%r1 = vector.bitcast %a : vector<A> to vector<R1>
%r2 = vector.bitcast %r1 : vector<R1> to vector<R2>
%r3 = vector.bitcast %a : vector<A> to vector<R3>
%small = vector.bitcast %a : vector<A> to vector<2x{8 * n}xi4>
%r4 = arith.extui %small : vector<2x{8 * n}xi4> to vector<R4>
%r5 = vector.bitcast %small : vector<2x{8 * n}xi4> to vector<A>"""
    views = [a.view(type) for type in (np.int8, np.float16, np.int64, np.float32)]
    check(body, [a], [*views, nibbles.view(np.int8), a])


@SIZES
def test_loops_and_branches_carry_vectors(n, target):
    a, b = numbers(3, 2, n), numbers(3, 2, n, seed=1)
    x, y = a, b
    for i in range(5):
        x, y = (y, x) if i < 2 else (x + y, x[::-1])
    body = """
%x, %y = scf.for %i = %c0 to %c5 step %c1 iter_args(%p = %a, %q = %b) -> (vector<A>, vector<A>) {
  %early = arith.cmpi ult, %i, %c2 : index
  %s, %t = scf.if %early -> (vector<A>, vector<A>) {
    scf.yield %q, %p : vector<A>, vector<A>
  } else {
    %sum = arith.addf %p, %q : vector<A>
    %reversed = vector.shuffle %p, %q [2, 1, 0] : vector<A>, vector<A>
    scf.yield %sum, %reversed : vector<A>, vector<A>
  }
  scf.yield %s, %t : vector<A>, vector<A>
}
%n, %r0, %r1 = scf.while (%i = %c0, %p = %x, %q = %y) : (index, vector<A>, vector<A>) -> (index, vector<A>, vector<A>) {
  %more = arith.cmpi ult, %i, %c3 : index
  scf.condition(%more) %i, %p, %q : index, vector<A>, vector<A>
} do {
^bb0(%i: index, %p: vector<A>, %q: vector<A>):
  %next = arith.addi %i, %c1 : index
  scf.yield %next, %q, %p : index, vector<A>, vector<A>
}"""
    check(body, [a, b], [y, x], device=target)


def test_the_blend_of_an_avx2_transpose():
    a, b = numbers(8), numbers(8, seed=1)
    body = (
        '%r0 = llvm.inline_asm asm_dialect = intel "vblendps $0, $1, $2, 0xcc", "=x,x,x" %a, %b '
        ": (vector<A>, vector<A>) -> vector<A>"
    )
    check(body, [a, b], [np.where([0, 0, 1, 1, 0, 0, 1, 1], b, a)])
    with pytest.raises(hx.Error, match=r"cannot run 'llvm\.inline_asm'"):
        check(body.replace("vblendps", "vdpps"), [a, b], [a])


@pytest.mark.parametrize(
    "op",
    [
        "vector.shape_cast %a : vector<A> to vector<5xf32>",
        "vector.transpose %a, [0, 1] : vector<A> to vector<3x2xf32>",
        "vector.shuffle %a, %a [4] : vector<A>, vector<A>",
        "vector.extract_strided_slice %a offsets = [1], sizes = [2], strides = [1] : vector<A> to vector<A>",
        "vector.insert_strided_slice %a, %a offsets = [1, 0], strides = [1, 1] : vector<A> into vector<A>",
    ],
)
def test_shapes_that_disagree_are_an_error(op):
    shape = {"shape_cast": (5,), "transpose": (3, 2), "shuffle": (1, 3)}
    result = numbers(*shape.get(op.split()[0].removeprefix("vector."), (2, 3)))
    with pytest.raises(hx.Error, match=f"invalid {op.split()[0]}"):
        check(f"%r0 = {op}", [numbers(2, 3)], [result])
