"""Logs that real IREE writes, in each of its ways."""

import gzip
import re
from functools import cache

import kernels
import numpy as np
import pytest
import real_iree

import hal_explore as hx

PROGRAM = """func.func @main(%x: tensor<4x8xf32>, %w: tensor<8x8xf32>) -> tensor<4x8xf32> {
  %0 = stablehlo.dot %x, %w : (tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32>
  %1 = stablehlo.reverse %0, dims = [0] : tensor<4x8xf32>
  %2 = stablehlo.dot %1, %w : (tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32>
  return %2 : tensor<4x8xf32>
}"""
TARGETS = {
    "cpu": real_iree.CPU,
    "vmvx": real_iree.VMVX,
    "vulkan": ["--iree-hal-target-device=vulkan"],
}
AFTER_ALL = "--mlir-print-ir-after-all"


@cache
def log(target="cpu", *flags, text=PROGRAM):
    options = (
        *TARGETS[target],
        *(flags or [AFTER_ALL]),
        "--mlir-disable-threading",
        "-o",
        "/dev/null",
    )
    return real_iree.tool("iree-compile", "-", *options, text=text).stderr


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "passes.log").write_bytes(text.encode() if isinstance(text, str) else text)
        return hx.read_log(tmp_path / "passes.log")

    return read


def story(trace):
    return [
        (each.cause, each.kind, each.form) for each in trace.history("main_dispatch_0", binding=2)
    ]


@pytest.mark.parametrize(
    ("target", "kinds", "last"),
    [
        ("cpu", ["tensor", "memref", "pointer"], "iree-convert-to-llvm"),
        ("vmvx", ["tensor", "memref", "flattened", "buffer"], "iree-vm-conversion"),
        ("vulkan", ["tensor", "memref", "flattened", "SPIR-V variable"], "iree-convert-to-spirv"),
    ],
)
def test_every_stage_opens_and_a_subspan_has_a_history(target, kinds, last, read):
    trace = read(log(target))
    assert len(trace) == log(target).count("IR Dump After")
    for stage in {each.text: each for each in trace}.values():
        # Before IREE gives an export its layout, the subspans are ours and not in the text.
        exports = [
            export for export in stage.module.exports.values() if not export.facts.as_written
        ]
        subspans = sum(len(export.subspans) for export in exports)
        assert subspans == stage.text.count("hal.interface.binding.subspan"), stage.index
    causes, found, forms = zip(*story(trace), strict=True)
    assert (list(dict.fromkeys(found)), causes[0], causes[-1]) == (
        kinds,
        "iree-hal-materialize-interfaces",
        last,
    )
    assert "tensor<4x8xf32>" in forms[0]


@pytest.mark.parametrize("target", TARGETS)
def test_changes_are_those_that_whole_modules_show(target, read):
    """IREE marks its fixed-point loops between passes, where no dump of a function can show it."""
    parts, wholes = (
        re.sub(
            r"iree\.fixedpoint\.\w+( = \d+ : index)?,? ?", "", log(target, AFTER_ALL, *each)
        ).replace(" attributes {}", "")
        for each in ((), ["--mlir-print-ir-module-scope"])
    )
    dumps = re.split(r"// -----// IR Dump .*", wholes)[1:]
    expected = [a.strip() != b.strip() for a, b in zip(["", *dumps], dumps, strict=False)]
    assert [each.changed for each in read(parts)] == expected
    assert [each.changed for each in read(wholes)] == expected


@pytest.mark.parametrize(
    "flags",
    [
        ["--mlir-print-ir-before-all"],
        ["--mlir-print-ir-before-all", AFTER_ALL],
        [AFTER_ALL, "--mlir-print-ir-after-change"],
        [AFTER_ALL, "--mlir-print-ir-module-scope", "--mlir-print-debuginfo"],
        [AFTER_ALL, "--mlir-print-debuginfo", "--mlir-elide-elementsattrs-if-larger=1"],
    ],
    ids=" ".join,
)
def test_each_way_of_printing_tells_the_same_story(flags, read):
    trace = read(log("vulkan", *flags))
    assert story(trace) == story(read(log("vulkan")))
    assert all(each.module.exports for each in trace.history("main_dispatch_0", 2)[:-1])


def test_a_tree_of_files(read, tmp_path):
    log("cpu", AFTER_ALL, f"--mlir-print-ir-tree-dir={tmp_path}/tree")
    tree, plain = hx.read_log(tmp_path / "tree"), read(log())
    assert story(tree) == story(plain)
    assert [each.name for each in tree[:400]] == [each.name for each in plain[:400]]


