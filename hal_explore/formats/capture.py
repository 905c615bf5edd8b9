"""IREE's `.ireereplay` captures, as the steps that change memory, in the order that the host issued them.

`iree-dump-replay` decodes each record. It gives bulk data only as a place in the file, which is where
we read bindings, constants and the names of functions.
"""

import json
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from hal_explore.abi.packing import Bytes
from hal_explore.backends.iree.binaries import ExecutableBinary, FunctionInfo
from hal_explore.backends.iree.compiler import run_tool
from hal_explore.backends.iree.process import runtime_tool_path
from hal_explore.errors import Error
from hal_explore.runtime.parameters import MappedFile

_VERSION = 2
_WHOLE_BUFFER = 2**64 - 1
_REFERENCE = struct.Struct("<QQQI4x")
_REFERENCE_FIELDS = "buffer_id", "offset", "length", "buffer_slot"
_METADATA_HEADER_BYTES, _PARAMETER_BYTES = 32, 8
_FUNCTION = struct.Struct("<8x12xHH2xH4x")
"""The counts of a function's constants and bindings, and the length of its name."""
_CANNOT_FOLLOW = (
    "command_buffer.collective",
    "device.queue_host_call",
    "device.queue_write",
    "allocator.virtual_memory_map",
)
"""They change bytes in a way that the capture does not hold."""

_Json = Mapping[str, Any]


class Range(NamedTuple):
    buffer: int
    offset: int
    length: int


class NewBuffer(NamedTuple):
    buffer: int
    size: int
    is_imported: bool


class HostWrite(NamedTuple):
    """Bytes from the host's memory or from a file."""

    target: Range
    read: Callable[[], Bytes]


class CapturedFill(NamedTuple):
    target: Range
    pattern: bytes


class CapturedCopy(NamedTuple):
    source: Range
    target: Range


class CapturedDispatch(NamedTuple):
    binary: ExecutableBinary
    function: FunctionInfo
    workgroups: Sequence[int]
    words: Sequence[int]
    bindings: Sequence[Range]


Step = NewBuffer | HostWrite | CapturedFill | CapturedCopy | CapturedDispatch


@dataclass
class Capture:
    file: MappedFile
    steps: list[Step] = field(default_factory=list[Step])
    freed: set[int] = field(default_factory=set[int])
    """The buffers that are deallocated in queue order."""
    stop: Error | None = None
    """Why the steps end before the capture does."""


class _CannotFollow(Error):
    pass


def read_capture(path: Path) -> Capture:
    command = [runtime_tool_path("iree-dump-replay"), "--format=jsonl", str(path.absolute())]
    printed = run_tool(command, b"", f"IREE cannot read the capture {path}")
    header, *rows = map(json.loads, printed.decode(errors="replace").split("\n")[:-1])
    if header["version_major"] != _VERSION:
        raise Error(f"{path} is a capture of version {header['version_major']}, not {_VERSION}")
    decoder = _Decoder(capture := Capture(MappedFile(path)))
    try:
        for row in rows:
            if row["kind"] == "unsupported" or row.get("operation") in _CANNOT_FOLLOW:
                raise _CannotFollow(f"the capture does not hold what {row['operation']} did")
            if row["kind"] == "operation" and row["status"] == "OK":
                capture.steps += decoder.steps(row)
    except _CannotFollow as error:
        capture.stop = Error(error.message)
    except (LookupError, ValueError, struct.error) as error:
        raise Error(f"{path} is damaged: a record names what is not there ({error!r})") from None
    return capture


def _payload(row: _Json) -> _Json:
    return row.get("payload") or {}


