"""The passes that both devices start with."""

from dataclasses import asdict

from xdsl.passes import ModulePass

from hal_explore.abi.machine import Machine
from hal_explore.passes.attach_layouts import AttachLayouts
from hal_explore.passes.bufferize import Bufferize
from hal_explore.passes.distribute import Distribute
from hal_explore.passes.emulate_floats import EmulateFloats
from hal_explore.passes.expand_math import ExpandMath
from hal_explore.passes.expand_scalars import ExpandScalars
from hal_explore.passes.flatten_subspans import FlattenSubspans
from hal_explore.passes.generalize import Generalize
from hal_explore.passes.guard import Guard
from hal_explore.passes.inline_calls import InlineCalls
from hal_explore.passes.lower_affine import LowerAffine
from hal_explore.passes.lower_transfers import LowerTransfers
from hal_explore.passes.pair_products import PairProducts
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
) -> list[ModulePass]:
    return [
        AttachLayouts(),
        InlineCalls(),
        LowerAffine(),
        UnpackBooleans(),
        WrapElementwise(),
        ExpandScalars(),
        Guard(),
        *[ReportFaults(is_first=True)] * checked,
        Generalize(),
        WidenSums(),
        RelaxSums(),
        *[PairProducts()] * (not machine.is_gpu and not checked),
        SplitReductions(has_phases),
        Distribute(**asdict(machine), overlapping=overlapping),
        # In a checked run each store stays an op of its own, so that findings name its line.
        Bufferize(overlapping or checked),
        *[SplitPhases()] * has_phases,
        Vectorize(**asdict(machine)),
        LowerTransfers(),
        *[ReportFaults()] * checked,
        FlattenSubspans(),
        SplitComplex(),
        ExpandMath(),
        EmulateFloats(narrow_floats),
    ]
