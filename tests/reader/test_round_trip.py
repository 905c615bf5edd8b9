"""What IREE accepts, it accepts as we print it, as the same IR."""

import re

import numpy as np
import pytest
import real_iree
from kernels import SPELLINGS, executable

import hal_explore as hx
from hal_explore.dialects.dense import dense_array
from hal_explore.dialects.opaque import is_opaque
from hal_explore.reader.printer import print_ir

EVERY_OP = (real_iree.ROOT / "tests/data/every_upstream_op.mlir").read_text()
EVERY_HAL_OP = (real_iree.ROOT / "tests/data/every_hal_op.mlir").read_text()


def assert_same_ir(text):
    accepted = real_iree.canonical(text)
    assert accepted, "IREE refuses the input"
    printed = str(hx.parse(text))
    assert real_iree.canonical(printed) == accepted
    assert str(hx.parse(printed)) == printed


@pytest.mark.parametrize("flags", [None, (), ("print_generic_op_form",), ("enable_debug_info",)])
@pytest.mark.parametrize("text", [EVERY_OP, EVERY_HAL_OP], ids=["upstream", "hal"])
def test_every_op(text, flags):
    assert_same_ir(
        text
        if flags is None
        else real_iree.canonical(text, *flags) + text[text.rfind("{-#") :] * ("{-#" in text)
    )


@pytest.mark.parametrize(
    "target",
    [real_iree.CPU, real_iree.VMVX, ["--iree-hal-target-device=vulkan"]],
    ids=["cpu", "vmvx", "vulkan"],
)
def test_every_dump_of_a_whole_compilation(target, tmp_path):
    flags = [
        "--mlir-print-ir-after-all",
        "--mlir-print-ir-after-change",
        "--mlir-disable-threading",
    ]
    log = real_iree.tool(
        "iree-compile",
        "-",
        *target,
        *flags,
        "-o",
        tmp_path / "out",
        text=real_iree.program("matmul_16x16x5"),
    )
    dumps = dict.fromkeys(re.split(r"^// -----//.*$", log.stderr, flags=re.MULTILINE)[1:])
    assert len(dumps) > 50
    for dump in dumps:
        if real_iree.canonical(dump):
            assert_same_ir(dump)
        else:
            hx.parse(dump)


def test_locations_survive():
    text = real_iree.tool(
        "iree-opt", "--mlir-print-debuginfo", text=real_iree.sources(real_iree.program("add_80"))
    ).stdout
    assert "#loc1 = " in text
    assert real_iree.canonical(str(hx.parse(text)), "enable_debug_info") == real_iree.canonical(
        text, "enable_debug_info"
    )


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_layout_prints_in_the_spelling_that_it_came_in(spelling):
    text = executable("%n = CONSTANT(1) : i32\n%m = SUBSPAN(1) : memref<4xf32>", spelling=spelling)
    printed = str(hx.parse(text))
    for line in text.split("\n"):
        if "hal.interface" in line or line.startswith("#layout"):
            assert line in printed


def test_values_keep_the_names_that_iree_gave_them():
    text = real_iree.sources(real_iree.program("mlp_128"))
    assert re.findall(r"%\w+", str(hx.parse(text))) == re.findall(r"%\w+", text)


def test_an_opaque_op_has_its_operands_results_and_regions():
    module = hx.parse("""
      func.func @f(%n: index, %t: tensor<4xf32>) -> tensor<4xf32> {
        %r = other.forall (%i) in (%n) shared_outs(%o = %t) -> (tensor<4xf32>) {
          %twice = arith.addi %i, %i : index
        }
        return %r : tensor<4xf32>
      }""")
    (function,) = module.op.ops
    loop = function.body.block.first_op
    assert is_opaque(loop)
    assert loop.name == "other.forall"
    assert list(loop.operands) == list(function.body.block.args)
    assert str(loop.results[0].type) == "tensor<4xf32>"
    assert loop.regions[0].block.first_op.operands[0] is loop.regions[0].block.args[0]


def constant(literal):
    return dense_array(hx.parse(f"%0 = arith.constant {literal}").op.body.block.first_op.value)


def test_dense_literals_keep_their_bits():
    assert constant("dense<0xFF800000> : tensor<2xf32>").tolist() == [-np.inf, -np.inf]
    assert constant("dense<[0.0, -0.0, 0x7FC00001]> : tensor<3xf32>").view(np.uint32).tolist() == [
        0,
        2**31,
        0x7FC00001,
    ]


def test_a_splat_stays_one_element():
    module = hx.parse("%0 = arith.constant dense<1.5> : tensor<65536x65536xf32>")
    assert len(module.op.body.block.first_op.value.data.data) == 4
    assert "dense<1.500000e+00> : tensor<65536x65536xf32>" in str(module)


def test_resources_stay_with_their_module():
    template = '%0 = arith.constant dense_resource<blob> : tensor<1xi8>\n{{-# dialect_resources: {{builtin: {{blob: "0x01000000{}"}}}} #-}}'
    first, second = (hx.parse(template.format(each)) for each in ("AA", "BB"))
    assert "dense_resource<blob>" in str(second)
    assert ("AA" in str(first), "BB" in str(first), "AA" in str(second)) == (True, False, False)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data.replace(b"  ", b"\t"),
        lambda data: data.replace(b"  ", "\xa0\xa0".encode()),
        lambda data: b"// caf\xe9\n\n" + data.rstrip(),
    ],
    ids=["bom", "crlf", "cr", "tabs", "no-break spaces", "latin-1 comment"],
)
def test_a_file_as_people_save_it(change, tmp_path):
    (tmp_path / "saved.mlir").write_bytes(change(EVERY_HAL_OP.encode()))
    assert str(hx.load(tmp_path / "saved.mlir")) == str(hx.parse(EVERY_HAL_OP))


def test_parts_count_from_zero_and_lines_from_the_top_of_the_file():
    text = "func.func private @a()\n// -----\nfunc.func private @b()\n// -----\n\n%0 = arith.adf"
    assert "@b" in str(hx.parse(text, part=1))
    assert "@a" not in str(hx.parse(text, part=1))
    with pytest.raises(hx.Error) as raised:
        hx.parse(text, part=2)
    assert raised.value.line == 6
    with pytest.raises(hx.Error, match="3 parts"):
        hx.parse(text, part=3)


def test_text_that_a_terminal_coloured_reads_the_same():
    coloured = EVERY_HAL_OP.replace("hal.executable", "\x1b[1;32mhal.executable\x1b[0m")
    assert str(hx.parse(coloured)) == str(hx.parse(EVERY_HAL_OP))


@pytest.mark.parametrize("count", [2, 4, 8, 9])
def test_a_splat_of_booleans_in_hex(count):
    assert_same_ir(f'%0 = arith.constant dense<"0x01"> : tensor<{count}xi1>')


@pytest.mark.parametrize(("digits", "count"), [("010001", 2), ("0100010001", 16)])
def test_booleans_in_hex_of_the_wrong_length(digits, count):
    text = f'%0 = arith.constant dense<"0x{digits}"> : tensor<{count}xi1>'
    assert not real_iree.canonical(text)
    with pytest.raises(hx.Error, match="bytes, but"):
        hx.parse(text)


def test_the_generic_form_reads_back():
    module = hx.parse(EVERY_HAL_OP)
    generic = str(print_ir(module.op, is_generic=True))
    assert '"builtin.module"' in generic
    assert str(print_ir(hx.parse(generic).op, is_generic=True)) == generic
