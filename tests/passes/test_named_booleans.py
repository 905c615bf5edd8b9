"""Named linalg ops on i1 do what MLIR's own bodies for them do."""

import numpy as np
import pytest
import real_iree
from kernels import executable, kernel, tensor_body, type_of

import hal_explore as hx

X, Y = np.array([[1, 1, 0, 0]], bool), np.array([[1, 0, 1, 0]], bool)


def named(op, inputs, output):
    """The body of a kernel whose last input is the op's initial value."""
    names, types = "abc"[: len(inputs)], ", ".join(f"tensor<{type}>" for type in inputs)
    start = f"%{'abc'[len(inputs)]} : tensor<{output}>"
    line = (
        f"%r0 = linalg.{op} ins(%{', %'.join(names)} : {types}) outs({start}) -> tensor<{output}>"
    )
    return tensor_body([*inputs, output], [output], line)


@pytest.mark.parametrize(
    ("op", "arrays", "output"),
    [
        ("elementwise <add>", [X, Y], "1x4xi1"),
        ("elementwise <mul>", [X, Y], "1x4xi1"),
        ("elementwise <max_signed>", [X, Y], "1x4xi1"),
        ("pooling_nwc_sum", [X.reshape(1, 4, 1), np.ones(2, bool)], "1x3x1xi1"),
        ("matmul", [X, X.T], "1x1xi1"),
        ("matmul", [X, np.ones((4, 1), "i1")], "1x1xi32"),
        ("copy", [X], "1x4xi8"),
        ("copy", [X], "1x4xf32"),
        ("copy {cast = #linalg.type_fn<cast_unsigned>}", [X], "1x4xi8"),
    ],
)
def test_a_named_op_is_its_generic_form(op, arrays, output, device):
    text = executable(named(op, [*map(type_of, arrays)], output))
    generalized = real_iree.tool("iree-opt", "--linalg-generalize-named-ops", text=text).stdout
    assert "linalg.generic" in generalized
    ours, mlirs = (
        np.asarray(hx.parse(form)["kernel"](*arrays, f"{output}=0", device=device))
        for form in (text, generalized)
    )
    assert ours.tolist() == mlirs.tolist()


def test_add_is_or():
    add = kernel(named("add", ["1x4xi1"] * 2, "1x4xi1"))
    assert np.array_equal(add(X, Y, X), X | Y)


@pytest.mark.parametrize("op", ["sub", "div", "div_unsigned"])
def test_what_mlir_leaves_undefined_is_refused(op):
    with pytest.raises(hx.Error, match="on i1, for which MLIR defines no"):
        kernel(named(op, ["1x4xi1"] * 2, "1x4xi1"))(X, X, X)
