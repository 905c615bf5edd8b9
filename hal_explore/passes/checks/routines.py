"""Builds code that a checked run needs at many places once, as a function that each place calls.

A late stage has hundreds of accesses, and watching each in line would be most of its compile time.
"""

from collections.abc import Callable, Hashable, Sequence

from xdsl.dialects import arith, func
from xdsl.ir import Block, Region, SSAValue

from hal_explore.dialects.builder import Builder, Extent, Term
from hal_explore.dialects.hal.executable import Function
from hal_explore.passes.editing import ops_in, sweep


class Routines:
    """The private functions that are added beside one kernel."""

    def __init__(self, b: Builder, kernel: Function) -> None:
        self._b = b
        self._kernel = kernel
        self._built: dict[Hashable, tuple[func.FuncOp, Sequence[SSAValue]]] = {}

    def call(self, key: Hashable, build: Callable[..., object], *arguments: Extent) -> func.CallOp:
        """Do what `build(*arguments)` would build here. Calls with equal keys must build alike.

        An `int` among the arguments is compiled in. `build` may also use values of the kernel, if
        they are defined before all the calls.
        """
        key = key, *(given.type if isinstance(given, Term) else given for given in arguments)
        if key not in self._built:
            self._built[key] = self._define(build, arguments)
        routine, captured = self._built[key]
        operands = [*(given.value for given in arguments if isinstance(given, Term)), *captured]
        return self._b.insert(func.CallOp(routine.sym_name.data, operands, []))

    def _define(
        self, build: Callable[..., object], arguments: Sequence[Extent]
    ) -> tuple[func.FuncOp, Sequence[SSAValue]]:
        b, block = self._b, Block()
        parameters = [
            b.term(block.insert_arg(given.type, len(block.args)))
            if isinstance(given, Term)
            else given
            for given in arguments
        ]
        with b.inside(block):
            b.before(b.insert(func.ReturnOp()))
            build(*parameters)
        name = f"{self._kernel.sym_name.data}.routine{len(self._built)}"
        routine = func.FuncOp(name, ((), ()), Region(block), visibility="private")
        sweep(routine)
        captured = _capture(routine)
        routine.update_function_type()
        assert self._kernel.parent is not None
        self._kernel.parent.insert_op_before(routine, self._kernel)
        return routine, captured


def _capture(routine: func.FuncOp) -> list[SSAValue]:
    """Give a function its own constants, and an argument for each other value from outside."""
    block, ops = routine.body.block, ops_in(routine)
    own: dict[SSAValue, SSAValue] = {}
    captured: list[SSAValue] = []
    for op in ops:
        for index, operand in enumerate(op.operands):
            if routine.is_ancestor(operand.owner):
                continue
            if operand not in own and isinstance(operand.owner, arith.ConstantOp):
                constant = operand.owner.clone()
                block.insert_op_before(constant, ops[0])
                own[operand] = constant.result
            elif operand not in own:
                own[operand] = block.insert_arg(operand.type, len(block.args))
                captured.append(operand)
            op.operands[index] = own[operand]
    return captured
