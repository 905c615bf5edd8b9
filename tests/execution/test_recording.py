"""Recordings, against the bytes that really change and against planted faults."""

import json
import re
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import real_iree
from kernels import line_of

import hal_explore as hx

MLP = real_iree.sources(real_iree.program("mlp_128"))
SHAPES = "128x784xf32", "784x256xf32", "256xf32", "256x10xf32"
JOINED = """func.func @main(%a: tensor<3x4xf32>, %b: tensor<3x2xf32>) -> tensor<3x6xf32> {
  %0 = stablehlo.negate %a : tensor<3x4xf32>
  %1 = stablehlo.abs %b : tensor<3x2xf32>
  %2 = stablehlo.concatenate %0, %1, dim = 1 : (tensor<3x4xf32>, tensor<3x2xf32>) -> tensor<3x6xf32>
  return %2 : tensor<3x6xf32>
}"""


def test_ranges_are_the_slices_and_not_the_claimed_bindings():
    recording = hx.parse(MLP)["main"].record(*SHAPES)
    hidden, scores = (
        f"transient 0[0:{128 * 256 * 4}]",
        f"transient 0[131072:{131072 + 128 * 10 * 4}]",
    )
    assert [[str(each) for each in command.writes] for command in recording.commands] == [
        [hidden],
        [scores],
        ["external 0[0:5120]"],
    ]
    assert [str(each) for each in recording.commands[1].reads] == ["argument 3[0:10240]", hidden]
    assert recording.findings == []
    assert "133 KiB transient" in recording._repr_html_()


def test_the_pieces_of_a_strided_slice():
    recording = hx.iree.sources(JOINED)["main"].record("3x4xf32", "3x2xf32")
    writes = (each for command in recording.commands for each in command.writes)
    pieces = sorted(
        (each.offset, each.length) for each in writes if each.buffer.lifetime == "external"
    )
    assert pieces == [(0, 16), (16, 8), (24, 16), (40, 8), (48, 16), (64, 8)]
    assert recording.findings == []


@pytest.mark.parametrize(
    "name", ["transformer_block_128x256", "attention_8x256x64", "layer_norm_1024x768"]
)
def test_correct_programs_have_no_findings(name):
    text = real_iree.program(name)
    recording = hx.parse(real_iree.sources(text))["main"].record(*real_iree.argument_types(name))
    assert len(recording.commands) == real_iree.sources(text).count("stream.cmd.dispatch")
    assert recording.findings == []


def dispatch(number, text=MLP):
    return re.search(
        rf" *stream.cmd.dispatch @main_dispatch_{number}::.*?\n *}}[^\n]*\n", text, re.DOTALL
    )[0]


FAULTS = {
    "uninitialized-read": (MLP.replace(dispatch(0), ""), 1),
    "hazard": (
        MLP.replace(
            dispatch(1) + dispatch(2), f"stream.cmd.concurrent {{\n{dispatch(1)}{dispatch(2)}}}\n"
        ),
        2,
    ),
    "out-of-bounds": (
        MLP.replace(dispatch(2), dispatch(2).replace("[%c0 for %c5120]", "[%c128 for %c5120]")),
        2,
    ),
}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_planted_fault_is_found_on_its_line(kind):
    text, number = FAULTS[kind]
    findings = hx.parse(text)["main"].record(*SHAPES).findings
    finding, *others = sorted(findings, key=lambda found: found.kind != kind)
    # The dispatch that is shifted past the end of the result also leaves its start alone.
    assert [other.kind for other in others] == (
        ["unwritten-result"] if kind == "out-of-bounds" else []
    )
    assert (finding.kind, finding.line) == (
        kind,
        line_of(text, f"stream.cmd.dispatch @main_dispatch_{number}"),
    )


def test_a_plain_call_refuses_a_range_past_its_buffer():
    with pytest.raises(hx.Error, match="5,120 bytes at offset 128 do not fit"):
        hx.parse(FAULTS["out-of-bounds"][0])["main"](*SHAPES)


