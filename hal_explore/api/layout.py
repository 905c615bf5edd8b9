"""`Layout`: the push constants and bindings of an export."""

from typing import TYPE_CHECKING

from hal_explore.abi.layout import Binding, DescriptorSet
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.api.display import Shown

if TYPE_CHECKING:
    from hal_explore.views.live.panel import Explorer


class Layout(Shown):
    """What a dispatch of an export is given. A layout that is spelt without sets has just set 0.

    Example:
        >>> layout = list(hx.example("mlp").exports.values())[2].layout
        >>> layout.constants, len(layout.bindings)
        (0, 2)
    """

    def __init__(self, export: ExportFacts) -> None:
        self._export = export

    @property
    def constants(self) -> int:
        """How many 32-bit push constants there are."""
        return self._export.layout.constants

    @property
    def sets(self) -> tuple[DescriptorSet, ...]:
        """The descriptor sets, each with its `.ordinal`, `.bindings` and `.flags`."""
        return self._export.layout.sets

    @property
    def bindings(self) -> tuple[Binding, ...]:
        """Every binding by flat index, each with its `.set`, `.ordinal`, `.type` and `.flags`."""
        return self._export.layout.bindings

    def flat_index(self, set: int, binding: int) -> int:
        """A binding's position among all of them, in order of set and ordinal."""
        return self._export.layout.flat_index(set, binding)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self._export.layout == other._export.layout

    def __hash__(self) -> int:
        return hash(self._export.layout)

    def __repr__(self) -> str:
        from hal_explore.views.layout import layout_text

        return layout_text(self._export)

    def _html(self) -> str:
        from hal_explore.views.layout import layout_picture

        return layout_picture(self._export).html

    def explore(self) -> "Explorer":
        """A widget in which a binding lights up its subspans and IR, for the CPU's ABI or Vulkan's."""
        from hal_explore.views.live.ir import explore_layout

        return explore_layout(self._export)
