"""Undoes what editors, issue trackers and CI systems add to a log."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain, islice

_LONGEST_PREFIX = 512
_NUMBER = re.compile(rb" *\d+")
_SPACES_AFTER_TABS = re.compile(r"\n\t*( +)")
_FENCE = re.compile(r"^(?:`{3,}|~{3,})\w*$\n?", re.MULTILINE)


def without_prefixes(sections: Iterator[bytes]) -> Iterator[bytes]:
    """Takes an indent, a timestamp or a quote mark off each line.

    The sections are cut at the start of each header, so each ends with the next header's prefix.
    """
    first = next(sections).removeprefix(codecs.BOM_UTF8)
    second = [*islice(sections, 1)]
    prefix = _last_line(first) if second else b""
    yield _pattern(prefix).sub(b"\n", b"\n" + first) if prefix else first
    for section in chain(second, sections):
        following = _last_line(section)
        # A selection may start after the first header's prefix, and the last header has no next.
        for candidate in sorted(filter(None, (prefix, following)), key=len, reverse=True):
            if (pattern := _pattern(candidate)).match(section, section.find(b"\n")):
                section = pattern.sub(b"\n", section)
                break
        yield section
        prefix = following


def _last_line(section: bytes) -> bytes:
    start = section.rfind(b"\n") + 1
    return section[start:] if len(section) - start <= _LONGEST_PREFIX else b""


def _pattern(prefix: bytes) -> re.Pattern[bytes]:
    """A line break and a prefix like this one, whose numbers may differ and be aligned to the right."""
    label = prefix.rstrip()
    any_numbers = rb" *\d+".join(map(re.escape, _NUMBER.split(label)))
    # An empty line may have lost the blanks after its label.
    return re.compile(rb"\n%b(?:%b|[ \t]*$)" % (any_numbers, re.escape(prefix[len(label) :])), re.M)


def with_spaces(dump: str) -> str:
    """Expand tabs. MLIR indents by two, so the spaces left after tabs show how wide a tab was."""
    if "\t" not in dump:
        return dump
    left = max(map(len, _SPACES_AFTER_TABS.findall(dump.partition("\n}")[0])), default=0)
    return dump.expandtabs(2 if left < 2 else 4 if left < 4 else 8)


def without_fences(remarks: str) -> str:
    """What was printed between dumps, less the lines that open or close a Markdown code block."""
    return _FENCE.sub("", remarks).strip()
