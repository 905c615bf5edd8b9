"""YAML call traces, as IREE wrote them and as we do."""

import base64
import shutil

import numpy as np
import pytest
import real_iree

import hal_explore as hx

PROGRAM = """func.func @scale(%x: tensor<?x2xf32>, %k: f32) -> (tensor<?x2xf32>, i32) {
  %0 = linalg.map ins(%x : tensor<?x2xf32>) outs(%x : tensor<?x2xf32>) (%a: f32, %b: f32) {
    %y = arith.mulf %a, %k : f32
    linalg.yield %y : f32
  }
  %n = arith.fptosi %k : f32 to i32
  return %0, %n : tensor<?x2xf32>, i32
}"""
HEAD = """type: context_load
---
type: module_load
module: {type: builtin, name: hal}
---
type: module_load
module: {type: bytecode, name: module, path: sub/scale.mlir}
---
type: call
function: module.scale
args:
- ARGUMENT
- {type: value, f32: 2.5}
results:
- !hal.buffer_view 2x2xf32=[2.5 5][7.5 10]
- {type: value, i32: 2}
---
"""
BINARY = base64.b64encode(np.float32([1, 2, 3, 4]).tobytes()).decode()
VIEW = "type: hal.buffer_view\n  shape: {}\n  element_type: {}\n  {}"
ARGUMENTS = {
    "inline": "!hal.buffer_view 2x2xf32=1 2 3 4",
    "a file": "!hal.buffer_view '@sub/x.npy'",
    "names": VIEW.format("2x2", "f32", "contents: 1 2 3 4"),
    "codes of 2021": VIEW.format("[2, 2]", 50331680, "encoding_type: 1\n  contents: '[1 2][3 4]'"),
    "a list": VIEW.format("[2, 2]", "0x21000020", "contents: [[1, 2], [3, 4]]"),
    "binary": VIEW.format("\n  - 2\n  - 2", 553648160, f"contents: !!binary |\n    {BINARY}"),
}


@pytest.fixture
def replay(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/scale.mlir").write_text(real_iree.sources(PROGRAM))
    np.save(tmp_path / "sub/x.npy", np.float32([[1, 2], [3, 4]]))

    def run(text, **options):
        (tmp_path / "calls.yaml").write_bytes(text.encode())
        return hx.replay(tmp_path / "calls.yaml", **options)

    return run


@pytest.mark.parametrize("form", ARGUMENTS)
def test_each_form_of_argument(form, replay):
    text = HEAD.replace("ARGUMENT", ARGUMENTS[form])
    for saved, where in (text, "cpu"), ("\ufeff# é\n" + text.replace("\n", "\r\n"), "vulkan"):
        (call,) = replay(saved, device=where)
        assert (call.function, str(call.results[0]), call.is_checked) == (
            "module.scale",
            "2x2xf32=[2.5 5][7.5 10]",
            True,
        )


GOOD = HEAD.replace("ARGUMENT", ARGUMENTS["inline"])


@pytest.mark.parametrize(
    ("old", "new", "message", "line"),
    [
        ("7.5 10", "7.5 11", r"result 0 .* index 3 \(10.0\)", 15),
        ("i32: 2", "i32: 3", "result 1", 16),
        ("- {type: value, i32: 2}\n", "", "gave 2 results", 9),
        ("module.scale", "module.scales", "did you mean 'scale'", 9),
        ("type: call", "type: cal", "did you mean 'call'", 9),
        ("=1 2 3 4", "=1 2 3", "4 elements", 12),
        ("!hal.buffer_view 2x2xf32=1 2 3 4", "2x2xf32=1", "no tag", 12),
        (GOOD, "# nothing", "no events", None),
        ("sub/scale", "sub/gone", "cannot read", 6),
        ("name: hal}", "name: hal", "not YAML", 5),
        ("---\ntype: call", "type: call", "given twice", 8),
        ("context_load", "context_load\nhal_explore_format: 2", "has format 2", 1),
        ("context_load", "[" * 100_000, "nesting depth", 1),
        (
            ARGUMENTS["inline"],
            VIEW.format("3x2", "f32", f"contents: !!binary {BINARY}"),
            "24 bytes",
            12,
        ),
        (ARGUMENTS["inline"], VIEW.format("2x2", "f32", "encoding_type: 0"), "opaque", None),
    ],
    ids=lambda each: str(each)[:20],
)
def test_what_is_wrong_is_named_with_its_line(old, new, message, line, replay):
    with pytest.raises(hx.Error, match=message) as caught:
        replay(GOOD.replace(old, new))
    assert line in (None, caught.value.line)


@pytest.mark.parametrize("rows", [1, 500])
def test_a_saved_call_replays_bit_for_bit_from_another_folder(rows, rng, tmp_path):
    x = rng.standard_normal((rows, 2), np.float32)
    x[0, 0] = np.nan
    (tmp_path / "a").mkdir()
    hx.parse(real_iree.sources(PROGRAM))["scale"].save_trace(tmp_path / "a/call.yaml", x, 0.1)
    (call,) = hx.replay(shutil.move(tmp_path / "a", tmp_path / "b") / "call.yaml")
    assert call.is_checked
    assert bytes(call.arguments[0]) == x.tobytes()
    np.testing.assert_array_equal(call.results[0], x * np.float32(0.1))


def test_a_trace_of_format_1_still_opens():
    (call,) = hx.replay(real_iree.ROOT / "tests/data/call.v1.yaml")
    assert (str(call.results[0]), call.results[1], call.is_checked) == ("1x2xf32=[3 -6]", 3, True)
