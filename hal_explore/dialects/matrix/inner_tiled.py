"""`iree_codegen.inner_tiled`, and the attributes that name its matrix instruction."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, DenseArrayBase
from xdsl.ir import Data
from xdsl.ir.affine import AffineDimExpr
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_attr_definition,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import Pure

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.matrix.options import (
    OptionsOp,
    parse_bracketed,
    parse_types,
    write_bracketed,
)
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import shape_of
from hal_explore.dialects.slices import integers_in
from hal_explore.dialects.syntax import clause, parse_integers, write

Setting = str | int | tuple[int, ...]


class Settings(Data[tuple[tuple[str, Setting], ...]]):
    """`<NAME, key = value, ...>`. A name that has no key has the key ""."""

    @property
    def intrinsic(self) -> str:
        settings = dict(self.data)
        return str(settings.get("", settings.get("intrinsic")))

    def flag(self, key: str) -> bool:
        return dict(self.data).get(key) == "true"

    def count(self, key: str) -> int:
        value = dict(self.data).get(key)
        return value if isinstance(value, int) else 1

    def numbers(self, key: str) -> tuple[int, ...]:
        value = dict(self.data).get(key)
        return value if isinstance(value, tuple) else ()

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[tuple[str, Setting], ...]:
        def entry() -> tuple[str, Setting]:
            key = parser.parse_identifier()
            if not parser.parse_optional_punctuation("="):
                return "", key
            if word := parser.parse_optional_identifier():
                return key, word
            number = parser.parse_optional_integer()
            return key, tuple(parse_integers(parser)) if number is None else number

        return tuple(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, entry))

    def print_parameter(self, printer: Printer) -> None:
        entries = (
            f"{key and f'{key} = '}{list(value) if isinstance(value, tuple) else value}"
            for key, value in self.data
        )
        write(printer, "<", entries, ">")


@irdl_attr_definition
class MmaLayout(Settings):
    name = "iree_gpu.mma_layout"


@irdl_attr_definition
class VirtualMmaLayout(Settings):
    """Several instructions along `k`, taken as one."""

    name = "iree_gpu.virtual_mma_layout"


@irdl_attr_definition
class DataTiledMmaLayout(Settings):
    """A grid of instructions, on tiles that are stored in the order of the lanes."""

    name = "iree_gpu.data_tiled_mma_layout"


@irdl_attr_definition
class MmaSemantics(Settings):
    name = "iree_gpu.mma_semantics"


@op_definition
class InnerTiledOp(OptionsOp):
    """A loop nest over the operands' leading dimensions, with one instruction on the rest.

    If the semantics are `distributed`, the rest is one lane's part of the instruction's operand.
    """

    name = "iree_codegen.inner_tiled"
    inputs = var_operand_def()
    outputs = var_operand_def()
    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    iterator_types = prop_def(ArrayAttr)
    kind = prop_def()
    semantics = opt_prop_def()
    permutations = opt_prop_def(ArrayAttr[DenseArrayBase])
    updated = var_result_def()
    traits = traits_def(Pure())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def loops_of(self, operand: int) -> list[int]:
        """The loop for each of an operand's leading dimensions."""
        results = self.indexing_maps.data[operand].data.results
        return [expr.position for expr in results if isinstance(expr, AffineDimExpr)]

    def tile_of(self, operand: int) -> tuple[int, ...]:
        return shape_of(self.operands[operand].type)[len(self.loops_of(operand)) :]

    def permutation_of(self, operand: int) -> Sequence[int]:
        """For each dimension of an operand's tile, which of the instruction's it is."""
        if self.permutations is None:
            return range(len(self.tile_of(operand)))
        return integers_in(self.permutations.data[operand])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def names() -> list[UnresolvedOperand]:
            return parser.parse_comma_separated_list(
                parser.Delimiter.NONE, parser.parse_unresolved_operand
            )

        ins, outs = clause(parser, "ins", names), clause(parser, "outs", names)
        named = parse_bracketed(parser)
        inputs = parser.resolve_operands(ins, parse_types(parser), parser.pos)
        parser.parse_keyword("into")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        outputs = parser.resolve_operands(outs, types, parser.pos)
        return cls.assemble([inputs, outputs], named, [types])

    def print(self, printer: Printer) -> None:
        write(printer, " ins(", self.inputs, ") outs(", self.outputs, ")")
        keys = ("indexing_maps", "iterator_types", "kind", "semantics", "permutations")
        write_bracketed(printer, self, keys)
        write(printer, " : ", self.inputs.types, " into ", self.outputs.types)

    def verify_(self) -> None:
        if self.outputs.types != self.updated.types:
            raise error_at(self, "the results must have the types of the outs")
        for listed in (self.indexing_maps, self.permutations):
            if listed is not None and len(listed) != len(self.operands):
                raise error_at(self, "each operand needs one indexing map and one permutation")
        for number, (operand, map) in enumerate(
            zip(self.operands, self.indexing_maps, strict=True)
        ):
            loops = self.loops_of(number)
            if (
                map.data.num_dims != len(self.iterator_types)
                or len(set(loops)) != len(map.data.results)
                or len(loops) > len(shape_of(operand.type))
            ):
                raise error_at(self, f"{map} does not pick the loops of {operand.type}")
            if sorted(self.permutation_of(number)) != list(range(len(self.tile_of(number)))):
                raise error_at(self, f"a permutation does not fit the tile of {operand.type}")


OPS = (InnerTiledOp,)
ATTRIBUTES = (MmaLayout, VirtualMmaLayout, DataTiledMmaLayout, MmaSemantics)
