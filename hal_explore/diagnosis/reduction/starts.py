"""The cases that a reduction may start from: a dispatch's kernel, or a whole function."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects import func
from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import ModuleOp, TensorType, i32
from xdsl.ir import Block, Region, SSAValue

from hal_explore.abi.packing import unpack
from hal_explore.abi.tolerance import Values
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import launch_ranges, placed
from hal_explore.diagnosis.reduction.case import Case, is_plain_tensor
from hal_explore.dialects import dispatch
from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal.executable import Function, function_named
from hal_explore.dialects.hal.interface import ConstantLoadOp, SubspanOp
from hal_explore.dialects.host_tensors import is_stablehlo, program_ops
from hal_explore.dialects.ranges import PASS_THROUGH
from hal_explore.dialects.semantics import signed
from hal_explore.dialects.shapes import element_of, shape_of
from hal_explore.dialects.slices import Slice, segmented
from hal_explore.interpreter.commands import Dispatch
from hal_explore.passes.editing import ops_in, replace
from hal_explore.runtime.memory import on_host


def case_of_function(module: ModuleOp, name: str, inputs: Sequence[Values]) -> Case | None:
    """None unless the function has one block, and takes and gives only static tensors."""
    function = function_named(module.body.block, name)
    if function is None or len(function.body.blocks) != 1:
        return None
    types = (*function.function_type.inputs, *function.function_type.outputs)
    if not all(map(is_plain_tensor, types)) or len(inputs) != len(function.body.block.args):
        return None
    if any(map(is_stablehlo, program_ops(module))):
        from hal_explore.reader.stablehlo import to_generic_form

        # The moves go by types, which an opaque op keeps only in its text.
        to_generic_form(module := module.clone())
    return Case(module, name, inputs)


def case_of_kernel(export: ExportFacts, command: Dispatch) -> Case | None:
    """A function that takes what the dispatch read and returns what it wrote, if it is all on tensors."""
    assert export.function is not None
    if len(export.function.body.blocks) != 1:
        return None
    kernel = export.function.clone()
    body = kernel.body.block
    subspans = placed(export.subspans, launch_ranges(command.words))
    copies = [op for op in ops_in(kernel) if isinstance(op, SubspanOp)]
    if len(copies) != len(subspans) or not all(map(_is_loaded_and_stored, copies)):
        return None
    if any(
        subspan.layout or subspan.end is None or not subspan.element_type for subspan in subspans
    ):
        return None
    contents: dict[SSAValue, SSAValue] = {}
    inputs: list[Values] = []
    for op, subspan in zip(copies, subspans, strict=True):
        assert op.shaped is not None
        type, span = subspan.view_type, command.spans[export.layout.flat_index(*subspan.slot)]
        data = on_host(span.buffer.subspan(subspan.offset or 0, type.byte_length).memory)
        tensor = TensorType(element_of(op.shaped), type.shape)
        contents[op.result] = body.insert_arg(tensor, len(inputs))
        inputs.append(np.array(unpack(data, type)))
    results = _as_values(kernel, contents, command.words)
    assert body.last_op is not None
    body.erase_op(body.last_op)
    body.add_op(func.ReturnOp(*results))
    main = func.FuncOp("main", (body.arg_types, [x.type for x in results]), Region(_detached(body)))
    module = ModuleOp([main])
    module.location = export.function.location
    return Case(module, "main", inputs).edited(lambda twin, inputs: None)


def _detached(block: Block) -> Block:
    assert block.parent is not None
    return block.parent.detach_block(block)


def _is_loaded_and_stored(subspan: SubspanOp) -> bool:
    users = (use.operation for use in subspan.result.uses)
    return all(
        isinstance(op, dispatch.LoadOp | dispatch.StoreOp) and op.parent is subspan.parent
        for op in users
    )


def _as_values(
    kernel: Function, contents: dict[SSAValue, SSAValue], words: Sequence[int]
) -> list[SSAValue]:
    """Turn loads and stores into slices of `contents`, and give what the written subspans end with."""
    b, written = Builder(kernel.body.block), dict[SSAValue, None]()
    for op in ops_in(kernel):
        if isinstance(op, ConstantLoadOp):
            word = b.before(op).constant(signed(words[op.ordinal.value.data], 32), i32)
            replace(op, [b.convert(word, op.result.type, unsigned=True)])
        elif isinstance(op, PASS_THROUGH):
            replace(op, op.operands)
        elif isinstance(op, dispatch.LoadOp):
            whole = contents[op.subspan]
            if op.result.type != whole.type or not _is_whole(op.slice, whole):
                operands = [whole, *op.slice.operands]
                part = segmented(
                    stock_tensor.ExtractSliceOp, operands, op.slice.properties, op.result_types
                )
                whole = b.before(op).insert(part).result
            replace(op, [whole])
        elif isinstance(op, dispatch.StoreOp):
            whole, stored = contents[op.subspan], op.value
            if stored.type != whole.type or not _is_whole(op.slice, whole):
                operands = [stored, whole, *op.slice.operands]
                update = segmented(
                    stock_tensor.InsertSliceOp, operands, op.slice.properties, [whole.type]
                )
                stored = b.before(op).insert(update).result
            contents[op.subspan], written[op.subspan] = stored, None
            replace(op)
    return [contents[subspan] for subspan in written]


def _is_whole(slice: Slice, tensor: SSAValue) -> bool:
    shape = shape_of(tensor.type)
    return [*map(list, slice)] == [[0] * len(shape), list(shape), [1] * len(shape)]
