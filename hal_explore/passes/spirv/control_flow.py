"""Converts `scf` loops and branches to SPIR-V's structured control flow.

A GPU cannot be interrupted. So a kernel whose loops may never end gets *fuel*: a count that each
iteration lowers, and that fails the dispatch when it reaches zero.
"""

from collections.abc import Callable, Sequence

from xdsl.dialects import scf
from xdsl.dialects.builtin import (
    i32,
)
from xdsl.ir import Block, Operation, SSAValue

from hal_explore.abi.shader_launch import Word
from hal_explore.dialects.hal.executable import Function
from hal_explore.dialects.spirv.types import pointer_to
from hal_explore.passes.spirv.scalars import Scalars

_OUT_OF_FUEL = "this loop was stopped after {} iterations, since nothing shows that it ever ends"
_LOOPS_CUT = (
    "this driver ends an invocation's loops after 65,535 iterations, and the kernel needs more; "
    "`hal-explore devices --install` fetches a lavapipe without that limit"
)


class ControlFlow:
    def __init__(self, scalars: Scalars, convert_block: Callable[[Block], None]) -> None:
        self.scalars = scalars
        self.b = scalars.b
        self.launch = scalars.launch
        self.ranges = scalars.ranges
        self.convert_block = convert_block
        self.fuel: SSAValue | None = None

    def limit_iterations(self) -> None:
        """Make the loops that are converted after this burn fuel."""
        b, launch = self.b, self.launch
        # Once one invocation has failed, those that have yet to start need not burn theirs.
        b.branch(b.op("INotEqual", launch.word(Word.STOP, is_volatile=True), 0), b.leave)
        self.fuel = b.local(pointer_to(i32, "Function"))
        b.store(self.fuel, launch.word(Word.FUEL))

    def convert_if(self, op: scf.IfOp) -> None:
        b, scalars = self.b, self.scalars
        sides = [
            lambda region=region: self._yield(region.block, op.results)
            for region in op.regions
            if region.blocks
        ]
        results = b.branch(scalars.get(op.cond), *sides, types=[*map(scalars.type_of, op.results)])
        scalars.values |= zip(op.results, results, strict=True)

    def notice_cut_loops(self, function: Function) -> None:
        """Fail if the driver has cut loops short: it would then end this one after one iteration."""
        b = self.b
        two = self.launch.word(Word.TWO)
        (count,) = b.loop(
            [b.value(0)],
            lambda x: (b.op("ULessThan", x[0], two), x),
            lambda x: [b.op("IAdd", x[0], 1)],
        )
        self.launch.fail_if(b.op("INotEqual", count, two), function, _LOOPS_CUT)

    def _yield(self, block: Block, into: Sequence[SSAValue], skipped: int = 0) -> list[SSAValue]:
        self.convert_block(block)
        assert block.last_op is not None
        return self._passed(block.last_op.operands[skipped:], into)

    def _passed(self, values: Sequence[SSAValue], into: Sequence[SSAValue]) -> list[SSAValue]:
        scalars = self.scalars
        return [
            scalars.get(value, scalars.type_of(target))
            for value, target in zip(values, into, strict=True)
        ]

    def _burn_fuel(self, op: Operation) -> None:
        if self.fuel:
            b = self.b
            left = self.b.load(self.fuel)
            self.launch.fail_if(
                b.op("IEqual", left, 0), op, _OUT_OF_FUEL, [self.launch.word(Word.FUEL)]
            )
            b.store(self.fuel, b.op("ISub", left, 1))

    def convert_for(self, op: scf.ForOp) -> None:
        b = self.b
        scalars = self.scalars
        body = op.body.block
        type = scalars.width(op.lb, op.ub, op.step)
        start, stop, step = (scalars.get(bound, type) for bound in (op.lb, op.ub, op.step))
        may_wrap = (self.ranges[op.ub] + self.ranges[op.step]).high >= 1 << type.bitwidth - 1

        def advance(state: Sequence[SSAValue]) -> list[SSAValue]:
            scalars.values |= zip(body.args, state, strict=True)
            self._burn_fuel(op)
            carried = self._yield(body, op.results)
            following = b.op("IAdd", state[0], step)
            if may_wrap:
                following = b.op(
                    "Select",
                    b.op("UGreaterThan", b.op("ISub", stop, state[0]), step),
                    following,
                    stop,
                )
            return [following, *carried]

        first = [start, *self._passed(op.iter_args, op.results)]
        _, *results = b.loop(
            first, lambda state: (b.op("SLessThan", state[0], stop), state), advance
        )
        scalars.values |= zip(op.results, results, strict=True)

    def convert_while(self, op: scf.WhileOp) -> None:
        scalars = self.scalars
        before = op.before_region.block
        after = op.after_region.block

        def test(state: Sequence[SSAValue]) -> tuple[SSAValue, Sequence[SSAValue]]:
            scalars.values |= zip(before.args, state, strict=True)
            passed = self._yield(before, op.results, skipped=1)
            assert before.last_op is not None
            return scalars.get(before.last_op.operands[0]), passed

        def advance(state: Sequence[SSAValue]) -> list[SSAValue]:
            scalars.values |= zip(after.args, state, strict=True)
            self._burn_fuel(op)
            return self._yield(after, before.args)

        scalars.values |= zip(
            op.results,
            self.b.loop(self._passed(op.operands, before.args), test, advance),
            strict=True,
        )
