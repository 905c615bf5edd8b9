"""The display hooks that every public object shares."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hal_explore.paths import as_path, write_text
from hal_explore.progress import working

if TYPE_CHECKING:
    from IPython.lib.pretty import RepresentationPrinter

    from hal_explore.views.explorer.pages import Page
    from hal_explore.views.html import Picture
    from hal_explore.views.live.panel import Explorer


class Shown(ABC):
    """Views are imported when they are first shown, so that a script never pays for them."""

    @abstractmethod
    def __repr__(self) -> str: ...

    @abstractmethod
    def _html(self) -> str: ...

    @abstractmethod
    def explore(self) -> "Explorer": ...

    def _picture(self) -> "Picture":
        from hal_explore.views.html import Picture

        return Picture(repr(self), self._html())

    def _pages(self) -> Sequence["Page"]:
        """What its report holds, one page to a tab. Unless a class has more, that is its picture."""
        from hal_explore.views.explorer.pages import PicturePage

        return [PicturePage(type(self).__name__, self._html())]

    @working("Writing the report")
    def save_report(self, path: str | os.PathLike[str]) -> Path:
        """Write it as one HTML file, which needs no kernel, network or other file. Returns the path."""
        from hal_explore.views.explorer.report import report_html

        target = as_path(path)
        write_text(target, report_html(target.stem, self._pages()))
        return target

    @working("Drawing")
    def _repr_html_(self) -> str:
        return str(self._html())

    def _repr_pretty_(self, printer: "RepresentationPrinter", _: bool) -> None:
        printer.text(repr(self))  # pyright: ignore[reportUnknownMemberType]
