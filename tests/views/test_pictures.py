"""The static pictures and the kernel's side of the widgets."""

import base64
import gc
import re
import weakref
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter
from kernels import executable, kernel

import hal_explore as hx

HOSTILE = '<img src=x onerror=alert(1)> & \\N "</TD>'
QUOTED = '"' + HOSTILE.replace("\\", "\\\\").replace('"', '\\"') + '"'
TWO_SUBSPANS = """%offset = CONSTANT(0) : index
%first = SUBSPAN(2, 1) alignment(16) : memref<4xf32>
%second = SUBSPAN(2, 1) offset(%offset) : memref<4xf32>
memref.copy %first, %second : memref<4xf32> to memref<4xf32>"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text, self.tags, self.images = "", set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "img":
            svg = ElementTree.fromstring(
                base64.b64decode(dict(attrs)["src"].removeprefix("data:image/svg+xml;base64,"))
            )
            self.images.append(" ".join(svg.itertext()).replace("\xa0", " "))

    def handle_data(self, data):
        self.text += data


def shown(module):
    export = next(iter(module.exports.values()))
    return [module, export, export.layout, export.subspans]


def test_users_text_stays_text():
    text = executable(
        TWO_SUBSPANS + f'\n"my.op"() {{note = {QUOTED}}} : () -> ()', spelling="2024-07"
    )
    module = hx.parse(re.sub("@(kernel|library|any)", lambda _: f"@{QUOTED}", text))
    for each in shown(module):
        live = [] if each is module else [each.explore().panel.html]
        for html in (each._repr_html_(), *live):
            assert Page(html).tags <= {"div", "span", "details", "summary", "img"}
            assert "onerror" in Page(html).text
    assert HOSTILE in Page(module._repr_html_()).images[0]


def test_pictures_are_the_same_each_time_and_use_only_what_an_untrusted_notebook_keeps():
    for first, second in zip(shown(hx.example("mlp")), shown(hx.example("mlp")), strict=True):
        bundle, _ = DisplayFormatter().format(first)
        assert bundle == {"text/plain": repr(second), "text/html": second._repr_html_()}
        assert not re.search(r"<style|<svg|var\(", bundle["text/html"])


def test_a_widget_carries_its_static_picture():
    layout = hx.example("mlp")["classify_dispatch_1_matmul_8x10x24_f32"].layout
    bundle, _ = DisplayFormatter().format(layout.explore())
    assert bundle.pop("application/vnd.jupyter.widget-view+json")
    assert bundle == {
        "text/plain": repr(layout),
        "text/html": f"<div data-hal-explore>{layout._repr_html_()}</div>",
    }


def test_a_binding_has_one_colour_everywhere():
    export = kernel(TWO_SUBSPANS + "\n%other = SUBSPAN(0, 5) : memref<1xf32>", spelling="2024-07")
    card = re.search(
        r'border:1px solid (#\w+);[^>]*data-link="binding-1"', export.layout._repr_html_()
    )
    assert re.search(rf'solid {card[1]};[^>]*data-link="binding-1"', export.subspans._repr_html_())
    assert re.search(rf"solid {card[1]};[^>]*>%second<", export._repr_html_())
    assert not re.search(rf"solid {card[1]};[^>]*>%other<", export._repr_html_())


@pytest.mark.parametrize(
    ("offset", "fact"),
    [
        (32, "not used here: bytes 16 to 32"),
        (8, "overlap: bytes 8 to 16"),
        (18, "not aligned to its 4-byte elements"),
    ],
)
def test_a_slider_moves_a_subspan(offset, fact):
    widget = kernel(TWO_SUBSPANS, spelling="2024-07").subspans.explore()
    slider, _ = widget.controls
    slider.value = offset
    assert fact in repr(widget)
    assert f"bytes {offset} to {offset + 16}" in Page(widget.panel.html).text


def test_search_turns_to_the_page_with_the_match():
    body = "\n".join(f"%v{i} = arith.constant {i} : i32" for i in range(2500))
    module = hx.parse(f"func.func @f() {{\n{body}\nreturn\n}}")
    assert "%v2499" not in module._repr_html_()
    widget = module["f"].explore()
    assert "%v2499" not in widget.panel.html
    widget.controls[0].value = "constant 2499"
    assert "%v2499" in widget.panel.html
    assert widget.panel.found[0] == 2500


def test_long_attributes_fold():
    page = Page(hx.parse(f'"my.op"() {{data = "{"ab" * 50_000}"}} : () -> ()')._repr_html_())
    assert "abab" in page.text
    assert len(page.text) < 5000


def test_names():
    text = executable(TWO_SUBSPANS, spelling="2024-07")
    module = hx.parse(
        text
        + text[text.index("hal.executable @") :].replace("@library", "@second")
        + "func.func @host() {\nreturn\n}"
    )
    assert list(module.exports) == ["library::any::kernel", "second::any::kernel"]
    assert module["second::any::kernel"].executable == "second"
    assert module["host"] is module.functions["host"]
    with pytest.raises(hx.Error, match="several exports are called 'kernel'"):
        module["kernel"]
    with pytest.raises(hx.Error, match="did you mean 'host'"):
        module["hots"]


def test_among_many_executables_those_that_do_not_fit_come_first():
    text = executable("%a = SUBSPAN(0) : memref<4xf32>")
    fitting = [text.replace("@library", f"@fine{n}").replace("#layout", "#own") for n in range(40)]
    parts = [fitting[0], *(each.partition("\n")[2] for each in fitting[1:])]
    module = hx.parse("".join(parts) + executable("%a = SUBSPAN(5) : memref<4xf32>"))
    html = module.fit(hx.Profile(bindings=4))._repr_html_()
    assert html.index("@library") < html.index("40 executables whose variants all fit")


def test_a_closed_widget_lets_go_of_its_data():
    held = weakref.ref(array := np.zeros(1000))
    hx.BufferView(array).explore().close()
    del array
    gc.collect()
    assert held() is None


def test_a_second_reproducer_does_not_replace_the_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for value in (1, 2):
        recording = hx.example("chain")["chain"].record(f"2x8xf32={value}", "8x8xf32=0")
        recording.explore().panel.page.answer(("save", 0, 0))
    assert [np.load(each / "input0.npy").max() for each in sorted(tmp_path.iterdir())] == [1, 2]


def test_opaque_bytes_are_not_shown_as_a_number():
    assert repr(hx.BufferView.parse("1x*32=12E45678")) == "1x*32=12E45678"
