"""Scalar ops and loops in host functions, against Python's own arithmetic."""

import math
import operator

import pytest

import hal_explore as hx


def function(arguments, result, body):
    text = f"func.func @f({arguments}) -> {result} {{\n{body}\nreturn %r : {result} }}"
    return hx.parse(text)["f"]


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
@pytest.mark.parametrize("order", ["o", "u"])
def test_a_float_comparison_says_what_nan_gives(order, name):
    compare = function("%a: f32, %b: f32", "i1", f"%r = arith.cmpf {order}{name}, %a, %b : f32")
    for a, b in ((1.0, 2.0), (2.0, 2.0), (2.0, -math.inf)):
        assert compare(a, b) == getattr(operator, name)(a, b)
    assert compare(math.nan, 1.0) == (order == "u")


def test_a_float_becomes_an_integer_by_truncation():
    convert = function("%a: f32", "i32", "%r = arith.fptosi %a : f32 to i32")
    assert [convert(2.75), convert(-2.75)] == [2, -2]
    with pytest.raises(hx.Error, match="nan is not an integer"):
        convert(math.nan)


@pytest.mark.parametrize(
    ("op", "cause"), [("divsi", "division by zero"), ("remui", "division by zero")]
)
def test_dividing_by_zero_is_an_error(op, cause):
    with pytest.raises(hx.Error, match=cause):
        function("%a: i32, %b: i32", "i32", f"%r = arith.{op} %a, %b : i32")(7, 0)


def test_a_while_loop_carries_its_values():
    gcd = function(
        "%a: i32, %b: i32",
        "i32",
        """%zero = arith.constant 0 : i32
        %r, %rest = scf.while (%x = %a, %y = %b) : (i32, i32) -> (i32, i32) {
          %more = arith.cmpi ne, %y, %zero : i32
          scf.condition(%more) %x, %y : i32, i32
        } do {
        ^bb0(%x: i32, %y: i32):
          %z = arith.remui %x, %y : i32
          scf.yield %y, %z : i32, i32
        }""",
    )
    assert [gcd(a, b) for a, b in ((84, 36), (17, 5), (9, 0))] == [12, 1, 9]


@pytest.mark.parametrize(("op", "wrong"), [("expect_true", 0), ("expect_false", 1)])
def test_a_scalar_expectation_fails_only_when_it_is_false(op, wrong):
    expect = function("%r: i32", "i32", f"check.{op}(%r) : i32")
    assert expect(1 - wrong) == 1 - wrong
    with pytest.raises(hx.Error, match=f"check.{op} failed"):
        expect(wrong)
