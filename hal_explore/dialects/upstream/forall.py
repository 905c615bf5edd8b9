"""`scf.forall`, a loop whose iterations are independent, and the ops that gather its results."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    TensorType,
    i64,
)
from xdsl.dialects.utils import DynamicIndexList
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoTerminator

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.opaque import is_opaque
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import shape_of
from hal_explore.dialects.signatures import parse_result_types, write_body
from hal_explore.dialects.slices import (
    Mixed,
    Slice,
    dynamic_of,
    integer_array,
    integers_in,
    merge,
    static_of,
)
from hal_explore.dialects.syntax import INDEX, write
from hal_explore.dialects.upstream.affine import parse_mixed
from hal_explore.dialects.upstream.scf import parse_assignments

_BOUNDS = ("staticLowerBound", "staticUpperBound", "staticStep")
_WORKGROUP_MAPPINGS = (
    "#iree_codegen.workgroup_mapping<",
    "#iree_linalg_ext.split_reduction_mapping<",
    "#gpu.block<",
)


def _verify_parent(op: Operation, name: str) -> None:
    parent = op.parent_op()
    if parent is None or not (parent.name == name or is_opaque(parent)):
        raise error_at(op, f"{op.name} belongs in an {name}")


@op_definition
class ParallelInsertSliceOp(IRDLOperation):
    name = "tensor.parallel_insert_slice"
    source = operand_def(TensorType[Attribute])
    dest = operand_def(TensorType[Attribute])
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    static_offsets = prop_def(DenseArrayBase.constr(i64))
    static_sizes = prop_def(DenseArrayBase.constr(i64))
    static_strides = prop_def(DenseArrayBase.constr(i64))
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    custom_directives = (DynamicIndexList,)
    assembly_format = (
        "$source `into` $dest `` custom<DynamicIndexList>($offsets, $static_offsets) "
        "custom<DynamicIndexList>($sizes, $static_sizes) "
        "custom<DynamicIndexList>($strides, $static_strides) "
        "attr-dict `:` type($source) `into` type($dest)"
    )

    def verify_(self) -> None:
        _verify_parent(self, InParallelOp.name)
        Slice.of(self).kept(self, len(shape_of(self.dest.type)), shape_of(self.source.type))


@op_definition
class InParallelOp(IRDLOperation):
    name = "scf.forall.in_parallel"
    body = region_def("single_block")
    traits = traits_def(IsTerminator(), NoTerminator())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        body = parser.parse_region()
        if not body.blocks:
            body.add_block(Block())
        return cls.create(regions=[body], attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        write_body(printer, self.body)
        printer.print_op_attributes(self.attributes)

    def verify_(self) -> None:
        _verify_parent(self, ForallOp.name)
        for inner in self.body.ops:
            if not (isinstance(inner, ParallelInsertSliceOp) or is_opaque(inner)):
                raise error_at(inner, f"{self.name} cannot hold {inner.name}")


@op_definition
class ForallOp(IRDLOperation):
    """The body takes a counter for each dimension, and then each of the shared outputs."""

    name = "scf.forall"
    dynamic_starts = var_operand_def(IndexType)
    dynamic_stops = var_operand_def(IndexType)
    dynamic_steps = var_operand_def(IndexType)
    outputs = var_operand_def(TensorType[Attribute])
    static_starts = prop_def(DenseArrayBase.constr(i64), prop_name="staticLowerBound")
    static_stops = prop_def(DenseArrayBase.constr(i64), prop_name="staticUpperBound")
    static_steps = prop_def(DenseArrayBase.constr(i64), prop_name="staticStep")
    mapping = opt_prop_def(ArrayAttr[Attribute])
    tensors = var_result_def(TensorType[Attribute])
    body = region_def("single_block")
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        counters = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: parser.parse_argument(expect_type=False)
        )
        bounds: list[Sequence[Mixed]] = []
        if parser.parse_optional_keyword("in"):
            bounds = [[0] * len(counters), parse_mixed(parser), [1] * len(counters)]
        else:
            for word in ("=", "to", "step"):
                parser.parse_characters(word)
                bounds.append(parse_mixed(parser))
        start = parser.pos
        has_outputs = parser.parse_optional_keyword("shared_outs")
        names, initial = parse_assignments(parser) if has_outputs else ([], [])
        types = parse_result_types(parser)
        outputs = parser.resolve_operands(initial, types, start)
        arguments = [counter.resolve(INDEX) for counter in counters]
        arguments += map(Parser.UnresolvedArgument.resolve, names, types)
        body = parser.parse_region(arguments)
        if not body.blocks:
            body.add_block(Block())
        last = body.blocks[-1].last_op
        if last is None or last.name != InParallelOp.name:
            body.blocks[-1].add_op(InParallelOp.create(regions=[Region(Block())]))
        attributes = parser.parse_optional_attr_dict()
        properties: dict[str, Attribute | None] = {
            name: integer_array(static_of(bound))
            for name, bound in zip(_BOUNDS, bounds, strict=True)
        }
        return cls.build(
            operands=[*map(dynamic_of, bounds), outputs],
            properties=properties | {"mapping": attributes.pop("mapping", None)},
            attributes=attributes,
            result_types=[types],
            regions=[body],
        )

    def print(self, printer: Printer) -> None:
        write(printer, " (", self.counters, ")")
        if set(self.starts) <= {0} and set(self.steps) <= {1}:
            write(printer, " in (", self.stops, ")")
        else:
            write(printer, " = (", self.starts, ") to (", self.stops, ") step (", self.steps, ")")
        if self.outputs:
            with printer.delimited(" shared_outs(", ")"):
                pairs = zip(self.shared, self.outputs, strict=True)
                printer.print_list(pairs, lambda pair: write(printer, pair[0], " = ", pair[1]))
            write(printer, " -> (", self.result_types, ")")
        ending = self.body.block.last_op
        is_implied = isinstance(ending, InParallelOp) and ending.body.block.is_empty
        write_body(printer, self.body, terminator=bool(self.outputs) or not is_implied)
        mapping = {} if self.mapping is None else {"mapping": self.mapping}
        printer.print_op_attributes(self.attributes | mapping)

    @property
    def starts(self) -> list[Mixed]:
        return merge(integers_in(self.static_starts), self.dynamic_starts)

    @property
    def stops(self) -> list[Mixed]:
        return merge(integers_in(self.static_stops), self.dynamic_stops)

    @property
    def steps(self) -> list[Mixed]:
        return merge(integers_in(self.static_steps), self.dynamic_steps)

    @property
    def counters(self) -> Sequence[BlockArgument]:
        return self.body.block.args[: len(self.static_stops)]

    @property
    def shared(self) -> Sequence[BlockArgument]:
        """The body's names for the outputs."""
        return self.body.block.args[len(self.static_stops) :]

    @property
    def is_on_workgroups(self) -> bool:
        """The mappings are attributes that we keep as text."""
        return any(str(axis).startswith(_WORKGROUP_MAPPINGS) for axis in self.mapping or ())

    def verify_(self) -> None:
        rank = len(self.static_stops)
        dynamic = (self.dynamic_starts, self.dynamic_stops, self.dynamic_steps)
        for name, values in zip(_BOUNDS, dynamic, strict=True):
            static = integers_in(self.properties[name])
            if len(static) != rank or static.count(DYNAMIC_INDEX) != len(values):
                raise error_at(self, "each counter needs a start, a stop and a step")
        types = list(self.outputs.types)
        if list(self.body.block.arg_types) != [INDEX] * rank + types:
            raise error_at(self, "the body must take each counter, and then each shared output")
        if list(self.result_types) != types:
            raise error_at(self, "the results must have the types of the shared outputs")
        ending = self.body.block.last_op
        if ending is None or ending.name != InParallelOp.name:
            raise error_at(self, f"the body must end in {InParallelOp.name}")
        for inner in ending.regions[0].ops:
            if isinstance(inner, ParallelInsertSliceOp) and inner.dest not in self.shared:
                raise error_at(inner, f"{inner.name} must insert into one of the shared outputs")


OPS = (ForallOp, InParallelOp, ParallelInsertSliceOp)
