"""Turns the memrefs of `executable-configurations` back into dispatch tensors, which we can tile."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import StringAttr, TensorType
from xdsl.ir import Operation, SSAValue

from hal_explore.dialects import dispatch
from hal_explore.dialects.builder import Builder, mixed
from hal_explore.dialects.codegen import LoadFromBufferOp, StoreToBufferOp
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.hal.interface import SubspanOp, WorkgroupIdOp, exports_reaching
from hal_explore.dialects.registry import OPS
from hal_explore.dialects.shapes import element_of, is_memref, shape_of
from hal_explore.dialects.slices import dynamic_of, segmented, static_of
from hal_explore.dialects.upstream import linalg, memref
from hal_explore.dialects.windows import Window, windows_of
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import erase, ops_in, replace
from hal_explore.passes.extents import extents_of
from hal_explore.passes.structured import empty_like, generic


@dataclass(frozen=True)
class RaiseBuffers(KernelPass):
    """A subspan that is only loaded into tensors and stored from them is a dispatch tensor.

    So is one that is copied whole, if the export leaves its workgroup count to the compiler.
    """

    name = "kernel-raise-buffers"
    SWEEPS = False

    def rewrite(self, function: Function, b: Builder) -> None:
        ops = ops_in(function)
        subspans = [op for op in ops if isinstance(op, SubspanOp) and is_memref(op.result.type)]
        if not subspans:
            return
        windows = [windows_of(op.result) for op in subspans]
        if None not in windows and _is_one_copy(function, ops):
            (copy,) = (op for op in ops if isinstance(op, linalg.GenericOp))
            _onto_tensors(b.before(copy), copy)
        for op in subspans:
            _raise(b, op)


def _is_one_copy(function: Function, ops: Sequence[Operation]) -> bool:
    """Whether all that the kernel does is one generic on memrefs, which is for us to distribute."""
    generics = [op for op in ops if isinstance(op, linalg.GenericOp)]
    if len(generics) != 1 or any(isinstance(op, WorkgroupIdOp | memref.AllocOp) for op in ops):
        return False
    return all(map(is_memref, generics[0].operand_types)) and any(
        isinstance(op, dispatch.CountFromSliceOp)
        for export in exports_reaching(generics[0])
        for op in export.count.ops
    )


def _onto_tensors(b: Builder, op: linalg.GenericOp) -> None:
    inputs: list[SSAValue] = []
    for buffer in op.inputs:
        type = TensorType(element_of(buffer.type), shape_of(buffer.type))
        load = LoadFromBufferOp.create(operands=[buffer], result_types=[type])
        inputs.append(b.insert(load).tensor)
    outputs = [empty_like(b, buffer) for buffer in op.outputs]
    results = generic(b, inputs, outputs, op.maps, op.detach_region(0), op.reductions).results
    for result, buffer in zip(results, op.outputs, strict=True):
        b.insert(StoreToBufferOp.create(operands=[result, buffer]))
    erase(op)


def _raise(b: Builder, subspan: SubspanOp) -> None:
    windows = windows_of(subspan.result)
    if not windows or any(isinstance(window.use.operation, linalg.GenericOp) for window in windows):
        return
    wholes = dict.fromkeys(window.whole for window in windows)
    is_written = any(window.writes for window in windows)
    # Each shape needs a subspan of its own, and bufferization takes those to be apart.
    if is_written and len(wholes) > 1:
        return
    for whole in wholes:
        assert isinstance(whole.owner, Operation)
        sizes = mixed(extents_of(b.before(whole.owner), whole))
        b.location = subspan.location
        bound = TensorType(element_of(whole.type), static_of(sizes))
        type = dispatch.ExtTensorType.new(
            [StringAttr("readwrite" if is_written else "readonly"), bound]
        )
        raised = b.insert(subspan.retyped(type, dynamic_of(sizes)))
        for window in windows:
            if window.whole is whole:
                _transfer(b, window, raised)
    _erase_views(subspan)


def _transfer(b: Builder, window: Window, subspan: SubspanOp) -> None:
    op = window.use.operation
    slice = window.slice(subspan.extents)
    stored = [op.operands[0]] if window.writes else []
    transfer = segmented(
        OPS[f"iree_tensor_ext.dispatch.tensor.{'store' if stored else 'load'}"],
        operands=[*stored, subspan.result, subspan.dynamic_dims, *slice.operands],
        properties=slice.properties,
        result_types=op.result_types,
    )
    replace(op, b.before(op).insert(transfer).results)


def _erase_views(op: Operation) -> None:
    for user in dict.fromkeys(use.operation for result in op.results for use in result.uses):
        _erase_views(user)
    erase(op)
