"""How many of the stages in IREE's logs run right, and how well and how soon `check` finds a fault.

python benchmarks/stages.py agreement [TARGET ...]    each changed kernel stage, against NumPy
python benchmarks/stages.py unseen [TARGET ...]       the same for other programs
python benchmarks/stages.py planted [TARGET ...]      faults planted from some stage on
python benchmarks/stages.py time [TARGET ...]         `check` of a 512³ product's log
"""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from stage_programs import PROGRAMS, TARGETS, UNSEEN, Program, linalg

import hal_explore as hx
from hal_explore.errors import KernelFault

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import planted

FOLDER = tempfile.TemporaryDirectory()


def _trace(text: str) -> hx.Trace:
    return planted.trace_of(text, Path(FOLDER.name))


class Case:
    """One program's log for one target."""

    def __init__(self, program: Program | str, target: str, trace: hx.Trace) -> None:
        self.program, self.trace = PROGRAMS[program] if isinstance(program, str) else program, trace
        self.expected = self.program.expected()
        sources = trace["iree-hal-materialize-interfaces"].module
        commands = sources["main"].record(*self.program.inputs()).commands
        self.kernels = {kernel.name: kernel for kernel in trace._source.kernels}
        self.commands = [command for command in commands if command.name in self.kernels]

    @property
    def stages(self) -> list[int]:
        """Those that change a kernel, down to the last before the LLVM dialect."""
        return sorted({number for kernel in self.kernels.values() for number in kernel.changes})

    def outcome(self, number: int, *, checked: bool = True) -> tuple[str, str]:
        stage = self.trace[number]
        for command in self.commands:
            if number not in self.kernels[command.name].changes:
                continue
            if checked and (run := stage.inspect(command)).findings:
                return "FINDING", str(run.findings[0])
            results = run.results if checked else stage.run(command)
            # NumPy has the last command's result. That depends on the earlier ones' being right.
            wanted = [self.expected] if command == self.commands[-1] else command.outputs
            for actual, expected in zip(
                results if isinstance(results, tuple) else [results], wanted, strict=True
            ):
                if reason := self._difference(np.asarray(actual), np.asarray(expected)):
                    return "WRONG", reason
        return "ok", ""

    def _difference(self, actual: np.ndarray, expected: np.ndarray) -> str:
        expected = expected.reshape(actual.shape).astype(np.float64)
        # The looser is for f16 sums of 64 terms, taken in order.
        tolerance = 2e-2 if "f16" in self.program.result else 1e-4
        wrong = ~np.isclose(actual.astype(np.float64), expected, rtol=0, atol=tolerance)
        if not wrong.any():
            return ""
        at = tuple(map(int, np.argwhere(wrong)[0]))
        return f"{wrong.sum()} of {wrong.size}; {at} is {actual[at]}, not {expected[at]}"


def agreement(target: str, programs: dict[str, Program] = PROGRAMS) -> None:
    counts, causes = Counter(), Counter()
    for name, program in programs.items():
        case = Case(
            program, target, _trace(planted.log_text(program.text, *program.flags_for(target)))
        )
        for number in case.stages:
            try:
                kind, reason = case.outcome(number)
            except hx.Error as error:
                kind, reason = (
                    "refused" if type(error) is not KernelFault else "FAULT",
                    error.message,
                )
            counts[kind] += 1
            if kind == "refused":
                causes[reason] += 1
            elif kind != "ok":
                print(
                    f"  {name}, stage {number}, {case.trace[number].name}: {kind}: {reason}",
                    flush=True,
                )
    print(
        f"{target}: {counts['ok'] / counts.total():.1%} of {counts.total():,} agree; {dict(counts)}"
    )
    for reason, count in causes.most_common():
        print(f"  {count} refused: {reason}", flush=True)


def unseen(target: str) -> None:
    agreement(target, UNSEEN)


def planted_faults(target: str) -> None:
    """Each at the first, the middle and the last stage where it can be."""
    sums = planted.SCALED_SUMS, [planted.TERMS]
    cases = [(name, *sums) for name in ("CONSTANT", "OFFSET", "BOUND")]
    cases += [
        ("BARRIER", PROGRAMS[name].text, PROGRAMS[name].inputs())
        for name in ("product_f32", "row_sum", "total_i32")
    ]
    for name, program, inputs in cases:
        fault, text = getattr(planted, name), planted.log_text(program, *TARGETS[target])
        if not (places := planted.places_for(fault, _trace(text))):
            print(f"{target}, {name.lower()}: this log has none to change")
            continue
        chosen = sorted({places[0], places[len(places) // 2], places[-1]})
        found = [_first_difference(planted.planted(text, fault, first), inputs) for first in chosen]
        print(f"{target}, {name.lower()}: planted at {chosen}, found at {found}", flush=True)


def _first_difference(text: str, inputs: list[np.ndarray]) -> list[int] | int | None:
    trace = _trace(text)
    check = trace.check(*inputs)
    suspects = [stage.index for stage in check.suspects]
    return suspects[0] if len(suspects) == 1 else suspects or None


def timed(target: str) -> None:
    """From reading the log to the answer: for the right log, and with a fault from its middle on."""
    element = "f32" if target in ("llvm-cpu", "vulkan", "valhall4") else "f16"
    for operand in dict.fromkeys(("f32", element)):
        program = linalg("matmul", (f"512x512x{operand}",) * 2, "512x512xf32", np.matmul, "3.25")
        text, inputs = planted.log_text(program.text, *TARGETS[target]), program.inputs()
        places = planted.places_for(planted.CONSTANT, _trace(text))
        first = places[len(places) // 2]
        for label, log in (
            ("right", text),
            (f"wrong from {first}", planted.planted(text, planted.CONSTANT, first)),
        ):
            start = time.perf_counter()
            found = _first_difference(log, inputs)
            print(
                f"{target}, {operand}, {label}: {time.perf_counter() - start:.1f} s, found {found}",
                flush=True,
            )


if __name__ == "__main__":
    measure = {"agreement": agreement, "unseen": unseen, "planted": planted_faults, "time": timed}
    for target in sys.argv[2:] or TARGETS:
        measure[sys.argv[1]](target)
