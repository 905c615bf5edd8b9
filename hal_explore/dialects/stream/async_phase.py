"""`stream.async.*`: work on the bytes of resources that have not been given memory yet."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.ir import Attribute, BlockArgument, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    VarConstraint,
    base,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.stream.cmd import YieldOp, parse_commands, write_commands
from hal_explore.dialects.stream.resource import LoadingOp
from hal_explore.dialects.stream.ties import UnallocatedOp
from hal_explore.dialects.stream.types import (
    ON,
    TIMEPOINT,
    AffinityOp,
    ResourceType,
    parse_arrow,
    parse_sized_type,
    sized,
    verify_same_count,
    write_sized_type,
)
from hal_explore.dialects.stream.unallocated import (
    TIED_TARGET,
    DispatchingOp,
    TiedResults,
    TyingOp,
    UpdatingOp,
    in_parens_unless_one,
    is_resource,
    parse_size,
)
from hal_explore.dialects.syntax import (
    INDEX,
    optional_clause,
    parse_keyword_attributes,
    write,
    write_clause,
    write_keyword_attributes,
)

_AWAIT = "(`await` `(` $await_timepoint^ `)`)?"
_RESULT = f"{sized('result')} attr-dict-with-keyword"


@op_definition
class AllocaOp(UnallocatedOp, AffinityOp):
    name = "stream.async.alloca"
    result_size = operand_def(INDEX)
    result = result_def(ResourceType)
    assembly_format = f"{ON} attr-dict `:` {sized('result')}"


@op_definition
class ConstantOp(UnallocatedOp, AffinityOp):
    name = "stream.async.constant"
    await_timepoint = opt_operand_def(TIMEPOINT)
    result_size = operand_def(INDEX)
    value = prop_def(Attribute)
    result = result_def(ResourceType)
    assembly_format = f"{ON} {_AWAIT} `:` {sized('result')} `=` $value attr-dict-with-keyword"


@op_definition
class SplatOp(UnallocatedOp, AffinityOp):
    name = "stream.async.splat"
    await_timepoint = opt_operand_def(TIMEPOINT)
    value = operand_def()
    result_size = operand_def(INDEX)
    result = result_def(ResourceType)
    assembly_format = f"{ON} {_AWAIT} $value `:` type($value) `->` {_RESULT}"


class _WholeResourceOp(UnallocatedOp):
    source = operand_def(ResourceType)
    source_size = operand_def(INDEX)
    result_size = operand_def(INDEX)
    result = result_def(ResourceType)


@op_definition
class CloneOp(_WholeResourceOp, AffinityOp):
    name = "stream.async.clone"
    assembly_format = f"{ON} $source `:` {sized('source')} `->` {_RESULT}"


@op_definition
class TransferOp(_WholeResourceOp):
    name = "stream.async.transfer"
    source_affinity = opt_prop_def(Attribute)
    target_affinity = opt_prop_def(Attribute)
    execution_affinity = opt_prop_def(Attribute)
    assembly_format = (
        f"(`on` `(` $execution_affinity^ `)`)? $source `:` {sized('source')} "
        f"(`from` `(` $source_affinity^ `)`)? `->` (`to` `(` $target_affinity^ `)`)? {_RESULT}"
    )


@op_definition
class CastOp(_WholeResourceOp, AffinityOp):
    name = "stream.async.cast"
    assembly_format = f"{ON} $source `:` {sized('source')} `->` {sized('result')} attr-dict"

    @property
    def ties(self) -> Sequence[int]:
        return [0]


@op_definition
class BarrierOp(UnallocatedOp, AffinityOp):
    name = "stream.async.barrier"
    T: ClassVar = VarConstraint("T", base(ResourceType))
    source = operand_def(T)
    source_size = operand_def(INDEX)
    result = result_def(T)
    assembly_format = f"{ON} $source `:` {sized('source')} attr-dict-with-keyword"

    @property
    def ties(self) -> Sequence[int]:
        return [0]


@op_definition
class SliceOp(UnallocatedOp, AffinityOp):
    name = "stream.async.slice"
    source = operand_def(ResourceType)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    source_end = operand_def(INDEX)
    result_size = operand_def(INDEX)
    result = result_def(ResourceType)
    assembly_format = (
        f"{ON} $source `[` $source_offset `to` $source_end `]` `:` {sized('source')} `->` {_RESULT}"
    )


class _BytesUpdatingOp(UpdatingOp):
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)


@op_definition
class FillOp(_BytesUpdatingOp, AffinityOp):
    name = "stream.async.fill"
    target_end = operand_def(INDEX)
    target_length = operand_def(INDEX)
    value = operand_def()
    assembly_format = (
        f"{ON} $value `,` $target `[` $target_offset `to` $target_end `for` $target_length `]` "
        f"`:` type($value) `->` {TIED_TARGET}"
    )


@op_definition
class UpdateOp(_BytesUpdatingOp, AffinityOp):
    name = "stream.async.update"
    target_end = operand_def(INDEX)
    update = operand_def(ResourceType)
    update_size = operand_def(INDEX)
    assembly_format = (
        f"{ON} $update `,` $target `[` $target_offset `to` $target_end `]` `:` {sized('update')} "
        f"`->` {TIED_TARGET}"
    )


@op_definition
class CopyOp(_BytesUpdatingOp, AffinityOp):
    name = "stream.async.copy"
    target_end = operand_def(INDEX)
    source = operand_def(ResourceType)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    source_end = operand_def(INDEX)
    length = operand_def(INDEX)
    assembly_format = (
        f"{ON} $source `[` $source_offset `to` $source_end `]` `,` "
        "$target `[` $target_offset `to` $target_end `]` `,` $length "
        f"`:` {sized('source')} `->` {TIED_TARGET}"
    )


@op_definition
class StoreOp(_BytesUpdatingOp):
    name = "stream.async.store"
    value = operand_def()
    assembly_format = (
        f"$value `,` $target `[` $target_offset `]` `:` type($value) `->` {TIED_TARGET}"
    )


@op_definition
class LoadOp(UnallocatedOp, LoadingOp):
    name = "stream.async.load"


@op_definition
class DispatchOp(DispatchingOp):
    name = "stream.async.dispatch"
    offsets = var_operand_def(INDEX)
    ends = var_operand_def(INDEX)
    lengths = var_operand_def(INDEX)
    result_sizes = var_operand_def(INDEX)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        sizes, offsets, ends, lengths = (list[SSAValue]() for _ in range(4))

        def parse_argument() -> UnresolvedOperand:
            name = parser.parse_unresolved_operand()
            if parser.parse_optional_punctuation("["):
                offsets.append(parser.parse_operand(INDEX))
                parser.parse_keyword("to")
                ends.append(parser.parse_operand(INDEX))
                parser.parse_keyword("for")
                lengths.append(parser.parse_operand(INDEX))
                parser.parse_punctuation("]")
            return name

        def parse_argument_type() -> Attribute:
            if isinstance(type := parser.parse_type(), ResourceType):
                sizes.append(parse_size(parser))
            return type

        properties, workload = cls.parse_callee(parser)
        names = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_argument)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_argument_type)
        arguments = parser.resolve_operands(names, types, parser.pos)
        parser.parse_punctuation("->")
        results = TiedResults(parser, names, arguments)
        results.parse_all()
        return cls.build(
            operands=[workload, arguments, sizes, offsets, ends, lengths, results.sizes],
            properties=properties | {"tied_operands": results.tied_operands},
            attributes=attributes,
            result_types=[results.types],
        )

    def print(self, printer: Printer) -> None:
        sizes = iter(self.argument_sizes)
        ranges = zip(self.offsets, self.ends, self.lengths, strict=True)

        def write_argument(argument: SSAValue) -> None:
            write(printer, argument)
            if is_resource(argument):
                offset, end, length = next(ranges)
                write(printer, "[", offset, " to ", end, " for ", length, "]")

        def write_argument_type(argument: SSAValue) -> None:
            write(printer, argument.type)
            if is_resource(argument):
                write(printer, "{", next(sizes), "}")

        self.write_callee(printer)
        with printer.in_parens():
            printer.print_list(self.arguments, write_argument)
        printer.print_op_attributes(self.attributes)
        with printer.delimited(" : (", ") -> "):
            printer.print_list(self.arguments, write_argument_type)
        _write_outputs(printer, self)

    def verify_(self) -> None:
        self.verify_call()
        verify_same_count(results=self.outputs, sizes=self.result_sizes)
        verify_same_count(
            resources=self.resources,
            sizes=self.argument_sizes,
            offsets=self.offsets,
            ends=self.ends,
            lengths=self.lengths,
        )


class _Captures:
    """Reads `with(%a as %b: T{%size}, ...) -> results {...}`."""

    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        self._names: list[UnresolvedOperand] = []
        self._arguments: list[SSAValue] = []
        self._sizes: list[SSAValue] = []
        parser.parse_keyword("with")
        inner = parser.parse_comma_separated_list(parser.Delimiter.PAREN, self._capture)
        self.results = TiedResults(parser, self._names, self._arguments)
        if parser.parse_optional_punctuation("->"):
            self.results.parse_all()
        self.body: Region = parse_commands(parser, inner)
        self.operands = [self._arguments, self._sizes, self.results.sizes]

    def _capture(self) -> Parser.Argument:
        parser = self._parser
        self._names.append(parser.parse_unresolved_operand())
        parser.parse_keyword("as")
        inner = parser.parse_argument(expect_type=False)
        parser.parse_punctuation(":")
        type, size = parse_sized_type(parser)
        self._arguments.append(parser.resolve_operand(self._names[-1], type))
        self._sizes.append(size)
        return inner.resolve(type)


class RegionOp(TyingOp):
    """The arguments of its body stand for its own, and its outputs are what that yields."""

    arguments = var_operand_def(ResourceType)
    argument_sizes = var_operand_def(INDEX)
    result_sizes = var_operand_def(INDEX)
    body = region_def("single_block")
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def _write_captures(self, printer: Printer) -> None:
        def write_capture(inner: BlockArgument) -> None:
            write(printer, self.arguments[inner.index], " as ", inner, ": ")
            write_sized_type(printer, inner, self.argument_sizes[inner.index])

        with printer.delimited(" with(", ")"):
            printer.print_list(self.body.block.args, write_capture)
        if self.outputs:
            printer.print_string(" -> ")
            _write_outputs(printer, self)
        write_commands(printer, self.body)

    def verify_(self) -> None:
        self.verify_ties(self.arguments)
        verify_same_count(resources=self.arguments, sizes=self.argument_sizes)
        verify_same_count(results=self.outputs, sizes=self.result_sizes)
        if tuple(self.body.block.arg_types) != tuple(self.arguments.types):
            raise VerifyException("its body needs an argument of each resource's type")
        ending = self.body.block.last_op
        if not isinstance(ending, YieldOp) or len(ending.resources) != len(self.outputs):
            raise VerifyException("its body must yield a resource for each result")


def _write_outputs(printer: Printer, op: DispatchOp | RegionOp) -> None:
    with in_parens_unless_one(printer, len(op.outputs)):
        printer.print_list(
            range(len(op.outputs)),
            lambda number: op.write_output(printer, number, op.arguments, op.result_sizes[number]),
        )


@op_definition
class ExecuteOp(RegionOp):
    name = "stream.async.execute"
    await_timepoint = opt_operand_def(TIMEPOINT)
    outputs = var_result_def(ResourceType)  # Again, since xDSL puts inherited results last.
    result_timepoint = result_def(TIMEPOINT)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        affinity = optional_clause(parser, "on", parser.parse_attribute)
        if awaited := optional_clause(parser, "await", lambda: parser.parse_operand(TIMEPOINT)):
            parse_arrow(parser)
        captures = _Captures(parser)
        parse_arrow(parser)
        return cls.build(
            operands=[*captures.operands, awaited],
            properties={"affinity": affinity, "tied_operands": captures.results.tied_operands},
            regions=[captures.body],
            result_types=[captures.results.types, parser.parse_type()],
            attributes=parse_keyword_attributes(parser),
        )

    def print(self, printer: Printer) -> None:
        write_clause(printer, "on", self.affinity)
        if self.await_timepoint:
            write(printer, " await(", self.await_timepoint, ") =>")
        self._write_captures(printer)
        write(printer, " => ", TIMEPOINT)
        write_keyword_attributes(printer, self.attributes)


@op_definition
class ConcurrentOp(RegionOp):
    name = "stream.async.concurrent"

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        affinity = optional_clause(parser, "on", parser.parse_attribute)
        captures = _Captures(parser)
        return cls.build(
            operands=captures.operands,
            properties={"affinity": affinity, "tied_operands": captures.results.tied_operands},
            regions=[captures.body],
            result_types=[captures.results.types],
            attributes=parse_keyword_attributes(parser),
        )

    def print(self, printer: Printer) -> None:
        write_clause(printer, "on", self.affinity)
        self._write_captures(printer)
        write_keyword_attributes(printer, self.attributes)


OPS = (
    *(AllocaOp, ConstantOp, SplatOp, CloneOp, TransferOp, CastOp, BarrierOp, SliceOp),
    *(FillOp, UpdateOp, CopyOp, StoreOp, LoadOp, DispatchOp, ExecuteOp, ConcurrentOp),
)
