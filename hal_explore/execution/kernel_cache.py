"""Kernels by the text that they come from, so that an edit compiles only what it touched."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

from hal_explore.dialects.collector import collector_paused
from hal_explore.dialects.hal.executable import ExportOp
from hal_explore.dialects.origin import position_of
from hal_explore.progress import working
from hal_explore.reader import reuse

_KERNELS_KEPT = 256
_kernels: dict[Hashable, Any] = {}


class Borrowed:
    """The kernel of an earlier text. Its errors would name that text's lines, so they compile it again."""

    def __init__(self, kernel: Any, compile: Callable[[], Any]) -> None:
        self._kernel, self._compile = kernel, compile

    @cached_property
    def own(self) -> Any:
        return self._compile()

    def error(self, fault: Any) -> Exception:
        return self.own.error(fault)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._kernel, name)


def kernel_for(export: ExportOp, options: Hashable, compile: Callable[[], Any]) -> Any:
    position, variant = position_of(export), export.parent_op()
    content = position and variant and position.source.contents.get(variant.parent_op())
    key = content, export.sym_name.data, variant and variant.properties.get("sym_name"), options
    if content and (known := _kernels.pop(key, None)):
        _kernels[key] = known
        return Borrowed(known, compile)
    with working(f"Compiling @{export.sym_name.data}"), collector_paused():
        kernel = compile()
    if content and position and len(position.source.text) <= reuse.LONGEST_KEPT:
        _kernels[key] = kernel
        for oldest in [*_kernels][:-_KERNELS_KEPT]:
            _kernels.pop(oldest, None)
    return kernel


def forget_all() -> None:
    """For benchmarks: the next text is read and compiled as if it were the first."""
    _kernels.clear()
    reuse.forget()
