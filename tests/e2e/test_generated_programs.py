"""Whole programs from a generator agree with NumPy, and leave their arguments alone.

`PROGRAMS=0:1000` runs that range of them in place of the first few.
"""

import os
from functools import partial

import numpy as np
import pytest
import real_iree
from iree.compiler.tools import CompilerToolError
from program_generator import Program

import hal_explore as hx

NUMBERS = range(*map(int, os.environ.get("PROGRAMS", "0:24").split(":")))


def compiled(number):
    """The program of this number or, where IREE refuses or miscompiles that, its next draft."""
    for draft in range(20):
        program = Program([number, draft])
        try:
            main = hx.parse(real_iree.sources(program.text))["main"]
            if not has_wrong_sources(program, main):
                return program, main
        except CompilerToolError:
            continue
    raise AssertionError("IREE compiles none of the drafts")


def has_wrong_sources(program, main):
    """Whether we give a wrong result that real IREE gives too.

    IREE may update a value in place that a later op still reads, or that a folded op returns.
    """

    def results_of(run):
        inputs = [value.array.copy() for value in program.inputs]
        outputs = [np.zeros_like(program.results[0].array, order="C")] if program.has_output else []
        results = run(*inputs, *outputs)
        return results if isinstance(results, tuple | list) else [results]

    ours = results_of(main)
    if all(map(np.array_equal, ours, (value.array for value in program.results))):
        return False
    theirs = results_of(partial(real_iree.run, program.text, "main"))
    return all(map(np.array_equal, ours, theirs))


def in_some_form(array, rng, device):
    match rng.integers(5):
        case 0:
            return array.T.copy().T
        case 1:
            fixed = array.copy()
            fixed.flags.writeable = False
            return fixed
        case 2:
            return device.upload(array)
        case 3:
            return hx.BufferView(array.copy())
        case _:
            return array.copy()


def overwrite(given):
    if isinstance(given, hx.BufferView):
        given.buffer.write(np.full(given.buffer.byte_length, 1, np.uint8))
    elif given.flags.writeable:
        given[...] = 1


@pytest.mark.parametrize("number", NUMBERS)
def test_a_generated_program(number):
    (program, main), rng = compiled(number), np.random.default_rng(number)
    for device in map(hx.device, ("cpu", "vulkan")):
        forms = {id(x.array): in_some_form(x.array, rng, device) for x in program.inputs}
        inputs = [forms[id(value.array)] for value in program.inputs]
        first = program.results[0].array
        outputs = [np.zeros(first.shape[::-1], first.dtype).T] if program.has_output else []
        calls = [main(*inputs, *outputs, device=device) for _ in range(2)]
        for given, value in zip(inputs, program.inputs, strict=True):
            assert np.array_equal(given, value.array), program.text
        for given in inputs:
            overwrite(given)
        for returned in calls:
            results = returned if isinstance(returned, tuple) else [returned]
            for result, value in zip(results, program.results, strict=True):
                assert np.array_equal(result, value.array), f"{device.name}\n{program.text}"
        assert all(np.array_equal(output, first) for output in outputs)
    assert main.record(*inputs, *outputs).findings == [], program.text
