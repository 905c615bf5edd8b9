"""Dispatch tensors and workloads. IREE moved these from `flow` to `iree_tensor_ext` during 3.x."""

from collections.abc import Sequence
from typing import ClassVar, cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    StringAttr,
    TensorType,
    i64,
)
from xdsl.dialects.utils import DynamicIndexList
from xdsl.ir import Attribute, Dialect, Operation, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_attr_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure

from hal_explore.dialects.origin import error_at
from hal_explore.dialects.shapes import is_tensor
from hal_explore.dialects.slices import Slice, merge
from hal_explore.dialects.syntax import define, write

ACCESSES = ("readonly", "writeonly", "readwrite")


class DispatchTensorType(ParametrizedAttribute, TypeAttribute):
    """A tensor that lives in a binding."""

    access: StringAttr
    bound: Attribute

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            access = StringAttr(parser.parse_keyword_in(ACCESSES))
            parser.parse_punctuation(":")
            return access, parser.parse_type()

    def print_parameters(self, printer: Printer) -> None:
        write(printer, f"<{self.access.data}:", self.bound, ">")

    @property
    def tensor(self) -> TensorType[Attribute]:
        if is_tensor(self.bound):
            return cast(TensorType[Attribute], self.bound)
        return TensorType(self.bound, ())


@irdl_attr_definition
class FlowTensorType(DispatchTensorType):
    name = "flow.dispatch.tensor"


@irdl_attr_definition
class ExtTensorType(DispatchTensorType):
    name = "iree_tensor_ext.dispatch.tensor"


def verify_dynamic_dims(op: Operation, type: Attribute, shape: Sequence[int], given: int) -> None:
    if (wanted := shape.count(DYNAMIC_INDEX)) != given:
        raise error_at(
            op,
            f"type '{type}' has {wanted} dynamic dimensions "
            f"but {given} associated dimension SSA values",
            "give one index for each '?', in braces after the type",
        )


_SLICE = (
    "`offsets` `=` custom<DynamicIndexList>($offsets, $static_offsets) `,`"
    "`sizes` `=` custom<DynamicIndexList>($sizes, $static_sizes) `,`"
    "`strides` `=` custom<DynamicIndexList>($strides, $static_strides) attr-dict `:`"
)
_SUBSPAN_TYPE = "type($subspan) (`` `{` $dims^ `}`)?"


class _Transfer(IRDLOperation):
    """Moves a slice between a dispatch tensor and a tensor."""

    FORBIDDEN: ClassVar[str] = ""
    static_offsets = prop_def(DenseArrayBase.constr(i64))
    static_sizes = prop_def(DenseArrayBase.constr(i64))
    static_strides = prop_def(DenseArrayBase.constr(i64))
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    custom_directives = (DynamicIndexList,)

    def _slice(self, subspan: SSAValue[DispatchTensorType], dims: Sequence[SSAValue]) -> Slice:
        slice = Slice.of(self)
        shape = subspan.type.tensor.get_shape()
        if any(slice):
            return slice
        # Empty lists once stood for the whole tensor.
        return Slice([0] * len(shape), merge(shape, dims), [1] * len(shape))

    def _verify(
        self,
        subspan: SSAValue[DispatchTensorType],
        dims: Sequence[SSAValue],
        tensor: TensorType[Attribute],
    ) -> None:
        whole, access = subspan.type.tensor, subspan.type.access.data
        verify_dynamic_dims(self, subspan.type, whole.get_shape(), len(dims))
        self._slice(subspan, dims).kept(self, len(whole.shape), tensor.get_shape())
        if tensor.element_type != whole.element_type:
            raise error_at(self, f"{tensor} and {whole} have different element types")
        if access == self.FORBIDDEN:
            verb = self.name.rpartition(".")[2]
            raise error_at(self, f"a {access} tensor allows no {verb}", "make it readwrite")


class LoadOp(_Transfer):
    FORBIDDEN: ClassVar[str] = "writeonly"
    subspan = operand_def(DispatchTensorType)
    dims = var_operand_def(IndexType)
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    result = result_def(TensorType[Attribute])
    traits = traits_def(MemoryReadEffect())
    assembly_format = f"$subspan `,` {_SLICE} {_SUBSPAN_TYPE} `->` type($result)"

    @property
    def slice(self) -> Slice:
        return self._slice(self.subspan, self.dims)  # pyright: ignore[reportArgumentType]

    def verify_(self) -> None:
        self._verify(self.subspan, self.dims, self.result.type)  # pyright: ignore[reportArgumentType]


class StoreOp(_Transfer):
    FORBIDDEN: ClassVar[str] = "readonly"
    value = operand_def(TensorType[Attribute])
    subspan = operand_def(DispatchTensorType)
    dims = var_operand_def(IndexType)
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = f"$value `,` $subspan `,` {_SLICE} type($value) `->` {_SUBSPAN_TYPE}"

    @property
    def slice(self) -> Slice:
        return self._slice(self.subspan, self.dims)  # pyright: ignore[reportArgumentType]

    def verify_(self) -> None:
        self._verify(self.subspan, self.dims, self.value.type)  # pyright: ignore[reportArgumentType]


class WorkloadOrdinalOp(IRDLOperation):
    """Returns its operand, and marks it as one element of the workload."""

    operand = operand_def(IndexType)
    ordinal = prop_def(IntegerAttr[IndexType])
    result = result_def(IndexType)
    assembly_format = "$operand `,` $ordinal attr-dict `:` type($operand)"


class CountFromSliceOp(IRDLOperation):
    """Leaves the workgroup count to whoever distributes the kernel."""

    workload = var_operand_def(IndexType)
    x = result_def(IndexType)
    y = result_def(IndexType)
    z = result_def(IndexType)
    traits = traits_def(Pure())


def _dialect(name: str, type: type[DispatchTensorType], count_format: str) -> Dialect:
    ops = [
        define(LoadOp, f"{name}.dispatch.tensor.load"),
        define(StoreOp, f"{name}.dispatch.tensor.store"),
        define(WorkloadOrdinalOp, f"{name}.dispatch.workload.ordinal"),
        define(
            CountFromSliceOp,
            f"{name}.dispatch.workgroup_count_from_slice",
            assembly_format=count_format,
        ),
    ]
    return Dialect(name, list(ops), [type])


Flow = _dialect("flow", FlowTensorType, "attr-dict $workload")
TensorExt = _dialect("iree_tensor_ext", ExtTensorType, "`(` $workload `)` attr-dict")
