"""From `hal-explore lab` to working widgets, in Chromium."""

import os
import re

import lab
import pytest
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="module")
def open_notebook(tmp_path_factory):
    with sync_playwright() as playwright:
        if (browser := lab.launch_browser(playwright)) is None:
            assert not os.environ.get("CI"), "CI needs Chromium"
            pytest.skip("Chromium is not installed, and Playwright could not fetch it")
        with lab.serve(folder := tmp_path_factory.mktemp("lab")) as (address, token):
            opened = []

            def open(path, *cells, runs=True):
                if cells:
                    lab.write_notebook(folder / "course" / path.rpartition("/")[2], cells)
                opened.append(notebook := lab.Notebook(browser, f"{address}{path}?token={token}"))
                if runs:
                    notebook.command("notebook:run-all-cells")
                return notebook

            expect.set_options(timeout=30_000)
            yield open
            assert [error for each in opened for error in each.errors] == []


@pytest.fixture(scope="module")
def tour(open_notebook):
    return open_notebook("/")


def test_the_command_opens_the_first_notebook_and_it_runs(tour):
    expect(tour.output("np.allclose(third(second")).to_contain_text("True")
    expect(tour.output("Change this")).to_contain_text("Not yet")
    expect(tour.page.locator('[data-mime-type="application/vnd.jupyter.stderr"]')).to_have_count(1)


def test_an_error_shows_its_line_and_no_traceback(tour):
    output = tour.output("constants=(48")
    expect(output).to_contain_text("22 | %out = hal.interface.binding.subspan")
    expect(output).not_to_contain_text("Traceback")


def test_a_value_shows_its_definition_and_uses(tour):
    output = tour.output("module.explore()")
    output.locator('[data-command="0"]').click()
    output.get_by_placeholder("Search the IR").fill("%cst")
    output.locator(".hx-current .hx-value").click()
    expect(output.locator(".hx-definition")).to_have_text("%cst")
    expect(output.locator(".hx-value-status")).to_have_text(
        "%cst is defined on line 12 and used on 22 27"
    )


def test_a_binding_lights_its_subspans_and_lines_from_the_keyboard(tour):
    output = tour.output("layout.explore()")
    output.locator('[data-link="binding-1"]').first.press("Enter")
    expect(output.locator("[data-link].hx-lit")).to_have_count(2)
    expect(output.locator("[data-line].hx-lit [data-gutter]")).to_have_text(
        ["21", "22", "26", "27"]
    )
    output.get_by_text("Vulkan ABI").click()
    expect(output).to_contain_text("set = 0, binding = 1")
    expect(output.locator("[data-line].hx-lit")).to_have_count(4)


def test_a_slider_moves_an_interval(tour):
    output = tour.output("]).explore()")
    for _ in range(6):
        output.locator(".noUi-handle").press("ArrowLeft")
    expect(output).to_contain_text("overlap 8 B")


def test_a_typed_offset_is_kept_beyond_the_sliders_end(tour):
    output = tour.output("]).explore()")
    output.get_by_role("spinbutton").fill("7682")
    output.get_by_role("spinbutton").press("Enter")
    expect(output).to_contain_text("bytes 7,682 to 7,698")
    expect(output.get_by_role("slider")).to_have_attribute("aria-valuenow", "7682.0")
    expect(output.get_by_role("spinbutton")).to_have_value("7682")


def test_a_row_keeps_the_focus_and_the_arrows_stay_in_the_cell(tour):
    output = tour.output("layout.explore()")
    cards = output.locator('[data-link][tabindex="0"]')
    cards.first.press("Enter")
    active = "jupyterapp.shell.currentWidget.content.activeCellIndex"
    before = tour.page.evaluate(active)
    tour.page.keyboard.press("ArrowDown")
    expect(cards.nth(1)).to_be_focused()
    assert tour.page.evaluate(active) == before


def test_a_cell_is_coloured_as_mlir_while_it_starts_with_the_magic(tour):
    editor = tour.cell("%%mlir scaling").locator(".cm-content")
    comments = editor.locator("span", has_text="#layout = #hal")
    expect(editor.get_by_text("hal.executable", exact=True)).to_have_css("font-weight", "700")
    expect(comments).to_have_count(0)
    editor.press("Control+Home")
    editor.press("Delete")
    expect(comments).to_have_css("font-style", "italic")
    editor.press("%")
    expect(comments).to_have_count(0)


