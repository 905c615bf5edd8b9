"""Rewrites a copy of a host program, so that all that it computes on tensors is a `flow.dispatch`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects import arith
from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DictionaryAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.hints import isa

from hal_explore.dialects import util
from hal_explore.dialects.builder import Builder, is_scalar_constant
from hal_explore.dialects.flow import tensor as flow_tensor
from hal_explore.dialects.hal import tensor as hal_tensor
from hal_explore.dialects.hal.executable import ExportOp, Function, is_public
from hal_explore.dialects.host_tensors import host_ops, host_tables, is_stablehlo, needs_kernel
from hal_explore.dialects.origin import line_of
from hal_explore.dialects.shapes import element_of, is_tensor, shape_of, stored_bits
from hal_explore.dialects.slices import dynamic_of, integer_array, merge, segmented, static_of
from hal_explore.errors import Error
from hal_explore.passes import rules as rules  # Fills the table of shapes.
from hal_explore.passes.editing import erase, ops_in, replace
from hal_explore.passes.outlining.kernels import dims_of, is_copied_into_kernels, outline

_FILL_PATTERN_BITS = (8, 16, 32)


@dataclass
class OutlinedProgram:
    functions: dict[Function, Function] = field(default_factory=dict[Function, Function])
    """The copy of each host function."""
    kernels: list[tuple[ExportOp, Operation]] = field(
        default_factory=list[tuple[ExportOp, Operation]]
    )
    """Each new export, with the user's op that it was made from."""


def outline_program(module: ModuleOp) -> OutlinedProgram:
    """An op that cannot be outlined stays, so that the interpreter refuses it only if it is reached."""
    program = OutlinedProgram()
    for table in host_tables(module):
        originals = [
            op for op in table.ops if isinstance(op, Function | util.InitializerOp | util.GlobalOp)
        ]
        copy = ModuleOp([op.clone() for op in originals])
        copy.location = table.location
        written = dict(
            zip(ops_in(copy), (op for top in originals for op in top.walk()), strict=True)
        )
        program.functions |= {
            original: twin
            for original, twin in zip(originals, copy.ops, strict=True)
            if isinstance(original, Function) and isinstance(twin, Function)
        }
        _initialize_globals(copy.body.block)
        for op in list(copy.ops):
            if op.regions and op.regions[0].blocks:
                _lower_stablehlo(op, written)
                _outline_ops(op, program, written)
            if isinstance(op, Function) and op.body.blocks:
                _hoist_constants(op, copy.body.block)
                _fill_outputs(op)
    return program


def _lower_stablehlo(function: Operation, written: dict[Operation, Operation]) -> None:
    if any(map(is_stablehlo, host_ops(function))):
        from hal_explore.passes.stablehlo.lower import lower_stablehlo

        written |= {new: written[old] for new, old in lower_stablehlo(function).items()}


def _outline_ops(
    function: Operation, program: OutlinedProgram, written: dict[Operation, Operation]
) -> None:
    b = Builder(function.regions[0].blocks[0])
    # Last first, so that an op that each of its users has copied is dead by the time that it is met.
    for op in reversed([*host_ops(function)]):
        as_written = written.get(op, op)
        if is_copied_into_kernels(op) and not any(result.first_use for result in op.results):
            if not is_scalar_constant(op):  # The builder may use it again.
                erase(op)
            continue
        if twin := _as_tensor_op(op):
            replace(op, b.before(op).insert(twin).results)
            op = twin
        if needs_kernel(op):
            name = f"line {line_of(op)}, kernel {len(program.kernels)}"
            try:
                program.kernels.append((outline(b.before(op), op, name), as_written))
            except Error:
                continue


def _as_tensor_op(op: Operation) -> Operation | None:
    """The equal of a `flow` op that neither a fill nor a copy of whole bytes can do."""
    match op:
        case flow_tensor.StoreOp():
            kind, operands = stock_tensor.InsertOp, [op.value, op.target, *op.indices]
        case flow_tensor.SplatOp() if stored_bits(op.result.type) not in _FILL_PATTERN_BITS:
            kind, operands = stock_tensor.SplatOp, op.operands
        case flow_tensor.SliceOp() if (stored_bits(op.result.type) or 0) % 8:
            sizes = merge(shape_of(op.result.type), op.result_dims)
            return _slicing(stock_tensor.ExtractSliceOp, op, [op.source], op.start_indices, sizes)
        case flow_tensor.UpdateOp() if (stored_bits(op.result.type) or 0) % 8:
            sizes = merge(shape_of(op.update.type), op.update_dims)
            tensors = [op.update, op.target]
            return _slicing(stock_tensor.InsertSliceOp, op, tensors, op.start_indices, sizes)
        case _:
            return None
    return kind.create(operands=operands, result_types=op.result_types)


