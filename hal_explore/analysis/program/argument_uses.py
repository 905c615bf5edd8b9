"""What a host function may do to the memory of its arguments.

IREE updates an argument in place when nothing else needs its old value. The caller does need it,
unless the program declares that argument as an output. This follows each argument through the
function's values to the commands that name it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects import cf, func, scf
from xdsl.dialects.builtin import AnyFloat, DictionaryAttr, ModuleOp, StringAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue, Use

from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.dialects import util, vm
from hal_explore.dialects.hal import buffer, command_buffer, queue
from hal_explore.dialects.hal.attributes import DeviceType
from hal_explore.dialects.hal.executable import Function, enclosing_function, function_named
from hal_explore.dialects.hal.fence import FenceType
from hal_explore.dialects.hal.host_op import AllocatorType, BufferType
from hal_explore.dialects.hal.tensor import AliasOp
from hal_explore.dialects.shapes import integer_bits
from hal_explore.dialects.stream import cmd, parameter, resource, tensor, timepoint
from hal_explore.dialects.stream.dispatch import DispatchOp
from hal_explore.dialects.stream.ties import UnallocatedOp
from hal_explore.dialects.stream.types import TimepointType

_WRITE_THEIR_TARGET = (cmd.FillOp, cmd.CopyOp, resource.FileReadOp, resource.StoreOp)
RAW_BUFFERS = (BufferType, util.BufferType, util.ByteBufferType, vm.BufferType)
_HANDLES = (AllocatorType, DeviceType, FenceType, TimepointType)


@dataclass(frozen=True)
class ArgumentUses:
    """Sets of a function's arguments, by their positions."""

    changed: frozenset[int]
    """A command may write them, or a global may keep them after the call."""
    outputs: frozenset[int]
    """The program declares them as storage: the caller sees what it writes there."""


def _referent(value: SSAValue) -> Attribute:
    """Its type, without the `!vm.ref` that `hal-to-vm` puts around it."""
    return value.type.target if isinstance(value.type, vm.RefType) else value.type


def argument_uses(function: Function, exports: Iterable[ExportFacts]) -> ArgumentUses:
    executables = _by_executable(exports)
    changed, outputs = set[int](), set(_declared_outputs(function))
    for number, argument in enumerate(function.body.blocks[0].args):
        uses = list(_uses_of_memory(argument))
        if any(_changes(use, executables) for use in uses):
            changed.add(number)
        if isinstance(_referent(argument), RAW_BUFFERS) or any(map(_takes_as_storage, uses)):
            outputs.add(number)
    return ArgumentUses(frozenset(changed), frozenset(outputs))


class Writes:
    """Says of any value what `argument_uses` does of an argument, and follows it through globals."""

    def __init__(self, exports: Iterable[ExportFacts]) -> None:
        self._executables = _by_executable(exports)
        self._loads: dict[Block, dict[str, list[SSAValue]]] = {}

    def may_reach(self, value: SSAValue) -> bool:
        """Whether a command may write the value's memory, or the caller may be given it."""
        pending, seen = [value], set[str]()
        while pending:
            for use in _uses_of_memory(pending.pop()):
                op = use.operation
                if not isinstance(op, util.GlobalStoreOp):
                    if isinstance(op, tensor.ExportOp) or _changes(use, self._executables):
                        return True
                elif op.global_name not in seen:
                    seen.add(op.global_name)
                    pending += self._loads_beside(op).get(op.global_name, ())
        return False

    def _loads_beside(self, store: Operation) -> dict[str, list[SSAValue]]:
        owner = store
        while (parent := owner.parent_op()) and not isinstance(parent, ModuleOp):
            owner = parent
        table = owner.parent
        assert table is not None
        if table not in self._loads:
            loads: dict[str, list[SSAValue]] = {}
            for symbol in table.ops:
                if isinstance(symbol, Function | util.InitializerOp):
                    for op in symbol.walk():
                        if isinstance(op, util.GlobalLoadOp):
                            loads.setdefault(op.global_name, []).append(op.result)
            self._loads[table] = loads
        return self._loads[table]


def _by_executable(exports: Iterable[ExportFacts]) -> dict[str, list[ExportFacts]]:
    executables: dict[str, list[ExportFacts]] = {}
    for export in exports:
        executables.setdefault(export.executable, []).append(export)
    return executables


def _declared_outputs(function: Function) -> Iterator[int]:
    """IREE of 2024 has no `consume`, and says `iree.abi.output` only in this string."""
    reflection = function.attributes.get("iree.reflection")
    if not isinstance(reflection, DictionaryAttr):
        return
    if isinstance(declaration := reflection.data.get("iree.abi.declaration"), StringAttr):
        inputs = re.split(r"[(,] ?%", declaration.data.partition(") -> (")[0])[1:]
        for number, text in enumerate(inputs):
            if "iree.abi.output" in text:
                yield number


