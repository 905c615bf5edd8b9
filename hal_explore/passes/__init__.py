"""xDSL passes, one to a file."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

from xdsl.passes import ModulePass

_CLASSES = {
    "hal-attach-layouts": "attach_layouts.AttachLayouts",
    "hal-flatten-sets": "flatten_sets.FlattenSets",
    "hal-to-vmvx": "to_vmvx.ToVmvx",
    "hal-convert-tensors": "convert_tensors.ConvertTensors",
    "hal-to-vm": "to_vm.ToVm",
    "kernel-inline-calls": "inline_calls.InlineCalls",
    "kernel-lower-affine": "lower_affine.LowerAffine",
    "kernel-unpack-booleans": "unpack_booleans.UnpackBooleans",
    "kernel-wrap-elementwise": "wrap_elementwise.WrapElementwise",
    "kernel-expand-scalars": "expand_scalars.ExpandScalars",
    "kernel-guard": "guard.Guard",
    "kernel-report-faults": "report_faults.ReportFaults",
    "kernel-generalize": "generalize.Generalize",
    "kernel-widen-sums": "widen_sums.WidenSums",
    "kernel-perturb-sums": "perturb_sums.PerturbSums",
    "kernel-perturb-roundings": "perturb_roundings.PerturbRoundings",
    "kernel-flush-subnormals": "flush_subnormals.FlushSubnormals",
    "kernel-relax-sums": "relax_sums.RelaxSums",
    "kernel-pair-products": "pair_products.PairProducts",
    "kernel-split-reductions": "split_reductions.SplitReductions",
    "kernel-distribute": "distribute.Distribute",
    "kernel-bufferize": "bufferize.Bufferize",
    "kernel-split-phases": "split_phases.SplitPhases",
    "kernel-vectorize": "vectorize.Vectorize",
    "kernel-lower-transfers": "lower_transfers.LowerTransfers",
    "kernel-expand-math": "expand_math.ExpandMath",
    "kernel-flatten-subspans": "flatten_subspans.FlattenSubspans",
    "kernel-split-complex": "split_complex.SplitComplex",
    "kernel-emulate-floats": "emulate_floats.EmulateFloats",
    "kernel-unroll-vectors": "unroll_vectors.UnrollVectors",
    "kernel-expand-for-spirv": "expand_for_spirv.ExpandForSpirv",
    "convert-to-spirv": "to_spirv.ToSpirv",
    "materialize-executable-conditions": "materialize_conditions.MaterializeConditions",
    "vmvx-use-scratch": "use_scratch.UseScratch",
}


def _load(path: str) -> type[ModulePass]:
    module, name = path.split(".")
    return getattr(import_module(f"{__name__}.{module}"), name)


PASSES: dict[str, Callable[[], type[ModulePass]]] = {
    name: partial(_load, path) for name, path in _CLASSES.items()
}
"""Our passes by name, each imported on first use."""
