"""Vulkan's C interface through ctypes.

`registry.json` has the constants, structures and commands that we use, which
`tools/khronos_tables.py` takes from Khronos' registry. `vk.NAME` declares one of them on first use.
Handles are plain ints, structures are passed by reference, and a failed command raises `DriverError`.
"""

import ctypes
import json
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any, TypeVar

from hal_explore.backends.vulkan.driver.install import fetched_drivers, loader_candidates
from hal_explore.errors import Error
from hal_explore.limits import worker_count

INSTALL_HINT = "run `hal-explore devices --install` to fetch lavapipe, a driver for the CPU"
_REGISTRY = json.loads(
    files("hal_explore.backends.vulkan.driver").joinpath("registry.json").read_bytes()
)
_C_TYPES: dict[str, Any] = {
    **{f"uint{bits}_t": getattr(ctypes, f"c_uint{bits}") for bits in (8, 32, 64)},
    **dict.fromkeys(("int32_t", "VkResult"), ctypes.c_int32),
    "VkDeviceAddress": ctypes.c_uint64,
    "char": ctypes.c_char,
    "float": ctypes.c_float,
    "size_t": ctypes.c_size_t,
    **dict.fromkeys(("pointer", "PFN_vkVoidFunction"), ctypes.c_void_p),
    "void": None,
}

EntryPoint = Callable[..., int]
"""A Vulkan function. It returns a `VkResult` or an address, unless it is void."""
_Item = TypeVar("_Item")


class DriverError(Error):
    """A Vulkan call failed."""

    result = ""

    @property
    def is_lost(self) -> bool:
        return self.result == "VK_ERROR_DEVICE_LOST"

    @property
    def is_out_of_memory(self) -> bool:
        return self.result.endswith("_MEMORY") or self.result == "VK_ERROR_TOO_MANY_OBJECTS"


def check_result(name: str, code: int) -> int:
    if code >= 0:
        return code
    result = _REGISTRY["results"].get(str(code), str(code))
    if result.endswith("_MEMORY"):
        cause = "the Vulkan device is out of memory"
    elif result == "VK_ERROR_DEVICE_LOST":
        cause = "the Vulkan device was lost"
    else:
        cause = "the Vulkan driver failed"
    error = DriverError(f"{cause}: {name} gave {result}")
    error.result = result
    raise error


class Struct(ctypes.Structure):
    """Sets `sType` itself. A pointer field takes a structure, an array or bytes, and keeps it alive."""

    STRUCTURE_TYPE: int | None = None

    def __init__(self, **fields: Any) -> None:
        super().__init__()
        self._pointed_to: list[object] = []
        if self.STRUCTURE_TYPE is not None:
            self.sType = self.STRUCTURE_TYPE
        for name, value in fields.items():
            getattr(type(self), name)  # ctypes would take a misspelt field in silence.
            if name[0] == "p" and name.lstrip("p")[0].isupper() and value is not None:
                value = ctypes.create_string_buffer(value) if isinstance(value, bytes) else value
                self._pointed_to.append(value)
                value = ctypes.addressof(value)
            setattr(self, name, value)

    def fields(self) -> dict[str, Any]:
        """The values by name, with those of nested structures among them."""
        found: dict[str, object] = {}
        for name, *_ in self._fields_:
            value = getattr(self, name)
            found |= value.fields() if isinstance(value, Struct) else {name: value}
        return found


def array(items: Sequence[object], type: Any = ctypes.c_uint64) -> ctypes.Array[Any]:
    """A C array of structures or, by default, of handles."""
    element: Any = items[0].__class__ if items and isinstance(items[0], Struct) else type
    made = (element * len(items))(*items)
    made.items = items  # They keep alive what they point to.
    return made


forked = threading.Event()
"""Set in a child of the process that loaded the driver, whose threads it lacks."""


@cache
def _loader() -> ctypes.CDLL:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=forked.set)
    # Lavapipe would start a thread for each of the host's cores, whatever the container's share.
    os.environ.setdefault("LP_NUM_THREADS", str(worker_count()))
    if fetched := fetched_drivers():
        others = filter(None, [os.environ.get("VK_ADD_DRIVER_FILES")])
        os.environ["VK_ADD_DRIVER_FILES"] = os.pathsep.join((*fetched, *others))
    for candidate in loader_candidates():
        with suppress(OSError):
            return ctypes.CDLL(candidate)
    raise Error("there is no Vulkan loader on this machine", hint=INSTALL_HINT)


def declare(name: str, source: int | tuple[str, ctypes.CDLL]) -> EntryPoint:
    """A command at an address or in a library. One that fails raises `DriverError`."""
    result, *parameters = _REGISTRY["commands"][name]
    function = ctypes.CFUNCTYPE(
        _C_TYPES[result], *(_C_TYPES[parameter] for parameter in parameters)
    )(source)

    def call(*arguments: object) -> int:
        passed = [
            ctypes.byref(argument) if isinstance(argument, Struct) else argument
            for argument in arguments
        ]
        value = function(*passed)
        return check_result(name, value) if result == "VkResult" else value

    return call


class _Vulkan:
    """Has each constant, structure and command under its name in C."""

    def __getattr__(self, name: str) -> Any:
        if name in _REGISTRY["constants"]:
            value = _REGISTRY["constants"][name]
        elif name in _REGISTRY["structs"]:
            declared = _REGISTRY["structs"][name]
            fields = [(field, self._type(*type)) for field, *type in declared["fields"]]
            value = type(name, (Struct,), {"_fields_": fields, "STRUCTURE_TYPE": declared["sType"]})
        elif name in _REGISTRY["commands"]:
            value = declare(name, (name, _loader()))
        else:
            raise AttributeError(name)
        setattr(self, name, value)
        return value

    def _type(self, name: str, length: int | None = None) -> object:
        type = _C_TYPES.get(name) or getattr(self, name)
        return type if length is None else type * length


vk: Any = _Vulkan()


def output(command: EntryPoint, *arguments: object) -> int:
    """The handle that a command writes through its last parameter."""
    handle = ctypes.c_uint64()
    command(*arguments, ctypes.byref(handle))
    return handle.value


def enumerated(command: EntryPoint, make: Callable[[], _Item], *arguments: object) -> list[_Item]:
    """Call a command twice, for its count and then its items. `make` gives an empty item."""
    count = ctypes.c_uint32()
    command(*arguments, ctypes.byref(count), None)
    items = array([make() for _ in range(count.value)])
    command(*arguments, ctypes.byref(count), items)
    return items[: count.value]
