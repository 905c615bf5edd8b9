"""Where code generation keeps a kernel's workgroup count and size until it moves them to the export."""

import re
from typing import Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    SymbolRefAttr,
    i64,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Operation, Region
from xdsl.irdl import (
    IRDLOperation,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.rewriter import Rewriter
from xdsl.traits import IsolatedFromAbove, IsTerminator

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.dispatch import CountFromSliceOp
from hal_explore.dialects.hal.executable import ExportOp, ReturnOp
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.slices import (
    Mixed,
    dynamic_of,
    integer_array,
    integers_in,
    merge,
    static_of,
)
from hal_explore.dialects.syntax import index_attr, optional_setting, parse_integers, write

# `#iree_codegen.translation_info` changes with every release, so it stays opaque but for these.
_SIZE = re.compile(r"\bworkgroup_size = \[([\d, ]+)\]")
_SUBGROUP_SIZE = re.compile(r"\] subgroup_size = (\d+)")


@op_definition
class DispatchConfigOp(IRDLOperation):
    """Stands beside a kernel's function. Its region gives the workgroup count, as an export's does."""

    name = "iree_codegen.dispatch_config"
    function_ref = prop_def(SymbolRefAttr)
    workgroup_size = opt_prop_def(DenseArrayBase)
    subgroup_size = opt_prop_def(IntegerAttr)
    workgroup_local_memory = opt_prop_def(IntegerAttr)
    count = region_def()
    traits = traits_def(IsolatedFromAbove())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {
            "function_ref": SymbolRefAttr(parser.parse_symbol_name())
        }
        if size := optional_setting(parser, "workgroup_size", lambda: parse_integers(parser)):
            properties["workgroup_size"] = integer_array(size)
        for key, type in (("subgroup_size", i64), ("workgroup_local_memory", IndexType())):
            if (value := optional_setting(parser, key, parser.parse_integer)) is not None:
                properties[key] = IntegerAttr(value, type)
        regions = [parser.parse_region()]
        attributes = parser.parse_optional_attr_dict()
        return cls.create(properties=properties, attributes=attributes, regions=regions)

    def print(self, printer: Printer) -> None:
        write(printer, " ", self.function_ref)
        if self.workgroup_size is not None:
            printer.print_string(f" workgroup_size = {list(integers_in(self.workgroup_size))}")
        for key in ("subgroup_size", "workgroup_local_memory"):
            if isinstance(value := self.properties.get(key), IntegerAttr):
                printer.print_string(f" {key} = {value.value.data}")
        printer.print_string(" ")
        printer.print_region(self.count)
        printer.print_op_attributes(self.attributes)


@op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    name = "iree_codegen.yield"
    traits = traits_def(IsTerminator())


@op_definition
class CountHintOp(IRDLOperation):
    """Asks for at least this many workgroups along x, y and z."""

    name = "iree_codegen.workgroup_count_hint"
    sizes = var_operand_def(IndexType)
    static_sizes = prop_def(DenseArrayBase)

    @property
    def counts(self) -> list[Mixed]:
        return merge(integers_in(self.static_sizes), self.sizes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_count() -> Mixed:
            return parser.parse_optional_operand(IndexType()) or parser.parse_integer()

        counts = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_count)
        return cls.create(
            operands=dynamic_of(counts),
            properties={"static_sizes": integer_array(static_of(counts))},
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        counts = [str(count) if isinstance(count, int) else count for count in self.counts]
        write(printer, "(", counts, ")")
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        static = integers_in(self.static_sizes)
        if len(static) > 3 or static.count(DYNAMIC_INDEX) != len(self.sizes):
            raise error_at(
                self, "expected up to three counts, with an operand for each dynamic one"
            )


def is_left_open(count: Region) -> bool:
    """Whether a count region leaves the count to whoever distributes the kernel."""
    ending = count.blocks[0].last_op if count.blocks else None
    operands = ending.operands if ending else ()
    return any(isinstance(operand.owner, CountFromSliceOp) for operand in operands)


def completed(export: ExportOp) -> ExportOp:
    """A copy of an export, with the count and sizes that code generation has settled so far."""
    copy = export.clone()
    if export.function:
        take_sizes(copy, export.function)
    for op in export.inner_module.ops if export.inner_module else ():
        if isinstance(op, DispatchConfigOp) and op.function_ref.root_reference == export.sym_name:
            take_config(copy, op)
    return copy


def take_sizes(export: ExportOp, function: Operation) -> None:
    """Give an export that has no workgroup size the one in its function's attributes."""
    if export.get_attr_or_prop("workgroup_size") is not None:
        return
    info = str(function.attributes.get("translation_info")).partition(", {")[0]
    if size := _SIZE.search(info):
        _set_size(export, [*map(int, size[1].split(","))])
    elif known := function.attributes.get("gpu.known_block_size"):
        _set_size(export, [*integers_in(known)])
    if subgroup := _SUBGROUP_SIZE.search(info):
        export.subgroup_size = index_attr(int(subgroup[1]))


def take_config(export: ExportOp, config: DispatchConfigOp) -> None:
    if config.workgroup_size is not None:
        _set_size(export, [*integers_in(config.workgroup_size)])
    if config.subgroup_size is not None:
        export.subgroup_size = index_attr(config.subgroup_size.value.data)
    count = config.count.clone()
    for block in count.blocks:
        if isinstance(ending := block.last_op, YieldOp):
            Rewriter.replace_op(ending, ReturnOp(*ending.operands))
    for block in list(export.count.blocks):
        export.count.erase_block(block, safe_erase=False)
    count.move_blocks(export.count)


def _set_size(export: ExportOp, size: list[int]) -> None:
    export.workgroup_size = ArrayAttr(map(index_attr, size))


OPS = (DispatchConfigOp, YieldOp, CountHintOp)
