"""The part of IREE's `util` dialect that kernels and host programs use."""

from xdsl.ir import Dialect

from hal_explore.dialects.util.containers import (
    BufferConstantOp,
    BufferType,
    ByteBufferConstantOp,
    ByteBufferType,
    BytesOp,
    ListGetOp,
    ListType,
)
from hal_explore.dialects.util.functions import CallOp, FuncOp, FunctionOp, InitializerOp, ReturnOp
from hal_explore.dialects.util.globals import GlobalLoadOp, GlobalOp, GlobalStoreOp
from hal_explore.dialects.util.hints import (
    AssumeIntOp,
    Assumption,
    AssumptionAttr,
    DoNotOptimizeOp,
    DynamicShapeConstantOp,
    OptimizationBarrierOp,
)
from hal_explore.dialects.util.values import (
    AlignOp,
    CmpEqOp,
    CmpNeOp,
    NullOp,
    RangeMaxOp,
    RangeMinOp,
    StatusCheckOkOp,
    SwitchOp,
)

__all__ = [
    "AlignOp",
    "AssumeIntOp",
    "Assumption",
    "AssumptionAttr",
    "BufferConstantOp",
    "BufferType",
    "ByteBufferConstantOp",
    "ByteBufferType",
    "BytesOp",
    "CallOp",
    "CmpEqOp",
    "CmpNeOp",
    "DoNotOptimizeOp",
    "DynamicShapeConstantOp",
    "FuncOp",
    "FunctionOp",
    "GlobalLoadOp",
    "GlobalOp",
    "GlobalStoreOp",
    "InitializerOp",
    "ListGetOp",
    "ListType",
    "NullOp",
    "OptimizationBarrierOp",
    "RangeMaxOp",
    "RangeMinOp",
    "ReturnOp",
    "StatusCheckOkOp",
    "SwitchOp",
    "Util",
]

Util = Dialect(
    "util",
    [
        *(BufferConstantOp, ByteBufferConstantOp, ListGetOp),
        *(CallOp, FuncOp, InitializerOp, ReturnOp),
        *(GlobalLoadOp, GlobalOp, GlobalStoreOp),
        *(AssumeIntOp, DoNotOptimizeOp, DynamicShapeConstantOp, OptimizationBarrierOp),
        *(AlignOp, CmpEqOp, CmpNeOp, NullOp, RangeMaxOp, RangeMinOp, StatusCheckOkOp, SwitchOp),
    ],
    [ListType, BufferType, ByteBufferType, AssumptionAttr],
)
