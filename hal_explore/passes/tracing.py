"""Runs passes one at a time, keeping the IR after each."""

import inspect
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from hal_explore.backends.cpu.emitter.function import emit_llvm
from hal_explore.dialects.hal.executable import exports_in
from hal_explore.errors import Error
from hal_explore.passes.running import run_passes
from hal_explore.progress import working
from hal_explore.reader.verify import verify


@dataclass(frozen=True)
class Step:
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
        values = (*op.results, *(each for block in blocks for each in block.args))
        found += op, op.parent, op.location, *op.operands, *op.successors, *blocks
        found += *op.properties.items(), None, *op.attributes.items()
        found += ((each, each.type, each.name_hint) for each in values)
    return found


def traced(module: ModuleOp, passes: Sequence[ModulePass], to_native: bool) -> Iterator[Step]:
    """It stops after a step that has an error. A pass that changes nothing has the last one's result."""
    work = module.clone()
    for number, each in enumerate(passes, 1):
        before, start, error = _contents(work), time.perf_counter(), None
        try:
            with working(f"pass {number} of {len(passes)}, {each.name}"):
                run_passes(work, [each])
                seconds = time.perf_counter() - start
                if _contents(work) != before:
                    verify(work)
                    module = work.clone()
        except Error as failure:
            seconds, error = 0.0, failure
        options = str(each.spec()).removeprefix(each.name).strip("{}")
        yield Step(
            each.name, explanation_of(type(each)), module, options, seconds=seconds, error=error
        )
        if error:
            return
    if to_native:
        yield from _native(module)


def _native(module: ModuleOp) -> Iterator[Step]:
    from hal_explore.backends.cpu.driver.jit import listings

    for export in exports_in(module):
        if (function := export.function) is None or not function.body.blocks:
            continue
        scope = f"@{export.sym_name.data}"
        try:
            text = emit_llvm(function).text
        except Error as error:
            yield Step("emit-llvm", "", module, scope=scope, error=error)
            return
        with working(f"LLVM on {scope}"):
            tidied, assembly = listings(text)
        yield Step(
            "emit-llvm",
            "The entry point is LLVM IR, with each row of a vector a value of its own.",
            text,
            "",
            "llvm",
            scope,
        )
        yield Step(
            "llvm-optimize",
            "LLVM has folded constants and merged blocks.",
            tidied,
            "",
            "llvm",
            scope,
        )
        yield Step(
            "assembly",
            "LLVM has chosen this machine's instructions and registers.",
            assembly,
            "",
            "assembly",
            scope,
        )
