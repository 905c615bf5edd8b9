"""The interpreter's loop, and the table of ops that drives it.

A `Frame` holds the values of one call. For each op it finds a function in the table, which reads the
op's operands from the frame and returns its results. A terminator returns an `Exit` instead.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple, NoReturn, Protocol, TypeVar

import numpy as np
from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Block, Operation, Region, SSAValue

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.abi.encoding import ViewType
from hal_explore.dialects import util
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.opaque import cannot_run, why_refused
from hal_explore.dialects.origin import error_at, placed_at
from hal_explore.errors import Error
from hal_explore.interpreter.commands import Fence, Queue, Timepoint
from hal_explore.interpreter.values import HostValue, Scalar
from hal_explore.runtime.buffer import Buffer, View
from hal_explore.runtime.parameters import ParameterName

MAX_CALL_DEPTH = 64
_WRONG_STAGE = (
    "docs/phases.md lists the StableHLO that runs; other models run from iree-compile "
    "--compile-to=input and the later phases up to executable-sources, or from hx.iree.sources(text)"
)


class Exit(NamedTuple):
    """How a block ends: it passes values to the next block or, with none, out of its region."""

    values: Sequence[HostValue]
    block: Block | None = None


Results = Sequence[HostValue]
_Op = TypeVar("_Op", bound=Operation)
_Run = Callable[["Frame", _Op], Results | Exit]


class Behaviour(NamedTuple):
    run: _Run[Any]
    shapes_only: bool


_TABLE: dict[type[Operation], Behaviour] = {}


def runs(*kinds: type[_Op], shapes_only: bool = False) -> Callable[[_Run[_Op]], _Run[_Op]]:
    """Register a function as what these ops, and their subclasses, do.

    `shapes_only` promises that it reads no buffer's contents, and neither reads nor changes state
    that outlives the call. Calls that use only such ops can be planned once for each set of shapes.
    """

    def register(run: _Run[_Op]) -> _Run[_Op]:
        _TABLE.update(dict.fromkeys(kinds, Behaviour(run, shapes_only)))
        return run

    return register


def _refuse(frame: "Frame", op: Operation) -> NoReturn:
    raise cannot_run(op, why_refused(op) or "in a host function", _WRONG_STAGE)


@cache
def behaviour_of(kind: type[Operation]) -> Behaviour:
    registered = (_TABLE[base] for base in kind.__mro__ if base in _TABLE)
    return next(registered, Behaviour(_refuse, shapes_only=False))


class ProgramState(Protocol):
    """What ops need of a `Program`."""

    queue: Queue
    finished: int
    """The bits of the commands that the host has waited for."""

    def declaration(self, name: str) -> util.GlobalOp: ...

    def load(self, name: str) -> HostValue: ...

    def store(self, name: str, value: HostValue) -> None: ...

    def parameter(
        self,
        name: ParameterName,
        length: int,
        *,
        offset: int = 0,
        type: ViewType | None = None,
        writable: bool | SSAValue = False,
    ) -> Buffer: ...

    def parameter_to_write(
        self, name: ParameterName, length: int, *, offset: int = 0
    ) -> Buffer: ...


class Frame:
    """The values of one call of a function, an initializer or a condition."""

    def __init__(self, function: Operation, program: ProgramState | None, depth: int = 0) -> None:
        self.function, self._program, self._depth = function, program, depth
        self._values: dict[SSAValue, HostValue] = {}
        self.after = 0
        """In a region of commands, the bits of those that the next one waits for."""

    @property
    def program(self) -> ProgramState:
        if self._program is None:
            raise Error("a condition cannot use a program's globals or its device's queue")
        return self._program

    def __getitem__(self, value: SSAValue) -> HostValue:
        return self._values[value]

    def bind(self, arguments: Iterable[SSAValue], values: Iterable[HostValue]) -> None:
        self._values.update(zip(arguments, values, strict=True))

    def values(self, values: Iterable[SSAValue]) -> list[HostValue]:
        return [self._values[value] for value in values]

    def integer(self, value: SSAValue) -> int:
        found = self._values[value]
        return found if isinstance(found, int) else self.reject(value, "an integer")

    def integers(self, values: Iterable[SSAValue]) -> list[int]:
        return [self.integer(value) for value in values]

    def scalar(self, value: SSAValue) -> Scalar:
        found = self._values[value]
        return found if isinstance(found, int | np.generic) else self.reject(value, "a number")

    def buffer(self, value: SSAValue) -> Buffer:
        found = self._values[value]
        return found if isinstance(found, Buffer) else self.reject(value, "a resource or a buffer")

    def view(self, value: SSAValue) -> View:
        found = self._values[value]
        return found if isinstance(found, View) else self.reject(value, "a view")

    def reject(self, value: SSAValue, wanted: str) -> NoReturn:
        if self._values[value] is None:
            raise Error("an operand is null")
        name = f"%{value.name_hint}" if value.name_hint else "an operand"
        raise Error(f"{name} is of type {value.type}, where this op takes {wanted}")

    def awaited(self, op: Operation) -> Timepoint:
        """When an op may start: after its timepoints and fences, and all that the host waited for."""
        commands = self.program.finished
        for value in self.values(op.operands):
            if isinstance(value, Fence):
                commands |= value.reached.commands
            elif isinstance(value, Timepoint):
                commands |= value.commands
        return Timepoint(commands)

    def run_op(self, op: Operation) -> Exit | None:
        try:
            outcome = behaviour_of(type(op)).run(self, op)
        except Error as error:
            raise placed_at(op, error) from None
        if isinstance(outcome, Exit):
            return outcome
        self._values.update(zip(op.results, outcome, strict=True))
        return None

    def run_region(self, region: Region, arguments: Sequence[HostValue] = ()) -> Results:
        values, block = arguments, region.blocks.first
        while block is not None:
            self.bind(block.args, values)
            values, block = self._run_block(block)
        return values

    def _run_block(self, block: Block) -> Exit:
        for op in block.ops:
            if (ending := self.run_op(op)) is not None:
                return ending
        return Exit(())

    def symbol(self, reference: SymbolRefAttr) -> Operation:
        """The op of this name in the function's module."""
        for op in self.function.parent.ops if self.function.parent else ():
            if op.properties.get("sym_name") == reference.root_reference:
                return op
        raise Error(f"{reference} is not defined")

    def call(self, op: Operation, reference: SymbolRefAttr) -> Results:
        """Run the function that a call op names, with the op's operands."""
        if not isinstance(callee := self.symbol(reference), Function):
            raise Error(f"{reference} is not a function that the runtime has")
        type = callee.function_type
        if (op.operand_types, op.result_types) != (type.inputs.data, type.outputs.data):
            raise Error(f"{reference} has the type {type}")
        return call(callee, self.values(op.operands), self._program, self._depth + 1)


def call(
    function: Function, arguments: Sequence[HostValue], program: ProgramState | None, depth: int = 0
) -> Results:
    """Run a host function. `depth` counts the calls that are already in progress."""
    name = function.sym_name.data
    if not function.body.blocks:
        raise error_at(function, f"cannot call @{name}: it has no body")
    if depth > MAX_CALL_DEPTH:
        raise error_at(
            function, f"cannot call @{name}: calls are nested over {MAX_CALL_DEPTH} deep"
        )
    try:
        return Frame(function, program, depth).run_region(function.body, arguments)
    except RecursionError:
        raise error_at(function, "calls and regions are nested too deeply") from None


def holds(condition: Region, device_info: DeviceInfo, workload: Sequence[int] = ()) -> bool:
    """Whether the condition of a variant or an export is true of a device."""
    assert condition.parent is not None
    (answer,) = Frame(condition.parent, None).run_region(condition, [device_info, *workload])
    return bool(answer)
