"""Where the elements of a tiled or padded tensor lie.

Such a tensor is stored as a dense row-major one of another shape, its *storage*. The formulas take
ints, NumPy arrays, or values whose operators build IR, so views and kernels share them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from hal_explore.errors import Error

_Index = TypeVar("_Index", bound=Any)


class StorageAxis(NamedTuple):
    """One dimension of the storage. Its index is `index[dimension] // step % size`."""

    dimension: int
    step: int = 1
    size: int | None = None
    """None for the axis that counts the tiles, whose size follows from the tensor's."""
    padding: int = 0
    """How much longer it is than the elements need."""


class Swizzle(NamedTuple):
    """Reorders the elements of a tile, so that each GPU thread finds its own side by side."""

    factors: Sequence[Sequence[int]]
    """For each side of the tile, the sizes that it is split into, outermost first."""
    order: Sequence[int]
    """The order in which all those factors are stored."""


@dataclass(frozen=True)
class StorageLayout:
    """The axes of a tensor's storage, outermost first."""

    axes: tuple[StorageAxis, ...]
    description: str

    def __str__(self) -> str:
        return self.description

    @property
    def is_tiled(self) -> bool:
        """If not, the storage is the tensor with longer dimensions."""
        return any(
            axis.size is not None or axis.dimension != position
            for position, axis in enumerate(self.axes)
        )

    @property
    def tile(self) -> tuple[int, ...]:
        """A tile's extent along each of the tensor's dimensions."""
        return tuple(axis.step for axis in sorted(axis for axis in self.axes if axis.size is None))

    def storage_shape(self, shape: Sequence[_Index]) -> list[_Index | int]:
        return [
            axis.size or (shape[axis.dimension] + (axis.step - 1)) // axis.step + axis.padding
            for axis in self.axes
        ]

    def storage_index(self, index: Sequence[_Index]) -> list[_Index]:
        """Where an element is in the storage."""
        found: list[_Index] = []
        for axis in self.axes:
            steps = index[axis.dimension] // axis.step
            found.append(steps if axis.size is None else steps % axis.size)
        return found

    def tensor_index(self, stored_at: Sequence[_Index]) -> list[_Index | int]:
        """The inverse of `storage_index`. For padding, the index is outside the tensor."""
        index: list[_Index | int] = [0] * len(self.tile)
        for axis, position in zip(self.axes, stored_at, strict=True):
            index[axis.dimension] = index[axis.dimension] + position * axis.step
        return index


def tiled(
    rank: int, tiles: Sequence[tuple[int, int]], outer_order: Sequence[int], swizzle: Swizzle | None
) -> StorageLayout:
    """The layout that `linalg.pack` makes. `tiles` has a dimension and a size for each side."""
    sizes = dict(tiles)
    if len(sizes) < len(tiles) or not all(0 <= dim < rank and size > 0 for dim, size in tiles):
        raise Error(f"its tiles do not fit a tensor of rank {rank}")
    if sorted(outer_order) != list(range(rank)):
        raise Error(f"{list(outer_order)} is no order of {rank} dimensions")
    factors = swizzle.factors if swizzle else [[size] for size in sizes.values()]
    if len(factors) != len(tiles):
        raise Error("its swizzle does not split each side of the tile")
    inner: list[StorageAxis] = []
    for (dimension, step), parts in zip(tiles, factors, strict=True):
        for size in parts:
            step = step // size if size > 0 and step % size == 0 else 0
            inner.append(StorageAxis(dimension, step, size))
        if step != 1:
            raise Error(f"its swizzle's factors {list(parts)} do not make {sizes[dimension]}")
    description = f"in tiles of {'x'.join(str(sizes.get(dim, 1)) for dim in range(rank))}"
    if swizzle:
        if sorted(swizzle.order) != list(range(len(inner))):
            raise Error(f"{list(swizzle.order)} is no order of its swizzle's {len(inner)} factors")
        inner = [inner[position] for position in swizzle.order]
        description += ", swizzled"
    outer = [StorageAxis(dimension, sizes.get(dimension, 1)) for dimension in outer_order]
    return StorageLayout((*outer, *inner), description)


def padded(padding: Sequence[int]) -> StorageLayout:
    """Row-major, with this many unused elements at the end of each dimension."""
    axes = (StorageAxis(dimension, padding=count) for dimension, count in enumerate(padding))
    return StorageLayout(tuple(axes), f"padded by {list(padding)}")
