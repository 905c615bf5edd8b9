"""Recording at the `hal` phase, against executable sources and against IREE's own record of a run."""

import gzip
import json
from functools import cache

import numpy as np
import pytest
import real_iree
from iree.compiler import tools
from reports import data_of

import hal_explore as hx
from hal_explore.cli.report import write_report

MODELS = real_iree.ROOT.parent / "shared" / "models"
EVERY_OP = (real_iree.ROOT / "tests/data/every_queue_op.mlir").read_text()
VULKAN = ["--iree-hal-target-device=vulkan"]
TWO_PRODUCTS = """
func.func @main(%x: tensor<Nx64xf32>, %w: tensor<64x64xf32>) -> (tensor<Nx64xf32>, tensor<72xf32>) {
  %zero = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<Nx64xf32>
  %empty = tensor.empty(%rows) : tensor<Nx64xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<Nx64xf32>) -> tensor<Nx64xf32>
  %m = linalg.matmul ins(%x, %w : tensor<Nx64xf32>, tensor<64x64xf32>) outs(%zeros : tensor<Nx64xf32>) -> tensor<Nx64xf32>
  %n = linalg.matmul ins(%m, %w : tensor<Nx64xf32>, tensor<64x64xf32>) outs(%zeros : tensor<Nx64xf32>) -> tensor<Nx64xf32>
  %row = tensor.extract_slice %n[0, 0][1, 64][1, 1] : tensor<Nx64xf32> to tensor<64xf32>
  %ones = arith.constant dense<1.0> : tensor<72xf32>
  %padded = tensor.insert_slice %row into %ones[4][64][1] : tensor<64xf32> into tensor<72xf32>
  return %n, %padded : tensor<Nx64xf32>, tensor<72xf32>
}"""
STATIC = TWO_PRODUCTS.replace("N", "100").replace("(%rows)", "()")
DYNAMIC = TWO_PRODUCTS.replace("N", "?")
SHAPES = "100x64xf32", "64x64xf32"


@cache
def at_phase(phase, text, *flags):
    return tools.compile_str(text, extra_args=[*flags, f"--compile-to={phase}"]).decode()


def at_hal(text=STATIC):
    return at_phase("hal", text, *real_iree.CPU)


def claims(recording):
    """Each command's name, constants and ranges, with buffers numbered as they first appear."""
    numbers = {}
    return [
        (
            command.name,
            command.constants,
            [
                (numbers.setdefault(part.buffer, len(numbers)), part.buffer.size, *part[1:])
                for part in command.bindings or (*command.reads, *command.writes)
            ],
        )
        for command in recording.commands
    ]


def assert_same_at_hal(text, flags, name, shapes):
    source_text = at_phase("executable-sources", text, *flags)
    hal_text = at_phase("hal", source_text, *flags, "--compile-from=executable-sources")
    sources, hal = (hx.parse(ir)[name].record(*shapes) for ir in (source_text, hal_text))
    assert claims(hal) == claims(sources)
    assert hal.findings == []
    return hal


@pytest.mark.parametrize(
    ("text", "flags", "variant"),
    [(DYNAMIC, real_iree.CPU, "embedded_elf"), (STATIC, VULKAN, "vulkan_spirv_fb")],
    ids=["one-shot", "reusable"],
)
def test_hal_has_the_commands_of_executable_sources(text, flags, variant):
    recording = assert_same_at_hal(text, flags, "main", SHAPES)
    (submission,) = (event for event in recording.events if event.kind == "execute")
    assert submission.is_reusable == bool(submission.ranges) == (text == STATIC)
    assert f"compiled for {variant}" in repr(recording)
    first = recording.commands[0]
    assert (first.is_exact, first.reads, first.writes) == (False, (), ())
    assert set(first.unknown) == set(first.bindings)