@pytest.fixture(scope="module")
def views(open_notebook):
    return open_notebook("/lab/workspaces/views/tree/04-buffer-views.ipynb")


def cell(output, index):
    return output.locator(f'[data-grid] [data-cell="{index}"]')


def test_hovering_over_an_element_lights_its_bytes(views):
    output = views.output("view.explore()")
    cell(output, "1,2").hover()
    expect(output.locator(".hx-hover")).to_have_text(["7", "00 00 e0 40"])


def test_a_dragged_slice_shows_its_range_or_why_it_has_none(views):
    output = views.output("view.explore()")
    cell(output, "1,0").drag_to(cell(output, "2,3"))
    expect(output).to_contain_text("view.range((1, 0), (2, 4)) = (16, 32)")
    views.page.keyboard.press("Shift+ArrowLeft")
    expect(output).to_contain_text("not contiguous: its 6 elements are spread over 7")


def test_a_large_view_pages_to_its_last_row(views):
    output = views.output("large.explore()")
    output.get_by_label("dim 0 (0 to 8,191) from").fill("8191")
    output.get_by_label("dim 0 (0 to 8,191) from").press("Enter")
    expect(cell(output, "8191,3")).to_have_text("4")


def test_a_capability_and_a_storage_class_change_the_type(open_notebook):
    output = open_notebook("/lab/workspaces/types/tree/06-explicit-layout.ipynb").output(
        "memref<?xi8"
    )
    output.get_by_label("StorageBuffer8BitAccess", exact=True).check()
    expect(output).to_contain_text("rtarray<i8, stride=1> [0]")
    output.get_by_label("storage class").select_option("Workgroup")
    expect(output).to_contain_text("rtarray<i32>)>, Workgroup")


def test_features_move_the_chosen_variant(open_notebook):
    notebook = open_notebook("/lab/workspaces/variants/tree/07-devices-and-variants.ipynb")
    output = notebook.output("fit(phone).explore()")
    for features, chosen in (
        ([], "plain"),
        (["i16"], "narrow"),
        (["i64", "device addresses"], "pointers"),
    ):
        for each in features:
            output.get_by_label(each, exact=True).check()
        expect(output.locator(f'[data-variant="{chosen}"]')).to_contain_text("chosen")


def test_addresses_replace_descriptors(open_notebook):
    output = open_notebook(
        "/lab/workspaces/addresses/tree/addresses.ipynb",
        "import hal_explore as hx",
        'hx.example("variants")["library::pointers::which"].layout.explore()',
    ).output("layout.explore()")
    output.get_by_text("Vulkan ABI").click()
    expect(output).to_contain_text("address slot 0")


def test_a_recording_takes_other_shapes_and_shows_a_commands_constants(open_notebook):
    output = open_notebook("/lab/workspaces/shapes/tree/08-a-models-memory.ipynb").output(
        "dynamic.explore()"
    )
    box = output.get_by_label("argument 0")
    box.fill("100x8xf32")
    box.press("Enter")
    expect(output).to_contain_text("at most 6.25 KiB alive")
    output.locator('[data-command="1"]').click()
    expect(output.locator("tr", has_text="dimension 0 of argument 0, low word")).to_contain_text(
        "100"
    )
    output.get_by_role("button", name="Show values").click()
    expect(output.get_by_role("alert")).to_contain_text("record it with real inputs")


def test_a_checked_run_steps_through_its_workgroups(open_notebook):
    output = open_notebook("/lab/workspaces/bug/tree/09-hunting-a-bug.ipynb").output(
        "run.explore()"
    )
    expect(output.locator("[data-line]", has_text="memref.store").last).to_contain_text("race")
    output.get_by_role("slider").press("ArrowRight")
    # Its first element is also the last of the tile before it.
    expect(output).to_contain_text("workgroup (1, 0, 0) of 4 workgroups · 1 finding")
    expect(output).to_contain_text("bytes 16 to 20 of binding 1")


@pytest.fixture(scope="module")
def log(open_notebook):
    return open_notebook("/lab/workspaces/log/tree/10-reading-irees-log.ipynb")


