"""Converts one kernel of scalars and flat memrefs to a `spirv.module`.

One invocation runs one of the HAL's workgroups. The converter walks the ops in order. It hands
arithmetic to `scalars.py`, loops and branches to `control_flow.py` and accesses to `memory.py`, and
reads workgroup ids and the places of bindings from the launch record, through `launch.py`.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass

from xdsl.dialects import func, scf
from xdsl.dialects import memref as stock_memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IntegerAttr,
    VectorType,
    f32,
    i32,
    i64,
)
from xdsl.ir import Block, Operation, SSAValue

from hal_explore.abi.layout import Slot
from hal_explore.abi.machine import GPU
from hal_explore.abi.shader_launch import MAX_WORKGROUPS, Word
from hal_explore.dialects import kernel, util
from hal_explore.dialects.hal.executable import ExportOp, Function
from hal_explore.dialects.hal.interface import ConstantLoadOp, SubspanOp, WorkgroupOp
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.origin import placed_at
from hal_explore.dialects.ranges import Interval, Known, Ranges
from hal_explore.dialects.shapes import element_of, shape_of, stored_bits
from hal_explore.dialects.spirv import structure
from hal_explore.dialects.spirv.instructions import literal
from hal_explore.dialects.syntax import INDEX
from hal_explore.dialects.upstream import memref
from hal_explore.errors import Error
from hal_explore.passes.editing import ops_in
from hal_explore.passes.spirv.builder import SpirvBuilder
from hal_explore.passes.spirv.control_flow import ControlFlow
from hal_explore.passes.spirv.launch import Launch, is_private
from hal_explore.passes.spirv.loops import iterations_in
from hal_explore.passes.spirv.memory import Memory, held_as
from hal_explore.passes.spirv.module import shader_module
from hal_explore.passes.spirv.options import ShaderOptions
from hal_explore.passes.spirv.quads import Lane, Quads
from hal_explore.passes.spirv.scalars import Scalars

_MOST_NESTED = 72
"""Past 80, of which the shader's own checks take some, lavapipe gives wrong results with no error."""


@dataclass(frozen=True)
class Converted:
    module: structure.ModuleOp
    source: Function
    checks: Sequence[kernel.Check]
    allocations: Sequence[memref.AllocOp]
    """The allocations that live in the scratch buffer."""
    tables: bytes
    written: Collection[Slot]
    subspans: Sequence[SubspanOp]


def grid(export: ExportOp, count: Sequence[Interval | int]) -> Known:
    """The ranges of the workgroup ops."""

    def known(value: SSAValue) -> Interval | int | None:
        if not isinstance(op := value.owner, WorkgroupOp):
            return None
        along = Interval.of(count[op.axis])
        return {
            "id": Interval(0, max(along.high - 1, 0)),
            "count": along,
            "size": export.size[op.axis],
        }[op.QUANTITY]

    return known


def phases_of(function: Function) -> int:
    """The number of phases that `kernel-split-phases` made, or 0."""
    count = function.attributes.get(kernel.PHASES)
    return count.value.data if isinstance(count, IntegerAttr) else 0


def convert_export(
    export: ExportOp, function: Function, options: ShaderOptions, *, uses_addresses: bool
) -> Converted:
    return _Converter(export, function, options, uses_addresses=uses_addresses).run()