@pytest.mark.parametrize("flags", [(), ("print_generic_op_form",)], ids=["custom", "generic"])
def test_a_program_with_two_targets_is_recorded_for_the_first(flags):
    text = at_phase("hal", STATIC, *real_iree.CPU, "--iree-hal-local-target-device-backends=vmvx")
    module = hx.parse(real_iree.canonical(text, *flags))
    assert real_iree.canonical(str(module)) == real_iree.canonical(text)
    recording = module["main"].record(*SHAPES)
    assert claims(recording) == claims(hx.parse(at_hal())["main"].record(*SHAPES))
    assert "compiled for embedded_elf" in repr(recording)


def test_a_switch_passes_its_case_its_own_operands():
    pick = hx.parse("""
        func.func @pick(%flag: i8, %a: i32, %b: i32, %c: i32) -> i32 {
          cf.switch %flag : i8, [default: ^out(%a : i32), -1: ^out(%b : i32), 3: ^out(%c : i32)]
        ^out(%picked: i32):
          return %picked : i32
        }""")["pick"]
    assert [pick(flag, 10, 20, 30) for flag in (0, -1, 255, 3)] == [10, 20, 20, 30]


@pytest.mark.parametrize(
    ("model", "name"), [("llama", "main"), ("resnet", "main_graph"), ("decoder_irpa", "main")]
)
def test_the_models_have_the_same_commands_at_hal(model, name):
    if not MODELS.exists():
        pytest.skip("needs ../shared/models")
    text = gzip.decompress((MODELS / model / "model.mlir.gz").read_bytes()).decode()
    with np.load(MODELS / model / "values.npz") as values:
        inputs = [values[key] for key in sorted(values) if key.startswith("in")]
    assert len(assert_same_at_hal(text, real_iree.CPU, name, inputs).commands) > 10


def test_dispatches_are_those_that_iree_issues(tmp_path):
    compiled, replay = tmp_path / "main.vmfb", tmp_path / "run.ireereplay"
    compiled.write_bytes(tools.compile_str(DYNAMIC, extra_args=real_iree.CPU))
    inputs = [f"--input={shape}=1" for shape in SHAPES]
    flags = "--device=local-sync", f"--module={compiled}", f"--device_replay_output={replay}"
    assert real_iree.tool("iree-run-module", *flags, *inputs).returncode == 0
    lines = real_iree.tool("iree-dump-replay", "--format=jsonl", replay).stdout.splitlines()
    issued = [
        record["payload"]
        for record in map(json.loads, lines)
        if record.get("operation") == "command_buffer.dispatch"
    ]
    recording = hx.parse(at_hal(DYNAMIC))["main"].record(*SHAPES)
    dispatches = [command for command in recording.commands if command.workgroups]
    assert len(dispatches) == 2

    def words(place, dtype):
        data = replay.read_bytes()[place["offset"] :][: place["length"]]
        return np.frombuffer(data, dtype)

    for command, payload in zip(dispatches, issued, strict=True):
        assert list(command.workgroups) == payload["workgroup_count"]
        assert list(command.constants) == words(payload["constants_range"], "<u4").tolist()
        # A binding is four words: its buffer, offset, length and slot.
        bindings = words(payload["bindings_range"], "<u8").reshape(-1, 4)
        assert [list(part[1:]) for part in command.bindings] == bindings[:, 1:3].tolist()


def test_what_needs_a_kernel_is_refused_with_the_reason():
    main = hx.parse(at_hal())["main"]
    inputs = [f"{shape}=1" for shape in SHAPES]
    first, *_, last = main.record(*inputs).commands
    for attempt in (lambda: main(*inputs), lambda: first.inputs, lambda: last.outputs):
        with pytest.raises(hx.Error, match="compiled code for embedded_elf") as caught:
            attempt()
        assert "executable-sources" in caught.value.hint
    with pytest.raises(hx.Error, match="is in a binary"):
        _ = first.kernel


def without_lines(text, word):
    return "\n".join(line for line in text.splitlines() if word not in line)


def test_only_known_accesses_make_a_hazard():
    recording = hx.parse(without_lines(at_hal(), "execution_barrier"))["main"].record(*SHAPES)
    names = [command.name for command in recording.commands]
    (hazard,) = (
        recording.findings
    )  # The two dispatches race too, but their bindings do not show it.
    assert (hazard.kind, hazard.command) == ("hazard", names.index("copy"))
    assert f"command {names.index('fill')}, fill" in hazard.message


