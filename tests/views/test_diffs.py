"""A diff folds boilerplate, and never what changed."""

import random
import re
from html import unescape

import pytest

import hal_explore as hx
from hal_explore.analysis.logs.diff import Diff
from hal_explore.views.diff import diff_html, diff_text

BINDINGS = ", ".join(['#hal.pipeline.binding<storage_buffer, "ReadOnly|Indirect">'] * 9)
LAYOUT = f"layout(<bindings = [{BINDINGS}], flags = Indirect>)"


def subspan(binding=2, shape="8x24", layout=LAYOUT):
    return (
        f"%{binding} = hal.interface.binding.subspan {layout} binding({binding}) offset(%c768) : "
        f"memref<{shape}xf32, strided<[24, 1], offset: 192>, #hal.descriptor_type<storage_buffer>>"
    )


def in_sight(html):
    return unescape(re.sub("<[^>]*>", "", re.sub("<details.*?</details>", "…", html)))


def both_forms(old, new):
    diff = Diff(old, new)
    return in_sight(diff_html(diff)), "\n".join(diff_text(diff, 100))


def marked(old, new):
    diff = Diff(old, new)
    return [[text for text, differs in side if differs] for side in diff.marked(diff.rows[-1])]


def test_a_real_stage_keeps_the_binding_offset_and_shape_and_folds_the_layout():
    stage = hx.example("matmuls.log")["iree-codegen-flatten-memref-subspan"]
    for shown in (repr(stage), in_sight(stage._repr_html_())):
        assert re.search(r"layout\(<…>\) binding\(2\) alignment\(64\) offset\(%c0\).*?<192x", shown)
        assert "pipeline.binding" not in shown


def test_a_change_anywhere_in_a_long_line_is_in_sight():
    line = subspan()
    for word in re.finditer(r"(?<![%\w.])[\w.]+", line):
        edited = f"{line[: word.start()]}CHANGED{line[word.end() :]}"
        for shown in both_forms(line, edited):
            assert "CHANGED" in shown


def test_an_added_line_shows_a_new_attribute_once_and_folds_an_old_one():
    added = f"first\n{subspan(0)}\n{subspan(1)}"
    for shown in both_forms("first", added):
        assert (shown.count(LAYOUT), shown.count("layout(<…>) binding(1)")) == (1, 1)
    for shown in both_forms(subspan(0), f"{subspan(0)}\n{subspan(1)}"):
        assert "pipeline.binding" not in shown


def test_lines_are_paired_by_more_than_their_layout():
    diff = Diff(subspan(2), f"{subspan(1, '7x3')}\n{subspan(2, '4x24')}")
    assert [(row.old, row.new) for row in diff.rows] == [(None, 0), (0, 1)]


@pytest.mark.parametrize("separator", ["", ", "])
def test_one_changed_weight_among_many_is_found(separator):
    rng = random.Random(0)
    words = [f"{rng.getrandbits(32):08X}" for _ in range(20_000)]
    edited = [*words[:15_000], "FEEDF00D", *words[15_001:]]
    old, new = (f'%w = arith.constant dense<"{separator.join(w)}"> : f32' for w in (words, edited))
    for shown in both_forms(old, new):
        assert words[15_000] in shown
        assert "FEEDF00D" in shown
        assert len(shown) < 1000


def test_a_line_that_is_cut_says_how_much_is_left():
    line = "x " * 15_000
    html, text = both_forms("first", f"first\n{line}")
    assert html.endswith("and 10,000 more characters")
    assert text.endswith("and 29,000 more characters")


def test_another_operand_is_marked_though_the_number_of_operands_changes():
    old = "%a = test.a\n%i = test.i\n%b = test.b\n%0 = memref.load %a[%i, %i]"
    new = "%x = test.a\n%j = test.i\n%y = test.b\n%1 = memref.load %y[%j]"
    removed, added = marked(old, new)
    assert (removed[0], added) == ("%a", ["%y"])