class _Decoder:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._sizes: dict[int, int] = {}
        self._binaries: dict[int, ExecutableBinary] = {}
        self._files: dict[int, _Json] = {}
        self._recorded: dict[int, list[_Json]] = {}
        """The rows of each command buffer."""

    def steps(self, row: _Json) -> Iterator[Step]:
        operation, payload, made = (
            row["operation"],
            _payload(row),
            row["related_object_id"],
        )
        match operation:
            case "allocator.allocate_buffer" | "allocator.import_buffer" | "device.queue_alloca":
                self._sizes[made] = payload["allocation_size"]
                yield NewBuffer(made, self._sizes[made], "data_range" in payload)
                if "data_range" in payload:
                    yield self._write(made, 0, payload["data_range"])
            case "device.queue_dealloca":
                self._capture.freed.add(payload["buffer_ref"]["buffer_id"])
            case "buffer.unmap_range" | "buffer.flush_range" if "data_range" in payload:
                yield self._write(row["object_id"], payload["byte_offset"], payload["data_range"])
            case "executable_cache.prepare_executable":
                self._binaries[made] = self._binary(payload)
            case "device.import_file":
                self._files[made] = payload
            case "command_buffer.begin":
                self._recorded[row["object_id"]] = []
            case "device.queue_execute":
                for inner in self._recorded.get(payload["command_buffer_id"], ()):
                    yield from self._command(inner, payload["bindings"])
            case _ if operation.startswith("command_buffer."):
                self._recorded[row["object_id"]].append(row)
            case _:
                yield from self._command(row, ())

    def _command(self, row: _Json, table: Sequence[_Json]) -> Iterator[Step]:
        """One that is on the queue itself, or in a command buffer that is submitted with a binding table."""
        payload = _payload(row)

        def place(name: str) -> Range:
            return self._range(payload.get(name) or payload[f"{name}_ref"], table)

        match row["operation"].partition(".")[2]:
            case "fill_buffer" | "queue_fill":
                yield CapturedFill(place("target"), self._data(payload["pattern_range"]).tobytes())
            case "copy_buffer" | "queue_copy":
                yield CapturedCopy(place("source"), place("target"))
            case "update_buffer" | "queue_update":
                yield self._write(*place("target")[:2], payload["data_range"])
            case "queue_read":
                target, file = place("target"), self._files[payload["source_file_id"]]
                yield HostWrite(target, partial(self._file_bytes, file, payload, target.length))
            case "dispatch" | "queue_dispatch":
                yield self._dispatch(payload, table)
            case _:
                pass  # It orders the others, or asks a question.

    def _dispatch(self, payload: _Json, table: Sequence[_Json]) -> CapturedDispatch:
        binary = self._binaries[payload["executable_id"]]
        if not binary.functions:
            raise _CannotFollow(f"the capture names no function of its {binary.format} code")
        function = binary.functions[int(payload["function_ordinal"])]
        if payload["workgroup_count_ref"]["length"]:
            raise _CannotFollow(f"{function.name} takes its workgroup count from a buffer")
        bindings = [
            self._range(dict(zip(_REFERENCE_FIELDS, fields, strict=True)), table)
            for fields in _REFERENCE.iter_unpack(self._data(payload["bindings_range"]).tobytes())
        ]
        words = self._words(payload["constants_range"])
        return CapturedDispatch(binary, function, payload["workgroup_count"], words, bindings)

    def _range(self, reference: _Json, table: Sequence[_Json]) -> Range:
        """One with no buffer counts from the start of a slot of the binding table."""
        buffer, offset, length, slot = (reference[name] for name in _REFERENCE_FIELDS)
        whole = (
            Range(buffer, 0, self._sizes[buffer]) if buffer else self._range(table[int(slot)], ())
        )
        length = whole.length - offset if length == _WHOLE_BUFFER else length
        return Range(whole.buffer, whole.offset + offset, length)

    def _data(self, place: _Json) -> Bytes:
        return self._capture.file.read(place["offset"], place["length"])

    def _words(self, place: _Json) -> tuple[int, ...]:
        return tuple(self._data(place).view("<u4").tolist())

    def _write(self, buffer: int, offset: int, place: _Json) -> HostWrite:
        if buffer not in self._sizes:
            raise KeyError(buffer)
        return HostWrite(Range(buffer, offset, place["length"]), partial(self._data, place))

    def _file_bytes(self, file: _Json, payload: _Json, length: int) -> Bytes:
        offset = payload["source_offset"]
        if payload["captured_data_length"]:
            return self._data(payload["captured_data_range"])
        if file["reference_type_name"] == "inline_bytes":
            return self._data(file["reference_range"])[offset:][:length]
        path = Path(self._data(file["reference_range"]).tobytes().decode(errors="replace"))
        hint = "with --device_replay_file_policy=capture-ranges, a capture holds these bytes itself"
        try:
            status = path.stat()
            if (status.st_size, status.st_mtime_ns) != (file["file_length"], file["file_mtime_ns"]):
                raise Error(f"{path} has changed since the capture was made", hint=hint)
            return MappedFile(path).read(offset, length)
        except (OSError, ValueError) as error:
            raise Error(f"the capture reads {path}, which failed: {error}", hint=hint) from None

    def _binary(self, payload: _Json) -> ExecutableBinary:
        metadata, count = (
            self._data(payload["metadata_range"]),
            payload.get("metadata_function_count", 0),
        )
        records = metadata[_METADATA_HEADER_BYTES:][: count * _FUNCTION.size]
        start = _METADATA_HEADER_BYTES + records.size
        start += payload.get("metadata_parameter_count", 0) * _PARAMETER_BYTES
        functions: list[FunctionInfo] = []
        for constants, bindings, length in _FUNCTION.iter_unpack(records.tobytes()):
            name = metadata[start : start + length].tobytes().decode(errors="replace")
            functions.append(FunctionInfo(name, constants, bindings))
            start += length
        return ExecutableBinary(
            self._data(payload["format_range"]).tobytes().decode(errors="replace"),
            self._data(payload["data_range"]).tobytes(),
            self._words(payload["constants_range"]),
            tuple(functions),
        )
