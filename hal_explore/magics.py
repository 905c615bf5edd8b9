"""`%%mlir`, which `%load_ext hal_explore` adds."""

import keyword
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from hal_explore.errors import Error

if TYPE_CHECKING:
    from hal_explore.api.module import Module


class Shell(Protocol):
    """The part of IPython's `InteractiveShell` that we use."""

    user_ns: dict[str, object]

    def register_magic_function(
        self, func: Callable[[str, str], object], magic_kind: str
    ) -> None: ...


def load_ipython_extension(shell: Shell) -> None:
    """IPython calls this for `%load_ext hal_explore`."""

    def mlir(line: str, cell: str) -> "Module":
        """Read the cell as MLIR, and show it. `%%mlir name` also keeps the module in `name`."""
        from hal_explore.api.module import parse

        name = line.strip()
        if name and (not name.isidentifier() or keyword.iskeyword(name)):
            raise Error(
                f"'{name}' cannot be the name of a variable",
                hint="start the cell with: %%mlir module",
            )
        # The blank line stands for the magic's own, so that errors count lines as the editor does.
        module = parse(f"\n{cell}", name=name or "<cell>")
        if name:
            shell.user_ns[name] = module
        return module

    shell.register_magic_function(mlir, "cell")
