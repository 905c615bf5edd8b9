"""Memory, limits and failures on real drivers."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import psutil
import pytest
from kernels import executable, generic, kernel, line_of, tensor_body

import hal_explore as hx
from hal_explore.backends.vulkan.driver.api import check_result, output, vk

COPY = """%from = CONSTANT(0) : index
%to = CONSTANT(1) : index
%n = CONSTANT(2) : index
%in = SUBSPAN(0) offset(%from) : memref<?xTYPE>{%n}
%out = SUBSPAN(1) offset(%to) : memref<?xTYPE>{%n}
memref.copy %in, %out : memref<?xTYPE> to memref<?xTYPE>"""
X = np.arange(4, dtype=np.float32)


def copier(type="f32"):
    return kernel(COPY.replace("TYPE", type))


@pytest.mark.parametrize(("type", "size"), [("i8", 1), ("f16", 2), ("f32", 4), ("i64", 8)])
def test_offsets_of_any_alignment_on_the_host_and_on_the_device(type, size, gpu, rng):
    export, source = copier(type), rng.integers(0, 256, 999, np.uint8)
    for start, to, skip in [(0, 0, 0), (8, 24, 264), (size, 3 * size, size), (1, 7, 0), (0, 0, 3)]:
        expected = np.full(999, 77, np.uint8)
        hosted, held = expected.copy(), gpu.upload(expected)
        expected[skip + to :][: 33 * size] = source[skip + start :][: 33 * size]
        export.dispatch({0: source[skip:], 1: hosted[skip:]}, (start, to, 33), gpu)
        export.dispatch(
            {0: gpu.upload(source).buffer.subspan(skip), 1: held.buffer.subspan(skip)},
            (start, to, 33),
            gpu,
        )
        assert hosted.tolist() == np.asarray(held).tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", [np.int8, np.int16, ml_dtypes.int2])
def test_neighbouring_workgroups_share_a_word_safely(dtype, gpu, rng):
    x = rng.integers(-2, 2, 100_001).astype(dtype)
    type = f"memref<100001x{hx.ElementType.from_dtype(x.dtype)}>"
    body = f"""%in = SUBSPAN(0) : {type}\n%out = SUBSPAN(1) : {type}\n%i = hal.interface.workgroup.id[0] : index
    %x = memref.load %in[%i] : {type}\nmemref.store %x, %out[%i] : {type}"""
    np.testing.assert_array_equal(kernel(body)(x, workgroups=100_001, device=gpu), x)


def test_results_stay_where_an_uploaded_input_is(gpu):
    export, held = copier(), gpu.upload(X)
    result = export(export(held, constants=(0, 0, 4), device=gpu), constants=(16, 4, 4), device=gpu)
    assert held.buffer.memory_type == result.buffer.memory_type == hx.MemoryType.DEVICE_LOCAL
    assert (str(result), repr(result.subview(1, 2))) == ("4xf32=0 1 2 3", "2xf32=1 2")
    with pytest.raises(hx.Error, match="HOST_VISIBLE"):
        result.buffer.map()


def test_memory_that_is_used_again_starts_as_zeros(gpu):
    body = "%in = SUBSPAN(0) : memref<4xf32>\n%out = SUBSPAN(1) : memref<4xf32>\n%c0 = arith.constant 0 : index\n%x = memref.load %in[%c0] : memref<4xf32>\nmemref.store %x, %out[%c0] : memref<4xf32>"
    for given in (gpu.upload(X + 1), X + 1):
        copier()(given, constants=(0, 0, 4), device=gpu)
        assert np.asarray(kernel(body)(given, device=gpu)).tolist() == [1, 0, 0, 0]


def test_another_device_reads_and_writes_an_uploaded_view(device):
    held = hx.device("vulkan").upload(np.arange(8, dtype=np.float32))
    copier().dispatch({0: held, 1: held}, (0, 16, 4), device)
    assert np.asarray(held).tolist() == [0, 1, 2, 3] * 2


def test_threads_share_a_device(gpu):
    export = copier()
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(
            lambda n: export(gpu.upload(X + n), constants=(0, 0, 4), device=gpu), range(60)
        )
        assert [np.asarray(each)[0] for each in results] == list(range(60))


def test_ten_thousand_calls_leak_nothing():
    gpu, export = hx.device("vulkan"), copier()

    def after(calls):
        for n in range(calls):
            given = np.ones(1 + n % 200, np.float32)
            export(
                gpu.upload(given) if n % 5 == 0 else given, constants=(0, 0, given.size), device=gpu
            )
        gc.collect()
        with gpu.backend.driver.exclusive() as context:
            return len(context.owners), psutil.Process().memory_info().rss

    (objects, memory), (objects_later, memory_later) = after(1000), after(10_000)
    assert objects_later <= objects
    assert memory_later - memory < 4 << 20


COUNTING = """%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%one = arith.constant 1 : i32
%n = CONSTANT(0) : index
%out = SUBSPAN(0) : memref<i32>
%total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %one) -> i32 {
  %word = arith.index_cast %i : index to i32
  %mixed = arith.xori %sum, %word : i32
  %next = arith.addi %mixed, %one : i32
  scf.yield %next : i32
}
memref.store %total, %out[] : memref<i32>"""


@pytest.mark.parametrize("n", [60_000, 65_535, 65_536, 100_000, 5_000_000])
def test_a_long_loop_gives_the_right_number_or_an_error(n, gpu):
    expected = 1
    for i in range(n):
        expected = (expected ^ i) + 1
    try:
        result = kernel(COUNTING)(constants=[n], device=gpu)
    except hx.Error as error:
        result = error.message
    if isinstance(result, str):
        assert "65,535 iterations" in result
        assert n > 65_000
        assert gpu.backend.driver.adapter.reported["driverInfo"] < "Mesa 26"
    else:
        assert np.asarray(result) == expected


@pytest.mark.parametrize(
    "loop",
    [
        "scf.while : () -> () {\n%v = memref.load %data[] : memref<i32>\n%go = arith.cmpi ne, %v, %one : i32\nscf.condition(%go)\n} do {\nscf.yield\n}",
        "scf.for %j = %c0 to %far step %c1 {\nmemref.store %one, %data[] : memref<i32>\n}",
    ],
)
def test_an_endless_loop_runs_out_of_fuel(loop, gpu):
    start = "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n%far = arith.constant 9000000000000000000 : index\n%one = arith.constant 1 : i32\n%data = SUBSPAN(0) : memref<i32>\n"
    text = executable(start + loop)
    with pytest.raises(hx.Error, match="iterations") as raised:
        hx.parse(text)["kernel"].dispatch({0: np.zeros(1, np.int32)}, workgroups=10_000, device=gpu)
    assert "65,535" in raised.value.message or raised.value.line == line_of(text, "scf.")
    np.testing.assert_array_equal(copier()(X, constants=(0, 0, 4), device=gpu), X)


def test_more_workgroups_than_the_device_counts_each_run_once(gpu):
    type = "memref<3x1500000xi32>"
    body = f"""%io = SUBSPAN(0) : {type}\n%x = hal.interface.workgroup.id[0] : index\n%y = hal.interface.workgroup.id[1] : index
    %old = memref.load %io[%x, %y] : {type}\n%new = arith.addi %old, %old : i32\nmemref.store %new, %io[%x, %y] : {type}"""
    x = np.arange(4_500_000, dtype=np.int32).reshape(3, -1)
    np.testing.assert_array_equal(kernel(body)(x, workgroups=x.shape, device=gpu), 2 * x)
    with pytest.raises(hx.Error, match="at most 2,147,483,647 workgroups"):
        kernel(body)(x, workgroups=(2**31, 2), device=gpu)


def test_a_binding_past_the_storage_range_is_right_or_refused(gpu):
    data = np.zeros(2**25 + 4, np.float32)
    data[-4:], target = X, np.zeros(4, np.float32)
    export = copier()
    if (
        data.nbytes > gpu.limits["storage_range"]
        and "PhysicalStorageBufferAddresses" not in export.spirv(gpu).capabilities
    ):
        with pytest.raises(hx.Error, match="storage range is 134,217,728"):
            export.dispatch({0: data, 1: target}, (2**27, 0, 4), gpu)
    else:
        export.dispatch({0: data, 1: target}, (2**27, 0, 4), gpu)
        np.testing.assert_array_equal(target, X)


@pytest.mark.parametrize(
    ("body", "constants", "reason"),
    [
        (COPY.replace("SUBSPAN(1)", "SUBSPAN(99, 1)"), 3, "needs 100 descriptor sets"),
        (COPY.replace("SUBSPAN(1)", "SUBSPAN(0, 70000)"), 3, "binding numbers"),
        (f"%last = CONSTANT(999) : i32\n{COPY}", 1000, "4,000 bytes of push constants"),
    ],
)
def test_a_layout_past_the_devices_limits_is_refused(body, constants, reason):
    with pytest.raises(hx.Error, match=reason):
        kernel(body.replace("TYPE", "f32"), spelling="2024-08")(
            X, constants=[0, 0, *[4] * (constants - 2)], device="vulkan"
        )


def test_an_angle_too_large_to_reduce_is_an_error(gpu):
    body = generic(
        [("%a", "4xf32"), ("%e0", "4xf32")],
        ["i", "i"],
        "i",
        "%y = math.sin %x0 : f32\nlinalg.yield %y : f32",
    )
    with pytest.raises(hx.Error, match="an angle in f32 must be within"):
        kernel(tensor_body(["4xf32"], ["4xf32"], body))(X * 1e9, device=gpu)


def test_exhausted_memory_is_an_error_and_the_next_call_works():
    gpu = hx.device("vulkan")
    with pytest.raises(hx.Error, match="out of memory|available"):
        gpu.backend.driver.allocate(2**40)
    np.testing.assert_array_equal(copier()(X, constants=(0, 0, 4), device=gpu), X)


@pytest.mark.parametrize(
    ("command", "code", "reason"),
    [("vkQueueSubmit", -4, "was lost"), ("vkAllocateMemory", -2, "out of memory")],
)
def test_the_next_call_works_after_a_driver_fails(command, code, reason, monkeypatch):
    """No driver loses its device on request, so the command's result is put in its place."""
    gpu, export = hx.device("vulkan"), copier()
    held = gpu.upload(X)
    with monkeypatch.context() as patch:
        patch.setattr(vk, command, lambda *_: check_result(command, code))
        with pytest.raises(hx.Error, match=reason):
            gpu.upload(np.zeros(123_457, np.uint8))
    np.testing.assert_array_equal(export(X, constants=(0, 0, 4), device=gpu), X)
    if code == -4:
        with pytest.raises(hx.Error, match="lost with its device"):
            np.asarray(held)
    else:
        np.testing.assert_array_equal(held, X)


