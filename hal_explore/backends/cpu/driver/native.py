"""The CPU device's thread pool, written in LLVM IR so that no Python runs between dispatches.

Python and the threads share three kinds of array of 64-bit words:

- A *launch record* (`abi/entry_point.py`) describes one dispatch: its entry point, workgroup count
  and bindings. A fill or a copy is a dispatch too, of the kernels `@fill` and `@copy` below.
- A *job* (`JobWord`) lists the records of one call in order, and has the base addresses of its memory.
- The *pool* (`Pool`) is where the calling thread publishes a job to the helper threads.

A call goes like this:

1. The caller, which is thread 0, enters `@run_job`. `@prepare` stores each binding's address, a base
   plus an offset, in its record and zeroes the counters. So one job serves many calls.
2. If the job wants helpers, the caller publishes it, and increments the pool's ticket to an odd number.
3. Helpers spin in `@help`. One that sees a new odd ticket adds itself to `Pool.INSIDE`, and reads
   the ticket again before it touches the job, which may have closed in between.
4. Each thread walks the records in `@work`, and calls `@take_part` for each. A record's workgroups
   are split into one contiguous share for each thread. A thread claims batches from its own share
   with an atomic add, which keeps its cache warm from call to call, and then steals from the other
   shares. Then it waits until all workgroups have finished: the barrier between dispatches.
5. The caller increments the ticket to an even number, and waits for `Pool.INSIDE` to reach 0.
   Only then may the job be freed or used again.

The caller can finish a job alone, so a helper that is asleep or late never holds it up. A helper
that sees no job for a while returns to Python, where it sleeps until it is woken.

A failed check or an interrupt sets a record's `Word.STOP`. Threads test it before each workgroup
and at the barrier, and `@run_job` returns that record's number, from 1, in place of 0.
"""

from enum import IntEnum

from hal_explore.abi.entry_point import Word
from hal_explore.backends.cpu.driver.target import Target

LINE = 16
"""The distance between two counters, in words, that keeps them from sharing a cache line."""
_SPINS_BEFORE_YIELDING = 1 << 11
_SPINS_BEFORE_SLEEP = 1 << 13
BYTES_PER_WORKGROUP = 1 << 16
"""How much one workgroup of a fill or a copy writes."""


class Pool(IntEnum):
    """Positions in the pool's words."""

    TICKET = 0
    """Odd while a job is open."""
    JOB = 1
    """The address of the open job."""
    SCRATCH_BYTES = 2
    INSIDE = LINE
    """How many helpers may be looking at the job."""
    SCRATCH = 2 * LINE
    """From here on, the address of each thread's scratch memory."""


class JobWord(IntEnum):
    """Positions in a job's words."""

    RECORDS = 0
    """The address of an array of the launch records' addresses, which ends in 0."""
    MOVES = 1
    """The address of relocations, which end in 0. Each is three words: where to store a binding's
    address, the index of its base, and its offset from that base."""
    IS_SHARED = 2
    """Whether any record has work for more than one thread."""
    BASES = 3
    """From here on, the base addresses, which the caller sets before each run."""


_ENTRY_PARAMETERS = (
    "ptr %scratch, i64 %scratch.length, ptr %constants, i64 %constants.length, ptr %launch, i64 %x, "
    "i64 %y, i64 %z, i64 %size.x, i64 %size.y, i64 %size.z, i64 %count.x, i64 %count.y, i64 %count.z"
)


def _address(name: str, words: str, position: int | str) -> str:
    """Define `%name.at` as the address of a word."""
    return f"%{name}.at = getelementptr i64, ptr %{words}, i64 {position}"


def _load(name: str, words: str, position: int | str, type: str = "i64") -> str:
    """Define `%name` as the value of a word, and `%name.at` as its address."""
    return f"{_address(name, words, position)}\n  %{name} = load {type}, ptr %{name}.at"


def _atomic_load(name: str, pointer: str) -> str:
    return f"%{name} = load atomic i64, ptr %{pointer} seq_cst, align 8"


_OWN_BYTES = f"""{_load("target", "launch", Word.BINDINGS, "ptr")}
  {_load("length", "launch", Word.BINDINGS + 1)}
  %first = mul i64 %x, {BYTES_PER_WORKGROUP}
  %rest = sub i64 %length, %first
  %most = call i64 @llvm.umin.i64(i64 %rest, i64 {BYTES_PER_WORKGROUP})
  %is_alone = icmp eq i64 %count.x, 1
  %bytes = select i1 %is_alone, i64 %length, i64 %most
  %to = getelementptr i8, ptr %target, i64 %first"""
"""Opens `@fill` and `@copy`: this workgroup writes `%bytes` at `%to`. A lone one writes them all."""

