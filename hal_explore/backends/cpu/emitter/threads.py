"""Writes a `kernel.threads` as LLVM IR.

The code between two syncs is a *stretch*, and becomes a loop over the threads. A value that a later
stretch needs waits in its thread's *frame*, from which the thread resumes. A branch or loop with a
sync inside is run once for all the threads, under a *mask*: a byte in each frame that says whether
its thread is active. So threads meet again wherever the IR's paths do, and nothing can hang.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from hal_explore.abi.encoding import bytes_for, round_up
from hal_explore.abi.entry_point import SCRATCH_ALIGNMENT
from hal_explore.backends.cpu.emitter.text import (
    I8,
    I64,
    POINTER,
    Rows,
    Type,
    Value,
    Writer,
    row_count,
    row_type,
)
from hal_explore.dialects import threads
from hal_explore.dialects.opaque import cannot_run

FRAMES = Value(POINTER, "%local_memory")
"""Frames come first in the worker's scratch memory."""
_I1 = Type("i1")
_NARROW = """define internal { i1, i64 } @narrow(
  ptr %frames, i64 %size, i64 %count, i64 %outer, i64 %condition, i1 %wanted, i64 %inner
) noinline {
start:
  br label %thread
thread:
  %left = phi i64 [%count, %start], [%place, %thread]
  %any = phi i1 [false, %start], [%any.next, %thread]
  %inactive = phi i64 [-1, %start], [%inactive.next, %thread]
  %place = sub i64 %left, 1
  %offset = mul i64 %place, %size
  %frame = getelementptr i8, ptr %frames, i64 %offset
  %outer.at = getelementptr i8, ptr %frame, i64 %outer
  %condition.at = getelementptr i8, ptr %frame, i64 %condition
  %inner.at = getelementptr i8, ptr %frame, i64 %inner
  %was = load i1, ptr %outer.at
  %holds = load i1, ptr %condition.at
  %agrees = icmp eq i1 %holds, %wanted
  %is = select i1 %was, i1 %agrees, i1 false
  store i1 %is, ptr %inner.at
  %any.next = or i1 %any, %is
  %inactive.next = select i1 %is, i64 %inactive, i64 %place
  %more = icmp ne i64 %place, 0
  br i1 %more, label %thread, label %done
done:
  %first = insertvalue { i1, i64 } poison, i1 %any.next, 0
  %both = insertvalue { i1, i64 } %first, i64 %inactive.next, 1
  ret { i1, i64 } %both
}"""
"""Makes a mask from an outer one and a condition. Gives whether any thread is active, and the first
that is not."""


class Emitter(Protocol):
    """What writes the ops of one thread."""

    w: Writer
    values: dict[SSAValue, Rows]
    sizes: dict[Block, int]
    frame_bytes: int

    def op(self, op: Operation) -> int: ...
    def check(self, op: Operation, condition: Value, message: str, *values: Value) -> None: ...
    def poll(self) -> None: ...


class _Slot(NamedTuple):
    """Where in each frame a value's rows are."""

    offset: int
    types: tuple[Type, ...]


class _Mask(NamedTuple):
    slot: _Slot
    first_inactive: Value


class _Stretch(NamedTuple):
    """A loop over the threads that is being written."""

    label: str
    place: Value
    frame: Value
    present: set[SSAValue]
    """The values of `_slots` that this stretch has computed or loaded."""


def _bytes_of(type: Type) -> int:
    return 8 if type == POINTER else bytes_for(max(type.lanes, 1), type.bits)


class _Lifetimes:
    """Numbers the stretches in the order of the text, to tell which values outlast their own."""

    def __init__(self, op: threads.ThreadsOp) -> None:
        self.in_step = threads.ops_in_step(op)
        self.first: dict[Operation, int] = {}
        self.last: dict[Operation, int] = {}
        self._count = 0
        self._number(op.body.block)

    def _number(self, block: Block) -> None:
        for op in block.ops:
            self.first[op] = self._count
            if isinstance(op, threads.Sync):
                self._count += 1
            elif op in self.in_step:
                for inner in (inner for region in op.regions for inner in region.blocks):
                    self._count += 1
                    self._number(inner)
                    self._count += 1
            self.last[op] = self._count

    def last_need(self, op: Operation, result: SSAValue) -> int:
        """The last stretch that needs a result. A use in a loop needs it until the loop's end."""
        last = self.first[op]
        for use in result.uses:
            user = use.operation
            while user.parent is not op.parent:
                user = user.parent_op() or op
            last = max(last, self.last[user])
        return last


