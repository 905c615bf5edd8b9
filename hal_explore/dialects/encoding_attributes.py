"""The encodings of tensor types, and the layout in memory that each one stands for.

Data tiling first gives a tensor an `#iree_encoding.encoding`, which only says what the tensor is
for. Once the target is known, IREE resolves that to an `#iree_encoding.layout`, with the tiles.
"""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    IntegerAttr,
    IntegerType,
    NoneAttr,
    StringAttr,
    TensorType,
)
from xdsl.ir import Attribute, ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from hal_explore.abi.storage import StorageLayout, Swizzle, padded, tiled
from hal_explore.dialects.slices import integer_array, integers_in
from hal_explore.dialects.syntax import optional_setting, write
from hal_explore.errors import Error

_KEYWORD_FIELDS = ("op_type", "role", "user")
"""The fields of an encoding whose value is a bare word. The last two are from 2024."""


def _parse_extents(parser: AttrParser) -> Attribute:
    def extent() -> int:
        return DYNAMIC_INDEX if parser.parse_optional_punctuation("?") else parser.parse_integer()

    return integer_array(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, extent))


def _write_extents(printer: Printer, extents: Attribute) -> None:
    write(printer, "[", ["?" if n == DYNAMIC_INDEX else n for n in integers_in(extents)], "]")


@irdl_attr_definition
class PackedStorageAttr(ParametrizedAttribute):
    """Elements lie back to back, so an `i1` takes one bit."""

    name = "iree_encoding.packed_storage"


@irdl_attr_definition
class IdentityAttr(ParametrizedAttribute):
    """Dense row-major."""

    name = "iree_encoding.identity"


@irdl_attr_definition
class EncodingAttr(ParametrizedAttribute):
    """Which operand of which op a tensor is. It has no layout until IREE resolves it."""

    name = "iree_encoding.encoding"
    fields: DictionaryAttr

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        def field() -> tuple[str, Attribute]:
            key = parser.parse_identifier()
            parser.parse_punctuation("=")
            if key in _KEYWORD_FIELDS:
                return key, StringAttr(parser.parse_identifier())
            if key == "iteration_sizes":
                return key, _parse_extents(parser)
            return key, parser.parse_attribute()

        fields = parser.parse_comma_separated_list(parser.Delimiter.ANGLE, field)
        return [DictionaryAttr(dict(fields))]

    def print_parameters(self, printer: Printer) -> None:
        def write_field(key: str) -> None:
            value = self.fields.data[key]
            write(printer, f"{key} = ")
            if key == "iteration_sizes":
                _write_extents(printer, value)
            else:
                write(printer, cast(StringAttr, value).data if key in _KEYWORD_FIELDS else value)

        with printer.in_angle_brackets():
            printer.print_list(self.fields.data, write_field)


@irdl_attr_definition
class PaddingAttr(ParametrizedAttribute):
    """How many unused elements end each dimension. A `?` is one that IREE has yet to resolve."""

    name = "iree_encoding.padding"
    padding: DenseArrayBase[IntegerType]

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            return [_parse_extents(parser)]

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            _write_extents(printer, self.padding)


@irdl_attr_definition
class LayoutAttr(ParametrizedAttribute):
    """A resolved encoding: one layout for each target that may hold the tensor."""

    name = "iree_encoding.layout"
    layouts: ArrayAttr[Attribute]


class ResolverAttr(ParametrizedAttribute):
    """A target's way to choose tiles. In a `LayoutAttr`, its `encoding_info` has those it chose."""

    configuration: DictionaryAttr | NoneAttr

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        # xDSL prints an attribute that it does not know without its empty brackets.
        if not parser.parse_optional_punctuation("<"):
            return [NoneAttr()]
        given = optional_setting(parser, "configuration", parser.parse_attribute)
        parser.parse_punctuation(">")
        return [NoneAttr() if given is None else given]

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            if isinstance(self.configuration, DictionaryAttr):
                write(printer, "configuration = ", self.configuration)


@irdl_attr_definition
class CpuResolverAttr(ResolverAttr):
    name = "iree_cpu.cpu_encoding_resolver"


@irdl_attr_definition
class VmvxResolverAttr(ResolverAttr):
    name = "iree_cpu.vmvx_encoding_resolver"


@irdl_attr_definition
class GpuResolverAttr(ResolverAttr):
    name = "iree_gpu.gpu_encoding_resolver"


