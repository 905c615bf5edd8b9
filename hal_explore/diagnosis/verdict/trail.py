"""What a diagnosis has established so far, and the verdicts that it can end in.

Each sentence goes to someone who will act on it, so it says only what a run has shown.
"""

from dataclasses import dataclass, field, replace

from hal_explore.backends.iree.runtime import RuntimeDevice
from hal_explore.diagnosis.verdict.facts import Culprit, SearchedLog, State, Step, VerdictFacts
from hal_explore.diagnosis.verdict.model import START
from hal_explore.dialects.stream.ties import COPY_ON_WRITE
from hal_explore.errors import Error, listed


@dataclass
class Trail:
    path: list[Step] = field(default_factory=list[Step])
    notes: list[str] = field(default_factory=list[str])

    def step(self, state: State, kind: str, name: str) -> None:
        self.path.append(Step(state, kind, name))

    def phase(self, state: State, phase: str) -> None:
        self.step(state, *(("model", "as given") if phase == START else ("phase", phase)))

    def device(self, state: State, device: RuntimeDevice) -> None:
        self.step(state, device.driver, device.name)

    def conclude(self, culprit: Culprit | None, sentence: str) -> VerdictFacts:
        return VerdictFacts(culprit, sentence, tuple(self.path), tuple(self.notes))

    def blame_pass(self, searched: SearchedLog, victim: str, where: str) -> VerdictFacts:
        """For a search that found a wrong stage. `where` is such as "in the flow phase"."""
        search = searched.search
        assert search.first_wrong is not None
        last = searched.name(search.first_wrong)
        if search.difference and search.difference.why_hidden:
            self.step(State.WRONG, "seen at", last)
            self.notes.append(search.difference.why_hidden)
            sentence = f"IREE leaves a race {where}, which breaks {victim}."
        elif search.obstacles:
            first, count = searched.name(search.suspects[0]), len(search.suspects)
            reasons = listed(dict.fromkeys(map(first_line, search.obstacles.values())), limit=3)
            self.step(State.WRONG, f"one of {count} passes", f"{first} … {last}")
            self.notes.append(f"The stages between cannot run: {reasons}.")
            sentence = f"One of {count} passes {where}, from {first} to {last}, breaks {victim}."
        else:
            self.step(State.WRONG, "pass", last)
            sentence = f"IREE's pass {last}, {where}, breaks {victim}."
            if last == COPY_ON_WRITE:
                self._explain_copy_on_write(
                    has_copied=searched.log.stages.changed(search.first_wrong)
                )
        found = self.conclude("compiler", sentence)
        return replace(found, difference=search.difference, searched=searched)

    def _explain_copy_on_write(self, *, has_copied: bool) -> None:
        duty = (
            "From this pass on, an op overwrites its tied operands, so the pass must copy any whose "
            "old contents are still needed."
        )
        self.notes.append(duty if has_copied else f"{duty} It copies none.")


def phase_text(phase: str) -> str:
    return "the model as it was given" if phase == START else f"the {phase} phase"


def short_name(device: RuntimeDevice) -> str:
    """Without the versions that drivers add to a name."""
    return device.name.partition(" (")[0]


def first_line(error: Error) -> str:
    return error.message.partition("\n")[0].rstrip(".")
