"""Moves one op of a host function into a kernel, and leaves a `flow.dispatch` of it."""

from collections.abc import Sequence

from xdsl.dialects import arith, func
from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue

from hal_explore.dialects import dispatch
from hal_explore.dialects.builder import Builder, is_scalar_constant
from hal_explore.dialects.flow import dispatch as flow
from hal_explore.dialects.flow.shaped import with_dims
from hal_explore.dialects.hal.executable import ExportOp
from hal_explore.dialects.opaque import cannot_run, is_opaque
from hal_explore.dialects.registry import OPS
from hal_explore.dialects.shapes import is_tensor, part_of, shape_of
from hal_explore.dialects.slices import dynamic_of, integer_array, merge, segmented, static_of
from hal_explore.dialects.syntax import INDEX
from hal_explore.dialects.upstream import tensor
from hal_explore.passes.editing import erase, ops_in, replace
from hal_explore.passes.extents import extents_of
from hal_explore.passes.outlining.interface import export_of


def outline(b: Builder, op: Operation, executable: str) -> ExportOp:
    """The export has the op's name. `b` inserts before the op."""
    if isinstance(op, flow.WorkgroupsOp):
        export = export_of(executable, op.name, op.body.clone(), op.count.clone(), op)
        operands = [op.workload, op.arguments, op.argument_dims, op.result_dims]
        _dispatch(b, op, executable, operands, op.tied_operands)
        return export
    if not all(map(is_tensor, op.result_types)):
        raise cannot_run(op, "in a host function")
    is_region = isinstance(op, flow.RegionOp)
    result_dims = op.result_dims if is_region else _result_dims(b, op)
    copied, used = _inputs_of(op)
    argument_dims = [dim for value in used for dim in dims_of(b, value)]
    arguments = [*dict.fromkeys((*used, *argument_dims, *result_dims))]
    body = _kernel_body(op, copied, arguments, argument_dims, result_dims)
    export = export_of(executable, op.name, body, op.count.clone() if is_region else Region(), op)
    workload = op.workload if is_region else ()
    _dispatch(b, op, executable, [workload, arguments, argument_dims, result_dims], None)
    return export


def is_copied_into_kernels(op: Operation) -> bool:
    """Whether each kernel that uses its result computes that for itself.

    These cost less than reading them would or, as complex numbers, cannot be passed.
    """
    if is_opaque(op):
        return False
    if op.name == "linalg.fill":
        return isinstance(op.operands[-1].owner, tensor.EmptyOp)
    is_complex = op.name.startswith(("complex.", "tensor.")) and any(map(part_of, op.result_types))
    return is_complex or is_scalar_constant(op) or isinstance(op, tensor.EmptyOp)


def _dispatch(
    b: Builder,
    op: Operation,
    executable: str,
    operands: Sequence[Sequence[SSAValue]],
    ties: Attribute | None,
) -> None:
    properties = {
        "entry_points": ArrayAttr([SymbolRefAttr(executable, [op.name])]),
        "tied_operands": ties,
    }
    call = flow.DispatchOp.build(
        operands=operands, properties=properties, result_types=[op.result_types]
    )
    replace(op, b.insert(call).results)


def _inputs_of(op: Operation) -> tuple[list[Operation], list[SSAValue]]:
    """The ops that its kernel copies, in an order that they can run in, and the values that it takes."""
    copied: dict[Operation, None] = {}
    taken: dict[SSAValue, None] = {}

    def need(value: SSAValue) -> None:
        if isinstance(value, OpResult) and is_copied_into_kernels(value.op):
            for operand in value.op.operands:
                need(operand)
            copied[value.op] = None
        else:
            taken[value] = None

    for user in ops_in(op) if isinstance(op, flow.RegionOp) else (op, *ops_in(op)):
        for operand in user.operands:
            if operand.owner is op or not op.is_ancestor(operand.owner):
                need(operand)
    return [*copied], [*taken]


