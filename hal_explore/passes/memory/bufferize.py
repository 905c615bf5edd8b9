import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from xdsl.dialects import arith
from xdsl.dialects import memref as stock_memref
from xdsl.dialects import tensor as stock_tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    MemRefType,
    StridedLayoutAttr,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
)
from xdsl.ir import Attribute, Operation, OpResult, SSAValue
from xdsl.rewriter import Rewriter

from hal_explore.abi.encoding import ViewType
from hal_explore.abi.packing import unpack
from hal_explore.dialects import dispatch, kernel
from hal_explore.dialects.builder import Builder
from hal_explore.dialects.dense import dense_attr, is_dense
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.hal.interface import SubspanOp
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.resources import RESOURCE, resource_bytes
from hal_explore.dialects.shapes import element_of, is_tensor, shape_of, stored_type
from hal_explore.dialects.slices import Mixed, dynamic_of, segmented, static_of
from hal_explore.dialects.upstream import linalg, memref, tensor, vector
from hal_explore.passes.base import KernelPass
from hal_explore.passes.editing import ancestor_in, erase, ops_in, replace
from hal_explore.passes.extents import extents_of, kept_axes, load, slice_of
from hal_explore.passes.schedule.tiling import keeps_outputs_in_registers
from hal_explore.passes.structured import alloc, copy, fill, generic


@dataclass(frozen=True)
class Bufferize(KernelPass):
    """No tensors remain. A result goes straight to its subspan where no read can tell.

    Memory that is read before it is written reads as zero.
    """

    name = "kernel-bufferize"

    overlapping: bool = False
    """Whether a subspan that is written may share bytes with another."""

    def rewrite(self, function: Function, b: Builder) -> None:
        _Bufferizer(function, b, self.overlapping).run()


