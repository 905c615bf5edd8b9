"""Our own `kernel` dialect: the ops that lowering needs and no upstream dialect has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from xdsl.dialects.builtin import (
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    StringAttr,
    VectorType,
    i1,
    i32,
    i64,
)
from xdsl.dialects.utils import DynamicIndexList
from xdsl.ir import Attribute, BlockArgument, Dialect
from xdsl.irdl import (
    AnyAttr,
    AttrSizedOperandSegments,
    IRDLOperation,
    VarConstraint,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, NoTerminator, Pure

from hal_explore.abi.entry_point import FAULT_VALUES
from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.origin import Position, error_at, place_at
from hal_explore.dialects.shapes import element_of, is_memref, shape_of
from hal_explore.dialects.slices import Mixed, integers_in, merge
from hal_explore.errors import Error, KernelFault

SCHEDULED = "kernel.scheduled"
"""Marks a function that is one loop over tiles, which its workgroups take turns at."""
PHASES = "kernel.phases"
"""On such a function, how many rows of workgroups must run, each after the one before. It also
marks the branch of each."""
UNFUSED = "kernel.unfused"
"""Asks that a function's generics run as phases, and not in fused tiles."""
SPREAD = "kernel.spread"
"""Marks a generic whose vectors the workgroups of a row take turns at. On a parallel loop, it says
how many iterations a workgroup takes in each turn."""
INDEPENDENT = "kernel.independent"
"""Marks an `scf.for` from 0 by 1 whose iterations may run at the same time."""
STREAMED = "kernel.streamed"
"""Marks the generics of a step that may be repeated on blocks of a reduction. It holds a number
that they share, and then the generic's own loop that is cut, if it has that loop."""
BOUNDS = "kernel.bounds"
"""Marks a check that keeps the next access inside its tensor or memref."""
ELEMENT = "kernel.element"
"""On a check of bounds: it guards only the next load or store."""
QUIET = "kernel.quiet"
"""Marks a check that ends only its own workgroup, and reports no error."""
WATCHED = "kernel.watched"
"""Marks an allocation that the source had, in which a checked run looks for reads before writes."""


@dataclass(frozen=True)
class Check:
    """The error for a failed `kernel.check`. Each `{}` takes a value."""

    message: str
    position: Position | None

    def error(self, values: Sequence[int]) -> Error:
        message = self.message
        for value in values:
            message = message.replace("{}", str(value), 1)
        return KernelFault(message, place_at(self.position))


SUBSPAN_OUTSIDE = "the subspan needs {} bytes at offset {}, but its binding has {}"


@op_definition
class CheckOp(IRDLOperation):
    """Ends the dispatch with an error unless the condition holds. Each `{}` takes a value."""

    name = "kernel.check"
    condition = operand_def(i1)
    values = var_operand_def(IntegerType | IndexType)
    message = prop_def(StringAttr)
    assembly_format = "$condition `,` $message (`(` $values^ `:` type($values) `)`)? attr-dict"

    def verify_(self) -> None:
        if len(self.values) > FAULT_VALUES:
            raise error_at(self, f"a check reports at most {FAULT_VALUES} values")


@op_definition
class ReportOp(IRDLOperation):
    """In a checked run, notes a finding unless the condition holds.

    The values are a byte offset and length, then one for each `{}` in the message.
    """

    name = "kernel.report"

    condition = operand_def(i1)
    values = var_operand_def(IntegerType | IndexType)
    kind = prop_def(StringAttr)
    message = prop_def(StringAttr)
    binding = opt_prop_def(IntegerAttr[IndexType])
    assembly_format = (
        "$condition `,` $kind `,` $message (`binding` $binding^)? "
        "`(` $values `:` type($values) `)` attr-dict"
    )


@op_definition
class PairDotOp(IRDLOperation):
    """Reads each i32 as two signed i16s, and gives `lhs.low * rhs.low + lhs.high * rhs.high`."""

    name = "kernel.pair_dot"

    T: ClassVar = VarConstraint("T", AnyAttr())
    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = "$lhs `,` $rhs attr-dict `:` type($result)"

    def verify_(self) -> None:
        if element_of(self.result.type) != i32:
            raise error_at(self, f"{self.name} works on i32")