class Threads:
    """Writes one `kernel.threads`. `outer` is the one around it."""

    def __init__(self, emitter: Emitter, op: threads.ThreadsOp, outer: "Threads | None") -> None:
        self._emitter = emitter
        self._w = w = emitter.w
        self._op = op
        self._count = op.count.value.data
        self._first_id = outer.thread_id() if outer else I64.constant(0)
        self._lifetimes = _Lifetimes(op)
        self._frames = Value(POINTER, f"%{w.fresh('frames')}")
        self._frame_size = Value(I64, f"%{w.fresh('frame.size')}")
        self._used = 0
        self._slots: dict[SSAValue, _Slot] = {}
        self._free: dict[tuple[Type, ...], list[_Slot]] = defaultdict(list)
        self._expiring: list[tuple[int, _Slot]] = []
        self._everyone = self._mask = _Mask(self._new_slot([_I1]), I64.constant(-1))
        self._stretch: _Stretch | None = None

    def write(self) -> None:
        w, emitter = self._w, self._emitter
        w.statement("")
        header = len(w.lines) - 1
        self._store(self._everyone.slot, [_I1.constant("true")])
        self._block(self._op.body.block)
        self._end_stretch()
        # An odd number of cache lines, so that the frames do not compete for one set of the cache.
        size = round_up(self._used, SCRATCH_ALIGNMENT) | SCRATCH_ALIGNMENT
        w.lines[header] = (
            f"  {self._frames.name} = getelementptr i8, {FRAMES}, i64 {emitter.frame_bytes}\n"
            f"  {self._frame_size.name} = add i64 0, {size}"
        )
        emitter.frame_bytes += size * self._count

    def answer(self, op: threads.Query, operands: Sequence[Rows]) -> Value:
        match op:
            case threads.ThreadIdOp():
                op.verify_()  # Accesses were proved safe from its count.
                return self.thread_id()
            case threads.IsActiveOp():
                return self._is_active(operands[0][0])
            case threads.FirstInactiveOp():
                return self._first_inactive()

    def thread_id(self) -> Value:
        own = self._w.binary("mul", self._current().place, self._op.stride.value.data)
        return self._w.binary("add", own, self._first_id)

    def _is_active(self, distance: Value) -> Value:
        w, own = self._w, self._current().place
        place = w.binary("add", own, distance)
        exists = w.compare("icmp ult", place, self._count)
        frame = self._frame_of(w.select(exists, place, own))
        return w.binary("and", exists, self._load(self._mask.slot, frame)[0])

    def _first_inactive(self) -> Value:
        w, place = self._w, self._mask.first_inactive
        id = w.binary("mul", place, self._op.stride.value.data)
        return w.select(w.compare("icmp slt", place, 0), place, id)

    def _frame_of(self, place: Value) -> Value:
        return self._w.address(self._frames, I8, self._w.binary("mul", place, self._frame_size))

    def _current(self) -> _Stretch:
        """The open stretch, or a new one."""
        if self._stretch is None:
            w, before = self._w, self._w.block
            label, place = w.fresh("thread"), Value(I64, f"%{w.fresh()}")
            w.statement(f"br label %{label}")
            w.label(label)
            w.statement(f"{place.name} = phi i64 [0, %{before}], [%{label}.next, %{label}.end]")
            self._stretch = _Stretch(label, place, self._frame_of(place), set())
            if self._mask is not self._everyone:
                (is_active,) = self._load(self._mask.slot)
                w.statement(f"br {is_active}, label %{label}.active, label %{label}.end")
                w.label(f"{label}.active")
        return self._stretch

    def _end_stretch(self) -> None:
        if self._stretch is not None:
            w, (label, place, *_) = self._w, self._stretch
            w.statement(f"br label %{label}.end")
            w.label(f"{label}.end")
            w.statement(f"%{label}.next = add {place}, 1")
            more = w.compare("icmp ne", Value(I64, f"%{label}.next"), self._count)
            w.statement(f"br {more}, label %{label}, label %{label}.done")
            w.label(f"{label}.done")
        self._stretch = None

    def _new_slot(self, types: Iterable[Type]) -> _Slot:
        slot = _Slot(0, tuple(types))
        size = sum(map(_bytes_of, slot.types))
        offset = round_up(self._used, min(1 << (size - 1).bit_length(), SCRATCH_ALIGNMENT))
        self._used = offset + size
        return slot._replace(offset=offset)

    def _addresses(self, slot: _Slot, frame: Value | None) -> Iterable[tuple[Type, Value]]:
        offset, frame = slot.offset, frame or self._current().frame
        for type in slot.types:
            yield type, self._w.address(frame, I8, I64.constant(offset))
            offset += _bytes_of(type)

    def _load(self, slot: _Slot, frame: Value | None = None) -> Rows:
        self._w.forget()
        return [
            self._w.instruction(type, f"load {type}, {address}, align 1")
            for type, address in self._addresses(slot, frame)
        ]

    def _store(self, slot: _Slot, rows: Rows) -> None:
        for row, (_, address) in zip(rows, self._addresses(slot, None), strict=True):
            self._w.statement(f"store {row}, {address}, align 1")

    def _fetch(self, value: SSAValue) -> Rows:
        present = self._current().present
        if value in self._slots and value not in present:
            self._emitter.values[value] = self._load(self._slots[value])
            present.add(value)
        return self._emitter.values[value]

    def _keep(self, op: Operation, result: SSAValue) -> None:
        """Store a result in the frame if a later stretch needs it."""
        last, rows = self._lifetimes.last_need(op, result), self._emitter.values[result]
        if last > self._lifetimes.first[op] and any(row.name.startswith("%") for row in rows):
            types = tuple(row.type for row in rows)
            slot = self._free[types].pop() if self._free[types] else self._new_slot(types)
            self._slots[result] = slot
            self._expiring.append((last, slot))
            self._store(slot, rows)
            self._current().present.add(result)

    def _release_slots(self, stretch: int) -> None:
        """Frames stay small, and in the cache, if the slots that are done with are used again."""
        for last, slot in self._expiring:
            if last < stretch:
                self._free[slot.types].append(slot)
        self._expiring = [entry for entry in self._expiring if entry[0] >= stretch]

    def _block(self, block: Block) -> list[Rows]:
        """Write a block, and leave its last stretch open. Gives what the block yields."""
        steps, yielded = 0, list[Rows]()
        for op in block.ops:
            if isinstance(op, scf.YieldOp | scf.ConditionOp | threads.JoinOp):
                yielded = [self._fetch(operand) for operand in op.operands]
            elif isinstance(op, threads.Sync):
                self._end_stretch()
                if isinstance(op, threads.BarrierOp) and self._mask is not self._everyone:
                    absent = self._first_inactive()
                    all_came = self._w.compare("icmp slt", absent, 0)
                    self._emitter.check(op, all_came, threads.DIVERGENT_BARRIER, absent)
                self._release_slots(self._lifetimes.last[op])
            elif op.regions and op in self._lifetimes.in_step:
                self._control_flow(op)
            else:
                self._current()
                for inner in op.walk() if op.regions else (op,):
                    for operand in inner.operands:
                        if operand in self._slots:
                            self._fetch(operand)
                steps += self._emitter.op(op)
                for result in op.results:
                    self._keep(op, result)
        self._emitter.sizes[block] = steps
        return yielded

    def _slots_for(self, op: Operation, *names: Sequence[SSAValue]) -> list[_Slot]:
        """A slot for each value that a branch or loop passes on, under each of its `names`."""
        slots = [
            self._new_slot([row_type(op, value.type)] * row_count(value.type)) for value in names[0]
        ]
        for values in names:
            self._slots |= zip(values, slots, strict=True)
        return slots

    def _store_all(self, slots: Sequence[_Slot], values: Sequence[Rows]) -> None:
        for slot, rows in zip(slots, values, strict=True):
            self._store(slot, rows)

    def _where(self, condition: _Slot, body: Callable[[], None], *, wanted: bool = True) -> Value:
        """Run `body` on the active threads whose condition is as wanted. Gives whether there are any."""
        self._end_stretch()
        w, outer, slot = self._w, self._mask, self._new_slot([_I1])
        w.globals[_NARROW] = None
        numbers = (f"i64 {n}" for n in (self._count, outer.slot.offset, condition.offset))
        arguments = (self._frames, self._frame_size, *numbers, f"i1 {int(wanted)}")
        both = w.call(Type("{ i1, i64 }"), "narrow", *arguments, f"i64 {slot.offset}")
        is_any = w.instruction(_I1, f"extractvalue {both}, 0")
        self._mask = _Mask(slot, w.instruction(I64, f"extractvalue {both}, 1"))
        some, after = w.fresh("some"), w.fresh("after")
        w.statement(f"br {is_any}, label %{some}, label %{after}")
        w.label(some)
        body()
        self._end_stretch()
        self._mask = outer
        w.statement(f"br label %{after}")
        w.label(after)
        return is_any

    def _repeat(self, trip: Callable[[], Value]) -> None:
        """Make trips until no thread is left in one."""
        self._end_stretch()
        w = self._w
        loop, done = w.fresh("trip"), w.fresh("done")
        w.statement(f"br label %{loop}")
        w.label(loop)
        self._emitter.poll()
        w.statement(f"br {trip()}, label %{loop}, label %{done}")
        w.label(done)

    def _control_flow(self, op: Operation) -> None:
        condition = self._new_slot([_I1])
        match op:
            case scf.IfOp():
                self._if(op, condition)
            case scf.ForOp():
                self._for(op, condition)
            case scf.WhileOp():
                self._while(op, condition)
            case _:
                raise cannot_run(op)

    def _if(self, op: scf.IfOp, condition: _Slot) -> None:
        results = self._slots_for(op, op.results)
        self._store(condition, self._fetch(op.cond))
        for region, wanted in zip(op.regions, (True, False), strict=True):
            for block in region.blocks:
                self._where(
                    condition,
                    lambda block=block: self._store_all(results, self._block(block)),
                    wanted=wanted,
                )

    def _for(self, op: scf.ForOp, condition: _Slot) -> None:
        w, body = self._w, op.body.block
        (counter,) = self._slots_for(op, body.args[:1])
        carried = self._slots_for(op, body.args[1:], op.results)
        (start,), (stop,), _, *initial = map(self._fetch, op.operands)
        goes_on = w.compare("icmp slt", start, stop)
        self._store_all([condition, counter, *carried], [[goes_on], [start], *initial])

        def trip() -> None:
            yielded = self._block(body)
            (count,), (stop,), (step,) = map(self._fetch, (body.args[0], op.ub, op.step))
            goes_on = w.compare("icmp ugt", w.binary("sub", stop, count), step)
            following = w.binary("add", count, step)
            self._store_all([condition, counter, *carried], [[goes_on], [following], *yielded])

        self._repeat(lambda: self._where(condition, trip))

    def _while(self, op: scf.WhileOp, condition: _Slot) -> None:
        before, after = op.before_region.block, op.after_region.block
        carried = self._slots_for(op, before.args)
        passed = self._slots_for(op, after.args, op.results)
        initial = [self._fetch(operand) for operand in op.operands]
        self._store_all([condition, *carried], [[_I1.constant("true")], *initial])

        def trip() -> Value:
            self._where(
                condition, lambda: self._store_all([condition, *passed], self._block(before))
            )
            return self._where(condition, lambda: self._store_all(carried, self._block(after)))

        self._repeat(trip)
