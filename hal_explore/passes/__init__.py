"""xDSL passes, one to a file."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

from xdsl.passes import ModulePass

_CLASSES = {
    "hal-attach-layouts": "hal.attach_layouts.AttachLayouts",
    "hal-flatten-sets": "hal.flatten_sets.FlattenSets",
    "hal-to-vmvx": "hal.to_vmvx.ToVmvx",
    "hal-convert-tensors": "hal.convert_tensors.ConvertTensors",
    "hal-to-vm": "hal.to_vm.ToVm",
    "kernel-expand-microkernels": "microkernels.expand.ExpandMicrokernels",
    "kernel-inline-calls": "scalar.inline_calls.InlineCalls",
    "kernel-lift-branches": "control.lift_branches.LiftBranches",
    "kernel-tidy-buffers": "memory.tidy_buffers.TidyBuffers",
    "kernel-join-rows": "memory.join_rows.JoinRows",
    "kernel-lower-matrices": "matrix.lower_matrices.LowerMatrices",
    "kernel-lower-affine": "scalar.lower_affine.LowerAffine",
    "kernel-unpack-booleans": "memory.unpack_booleans.UnpackBooleans",
    "kernel-drop-encodings": "tensor.drop_encodings.DropEncodings",
    "kernel-wrap-elementwise": "tensor.wrap_elementwise.WrapElementwise",
    "kernel-expand-scalars": "scalar.expand_scalars.ExpandScalars",
    "kernel-guard": "checks.guard.Guard",
    "kernel-report-faults": "checks.report_faults.ReportFaults",
    "kernel-raise-buffers": "memory.raise_buffers.RaiseBuffers",
    "kernel-generalize": "tensor.generalize.Generalize",
    "kernel-widen-sums": "schedule.widen_sums.WidenSums",
    "kernel-perturb-freedoms": "checks.perturb_freedoms.PerturbFreedoms",
    "kernel-perturb-sums": "checks.perturb_sums.PerturbSums",
    "kernel-perturb-roundings": "checks.perturb_roundings.PerturbRoundings",
    "kernel-flush-subnormals": "checks.flush_subnormals.FlushSubnormals",
    "kernel-relax-sums": "schedule.relax_sums.RelaxSums",
    "kernel-pair-products": "schedule.pair_products.PairProducts",
    "kernel-split-reductions": "schedule.split_reductions.SplitReductions",
    "kernel-distribute": "schedule.distribute.Distribute",
    "kernel-stream-reductions": "schedule.stream_reductions.StreamReductions",
    "spirv-to-kernel": "from_spirv.to_kernel.SpirvToKernel",
    "kernel-fork-threads": "schedule.fork_threads.ForkThreads",
    "kernel-bufferize": "memory.bufferize.Bufferize",
    "kernel-split-phases": "schedule.split_phases.SplitPhases",
    "kernel-vectorize": "vector.vectorize.Vectorize",
    "kernel-lower-vectors": "vector.lower_vectors.LowerVectors",
    "kernel-expand-math": "scalar.expand_math.ExpandMath",
    "kernel-flatten-subspans": "memory.flatten_subspans.FlattenSubspans",
    "kernel-split-complex": "scalar.split_complex.SplitComplex",
    "kernel-emulate-floats": "scalar.emulate_floats.EmulateFloats",
    "kernel-unroll-vectors": "vector.unroll_vectors.UnrollVectors",
    "kernel-expand-for-spirv": "spirv.expand_for_spirv.ExpandForSpirv",
    "convert-to-spirv": "pipelines.ToSpirv",
    "materialize-executable-conditions": "hal.materialize_conditions.MaterializeConditions",
    "vmvx-use-scratch": "memory.use_scratch.UseScratch",
}


def _load(path: str) -> type[ModulePass]:
    module, name = path.rsplit(".", 1)
    return getattr(import_module(f"{__name__}.{module}"), name)


PASSES: dict[str, Callable[[], type[ModulePass]]] = {
    name: partial(_load, path) for name, path in _CLASSES.items()
}
"""Our passes by name, each imported on first use."""
