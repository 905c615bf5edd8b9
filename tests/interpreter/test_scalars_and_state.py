"""Small host functions: their scalars, their globals, and what they may not do."""

import numpy as np
import pytest

import hal_explore as hx
from hal_explore.cli import main

COUNTER = """util.global private mutable @n = 0 : i32
util.func public @f() -> i32 {
  %old = util.global.load @n : i32
  %one = arith.constant 1 : i32
  %same = arith.constant 1 : i32
  %new = arith.addi %old, %same : i32
  util.global.store %new, @n : i32
  util.return %new : i32
}"""


def identity(type):
    return f"func.func @f(%a: {type}) -> {type} {{ return %a : {type} }}"


@pytest.mark.parametrize(
    ("given", "expected", "status"),
    [
        ("f32=2.7", "f32=2.7", 0),
        ("f32=2.7", "i32=2", 1),
        ("f32=1", "2xf32=1", 1),
        ("i64=4294967301", "i32=5", 1),
        ("i64=2", "f32=2", 1),
        ("i8=-1", "i32=-1", 0),
    ],
)
def test_an_expected_scalar(given, expected, status, tmp_path):
    (path := tmp_path / "f.mlir").write_text(identity(given.partition("=")[0]))
    assert (
        main(["run", f"--module={path}", f"--input={given}", f"--expected_output={expected}"])
        == status
    )


@pytest.mark.parametrize(
    ("type", "value"), [("i1", True), ("ui8", 200), ("i8", -3), ("bf16", 1.5), ("index", 2**40)]
)
def test_a_saved_scalar_replays(type, value, tmp_path):
    hx.parse(identity(type))["f"].save_trace(tmp_path / "call.yaml", value)
    assert hx.replay(tmp_path / "call.yaml")[0].results == (value,)


def test_a_check_starts_from_fresh_globals():
    trace = hx.parse(COUNTER).lower("cse")
    assert trace[1].changed
    assert [trace[0].run(), trace[0].run()] == [1, 2]
    assert trace.check().first_difference is None


def test_a_recording_leaves_its_arguments_alone():
    store = hx.parse("""util.func public @f(%a: !hal.buffer) {
      %c0 = arith.constant 0 : index
      %v = arith.constant 77 : i32
      hal.buffer.store<%a : !hal.buffer>[%c0] value(%v : i32)
      util.return
    }""")["f"]
    store.record(memory := np.zeros(1, np.int32))
    assert memory.tolist() == [0]
    store(memory)
    assert memory.tolist() == [77]


def test_an_alias_in_a_stream_op():
    first = hx.parse("""!element = f32
    util.func @f(%v: !hal.buffer_view) -> f32 {
      %c0 = arith.constant 0 : index
      %c4 = arith.constant 4 : index
      %r = stream.tensor.import %v : !hal.buffer_view -> tensor<1x!element> in !stream.resource<external>{%c4}
      %0 = stream.resource.load %r[%c0] : !stream.resource<external>{%c4} -> !element
      util.return %0 : f32
    }""")["f"]
    assert first("1xf32=2") == 2


FAULTS = {
    "arith.select": """%mask = util.null : vector<2xi1>
        %0 = arith.select %mask, %mask, %mask : vector<2xi1>, vector<2xi1>""",
    "division by zero": """%zero = arith.constant 0 : index
        %0 = affine.apply affine_map<()[s0] -> (s0 ceildiv s0)>()[%zero]""",
    "null": """%v = util.null : !hal.buffer_view
        %0 = hal.buffer_view.dim<%v : !hal.buffer_view>[0] : index""",
    "passes i32 to a block that takes f32": "cf.br ^next(%a : i32)\n^next(%x: f32):",
    "passes none to a block": "cf.br ^next\n^next(%x: i32):",
    "no global @gg": "util.global.store %a, @gg : i32",
    "used as i32": "%0 = util.global.load @g : i32\n%1 = arith.addi %0, %0 : i32",
    "takes a view": "check.expect_eq(%a, %a) : i32",
    "@executable::": "%t = stream.cmd.execute with() {\nstream.cmd.dispatch @k {\n}\n} => !stream.timepoint",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_names_its_cause_and_line(cause):
    text = f"util.global private mutable @g = 1.5 : f32\nutil.func @f(%a: i32) {{\n{FAULTS[cause]}\nutil.return\n}}"
    with pytest.raises(hx.Error) as caught:
        hx.parse(text)["f"](1)
    assert cause in caught.value.message
    assert caught.value.line in (3, 4)
