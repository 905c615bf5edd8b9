"""`linalg` ops. The named ones keep no body: `linalg_named` says what each computes."""

from collections.abc import Mapping, Sequence
from typing import Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    IndexType,
    IntegerAttr,
    StringAttr,
    TensorType,
    i32,
    i64,
)
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoMemoryEffect, Pure
from xdsl.utils.hints import isa

from hal_explore.dialects.definition import OwnLayoutOp, op_definition
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, shape_of
from hal_explore.dialects.signatures import write_body, write_region_signature, write_results
from hal_explore.dialects.slices import integer_array, integers_in
from hal_explore.dialects.syntax import (
    define,
    optional_clause,
    optional_setting,
    parse_integers,
    parse_typed_operands,
    setting,
    write,
)
from hal_explore.dialects.upstream.linalg_named import ELEMENTWISE, NAMED, Named
from hal_explore.errors import suggest

_WITH_BODIES = ("linalg.reduce", "linalg.map")
_GENERIC_KEYS = ("doc", "indexing_maps", "iterator_types", "library_call")


class DestinationOp(IRDLOperation):
    """An op with `ins(...) outs(...)` and a result for each tensor among the outs."""

    inputs = var_operand_def()
    outputs = var_operand_def()
    tensors = var_result_def()
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @staticmethod
    def parse_operands(parser: Parser) -> list[Sequence[SSAValue]]:
        keywords = ("ins", "outs")
        return [
            optional_clause(parser, k, lambda: parse_typed_operands(parser)) or () for k in keywords
        ]

    @staticmethod
    def parse_results(parser: Parser) -> Sequence[Attribute]:
        if not parser.parse_optional_punctuation("->"):
            return ()
        types = parser.parse_optional_comma_separated_list(
            parser.Delimiter.PAREN, parser.parse_type
        )
        if types is None:
            return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        return types

    def uses_values_of(self, operand: int) -> bool:
        """Whether the op reads an operand's elements, and not just its shape."""
        if not self.regions:
            return operand < len(self.inputs) or self.name == "linalg.reduce"
        return any(
            argument.first_use for argument in self.regions[0].block.args[operand : operand + 1]
        )

    def print_operands(self, printer: Printer) -> None:
        for keyword, values in (("ins", self.inputs), ("outs", self.outputs)):
            if values:
                write(printer, f" {keyword}(", values, " : ", values.types, ")")

    def verify_(self) -> None:
        if (wanted := tensor_types(self.outputs)) != list(self.result_types):
            types = ", ".join(map(str, wanted)) or "nothing"
            raise error_at(self, f"with these outs, {self.name} returns {types}")


def tensor_types(values: Sequence[SSAValue]) -> list[Attribute]:
    return [value.type for value in values if value.type.name in ("tensor", "unranked_tensor")]


def verify_maps(op: Operation, maps: Sequence[AffineMap], loops: int) -> None:
    """Check that the maps fit the operands, and that the operands agree on the static extents."""
    if len(maps) != len(op.operands):
        raise error_at(
            op, f"{len(op.operands)} operands need as many indexing maps, not {len(maps)}"
        )
    seen: dict[int, tuple[int, SSAValue]] = {}
    for operand, map in zip(op.operands, maps, strict=True):
        shape = shape_of(operand.type)
        if map.num_dims != loops or map.num_symbols or len(map.results) != len(shape):
            raise error_at(
                op, f"the map {map} does not take {loops} loops to an index of {operand.type}"
            )
        for expr, extent in zip(map.results, shape, strict=True):
            if isinstance(expr, AffineDimExpr) and extent != DYNAMIC_INDEX:
                first, source = seen.setdefault(expr.position, (extent, operand))
                if first != extent:
                    raise error_at(
                        op,
                        f"the shapes of {op.name} disagree: loop {expr} has extent {first} "
                        f"in {source.type} but {extent} in {operand.type}",
                    )


