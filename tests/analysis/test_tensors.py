"""The tensors of a call, its layers, and the arguments that its IR declares."""

import pytest

import hal_explore as hx
from hal_explore.analysis.program.layers import repeated_layers
from hal_explore.execution.declared_arguments import declared_arguments


def transfers(*commands):
    """A function of fills, as (offset, length), and copies, as (source, target, length)."""
    type = "!stream.resource<transient>{%c64}"
    lines = [
        "stream.cmd.fill %zero, %a[%c{} for %c{}] : i32 -> ".format(*command) + type
        if len(command) == 2
        else "stream.cmd.copy %a[%c{}], %a[%c{}], %c{} : ".format(*command) + f"{type} -> {type}"
        for command in commands
    ]
    body = [
        *(f"%c{n} = arith.constant {n} : index" for n in range(0, 65, 8)),
        "%zero = arith.constant 0 : i32",
        f"%t = stream.resource.alloc uninitialized : {type}",
        f"stream.cmd.execute with(%t as %a: {type}) {{",
        *lines,
        "} => !stream.timepoint",
    ]
    text = "\n".join(("util.func public @main() {", *body, "util.return", "}"))
    return hx.parse(text)["main"].record().facts.flow


def story(flow):
    return [(str(t.operand.ranges[0])[11:], t.writer, t.readers) for t in flow.tensors]


def test_a_read_names_each_writer_of_its_bytes_and_no_earlier_one():
    flow = transfers((0, 16), (0, 8), (8, 8), (0, 32, 24))
    assert story(flow) == [
        ("[0:16]", 0, []),
        ("[0:8]", 1, [3]),
        ("[8:16]", 2, [3]),
        ("[16:24]", None, [3]),
        ("[32:56]", 3, []),
    ]


def test_a_tensor_that_is_partly_overwritten_is_still_read():
    flow = transfers((0, 24), (8, 8), (0, 32, 24), (8, 56, 8))
    assert story(flow)[:2] == [("[0:24]", 0, [2]), ("[8:16]", 1, [2, 3])]


def test_a_dispatch_has_a_typed_tensor_for_each_subspan():
    flow = hx.example("chain")["chain"].record("2x8xf32", "8x8xf32").facts.flow
    assert [(t.operand.type_name, t.writer, t.readers) for t in flow.tensors] == [
        ("2x8xf32", None, [0]),
        ("8x8xf32", None, [0, 1, 2, 3]),
        ("2x8xf32", 0, [1]),
        ("2x8xf32", 1, [2]),
        ("2x8xf32", 2, [3]),
        ("2x8xf32", 3, []),
    ]


def test_a_lowered_kernel_may_touch_all_that_is_bound_to_it():
    lowered = hx.example("chain").lower("cpu")["hal-to-vmvx"].module
    recording = lowered["chain"].record("2x8xf32", "8x8xf32")
    assert recording.findings == []
    last = recording.commands[-1]
    assert not last.is_exact
    assert [*map(str, last.unknown)] == ["external 0[0:64]"]


@pytest.mark.parametrize(
    ("keys", "layers"),
    [
        ("xy" + "abac" * 5 + "z", [(2, 4, 5)]),
        ("aab" * 4 + "x" + "cd" * 6, [(0, 3, 4), (13, 2, 6)]),
        ("a" * 16, [(0, 1, 16)]),
        ("abcabc", []),
        ("abcdefghabcdefgx", []),
    ],
)
def test_layers(keys, layers):
    assert list(repeated_layers(keys)) == layers


def test_declared_arguments_follow_calls_and_leave_dynamic_extents_open():
    module = hx.parse("""
    util.func public @main(%x: !hal.buffer_view, %n: i32, %unused: !hal.buffer_view) {
      util.call @inner(%x) : (!hal.buffer_view) -> ()
      util.return
    }
    util.func private @inner(%x: !hal.buffer_view) {
      %rows = hal.buffer_view.dim<%x : !hal.buffer_view>[0] : index
      %0 = hal.tensor.import %x : !hal.buffer_view -> tensor<?x8xf16>{%rows}
      util.return
    }""")
    assert declared_arguments(module["main"]._op) == ["?x8xf16", "?", ""]
