"""`run`, `inspect` and `check` on real logs of IREE's."""

import re

import numpy as np
import pytest
from planted import (
    BARRIER,
    BOUND,
    CONSTANT,
    OFFSET,
    SCALED_SUMS,
    SUMS,
    TERMS,
    Fault,
    kernel_stages,
    log_text,
    places_for,
    planted,
    trace_of,
)
from real_iree import CPU

import hal_explore as hx
from hal_explore.diagnosis.bisection import bisect
from hal_explore.diagnosis.differences import Difference

VULKAN = ["--iree-hal-target-device=vulkan"]
GFX942 = ["--iree-hal-target-device=hip", "--iree-rocm-target=gfx942"]
SM_80 = ["--iree-hal-target-device=cuda", "--iree-cuda-target=sm_80"]
TWO_KERNELS = """
func.func @main(%x: tensor<?xf32>, %y: tensor<8x4xf32>) -> (tensor<?xf32>, tensor<4x8xf32>) {
  %0 = stablehlo.multiply %x, %x : tensor<?xf32>
  %1 = stablehlo.transpose %y, dims = [1, 0] : (tensor<8x4xf32>) -> tensor<4x8xf32>
  return %0, %1 : tensor<?xf32>, tensor<4x8xf32>
}"""
TOTAL = """
func.func @main(%x: tensor<1024xi32>) -> tensor<i32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
      : (tensor<1024xi32>, tensor<i32>) -> tensor<i32>
  return %0 : tensor<i32>
}"""
X, Y = np.arange(300, dtype=np.float32), np.arange(32, dtype=np.float32).reshape(8, 4)


