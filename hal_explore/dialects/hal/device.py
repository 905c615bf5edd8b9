"""How a program finds its devices, and loads its executables on them."""

from xdsl.dialects.builtin import SymbolRefAttr, i32, i64
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)

from hal_explore.dialects.definition import op_definition
from hal_explore.dialects.hal.attributes import DeviceType
from hal_explore.dialects.hal.directives import typed
from hal_explore.dialects.hal.host_op import RESULT
from hal_explore.dialects.syntax import INDEX


@irdl_attr_definition
class ExecutableType(ParametrizedAttribute, TypeAttribute):
    name = "hal.executable"


EXECUTABLE = ExecutableType()
ON_DEVICE = typed("device", "device")
AFFINITY = "`affinity` `(` $queue_affinity `)`"
CONSTANTS = "(`constants` `(` `[` $constants^ `]` `)`)?"


@op_definition
class CountOp(IRDLOperation):
    name = "hal.devices.count"
    result = result_def(INDEX)
    assembly_format = "attr-dict `:` type($result)"


@op_definition
class ResolveOp(IRDLOperation):
    """Gives any of a device, its allocator and its queue affinity, by the types of its results."""

    name = "hal.device.resolve"
    affinity = opt_prop_def(Attribute)
    resolved = var_result_def()
    assembly_format = "(`on` `(` $affinity^ `)`)? attr-dict `:` type($resolved)"


@op_definition
class CreateExecutableOp(IRDLOperation):
    name = "hal.executable.create"
    device = operand_def(DeviceType())
    queue_affinity = operand_def(i64)
    constants = var_operand_def(i32)
    executable_target = prop_def(SymbolRefAttr)
    result = result_def(EXECUTABLE)
    assembly_format = (
        f"{ON_DEVICE} {AFFINITY} `target` `(` $executable_target `)` {CONSTANTS} {RESULT}"
    )


@op_definition
class LookupExecutableOp(IRDLOperation):
    name = "hal.executable.lookup"
    device = operand_def(DeviceType())
    executable = prop_def(SymbolRefAttr)
    result = result_def(EXECUTABLE)
    assembly_format = f"{ON_DEVICE} `executable` `(` $executable `)` {RESULT}"


@op_definition
class LookupFunctionOp(IRDLOperation):
    name = "hal.executable.lookup.function"
    executable = operand_def(EXECUTABLE)
    entry_point = prop_def(SymbolRefAttr)
    result = result_def(i64)
    assembly_format = f"{typed('target', 'executable')} `function` `(` $entry_point `)` {RESULT}"


@op_definition
class CalculateWorkgroupsOp(IRDLOperation):
    name = "hal.executable.calculate_workgroups"
    device = operand_def(DeviceType())
    workload = var_operand_def(INDEX)
    entry_point = prop_def(SymbolRefAttr)
    x = result_def(INDEX)
    y = result_def(INDEX)
    z = result_def(INDEX)
    assembly_format = (
        f"{ON_DEVICE} `target` `(` $entry_point `)` (`workload` `(` `[` $workload^ `]` `)`)? "
        "`:` type($x) `,` type($y) `,` type($z) attr-dict-with-keyword"
    )


OPS = (
    CountOp,
    ResolveOp,
    CreateExecutableOp,
    LookupExecutableOp,
    LookupFunctionOp,
    CalculateWorkgroupsOp,
)
