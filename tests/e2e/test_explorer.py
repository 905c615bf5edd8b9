"""The explorer in Chromium, as a report, which needs no kernel. `test_in_browser.py` has the widget."""

import os
import re
from pathlib import Path

import lab
import numpy as np
import pytest
import transformer
from playwright.sync_api import expect, sync_playwright
from reports import data_of

import hal_explore as hx
from hal_explore.cli import main
from hal_explore.reader.printer import print_ir
from hal_explore.views.explorer.scripts import loader
from hal_explore.views.mentions import Mentions

DATA = Path(__file__).parent.parent / "data"
ATTACK = "</script><img src=x onerror=alert(1)><script>alert(2)</script><!--"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        if (browser := lab.launch_browser(playwright)) is None:
            assert not os.environ.get("CI"), "CI needs Chromium"
            pytest.skip("Chromium is not installed, and Playwright could not fetch it")
        expect.set_options(timeout=30_000)
        yield browser


@pytest.fixture(scope="module")
def tab(browser):
    """One page for all the tests, with a list of its errors, its alerts and whatever it loads."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on(
        "request",
        lambda x: (
            x.is_navigation_request()
            or x.url.startswith(("blob:", "data:"))
            or faults.append(x.url)
        ),
    )
    return page, faults


@pytest.fixture
def show(tab, tmp_path):
    """Opens a report, or that of an object."""
    page, faults = tab

    def show(subject, width=1200, theme="light"):
        path = (
            subject if isinstance(subject, Path) else subject.save_report(tmp_path / "report.html")
        )
        page.set_viewport_size({"width": width, "height": 760})
        page.emulate_media(color_scheme=theme)
        page.goto(path.as_uri())
        return page

    faults.clear()
    yield show
    assert faults == []


def report_of(folder, text, *options):
    (folder / "input").write_text(text)
    assert main(["report", str(folder / "input"), "-o", str(folder / "out.html"), *options]) == 0
    return folder / "out.html"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Six layers of 16 commands. In the fifth, the softmax, 73, may run with the product that reads it."""
    text, number = transformer.with_hazard(after=69)
    assert number == 74
    return report_of(tmp_path_factory.mktemp("model"), text)


def node(page, number):
    return page.locator(f'[data-command="{number}"]')


def selected(page):
    return page.locator(".hx-title h3 i")


def find(page, text):
    page.get_by_placeholder("Find a command").fill(text)


@pytest.mark.parametrize(
    ("width", "theme", "paper"), [(1200, "light", "255, 255, 255"), (600, "dark", "22, 24, 29")]
)
def test_it_opens_on_its_first_finding_with_the_details_in_view(width, theme, paper, model, show):
    page = show(model, width, theme)
    expect(selected(page)).to_have_text("74")
    for part in (node(page, 74), page.locator(".hx-finding"), page.locator(".hx-operand").first):
        expect(part).to_be_in_viewport(ratio=0.99)
    expect(page.locator(".hx-finding")).to_contain_text("may run with command 73")
    expect(page.locator(".hx-explorer")).to_have_css("background-color", f"rgb({paper})")
    assert page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]") == [width, 760]
    assert ".explore()" not in data_of(model)

    page.get_by_role("button", name="Back to the summary").click()
    expect(page.locator(".hx-figures")).to_contain_text("96commands")
    page.get_by_role("listbox", name="Findings").get_by_text("command 74").click()
    page.get_by_role("tab", name="IR").click()
    expect(page.locator(".hx-focus")).to_contain_text(
        re.compile("stream.cmd.dispatch.*batch_matmul")
    )


def test_a_click_selects_in_every_pane(model, show):
    page = show(model)
    node(page, 73).click()
    expect(selected(page)).to_have_text("73")
    expect(page.locator(".hx-focus")).to_contain_text(re.compile("func.func.*softmax"))
    expect(page.locator(".hx-operand .hx-chip")).to_have_text(
        ["72 batch_matmul", "74 batch_matmul"]
    )
    expect(page.locator(".hx-node.hx-linked i")).to_have_text(["72", "74"])
    page.get_by_role("tab", name="Kernels").click()
    expect(page.get_by_role("option", selected=True)).to_contain_text(re.compile("softmax.*6×"))


