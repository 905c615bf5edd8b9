"""Measures the roof of a roofline, by running two kernels of ours on the device."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from hal_explore.analysis.program.timing import Roof
from hal_explore.backends.base import Backend
from hal_explore.execution.loaded_module import LoadedModule
from hal_explore.execution.timing import time_call
from hal_explore.progress import working
from hal_explore.reader.text import read_text
from hal_explore.runtime.views import as_view

_PRODUCT = """func.func @main(%a: {type}, %b: {type}) -> {type} {{
  %0 = linalg.matmul ins(%a, %b : {type}, {type}) outs(%a : {type}) -> {type}
  return %0 : {type}
}}"""
_NEGATION = """func.func @main(%a: {type}) -> {type} {{
  %0 = arith.negf %a : {type}
  return %0 : {type}
}}"""
_EXTENTS = 256, 1024, 4096
_SECONDS_FOR_A_PRODUCT = 0.1
_STREAMED_SHAPE = 4096, 4096
"""64 MiB in and as much out, which is more than most caches hold."""
_CACHED_SHAPE = 256, 256


@cache
def measured_roof(backend: Backend) -> Roof:
    with working("Measuring the device"):
        rates: list[float] = []
        for extent in _EXTENTS:
            flops = 2 * extent**3
            if rates and flops / max(rates) > _SECONDS_FOR_A_PRODUCT:
                break
            rates.append(flops / _seconds(_PRODUCT, (extent, extent), 2, backend))
        bandwidths = (
            2 * 4 * math.prod(shape) / _seconds(_NEGATION, shape, 1, backend)
            for shape in (_STREAMED_SHAPE, _CACHED_SHAPE)
        )
        return Roof(backend.name, max(rates), *bandwidths)


def _seconds(program: str, shape: Sequence[int], arguments: int, backend: Backend) -> float:
    """The best time of the program's kernel, without any copy that comes before it."""
    type = f"tensor<{'x'.join(map(str, shape))}xf32>"
    module = LoadedModule(read_text(program.format(type=type), "<roof>"))
    given = [as_view(np.ones(shape, np.float32))] * arguments
    timed = time_call(module.caller(module.functions["main"]), given, backend)
    if stop := timed.recorded.facts.stop:
        raise stop.error
    return min(timed.times[-1])
