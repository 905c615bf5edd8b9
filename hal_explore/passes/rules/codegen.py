"""Rules for `iree_codegen`'s loads and stores of tensors.

`kernel-raise-buffers` replaces most of the loads and stores. Those that remain are copies.
"""

from hal_explore.dialects.builder import Builder, Extent
from hal_explore.dialects.codegen import LoadFromBufferOp, StoreToBufferOp
from hal_explore.dialects.launch_config import CountHintOp
from hal_explore.passes.bounds import GUARDS, check_same_shape
from hal_explore.passes.buffers import BUFFERIZATIONS, Buffers
from hal_explore.passes.editing import replace
from hal_explore.passes.extents import SHAPES, extents_of
from hal_explore.passes.structured import copy


@SHAPES.register(LoadFromBufferOp)
def _loaded_shape(b: Builder, op: LoadFromBufferOp) -> list[Extent]:
    return extents_of(b, op.buffer)


@GUARDS.register(LoadFromBufferOp, StoreToBufferOp)
def _guard_transfer(b: Builder, op: LoadFromBufferOp | StoreToBufferOp) -> None:
    check_same_shape(b, extents_of(b, op.tensor), extents_of(b, op.buffer))


@BUFFERIZATIONS.register(LoadFromBufferOp)
def _bufferize_load(buffers: Buffers, op: LoadFromBufferOp) -> bool:
    buffers.memrefs[op.tensor] = buffers.alloc_like(op.tensor)
    copy(buffers.b, op.buffer, buffers.memrefs[op.tensor])
    buffers.replaced.append(op)
    return True


@BUFFERIZATIONS.register(StoreToBufferOp)
def _bufferize_store(buffers: Buffers, op: StoreToBufferOp) -> bool:
    copy(buffers.b, buffers.memrefs[op.tensor], op.buffer)
    buffers.replaced.append(op)
    return True


@GUARDS.register(CountHintOp)
def _drop_count_hint(b: Builder, op: CountHintOp) -> None:
    """The launch has taken its count from the kernel as it was written."""
    replace(op, [])
