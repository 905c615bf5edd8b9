"""Converts host functions to the `vm` dialect.

Tensors first become buffer views, and affine maps become arithmetic. Then types are converted to
the VM's, and each HAL op becomes a `vm.call` of the runtime function that it imports.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import (
    ArrayAttr,
    FunctionType,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.traits import Pure

from hal_explore.dialects import util, vm
from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.hal import allocator, buffer, buffer_view
from hal_explore.dialects.hal.executable import Function, is_public
from hal_explore.dialects.hal.host_op import BUFFER_VIEW, Argument, ImportOp
from hal_explore.dialects.hal_folding import expand
from hal_explore.dialects.opaque import is_opaque, name_of
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.program_ops import is_program_op
from hal_explore.dialects.registry import OPS
from hal_explore.dialects.shapes import integer_bits, stored_bits
from hal_explore.dialects.slices import integer_array
from hal_explore.dialects.syntax import INDEX
from hal_explore.errors import Error
from hal_explore.passes.base import host_functions_in
from hal_explore.passes.editing import erase, ops_in, replace, retype, sweep
from hal_explore.passes.hal.convert_tensors import ConvertTensors
from hal_explore.passes.scalar.lower_affine import LowerAffine

_ONLY_TODAY = (
    util.FuncOp,
    buffer_view.ElementTypeOp,
    buffer_view.EncodingTypeOp,
    allocator.FlagsOp,
)
_NO_SIGNED_WRAP = arith.IntegerOverflowAttr([arith.IntegerOverflowFlag.NSW])
_WORD_BYTES = 4


@dataclass(frozen=True)
class ToVm(ModulePass):
    """Host functions are in a `vm.module`, and each of their HAL ops is a call to an import.

    Integer constants become the VM's own. Other arithmetic and control flow keep their ops.
    """

    name = "hal-to-vm"

    index_bits: int | None = None
    """By default 64, or 32 as in 2021 if the module has none of today's spellings."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.index_bits not in (None, 32, 64):
            raise Error(f"index_bits is 32 or 64, not {self.index_bits}")
        if not (functions := host_functions_in(op)):
            return
        is_today = any(_is_todays(inner) for function in functions for inner in function.walk())
        converter = _Converter(IntegerType(self.index_bits or (64 if is_today else 32)))
        ConvertTensors().apply(ctx, op)
        LowerAffine().apply(ctx, op)
        converted = [made for function in functions for made in converter.convert(function)]
        name = op.sym_name or StringAttr("module")
        body = Region(Block([*converter.imports.values(), *converted]))
        op.body.block.add_op(
            vm.ModuleOp.create(properties={"sym_name": name}, regions=[body], location=op.location)
        )


def _is_todays(op: Operation) -> bool:
    has_range = isinstance(op, buffer_view.CreateOp) and op.range
    return isinstance(op, _ONLY_TODAY) or bool(
        has_range or (isinstance(op, allocator.MakesBuffer) and op.affinity)
    )


