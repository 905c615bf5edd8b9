"""The table of rules that rewrite ops as `linalg.generic`, and helpers for writing them."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from xdsl.ir import Operation, SSAValue

from hal_explore.dialects.builder import Builder, Condition, Extent, Term
from hal_explore.dialects.upstream import tensor
from hal_explore.passes.extents import load
from hal_explore.passes.op_table import OpTable
from hal_explore.passes.structured import empty_like, tabulate

_Op = TypeVar("_Op", bound=Operation)
ElementRule = Callable[[Builder, _Op, list[Term]], Term]

GENERALIZATIONS = OpTable[Builder, Sequence[SSAValue] | None]()
"""A rule gives the values that replace its op's results, or None to keep the op."""


def by_element(*classes: type[_Op]) -> Callable[[ElementRule[_Op]], ElementRule[_Op]]:
    """Generalize these ops with a function that builds the result's element at given indices."""

    def add(element: ElementRule[_Op]) -> ElementRule[_Op]:
        def generalize(b: Builder, op: _Op) -> Sequence[SSAValue]:
            return tabulate(b, empty_like(b, op.results[0]), lambda at: element(b, op, at)).results

        GENERALIZATIONS.register(*classes)(generalize)
        return element

    return add


def load_or(
    b: Builder,
    inside: Condition,
    source: SSAValue,
    at: Sequence[Extent],
    otherwise: Callable[[], Term],
) -> Term:
    """The element of `source` at `at` if `inside` holds, and otherwise what `otherwise` builds."""
    return b.branch(inside, lambda: [load(b, source, at)], lambda: [otherwise()])[0]


def inline_body(b: Builder, op: tensor.PadOp | tensor.GenerateOp, at: list[Term]) -> Term:
    """Move the op's region to the insertion point, with `at` as its arguments, and give its value."""
    *body, ending = op.body.block.ops
    for argument, index in zip(op.body.block.args, at, strict=True):
        argument.replace_all_uses_with(index.value)
    for inner in body:
        inner.detach()
        b.place(inner)
    return b.term(ending.operands[0])
