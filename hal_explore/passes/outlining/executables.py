"""The exports of `flow` and `stream` executables, as exports of the HAL."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from hal_explore.dialects import early_executables
from hal_explore.dialects.hal.executable import ExportOp
from hal_explore.passes.outlining.interface import export_of


def converted_exports(
    holder: early_executables.ExecutableOp,
) -> Iterator[tuple[ExportOp, Operation]]:
    """Each export that has a body, with the function that it was made from."""
    for export in holder.exports:
        function = export.function
        if function is None or not function.body.blocks:
            continue
        module = function.parent_op()
        assert isinstance(module, ModuleOp)
        exported = {other.function for other in holder.exports}
        converted = export_of(
            holder.sym_name.data,
            export.sym_name.data,
            function.body.clone(),
            export.count.clone(),
            origin=function,
            helpers=[op.clone() for op in module.ops if op not in exported],
        )
        yield converted, function
