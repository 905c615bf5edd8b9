"""Computes with tables: on whole vectors if they are small, and in a `linalg.generic` if not."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap

from hal_explore.dialects.builder import Term
from hal_explore.passes.extents import map_of
from hal_explore.passes.structured import alloc, generic
from hal_explore.passes.vector.tables import Table, Vectors

_MOST_STEPS, _MOST_TERMS = 32, 4096
"""A reduction is written out if each result has few steps, and all together have few terms."""


def elementwise(v: Vectors, compute: Callable[..., Term], *tables: Table) -> Table:
    """`compute` takes a term for each table. They are scalars, or vectors of one shape."""
    return elementwise_all(v, lambda *terms: [compute(*terms)], *tables)[0]


def elementwise_all(
    v: Vectors, compute: Callable[..., Sequence[Term]], *tables: Table
) -> list[Table]:
    """As `elementwise`, with several results."""
    b, shape = v.b, np.broadcast_shapes(*(table.shape for table in tables))
    tables = tuple(np.broadcast_to(table, shape) for table in tables)
    if (size := math.prod(shape)) <= v.most_in_registers:
        results = compute(*(b.term(v.in_registers(table)) for table in tables))
        return [v[result.value].reshape(shape) for result in results]
    # A trial on one element gives the types. Nothing uses it, so it is erased.
    trial = compute(*(b.term(v.in_registers(table.flat[:1], ())) for table in tables))
    outputs = [alloc(b, [size], result.type) for result in trial]
    inputs = [
        v.in_registers(table.flat[:1], ()) if table.min() == table.max() else v.in_memory(table)
        for table in tables
    ]
    maps = [map_of(1, [] if table.min() == table.max() else [0]) for table in tables]
    maps += [AffineMap.identity(1)] * len(outputs)
    generic(b, inputs, outputs, maps, lambda elements: compute(*elements[: len(inputs)]))
    return [v.add(output, shape) for output in outputs]


def fold(v: Vectors, step: Callable[..., Term], start: Table, *tables: Table) -> Table:
    """Reduce the axes that the tables have after those of `start`, in row-major order.

    `step` takes the total so far and a term for each table, and gives the next total.
    """
    shape = tables[0].shape
    terms = math.prod(shape)
    steps = terms // start.size
    if start.size > v.most_in_registers or steps > _MOST_STEPS or terms > _MOST_TERMS:
        return _fold_in_memory(v, step, start, tables)
    total = start
    for at in np.ndindex(shape[start.ndim :]):
        total = elementwise(v, step, total, *(table[(..., *at)] for table in tables))
    return total


def _fold_in_memory(
    v: Vectors, step: Callable[..., Term], start: Table, tables: Sequence[Table]
) -> Table:
    parallel = tuple(extent for extent in start.shape if extent > 1) or (1,)
    shape = (*parallel, *(extent for extent in tables[0].shape[start.ndim :] if extent > 1))
    loops = range(len(shape))
    reductions = loops[len(parallel) :]
    inputs: list[SSAValue] = []
    maps: list[AffineMap] = []
    tables = [table.reshape(shape) for table in tables]
    varying = [[loop for loop in loops if np.diff(table, axis=loop).any()] for table in tables]
    # Some operand must give each loop its extent.
    varying[0] += [loop for loop in reductions if not any(loop in own for own in varying)]
    for table, own in zip(tables, varying, strict=True):
        # With the parallel loops last, the lanes of a vector are adjacent in memory.
        order = sorted(own, key=lambda loop: (loop not in reductions, loop))
        rest = [loop for loop in loops if loop not in order]
        distinct = table.transpose(rest + order)[(*[0] * len(rest), ...)]
        inputs.append(
            v.view(v.in_memory(distinct), distinct.shape) if order else v.in_registers(distinct)
        )
        maps.append(map_of(len(shape), order))
    totals = v.copy_of(start)
    maps.append(map_of(len(shape), loops[: len(parallel)]))
    outputs = [v.view(totals, parallel)]
    generic(v.b, inputs, outputs, maps, lambda terms: [step(terms[-1], *terms[:-1])], reductions)
    return v.add(totals, start.shape)