def dims_of(b: Builder, value: SSAValue) -> list[SSAValue]:
    return [
        b.op(stock_tensor.DimOp.name, value, b.value(axis), type=INDEX).value
        for axis, extent in enumerate(shape_of(value.type))
        if extent == DYNAMIC_INDEX
    ]


def _result_dims(b: Builder, op: Operation) -> list[SSAValue]:
    """Has the host compute the results' dynamic extents, by the rules that kernels use."""
    if not any(DYNAMIC_INDEX in shape_of(type) for type in op.result_types):
        return []
    # The rules follow a tensor back to the op that made it, so each gets one that states its shape.
    operands, stand_ins = [*op.operands], list[Operation]()
    for number, value in enumerate(operands):
        is_copied = isinstance(value, OpResult) and is_copied_into_kernels(value.op)
        if not is_copied and (dims := dims_of(b, value)):
            stand_ins.append(
                b.insert(tensor.EmptyOp.create(operands=dims, result_types=[value.type]))
            )
            op.operands[number] = stand_ins[-1].results[0]
    try:
        shaped_like: Sequence[SSAValue] = op.results
        if op.dialect_name() in (arith.Arith.name, "math", "complex"):
            first = next(value for value in op.operands if is_tensor(value.type))
            shaped_like = [first] * len(op.results)
        return [
            b.value(extent)
            for result, like in zip(op.results, shaped_like, strict=True)
            for declared, extent in zip(shape_of(result.type), extents_of(b, like), strict=True)
            if declared == DYNAMIC_INDEX
        ]
    finally:
        op.operands = operands
        for stand_in in stand_ins:
            erase(stand_in)


def _kernel_body(
    op: Operation,
    copied: Sequence[Operation],
    arguments: Sequence[SSAValue],
    argument_dims: Sequence[SSAValue],
    result_dims: Sequence[SSAValue],
) -> Region:
    """Loads the arguments whole, does what the op does, and stores its results."""
    types = [
        _dispatch_tensor("readonly", value.type) if is_tensor(value.type) else value.type
        for value in arguments
    ]
    block = Block(arg_types=[*types, *(_dispatch_tensor("writeonly", t) for t in op.result_types)])
    b = Builder(block)
    b.location = op.location
    inner: dict[SSAValue, SSAValue] = dict(zip(arguments, block.args, strict=False))
    for value, dims in with_dims(arguments, argument_dims):
        if is_tensor(value.type):
            inner[value] = _transfer(b, inner[value], [inner[dim] for dim in dims]).results[0]
    if isinstance(op, flow.RegionOp):
        if len(op.body.blocks) > 1:
            raise cannot_run(op, "with branches")
        *steps, ending = op.body.block.ops
        results = ending.operands
    else:
        steps, results = [op], op.results
    for step in (*copied, *steps):
        b.place(step.clone(inner))
    targets = block.args[len(arguments) :]
    for (result, dims), target in zip(with_dims(results, result_dims), targets, strict=True):
        _transfer(b, target, [inner[dim] for dim in dims], stored=inner[result])
    b.insert(func.ReturnOp())
    return Region(block)


def _dispatch_tensor(access: str, type: Attribute) -> Attribute:
    return dispatch.ExtTensorType.new([StringAttr(access), type])


def _transfer(
    b: Builder, binding: SSAValue, dims: Sequence[SSAValue], stored: SSAValue | None = None
) -> Operation:
    """Load all of a dispatch tensor or, if there is a value for it, store all of it."""
    assert isinstance(binding.type, dispatch.DispatchTensorType)
    type = binding.type.tensor
    sizes = merge(shape_of(type), dims)
    properties = {
        "static_offsets": integer_array([0] * len(sizes)),
        "static_sizes": integer_array(static_of(sizes)),
        "static_strides": integer_array([1] * len(sizes)),
    }
    operands = [binding, dims, (), dynamic_of(sizes), ()]
    if stored is None:
        kind = OPS["iree_tensor_ext.dispatch.tensor.load"]
        return b.insert(segmented(kind, operands, properties, [type]))
    kind = OPS["iree_tensor_ext.dispatch.tensor.store"]
    return b.insert(segmented(kind, [stored, *operands], properties))
