"""Splits what `--mlir-print-ir-after-all` and similar flags print into dumps.

A log may be gigabytes, so it streams through generators: `_blocks` reads whole lines, `_sections`
cuts at each header, `without_prefixes` undoes pasting, and `_paired` matches headers with their IR.
`_Store` keeps each distinct dump once in a temporary file, from which a `Dump` reads it on demand.
"""

import gzip
import hashlib
import re
import tempfile
import threading
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import IO, NamedTuple, cast

from hal_explore.errors import Error
from hal_explore.limits import require_memory
from hal_explore.reader.dump import Part, root_of
from hal_explore.reader.pasted import with_spaces, without_fences, without_prefixes
from hal_explore.reader.text import TERMINAL_COLOUR, decode

_MARK = b"// -----// IR Dump "
_BETWEEN_DUMPS = re.compile(rb"(?<=\n}\n)(?=\n[a-z#!\"])")
_HEADER = re.compile(
    r"(?P<when>After|Before) (?P<title>.*?)(?P<failed> Failed)?"
    r"(?:: (?P<name>[\w.-]+)(?P<options>\{.*\})?| \((?P<old_name>[\w.-]+)\))?"
    r"(?: \('(?P<op>[\w.]+)' operation(?:: @(?P<symbol>.*))?\))? //-+ *(?://)?\s*"
)
_END_OF_HEADER = re.compile(rb"/\s*/\s*-[-\s]*/\s*/")
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()
_COLOUR = re.compile(TERMINAL_COLOUR.pattern.encode())
_BLOCK = 1 << 22
_LONGEST_HEADER = 1 << 14
_MOST_REMARKS = 1 << 16
_MOST_HELD_BACK = 256
_UNWRAP = "save the log with no line wrapping: iree-compile ... 2> passes.log"
MAX_DUMP_BYTES = 1 << 31
MAX_LOG_BYTES = 1 << 35


@dataclass(eq=False)
class Dump:
    """One pass's IR. `read` gives its text, after a line break."""

    name: str
    read: Callable[[], str]
    content: object
    """Equal for dumps with the same text."""
    root: Part
    title: str = ""
    options: str = ""
    is_before: bool = False
    failed: bool = False
    is_cut: bool = False
    scope: str | None = None
    """The op that the pass ran on, if the dump is the whole module whatever that was."""
    diagnostics: str = ""
    language: str = "mlir"
    is_out_of_order: bool = False
    """Whether threads printed several headers before their dumps, so that this may be another's."""


def _no_room(error: OSError) -> Error:
    return Error(
        f"cannot copy the log's dumps to a temporary file: {error.strerror or error}",
        hint="free some space, or set TMPDIR to a folder that has room before Python starts",
    )


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # Closing tries again to write what did not fit.
        file.close()


class _Stored(NamedTuple):
    read: Callable[[], str]
    root: Part
    is_cut: bool
    remarks: str
    """What was printed after the IR, such as diagnostics."""


class _Store:
    """Holds each distinct dump once, in a temporary file, so that the user may overwrite the log."""

    def __init__(self) -> None:
        try:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        except OSError as error:
            raise _no_room(error) from None
        self._lock = threading.Lock()
        self.known: dict[bytes, _Stored] = {}
        weakref.finalize(self, _discard, self._file)

    def add(self, body: bytes) -> bytes:
        key = hashlib.sha1(body, usedforsecurity=False).digest()
        if key not in self.known:
            text = with_spaces(body.decode(errors="replace"))
            if " \n" in text:  # Copied from a terminal.
                text = "\n".join(line.rstrip(" ") for line in text.split("\n"))
            root, end = root_of(text)
            _require_plain_lines(text, root)
            data = text[:end].encode()
            if (offset := self._file.tell()) > MAX_LOG_BYTES:
                raise Error(f"a log may have {MAX_LOG_BYTES:,} bytes of different dumps")
            try:
                self._file.write(data)
                self._file.flush()
            except OSError as error:
                raise _no_room(error) from None
            rest = "" if end is None else without_fences(text[end:].strip()[:_MOST_REMARKS])
            self.known[key] = _Stored(
                partial(self._read, offset, len(data)), root, is_cut=end is None, remarks=rest
            )
        return key

    def _read(self, offset: int, size: int) -> str:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size).decode()


