"""Every pipeline: the passes that each back end runs, in order."""

from dataclasses import asdict, dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from hal_explore.abi.machine import GPU, Machine
from hal_explore.abi.perturbation import UNDISTURBED, Perturbation
from hal_explore.passes.checks.flush_subnormals import FlushSubnormals
from hal_explore.passes.checks.guard import Guard
from hal_explore.passes.checks.perturb_freedoms import PerturbFreedoms
from hal_explore.passes.checks.perturb_roundings import PerturbRoundings
from hal_explore.passes.checks.perturb_sums import PerturbSums
from hal_explore.passes.checks.report_faults import ReportFaults
from hal_explore.passes.control.lift_branches import LiftBranches
from hal_explore.passes.hal.attach_layouts import AttachLayouts
from hal_explore.passes.hal.materialize_conditions import MaterializeConditions
from hal_explore.passes.hal.to_vmvx import ToVmvx
from hal_explore.passes.matrix.lower_matrices import LowerMatrices
from hal_explore.passes.memory.bufferize import Bufferize
from hal_explore.passes.memory.flatten_subspans import FlattenSubspans
from hal_explore.passes.memory.join_rows import JoinRows
from hal_explore.passes.memory.raise_buffers import RaiseBuffers
from hal_explore.passes.memory.tidy_buffers import TidyBuffers
from hal_explore.passes.memory.unpack_booleans import UnpackBooleans
from hal_explore.passes.memory.use_scratch import UseScratch
from hal_explore.passes.microkernels.expand import ExpandMicrokernels
from hal_explore.passes.scalar.emulate_floats import EmulateFloats
from hal_explore.passes.scalar.expand_math import ExpandMath
from hal_explore.passes.scalar.expand_scalars import ExpandScalars
from hal_explore.passes.scalar.inline_calls import InlineCalls
from hal_explore.passes.scalar.lower_affine import LowerAffine
from hal_explore.passes.scalar.split_complex import SplitComplex
from hal_explore.passes.schedule.distribute import Distribute
from hal_explore.passes.schedule.fork_threads import ForkThreads
from hal_explore.passes.schedule.pair_products import PairProducts
from hal_explore.passes.schedule.relax_sums import RelaxSums
from hal_explore.passes.schedule.split_phases import SplitPhases
from hal_explore.passes.schedule.split_reductions import SplitReductions
from hal_explore.passes.schedule.stream_reductions import StreamReductions
from hal_explore.passes.schedule.widen_sums import WidenSums
from hal_explore.passes.spirv.expand_for_spirv import ExpandForSpirv
from hal_explore.passes.spirv.options import ShaderOptions
from hal_explore.passes.spirv.to_spirv import convert_exports
from hal_explore.passes.tensor.drop_encodings import DropEncodings
from hal_explore.passes.tensor.generalize import Generalize
from hal_explore.passes.tensor.wrap_elementwise import WrapElementwise
from hal_explore.passes.vector.lower_vectors import LowerVectors
from hal_explore.passes.vector.unroll_vectors import UnrollVectors
from hal_explore.passes.vector.vectorize import Vectorize


def shared_front(
    machine: Machine,
    narrow_floats: tuple[str, ...],
    *,
    overlapping: bool,
    has_phases: bool = False,
    checked: bool = False,
    perturbation: Perturbation = UNDISTURBED,
) -> list[ModulePass]:
    """The passes that every back end starts with. They leave flat memrefs, loops and vectors."""
    passes: list[ModulePass] = [
        AttachLayouts(),
        ExpandMicrokernels(),
        InlineCalls(),
        LiftBranches(),
        LowerMatrices(),
        TidyBuffers(),
        JoinRows(),
        LowerAffine(),
        UnpackBooleans(),
        DropEncodings(),
        WrapElementwise(),
        ExpandScalars(),
        Guard(),
    ]
    if checked:
        passes.append(ReportFaults(is_first=True))
    passes += [RaiseBuffers(), *_generalizing(perturbation)]
    passes.append(RelaxSums())
    if not (machine.is_gpu or checked):
        passes.append(PairProducts())
    passes += [
        SplitReductions(has_phases),
        Distribute(**asdict(machine), overlapping=overlapping),
        StreamReductions(**asdict(machine)),
        ForkThreads(machine.is_gpu),
        # In a checked run each store stays an op of its own, so that findings name its line.
        Bufferize(overlapping or checked),
    ]
    if has_phases:
        passes.append(SplitPhases())
    passes += [LowerVectors(machine.is_gpu), Vectorize(**asdict(machine))]
    if checked:
        passes.append(ReportFaults())
    passes.append(FlattenSubspans())
    if checked:
        passes.append(ReportFaults())
    passes.append(SplitComplex())
    if perturbation.trial is not None:
        passes.append(PerturbRoundings(perturbation.trial))
    if perturbation.flushed:
        passes.append(FlushSubnormals(perturbation.flushed))
    return [*passes, ExpandMath(), EmulateFloats(narrow_floats)]


def _generalizing(perturbation: Perturbation) -> list[ModulePass]:
    if (trial := perturbation.trial) is None:
        return [Generalize(), WidenSums()]
    if perturbation.as_iree_may:  # It keeps a narrow sum in its own type, where we widen it.
        return [PerturbFreedoms(trial), Generalize(), PerturbSums(trial, narrow=True), WidenSums()]
    return [Generalize(), WidenSums(), PerturbSums(trial)]


def entry_point_passes() -> list[ModulePass]:
    """From the end of `shared_front` to a function that the CPU's threads can call."""
    return [ToVmvx(), UseScratch()]


def cpu_pipeline(
    machine: Machine,
    narrow_floats: tuple[str, ...],
    *,
    overlapping: bool = False,
    perturbation: Perturbation = UNDISTURBED,
) -> list[ModulePass]:
    front = shared_front(machine, narrow_floats, overlapping=overlapping, perturbation=perturbation)
    return [*front, *entry_point_passes()]


def spirv_preparation(options: ShaderOptions) -> list[ModulePass]:
    """The passes that leave only ops which SPIR-V has."""
    # Vulkan lets a device flush subnormal f16 values, so narrow floats always compute in f32.
    front = shared_front(GPU, (), overlapping=options.overlapping, has_phases=True)
    return [*front, UnrollVectors(), ExpandForSpirv("Float64" in options.capabilities)]


@dataclass(frozen=True)
class ToSpirv(ModulePass, ShaderOptions):
    """Each exported function is a `spirv.module`, in which an invocation is one of its workgroups.

    Bindings are descriptors, or device addresses if the target asks for them and `capabilities`
    allows.
    """

    name = "convert-to-spirv"

    prepare: bool = True
    """Whether to run the passes that must come first, as a pipeline of one name."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.prepare:
            for preparing in spirv_preparation(self):
                preparing.apply(ctx, op)
        convert_exports(op, self)


def vulkan_pipeline(options: ShaderOptions) -> list[ModulePass]:
    conversion = ToSpirv(**asdict(options), prepare=False)
    return [*spirv_preparation(options), conversion, MaterializeConditions()]
