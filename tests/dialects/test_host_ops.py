"""The syntax of the `stream`, `util`, `check` and fence ops, against real IREE's."""

import re

import pytest
import real_iree

import hal_explore as hx
from hal_explore.dialects.early_executables import STREAM_OPS
from hal_explore.dialects.opaque import is_opaque, name_of
from hal_explore.dialects.registry import OPS
from hal_explore.reader.printer import print_ir
from hal_explore.reader.text import read_text

TEXT = (real_iree.ROOT / "tests/data/every_host_op.mlir").read_text()
RESOURCE = "!stream.resource<external>{%n}"


def read(text):
    return read_text(text, "<text>")


def opaque_names(text):
    return {name_of(op) for op in read(text).walk() if is_opaque(op)}


def in_a_function(body):
    return f"""util.func @f(%n: index, %w: i32, %r: !stream.resource<external>, %t: !stream.timepoint, %f: !hal.fence) {{
      {body}
      util.return
    }}"""


def test_the_sample_has_every_op():
    wanted = {name for name in OPS if name.startswith(("stream.", "check.", "hal.fence."))}
    wanted -= {op.name for op in STREAM_OPS}  # They are in every_flow_op.mlir.
    assert wanted <= {op.name for op in read(TEXT).walk()}


@pytest.mark.parametrize("flags", [(), ("print_generic_op_form",), ("enable_debug_info",)])
def test_each_form_reads_as_real_ops_and_prints_as_the_same_ir(flags):
    text = real_iree.canonical(TEXT, *flags)
    assert not opaque_names(text)
    assert real_iree.canonical(str(print_ir(read(text)))) == real_iree.canonical(TEXT)


def test_iree_reads_our_generic_form():
    # An opaque op has a generic form only if it came in one, so start from IREE's.
    module = read(real_iree.canonical(TEXT, "print_generic_op_form"))
    generic = str(print_ir(module, is_generic=True))
    assert '"stream.cmd.dispatch"(' in generic
    assert real_iree.canonical(generic) == real_iree.canonical(TEXT)


def test_ops_print_letter_for_letter_as_iree_prints_them():
    text = real_iree.canonical(TEXT)
    start = " = stream.resource.alloc "
    assert str(print_ir(read(text))).partition(start)[2].strip() == text.partition(start)[2].strip()


@pytest.mark.parametrize("sample", ["every_hal_op", "every_upstream_op"])
def test_other_ops_are_no_more_opaque_in_generic_form(sample):
    text = (real_iree.ROOT / f"tests/data/{sample}.mlir").read_text()
    generic = real_iree.canonical(text, "print_generic_op_form")
    assert opaque_names(generic) & OPS.keys() <= opaque_names(text)


@pytest.mark.parametrize(
    "line",
    [
        f"%0 = stream.resource.alloc on(#hal.device.affinity<@d>) uninitialized : {RESOURCE}",
        f"%0 = stream.timepoint.await on(#hal.affinity.queue<*>) %t => %r : {RESOURCE}",
        "%0 = stream.resource.size %r {affinity = #hal.affinity.queue<*>} : !stream.resource<external>",
        "%0 = hal.fence.join at([%f, %f]) -> !hal.fence",
        "%0 = hal.fence.await until([%f]) timeout_millis(%w) : i32",
    ],
)
def test_a_spelling_of_2024_prints_back_as_it_came(line):
    text = in_a_function(line)
    assert not opaque_names(text)
    assert line in str(hx.parse(text))


def test_a_global_of_2024_keeps_its_attributes():
    line = "util.global private @g {inlining_policy = #util.inline.never} = 1 : i32"
    assert line in str(hx.parse(line))


@pytest.mark.parametrize(
    "line",
    [
        "stream.cmd.call @g(%w) : (i32) -> ()",
        "%0 = util.cast %f : !hal.fence to !util.object",
        "hal.fence.fail<%f : !hal.fence> status(%w)",
    ],
)
def test_an_op_that_we_do_not_define_is_not_taken_for_a_typo(line):
    assert line in str(hx.parse(in_a_function(line)))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("%0 = stream.resource.alloc : !stream.resource<forever>{%n}", "expected one of"),
        ("%0 = stream.resource.alloc : !stream.resource<external>{%w}", "i32 and index"),
        ("%0 = stream.resource.alloc : i32{%n}", "stream.resource"),
        (f"%0 = stream.timepoint.await %t => %r, %r : {RESOURCE}", "operand types"),
        ("%0 = stream.timepoint.joim max(%t) => !stream.timepoint", "unknown op"),
        ("%0 = util.call @g(%n) : (index) -> %w", "tied to an operand"),
        ('%0 = "util.range.max"() : () -> index', "at least one operand"),
        (
            '"stream.cmd.dispatch"(%r) <{entry_points = [@e::@k], resource_accesses = [1 : i32], '
            "operandSegmentSizes = array<i32: 0, 0, 1, 0, 0, 0>}> : (!stream.resource<external>) -> ()",
            "1 resources, 0 sizes",
        ),
    ],
)
def test_a_malformed_op_is_refused_on_its_line(line, cause):
    with pytest.raises(hx.Error, match=re.escape(cause)) as raised:
        hx.parse(in_a_function(line))
    assert raised.value.line == 2


def test_hal_to_vm_refuses_an_op_that_only_the_interpreter_runs():
    module = hx.parse(in_a_function("%0 = util.align %n, %n : index"))
    with pytest.raises(hx.Error, match="hal-to-vm cannot convert 'util.align'"):
        module.apply("hal-to-vm")


@pytest.mark.parametrize("flags", [(), ("print_generic_op_form",)])
def test_flags_and_allocations_mean_the_same_in_both_forms(flags):
    text = """util.func @f(%a: !hal.allocator, %q: i64, %b: !util.buffer, %i: index, %n: index) {
      %type = hal.memory_type<"HostVisible|DeviceVisible"> : i32
      %usage = hal.buffer_usage<"TransferSource|TransferTarget"> : i32
      %0 = hal.allocator.allocate<%a : !hal.allocator> affinity(%q) type(%type) usage(%usage) : !hal.buffer{%n}
      %ok, %1 = hal.allocator.import<%a : !hal.allocator> source(%b : !util.buffer)[%i, %n] affinity(%q) type(%type) usage(%usage) : i1, !hal.buffer
      util.return
    }"""
    given = real_iree.canonical(text, *flags)
    assert not opaque_names(given)
    assert real_iree.canonical(str(hx.parse(given))) == real_iree.canonical(text)
