"""Runs a host function, op by op."""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from typing import Any

from xdsl.dialects import cf, func, scf
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, StringAttr, SymbolRefAttr
from xdsl.ir import Block, Operation, Region, SSAValue

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.dialects import util, vm
from hal_explore.dialects.forms import Form, form_of, has_form, text_of
from hal_explore.dialects.hal import allocator, executable
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.hal.host_op import Argument, ImportOp
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.origin import error_at, placed_at
from hal_explore.dialects.ranges import PASS_THROUGH
from hal_explore.dialects.upstream import affine
from hal_explore.errors import Error, suggest
from hal_explore.host import checks, hal_ops, stream, util_ops
from hal_explore.host.commands import Fence, Queue, Timepoint
from hal_explore.host.imports import HOST_DEVICE, IMPORTS
from hal_explore.host.operands import check_operands, checked_results
from hal_explore.host.scalars import scalar
from hal_explore.reader.text import read_attribute, read_type

MAX_CALL_DEPTH = 64
_ENDINGS = (
    func.ReturnOp,
    util.ReturnOp,
    vm.ReturnOp,
    scf.YieldOp,
    scf.ConditionOp,
    executable.ReturnOp,
)


class Program:
    """A module's globals on one device. As in IREE, they last from call to call."""

    def __init__(self, table: Block, queue: Queue) -> None:
        self.queue = queue
        self.finished = 0
        """The bits of the commands that the host has waited for."""
        self.globals: dict[str, Any] = {}
        self.declarations = {
            form_of(op).symbol: op for op in table.ops if op.name == "util.global" and has_form(op)
        }
        has_state = any(map(self.is_mutable, self.declarations))
        self.lock: AbstractContextManager[object] = (
            threading.RLock() if has_state else nullcontext()
        )
        """Calls that can change a global take turns, so that each sees all of the last one's updates."""
        for op in table.ops:
            if op.name == "util.initializer" and op.regions:
                _Frame(op, 0, self).region(op.regions[0], ())

    def with_queue(self, queue: Queue) -> "Program":
        """The same globals, with commands going elsewhere."""
        twin = copy(self)
        twin.queue = queue
        return twin

    def is_mutable(self, name: str) -> bool:
        declaration: Any = self._declaration(name)
        return "mutable" in text_of(declaration).partition("@")[0]

    def load(self, name: str) -> Any:
        if name not in self.globals:
            self.globals[name] = _initial_value(self._declaration(name))
        return self.globals[name]

    def store(self, name: str, value: Any) -> None:
        self._declaration(name)
        self.globals[name] = value

    def _declaration(self, name: str) -> Operation:
        if name not in self.declarations:
            raise Error(f"there is no global @{name}", hint=suggest(name, self.declarations))
        return self.declarations[name]


def _initial_value(op: Any) -> Any:
    declared, _, value = text_of(op).partition("=")
    if "!hal.device" in (value or declared).rpartition(":")[2]:
        return HOST_DEVICE
    if "stream.timepoint" in (value or declared):
        return Timepoint()
    if not value and "!" not in declared:
        return scalar(0, read_type(declared.rpartition(":")[2], op))
    literal: Any = read_attribute(value, op) if value else None
    if not isinstance(literal, IntegerAttr | FloatAttr):
        raise cannot_run(op, "with this initial value, or with none before it is stored")
    return scalar(literal.value.data, literal.type)  # pyright: ignore


def call(
    function: Function, arguments: Sequence[Any], program: Program | None, depth: int = 0
) -> Sequence[Any]:
    if not function.body.blocks or depth > MAX_CALL_DEPTH:
        cause = (
            f"calls are nested over {MAX_CALL_DEPTH} deep"
            if function.body.blocks
            else "it has no body"
        )
        raise error_at(function, f"cannot call @{function.sym_name.data}: {cause}")
    try:
        return _Frame(function, depth, program).region(function.body, arguments)
    except RecursionError:
        raise error_at(function, "calls and regions are nested too deeply") from None