@op_definition
class GenericOp(DestinationOp):
    name = "linalg.generic"
    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    iterator_types = prop_def(ArrayAttr[IteratorTypeAttr])
    doc = opt_prop_def(StringAttr)
    library_call = opt_prop_def(StringAttr)
    body = region_def("single_block")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        attributes = dict(
            parser.expect(lambda: _optional_dictionary(parser), "expected {indexing_maps = ...}")
        )
        properties = {key: attributes.pop(key) for key in _GENERIC_KEYS if key in attributes}
        if isa(kinds := properties.get("iterator_types"), ArrayAttr[StringAttr]):
            if any(kind.data not in ITERATORS for kind in kinds):
                parser.raise_error('an iterator is "parallel" or "reduction"', start)
            properties["iterator_types"] = ArrayAttr(ITERATORS[kind.data] for kind in kinds)
        operands = cls.parse_operands(parser)
        attributes |= optional_setting(parser, "attrs", parser.parse_optional_attr_dict) or {}
        return cls.build(
            operands=operands,
            properties=properties,
            attributes=attributes,
            regions=[parser.parse_region()],
            result_types=[cls.parse_results(parser)],
        )

    def print(self, printer: Printer) -> None:
        kinds = ArrayAttr(StringAttr(str(kind.data.value)) for kind in self.iterator_types)
        shown = {key: self.properties[key] for key in _GENERIC_KEYS if key in self.properties}
        printer.print_op_attributes(shown | {"iterator_types": kinds})
        self.print_operands(printer)
        if self.attributes:
            printer.print_string(" attrs =")
            printer.print_op_attributes(self.attributes)
        printer.print_string(" ")
        printer.print_region(self.body)
        write_results(printer, self.result_types)

    @property
    def maps(self) -> list[AffineMap]:
        return [attribute.data for attribute in self.indexing_maps]

    @property
    def reductions(self) -> list[int]:
        kinds = enumerate(self.iterator_types)
        return [loop for loop, kind in kinds if kind.data != IteratorType.PARALLEL]

    @property
    def yielded(self) -> Sequence[SSAValue]:
        last = self.body.block.last_op
        assert last is not None
        return last.operands

    def verify_(self) -> None:
        super().verify_()
        verify_maps(self, self.maps, len(self.iterator_types))
        verify_body(self, self.body.block)


def _optional_dictionary(parser: Parser) -> Mapping[str, Attribute] | None:
    attribute = parser.parse_optional_attribute()
    return attribute.data if isinstance(attribute, DictionaryAttr) else None


ITERATORS = {kind: IteratorTypeAttr(IteratorType(kind)) for kind in ("parallel", "reduction")}


def verify_body(op: DestinationOp, block: Block) -> None:
    elements = [element_of(operand.type) for operand in op.operands]
    # The body of a map once had no argument for its output.
    if list(block.arg_types) not in (elements, elements[: -1 if op.name == "linalg.map" else None]):
        raise error_at(
            op, f"the body's arguments must have the types {', '.join(map(str, elements))}"
        )
    last, wanted = block.last_op, elements[len(op.inputs) :]
    if last is None or last.name != YieldOp.name or list(last.operand_types) != wanted:
        raise error_at(
            last or op, f"the body must end in a linalg.yield of {', '.join(map(str, wanted))}"
        )


@op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    name = "linalg.yield"
    traits = traits_def(IsTerminator(), Pure())


@op_definition
class IndexOp(IRDLOperation):
    name = "linalg.index"
    dim = prop_def(IntegerAttr.constr(i64))
    result = result_def(IndexType)
    traits = traits_def(NoMemoryEffect())
    assembly_format = "$dim attr-dict `:` type($result)"

    def verify_(self) -> None:
        parent = self.parent_op()
        if isinstance(parent, GenericOp) and not 0 <= self.dim.value.data < len(
            parent.iterator_types
        ):
            raise error_at(self, f"the linalg.generic has {len(parent.iterator_types)} loops")


