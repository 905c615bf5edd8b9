"""Atomic instructions, as `memref.atomic_rmw`."""

from collections.abc import Sequence

from xdsl.dialects.builtin import IntegerAttr, i1, i64

from hal_explore.dialects.builder import Builder, Term
from hal_explore.dialects.shapes import integer_bits, is_vector
from hal_explore.dialects.upstream import atomics
from hal_explore.passes.from_spirv.memory import Memories
from hal_explore.passes.from_spirv.pointers import Pointer
from hal_explore.passes.from_spirv.values import UnsupportedError, plain_type

_KINDS = {
    **{f"Atomic{name}": f"{name.lower()}i" for name in ("And", "Or", "Xor")},
    **{f"Atomic{sign}{end}": (end + sign).lower() for sign in "SU" for end in ("Max", "Min")},
    **dict.fromkeys(("AtomicIAdd", "AtomicISub"), "addi"),
    "AtomicExchange": "assign",
    "EXT.AtomicFAdd": "addf",
}


def update(
    b: Builder, memories: Memories, name: str, pointer: Pointer, operands: Sequence[Term]
) -> Term:
    """Gives the value that was there before."""
    type, kind = plain_type(pointer.pointee), _KINDS.get(name)
    if is_vector(type) or (kind != "assign" and (kind == "addf") == bool(integer_bits(type))):
        raise UnsupportedError(f"on {type}")
    memref, index = memories.place(pointer, type)
    place = [memref, b.value(index)]
    match operands:
        case [new, expected] if name == "AtomicCompareExchange":
            op = atomics.CompareExchangeOp.create(
                operands=[expected.value, new.value, *place], result_types=[type, i1]
            )
        case [value] if kind:
            value = b.op("arith.subi", 0, value) if name == "AtomicISub" else value
            properties = {"kind": IntegerAttr(atomics.KINDS.index(kind), i64)}
            op = atomics.UpdateOp.create(
                operands=[value.value, *place], result_types=[type], properties=properties
            )
        case _:
            raise UnsupportedError("on these operands")
    return b.term(b.insert(op).old)
