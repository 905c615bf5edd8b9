"""Finds passes by name, and runs them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.transforms import get_all_passes
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from hal_explore.dialects.context import shared_context
from hal_explore.errors import Error, InternalError, suggest
from hal_explore.passes import PASSES


def available_passes() -> dict[str, Callable[[], type[ModulePass]]]:
    # xDSL's `lower-affine` turns `mod` into a remainder that may be negative.
    return get_all_passes() | PASSES | {"lower-affine": PASSES["kernel-lower-affine"]}


def as_passes(given: object) -> Sequence[ModulePass]:
    if not isinstance(given, str | ModulePass):
        hint = "give an instance of it" if isinstance(given, type) else None
        raise Error(f"expected a pass or the names of some, not {given!r:.60}", hint=hint)
    return parse_passes(given) if isinstance(given, str) else [given]


def parse_passes(pipeline: str) -> list[ModulePass]:
    """Read `a,b{option=1}`, as `xdsl-opt -p` does."""
    known = available_passes()
    passes: list[ModulePass] = []
    try:
        for spec in parse_pipeline(
            ",".join(part.strip() for part in pipeline.split(",") if part.strip())
        ):
            if spec.name not in known:
                raise Error(f"unknown pass '{spec.name}'", hint=suggest(spec.name, known))
            kind = known[spec.name]()
            passes.append(kind.from_pass_spec(replace(spec, name=kind.name)))
    except (ArgSpecParseError, ValueError) as error:
        raise Error(f"cannot read the pipeline '{pipeline}': {error}") from None
    return passes


def run_passes(module: ModuleOp, passes: Sequence[ModulePass]) -> None:
    for current in passes:
        try:
            current.apply(shared_context(), module)
        except Error:
            raise
        except Exception as error:
            is_our_pass = type(current).__module__.startswith("hal_explore.")
            if is_our_pass and not isinstance(error, RecursionError | MemoryError):
                raise InternalError.during(f"running the pass {current.name}", error) from error
            cause = (
                "the IR is nested too deeply" if isinstance(error, RecursionError) else repr(error)
            )
            raise Error(f"the pass {current.name} failed: {cause}") from error
