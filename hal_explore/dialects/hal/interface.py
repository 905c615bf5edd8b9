"""The ops through which a kernel sees its dispatch: workgroups, push constants and bindings."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Self, cast

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    IndexType,
    IntegerAttr,
    MemRefType,
    ModuleOp,
    ShapedType,
    StringAttr,
    TensorType,
    i32,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from hal_explore.abi.layout import DESCRIPTOR_TYPES, DescriptorFlags, PipelineLayout, Slot
from hal_explore.dialects.codegen import StoreToBufferOp
from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.dispatch import DispatchTensorType, StoreOp, verify_dynamic_dims
from hal_explore.dialects.hal.attributes import LayoutAttr, flags_text, parse_flags
from hal_explore.dialects.hal.executable import (
    ExportOp,
    Function,
    enclosing_function,
    function_named,
)
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import integer_bits
from hal_explore.dialects.slices import Mixed, merge, segmented
from hal_explore.dialects.syntax import (
    INDEX,
    clause,
    index_attr,
    int_of,
    optional_clause,
    parse_attribute_of,
    parse_colon_type,
    parse_optional_indices,
    parse_ordinal,
    write,
    write_clause,
)
from hal_explore.dialects.upstream.forall import ForallOp
from hal_explore.errors import Error, counted


class WorkgroupOp(IRDLOperation):
    QUANTITY: ClassVar[str] = ""
    dimension = prop_def(IntegerAttr[IndexType])
    upper_bound = opt_prop_def(IntegerAttr[IndexType])
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = (
        "`[` $dimension `]` (`upper_bound` $upper_bound^)? attr-dict `:` type($result)"
    )

    @property
    def axis(self) -> int:
        return self.dimension.value.data

    @property
    def argument_name(self) -> str:
        """What IREE calls the result, and what the entry point calls the argument."""
        return f"workgroup_{self.QUANTITY}_{'xyz'[self.axis]}"

    def verify_(self) -> None:
        if not 0 <= self.axis < 3:
            raise error_at(
                self,
                f"workgroup dimension {self.axis} is out of bounds",
                "use 0, 1 or 2 for x, y or z",
            )


@op_definition
class WorkgroupIdOp(WorkgroupOp):
    name = "hal.interface.workgroup.id"
    QUANTITY: ClassVar[str] = "id"


@op_definition
class WorkgroupSizeOp(WorkgroupOp):
    name = "hal.interface.workgroup.size"
    QUANTITY: ClassVar[str] = "size"


@op_definition
class WorkgroupCountOp(WorkgroupOp):
    name = "hal.interface.workgroup.count"
    QUANTITY: ClassVar[str] = "count"


class LayoutUser(IRDLOperation):
    """An op that names a part of the layout. Until 2024-08, only the export had that layout."""

    layout = opt_prop_def(LayoutAttr)
    alignment = opt_prop_def(IntegerAttr[IndexType])
    traits = traits_def(Pure())

    def verify_against(self, layout: PipelineLayout) -> None:
        raise NotImplementedError

    def verify_(self) -> None:
        if self.layout:
            self.verify_against(self.layout.layout)
        for export in exports_reaching(self):
            self.verify_against(export.layout.layout)

    def attach(self, layout: LayoutAttr) -> None:
        """Rewrite the op to the newer syntax, in which it carries the layout itself."""
        self.layout = layout
        self.properties.pop("descriptor_type", None)
        if not layout.data.has_sets:
            self.properties.pop("set", None)

    def flatten(self, layout: LayoutAttr) -> None:
        """Rewrite the op to the syntax that has no descriptor sets."""
        if isinstance(self, SubspanOp):
            self.binding = index_attr(layout.layout.flat_index(*self.slot))
        self.attach(layout.flattened())

    def required_layout(self) -> LayoutAttr:
        """The layout that the runtime binds: the export's, or without one, the op's own."""
        layouts = {export.layout for export in exports_reaching(self)}
        if len(layouts) == 1:
            return layouts.pop()
        if self.layout:
            return self.layout
        cause = "exports with different layouts reach it" if layouts else "no export reaches it"
        raise error_at(self, f"this op has no layout, and {cause}", "give it layout(#...)")


def called_by(function: Function) -> list[Function]:
    """A function and all that it calls, directly or not."""
    found = [function]
    for caller in found:
        for op in caller.walk():
            if isinstance(op, func.CallOp) and function.parent:
                callee = function_named(function.parent, op.callee.root_reference.data)
                if callee and callee not in found:
                    found.append(callee)
    return found


def exports_reaching(op: Operation) -> Iterator[ExportOp]:
    """The export that names the function around an op or, for a helper, those that call it."""
    function = enclosing_function(op)
    module = function and function.parent_op()
    if function is None or not isinstance(module, ModuleOp) or module.parent is None:
        return
    exports = [sibling for sibling in module.parent.ops if isinstance(sibling, ExportOp)]
    named = [export for export in exports if export.sym_name == function.sym_name]
    yield from named or (
        export for export in exports if export.function and function in called_by(export.function)
    )


def is_left_to_scheduler(function: Function) -> bool:
    """Whether a kernel has work to distribute and never reads a workgroup id, so that we must."""
    ops = [op for callee in called_by(function) for op in callee.walk()]
    return any(map(needs_distribution, ops)) and not any(type(op) is WorkgroupIdOp for op in ops)


def needs_distribution(op: Operation) -> bool:
    """Whether an op stands for the work of all workgroups: it stores a tensor, or loops over them."""
    if isinstance(op, ForallOp):
        return op.is_on_workgroups
    return isinstance(op, StoreOp | StoreToBufferOp)


def _optional_layout(parser: Parser) -> LayoutAttr | None:
    return optional_clause(parser, "layout", lambda: parse_attribute_of(parser, LayoutAttr))


@op_definition
class ConstantLoadOp(LayoutUser):
    name = "hal.interface.constant.load"
    ordinal = prop_def(IntegerAttr[IndexType])
    values = opt_prop_def(Attribute)
    result = result_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def number() -> Attribute:
            return parse_ordinal(parser)

        if layout := _optional_layout(parser):
            ordinal = clause(parser, "ordinal", number)
        else:
            with parser.in_square_brackets():
                ordinal = number()
        properties = {
            "layout": layout,
            "ordinal": ordinal,
            "alignment": optional_clause(parser, "alignment", number),
            "values": optional_clause(parser, "values", parser.parse_attribute),
        }
        attributes = parser.parse_optional_attr_dict()
        return cls.build(
            properties=properties, attributes=attributes, result_types=[parse_colon_type(parser)]
        )

    def print(self, printer: Printer) -> None:
        write_clause(printer, "layout", self.layout)
        printer.print_string(f" ordinal({self.index})" if self.layout else f"[{self.index}]")
        write_clause(printer, "alignment", int_of(self.alignment))
        write_clause(printer, "values", self.values)
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.result.type)

    @property
    def runnable_type(self) -> Attribute:
        if not integer_bits(type := self.result.type) and str(type) != "f32":
            raise error_at(
                self, f"a push constant is a 32-bit word, which cannot be loaded as {type}"
            )
        return type

    @property
    def index(self) -> int:
        return self.ordinal.value.data

    def verify_against(self, layout: PipelineLayout) -> None:
        if not 0 <= self.index < layout.constants:
            raise error_at(
                self,
                f"push constant ordinal {self.index} is out of bounds: "
                f"the layout has {counted(layout.constants, 'push constant')}",
                f"ordinals count from 0, so this needs a layout with {self.index + 1}",
            )


@op_definition
class SubspanOp(LayoutUser):
    name = "hal.interface.binding.subspan"
    byte_offset = opt_operand_def(IndexType)
    dynamic_dims = var_operand_def(IndexType)
    set = opt_prop_def(IntegerAttr[IndexType])
    binding = prop_def(IntegerAttr[IndexType])
    descriptor_type = opt_prop_def(StringAttr)
    descriptor_flags = opt_prop_def(IntegerAttr)
    result = result_def()
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def number() -> Attribute:
            return parse_ordinal(parser)

        def flags() -> Attribute:
            bits = {DescriptorFlags[name].value for name in parse_flags(parser) if name != "None"}
            return IntegerAttr(sum(bits), i32)

        properties = {
            "layout": _optional_layout(parser),
            "set": optional_clause(parser, "set", number),
            "binding": clause(parser, "binding", number),
            "descriptor_type": optional_clause(
                parser, "type", lambda: StringAttr(parser.parse_keyword_in(DESCRIPTOR_TYPES))
            ),
            "alignment": optional_clause(parser, "alignment", number),
        }
        offset = optional_clause(parser, "offset", lambda: parser.parse_operand(INDEX))
        properties["alignment"] = properties["alignment"] or optional_clause(
            parser, "alignment", number
        )
        properties["descriptor_flags"] = optional_clause(parser, "flags", flags)
        attributes = parser.parse_optional_attr_dict()
        type = parse_colon_type(parser)
        dims = parse_optional_indices(parser, parser.Delimiter.BRACES)
        return cls.build(
            operands=[offset, dims],
            properties=properties,
            attributes=attributes,
            result_types=[type],
        )

    def print(self, printer: Printer) -> None:
        write_clause(printer, "layout", self.layout)
        write_clause(printer, "set", int_of(self.set))
        write_clause(printer, "binding", int_of(self.binding))
        write_clause(printer, "type", self.descriptor_type and self.descriptor_type.data)
        write_clause(printer, "alignment", int_of(self.alignment))
        write_clause(printer, "offset", self.byte_offset)
        if self.descriptor_flags is not None:
            write_clause(
                printer, "flags", flags_text([str(f.name) for f in self.flags] or ["None"])
            )
        printer.print_op_attributes(self.attributes)
        write(printer, " : ", self.result.type)
        if self.dynamic_dims:
            write(printer, "{", self.dynamic_dims, "}")

    def retyped(self, type: Attribute, dynamic_dims: Sequence[SSAValue]) -> "SubspanOp":
        """A copy of this op, for the same binding and offset, with another result type."""
        properties = {k: v for k, v in self.properties.items() if k != "operandSegmentSizes"}
        operands = [self.byte_offset, dynamic_dims]
        return segmented(SubspanOp, operands=operands, properties=properties, result_types=[type])

    @property
    def slot(self) -> Slot:
        return int_of(self.set) or 0, self.binding.value.data

    @property
    def flags(self) -> DescriptorFlags:
        return DescriptorFlags((int_of(self.descriptor_flags) or 0) & (~DescriptorFlags(0)).value)

    def is_read_only_in(self, layout: PipelineLayout) -> bool:
        return layout.binding(*self.slot).read_only or DescriptorFlags.ReadOnly in self.flags

    @property
    def shaped(self) -> TensorType[Attribute] | MemRefType[Attribute] | None:
        """The tensor or memref in the binding, if the result is either."""
        type = self.result.type
        if isinstance(type, DispatchTensorType):
            return type.tensor
        return (
            cast(MemRefType[Attribute], type) if isinstance(type, MemRefType | TensorType) else None
        )

    @property
    def extents(self) -> list[Mixed]:
        return merge(self.shaped.get_shape(), self.dynamic_dims) if self.shaped else []

    def verify_(self) -> None:
        if isinstance(self.shaped, ShapedType):
            verify_dynamic_dims(
                self, self.result.type, self.shaped.get_shape(), len(self.dynamic_dims)
            )
        if self.layout and self.layout.data.has_sets != (self.set is not None):
            cause = "needs set(...)" if self.set is None else "has no sets, so set(...) must go"
            raise error_at(self, f"this subspan's layout {cause}")
        super().verify_()

    def verify_against(self, layout: PipelineLayout) -> None:
        try:
            binding = layout.binding(*self.slot)
        except Error as error:
            raise error_at(self, error.message, error.hint) from None
        if self.descriptor_type and self.descriptor_type.data != binding.type:
            raise error_at(self, f"the layout says {binding.type}, not {self.descriptor_type.data}")


OPS = (WorkgroupIdOp, WorkgroupSizeOp, WorkgroupCountOp, ConstantLoadOp, SubspanOp)
