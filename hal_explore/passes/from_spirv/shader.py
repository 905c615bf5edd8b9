"""Walks a `spirv.func`, and hands each op to the file that knows its meaning."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Operation, SSAValue

from hal_explore.dialects import threads
from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import integer_bits
from hal_explore.dialects.spirv import memory, structure
from hal_explore.dialects.spirv.instructions import Form, Instruction
from hal_explore.dialects.spirv.types import PointerType
from hal_explore.dialects.syntax import INDEX
from hal_explore.passes.editing import ops_in
from hal_explore.passes.from_spirv import atomics, composites, groups, instructions, matrices
from hal_explore.passes.from_spirv.addresses import Addresses, pointee_of
from hal_explore.passes.from_spirv.control_flow import ControlFlow
from hal_explore.passes.from_spirv.memory import Interface, Memories
from hal_explore.passes.from_spirv.pointers import Pointer
from hal_explore.passes.from_spirv.values import (
    UnsupportedError,
    Value,
    as_term,
    constant,
    part_types,
    undefined,
)


def raise_function(shader: structure.FuncOp, interface: Interface) -> func.FuncOp:
    if not shader.body.blocks or shader.function_type.inputs.data:
        raise cannot_run(shader, "as an entry point unless it has a body and no arguments")
    function = func.FuncOp(shader.sym_name.data, ((), ()))
    function.location = shader.location
    raiser = _Raiser(shader, function.body.block, interface)
    if any(isinstance(op, Instruction) and op.FORM is Form.ATOMIC for op in ops_in(shader)):
        # Each thread must run, even if the shader never asks which one it is.
        function.attributes[threads.THREADED] = StringAttr(shader.name)
        raiser.b.insert(threads.SyncOp.create())
    try:
        raiser.control_flow.raise_function(shader)
    except RecursionError:
        raise cannot_run(shader, "with so many nested branches and early returns") from None
    except UnsupportedError as error:
        raise cannot_run(shader, f"with a branch {error.message}") from None
    raiser.b.insert(func.ReturnOp())
    return function


class _Raiser:
    def __init__(self, shader: structure.FuncOp, entry: Block, interface: Interface) -> None:
        self.b = Builder(entry)
        self.control_flow = ControlFlow(self)
        self._memories = Memories(self.b, entry, interface)
        self._addresses = Addresses(self.b, self._memories)
        siblings = shader.parent.ops if shader.parent else ()
        self._declarations = {
            op.sym_name.data: op for op in siblings if isinstance(op, memory.GlobalVariableOp)
        }
        self._globals: dict[str, Pointer] = {}
        self._values: dict[SSAValue, Value | Pointer] = {}

    def define(self, values: Sequence[SSAValue], terms: Sequence[Term]) -> None:
        self._values |= zip(values, terms, strict=True)

    def term(self, value: SSAValue) -> Term:
        return as_term(self._value(value))

    def _value(self, value: SSAValue) -> Value:
        if isinstance(found := self._values.get(value), Pointer | None):
            raise UnsupportedError(f"on this {value.type}")
        return found

    def _pointer(self, value: SSAValue) -> Pointer:
        if not isinstance(found := self._values.get(value), Pointer):
            raise UnsupportedError(f"on this {value.type}")
        return found

    def raise_op(self, op: Operation) -> None:
        self.b.location = op.location
        try:
            if isinstance(op, structure.Construct):
                self.control_flow.raise_construct(op)
            elif (result := self._result_of(op)) is not None:
                self._values[op.results[0]] = result
        except UnsupportedError as error:
            raise cannot_run(op, error.message) from None

    def _result_of(self, op: Operation) -> Value | Pointer | None:
        match op:
            case memory.ConstantOp():
                return constant(self.b, op.value, op.result.type)
            case Instruction():
                return self._instruction(op)
            case memory.AccessChainOp():
                return self._access_chain(op)
            case memory.LoadOp():
                return self._load(op)
            case memory.StoreOp(stored=SSAValue() as stored):
                return self._store(op.pointer, stored)
            case memory.AddressOfOp():
                return self._global(op)
            case memory.VariableOp():
                return self._variable(op)
            case _:
                raise cannot_run(op)

    def _global(self, op: memory.AddressOfOp) -> Pointer:
        name = op.variable.root_reference.data
        declaration = self._declarations.get(name)
        if declaration is None or declaration.pointer != op.result.type:
            raise error_at(op, f"there is no variable @{name} of this type")
        if "initializer" in declaration.attributes:
            raise cannot_run(declaration, "with an initializer")
        if name not in self._globals:
            self._globals[name] = self._memories.declare(declaration)
        return self._globals[name]

    def _variable(self, op: memory.VariableOp) -> Pointer | None:
        pointee = pointee_of(op.result.type)
        is_only_accessed = all(
            isinstance(use.operation, memory.Access) and use.index == 0 for use in op.result.uses
        )
        if is_only_accessed and part_types(pointee) is None:
            self.control_flow.declare(op.result, op.initializer and self.term(op.initializer))
            return None
        pointer = self._memories.allocate(op, pointee, is_shared=False)
        if op.initializer:
            self._memories.store(pointer, self._value(op.initializer))
        return pointer

    def _access_chain(self, op: memory.AccessChainOp) -> Pointer:
        """Indices are signed."""
        b, pointer = self.b, self._pointer(op.base)
        for index in map(self.term, op.indices):
            if not integer_bits(index.type):
                raise UnsupportedError(f"with an index of type {index.type}")
            known = b.extent(index.value)
            pointer = pointer.part(b, known if isinstance(known, int) else b.convert(index, INDEX))
        if pointer.pointee != pointee_of(op.result.type):
            raise error_at(op, f"these indices lead to {pointer.pointee}")
        return pointer

    def _load(self, op: memory.LoadOp) -> Value | Pointer:
        if self.control_flow.holds(op.pointer):
            return self.control_flow.value_of(op.pointer)
        pointer = self._pointer(op.pointer)
        if isinstance(op.result.type, PointerType):
            return self._addresses.load_pointer(op, pointer)
        self._addresses.note_load(op, pointer)
        return self._memories.load(pointer)

    def _store(self, target: SSAValue, value: SSAValue) -> None:
        if self.control_flow.holds(target):
            self.control_flow.declare(target, self.term(value))
        else:
            self._memories.store(self._pointer(target), self._value(value))

    def _instruction(self, op: Instruction) -> Value | Pointer | None:
        b, name = self.b, op.name.removeprefix("spirv.")
        if name == "Undef":
            return undefined(b, op.results[0].type)
        if op.FORM is Form.BARRIER:
            return groups.barrier(b, op) if name == "ControlBarrier" else None
        if not op.operands:
            raise UnsupportedError("on no operands")
        if isinstance(op.operands[0].type, PointerType):
            return self._on_pointer(op, name, self._pointer(op.operands[0]))
        if name in composites.RULES and not matrices.has_matrices(op):
            return composites.RULES[name](b, op, [*map(self._value, op.operands)])
        operands = [*map(self.term, op.operands)]
        if matrices.has_matrices(op):
            return matrices.compute_matrix(b, op, operands)
        if name in instructions.RULES:
            return instructions.compute(b, name, operands, op.results[0].type)
        if name.startswith(groups.PREFIX):
            return groups.subgroup_op(b, op, operands)
        if name == "ConvertUToPtr":
            return self._addresses.to_pointer(op, operands[0])
        raise cannot_run(op)

    def _on_pointer(self, op: Instruction, name: str, pointer: Pointer) -> Term | None:
        b, operands = self.b, [*map(self.term, op.operands[1:])]
        if op.FORM is Form.ATOMIC:
            return atomics.update(b, self._memories, name, pointer, operands)
        match name, operands:
            case "ConvertPtrToU", []:
                return self._addresses.to_integer(op, pointer)
            case "KHR.CooperativeMatrixLoad", [stride]:
                return matrices.load_matrix(b, self._memories, op, pointer, stride)
            case "KHR.CooperativeMatrixStore", [matrix, stride]:
                return matrices.store_matrix(b, self._memories, op, pointer, matrix, stride)
            case _:
                raise UnsupportedError("on a pointer")