def test_a_trace_lists_every_stage_and_keeps_the_keyboard(log):
    output = log.output("trace.explore()")
    stages, selected = output.get_by_role("listbox"), output.get_by_role("option", selected=True)
    expect(output.get_by_role("status").first).to_contain_text("592 stages")
    height = output.bounding_box()["height"]
    assert output.get_by_role("option").count() < 200
    output.locator('[data-stage="3"]').click()
    for key, number in (("Enter", 3), ("ArrowDown", 4), ("End", 591), ("ArrowUp", 590)):
        log.page.keyboard.press(key)
        expect(output.locator(".hx-trace-heading")).to_contain_text(f"stage {number}")
        expect(selected).to_have_attribute("data-stage", str(number))
        expect(selected).to_be_in_viewport()
        expect(stages).to_be_focused()
    assert output.bounding_box()["height"] == height


def test_a_trace_filters_searches_and_opens_on_a_subspan(log):
    output = log.output("trace.explore()")
    for placeholder, text, shown in (
        ("Filter by pass", "OutlineDispatchRegionsPass", "flow.executable"),
        ("Filter by pass", "", "592 stages"),
        ("Find an op", "spirv.GlobalVariable", "appears"),
        ("Subspan", "classify_dispatch_1, 2", "flattened"),
    ):
        output.get_by_placeholder(placeholder).fill(text)
        output.get_by_placeholder(placeholder).press("Enter")
        expect(output).to_contain_text(shown)
    output.get_by_role("option").filter(has_text="flattened").first.click()
    subject = output.locator("[data-subject]")
    expect(subject).to_contain_text(re.compile(r"binding\(2\).*memref<80xf32"))
    expect(subject).to_be_in_viewport()


LONG_LOG = r"""
body = "".join(f"  %v{i} = arith.constant {i} : i32\n" for i in range(3000))
dump = f"// -----// IR Dump After CSEPass (cse) //----- //\nfunc.func @f() {{\n{body}}}\n\n"
with open("long.log", "w") as file:
    file.write(dump + dump.replace("constant 7 :", "constant -7 :"))
hx.read_log("long.log").explore(1)"""


def test_a_long_diff_unfolds_and_scrolls_to_its_end(log):
    log.run(LONG_LOG)
    output = log.output("long.log")
    lines = output.get_by_role("region")
    lines.get_by_role("button").last.press("Enter")
    expect(lines).to_contain_text("constant 30 :")
    expect(lines).to_be_focused()
    lines.evaluate("(pane) => (pane.scrollTop = pane.scrollHeight)")
    expect(lines.get_by_text("%v2999 =").last).to_be_in_viewport()
    expect(lines).not_to_contain_text("constant 1500 :")


def test_slow_work_says_what_it_is_doing_and_then_leaves_nothing(tour):
    tour.run(
        """import threading, dataclasses, xdsl.passes
@dataclasses.dataclass(frozen=True)
class Slow(xdsl.passes.ModulePass):
    name = "ponder"
    def apply(self, ctx, op): threading.Event().wait(3)
len(hx.example("mlp").lower(Slow()))"""
    )
    expect(tour.output("ponder")).to_contain_text("s  Lowering: pass 1 of 1, ponder…")
    expect(tour.output("ponder")).to_have_text(re.compile(r"^\[\d+\]:\s*2\s*$"))


OTHERS = r"""import re, numpy as np, hal_explore as hx
from IPython.display import display
inputs = "8x32xf32=1", "32x24xf32=-1", "24xf32=1", "24x10xf32=1"
attack = '"<img src=x onerror=alert(1)><script>alert(2)</script>"'
text = str(hx.example("mlp")).replace("arith.maximumf %11, %cst", "math.sqrt %11")
module = hx.parse(re.sub(r"@classify_dispatch_0\w*|(?<=public )@classify\b", lambda x: f"@{attack[:-1]}{len(x[0])}\"", text))
(function,), (export, *_) = module.functions.values(), module.exports.values()
recording, trace = function.record(*inputs), export.lower("cpu")
profile = hx.Profile({"compute.bitwidths.int": 4}, name=attack)
things = dict(
    module=module, export=export, layout=export.layout, subspans=export.subspans, function=function,
    recording=recording, command=recording.commands[0], run=recording.commands[0].inspect(),
    comparison=hx.compare(function, *inputs), trace=trace, stage=trace["emit-llvm"],
    history=trace.history(export, 3), profile=profile, fit=module.fit(profile), spirv=export.spirv(),
)
live = {name: each.explore() for name, each in things.items()}"""
WIDGETS = re.findall(r"(\w+)=", OTHERS.partition("things = dict(")[2])


