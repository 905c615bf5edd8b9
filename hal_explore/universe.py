"""Gives `xdsl-opt` our dialects and passes. Nothing is imported until one is used."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.universe import Universe
from xdsl.utils.exceptions import PassFailedException

from hal_explore.passes import PASSES


def _dialect(name: str) -> Dialect:
    from hal_explore.dialects.context import shared_context

    return shared_context().get_dialect(name)


def _pass(load: Callable[[], type[ModulePass]]) -> type[ModulePass]:
    """Wrap one of our passes for `xdsl-opt`.

    `xdsl-opt` parses upstream ops into xDSL's classes, but our passes match our own. So the wrapper
    prints the module and parses it again with our reader.
    """
    from hal_explore.errors import Error
    from hal_explore.reader.printer import print_ir
    from hal_explore.reader.text import read_text

    original = load()

    def apply(self: ModulePass, ctx: Context, op: ModuleOp) -> None:
        try:
            ours = read_text(str(print_ir(op)), "<input>")
            original.apply(self, ctx, ours)
        except Error as error:
            raise PassFailedException(str(error)) from None
        op.body.detach_block(0)
        ours.body.move_blocks(op.body)

    return dataclass(frozen=True)(
        type(original.__name__, (original,), {"apply": apply, "__doc__": original.__doc__})
    )


UNIVERSE = Universe(
    all_dialects={
        name: partial(_dialect, name)
        for name in (
            "hal",
            "util",
            "stream",
            "check",
            "flow",
            "iree_tensor_ext",
            "iree_encoding",
            "vm",
            "kernel",
            "spirv",
        )
    },
    all_passes={name: partial(_pass, load) for name, load in PASSES.items()},
)