ATTRIBUTES = (
    *(PackedStorageAttr, IdentityAttr, EncodingAttr, PaddingAttr, LayoutAttr),
    *(CpuResolverAttr, VmvxResolverAttr, GpuResolverAttr),
)


def encoding_of(type: Attribute | None) -> Attribute | None:
    """The encoding of a tensor type, and None for a plain tensor or any other type."""
    if type.__class__ is not TensorType:
        return None
    encoding = cast("TensorType", type).encoding
    return None if encoding.__class__ is NoneAttr else encoding


def has_packed_storage(type: Attribute) -> bool:
    encoding = encoding_of(type)
    return encoding is not None and PackedStorageAttr() in _alternatives(encoding)


def layout_of(type: Attribute | None) -> StorageLayout | None:
    """How a tensor lies in memory, or None if it is dense row-major.

    An encoding that is not yet resolved changes nothing.

    Raises:
        Error: If the type does not say where the elements lie. The message follows "cannot run".
    """
    if (encoding := encoding_of(type)) is None:
        return None
    rank = len(cast("TensorType", type).shape)
    try:
        layouts = {_layout(alternative, rank) for alternative in _alternatives(encoding)}
        if len(layouts) != 1:
            raise Error("it does not have one layout for all devices")
    except Error as error:
        raise Error(f"on this encoding, since {error.message}: {encoding}") from None
    return layouts.pop()


def _alternatives(encoding: Attribute) -> Sequence[Attribute]:
    if isinstance(encoding, EncodingAttr) and "layouts" in encoding.fields.data:
        return _items(encoding.fields.data["layouts"])  # Where early 3.x put them.
    return encoding.layouts.data if isinstance(encoding, LayoutAttr) else [encoding]


def _layout(encoding: Attribute, rank: int) -> StorageLayout | None:
    match encoding:
        case PackedStorageAttr() | IdentityAttr() | EncodingAttr():
            return None
        case PaddingAttr():
            padding = integers_in(encoding.padding)
            if DYNAMIC_INDEX in padding or not any(padding):
                return None
            if len(padding) != rank or min(padding) < 0:
                raise Error(f"its padding does not fit a tensor of rank {rank}")
            return padded(padding)
        case ResolverAttr():
            return _tiles(_entry(encoding.configuration, "encoding_info"), rank)
        case _:
            raise Error("we do not know where it puts the elements")


def _tiles(info: Attribute, rank: int) -> StorageLayout | None:
    dimensions, sizes, order = (
        _integers(_entry(info, key)) for key in ("innerDimsPos", "innerTileSizes", "outerDimsPerm")
    )
    entries = cast(DictionaryAttr, info).data
    if "scalableTiles" in entries and any(_integers(entries["scalableTiles"])):
        raise Error("its tiles are scalable, so their size depends on the processor")
    if DYNAMIC_INDEX in sizes:
        raise Error("its tiles are dynamic, so their size depends on IREE's runtime")
    if len(dimensions) != len(sizes):
        raise Error("it does not have a tile size for each tiled dimension")
    order = order or list(range(rank))
    if not sizes and order == list(range(rank)):
        return None
    swizzle = _swizzle(entries["swizzle"]) if "swizzle" in entries else None
    return tiled(rank, list(zip(dimensions, sizes, strict=True)), order, swizzle)


def _swizzle(swizzle: Attribute) -> Swizzle:
    """Each factor is a list of its kind, its size, and facts that do not move any element."""
    factors = [
        [size for factor in _items(side) for size in _integers(ArrayAttr(_items(factor)[1:2]))]
        for side in _items(_entry(swizzle, "expandShape"))
    ]
    return Swizzle(factors, _integers(_entry(swizzle, "permutation")))


def _entry(dictionary: Attribute, key: str) -> Attribute:
    if not isinstance(dictionary, DictionaryAttr) or key not in dictionary.data:
        raise Error(f"it has no {key}")
    return dictionary.data[key]


def _items(array: Attribute) -> Sequence[Attribute]:
    if array.__class__ is not ArrayAttr:
        raise Error(f"{array} is not a list")
    return cast("ArrayAttr[Attribute]", array).data


def _integers(array: Attribute) -> list[int]:
    items = _items(array)
    if any(item.__class__ is not IntegerAttr for item in items):
        raise Error(f"{array} is not a list of integers")
    return [cast("IntegerAttr", item).value.data for item in items]