def _require_plain_lines(text: str, root: Part) -> None:
    """Refuse a dump that would otherwise pass for one that is cut off, or for a shorter one."""
    if not root.op and (match := re.search(r"\n(.+?)(?:module|func\.func) .*\{\n", text)):
        raise Error(
            f"a dump's lines start with {match[1][:60]!r}, an indent or prefix that its header lacks",
            hint="take it off each line, or give the headers the same",
        )
    if root.op and text.find("\n", root.start, root.end) < 0:
        line = text[root.start : root.end]
        if (
            not line.endswith(("{", "}"))
            and text.find("\n}", root.end) >= 0
            and _goes_on(text, root)
        ):
            raise Error(f"the log's lines are wrapped, as after {line[-60:]!r}", hint=_UNWRAP)


def _goes_on(text: str, root: Part) -> bool:
    """Whether text follows the op at once. MLIR would leave an empty line after a whole op."""
    return bool(text[root.end + 1 : root.end + 2].strip("\n"))


def _unreadable(section: bytes) -> Error:
    line = section[:_LONGEST_HEADER].partition(b"\n")[0]
    shown = (_MARK + line[:120]).decode(errors="replace")
    if _is_wrapped(section):
        return Error(f"this header is wrapped over several lines: {shown}", hint=_UNWRAP)
    return Error(
        f"cannot read this header: {shown}",
        hint="if other output is mixed into it, use --mlir-disable-threading and a file of its own",
    )


def _is_wrapped(section: bytes) -> bool:
    end = _END_OF_HEADER.search(section, 0, _LONGEST_HEADER)
    return end is not None and b"\n" in section[: end.end()]


def _require_room(size: int) -> None:
    if size > MAX_DUMP_BYTES:
        raise Error(f"a dump may have {MAX_DUMP_BYTES:,} bytes")
    require_memory(3 * size, "a dump of this log")


def _blocks(stream: BufferedIOBase) -> Iterator[bytes]:
    """Whole lines, without colours, no-break spaces or carriage returns."""
    pending: list[bytes] = []
    while True:
        try:
            data = stream.read1(_BLOCK)
        except EOFError:  # Compressed, and cut off.
            data = b""
        cut = data.rfind(b"\n") + 1
        if cut or not data:
            block = b"".join((*pending, data[:cut]))
            block = _COLOUR.sub(b"", block) if b"\x1b" in block else block
            block = block.replace(_NO_BREAK_SPACE, b" ") if b"\xc2" in block else block
            if b"\r" in block:
                block = block.replace(b"\r", b"" if b"\n" in block else b"\n")
            yield block
            pending = []
        pending.append(data[cut:])
        _require_room(len(pending) * len(data))
        if not data:
            return