class _Bufferizer:
    def __init__(self, function: Function, b: Builder, overlapping: bool) -> None:
        self.function, self.b, self.overlapping = function, b, overlapping
        self.ops = ops_in(function)
        self.stores = [op for op in self.ops if isinstance(op, dispatch.StoreOp)]
        self.writers = [*filter(_writes_memory, self.ops)] if overlapping else []
        self.is_bufferized = kernel.SCHEDULED in function.attributes and not self.stores
        """A stage that is run again has filled what it needs to, and its phases share allocations."""
        self.buffers: dict[SSAValue, SSAValue] = {}
        self.direct: dict[SSAValue, dispatch.StoreOp] = {}
        """Results that are computed in the place where a store would put them."""
        self.snapshots = {
            op for op in self.ops if isinstance(op, dispatch.LoadOp) and self._may_change(op)
        }
        for store in self.stores:
            self.direct |= dict.fromkeys(self._chain_into(store), store)

    def run(self) -> None:
        done = [op for op in self.ops if self._convert(self.b.before(op), op)]
        for op in reversed(done):
            erase(op)

    def _convert(self, b: Builder, op: Operation) -> bool:
        """Add the op's equivalent on memrefs, and say whether the op itself can go."""
        match op:
            case SubspanOp() if isinstance(op.result.type, dispatch.DispatchTensorType):
                whole = op.result.type.tensor
                twin = b.insert(op.clone())
                self.buffers[op.result] = Rewriter.replace_value_with_new_type(
                    twin.result, MemRefType(whole.element_type, whole.get_shape())
                )
            case dispatch.LoadOp() | stock_tensor.ExtractSliceOp():
                view = self.buffers[op.results[0]] = self._view(op)
                if op in self.snapshots:
                    self.buffers[op.results[0]] = self._alloc(op.results[0])
                    copy(b, view, self.buffers[op.results[0]])
            case dispatch.StoreOp():
                if self.direct.get(op.value) is not op:
                    copy(b, self.buffers[op.value], self._view(op))
            case tensor.EmptyOp():
                if inputs := [
                    use for use in op.result.uses if not _is_output(use.operation, use.index)
                ]:
                    self.buffers[op.result] = self._alloc(op.result)
                    if any(_needs_values(use.operation, use.index) for use in inputs):
                        fill(b, self.buffers[op.result], 0)
            case arith.ConstantOp() if is_tensor(op.result.type):
                self.buffers[op.result] = self._global(op)
            case stock_tensor.ExtractOp():
                replace(op, [load(b, self.buffers[op.tensor], b.extents(op.indices))])
                return False
            case linalg.GenericOp() if (
                any(each in self.buffers for each in op.inputs) or op.results
            ):
                self._generic(op)
            case memref.AllocOp() if not self.is_bufferized:
                assert op.next_op is not None
                b.before(op.next_op).location = op.location
                fill(b, op.memref, 0)
                return False
            case _:
                if any(is_tensor(each.type) for each in (*op.operands, *op.results)):
                    raise cannot_run(op, "on tensors")
                return False
        return True

    def _alloc(self, like: SSAValue) -> SSAValue:
        return alloc(self.b, extents_of(self.b, like), element_of(like.type))

    def _view(self, op: Operation) -> SSAValue:
        slice, whole, _ = slice_of(op)
        source, kept = self.buffers[whole], kept_axes(op)
        shape = static_of(slice.sizes)
        is_whole = not any(slice.offsets) and set(slice.strides) <= {1} and len(kept) == len(shape)
        if is_whole and self.b.extents(slice.sizes) == extents_of(self.b, source):
            return source
        type = _strided(source.type, [shape[axis] for axis in kept], kept, slice.strides)
        operands = [source, *slice.operands]
        return self.b.insert(
            segmented(
                stock_memref.SubviewOp,
                operands=operands,
                properties=slice.properties,
                result_types=[type],
            )
        ).result

    def _global(self, op: arith.ConstantOp) -> SSAValue:
        module = self.function.parent
        assert module is not None
        taken = {each.properties.get("sym_name") for each in module.ops}
        name = next(
            each for each in (StringAttr(f"constant_{n}") for n in count()) if each not in taken
        )
        type = MemRefType(element_of(op.result.type), shape_of(op.result.type))
        properties: dict[str, Attribute] = {
            "sym_name": name,
            "sym_visibility": StringAttr("private"),
            "type": type,
        }
        table = memref.GlobalOp.create(
            properties=properties | {"constant": UnitAttr(), "initial_value": _literal(op)}
        )
        table.location = op.location
        module.insert_op_before(table, self.function)
        use = stock_memref.GetGlobalOp.create(
            result_types=[type], properties={"name": SymbolRefAttr(name)}
        )
        return self.b.insert(use).memref

    def _generic(self, op: linalg.GenericOp) -> None:
        if op.results and len(op.results) != len(op.outputs):
            raise cannot_run(op, "on both tensors and memrefs")
        outputs = [self._destination(op, result) for result in op.results] or op.outputs
        inputs = [self.buffers.get(each, each) for each in op.inputs]
        generic(self.b, inputs, outputs, op.maps, op.detach_region(0), op.reductions)
        self.buffers |= zip(op.results, outputs, strict=False)

    def _destination(self, op: linalg.GenericOp, result: OpResult) -> SSAValue:
        start, store = op.outputs[result.index], self.direct.get(result)
        if _is_handed_on(start, op):
            return self.buffers[start]
        target = self._view(store) if store else self._alloc(result)
        argument = op.body.block.args[len(op.inputs) + result.index]
        is_read = argument.first_use or op.reductions or not keeps_outputs_in_registers(op)
        is_there = store and _loads_from(start, store)
        if is_read and isinstance(start.owner, tensor.EmptyOp):
            fill(self.b, target, 0)
        elif is_read and not is_there:
            copy(self.b, self.buffers[start], target)
        return target

    def _may_change(self, op: dispatch.LoadOp) -> bool:
        """Whether a store may come between a load and a use of what it loaded."""
        users = {ancestor_in(op.parent, use.operation) for use in op.result.uses}
        own = (each for each in self.stores if each.subspan is op.subspan)
        writers = self.writers if self.overlapping else own
        stores = {ancestor_in(op.parent, each) for each in writers}
        later = op.next_op if stores else None
        while users and later is not None:
            if later in stores:
                return True
            users.discard(later)
            later = later.next_op
        return False

    def _chain_into(self, store: dispatch.StoreOp) -> list[SSAValue]:
        """The results that can be built where the store puts them, last first."""
        chain = list(_handed_on_to(store.value))
        first = chain[-1].owner
        if (
            self.overlapping
            or not isinstance(first, linalg.GenericOp)
            or first.parent is not store.parent
        ):
            return []
        if chain[-1] in self.direct or store.value in self.direct:
            return []
        places = (store.subspan, *(each for field in store.slice for each in dynamic_of(field)))
        if any(
            (isinstance(p.owner, Operation) and first.is_before_in_block(p.owner))
            or p.owner is first
            for p in places
        ):
            return []
        others = (use.operation for use in store.subspan.uses if use.operation is not store)
        return (
            chain if all(_reads_in_step(each, store, first, chain[-1]) for each in others) else []
        )


