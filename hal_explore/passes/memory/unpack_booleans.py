"""Lowers subspans that hold one `i1` in each bit, lowest first, to subspans of bytes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.dialects import tensor
from xdsl.dialects.builtin import TensorType, i1, i8
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation

from hal_explore.abi.encoding import bytes_for, linear_index
from hal_explore.dialects import dispatch
from hal_explore.dialects.builder import Builder, Extent, Term, mixed
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.registry import OPS
from hal_explore.dialects.shapes import element_of, shape_of, stored_bits
from hal_explore.dialects.slices import Slice, dynamic_of, static_of
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import erase, ops_in, replace, retype
from hal_explore.passes.extents import load, rank_of, slice_of, unravelled
from hal_explore.passes.structured import empty, tabulate


@dataclass(frozen=True)
class UnpackBooleans(KernelPass):
    """A subspan of packed i1 is one of bytes, and the tensors that come from it have no encoding."""

    name = "kernel-unpack-booleans"
    SWEEPS = False

    def rewrite(self, function: Function, b: Builder) -> None:
        ops = ops_in(function)
        packed = [
            op for op in ops if isinstance(op, SubspanOp) and op.shaped and _is_packed(op.shaped)
        ]
        for op in packed:
            _as_bytes(b, op)
        if packed:
            retype(
                function, lambda type: TensorType(i1, shape_of(type)) if _is_packed(type) else type
            )


def _is_packed(type: Attribute) -> bool:
    return element_of(type) == i1 and stored_bits(type) == 1


def _as_bytes(b: Builder, subspan: SubspanOp) -> None:
    """Retype a packed subspan as bytes, and unpack or pack at each of its loads and stores.

    A store of a slice loads the whole first, since the slice may share bytes with the rest.
    """
    old = subspan.result.type
    if not isinstance(old, dispatch.DispatchTensorType):
        raise cannot_run(subspan, "of packed i1 that is not a dispatch tensor")
    extents = b.before(subspan).extents(subspan.extents)
    size = bytes_for(math.prod(extents), 1)
    every = Slice([0], mixed([size]), [1])
    byte_tensor = TensorType(i8, static_of(every.sizes))
    dims = dynamic_of(every.sizes)
    data = b.insert(subspan.retyped(old.new([old.access, byte_tensor]), dims)).result

    def transfer(name: str, *stored: SSAValue) -> Operation:
        kind = cast("type[IRDLOperation]", OPS[f"{old.name}.{name}"])
        operands = [*stored, data, dims, *every.operands]
        results = [] if stored else [byte_tensor]
        return b.insert(
            kind.build(operands=operands, properties=every.properties, result_types=results)
        )

    for op in [use.operation for use in subspan.result.uses]:
        if not isinstance(op, dispatch.LoadOp | dispatch.StoreOp):
            raise cannot_run(op, "on a packed tensor of i1")
        slice, _, part = slice_of(op)
        offsets, sizes, strides = map(b.before(op).extents, slice)
        is_whole = (
            sizes == extents
            and rank_of(part) == len(sizes)
            and not any(offsets)
            and set(strides) <= {1}
        )
        if isinstance(op, dispatch.LoadOp) or not is_whole:
            bits = _unpacked(b, transfer("load").results[0], extents)
            if not is_whole:
                kind = tensor.ExtractSliceOp if op.results else tensor.InsertSliceOp
                tensors = [bits] if op.results else [part, bits]
                operands = [*tensors, *slice.operands]
                types = [(part if op.results else bits).type]
                bits = b.insert(
                    kind.build(operands=operands, properties=slice.properties, result_types=types)
                ).result
        else:
            bits = part
        if not op.results:
            transfer("store", _packed(b, bits, extents, size))
        replace(op, [bits] if op.results else [])
    erase(subspan)


def _unpacked(b: Builder, data: SSAValue, extents: Sequence[Extent]) -> SSAValue:
    def element(at: list[Term]) -> Term:
        position = b.term(linear_index(at, extents))
        return b.convert(load(b, data, [position // 8]) >> b.convert(position % 8, i8), i1)

    return tabulate(b, empty(b, extents, i1), element).results[0]


def _packed(b: Builder, bits: SSAValue, extents: Sequence[Extent], size: Extent) -> SSAValue:
    count = math.prod(extents)

    def element(at: list[Term]) -> Term:
        byte = b.term(0, i8)
        for bit in range(8):
            value = load(b, bits, unravelled(b, b.minimum(at[0] * 8 + bit, count - 1), extents))
            inside = b.compare("ult", at[0] * 8 + bit, count)
            byte |= b.select(inside, b.convert(value, i8, unsigned=True) << bit, 0)
        return byte

    return tabulate(b, empty(b, [size], i8), element).results[0]
