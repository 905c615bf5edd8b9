"""The passes that both devices start with."""

from dataclasses import asdict

from xdsl.passes import ModulePass

from hal_explore.abi.machine import Machine
from hal_explore.abi.perturbation import UNDISTURBED, Perturbation
from hal_explore.passes.attach_layouts import AttachLayouts
from hal_explore.passes.bufferize import Bufferize
from hal_explore.passes.distribute import Distribute
from hal_explore.passes.emulate_floats import EmulateFloats
from hal_explore.passes.expand_math import ExpandMath
from hal_explore.passes.expand_scalars import ExpandScalars
from hal_explore.passes.flatten_subspans import FlattenSubspans
from hal_explore.passes.flush_subnormals import FlushSubnormals
from hal_explore.passes.generalize import Generalize
from hal_explore.passes.guard import Guard
from hal_explore.passes.inline_calls import InlineCalls
from hal_explore.passes.lower_affine import LowerAffine
from hal_explore.passes.lower_transfers import LowerTransfers
from hal_explore.passes.pair_products import PairProducts
from hal_explore.passes.perturb_roundings import PerturbRoundings
from hal_explore.passes.perturb_sums import PerturbSums
from hal_explore.passes.relax_sums import RelaxSums
from hal_explore.passes.report_faults import ReportFaults
from hal_explore.passes.split_complex import SplitComplex
from hal_explore.passes.split_phases import SplitPhases
from hal_explore.passes.split_reductions import SplitReductions
from hal_explore.passes.unpack_booleans import UnpackBooleans
from hal_explore.passes.vectorize import Vectorize
from hal_explore.passes.widen_sums import WidenSums
from hal_explore.passes.wrap_elementwise import WrapElementwise


def shared_front(
    machine: Machine,
    narrow_floats: tuple[str, ...],
    overlapping: bool,
    has_phases: bool = False,
    checked: bool = False,
    perturbation: Perturbation = UNDISTURBED,
) -> list[ModulePass]:
    passes: list[ModulePass] = [
        AttachLayouts(),
        InlineCalls(),
        LowerAffine(),
        UnpackBooleans(),
        WrapElementwise(),
        ExpandScalars(),
        Guard(),
    ]
    if checked:
        passes.append(ReportFaults(is_first=True))
    passes += [Generalize(), WidenSums()]
    if perturbation.trial is not None:
        passes.append(PerturbSums(perturbation.trial))
    passes.append(RelaxSums())
    if not (machine.is_gpu or checked):
        passes.append(PairProducts())
    passes += [
        SplitReductions(has_phases),
        Distribute(**asdict(machine), overlapping=overlapping),
        # In a checked run each store stays an op of its own, so that findings name its line.
        Bufferize(overlapping or checked),
    ]
    if has_phases:
        passes.append(SplitPhases())
    passes += [Vectorize(**asdict(machine)), LowerTransfers()]
    if checked:
        passes.append(ReportFaults())
    passes += [FlattenSubspans(), SplitComplex()]
    if perturbation.trial is not None:
        passes.append(PerturbRoundings(perturbation.trial))
    if perturbation.flushed:
        passes.append(FlushSubnormals(perturbation.flushed))
    return [*passes, ExpandMath(), EmulateFloats(narrow_floats)]
