"""What `process.py` sends to `worker.py`, and what comes back. Each is pickled."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hal_explore.abi.packing import Bytes


class RawBuffer(NamedTuple):
    """A `!hal.buffer`. Where one object is passed twice, so is one buffer."""

    data: Bytes


class RawView(NamedTuple):
    """A dense `!hal.buffer_view`."""

    data: Bytes
    shape: Sequence[int]
    element_code: int


class NewFence(NamedTuple):
    """A `!hal.fence`: one that the function will signal, or one that has been signalled."""

    is_pending: bool


RawValue = RawBuffer | RawView | NewFence | int | float | None


class FileRange(NamedTuple):
    path: str
    offset: int
    length: int


class ListDevices(NamedTuple):
    """The answer has the name of each device, by its path."""

    driver: str


class Load(NamedTuple):
    """Make a context, which runs the initializers."""

    context: int
    vmfb: bytes
    uri: str
    scopes: Mapping[str, Mapping[str, Bytes | FileRange]]


class Invoke(NamedTuple):
    """The answer has the results, and then each argument of `read_back` as the call left it."""

    context: int
    function: str
    arguments: Sequence[RawValue]
    read_back: Sequence[int]


Task = ListDevices | Load | Invoke | None
"""None only waits until the worker is ready."""


class Request(NamedTuple):
    task: Task
    seconds: float
    environment: Mapping[str, str]
    """What the driver must see when it is loaded."""
    unused: Sequence[int]
    """The contexts to free first."""


class Refused(NamedTuple):
    """In place of an answer: the runtime's error status."""

    status: str