def _takes_as_storage(use: Use) -> bool:
    op = use.operation
    if isinstance(op, tensor.ImportOp):
        return op.consume is not None
    if isinstance(op, AliasOp):
        return op.operands[use.index] is op.storage
    if isinstance(op, vm.CallOp):
        return op.callee.root_reference.data == "hal.buffer.store"
    return isinstance(op, buffer.StoreOp)


def _changes(use: Use, executables: dict[str, list[ExportFacts]]) -> bool:
    op = use.operation
    memory = op.operands[use.index]
    if isinstance(op, _WRITE_THEIR_TARGET):
        return memory is op.target
    if isinstance(op, parameter.FromParametersOp):
        return memory is op.resource
    if isinstance(op, command_buffer.RecordOp | queue.QueueOp):
        return True
    if isinstance(op, DispatchOp):
        # The kernel decides what is written, not the dispatch. Any variant or fallback may run.
        written = {
            index for export in executables.get(op.executable, ()) for index in export.written
        }
        return any(
            binding.resource is memory and (binding.access != "ro" or index in written)
            for index, binding in enumerate(op.bindings)
        )
    if isinstance(op, UnallocatedOp):
        return op.WRITES_TIED_OPERANDS and use.index in op.ties
    if isinstance(op, tensor.ImportOp):
        return False
    return isinstance(op, util.GlobalStoreOp) or _takes_as_storage(use)


def _uses_of_memory(argument: SSAValue) -> Iterator[Use]:
    """The uses of an argument, and of every value that may refer to its memory."""
    pending, seen = [argument], {argument}
    while pending:
        value = pending.pop()
        is_number = integer_bits(value.type) or isinstance(value.type, AnyFloat)
        if is_number or isinstance(_referent(value), _HANDLES):
            continue
        for use in value.uses:
            yield use
            aliases = set(_aliases(use)) - seen
            pending += aliases
            seen |= aliases


def _aliases(use: Use) -> Sequence[SSAValue]:
    """The values that an operand's memory may become."""
    op, index = use.operation, use.index
    parent = op.parent_op()
    match op:
        case scf.ForOp():
            carried = index - 3
            return [op.results[carried], op.body.block.args[carried + 1]]
        case scf.WhileOp():
            return [op.before_region.block.args[index]]
        case scf.ConditionOp() if isinstance(parent, scf.WhileOp):
            return [parent.results[index - 1], parent.after_region.block.args[index - 1]]
        case scf.YieldOp() if isinstance(parent, scf.WhileOp):
            return [parent.before_region.block.args[index]]
        case scf.YieldOp() if isinstance(parent, scf.ForOp):
            return [parent.results[index], parent.body.block.args[index + 1]]
        case scf.YieldOp() if parent:
            return parent.results[index : index + 1]
        case cf.BranchOp():
            return [op.successor.args[index]]
        case cf.ConditionalBranchOp() | cf.SwitchOp():
            return [[argument for block in op.successors for argument in block.args][index - 1]]
        case func.ReturnOp() | util.ReturnOp() | vm.ReturnOp():
            return _results_of_calls(enclosing_function(op), index)
        case cmd.ExecuteOp():
            return op.body.block.args[index : index + 1]
        case UnallocatedOp() if op.regions:
            return [*op.regions[0].block.args[index : index + 1], *op.results]
        case UnallocatedOp():
            return [result for result, tie in zip(op.results, op.ties, strict=True) if tie == index]
        case timepoint.AwaitOp() | timepoint.BarrierOp() | util.OptimizationBarrierOp():
            return op.results[index : index + 1]
        case _:
            callee = _callee(op)
            return callee.body.blocks[0].args[index : index + 1] if callee else op.results


def _callee(op: Operation) -> Function | None:
    if not isinstance(op, func.CallOp | util.CallOp | vm.CallOp):
        return None
    caller, name = enclosing_function(op), op.callee.root_reference.data
    callee = function_named(caller.parent, name) if caller and caller.parent else None
    return callee if callee and callee.body.blocks else None


def _results_of_calls(callee: Function | None, number: int) -> Sequence[SSAValue]:
    siblings = callee.parent.ops if callee and callee.parent else ()
    functions = [op for op in siblings if isinstance(op, Function)]
    calls = (op for function in functions for op in function.walk() if _callee(op) is callee)
    return [result for op in calls for result in op.results[number : number + 1]]
