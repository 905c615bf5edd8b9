"""Whether a variant fits a device: each thing that it requires, beside what is offered."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation

from hal_explore.abi.features import Feature, bits_of, features_in
from hal_explore.abi.layout import CONSTANT_BYTES
from hal_explore.abi.offer import Offer
from hal_explore.analysis.outline import ExportFacts, symbol_of
from hal_explore.dialects.hal.executable import ConditionOp, ExportOp
from hal_explore.dialects.spirv import environment
from hal_explore.errors import listed
from hal_explore.host.interpreter import holds


class Requirement(NamedTuple):
    subject: str
    required: int | str
    offered: int | str
    problem: str | None
    """None where it is met."""


@dataclass(frozen=True)
class Verdict:
    """How one variant fits a device."""

    executable: str
    variant: str
    requirements: tuple[Requirement, ...] = field(repr=False)
    is_finished: bool = field(repr=False)
    """Whether it is SPIR-V already. Otherwise we compile it for whatever the device has."""
    op: Operation = field(repr=False, compare=False)

    @property
    def reasons(self) -> list[str]:
        """Why it does not fit."""
        return [each.problem for each in self.requirements if each.problem]

    @property
    def ok(self) -> bool:
        """Whether the device offers all that it requires."""
        return not self.reasons

    def __repr__(self) -> str:
        return f"Verdict(@{self.executable}::@{self.variant}: {'; '.join(self.reasons) or 'fits'})"

    @property
    def can_run(self) -> bool:
        """Whether a call may pick it: its condition holds and, if it is finished, it fits."""
        problems = [each.subject for each in self.requirements if each.problem]
        return not problems if self.is_finished else "condition" not in problems


def chosen_of(verdicts: Sequence[Verdict]) -> Verdict | None:
    """The first that fits or, failing that, the first that can run."""
    return next(
        (each for each in (*filter(lambda v: v.ok, verdicts), *verdicts) if each.can_run), None
    )


def judge(variant: Operation, offer: Offer) -> Verdict:
    exports = [ExportFacts(op) for op in variant.regions[0].ops if isinstance(op, ExportOp)]
    features = environment.required_features(variant)
    found = [
        *_features(features, offer),
        *_subgroup(variant, exports, features, offer),
        *_limits(variant, exports, offer),
    ]
    for op in variant.regions[0].ops:
        if isinstance(op, ConditionOp):
            answer = holds(op.body, offer)
            found.append(
                Requirement(
                    "condition",
                    "true",
                    str(answer).lower(),
                    None if answer else "its condition is false",
                )
            )
    is_finished = bool(environment.spirv_modules(variant))
    if is_finished and not offer.runs_spirv:
        found.append(Requirement("code", "SPIR-V", "native", "it is SPIR-V already"))
    return Verdict(
        symbol_of(variant.parent_op()), symbol_of(variant), tuple(found), is_finished, variant
    )


def _features(features: Sequence[Feature], offer: Offer) -> Iterator[Requirement]:
    for key, mask in bits_of(features).items():
        offered = offer.bits.get(key, 0)
        missing = listed(each.label for each in features_in({key: mask & ~offered}))
        problem = f"it needs {key} = {mask}, but the device offers {offered}: no {missing}"
        yield Requirement(key, mask, offered, problem if mask & ~offered else None)


def _subgroup(
    variant: Operation, exports: Sequence[ExportFacts], features: Sequence[Feature], offer: Offer
) -> Iterator[Requirement]:
    """A target's subgroup size matters only to code that talks across the subgroup."""
    given = (each.op.get_attr_or_prop("subgroup_size") for each in exports)
    fixed = sorted({each.value.data for each in given if isinstance(each, IntegerAttr)})  # pyright: ignore
    is_collective = any(each.key in ("subgroup.ops", "coopmatrix.ops") for each in features)
    choices = [[each] for each in fixed] or [environment.subgroup_sizes(variant)] * is_collective
    for sizes in filter(None, choices):
        offered, wanted = offer.limits.get("subgroup_size"), " or ".join(map(str, sizes))
        problem = f"it was built for subgroup size {wanted}, but the device's is {offered}"
        yield Requirement(
            "subgroup size",
            wanted,
            offered or "any",
            None if offered in (None, *sizes) else problem,
        )


def _limits(
    variant: Operation, exports: Sequence[ExportFacts], offer: Offer
) -> Iterator[Requirement]:
    if not exports:
        return
    layouts, limits = [each.layout for each in exports], offer.limits
    size = [max(each.op.size[axis] for each in exports) for axis in range(3)]
    most = limits.get("workgroup_size")
    wanted, offered = (" × ".join(map(str, each)) for each in (size, most or ["any"]))
    is_too_large = most and any(a > b for a, b in zip(size, most, strict=True))
    problem = f"its workgroup size is {wanted}, but the device's limit is {offered}"
    yield Requirement("workgroup size", wanted, offered, problem if is_too_large else None)
    bindings = [] if environment.uses_addresses(variant) else [each.bindings for each in layouts]
    needs = {
        "workgroup_invocations": (
            "invocations in a workgroup",
            max(math.prod(each.op.size) for each in exports),
        ),
        "sets": ("descriptor sets", max((b.set + 1 for each in bindings for b in each), default=0)),
        "bindings": ("bindings", max(map(len, bindings), default=0)),
        "push_constant_bytes": (
            "push constant bytes",
            max(each.constants for each in layouts) * CONSTANT_BYTES,
        ),
    }
    for name, (subject, needed) in needs.items():
        most = limits.get(name)
        problem = f"it needs {needed:,} {subject}, but the device allows {most}"
        yield Requirement(
            subject,
            needed,
            "any" if most is None else most,
            problem if most is not None and needed > most else None,
        )
    promised = [each.alignment for export in exports for each in export.subspans if each.alignment]
    if promised and bindings:
        weakest, demanded = math.gcd(*promised), limits.get("offset_alignment", 1)
        problem = f"its bindings are aligned to {weakest} bytes, but the device's offset alignment is {demanded}"
        yield Requirement(
            "offset alignment", weakest, demanded, problem if weakest % demanded else None
        )
