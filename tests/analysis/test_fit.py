"""What `fit` approves runs, and finished SPIR-V that it rejects breaks a limit. None of it needs IREE."""

import random
from dataclasses import dataclass, replace

import kernels
import numpy as np
import pytest

import hal_explore as hx
from hal_explore.abi.device_info import LIMITS

LAYOUT = "#hal.pipeline.layout<constants = {}, bindings = [{}]>"
BINDING = "#hal.pipeline.binding<storage_buffer>"
WORDS = "!spirv.ptr<!spirv.struct<(!spirv.rtarray<i32, stride=4> [0])>, StorageBuffer>"
RESOURCE = "!stream.resource<external>"
MARK = 42


@dataclass(frozen=True)
class Program:
    """One dispatch, which writes `MARK` at the start of its first binding, and returns that word."""

    size: tuple = (1, 1, 1)
    count: tuple = (1, 1, 1)
    shared_words: int = 1
    constants: int = 0
    bindings: int = 1
    offset: int = 0
    length: int = 4
    source: str | None = None
    """How a kernel in place of the SPIR-V finds the mark: a key of `SOURCES`."""

    def shader(self):
        shared = f"!spirv.ptr<!spirv.struct<(!spirv.array<{self.shared_words} x i32>)>, Workgroup>"
        return f"""spirv.module Logical GLSL450 requires #spirv.vce<v1.3, [Shader], []> {{
          spirv.GlobalVariable @out bind(0, 0) : {WORDS}
          spirv.GlobalVariable @shared : {shared}
          spirv.func @mark() "None" {{
            %zero = spirv.Constant 0 : i32
            %mark = spirv.Constant {MARK} : i32
            %shared = spirv.mlir.addressof @shared : {shared}
            %cell = spirv.AccessChain %shared[%zero, %zero] : {shared}, i32, i32 -> !spirv.ptr<i32, Workgroup>
            spirv.Store "Workgroup" %cell, %mark : i32
            %kept = spirv.Load "Workgroup" %cell : i32
            %out = spirv.mlir.addressof @out : {WORDS}
            %word = spirv.AccessChain %out[%zero, %zero] : {WORDS}, i32, i32 -> !spirv.ptr<i32, StorageBuffer>
            spirv.Store "StorageBuffer" %word, %kept : i32
            spirv.Return
          }}
          spirv.EntryPoint "GLCompute" @mark
          spirv.ExecutionMode @mark "LocalSize", {", ".join(map(str, self.size))}
        }}"""

    def kernel(self):
        stores = "".join(
            f"%out{n} = hal.interface.binding.subspan layout(#layout) binding({n}) : memref<i32>\n"
            f"memref.store %mark, %out{n}[] : memref<i32>\n"
            for n in range(self.bindings)
        )
        return f"func.func @mark() {{\n{SOURCES[self.source]}\n{stores}return\n}}"

    def text(self):
        size = ", ".join(f"{n} : index" for n in self.size)
        counts = "\n".join(f"%n{i} = arith.constant {n} : index" for i, n in enumerate(self.count))
        words = ", ".join(["%word"] * self.constants), ", ".join(["i32"] * self.constants)
        pushed = f"({' : '.join(words)})" if self.constants else ""
        bound = f"rw %held[%offset for %length] : {RESOURCE}{{%total}}"
        others = [f"rw %more[%c0 for %c4] : {RESOURCE}{{%c4}}"] * (self.bindings - 1)
        return f"""#layout = {LAYOUT.format(self.constants, ", ".join([BINDING] * self.bindings))}
hal.executable private @library {{
  hal.executable.variant @gpu target(<"vulkan-spirv", "vulkan-spirv-fb">) {{
    hal.executable.export @mark ordinal(0) layout(#layout) count(%device: !hal.device) -> (index, index, index) {{
      {counts}
      hal.return %n0, %n1, %n2 : index, index, index
    }} <workgroup_size = [{size}]>
    builtin.module {{ {self.kernel() if self.source else self.shader()} }}
  }}
}}
util.func public @main() -> !hal.buffer_view {{
  %word = arith.constant 0 : i32
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %offset = arith.constant {self.offset} : index
  %length = arith.constant {self.length} : index
  %total = arith.addi %offset, %length : index
  %whole = stream.resource.alloc uninitialized : {RESOURCE}{{%total}}
  %spare = stream.resource.alloc uninitialized : {RESOURCE}{{%c4}}
  %done = stream.cmd.execute with(%whole as %held: {RESOURCE}{{%total}}, %spare as %more: {RESOURCE}{{%c4}}) {{
    stream.cmd.dispatch @library::@gpu::@mark{pushed} {{
      {", ".join([bound, *others])}
    }}
  }} => !stream.timepoint
  %ready = stream.timepoint.await %done => %whole : {RESOURCE}{{%total}}
  %first = stream.resource.subview %ready[%offset] : {RESOURCE}{{%total}} -> {RESOURCE}{{%c4}}
  %view = stream.tensor.export %first : tensor<i32> in {RESOURCE}{{%c4}} -> !hal.buffer_view
  util.return %view : !hal.buffer_view
}}"""


