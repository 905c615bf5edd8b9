"""Serializes a `spirv.module` as a SPIR-V binary.

Most ops are one instruction of the same name. Block arguments become `OpPhi`s, which gain an operand
at each branch, and selections and loops are flattened to blocks with merge instructions.
"""

from collections.abc import Hashable, Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import (
    AnyFloat,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    StringAttr,
    UnitAttr,
)
from xdsl.ir import Block, Operation, SSAValue

from hal_explore.abi.spirv_grammar import number, table
from hal_explore.backends.vulkan.binary import Binary, Words, string_words
from hal_explore.dialects.dense import dense_array, float_array, is_dense
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.origin import error_at, placed_at
from hal_explore.dialects.spirv import memory, structure
from hal_explore.dialects.spirv.environment import Requirements
from hal_explore.dialects.spirv.instructions import Form, Instruction
from hal_explore.errors import Error

_HINTS = ("NoSignedWrap", "NoUnsignedWrap", "NonWritable")
"""Decorations that are left out. IREE sets the first two without their extension. Given the last
on one buffer, NVIDIA's driver reads stale values from others that the shader writes."""


def serialize(module: structure.ModuleOp) -> bytes:
    if (requires := Requirements.of(module.requires)) is None:
        raise error_at(
            module,
            "this spirv.module does not say what it requires",
            "add: requires #spirv.vce<...>",
        )
    writer = _Writer()
    # IREE lists all variables in an entry point's interface, which only 1.4 and later allow.
    if requires.version < (1, 4):
        variables = (op for op in module.body.ops if isinstance(op, memory.GlobalVariableOp))
        writer.unlisted = {
            op.sym_name for op in variables if op.pointer.data.storage not in ("Input", "Output")
        }
    for capability in requires.capabilities:
        writer.add("head", "Capability", number("Capability", capability))
    for extension in requires.extensions:
        writer.add("head", "Extension", *string_words(extension))
    models = (
        number("AddressingModel", module.addressing.data),
        number("MemoryModel", module.memory.data),
    )
    writer.add("model", "MemoryModel", *models)
    for op in module.body.ops:
        writer.located(op)
    return writer.to_bytes(requires.version)


