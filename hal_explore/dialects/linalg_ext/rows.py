"""The ops of `iree_linalg_ext` that work on each row along one dimension: sort, top-k, scan and FFT."""

from collections.abc import Sequence

from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerAttr, UnitAttr, i1, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    var_operand_def,
)

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.linalg_ext.base import LinalgExtOp
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, integer_bits, shape_of

_DIMENSION = "attr-dict `dimension` `(` $dimension `)`"
_BODY = "$body (`->` type($tensors)^)?"


class RowOp(LinalgExtOp):
    """Its first operand has the rows, which lie along `dimension`."""

    dimension = prop_def(IntegerAttr.constr(i64))
    body = region_def()

    @property
    def axis(self) -> int:
        return self.dimension.value.data

    def verify_rows(self) -> None:
        self.verify_results()
        if not 0 <= self.axis < len(shape_of(self.operands[0].type)):
            raise error_at(self, f"{self.operands[0].type} has no dimension {self.axis}")

    def verify_elements(self, first: SSAValue, *others: SSAValue | None) -> None:
        for other in others:
            if other is not None and element_of(other.type) != element_of(first.type):
                raise error_at(self, f"{first.type} and {other.type} have different element types")


@op_definition
class SortOp(RowOp):
    """Sorts all its operands alike. The region takes two elements of each, and says if they are in order.

    Before IREE 3.14 it had no inputs, and sorted its outputs.
    """

    name = "iree_linalg_ext.sort"
    sources = var_operand_def()
    targets = var_operand_def()
    is_stable = opt_prop_def(IntegerAttr.constr(i1))
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        f"{_DIMENSION} (`is_stable` `(` $is_stable^ `)`)? "
        "(`ins` `(` $sources^ `:` type($sources) `)`)? "
        f"`outs` `(` $targets `:` type($targets) `)` {_BODY}"
    )

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return self.targets

    @property
    def unsorted(self) -> Sequence[SSAValue]:
        return self.sources or self.targets

    def uses_values_of(self, operand: int) -> bool:
        return operand < len(self.unsorted)

    def verify_(self) -> None:
        if not self.targets or len(self.unsorted) != len(self.targets):
            raise error_at(self, f"{self.name} needs an output for each input")
        self.verify_rows()
        for source, target in zip(self.unsorted, self.targets, strict=True):
            self.verify_elements(source, target)
        pairs = [element_of(target.type) for target in self.targets for _ in range(2)]
        self.verify_region(self.body, pairs, [i1])


class TopOp(RowOp):
    """Keeps the values of each row that the region puts first, and their indices."""

    def verify_top(
        self, indices: SSAValue | None, top_values: SSAValue, top_indices: SSAValue | None
    ) -> None:
        self.verify_rows()
        values = self.operands[0]
        self.verify_elements(values, top_values)
        self.verify_region(self.body, [element_of(values.type)] * 2, [i1])
        if top_indices is not None and integer_bits(element_of(top_indices.type)):
            self.verify_elements(top_indices, indices)
        elif top_indices is not None or indices is not None:
            raise error_at(self, "the indices need an output of integers")


@op_definition
class TopkOp(TopOp):
    """The outputs' own elements compete with the inputs."""

    name = "iree_linalg_ext.topk"
    values = operand_def()
    indices = opt_operand_def()
    top_values = operand_def()
    top_indices = operand_def()
    assembly_format = (
        f"{_DIMENSION} `ins` `(` $values (`,` $indices^)? `:` "
        "type($values) (`,` type($indices)^)? `)` "
        "`outs` `(` $top_values `,` $top_indices `:` type($top_values) `,` type($top_indices) `)` "
        f"{_BODY}"
    )

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return self.top_values, self.top_indices

    def verify_(self) -> None:
        self.verify_top(self.indices, self.top_values, self.top_indices)


@op_definition
class TopkV2Op(TopOp):
    """The outputs give only their shapes."""

    name = "iree_linalg_ext.topk_v2"
    values = operand_def()
    indices = opt_operand_def()
    top_values = operand_def()
    top_indices = opt_operand_def()
    is_sorted = opt_prop_def(UnitAttr)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        f"{_DIMENSION} (`is_sorted` $is_sorted^)? `ins` `(` $values (`,` $indices^)? `:` "
        "type($values) (`,` type($indices)^)? `)` "
        "`outs` `(` $top_values (`,` $top_indices^)? `:` "
        f"type($top_values) (`,` type($top_indices)^)? `)` {_BODY}"
    )

    @property
    def outputs(self) -> Sequence[SSAValue]:
        if self.top_indices is None:
            return [self.top_values]
        return self.top_values, self.top_indices

    def uses_values_of(self, operand: int) -> bool:
        return operand < len(self.operands) - len(self.outputs)

    def verify_(self) -> None:
        self.verify_top(self.indices, self.top_values, self.top_indices)


@op_definition
class ScanOp(RowOp):
    """The running totals of each row, and the last of them. An exclusive scan starts at `total`."""

    name = "iree_linalg_ext.scan"
    source = operand_def()
    target = operand_def()
    total = operand_def()
    inclusive = prop_def(IntegerAttr.constr(i1))
    assembly_format = (
        f"{_DIMENSION} `inclusive` `(` $inclusive `)` `ins` `(` $source `:` type($source) `)` "
        f"`outs` `(` $target `,` $total `:` type($target) `,` type($total) `)` {_BODY}"
    )

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return self.target, self.total

    def uses_values_of(self, operand: int) -> bool:
        return operand == 0 or (operand == 2 and not self.inclusive.value.data)

    def verify_(self) -> None:
        self.verify_rows()
        self.verify_elements(self.source, self.target, self.total)
        element = element_of(self.source.type)
        self.verify_region(self.body, [element, element], [element])


@op_definition
class FftOp(LinalgExtOp):
    """One stage of butterflies along the last dimension, in blocks of 2**stage elements."""

    name = "iree_linalg_ext.fft"
    stage = operand_def(IndexType)
    real_twiddles = opt_operand_def()
    imaginary_twiddles = opt_operand_def()
    real = operand_def()
    imaginary = operand_def()
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "attr-dict `ins` `(` $stage (`,` $real_twiddles^ `,` $imaginary_twiddles)? `:` "
        "type($stage) (`,` type($real_twiddles)^ `,` type($imaginary_twiddles))? `)` "
        "`outs` `(` $real `,` $imaginary `:` type($real) `,` type($imaginary) `)` "
        "(`:` type($tensors)^)?"
    )

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return self.real, self.imaginary

    @property
    def twiddles(self) -> Sequence[SSAValue]:
        """The real and imaginary parts of the factors, if they are given."""
        return self.operands[1:-2]

    def verify_(self) -> None:
        self.verify_results()
        elements = {element_of(operand.type) for operand in self.operands[1:]}
        if len(elements) > 1 or not isinstance(elements.pop(), AnyFloat):
            raise error_at(self, f"the operands of {self.name} must hold floats of one type")
        if not shape_of(self.real.type) or len(self.twiddles) == 1:
            raise error_at(self, f"{self.name} needs rows, and both parts of any coefficients")


OPS = (SortOp, TopkOp, TopkV2Op, ScanOp, FftOp)
