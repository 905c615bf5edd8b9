"""A command's values, as the explorer shows them."""

import pytest

import hal_explore as hx
from hal_explore.views.buffer_view import values_html


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        ("4xf32=nan -2 inf 0.5", "4xf32 · from -2.0 to 0.5, 1 NaN, 1 infinite<"),
        ("2xbf16=nan nan", "2xbf16 · 2 NaN<"),
        ("2xf8E4M3FN=1 2", "2xf8E4M3FN · from 1 to 2<"),
        ("3xi4=-3 7 0", "3xi4 · from -3 to 7<"),
        ("100xi64=5", "100xi64 · from 5 to 5 · 32 of 100 shown<"),
        ("2xi1=0 1", "2xi1<"),
        ("1xcomplex<f32>=0", "1xcf64<"),
        ("0xf32=", "0xf32"),
        ("1x*32=12E45678", "1x*32<"),
    ],
)
def test_the_range_is_of_all_the_elements(text, facts):
    view = hx.BufferView.parse(text)
    assert facts in values_html("Input 0", view.type, view.buffer)
