"""The `hal` ops that find a device and load executables on it. There is one device."""

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Attribute, Operation

from hal_explore.dialects.hal import device
from hal_explore.dialects.hal.attributes import DeviceType
from hal_explore.dialects.hal.executable import BinaryOp, ExportOp
from hal_explore.dialects.hal.host_op import ALLOCATOR
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.errors import Error
from hal_explore.interpreter.command_buffers import Symbol, Workload
from hal_explore.interpreter.core import Frame, Results, runs
from hal_explore.interpreter.values import HOST_DEVICE, HostValue
from hal_explore.runtime.buffer import Allocator

_ANY_QUEUE = -1


def named_op(frame: Frame, reference: SymbolRefAttr) -> Operation:
    """An executable, a variant or an export. A binary stands for each export that is in it."""
    found = frame.symbol(reference)
    for name in reference.nested_references:
        if isinstance(found, BinaryOp):
            break
        inner = (op for region in found.regions for block in region.blocks for op in block.ops)
        found = next((op for op in inner if op.properties.get("sym_name") == name), None)
        if found is None:
            raise Error(f"{reference} is not defined")
    return found


@runs(device.CountOp)
def run_count(frame: Frame, op: device.CountOp) -> Results:
    return [1]


@runs(device.ResolveOp)
def run_resolve(frame: Frame, op: device.ResolveOp) -> Results:
    handles: dict[Attribute, HostValue] = {DeviceType(): HOST_DEVICE, ALLOCATOR: Allocator()}
    return [handles.get(type, _ANY_QUEUE) for type in op.result_types]


@runs(device.CreateExecutableOp)
def run_create_executable(frame: Frame, op: device.CreateExecutableOp) -> Results:
    named_op(frame, op.executable_target)
    return [Symbol(op.executable_target)]


@runs(device.LookupExecutableOp)
def run_lookup_executable(frame: Frame, op: device.LookupExecutableOp) -> Results:
    named_op(frame, op.executable)
    return [Symbol(op.executable)]


@runs(device.LookupFunctionOp)
def run_lookup_function(frame: Frame, op: device.LookupFunctionOp) -> Results:
    if len(op.entry_point.nested_references) != 2:
        raise Error(f"expected @executable::@variant::@export, not {op.entry_point}")
    return [Symbol(op.entry_point)]


@runs(device.CalculateWorkgroupsOp)
def run_calculate_workgroups(frame: Frame, op: device.CalculateWorkgroupsOp) -> Results:
    export = named_op(frame, op.entry_point)
    if not isinstance(export, ExportOp) or not export.count.blocks:
        raise Error(f"{op.entry_point} has no count region")
    if (wanted := len(export.count.blocks[0].args) - 1) != len(op.workload):
        raise Error(f"{op.entry_point} takes a workload of {wanted}, not {len(op.workload)}")
    function = export.function
    if function and any(isinstance(inner, SubspanOp) for inner in function.walk()):
        return [Workload(export, frame.integers(op.workload))] * 3
    return Frame(export, None).run_region(export.count, frame.values(op.operands))
