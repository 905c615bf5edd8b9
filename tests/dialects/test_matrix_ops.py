"""Reading and printing matrix instructions and the GPU vendors' ops."""

import pytest
import real_iree

import hal_explore as hx
from hal_explore.dialects import matrix
from hal_explore.dialects.opaque import is_opaque

TEXT = (real_iree.ROOT / "tests/data/every_matrix_op.mlir").read_text()


@pytest.mark.parametrize("flags", [(), ("print_generic_op_form",)])
def test_every_op_is_defined_and_prints_back(flags):
    module = hx.parse(real_iree.canonical(TEXT, *flags))
    assert not [op.name for op in module.op.walk() if is_opaque(op)]
    assert {op.name for op in module.op.walk()} >= {op.name for op in matrix.OPS}
    assert real_iree.canonical(str(module)) == real_iree.canonical(TEXT)


def test_options_in_braces_are_not_taken_for_plain_attributes():
    older = TEXT.replace("row_mask(3) bank_mask(2)", "bank_mask(2)").replace(
        "bank_mask(2) bound_ctrl(true)", "bank_mask(2) {row_mask = 3 : i32, bound_ctrl = true}"
    )
    assert older != TEXT
    assert real_iree.canonical(str(hx.parse(older))) == real_iree.canonical(TEXT)


def test_a_spelling_that_we_lack_stays_opaque():
    module = hx.parse(TEXT.replace("amdgpu.mfma 32x32x8 %a", "amdgpu.mfma %a"))
    assert [op.name for op in module.op.walk() if is_opaque(op)] == ["amdgpu.mfma"]
