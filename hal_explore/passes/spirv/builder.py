"""Builds the ops of one `spirv.module`."""

from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import contextmanager
from typing import TypeVar, cast

from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    LocationAttr,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    i1,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from hal_explore.dialects.registry import OPS
from hal_explore.dialects.semantics import signed
from hal_explore.dialects.shapes import integer_bits
from hal_explore.dialects.spirv import memory, structure
from hal_explore.dialects.spirv.instructions import Form, Instruction
from hal_explore.dialects.spirv.types import AnyArrayType, PointerType, StructType, pointer_to

_Op = TypeVar("_Op", bound=Operation)
Number = SSAValue | int
_IDENTITIES = {"IAdd": 0, "ISub": 0, "IMul": 1, "ShiftLeftLogical": 0, "ShiftRightLogical": 0}


def array_element(wrapper: StructType) -> Attribute:
    """The element type of the array that is a struct's only member."""
    assert wrapper.data.members
    return cast(AnyArrayType, wrapper.data.members[0].type).data.element


class SpirvBuilder:
    def __init__(self, location: LocationAttr) -> None:
        self.location = location
        self.entry = self.block = Block()
        self.globals: dict[str, memory.GlobalVariableOp] = {}
        self._hoisted: dict[Hashable, SSAValue] = {}

    def insert(self, op: _Op) -> _Op:
        op.location = self.location
        self.block.add_op(op)
        return op

    def hoist(self, key: Hashable, make: Callable[[], Operation]) -> SSAValue:
        """An op with no operands, made once and first in the function."""
        if key not in self._hoisted:
            (op := make()).location = self.location
            if first := self.entry.first_op:
                self.entry.insert_op_before(op, first)
            else:
                self.entry.add_op(op)
            self._hoisted[key] = op.results[0]
        return self._hoisted[key]

    def literal(self, value: IntegerAttr | FloatAttr) -> SSAValue:
        def make() -> Operation:
            return memory.ConstantOp.create(properties={"value": value}, result_types=[value.type])

        return self.hoist((value.type, repr(value.value.data)), make)

    def value(self, number: Number, type: Attribute = i32) -> SSAValue:
        if isinstance(number, SSAValue):
            return number
        if bits := integer_bits(type):
            return self.literal(IntegerAttr(signed(number, bits), cast(IntegerType, type)))
        return self.literal(FloatAttr(float(number), cast(AnyFloat, type)))

    def op(
        self, name: str, *operands: Number, type: Attribute | None = None, **properties: Attribute
    ) -> SSAValue:
        """An instruction. Plain numbers take the type of the last operand that has one."""
        first = operands[0]
        if (
            isinstance(first, SSAValue)
            and _IDENTITIES.get(name, first) is not first
            and _IDENTITIES[name] == operands[-1]
        ):
            return first
        kind = cast("type[Instruction]", OPS[f"spirv.{name}"])
        like = next(
            (operand.type for operand in reversed(operands) if isinstance(operand, SSAValue)), i32
        )
        values = [self.value(operand, like) for operand in operands]
        type = type or (
            i1 if kind.FORM is Form.TEST else values[0].type if kind.FORM is Form.EACH else like
        )
        return self.insert(
            kind.create(operands=values, result_types=[type], properties=properties)
        ).results[0]

    def cast(self, name: str, value: SSAValue, type: Attribute) -> SSAValue:
        return value if value.type == type else self.op(name, value, type=type)

    def variable(
        self, name: str, type: PointerType, slot: Sequence[int] = (), built_in: str = ""
    ) -> SSAValue:
        """The address of a global variable, which is declared on first use."""

        def make() -> Operation:
            properties: dict[str, Attribute] = {"sym_name": StringAttr(name), "pointer": type}
            if slot:
                properties["slot"] = ArrayAttr(IntegerAttr(ordinal, i32) for ordinal in slot)
            if built_in:
                properties["built_in"] = StringAttr(built_in)
            self.globals[name] = memory.GlobalVariableOp.create(
                properties=properties, location=self.location
            )
            address = memory.AddressOfOp.create(
                properties={"variable": SymbolRefAttr(name)}, result_types=[type]
            )
            address.result.name_hint = name
            return address

        return self.hoist(name, make)

    def local(self, type: PointerType) -> SSAValue:
        return self.hoist(object(), lambda: memory.VariableOp.create(result_types=[type]))

    def element(self, base: SSAValue, index: Number) -> SSAValue:
        """The address of an element of the array that a struct wraps."""
        pointer = cast(PointerType, base.type)
        element = array_element(cast(StructType, pointer.data.pointee))
        operands = [base, self.value(0), self.value(index)]
        return self.insert(
            memory.AccessChainOp.create(
                operands=operands, result_types=[pointer_to(element, pointer.data.storage)]
            )
        ).result

    def _access(self, pointer: SSAValue, *, is_volatile: bool = False) -> dict[str, Attribute]:
        type = cast(PointerType, pointer.type)
        if type.data.storage == "PhysicalStorageBuffer":
            alignment = IntegerAttr(
                cast(IntegerType | AnyFloat, type.data.pointee).bitwidth // 8, i32
            )
            return {"access": ArrayAttr([StringAttr("Aligned"), alignment])}
        return {"access": ArrayAttr([StringAttr("Volatile")])} if is_volatile else {}

    def load(self, pointer: SSAValue, *, is_volatile: bool = False) -> SSAValue:
        type = cast(PointerType, pointer.type)
        properties = self._access(pointer, is_volatile=is_volatile)
        return self.insert(
            memory.LoadOp.create(
                operands=[pointer], result_types=[type.data.pointee], properties=properties
            )
        ).result

    def store(self, pointer: SSAValue, value: Number) -> None:
        self.insert(
            memory.StoreOp.create(
                operands=[pointer, self.value(value)], properties=self._access(pointer)
            )
        )

    def atomic(self, name: str, pointer: SSAValue, *operands: Number) -> SSAValue:
        enums = ArrayAttr(map(StringAttr, ("Device", *["None"] * len(operands))))
        return self.op(f"Atomic{name}", pointer, *map(self.value, operands), enums=enums)

    def decorate(self, value: SSAValue, name: str) -> None:
        assert isinstance(value.owner, Operation)
        value.owner.attributes[name] = UnitAttr()

    @contextmanager
    def inside(self, block: Block) -> Generator[None]:
        outer = self.block
        self.block = block
        yield
        self.block = outer

    def jump(self, target: Block, passed: Sequence[SSAValue] = ()) -> None:
        self.insert(structure.BranchOp.create(operands=passed, successors=[target]))

    def leave(self) -> None:
        self.insert(structure.ReturnOp.create())

    def _fork(self, condition: SSAValue, then: Block, otherwise: Block) -> None:
        self.insert(
            structure.BranchConditionalOp.build(
                operands=[condition, [], []], successors=[then, otherwise]
            )
        )

    def _construct(
        self,
        kind: type[Operation],
        blocks: Sequence[Block],
        results: Sequence[SSAValue],
    ) -> Sequence[SSAValue]:
        with self.inside(blocks[-1]):
            self.insert(structure.MergeOp(*results))
        return self.insert(
            kind.create(result_types=[result.type for result in results], regions=[Region(blocks)])
        ).results

    def branch(
        self,
        condition: SSAValue,
        *sides: Callable[[], Sequence[SSAValue] | None],
        types: Sequence[Attribute] = (),
    ) -> Sequence[SSAValue]:
        """A selection with one side or two. A side gives the results, or leaves the function."""
        header = Block()
        merge = Block(arg_types=types)
        blocks = [Block() for _ in sides]
        with self.inside(header):
            self._fork(condition, *[*blocks, merge][:2])
        for block, side in zip(blocks, sides, strict=True):
            with self.inside(block):
                results = side()
                if not isinstance(block.last_op, structure.ReturnOp):
                    self.jump(merge, results or ())
        return self._construct(structure.SelectionOp, [header, *blocks, merge], merge.args)

    def loop(
        self,
        start: Sequence[SSAValue],
        test: Callable[[Sequence[SSAValue]], tuple[SSAValue, Sequence[SSAValue]]],
        advance: Callable[[Sequence[SSAValue]], Sequence[SSAValue]],
    ) -> Sequence[SSAValue]:
        """As `scf.while`: `test` gives a condition, and values for `advance` or for the results."""
        header = Block(arg_types=[value.type for value in start])
        entry, body, latch, merge = Block(), Block(), Block(), Block()
        with self.inside(entry):
            self.jump(header, start)
        with self.inside(header):
            condition, passed = test(header.args)
            self._fork(condition, body, merge)
        with self.inside(body):
            following = advance(passed)
            self.jump(latch)
        with self.inside(latch):
            self.jump(header, following)
        return self._construct(structure.LoopOp, [entry, header, body, latch, merge], passed)
