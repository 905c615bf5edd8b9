"""Offsets, sizes and strides that are partly constants and partly values."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar, cast

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, IntegerType, i32, i64
from xdsl.ir import Attribute, Operation, Region, SSAValue

from hal_explore.dialects.origin import error_at

Mixed = int | SSAValue
_Op = TypeVar("_Op", bound=Operation)


def merge(static: Iterable[int], dynamic: Iterable[SSAValue]) -> list[Mixed]:
    """Fill the `?`s of a list from the values that an op has for them."""
    values = iter(dynamic)
    return [next(values) if extent == DYNAMIC_INDEX else extent for extent in static]


def static_of(mixed: Iterable[Mixed]) -> list[int]:
    return [entry if isinstance(entry, int) else DYNAMIC_INDEX for entry in mixed]


def dynamic_of(mixed: Iterable[Mixed]) -> list[SSAValue]:
    return [entry for entry in mixed if not isinstance(entry, int)]


def integers_in(array: Attribute) -> tuple[int, ...]:
    integers = cast("DenseArrayBase[IntegerType]", array)
    return _unpacked(integers.data.data, integers.elt_type.bitwidth)


@lru_cache(1 << 12)
def _unpacked(data: bytes, bits: int) -> tuple[int, ...]:
    return tuple(np.frombuffer(data, f"<i{-(-bits // 8)}").tolist())


def integer_array(values: Iterable[int]) -> DenseArrayBase[IntegerType]:
    return _packed(i64, *values)


@lru_cache(1 << 12)
def _packed(type: IntegerType, *values: int) -> DenseArrayBase[IntegerType]:
    """Cached, since xDSL is slow to check each element of a new attribute."""
    return DenseArrayBase.from_list(type, list(values))


def segmented(
    kind: type[_Op],
    operands: Sequence[SSAValue | Sequence[SSAValue] | None],
    properties: Mapping[str, Attribute],
    result_types: Sequence[Attribute] = (),
    regions: Sequence[Region] = (),
) -> _Op:
    """Build an op that has `operandSegmentSizes`. It is `kind.build`, in a tenth of the time."""
    groups = [[group] if isinstance(group, SSAValue) else group or () for group in operands]
    return kind.create(
        operands=[operand for group in groups for operand in group],
        properties={**properties, "operandSegmentSizes": _packed(i32, *map(len, groups))},
        result_types=result_types,
        regions=regions,
    )


class Slice(NamedTuple):
    offsets: Sequence[Mixed]
    sizes: Sequence[Mixed]
    strides: Sequence[Mixed]

    @staticmethod
    def of(op: Operation) -> "Slice":
        """The slice of any op with MLIR's `offsets`, `static_offsets` and so on."""
        fields: list[list[Mixed]] = []
        for field in Slice._fields:
            static = integers_in(op.properties[f"static_{field}"])
            dynamic = getattr(op, field)
            if static.count(DYNAMIC_INDEX) != len(dynamic):
                raise error_at(op, f"the dynamic {field} do not match their operands")
            fields.append(merge(static, dynamic))
        return Slice(*fields)

    @property
    def operands(self) -> list[list[SSAValue]]:
        return [dynamic_of(field) for field in self]

    @property
    def properties(self) -> dict[str, Attribute]:
        return {
            f"static_{name}": integer_array(static_of(field))
            for name, field in zip(self._fields, self, strict=True)
        }

    def kept(self, op: Operation, rank: int, shape: Sequence[int]) -> list[int]:
        """The dimensions, out of `rank`, that remain in `shape`: a slice may drop sizes of 1."""
        if any(len(field) != rank for field in self):
            raise error_at(op, f"expected {rank} offsets, sizes and strides")
        kept: list[int] = []
        sizes = static_of(self.sizes)
        for axis, size in enumerate(sizes):
            wanted = shape[len(kept)] if len(kept) < len(shape) else None
            can_drop = size == 1 and rank - axis > len(shape) - len(kept)
            if size == wanted or (
                not can_drop and wanted is not None and DYNAMIC_INDEX in (size, wanted)
            ):
                kept.append(axis)
            elif size != 1:
                break
        else:
            if len(kept) == len(shape):
                return kept
        raise error_at(op, f"sizes {_shown(sizes)} do not make the shape {_shown(shape)}")


def _shown(shape: Sequence[int]) -> str:
    return f"[{', '.join('?' if extent == DYNAMIC_INDEX else str(extent) for extent in shape)}]"
