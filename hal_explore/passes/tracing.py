"""Runs passes one at a time, keeping the IR after each."""

import inspect
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from hal_explore.errors import Error
from hal_explore.passes.running import run_passes
from hal_explore.progress import working
from hal_explore.reader.verify import verify


@dataclass(frozen=True)
class PassResult:
    """One stage of a pipeline that ran here."""

    name: str
    explanation: str
    result: ModuleOp | str
    """Past MLIR it is text, and of one export. After a failure it is the IR from before."""
    options: str = ""
    language: str = "mlir"
    scope: str = "module"
    seconds: float = 0.0
    error: Error | None = None


def explanation_of(kind: type[ModulePass]) -> str:
    """The first paragraph of its docstring, unless that is only what `dataclass` made up."""
    text = " ".join(inspect.cleandoc(kind.__doc__ or "").partition("\n\n")[0].split())
    return "" if text.startswith(f"{kind.__name__}(") else text


def _contents(module: ModuleOp) -> list[object]:
    """All that a pass can change. Comparing this costs far less than printing."""
    found: list[object] = []
    for op in module.walk():
        blocks = [block for region in op.regions for block in region.blocks]
        values = (*op.results, *(argument for block in blocks for argument in block.args))
        found += op, op.parent, op.location, *op.operands, *op.successors, *blocks
        found += *op.properties.items(), None, *op.attributes.items()
        found += ((value, value.type, value.name_hint) for value in values)
    return found


def traced(module: ModuleOp, passes: Sequence[ModulePass]) -> Iterator[PassResult]:
    """It stops after a step that has an error. A pass that changes nothing has the last one's result."""
    work = module.clone()
    for number, current in enumerate(passes, 1):
        before, start, error = _contents(work), time.perf_counter(), None
        try:
            with working(f"pass {number} of {len(passes)}, {current.name}"):
                run_passes(work, [current])
                seconds = time.perf_counter() - start
                if _contents(work) != before:
                    verify(work)
                    module = work.clone()
        except Error as failure:
            seconds, error = 0.0, failure
        options = str(current.spec()).removeprefix(current.name).strip("{}")
        yield PassResult(
            current.name,
            explanation_of(type(current)),
            module,
            options,
            seconds=seconds,
            error=error,
        )
        if error:
            return
