"""Whether a variant fits a device.

`judge` lists the variant's requirements (feature bits, limits, its condition and its kind of code),
each with what the device supports. `chosen_of` picks the variant that a call runs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum

from xdsl.ir import Operation

from hal_explore.abi.device_info import DeviceInfo
from hal_explore.abi.features import (
    Feature,
    bits_of,
    features_in,
    features_needed_by,
    is_covered_by_queries,
)
from hal_explore.abi.shader_launch import own_slots
from hal_explore.analysis.kernel.outline import ExportFacts, symbol_of
from hal_explore.analysis.program.dispatch_sites import Sites, dispatch_sites
from hal_explore.analysis.program.fit_limits import Entry, limit_requirements
from hal_explore.analysis.program.requirement import Requirement, Scope
from hal_explore.dialects.hal.executable import ConditionOp, ExportOp, VariantOp, is_entry_point
from hal_explore.dialects.spirv import environment
from hal_explore.errors import listed
from hal_explore.interpreter import holds

_NOT_EMULATED = ("Int64", "Float64")
"""The capabilities that our shaders have no substitute for."""


class Code(Enum):
    """What a variant holds."""

    SOURCE = "source"
    """Kernels that still have their subspans. We compile them for whatever the device has."""
    SPIRV = "SPIR-V"
    OTHER = "other"
    """Code for another target, such as x86, or none that can be read."""


@dataclass(frozen=True)
class Verdict:
    """How one variant fits a device."""

    executable: str
    variant: str
    requirements: tuple[Requirement, ...] = field(repr=False)
    code: Code = field(repr=False)
    op: Operation = field(repr=False, compare=False)
    is_emulated: bool = field(default=False, repr=False)
    """Whether it is SPIR-V on the CPU, which runs it in the place of a device that it does fit."""

    @property
    def reasons(self) -> list[str]:
        """Why it does not fit."""
        return [found.problem for found in self.requirements if found.problem]

    @property
    def unchecked(self) -> dict[str, str]:
        """The subject of each requirement that the IR does not settle, and why."""
        return {found.subject: found.unchecked for found in self.requirements if found.unchecked}

    @property
    def ok(self) -> bool:
        """Whether the device offers all that it is known to require."""
        return not self.reasons

    def __repr__(self) -> str:
        said = self.reasons or ["fits"]
        if self.unchecked:
            said.append(f"unchecked: {', '.join(self.unchecked)}")
        return f"Verdict(@{self.executable}::@{self.variant}: {'; '.join(said)})"

    @property
    def can_run(self) -> bool:
        """Whether a call may pick it: its condition holds and, if it is already compiled, it would load."""
        unmet = [found for found in self.requirements if found.problem]
        if self.code is Code.SOURCE or self.is_emulated:
            return all(found.subject != "condition" for found in unmet)
        return all(found.scope is Scope.DISPATCH for found in unmet)

    @property
    def fits_once_recompiled(self) -> bool:
        """Whether it is source, and only its target asks for what the device lacks."""
        scopes = {found.scope for found in self.requirements if found.problem}
        return self.code is Code.SOURCE and scopes <= {Scope.TARGET}


def chosen_of(verdicts: Sequence[Verdict]) -> Verdict | None:
    """The variant that a call runs.

    It is the first that fits, or else the first that fits once recompiled, or else the first that
    `can_run`. Any source comes before SPIR-V that is emulated.
    """
    candidates = (verdict for verdict in verdicts if verdict.can_run)
    return min(
        candidates,
        key=lambda verdict: (verdict.is_emulated, not verdict.ok, not verdict.fits_once_recompiled),
        default=None,
    )


def judge(variant: Operation, device_info: DeviceInfo, *, quickly: bool = False) -> Verdict:
    """Check a variant against a device.

    With `quickly`, skip compiling shaders and reading the host program. `can_run` needs neither.
    """
    executable = variant.parent_op()
    module = executable.parent_op() if executable else None
    sites: Sites = dispatch_sites(module) if module and not quickly else {}
    exports = [ExportFacts(op) for op in variant.regions[0].ops if isinstance(op, ExportOp)]
    entries = [
        Entry(
            export,
            environment.shader_of(export.op),
            sites.get((export.executable, export.name), ()),
        )
        for export in exports
    ]
    code = _code_of(variant, exports)
    found = [
        *_features(environment.required_features(variant), device_info),
        *limit_requirements(variant, entries, device_info.limits),
        *_conditions(variant, device_info),
        *_kind_of_code(variant, code, device_info),
    ]
    if code is Code.SPIRV:
        found += _capabilities_without_query(variant)
    if code is Code.SOURCE and device_info.runs_spirv and not quickly:
        found += _own_shaders(exports, device_info)
    is_emulated = code is Code.SPIRV and not (device_info.runs_spirv or device_info.is_on_paper)
    names = symbol_of(executable), symbol_of(variant)
    return Verdict(*names, tuple(found), code, variant, is_emulated)


def _code_of(variant: Operation, exports: Sequence[ExportFacts]) -> Code:
    if environment.spirv_modules(variant):
        return Code.SPIRV
    functions = (export.function for export in exports)
    has_kernel = any(
        function and function.body.blocks and not is_entry_point(function) for function in functions
    )
    return Code.SOURCE if has_kernel or not exports else Code.OTHER


def _kind_of_code(variant: Operation, code: Code, device_info: DeviceInfo) -> Iterator[Requirement]:
    if code is Code.SPIRV and not device_info.runs_spirv:
        yield Requirement("code", "SPIR-V", "native", "it is SPIR-V already")
    if code is not Code.OTHER or not isinstance(variant, VariantOp):
        return
    format = variant.target.format.data
    if not device_info.runs_spirv:
        problem = f"it is code for {format} already, and a call on the CPU needs its subspans"
        yield Requirement("code", format, "source", problem)
    elif format.startswith("vulkan-spirv"):
        yield Requirement("code", format, "SPIR-V", "it has no function for its exports")
    else:
        problem = f"it is code for {format} already, but the device runs SPIR-V"
        yield Requirement("code", format, "SPIR-V", problem)


def _features(features: Sequence[Feature], device_info: DeviceInfo) -> Iterator[Requirement]:
    for key, mask in bits_of(features).items():
        offered = device_info.bits.get(key, 0)
        missing = listed(feature.label for feature in features_in({key: mask & ~offered}))
        problem = f"it needs {key} = {mask}, but the device offers {offered}: no {missing}"
        yield Requirement(key, mask, offered, problem if mask & ~offered else None)


def _conditions(variant: Operation, device_info: DeviceInfo) -> Iterator[Requirement]:
    for op in variant.regions[0].ops:
        if isinstance(op, ConditionOp) and holds(op.body, device_info):
            yield Requirement("condition", "true", "true", None)
        elif isinstance(op, ConditionOp):
            yield Requirement("condition", "true", "false", "its condition is false")


def _capabilities_without_query(variant: Operation) -> Iterator[Requirement]:
    for name in dict.fromkeys(environment.declared_capabilities(variant) or ()):
        if not is_covered_by_queries(name):
            yield Requirement(f"capability {name}", "yes", "?", None, "no query tells of it")


def _own_shaders(exports: Sequence[ExportFacts], device_info: DeviceInfo) -> Iterator[Requirement]:
    """The requirements of the shaders that we would compile from a source variant.

    A kernel is compiled to find out only if the device lacks i64 or f64, or may lack descriptors.
    """
    absent = tuple(name for name in _NOT_EMULATED if name not in device_info.capabilities)
    # A profile never runs our shaders, so the descriptors that they add do not count against it.
    most_descriptors = None if device_info.is_on_paper else device_info.limits["bindings"]
    for export in exports:
        descriptors = len(export.layout.bindings) + len(own_slots(export.layout))
        if not absent and (most_descriptors is None or descriptors <= most_descriptors):
            continue
        from hal_explore.backends.vulkan.shader_needs import (
            shader_needs,  # Imports the Vulkan back end.
        )

        name = f"@{export.name}"
        needs = shader_needs(export.op, device_info.capabilities, absent)
        if needs is None:
            yield Requirement(f"shader of {name}", "?", "?", None, "we cannot compile it")
            continue
        for feature in features_needed_by(needs.lacking):
            problem = f"{name} needs {feature.label}, which the device lacks"
            if "Int64" in feature.capabilities:
                problem += ", for its values or for a dynamic shape or offset"
            yield Requirement(feature.label, "yes", "no", problem, scope=Scope.KERNEL)
        if most_descriptors is not None and needs.descriptors > most_descriptors:
            problem = (
                f"our shader for {name} needs {needs.descriptors:,} descriptors, "
                f"but the device allows {most_descriptors:,}"
            )
            yield Requirement(
                "descriptors", needs.descriptors, most_descriptors, problem, scope=Scope.KERNEL
            )