def record_every_op(text=EVERY_OP):
    parameters = {scope: {"w": np.arange(16, dtype=np.uint8)} for scope in ("", "model")}
    return hx.parse(text, parameters=parameters)["main"].record(np.zeros(64, np.uint8))


def test_slots_resolve_through_the_binding_table():
    recording = record_every_op()
    fill, copy, dispatch = recording.commands[-3:]
    assert [*map(str, (*fill.writes, *copy.reads, *copy.writes))] == [
        "transient 0[20:24]",
        "transient 0[16:24]",
        "argument 0[8:16]",
    ]
    assert (dispatch.workgroups, dispatch.constants) == ((4, 1, 1), (7,))
    assert [*map(str, (*dispatch.reads, *dispatch.unknown))] == [
        "parameter model::w[0:16]",
        "argument 0[16:32]",
    ]
    assert recording.findings == []


def test_transfers_move_the_bytes_that_they_name():
    whole = record_every_op().commands[5]
    expected = bytearray(np.full(16, 7, np.int32))
    expected[:12] = bytes([0, 1, 2, 3, 10, 11, 12, 13]) + b"4567"
    expected[16:24] = b"89abcdef"
    assert bytes(whole.outputs[0]) == expected


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ("wait(%f1) signal(%f2)", "wait(%f0) signal(%f2)", "hazard"),
        ("(%c1 : index)[%c16, %c16]", "(%c0 : index)[%c16, %c16]", "out-of-bounds"),
        ("[%c0] length(%c64) pattern", "[%c0] length(%c16) pattern", "uninitialized-read"),
    ],
)
def test_findings(old, new, kind):
    assert {found.kind for found in record_every_op(EVERY_OP.replace(old, new)).findings} == {kind}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("hal.command_buffer.finalize<%once", "// ", "before it is finalized"),
        ("commands(%reusable)", "commands(%once)", "OneShot"),
        ("(%c1 : index)[%c16, %c16]", "(%c4 : index)[%c16, %c16]", "slot 4"),
        ("wait(%f1) signal(%f2)", "wait(%f2) signal(%f1)", "nothing has signalled"),
    ],
)
def test_misuse_is_an_error(old, new, message):
    with pytest.raises(hx.Error, match=message):
        record_every_op(EVERY_OP.replace(old, new))


def test_what_the_host_stores_is_not_uninitialized():
    store = """
        scf.for %at = %c0 to %c64 step %c4 {
          hal.buffer.store<%scratch : !hal.buffer>[%at] value(%seven : i32)
        }
        hal.fence.signal<%f1 : !hal.fence> // """
    text = EVERY_OP.replace("hal.device.queue.fill", store)
    assert record_every_op(text).findings == []


def test_a_report_has_the_recording(tmp_path):
    (tmp_path / "hal.mlir").write_text(at_hal())
    write_report(tmp_path / "hal.mlir", tmp_path / "report.html")
    assert "execute a reusable command buffer" in data_of(tmp_path / "report.html")


def test_a_recording_stops_where_the_host_reads_a_compiled_kernels_result():
    load = "%word = hal.buffer.load<%given : !hal.buffer>[%c16] : i32\n util.return"
    recording = record_every_op(EVERY_OP.replace("util.return", load))
    assert len(recording.commands) == 10
    assert "what a compiled kernel computes" in recording.error.message
    assert [finding.kind for finding in recording.findings] == ["stopped"]


def test_dumped_benchmarks_record(tmp_path):
    dump = f"--iree-hal-dump-executable-benchmarks-to={tmp_path}"
    tools.compile_str(STATIC, extra_args=[*real_iree.CPU, dump, "--compile-to=executable-targets"])
    module = hx.load(min(tmp_path.glob("*_benchmark.mlir")))
    recording = next(iter(module.functions.values())).record(3)
    assert [event.kind for event in recording.events] == ["execute", *["barrier"] * 3, "await"]
    assert [command.kernel.name for command in recording.commands] == [*module.exports] * 3
    assert [part.length for part in recording.commands[0].bindings[:2]] == [25600, 16384]
