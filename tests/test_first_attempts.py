"""What people try before they have read the manual leads them to the right call."""

import pytest

import hal_explore as hx

MODEL = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.abs %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}"""
LOG = f"// -----// IR Dump After CSE (cse) //----- //\n{MODEL}\n\n" * 2
ATTEMPTS = {
    "executable-sources": lambda: hx.parse(MODEL)["main"]("4xf32"),
    "hx.read_log": lambda: hx.parse(LOG),
    "read_bytes": lambda: hx.iree.sources("model.mlir"),
    "hx.Profile.load": lambda: hx.example("mlp").fit("phone.json"),
    "hx.Profile(": lambda: hx.example("mlp").fit({"bindings": 8}),
    "a number in place": lambda: hx.example("chain")["chain"].record("?x8xf32", "8x8xf32"),
}


@pytest.mark.parametrize("advice", ATTEMPTS)
def test_the_hint(advice):
    with pytest.raises(hx.Error) as caught:
        ATTEMPTS[advice]()
    assert advice in caught.value.hint


def test_a_model_with_no_variants_yet_says_so():
    assert "executable-sources" in repr(hx.parse(MODEL).fit("cpu"))


def test_a_shape_may_be_copied_from_the_ir():
    recording = hx.example("chain")["chain"].record("tensor<5x8xf32>", "tensor<8x8xf32>")
    assert recording.commands[0].writes[0].length == 5 * 8 * 4
