"""Memref ops in today's syntax and in older ones, which put their settings in `{...}`."""

from collections.abc import Sequence
from typing import Self, cast

from xdsl.dialects.builtin import (
    AnyDenseElement,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    UnitAttr,
    VectorType,
    i64,
)
from xdsl.dialects.memref import GetGlobalOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    operand_def,
    opt_prop_def,
    opt_result_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    MemoryAllocEffect,
    MemoryReadEffect,
    MemoryWriteEffect,
    Pure,
    SymbolOpInterface,
)

from hal_explore.abi.packing import pack
from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.dense import dense_array, dense_text
from hal_explore.dialects.dispatch import verify_dynamic_dims
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, shape_of, stored_type
from hal_explore.dialects.syntax import (
    INDEX,
    define,
    int_of,
    optional_setting,
    parse_colon_type,
    parse_indices,
    parse_optional_indices,
    write,
)

_HINTS = ("alignment", "nontemporal", "invariant")


def _parse_memref_type(parser: Parser) -> MemRefType[Attribute]:
    start = parser.pos
    if not isinstance(type := parse_colon_type(parser), MemRefType):
        parser.raise_error("expected a memref type", start)
    return cast(MemRefType[Attribute], type)


class Access(IRDLOperation):
    """A load or store of one element, or in the `vector` dialect of several that are adjacent."""

    alignment = opt_prop_def(IntegerAttr)
    nontemporal = opt_prop_def(IntegerAttr)
    invariant = opt_prop_def(IntegerAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        is_store = issubclass(cls, StoreOp)
        is_vector = cls.name.startswith("vector.")
        names = [parser.parse_unresolved_operand()]
        if is_store:
            parser.parse_punctuation(",")
            names.append(parser.parse_unresolved_operand())
        indices = parse_indices(parser, parser.Delimiter.SQUARE)
        hints: dict[str, Attribute] = {}
        while hint := parser.parse_optional_keyword_in(_HINTS):
            parser.parse_punctuation("=" if is_vector else "(")
            hints[hint] = IntegerAttr(parser.parse_integer(), 64 if hint == "alignment" else 1)
            if not is_vector:
                parser.parse_punctuation(")")
        attributes = parser.parse_optional_attr_dict()
        memref = _parse_memref_type(parser)
        if is_vector:
            parser.parse_punctuation(",")
        moved = parser.parse_type() if is_vector else memref.element_type
        operands = parser.resolve_operands(
            names, [moved, memref] if is_store else [memref], parser.pos
        )
        return cls.create(
            operands=[*operands, *indices],
            result_types=[] if is_store else [moved],
            properties=hints,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        assert isinstance(self, LoadOp | StoreOp)
        is_vector = self.name.startswith("vector.")
        operands = [self.value, self.memref] if isinstance(self, StoreOp) else [self.memref]
        write(printer, " ", operands, "[", self.indices, "]")
        for hint, value in self.properties.items():
            text = str(value).partition(" :")[0]
            printer.print_string(f" {hint} = {text}" if is_vector else f" {hint}({text})")
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.memref.type)
        if is_vector:
            write(printer, ", ", self.value.type)

    def verify_(self) -> None:
        assert isinstance(self, LoadOp | StoreOp)
        type = cast(MemRefType[Attribute], self.memref.type)
        if len(self.indices) != len(type.shape):
            raise error_at(self, f"{type} takes {len(type.shape)} indices, not {len(self.indices)}")
        moved = self.value.type
        if (
            self.name.startswith("vector.")
            and isinstance(moved, VectorType)
            and moved != type.element_type
        ):
            moved = cast(VectorType[Attribute], moved).element_type
        if moved != type.element_type:
            raise error_at(self, f"{type} does not hold {self.value.type}")


class LoadOp(Access):
    memref = operand_def(MemRefType[Attribute])
    indices = var_operand_def(IndexType)
    value = result_def()
    traits = traits_def(MemoryReadEffect())


class StoreOp(Access):
    value = operand_def()
    memref = operand_def(MemRefType[Attribute])
    indices = var_operand_def(IndexType)
    traits = traits_def(MemoryWriteEffect())


def _optional_alignment(parser: Parser) -> Attribute | None:
    return optional_setting(parser, "alignment", lambda: IntegerAttr(parser.parse_integer(), i64))


def _print_alignment_and_attributes(op: "AllocOp | GlobalOp", printer: Printer) -> None:
    if op.alignment is not None:
        printer.print_string(f" alignment = {int_of(op.alignment)}")
    printer.print_op_attributes(op.attributes)


class AllocOp(IRDLOperation):
    dynamic_sizes = var_operand_def(IndexType)
    symbols = var_operand_def(IndexType)
    alignment = opt_prop_def(IntegerAttr)
    memref = result_def(MemRefType[Attribute])
    traits = traits_def(MemoryAllocEffect())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        sizes = parse_indices(parser, parser.Delimiter.PAREN)
        symbols = parse_optional_indices(parser, parser.Delimiter.SQUARE)
        return cls.build(
            operands=[sizes, symbols],
            properties={"alignment": _optional_alignment(parser)},
            attributes=parser.parse_optional_attr_dict(),
            result_types=[_parse_memref_type(parser)],
        )

    def print(self, printer: Printer) -> None:
        write(printer, "(", self.dynamic_sizes, ")")
        if self.symbols:
            write(printer, "[", self.symbols, "]")
        _print_alignment_and_attributes(self, printer)
        write(printer, " : ", self.memref.type)

    def verify_(self) -> None:
        verify_dynamic_dims(
            self, self.memref.type, self.memref.type.get_shape(), len(self.dynamic_sizes)
        )


@op_definition
class GlobalOp(IRDLOperation):
    name = "memref.global"
    sym_name = prop_def(StringAttr)
    sym_visibility = opt_prop_def(StringAttr)
    type = prop_def(MemRefType[Attribute])
    initial_value = opt_prop_def(Attribute)
    constant = opt_prop_def(UnitAttr)
    alignment = opt_prop_def(IntegerAttr)
    traits = traits_def(SymbolOpInterface())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        visibility = parser.parse_optional_str_literal()
        properties: dict[str, Attribute | None] = {
            "sym_visibility": StringAttr(visibility) if visibility else None,
            "constant": UnitAttr() if parser.parse_optional_keyword("constant") else None,
            "sym_name": parser.parse_symbol_name(),
            "type": (type := _parse_memref_type(parser)),
        }
        if parser.parse_optional_punctuation("="):
            properties["initial_value"] = cls._parse_initial_value(parser, type)
        properties["alignment"] = _optional_alignment(parser)
        return cls.build(properties=properties, attributes=parser.parse_optional_attr_dict())

    @staticmethod
    def _parse_initial_value(parser: Parser, type: MemRefType[Attribute]) -> Attribute:
        tensor = TensorType(type.element_type, type.get_shape())
        match parser.parse_keyword_in(("uninitialized", "dense", "dense_resource")):
            case "uninitialized":
                return UnitAttr()
            case "dense":
                return parser.parse_dense_int_or_fp_elements_attr(
                    cast("TensorType[AnyDenseElement]", tensor)
                )
            case _:
                with parser.in_angle_brackets():
                    handle = parser.expect(
                        parser.parse_optional_identifier_or_str_literal, "expected a name"
                    )
                return DenseResourceAttr.from_params(handle, tensor)

    def print(self, printer: Printer) -> None:
        if self.sym_visibility:
            write(printer, " ", self.sym_visibility)
        if self.constant:
            write(printer, " constant")
        write(printer, " ", SymbolRefAttr(self.sym_name), " : ", self.type)
        match self.initial_value:
            case DenseIntOrFPElementsAttr() as dense:
                printer.print_string(f" = {dense_text(dense)}")  # pyright: ignore[reportUnknownArgumentType]
            case DenseResourceAttr() as resource:
                printer.print_string(" = ")
                resource.print_without_type(printer)
            case other:
                printer.print_string(" = uninitialized" if other else "")
        _print_alignment_and_attributes(self, printer)


MAX_CONSTANT_BYTES = 1 << 26


def table_bytes(function: Operation, use: GetGlobalOp) -> bytes:
    """The contents of the constant that a `memref.get_global` names."""
    table = global_named(function, use.name_.root_reference.data)
    type = stored_type(use.memref.type)
    assert table is not None
    assert type is not None
    values = dense_array(table.initial_value)  # pyright: ignore[reportArgumentType]
    if values.nbytes > MAX_CONSTANT_BYTES:
        raise cannot_run(use, f"of a constant over {MAX_CONSTANT_BYTES:,} bytes")
    return pack(values, type).tobytes()


def global_named(function: Operation, name: str) -> GlobalOp | None:
    siblings = function.parent.ops if function.parent else ()
    return next(
        (op for op in siblings if isinstance(op, GlobalOp) and op.sym_name.data == name), None
    )


@op_definition
class CopyOp(IRDLOperation):
    name = "memref.copy"
    source = operand_def()
    target = operand_def()
    assembly_format = "$source `,` $target attr-dict `:` type($source) `to` type($target)"


@op_definition
class DimOp(IRDLOperation):
    name = "memref.dim"
    source = operand_def()
    index = operand_def(IndexType)
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "attr-dict $source `,` $index `:` type($source)"


class CastOp(IRDLOperation):
    """The same elements under another type."""

    source = operand_def()
    result = result_def()
    traits = traits_def(Pure())


_CAST = "$source attr-dict `:` type($source) `to` type($result)"


@op_definition
class AssumeAlignmentOp(IRDLOperation):
    """It has a result today, and had none in 2024."""

    name = "memref.assume_alignment"
    source = operand_def(MemRefType[Attribute])
    alignment = prop_def(IntegerAttr)
    result = opt_result_def(MemRefType[Attribute])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        has_result = _follows_results(parser, cls.name)
        name = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        alignment = IntegerAttr(parser.parse_integer(), 32)
        attributes = parser.parse_optional_attr_dict()
        type = _parse_memref_type(parser)
        return cls.create(
            operands=[parser.resolve_operand(name, type)],
            result_types=[type] if has_result else [],
            properties={"alignment": alignment},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.source, ", ", self.alignment.value.data)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.source.type)


