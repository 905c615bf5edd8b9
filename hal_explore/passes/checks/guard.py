from dataclasses import dataclass
from typing import cast

from xdsl.dialects.builtin import VectorType, i1
from xdsl.ir import Attribute, Operation

from hal_explore.dialects import dispatch
from hal_explore.dialects.builder import Builder
from hal_explore.dialects.encoding_attributes import layout_of
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.opaque import cannot_run, is_opaque
from hal_explore.dialects.program_ops import is_program_op
from hal_explore.dialects.shapes import element_of, is_memref, is_vector, shape_of, stored_bits
from hal_explore.dialects.upstream.amdgpu import BufferCastOp
from hal_explore.errors import Error
from hal_explore.passes.base import KernelPass
from hal_explore.passes.bounds import GUARDS, is_memory, refuse_memory
from hal_explore.passes.checks import fat_buffers
from hal_explore.passes.editing import ops_in

_STORED_WIDTHS = (1, 2, 4, 8, 16, 32, 64, 128)


@dataclass(frozen=True)
class Guard(KernelPass):
    """Every access, shape and division is proved safe or follows a `kernel.check`.

    Ops that it cannot make safe are refused. A later pass that makes an access checks it too.
    """

    name = "kernel-guard"

    def rewrite(self, function: Function, b: Builder) -> None:
        ops = ops_in(function)
        for op in ops:
            if is_opaque(op) or is_program_op(op) or op.successors:
                raise cannot_run(op)
        casts: dict[Operation, BufferCastOp] = {}
        for op in ops:
            b.before(op)
            if isinstance(op, BufferCastOp):
                casts |= dict.fromkeys(fat_buffers.users_of(op), op)
            if op not in casts or not fat_buffers.bound_access(b, op, casts[op]):
                _guard(b, op)


def _guard(b: Builder, op: Operation) -> None:
    for result in op.results:
        if is_memory(result.type):
            _require_plain_type(op, result.type)
        elif is_vector(result.type) and any(cast(VectorType, result.type).get_scalable_dims()):
            raise cannot_run(op, "on scalable vectors")
    if rule := GUARDS.rule_for(op):
        rule(b, op)
    else:
        refuse_memory(op)


def _require_plain_type(op: Operation, type: Attribute) -> None:
    shaped = type.tensor if isinstance(type, dispatch.DispatchTensorType) else type
    try:
        layout_of(shaped)
    except Error as error:
        raise cannot_run(op, error.message) from None
    if is_vector(element_of(shaped)):
        _require_plain_vectors(op, shaped)
    elif (stored_bits(shaped) or 0) not in _STORED_WIDTHS:
        raise cannot_run(op, f"on elements of {element_of(shaped)}")


def _require_plain_vectors(op: Operation, type: Attribute) -> None:
    """A memref of vectors is only for loading and storing whole elements."""
    vector = element_of(type)
    is_plain = (
        is_memref(op.results[0].type)
        and len(shape_of(vector)) == 1
        and shape_of(vector)[0].bit_count() == 1
        and stored_bits(element_of(vector)) in (8, 16, 32, 64)
        and element_of(vector) != i1
    )
    users = (use.operation for use in op.results[0].uses)
    others = (
        user
        for user in users
        if user.name.startswith(("linalg.", "vector.", "kernel.", "memref.copy"))
    )
    if (refused := next(others, None) if is_plain else op) is not None:
        raise cannot_run(refused, f"on elements of {vector}")
