"""The judges of the course's exercises. Each tries an answer, and prints "Right" or what is wrong.

Reading on gives some answers away.
"""

import functools
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ParamSpec, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from xdsl.dialects import arith, builtin
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

import hal_explore as hx

Arguments = ParamSpec("Arguments")
Array = NDArray[Any]


class NotYet(Exception):
    """What is wrong with an answer."""


def judge(attempt: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Make `attempt` print its verdict. It raises `NotYet`, or the `hx.Error` that an answer causes."""

    @functools.wraps(attempt)
    def report(*arguments: Arguments.args, **options: Arguments.kwargs) -> None:
        try:
            attempt(*arguments, **options)
        except NotYet as fault:
            print(f"Not yet. {fault}")
        except hx.Error as error:
            hint = f" Hint: {error.hint}" if error.hint else ""
            print(f"Not yet. That is refused: {error.message}.{hint}")
        else:
            print("Right")

    return report


def _whole(answer: object, least: int = 0) -> int:
    """`2**20 / 64` is a float, and as good an answer as the integer."""
    if not isinstance(answer, numbers.Real) or not float(answer).is_integer():
        raise NotYet(f"This takes a whole number, not {answer!r}.")
    if (number := int(float(answer))) < least:
        raise NotYet(f"This takes a number of at least {least}, not {number}.")
    return number


def _wholes(answer: object, count: int | None = None) -> list[int]:
    if isinstance(answer, str) or not isinstance(answer, Iterable):
        raise NotYet(f"This takes several numbers, with commas between them, not {answer!r}.")
    found = [_whole(item) for item in cast(Iterable[object], answer)]
    if count is not None and len(found) != count:
        raise NotYet(f"This takes {count} numbers, not {len(found)}.")
    return found


def _word(answer: object) -> int:
    if (number := _whole(answer)) >= 2**32:
        raise NotYet(f"{number:,} does not fit in a push constant, which has 32 bits.")
    return number


def _stage(trace: hx.Trace, name: object) -> hx.Stage:
    if not isinstance(name, str):
        raise NotYet(f"This takes a pass's name, in quotes, not {name!r}.")
    return trace[name]


# 1. A tour


@judge
def offset_past_backup(offset: object, scale: hx.Export) -> None:
    start = _word(offset)
    _, backup, _ = scale.subspans.at([start, 0.5])
    end = 4 * cast(int, backup.shape[0])
    if start < end:
        raise NotYet(
            f"%out starts at byte {start}, inside %backup, so two stores go to the same bytes. "
            "An offset counts bytes, not elements."
        )
    if start > end:
        raise NotYet(f"The two are apart, but {start - end} bytes between them are unused.")


@judge
def even_softmax(scores: ArrayLike, softmax: hx.Export) -> None:
    result = np.asarray(softmax(scores))
    if len(wrong := np.argwhere(~np.isclose(result, 0.1))):
        row, column = wrong[0]
        raise NotYet(
            f"Result [{row}, {column}] is {result[row, column]:.3g}. "
            "Each row adds up to 1, and a larger score takes a larger share."
        )


# 2. Layouts


@judge
def moved_flat_index(index: object, module: hx.Module) -> None:
    text = str(module).replace("<0, bindings", "<3, bindings").replace("set(0)", "set(3)")
    moved = hx.parse(text)["weigh"]
    assert isinstance(moved, hx.Export)
    slots = {moved.layout.flat_index(*subspan.slot): subspan.slot for subspan in moved.subspans}
    if (number := _whole(index)) not in slots:
        raise NotYet(f"The list has only {len(slots)} items, from 0: gaps take no room.")
    if slots[number] != (3, 4):
        set, binding = slots[number]
        raise NotYet(
            f"Item {number} is set {set}, binding {binding}. "
            "Sets come in the order of their numbers, not of the text."
        )


@judge
def fewest_sets(sets: object, module: hx.Module) -> None:
    count = _whole(sets, least=1)
    if not module.fit(hx.Profile(sets=count))[0].ok:
        raise NotYet(f"That gives the sets up to number {count - 1}, and @weigh uses set 2.")
    if module.fit(hx.Profile(sets=count - 1))[0].ok:
        raise NotYet(f"It fits, but it would fit with {count - 1} too.")


# 3. Subspans


@judge
def constants_for_sum(constants: object, add_up: Callable[[int, int, int], int]) -> None:
    low, high, count = map(_word, _wholes(constants, 3))
    total = add_up(low, high, count)
    if low % 4:
        raise NotYet(f"Byte {low} is inside element {low // 4}: the offset counts bytes.")
    if total != 1_111_000:
        raise NotYet(f"That adds up {count} elements from element {low // 4}, and gives {total:,}.")


@judge
def words_of_offset(low: object, high: object, total: hx.Export) -> None:
    offset = total.subspans.at([_word(low), _word(high), 1])[0].offset
    if offset != 5 * 2**30:
        raise NotYet(
            f"That is byte {offset:,}, and 5 GiB is {5 * 2**30:,}. "
            "The low word counts bytes, and the high word units of 4 GiB."
        )


# 4. Buffer views


@judge
def shape_for_row(shape: object) -> None:
    rows, columns = _wholes(shape, 2)
    if rows < 2:
        raise NotYet("Rows count from 0, so that view has no row 1.")
    if (start := hx.BufferView.allocate((2, columns), "i4").offset((1, 0))) != 3:
        raise NotYet(f"Row 1 starts at byte {start}, after {columns} elements of half a byte.")


@judge
def index_at_byte(index: object) -> None:
    indices = _wholes(index, 3)
    if (start := hx.BufferView.parse("2x3x4xf16").offset(indices)) != 42:
        raise NotYet(f"Element {indices} is at byte {start}. An f16 has 2 bytes, so a row has 8.")


# 5. Lowering


@judge
def pass_that_removes_generics(name: object, trace: hx.Trace) -> None:
    stage = _stage(trace, name)
    last = trace.find("linalg.generic")[-1]
    if stage.index < last.index:
        raise NotYet(f"{stage.name} comes too early: a later pass removes the last one.")
    if stage.index > last.index:
        raise NotYet(f"They are all gone before {stage.name} runs. trace.find takes any text.")


@judge
def negating_edit(old: str, new: str, stage: hx.Stage) -> None:
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-3, 4, shape).astype(np.float32) for shape in ((8, 24), (24, 10)))
    try:
        result = np.asarray(stage.edit(old, new)[stage.name].run(x, w))
    except hx.Error as error:
        if new == "arith.negf":
            raise NotYet(
                "arith.negf takes one operand, and the op that it replaces has two. "
                "Which op of two operands would make the total go down?"
            ) from error
        raise
    wanted = -(x @ w)
    if len(wrong := np.argwhere(result != wanted)):
        row, column = wrong[0]
        raise NotYet(
            f"On random inputs, element [{row}, {column}] is {result[row, column]:g}, "
            f"not {wanted[row, column]:g}. Print stage.text, and find the sum."
        )


# 6. Explicit layout


@judge
def capability_for_halves(capability: object) -> None:
    memref = "memref<8xf16, #spirv.storage_class<Uniform>>"
    converted = hx.spirv_type(memref, ["Shader", str(capability)])
    if "8 x f16" in str(converted):
        return
    reasons = {
        "Float16": "Float16 lets a shader compute on f16, which is not the same as storing it.",
        "StorageBuffer16BitAccess": "That one is for the class StorageBuffer, not Uniform.",
        "UniformAndStorageBuffer8BitAccess": "That one is for 8-bit elements, and f16 has 16.",
    }
    reason = reasons.get(str(capability), f"With {capability}, two f16 still share a word.")
    raise NotYet(f'{reason} Try hx.spirv_type("{memref}").explore().')


@judge
def words_for_bytes(words: object) -> None:
    count = _whole(words)
    if 4 * count < 10:
        raise NotYet(f"That is room for only {4 * count} of the 10 bytes.")
    if 4 * (count - 1) >= 10:
        raise NotYet(f"That is room for {4 * count} bytes. Fewer words will do: four share each.")


# 7. Variants


@judge
def features_for_narrow(features: Mapping[str, int], module: hx.Module) -> None:
    _, narrow, _ = module.fit(hx.Profile(features))
    if not narrow.ok:
        raise NotYet(f"@narrow does not fit: {narrow.reasons[0]}.")


@judge
def limit_that_skips_pointers(limit: Mapping[str, int], module: hx.Module) -> None:
    full = {"compute.bitwidths.int": 7, "storage.bitwidths": 3, "address.mode": 1}
    hx.Profile(limit)  # Refuses what is not a mapping of known keys.
    pointers, narrow, _ = module.fit(hx.Profile({**full, **limit}))
    if pointers.ok:
        raise NotYet("@pointers still fits. Find a bit that it needs, and @narrow does not.")
    if not narrow.ok:
        raise NotYet(f"That skips @narrow too: {narrow.reasons[0]}.")


# 8. A model's memory


@judge
def offset_of_second_result(offset: object, chain: hx.Function) -> None:
    first, second, *_ = (x.writes[0] for x in chain.record("7x8xf32", "8x8xf32").commands)
    start = _whole(offset)
    if start < first.length:
        raise NotYet(
            f"That overlaps the first result, bytes 0 to {first.length}, which the command reads."
        )
    if start % 64:
        raise NotYet(f"{start} is not a multiple of 64. Look at the formula of constant 2.")
    if start != second.offset:
        raise NotYet(
            f"A lower multiple of 64 is also past the first result's {first.length} bytes."
        )


def _largest_that_fits(count: int, peak: Callable[[int], int], limit: int, hint: str) -> None:
    if (alive := peak(count)) > limit:
        raise NotYet(f"With {count:,}, the peak is {alive:,} bytes: over {limit:,}. {hint}")
    if peak(count + 1) <= limit:
        raise NotYet(f"With {count:,}, the peak is only {alive:,} bytes, so more will fit. {hint}")


@judge
def most_rows(rows: object, chain: hx.Function) -> None:
    _largest_that_fits(
        _whole(rows, least=1),
        lambda count: chain.record(f"{count}x8xf32", "8x8xf32").peak_bytes,
        limit=2**20,
        hint="How many results are alive at once, and how many bytes has a row of one?",
    )


# 9. Hunting a bug


@judge
def tiling_without_findings(step: object, workgroups: object, tiled: hx.Module) -> None:
    text = str(tiled).replace("constant 4 : index", f"constant {_whole(step)} : index")
    (double,) = hx.parse(text).exports.values()
    run = double.inspect(np.arange(16, dtype=np.float32), workgroups=_whole(workgroups, least=1))
    if run.findings:
        finding = run.findings[0]
        raise NotYet(f"The checked run finds a fault ({finding.kind}): {finding.message}.")
    written = np.count_nonzero(run.writers(1) != run.NOBODY) // 4
    if written < 15:
        raise NotYet(f"There is no finding, but only {written} elements are doubled.")


@judge
def inputs_that_hide_nan(inputs: Sequence[ArrayLike], faulty: hx.Function) -> None:
    if not isinstance(inputs, list | tuple):
        raise NotYet("This takes a list of the model's four inputs.")
    if command := hx.compare(faulty, *inputs, devices=("cpu", "cpu")).first_nan:
        count = np.count_nonzero(np.isnan(command.outputs[0]))
        raise NotYet(
            f"Command {command.number} writes {count} NaNs. sqrt minds any negative x @ w1 + bias."
        )


# 10. IREE's log


@judge
def pass_that_makes_commands(name: object, trace: hx.Trace) -> None:
    stage = _stage(trace, name)
    first = trace.find("stream.cmd.dispatch")[0]
    if stage.index < first.index:
        raise NotYet(f"{stage.name} first runs at stage {stage.index}, before there is one.")
    if stage.index > first.index:
        raise NotYet(f"{stage.name} first runs at stage {stage.index}, when there is one already.")


@judge
def stage_that_bufferizes(number: object, trace: hx.Trace) -> None:
    forms = trace.history("classify_dispatch_1", binding=0)
    stage = trace[_whole(number)]
    first = next(form for form in forms if form.kind != "tensor")
    if stage.index < forms[0].index:
        raise NotYet(f"At stage {stage.index}, no kernel has a subspan yet.")
    if stage.index < first.index:
        raise NotYet(
            f"After stage {stage.index} it is still a tensor. IREE compiles one dispatch at a time."
        )
    if stage.index > first.index:
        raise NotYet(f"It stopped being a tensor before stage {stage.index}.")


# 11. Your own pass


@judge
def other_predicate(
    predicate: object,
    expand: Callable[[str], ModulePass],
    export: hx.Export,
    inputs: Sequence[Array],
) -> None:
    known = arith.CMPF_COMPARISON_OPERATIONS
    if predicate not in known:
        raise NotYet(f"arith.cmpf has no predicate {predicate!r}. It has {', '.join(known)}.")
    if predicate == "ugt":
        raise NotYet("That is the one that we began with. Find another.")
    check = export.lower(expand(str(predicate))).check(*inputs)
    if check.first_difference:
        raise NotYet(f"With {predicate}, the kernel differs: {check.reason}.")


@judge
def squaring_op(
    square: Callable[[SSAValue], object],
    rewrite: ModulePass,
    export: hx.Export,
    inputs: Sequence[Array],
) -> None:
    advice = "Build an op that multiplies, as arith.AddfOp(s, s) builds one that adds."
    (value,) = Block(arg_types=[builtin.f32]).args
    try:
        made = square(value)
    except (TypeError, AttributeError) as error:
        raise NotYet(f"{error}. Here s is a value in the IR, not a number. {advice}") from error
    if not isinstance(made, Operation):
        raise NotYet(f"That gives a {type(made).__name__}, not an op. {advice}")
    if isinstance(made, arith.MuliOp):
        raise NotYet("arith.muli multiplies integers, and s is an f32.")
    x, w, bias = inputs
    trace = export.lower(rewrite)
    if trace.error:
        raise trace.error
    result, wanted = np.asarray(trace[-1].run(*inputs)), (x @ w + bias) ** 2
    if not np.allclose(result, wanted, atol=1e-3):
        raise NotYet(
            f"With {made.name}, element [0, 0] is {result[0, 0]:.2f}, and s * s is {wanted[0, 0]:.2f}."
        )


# 12. A language model


@judge
def most_tokens(tokens: object, predict: hx.Function) -> None:
    _largest_that_fits(
        _whole(tokens, least=1),
        lambda count: predict.record(f"{count}xi32").peak_bytes,
        limit=2**24,
        hint="Two of the tensors alive at a softmax grow with the square of the tokens.",
    )


@judge
def tokens_for_intensity(tokens: object, predict: hx.Function, number: int) -> None:
    def intensity(count: int) -> float:
        command = predict.record(f"{count}xi32").commands[number]
        return cast(int, command.flops) / cast(int, command.bytes)

    count = _whole(tokens, least=1)
    if (found := intensity(count)) < 10:
        raise NotYet(
            f"With {count}, it does {found:.2f} FLOPs a byte. "
            "Its input and its result count as bytes too, and they grow with the tokens."
        )
    if intensity(count - 1) >= 10:
        raise NotYet(f"With {count}, it does {found:.2f} FLOPs a byte. Fewer tokens reach 10.")


# 13. Threads

_STEPS_KERNEL = """
#layout = #hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer>]>
hal.executable.source @library {
  hal.executable.export @steps layout(#layout) <workgroup_size = [8 : index, 1 : index, 1 : index]>
  builtin.module {
    func.func @steps() {
      %data = hal.interface.binding.subspan layout(#layout) binding(0) : memref<8xf32>
      %tile = memref.alloc() : memref<8xf32, #gpu.address_space<workgroup>>
      %c1 = arith.constant 1 : index
      %c7 = arith.constant 7 : index
      %own = gpu.thread_id x
      %mirror = arith.subi %c7, %own : index
      %neighbour = arith.xori %own, %c1 : index
      %x = memref.load %data[%own] : memref<8xf32>
"""
_STEPS = (
    "memref.store %x, %tile[%own] : memref<8xf32, #gpu.address_space<workgroup>>",
    "%a = memref.load %tile[%mirror] : memref<8xf32, #gpu.address_space<workgroup>>",
    "%b = arith.addf %a, %a : f32",
    "memref.store %b, %tile[%own] : memref<8xf32, #gpu.address_space<workgroup>>",
    "%c = memref.load %tile[%neighbour] : memref<8xf32, #gpu.address_space<workgroup>>",
    "memref.store %c, %data[%own] : memref<8xf32>",
)


def _racing_step(barriers: set[int]) -> int | None:
    """The step of the first race that a checked run finds, with a barrier after each of these steps."""
    # A barrier shares its step's line, so that a finding's line gives the step.
    lines = [f"{op} gpu.barrier" if n in barriers else op for n, op in enumerate(_STEPS, 1)]
    text = _STEPS_KERNEL + "\n".join(lines) + "\nreturn } } }"
    (kernel,) = hx.parse(text).exports.values()
    findings = kernel.inspect(np.arange(8, dtype=np.float32)).findings
    races = [finding.line for finding in findings if finding.kind == "race" and finding.line]
    return min(races) - _STEPS_KERNEL.count("\n") if races else None


@judge
def fewest_barriers(after: object) -> None:
    barriers = set(_wholes(after))
    if not barriers <= set(range(1, len(_STEPS) + 1)):
        raise NotYet(f"The steps are numbered from 1 to {len(_STEPS)}.")
    if step := _racing_step(barriers):
        raise NotYet(
            f"Step {step} races with another thread's access to the same element. "
            "A read must wait for the write before it, and a write for the reads before it."
        )
    for step in sorted(barriers, reverse=True):
        if not _racing_step(barriers - {step}):
            raise NotYet(f"There is no race, but the barrier after step {step} is not needed.")


@judge
def lanes_behind_element(lanes: object, run: hx.CheckedRun) -> None:
    given = set(_wholes(lanes))
    row = set(run.reading_threads(0)[::4].reshape(16, 4)[9].tolist())
    column = set(run.reading_threads(1)[::4].reshape(4, 16)[:, 5].tolist())
    if extra := given - row - column:
        raise NotYet(f"Lane {min(extra)} loads nothing from row 9 of a, or from column 5 of b.")
    for needed, name in (row, "row 9 of a"), (column, "column 5 of b"):
        if missing := needed - given:
            raise NotYet(
                f"{len(needed)} lanes load {name}, and that has only {len(needed - missing)} of them."
            )


# 14. A miscompile


@judge
def weights_as_seen(
    seen: ArrayLike, product: Callable[[Array, Array], Array], x: Array, wrong: ArrayLike
) -> None:
    weights = np.asarray(seen)
    if weights.shape != (32, 16):
        raise NotYet(f"That has the shape {weights.shape}, and w has (32, 16).")
    if count := np.count_nonzero(product(x, weights) != np.asarray(wrong)):
        raise NotYet(
            f"With values from {weights.min()} to {weights.max()}, {count} of the 512 results are "
            "not the shader's. The shader took -1 for 255. What does it take -2 for?"
        )


@judge
def shifts_that_extend(left: object, right: object) -> None:
    up, down = _whole(left), _whole(right)
    if max(up, down) > 31:
        raise NotYet("SPIR-V leaves a shift of an i32 by more than 31 undefined.")
    samples = np.array([[1, 2, 3, 4], [1, -2, 3, 4], [-1, 2, -3, -4]], np.int8)
    for sample, word in zip(samples, samples.view("<i4")[:, 0], strict=True):
        if (found := word << np.int32(up) >> np.int32(down)) != sample[1]:
            raise NotYet(
                f"For the bytes {sample.tolist()}, that gives {found}, not {sample[1]}. "
                "An arithmetic shift copies bit 31, so the byte's sign must be there first."
            )
