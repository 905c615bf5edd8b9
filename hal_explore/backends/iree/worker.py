"""The process in which IREE's runtime runs. It answers the requests of `messages.py`, one at a time."""

# IREE's stubs leave out much of what its module has, such as integers for flags.
# pyright: reportUnknownMemberType=false, reportUnknownVariableType=false, reportArgumentType=false

import faulthandler
import os
import pickle
import queue
import sys
import threading
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from iree import runtime

from hal_explore.abi.packing import Bytes
from hal_explore.backends.iree import messages
from hal_explore.backends.iree.messages import FileRange, NewFence, RawBuffer, RawValue, RawView

_SECONDS_OF_GRACE = 10


class _Context(NamedTuple):
    vm: runtime.VmContext
    module: runtime.VmModule
    device: runtime.HalDevice


_contexts: dict[int, _Context] = {}
_instance = runtime.VmInstance()


@cache
def _device(uri: str) -> runtime.HalDevice:
    return runtime.get_driver(uri.partition("://")[0]).create_device_by_uri(uri)


def _load(task: messages.Load) -> None:
    device, module = _device(task.uri), runtime.VmModule.copy_buffer(_instance, task.vmfb)
    providers = [_index(held).create_provider(scope=scope) for scope, held in task.scopes.items()]
    modules = [
        runtime.create_io_parameters_module(_instance, *providers),
        runtime.create_hal_module(_instance, device),
        module,
    ]
    _contexts[task.context] = _Context(runtime.VmContext(_instance, modules), module, device)


def _index(parameters: Mapping[str, Bytes | FileRange]) -> runtime.ParameterIndex:
    index = runtime.ParameterIndex()

    @cache
    def mapped(path: str) -> Bytes:
        return np.memmap(path, np.uint8, "c")  # Writes never reach the file.

    for key, given in parameters.items():
        if isinstance(given, FileRange):
            index.add_buffer(key, mapped(given.path)[given.offset :][: given.length], writable=True)
        else:  # What was read-only where it was pickled is so here too.
            index.add_buffer(key, given.copy(), writable=True)
    return index


def _invoke(task: messages.Invoke) -> list[RawValue]:
    vm, module, device = _contexts[task.context]
    if (function := module.lookup_function(task.function)) is None:
        raise ValueError(f"the compiled program has no function @{task.function}")
    distinct = {id(value): value for value in task.arguments}
    made = {key: _to_device(value, device) for key, value in distinct.items()}
    arguments = [made[id(value)] for value in task.arguments]
    inputs, outputs = runtime.VmVariantList(len(arguments)), runtime.VmVariantList(1)
    for argument in arguments:
        if isinstance(argument, int):
            inputs.push_int(argument)
        elif isinstance(argument, float):
            inputs.push_float(argument)
        else:
            inputs.push_ref(argument)
    vm.invoke(function, inputs, outputs)
    for argument in arguments:
        if isinstance(argument, runtime.HalFence):
            argument.wait()
    results = [_dereferenced(outputs.get_variant(number)) for number in range(len(outputs))]
    results += [arguments[number] for number in task.read_back]
    return [_to_host(value, device) for value in results]


def _to_device(value: RawValue, device: runtime.HalDevice) -> object:
    if isinstance(value, NewFence):
        return runtime.HalFence.create_at(device.create_semaphore(0), int(value.is_pending))
    if not isinstance(value, RawBuffer | RawView):
        return value
    buffer = device.allocator.allocate_buffer_copy(
        runtime.MemoryType.DEVICE_LOCAL, runtime.BufferUsage.DEFAULT, device, value.data
    )
    if isinstance(value, RawBuffer):
        return buffer
    return runtime.HalBufferView(buffer, value.shape, value.element_code)


def _dereferenced(value: object) -> object:
    if not isinstance(value, runtime.VmRef):
        return value
    for kind in (runtime.HalBufferView, runtime.HalBuffer):
        if value.isinstance(kind):
            return value.deref(kind)
    raise ValueError(f"a result is {value}, and only views, buffers and numbers can be fetched")


def _to_host(value: object, device: runtime.HalDevice) -> RawValue:
    if isinstance(value, runtime.HalBufferView):
        return RawView(_read(value.get_buffer(), device), value.shape, int(value.element_type))
    if isinstance(value, runtime.HalBuffer):
        return RawBuffer(_read(value, device))
    return value if isinstance(value, int | float) else None


def _read(buffer: runtime.HalBuffer, device: runtime.HalDevice) -> Bytes:
    """Through a copy, since the host cannot see a GPU's memory."""
    if not (size := buffer.byte_length()):
        return np.zeros(0, np.uint8)
    staging = device.allocator.allocate_buffer(
        int(runtime.MemoryType.HOST_LOCAL | runtime.MemoryType.DEVICE_VISIBLE),
        int(runtime.BufferUsage.TRANSFER_TARGET | runtime.BufferUsage.MAPPING_SCOPED),
        size,
    )
    semaphore = device.create_semaphore(0)
    device.queue_copy(buffer, staging, [(semaphore, 0)], [(semaphore, 1)])
    semaphore.wait(1)
    return np.array(staging.map().asarray([size], np.dtype(np.uint8)))


def _answer(request: messages.Request) -> object:
    os.environ.update(request.environment)
    for context in request.unused:
        _contexts.pop(context, None)
    try:
        match request.task:
            case None:
                return None
            case messages.ListDevices(driver):
                found = runtime.get_driver(driver).query_available_devices()
                return {device["path"]: device["name"] for device in found}
            case messages.Load() as task:
                return _load(task)
            case messages.Invoke() as task:
                return _invoke(task)
    except Exception as error:  # IREE raises one of several built-in classes, by the status's code.
        return messages.Refused(str(error))


def _listen(requests: "queue.SimpleQueue[messages.Request]") -> None:
    """The pipe closes when the parent ends, however it ends, and so we do too, even in a kernel."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Drivers and layers print.
    requests = queue.SimpleQueue[messages.Request]()
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    while True:
        request = requests.get()
        # Initializers hold Python's lock, so `_listen` cannot end an orphan that hangs in one.
        faulthandler.dump_traceback_later(request.seconds + _SECONDS_OF_GRACE, exit=True)
        pickle.dump(_answer(request), answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()
        faulthandler.cancel_dump_traceback_later()
        del request


if __name__ == "__main__":
    _serve()
