"""Accesses through an `amdgpu.fat_raw_buffer_cast`, whose bounds the hardware checks.

It compares only the address with the buffer's size. So an access may run on into the next row, and
past the end a load gives zeros and a store does nothing. IREE drops masks that this makes needless.
"""

import math
from functools import reduce
from typing import cast

from xdsl.dialects.builtin import MemRefType, StridedLayoutAttr, VectorType, i1
from xdsl.dialects.memref import ReinterpretCastOp
from xdsl.ir import Attribute, Operation, SSAValue

from hal_explore.dialects.builder import Builder, Extent
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.registry import OPS
from hal_explore.dialects.shapes import element_of, is_memref, shape_of, stored_bits
from hal_explore.dialects.slices import Slice
from hal_explore.dialects.syntax import INDEX
from hal_explore.dialects.upstream import memref, vector
from hal_explore.dialects.upstream import vector_memory as masked
from hal_explore.dialects.upstream.amdgpu import BufferCastOp
from hal_explore.passes.editing import replace
from hal_explore.passes.extents import extents_of
from hal_explore.passes.structured import address_of, reinterpreted
from hal_explore.passes.vector_ops import flattened, reshaped, typed_as


def users_of(buffer: BufferCastOp) -> list[Operation]:
    """The ops that use the buffer or a view of it, if its bounds are checked."""
    if buffer.checks_bounds is not None and not buffer.checks_bounds.value.data:
        return []
    views, users = [buffer.results[0]], list[Operation]()
    for view in views:
        for user in (use.operation for use in view.uses):
            if user.results and is_memref(user.results[0].type):
                views.append(user.results[0])
            else:
                users.append(user)
    return users


class _Access:
    """A load or store of neighbouring elements."""

    def __init__(self, op: Operation) -> None:
        self.mask: SSAValue | None = None
        self.fallback: SSAValue | None = None
        match op:
            case memref.LoadOp() | memref.StoreOp():
                self.memory, self.indices, self.value = op.memref, op.indices, op.value
            case vector.TransferReadOp() | vector.TransferWriteOp():
                self.memory, self.indices, self.value = op.base, op.indices, op.vector
                self.mask = op.mask
                self.fallback = op.padding if isinstance(op, vector.TransferReadOp) else None
            case _:
                assert isinstance(op, masked.MaskedAccessOp)
                self.memory, self.indices, self.value = op.base, op.indices, op.vector
                self.mask, self.fallback = op.mask, op.vector
        self.size = math.prod(shape_of(self.value.type))


def _access_of(op: Operation) -> _Access | None:
    """None unless the op moves one run of whole bytes, with no bounds of its own."""
    if isinstance(op, vector.TransferReadOp | vector.TransferWriteOp):
        promised = sum(bool(flag.value.data) for flag in op.in_bounds or ())
        if op.permutation_map is not None or promised != len(shape_of(op.vector.type)):
            return None
    elif not isinstance(
        op, memref.LoadOp | memref.StoreOp | masked.MaskedLoadOp | masked.MaskedStoreOp
    ):
        return None
    access = _Access(op)
    type = access.memory.type
    is_run = access.size == 1 or (
        _has_dense_rows(access.memory) and access.size == shape_of(access.value.type)[-1]
    )
    is_plain = element_of(type) == element_of(access.value.type) and (stored_bits(type) or 0) >= 8
    return access if is_run and is_plain else None


def _has_dense_rows(memory: SSAValue) -> bool:
    if isinstance(memory.owner, ReinterpretCastOp):
        return list(Slice.of(memory.owner).strides[-1:]) == [1]
    layout = cast("MemRefType[Attribute]", memory.type).layout
    return not isinstance(layout, StridedLayoutAttr) or layout.get_strides()[-1:] == (1,)


def _is_surely_inside(b: Builder, access: _Access) -> bool:
    view = access.memory.owner
    while isinstance(view, Operation) and not isinstance(view, BufferCastOp):
        if isinstance(view, ReinterpretCastOp):  # Its sizes say nothing of the buffer's.
            return False
        view = view.operands[0].owner
    ends = [b.range(index) for index in b.extents(access.indices)]
    sizes = [*[1] * len(ends), access.size][1:]
    limits = [b.range(extent).low for extent in extents_of(b, access.memory)]
    return all(
        index.low >= 0 and index.high + size <= limit
        for index, size, limit in zip(ends, sizes, limits, strict=True)
    )


def _valid_elements(b: Builder, buffer: BufferCastOp) -> Extent:
    if buffer.valid_bytes is not None:
        valid = b.convert(buffer.valid_bytes, INDEX, unsigned=True)
        return b.integer("divui", valid, (stored_bits(buffer.source.type) or 8) // 8)
    strides = b.extents(b.insert(memref.MetadataOp.of(buffer.source)).strides)
    spans = (
        size * stride for size, stride in zip(extents_of(b, buffer.source), strides, strict=True)
    )
    return reduce(b.maximum, spans, 0 if strides else 1)


def bound_access(b: Builder, op: Operation, buffer: BufferCastOp) -> bool:
    """Replace an access that may be out of bounds with a masked one, and say if it did so.

    Other accesses keep the bounds of their memref, which `validBytes` would not.
    """
    access = _access_of(op)
    if buffer.valid_bytes is None:
        if access is None or _is_surely_inside(b, access):
            return False
    elif access is None:
        if isinstance(op, memref.DimOp | memref.AssumeAlignmentOp):
            return False
        raise cannot_run(op, "in this form on a buffer with validBytes")
    limit = _valid_elements(b, buffer)
    base, position = address_of(b, access.memory, access.indices)
    first = b.integer("minui", position, limit)
    flat = reinterpreted(b, base, 0, [limit], [1])
    element, shape = element_of(access.memory.type), [access.size]
    inside = b.op("vector.create_mask", limit - first, type=VectorType(i1, shape))
    if not op.results:
        if access.mask is not None:
            inside = inside & flattened(b, b.term(access.mask))
        operands = [flat, b.value(first), inside.value, flattened(b, b.term(access.value)).value]
        b.insert(OPS["vector.maskedstore"].create(operands=operands))
        replace(op)
        return True
    type = VectorType(element, shape)
    wanted = None if access.mask is None else flattened(b, b.term(access.mask))
    operands = [
        flat,
        b.value(first),
        (inside if wanted is None else inside & wanted).value,
        b.value(0, type),
    ]
    loaded = b.term(
        b.insert(OPS["vector.maskedload"].create(operands=operands, result_types=[type])).results[0]
    )
    if wanted is not None and access.fallback is not None:
        loaded = b.select(wanted, loaded, reshaped(b, b.term(access.fallback), shape))
    replace(op, [typed_as(b, loaded, op.results[0].type)])
    return True
