"""A damaged file is read or refused, with no internal error. How it was saved makes no difference."""

import contextlib
import gzip
import re
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from real_iree import ROOT

import hal_explore as hx

DATA = ROOT / "tests/data"
LOG = gzip.decompress((ROOT / "notebooks/examples/matmuls.log.gz").read_bytes()).decode()
DUMPS = [each for each in re.split("(?=// -----// IR Dump)", LOG) if "binding.subspan" in each]
VIEWS = ["2x2xf32=[1 -2e3][nan 0x1p-3]", "4xi4=21 43", "2xcf64=1+2j, 3", "3x1xui8=[1][010][0x10]"]
ODD = ["", "\0", "\n", "-1", "9" * 30, "1e999", "{", "]", '"', "\\", "é", "?", "&a", "*a", "null"]


def of_module(path):
    module = hx.load(path)
    return str(module), module._repr_html_()


def of_program(path):
    function, inputs = hx.load(path)["chain"], ("5x8xf32=1", "8x8xf32=2")
    return repr(function.record(*inputs)), str(function(*inputs))


def of_log(path):
    trace = hx.read_log(path)
    history = trace.history("classify_dispatch_0", binding=2)
    return [x._repr_html_() for x in (trace, history, *trace)], [str(x.module) for x in trace]


def of_view(path):
    view = hx.BufferView.parse(path.read_bytes().decode())
    return str(view), view._repr_html_()


READERS = {
    "IR": (of_module, [each.read_text() for each in sorted(DATA.glob("every_*.mlir"))]),
    "program": (of_program, [(ROOT / "notebooks/examples/chain.mlir").read_text()]),
    "log": (of_log, ["".join(DUMPS[:: -len(DUMPS) // 3][::-1])]),
    "view": (of_view, VIEWS),
    "call trace": (lambda path: repr(hx.replay(path)), [(DATA / "call.v1.yaml").read_text()]),
    "profile": (
        lambda x: hx.Profile.load(x)._repr_html_(),
        [(DATA / "profile.v1.json").read_text()],
    ),
}
SAVED = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n") + "\r\n",
    "blank lines around": lambda text: f"\n\n{text}\n\n",
    "no last line end": str.rstrip,
    "trailing spaces": lambda text: text.replace("\n", "  \n") + " ",
}


@pytest.fixture
def read(tmp_path):
    def read(kind, text):
        (tmp_path / "input").write_bytes(text.encode())
        return READERS[kind][0](tmp_path / "input")

    shutil.copy(DATA / "call.v1.yaml.mlir", tmp_path)
    return read


@pytest.mark.parametrize("kind", READERS)
@settings(max_examples=150)
@given(random=st.randoms(use_true_random=False))
def test_damage(kind, read, internal_errors, random):
    tokens = re.findall(r"\s+|[\w.%#!@]+|.", random.choice(READERS[kind][1]))
    for _ in range(random.randint(1, 3)):
        tokens[random.randrange(len(tokens))] = random.choice(random.choice([ODD, tokens]))
    with contextlib.suppress(hx.Error):
        assert read(kind, "".join(tokens))
    if internal_errors:  # Here, so that Hypothesis names the damage.
        raise internal_errors.pop()


@pytest.mark.parametrize(
    "fenced",
    ["```\n{}\n```", "\n```mlir title\r\n{}\r\n```\r\n\r\n", "~~~~yaml\n{}\n~~~~\n", "```\n{}"],
)
@pytest.mark.parametrize("kind", ["program", "call trace", "profile"])
def test_a_markdown_fence_makes_no_difference(kind, fenced, read):
    text = READERS[kind][1][0]
    assert read(kind, fenced.format(text)) == read(kind, text)


def test_the_lines_of_fenced_text_are_numbered_as_it_was_given():
    with pytest.raises(hx.Error, match="unknown op") as caught:
        hx.parse("\n```mlir\n%0 = arith.adf\n```\n")
    assert caught.value.line == 3


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("kind", READERS)
def test_as_saved(kind, how, read):
    def facts(text):
        found = read(kind, text)
        return found[0] if kind == "IR" else found  # A picture has the text's line numbers.

    text = READERS[kind][1][0]
    assert facts(SAVED[how](text)) == facts(text)


@pytest.mark.parametrize(
    ("kind", "old", "new", "cause"),
    [
        ("call trace", "type: module_load", "type:\N{NO-BREAK SPACE}module_load", "no-break"),
        ("call trace", "  element_type", "\telement_type", "tabs"),
        ("profile", '"version": 1', '"version": "1"', "as a number"),
    ],
)
def test_damage_that_is_hard_to_see_is_named(kind, old, new, cause, read):
    with pytest.raises(hx.Error, match=cause):
        read(kind, READERS[kind][1][0].replace(old, new))