@pytest.mark.parametrize(
    ("flags", "fault"),
    [(CPU, BOUND), (VULKAN, OFFSET), (GFX942, CONSTANT), (SM_80, OFFSET)],
    ids=["cpu", "vulkan", "rocm", "cuda"],
)
def test_a_planted_fault_is_traced_to_its_stage(flags, fault, tmp_path):
    text = log_text(SCALED_SUMS, *flags)
    trace = trace_of(text, tmp_path)
    assert np.array_equal(trace[kernel_stages(trace)[-1]].run(TERMS), SUMS)
    assert trace.check(TERMS).first_difference is None
    places = places_for(fault, trace)
    first = places[len(places) // 2]
    check = trace_of(planted(text, fault, first), tmp_path).check(TERMS)
    assert [stage.index for stage in check.suspects] == [first] == [check.first_difference.index]
    assert check.last_right.index == max(n for n in kernel_stages(trace) if n < first)
    assert len(check.checked) < 10
    assert "expected" in check._repr_html_()


def test_a_dropped_barrier_is_a_difference(tmp_path):
    text = log_text(TOTAL, *SM_80)
    first = places_for(BARRIER, trace_of(text, tmp_path))[1]
    check = trace_of(planted(text, BARRIER, first), tmp_path).check("1024xi32=1")
    assert check.first_difference.index == first
    assert {finding.kind for finding in check.findings} & {"race", "uninitialized-read"}


def test_stages_that_cannot_run_give_a_range_and_their_op(tmp_path):
    text = log_text(SCALED_SUMS, *CPU)
    stages = kernel_stages(trace_of(text, tmp_path))
    start, first, stop = stages[8], stages[9], stages[11]
    unknown = Fault(r"\n( *)return\n", r"\n\1test.mystery\n\1return\n")
    known_again = Fault(r"\n *test\.mystery", "")
    text = planted(planted(planted(text, unknown, start), known_again, stop), CONSTANT, first)
    check = trace_of(text, tmp_path).check(TERMS)
    assert [stage.index for stage in check.suspects] == stages[8:12]
    assert f"one of stages {start} to {stop}" in repr(check)
    assert "cannot run 'test.mystery'" in repr(check)


def test_every_finds_a_fault_that_a_later_pass_hides(tmp_path):
    text = log_text(SCALED_SUMS, *CPU)
    stages = kernel_stages(trace_of(text, tmp_path))
    undone = Fault(re.escape(CONSTANT.replacement), "3.250000e+00")
    trace = trace_of(planted(planted(text, CONSTANT, stages[2]), undone, stages[3]), tmp_path)
    assert "Those between were not run" in repr(trace.check(TERMS))
    assert trace.check(TERMS, every=True).first_difference.index == stages[2]


@pytest.fixture(scope="module")
def two_kernels(tmp_path_factory):
    return trace_of(log_text(TWO_KERNELS, *VULKAN), tmp_path_factory.mktemp("log"))


def test_a_stage_gets_its_count_and_size_from_the_log(two_kernels):
    stage = two_kernels["iree-spirv-map-memref-storage-class"]
    assert "hal.executable.export" not in stage.text
    run = stage.inspect(X, constants=[300, 0])
    assert np.array_equal(run.results, X * X)
    assert (
        run.workgroups[0]
        == -(-300 // next(iter(stage.module.exports.values())).workgroup_size[0])
        > 1
    )


def test_a_command_stands_for_the_inputs(two_kernels):
    sources = two_kernels["iree-hal-materialize-interfaces"].module
    for command in sources["main"].record(X, Y).commands:
        check = two_kernels.check(command)
        assert check.first_difference is None
        assert np.array_equal(check.last_right.run(command), command.outputs[0])
        assert "spirv.func" in check.last_right.text
    with pytest.raises(hx.Error, match="give it alone"):
        two_kernels.check(command, X)


def test_names(two_kernels):
    with pytest.raises(hx.Error, match=r"say which kernel.*\n.*main_dispatch_0.*main_dispatch_1"):
        two_kernels.check(Y)
    with pytest.raises(hx.Error, match="no kernel or function 'mian'"):
        two_kernels.check(Y, name="mian")
    assert two_kernels.check(Y, name="main_dispatch_1").first_difference is None
    with pytest.raises(hx.Error, match="does not show @main_dispatch_1"):
        two_kernels[0].run(Y, name="main_dispatch_1")


def test_a_host_function_runs_at_a_stage_that_shows_only_part_of_it(two_kernels):
    stage = two_kernels["iree-dispatch-creation-form-dispatch-regions"]
    assert stage.scope.startswith("util.func")
    squares, transposed = stage.run(X, Y)
    assert np.array_equal(squares, X * X)
    assert np.array_equal(transposed, Y.T)


def test_the_llvm_dialect_is_refused(tmp_path):
    trace = trace_of(log_text(SCALED_SUMS, *CPU), tmp_path)
    with pytest.raises(hx.Error, match=rf"(?s)lowered past.*can run is {kernel_stages(trace)[-1]}"):
        trace["iree-convert-to-llvm"].run(TERMS)


def test_a_function_pasted_from_a_log_is_an_export(tmp_path):
    trace = trace_of(log_text(SCALED_SUMS, *GFX942), tmp_path)
    stages = [trace[number] for number in kernel_stages(trace)]
    resolving = next(s for s in stages if s.name == "iree-codegen-resolve-workgroup-count-hints")
    # With its size in an attribute, its count in a hint, and both in a `dispatch_config`.
    for stage in stages[stages.index(resolving) - 2 :][:3]:
        text = stage.text
        module = hx.parse(text)
        (export,) = module.exports.values()
        assert not module.functions
        assert "hal.executable.source" not in str(module)
        out = np.zeros(6, np.float32)
        export.dispatch({0: TERMS, 1: out})
        assert np.array_equal(out, SUMS)


@pytest.mark.parametrize("seed", range(40))
def test_bisection_agrees_with_trying_each(seed):
    random = np.random.default_rng(seed)
    count = int(random.integers(1, 40))
    first_wrong, runs = random.integers(1, count + 3), random.random(count) < 0.7

    def judge(number):
        if not runs[number]:
            return hx.Error("cannot run")
        return Difference("wrong") if number >= first_wrong else None

    search = bisect(range(count), judge)
    wrong = next((n for n in range(first_wrong, count) if runs[n]), None)
    right = max(n for n in range(min(first_wrong, count)) if runs[n] or n == 0)
    assert (search.last_right, search.first_wrong) == (right, wrong)
    assert list(search.obstacles) == list(range(right + 1, count if wrong is None else wrong))


def test_work_that_no_pass_shares_among_threads_is_blamed_on_none(tmp_path):
    product = """func.func @main(%x: tensor<509x5xf32>, %y: tensor<5x251xf32>) -> tensor<509x251xf32> {
      %0 = stablehlo.dot %x, %y : (tensor<509x5xf32>, tensor<5x251xf32>) -> tensor<509x251xf32>
      return %0 : tensor<509x251xf32>
    }"""
    check = trace_of(log_text(product, *VULKAN), tmp_path).check("509x5xf32=1", "5x251xf32=1")
    assert "LocalInvocationId" not in check.first_difference.text
    assert check.findings[0].kind == "race"
    assert len(check.suspects) > 1
    assert "No pass shares this kernel's work" in repr(check)
