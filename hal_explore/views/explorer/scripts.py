"""The explorer's browser code, as one module that needs no other file.

Neither a widget nor a page that is opened from disk can import by a relative path. So the sources
go along as text, and `link.js` makes modules of them in the browser.
"""

import json
import re
from functools import cache
from hashlib import sha256
from importlib.resources import files

_FOLDER = files("hal_explore.widgets") / "explorer"
_IMPORT = re.compile(r'\bfrom ?"(\./[\w/]+\.js|preact)"')


def _resolved(name: str) -> str:
    return "./vendor/preact.js" if name == "preact" else name


def _read(name: str) -> str:
    return _FOLDER.joinpath(*name.removeprefix("./").split("/")).read_text(encoding="utf-8")


@cache
def loader(entry: str) -> str:
    """Code that defines `load()`, which promises the module `entry`."""
    sources: dict[str, str] = {}

    def add(name: str) -> None:
        """After all that it imports."""
        if name not in sources:
            source = _read(name)
            for imported in _IMPORT.findall(source):
                add(_resolved(imported))
            sources[name] = _IMPORT.sub(lambda match: f'from "{_resolved(match[1])}"', source)

    add(entry)
    # With no "<", the text cannot end the script element that holds it.
    listed = json.dumps([*sources.items()]).replace("<", "\\u003c")
    digest = sha256(listed.encode()).hexdigest()
    return f"{_read('link.js')}\nconst load = () => linkOnce('{digest}', {listed});\n"


def widget_script() -> str:
    """anywidget drops every message to a widget whose module takes over 2 s to load, so this one loads later."""
    render = "async (context) => (await load()).default.render(context)"
    return f"{loader('./widget.js')}export default {{ render: {render} }};\n"


def report_script() -> str:
    return f"{loader('./report.js')}await load();\n"


@cache
def style_sheet() -> str:
    return "\n".join(
        _read(f"{name}.css") for name in ("theme", "frame", "graph", "timeline", "code")
    )
