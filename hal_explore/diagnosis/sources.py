"""Where a trace's stages come from: passes that ran here, or a log of IREE's."""

from typing import Protocol

from xdsl.dialects.builtin import ModuleOp

from hal_explore.analysis.logs.stages import Stages
from hal_explore.backends.base import Backend
from hal_explore.errors import Error


class TraceSource(Protocol):
    """Stages are given by their numbers."""

    name: str
    stages: Stages
    error: Error | None
    """Why the last stage's pass failed, if it did."""
    backend: Backend | None
    """The one whose pipeline it is, if any. Its stages run there by default."""

    def module(self, number: int) -> ModuleOp: ...

    def runnable(self, number: int) -> ModuleOp:
        """Its module or, if that is past the HAL's interface, a copy in a form that runs."""
        ...

    def explanation(self, number: int) -> str: ...

    def edited(self, number: int, text: str) -> "TraceSource":
        """The stages that follow if this one has another text."""
        ...

    def obstacle(self, number: int) -> Error | None:
        """Why a stage cannot run, if it cannot."""
        ...

    def failure(self, number: int) -> Error | None:
        """Why a stage's pass failed, if it did."""
        ...
