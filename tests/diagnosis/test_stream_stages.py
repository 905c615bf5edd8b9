"""The stages inside IREE's `stream` phase, where tied operands change their meaning."""

import numpy as np
import pytest
import real_iree
from miscompiles import miscompile

import hal_explore as hx
from hal_explore.dialects.opaque import is_opaque
from hal_explore.reader.printer import print_ir
from hal_explore.reader.text import read_text

COPY_ON_WRITE = "iree-stream-materialize-copy-on-write"
R = "!stream.resource"

# A global, a dynamic shape, a concatenation, i1, a wide splat, and a loop that updates what it reads.
MIXED = """util.global private mutable @total = dense<[1, 2, 3, 4]> : tensor<4xi32>
util.func public @main(%x: tensor<?xi32>, %y: tensor<4xi32>, %n: tensor<i32>)
    -> (tensor<?xi32>, tensor<8xi32>, tensor<4xi1>, tensor<4xi32>, tensor<3xi64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %old = util.global.load @total : tensor<4xi32>
  util.global.store %y, @total : tensor<4xi32>
  %joined = tensor.concat dim(0) %old, %y : (tensor<4xi32>, tensor<4xi32>) -> tensor<8xi32>
  %squares = arith.muli %x, %x : tensor<?xi32>
  %updated = tensor.insert_slice %y into %squares[1] [4] [1] : tensor<4xi32> into tensor<?xi32>
  %less = arith.cmpi slt, %old, %y : tensor<4xi32>
  %k = tensor.extract %n[] : tensor<i32>
  %trips = arith.index_cast %k : i32 to index
  %looped = scf.for %i = %c0 to %trips step %c1 iter_args(%a = %y) -> tensor<4xi32> {
    %end = tensor.extract_slice %a[2] [2] [1] : tensor<4xi32> to tensor<2xi32>
    %moved = tensor.insert_slice %end into %a[1] [2] [1] : tensor<2xi32> into tensor<4xi32>
    %next = tensor.insert %k into %moved[%c0] : tensor<4xi32>
    scf.yield %next : tensor<4xi32>
  }
  %wide = arith.extsi %k : i32 to i64
  %splat = flow.tensor.splat %wide : tensor<3xi64>
  util.return %updated, %joined, %less, %looped, %splat
      : tensor<?xi32>, tensor<8xi32>, tensor<4xi1>, tensor<4xi32>, tensor<3xi64>
}"""
MIXED_INPUTS = "6xi32=1 2 3 4 5 6", "4xi32=5 0 7 -8", "i32=2"
MIXED_RESULTS = [
    [1, 5, 0, 7, -8, 36],
    [1, 2, 3, 4, 5, 0, 7, -8],
    [True, False, True, False],
    [2, -8, -8, -8],
    [2, 2, 2],
]


def stream_log(text, *flags):
    def compile(text, *flags):
        done = real_iree.tool("iree-compile", "-", *real_iree.CPU, *flags, text=text)
        assert done.returncode == 0, done.stderr[-2000:]
        return done

    flow = compile(text, "--compile-to=flow").stdout
    phase = "--compile-from=flow", "--compile-to=stream", "--mlir-disable-threading"
    return compile(flow, *phase, "--mlir-print-ir-after-all", *flags).stderr


def opened(text, folder):
    (folder / "passes.log").write_text(text)
    return hx.read_log(folder / "passes.log")


@pytest.mark.parametrize("flags", [(), ("print_generic_op_form",)])
def test_each_op_is_read_and_printed_as_iree_does(flags):
    sample = (real_iree.ROOT / "tests/data/every_async_op.mlir").read_text()
    module = read_text(real_iree.canonical(sample, *flags), "<text>")
    assert not any(map(is_opaque, module.walk()))
    assert real_iree.canonical(str(print_ir(module))) == real_iree.canonical(sample)


def test_a_right_program_is_right_after_each_pass_that_changes_its_kind_of_ops(tmp_path):
    log = opened(stream_log(MIXED), tmp_path)
    last = {stage.name: stage for stage in log}
    for name in (
        *("conversion", "encode-host-tensors", "materialize-copy-on-write", "emplace-allocations"),
        *("schedule-concurrency", "materialize-builtins", "schedule-allocation"),
    ):
        results = last[f"iree-stream-{name}"].run(*MIXED_INPUTS, name="main")
        assert [np.asarray(result).tolist() for result in results] == MIXED_RESULTS, name


def test_a_copy_that_is_wrongly_elided_is_blamed_on_the_pass_that_elides_it(tmp_path):
    def stage(name, target):
        body = in_a_function(f"""%own = stream.async.clone %x : {R}<*>{{%c8}} -> {R}<*>{{%c8}}
          %new = stream.async.fill %nine, {target}[%c0 to %c4 for %c4] : i32 -> {target} as {R}<*>{{%c8}}""")
        return f"// -----// IR Dump After Pass: iree-stream-{name} //----- //\nmodule {{\n{body}\n}}\n\n"

    stages = (
        stage("encode-host-tensors", "%x"),
        stage("materialize-copy-on-write", "%own"),
        stage("elide-async-copies", "%x"),
    )
    log = opened("".join(stages), tmp_path)
    assert [*map(str, log[0].run("2xi32=1 2", name="main"))] == ["2xi32=1 2", "2xi32=9 2"]
    check = log.check("2xi32=1 2", name="main")
    assert check.first_difference.name == "iree-stream-elide-async-copies"


