"""`Subspans`: the parts of its bindings that an export uses."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, overload

from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.kernel.subspans import Subspan, launch_ranges, placed
from hal_explore.api.display import Shown
from hal_explore.execution.launch_options import Constants, constant_words

if TYPE_CHECKING:
    from hal_explore.views.live.panel import Explorer


class Subspans(Shown, Sequence[Subspan]):
    """An export's subspans in IR order.

    Each has `.set`, `.binding`, `.access`, `.shape`, `.element_type`, `.offset`, `.byte_length`
    and `.line`. A dynamic offset or extent is None; `at` fills those in.

    Example:
        >>> [subspan.access for subspan in list(hx.example("mlp").exports.values())[2].subspans]
        ['readonly', 'writeonly']
    """

    def __init__(self, export: ExportFacts, words: tuple[int, ...] | None = None) -> None:
        self._export, self._words = export, words
        self._items = (
            export.subspans if words is None else placed(export.subspans, launch_ranges(words))
        )

    def at(self, constants: Constants) -> "Subspans":
        """The subspans where these push constants put them."""
        return Subspans(self._export, constant_words(constants, self._export.layout.constants))

    @overload
    def __getitem__(self, index: int) -> Subspan: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Subspan]: ...
    def __getitem__(self, index: int | slice) -> Subspan | Sequence[Subspan]:
        return self._items[index]

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        from hal_explore.views.subspans import subspans_text

        return subspans_text(self._export, self._items)

    def _html(self) -> str:
        from hal_explore.views.subspans import subspans_picture

        return subspans_picture(self._export, self._items).html

    def explore(self) -> "Explorer":
        """A widget with a slider for each push constant that moves a subspan."""
        from hal_explore.views.live.subspans import explore_subspans

        return explore_subspans(self._export, self._words)