@pytest.fixture(scope="module")
def others(open_notebook):
    cells = (f"display(things['{each}'], live['{each}'])" for each in WIDGETS)
    notebook = open_notebook("/lab/workspaces/others/tree/others.ipynb", OTHERS, *cells)
    expect(notebook.page.locator(".jp-OutputArea-output > .widget-vbox")).to_have_count(
        len(WIDGETS)
    )
    return notebook


def live(notebook, name):
    return notebook.output(f"live['{name}'])").locator(".jp-OutputArea-child").last


@pytest.mark.parametrize("name", WIDGETS)
def test_a_hostile_name_stays_text(name, others):
    output = others.output(f"live['{name}'])")
    expect(output).to_contain_text("<img src=x")
    expect(output.locator("script, img[src='x']")).to_have_count(0)


@pytest.mark.parametrize(
    ("name", "word"),
    [("export", "math.sqrt"), ("function", "alloca"), ("spirv", "Sqrt")],
)
def test_each_listing_searches(name, word, others):
    live(others, name).get_by_placeholder("Search the IR").fill(word)
    expect(live(others, name).locator(".hx-current")).to_contain_text(word)
    assert others.evaluate(f"live['{name}'].controls[0].value") == repr(word)


def test_a_command_shows_its_values_and_saves_itself_from_the_keyboard(others):
    live(others, "command").get_by_role("button", name="Show values").press("Enter")
    expect(live(others, "command")).to_contain_text("Output 0")
    live(others, "command").get_by_role("button", name="Save reproducer").press("Enter")
    expect(live(others, "command")).to_contain_text("Saved")
    assert others.evaluate("len(hx.load('command-0/dispatch.mlir').exports)") == "1"


def test_a_comparison_opens_on_its_first_nan_and_shares_its_selection_with_python(others):
    output = live(others, "comparison")
    expect(output.locator(".hx-finding")).to_contain_text("first NaN binding 3, 192 of 192")
    for key in ("ArrowDown", "ArrowDown"):
        output.get_by_label("Graph of commands").press(key)
    expect(output.locator(".hx-title h3 i")).to_have_text("2")
    expect(output.get_by_label("Graph of commands")).to_be_focused()
    assert others.evaluate("live['comparison'].panel.selected") == "2"
    others.evaluate("setattr(live['comparison'].panel, 'selected', 1)")
    expect(output.locator(".hx-title h3 i")).to_have_text("1")


def test_the_arrow_keys_reach_a_value(others):
    live(others, "function").locator(".hx-content").focus()
    for key in ("ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft", "Enter"):
        others.page.keyboard.press(key)
    expect(live(others, "function").locator(".hx-status")).to_contain_text("%arg1 is defined")


def test_a_profile_switches_a_feature_from_the_keyboard(others):
    before = others.evaluate("hash(live['profile'].panel.html)")
    live(others, "profile").get_by_label("i8", exact=True).press("Space")
    expect(live(others, "profile")).to_contain_text("✓ i8")
    assert others.evaluate("hash(live['profile'].panel.html)") != before


@pytest.mark.parametrize("name", ["stage", "history"])
def test_a_stage_steps_on(name, others):
    before = int(others.evaluate(f"live['{name}'].controls[0].value"))
    live(others, name).get_by_role("slider").press("ArrowRight")
    expect(live(others, name).locator(".widget-readout")).to_have_text(str(before + 1))
    assert others.evaluate(f"live['{name}'].controls[0].value") == str(before + 1)


def test_search_unfolds_a_region(others):
    output = live(others, "export")
    line = output.locator("[data-line]", has_text="linalg.yield")
    output.get_by_text("linalg.generic", exact=True).first.click()
    expect(line).to_be_hidden()
    output.get_by_placeholder("Search the IR").fill("linalg.yield")
    expect(line).to_be_visible()
    expect(line).to_have_class("hx-match hx-current")


def test_search_opens_the_fold_that_hides_its_text(others):
    output = live(others, "export")
    hidden = output.locator("[data-fold] > span").first
    expect(hidden).to_be_hidden()
    output.get_by_placeholder("Search the IR").fill("pipeline.binding<storage_buffer, Indirect")
    expect(hidden).to_be_visible()


def test_a_graph_follows_the_colour_scheme_that_a_theme_sets(others):
    graph = others.output("live['export'])").locator("img").first

    def drawn_in(scheme):
        others.page.evaluate("(scheme) => (document.body.style.colorScheme = scheme)", scheme)
        return graph.screenshot()

    assert drawn_in("dark") != drawn_in("light")