def holds(condition: Region, device_info: DeviceInfo, workload: Sequence[int] = ()) -> bool:
    """What the condition of a variant or an export says of a device."""
    assert condition.parent is not None
    (answer,) = _Frame(condition.parent, 0).region(condition, [device_info, *workload])
    return bool(answer)


class _Frame:
    def __init__(self, function: Operation, depth: int, program: Program | None = None) -> None:
        self.function, self.depth, self.program = function, depth, program
        self.values: dict[SSAValue, Any] = {}

    def read(self, argument: Argument) -> Any:
        if isinstance(argument, int | str):
            return argument
        return (
            self.values[argument]
            if isinstance(argument, SSAValue)
            else [self.values[each] for each in argument]
        )

    def region(self, region: Region, arguments: Sequence[Any]) -> Sequence[Any]:
        block: Block | None = region.blocks.first
        while block is not None:
            self.values |= zip(block.args, arguments, strict=True)
            *body, last = block.ops
            for op in body:
                self.values |= zip(op.results, self._located(op), strict=True)
            if isinstance(last, _ENDINGS):
                return self.read(last.operands)
            block, passed = self._successor(last)
            arguments = self.read(passed)
        return ()

    def _successor(self, op: Operation) -> tuple[Block, Sequence[SSAValue]]:
        if isinstance(op, cf.BranchOp):
            return op.successor, op.arguments
        if isinstance(op, cf.ConditionalBranchOp):
            return (
                (op.then_block, op.then_arguments)
                if self.read(op.cond)
                else (op.else_block, op.else_arguments)
            )
        raise cannot_run(op, "in a host function")

    def _located(self, op: Operation) -> Sequence[Any]:
        try:
            return self._run(op)
        except Error as error:
            raise placed_at(op, error) from None

    def _run(self, op: Operation) -> Sequence[Any]:
        if op.name.startswith(("hal.buffer", "tensor.")) and any(
            self.values[x] is None for x in op.operands
        ):
            raise Error("an operand is null")
        match op:
            case scf.IfOp():
                return self.region(op.true_region if self.read(op.cond) else op.false_region, ())
            case scf.ForOp():
                start, stop, step, *carried = self.read(op.operands)
                if step <= 0:
                    raise Error(f"a loop's step must be positive, not {step}")
                for counter in range(start, stop, step):
                    carried = self.region(op.body, [counter, *carried])
                return carried
            case scf.WhileOp():
                again, *passed = self.region(op.before_region, self.read(op.operands))
                while again:
                    again, *passed = self.region(
                        op.before_region, self.region(op.after_region, passed)
                    )
                return passed
            case executable.DeviceQueryOp() if isinstance(
                device := self.read(op.device), DeviceInfo
            ):
                value = device.query(op.category.data, op.key.data)
                default: Any = op.default_value
                fallback = default.value.data if default else 0
                return [
                    -(value is not None),
                    scalar(fallback if value is None else value, op.value.type),
                ]
            case cf.AssertOp():
                if not self.read(op.arg):
                    raise Error(op.msg.data)
                return ()
            case affine.MapOp():
                try:
                    return [op.pick(op.values(self.read(op.operands)))]
                except ZeroDivisionError:
                    raise Error("division by zero") from None
            case func.CallOp() | vm.CallOp():
                return self._call(op, op.callee)
            case ImportOp() if not isinstance(op, allocator.ConstantOp):
                result = IMPORTS[op.import_name](
                    **{key: self.read(each) for key, each in op.arguments().items()}
                )
                return (
                    [-1, result]
                    if isinstance(op, allocator.ImportBytesOp)
                    else [result] * len(op.results)
                )
            case _ if has_form(op) and self.program:
                return checked_results(op, self._program_op(self._checked_form(op), self.program))
            case _ if isinstance(op, PASS_THROUGH):
                return self.read(op.operands)
            case _:
                return hal_ops.evaluate(op, self.values.__getitem__)

    def _checked_form(self, op: Operation) -> Form:
        try:
            check_operands(form := form_of(op), self.values.__getitem__)
        except Error as error:
            raise placed_at(op, error) from None
        return form

    def _program_op(self, form: Form, program: Program) -> Sequence[Any]:
        op = form.op
        get, awaited = self._getter(form), program.finished
        for each in self.read(op.operands):
            each = each.reached if isinstance(each, Fence) else each
            awaited |= each.commands if isinstance(each, Timepoint) else 0
        if op.name in ("stream.timepoint.await", "hal.fence.await"):
            program.finished = awaited
        match op.name:
            case "stream.cmd.execute":
                return [Timepoint(self._commands(form, program, awaited))]
            case name if name in util_ops.RULES:
                return util_ops.RULES[name](get, lambda name: self.read(form.operands(name)))
            case "util.global.load":
                return [program.load(form.symbol)]
            case "util.global.store":
                program.store(form.symbol, get("value"))
                return ()
            case "util.call":
                callee = self.function.parent and executable.function_named(
                    self.function.parent, form.symbol
                )
                arguments = self.read(form.operands("arguments"))
                if callee is None or (len(arguments), len(op.results)) != (
                    len(callee.function_type.inputs),
                    len(callee.function_type.outputs),
                ):
                    raise Error(
                        f"there is no function @{form.symbol} with these arguments and results"
                    )
                return call(callee, arguments, program, self.depth + 1)
            case name if name.startswith("check."):
                if program.queue.runs_checks:
                    checks.check(form, get)
                return ()
            case _:
                then = Timepoint(self._commands(form, program, awaited))
                return stream.evaluate(form, self.values.__getitem__, get, program.queue, then)

    def _getter(self, form: Form) -> Callable[[str], Any]:
        return lambda name: self.values[form.operands(name)[0]]

    def _commands(self, form: Form, program: Program, after: int) -> int:
        """Submit the op's commands, and give the bits of all that has finished once they have."""
        op, finished = form.op, after
        try:
            if command := stream.command_of(form, self.values.__getitem__, self._getter(form)):
                return after | program.queue.submit(command, op, after)
        except Error as error:
            raise placed_at(op, error) from None
        for block in (block for region in op.regions for block in region.blocks):
            captured = form.operands("captures")[::2] if block.args else ()
            if len(captured) != len(block.args):
                raise cannot_run(op, "whose resources do not each have a name and a size")
            self.values |= zip(block.args, self.read(captured), strict=True)
            for inner in block.ops:
                if has_form(inner) and inner.name.startswith("stream.cmd."):
                    start = after if op.name == "stream.cmd.concurrent" else finished
                    finished |= self._commands(self._checked_form(inner), program, start)
                elif inner.name != "stream.yield":
                    self.values |= zip(inner.results, self._located(inner), strict=True)
        return finished

    def _call(self, op: Operation, symbol: SymbolRefAttr) -> Sequence[Any]:
        siblings = self.function.parent.ops if self.function.parent else ()
        callee = next(
            (each for each in siblings if each.properties.get("sym_name") == symbol.root_reference),
            None,
        )
        if isinstance(callee, Function):
            type = callee.function_type
            if (op.operand_types, op.result_types) != (type.inputs.data, type.outputs.data):
                raise Error(f"{symbol} has the type {type}")
            return call(callee, self.read(op.operands), self.program, self.depth + 1)
        name = symbol.root_reference.data
        if (
            not isinstance(callee, vm.ImportOp)
            or not isinstance(op, vm.CallOp)
            or name not in IMPORTS
        ):
            raise Error(
                f"{symbol} is {'not a function that the runtime has' if callee else 'not defined'}"
            )
        if (op.types, op.result_types) != (callee.type.inputs, callee.type.outputs.data):
            raise Error(f"{symbol} has the type {callee.type}")
        names: list[StringAttr] = list(callee.parameters)
        try:
            result = IMPORTS[name](
                **{key.data: self.read(each) for key, each in zip(names, op.arguments, strict=True)}
            )
        except (TypeError, AttributeError):
            raise Error(f"the declaration of {symbol} is not the runtime's") from None
        return [result] * len(op.results)