class _Converter:
    def __init__(self, index: IntegerType) -> None:
        self.index = index
        self.imports: dict[str, vm.ImportOp] = {}

    def type(self, type: Attribute) -> Attribute:
        if isinstance(type, util.BufferType | util.ByteBufferType):
            return vm.BufferType()
        if type.name.startswith("hal."):
            return vm.RefType(type)
        return self.index if type == INDEX else type

    def convert(self, function: Function) -> list[Operation]:
        if function.body.blocks:
            b = Builder(function.body.blocks[0])
            for op in ops_in(function):
                if is_opaque(op) or is_program_op(op):
                    raise error_at(op, f"hal-to-vm cannot convert '{name_of(op)}'")
                if (results := expand(b.before(op), op)) is not None:
                    replace(op, b.results_for(op, results))
            for op in ops_in(function):
                self._call_runtime(b.before(op), op)
            sweep(function)
            indexed = {op for op in ops_in(function) if INDEX in op.result_types}
            retype(function, self.type)
            for op in ops_in(function):
                self._respell(Builder(function.body.blocks[0]).before(op), op, op in indexed)
        properties = {
            "sym_name": function.sym_name,
            "sym_visibility": StringAttr("private"),
            "function_type": function.function_type,
        }
        twin = vm.FuncOp.create(
            properties=properties,
            attributes=function.attributes,
            regions=[function.detach_region(0)],
            location=function.location,
        )
        export = vm.ExportOp.create(
            properties={"function": SymbolRefAttr(function.sym_name)}, location=function.location
        )
        erase(function)
        return [twin, export] if is_public(function) else [twin]

    def _call_runtime(self, b: Builder, op: Operation) -> None:
        if isinstance(op, buffer.LoadOp):
            replace(op, [self._load(b, op)])
        elif isinstance(op, buffer.StoreOp):
            self._store(b, op)
            erase(op)
        elif isinstance(op, allocator.ImportBytesOp):
            replace(
                op,
                [b.value(1, i1), *self._call(b, op, op.name, op.arguments(), op.result_types[1:])],
            )
        elif op.name == "hal.buffer_view.rank" and isinstance(op, ImportOp):
            replace(op, [b.convert(self._call(b, op, op.name, op.arguments(), [i32])[0], INDEX)])
        elif isinstance(op, ImportOp):
            replace(op, self._call(b, op, op.import_name, op.arguments(), op.result_types))

    def _call(
        self,
        b: Builder,
        op: Operation,
        name: str,
        arguments: Mapping[str, Argument],
        results: Sequence[Attribute],
    ) -> Sequence[SSAValue]:
        values: list[SSAValue] = []
        counts: list[int] = []
        types: list[Attribute] = []
        for key, argument in arguments.items():
            if isinstance(argument, str):
                argument = b.op(
                    vm.RodataOp.name, type=vm.BufferType(), value=StringAttr(argument)
                ).value
            elif isinstance(argument, int) or (key == "index" and isinstance(argument, SSAValue)):
                type = i64 if key == "queue_affinity" else i32
                argument = b.convert(b.value(argument, type), type).value
            if isinstance(argument, SSAValue):
                values.append(argument)
                counts.append(vm.SINGLE)
                types.append(self.type(argument.type))
            else:
                values += argument
                counts.append(len(argument))
                types.append(self.type(INDEX if key == "shape" else BUFFER_VIEW))
        attributes = {"nosideeffects": UnitAttr()} if op.has_trait(Pure) else {}
        declared = vm.ImportOp.create(
            properties={
                "sym_name": StringAttr(name),
                "sym_visibility": StringAttr("private"),
                "type": FunctionType.from_lists(types, [*map(self.type, results)]),
                "parameters": ArrayAttr(map(StringAttr, arguments)),
                "variadic": integer_array(int(count != vm.SINGLE) for count in counts),
            },
            attributes=attributes,
            location=op.location,
        )
        if self.imports.setdefault(name, declared).properties != declared.properties:
            raise error_at(
                op,
                f"the module has {op.name} in two spellings, whose imports differ",
                "use one of them",
            )
        kind = OPS["vm.call" if set(counts) <= {vm.SINGLE} else "vm.call.variadic"]
        properties = {
            "callee": SymbolRefAttr(name),
            "counts": integer_array(counts),
            "types": ArrayAttr(types),
        }
        call = b.insert(kind.create(operands=values, properties=properties, result_types=results))
        for result in call.results:
            result.name_hint = "ref" if result.type.name.startswith("hal.") else None
        return call.results

    def _words(
        self, op: buffer.LoadOp | buffer.StoreOp, type: Attribute
    ) -> tuple[IntegerType, list[tuple[int, int]]]:
        """An integer as wide as `type`, and the offset and length of each word that the runtime moves."""
        if (
            not (bits := stored_bits(type))
            or bits not in (8, 16, 32, 64)
            or not (type == INDEX or hasattr(type, "bitwidth"))
        ):
            raise error_at(op, f"the runtime cannot move a {type}")
        return IntegerType(bits), [
            (start, min(bits // 8, _WORD_BYTES)) for start in range(0, bits // 8, _WORD_BYTES)
        ]

    def _load(self, b: Builder, op: buffer.LoadOp) -> Term:
        whole, words = self._words(op, type := op.result.type)
        bits: Extent = 0
        for start, length in words:
            arguments = {
                "source_buffer": op.buffer,
                "source_offset": b.value(b.term(op.offset) + start),
                "length": length,
            }
            bits |= (
                b.convert(self._call(b, op, op.name, arguments, [i32])[0], whole, unsigned=True)
                << 8 * start
            )
        return b.convert(bits, type) if integer_bits(type) else b.cast("bitcast", bits, type)

    def _store(self, b: Builder, op: buffer.StoreOp) -> None:
        whole, words = self._words(op, op.value.type)
        bits = (
            b.convert(op.value, whole)
            if integer_bits(op.value.type)
            else b.cast("bitcast", op.value, whole)
        )
        for start, length in words:
            word = b.convert(bits >> 8 * start, i32).value
            offset = b.value(b.term(op.offset) + start)
            self._call(
                b,
                op,
                op.name,
                {
                    "value": word,
                    "target_buffer": op.buffer,
                    "target_offset": offset,
                    "length": length,
                },
                [],
            )

    def _respell(self, b: Builder, op: Operation, was_index: bool) -> None:
        """Rewrite an op that is invalid with the new types, or that has a `vm` equivalent."""
        match op:
            case arith.ConstantOp(value=IntegerAttr() as literal) if op.result.type in (i32, i64):
                replace(op, [self._constant(b, op, literal.value.data)])
            case func.ReturnOp() | util.ReturnOp():
                b.insert(vm.ReturnOp(*op.operands))
                erase(op)
            case func.CallOp():
                counts = integer_array([vm.SINGLE] * len(op.operands))
                properties = {
                    "callee": op.callee,
                    "counts": counts,
                    "types": ArrayAttr(op.operand_types),
                }
                replace(
                    op,
                    b.insert(
                        OPS["vm.call"].create(
                            operands=op.operands,
                            properties=properties,
                            result_types=op.result_types,
                        )
                    ).results,
                )
            case util.BytesOp() if not isinstance(op, vm.RodataOp):
                replace(op, [b.op(vm.RodataOp.name, type=vm.BufferType(), **op.properties)])
            case _ if op.name.startswith("arith.index_cast"):
                replace(op, [b.convert(op.operands[0], op.results[0].type, op.name.endswith("ui"))])
            case arith.SignlessIntegerBinaryOperationWithOverflow() if (
                was_index and self.index != i64
            ):
                # A size that needs more than 32 bits is then an error.
                op.overflow_flags = _NO_SIGNED_WRAP
            case _:
                pass

    def _constant(self, b: Builder, op: arith.ConstantOp, number: int) -> SSAValue:
        type = cast(IntegerType, op.result.type)
        if not -(1 << type.bitwidth - 1) <= number < 1 << type.bitwidth - 1:
            raise error_at(
                op,
                f"{number} does not fit in a {type.bitwidth}-bit index",
                "use hal-to-vm{index_bits=64}",
            )
        properties: dict[str, Attribute] = {"number": IntegerAttr(number, type)}
        if self.index == i32:
            properties["typed"] = UnitAttr()
        constant = OPS[f"vm.const.{type}{'' if number else '.zero'}"].create(
            properties=properties, result_types=[type]
        )
        result = b.insert(constant).results[0]
        result.name_hint = f"c{number}" if number else "zero"
        return result
