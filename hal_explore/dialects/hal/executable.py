"""Executables, their variants, and what those export."""

from collections.abc import Iterator, Sequence
from typing import Self

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IndexType,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    i1,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, Pure
from xdsl.utils.hints import isa

from hal_explore.abi.entry_point import ARGUMENTS
from hal_explore.dialects import util
from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.hal.attributes import DeviceType, LayoutAttr, TargetAttr
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.signatures import Signature, write_body, write_region_signature
from hal_explore.dialects.symbols import ContainerOp, SymbolOp
from hal_explore.dialects.syntax import (
    INDEX,
    clause,
    int_of,
    optional_clause,
    parse_attribute_of,
    parse_inherent,
    parse_keyword_attributes,
    parse_ordinal,
    parse_symbol,
    write,
    write_clause,
    write_keyword_attributes,
    write_properties,
    write_symbol,
)

Function = func.FuncOp | util.FunctionOp
_COUNT_TYPES = (INDEX, INDEX, INDEX)


class _Container(ContainerOp):
    def verify_(self) -> None:
        seen: dict[int, ExportOp] = {}
        for export in self.body.ops:
            if isinstance(export, ExportOp) and (ordinal := int_of(export.ordinal)) is not None:
                first = seen.setdefault(ordinal, export)
                if first is not export:
                    raise error_at(
                        export,
                        f"duplicate export ordinal {ordinal}: @{first.sym_name.data} has it too",
                        "ordinals are unique within a variant",
                    )


@op_definition
class ExecutableOp(_Container):
    name = "hal.executable"


@op_definition
class SourceOp(_Container):
    """A hand-written executable, which holds its exports without a variant."""

    name = "hal.executable.source"


@op_definition
class VariantOp(_Container):
    name = "hal.executable.variant"
    target = prop_def(TargetAttr)
    objects = opt_prop_def(Attribute)
    sources = opt_prop_def(Attribute)

    @classmethod
    def _parse_clauses(cls, parser: Parser) -> dict[str, Attribute | None]:
        return {
            "target": clause(parser, "target", lambda: parse_attribute_of(parser, TargetAttr)),
            "objects": optional_clause(parser, "objects", parser.parse_attribute),
            "sources": optional_clause(parser, "sources", parser.parse_attribute),
        }

    def _print_clauses(self, printer: Printer) -> None:
        for keyword in ("target", "objects", "sources"):
            write_clause(printer, keyword, self.properties.get(keyword))


class _End(IRDLOperation):
    """A terminator that only MLIR's generic form shows."""

    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict"


@op_definition
class ExecutableEndOp(_End):
    name = "hal.executable_end"


@op_definition
class VariantEndOp(_End):
    name = "hal.executable.variant_end"


@op_definition
class SourceEndOp(_End):
    name = "hal.executable.source_end"