def test_a_course_that_depends_on_values_needs_them():
    text = """func.func @main(%x: tensor<4xf32>) -> f32 {
      %c0 = arith.constant 0 : index
      %y = arith.addf %x, %x : tensor<4xf32>
      %first = tensor.extract %y[%c0] : tensor<4xf32>
      return %first : f32
    }"""
    function = hx.iree.sources(text)["main"]
    assert "main_dispatch_0" in function.record(np.ones(4, np.float32)).commands[0].name
    with pytest.raises(hx.Error, match="record it with real inputs"):
        function.record("4xf32")


KERNEL_FAULTS = {
    "misaligned": (
        MLP.replace("%c131072 = arith.constant 131072", "%c131072 = arith.constant 131070", 1),
        "offset(%c131072)",
    ),
    "read-only-write": (
        MLP.replace("storage_buffer, Indirect>]", "storage_buffer, ReadOnly>]"),
        "dispatch.tensor.store",
    ),
    "out-of-bounds": (
        MLP.replace("offsets = [0], sizes = [256]", "offsets = [1], sizes = [256]"),
        "offsets = [1]",
    ),
}


@pytest.mark.parametrize("kind", KERNEL_FAULTS)
def test_a_fault_in_a_kernel_is_found_from_shapes_alone(kind):
    text, needle = KERNEL_FAULTS[kind]
    found = [
        each.line for each in hx.parse(text)["main"].record(*SHAPES).findings if each.kind == kind
    ]
    assert found[0] == line_of(text, needle)


CHAIN = """!m = tensor<?x8xf32>
func.func @main(%a: !m, %w: tensor<8x8xf32>) -> !m {
  %0 = stablehlo.dot %a, %w : (!m, tensor<8x8xf32>) -> !m
  %1 = stablehlo.dot %0, %w : (!m, tensor<8x8xf32>) -> !m
  %2 = stablehlo.dot %1, %w : (!m, tensor<8x8xf32>) -> !m
  %3 = stablehlo.dot %2, %w : (!m, tensor<8x8xf32>) -> !m
  return %3 : !m
}"""


def test_lifetimes_reuse_and_the_peak():
    recording = hx.iree.sources(CHAIN.replace("?", "16"))["main"].record("16x8xf32", "8x8xf32")
    lives = [(x.first, x.last, x.range.length, x.reuses) for x in recording.lifetimes]
    assert lives == [(0, 1, 512, False), (1, 2, 512, False), (2, 3, 512, True)]
    assert recording.peak_bytes == 1024


