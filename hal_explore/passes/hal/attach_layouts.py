from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from hal_explore.dialects.hal.interface import LayoutUser
from hal_explore.passes.editing import ops_in


@dataclass(frozen=True)
class AttachLayouts(ModulePass):
    """Every subspan and push constant carries its export's layout, and no descriptor type."""

    name = "hal-attach-layouts"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for user in ops_in(op):
            if isinstance(user, LayoutUser) and user.layout is None:
                user.attach(user.required_layout())