def test_a_range_lights_up_its_writer_and_its_readers(model, show):
    """The first normalization of a layer feeds the products for the queries, the keys and the values."""
    page = show(model)
    find(page, "66")
    operand = page.locator(".hx-operand").first
    operand.get_by_role("button").first.click()
    expect(operand.locator(".hx-chip i")).to_have_text(["65", "66", "68", "70"])
    page.get_by_role("button", name="Fill the frame").first.click()
    expect(page.locator(".hx-node.hx-linked i")).to_have_text(["65", "66", "68", "70"])


def test_tensors_that_touch_are_two_blocks_and_the_peak_lists_them(show):
    """Command 1 of the chain reads one half of the transient buffer, and writes the other."""
    page = show(hx.example("chain")["chain"].record("2x8xf32", "8x8xf32"))
    lane = page.locator(".hx-lane", has_text="transient").locator("rect").bounding_box()
    for share, tip, writer in ((0.25, "[0:64]written by 0, read by 1", "0"), (0.75, "[64:128]written by 1, read by 2", "1")):  # fmt: skip
        point = lane["x"] + lane["width"] * 1.5 / 4, lane["y"] + lane["height"] * share
        page.mouse.move(*point)
        expect(page.locator(".hx-tip")).to_contain_text(tip)
        page.mouse.click(*point)
        expect(selected(page)).to_have_text(writer)
    page.locator(".hx-peak text").click()
    expect(page.locator(".hx-details h4").first).to_have_text("128 B alive here, the peak")
    expect(page.locator(".hx-bar")).to_have_text(
        ["2x8xf32 from 0 to 164 B", "2x8xf32 from 1 to 264 B"]
    )


def test_layers_fold_and_the_keyboard_reaches_every_command(model, show):
    page = show(model)
    expect(page.locator(".hx-frame")).to_contain_text("Layer 5 of 6")
    page.get_by_role("button", name="Previous layer").click()
    expect(selected(page)).to_have_text("58")
    graph = page.get_by_label("Graph of commands")
    for _ in range(4):
        graph.press("-")
    expect(page.locator("[data-command]")).to_have_count(16)
    expect(page.locator(".hx-stack")).to_have_text(
        ["Layers 1–3commands 0–47", "Layers 5–6commands 64–951 finding"]
    )

    graph.press("0")
    page.get_by_role("button", name="Fold layers").click()
    for key, number in (("End", 95), ("ArrowUp", 94), ("[", 93), ("]", 94), ("Home", 0)):
        graph.press(key)
        expect(node(page, number)).to_be_in_viewport()
        expect(selected(page)).to_have_text(str(number))
        assert page.locator("[data-command]").count() < 20
    expect(graph).to_be_focused()


def test_search_steps_through_the_commands_and_the_timeline_zooms(model, show):
    page = show(model)
    find(page, "softmax")
    expect(selected(page)).to_have_text("89")
    page.keyboard.press("Enter")
    expect(selected(page)).to_have_text("9")
    expect(page.locator(".hx-heading output")).to_have_text("1 of 6")
    timeline = page.get_by_label("Memory timeline")
    expect(timeline).not_to_contain_text("4x128x128xf32")
    for _ in range(7):
        timeline.press("+")
    expect(timeline).to_contain_text("4x128x128xf32")


def test_all_of_the_ir_is_there_though_little_is_drawn(model, show):
    page = show(model)
    lines = model.with_name("input").read_text().split("\n")
    page.get_by_role("button", name="Kernel", exact=True).click()
    page.locator(".hx-focus .hx-fold").click()
    expect(page.locator(".hx-focus .hx-dots")).to_contain_text(" lines")
    for text in ("linalg.batch_matmul", "util.return"):
        page.get_by_placeholder("Search the IR").fill(text)
        current = page.locator(".hx-current")
        expect(current.locator("mark")).to_have_text(text)
        expect(current.locator("mark")).to_be_in_viewport()
        number = int(current.locator(".hx-gutter").inner_text())
        assert current.locator(".hx-text").text_content() == lines[number - 1]
        assert page.locator(".hx-line").count() < 50


