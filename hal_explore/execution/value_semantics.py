"""Makes a call behave as one on values: it leaves its arguments alone, and its results are its own.

The copies that this takes are commands on the program's queue, so a plan holds them as steps.
"""

from collections.abc import Sequence

from hal_explore.analysis.program.argument_uses import ArgumentUses
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.origin import error_at
from hal_explore.interpreter import Program, call
from hal_explore.interpreter.commands import Copy, Span
from hal_explore.interpreter.values import HostValue
from hal_explore.runtime.buffer import Buffer, View
from hal_explore.runtime.memory import Memory, overlap


def call_by_value(
    function: Function, uses: ArgumentUses, given: Sequence[HostValue], program: Program
) -> list[HostValue]:
    """Call it, copying only the arguments that it would change and the results that it would share."""

    def copy(value: HostValue) -> HostValue:
        assert isinstance(value, View | Buffer)
        source = value.buffer if isinstance(value, View) else value
        size = value.byte_length
        target = program.queue.allocate(size, "external")
        if size:
            program.queue.submit(Copy(Span(source, 0, size), Span(target, 0, size)), function, 0)
        return View(target, value.type) if isinstance(value, View) else target

    private = _needing_copies(function, uses, given)
    arguments = [copy(value) if number in private else value for number, value in enumerate(given)]
    results = call(function, arguments, program)
    lent = [value for number, value in enumerate(given) if number not in uses.outputs]
    others = map(buffer_of, (*lent, *program.globals.values()))
    shared = {id(buffer.allocation) for buffer in others if buffer}
    return [
        copy(result)
        if (buffer := buffer_of(result)) and id(buffer.allocation) in shared
        else result
        for result in results
    ]


def buffer_of(value: object) -> Buffer | None:
    if isinstance(value, View):
        return value.buffer
    return value if isinstance(value, Buffer) else None


def _needing_copies(function: Function, uses: ArgumentUses, given: Sequence[HostValue]) -> set[int]:
    """The inputs that the program changes, and those that lie where it writes an output."""
    needed = {number for number in uses.changed - uses.outputs if buffer_of(given[number])}
    for output in uses.changed & uses.outputs:
        for number, value in enumerate(given):
            if number == output or not _overlap(value, given[output]):
                continue
            if number in uses.changed & uses.outputs:
                first, second = sorted((number, output))
                cause = f"arguments {first} and {second} are both outputs, and share memory"
                raise error_at(function, cause, "give each its own")
            needed.add(number)
    return needed


def _overlap(first: object, second: object) -> bool:
    if not (isinstance(first, View | Buffer) and isinstance(second, View | Buffer)):
        return False
    return overlap(_bytes_of(first), _bytes_of(second))


def _bytes_of(value: View | Buffer) -> Memory:
    buffer = value.buffer if isinstance(value, View) else value
    return buffer.memory[: value.byte_length]
