"""`iree_codegen.ukernel.generic`: a call of a function that IREE links into the kernel."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    IntegerAttr,
    StringAttr,
    bf16,
    f16,
    f32,
    i32,
    i64,
)
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    opt_prop_def,
    prop_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.hal.executable import enclosing_function, function_named
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import is_memref, is_tensor, shape_of
from hal_explore.dialects.syntax import optional_clause, parse_typed_operands, write


@op_definition
class MicrokernelOp(IRDLOperation):
    """The function gets each memref as its base, its offset and the strides of `strided_dims`.

    The results are one for each output that is a tensor, and then the function's own.
    """

    name = "iree_codegen.ukernel.generic"
    inputs = var_operand_def()
    outputs = var_operand_def()
    others = var_operand_def()
    callee = prop_def(StringAttr, prop_name="u_kernel_fn_name")
    fn_def_attrs = opt_prop_def(DictionaryAttr)
    strided_dims = opt_prop_def(ArrayAttr[ArrayAttr[IntegerAttr]])
    values = var_result_def()
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = parser.parse_optional_attr_dict()
        callee = StringAttr(parser.parse_str_literal())
        inputs, outputs = (
            optional_clause(parser, keyword, lambda: parse_typed_operands(parser))
            for keyword in ("ins", "outs")
        )
        others: Sequence[SSAValue] = ()
        if parser.parse_optional_punctuation("("):
            others = parse_typed_operands(parser)
            parser.parse_punctuation(")")
        has_attributes = parser.parse_optional_keyword("fn_def_attrs")
        properties = {
            "u_kernel_fn_name": callee,
            "fn_def_attrs": parser.parse_attribute() if has_attributes else None,
            "strided_dims": optional_clause(parser, "strided_dims", parser.parse_attribute),
        }
        types = []
        if parser.parse_optional_punctuation("->"):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        return cls.build(
            operands=[inputs or (), outputs or (), others],
            properties=properties,
            attributes=attributes,
            result_types=[types],
        )

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        write(printer, " ", self.callee)
        for keyword, group in (("ins", self.inputs), ("outs", self.outputs), ("", self.others)):
            if group:
                write(printer, f" {keyword}(", group, " : ", group.types, ")")
        if self.fn_def_attrs is not None:
            write(printer, " fn_def_attrs ", self.fn_def_attrs)
        if self.strided_dims is not None:
            write(printer, f" strided_dims({list(self.strided_axes)})")
        if self.results:
            write(printer, " -> ", self.result_types)

    @property
    def shaped(self) -> list[SSAValue]:
        return [value for value in self.operands if is_tensor(value.type) or is_memref(value.type)]

    @property
    def strided_axes(self) -> list[list[int]]:
        """For each of `shaped`, the dimensions whose strides are passed."""
        if self.strided_dims is None:
            return [list(range(len(shape_of(value.type)))) for value in self.shaped]
        return [[axis.value.data for axis in axes] for axes in self.strided_dims]

    def verify_(self) -> None:
        ranks = [len(shape_of(value.type)) for value in self.shaped]
        if len(ranks) != len(self.strided_axes) or any(
            not 0 <= axis < rank
            for rank, axes in zip(ranks, self.strided_axes, strict=True)
            for axis in axes
        ):
            raise error_at(self, "strided_dims must list dimensions of each tensor or memref")
        tensors = tuple(filter(is_tensor, self.outputs.types))
        if self.result_types[: len(tensors)] != tensors:
            raise error_at(self, "the first results must have the types of the outputs")


class Signature(NamedTuple):
    """A known microkernel takes pointers, each with its offset and `strides` strides, then numbers."""

    inputs: int
    outputs: int
    strides: int
    numbers: int


ARGMAX_TYPES = {
    f"iree_uk_amdgpu_argmax_{value}{index}": (value, index)
    for value in (f32, f16, bf16)
    for index in (i32, i64)
}
SIGNATURES = {
    "iree_uk_mmt4d": Signature(inputs=2, outputs=1, strides=1, numbers=7),
    "iree_uk_pack": Signature(inputs=1, outputs=1, strides=2, numbers=8),
    "iree_uk_unpack": Signature(inputs=1, outputs=1, strides=2, numbers=7),
    **dict.fromkeys(ARGMAX_TYPES, Signature(inputs=1, outputs=2, strides=0, numbers=2)),
}
ACCUMULATE = 0x100
"""The flag by which `mmt4d` adds to its output."""


def microkernel_of(op: Operation) -> str | None:
    """The name of the microkernel that an op calls, which its module at most declares."""
    if isinstance(op, MicrokernelOp):
        return op.callee.data
    if not isinstance(op, func.CallOp):
        return None
    name, caller = op.callee.root_reference.data, enclosing_function(op)
    callee = caller and caller.parent and function_named(caller.parent, name)
    return name if name.startswith("iree_uk_") and not (callee and callee.body.blocks) else None


OPS = (MicrokernelOp,)