class NamedOp(DestinationOp):
    """A matmul, convolution, fill or the like."""

    indexing_maps = opt_prop_def(ArrayAttr[AffineMapAttr])
    cast = opt_prop_def(Attribute)
    strides = opt_prop_def(Attribute)
    dilations = opt_prop_def(Attribute)
    implied_body = var_region_def()
    """Only MLIR's generic form spells it out."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        maps = optional_setting(parser, "indexing_maps", parser.parse_attribute)
        attributes = parser.parse_optional_attr_dict()
        operands = cls.parse_operands(parser)
        return cls.build(
            operands=operands,
            properties={"indexing_maps": maps},
            attributes=attributes | parser.parse_optional_attr_dict(),
            result_types=[cls.parse_results(parser)],
            regions=[[]],
        )

    def print(self, printer: Printer) -> None:
        if self.indexing_maps is not None:
            write(printer, " indexing_maps = ", self.indexing_maps)
        inherent = {
            k: self.properties[k] for k in ("cast", "dilations", "strides") if k in self.properties
        }
        printer.print_op_attributes(inherent | self.attributes)
        self.print_operands(printer)
        write_results(printer, self.result_types)

    @property
    def named(self) -> Named:
        return NAMED[self.name]

    def uses_values_of(self, operand: int) -> bool:
        is_pool = self.named.windowed and self.named.rule != "multiply"
        if operand < len(self.inputs):
            return not (is_pool and operand)
        return is_pool or self.named.rule == "multiply"

    @property
    def maps(self) -> list[AffineMap]:
        given = self.get_attr_or_prop("indexing_maps")
        if isa(given, ArrayAttr[AffineMapAttr]):
            return [attribute.data for attribute in given]
        return self.named.maps(self)

    def verify_(self) -> None:
        super().verify_()
        if len(self.inputs) != (wanted := self.named.inputs) or len(self.outputs) != 1:
            raise error_at(self, f"{self.name} takes {wanted} ins and 1 outs")
        maps = self.maps
        verify_maps(self, maps, maps[0].num_dims if maps else 0)


@op_definition
class ElementwiseOp(NamedOp):
    name = "linalg.elementwise"

    kind = opt_prop_def(Attribute)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if (kind := optional_setting(parser, "kind", parser.parse_attribute)) is None:
            with parser.in_angle_brackets():
                kind = StringAttr(parser.parse_identifier())
        op = super().parse(parser)
        op.kind = kind
        return op

    def print(self, printer: Printer) -> None:
        is_short = isinstance(self.kind, StringAttr)
        write(printer, f" <{self._kind_name}>" if is_short else f" kind={self.kind}")
        super().print(printer)

    @property
    def _kind_name(self) -> str:
        return str(self.kind).rpartition("<")[2].strip('">')

    @property
    def named(self) -> Named:
        if self._kind_name not in ELEMENTWISE:
            hint = suggest(self._kind_name, ELEMENTWISE)
            raise error_at(self, f"there is no elementwise kind '{self._kind_name}'", hint)
        return ELEMENTWISE[self._kind_name]


class AxesOp(DestinationOp, OwnLayoutOp):
    """An op that is described by a list of axes. Its results are implied by its outs."""

    axes = prop_def(DenseArrayBase.constr(i64))
    body = var_region_def("single_block")
    payload = opt_prop_def(StringAttr)
    """In the short form, the one op that the body would have."""

    @classmethod
    def _keyword(cls) -> str:
        return "permutation" if cls.name == "linalg.transpose" else "dimensions"

    @classmethod
    def adopt(cls, generic: Operation) -> None:
        properties = generic.properties
        if "axes" in properties:
            return
        properties["axes"] = properties.pop(cls._keyword(), integer_array([]))
        outputs = 1 if cls is MapOp else len(generic.operands) // 2
        properties["operandSegmentSizes"] = DenseArrayBase.from_list(
            i32, [len(generic.operands) - outputs, outputs]
        )
        if cls.name not in _WITH_BODIES:  # The generic form spells out the body that is implied.
            for region in generic.regions:
                generic.detach_region(region).erase()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        payload = None
        if cls.name in _WITH_BODIES and parser.parse_optional_punctuation("{"):
            payload = StringAttr(parser.parse_identifier())
            parser.parse_punctuation("}")
        attributes = parser.parse_optional_attr_dict()
        operands = cls.parse_operands(parser)
        axes = (
            [] if cls is MapOp else setting(parser, cls._keyword(), lambda: parse_integers(parser))
        )
        attributes |= parser.parse_optional_attr_dict()
        body: list[Region] = []
        if cls.name in _WITH_BODIES and payload is None:
            arguments = parser.parse_comma_separated_list(
                parser.Delimiter.PAREN, lambda: _argument(parser)
            )
            body.append(parser.parse_region(arguments))
        return cls.build(
            operands=operands,
            properties={"axes": integer_array(axes), "payload": payload},
            attributes=attributes,
            regions=[body],
            result_types=[tensor_types(operands[1])],
        )

    def print(self, printer: Printer) -> None:
        if self.payload:
            write(printer, f" {{ {self.payload.data} }}")
        self.print_operands(printer)
        if self.name != MapOp.name:
            write(printer, f" {self._keyword()} = [", integers_in(self.axes), "]")
        printer.print_op_attributes(self.attributes)
        for region in self.body:
            printer.print_string(" ")
            write_region_signature(printer, region, ())
            write_body(printer, region)

    @property
    def maps(self) -> list[AffineMap]:
        axes = integers_in(self.axes)
        rank = max(len(shape_of(operand.type)) for operand in self.operands)
        if len(set(axes)) != len(axes) or not all(0 <= axis < rank for axis in axes):
            raise error_at(self, f"{list(axes)} are not distinct axes of a shape of rank {rank}")
        every, rest = list(range(rank)), [axis for axis in range(rank) if axis not in axes]
        source, target = {
            "linalg.transpose": ([axes.index(axis) for axis in sorted(axes)], every),
            "linalg.broadcast": (rest, every),
            "linalg.reduce": (every, rest),
            "linalg.map": (every, every),
        }[self.name]
        loops = [source] * len(self.inputs) + [target] * len(self.outputs)
        return [AffineMap(rank, 0, tuple(map(AffineDimExpr, dims))) for dims in loops]

    def verify_(self) -> None:
        super().verify_()
        if self.name == MapOp.name:
            if len(self.outputs) != 1:
                raise error_at(self, f"{self.name} takes one outs")
        elif (
            len(self.inputs) != len(self.outputs)
            or not self.inputs
            or (len(self.inputs) > 1 and not self.body)
        ):
            raise error_at(self, f"{self.name} takes one ins for each outs")
        maps = self.maps
        verify_maps(self, maps, maps[0].num_dims)
        for region in self.body:
            verify_body(self, region.block)
        if self.name not in _WITH_BODIES and element_of(self.inputs[0].type) != element_of(
            self.outputs[0].type
        ):
            raise error_at(self, f"{self.name} cannot change the element type")


def _argument(parser: Parser) -> Parser.Argument:
    argument = parser.parse_argument()
    argument.location = parser.parse_optional_location()
    return argument


ReduceOp = define(AxesOp, "linalg.reduce")
MapOp = define(AxesOp, "linalg.map")


@op_definition
class SoftmaxOp(IRDLOperation):
    name = "linalg.softmax"
    input = operand_def()
    output = operand_def()
    dimension = prop_def(IntegerAttr.constr(i64))
    tensors = var_result_def(TensorType[Attribute])
    assembly_format = (
        "attr-dict `dimension` `(` $dimension `)` `ins` `(` $input `:` type($input) `)` "
        "`outs` `(` $output `:` type($output) `)` (`->` type($tensors)^)?"
    )

    def verify_(self) -> None:
        rank = len(shape_of(self.input.type))
        if not 0 <= self.dimension.value.data < rank:
            raise error_at(self, f"{self.input.type} has no dimension {self.dimension.value.data}")
        if list(self.result_types) != tensor_types([self.output]) or rank != len(
            shape_of(self.output.type)
        ):
            raise error_at(self, "the input, output and result of a softmax have one shape")


OPS = (
    GenericOp,
    YieldOp,
    IndexOp,
    SoftmaxOp,
    ReduceOp,
    MapOp,
    ElementwiseOp,
    define(AxesOp, "linalg.broadcast"),
    define(AxesOp, "linalg.transpose"),
    *(define(NamedOp, name) for name in NAMED),
)