NOISE = "a.mlir:3:1: warning: something\n  %0 = op {\n  ^\n"
SAVED = {
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "gzip": lambda text: gzip.compress(text.encode(), 1),
    "colour": lambda text: re.sub(r"(// -----//.*|func\.func)", "\x1b[1;32m\\1\x1b[0m", text),
    "diagnostics": lambda text: text.replace("// -----// IR", f"{NOISE}// -----// IR"),
    "2024": lambda text: re.sub(r"(Dump After \S+): ([\w-]+).* //-", r"\1 (\2) //-", text),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_log_as_it_may_be_saved(way, read):
    plain, trace = read(log()), read(SAVED[way](log()))
    assert [(x.name, x.text, x.changed) for x in trace] == [
        (x.name, x.text, x.changed) for x in plain
    ]
    assert trace[5].diagnostics == NOISE.strip() * (way == "diagnostics")


@pytest.mark.parametrize("zipped", [False, True])
def test_a_log_that_is_cut_off_anywhere(zipped, read):
    whole, data = read(log()), log().encode()
    data = gzip.compress(data, 1) if zipped else data
    header = data.index(b"IR Dump", len(data) // 3) if not zipped else len(data) // 3
    for end in (header + 12, header + 200, len(data) // 2, len(data) * 3 // 4 + 1):
        *complete, last = trace = read(data[:end] + b"\nStack dump:\n#0 0x7f" * (not zipped))
        assert [each.text for each in complete] == [each.text for each in whole[: len(complete)]]
        assert last.is_cut or last.text == whole[last.index].text
        assert last.name in repr(last)
        assert "stage" in trace._repr_html_()
        if last.is_cut:
            with pytest.raises(hx.Error, match="ends in the middle"):
                _ = last.module


def test_a_failure_ends_the_trace_with_its_diagnostics(read):
    text = "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n%0 = stablehlo.custom_call @odd(%x) : (tensor<4xf32>) -> tensor<4xf32>\nreturn %0 : tensor<4xf32> }"
    for trace in read(log("cpu", "--mlir-print-ir-after-failure", text=text)), hx.iree.trace(text):
        failed = next(each for each in trace if each.failed)
        assert "failed to legalize operation 'stablehlo.custom_call'" in failed.diagnostics
        assert failed.name in str(trace.error)
        assert "main" in failed.module.functions
    with pytest.raises(hx.Error, match="IREE refused"):
        hx.iree.trace("func.fun")


def test_a_kernel_that_was_dumped_alone_runs():
    stage = hx.iree.trace(PROGRAM)["iree-codegen-type-propagation"]
    assert stage.scope.startswith("func.func @main_dispatch_0")
    (export,) = stage.module.exports.values()
    x, w = np.ones((4, 8), np.float32), np.eye(8, dtype=np.float32)
    np.testing.assert_array_equal(export(x, w, constants=[0] * export.layout.constants), x)


def test_where_text_comes_and_goes(read):
    found = read(log()).find("stablehlo.reverse")
    assert [(each.kind, each.form) for each in found] == [
        ("appears", "in @main"),
        ("goes", "from @main"),
    ]
    assert found[0].index == 0
    assert "stablehlo.reverse" in str(found[1].diff)
    assert "stablehlo.reverse" not in found[1].text


def dump(name, body, function="f"):
    return f"// -----// IR Dump After {name} ({name}) //----- //\nfunc.func @{function}(%a: i32, %b: i32) {{\n{body}\n  return\n}}\n\n"


def test_only_a_real_change_of_the_same_function_counts(read):
    first = "  %0 = arith.addi %a, %b : i32\n  %1 = arith.muli %0, %a : i32"
    trace = read(
        dump("one", first)
        + dump("other", "  %0 = arith.subi %a, %b : i32", "g")
        + dump("renumber", first.replace("%1", "%9").replace("%0", "%1"))
        + dump("rewire", first.replace("%0, %a", "%0, %0"))
    )
    assert [each.changed for each in trace] == [True, True, False, True]
    diff = trace["rewire"].diff
    (row,) = (each for each in diff.rows if each.is_changed)
    assert [[text for text, differs in side if differs] for side in diff.marked(row)][1] == ["%0"]


def test_a_layout_of_2024_comes_from_an_earlier_dump(read):
    body = "%0 = SUBSPAN(1, 3) : memref<4xf32>"
    whole = hx.parse(kernels.executable(body, "2024-07"))
    header = "// -----// IR Dump After Pass (pass) //----- //\n"
    trace = read(f"{header}{whole}\n{header}{whole['kernel']}")
    assert trace[1].module["kernel"].layout.flat_index(1, 3) == 0


def test_the_file_may_change_once_it_is_open(read):
    trace, text = read(log()), read(log())[-1].text
    read(dump("x", ""))
    assert trace[-1].text == text


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (PROGRAM, "no line like"),
        ("x".encode("utf-16"), "UTF-16"),
        (b"\x1f\x8bno", "no line like|cannot read"),
    ],
)
def test_what_is_no_log(data, message, read):
    with pytest.raises(hx.Error, match=message):
        read(data)


def test_threads_may_print_two_headers_and_then_two_dumps(read):
    one = r"(// -----// IR Dump [^\n]*strip-debug-ops[^\n]*\n)(flow.executable.*?\n}\n\n)"
    tangled, count = re.subn(one * 2, r"\1\3\2\4", log(), flags=re.DOTALL)
    assert count
    assert story(read(tangled)) == story(read(log()))


@pytest.mark.parametrize("order", ["A B b C c a", "A B b C a c", "A a B b C c"])
def test_a_dump_may_come_after_those_of_another_thread(order, read):
    def piece(letter):
        if letter.isupper():
            return f"// -----// IR Dump After {letter} ({letter}) //----- //\n"
        name = "first" if letter == "a" else "second"
        return f"func.func @{name}() {{\n  %{letter} = arith.constant 1 : i32\n  return\n}}\n\n"

    trace = read("".join(map(piece, order.split())))
    assert [each.name + re.search(r"%(\w)", each.text)[1] for each in trace] == ["Aa", "Bb", "Cc"]


def test_a_line_that_reads_the_same_but_uses_another_value_is_a_change(read):
    def body(*ops):
        lines = "".join(f"  %{n} = arith.{op} %a, %a : i32\n" for n, op in enumerate(ops))
        return f"{lines}  return %0 : i32"

    trace = read(dump("one", body("addi", "muli")) + dump("two", body("muli")))
    assert "+   return %0" in str(trace[1].diff)
