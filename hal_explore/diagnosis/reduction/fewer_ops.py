"""Moves that take ops out of a case. Each yields the cases that it could become, the smallest first."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

from xdsl.ir import Operation, SSAValue

from hal_explore.abi.tolerance import Values
from hal_explore.diagnosis.reduction.case import Case, is_plain_tensor
from hal_explore.dialects.opaque import name_of
from hal_explore.dialects.upstream import tensor
from hal_explore.errors import Error
from hal_explore.passes.editing import ops_in

Run = Callable[[Case], Sequence[Values]]
_Item = TypeVar("_Item")


def one_result(case: Case, run: Run) -> Iterator[Case]:
    """Return one of its results or, if several are needed, all but one."""
    numbers = range(len(case.ending.operands))
    choices = [[number] for number in numbers] if len(numbers) > 1 else []
    if len(numbers) > 2:
        choices += [[kept for kept in numbers if kept != number] for number in numbers]
    for kept in choices:

        def edit(twin: Case, inputs: list[Values], kept: list[int] = kept) -> None:
            twin.ending.operands = [twin.ending.operands[number] for number in kept]

        yield case.edited(edit)


def earlier_result(case: Case, run: Run) -> Iterator[Case]:
    """Return a value that it computes on the way."""
    for value in _by_halves(_computed(case)):
        if list(case.ending.operands) != [value]:
            yield _returning(case, value)


def later_inputs(case: Case, run: Run) -> Iterator[Case]:
    """Take a value that it computes as an argument."""
    for value in _by_halves(_computed(case)[::-1]):
        if value in case.ending.operands:
            continue
        with suppress(Error):
            (array,) = run(_returning(case, value))

            def edit(
                twin: Case, inputs: list[Values], value: SSAValue = value, array: Values = array
            ) -> None:
                argument = twin.body.insert_arg(value.type, len(inputs))
                twin.twin_of(value, case).replace_all_uses_with(argument)
                inputs.append(array)

            yield case.edited(edit)


def bypassed_op(case: Case, run: Run) -> Iterator[Case]:
    """Use an op's operand in place of its result, as for a scalar op in a `linalg.generic`."""
    for op in reversed(ops_in(case.function)):
        if len(op.results) != 1:
            continue
        for position, operand in enumerate(op.operands):
            if operand.type == op.results[0].type and not _may_be_unwritten(operand):

                def edit(
                    twin: Case, inputs: list[Values], op: Operation = op, position: int = position
                ) -> None:
                    result = twin.twin_of(op.results[0], case)
                    assert isinstance(result.owner, Operation)
                    result.replace_all_uses_with(result.owner.operands[position])

                yield case.edited(edit)


def _returning(case: Case, value: SSAValue) -> Case:
    def edit(twin: Case, inputs: list[Values]) -> None:
        twin.ending.operands = [twin.twin_of(value, case)]

    return case.edited(edit)


def _computed(case: Case) -> list[SSAValue]:
    """The tensors that it computes or loads, other than constants and their like."""
    results = (result for op in case.body.ops for result in op.results)
    tensors = (result for result in results if is_plain_tensor(result.type))
    return [value for value in tensors if not (_may_be_unwritten(value) or _is_uniform(value))]


def _is_uniform(value: SSAValue) -> bool:
    op = value.owner
    assert isinstance(op, Operation)
    return op.name in ("linalg.fill", "tensor.splat") or name_of(op).endswith(".constant")


def _may_be_unwritten(value: SSAValue) -> bool:
    """A result that nothing has written differs from run to run, and would pass for the fault."""
    op = value.owner
    if isinstance(op, Operation) and op.name == "tensor.insert_slice":
        return _may_be_unwritten(op.operands[1])
    return isinstance(op, tensor.EmptyOp)


def _by_halves(items: Sequence[_Item]) -> list[_Item]:
    """The middle one first, then the middles of each half, and so on. Of a few, each in turn."""
    if len(items) <= 4:
        return list(items)
    order: list[_Item] = []
    parts = [items]
    for part in parts:
        middle = len(part) // 2
        order.append(part[middle])
        parts += filter(None, (part[:middle], part[middle + 1 :]))
    return order
