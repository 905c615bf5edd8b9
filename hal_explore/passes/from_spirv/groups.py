"""Built-in variables, barriers and subgroup instructions, as ops of the HAL and of `gpu`."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, i1, i32
from xdsl.ir import Attribute, Operation

from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.spirv.instructions import Instruction
from hal_explore.dialects.syntax import index_attr
from hal_explore.dialects.threads import MAX_THREADS
from hal_explore.dialects.upstream import gpu
from hal_explore.passes.from_spirv.values import UnsupportedError


def _of_workgroups(what: str) -> Callable[[Builder, int], Extent]:
    return lambda b, axis: b.op(f"hal.interface.workgroup.{what}", dimension=index_attr(axis))


def _of_threads(name: str) -> Callable[[Builder, int], Extent]:
    return lambda b, axis: b.op(name, dimension=gpu.DimensionAttr(gpu.AXES[axis]))


_workgroup_id = _of_workgroups("id")
_thread_id, _size = _of_threads("gpu.thread_id"), _of_threads("gpu.block_dim")
_TRIPLES: dict[str, Callable[[Builder, int], Extent]] = {
    "WorkgroupId": _workgroup_id,
    "NumWorkgroups": _of_workgroups("count"),
    "WorkgroupSize": _size,
    "LocalInvocationId": _thread_id,
    "GlobalInvocationId": lambda b, axis: (
        _workgroup_id(b, axis) * _size(b, axis) + _thread_id(b, axis)
    ),
}
_SCALARS = {
    "SubgroupId": "gpu.subgroup_id",
    "NumSubgroups": "gpu.num_subgroups",
    "SubgroupSize": "gpu.subgroup_size",
    "SubgroupLocalInvocationId": "gpu.lane_id",
}
_SPACES = {"WorkgroupMemory": "workgroup", "UniformMemory": "global"}
_SHUFFLES = {"Shuffle": "idx", "ShuffleXor": "xor", "ShuffleUp": "up", "ShuffleDown": "down"}
_REDUCTIONS = {
    **dict.fromkeys(("FAdd", "IAdd"), "add"),
    **dict.fromkeys(("FMul", "IMul"), "mul"),
    "FMax": "maxnumf",
    "FMin": "minnumf",
    **{f"{sign}{end}": f"{end}{sign}i".lower() for sign in "SU" for end in ("Max", "Min")},
    **{
        kind + name: name.lower()
        for kind in ("Bitwise", "Logical")
        for name in ("And", "Or", "Xor")
    },
}
PREFIX = "GroupNonUniform"


def built_in(b: Builder, name: str, component: int) -> Extent:
    if name in _TRIPLES and 0 <= component < 3:
        return _TRIPLES[name](b, component)
    if name in _SCALARS and component == 0:
        return b.op(_SCALARS[name])
    if name == "LocalInvocationIndex" and component == 0:
        row = _thread_id(b, 2) * _size(b, 1) + _thread_id(b, 1)
        return row * _size(b, 0) + _thread_id(b, 0)
    raise UnsupportedError(f"of the built-in {name}")


def _enums(op: Operation | None) -> list[str]:
    return [enum.data for enum in op.enums or ()] if isinstance(op, Instruction) else []


def barrier(b: Builder, op: Instruction) -> None:
    """It orders the memory that it names, and that of the `MemoryBarrier`s just before it."""
    scope, _, semantics = _enums(op)
    if scope != "Workgroup":
        raise UnsupportedError(f"with the scope {scope}")
    named, earlier = semantics.split("|"), op.prev_op
    while earlier is not None and earlier.name == "spirv.MemoryBarrier":
        named += _enums(earlier)[-1].split("|")
        earlier = earlier.prev_op
    spaces = ArrayAttr(gpu.AddressSpaceAttr(_SPACES[key]) for key in _SPACES if key in named)
    b.insert(gpu.BarrierOp.create(properties={"address_spaces": spaces}))


def subgroup_op(b: Builder, op: Instruction, operands: Sequence[Term]) -> Term:
    name, (scope, *operation) = op.name.partition(PREFIX)[2], _enums(op)
    if scope != "Subgroup":
        raise UnsupportedError(f"with the scope {scope}")
    if name in _SHUFFLES and len(operands) == 2:
        return _shuffle(b, _SHUFFLES[name], *operands)
    value, *cluster = operands
    properties: dict[str, Attribute] = {"op": gpu.ReductionKindAttr(_REDUCTIONS[name])}
    if operation == ["ClusteredReduce"] and cluster:
        size = b.ranges.exact(cluster[0].value)
        if size is None or size < 1 or size.bit_count() != 1:
            raise UnsupportedError("with a cluster size that is no constant power of two")
        properties["cluster_size"] = IntegerAttr(size, i32)
    elif operation != ["Reduce"]:
        raise UnsupportedError(f"as {''.join(operation)}")
    reduction = gpu.SubgroupReduceOp.create(
        operands=[value.value], result_types=[value.type], properties=properties
    )
    return b.term(b.insert(reduction).result)


def _shuffle(b: Builder, mode: str, value: Term, lane: Term) -> Term:
    """Every lane of the subgroup takes part, however many it has."""
    operands = [value.value, b.convert(lane, i32, unsigned=True).value, b.value(MAX_THREADS, i32)]
    op = gpu.ShuffleOp.create(
        operands=operands,
        result_types=[value.type, i1],
        properties={"mode": gpu.ShuffleModeAttr(mode)},
    )
    return b.term(b.insert(op).shuffled)
