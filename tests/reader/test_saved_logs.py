"""A log that went through an editor, an issue tracker or a CI system."""

import re
import subprocess
import sys
import textwrap
from functools import cache

import pytest
import real_iree

import hal_explore as hx

PROGRAM = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = arith.addf %x, %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}"""


@cache
def log():
    flags = "--mlir-print-ir-after-all", "--mlir-print-ir-after-change", "--mlir-disable-threading"
    options = *real_iree.CPU, *flags, "-o", "/dev/null"
    return real_iree.tool("iree-compile", "-", *options, text=PROGRAM).stderr


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "passes.log").write_text(text, encoding="utf-8")
        trace = hx.read_log(tmp_path / "passes.log")
        return [(x.name, x.text, x.changed, x.is_cut, x.diagnostics) for x in trace]

    return read


def prefixed(text, prefix):
    return "".join(f"{prefix(n)}{line}\n" for n, line in enumerate(text.splitlines()))


def with_tabs(text, width):
    return re.sub(rf"(?m)^(?: {{{width}}})+", lambda match: "\t" * (len(match[0]) // width), text)


def stamp(n):
    return f"2026-03-01T09:{n // 60 % 60:02}:{n % 60:02}.{n * 7919:07}Z "


SAVED = {
    "fence": lambda text: f"```mlir\n{text.rstrip()}\n```\n",
    "indent": lambda text: textwrap.indent(text, "    "),
    "indent but for the first line": lambda text: textwrap.indent(text, "    ").lstrip(),
    "indented fence": lambda text: textwrap.indent(f"~~~\n{text}~~~", "  "),
    "indent by a tab": lambda text: prefixed(text, lambda _: "\t"),
    "tabs of 2": lambda text: with_tabs(text, 2),
    "tabs of 4": lambda text: with_tabs(text, 4),
    "tabs of 8": lambda text: with_tabs(text, 8),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "GitHub Actions": lambda text: "\ufeff" + prefixed(text, stamp),
    "timestamps, trimmed": lambda text: re.sub(" +\n", "\n", prefixed(text, stamp)),
    "elapsed time": lambda text: prefixed(text, lambda n: f"[{n / 7:8.2f}] build | "),
    "line numbers": lambda text: prefixed(text, lambda n: f"{n + 1:6}\t"),
    "carriage returns alone": lambda text: text.replace("\n", "\r"),
    "quoted": lambda text: prefixed(text, lambda _: "> "),
}


@pytest.mark.parametrize("way", SAVED)
def test_it_makes_no_difference(way, read):
    assert read(SAVED[way](log())) == read(log())


def wrapped(text, lines, width):
    return re.sub(rf"(?m)^{lines}.*", lambda match: textwrap.fill(match[0], width), text)


REFUSED = {
    "wrapped headers": (lambda text: wrapped(text, "// ---", 72), "header is wrapped"),
    "one wrapped header": (
        lambda text: text.replace("IR Dump After ", "IR Dump After\n", 1),
        "header is wrapped",
    ),
    "wrapped IR": (lambda text: wrapped(text, "module", 40), "lines are wrapped"),
    "indented IR": (lambda text: re.sub(r"(?m)^(?!//)", "  ", text), "indent"),
    "a garbled header": (
        lambda text: text.replace(" //----- //", "ninja: stopped", 1),
        "cannot read this header",
    ),
}


@pytest.mark.parametrize("way", REFUSED)
def test_the_error_names_it(way, read):
    damage, message = REFUSED[way]
    with pytest.raises(hx.Error, match=message):
        read(damage(log()))


@pytest.mark.parametrize("room", [10, 100_000])
def test_a_full_disk_is_an_error_of_ours(room, tmp_path):
    """With little room, the dumps fit in the file's buffer and only flushing it fails."""
    (tmp_path / "passes.log").write_text(log()[: 20 * room + 1000])
    code = f"""
import resource, hal_explore as hx
read_log = hx.read_log
resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
try:
    read_log({str(tmp_path / "passes.log")!r})[0].text
except hx.Error as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "cannot copy the log's dumps to a temporary file" in done.stdout
    assert not done.stderr