def test_a_module_that_passes_changed_shows_its_own_ir_with_the_lines_of_its_source(show):
    module = hx.parse(
        """func.func @f(%a: i32) -> i32 {
          %first = arith.muli %a, %a : i32
          %second = arith.muli %a, %a : i32

          %sum = arith.addi %first, %second : i32
          return %sum : i32
        }"""
    )
    page = show(module.apply("cse"))
    page.get_by_text("%first", exact=True).last.click()
    expect(page.locator(".hx-value-status")).to_have_text(
        "%first is defined on line 2 and used on 5"
    )
    expect(page.locator(".hx-code")).not_to_contain_text("%second")
    for key in ("ArrowLeft", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".hx-value-status")).to_have_text("%sum is defined on line 5 and used on 6")


DEFINITIONS = """async ([code, text, starts]) => {
  const { Source } = (await import(URL.createObjectURL(new Blob([code], { type: "text/javascript" })))).default;
  const source = new Source(text);
  const mention = (start) => source.valuesIn(source.rowAt(start)).find((value) => value.start === start);
  return starts.map((start) => source.scopes.value(start, mention(start).text).definition.start);
}"""
LATER_BLOCK = """func.func @f(%a: i32, %n: index) {
  scf.for %i = %n to %n step %n { "my.use"(%i) : (index) -> () }
  %0:2 = "my.pair"() {note = "} %a {"} : () -> (i32, i32)
  cf.br ^define(%0#1 : i32)
^use:
  %early = arith.addi %late, %0#0 : i32
  return
^define(%b: i32):
  %late = arith.addi %a, %b : i32
  cf.br ^use
}"""


def test_the_browser_resolves_each_name_as_the_parser_does(browser):
    page = browser.new_page()
    code = loader("./source.js") + "export default await load();"
    files = [*DATA.glob("every_*.mlir"), *DATA.glob("host_functions.*.mlir")]
    for module in (*map(hx.load, files), hx.parse(LATER_BLOCK), hx.example("chain")):
        mentions = Mentions(printed := print_ir(module.op))
        starts = [*mentions.values]
        defined = {
            key: start
            for start in starts
            if mentions.is_definition(start)
            for key in mentions.keys_at(start)
        }
        found = page.evaluate(DEFINITIONS, [code, printed.preamble + printed.body, starts])
        assert found == [defined[mentions.keys_at(start)[0]] for start in starts]


def test_dynamic_shapes_are_assumed_aloud_or_given(show, tmp_path):
    text = str(hx.example("chain"))
    page = show(report_of(tmp_path, text))
    expect(page.locator(".hx-arguments")).to_contain_text(
        "(16x8xf32, 8x8xf32)Assumed: the IR says ?x8xf32"
    )
    page = show(report_of(tmp_path, text, "--input=100x8xf32", "--input=8x8xf32"))
    expect(page.locator(".hx-heading")).to_contain_text("at most 6.25 KiB alive")
    expect(page.locator(".hx-assumed")).to_have_count(0)
    node(page, 1).click()
    expect(page.locator("tr", has_text="dimension 0 of argument 0, low word")).to_contain_text(
        "100"
    )


def test_a_module_of_kernels_alone_shows_each_with_its_layout(show):
    module = hx.example("variants")
    page = show(module)
    expect(page.get_by_role("option")).to_have_count(len(module.exports))
    page.get_by_role("listbox", name="Kernels").press("End")
    expect(page.get_by_role("option", selected=True)).to_have_text(list(module.exports)[-1])
    expect(page.locator(".hx-details")).to_contain_text("binding")


def test_a_profile_has_a_track_for_each_kind_of_kernel(show):
    inputs = "8x32xf32=1", "32x24xf32=1", "24xf32=0", "24x10xf32=1"
    recording = hx.example("mlp")["classify"].profile(*inputs, roof=False)
    page = show(recording)
    tracks = page.get_by_label("Times of commands").locator(".hx-lane")
    seconds = [command.seconds for command in recording.commands]
    share = re.search(r"([\d.]+)%", tracks.filter(has_text="matmul").text_content())[1]
    assert float(share) == pytest.approx(100 * sum(seconds[:2]) / sum(seconds), abs=0.51)
    box = tracks.filter(has_text="softmax").locator("rect").bounding_box()
    page.mouse.click(box["x"] + box["width"] - 2, box["y"] + box["height"] / 2)
    expect(selected(page)).to_have_text("2")
    expect(page.locator(".hx-details")).to_contain_text("FLOP")


