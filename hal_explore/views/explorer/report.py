"""The explorer as one HTML file, with every answer that it would ask of a kernel."""

import gzip
from base64 import b64encode
from collections.abc import Iterator, Sequence
from hashlib import sha256

from markupsafe import Markup

from hal_explore.views.explorer.pages import START, Page, answer_or_error, key_of, to_json
from hal_explore.views.explorer.scripts import report_script, style_sheet
from hal_explore.views.html import join, tag

_BLOCK_SIZE = 1 << 19
"""In characters. The browser unpacks a block when it first needs one of its answers."""


def _answers(pages: Sequence[Page]) -> Iterator[tuple[str, str]]:
    for number, page in enumerate(pages):
        yield f"{number}/{key_of(START)}", to_json(page.answer(START))
        for question in page.questions():
            yield f"{number}/{key_of(question)}", to_json(answer_or_error(page, question))


def _blocks(pages: Sequence[Page]) -> Iterator[dict[str, str]]:
    block: dict[str, str] = {}
    size = 0
    for key, answer in _answers(pages):
        if block and size + len(answer) > _BLOCK_SIZE:
            yield block
            block, size = {}, 0
        block[key] = answer
        size += len(answer)
    yield block


def _data_element(role: str, text: str) -> Markup:
    """Users' text is in the page only as base64, so none of it can be taken for markup."""
    data = b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()
    return tag("script", "", data, type="application/gzip", data_role=role)


def report_html(title: str, pages: Sequence[Page]) -> str:
    keys: list[list[str]] = []
    elements: list[Markup] = []
    for block in _blocks(pages):
        keys.append([*block])
        elements.append(_data_element("answers", f"[{','.join(block.values())}]"))
    code = report_script()
    digest = b64encode(sha256(code.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}' blob:; style-src 'unsafe-inline'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    return join(
        Markup(
            '<!doctype html><html lang="en"><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            '<meta name="color-scheme" content="light dark">'
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        ),
        tag("title", "", title),
        tag("style", "", Markup(style_sheet())),
        tag(
            "body",
            "margin:0;",
            tag("noscript", "", "This report draws itself with the script that it holds."),
            _data_element("index", to_json({"pages": len(pages), "keys": keys})),
            elements,
            tag("script", "", Markup(code), type="module"),
        ),
    )
