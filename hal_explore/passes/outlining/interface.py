"""Gives a kernel that takes arguments the interface of the HAL.

Its tensors and bindings become bindings, in order. Its scalars become push constants, in order: one
word for each, or two, low word first, for one of 64 bits. `interpreter/ops/flow.py` passes them so.
"""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import AnyFloat, IntegerType, ModuleOp, StringAttr, i32, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from hal_explore.abi.layout import Binding
from hal_explore.dialects import dispatch, early_executables
from hal_explore.dialects.builder import Builder
from hal_explore.dialects.hal import executable, interface
from hal_explore.dialects.hal.attributes import LayoutAttr, flat_layout
from hal_explore.dialects.opaque import Template, opaque_op_class
from hal_explore.dialects.registry import OPS
from hal_explore.dialects.shapes import integer_bits
from hal_explore.dialects.slices import segmented
from hal_explore.dialects.syntax import INDEX, index_attr
from hal_explore.passes.editing import ancestor_in, ops_in, replace

_BINDINGS = (dispatch.DispatchTensorType, early_executables.BindingType)


def export_of(
    holder_name: str,
    name: str,
    body: Region,
    count: Region,
    origin: Operation,
    helpers: Sequence[Operation] = (),
) -> executable.ExportOp:
    """An export in an executable of its own. It takes the regions, and the location of `origin`."""
    function = func.FuncOp(name, (body.blocks[0].arg_types, ()), body)
    function.location = origin.location
    layout = _layout_for(body.blocks[0].arg_types)
    export = executable.ExportOp.create(
        properties={"sym_name": StringAttr(name), "layout": layout}, regions=[count, Region()]
    )
    module = ModuleOp([function, *helpers])
    holder = executable.SourceOp.create(
        properties={"sym_name": StringAttr(holder_name)}, regions=[Region(Block([export, module]))]
    )
    holder.location = module.location = export.location = origin.location
    _convert_ops(holder)
    _convert_arguments(function, layout)
    return export


def _scalar_bits(type: Attribute) -> int:
    """0 for a type that push constants cannot hold."""
    bits = type.bitwidth if isinstance(type, AnyFloat) else integer_bits(type) or 0
    return bits if bits <= 64 else 0


def _word_count(type: Attribute) -> int:
    return -(-_scalar_bits(type) // 32)


def _layout_for(types: Sequence[Attribute]) -> LayoutAttr:
    bindings = [
        Binding(0, 0, flags=("ReadOnly",) if _is_read_only(type) else ())
        for type in types
        if isinstance(type, _BINDINGS)
    ]
    return LayoutAttr(flat_layout(sum(map(_word_count, types)), bindings, ()))


def _is_read_only(type: Attribute) -> bool:
    return isinstance(type, dispatch.DispatchTensorType) and type.access.data == "readonly"


def _convert_ops(holder: Operation) -> None:
    for op in ops_in(holder):
        if isinstance(op, early_executables.WorkgroupOp):
            kind = OPS[f"hal.interface.workgroup.{op.name.rpartition('.')[2]}"]
        elif isinstance(op, early_executables.ReturnOp):
            is_in_count = isinstance(op.parent_op(), executable.ExportOp)
            kind = executable.ReturnOp if is_in_count else func.ReturnOp
        else:
            continue
        twin = kind.create(
            operands=op.operands, result_types=op.result_types, properties=op.properties
        )
        assert op.parent is not None
        replace(op, Builder(op.parent).before(op).insert(twin).results)


def _convert_arguments(function: func.FuncOp, layout: LayoutAttr) -> None:
    entry = function.body.blocks[0]
    b, first, ordinal = Builder(entry), entry.first_op, 0
    assert first is not None
    bindings = [argument for argument in entry.args if isinstance(argument.type, _BINDINGS)]
    for argument in entry.args:
        if argument not in bindings:
            b.before(first).location = function.location
            argument.replace_all_uses_with(_load_scalar(b, argument.type, layout, ordinal))
            ordinal += _word_count(argument.type)
    for number, argument in enumerate(bindings):
        _make_subspans(b, argument, layout, number)
    for argument in reversed(entry.args):
        if argument.first_use:
            unknown = _unknown(b.before(entry.first_op or first), argument.type)
            argument.replace_all_uses_with(unknown)
        entry.erase_arg(argument)
    function.update_function_type()


def _unknown(b: Builder, type: Attribute) -> SSAValue:
    """A value that can be shown, and that stops the kernel from running."""
    kind = opaque_op_class(f"argument of type {type}")
    op = kind.create(result_types=[type], properties={"template": Template(())})
    return b.insert(op).results[0]


def _load_scalar(b: Builder, type: Attribute, layout: LayoutAttr, ordinal: int) -> SSAValue:
    def word(number: int) -> SSAValue:
        properties = {"layout": layout, "ordinal": index_attr(number)}
        op = interface.ConstantLoadOp.create(properties=properties, result_types=[i32])
        return b.insert(op).result

    if not (bits := _scalar_bits(type)):
        return _unknown(b, type)
    value = b.term(word(ordinal))
    if bits > 32:
        value = b.cast("extui", value, i64) | b.cast("extui", word(ordinal + 1), i64) << 32
    if type == INDEX:
        return b.cast("index_castui", value, INDEX).value
    value = b.cast("trunci", value, IntegerType(bits))
    return b.cast("bitcast", value, type).value


def _make_subspans(b: Builder, argument: SSAValue, layout: LayoutAttr, binding: int) -> None:
    def subspan(type: Attribute, offset: SSAValue | None, dims: Sequence[SSAValue]) -> SSAValue:
        properties = {"layout": layout, "binding": index_attr(binding)}
        op = segmented(interface.SubspanOp, [offset, dims], properties, [type])
        return b.insert(op).result

    entry = argument.owner
    assert isinstance(entry, Block)
    # Where no op ties a shape to the argument, its loads and stores say what that is.
    transfers: dict[tuple[SSAValue, ...], list[Operation]] = {}
    for op in dict.fromkeys(use.operation for use in argument.uses):
        b.before(op)
        if isinstance(op, early_executables.SubspanOp):
            replace(op, [subspan(op.result.type, op.byte_offset, op.dynamic_dims)])
        elif isinstance(op, early_executables.TieShapeOp):
            replace(op, [subspan(op.result.type, None, op.dynamic_dims)])
        elif isinstance(op, dispatch.LoadOp | dispatch.StoreOp):
            transfers.setdefault(tuple(op.dims), []).append(op)
    for dims, users in transfers.items():
        outermost = {ancestor_in(entry, user) for user in users}
        earliest = next((op for op in entry.ops if op in outermost), None)
        is_shared = earliest is not None and all(dim.owner.parent is entry for dim in dims)
        for group in [users] if is_shared else [[user] for user in users]:
            b.before(earliest if earliest and is_shared else group[0])
            made = subspan(argument.type, None, dims)
            for user in group:
                user.operands[user.operands.index(argument)] = made