def test_a_verdict_leads_to_its_dispatch_and_its_pass(show):
    path = DATA / "miscompiles/half_maximum.mlir"
    flags = path.read_text().partition("\n")[0].removeprefix("// Flags:").split()
    with np.load(path.with_suffix(".npz")) as values:
        inputs = [values[name] for name in sorted(values) if name.startswith("in")]
    verdict = hx.diagnose(path, *inputs, flags=flags)
    page = show(verdict)
    expect(page.locator(".hx-picture")).to_contain_text(verdict.sentence)
    page.get_by_role("tab", name="Model").click()
    expect(page.locator(".hx-title")).to_contain_text(verdict.command.name)
    page.get_by_role("tab", name="Passes").click()
    expect(page.locator(".hx-title h3")).to_have_text(f"{verdict.stage.index} {verdict.stage.name}")


def test_a_function_that_cannot_be_recorded_still_has_its_ir_and_says_why(show):
    text = str(hx.example("chain")).replace("util.return", '"my.op"() : () -> ()\nutil.return')
    page = show(hx.parse(text))
    expect(page.locator(".hx-obstacle")).to_contain_text(re.compile("not recorded.*my.op"))
    expect(page.locator(".hx-focus")).to_contain_text("func.func @chain_dispatch_0")


def test_a_log_has_every_stage_with_its_text_and_its_changes(show):
    trace = hx.example("matmuls.log")
    page = show(trace)
    page.get_by_role("button", name="Unchanged too").click()
    page.get_by_role("listbox", name="Stages").press("End")
    expect(selected(page)).to_have_text(str(len(trace) - 1))

    stage = trace["iree-flow-annotate-dispatches"]
    page.get_by_placeholder("Find a pass or a change").fill(stage.name)
    expect(selected(page)).to_have_text(str(stage.index))
    page.set_viewport_size({"width": 1200, "height": 4000})
    for kind, sign in (("removed", "-"), ("added", "+")):
        wanted = [line[2:] for line in str(stage.diff).split("\n") if line[0] == sign]
        expect(page.locator(f".hx-{kind} .hx-text")).to_have_text(wanted)
    expect(page.locator(".hx-added mark").first).to_contain_text("matmul")
    page.get_by_role("tab", name="IR").click()
    expect(page.locator(".hx-text")).to_have_text(stage.diff.new)

    first = trace.find("spirv.GlobalVariable")[0]
    page.get_by_placeholder("Find a pass or a change").fill("spirv.GlobalVariable")
    expect(page.get_by_role("option").first).to_contain_text(f"{first.index}{first.name}")


def assert_is_text(page, *selectors):
    for selector in selectors:
        expect(page.locator(selector).first).to_contain_text(ATTACK)
    expect(page.locator("main script, img[src='x']")).to_have_count(0)


def test_hostile_names_in_a_model_stay_text(show, tmp_path):
    names = r"@classify_dispatch_0\w*|(?<=public )@classify\b"
    text = re.sub(names, lambda name: f'@"{ATTACK}{len(name[0])}"', str(hx.example("mlp")))
    page = show(hx.parse(text, name=ATTACK.replace("/", "")))
    assert_is_text(page, ".hx-arguments", ".hx-node", ".hx-chip", ".hx-picture", ".hx-code")
    node(page, 0).click()
    assert_is_text(page, ".hx-title")
    page.get_by_role("tab", name="Kernels").click()
    page.get_by_role("option").first.click()
    assert_is_text(page, ".hx-kernel", ".hx-picture")
    assert "onerror" not in (tmp_path / "report.html").read_text()


def test_hostile_names_in_a_log_stay_text(show, tmp_path):
    dump = '// -----// IR Dump After {} //----- //\nfunc.func @f() {{\n  "a.b"() {{x = "{}"}} : () -> ()\n}}\n\n'
    log = (
        dump.format("A (a)", "plain")
        + f"error: {ATTACK}\n"
        + dump.format(f"{ATTACK} Failed", ATTACK)
    )
    page = show(report_of(tmp_path, log))
    assert_is_text(page, ".hx-title h3", ".hx-failure", ".hx-added", ".hx-list")
