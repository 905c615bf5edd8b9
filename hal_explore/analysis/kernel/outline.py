"""The executables, exports and host functions of a module."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from hal_explore.abi.layout import PipelineLayout
from hal_explore.analysis.kernel.constants import Constant, constants_of
from hal_explore.analysis.kernel.lone_kernels import exports_for, in_executable, layout_used_by
from hal_explore.analysis.kernel.lowered import lowered_function, symbol_of
from hal_explore.analysis.kernel.subspans import Subspan, subspans_of
from hal_explore.dialects import early_executables, vm
from hal_explore.dialects.hal.executable import (
    ExportOp,
    Function,
    VariantOp,
    exports_in,
    function_named,
    is_public,
)
from hal_explore.dialects.host_tensors import host_tables, needs_kernel, program_ops
from hal_explore.dialects.spirv import structure

_PICKING = {
    *(f"tensor.{name}" for name in ("extract", "extract_slice", "insert", "insert_slice")),
    *(f"iree_linalg_ext.{name}" for name in ("gather", "scatter", "map_load", "map_store")),
}


@dataclass(frozen=True)
class ExportFacts:
    """An export op, with what is derived from it and from its function."""

    op: ExportOp
    as_written: Operation | None = None
    """In IR that has no layouts yet, the user's function or op. `op` and its layout are then ours."""

    @property
    def name(self) -> str:
        return self.op.sym_name.data

    @property
    def executable(self) -> str:
        holder = self.op.parent_op()
        return symbol_of(holder.parent_op() if isinstance(holder, VariantOp) else holder)

    @property
    def variant(self) -> str:
        return symbol_of(holder) if isinstance(holder := self.op.parent_op(), VariantOp) else ""

    @property
    def target(self) -> str:
        return (
            holder.target.backend.data
            if isinstance(holder := self.op.parent_op(), VariantOp)
            else ""
        )

    @property
    def full_name(self) -> str:
        return "::".join(filter(None, (self.executable, self.variant, self.name)))

    @property
    def layout(self) -> PipelineLayout:
        return self.op.layout.layout

    @property
    def has_sets(self) -> bool:
        return self.op.layout.data.has_sets

    @cached_property
    def function(self) -> Function | None:
        return self.op.function

    @cached_property
    def lowered(self) -> Operation | None:
        """Its function, if that has been lowered and so has no subspans."""
        return lowered_function(self.op)

    @property
    def code(self) -> Operation:
        """Its function in any dialect or, if it has none, the export itself."""
        return self.as_written or self.function or self.lowered or self.op

    @property
    def has_interface(self) -> bool:
        """Whether its subspans show every use of its bindings."""
        return self.function is not None and bool(self.function.body.blocks) and not self.lowered

    @cached_property
    def subspans(self) -> tuple[Subspan, ...]:
        return subspans_of(self.function) if self.function else ()

    @cached_property
    def written(self) -> frozenset[int]:
        """The flat indices of the bindings that it writes or, if it is SPIR-V, may write."""
        if isinstance(self.lowered, structure.FuncOp):
            bindings = enumerate(self.layout.bindings)
            return frozenset(index for index, binding in bindings if not binding.read_only)
        return frozenset(
            self.layout.flat_index(*subspan.slot) for subspan in self.subspans if subspan.writes
        )

    @cached_property
    def picks_elements(self) -> bool:
        """Whether it has an op that may use only some elements of a tensor."""
        return self.function is not None and any(op.name in _PICKING for op in self.function.walk())

    @cached_property
    def constants(self) -> list[Constant]:
        return constants_of(self.layout.constants, self.lowered or self.function, self.subspans)


def _early_exports(module: ModuleOp) -> list[ExportFacts]:
    """Those of `flow` and `stream` executables."""
    ops = (op for table in host_tables(module) for op in table.ops)
    if not (holders := [op for op in ops if isinstance(op, early_executables.ExecutableOp)]):
        return []
    from hal_explore.passes.outlining.executables import converted_exports

    return [ExportFacts(*pair) for holder in holders for pair in converted_exports(holder)]


def _lone_exports(module: ModuleOp) -> list[ExportFacts]:
    """Those that we make for kernels outside any executable, in a copy of their module."""
    found: list[ExportFacts] = []
    for table in host_tables(module):
        if exports := exports_for(table):
            in_executable(exports, table.clone())
            found += map(ExportFacts, exports)
    return found


def exports_of(module: ModuleOp) -> dict[str, ExportFacts]:
    """The exports, keyed by name or, where names clash, by `executable::variant::export`."""
    exports = [ExportFacts(op) for op in exports_in(module)]
    exports += _early_exports(module) or ([] if exports else _lone_exports(module))
    uses = Counter(export.name for export in exports)
    return {
        export.name if uses[export.name] == 1 else export.full_name: export for export in exports
    }


def host_functions(module: ModuleOp | vm.ModuleOp) -> dict[str, Function]:
    """The public functions outside any executable."""
    found: dict[str, Function] = {}
    for op in module.body.ops:
        if isinstance(op, ModuleOp | vm.ModuleOp) and not any(
            isinstance(sibling, ExportOp) for sibling in module.body.ops
        ):
            found |= host_functions(op)
        elif isinstance(op, vm.ExportOp):
            name = op.function.root_reference
            if function := function_named(module.body.block, name.data):
                found[(op.alias or name).data] = function
        elif (
            isinstance(op, Function) and op.body.blocks and is_public(op) and not layout_used_by(op)
        ):
            found[op.sym_name.data] = op
    return found


def imports_of(module: ModuleOp) -> dict[str, str]:
    """The calling convention of each runtime function that a `vm.module` imports."""
    tables = (module, *(op for op in module.ops if isinstance(op, vm.ModuleOp)))
    ops = (op for table in tables for op in table.body.ops)
    return {op.sym_name.data: op.calling_convention for op in ops if isinstance(op, vm.ImportOp)}


@dataclass(frozen=True)
class Outline:
    module: ModuleOp

    @cached_property
    def exports(self) -> dict[str, ExportFacts]:
        return exports_of(self.module)

    @cached_property
    def functions(self) -> dict[str, Function]:
        return host_functions(self.module)

    @cached_property
    def imports(self) -> dict[str, str]:
        return imports_of(self.module)

    @cached_property
    def host_kernels(self) -> list[Operation]:
        """The tensor ops and dispatch regions of its host program, which are in no executable yet."""
        return [op for op in program_ops(self.module) if needs_kernel(op)]