class MetadataOp(IRDLOperation):
    """A memref's base, as one of rank 0, and its offset from that, its sizes and its strides."""

    source = operand_def(MemRefType[Attribute])
    base = result_def(MemRefType[Attribute])
    offset = result_def(IndexType)
    numbers = var_result_def(IndexType)
    traits = traits_def(Pure())

    @staticmethod
    def of(source: SSAValue) -> "MetadataOp":
        base = MemRefType(element_of(source.type), ())
        numbers = [INDEX] * (1 + 2 * len(shape_of(source.type)))
        return StridedMetadataOp.create(operands=[source], result_types=[base, *numbers])

    @property
    def sizes(self) -> Sequence[SSAValue]:
        return self.numbers[: len(self.numbers) // 2]

    @property
    def strides(self) -> Sequence[SSAValue]:
        return self.numbers[len(self.numbers) // 2 :]

    def verify_(self) -> None:
        type = self.source.type
        is_base = not shape_of(self.base.type) and element_of(self.base.type) == element_of(type)
        if not is_base or len(self.numbers) != 2 * len(shape_of(type)):
            raise error_at(self, "this gives a base, an offset, and each size and stride")


_METADATA = "$source `:` type($source) `->` type(results) attr-dict"


def _follows_results(parser: Parser, name: str) -> bool:
    text = parser.lexer.input.content
    start = text.rfind(name, 0, parser.pos)
    return text[max(start - 80, 0) : start].rstrip().endswith("=")


ElementLoadOp = define(LoadOp, "memref.load")
ElementStoreOp = define(StoreOp, "memref.store")
HeapAllocOp = define(AllocOp, "memref.alloc")
StridedMetadataOp = define(MetadataOp, "memref.extract_strided_metadata", assembly_format=_METADATA)

OPS = (
    ElementLoadOp,
    ElementStoreOp,
    HeapAllocOp,
    define(AllocOp, "memref.alloca"),
    define(LoadOp, "vector.load"),
    define(StoreOp, "vector.store"),
    GlobalOp,
    CopyOp,
    DimOp,
    define(CastOp, "memref.cast", assembly_format=_CAST),
    define(CastOp, "memref.memory_space_cast", assembly_format=_CAST),
    AssumeAlignmentOp,
    StridedMetadataOp,
    define(MetadataOp, "iree_codegen.extract_strided_metadata", assembly_format=_METADATA),
)
