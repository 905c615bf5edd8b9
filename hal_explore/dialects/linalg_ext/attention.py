"""`attention`, `online_attention`, and the `index` op of their score regions."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

from xdsl.dialects.builtin import (
    AffineMapAttr,
    AnyFloat,
    ArrayAttr,
    DictionaryAttr,
    IndexType,
    IntegerAttr,
    i64,
)
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.irdl import (
    IRDLOperation,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoMemoryEffect

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.linalg_ext.base import LinalgExtOp
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, is_memref, is_tensor
from hal_explore.dialects.syntax import clause, parse_inherent, parse_typed_operands, write
from hal_explore.dialects.upstream import linalg

_PROPERTIES = ("indexing_maps", "decomposition_config")


class AttentionLoops(NamedTuple):
    """The part that each loop plays, which the indexing maps imply."""

    batch: list[int]
    queries: list[int]
    depth: list[int]
    """Summed over in the product of a query and a key."""
    keys: list[int]
    columns: list[int]
    """Of the values and of the result."""

    @property
    def scores(self) -> list[int]:
        """The dimensions of the score matrix, as `iree_linalg_ext.index` numbers them."""
        return [*self.batch, *self.queries, *self.keys]


class AnyAttentionOp(LinalgExtOp):
    """The operands are the query, key, value and scale, a mask if there is one, and the outputs."""

    OUTPUTS: ClassVar[int]

    arguments = var_operand_def()
    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    decomposition_config = opt_prop_def(DictionaryAttr)
    body = region_def("single_block")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        # The properties are `<a = ...>` or `<{a = ...}>` in IREE 3.14, and were `{a = ...}` before.
        start = parser.pos
        if parser.lexer.input.content[start + 1 :].lstrip().startswith("{"):
            with parser.in_angle_brackets():
                attributes = parser.parse_optional_attr_dict()
        else:
            attributes = parse_inherent(parser, _PROPERTIES)
        attributes |= parser.parse_optional_attr_dict()
        inputs, outputs = (
            clause(parser, keyword, lambda: parse_typed_operands(parser))
            for keyword in ("ins", "outs")
        )
        if len(outputs) != cls.OUTPUTS:
            parser.raise_error(f"{cls.name} has {cls.OUTPUTS} outs, not {len(outputs)}", start)
        return cls.create(
            operands=[*inputs, *outputs],
            properties={key: attributes.pop(key) for key in _PROPERTIES if key in attributes},
            attributes=attributes,
            regions=[parser.parse_region()],
            result_types=linalg.DestinationOp.parse_results(parser),
        )

    def print(self, printer: Printer) -> None:
        with printer.delimited(" <", ">"):
            printer.print_attr_dict(self.properties)
        printer.print_op_attributes(self.attributes)
        for keyword, values in (("ins", self.inputs), ("outs", self.outputs)):
            write(printer, f" {keyword}(", values, " : ", [value.type for value in values], ")")
        printer.print_string(" ")
        printer.print_region(self.body)
        if self.results:
            write(printer, " -> ", self.result_types)

    @property
    def inputs(self) -> Sequence[SSAValue]:
        return self.arguments[: -self.OUTPUTS]

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return self.arguments[-self.OUTPUTS :]

    @property
    def maps(self) -> list[AffineMap]:
        return [attribute.data for attribute in self.indexing_maps]

    @property
    def operand_loops(self) -> list[list[int]]:
        """For each operand, the loop that indexes each of its dimensions."""
        return [
            [expr.position for expr in map.results if isinstance(expr, AffineDimExpr)]
            for map in self.maps
        ]

    @property
    def loops(self) -> AttentionLoops:
        query, key, value = map(set[int], self.operand_loops[:3])
        output = set(self.operand_loops[-self.OUTPUTS])
        batch = (query & value) | (key & output)
        return AttentionLoops(
            batch=sorted(batch),
            queries=sorted(query - key - batch),
            depth=sorted((query & key) - batch),
            keys=sorted(key - query - batch),
            columns=sorted(value - key - batch),
        )

    @property
    def uses_base_two(self) -> bool:
        """Whether scores are multiplied by log2(e), before the region, so that their powers are of 2."""
        config = self.decomposition_config
        setting = config.data.get("use_exp2") if config else None
        return not isinstance(setting, IntegerAttr) or bool(setting.value.data)

    def verify_(self) -> None:
        if len(self.inputs) not in (4, 5):
            raise error_at(self, "the ins are a query, key, value and scale, and perhaps a mask")
        self.verify_results()
        for number, operand in enumerate(self.arguments):
            if (is_tensor(operand.type) or is_memref(operand.type)) == (number == 3):
                raise error_at(self, "the scale is a scalar, and the other operands are not")
            if number != 4 and not isinstance(element_of(operand.type), AnyFloat):
                raise error_at(self, f"{self.name} takes floats, not {operand.type}")
        maps = self.maps
        linalg.verify_maps(self, maps, maps[0].num_dims if maps else 0)
        self._verify_loops()
        score = [*self.body.block.arg_types[:1]]
        if not score or not isinstance(score[0], AnyFloat):
            raise error_at(self, f"the region of {self.name} must take a float, the score")
        self.verify_region(self.body, score, score)

    def _verify_loops(self) -> None:
        used, loops = self.operand_loops, self.loops
        for map, own in zip(self.maps, used, strict=True):
            if len(set(own)) != len(map.results):
                raise error_at(self, f"the results of {map} must be distinct loops")
        rows = {*loops.batch, *loops.queries}
        output, *statistics = [set(own) for own in used[-self.OUTPUTS :]]
        if (
            sorted(loop for part in loops for loop in part) != [*range(self.maps[0].num_dims)]
            or not set(used[2]) <= {*loops.batch, *loops.keys, *loops.columns}
            or not all(set(own) <= set(loops.scores) for own in used[4 : -self.OUTPUTS])
            or output != rows | set(loops.columns)
            or any(own != rows for own in statistics)
        ):
            raise error_at(self, "these indexing maps are not those of softmax(Q @ K.T) @ V")


@op_definition
class AttentionOp(AnyAttentionOp):
    name = "iree_linalg_ext.attention"
    OUTPUTS: ClassVar[int] = 1

    def uses_values_of(self, operand: int) -> bool:
        return operand < len(self.inputs)


@op_definition
class OnlineAttentionOp(AnyAttentionOp):
    """Adds keys to a running result, maximum and sum. Attention is the result over the sum."""

    name = "iree_linalg_ext.online_attention"
    OUTPUTS: ClassVar[int] = 3


@op_definition
class IndexOp(IRDLOperation):
    name = "iree_linalg_ext.index"
    dim = prop_def(IntegerAttr.constr(i64))
    result = result_def(IndexType)
    traits = traits_def(NoMemoryEffect())
    assembly_format = "$dim attr-dict `:` type($result)"


OPS = (AttentionOp, OnlineAttentionOp, IndexOp)
