"""The arguments of a microkernel, whether it is still an op or has become a `func.call`."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Attribute, Operation, SSAValue

from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.microkernel import SIGNATURES, MicrokernelOp
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import element_of, integer_bits, is_memref, is_tensor
from hal_explore.dialects.syntax import INDEX
from hal_explore.dialects.upstream import linalg, memref
from hal_explore.errors import Error
from hal_explore.passes.bounds import check_same_shape
from hal_explore.passes.extents import extents_of, rank_of, row_major_strides
from hal_explore.passes.structured import reinterpreted


@dataclass(frozen=True)
class Pointer:
    """Where an argument's elements are. A tensor has no offset or strides yet."""

    base: SSAValue
    offset: Extent = 0
    strides: Sequence[Extent] = ()
    """Those of the first dimensions. The other dimensions are dense."""

    @property
    def element(self) -> Attribute:
        return element_of(self.base.type)


class Call:
    """A microkernel's pointers, and its other arguments in order."""

    def __init__(self, b: Builder, op: Operation, name: str) -> None:
        self.b = b
        self.name = name
        self._op = op
        inputs, outputs, strides, numbers = SIGNATURES[name]
        if isinstance(op, MicrokernelOp):
            if any(axes != list(range(strides)) for axes in op.strided_axes):
                raise self.refusal("these strided_dims")
            self.pointers = [self._pointer_to(value, strides) for value in op.shaped]
            rest = [value for value in op.operands if value not in op.shaped]
        else:
            self.pointers: list[Pointer] = []
            rest = list(op.operands)
            while len(rest) > strides + 1 and is_memref(rest[0].type):
                offset, *steps = b.extents(rest[1 : strides + 2])
                self.pointers.append(Pointer(rest[0], offset, steps))
                del rest[: strides + 2]
        is_complete = (len(self.pointers), len(rest)) == (inputs + outputs, numbers)
        if not is_complete or not all(integer_bits(value.type) for value in rest):
            raise self.refusal("these arguments")
        self.numbers = [b.term(value) for value in rest]

    def refusal(self, cause: str) -> Error:
        return cannot_run(self._op, f"of {self.name} with {cause}")

    def _pointer_to(self, value: SSAValue, strides: int) -> Pointer:
        if is_tensor(value.type):
            return Pointer(value)
        metadata = self.b.insert(memref.MetadataOp.of(value))
        steps = self.b.extents(metadata.strides[:strides])
        return Pointer(metadata.base, self.b.term(metadata.offset), steps)

    def size(self, number: Term) -> Extent:
        known = self.b.range(number).exact
        return self.b.convert(number, INDEX) if known is None else known

    def flags(self, known: int) -> int:
        """The last argument, which may have only the `known` bits."""
        flags = self.b.range(self.numbers[-1]).exact
        if flags is None:
            raise self.refusal("flags that are not constant")
        if flags & ~known:
            raise self.refusal(f"the flags {flags:#x}")
        return flags

    def array(self, pointer: Pointer, sizes: Sequence[Extent]) -> SSAValue:
        """The tensor or memref that the function sees behind a pointer."""
        b = self.b
        if is_memref(pointer.base.type):
            strides = [*pointer.strides, *row_major_strides(sizes)[len(pointer.strides) :]]
            return reinterpreted(b, pointer.base, pointer.offset, sizes, strides)
        if rank_of(pointer.base) != len(sizes):
            raise self.refusal(f"a {pointer.base.type}")
        check_same_shape(b, extents_of(b, pointer.base), sizes)
        return pointer.base


def output_of(op: linalg.GenericOp) -> SSAValue:
    """The tensor or memref that holds what a generic has computed."""
    return (op.results or op.outputs)[0]