def _sections(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """What comes before the first mark, then what follows each."""
    pieces: list[bytes] = []
    size = 0
    for block in blocks:
        first, *rest = block.split(_MARK)
        pieces.append(first)
        _require_room(size := size + len(first))
        for piece in rest:
            yield b"".join(pieces)
            pieces, size = [piece], len(piece)
    yield b"".join(pieces)


def _paired(sections: Iterable[bytes]) -> Iterator[tuple[re.Match[str], bytes, bool]]:
    """Each header with its IR, and whether they came apart.

    A thread may print a header, and its dump only after others have come.
    """
    headers, bodies = list[re.Match[str]](), list[bytes]()
    apart: list[bool] = []
    unread: bytes | None = None
    for section in sections:
        if unread is not None:
            raise _unreadable(unread)
        line = section[:_LONGEST_HEADER].partition(b"\n")[0]
        if not (header := _HEADER.fullmatch(line.decode(errors="replace"))):
            if _is_wrapped(section):
                raise _unreadable(section)
            unread = section  # The log may end in the middle of a header.
            continue
        body = section[len(line) :]
        late = [n for n, earlier in enumerate(bodies) if len(earlier) <= 1]
        found = _BETWEEN_DUMPS.split(body, len(late)) if late else [body]
        # The thread that was not held up is still at the op that it last printed.
        goes_on = found[1:] and bodies[-1].split(b"\n", 2)[:2] == found[0].split(b"\n", 2)[:2]
        headers.append(header)
        bodies.append(found.pop(0 if goes_on else -1) or b"\n")
        apart.append(bool(found))
        for number, late_body in zip(late, found, strict=False):
            bodies[number], apart[number] = late_body, True
        while bodies and (len(bodies[0]) > 1 or len(bodies) > _MOST_HELD_BACK):
            yield headers.pop(0), bodies.pop(0), apart.pop(0)
    yield from zip(headers, bodies, apart, strict=True)


def read_dumps(streams: Iterable[IO[bytes] | BufferedIOBase], name: str) -> tuple[list[Dump], str]:
    """The dumps and, if there are none, the text that there was instead."""
    store = _Store()
    dumps: list[Dump] = []
    blocks = (block for stream in streams for block in _blocks(cast(BufferedIOBase, stream)))
    sections = without_prefixes(_sections(blocks))
    remarks = without_fences(decode(next(sections)[:_MOST_REMARKS], name, "a log of passes"))
    for header, body, is_out_of_order in _paired(sections):
        key = store.add(body)
        read, root, is_cut, following = store.known[key]
        is_before = header["when"] == "Before"
        if dumps and dumps[-1].is_before and is_before:
            dumps[-1].diagnostics, remarks = f"{dumps[-1].diagnostics}\n{remarks}".strip(), ""
        scope = header["op"] and header["op"].removeprefix("builtin.") + (
            f" @{header['symbol']}" if header["symbol"] else ""
        )
        title = header["title"]
        options = " ".join((header["options"] or "").strip("{}").split())
        own = header["name"] or header["old_name"] or title
        dumps.append(
            Dump(
                name=own,
                read=read,
                content=key,
                root=root,
                title=title,
                options=options,
                is_before=is_before,
                failed=bool(header["failed"]),
                is_cut=is_cut,
                scope=scope,
                diagnostics=remarks,
                is_out_of_order=is_out_of_order,
            )
        )
        remarks = following
    if dumps:
        dumps[-1].diagnostics = f"{dumps[-1].diagnostics}\n{remarks}".strip()
    return dumps, remarks


def _in_order(folder: Path) -> list[Path]:
    """The files of `--mlir-print-ir-tree-dir`, in the order that the passes ran.

    A file's name counts the passes before it at each depth. Files in an op's folder sort after the
    op's own file of the same count.
    """

    def place(path: Path) -> list[tuple[float, str]]:
        counts = re.findall(r"(\d+)_", re.sub(r"(?<=_)\D.*", "", path.name))
        folders = [*path.relative_to(folder).parts[1:-1], *[""] * len(counts)]
        return [
            (int(count) + (0.5 if inner else 0), inner)
            for count, inner in zip(counts, folders, strict=False)
        ]

    return sorted(folder.rglob("[0-9]*_*.mlir"), key=place)


def _opened(paths: Iterable[Path]) -> Iterator[BufferedIOBase]:
    for path in paths:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file


def read_log_at(path: Path) -> list[Dump]:
    """A file, or the folder of `--mlir-print-ir-tree-dir`. It may have no dumps."""
    try:
        return read_dumps(_opened(_in_order(path) if path.is_dir() else [path]), str(path))[0]
    except (OSError, ValueError, zlib.error) as error:
        raise Error(
            f"cannot read {str(path)[:200]}: {getattr(error, 'strerror', None) or error}"
        ) from None
