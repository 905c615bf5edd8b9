"""pygraphviz's Linux wheel does not load on a system that lacks glib or X11's libraries."""

import os
import subprocess
import sys

CAUSE = "libglib-2.0.so.0: cannot open shared object file"
SCRIPT = """
import hal_explore as hx

module = hx.example("mlp")
export = next(iter(module.exports.values()))
for shown in (module, export, module["classify"].record("8x32xf32", "32x24xf32", "24xf32", "24x10xf32")):
    print(repr(shown).splitlines()[0])
for html in (module._repr_html_(), export._repr_html_(), export.explore().panel.html):
    print(html.replace("\\n", " "))
"""


def test_text_needs_no_graphviz_and_a_picture_says_why_its_graph_is_missing(tmp_path):
    (tmp_path / "pygraphviz.py").write_text(f"raise ImportError({CAUSE!r})")
    path = os.pathsep.join((str(tmp_path), *sys.path))
    output = subprocess.check_output(
        [sys.executable, "-X", "utf8", "-c", SCRIPT],
        env=os.environ | {"PYTHONPATH": path},
        encoding="utf-8",
    )
    module, export, recording, *pictures = output.splitlines()
    assert module.startswith("Module with 3 executables")
    assert export.startswith("Export @")
    assert recording.startswith("Recording of @classify")
    assert len(pictures) == 3
    for html in pictures:
        assert CAUSE in html
        assert "<img" not in html
        assert "hal.interface.binding.subspan" in html
