"""The kernel's side of the live trace."""

import re
from html import unescape

import pytest

import hal_explore as hx


@pytest.fixture(scope="module")
def trace():
    return hx.example("matmuls.log")


def text_of(html):
    return unescape(re.sub("<[^>]*>", "", html))


def control(widget, label):
    (found,) = (
        control
        for control in widget.controls
        if getattr(control, "placeholder", getattr(control, "description", "")).startswith(label)
    )
    return found


def subject(widget):
    """The text of the row that the diff opens on."""
    rows = widget.panel.diff
    (html,) = rows["chunks"].values()
    return text_of(re.search(r'data-subject="">(.*?)(<div style="display:flex|$)', html)[1])


def test_all_stages_are_listed_with_their_total(trace):
    widget = trace.explore()
    assert widget.panel.numbers == list(range(592))
    assert text_of(widget.panel.summary).startswith("592 stages")
    control(widget, "changes only").value = True
    assert widget.panel.numbers == [stage.index for stage in trace if stage.changed]
    assert text_of(widget.panel.summary).startswith("138 of 592 stages")


@pytest.mark.parametrize(
    "words", ["flatten-memref-subspan", "FlattenMemRefSubspanPass", "{title} ({name})"]
)
def test_the_filter_knows_a_pass_by_either_name_and_the_stage_on_show(trace, words):
    stage = trace["iree-codegen-flatten-memref-subspan"]
    words = words.format(name=stage.name, title=stage.title)
    for widget in (trace.explore(), stage.explore()):
        control(widget, "Filter").value = f"{words} dispatch_0"
        assert (widget.panel.numbers, widget.panel.stage) == ([stage.index], stage.index)
        assert text_of(widget.panel.summary).startswith("1 of 592")


def test_the_filter_finds_a_pass_that_changed_nothing_and_says_when_there_is_none(trace):
    widget = trace.explore()
    control(widget, "Filter").value = "chlo-legalize"
    assert not trace[widget.panel.stage].changed
    assert trace[widget.panel.stage].name == "chlo-legalize-to-stablehlo"
    control(widget, "Filter").value = "banana"
    assert text_of(widget.panel.summary).startswith("No stage matches")
    control(widget, "All stages").click()
    assert len(widget.panel.numbers) == 592


def test_each_stage_of_a_history_opens_on_its_subspan(trace):
    history = trace.history("classify_dispatch_1", 2)
    widget = history.explore()
    for entry in history:
        assert widget.panel.stage == entry.index
        assert re.search(r"binding\(2\)|bind\(0, 2\)", subject(widget))
        assert entry.form.partition(" at offset")[0] in subject(widget)
        control(widget, "Next change").click()


def test_a_search_opens_on_the_line_that_appears_or_goes(trace):
    widget = trace.explore()
    control(widget, "Find").value = "linalg.matmul"
    found = trace.find("linalg.matmul")
    assert {entry.kind for entry in found} == {"appears", "goes"}
    for entry in found:
        widget.panel.stage = entry.index
        assert "linalg.matmul" in subject(widget)


def test_a_bad_subspan_is_explained_and_keeps_the_list(trace):
    widget = trace.explore()
    control(widget, "Subspan").value = "classify_dispatch_0, 9"
    assert "no stage of classify_dispatch_0 has" in text_of(widget.panel.summary)
    assert len(widget.panel.numbers) == 592


def test_a_widget_keeps_the_picture_of_what_it_was_opened_on(trace):
    for shown in (trace, trace[455], trace.find("linalg.matmul")):
        assert repr(shown.explore()) == repr(shown)