def test_copy_on_write_is_blamed_although_it_changes_nothing(tmp_path):
    case = miscompile("returned_argument")
    log = opened(stream_log(case.text, "--mlir-print-ir-module-scope"), tmp_path)
    check = log.check(*case.inputs, name="main")
    assert [stage.name for stage in check.suspects] == [COPY_ON_WRITE]


def test_no_other_pass_is_blamed_in_a_log_that_leaves_copy_on_write_out(tmp_path):
    case = miscompile("returned_argument")
    log = opened(stream_log(case.text, "--mlir-print-ir-after-change"), tmp_path)
    check = log.check(*case.inputs, name="main")
    assert len(check.suspects) > 1
    assert f"not known whether {COPY_ON_WRITE} has run" in repr(check)


def in_a_function(body, lifetime="*"):
    """It returns `%x`, which is a copy of its argument, and then `%new`."""
    own, outer = f"{R}<{lifetime}>{{%c8}}", f"{R}<external>{{%c8}}"
    return f"""  util.func public @main(%view: !hal.buffer_view) -> (!hal.buffer_view, !hal.buffer_view) {{
      %c0 = arith.constant 0 : index
      %c4 = arith.constant 4 : index
      %c8 = arith.constant 8 : index
      %nine = arith.constant 9 : i32
      %given = stream.tensor.import %view : !hal.buffer_view -> tensor<2xi32> in {outer}
      %x = stream.async.transfer %given : {outer} -> {own}
      {body}
      %first = stream.tensor.export %x : tensor<2xi32> in {own} -> !hal.buffer_view
      %second = stream.tensor.export %new : tensor<2xi32> in {own} -> !hal.buffer_view
      util.return %first, %second : !hal.buffer_view, !hal.buffer_view
  }}"""


def results_of(body, lifetime="*"):
    main = hx.parse(in_a_function(body, lifetime))["main"]
    return [np.asarray(result).tolist() for result in main("2xi32=1 2")]


def test_without_a_log_the_ir_says_what_a_tie_means_or_the_op_is_refused():
    def fill(lifetime):
        return f"%new = stream.async.fill %nine, %x[%c0 to %c4 for %c4] : i32 -> %x as {R}<{lifetime}>{{%c8}}"

    on_tensors = "%size = stream.tensor.sizeof tensor<2xi32> : index\n"
    assert results_of(on_tensors + fill("*")) == [[1, 2], [9, 2]]
    assert results_of(fill("external"), "external") == [[9, 2], [9, 2]]
    with pytest.raises(hx.Error, match=r"cannot run 'stream\.async\.fill' here.*copy-on-write"):
        results_of(fill("*"))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"%new = stream.async.splat %nine : i32 -> {R}<*>{{%c8}}", [9, 9]),
        (f"%new = stream.async.barrier %x : {R}<*>{{%c8}}", [1, 2]),
        (
            f"""%own = stream.async.constant : {R}<*>{{%c8}} = dense<[5, 6]> : tensor<2xi32>
            %new = stream.async.copy %x[%c4 to %c8], %own[%c0 to %c4], %c4 : {R}<*>{{%c8}} -> %own as {R}<*>{{%c8}}""",
            [2, 6],
        ),
        (
            f"""%own = stream.async.transfer %x : {R}<*>{{%c8}} -> {R}<staging>{{%c8}}
            %stored = stream.async.store %nine, %own[%c4] : i32 -> %own as {R}<staging>{{%c8}}
            %new = stream.async.transfer %stored : {R}<staging>{{%c8}} -> {R}<*>{{%c8}}""",
            [1, 9],
        ),
        (
            f"""%own = stream.async.transfer %x : {R}<*>{{%c8}} -> {R}<staging>{{%c8}}
            %stored = stream.tensor.store %nine, %own[%c0] : i32 -> tensor<2xi32> in %own as {R}<staging>{{%c8}}
            %new = stream.tensor.clone %stored : tensor<2xi32> in {R}<staging>{{%c8}} -> tensor<2xi32> in {R}<*>{{%c8}}""",
            [9, 2],
        ),
        (
            f"""%nibble = arith.constant 3 : i4
            %new = stream.tensor.splat %nibble : i4 -> tensor<16xi4> in {R}<*>{{%c8}}""",
            [0x33333333] * 2,
        ),
    ],
)
def test_an_op_whose_meaning_no_tie_decides(body, expected):
    assert results_of(body) == [[1, 2], expected]


def test_packed_slices_overlap_only_if_their_lifetimes_do_not():
    main = hx.parse("""util.func @main(%n: index) -> (index, index, index, index) {
      %0:4 = stream.resource.pack slices({[0, 1] = %n, [1, 2] = %n, [2, 3] = %n}) : index
      util.return %0#0, %0#1, %0#2, %0#3 : index, index, index, index
    }""")["main"]
    assert main(100) == (256, 0, 128, 0)