OFF_SCREEN = """(output) => [...output.querySelectorAll("span, td, input")]
    .filter((part) => part.checkVisibility() && !part.closest("[data-stage], .hx-code, .hx-graph"))
    .filter((part) => part.getBoundingClientRect().right > output.getBoundingClientRect().right + 1)
    .map((part) => part.textContent)"""


def test_nothing_is_off_screen_on_a_narrow_page(others):
    size = others.page.viewport_size
    others.command("application:toggle-left-area")
    others.page.set_viewport_size({**size, "width": 600})
    others.page.wait_for_function("document.querySelector('.jp-Notebook').clientWidth < 600")
    with_grids = "run", "comparison"  # A grid of elements scrolls sideways.
    names = [name for name in WIDGETS if name not in with_grids]
    outside = {name: others.output(f"live['{name}'])").evaluate(OFF_SCREEN) for name in names}
    others.page.set_viewport_size(size)
    assert {name: texts for name, texts in outside.items() if texts} == {}


def test_widgets_outlive_a_reload_and_reopen_as_pictures_after_a_restart(others):
    def expect_widgets(count):
        outputs = others.page.locator(".jp-OutputArea-output")
        expect(outputs.locator("> [data-hal-explore]")).to_have_count(len(WIDGETS) - count)
        expect(outputs.locator("> .widget-vbox")).to_have_count(count)
        expect(others.page.get_by_text("Error displaying widget")).to_have_count(0)

    others.command("docmanager:save")
    others.reload()
    expect_widgets(len(WIDGETS))
    expect(live(others, "layout").locator(".hx-panel")).to_contain_text("flat index 0")
    # anywidget logs this if the page takes two seconds to load all these, as on a busy machine.
    others.errors[:] = [error for error in others.errors if "initialize model" not in error]
    others.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect_widgets(0)
    others.command("docmanager:save")
    others.reload()
    expect_widgets(0)
    assert others.page.evaluate("jupyterapp.shell.currentWidget.model.cells.get(1).trusted")
    expect(live(others, "layout")).to_contain_text("flat index 0")


def test_a_notebook_that_is_not_trusted_keeps_its_pictures(open_notebook):
    path = "/lab/workspaces/untrusted/tree/02-layouts-and-descriptor-sets.ipynb"
    notebook = open_notebook(path, runs=False)
    assert not notebook.page.evaluate("jupyterapp.shell.currentWidget.model.cells.get(3).trusted")
    card = notebook.output("first.layout").locator("div[style*='border-radius']").first
    expect(card).to_have_css("border-top-color", "rgb(47, 134, 214)")
    expect(notebook.output("%%mlir").locator("img")).to_be_visible()


LONG_FUNCTION = r"""
import hal_explore as hx
lines = [
    "func.func @f(%a: i32) {",
    "%0:3 = util.assume.int %a<umin = 0>, %a<umin = 0>, %a<umin = 0> : i32, i32, i32",
    "%near = arith.addi %0#1, %0#1 : i32",
    *(f"%u{i} = arith.addi %a, %near : i32" for i in range(1100)),
    "%far = arith.addi %0#2, %0#0 : i32",
    "cf.br ^define",
    "^use:",
    "%early = arith.addi %late, %late : i32",
    "return",
    "^define:",
    "%late = arith.addi %far, %far : i32",
    "cf.br ^use",
    "}",
]
hx.parse("\n".join(lines))["f"].explore()
"""


def test_definitions_and_uses_of_several_results_and_on_other_pages(open_notebook):
    output = open_notebook("/lab/workspaces/uses/tree/uses.ipynb", LONG_FUNCTION).output("%near")
    status = output.locator(".hx-status")

    def click(name):
        output.locator("[data-link]").get_by_text(name, exact=True).first.click()

    click("%0#1")
    expect(status).to_have_text("%0#1 is defined on line 2 and used on 3")
    expect(output.locator(".hx-definition")).to_have_text("%0:3")
    click("%near")
    status.get_by_text("and 1060 more").click()
    expect(status.locator("button")).to_have_count(1101)
    click("%0:3")
    expect(status).to_have_text("%0:3 is defined on line 2 and used on 31104")
    status.get_by_text("1104").click()
    click("%0#2")
    expect(status).to_have_text("%0#2 is defined on line 2 and used on 1104")
    click("%late")
    expect(status).to_have_text("%late is defined on line 1110 and used on 1107")
