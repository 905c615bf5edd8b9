"""Runs each changed kernel stage of IREE's logs against NumPy, and times `check`.

python benchmarks/stages.py agreement [TARGET ...]
python benchmarks/stages.py check
"""

import numpy as np
from stage_programs import PROGRAMS

import hal_explore as hx


class Case:
    """One program's log for one target."""

    def __init__(self, program: str, target: str, trace: hx.Trace) -> None:
        self.program, self.trace = PROGRAMS[program], trace
        self.expected = self.program.expected()
        sources = trace["iree-hal-materialize-interfaces"].module
        self.commands = sources["main"].record(*self.program.inputs()).commands
        self.kernels = {kernel.name: kernel for kernel in trace._source.kernels}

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
            actual = np.asarray(run.results if checked else stage.run(command))
            # Earlier commands only lay an input out in tiles, and the last depends on their being right.
            is_last = command == self.commands[-1]
            expected = np.reshape(self.expected if is_last else command.outputs[0], actual.shape)
            # The loosest is for f16 sums of 64 terms, taken in order.
            tolerance = 2e-2 if "f16" in self.program.result else 1e-4
            if (wrong := ~np.isclose(actual, expected, rtol=0, atol=tolerance)).any():
                at = tuple(map(int, np.argwhere(wrong)[0]))
                return (
                    "WRONG",
                    f"{wrong.sum()} of {wrong.size}; {at} is {actual[at]}, not {expected[at]}",
                )
        return "ok", ""
