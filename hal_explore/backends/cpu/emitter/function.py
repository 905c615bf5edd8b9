"""Writes a kernel's entry point as LLVM IR: its control flow, checks and memrefs.

The emitter walks the function once, and maps each SSA value to LLVM values: one for a scalar, and
one for each row of a vector. `arithmetic.py` and `memory.py` write the ops without regions, and
`threads.py` the code that a workgroup's threads run.

A failed `kernel.check` stores its number and values in the launch record, and returns. A loop that
may run long polls the record's stop word, so that an interrupt or another workgroup's failure ends it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, func, scf
from xdsl.dialects import memref as stock_memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, UnrealizedConversionCastOp
from xdsl.ir import Block, Operation, SSAValue

from hal_explore.abi.encoding import bytes_for
from hal_explore.abi.entry_point import ARGUMENTS, FAULT_VALUES, SYMBOL, Word
from hal_explore.backends.cpu.emitter import arithmetic as llvm_arithmetic
from hal_explore.backends.cpu.emitter import atomics as llvm_atomics
from hal_explore.backends.cpu.emitter import memory as llvm_memory
from hal_explore.backends.cpu.emitter.lane_product import lane_product
from hal_explore.backends.cpu.emitter.text import (
    I8,
    I64,
    POINTER,
    Rows,
    Value,
    Writer,
    element_type,
    row_count,
    row_type,
)
from hal_explore.backends.cpu.emitter.threads import FRAMES, Threads
from hal_explore.dialects import kernel, threads, util
from hal_explore.dialects.hal.executable import Function, function_named
from hal_explore.dialects.kernel import Check
from hal_explore.dialects.matrix.lane_product import LaneProductOp
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.origin import position_of
from hal_explore.dialects.ranges import Ranges, most_trips
from hal_explore.dialects.shapes import (
    is_memref,
    shape_of,
    stored_bits,
)
from hal_explore.dialects.slices import Mixed, Slice
from hal_explore.dialects.upstream import memref
from hal_explore.dialects.upstream.atomics import CompareExchangeOp

_STEPS_BETWEEN_POLLS = 1 << 23
"""In instructions: a few milliseconds. One block of a long sum is shorter, so it has no poll,
which would cost its loop a register."""
_MISALIGNED = "the address of an atomic update must be a multiple of its size"
_LAUNCH = Value(POINTER, "%bindings")
_Terminator = scf.YieldOp | scf.ConditionOp | func.ReturnOp | util.ReturnOp | threads.JoinOp
_SCRATCH = "%past_frames"
_FAIL = f"""define internal void @fail(ptr %launch, i64 %check, <{FAULT_VALUES} x i64> %values) cold noinline {{
  %swap = cmpxchg ptr %launch, i64 0, i64 %check monotonic monotonic
  %is_first = extractvalue {{ i64, i1 }} %swap, 1
  br i1 %is_first, label %report, label %done
report:
  %place = getelementptr i64, ptr %launch, i64 {Word.FAULT_VALUES}
  store <{FAULT_VALUES} x i64> %values, ptr %place, align 8
  br label %done
done:
  ret void
}}"""


@dataclass(frozen=True)
class Emitted:
    text: str
    checks: tuple[Check, ...]
    """A failed check reports its place in this list, from 1."""
    sizes: Mapping[Block, int]
    """The instructions of each block, without those of the blocks inside it."""
    frame_bytes: int
    """The scratch memory that threads need for their frames, before that of the allocations."""

    def steps(self, block: Block, ranges: Ranges) -> float:
        return _steps(block, self.sizes, ranges)


def _steps(block: Block, sizes: Mapping[Block, int], ranges: Ranges) -> float:
    """An upper bound on the instructions that one run of a block executes. It may be infinite."""
    total = float(sizes[block])
    for op in (child for child in block.ops if child.regions):
        inner = (
            max(_steps(nested, sizes, ranges) for region in op.regions for nested in region.blocks)
            + 2
        )
        trips = most_trips(op, ranges) if isinstance(op, scf.ForOp) else 1
        if isinstance(op, threads.ThreadsOp):
            trips = op.count.value.data
        total += math.inf if isinstance(op, scf.WhileOp) else inner * max(trips, 1)
    return total


def emit_llvm(function: Function) -> Emitted:
    """`function` must be the last stage of the CPU pipeline."""
    emitter = _Emitter(function, _entry_arguments(function))
    emitter.block(function.body.block)
    w = emitter.w
    parameters = ", ".join(map(str, emitter.parameters))
    head = [*w.globals, f"define void @{SYMBOL}({parameters}) nounwind #0 {{", "start:"]
    if threads.FORKED in function.attributes:
        head.append(f"  {_SCRATCH} = getelementptr i8, {FRAMES}, i64 {emitter.frame_bytes}")
    tail = [
        "  ret void",
        "stop:",
        "  ret void",
        "}",
        'attributes #0 = { "min-legal-vector-width"="512" }',
        "",
    ]
    text = "\n".join((*head, *w.lines, *tail))
    return Emitted(text, tuple(emitter.checks), emitter.sizes, emitter.frame_bytes)


def _entry_arguments(function: Function) -> dict[SSAValue, Rows]:
    """A memref is its address and its length."""
    values: dict[SSAValue, Rows] = {}
    for name, argument in zip(ARGUMENTS, function.body.block.args, strict=True):
        pointer, number = Value(POINTER, f"%{name}"), Value(I64, f"%{name}")
        if is_memref(argument.type):
            values[argument] = [pointer, Value(I64, f"%{name}.length")]
        else:
            values[argument] = [pointer if isinstance(argument.type, util.ListType) else number]
    return values


class _Emitter:
    def __init__(
        self, function: Function, arguments: dict[SSAValue, Rows], caller: "_Emitter | None" = None
    ) -> None:
        self.function = function
        self.w = Writer()
        self.ranges = Ranges()
        self.checks: list[Check] = []
        self.sizes: dict[Block, int] = {}
        self.frame_bytes = 0
        self._threads: Threads | None = None
        self.values = arguments
        self._is_routine = caller is not None
        self._routines: set[str] = caller._routines if caller else set()
        if caller:
            self.w.globals = caller.w.globals
        self.parameters = self.rows(function.body.block.args)
        if threads.FORKED in function.attributes:
            scratch = function.body.block.args[ARGUMENTS.index("local_memory")]
            self.values[scratch] = [Value(POINTER, _SCRATCH)]

    def scalar(self, value: SSAValue) -> Value:
        return self.values[value][0]

    def mixed(self, value: Mixed) -> int | Value:
        return value if isinstance(value, int) else self.scalar(value)

    def rows(self, values: Sequence[SSAValue]) -> list[Value]:
        return [row for value in values for row in self.values[value]]

    def block(self, block: Block) -> None:
        """Emit all but the terminator."""
        self.sizes[block] = sum(self.op(op) for op in block.ops)

    def op(self, op: Operation) -> int:
        """Emit an op, and count its instructions but for those of its regions."""
        self.w.forget()
        before = len(self.w.lines)
        if op.regions:
            self._control_flow(op)
            return 0
        if not isinstance(op, _Terminator):
            self.values |= zip(op.results, self._op(op), strict=True)
        return len(self.w.lines) - before

    def _op(self, op: Operation) -> Sequence[Rows]:
        w = self.w
        operands = [self.values[operand] for operand in op.operands]
        if op.name in llvm_arithmetic.ELEMENTWISE:
            return [llvm_arithmetic.elementwise(w, op, operands)]
        if isinstance(op, arith.ConstantOp):
            return [llvm_arithmetic.constant(op)]
        if isinstance(op, arith.AddUIExtendedOp | arith.MulExtendedBase):
            return llvm_arithmetic.extended(w, op, *operands)
        if isinstance(op, memref.LoadOp | memref.StoreOp | kernel.TileAccess):
            return self._access(op)
        if op.name.startswith(("vector.", "kernel.pick", "ub.poison")):
            return [llvm_arithmetic.vector_op(w, op, operands)]
        if isinstance(op, CompareExchangeOp):
            expected, new, base, index = (rows[0] for rows in operands)
            address = w.address(base, new.type, index)
            self.check(op, llvm_atomics.is_aligned(w, address, new.type), _MISALIGNED)
            return [[result] for result in llvm_atomics.compare_exchange(w, address, expected, new)]
        if isinstance(op, LaneProductOp):
            return [lane_product(w, op, operands)]
        if isinstance(op, kernel.CheckOp):
            self.check(op, operands[0][0], op.message.data, *self.rows(op.values))
            return ()
        if isinstance(op, func.CallOp):
            return self._call(op, operands)
        if self._threads and isinstance(op, threads.Query):
            return [[self._threads.answer(op, operands)]]
        return [self._memref(op, operands)]

    def _call(self, op: func.CallOp, operands: Sequence[Rows]) -> Sequence[Rows]:
        """Call one of a checked run's routines. Any other function has been inlined."""
        symbol, arguments = op.callee.root_reference.data, [rows[0] for rows in operands]
        name = f"routine.{symbol.rpartition('.')[2]}"
        if symbol not in self._routines:
            self._routines.add(symbol)
            assert self.function.parent is not None
            routine = function_named(self.function.parent, symbol)
            assert routine is not None
            own = (Value(value.type, f"%argument{n}") for n, value in enumerate(arguments))
            pairs = zip(routine.body.block.args, own, strict=True)
            callee = _Emitter(routine, {argument: [value] for argument, value in pairs}, self)
            callee.block(routine.body.block)
            parameters = ", ".join(map(str, callee.parameters))
            head = f"define internal void @{name}({parameters}) nounwind #0 {{"
            self.w.globals["\n".join((head, "start:", *callee.w.lines, "  ret void", "}"))] = None
        self.w.statement(f"call void @{name}({', '.join(map(str, arguments))})")
        return ()

    def _access(self, op: memref.LoadOp | memref.StoreOp | kernel.TileAccess) -> Sequence[Rows]:
        w = self.w
        base, index = self.scalar(op.memref), self.scalar(op.indices[0])
        if isinstance(op, memref.LoadOp):
            return [[llvm_memory.load(w, base, index, element_type(op, op.value.type))]]
        if isinstance(op, memref.StoreOp):
            llvm_memory.store(w, base, index, self.scalar(op.value))
            return ()
        moved = (op.results or op.operands)[0]
        steps = [self.mixed(step[0]) for step in op.mixed_steps]
        valid = [self.mixed(count) for count in op.mixed_valid]
        is_packed = (stored_bits(op.memref.type) or 0) < 8
        if is_packed and tuple(valid) != shape_of(moved.type):
            raise cannot_run(op, "with part of a vector of packed elements")
        kind = llvm_memory.PackedTile if is_packed else llvm_memory.Tile
        tile = kind(w, base, index, steps, valid, shape_of(moved.type), row_type(op, moved.type))
        if op.results:
            return [tile.load()]
        tile.store(self.values[moved])
        return ()

    def _memref(self, op: Operation, operands: Sequence[Rows]) -> Rows:
        w = self.w
        outside = kernel.SUBSPAN_OUTSIDE
        match op:
            case util.ListGetOp():
                slot = w.address(
                    _LAUNCH,
                    I64,
                    w.binary("add", w.binary("mul", operands[1][0], 2), Word.BINDINGS.value),
                )
                length = w.instruction(I64, f"load i64, {w.address(slot, I64, I64.constant(1))}")
                return [w.instruction(POINTER, f"load ptr, {slot}"), length]
            case stock_memref.SubviewOp():
                (base, length), slice = operands[0], Slice.of(op)
                offset, size = (
                    I64.constant(x) if isinstance(x, int) else self.scalar(x)
                    for x in (*slice.offsets, *slice.sizes)
                )
                fits = w.binary(
                    "and",
                    w.compare("icmp ule", offset, length),
                    w.compare("icmp ule", size, w.binary("sub", length, offset)),
                )
                self.check(op, fits, outside, size, offset, length)
                return [w.address(base, I8, offset)]
            case UnrealizedConversionCastOp() if is_memref(op.result_types[0]):
                base, *length = operands[0]
                if length:
                    type = op.result_types[0]
                    assert DYNAMIC_INDEX not in shape_of(type)
                    size = I64.constant(
                        bytes_for(math.prod(shape_of(type)), stored_bits(type) or 0)
                    )
                    self.check(
                        op,
                        w.compare("icmp ule", size, length[0]),
                        outside,
                        size,
                        I64.constant(0),
                        length[0],
                    )
                return [base]
            case stock_memref.ReinterpretCastOp():
                return operands[0]
            case stock_memref.ViewOp():
                return [w.address(operands[0][0], I8, operands[1][0])]
            case stock_memref.GetGlobalOp():
                return [self._global(op)]
            case _:
                raise cannot_run(op)

    def _global(self, op: stock_memref.GetGlobalOp) -> Value:
        data = memref.table_bytes(self.function, op)
        name = f"@{self.w.fresh('constant')}"
        escaped = "\\" + data.hex("\\") if data else ""
        self.w.globals[f'{name} = private constant [{len(data)} x i8] c"{escaped}", align 64'] = (
            None
        )
        return Value(POINTER, name)

    def check(self, op: Operation, condition: Value, message: str, *values: Value) -> None:
        w = self.w
        passed, failed = w.fresh("passed"), w.fresh("failed")
        if kernel.QUIET in op.attributes:
            w.statement(f"br {condition}, label %{passed}, label %stop")
            return w.label(passed)
        self.checks.append(Check(message, position_of(op)))
        w.statement(f"br {condition}, label %{passed}, label %{failed}")
        w.label(failed)
        reported = [
            *(w.resize(value, "i64", signed=True) for value in values),
            *[I64.constant(0)] * FAULT_VALUES,
        ]
        w.globals[_FAIL] = None
        packed = w.assemble(reported[:FAULT_VALUES])
        w.statement(f"call void @fail({_LAUNCH}, i64 {len(self.checks)}, {packed})")
        w.statement("ret void")
        return w.label(passed)

    def _control_flow(self, op: Operation) -> None:
        match op:
            case scf.ForOp():
                return self._for(op)
            case scf.IfOp():
                return self._if(op)
            case scf.WhileOp():
                return self._while(op)
            case threads.ThreadsOp() if threads.FORKED in self.function.attributes:
                return self._fork(op)
            case _:
                raise cannot_run(op)

    def _fork(self, op: threads.ThreadsOp) -> None:
        outer = self._threads
        self._threads = Threads(self, op, outer)
        self._threads.write()
        self._threads = outer

    def _merge(self, op: Operation, values: Sequence[SSAValue]) -> "_Phis":
        """Name `values` as the phis of a new block, which has several predecessors."""
        for value in values:
            type = row_type(op, value.type)
            self.values[value] = [
                Value(type, f"%{self.w.fresh()}") for _ in range(row_count(value.type))
            ]
        return _Phis(self.w, self.rows(values))

    def _yielded(self, block: Block) -> list[Value]:
        assert block.last_op is not None
        return self.rows(block.last_op.operands)

    def poll(self) -> None:
        """Leave if the launch was interrupted or another workgroup failed."""
        if self._is_routine:
            return  # Its loops are over one row of a vector.
        w = self.w
        stop = w.instruction(I64, f"load atomic i64, {_LAUNCH} monotonic, align 8")
        onward = w.fresh("onward")
        w.statement(f"br {w.compare('icmp eq', stop, 0)}, label %{onward}, label %stop")
        w.label(onward)

    def _for(self, op: scf.ForOp) -> None:
        w = self.w
        body = op.body.block
        start, stop, step = self.rows(op.operands[:3])
        loop, done = self._merge(op, body.args), self._merge(op, op.results)
        loop.arrive([start, *self.rows(op.iter_args)])
        done.arrive(self.rows(op.iter_args))
        w.statement(
            f"br {w.compare('icmp slt', start, stop)}, label %{loop.name}, label %{done.name}"
        )
        loop.open()
        self.block(body)
        if (
            most_trips(op, self.ranges) * (_steps(body, self.sizes, self.ranges) + 2)
            > _STEPS_BETWEEN_POLLS
        ):
            self.poll()
        counter = self.scalar(body.args[0])
        following = w.binary("add", counter, step)
        if (self.ranges[op.ub] + self.ranges[op.step]).high < 1 << step.type.bits - 1:
            again = w.compare("icmp slt", following, stop)
        else:
            again = w.compare("icmp ugt", w.binary("sub", stop, counter), step)
        loop.arrive([following, *self._yielded(body)])
        done.arrive(self._yielded(body))
        w.statement(f"br {again}, label %{loop.name}, label %{done.name}")
        loop.close()
        done.open().close()

    def _if(self, op: scf.IfOp) -> None:
        w = self.w
        done = self._merge(op, op.results)
        sides = w.fresh("then"), w.fresh("else")
        w.statement(f"br {self.scalar(op.cond)}, label %{sides[0]}, label %{sides[1]}")
        for name, region in zip(sides, op.regions, strict=True):
            w.label(name)
            for block in region.blocks:
                self.block(block)
                done.arrive(self._yielded(block))
            w.statement(f"br label %{done.name}")
        done.open().close()

    def _while(self, op: scf.WhileOp) -> None:
        w = self.w
        before, after = op.before_region.block, op.after_region.block
        loop = self._merge(op, before.args)
        body, done = w.fresh("body"), w.fresh("done")
        loop.arrive(self.rows(op.operands))
        w.statement(f"br label %{loop.name}")
        loop.open()
        self.block(before)
        assert before.last_op is not None
        condition, *passed = before.last_op.operands
        for value, argument, result in zip(passed, after.args, op.results, strict=True):
            self.values[argument] = self.values[result] = self.values[value]
        w.statement(f"br {self.scalar(condition)}, label %{body}, label %{done}")
        w.label(body)
        self.block(after)
        self.poll()
        loop.arrive(self._yielded(after))
        w.statement(f"br label %{loop.name}")
        loop.close()
        w.label(done)


class _Phis:
    """A block whose `phi`s are filled in once every edge into it is known."""

    def __init__(self, w: Writer, values: Sequence[Value]) -> None:
        self.name = w.fresh("block")
        self._w = w
        self._values = values
        self._edges: list[tuple[str, Sequence[Value]]] = []
        self._line = 0

    def arrive(self, values: Sequence[Value]) -> None:
        self._edges.append((self._w.block, values))

    def open(self) -> "_Phis":
        self._w.label(self.name)
        self._line = len(self._w.lines) - 1
        return self

    def close(self) -> None:
        for i, value in enumerate(self._values):
            edges = ", ".join(f"[{given[i].name}, %{block}]" for block, given in self._edges)
            self._w.lines[self._line] += f"\n  {value.name} = phi {value.type} {edges}"