@op_definition
class BinaryOp(SymbolOp):
    name = "hal.executable.binary"
    data = opt_prop_def(Attribute)
    format = opt_prop_def(StringAttr)
    mime_type = opt_prop_def(StringAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = parse_symbol(parser) | parse_inherent(parser, _BINARY_PROPERTIES)
        return cls.build(properties=properties, attributes=parse_keyword_attributes(parser))

    def print(self, printer: Printer) -> None:
        write_symbol(printer, self.sym_name, self.sym_visibility)
        write_properties(printer, self, _BINARY_PROPERTIES)
        write_keyword_attributes(printer, self.attributes)


_BINARY_PROPERTIES = ("format", "data", "mime_type")
_EXPORT_PROPERTIES = ("workgroup_size", "subgroup_size", "workgroup_local_memory", "source_locs")


def _parse_named_region(parser: Parser, keyword: str, results: Sequence[Attribute]) -> Region:
    """Read `keyword(%args) -> results {...}`, or give an empty region."""
    if not parser.parse_optional_keyword(keyword):
        return Region()
    start = parser.pos
    signature = Signature(parser)
    if tuple(signature.outputs) != tuple(results):
        parser.raise_error(f"a {keyword} region returns {', '.join(map(str, results))}", start)
    return parser.parse_region(signature.arguments)


@op_definition
class ExportOp(SymbolOp):
    name = "hal.executable.export"
    ordinal = opt_prop_def(IntegerAttr[IndexType])
    layout = prop_def(LayoutAttr)
    condition_fallback = opt_prop_def(SymbolRefAttr)
    workgroup_size = opt_prop_def(Attribute)
    subgroup_size = opt_prop_def(Attribute)
    workgroup_local_memory = opt_prop_def(Attribute)
    source_locs = opt_prop_def(Attribute)
    bare_count = opt_prop_def(UnitAttr)
    """Set when the count region follows the attributes with no keyword, as it did until 3.x."""
    count = region_def()
    condition = region_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = parse_symbol(parser)
        properties["ordinal"] = optional_clause(parser, "ordinal", lambda: parse_ordinal(parser))
        properties["layout"] = clause(
            parser, "layout", lambda: parse_attribute_of(parser, LayoutAttr)
        )
        condition = _parse_named_region(parser, "condition", [i1])
        properties["condition_fallback"] = optional_clause(
            parser, "fallback", parser.parse_attribute
        )
        count = _parse_named_region(parser, "count", _COUNT_TYPES)
        properties |= parse_inherent(parser, _EXPORT_PROPERTIES)
        attributes = parse_keyword_attributes(parser)
        if not count.blocks and (bare := parser.parse_optional_region()):
            count, properties["bare_count"] = bare, UnitAttr()
        return cls.build(properties=properties, attributes=attributes, regions=[count, condition])

    def print(self, printer: Printer) -> None:
        write_symbol(printer, self.sym_name, self.sym_visibility)
        write_clause(printer, "ordinal", int_of(self.ordinal))
        write_clause(printer, "layout", self.layout)
        if self.condition.blocks:
            printer.print_string(" condition")
            write_region_signature(printer, self.condition, [i1])
            write_body(printer, self.condition)
        write_clause(printer, "fallback", self.condition_fallback)
        if self.count.blocks and not self.bare_count:
            printer.print_string(" count")
            write_region_signature(printer, self.count, _COUNT_TYPES)
            write_body(printer, self.count)
        write_properties(printer, self, _EXPORT_PROPERTIES)
        write_keyword_attributes(printer, self.attributes)
        if self.count.blocks and self.bare_count:
            printer.print_string(" ")
            printer.print_region(self.count)

    def verify_(self) -> None:
        for region, types in ((self.count, _COUNT_TYPES), (self.condition, (i1,))):
            _verify_returns(self, region, types)
        if self.get_attr_or_prop("workgroup_size") is not None:
            _ = self.size
        function = self.function
        if function and has_arguments_or_results(function) and not is_entry_point(function):
            raise error_at(
                function,
                f"exported function @{self.sym_name.data} must have no arguments or results",
                "a kernel gets its buffers from hal.interface.binding.subspan "
                "and its scalars from hal.interface.constant.load",
            )

    def flatten(self) -> None:
        """Rewrite the layout without sets, and drop the list that mapped operands onto them."""
        self.layout = self.layout.flattened()
        self.attributes.pop("hal.interface.bindings", None)

    @property
    def size(self) -> tuple[int, int, int]:
        """The workgroup size."""
        given = self.get_attr_or_prop("workgroup_size") or ArrayAttr(())
        if isa(given, ArrayAttr[IntegerAttr]) and len(given) <= 3:
            x, y, z = [*(extent.value.data for extent in given), 1, 1, 1][:3]
            if all(0 < extent < 2**32 for extent in (x, y, z)):
                return x, y, z
        raise error_at(self, f"workgroup_size must be up to three positive integers, not {given}")

    @property
    def inner_module(self) -> ModuleOp | None:
        siblings = self.parent.ops if self.parent else ()
        return next((op for op in siblings if isinstance(op, ModuleOp)), None)

    @property
    def function(self) -> Function | None:
        module = self.inner_module
        return function_named(module.body.block, self.sym_name.data) if module else None


def is_public(function: Function) -> bool:
    return function.sym_visibility is None or function.sym_visibility.data == "public"


def has_arguments_or_results(function: Function) -> bool:
    return bool(function.function_type.inputs.data or function.function_type.outputs.data)


def is_entry_point(function: Function) -> bool:
    """Whether `hal-to-vmvx`, or IREE's own conversion, has given the function its arguments."""
    inputs = function.function_type.inputs.data
    return len(inputs) == len(ARGUMENTS) and isinstance(
        inputs[ARGUMENTS.index("bindings")], util.ListType
    )


def function_named(block: Block, name: str) -> Function | None:
    return next((f for f in block.ops if isinstance(f, Function) and f.sym_name.data == name), None)


def enclosing_function(op: Operation) -> Function | None:
    parent = op.parent_op()
    while parent is not None and not isinstance(parent, Function):
        parent = parent.parent_op()
    return parent


def exports_in(root: Operation) -> Iterator[ExportOp]:
    """Every export, in IR order. Faster than a walk, since it stays out of functions."""
    for region in root.regions:
        for block in region.blocks:
            for op in block.ops:
                if isinstance(op, ExportOp):
                    yield op
                elif not isinstance(op, Function):
                    yield from exports_in(op)


def _verify_returns(op: Operation, region: Region, types: Sequence[Attribute]) -> None:
    for block in region.blocks:
        last = block.last_op
        if isinstance(last, ReturnOp) and tuple(last.operand_types) != tuple(types):
            raise error_at(last, f"this region of {op.name} returns {', '.join(map(str, types))}")


class _DeviceFunction(IRDLOperation):
    """A region that the host evaluates once for a device."""

    body = region_def()
    function_type = prop_def(FunctionType)
    arg_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    res_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    keys = opt_prop_def(ArrayAttr[StringAttr])
    traits = traits_def(IsolatedFromAbove())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        signature = Signature(parser)
        properties = signature.properties
        if parser.parse_optional_keyword("as"):
            keys = parser.parse_optional_comma_separated_list(
                parser.Delimiter.PAREN, parser.parse_str_literal
            )
            keys = [parser.parse_str_literal()] if keys is None else keys
            properties["keys"] = ArrayAttr(map(StringAttr, keys))
        attributes = parse_keyword_attributes(parser)
        body = parser.parse_region(signature.arguments)
        return cls.create(properties=properties, attributes=attributes, regions=[body])

    def print(self, printer: Printer) -> None:
        write_region_signature(printer, self.body, self.function_type.outputs.data)
        if self.keys is not None:
            keys = self.keys.data
            write(printer, *((" as ", keys) if len(keys) == 1 else (" as (", keys, ")")))
        write_keyword_attributes(printer, self.attributes)
        write_body(printer, self.body)

    def verify_(self) -> None:
        if not self.body.blocks:
            raise error_at(self, f"{self.name} needs a body")
        _verify_returns(self, self.body, self.function_type.outputs.data)


@op_definition
class ConditionOp(_DeviceFunction):
    name = "hal.executable.condition"


@op_definition
class ConstantBlockOp(_DeviceFunction):
    name = "hal.executable.constant.block"


@op_definition
class ConstantLoadOp(IRDLOperation):
    name = "hal.executable.constant.load"
    key = prop_def(StringAttr)
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$key attr-dict `:` type($result)"


@op_definition
class DeviceQueryOp(IRDLOperation):
    name = "hal.device.query"
    device = operand_def(DeviceType)
    category = prop_def(StringAttr)
    key = prop_def(StringAttr)
    default_value = opt_prop_def(Attribute)
    ok = result_def(i1)
    value = result_def()
    traits = traits_def(Pure())
    assembly_format = (
        "`<` $device `:` type($device) `>` `key` `(` $category `:` `` `:` $key `)` "
        "`:` type($ok) `,` type($value) (`=` $default_value^)? attr-dict-with-keyword"
    )


@op_definition
class ReturnOp(AbstractYieldOperation[Attribute]):
    name = "hal.return"
    traits = traits_def(IsTerminator())


OPS = (
    ExecutableOp,
    SourceOp,
    VariantOp,
    ExecutableEndOp,
    VariantEndOp,
    SourceEndOp,
    BinaryOp,
    ExportOp,
    ConditionOp,
    ConstantBlockOp,
    ConstantLoadOp,
    DeviceQueryOp,
    ReturnOp,
)


def variants_in(root: Operation) -> Iterator[VariantOp]:
    for op in (op for region in root.regions for block in region.blocks for op in block.ops):
        if isinstance(op, VariantOp):
            yield op
        elif op.name in ("builtin.module", "hal.executable"):
            yield from variants_in(op)
