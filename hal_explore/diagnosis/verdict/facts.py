"""What a diagnosis found."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Literal, NamedTuple

from hal_explore.analysis.program.commands import CommandFacts
from hal_explore.analysis.program.locations import SourceLine
from hal_explore.diagnosis.bisection import Search
from hal_explore.diagnosis.differences import Difference
from hal_explore.diagnosis.logs import LogSource
from hal_explore.execution.recording import RecordedCall
from hal_explore.interpreter.commands import Dispatch

Culprit = Literal["compiler", "driver", "model", "unknown"]


class State(Enum):
    RIGHT = "✓"
    WRONG = "✕"
    UNKNOWN = "?"


class Step(NamedTuple):
    """One stop on the way from the model to IREE's answer."""

    state: State
    kind: str
    name: str


class Suspect(NamedTuple):
    """A dispatch, with the bytes that it was given."""

    recorded: RecordedCall
    command: CommandFacts
    dispatch: Dispatch


class SearchedLog(NamedTuple):
    log: LogSource
    search: Search

    @property
    def stage(self) -> int | None:
        """The first wrong one, if the one before it ran."""
        return self.search.culprit

    def name(self, number: int) -> str:
        return self.log.stages.dumps[number].name


@dataclass(frozen=True)
class VerdictFacts:
    culprit: Culprit | None
    sentence: str
    path: Sequence[Step] = ()
    notes: Sequence[str] = ()
    """What else is known, and what was not looked at."""
    phase: str | None = None
    difference: Difference | None = None
    """Where it was first seen."""
    suspect: Suspect | None = None
    searched: SearchedLog | None = None
    is_failure: bool = False
    """Whether IREE crashed, hung or gave an error, and so no results."""
    origins: Sequence[SourceLine] = ()
