"""Real IREE as a device. Expected values come from NumPy."""

import gc
import os
import signal
import subprocess
import sys
import threading

import ml_dtypes
import numpy as np
import psutil
import pytest
import real_iree
from safetensors.numpy import save_file

import hal_explore as hx
from hal_explore.backends.iree import compiler, process
from hal_explore.backends.iree.runtime import find_device
from hal_explore.cli import main

DOUBLE = """func.func @main(%x: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %0 = arith.addf %x, %x : tensor<?x3xf32>
  return %0 : tensor<?x3xf32>
}"""
COUNTER = """util.global private mutable @count = 0 : i32
func.func @next(%step: i32) -> i32 {
  %old = util.global.load @count : i32
  %new = arith.addi %old, %step : i32
  util.global.store %new, @count : i32
  return %new : i32
}
func.func @spin(%odd: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %two = arith.constant 2 : i32
  %0 = scf.while (%i = %odd) : (i32) -> i32 {
    %more = arith.cmpi ne, %i, %zero : i32
    scf.condition(%more) %i : i32
  } do {
  ^bb0(%i: i32):
    %next = arith.addi %i, %two : i32
    scf.yield %next : i32
  }
  return %0 : i32
}"""
FAR_READ = """func.func @main(%x: tensor<4xf32>, %at: tensor<i64>) -> tensor<f32> {
  %e = tensor.empty() : tensor<f32>
  %0 = linalg.map ins(%at : tensor<i64>) outs(%e : tensor<f32>) (%i: i64, %o: f32) {
    %index = arith.index_cast %i : i64 to index
    %v = tensor.extract %x[%index] : tensor<4xf32>
    linalg.yield %v : f32
  }
  return %0 : tensor<f32>
}"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def workers():
    children = psutil.Process().children()
    return [child for child in children if "iree.worker" in " ".join(child.cmdline())]


@pytest.mark.parametrize("phase", ["flow", "hal", "vm"])
def test_a_module_of_any_phase_runs(phase):
    module = hx.parse(compiler.compile_to(phase, DOUBLE, (), start=None))
    assert np.array_equal(module["main"](X, device="iree"), 2 * X)


def test_the_vulkan_driver_uses_our_device():
    main = hx.parse(DOUBLE)["main"]
    assert np.array_equal(main(X, device=hx.iree.device("vulkan")), 2 * X)
    assert find_device("vulkan").name.startswith(hx.device("vulkan").device_info.name)


def test_a_driver_must_suit_the_target_and_be_here():
    with pytest.raises(hx.Error, match="needs IREE's driver local-task, not vulkan"):
        hx.iree.sources(DOUBLE)["main"](X, device=hx.iree.device("vulkan"))
    with pytest.raises(hx.Error, match="vulkan:99 has no such device"):
        hx.parse(DOUBLE)["main"](X, device=hx.iree.device("vulkan:99"))


def test_an_export_runs_alone_and_in_place(tmp_path):
    (export,) = hx.iree.sources(DOUBLE).exports.values()
    compiler.compile_vmfb(DOUBLE, [f"--iree-hal-dump-executable-sources-to={tmp_path}"], start=None)
    for alone in (export, *hx.load(next(tmp_path.iterdir())).exports.values()):
        assert np.array_equal(alone(X.ravel(), constants=[6, 0], device="iree"), 2 * X.ravel())
    shared = X.copy()
    export.dispatch({0: shared, 1: shared}, [6, 0], device="iree")
    assert np.array_equal(shared, 2 * X)


def test_narrow_types_numbers_and_empty_tensors_go_there_and_back():
    types = "tensor<3xi1>, tensor<2xbf16>, tensor<2xui8>, tensor<2xsi16>, tensor<0xf32>, f32, i64"
    names = [f"%v{number}" for number in range(7)]
    parameters = ", ".join(map(": ".join, zip(names, types.split(", "), strict=True)))
    text = f"func.func @main({parameters}) -> ({types}) {{ return {', '.join(names)} : {types} }}"
    given = [
        np.array([True, False, True]),
        np.array([1.5, -2], ml_dtypes.bfloat16),
        np.array([255, 1], np.uint8),
        np.array([-3, 4], np.int16),
        np.zeros(0, np.float32),
        0.25,
        -(2**40),
    ]
    for result, wanted in zip(hx.parse(text)["main"](*given, device="iree"), given, strict=True):
        assert np.array_equal(result, wanted)


def test_fences_are_supplied_and_an_output_is_filled():
    text = """func.func @main(%x: tensor<2x3xf32>, %out: !hal.buffer {iree.abi.output = 0 : index}) -> tensor<2x3xf32>
        attributes {iree.abi.model = "coarse-fences"} {
      %0 = arith.addf %x, %x : tensor<2x3xf32>
      return %0 : tensor<2x3xf32>
    }"""
    out = np.zeros_like(X)
    assert np.array_equal(hx.iree.sources(text)["main"](X, out, device="iree"), 2 * X)
    assert np.array_equal(out, 2 * X)


def test_parameters_come_from_arrays_and_files(tmp_path):
    text = """util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<2x3xf32>
    func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
      %w = util.global.load @w : tensor<2x3xf32>
      %0 = arith.mulf %x, %w : tensor<2x3xf32>
      return %0 : tensor<2x3xf32>
    }"""
    save_file({"a": X, "w": X + 1}, path := tmp_path / "weights.safetensors")
    for parameters in ({"model": {"w": X + 1}}, {"model": path}, {"w": X + 1}):
        module = hx.parse(text, parameters=parameters)
        assert np.array_equal(module["main"](X, device="iree"), X * (X + 1))
    with pytest.raises(hx.iree.Failure, match="'w'"):
        hx.parse(text)["main"](X, device="iree")


def test_a_crash_is_a_result_and_lost_globals_are_an_error():
    counter, far_read = hx.parse(COUNTER)["next"], hx.parse(FAR_READ)["main"]
    assert [counter(2, device="iree") for _ in range(2)] == [2, 4]
    comparison = hx.compare(far_read, "4xf32=7", np.array(2**44), devices=("iree", "cpu"))
    assert isinstance(comparison.error, hx.iree.Crash)
    assert ("SIGSEGV" in repr(comparison), comparison.ok) == (True, False)
    assert np.asarray(far_read("4xf32=7", np.array(1), device="iree")) == 7
    with pytest.raises(hx.iree.Failure, match="globals"):
        counter(2, device="iree")
    assert counter(2, device="iree") == 2


def test_a_hang_is_stopped_by_the_time_limit_or_an_interrupt():
    spin = hx.parse(COUNTER)["spin"]
    assert spin(-4, device="iree") == 0
    threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        spin(1, device="iree")
    assert workers() == []
    with pytest.raises(hx.iree.Timeout, match="after 0.2 seconds"):
        spin(1, device=hx.iree.device(timeout=0.2))
    assert workers() == []


def test_the_worker_dies_with_its_parent():
    script = """if True:
        import os, psutil, signal
        from hal_explore.backends.iree.process import worker
        with worker():
            (child,) = psutil.Process().children()
            while child.status() != psutil.STATUS_STOPPED:
                os.sched_yield()
            print(child.pid, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    try:
        orphan = psutil.Process(int(printed.stdout))
        while orphan.status() != psutil.STATUS_ZOMBIE:  # pytest's time limit ends this if it lives.
            os.sched_yield()
    except psutil.NoSuchProcess:
        pass
    assert printed.returncode == -signal.SIGKILL


def test_an_idle_worker_takes_no_processor_time():
    hx.parse(DOUBLE)["main"](X, device=hx.iree.device("vulkan"))
    with process.worker() as running:
        idle = psutil.Process(running._process.pid)
    while idle.status() != psutil.STATUS_STOPPED:  # pytest's time limit ends this if it spins.
        os.sched_yield()
    assert np.array_equal(hx.parse(DOUBLE)["main"](X, device=hx.iree.device("vulkan")), 2 * X)


def test_contexts_that_nothing_holds_are_freed():
    hx.parse(DOUBLE)["main"](X, device="iree")
    gc.collect()
    with process.worker() as running:
        assert running.unused
        hx.parse(DOUBLE)["main"](X, device="iree")
        assert len(running.unused) <= 1


def test_the_command_runs_on_iree(tmp_path, capfd):
    (path := tmp_path / "double.mlir").write_text(DOUBLE)
    given = ["run", f"--module={path}", "--input=1x3xf32=1 2 3"]
    assert main([*given, "--device=iree:local-sync"]) == 0
    assert "[2 4 6]" in capfd.readouterr().out
    assert main([*given, "--device=iree", "--iree_flag=--no-such-flag"]) != 0
    assert "--no-such-flag" in capfd.readouterr().err


def test_the_device_claims_no_features():
    device = hx.iree.device("vulkan", real_iree.CPU[-1])
    assert device is hx.iree.device("vulkan", real_iree.CPU[-1:])
    assert "driver: vulkan" in repr(device)
    assert hx.device("iree") not in hx.devices()
    with pytest.raises(hx.Error, match="those of its target"):
        hx.example("mlp").fit("iree")


def test_a_finished_variant_is_dispatched():
    text = compiler.compile_to(
        "executable-targets", DOUBLE, ["--iree-hal-target-device=vulkan"], start=None
    )
    (export,), out = hx.parse(text).exports.values(), np.zeros_like(X)
    export.dispatch({0: X, 1: out}, [6, 0], device="iree", workload=[6])
    assert np.array_equal(out, 2 * X)
