"""The ops that turn a convolution into matmuls: `im2col` and the Winograd transforms."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AnyFloat,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.linalg_ext.base import LinalgExtOp
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, shape_of
from hal_explore.dialects.slices import (
    Mixed,
    dynamic_of,
    integer_array,
    integers_in,
    merge,
    static_of,
)
from hal_explore.dialects.syntax import (
    INDEX,
    clause,
    optional_clause,
    optional_setting,
    parse_integers,
    parse_typed_operands,
    setting,
    write,
)
from hal_explore.dialects.upstream import linalg

_INTEGERS = DenseArrayBase.constr(i64)
_STEPS = ("strides", "dilations")
_WINDOW = ("kernel_size", "offsets")
_POSITIONS = ("batch_pos", "m_pos", "k_pos", "input_k_perm", "output_perm")
_PADS = ("input_pad_low", "input_pad_high", "output_pad_low", "output_pad_high")


class TransformOp(LinalgExtOp):
    """Computes all of its second operand from its first."""

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return self.operands[1:2]

    def uses_values_of(self, operand: int) -> bool:
        return operand != 1

    def verify_(self) -> None:
        self.verify_results()
        if element_of(self.operands[0].type) != element_of(self.operands[1].type):
            raise error_at(self, f"{self.name} cannot change the element type")


def _parse_mixed(parser: Parser) -> list[Mixed]:
    def item() -> Mixed:
        number = parser.parse_optional_integer()
        return parser.parse_operand(INDEX) if number is None else number

    return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, item)


@op_definition
class Im2colOp(TransformOp):
    """Lays out a convolution's windows as the rows of a matrix."""

    name = "iree_linalg_ext.im2col"
    input = operand_def()
    output = operand_def()
    kernel_size = var_operand_def(IndexType)
    offsets = var_operand_def(IndexType)
    output_sizes = var_operand_def(IndexType)
    input_pad_low = var_operand_def(IndexType)
    input_pad_high = var_operand_def(IndexType)
    output_pad_low = var_operand_def(IndexType)
    output_pad_high = var_operand_def(IndexType)
    pad_value = opt_operand_def()
    strides = prop_def(_INTEGERS)
    dilations = prop_def(_INTEGERS)
    static_kernel_size = prop_def(_INTEGERS)
    static_offsets = prop_def(_INTEGERS)
    static_output_sizes = prop_def(ArrayAttr[DenseArrayBase])
    batch_pos = prop_def(_INTEGERS)
    m_pos = prop_def(_INTEGERS)
    k_pos = prop_def(_INTEGERS)
    input_k_perm = prop_def(_INTEGERS)
    output_perm = prop_def(_INTEGERS)
    static_input_pad_low = opt_prop_def(_INTEGERS)
    static_input_pad_high = opt_prop_def(_INTEGERS)
    static_output_pad_low = opt_prop_def(_INTEGERS)
    static_output_pad_high = opt_prop_def(_INTEGERS)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def integers(keys: Sequence[str]) -> dict[str, Attribute]:
            return {
                key: integer_array(setting(parser, key, lambda: parse_integers(parser)))
                for key in keys
            }

        def mixed() -> list[Mixed]:
            return _parse_mixed(parser)

        def groups() -> list[list[Mixed]]:
            return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, mixed)

        def typed() -> Sequence[SSAValue]:
            return parse_typed_operands(parser)

        attributes = parser.parse_optional_attr_dict()
        properties = integers(_STEPS)
        lists = {key: setting(parser, key, mixed) for key in _WINDOW}
        sizes = setting(parser, "output_sizes", groups)
        properties |= integers(_POSITIONS)
        lists |= {key: optional_setting(parser, key, mixed) or [] for key in _PADS}
        padding = optional_clause(parser, "pad_value", typed) or ()
        properties |= {f"static_{key}": integer_array(static_of(x)) for key, x in lists.items()}
        properties["static_output_sizes"] = ArrayAttr(integer_array(static_of(x)) for x in sizes)
        return cls.build(
            operands=[
                *clause(parser, "ins", typed),
                *clause(parser, "outs", typed),
                *(dynamic_of(lists[key]) for key in _WINDOW),
                [size for group in sizes for size in dynamic_of(group)],
                *(dynamic_of(lists[key]) for key in _PADS),
                padding,
            ],
            properties=properties,
            attributes=attributes,
            result_types=[linalg.DestinationOp.parse_results(parser)],
        )

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        for key in (*_STEPS, *_WINDOW):
            write(printer, f" {key} = [", self.listed(key), "]")
        with printer.delimited(" output_sizes = [", "]"):
            printer.print_list(self.size_groups, lambda group: write(printer, "[", group, "]"))
        for key in (*_POSITIONS, *filter(self.listed, _PADS)):
            write(printer, f" {key} = [", self.listed(key), "]")
        clauses = {"pad_value": self.pad_value, "ins": self.input, "outs": self.output}
        for keyword, value in clauses.items():
            if value is not None:
                write(printer, f" {keyword}(", value, " : ", value.type, ")")
        if self.results:
            write(printer, " -> ", self.result_types)

    def listed(self, key: str) -> Sequence[Mixed]:
        """The list that is written `key = [...]`. Padding that is not given is empty."""
        if key in self.properties:
            return integers_in(self.properties[key])
        static = self.properties.get(f"static_{key}")
        return merge(integers_in(static), getattr(self, key)) if static is not None else []

    @property
    def size_groups(self) -> list[list[Mixed]]:
        """For each dimension of the output, before `output_perm`, the extents that it flattens."""
        dynamic = iter(self.output_sizes)
        return [
            [next(dynamic) if size == DYNAMIC_INDEX else size for size in integers_in(group)]
            for group in self.static_output_sizes
        ]

    def verify_(self) -> None:
        super().verify_()
        rank, output_rank = len(shape_of(self.input.type)), len(shape_of(self.output.type))
        batch, m, k, k_order, order = (integers_in(self.properties[key]) for key in _POSITIONS)
        permutations = (
            ("batch_pos, m_pos and k_pos", [*batch, *m, *k], rank),
            ("input_k_perm", k_order, len(m) + len(k)),
            ("output_perm", order, output_rank),
        )
        for name, axes, count in permutations:
            if sorted(axes) != [*range(count)]:
                raise error_at(self, f"{name} must list each of {count} dimensions once")
        lengths = dict.fromkeys((*_STEPS, "kernel_size"), len(m)) | {"offsets": output_rank}
        for key in filter(self.listed, _PADS):
            lengths[key] = rank if key.startswith("input") else output_rank
            if self.pad_value is None:
                raise error_at(self, f"{key} needs a pad_value")
        for key, length in lengths.items():
            if len(self.listed(key)) != length:
                raise error_at(self, f"{key} must have {length} entries")
        groups, sizes = self.size_groups, rank + len(m)
        if len(groups) != output_rank or not all(groups) or sum(map(len, groups)) != sizes:
            raise error_at(self, f"output_sizes must have {sizes} sizes in {output_rank} groups")
        if self.pad_value and self.pad_value.type != element_of(self.input.type):
            raise error_at(self, "the pad_value must have the type of the elements")