def python(code, **settings):
    return subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"LD_PRELOAD": "", "VK_INSTANCE_LAYERS": ""} | settings,
        capture_output=True,
        text=True,
    )


def test_the_validation_layers_are_listening(capfd):
    with hx.device("vulkan").backend.driver.exclusive() as context:
        buffer = output(vk.vkCreateBuffer, context.device, vk.VkBufferCreateInfo(size=4), None)
        vk.vkDestroyBuffer(context.device, buffer, None)
    assert "Validation Error" in "".join(capfd.readouterr())


def test_with_no_driver_the_error_says_what_to_do(tmp_path):
    said = python(
        "import hal_explore as hx; print(len(hx.devices())); hx.device('vulkan')",
        HAL_EXPLORE_VULKAN=str(tmp_path),
        VK_DRIVER_FILES=str(tmp_path / "none.json"),
    )
    assert said.stdout == "1\n"
    assert "hal-explore devices --install" in said.stderr


def test_the_command_fetches_a_driver(tmp_path):
    said = python(
        "from hal_explore.cli import main; main(['devices', '--install'])",
        HAL_EXPLORE_VULKAN=str(tmp_path),
        XDG_DATA_DIRS=str(tmp_path),
    )
    assert "llvmpipe" in said.stdout, said.stderr
    assert list(tmp_path.glob("lib/libvulkan_lvp*"))


