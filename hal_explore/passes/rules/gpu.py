"""Rules for the `gpu` dialect. Each op is replaced by the steps of `threads/workgroup.py`."""

from collections.abc import Callable
from typing import TypedDict

from xdsl.dialects.builtin import AnyFloat, f32, i1

from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.origin import error_at
from hal_explore.dialects.semantics import COMBINERS
from hal_explore.dialects.shapes import element_of, integer_bits
from hal_explore.dialects.syntax import INDEX, int_of
from hal_explore.dialects.upstream import gpu
from hal_explore.passes.bounds import GUARDS
from hal_explore.passes.editing import erase, replace
from hal_explore.passes.threads.workgroup import Workgroup

_INDICES: dict[type[gpu.IndexOp], Callable[[Workgroup, gpu.IndexOp], Extent]] = {
    gpu.ThreadIdOp: lambda group, op: group.coordinate(op.axis),
    gpu.BlockDimOp: lambda group, op: group.size[op.axis],
    gpu.LaneIdOp: lambda group, _: group.lane_id(),
    gpu.SubgroupIdOp: lambda group, _: group.thread_id() // group.subgroup_size,
    gpu.SubgroupSizeOp: lambda group, _: group.subgroup_size,
    gpu.NumSubgroupsOp: lambda group, _: -(-group.thread_count // group.subgroup_size),
}


@GUARDS.register(gpu.IndexOp)
def _lower_index(b: Builder, op: gpu.IndexOp) -> None:
    replace(op, [b.value(_INDICES[type(op)](Workgroup(b, op), op))])


@GUARDS.register(gpu.BarrierOp)
def _lower_barrier(b: Builder, op: gpu.BarrierOp) -> None:
    if op.scope and op.scope.data != "workgroup":
        raise cannot_run(op, f"with the scope of a {op.scope.data}")
    listed = op.address_spaces
    spaces = gpu.AddressSpaceAttr.WORDS if listed is None else [space.data for space in listed]
    Workgroup(b, op).barrier(workgroup_memory="workgroup" in spaces, bindings="global" in spaces)
    erase(op)


def _read_if_active(group: Workgroup, value: Term, lane: Extent, is_valid: Term) -> Term:
    """Another lane's value. Where that is undefined it is zero, the same in every run."""
    b = group.b
    read = group.exchange(value)
    return b.select(b.term(b.all([is_valid, group.is_active(lane)]), i1), read(lane), 0)


@GUARDS.register(gpu.ShuffleOp)
def _lower_shuffle(b: Builder, op: gpu.ShuffleOp) -> None:
    group = Workgroup(b, op)
    own = b.term(group.lane_id())
    offset, width = (b.convert(operand, INDEX) for operand in (op.offset, op.width))
    match op.mode.data:
        case "xor":
            source = own ^ offset
        case "up":
            source = own - offset
        case "down":
            source = own + offset
        case _:
            source = offset
    limit = b.minimum(width, group.subgroup_size)
    is_valid = b.term(b.all([b.compare("slt", own, limit), b.compare("ult", source, limit)]), i1)
    replace(op, [_read_if_active(group, b.term(op.value), source, is_valid), is_valid])


@GUARDS.register(gpu.RotateOp)
def _lower_rotate(b: Builder, op: gpu.RotateOp) -> None:
    group = Workgroup(b, op)
    own, width = group.lane_id(), min(op.width.value.data, group.subgroup_size)
    is_valid = b.term(b.compare("ult", own, width), i1)
    source = (own + op.offset.value.data) % width
    replace(op, [_read_if_active(group, b.term(op.value), source, is_valid), is_valid])


@GUARDS.register(gpu.SubgroupBroadcastOp)
def _lower_broadcast(b: Builder, op: gpu.SubgroupBroadcastOp) -> None:
    group = Workgroup(b, op)
    lane = group.first_active_lane() if op.lane is None else b.convert(op.lane, INDEX)
    exists = b.term(b.compare("ult", lane, group.subgroup_size), i1)
    replace(op, [_read_if_active(group, b.term(op.value), lane, exists)])


@GUARDS.register(gpu.BallotOp)
def _lower_ballot(b: Builder, op: gpu.BallotOp) -> None:
    group, type = Workgroup(b, op), op.result.type
    if (integer_bits(type) or 0) < group.subgroup_size:
        raise cannot_run(op, f"with fewer bits than the subgroup's {group.subgroup_size} lanes")
    bit = b.convert(op.predicate, type, unsigned=True) << b.convert(group.lane_id(), type)
    replace(op, [group.scan(b.term(bit), Term.__or__).total])


class Cluster(TypedDict):
    size: int
    stride: int


def cluster_of(group: Workgroup, op: gpu.ClusteredOp) -> Cluster:
    size = int_of(op.cluster_size) or group.subgroup_size
    if size * op.stride > group.subgroup_size:
        raise cannot_run(op, f"with a cluster wider than the subgroup of {group.subgroup_size}")
    return Cluster(size=size, stride=op.stride)


@GUARDS.register(gpu.SubgroupReduceOp)
def _lower_reduce(b: Builder, op: gpu.SubgroupReduceOp) -> None:
    group, element = Workgroup(b, op), element_of(op.value.type)
    is_float = isinstance(element, AnyFloat)
    names = (name for name, combiner in COMBINERS.items() if combiner.kind == op.kind.data)
    name = next((name for name in names if name.endswith("f") == is_float), None)
    if name is None:
        raise error_at(op, f"{op.kind.data} does not apply to {element}")
    # A device sums in a tree. To round no worse in a row, narrow floats are summed in f32.
    value = b.convert(op.value, f32 if is_float and element.bitwidth < 32 else element)
    scan = group.scan(value, lambda x, y: b.op(name, x, y), **cluster_of(group, op))
    replace(op, [b.convert(scan.total, element)])