def _winograd_format(dimensions: str) -> str:
    return (
        "attr-dict `output_tile_size` `(` $output_tile_size `)` `kernel_size` `(` $kernel_size `)` "
        f"`{dimensions}` `(` ${dimensions} `)` `ins` `(` $input `:` type($input) `)` "
        "`outs` `(` $output `:` type($output) `)` (`->` type($tensors)^)?"
    )


class WinogradOp(TransformOp):
    """Moves between an image or filter of rank 4, and tiles whose first two dimensions are a tile's."""

    input = operand_def()
    output = operand_def()
    output_tile_size = prop_def(IntegerAttr.constr(i64))
    kernel_size = prop_def(IntegerAttr.constr(i64))

    @property
    def plane(self) -> tuple[int, ...]:
        """The dimensions of the image or filter that are its height and width."""
        key = "kernel_dimensions" if isinstance(self, WinogradFilterOp) else "image_dimensions"
        return integers_in(self.properties[key])

    def verify_(self) -> None:
        super().verify_()
        if not isinstance(element_of(self.input.type), AnyFloat):
            raise error_at(self, f"{self.name} takes floats")
        first = (0, 1) if isinstance(self, WinogradFilterOp) else (1, 2)
        if self.plane not in (first, (2, 3)):
            raise error_at(self, f"the height and width must be dimensions {[*first]} or [2, 3]")


@op_definition
class WinogradInputOp(WinogradOp):
    name = "iree_linalg_ext.winograd.input_transform"
    image_dimensions = prop_def(_INTEGERS)
    assembly_format = _winograd_format("image_dimensions")


@op_definition
class WinogradFilterOp(WinogradOp):
    name = "iree_linalg_ext.winograd.filter_transform"
    kernel_dimensions = prop_def(_INTEGERS)
    assembly_format = _winograd_format("kernel_dimensions")


@op_definition
class WinogradOutputOp(WinogradOp):
    name = "iree_linalg_ext.winograd.output_transform"
    image_dimensions = prop_def(_INTEGERS)
    assembly_format = _winograd_format("image_dimensions")


OPS = (Im2colOp, WinogradInputOp, WinogradFilterOp, WinogradOutputOp)