_PORTABLE = f"""
define internal void @take_part(ptr %launch, i64 %thread, ptr %scratch, i64 %scratch.length) {{
start:
  {_load("entry", "launch", Word.ENTRY, "ptr")}
  {_load("constants", "launch", Word.CONSTANTS, "ptr")}
  {_load("constants.length", "launch", Word.CONSTANT_COUNT)}
  {_load("batch", "launch", Word.BATCH)}
  {_load("threads", "launch", Word.THREADS)}
  {_load("counters", "launch", Word.COUNTERS, "ptr")}
  {" ".join(_load(f"size.{axis}", "launch", Word.WORKGROUP_SIZE + i) for i, axis in enumerate("xyz"))}
  {" ".join(_load(f"count.{axis}", "launch", Word.WORKGROUP_COUNT + i) for i, axis in enumerate("xyz"))}
  %plane = mul i64 %count.x, %count.y
  %total = mul i64 %plane, %count.z
  %is_wanted = icmp ult i64 %thread, %threads
  br i1 %is_wanted, label %share, label %wait
share:
  %turn = phi i64 [0, %start], [%next.turn, %shared]
  %sum = add i64 %thread, %turn
  %owner = urem i64 %sum, %threads
  %after = add i64 %owner, 1
  %line = mul i64 %after, {LINE}
  {_address("taken", "counters", "%line")}
  %from.scaled = mul i64 %total, %owner
  %from = udiv i64 %from.scaled, %threads
  %until.scaled = mul i64 %total, %after
  %until = udiv i64 %until.scaled, %threads
  br label %claim
claim:
  %before = phi i64 [0, %share], [%finished, %run]
  %taken = atomicrmw add ptr %taken.at, i64 %batch monotonic
  %first = add i64 %from, %taken
  %end = add i64 %first, %batch
  br label %test
test:
  %number = phi i64 [%first, %claim], [%following, %run]
  %so.far = phi i64 [%before, %claim], [%finished, %run]
  %stop = load atomic i64, ptr %launch monotonic, align 8
  %running = icmp eq i64 %stop, 0
  %exists = icmp ult i64 %number, %until
  %go = and i1 %running, %exists
  br i1 %go, label %run, label %shared
run:
  %x = urem i64 %number, %count.x
  %row = udiv i64 %number, %count.x
  %y = urem i64 %row, %count.y
  %z = udiv i64 %row, %count.y
  call void %entry({_ENTRY_PARAMETERS})
  %following = add i64 %number, 1
  %finished = add i64 %so.far, 1
  %more = icmp ult i64 %following, %end
  br i1 %more, label %test, label %claim
shared:
  atomicrmw add ptr %counters, i64 %so.far seq_cst
  %next.turn = add i64 %turn, 1
  %has.others = icmp ult i64 %next.turn, %threads
  br i1 %has.others, label %share, label %wait
wait:
  %spins = phi i64 [0, %start], [0, %shared], [%more.spins, %spin]
  {_atomic_load("all.finished", "counters")}
  {_atomic_load("stopped", "launch")}
  %is_stopped = icmp ne i64 %stopped, 0
  %is_finished = icmp eq i64 %all.finished, %total
  %ends = or i1 %is_stopped, %is_finished
  br i1 %ends, label %done, label %spin
spin:
  %more.spins = add i64 %spins, 1
  call void @relax(i64 %spins)
  br label %wait
done:
  ret void
}}

; The number, from 1, of the record that was stopped, or 0.
define internal i64 @work(ptr %pool, ptr %job, i64 %thread) noinline {{
start:
  {_load("records", "job", JobWord.RECORDS, "ptr")}
  {_load("scratch.length", "pool", Pool.SCRATCH_BYTES)}
  %own = add i64 %thread, {Pool.SCRATCH}
  {_load("scratch", "pool", "%own", "ptr")}
  br label %next
next:
  %number = phi i64 [0, %start], [%following, %run]
  {_load("launch", "records", "%number", "ptr")}
  %is_end = icmp eq ptr %launch, null
  br i1 %is_end, label %finished, label %run
run:
  call void @take_part(ptr %launch, i64 %thread, ptr %scratch, i64 %scratch.length)
  %following = add i64 %number, 1
  {_atomic_load("stop", "launch")}
  %goes_on = icmp eq i64 %stop, 0
  br i1 %goes_on, label %next, label %stopped
stopped:
  ret i64 %following
finished:
  ret i64 0
}}

define internal void @prepare(ptr %job) {{
start:
  {_load("moves", "job", JobWord.MOVES, "ptr")}
  {_load("records", "job", JobWord.RECORDS, "ptr")}
  {_address("bases", "job", JobWord.BASES)}
  br label %next.move
next.move:
  %move = phi ptr [%moves, %start], [%following.at, %apply]
  %to = load ptr, ptr %move
  %is_last = icmp eq ptr %to, null
  br i1 %is_last, label %next.record, label %apply
apply:
  {_load("base", "move", 1)}
  {_load("offset", "move", 2)}
  {_load("origin", "bases.at", "%base")}
  %address = add i64 %origin, %offset
  store i64 %address, ptr %to
  {_address("following", "move", 3)}
  br label %next.move
next.record:
  %number = phi i64 [0, %next.move], [%next.number, %clear]
  {_load("launch", "records", "%number", "ptr")}
  %next.number = add i64 %number, 1
  %is_end = icmp eq ptr %launch, null
  br i1 %is_end, label %done, label %reset
reset:
  {_load("threads", "launch", Word.THREADS)}
  {_load("counters", "launch", Word.COUNTERS, "ptr")}
  br label %clear
clear:
  %counter = phi i64 [0, %reset], [%next.counter, %clear]
  %line = mul i64 %counter, {LINE}
  {_address("count", "counters", "%line")}
  store i64 0, ptr %count.at
  %next.counter = add i64 %counter, 1
  %has_more = icmp ult i64 %counter, %threads
  br i1 %has_more, label %clear, label %next.record
done:
  ret void
}}

define i64 @run_job(ptr %pool, ptr %job) {{
start:
  call void @prepare(ptr %job)
  {_load("shared", "job", JobWord.IS_SHARED)}
  %is_shared = icmp ne i64 %shared, 0
  br i1 %is_shared, label %open, label %alone
alone:
  %own.result = call i64 @work(ptr %pool, ptr %job, i64 0)
  ret i64 %own.result
open:
  {_address("job", "pool", Pool.JOB)}
  {_address("inside", "pool", Pool.INSIDE)}
  store ptr %job, ptr %job.at
  atomicrmw add ptr %pool, i64 1 seq_cst
  %result = call i64 @work(ptr %pool, ptr %job, i64 0)
  atomicrmw add ptr %pool, i64 1 seq_cst
  br label %wait
wait:
  %spins = phi i64 [0, %open], [%more.spins, %spin]
  {_atomic_load("inside", "inside.at")}
  %is_empty = icmp eq i64 %inside, 0
  br i1 %is_empty, label %done, label %spin
spin:
  %more.spins = add i64 %spins, 1
  call void @relax(i64 %spins)
  br label %wait
done:
  ret i64 %result
}}

; Returns when no job has come for a while.
define void @help(ptr %pool, i64 %thread) {{
start:
  {_address("inside", "pool", Pool.INSIDE)}
  br label %look
look:
  %seen = phi i64 [0, %start], [%seen, %spin], [%ticket, %leave]
  %spins = phi i64 [0, %start], [%more.spins, %spin], [0, %leave]
  {_atomic_load("ticket", "pool")}
  %is_open = trunc i64 %ticket to i1
  %is_new = icmp ne i64 %ticket, %seen
  %enters = and i1 %is_open, %is_new
  br i1 %enters, label %enter, label %spin
spin:
  call void @relax(i64 %spins)
  %more.spins = add i64 %spins, 1
  %is_patient = icmp ult i64 %spins, {_SPINS_BEFORE_SLEEP}
  br i1 %is_patient, label %look, label %done
enter:
  atomicrmw add ptr %inside.at, i64 1 seq_cst
  {_atomic_load("still", "pool")}
  %is_still = icmp eq i64 %still, %ticket
  br i1 %is_still, label %join, label %leave
join:
  {_load("job", "pool", Pool.JOB, "ptr")}
  call i64 @work(ptr %pool, ptr %job, i64 %thread)
  br label %leave
leave:
  atomicrmw sub ptr %inside.at, i64 1 seq_cst
  br label %look
done:
  ret void
}}

define void @copy({_ENTRY_PARAMETERS}) {{
  {_OWN_BYTES}
  {_load("source", "launch", Word.BINDINGS + 2, "ptr")}
  %from = getelementptr i8, ptr %source, i64 %first
  call void @llvm.memmove.p0.p0.i64(ptr %to, ptr %from, i64 %bytes, i1 false)
  ret void
}}

; The constants are 64 bytes of the pattern.
define void @fill({_ENTRY_PARAMETERS}) {{
start:
  {_OWN_BYTES}
  %pattern = load <8 x i64>, ptr %constants, align 4
  br label %test
test:
  %done = phi i64 [0, %start], [%next, %whole]
  %place = getelementptr i8, ptr %to, i64 %done
  %left = sub i64 %bytes, %done
  %fits = icmp uge i64 %left, 64
  br i1 %fits, label %whole, label %tail
whole:
  store <8 x i64> %pattern, ptr %place, align 1
  %next = add i64 %done, 64
  br label %test
tail:
  call void @llvm.memcpy.p0.p0.i64(ptr %place, ptr %constants, i64 %left, i1 false)
  ret void
}}
"""


def text_for(target: Target) -> str:
    """The whole module. `@relax` is one turn of a spin loop, and yields the core in a long wait."""
    return f"""
declare i32 @{target.yield_function}()

define internal void @relax(i64 %spins) noinline {{
  {target.spin_hint}
  %is_long = icmp ugt i64 %spins, {_SPINS_BEFORE_YIELDING}
  %low = and i64 %spins, 31
  %is_due = icmp eq i64 %low, 0
  %yields = and i1 %is_long, %is_due
  br i1 %yields, label %yield, label %done
yield:
  call i32 @{target.yield_function}()
  br label %done
done:
  ret void
}}
{_PORTABLE}"""