class _Converter:
    def __init__(
        self, export: ExportOp, function: Function, options: ShaderOptions, *, uses_addresses: bool
    ) -> None:
        self.export = export
        self.function = function
        self.options = options
        self.uses_addresses = uses_addresses
        self.is_scheduled = kernel.SCHEDULED in function.attributes
        self.phases = phases_of(function)
        any_count = Interval(1, MAX_WORKGROUPS)
        self.ranges = Ranges(
            grid(export, [any_count, self.phases or 1, 1] if self.is_scheduled else [any_count] * 3)
        )
        self.ops = ops_in(function)
        self.allocations = [
            op
            for op in self.ops
            if isinstance(op, memref.AllocOp) and (self.phases or not is_private(op.memref.type))
        ]
        self.b = SpirvBuilder(function.location)
        self.launch = Launch(
            self.b, export.layout.layout, options.capabilities, len(self.allocations)
        )
        self.scalars = Scalars(self.launch, self.ranges)
        self.memories: dict[SSAValue, Memory] = {}
        self.quads = Quads(self.ranges)
        self.lanes: dict[Operation, Lane] = {}
        self.anchors: dict[Hashable, tuple[SSAValue, int]] = {}
        self.control_flow = ControlFlow(self.scalars, self._block)
        self.depth = -1

    def run(self) -> Converted:
        b, launch = self.b, self.launch
        typical = (
            Ranges(grid(self.export, (GPU.workers, 1, 1))) if self.is_scheduled else self.ranges
        )
        if iterations_in(self.function, typical).needs_fuel:
            self.control_flow.limit_iterations()
        self._block(self.function.body.block)
        b.location = self.function.location
        if self.options.may_cut_loops and any(
            isinstance(op, scf.ForOp | scf.WhileOp) for op in self.ops
        ):
            self.control_flow.notice_cut_loops(self.function)
        b.leave()
        subspans = [op for op in self.ops if isinstance(op, SubspanOp)]
        written = {
            op.slot
            for op in subspans
            if any(isinstance(use.operation, memref.StoreOp) for use in op.result.uses)
        }
        module = shader_module(b, self.export, self.function.sym_name, self.options)
        return Converted(
            module,
            self.function,
            launch.checks,
            self.allocations,
            bytes(launch.tables),
            written,
            subspans,
        )

    def _block(self, block: Block) -> None:
        if self.options.has_quads and not self.uses_addresses:
            self.lanes |= self.quads.in_block(block)
        self.depth += 1
        for op in block.ops:
            self.b.location = op.location
            try:
                if self.depth > _MOST_NESTED:
                    raise Error(f"on Vulkan, loops and branches may be nested {_MOST_NESTED} deep")
                self._op(op)
            except Error as error:
                raise placed_at(op, error) from None
        self.depth -= 1

    def _op(self, op: Operation) -> None:
        b, scalars, launch = self.b, self.scalars, self.launch
        match op:
            case _ if op.name.startswith(("arith.", "math.")):
                scalars.convert(op)
            case memref.LoadOp() | memref.StoreOp() if op in self.lanes:
                self._four_at_once(op, self.lanes[op])
            case memref.LoadOp():
                scalars.define(
                    op.value, self.memories[op.memref].load(scalars.get(op.indices[0], i32))
                )
            case memref.StoreOp():
                self.memories[op.memref].store(
                    scalars.get(op.indices[0], i32), scalars.get(op.value, held_as(op.value.type))
                )
            case kernel.CheckOp():
                if not self.ranges.exact(op.condition):
                    values = [scalars.get(value, scalars.width(value)) for value in op.values]
                    launch.fail_if(
                        b.op("LogicalNot", scalars.get(op.condition)), op, op.message.data, values
                    )
            case scf.ForOp():
                self.control_flow.convert_for(op)
            case scf.WhileOp():
                self.control_flow.convert_while(op)
            case scf.IfOp():
                self.control_flow.convert_if(op)
            case scf.YieldOp() | scf.ConditionOp() | func.ReturnOp() | util.ReturnOp():
                pass
            case _:
                self._interface(op)

    def _four_at_once(self, op: memref.LoadOp | memref.StoreOp, lane: Lane) -> None:
        b = self.b
        scalars = self.scalars
        type = held_as(op.value.type)
        if not lane.is_due:
            return
        memory = self.memories[op.memref]
        assert memory.quad is not None
        # Drivers put a constant distance in the instruction, which saves working out an address.
        if lane.base not in self.anchors:
            self.anchors[lane.base] = (
                memory.quad_number(scalars.get(op.indices[0], i32)),
                lane.distance,
            )
        number, distance = self.anchors[lane.base]
        address = memory.quad(self.b.op("IAdd", number, (lane.distance - distance) % 2**32))
        if op.results:
            loaded = b.load(address)
            for number, access in enumerate(lane.quad):
                scalars.define(
                    access.value,
                    b.op("CompositeExtract", loaded, type=type, literals=literal(number)),
                )
        else:
            values = (scalars.get(access.value, type) for access in lane.quad)
            b.store(address, b.op("CompositeConstruct", *values, type=VectorType(type, [4])))

    def _interface(self, op: Operation) -> None:
        b, scalars, launch = self.b, self.scalars, self.launch
        match op:
            case WorkgroupOp() if self.ranges.exact(op.result) is not None:
                pass
            case WorkgroupOp() if op.QUANTITY == "id":
                scalars.values[op.result] = (
                    launch.workgroup
                    if self.is_scheduled and not self.phases
                    else launch.workgroup_id(op.axis)
                )
            case WorkgroupOp():
                scalars.values[op.result] = launch.word(Word.COUNT + op.axis)
            case ConstantLoadOp():
                word = launch.push_constant(op.index)
                type = op.runnable_type
                scalars.define(
                    op.result,
                    b.cast("UConvert", word, i64)
                    if type == INDEX
                    else b.cast("Bitcast", word, f32 if type == f32 else i32),
                )
            case SubspanOp():
                self._check_inside(op)
                offset = scalars.get(op.byte_offset, i32) if op.byte_offset else 0
                if self.uses_addresses and self.options.may_cut_loops:
                    # Lavapipe loads from an address that all share even when none is running, as after
                    # a loop's last step. It masks those that differ.
                    offset = b.op("IAdd", launch.varying_zero(), offset)
                self.memories[op.result] = launch.subspan(
                    op,
                    offset,
                    uses_addresses=self.uses_addresses,
                    is_misaligned=self.options.misaligned,
                )
            case memref.AllocOp() if op not in self.allocations:
                self.memories[op.memref] = launch.private(op.memref.type)
            case memref.AllocOp():
                self.memories[op.memref] = launch.scratch(
                    element_of(op.memref.type),
                    self.allocations.index(op),
                    is_shared=bool(self.phases),
                )
            case stock_memref.GetGlobalOp():
                self.memories[op.memref] = launch.table(
                    element_of(op.memref.type), memref.table_bytes(self.function, op)
                )
            case _:
                raise cannot_run(op)

    def _check_inside(self, op: SubspanOp) -> None:
        """Check that a subspan lies inside its binding. The host does that for a static one."""
        b = self.b
        scalars = self.scalars
        (count,) = shape_of(op.result.type)
        if count != DYNAMIC_INDEX and self.ranges.exact(op.byte_offset or 0) is not None:
            return
        offset = scalars.get(op.byte_offset, i64) if op.byte_offset else b.value(0, i64)
        elements = scalars.get(op.dynamic_dims[0], i64) if op.dynamic_dims else b.value(count, i64)
        size = b.op(
            "ShiftRightLogical",
            b.op("IAdd", b.op("IMul", elements, stored_bits(op.result.type) or 8), 7),
            3,
        )
        length = self.launch.binding_length(op)
        outside = b.op(
            "LogicalOr",
            b.op("UGreaterThan", offset, length),
            b.op("UGreaterThan", size, b.op("ISub", length, offset)),
        )
        self.launch.fail_if(outside, op, kernel.SUBSPAN_OUTSIDE, (size, offset, length))
