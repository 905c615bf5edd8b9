"""Traces from IREE's logs."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, Region

from hal_explore.analysis.stages import Stages, Version
from hal_explore.api.module import Module
from hal_explore.api.trace import Stage, Trace
from hal_explore.dialects.hal.attributes import DeviceType, LayoutAttr
from hal_explore.dialects.hal.executable import ExportOp, Function, ReturnOp, SourceOp, exports_in
from hal_explore.dialects.hal.interface import LayoutUser
from hal_explore.dialects.registry import OPS
from hal_explore.dialects.syntax import INDEX, index_attr
from hal_explore.errors import Error
from hal_explore.progress import working
from hal_explore.reader.log import Dump, read_log_at
from hal_explore.reader.text import read_attribute, read_leniently


@working("Reading the log")
def read_log(path: str | os.PathLike[str]) -> Trace:
    """Read what `--mlir-print-ir-after-all`, `-before-all`, `-after-change` or `-after-failure` printed.

    It may be gzipped or cut off, or be the folder of `--mlir-print-ir-tree-dir`.
    """
    if not isinstance(path, str | os.PathLike):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise Error(f"read_log takes a path, not {type(path).__name__}")
    file = Path(path).expanduser()
    if not (dumps := read_log_at(file)):
        hint = (
            "the dumps go to standard error: iree-compile --mlir-print-ir-after-all 2> passes.log"
        )
        raise Error(f"{file} has no line like '// -----// IR Dump After'", hint=hint)
    return trace_of(file.name, dumps)


def trace_of(name: str, dumps: Sequence[Dump], error: Error | None = None) -> Trace:
    if failed := next((each for each in dumps if each.failed), None):
        error = Error(f"{failed.name} failed\n{failed.diagnostics}".strip())
    return Trace(name, dumps, _FromLog(), error)


class _FromLog:
    def module(self, stages: Stages, number: int) -> Module:
        if (dump := stages.dumps[number]).is_cut:
            raise Error(
                f"the log ends in the middle of stage {number}", hint="its .text has what there is"
            )
        op = read_leniently(dump.read()[1:], f"<stage {number}: {dump.name}>")
        return Module(op if any(exports_in(op)) else _exported(op, stages, number))

    def explanation(self, number: int) -> str:
        return ""

    def _refuse(self) -> NoReturn:
        raise Error(
            "the passes of a log are IREE's, and cannot run here",
            hint='stage.module.lower("cpu") takes a stage on through ours',
        )

    def edit(self, number: int, text: str) -> Trace:
        self._refuse()

    def run(self, stage: Stage, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
        self._refuse()

    def check(self, trace: Trace, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
        self._refuse()


def _exported(module: ModuleOp, stages: Stages, number: int) -> ModuleOp:
    """The module inside an executable, if it has kernels."""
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
    """The dump does not say how many workgroups there are."""
    count = OPS["iree_tensor_ext.dispatch.workgroup_count_from_slice"].create(
        result_types=[INDEX] * 3
    )
    block = Block([count, ReturnOp(*count.results)], arg_types=[DeviceType()])
    properties = {"sym_name": StringAttr(name), "ordinal": index_attr(ordinal), "layout": layout}
    regions = {"count": Region(block), "condition": Region()}
    order = [each for each, _ in ExportOp.get_irdl_definition().regions]
    return ExportOp.create(properties=properties, regions=[regions[each] for each in order])


def _layout_in_log(stages: Stages, number: int, name: str) -> LayoutAttr | None:
    """Until 2024-08 only the export had the layout, so it is in an earlier dump."""
    part = next((each for each in stages.root(number).walk() if each.name == name), None)
    pattern = rf"hal\.executable\.export [^\n]*@{re.escape(name)} [^\n]*? layout\((<[^()]*>)\)"
    while part and (held := stages.holder(number, part)):
        number = held[0].dump
        if match := re.search(pattern, stages.text_of(Version(number, stages.root(number)))):
            layout = read_attribute(f"#hal.pipeline.layout{match[1]}")
            return layout if isinstance(layout, LayoutAttr) else None
    return None