@pytest.mark.parametrize(
    ("name", "foreign"), [("vulkan", "llvmlite"), ("cpu", "hal_explore.backends.vulkan.driver")]
)
def test_each_path_loads_only_its_own_back_end(name, foreign):
    code = f"""import sys, hal_explore as hx
list(hx.example("mlp").exports.values())[2]("8x10xf32=0", device="{name}")
print("{foreign}" in sys.modules)"""
    assert python(code).stdout == "False\n"


def test_a_forked_child_is_refused_and_does_not_hang():
    program = """import os, hal_explore as hx
gpu = hx.device("vulkan")
gpu.upload("4xf32=1")
if os.fork():
    os.wait()
else:
    try:
        gpu.upload("4xf32=1")
    except hx.Error as error:
        print(error.hint, flush=True)
    os._exit(0)"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=60, check=True
    )
    assert "spawn" in done.stdout


@pytest.mark.parametrize("levels", [2, 3])
def test_branches_nest_to_a_stated_depth(levels, gpu):
    """Each function nests 36 of them around a call of the next."""

    def nested(level):
        inner = (
            f"func.call @level{level - 1}(%x, %out) : (i32, memref<i32>) -> ()"
            if level > 1
            else "memref.store %x, %out[] : memref<i32>"
        )
        tests = "".join(
            f"%k{n} = arith.constant {100 * level + n} : i32\n%b{n} = arith.cmpi ne, %x, %k{n} : i32\nscf.if %b{n} {{\n"
            for n in range(36)
        )
        return f"func.func private @level{level}(%x: i32, %out: memref<i32>) {{\n{tests}{inner}\n{'}' * 36}\nreturn\n}}\n"

    export = kernel(
        f"""%x = CONSTANT(0) : i32
        %out = SUBSPAN(0) : memref<i32>
        func.call @level{levels}(%x, %out) : (i32, memref<i32>) -> ()""",
        extra="".join(map(nested, range(1, levels + 1))),
    )
    if levels == 2:
        assert [str(export(constants=[x], device=gpu)) for x in (7, 135)] == ["i32=7", "i32=0"]
    else:
        with pytest.raises(hx.Error, match="nested 72 deep"):
            export(constants=[7], device=gpu)
