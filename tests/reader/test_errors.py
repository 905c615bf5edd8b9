"""Bad IR gives an error that names the cause, the line and the likely fix."""

import re
from pathlib import Path

import iree.compiler
import pytest
import real_iree
from kernels import SPELLINGS, executable, line_of

import hal_explore as hx
from hal_explore.dialects.registry import OPS
from hal_explore.reader.spelling import intended_op

BUFFER = "%m = SUBSPAN(0) : memref<4xf32>\n"


def refusal(text):
    with pytest.raises(hx.Error) as raised:
        hx.parse(text)
    return raised.value


def test_a_misspelt_op_gets_a_caret_and_a_suggestion():
    error = refusal("func.func @f(%a: f32) {\n  %b = arith.adf %a, %a : f32\n  return\n}")
    assert str(error).split("\n") == [
        "unknown op 'arith.adf'",
        "  --> <text>:2:8",
        "    2 | %b = arith.adf %a, %a : f32",
        "      |      ^^^^^^^^^",
        "hint: did you mean 'arith.addf'?",
    ]


def test_no_real_op_is_taken_for_a_misspelling():
    generated = Path(iree.compiler.__path__[0]).glob("dialects/*_ops_gen.py")
    names = {
        name
        for path in generated
        for name in re.findall(r'OPERATION_NAME = "(.*)"', path.read_text())
    }
    assert len(names) > 1000
    assert [name for name in names - OPS.keys() if intended_op(name)] == []


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_ordinals_are_checked_against_the_layout(spelling):
    text = executable(BUFFER + "%c = CONSTANT(0) : i32", spelling=spelling)
    error = refusal(text.replace("binding(0)", "binding(5)"))
    assert (error.message, error.line) == (
        "the layout has no binding 5 in set 0",
        line_of(text, "%m ="),
    )
    assert error.hint == "the bindings of set 0 are: 0"
    error = refusal(
        text.replace("ordinal(0) : i32", "ordinal(1) : i32").replace("load[0]", "load[1]")
    )
    assert "push constant ordinal 1 is out of bounds" in error.message
    assert error.line == line_of(text, "%c =")
    if spelling != "3.x":
        assert refusal(text.replace("set(0)", "set(3)")).message == "the layout has no set 3"


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (
            "<0, storage_buffer>",
            "<0, storage_buffer>, <0, storage_buffer>",
            "duplicate binding ordinal 0",
        ),
        ("sets = [", "sets = [<0, bindings = []>, ", "duplicate set ordinal 0"),
        (
            "    builtin.module",
            "hal.executable.export @other ordinal(0) layout(#layout)\nbuiltin.module",
            "duplicate export ordinal 0",
        ),
        (
            "    builtin.module",
            "hal.executable.export @kernel ordinal(1) layout(#layout)\nbuiltin.module",
            "@kernel is already defined",
        ),
        ("@kernel()", "@kernel(%x: i32)", "must have no arguments or results"),
        ("<0, storage_buffer>", "<0, storage_buffer, Readonly>", "did you mean 'ReadOnly'"),
        ("layout(#layout) set", "layout(#layuot) set", "did you mean '#layout'"),
        ("set(0) ", "", "needs set"),
        ("return", "", "end it with 'return'"),
    ],
)
def test_structure(before, after, message):
    text = executable(BUFFER, spelling="2024-08")
    assert before in text
    assert message in str(refusal(text.replace(before, after)))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%bad = hal.interface.workgroup.id[3] : index", "workgroup dimension 3 is out of bounds"),
        ("%bad = SUBSPAN(0) : memref<?x?xf32>{%i}", "2 dynamic dimensions but 1"),
        (
            "%bad = SUBSPAN(0) : !DISPATCH.tensor<readonly:tensor<4xf32>>{%i}",
            "0 dynamic dimensions but 1",
        ),
        (
            "%bad = arith.addi %late, %i : index\n%late = arith.constant 1 : index",
            "%late is used before its definition",
        ),
        ("%bad = arith.addi %bad, %i : index", "%bad is used before its definition"),
        ("%bad = arith.addi %ii, %i : index", "%ii is used but never defined"),
        ("%bad = my.op %nowhere : index", "%nowhere is used but never defined"),
        ("%bad = arith.addf %i, %i : f32", "different types: index and f32"),
        ("%bad = arith.addf %i, %i : index", "arith.addf"),
        ("%bad = arith.addi %i %i : index", "expected ','"),
        ("%bad = memref.load %m[%i, %i] : memref<4xf32>", "takes 1 indices, not 2"),
        ("%bad = arith.extui %i : index to i8", "cannot cast index to i8"),
        (
            "%bad = arith.constant dense<[1, 2, 3]> : tensor<2xi32>",
            "brackets do not match the shape [2]",
        ),
        ("%bad = arith.constant dense<300> : tensor<2xi8>", "300 does not fit in 8 bits"),
        ('%bad = my.op "never closed', "this string never ends"),
        (
            "%bad = linalg.matmul ins(%t, %t : tensor<2x3xf32>, tensor<2x3xf32>) outs(%t : tensor<2x3xf32>) -> tensor<2x3xf32>",
            "shapes of linalg.matmul disagree",
        ),
        (
            "%bad = DISPATCH.tensor.load %d, offsets = [0], sizes = [4], strides = [1] : !DISPATCH.tensor<readonly:tensor<4xf32>> -> tensor<5xf32>",
            "sizes [4] do not make the shape [5]",
        ),
    ],
)
def test_a_fault_in_a_kernel(body, message):
    start = "%i = arith.constant 0 : index\n%t = tensor.empty() : tensor<2x3xf32>\n%d = SUBSPAN(0) : !DISPATCH.tensor<readonly:tensor<4xf32>>\n"
    text = executable(BUFFER + start + body)
    error = refusal(text)
    assert message in error.message
    assert error.line == line_of(text, "%bad =")


def test_a_definition_must_dominate_its_uses():
    error = refusal("""func.func @f(%c: i1) {
      cf.cond_br %c, ^one, ^both
    ^one:
      %x = arith.constant 1 : i32
      cf.br ^both
    ^both:
      %y = arith.addi %x, %x : i32
      return
    }""")
    assert (error.line, error.hint) == (7, "it is defined on line 4")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], r"is a compiled module \(.vmfb\)"),
        (["--iree-vm-emit-polyglot-zip=false"], r"is a compiled module \(.vmfb\)"),
    ],
)
def test_irees_binary_files_are_named(flags, message, tmp_path):
    path = tmp_path / "module.mlir"
    real_iree.tool(
        "iree-compile", "-", *real_iree.VMVX, *flags, "-o", path, text=real_iree.program("add_80")
    )
    for read in (
        lambda: hx.load(path),
        lambda: hx.parse(path.read_bytes()),
        lambda: hx.parse(path.read_text("latin-1")),
    ):
        with pytest.raises(hx.Error, match=message):
            read()


def test_mixing_up_paths_and_text(tmp_path):
    assert "hx.load" in refusal("model.mlir").hint
    with pytest.raises(hx.Error, match="hx.parse"):
        hx.load("func.func @f() {\n}")
    with pytest.raises(hx.Error, match="No such file"):
        hx.load(tmp_path / "absent.mlir")
