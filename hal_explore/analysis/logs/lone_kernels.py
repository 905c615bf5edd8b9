"""Gives a kernel that a log dumped alone the export that it needs to be shown and run."""

import re

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, Region

from hal_explore.analysis.logs.stages import Stages, Version
from hal_explore.dialects.hal.attributes import DeviceType, LayoutAttr
from hal_explore.dialects.hal.executable import ExportOp, Function, ReturnOp, SourceOp
from hal_explore.dialects.hal.interface import LayoutUser
from hal_explore.dialects.registry import OPS
from hal_explore.dialects.syntax import INDEX, index_attr
from hal_explore.reader.text import read_attribute


def with_exports(module: ModuleOp, stages: Stages, number: int) -> ModuleOp:
    """Wrap the module in an executable with an export for each kernel, if it has kernels."""
    exports: list[Operation] = []
    for function in module.ops:
        users = [op for op in function.walk() if isinstance(op, LayoutUser)]
        if isinstance(function, Function) and users:
            name = function.sym_name.data
            if layout := users[0].layout or _layout_in_log(stages, number, name):
                exports.append(_export(name, len(exports), layout))
    if not exports:
        return module
    properties = {"sym_name": StringAttr("dump")}
    holder = SourceOp.create(properties=properties, regions=[Region(Block([*exports, module]))])
    outer = ModuleOp([holder])
    outer.location = module.location
    return outer


def _export(name: str, ordinal: int, layout: LayoutAttr) -> Operation:
    """An export that leaves the workgroup count to the compiler, since the dump does not give it."""
    count = OPS["iree_tensor_ext.dispatch.workgroup_count_from_slice"].create(
        result_types=[INDEX] * 3
    )
    block = Block([count, ReturnOp(*count.results)], arg_types=[DeviceType()])
    properties = {"sym_name": StringAttr(name), "ordinal": index_attr(ordinal), "layout": layout}
    regions = {"count": Region(block), "condition": Region()}
    order = [region for region, _ in ExportOp.get_irdl_definition().regions]
    return ExportOp.create(properties=properties, regions=[regions[region] for region in order])


def _layout_in_log(stages: Stages, number: int, name: str) -> LayoutAttr | None:
    """Until 2024-08 only the export had the layout, so it is in an earlier dump."""
    part = next((inner for inner in stages.root(number).walk() if inner.name == name), None)
    pattern = rf"hal\.executable\.export [^\n]*@{re.escape(name)} [^\n]*? layout\((<[^()]*>)\)"
    while part and (held := stages.holder(number, part)):
        number = held[0].dump
        if match := re.search(pattern, stages.text_of(Version(number, stages.root(number)))):
            layout = read_attribute(f"#hal.pipeline.layout{match[1]}")
            return layout if isinstance(layout, LayoutAttr) else None
    return None
