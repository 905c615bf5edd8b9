"""Runs host functions, and hands the commands that they issue to a `Queue`.

`core.py` walks a function's blocks and looks each op up in a table. Each file of `ops/` fills in the
table for one dialect. `Program` holds what lasts between calls: the globals and the queue. The
queue decides what a command means: it may run it, record it, or add it to a plan.
"""

from hal_explore.interpreter import ops
from hal_explore.interpreter.core import call, holds
from hal_explore.interpreter.program import Program

__all__ = ["Program", "call", "holds", "ops"]
