"""The table of rules that rewrite ops as `linalg.generic`, and helpers for writing them."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from xdsl.ir import Operation, Region, SSAValue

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


def inline_region(b: Builder, region: Region, arguments: Sequence[Term]) -> list[Term]:
    """Move a region's ops to the insertion point, with these arguments, and give what it yields."""
    *body, ending = region.block.ops
    for argument, value in zip(region.block.args, arguments, strict=True):
        argument.replace_all_uses_with(value.value)
    for inner in body:
        inner.detach()
        b.place(inner)
    return [b.term(value) for value in ending.operands]


def inline_body(b: Builder, op: tensor.PadOp | tensor.GenerateOp, at: list[Term]) -> Term:
    """The value that the op's region gives for the element `at`."""
    return inline_region(b, op.body, at)[0]
