"""A real op is no typo, though we define one of its dialect with a name like it."""

import pytest

import hal_explore as hx


@pytest.mark.parametrize(
    "name", ["llvm.func", "llvm.return", "arm_neon.intr.bfmmla", "bufferization.dealloc_tensor"]
)
def test_it_is_read_as_an_opaque_op(name):
    assert name in str(hx.parse(f"func.func @f(%x: i32) {{\n  {name} %x : i32\n  return\n}}"))
