"""What an edit leaves alone is neither read nor compiled again, and is still the new text's."""

import kernels
import numpy as np
import pytest

import hal_explore as hx
from hal_explore.backends.cpu import compiler as cpu

BODY = """%a = SUBSPAN(0) : memref<4xi32>
%b = SUBSPAN(1) : memref<1xi32>
%c0 = arith.constant 0 : index
%at = CONSTANT(0) : i32
%i = arith.index_cast %at : i32 to index
%x = memref.load %a[%i] : memref<4xi32>
%y = arith.addi %x, %x : i32
memref.store %y, %b[%c0] : memref<1xi32>"""
TEXT, VALUES = kernels.executable(BODY), np.int32([5, 6, 7, 8])


def run(text, at=1, device="cpu"):
    return np.asarray(hx.parse(text)["kernel"](VALUES, constants=[at], device=device)).item()


def test_an_untouched_kernel_is_not_compiled_again(monkeypatch):
    assert run(TEXT) == 12
    monkeypatch.setattr(cpu, "run_passes", None)
    assert run(f"// A remark.\n{TEXT}") == 12
    with pytest.raises(TypeError):
        run(TEXT.replace("addi", "xori"))


def test_an_edit_takes_effect(device):
    assert [run(x, device=device) for x in (TEXT, TEXT.replace("addi", "muli"), TEXT)] == [
        12,
        36,
        12,
    ]


def test_an_alias_is_part_of_what_uses_it():
    text = "#addend = 100 : i32\n" + TEXT.replace(
        "%y = arith.addi %x, %x", "%k = arith.constant #addend\n%y = arith.addi %x, %k"
    )
    assert [run(text), run(text.replace("100", "200"))] == [106, 206]


def test_a_fault_names_the_line_of_the_newest_text(device):
    for text in (TEXT, "\n" * 7 + TEXT):
        with pytest.raises(hx.Error) as caught:
            run(text, 9, device)
        assert caught.value.line == kernels.line_of(text, "memref.load")


def test_an_edit_to_a_resource_behind_an_alias():
    program = kernels.executable(
        kernels.tensor_body([], ["2xi32"], "%r0 = arith.constant #weights")
    )
    for values in ([1, 2], [7, 8]):
        text = f"""#weights = dense_resource<blob> : tensor<2xi32>\n{program}
        {{-# dialect_resources: {{ builtin: {{ blob: "0x04000000{np.int32(values).tobytes().hex()}" }} }} #-}}"""
        assert np.asarray(hx.parse(text)["kernel"]()).tolist() == values


def test_an_edit_to_the_layout_around_a_function():
    text = kernels.executable("%a = SUBSPAN(0, 1) : memref<1xi32>", "2024-07")
    alias, rest = (
        text.replace("func.func", "util.func").replace("return", "util.return").split("\n", 1)
    )
    text = rest.replace("#layout", alias.partition(" = ")[2])
    hx.parse(text)
    with pytest.raises(hx.Error, match="no binding 1"):
        hx.parse(text.replace("<1, storage_buffer>", "<0, storage_buffer>"))