def _literal(op: arith.ConstantOp) -> Attribute:
    if is_dense(op.value):
        return op.value
    type = op.result.type
    if not (match := RESOURCE.fullmatch(str(op.value))) or not (element := stored_type(type)):
        raise cannot_run(op, "with this kind of value")
    return dense_attr(
        type, unpack(resource_bytes(op, match[1], type), ViewType(shape_of(type), element))
    )


def _writes_memory(op: Operation) -> bool:
    if isinstance(op, linalg.GenericOp | vector.TransferWriteOp):
        return not op.results
    return isinstance(op, dispatch.StoreOp | memref.StoreOp | kernel.StoreOp)


def _is_output(op: Operation, number: int) -> bool:
    return isinstance(op, linalg.GenericOp) and number >= len(op.inputs)


def _needs_values(op: Operation, number: int) -> bool:
    return not isinstance(op, linalg.GenericOp) or op.uses_values_of(number)


def _is_handed_on(start: SSAValue, op: Operation) -> bool:
    """Whether an op may overwrite the result that it starts from."""
    return (
        isinstance(start.owner, linalg.GenericOp)
        and start.owner.parent is op.parent
        and start.has_one_use()
    )


def _handed_on_to(value: SSAValue) -> Iterator[SSAValue]:
    yield value
    while isinstance(value, OpResult) and isinstance(op := value.op, linalg.GenericOp):
        if not _is_handed_on(value := op.outputs[value.index], op):
            return
        yield value


def _reads_in_step(
    op: Operation, store: dispatch.StoreOp, writer: linalg.GenericOp, result: SSAValue
) -> bool:
    """Whether `op` loads the stored slice only for `writer`, which reads each element, then writes it."""
    if (
        not isinstance(op, dispatch.LoadOp)
        or op.slice != store.slice
        or op.parent is not store.parent
    ):
        return False
    assert isinstance(result, OpResult)
    own = len(writer.inputs) + result.index
    start = writer.outputs[result.index]
    is_pointwise = not writer.reductions and keeps_outputs_in_registers(writer)
    # Any other start would be copied in before the op reads its inputs.
    is_pointwise &= not writer.body.block.args[own].first_use or _loads_from(start, store)
    return op.result.type == store.value.type and all(
        use.operation is writer
        and (
            use.index == own
            or (
                is_pointwise
                and use.index < len(writer.inputs)
                and writer.maps[use.index] == writer.maps[own]
            )
        )
        for use in op.result.uses
    )


def _loads_from(value: SSAValue, store: dispatch.StoreOp) -> bool:
    return isinstance(value.owner, dispatch.LoadOp) and value.owner.subspan is store.subspan


def _strided(
    source: Attribute, shape: list[int], kept: list[int], steps: Sequence[Mixed]
) -> MemRefType[Attribute]:
    """The type of a subview, with the strides that are known."""
    whole = shape_of(source)
    strides: list[int | None] = []
    for axis in kept:
        step, inner = steps[axis], whole[axis + 1 :]
        is_known = isinstance(step, int) and DYNAMIC_INDEX not in inner
        strides.append(step * math.prod(inner) if is_known else None)  # pyright: ignore
    return MemRefType(element_of(source), shape, StridedLayoutAttr(strides, None))