SOURCES = {
    "constant": f"%mark = arith.constant {MARK} : i32",
    "dynamic shape": f"""%n = hal.interface.constant.load layout(#layout) ordinal(0) : index
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %length = arith.addi %n, %c1 : index
        %all = hal.interface.binding.subspan layout(#layout) binding(0) : memref<?xi32>{{%length}}
        %mark = arith.constant {MARK} : i32
        memref.store %mark, %all[%c0] : memref<?xi32>""",
    "f64": f"""%n = hal.interface.constant.load layout(#layout) ordinal(0) : i32
        %wide = arith.sitofp %n : i32 to f64
        %term = arith.constant {MARK}.0 : f64
        %sum = arith.addf %wide, %term : f64
        %mark = arith.fptosi %sum : f64 to i32""",
}


def verdict_on(program, device):
    (verdict,) = hx.parse(program.text()).fit(device)
    return verdict


def at_and_past(limit, limits):
    """The fields of a program that is just within a limit, and of one that is just past it."""
    most = limits[limit]
    match limit:
        case "workgroup_size":
            return {"size": (1, 1, most[2])}, {"size": (1, 1, most[2] + 1)}
        case "workgroup_invocations":
            return {"size": (most // 2, 2, 1)}, {"size": (most // 2 + 1, 2, 1)}
        case "workgroup_count":
            return {"count": (1, most[1], 1)}, {"count": (1, most[1] + 1, 1)}
        case "workgroup_memory_bytes":
            return {"shared_words": most // 4}, {"shared_words": most // 4 + 1}
        case "push_constant_bytes":
            return {"constants": most // 4}, {"constants": most // 4 + 1}
        case "bindings":
            return {"bindings": most}, {"bindings": most + 1}
        case "offset_alignment":
            return {"offset": 3 * most}, {"offset": 3 * most + most // 2}
        case "storage_range":
            return {"length": most // 4 * 4}, {"length": most // 4 * 4 + 4}


VARIED = [name for name in LIMITS if name not in ("subgroup_size", "sets")]


def with_small_limits(device):
    """Programs at these two limits of a real GPU would be too large for a test."""
    limits = {**device.limits, "storage_range": 1 << 20}
    limits["bindings"] = min(limits["bindings"], 32)
    return hx.Device(device.backend.with_device_info(replace(device.device_info, limits=limits)))


def every_gpu():
    hx.device("vulkan")  # With none, the tests would pass and check nothing.
    return [with_small_limits(device) for device in hx.devices()[1:]]


@pytest.mark.parametrize("limit", VARIED)
def test_finished_spirv_fits_and_runs_at_a_limit_and_does_not_fit_past_it(limit):
    for gpu in every_gpu():
        within, past = (Program(**fields) for fields in at_and_past(limit, gpu.limits))
        verdict = verdict_on(within, gpu)
        assert (verdict.reasons, verdict.unchecked) == ([], {})
        assert np.asarray(hx.parse(within.text())["main"](device=gpu)) == MARK
        assert not verdict_on(past, gpu).ok
        assert verdict_on(past, hx.Profile(**{limit: gpu.limits[limit]})).reasons
        assert verdict_on(past, hx.Profile()).ok


@pytest.mark.parametrize("seed", range(24))
def test_what_fits_runs_and_what_does_not_is_refused(seed):
    for gpu in every_gpu():
        rng = random.Random(seed)
        source = rng.choice([None, None, *SOURCES])
        fields = {"source": source, "constants": 1}
        # A million workgroups of a thousand invocations would take a driver on the CPU too long.
        large = rng.choice(["workgroup_size", "workgroup_invocations", "workgroup_count"])
        small = [name for name in VARIED if not name.startswith("workgroup")]
        for limit in [large, "workgroup_memory_bytes", *rng.sample(small, 2)]:
            within, past = at_and_past(limit, gpu.limits)
            fields |= past if rng.random() < 0.15 else within
        taken = rng.choice([{}, {"compute.bitwidths.int": 3}, {"compute.bitwidths.fp": 1}])
        gpu, module = gpu.limited_to(taken), hx.parse(Program(**fields).text())
        (verdict,) = module.fit(gpu)
        broken = {found.subject for found in verdict.requirements if found.problem}
        # A call copies the bindings of finished SPIR-V, and so can do without their alignment.
        if verdict.ok or verdict.fits_once_recompiled or broken == {"offset alignment"}:
            assert np.asarray(module["main"](device=gpu)) == MARK
        else:
            with pytest.raises(hx.Error, match="no variant|device|needs"):
                module["main"](device=gpu)


def test_each_limit_of_a_profile_is_checked_or_shown_as_unchecked():
    finished, source = Program().text(), kernels.executable("%a = SUBSPAN(0) : memref<4xf32>")
    for text in (finished, source):
        module = hx.parse(text)
        (unlimited,) = module.fit(hx.Profile())
        assert (unlimited.ok, unlimited.unchecked) == (True, {})
        for limit in LIMITS:
            value = (4096,) * 3 if limit in ("workgroup_size", "workgroup_count") else 4096
            (verdict,) = module.fit(hx.Profile(**{limit: value}))
            (row,) = set(verdict.requirements) - set(unlimited.requirements)
            assert "4096" in str(row.offered)
    fit = hx.parse(source).fit(hx.Profile(workgroup_memory_bytes=0, offset_alignment=256))
    assert list(fit[0].unchecked) == ["bytes of workgroup memory", "offset alignment"]
    assert "unchecked (left to a compiler): bytes of workgroup memory" in repr(fit)
    assert "unchecked: left to each call" in fit._repr_html_()


def test_what_depends_on_an_argument_is_unchecked():
    text = Program(length=8).text().replace("@main()", "@main(%offset: index, %length: index)")
    text = text.replace("%offset = arith", "%a = arith").replace("%length = arith", "%b = arith")
    (verdict,) = hx.parse(text).fit(hx.Profile(storage_range=4, offset_alignment=64))
    assert (verdict.ok, list(verdict.unchecked)) == (
        True,
        ["bytes in a binding", "offset alignment"],
    )


def test_a_subview_moves_the_descriptors_in_it():
    view = (
        f"%part = stream.resource.subview %whole[%c4] : {RESOURCE}{{%total}} -> {RESOURCE}{{%c4}}"
    )
    text = Program().text().replace("  %done =", f"{view}\n%done =")
    text = text.replace("%whole as", "%part as")
    line = kernels.line_of(text, "stream.cmd.dispatch")
    assert hx.parse(text).fit(hx.Profile(offset_alignment=16))[0].reasons == [
        f"the dispatch on line {line} binds a descriptor at byte 4, but the device's offset alignment is 16"
    ]


def test_a_count_follows_the_workload_that_the_host_gives():
    text = (
        Program(length=400)
        .text()
        .replace("%device: !hal.device", "%device: !hal.device, %n: index")
    )
    text = text.replace("hal.return %n0", "hal.return %n").replace("::@mark", "::@mark[%length]")
    fits = [hx.parse(text).fit(hx.Profile(workgroup_count=(n, 1, 1)))[0].ok for n in (399, 400)]
    assert fits == [False, True]


@pytest.mark.parametrize(
    ("element", "size"), [("i1", 40), ("f16", 20), ("vector<3xf32>", 160), ("vector<4xf16>", 80)]
)
def test_workgroup_memory_is_counted_as_vulkan_lays_it_out(element, size):
    text = Program(shared_words=10).text().replace("10 x i32", f"10 x {element}")
    (reason,) = hx.parse(text).fit(hx.Profile(workgroup_memory_bytes=16))[0].reasons
    assert reason == f"it needs {size} bytes of workgroup memory, but the device allows 16"


def test_workgroup_memory_that_a_source_kernel_allocates():
    body = "%a = SUBSPAN(0) : memref<4xf32>\n%s = memref.alloc() : memref<64x8xf32, #gpu.address_space<workgroup>>"
    module = hx.parse(kernels.executable(body))
    fits = [module.fit(hx.Profile(workgroup_memory_bytes=n))[0].ok for n in (2047, 2048)]
    assert fits == [False, True]


def test_a_dynamic_shape_needs_i64_whatever_the_target_says():
    program = Program(source="dynamic shape", constants=1)
    fit = hx.parse(program.text()).fit(hx.Profile({"compute.bitwidths.int": 3}))
    assert "@mark needs i64" in fit[0].reasons[0]
    assert "recompiles" not in repr(fit)
    assert verdict_on(program, hx.Profile({"compute.bitwidths.int": 4})).ok


def test_a_real_device_needs_room_for_the_descriptor_of_our_shader():
    for gpu in every_gpu():
        program = Program(source="constant", bindings=gpu.limits["bindings"])
        assert "our shader for @mark needs" in verdict_on(program, gpu).reasons[0]
        assert verdict_on(program, gpu.profile).ok
        assert verdict_on(replace(program, bindings=program.bindings - 1), gpu).ok


X86 = """hal.executable.variant @x86 target(<"llvm-cpu", "embedded-elf-x86_64">) {
    hal.executable.export @mark ordinal(0) layout(#layout)
    builtin.module {
      llvm.func @mark(%environment: !llvm.ptr, %dispatch: !llvm.ptr, %workgroup: !llvm.ptr) -> i32 {
        %ok = llvm.mlir.constant(0 : i32) : i32
        llvm.return %ok : i32
      }
    }
  }
  """


def test_x86_code_does_not_fit_vulkan_and_a_call_passes_it_over():
    first = "hal.executable.variant @gpu"
    module = hx.parse(Program().text().replace(first, X86 + first))
    assert [verdict.reasons for verdict in module.fit("vulkan")] == [
        ["it is code for embedded-elf-x86_64 already, but the device runs SPIR-V"],
        [],
    ]
    assert np.asarray(module["main"](device="vulkan")) == MARK
    assert not any(verdict.ok for verdict in module.fit("cpu"))


def test_a_capability_that_no_query_covers_is_unchecked():
    module = hx.parse(Program().text().replace("[Shader]", "[Shader, Int64Atomics]"))
    assert list(module.fit(hx.Profile())[0].unchecked) == ["capability Int64Atomics"]
