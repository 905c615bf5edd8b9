"""Finds the first wrong one of a sequence of stages, some of which may not run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from hal_explore.diagnosis.differences import Difference
from hal_explore.errors import Error, KernelFault

Outcome = Difference | Error | None
"""How a stage is wrong, why it cannot run, or None if it is right."""


def outcome_of(attempt: Callable[[], Difference | None]) -> Outcome:
    """A fault in a kernel is a difference. Any other error only says that we cannot run it."""
    try:
        return attempt()
    except KernelFault as fault:
        return Difference(f"it stops with an error: {fault}")
    except Error as obstacle:
        return obstacle


@dataclass(frozen=True)
class Search:
    """What was learnt of some stages, by their numbers."""

    numbers: Sequence[int]
    """The reference, and then the stages that might differ from it."""
    outcomes: Mapping[int, Outcome]
    """Of those that were tried."""

    @property
    def checked(self) -> list[int]:
        return sorted(n for n, outcome in self.outcomes.items() if not isinstance(outcome, Error))

    @property
    def first_wrong(self) -> int | None:
        return next((n for n in self.checked if self.outcomes[n] is not None), None)

    @property
    def difference(self) -> Difference | None:
        outcome = None if self.first_wrong is None else self.outcomes[self.first_wrong]
        return outcome if isinstance(outcome, Difference) else None

    @property
    def last_right(self) -> int:
        """The last that was seen to be right, before `first_wrong` if there is one."""
        wrong = self.first_wrong
        return max(n for n in self.checked if wrong is None or n < wrong)

    @property
    def suspects(self) -> list[int]:
        """The stages of which one brought the difference."""
        if (wrong := self.first_wrong) is None:
            return []
        if self.difference and self.difference.why_hidden:
            return [number for number in self.numbers[1:] if number <= wrong]
        return [*self.obstacles, wrong]

    @property
    def culprit(self) -> int | None:
        """The one suspect, if there is only one."""
        return self.suspects[0] if len(self.suspects) == 1 else None

    @property
    def obstacles(self) -> dict[int, Error]:
        """Why each stage after `last_right`, up to `first_wrong` or the end, cannot run."""
        start, stop = self.last_right, self.first_wrong
        return {
            number: outcome
            for number, outcome in sorted(self.outcomes.items())
            if isinstance(outcome, Error) and start < number and (stop is None or number < stop)
        }


def bisect(numbers: Sequence[int], judge: Callable[[int], Outcome]) -> Search:
    """Try the last stage that runs and, if it is wrong, halve the rest until none is left between."""
    outcomes: dict[int, Outcome] = {numbers[0]: None}
    untried, has_wrong = list(numbers[1:]), False
    while untried:
        place = len(untried) // 2 if has_wrong else len(untried) - 1
        number = untried.pop(place)
        outcomes[number] = outcome = judge(number)
        if outcome is None:
            del untried[:place]
        elif isinstance(outcome, Difference):
            del untried[place:]
            has_wrong = True
    return Search(numbers, outcomes)


def scan(numbers: Sequence[int], judge: Callable[[int], Outcome]) -> Search:
    """Try each stage in turn, up to the first that is wrong."""
    outcomes: dict[int, Outcome] = {numbers[0]: None}
    for number in numbers[1:]:
        outcomes[number] = judge(number)
        if isinstance(outcomes[number], Difference):
            break
    return Search(numbers, outcomes)
