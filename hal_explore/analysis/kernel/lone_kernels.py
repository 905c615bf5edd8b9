"""Gives a kernel that stands alone, as in a log or a bug report, the export that it needs to run."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, Region

from hal_explore.dialects.hal.attributes import DeviceType, LayoutAttr
from hal_explore.dialects.hal.executable import (
    ExportOp,
    Function,
    ReturnOp,
    SourceOp,
    has_arguments_or_results,
)
from hal_explore.dialects.hal.interface import LayoutUser
from hal_explore.dialects.registry import OPS
from hal_explore.dialects.syntax import INDEX, index_attr


def layout_used_by(op: Operation) -> LayoutAttr | None:
    """For a function that could be exported, the layout that its subspans and constants name."""
    if not isinstance(op, Function) or has_arguments_or_results(op):
        return None
    return next((user.layout for user in op.walk() if isinstance(user, LayoutUser)), None)


def exports_for(module: ModuleOp) -> list[ExportOp]:
    """A new export for each kernel in a module that is outside any executable."""
    kernels = [(op, layout_used_by(op)) for op in module.ops if isinstance(op, Function)]
    exports = [open_export(function, layout) for function, layout in kernels if layout]
    for ordinal, export in enumerate(exports):
        export.ordinal = index_attr(ordinal)
    return exports


def open_export(function: Function, layout: LayoutAttr) -> ExportOp:
    """An export that leaves the workgroup count to the compiler."""
    count = OPS["iree_tensor_ext.dispatch.workgroup_count_from_slice"].create(
        result_types=[INDEX] * 3
    )
    block = Block([count, ReturnOp(*count.results)], arg_types=[DeviceType()])
    properties = {"sym_name": function.sym_name, "ordinal": index_attr(0), "layout": layout}
    export = ExportOp.create(properties=properties, regions=[Region(block), Region()])
    export.location = function.location
    return export


def in_executable(exports: Sequence[ExportOp], inner: ModuleOp, name: str = "dump") -> ModuleOp:
    """A module whose one executable has these exports of `inner`'s functions."""
    body = Region(Block([*exports, inner]))
    outer = ModuleOp([SourceOp.create(properties={"sym_name": StringAttr(name)}, regions=[body])])
    outer.location = inner.location
    return outer
