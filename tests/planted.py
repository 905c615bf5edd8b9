"""Real logs of IREE's, and the same logs with a fault planted from some stage on."""

import re
import subprocess
from functools import cache
from typing import NamedTuple

import numpy as np
from real_iree import executable

import hal_explore as hx

SCALED_SUMS = """
func.func @main(%a: tensor<6x251xf32>) -> tensor<6xf32> {
  %zero = arith.constant 0.0 : f32
  %scale = arith.constant 3.25 : f32
  %part = tensor.extract_slice %a[0, 23] [6, 211] [1, 1] : tensor<6x251xf32> to tensor<6x211xf32>
  %empty = tensor.empty() : tensor<6xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<6xf32>) -> tensor<6xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i)>],
                       iterator_types = ["parallel", "reduction"]}
      ins(%part : tensor<6x211xf32>) outs(%start : tensor<6xf32>) {
  ^bb0(%x: f32, %sum: f32):
    %term = arith.mulf %x, %scale : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> tensor<6xf32>
  return %r : tensor<6xf32>
}"""
TERMS = np.random.default_rng(0).integers(1, 9, (6, 251)).astype(np.float32)
SUMS = 3.25 * TERMS[:, 23:234].sum(axis=1)


class Fault(NamedTuple):
    pattern: str
    replacement: str


CONSTANT = Fault(r"3\.250000e\+00", "3.500000e+00")
OFFSET = Fault(r"(?<=[ \[<])23(?=[ ,\])>])", "21")
BOUND = Fault(r"(?<=[cC]onstant )(211|210|208)(?= : i)", "104")
BARRIER = Fault(r"\n *(gpu\.barrier|spirv\.ControlBarrier|amdgpu\.lds_barrier)[^\n]*", "")


@cache
def log_text(program, *flags):
    printing = (
        "--mlir-print-ir-after-all",
        "--mlir-print-ir-after-change",
        "--mlir-disable-threading",
    )
    command = [
        executable("iree-compile"),
        "-",
        *flags,
        *printing,
        "--compile-to=executable-targets",
    ]
    return subprocess.run(
        command, input=program, capture_output=True, text=True, check=False
    ).stderr


def trace_of(text, folder):
    (folder / "passes.log").write_text(text)
    return hx.read_log(folder / "passes.log")


def kernel_stages(trace):
    """The numbers of those that change its one kernel, down to the last before the LLVM dialect."""
    (kernel,) = trace._source.kernels
    return kernel.changes


def places_for(fault, trace):
    """The stages from which on each has something for the fault to change."""
    places = []
    for number in reversed(kernel_stages(trace)[1:]):
        if not re.search(fault.pattern, trace[number].text):
            break
        places.insert(0, number)
    return places


def planted(text, fault, first):
    """The log with the fault in stage `first` and all that follow."""
    preamble, *dumps = re.split(r"(?=// -----// IR Dump )", text)
    changed = (re.sub(fault.pattern, fault.replacement, dump) for dump in dumps[first:])
    return "".join((preamble, *dumps[:first], *changed))
