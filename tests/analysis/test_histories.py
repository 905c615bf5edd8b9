"""Histories and diffs blame the right pass, in the right variant, or say that the log leaves it open."""

import re
import textwrap
from functools import cache
from itertools import chain, zip_longest

import pytest
import real_iree

import hal_explore as hx

AFTER_ALL = "--mlir-print-ir-after-all"
DOUBLE = """func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %0 = arith.addf %x, %x : tensor<?xf32>
  return %0 : tensor<?xf32>
}"""
TWO_TARGETS = {
    "cpu and vmvx": [*real_iree.CPU, "--iree-hal-local-target-device-backends=vmvx"],
    "cpu and vulkan": ["--iree-hal-target-device=local,vulkan", *real_iree.CPU[1:]],
}


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "passes.log").write_text(text)
        return hx.read_log(tmp_path / "passes.log")

    return read


@cache
def log(*flags):
    options = *flags, "--mlir-disable-threading", "-o", "/dev/null"
    return real_iree.tool("iree-compile", "-", *options, text=DOUBLE).stderr


def story(trace):
    return [
        (moment.cause, moment.kind, moment.form) for moment in trace.history("main_dispatch_0", 1)
    ]


def dump(name, *offsets):
    layout = (
        "#hal.pipeline.layout<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer>]>"
    )
    subspans = "".join(
        f"  %s{n} = hal.interface.binding.subspan layout({layout}) binding(0) offset({offset}) : memref<4xf32>\n"
        for n, offset in enumerate(offsets)
    )
    return f"""// -----// IR Dump After {name} ({name}) //----- //
func.func @kernel() {{
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %sum = arith.addi %c64, %c64 : index
  %1 = hal.interface.constant.load layout({layout}) ordinal(0) : index
  %4:2 = util.assume.int
      %c64<umin = 0>,
      %1<umin = 0>
    : index, index
{subspans}  return
}}

"""


def test_an_offset_is_what_the_ir_computes(read):
    steps = {
        "start": "%c0",
        "load": "%4#1",
        "drop-hints": "%1",
        "drop-offset": "%c0",
        "fix": "%4#0",
        "fold": "%c64",
        "add": "%sum",
    }
    history = read("".join(dump(*step) for step in steps.items())).history("kernel", 0)
    assert [(x.name, x.form.removeprefix("memref<4xf32>")) for x in history] == [
        ("start", ""),
        ("load", " at offset ?"),
        ("drop-offset", ""),
        ("fix", " at offset 64"),
        ("add", " at offset 128"),
    ]


def test_one_of_two_subspans_loses_its_offset(read):
    trace = read(
        dump("start", "%c0", "%4#1")
        + dump("copy", "%c0", "%4#1", "%4#1")
        + dump("drop", "%c0", "%c0")
    )
    assert [moment.name for moment in trace.history("kernel", 0)] == ["start", "drop"]


def test_a_subspan_that_cannot_be_read_is_unknown(read):
    trace = read(dump("start", "%c0") + dump("break", "%c0").replace("<4x", "<?x"))
    assert [moment.kind for moment in trace.history("kernel", 0)] == ["memref", "unknown"]


def test_a_tensor_of_one_dimension_is_not_flattened(read):
    kinds = [kind for _, kind, _ in story(read(log(*real_iree.CPU, AFTER_ALL)))]
    assert list(dict.fromkeys(kinds)) == ["tensor", "memref", "pointer"]


@pytest.mark.parametrize("targets", TWO_TARGETS)
def test_two_targets_have_the_diffs_that_whole_modules_show(targets, read):
    flags = *TWO_TARGETS[targets], AFTER_ALL
    parts, wholes = read(log(*flags)), read(log(*flags, "--mlir-print-ir-module-scope"))
    first = parts["iree-hal-materialize-interfaces"].index
    last = parts["iree-hal-link-all-executables"].index
    for part, whole in zip(parts[first:last], wholes[first:last], strict=True):
        assert (part.changed, part.diff.counts) == (whole.changed, whole.diff.counts), part.index
        assert not part.ambiguity
    assert story(parts) == story(wholes)


def test_each_target_has_the_history_that_it_has_alone(read):
    both = story(read(log(*TWO_TARGETS["cpu and vmvx"], AFTER_ALL)))
    for variant, flags in (("@embedded_elf", real_iree.CPU), ("@vmvx", real_iree.VMVX)):
        alone = [cause for cause, _, _ in story(read(log(*flags, AFTER_ALL)))]
        assert [cause for cause, _, form in both if variant in form] == alone


def test_two_targets_that_are_dumped_before_each_pass(read):
    flags = TWO_TARGETS["cpu and vmvx"]
    before = read(log(*flags, "--mlir-print-ir-before-all"))
    assert story(before) == story(read(log(*flags, AFTER_ALL)))


@pytest.mark.parametrize("lead", [0, 30])
def test_stages_say_so_when_threads_interleave_two_targets(lead, read):
    text = log(*TWO_TARGETS["cpu and vmvx"], AFTER_ALL)
    dumps, trace = re.split(r"(?=// -----// IR Dump)", text)[1:], read(text)
    start = trace["iree-hal-configure-executables"].index + 1
    middle = next(x.index for x in trace[start:] if "variant @vmvx" in x.scope)
    end = trace["iree-hal-translate-all-executables"].index
    first, second = dumps[start:middle], [None] * lead + dumps[middle:end]
    mixed = filter(None, chain(*zip_longest(first, second)))
    threaded = read("".join((*dumps[:start], *mixed, *dumps[end:])))
    truth = {stage.name + stage.text: set() for stage in trace}
    for stage in trace:
        truth[stage.name + stage.text].add(str(stage.diff))
    assert all(x.ambiguity or str(x.diff) in truth[x.name + x.text] for x in threaded[start:end])
    stage = threaded["iree-vmvx-conversion"]
    assert "does not say which" in repr(stage)
    assert "does not say which" in stage._repr_html_()
    before_variants = trace["iree-hal-materialize-interfaces"].index
    assert not any(x.ambiguity for x in threaded[:before_variants])


def variant(name):
    function = textwrap.indent(dump("", "%c0").partition("\n")[2].strip(), "    ")
    return (
        "// -----// IR Dump After outer (outer) //----- //\n"
        f"hal.executable.variant @{name} {{\n  builtin.module {{\n{function}\n  }}\n}}\n\n"
    )


def test_a_variant_that_linking_renames_is_no_change(read):
    assert len(read(variant("cpu") + variant("cpu_0")).history("kernel", 0)) == 1


def test_the_dumps_of_functions_alone_may_show_threads(read):
    one, other = dump("cse", "%c0"), dump("cse", "%c64")
    in_turn = read(one * 3 + variant("a") + other * 3 + variant("b"))
    assert [in_turn[n].scope for n in (2, 4)] == [f"func.func @kernel in @{x}" for x in "ab"]
    assert not any(stage.ambiguity for stage in in_turn)
    at_once = read((one + other) * 3 + variant("a") + variant("b"))
    assert all(stage.ambiguity for stage in at_once[1:6])


def test_a_dump_that_came_apart_from_its_header_says_so(read):
    (a, a_body), (b, b_body) = (dump(name, "%c0").split("\n", 1) for name in "ab")
    trace = read(f"{a}\n{b}\n{a_body}{b_body}{dump('c', '%c0')}")
    assert [bool(stage.ambiguity) for stage in trace] == [True, True, False]
