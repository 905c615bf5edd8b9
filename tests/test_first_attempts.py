"""What people try before they have read the manual leads them to the right call."""

import pytest

import hal_explore as hx

MODEL = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.abs %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}"""
LOG = f"// -----// IR Dump After CSE (cse) //----- //\n{MODEL}\n\n" * 2
ATTEMPTS = {
    "executable-sources": lambda: hx.parse(MODEL.replace("stablehlo.abs", "tosa.abs"))["main"](
        "4xf32"
    ),
    "hx.read_log": lambda: hx.parse(LOG),
    "hx.Profile.load": lambda: hx.example("mlp").fit("phone.json"),
    "hx.Profile(": lambda: hx.example("mlp").fit({"bindings": 8}),
    "a number in place": lambda: hx.example("chain")["chain"].record("?x8xf32", "8x8xf32"),
}


@pytest.mark.parametrize("advice", ATTEMPTS)
def test_the_hint(advice):
    with pytest.raises(hx.Error) as caught:
        ATTEMPTS[advice]()
    assert advice in caught.value.hint


@pytest.mark.parametrize(
    ("read", "message"), [(hx.parse, "is a path"), (hx.iree.sources, "cannot read MODEL.MLIR")]
)
def test_a_path_in_capitals_is_known_for_a_path(read, message):
    with pytest.raises(hx.Error, match=message):
        read("MODEL.MLIR")


def test_a_model_may_be_copied_with_its_markdown_fence():
    assert str(hx.iree.sources(f"```mlir\n{MODEL}\n```\n")) == str(hx.iree.sources(MODEL))


def test_a_model_with_no_variants_yet_says_so():
    assert "executable-sources" in repr(hx.parse(MODEL).fit("cpu"))


def test_a_shape_may_be_copied_from_the_ir():
    recording = hx.example("chain")["chain"].record("tensor<5x8xf32>", "tensor<8x8xf32>")
    assert recording.commands[0].writes[0].length == 5 * 8 * 4


MLP, VIEW = hx.example("mlp"), hx.BufferView.parse("4xf32=1")
EXPORT, MAIN = (next(iter(each.values())) for each in (MLP.exports, MLP.functions))
WRONG_KINDS = {
    "a path": lambda: VIEW.save(None),
    "a path, not NoneType": lambda: hx.replay(None),
    "a path, not int": lambda: hx.Profile.load(3),
    "No such file": lambda: hx.load("~model.mlir"),
    "a list, not a dict": lambda: EXPORT(constants={0: 16}),
    "expected a pass": lambda: MLP.apply([3]),
    "expected a pass or": lambda: MLP.lower(None),
    "stage numbers": lambda: EXPORT.lower("cse")[1.0],
    "edit takes text": lambda: EXPORT.lower("cse")[0].edit(3, 4),
    "no option rtol=": lambda: EXPORT.lower("cse")[0].run(rtol=1),
    "two devices": lambda: hx.compare(MAIN, devices=hx.device()),
    "a number from 0 up": lambda: hx.compare(MAIN, devices=("cpu", "cpu"), rtol="1e-3"),
    "not its subgroup_size": lambda: hx.device().limited_to({"subgroup_size": 4}),
    "byte lengths": lambda: hx.Allocator().allocate((2, 3)),
    "hx.MemoryType": lambda: hx.Allocator().allocate(8, "HOST_LOCAL"),
    "byte ranges": lambda: VIEW.buffer.subspan("4"),
    "cannot be filled with 2": lambda: VIEW.buffer.write(b"ab"),
    "is an integer": lambda: hx.ElementType.from_code("0x21000020"),
    "no part 0.0": lambda: hx.parse(MODEL, part=0.0),
}


@pytest.mark.parametrize("cause", WRONG_KINDS)
def test_an_argument_of_the_wrong_kind(cause):
    with pytest.raises(hx.Error, match=cause):
        WRONG_KINDS[cause]()
