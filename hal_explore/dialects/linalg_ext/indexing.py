"""The ops that move elements by computed indices, or find one."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DenseArrayBase, IndexType, IntegerAttr, i1, i64
from xdsl.ir import SSAValue
from xdsl.irdl import AttrSizedOperandSegments, operand_def, opt_operand_def, prop_def, region_def

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.linalg_ext.base import LinalgExtOp
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import element_of, integer_bits, shape_of
from hal_explore.dialects.slices import integers_in
from hal_explore.dialects.syntax import INDEX

_RESULTS = "(`->` type($tensors)^)?"
_MAPPED = (
    f"attr-dict $source `into` $output $body `:` type($source) `into` type($output) {_RESULTS}"
)


@op_definition
class GatherOp(LinalgExtOp):
    """Each row of `indices` is the corner of a slice of `source`. Masked rows keep `output`'s."""

    name = "iree_linalg_ext.gather"
    source = operand_def()
    indices = operand_def()
    mask = opt_operand_def()
    output = operand_def()
    dimension_map = prop_def(DenseArrayBase.constr(i64))
    assembly_format = (
        "attr-dict `dimension_map` `=` $dimension_map `ins` `(` $source `,` $indices (`,` $mask^)? "
        "`:` type($source) `,` type($indices) (`,` type($mask)^)? `)` "
        f"`outs` `(` $output `:` type($output) `)` {_RESULTS}"
    )

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return [self.output]

    @property
    def batch_rank(self) -> int:
        slice_rank = len(shape_of(self.source.type)) - len(self.dimension_map)
        return len(shape_of(self.output.type)) - slice_rank

    def uses_values_of(self, operand: int) -> bool:
        return operand < 2 or self.mask is not None

    def verify_(self) -> None:
        self.verify_results()
        axes = integers_in(self.dimension_map)
        depth, batch = len(axes), self.batch_rank
        if sorted(axes) != [*range(depth)] or not 0 < depth <= len(shape_of(self.source.type)):
            raise error_at(self, "dimension_map must permute the first dimensions of the source")
        shape = shape_of(self.indices.type)
        if not 0 <= batch <= len(shape) or (list(shape[batch:]) or [1]) != [depth]:
            raise error_at(self, f"the indices must have a row of {depth} for each slice")
        if not all(integer_bits(element_of(operand.type)) for operand in self.operands[1:-1]):
            raise error_at(self, "the indices and the mask must be integers")
        if element_of(self.source.type) != element_of(self.output.type):
            raise error_at(self, f"{self.name} cannot change the element type")


@op_definition
class ArgCompareOp(LinalgExtOp):
    """Keeps the best value along a dimension, and its index. The region says if one is better."""

    name = "iree_linalg_ext.arg_compare"
    input_value = operand_def()
    input_index = opt_operand_def()
    output_value = operand_def()
    output_index = operand_def()
    index_base = opt_operand_def(IndexType)
    dimension = prop_def(IntegerAttr.constr(i64))
    body = region_def("single_block")
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "attr-dict `dimension` `(` $dimension `)` `ins` `(` $input_value (`,` $input_index^)? "
        "`:` type($input_value) (`,` type($input_index)^)? `)` "
        "`outs` `(` $output_value `,` $output_index `:` type($output_value) `,` type($output_index) "
        f"`)` (`index_base` `(` $index_base^ `:` type($index_base) `)`)? $body {_RESULTS}"
    )

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return [self.output_value, self.output_index]

    def verify_(self) -> None:
        self.verify_results()
        element, index = (element_of(output.type) for output in self.outputs)
        self.verify_region(self.body, [element, element], [i1])
        if not 0 <= self.dimension.value.data < len(shape_of(self.input_value.type)):
            raise error_at(self, f"the input has no dimension {self.dimension.value.data}")
        if element_of(self.input_value.type) != element or not integer_bits(index):
            raise error_at(self, "the outs must have the input's elements, and then integers")
        if self.input_index and (self.index_base or element_of(self.input_index.type) != index):
            raise error_at(self, f"given indices must be {index}, and exclude an index_base")


class MappingOp(LinalgExtOp):
    """Copies elements. Its region maps indices in one operand to indices in the other."""

    source = operand_def()
    output = operand_def()
    body = region_def("single_block")

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return [self.output]

    def verify_(self) -> None:
        self.verify_results()
        element = element_of(self.source.type)
        if element != element_of(self.output.type):
            raise error_at(self, f"{self.name} cannot change the element type")
        source, output = ([INDEX] * len(shape_of(operand.type)) for operand in self.operands)
        if isinstance(self, MapLoadOp):
            self.verify_region(self.body, output, [*source, element])
        else:
            self.verify_region(self.body, source, [*output, i1])


@op_definition
class MapLoadOp(MappingOp):
    """The region yields indices in the source, and the value to use if they are out of bounds."""

    name = "iree_linalg_ext.map_load"
    assembly_format = _MAPPED

    def uses_values_of(self, operand: int) -> bool:
        return operand == 0


@op_definition
class MapStoreOp(MappingOp):
    """The region yields indices in the output, and whether to store there."""

    name = "iree_linalg_ext.map_store"
    assembly_format = _MAPPED


OPS = (GatherOp, ArgCompareOp, MapLoadOp, MapStoreOp)
