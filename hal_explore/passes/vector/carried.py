"""Vectors that loops and branches carry.

A small one is carried in its `register_shape`. A large one has an allocation outside the op, to which
each yield copies; its place among the operands and results is taken by an unused `i1`.
"""

import math

from xdsl.dialects.builtin import UnrealizedConversionCastOp, i1
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from hal_explore.dialects.shapes import element_of, is_vector, shape_of
from hal_explore.passes.destinations import ControlFlow, handovers_of
from hal_explore.passes.structured import alloc
from hal_explore.passes.vector.tables import (
    Table,
    Vectors,
    distinct_sources,
    register_shape,
    shaped,
)


class Carried:
    def __init__(self, v: Vectors) -> None:
        self.v = v
        self.homes: dict[Operation, dict[int, SSAValue | None]] = {}
        """For an op that passes vectors on: each such operand's number, with its allocation."""

    def enter(self, op: ControlFlow) -> None:
        """Retype the arguments and results."""
        v = self.v
        for senders, values in handovers_of(op):
            if not is_vector(type := values[0].type):
                continue
            shape, element = shape_of(type), element_of(type)
            size = math.prod(shape)
            home = alloc(v.b, [size], element) if size > v.most_in_registers else None
            for sender, number in senders:
                self.homes.setdefault(sender, {})[number] = home
            carried = i1 if home else shaped(element, register_shape(shape))
            for value in values if carried != type else ():
                # Until its users are lowered, they see a value of the old type.
                (stand_in,) = UnrealizedConversionCastOp.create(result_types=[type]).results
                value.replace_all_uses_with(stand_in)
                new = Rewriter.replace_value_with_new_type(value, carried)
                v.tables[stand_in] = v.add(home, shape) if home else v[new].reshape(shape)

    def send(self, op: Operation) -> None:
        """Give an op that passes vectors on its new operands."""
        v, homes = self.v, self.homes[op]
        copies: list[tuple[Table, SSAValue]] = []
        for number, home in homes.items():
            table = v[op.operands[number]]
            op.operands[number] = v.b.constant(0, i1) if home else v.in_registers(table)
            if home is None:
                continue
            # Another copy may overwrite the elements of this one.
            sources = [v.sources[source] for source in distinct_sources(table)]
            if any(source in homes.values() for source in sources):
                table = v.add(v.copy_of(table), table.shape)
            copies.append((table, home))
        for table, home in copies:
            v.copy(table, home)
