"""Undoes `hal-to-vmvx` and `vmvx-use-scratch`, so that their results can be guarded and run."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import memref as stock_memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, FunctionType, UnrealizedConversionCastOp, i32
from xdsl.ir import Attribute, Block, Operation, SSAValue

from hal_explore.abi.encoding import bytes_for
from hal_explore.abi.entry_point import ARGUMENTS
from hal_explore.dialects import threads, util
from hal_explore.dialects.builder import Builder, Extent
from hal_explore.dialects.hal.attributes import LayoutAttr
from hal_explore.dialects.hal.executable import ExportOp, Function, exports_in, is_entry_point
from hal_explore.dialects.hal.interface import ConstantLoadOp, SubspanOp
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import element_of, shape_of, stored_bits
from hal_explore.dialects.slices import Mixed, Slice, merge
from hal_explore.dialects.syntax import index_attr
from hal_explore.dialects.upstream import memref
from hal_explore.passes.editing import erase, ops_in, replace
from hal_explore.passes.extents import row_major_strides
from hal_explore.passes.structured import alloc


class _Scratch(NamedTuple):
    """Bytes of the local memory, which are in use to the end of a block."""

    block: Block
    start: Extent
    end: Extent


def restore_interfaces(root: Operation) -> None:
    """Each entry point uses the interface again, with checks on the byte ranges that it had."""
    for export in exports_in(root):
        if (function := export.function) and function.body.blocks and is_entry_point(function):
            _restore(export, function)


def _restore(export: ExportOp, function: Function) -> None:
    entry, ops = function.body.blocks[0], ops_in(function)
    b, arguments = Builder(entry), dict(zip(ARGUMENTS, entry.args, strict=True))
    for name, argument in arguments.items():
        if name.startswith("workgroup_") and argument.first_use:
            _, quantity, axis = name.split("_")
            read = f"hal.interface.workgroup.{quantity}"
            value = b.before(ops[0]).op(read, dimension=index_attr("xyz".index(axis)))
            argument.replace_all_uses_with(value.value)
    has_threads = any(isinstance(op, threads.ThreadsOp) for op in ops)
    taken: list[_Scratch] = []
    for op in ops:
        first = op.operands[0] if op.operands else None
        if isinstance(op, memref.LoadOp) and first is arguments["constants"]:
            ordinal = index_attr(_number(b, op, op.indices[0], export.layout.layout.constants))
            word = b.before(op).op(
                ConstantLoadOp.name, type=i32, layout=export.layout, ordinal=ordinal
            )
            replace(op, [word])
        elif isinstance(op, util.ListGetOp) and first is arguments["bindings"]:
            _restore_subspan(b, op, export.layout)
        elif isinstance(op, stock_memref.ViewOp) and first is arguments["local_memory"]:
            if has_threads:
                raise cannot_run(op, "of local memory that threads divide among them")
            _restore_allocation(b.before(op), op, taken)
    for argument in reversed(entry.args):
        if argument.first_use:
            raise cannot_run(argument.first_use.operation, "on an argument of the entry point")
        entry.erase_arg(argument)
    function.function_type = FunctionType.from_lists((), ())


def _number(b: Builder, op: Operation, index: SSAValue, count: int) -> int:
    if (number := b.ranges.exact(index)) is None or not 0 <= number < count:
        raise cannot_run(op, f"unless its index is a constant below {count}")
    return number


def _only_user(op: Operation) -> Operation | None:
    use = op.results[0].get_unique_use()
    return use.operation if use else None


def _restore_subspan(b: Builder, get: util.ListGetOp, layout: LayoutAttr) -> None:
    """After `get` come perhaps a subview of its bytes, then a cast, and perhaps a dynamic shape."""
    bindings = layout.layout.bindings
    binding = bindings[_number(b, get, get.operands[1], len(bindings))]
    chain: list[Operation] = [get]
    offset, length = 0, None
    if isinstance(subview := _only_user(get), stock_memref.SubviewOp):
        offsets, sizes, steps = map(b.extents, Slice.of(subview))
        if steps != [1]:
            raise cannot_run(subview, "of a binding, with a stride")
        offset, length = offsets[0], sizes[0]
        chain.append(subview)
    cast = _only_user(chain[-1])
    if not isinstance(cast, UnrealizedConversionCastOp) or len(cast.results) != 1:
        raise cannot_run(chain[-1], "unless its result is only cast to the type of a subspan")
    chain.append(cast)
    dims, shaping = cast.operands[1:], _only_user(cast)
    if DYNAMIC_INDEX in shape_of(cast.results[0].type) and isinstance(
        shaping, stock_memref.ReinterpretCastOp
    ):
        dims = _dense_dims(b.before(shaping), shaping)
        chain.append(shaping)
    b.before(last := chain[-1])
    subspan = SubspanOp.build(
        operands=[b.value(offset), dims],
        properties={
            "layout": layout,
            "set": index_attr(binding.set) if layout.data.has_sets else None,
            "binding": index_attr(binding.ordinal),
        },
        result_types=last.result_types,
    )
    b.insert(subspan).verify_()
    if length is not None and subspan.shaped:
        needed = _bytes(b, subspan.shaped, subspan.extents)
        message = "the subspan needs {} bytes, but its subview has {}"
        b.check(b.compare("sle", needed, length), message, needed, length)
    replace(last, subspan.results)
    for op in reversed(chain[:-1]):
        erase(op)


def _dense_dims(b: Builder, op: stock_memref.ReinterpretCastOp) -> Sequence[SSAValue]:
    offsets, sizes, strides = map(b.extents, Slice.of(op))
    for given, dense in zip([*offsets, *strides], [0, *row_major_strides(sizes)], strict=True):
        message = "an offset or stride is {}, where a subspan has {}"
        b.check(b.compare("eq", given, dense), message, given, dense)
    return op.sizes


def _bytes(b: Builder, type: Attribute, extents: Sequence[Mixed]) -> Extent:
    return bytes_for(math.prod(b.extents(extents)), stored_bits(type) or 0)


def _restore_allocation(b: Builder, view: stock_memref.ViewOp, taken: list[_Scratch]) -> None:
    """It gets memory of its own, so it is an error if it shares bytes with one that is in use."""
    type, extents = view.result.type, merge(shape_of(view.result.type), view.sizes)
    start = b.extent(view.byte_shift)
    end = start + _bytes(b, type, extents)
    for other in taken:
        if other.block.is_ancestor(view):
            apart = [b.compare("sle", other.end, start), b.compare("sle", end, other.start)]
            message = "bytes {} to {} of the local memory overlap another view of it"
            b.check(b.any(apart), message, start, end)
    assert view.parent is not None
    taken.append(_Scratch(view.parent, start, end))
    replace(view, [alloc(b, b.extents(extents), element_of(type))])
