"""Traces of passes that run here: their stages can be edited, run and checked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from hal_explore.abi.perturbation import Perturbation
from hal_explore.analysis.logs.stages import Stages
from hal_explore.api.buffer_view import BufferView
from hal_explore.api.device import Device, as_device, perturbed_cpu
from hal_explore.api.export import Export
from hal_explore.api.module import Module, parse
from hal_explore.api.profile import Profile
from hal_explore.api.trace import Stage, Trace
from hal_explore.backends.vulkan.compiler import shader_options
from hal_explore.diagnosis.expected import one_or_tuple, results_of
from hal_explore.diagnosis.rounding import Rounding, Tolerance, Values, differing, first_of
from hal_explore.dialects.collector import collector_paused
from hal_explore.dialects.hal.executable import exports_in, is_entry_point
from hal_explore.errors import Error, InternalError, counted, listed, suggest
from hal_explore.execution.launch_options import one_or_many
from hal_explore.passes.pipelines import cpu_pipeline, vulkan_pipeline
from hal_explore.passes.running import as_passes
from hal_explore.passes.tracing import Step, traced
from hal_explore.progress import working
from hal_explore.reader.dump import Part, root_of
from hal_explore.reader.log import Dump
from hal_explore.reader.printer import print_ir
from hal_explore.runtime.buffer import Buffer

Target = str | Device | Profile | ModulePass


@dataclass(frozen=True, repr=False)
class Check:
    """`checked` has the stages that ran, and `reason` says how `first_difference` differs.

    `unchecked` has the stages before it that cannot run. A pass that fails counts as a difference.
    """

    checked: Sequence[Stage]
    first_difference: Stage | None
    reason: str = ""
    unchecked: Sequence[Stage] = ()

    def __repr__(self) -> str:
        if stage := self.first_difference:
            text = f"Stage {stage.index}, {stage.name}, is the first to differ: {self.reason}"
        else:
            text = f"{counted(len(self.checked), 'stage')} can run, and all give the same results"
        if self.unchecked:
            names = listed(stage.name for stage in self.unchecked)
            text += f"\nNot checked, since they cannot run: {names}"
        return text


def lower(name: str, op: ModuleOp, targets: Target | Iterable[Target]) -> Trace:
    passes, device = list[ModulePass](), None
    for each in one_or_many(targets):
        if device is not None:
            raise Error("nothing can follow a device's pipeline")
        if isinstance(each, Device | Profile) or str(each).partition(":")[0] in ("cpu", "vulkan"):
            device = each if isinstance(each, Profile) else as_device(each)
            passes += _pipeline(device)
        else:
            passes += as_passes(each)
    first = Step("input", "The IR as it was given.", op)
    return _Lowering(name, passes, device, [first]).traced()


def _pipeline(device: Device | Profile) -> list[ModulePass]:
    if isinstance(device, Device) and device.driver is None:
        from hal_explore.backends.cpu.driver.device import cpu_device

        return cpu_pipeline(cpu_device().machine, cpu_device().narrow_floats)
    return vulkan_pipeline(
        shader_options(
            device.device_info,
            device.driver.adapter if isinstance(device, Device) and device.driver else None,
        )
    )


def _text_of(result: ModuleOp | str) -> str:
    return f"\n{result if isinstance(result, str) else print_ir(result)}"


def _dump(step: Step, text: str) -> Dump:
    root = root_of(text)[0] if step.language == "mlir" else Part("", "", 1, len(text), 0)
    diagnostics = str(step.error or "")
    return Dump(
        step.name,
        lambda: text,
        object(),
        root,
        "",
        step.options,
        False,
        bool(step.error),
        False,
        step.scope,
        diagnostics,
        step.language,
    )


@dataclass(frozen=True)
class _Lowering:
    name: str
    passes: Sequence[ModulePass]
    device: Device | Profile | None
    steps: Sequence[Step]

    def traced(self) -> Trace:
        """With the passes that have no step yet."""
        last, is_native = (
            self.steps[-1].result,
            isinstance(self.device, Device) and not self.device.driver,
        )
        assert isinstance(last, ModuleOp)
        with working("Lowering"), collector_paused():
            steps = [*self.steps, *traced(last, self.passes[len(self.steps) - 1 :], is_native)]
            text_of = cache(_text_of)
            dumps = [_dump(each, text_of(each.result)) for each in steps]
        return Trace(self.name, dumps, replace(self, steps=steps), steps[-1].error)

    def module(self, stages: Stages | None, number: int) -> Module:
        """Past MLIR, it is the last MLIR that there was."""
        results = (each.result for each in reversed(self.steps[: number + 1]))
        return Module(next(each for each in results if isinstance(each, ModuleOp)))

    def explanation(self, number: int) -> str:
        return self.steps[number].explanation

    def edit(self, number: int, text: str) -> Trace:
        if (step := self.steps[number]).language != "mlir":
            raise Error(f"stage {number} is past MLIR, and cannot be edited")
        op = parse(text, name=f"<stage {number}, edited>").op
        edited = replace(step, result=op, error=None, explanation=f"Edited. {step.explanation}")
        return replace(self, steps=[*self.steps[:number], edited]).traced()

    @property
    def _default_device(self) -> Device | str:
        return self.device if isinstance(self.device, Device) else "cpu"

    def _can_run(self, number: int) -> bool:
        step = self.steps[number]
        if not isinstance(step.result, ModuleOp) or step.error:
            return False
        functions = [each.function for each in exports_in(step.result)]
        return all(each is not None and not is_entry_point(each) for each in functions)

    def run(self, stage: Stage, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
        return self._run(stage, stage.module, inputs, options)

    def _run(
        self, stage: Stage, module: Module, inputs: Sequence[Any], options: dict[str, Any]
    ) -> Any:
        if not self._can_run(stage.index):
            last = max(filter(self._can_run, range(stage.index)), default=0)
            hint = f"the last that can is {last}, {self.steps[last].name}"
            raise Error(f"stage {stage.index}, {stage.name}, cannot run on its own", hint=hint)
        first, options = stage.trace[0].module, dict(options)
        names = [*first.functions] or [*first.exports]
        if (name := options.pop("name")) is None and len(names) != 1:
            raise Error("say what to run, with name=", hint=f"choose from {listed(first)}")
        own = module[name := name or names[0]]
        known = ("device", *("constants", "workload", "workgroups") * isinstance(own, Export))
        for each in options.keys() - known:
            raise Error(f"@{name} takes no option {each}=", hint=suggest(each, known))
        options.setdefault("device", self._default_device)
        if isinstance(own, Export):
            return one_or_tuple(own.call_as(first[name], inputs, **options))
        return own(*inputs, **options)

    @working("Checking each stage")
    def check(self, trace: Trace, inputs: Sequence[Any], options: dict[str, Any]) -> Check:
        tolerance = Tolerance(options.pop("rtol", None), options.pop("atol", None))
        device = as_device(options.get("device", self._default_device))

        def run(stage: Stage, device: Device) -> list[BufferView]:
            """In a new module and on new inputs, which no earlier call has changed."""
            module, own = self.module(None, stage.index), [*map(_copy_of, inputs)]
            results = results_of(self._run(stage, module, own, options | {"device": device}))
            if not results:  # Then all that it gives is what it writes to its arguments.
                results = [argument for argument in own if isinstance(argument, BufferView)]
            return [*map(_as_view, results)]

        def rerun(perturbation: Perturbation) -> list[Values]:
            return [*map(np.asarray, run(trace[0], perturbed_cpu(device, perturbation)))]

        expected, rounding = run(trace[0], device), Rounding(rerun)
        checked, unchecked = [trace[0]], list[Stage]()
        for stage in trace[1:]:
            if error := self.steps[stage.index].error:
                return Check(checked, stage, f"it fails: {error}", unchecked)
            if not self._can_run(stage.index):
                unchecked.append(stage)
                continue
            is_same = not stage.changed and checked[-1].index == stage.index - 1
            checked.append(stage)
            try:
                results = expected if is_same else run(stage, device)
                reason = _difference(expected, results, tolerance, rounding)
            except InternalError:
                raise
            except Error as error:
                reason = f"it stops with an error: {error}"
            if reason:
                return Check(checked, stage, reason, unchecked)
        return Check(checked, None, unchecked=unchecked)


def _as_view(result: Any) -> BufferView:
    if isinstance(result, Buffer):
        return BufferView.from_buffer(result, result.byte_length, "i8")
    return result if isinstance(result, BufferView) else BufferView(np.asarray(result))


def _copy_of(given: Any) -> Any:
    """An array or view as a new view. Anything else is left for the call to read."""
    if not isinstance(given, BufferView | np.ndarray):
        return given
    return as_device("cpu").upload(given)


def _difference(
    expected: Sequence[BufferView],
    results: Sequence[BufferView],
    tolerance: Tolerance,
    rounding: Rounding,
) -> str:
    if len(expected) != len(results):
        return f"it has {counted(len(results), 'result')}, not {len(expected)}"
    for number, (old, new) in enumerate(zip(expected, results, strict=True)):
        if old.type != new.type:
            return f"result {number} is {new.type}, not {old.type}"
        a, b = np.asarray(old), np.asarray(new)
        if (where := differing(a, b, old.element_type, tolerance, rounding.spreads(number))).any():
            at = first_of(where)
            share = f"{int(where.sum()):,} of {where.size:,} elements"
            return f"in result {number}, {share}; {list(at)} is {b[at]!s}, not {a[at]!s}"
    return ""
