"""`Program`: the state of a module on one device."""

import threading
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from functools import partial

from xdsl.dialects.builtin import AnyFloat, FloatAttr, IntegerAttr
from xdsl.ir import Block, SSAValue

from hal_explore.abi.encoding import ViewType
from hal_explore.dialects import util
from hal_explore.dialects.hal.attributes import DeviceType
from hal_explore.dialects.hal.executable import Function, function_named
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import integer_bits
from hal_explore.dialects.stream.types import TIMEPOINT
from hal_explore.errors import Error, suggest
from hal_explore.interpreter.commands import ParameterLoad, Queue, Timepoint
from hal_explore.interpreter.core import Frame, behaviour_of
from hal_explore.interpreter.parameters import ParameterStore
from hal_explore.interpreter.scalars import scalar
from hal_explore.interpreter.values import HOST_DEVICE, HostValue
from hal_explore.runtime.buffer import Buffer
from hal_explore.runtime.parameters import NO_PARAMETERS, ParameterName, Parameters


class Program:
    """A module's globals, and the queue that takes its commands. Making one runs the initializers.

    As in IREE, the globals last from call to call.
    """

    def __init__(self, table: Block, queue: Queue, parameters: Parameters = NO_PARAMETERS) -> None:
        self.queue = queue
        self._parameters = ParameterStore(table, parameters)
        self.finished = 0
        """The bits of the commands that the host has waited for."""
        self.globals: dict[str, HostValue] = {}
        self._declarations = {
            op.sym_name.data: op for op in table.ops if isinstance(op, util.GlobalOp)
        }
        has_state = any(op.is_mutable for op in self._declarations.values())
        self.lock: AbstractContextManager[object] = (
            threading.RLock() if has_state else nullcontext()
        )
        """Calls that can change a global take turns, so that each sees all of the last one's updates."""
        for op in table.ops:
            if isinstance(op, util.InitializerOp):
                Frame(op, self).run_region(op.body)

    def with_queue(self, queue: Queue) -> "Program":
        """The same globals, with commands going to another queue."""
        twin = copy(self)
        twin.queue = queue
        return twin

    def declaration(self, name: str) -> util.GlobalOp:
        if name not in self._declarations:
            raise Error(f"there is no global @{name}", hint=suggest(name, self._declarations))
        return self._declarations[name]

    def load(self, name: str) -> HostValue:
        if name not in self.globals:
            self.globals[name] = _initial_value(self.declaration(name))
        return self.globals[name]

    def store(self, name: str, value: HostValue) -> None:
        self.globals[name] = value

    def parameter(
        self,
        name: ParameterName,
        length: int,
        *,
        offset: int = 0,
        type: ViewType | None = None,
        writable: bool | SSAValue = False,
    ) -> Buffer:
        """A parameter's bytes, on the queue's device. A queue that only records needs no file.

        Args:
            type: What the program takes it for, if it still says.
            writable: Whether commands may write the buffer, which is then a copy. Given the value that
                will hold it, the queue works that out.
        """
        read = partial(self._parameters.read, name, offset, length, type)
        return self.queue.parameter(ParameterLoad(name, length, read, writable))

    def parameter_to_write(self, name: ParameterName, length: int, *, offset: int = 0) -> Buffer:
        """A buffer that later loads see in place of these bytes. The user's file or array is unchanged."""
        part = self.parameter(name, length, offset=offset, writable=True)
        self._parameters.write(name, offset, part)
        return part

    def depends_on_shapes_alone(self, function: Function) -> bool:
        """Whether a function's commands are the same in every call with the same shapes and scalars.

        They are if it reads no buffer on the host, and neither changes nor reads any mutable state.
        """
        pending, seen = [function], {function}
        while pending:
            for op in pending.pop().body.walk():
                if isinstance(op, util.CallOp) and function.parent:
                    callee = function_named(function.parent, op.callee.root_reference.data)
                    if callee is None:
                        return False
                    pending += {callee} - seen
                    seen.add(callee)
                elif isinstance(op, util.GlobalLoadOp):
                    declaration = self._declarations.get(op.global_name)
                    if declaration is None or declaration.is_mutable:
                        return False
                elif not behaviour_of(type(op)).shapes_only:
                    return False
        return True


def _initial_value(op: util.GlobalOp) -> HostValue:
    value = op.initial_value
    if isinstance(op.type, DeviceType):
        return HOST_DEVICE
    if op.type == TIMEPOINT:
        return Timepoint()
    if integer_bits(op.type) or isinstance(op.type, AnyFloat):
        if value is None:
            return scalar(0, op.type)
        if isinstance(value, IntegerAttr | FloatAttr):
            return scalar(value.value.data, op.type)
    raise cannot_run(op, "with this initial value, or with none before it is stored")