@pytest.mark.parametrize("rows", [3, 2**32 + 5])
def test_each_constant_has_a_meaning_and_a_formula_that_gives_its_value(rows):
    commands = hx.iree.sources(CHAIN)["main"].record(f"{rows}x8xf32", "8x8xf32").commands
    meanings = [each for command in commands for each in command.meanings]
    named = {(each.meaning, each.value) for each in meanings}
    assert ("dimension 0 of argument 0, low word", rows % 2**32) in named
    assert ("dimension 0 of argument 0, high word", rows >> 32) in named
    assert ("byte offset of binding 2, low word", -(-rows * 32 // 64) * 64 % 2**32) in named
    for each in meanings:
        scope = {"arg0": SimpleNamespace(dim0=rows), "align": lambda x, n: -(-x // n) * n}
        assert eval(each.formula, scope) % 2**32 == each.value, each


def test_a_command_gives_its_kernel_and_its_values(rng):
    a, w = (rng.integers(-2, 3, shape).astype(np.float32) for shape in ((5, 8), (8, 8)))
    main = hx.iree.sources(CHAIN)["main"]
    command, expected = main.record(a, w).commands[2], a @ w @ w
    a[:] = 0
    np.testing.assert_array_equal(command.inputs[0], expected)
    np.testing.assert_array_equal(command.outputs[0], expected @ w)
    np.testing.assert_array_equal(
        command.kernel(*command.inputs, constants=command.constants), expected @ w
    )
    with pytest.raises(hx.Error, match="real inputs"):
        _ = main.record("5x8xf32", "8x8xf32").commands[2].inputs


@pytest.mark.parametrize(
    ("text", "shapes", "number"),
    [
        (CHAIN, [(5, 8), (8, 8)], 2),
        (JOINED, [(3, 4), (3, 2)], -1),
        (CHAIN.replace("f32", "bf16"), [(5, 8), (8, 8)], 1),
    ],
    ids=["dynamic", "partly written", "bf16"],
)
def test_a_reproducer_runs_here_and_in_real_iree(text, shapes, number, rng, tmp_path, monkeypatch):
    dtype = ml_dtypes.bfloat16 if "bf16" in text else np.float32
    inputs = [rng.integers(-1, 2, each).astype(dtype) for each in shapes]
    path = hx.iree.sources(text)["main"].record(*inputs).commands[number].save(tmp_path / "new")
    monkeypatch.chdir(path.parent)
    commands = [line.split()[1:] for line in path.read_text().split("\n")[1:4]]
    for command in commands:
        result = real_iree.tool(*command)
        assert result.returncode == 0, result.stderr + result.stdout
        assert "[SUCCESS]" in result.stdout or command[0] == "iree-compile"


def irees_dispatches(module, shapes, folder):
    """The constants and bindings of each dispatch that real IREE's runtime issues."""
    flags = "--compile-from=executable-sources", "--iree-hal-indirect-command-buffers=false"
    real_iree.tool("iree-compile", "-", *flags, "-o", folder / "a.vmfb", text=str(module))
    inputs = (f"--input={each}" for each in shapes)
    run = f"--module={folder}/a.vmfb", "--device=local-sync", "--function=main"
    real_iree.tool("iree-run-module", *run, *inputs, f"--device_replay_output={folder}/replay")
    data = (folder / "replay").read_bytes()
    for line in real_iree.tool(
        "iree-dump-replay", "--format=jsonl", folder / "replay"
    ).stdout.splitlines():
        if (record := json.loads(line)).get("payload_type") == "dispatch":
            places = (record["payload"][f"{each}_range"] for each in ("constants", "bindings"))
            words, bindings = (data[each["offset"] :][: each["length"]] for each in places)
            yield (
                tuple(np.frombuffer(words, "u4").tolist()),
                np.frombuffer(bindings, "u8").reshape(-1, 4)[:, :3].tolist(),
            )


def numbered(dispatches):
    """With buffers numbered as they first appear."""
    seen = {}
    return [
        (words, [(seen.setdefault(buffer, len(seen)), *range) for buffer, *range in bindings])
        for words, bindings in dispatches
    ]


@pytest.mark.parametrize(
    "name", ["mlp_128", "attention_8x256x64", "transformer_block_128x256", "dynamic"]
)
def test_the_commands_are_those_of_irees_own_replay(name, tmp_path):
    module = hx.iree.sources(CHAIN if name == "dynamic" else real_iree.program(name))
    shapes = ("5x8xf32", "8x8xf32") if name == "dynamic" else real_iree.argument_types(name)
    ours = [(each.constants, each.bindings) for each in module["main"].record(*shapes).commands]
    assert numbered(ours) == numbered(irees_dispatches(module, shapes, tmp_path)) != []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "[%c0 for %c1024]",
            "[%arg0 for %c1024]",
            "%arg0 .* different types: !hal.buffer_view and index",
        ),
        ("[%c0 for %c1024]", "[%c0 0 for %c1024]", "expected 'for'"),
        (
            "%c3072 = arith.constant 3072 : index",
            "%c3072 = arith.constant 3072.0 : f32",
            "f32 and index",
        ),
    ],
)
def test_a_stream_op_with_a_wrong_operand_is_refused(old, new, message):
    text = str(hx.example("mlp"))
    assert old in text
    with pytest.raises(hx.Error, match=message) as caught:
        hx.parse(text.replace(old, new))["classify"].record(
            "8x32xf32", "32x24xf32", "24xf32", "24x10xf32"
        )
    assert caught.value.line
