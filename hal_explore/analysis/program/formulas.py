"""How the host computes a value, in terms of its arguments: `align(4 * arg0.dim1, 64)`."""

import re
from typing import NamedTuple

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from hal_explore.dialects import util
from hal_explore.dialects.hal import buffer_view
from hal_explore.dialects.hal.executable import Function, is_public
from hal_explore.dialects.origin import line_of
from hal_explore.dialects.ranges import PASS_THROUGH, Ranges
from hal_explore.dialects.semantics import INTEGER_CASTS
from hal_explore.dialects.upstream import affine

_DEEPEST, _ATOM = 12, 9
_OPERATORS = {
    "ori": ("|", 1),
    "andi": ("&", 2),
    "shli": ("<<", 3),
    "shrui": (">>", 3),
    "shrsi": (">>", 3),
    "addi": ("+", 4),
    "subi": ("-", 4),
    "muli": ("*", 5),
    **dict.fromkeys(("divui", "divsi", "floordivsi"), ("/", 5)),
    **dict.fromkeys(("remui", "remsi"), ("%", 5)),
}
_LEAF = re.compile(r"arg(\d+)(?:\.dim(\d+))?")


class Formula(NamedTuple):
    text: str
    is_high_word: bool = False
    """Whether a 32-bit word is the upper half of the value in `text`."""

    @property
    def name(self) -> str | None:
        """In words, if it is an argument or a dimension of one."""
        if not (match := _LEAF.fullmatch(self.text)):
            return None
        argument = f"argument {match[1]}"
        return f"dimension {match[2]} of {argument}" if match[2] else argument


def formula_of(word: SSAValue) -> Formula:
    shift = word.owner
    while isinstance(shift, Operation) and shift.name in INTEGER_CASTS:
        shift = shift.operands[0].owner
    if (
        isinstance(shift, Operation)
        and shift.name == "arith.shrui"
        and Ranges().exact(shift.operands[1]) == 32
    ):
        return Formula(_written(shift.operands[0], _ATOM, 0), True)
    return Formula(_written(word, 0, 0))


def _written(value: SSAValue, binding: int, depth: int) -> str:
    """`binding` is the least precedence that needs no parentheses here."""
    if isinstance(value, BlockArgument):
        given = _only_argument_for(value)
        if given is not None and depth < _DEEPEST:
            return _written(given, binding, depth + 1)
        is_entry = isinstance(value.block.parent_op(), Function) and value.block.prev_block is None
        return f"arg{value.index}" if is_entry else "(a value that a loop or branch gives)"
    assert isinstance(value, OpResult)
    op = value.op
    if isinstance(op, arith.ConstantOp) and isinstance(op.value, IntegerAttr | FloatAttr):
        return str(op.value.value.data)
    if op.name in (*INTEGER_CASTS, "arith.bitcast") or isinstance(op, PASS_THROUGH):
        return _written(op.operands[value.index], binding, depth)
    name = op.name.partition(".")[2]
    if depth >= _DEEPEST:
        return f"(line {line_of(op)})"
    if isinstance(op, buffer_view.DimOp):
        return f"{_written(op.operands[0], _ATOM, depth)}.dim{op.index.value.data}"
    if op.name.startswith("arith.") and name in _OPERATORS:
        sign, own = _OPERATORS[name]
        left, right = (
            _written(operand, own + side, depth + 1) for side, operand in enumerate(op.operands)
        )
        return f"{left} {sign} {right}" if own >= binding else f"({left} {sign} {right})"
    if isinstance(op, affine.MapOp):
        parts = (_written(operand, _ATOM, depth + 1) for operand in op.operands)
        map = op.map.data
        names = [f"d{i}" for i in range(map.num_dims)] + [f"s{i}" for i in range(map.num_symbols)]
        known = dict(zip(names, parts, strict=True))
        text = re.sub(
            r"\b[ds]\d+", lambda match: known[match[0]], ", ".join(str(e) for e in map.results)
        )
        return text if name == "apply" else f"{name}({text})"
    if isinstance(op, util.GlobalLoadOp):
        return f"@{op.global_name}"
    if op.name.startswith("arith.") or isinstance(
        op, util.AlignOp | util.RangeMinOp | util.RangeMaxOp
    ):
        return f"{name}({', '.join(_written(operand, 0, depth + 1) for operand in op.operands)})"
    return f"({op.name} on line {line_of(op)})"


def _only_argument_for(parameter: BlockArgument) -> SSAValue | None:
    """The value passed for a private function's parameter, if the function has only one caller."""
    function = parameter.block.parent_op()
    if not isinstance(function, Function) or is_public(function) or parameter.block.prev_block:
        return None
    table, name = function.parent, function.sym_name.data
    calls = [
        op
        for other in (table.ops if table else ())
        if isinstance(other, Function)
        for op in other.walk()
        if isinstance(op, func.CallOp | util.CallOp) and op.callee.root_reference.data == name
    ]
    return calls[0].operands[parameter.index] if len(calls) == 1 else None