@op_definition
class PickOp(IRDLOperation):
    """Makes a scalar or vector of its operands' elements, which are numbered in row-major order."""

    name = "kernel.pick"
    sources = var_operand_def()
    picks = prop_def(DenseArrayBase.constr(i64))
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$sources $picks attr-dict `:` type($sources) `to` type($result)"

    def verify_(self) -> None:
        picks, types = integers_in(self.picks), self.operand_types
        count = sum(math.prod(shape_of(type)) for type in types)
        if len(picks) != math.prod(shape_of(self.result.type)) or not all(
            0 <= pick < count for pick in picks
        ):
            raise error_at(self, f"each element of the result must have a pick below {count}")
        if set(map(element_of, types)) != {element_of(self.result.type)}:
            raise error_at(self, "the operands must have the result's element type")


_ACCESS = (
    "$memref `[` $indices `]` `steps` custom<DynamicIndexList>($steps, $static_steps) "
    "`valid` custom<DynamicIndexList>($valid, $static_valid) attr-dict `:` type($memref) `,`"
)


class TileAccess(IRDLOperation):
    """Moves a vector whose elements are evenly spaced in a memref.

    `steps` has, for each dimension of the vector in turn, how far each index moves with it; zeros
    make a broadcast. Only the first `valid` elements along each dimension, at least one, touch
    memory. A load's other elements are arbitrary.
    """

    static_steps = prop_def(DenseArrayBase.constr(i64))
    static_valid = prop_def(DenseArrayBase.constr(i64))
    memref = operand_def(MemRefType[Attribute])
    indices = var_operand_def(IndexType)
    steps = var_operand_def(IndexType)
    valid = var_operand_def(IndexType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    custom_directives = (DynamicIndexList,)

    @property
    def mixed_steps(self) -> list[Sequence[Mixed]]:
        flat, rank = merge(integers_in(self.static_steps), self.steps), len(self.indices)
        return [flat[axis * rank : (axis + 1) * rank] for axis in range(len(self.static_valid))]

    @property
    def mixed_valid(self) -> list[Mixed]:
        return merge(integers_in(self.static_valid), self.valid)


@op_definition
class LoadOp(TileAccess):
    name = "kernel.load"
    result = result_def(VectorType[Attribute])
    traits = traits_def(MemoryReadEffect())
    assembly_format = f"{_ACCESS} type($result)"


@op_definition
class StoreOp(TileAccess):
    name = "kernel.store"
    value = operand_def(VectorType[Attribute])
    traits = traits_def(MemoryWriteEffect())
    assembly_format = f"$value `,` {_ACCESS} type($value)"


@op_definition
class UpdateOp(IRDLOperation):
    """Changes its outputs by running its body for each index below `extents`, in any order.

    The body takes the indices, and then a memref for each output. If the outputs are tensors, those
    memrefs start as copies of them and end as the results.
    """

    name = "kernel.update"
    extents = var_operand_def(IndexType)
    outputs = var_operand_def()
    tensors = var_result_def()
    body = region_def("single_block")
    traits = traits_def(NoTerminator())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "`[` $extents `]` `outs` `(` $outputs `:` type($outputs) `)` attr-dict-with-keyword "
        "$body (`->` type($tensors)^)?"
    )

    @property
    def counters(self) -> Sequence[BlockArgument]:
        return self.body.block.args[: len(self.extents)]

    def verify_(self) -> None:
        types = self.outputs.types
        memrefs = [MemRefType(element_of(type), shape_of(type)) for type in types]
        if list(self.body.block.arg_types) != [*self.extents.types, *memrefs]:
            raise error_at(self, "the body must take each index, and then a memref for each output")
        if list(self.result_types) != list(types) and not all(map(is_memref, types)):
            raise error_at(self, "the results must have the types of the outputs")


Kernel = Dialect("kernel", [UpdateOp, CheckOp, ReportOp, PairDotOp, PickOp, LoadOp, StoreOp])
