"""`hx.diff`, on programs whose differences are known because they are made here."""

import gzip
import re
from base64 import b64decode

import pytest
import real_iree

import hal_explore as hx
from hal_explore.cli import main

T = "tensor<4x4xf32>"
OPS = {
    "exp": "math.exp {x} : {T}",
    "tanh": "math.tanh {x} : {T}",
    "neg": "arith.negf {x} : {T}",
    "add": "arith.addf {x}, {w} : {T}",
    "product": "linalg.matmul ins({x}, {w} : {T}, {T}) outs(%x : {T}) -> {T}",
}


def chain(*steps, type=T):
    """Each step is an op and, if it takes one, the letter of its other operand."""
    lines, x = [], "%x"
    for number, step in enumerate(steps):
        name, _, weight = step.partition(" ")
        lines.append(f"%{number} = " + OPS[name].format(x=x, w=f"%{weight}", T=type))
        x = f"%{number}"
    arguments = ", ".join(f"%{name}: {type}" for name in "xabc")
    body = "\n".join(lines)
    return f"func.func @main({arguments}) -> {type} {{\n{body}\nreturn {x} : {type}\n}}"


def changes(before, after):
    """Of dispatches, by their places among the dispatches."""
    diff = hx.diff(hx.parse(before), hx.parse(after))

    def places(commands, recording):
        dispatches = [command for command in recording.commands if command.bindings]
        return [dispatches.index(command) for command in commands if command.bindings]

    for side in ("before", "after"):
        numbers = [command.number for match in diff.matches for command in getattr(match, side)]
        assert sorted(numbers) == list(range(len(getattr(diff, side).commands)))
    found = [
        (m.kind, places(m.before, diff.before), places(m.after, diff.after)) for m in diff.changes
    ]
    return [change for change in found if change[1] or change[2]]


def test_an_op_in_the_middle_is_added_or_gone_though_the_numbers_shift():
    short, long = chain("add a", "exp", "add b"), chain("add a", "neg", "exp", "add b")
    assert changes(short, short) == []
    assert changes(short, long) == [("added", [], [1])]
    assert changes(long, short) == [("gone", [1], [])]


def test_of_equal_kernels_the_data_flow_says_which_is_new():
    before, after = chain("add a", "add c"), chain("add a", "add b", "add c")
    assert changes(before, after) == [("added", [], [1])]


def test_an_op_that_is_replaced_in_each_layer_is_changed():
    before, after = (chain("product a", op, "product b", op) for op in ("exp", "tanh"))
    assert changes(before, after) == [("changed", [1], [1]), ("changed", [3], [3])]
    assert "gains math.tanh f32; loses math.exp f32" in repr(
        hx.diff(hx.parse(before), hx.parse(after))
    )


def test_other_shapes_are_a_change():
    before, after = chain("exp"), chain("exp", type="tensor<8x8xf32>")
    assert changes(before, after) == [("changed", [0], [0])]
    text = repr(hx.diff(hx.parse(before), hx.parse(after)))
    assert "bytes read and written: 128 B → 512 B (4.0×)" in text


def test_fusion_is_named_only_where_the_arithmetic_adds_up():
    unfused = chain("exp", "add a", "tanh")
    fused = real_iree.sources(unfused)
    assert changes(unfused, fused) == [("fused", [0, 1, 2], [0])]
    assert changes(fused, unfused) == [("split", [0], [0, 1, 2])]
    for other in (chain("exp", "add a", "neg"), chain("exp", "add b", "tanh")):
        assert "fused" not in [kind for kind, *_ in changes(other, fused)]


def test_another_target_and_other_offsets_are_no_change():
    text = chain("product a", "product b", "product c")
    longer = chain("product a", "product a", "product b", "product c")
    vulkan = str(hx.iree.sources(text, ["--iree-hal-target-device=vulkan"]))
    assert changes(real_iree.sources(text), vulkan) == []
    assert [kind for kind, *_ in changes(vulkan, real_iree.sources(longer))] == ["added"]


def test_compiled_kernels_are_matched_by_name_and_say_so():
    text = chain("add a")
    compiled = real_iree.tool("iree-compile", "-", *real_iree.CPU, "--compile-to=hal", text=text)
    diff = hx.diff(hx.parse(real_iree.sources(text)), hx.parse(compiled.stdout))
    assert {match.kind for match in diff.matches} == {"same name"}
    assert "their code was not compared" in repr(diff)


def test_times_are_side_by_side_and_a_click_shows_the_kernels():
    functions = (hx.parse(chain(op))["main"] for op in ("exp", "tanh"))
    diff = hx.diff(*(function.profile(*["4x4xf32=1"] * 4, roof=False) for function in functions))
    assert "sum of the commands that were timed" in repr(diff)
    panel = diff.explore().panel
    assert "data-diff" not in panel.html
    panel.selected = "match-0"
    assert "data-diff" in panel.html


def test_other_things_are_refused():
    with pytest.raises(hx.Error, match="not str"):
        hx.diff("a.mlir", "b.mlir")
    two = hx.parse(chain("exp") + chain("exp").replace("@main", "@other"))
    with pytest.raises(hx.Error, match="this has main, other"):
        hx.diff(two, two)
    assert hx.diff(two["main"], two["other"]).changes == []


def test_the_report_has_each_change(tmp_path):
    for op in ("exp", "tanh"):
        (tmp_path / f"{op}.mlir").write_text(chain(op))
    before, after, page = (tmp_path / name for name in ("exp.mlir", "tanh.mlir", "diff.html"))
    assert main(["report", str(after), f"--against={before}", f"--output={page}"]) == 0
    answers = re.findall(r'data-role="answers">(.*?)<', page.read_text())
    assert b"gains math.tanh f32" in gzip.decompress(b64decode(answers[0]))
    assert main(["report", str(after), f"--against={before}", f"--output={before}"]) != 0
