"""Every op and attribute that we define. The rest of MLIR and IREE stays opaque."""

from functools import cache

from xdsl.dialects import arith, builtin, cf, func, math, memref, scf, tensor, vector
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Attribute, Operation

from hal_explore.dialects import (
    codegen_hints,
    launch_config,
    matrix,
    microkernel,
    threads,
    upstream,
)
from hal_explore.dialects.check import Check
from hal_explore.dialects.codegen import Codegen
from hal_explore.dialects.encoding_ops import Encoding
from hal_explore.dialects.flow import Flow, TensorExt
from hal_explore.dialects.hal import Hal
from hal_explore.dialects.io_parameters import IoParameters
from hal_explore.dialects.iree_gpu import IreeGpu
from hal_explore.dialects.kernel import Kernel
from hal_explore.dialects.linalg_ext import LinalgExt
from hal_explore.dialects.matrix.lane_product import LaneProductOp
from hal_explore.dialects.spirv import Spirv
from hal_explore.dialects.stream import Stream
from hal_explore.dialects.upstream import gpu
from hal_explore.dialects.util import Util
from hal_explore.dialects.vm import Vm

OWN_DIALECTS = (
    Hal,
    IoParameters,
    Util,
    Stream,
    Check,
    Flow,
    TensorExt,
    Encoding,
    LinalgExt,
    Codegen,
    IreeGpu,
    Vm,
    Kernel,
    Spirv,
)

# Only those of xDSL's ops that read and print all that IREE may write.
_STOCK = (
    builtin.ModuleOp,
    builtin.UnrealizedConversionCastOp,
    *arith.Arith.operations,
    *math.Math.operations,
    *func.Func.operations,
    cf.AssertOp,
    cf.BranchOp,
    cf.ConditionalBranchOp,
    cf.SwitchOp,
    scf.ConditionOp,
    scf.ExecuteRegionOp,
    scf.ForOp,
    scf.IfOp,
    scf.IndexSwitchOp,
    scf.WhileOp,
    scf.YieldOp,
    memref.CollapseShapeOp,
    memref.DeallocOp,
    memref.ExpandShapeOp,
    memref.GetGlobalOp,
    memref.ReinterpretCastOp,
    memref.SubviewOp,
    memref.ViewOp,
    tensor.CastOp,
    tensor.CollapseShapeOp,
    tensor.ConcatOp,
    tensor.DimOp,
    tensor.ExpandShapeOp,
    tensor.ExtractOp,
    tensor.ExtractSliceOp,
    tensor.FromElementsOp,
    tensor.InsertOp,
    tensor.InsertSliceOp,
    tensor.SplatOp,
    vector.BroadcastOp,
    vector.ExtractOp,
    vector.FMAOp,
)

OPS: dict[str, type[Operation]] = {
    op.name: op
    for op in (
        *_STOCK,
        *upstream.OPS,
        *matrix.OPS,
        LaneProductOp,
        *launch_config.OPS,
        *codegen_hints.OPS,
        *microkernel.OPS,
        *gpu.OPS,
        *threads.OPS,
        *(op for dialect in OWN_DIALECTS for op in dialect.operations),
    )
}
ATTRIBUTES: dict[str, type[Attribute]] = {
    attribute.name: attribute
    for attribute in (
        *arith.Arith.attributes,
        IteratorTypeAttr,
        vector.CombiningKindAttr,
        *matrix.ATTRIBUTES,
        *gpu.ATTRIBUTES,
        *(attribute for dialect in OWN_DIALECTS for attribute in dialect.attributes),
    )
}


def op_named(name: str) -> type[Operation] | None:
    """One of `OPS`, or an op that only the middle of IREE's `stream` phase has."""
    if name in OPS:
        return OPS[name]
    is_unallocated = name.startswith(("stream.async.", "stream.tensor.", "stream.resource."))
    return _unallocated_stream_ops().get(name) if is_unallocated else None


@cache
def _unallocated_stream_ops() -> dict[str, type[Operation]]:
    """They are defined on first use, which spares all other IR the time."""
    from hal_explore.dialects.stream import async_phase, tensor_phase, unpacked

    return {op.name: op for op in (*tensor_phase.OPS, *async_phase.OPS, *unpacked.OPS)}
