"""The `tensor` ops that need no kernel: those that give shapes, read an element, or share memory."""

from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation

from hal_explore.dialects.host_tensors import STATIC_RESHAPES
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.shapes import element_of, shape_of
from hal_explore.dialects.upstream import tensor
from hal_explore.errors import Error
from hal_explore.interpreter import imports, tensors
from hal_explore.interpreter.core import Frame, Results, runs
from hal_explore.runtime.buffer import View


@runs(stock_tensor.DimOp, shapes_only=True)
def run_dim(frame: Frame, op: stock_tensor.DimOp) -> Results:
    return [imports.dim(frame.view(op.source), frame.integer(op.index))]


@runs(tensor.RankOp, shapes_only=True)
def run_rank(frame: Frame, op: tensor.RankOp) -> Results:
    return [len(frame.view(op.source).type.shape)]


@runs(tensor.EmptyOp, shapes_only=True)
def run_empty(frame: Frame, op: tensor.EmptyOp) -> Results:
    type = tensors.declared_type(frame, op.result.type, op.dynamic_sizes)
    return [tensors.allocate(frame, type, op.result)]


@runs(stock_tensor.ExtractOp)
def run_extract(frame: Frame, op: stock_tensor.ExtractOp) -> Results:
    return [tensors.element(frame.view(op.tensor), frame.integers(op.indices), op.result.type)]


def _fitting(view: View, op: Operation) -> View:
    """The view, if its shape is one that the op's result may have."""
    type, shape = op.results[0].type, view.type.shape
    wanted = shape_of(type)
    if len(wanted) != len(shape) or any(
        extent not in (DYNAMIC_INDEX, given) for extent, given in zip(wanted, shape, strict=True)
    ):
        raise Error(f"{view.type} is not a {type}")
    return view


@runs(stock_tensor.CastOp, shapes_only=True)
def run_cast(frame: Frame, op: stock_tensor.CastOp) -> Results:
    return [_fitting(frame.view(op.source), op)]


@runs(*STATIC_RESHAPES, shapes_only=True)
def run_static_reshape(frame: Frame, op: Operation) -> Results:
    type = op.results[0].type
    if DYNAMIC_INDEX in shape_of(type):
        raise cannot_run(op, "in this form")
    return [tensors.reshaped(frame.view(op.operands[0]), tensors.typed(type, shape_of(type)))]


@runs(tensor.ReshapeOp)
def run_reshape(frame: Frame, op: tensor.ReshapeOp) -> Results:
    sizes, size_type = frame.view(op.shape), element_of(op.shape.type)
    shape = [int(tensors.element(sizes, [axis], size_type)) for axis in range(sizes.type.count)]
    view = tensors.reshaped(frame.view(op.source), tensors.typed(op.result.type, shape))
    return [_fitting(view, op)]
