"""Host functions that each dispatch one export, so that IREE can run its kernels one at a time.

They are added at `executable-sources` or later. IREE folds a dispatch's operands into its kernel only
before that phase, so the kernels that it then compiles are those of the real program. Buffers, ranges,
workload and constants are all arguments, and so one function serves every dispatch of its export.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.ir import Block, Operation

from hal_explore.backends.iree.targets import CPU_DRIVER, driver_of
from hal_explore.dialects.hal.attributes import DeviceType
from hal_explore.dialects.hal.executable import ExecutableOp, ExportOp, VariantOp, exports_in
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.stream.dispatch import DispatchOp
from hal_explore.dialects.syntax import INDEX
from hal_explore.dialects.util import GlobalOp
from hal_explore.reader.printer import print_ir


class ExportName(NamedTuple):
    """An export in whichever variant IREE picks."""

    executable: str
    export: str

    @property
    def function(self) -> str:
        """The name of the function that dispatches it."""
        return f"__dispatch_{self.executable}__{self.export}"


def executable_of(export: ExportOp) -> ExecutableOp:
    variant = export.parent_op()
    if not (variant and isinstance(executable := variant.parent_op(), ExecutableOp)):
        raise error_at(
            export,
            f"IREE cannot run @{export.sym_name.data} alone: it is in no variant of a hal.executable",
            "hx.iree.sources(module) has the exports that IREE makes of it",
        )
    return executable


def name_of_export(export: ExportOp) -> ExportName:
    return ExportName(executable_of(export).sym_name.data, export.sym_name.data)


def workload_size(export: ExportOp) -> int:
    block = export.count.blocks.first
    return sum(argument.type == INDEX for argument in block.args) if block else 0


def with_dispatch_functions(module: ModuleOp) -> str:
    """The module's text, with a function for each export that it dispatches."""
    host_ops = (op for top in module.ops if not isinstance(top, ExecutableOp) for op in top.walk())
    used = {ExportName(op.executable, op.export) for op in host_ops if isinstance(op, DispatchOp)}
    executables = [op for op in module.ops if isinstance(op, ExecutableOp)]
    exports = (export for executable in executables for export in exports_in(executable))
    return text_with(
        module, _functions(module, [op for op in exports if name_of_export(op) in used])
    )


def dispatchable_alone(export: ExportOp) -> str:
    """The text of a module that has only this export's executable, and a function for the export."""
    module = module_of_executable(export)
    name = name_of_export(export)
    twins = [op for op in exports_in(module) if name_of_export(op) == name]
    return text_with(module, _functions(module, twins))


def module_of_executable(export: ExportOp) -> ModuleOp:
    """A copy of an export's module that has only its devices and the export's executable."""
    executable: Operation = export
    while not isinstance(outer := executable.parent_op(), ModuleOp):
        assert outer is not None
        executable = outer
    module = outer.clone_without_regions()
    module.body.add_block(Block(op.clone() for op in (*_devices(outer), executable)))
    return module


def text_with(module: ModuleOp, more: str) -> str:
    """A module's text with more at its end, and with its resources only if it still uses one."""
    printed = print_ir(module)
    body, _, ending = printed.body.rpartition("\n}")
    trailer = printed.trailer if "dense_resource" in printed.preamble + body else ""
    return f"{printed.preamble}{body}\n{more}\n}}{ending}\n{trailer}"


def _devices(module: ModuleOp) -> list[GlobalOp]:
    return [op for op in module.ops if isinstance(op, GlobalOp) and isinstance(op.type, DeviceType)]


def _functions(module: ModuleOp, exports: Sequence[ExportOp]) -> str:
    twins: dict[ExportName, list[ExportOp]] = {}
    for export in exports:
        twins.setdefault(name_of_export(export), []).append(export)
    if devices := _devices(module):
        device, declarations = str(SymbolRefAttr(devices[0].sym_name)), []
    else:  # As in the files of --iree-hal-dump-executable-sources-to.
        device = "@__device"
        declarations = [_device_for(device, exports[0])] if exports else []
    return "\n".join((*declarations, *(_function(same, device) for same in twins.values())))


def _variant_of(export: ExportOp) -> VariantOp:
    variant = export.parent_op()
    assert isinstance(variant, VariantOp)
    return variant


def _device_for(symbol: str, export: ExportOp) -> str:
    target = _variant_of(export).target
    driver = driver_of(target.backend.data)
    kind = "local" if driver == CPU_DRIVER else driver
    return (
        f'  util.global private {symbol} = #hal.device.target<"{kind}", [{target}]> : !hal.device'
    )


def _function(twins: Sequence[ExportOp], device: str) -> str:
    """It takes a buffer, an offset and a length for each binding, then the workload and the constants."""
    name, layout = name_of_export(twins[0]), twins[0].layout.layout
    on = f"on(#hal.device.affinity<{device}>)"
    numbers = range(len(layout.bindings))
    workload = [f"%work{i}" for i in range(workload_size(twins[0]))]
    words = [f"%word{i}" for i in range(layout.constants)]
    types = [f"!stream.resource<external>{{%size{i}}}" for i in numbers]
    tensors = [f"tensor<?xi8>{{%size{i}}} in {types[i]}" for i in numbers]

    entry_points = (
        SymbolRefAttr(name.executable, [_variant_of(twin).sym_name.data, name.export])
        for twin in twins
    )
    dispatch = f"stream.cmd.dispatch {{{_commas(entry_points)}}}"
    if workload:
        dispatch += f"[{_commas(workload)}]"
    if words:
        dispatch += f"({_commas(words)} : {_commas('i32' for _ in words)})"
    bindings = (
        f"{'ro' if binding.read_only else 'rw'} %bound{i}[%offset{i} for %length{i}] : {types[i]}"
        for i, binding in enumerate(layout.bindings)
    )
    captures = (f"%resource{i} as %bound{i}: {types[i]}" for i in numbers)
    lines = [
        *(f"%size{i} = hal.buffer.length<%buffer{i} : !hal.buffer> : index" for i in numbers),
        *(
            f"%resource{i} = stream.tensor.import {on} %buffer{i} : !hal.buffer -> {tensors[i]}"
            for i in numbers
        ),
        f"%done = stream.cmd.execute {on} with({_commas(captures)}) {{",
        f"  {dispatch} {{{_commas(bindings)}}}",
        "} => !stream.timepoint",
        f"stream.timepoint.chain_external {on} %done => (%signal : !hal.fence)",
        "util.return",
    ]
    parameters = [
        *(f"%buffer{i}: !hal.buffer, %offset{i}: index, %length{i}: index" for i in numbers),
        *(f"{value}: index" for value in workload),
        *(f"{word}: i32" for word in words),
        "%signal: !hal.fence",
    ]
    body = "".join(f"    {line}\n" for line in lines)
    return (
        f"  util.func public {SymbolRefAttr(name.function)}({_commas(parameters)}) {{\n{body}  }}"
    )


def _commas(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