def _slicing(
    kind: type[Operation],
    op: Operation,
    tensors: Sequence[SSAValue],
    offsets: Sequence[SSAValue],
    sizes: Sequence[int | SSAValue],
) -> Operation:
    properties = {
        "static_offsets": integer_array(static_of(offsets)),
        "static_sizes": integer_array(static_of(sizes)),
        "static_strides": integer_array([1] * len(sizes)),
    }
    return segmented(kind, [*tensors, offsets, dynamic_of(sizes), ()], properties, op.result_types)


def _add_initializer(table: Block, declaration: util.GlobalOp) -> None:
    """It comes before the program's own, which may read the global."""
    block = Block()
    initializer = util.InitializerOp.create(regions=[Region(block)])
    initializer.location = declaration.location
    b, value, type = Builder(block), declaration.initial_value, declaration.type
    if value is None or str(value).startswith("#util.uninitialized"):
        zero = b.constant(0, element_of(type))
        made = flow_tensor.SplatOp.create(operands=[zero], result_types=[type])
    else:
        made = flow_tensor.ConstantOp.create(properties={"value": value}, result_types=[type])
    symbol: dict[str, Attribute] = {"global": SymbolRefAttr(declaration.sym_name)}
    b.insert(util.GlobalStoreOp.create(operands=b.insert(made).results, properties=symbol))
    b.insert(util.ReturnOp.create())
    assert table.first_op is not None
    table.insert_op_before(initializer, table.first_op)


def _initialize_globals(table: Block) -> None:
    for op in reversed([*table.ops]):
        if isinstance(op, util.GlobalOp) and is_tensor(op.type):
            starts_as_zeros = op.is_mutable and DYNAMIC_INDEX not in shape_of(op.type)
            if op.initial_value is not None or starts_as_zeros:
                _add_initializer(table, op)


def _hoist_constants(function: Function, table: Block) -> None:
    """A constant that only commands use becomes a global, which goes to the device once."""
    b = Builder(function.body.blocks[0])
    for number, op in enumerate(ops_in(function)):
        if not isinstance(op, arith.ConstantOp | flow_tensor.ConstantOp):
            continue
        users = [use.operation for use in op.result.uses]
        is_for_commands = users and all(
            user.dialect_name() == "flow" and not isinstance(user, flow_tensor.LoadOp)
            for user in users
        )
        if is_tensor(op.result.type) and is_for_commands:
            name = StringAttr(f"constant {number} of {function.sym_name.data}")
            properties = {"sym_name": name, "type": op.result.type, "initial_value": op.value}
            declaration = util.GlobalOp.create(properties=properties)
            declaration.location = op.location
            table.add_op(declaration)
            _add_initializer(table, declaration)
            load = util.GlobalLoadOp.create(
                properties={"global": SymbolRefAttr(name)}, result_types=op.result_types
            )
            replace(op, b.before(op).insert(load).results)


def _fill_outputs(function: Function) -> None:
    """Before the `abi` phase, only `iree.abi.output` says that a result belongs in an argument."""
    attributes = function.properties.get("arg_attrs")
    if not is_public(function) or not isa(attributes, ArrayAttr[DictionaryAttr]):
        return
    entry = function.body.blocks[0]
    endings = [block.last_op for block in function.body.blocks]
    for storage, dictionary in zip(entry.args, attributes, strict=False):
        if not isinstance(output := dictionary.data.get("iree.abi.output"), IntegerAttr):
            continue
        number = output.value.data
        for ending in endings:
            if ending is None or ending.successors or number not in range(len(ending.operands)):
                continue
            if is_tensor((result := ending.operands[number]).type):
                b = Builder(entry).before(ending)
                operands = [result, dims_of(b, result), storage, None]
                alias = segmented(hal_tensor.AliasOp, operands, {}, [result.type])
                ending.operands[number] = b.insert(alias).result