class _Writer(Binary):
    """Writes ops. A constant or a structured op's result takes an existing id, as an alias."""

    def __init__(self) -> None:
        super().__init__()
        self.phis: dict[Block, list[Words]] = {}
        self.unlisted: set[StringAttr] = set()
        self.label = 0
        self.variables_at = 0

    def decorate_from(self, op: Operation, target: int) -> None:
        """MLIR writes `NoContraction` as the unit attribute `no_contraction`."""
        module = op.parent_op()
        is_as_written = module is not None and structure.KEEPS_NON_WRITABLE in module.attributes
        left_out = set(_HINTS) - {"NonWritable"} if is_as_written else _HINTS
        for key, value in op.attributes.items():
            name = key.title().replace("_", "")
            if isinstance(value, UnitAttr) and name in table("Decoration") and name not in left_out:
                self.decorate(target, name)

    def located(self, op: Operation) -> None:
        """Write an op, and give any error its location."""
        try:
            self._op(op)
        except Error as error:
            raise placed_at(op, error) from None

    def _op(self, op: Operation) -> None:
        match op:
            case Instruction():
                self._instruction(op)
            case memory.ConstantOp():
                self.aliases[op.result] = self.constant(op.result.type, _value(op))
            case memory.AccessChainOp():
                self.add("code", "AccessChain", *self._result(op), *map(self.id, op.operands))
            case memory.Access():
                notes = (
                    number("MemoryAccess", note) if isinstance(note, str) else note
                    for note in op.notes
                )
                self.add(
                    "code",
                    op.name.removeprefix("spirv."),
                    *self._result(op),
                    *map(self.id, op.operands),
                    *notes,
                )
            case memory.AddressOfOp():
                self.aliases[op.result] = self.id(op.variable.root_reference)
            case memory.VariableOp():
                self.add(
                    "code",
                    "Variable",
                    *self._result(op),
                    number("StorageClass", "Function"),
                    *map(self.id, op.operands),
                )
                self.sections["code"].insert(self.variables_at, self.sections["code"].pop())
            case structure.BranchOp():
                self.add("code", "Branch", self._edge(op.target, op.passed))
            case structure.BranchConditionalOp():
                edges = (
                    self._edge(op.true_target, op.if_true),
                    self._edge(op.false_target, op.if_false),
                )
                self.add("code", "BranchConditional", self.id(op.condition), *edges)
            case structure.ReturnOp():
                self.add("code", "Return")
            case structure.Construct():
                self._construct(op)
            case _:
                self._declaration(op)

    def _declaration(self, op: Operation) -> None:
        match op:
            case memory.GlobalVariableOp():
                id = self._named(op.sym_name)
                self.add(
                    "types",
                    "Variable",
                    self.type(op.pointer),
                    id,
                    number("StorageClass", op.pointer.data.storage),
                )
                for name, value in zip(("DescriptorSet", "Binding"), op.bound_at, strict=False):
                    self.decorate(id, name, value)
                if op.built_in:
                    self.decorate(id, "BuiltIn", number("BuiltIn", op.built_in.data))
                self.decorate_from(op, id)
            case structure.EntryPointOp():
                function, *interface = (
                    symbol.root_reference
                    for symbol in op.symbols
                    if symbol.root_reference not in self.unlisted
                )
                model = number("ExecutionModel", op.model.data)
                self.add(
                    "entries",
                    "EntryPoint",
                    model,
                    self.id(function),
                    *string_words(function.data),
                    *map(self.id, interface),
                )
            case structure.ExecutionModeOp():
                mode = number("ExecutionMode", op.mode.data)
                numbers = (literal.value.data for literal in op.numbers)
                self.add(
                    "modes", "ExecutionMode", self.id(op.function.root_reference), mode, *numbers
                )
            case structure.FuncOp() if not (
                op.function_type.inputs.data or op.function_type.outputs.data
            ):
                void = self.declare("TypeVoid")
                self.add(
                    "code",
                    "Function",
                    void,
                    self._named(op.sym_name),
                    0,
                    self.declare("TypeFunction", void),
                )
                self.variables_at = len(self.sections["code"]) + 1
                for block in op.body.blocks:
                    self._open(block)
                    self._ops(list(block.ops))
                self.add("code", "FunctionEnd")
            case _:
                raise cannot_run(op, "in a SPIR-V binary")

    def _named(self, symbol: StringAttr) -> int:
        self.add("names", "Name", self.id(symbol), *string_words(symbol.data))
        return self.id(symbol)

    def _result(self, op: Operation) -> Words:
        return [word for result in op.results for word in (self.type(result.type), self.id(result))]

    def _instruction(self, op: Instruction) -> None:
        name = op.name.removeprefix("spirv.")
        if op.formats or name.startswith(("CL.", "EXT.", "KHR.")):
            raise cannot_run(op, "in a SPIR-V binary")
        operands = [self.id(operand) for operand in op.operands]
        if op.ENUMS:
            values = (
                (kind, number(kind, enum.data))
                for kind, enum in zip(op.ENUMS, op.enums or (), strict=True)
            )
            at = 1 if op.FORM is Form.ATOMIC else 0  # An atomic's pointer comes first.
            operands[at:at] = (
                value if kind == "GroupOperation" else self.integer(value) for kind, value in values
            )
        if op.literals:
            operands += (literal.value.data % 2**32 for literal in op.literals)
        if name.startswith("GL."):
            if "GLSL" not in self.ids:
                self.add("imports", "ExtInstImport", self.id("GLSL"), *string_words("GLSL.std.450"))
            name, operands = "ExtInst", [self.id("GLSL"), number("glsl", name[3:]), *operands]
        self.add("code", name, *self._result(op), *operands)
        if op.attributes and op.results:
            self.decorate_from(op, self.id(op.results[0]))

    def _ops(self, ops: Sequence[Operation]) -> None:
        for op in ops:
            self.located(op)

    def _phis(self, block: Block) -> list[Words]:
        if block not in self.phis:
            self.phis[block] = [
                [table("opcodes")["Phi"], self.type(argument.type), self.id(argument)]
                for argument in block.args
            ]
        return self.phis[block]

    def _edge(self, block: Block, passed: Sequence[SSAValue]) -> int:
        if [value.type for value in passed] != list(block.arg_types):
            raise Error("this branch does not pass what its block takes")
        for phi, value in zip(self._phis(block), passed, strict=True):
            phi += self.id(value), self.label
        return self.id(block)

    def _label(self, key: Hashable) -> None:
        self.label = self.id(key)
        self.add("code", "Label", self.label)

    def _open(self, block: Block) -> None:
        self._label(block)
        self.sections["code"] += self._phis(block)

    def _construct(self, op: structure.Construct) -> None:
        is_loop = op.name == structure.LoopOp.name
        blocks = list(op.body.blocks)
        if len(blocks) < (4 if is_loop else 2) or not isinstance(
            ending := blocks[-1].last_op, structure.MergeOp
        ):
            raise Error(f"this {op.name} lacks some of its blocks")
        *entry, branch = blocks[0].ops
        self._ops(entry)
        if not is_loop:
            self.add("code", "SelectionMerge", self.id(blocks[-1]), 0)
        self.located(branch)
        for block in blocks[1:]:
            self._open(block)
            if is_loop and block is blocks[1]:
                # The merge instruction ends the header's first block, and its ops may make several.
                self.add("code", "LoopMerge", self.id(blocks[-1]), self.id(blocks[-2]), 0)
                self.add("code", "Branch", self.id(op))
                self._label(op)
            self._ops([inner for inner in block.ops if inner is not ending])
        self.aliases |= zip(op.results, map(self.id, ending.operands), strict=True)


def _value(op: memory.ConstantOp) -> NDArray[np.generic]:
    value = op.value
    if isinstance(value, IntegerAttr):
        integer = cast(IntegerAttr[IntegerType], value)
        bits = max(integer.type.bitwidth, 8)
        return np.array(integer.value.data % 2**bits, f"u{bits // 8}")
    if isinstance(value, FloatAttr):
        return float_array(value.value.data, cast(AnyFloat, op.result.type))
    if is_dense(value):
        return dense_array(value)
    raise cannot_run(op, "of this kind")
