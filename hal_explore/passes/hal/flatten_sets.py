from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from hal_explore.dialects.hal.executable import exports_in
from hal_explore.dialects.hal.interface import LayoutUser
from hal_explore.passes.editing import ops_in


@dataclass(frozen=True)
class FlattenSets(ModulePass):
    """Every layout is one dense list of bindings, in order of set and ordinal."""

    name = "hal-flatten-sets"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for user in ops_in(op):
            if isinstance(user, LayoutUser):
                user.flatten(user.required_layout())
        for export in exports_in(op):
            export.flatten()
