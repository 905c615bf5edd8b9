"""The display hooks that every public object shares."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from hal_explore.progress import working

if TYPE_CHECKING:
    from IPython.lib.pretty import RepresentationPrinter

    from hal_explore.views.live.panel import Explorer


class Shown(ABC):
    """Views are imported when they are first shown, so that a script never pays for them."""

    @abstractmethod
    def __repr__(self) -> str: ...

    @abstractmethod
    def _html(self) -> str: ...

    @abstractmethod
    def explore(self) -> "Explorer": ...

    @working("Drawing")
    def _repr_html_(self) -> str:
        return str(self._html())

    def _repr_pretty_(self, printer: "RepresentationPrinter", _: bool) -> None:
        printer.text(repr(self))  # pyright: ignore[reportUnknownMemberType]
