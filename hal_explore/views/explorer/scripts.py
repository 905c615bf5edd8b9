"""The explorer's browser code, as one module that needs no other file.

Neither a widget nor a page that is opened from disk can import by a relative path. So the sources
go along as text, and `link.js` makes modules of them in the browser.
"""

import json
import re
from functools import cache
from importlib.resources import files

_FOLDER = files("hal_explore.widgets") / "explorer"
_IMPORT = re.compile(r'\bfrom ?"(\./[\w/]+\.js|preact)"')
_PACKAGES = {"preact": "./vendor/preact.js"}


def _read(name: str) -> str:
    return _FOLDER.joinpath(*name.removeprefix("./").split("/")).read_text(encoding="utf-8")


@cache
def script(entry: str) -> str:
    """A module whose default export is that of `entry`."""
    sources: dict[str, str] = {}

    def add(name: str) -> None:
        """After all that it imports."""
        if name not in sources:
            source = _read(name)
            for imported in _IMPORT.findall(source):
                add(_PACKAGES.get(imported, imported))
            sources[name] = _IMPORT.sub(lambda m: f'from "{_PACKAGES.get(m[1], m[1])}"', source)

    add(entry)
    # With no "<", the text cannot end the script element that holds it.
    listed = json.dumps([*sources.items()]).replace("<", "\\u003c")
    return f"{_read('link.js')}\nexport default (await link({listed})).default;\n"


@cache
def style_sheet() -> str:
    return "\n".join(
        _read(f"{name}.css") for name in ("theme", "frame", "graph", "timeline", "code")
    )
