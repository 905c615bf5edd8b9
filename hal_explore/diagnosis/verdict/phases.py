"""The reference for a model, and the phase and pass before its executables that first depart from it."""

from collections.abc import Callable, Sequence
from functools import partial

from hal_explore.abi.perturbation import Perturbation
from hal_explore.abi.tolerance import Values
from hal_explore.analysis.logs.programs import LoggedProgram
from hal_explore.backends.cpu.backend import CPU, perturbed_cpu
from hal_explore.diagnosis.bisection import Outcome, Search, bisect, outcome_of
from hal_explore.diagnosis.differences import Difference, first_differing
from hal_explore.diagnosis.rounding import Rounding
from hal_explore.diagnosis.verdict.facts import SearchedLog
from hal_explore.diagnosis.verdict.model import Model
from hal_explore.errors import Error, KernelFault
from hal_explore.execution.loaded_module import LoadedModule
from hal_explore.progress import working


class Reference:
    """Our run of one phase of a model."""

    def __init__(self, model: Model, phase: str) -> None:
        self.model, self.phase = model, phase
        self._module = model.module_at(phase)
        with working(f"Running the {phase} phase"):
            self.results = model.results_in(self._module)
        self._rounding = Rounding(self._rerun, against_iree=True)

    def difference(
        self, actual: Sequence[Values], expected: Sequence[Values] | None = None
    ) -> Difference | None:
        """From its own results or from `expected`, by more than its rounding explains."""
        right = self.results if expected is None else expected
        with working("Measuring rounding"):
            return first_differing(right, actual, self.model.tolerance, self._rounding)

    def outcome(self, load: Callable[[], LoadedModule]) -> Outcome:
        return outcome_of(lambda: self.difference(self.model.results_in(load())))

    def _rerun(self, perturbation: Perturbation) -> list[Values]:
        return self.model.results_in(self._module, perturbed_cpu(CPU, perturbation))


def earliest_reference(model: Model) -> tuple[Reference | None, dict[str, Error]]:
    """The first phase that we can run, and why those before it cannot. A fault ends the search."""
    obstacles: dict[str, Error] = {}
    for phase in model.phases:
        try:
            return Reference(model, phase), obstacles
        except Error as error:
            obstacles[phase] = error
            if isinstance(error, KernelFault):
                break
    return None, obstacles


def search_phases(reference: Reference) -> Search:
    """The numbers are places in `model.phases`."""
    model = reference.model

    def outcome(number: int) -> Outcome:
        with working(f"Running the {model.phases[number]} phase"):
            return reference.outcome(partial(model.module_at, model.phases[number]))

    return bisect(range(model.phases.index(reference.phase), len(model.phases)), outcome)


def search_passes(reference: Reference, right: str, wrong: str) -> SearchedLog:
    """Among the passes from a phase that agrees with the reference to one that does not."""
    model = reference.model
    log = model.log_of(model.text_at(right), right, wrong)
    program = LoggedProgram(log.stages, model.function)

    def outcome(number: int) -> Outcome:
        with working(f"Running stage {number}, {log.stages.dumps[number].name}"):
            return reference.outcome(lambda: model.load(program.module(number)))

    return SearchedLog(log, bisect(program.changes or [0], outcome))
