"""The dialect, the type converter and the serializer, against IREE and Khronos' tools."""

import re
import subprocess
from functools import cache

import numpy as np
import pytest
import real_iree
from kernels import executable, generic, kernel, tensor_body
from khronos import validate

import hal_explore as hx

EVERYTHING = (
    "Int8 Int16 Int64 Float16 Float64 StorageBuffer8BitAccess StorageBuffer16BitAccess UniformAndStorageBuffer8BitAccess "
    "StorageUniform16 StoragePushConstant8 StoragePushConstant16 StorageInputOutput16"
)
CLASSES = "StorageBuffer Uniform PushConstant Workgroup Function Private Input Output"
ELEMENTS = (
    "f32 f16 i1 i8 si16 ui16 i32 i4 i2 index i64 f64 vector<4xf32> vector<2xf16> vector<4xi8>"
)


def disassembled(spirv):
    return subprocess.run(
        ["spirv-dis", "-"], input=bytes(spirv), capture_output=True, check=True
    ).stdout.decode()


@pytest.mark.parametrize(
    "capabilities",
    [
        "",
        EVERYTHING,
        "Int8 Int16 Float16",
        "StorageBuffer16BitAccess StoragePushConstant8",
        "StorageUniform16 Int64",
    ],
)
def test_memref_types_convert_as_in_iree(capabilities):
    names = ["Shader", "PhysicalStorageBufferAddresses", *capabilities.split()]
    memrefs = [
        f"memref<{shape}{element}, #spirv.storage_class<{storage}>>"
        for shape in ("16x", "?x", "3x5x")
        for element in ELEMENTS.split()
        for storage in CLASSES.split()
    ]
    extensions = "SPV_KHR_storage_buffer_storage_class, SPV_KHR_8bit_storage, SPV_KHR_16bit_storage, SPV_KHR_physical_storage_buffer"
    target = f"#spirv.target_env<#spirv.vce<v1.5, [{', '.join(names)}], [{extensions}]>, #spirv.resource_limits<>>"
    functions = "\n".join(
        f"func.func @f{i}(%a: {each}) {{ return }}" for i, each in enumerate(memrefs)
    )
    result = real_iree.tool(
        "iree-opt",
        "--convert-func-to-spirv",
        text=f"module attributes {{spirv.target_env = {target}}} {{\n{functions}\n}}",
    )
    assert result.returncode == 0, result.stderr
    output = result.stdout
    theirs = {
        memrefs[int(i)]: type
        for i, type in re.findall(r'spirv.func @f(\d+)\(%arg0: (.*)\) "None"', output)
    }
    assert len(theirs) > len(memrefs) // 2
    assert {each: str(hx.spirv_type(each, names)) for each in theirs} == theirs
    for each in set(memrefs) - set(theirs):
        with pytest.raises(hx.Error, match="cannot be emulated"):
            hx.spirv_type(each, names)


@pytest.mark.parametrize(
    ("text", "capabilities", "reason"),
    [
        ("tensor<4xf32>", [], "expected a memref"),
        ("memref<4xf32", [], "never closed"),
        ("memref<4xf32, #spirv.storage_class<Workgrup>>", [], "did you mean 'Workgroup'"),
        ("memref<4xf32>", ["Flaot16"], "no Capability 'Flaot16'"),
        ("memref<4xvector<5xf32>>", [], "2 to 4 elements"),
        ("memref<0xf32>", [], "cannot be empty"),
    ],
)
def test_a_type_that_does_not_convert_says_why(text, capabilities, reason):
    with pytest.raises(hx.Error, match=reason):
        hx.spirv_type(text, capabilities)


def doubling(element, count=37):
    type, kind = f"{count}x{element}", "f" if "f" in element else "i"
    body = f"%y = arith.add{kind} %x0, %x0 : {element}\nlinalg.yield %y : {element}"
    return tensor_body(
        [type], [type], generic([("%a", type), ("%e0", type)], ["i", "i"], "i", body)
    )


@pytest.mark.parametrize(
    ("element", "features", "declared"),
    [
        ("i32", {}, set()),
        ("i8", {}, {"StorageBuffer8BitAccess"}),
        ("i16", {}, {"StorageBuffer16BitAccess"}),
        ("i8", {"storage.bitwidths": 2}, set()),
        ("i4", {}, set()),
        ("i64", {}, {"Int64"}),
        ("f64", {}, {"Float64", "SignedZeroInfNanPreserve"}),
    ],
)
def test_a_binary_declares_only_what_it_uses(element, features, declared):
    gpu = hx.device("vulkan").limited_to(features)
    spirv = kernel(doubling(element)).spirv(gpu)
    if element == "f64" and gpu.keeps_subnormals(hx.ElementType.parse("f64")):
        declared = {*declared, "DenormPreserve"}
    assert set(re.findall(r"OpCapability (\w+)", disassembled(spirv))) == {"Shader", *declared}
    assert set(spirv.capabilities) == {"Shader", *declared}


def test_a_device_with_no_features_runs_narrow_types_and_refuses_wide_ones():
    bare = hx.device("vulkan").limited_to(dict.fromkeys(hx.Profile().features, 0))
    x = np.arange(37, dtype=np.float16)
    np.testing.assert_array_equal(kernel(doubling("f16"))(x, device=bare), x + x)
    with pytest.raises(hx.Error, match="needs the capability Float64"):
        kernel(doubling("f64"))(x.astype(float), device=bare)


def test_descriptors_have_their_real_numbers():
    body = "%a = SUBSPAN(0, 3) : memref<4xf32>\n%b = SUBSPAN(2, 5) : memref<4xf32>\nmemref.copy %a, %b : memref<4xf32> to memref<4xf32>"
    text = disassembled(kernel(body, spelling="2024-08").spirv())
    for set, binding in ((0, 3), (2, 5)):
        assert f"%set{set}_binding{binding}_f32x4 DescriptorSet {set}" in text
        assert f"%set{set}_binding{binding}_f32x4 Binding {binding}" in text
    assert "NonWritable" not in text  # With it, NVIDIA's driver reads stale values.


@pytest.mark.parametrize(
    ("target", "flag", "by_address"),
    [
        ('"vulkan-spirv-fb-ptr"', "", True),
        ('"vulkan-spirv-bda-v1"', "", True),
        ('"vulkan-spirv-fb", {hal.bindings.indirect}', "", True),
        ('"vulkan-spirv-fb"', ", flags = Indirect", False),
    ],
)
def test_the_target_chooses_addresses_and_a_device_without_them_gets_descriptors(
    target, flag, by_address
):
    text = (
        executable(doubling("i32"))
        .replace('"embedded-elf-x86_64"', target)
        .replace(">]>", f">]{flag}>", 1)
    )
    export, gpu, x = hx.parse(text)["kernel"], hx.device("vulkan"), np.arange(37, dtype=np.int32)
    assert ("device addresses" in repr(export.layout)) == by_address
    for device, expected in ((gpu, by_address), (gpu.limited_to({"address.mode": 0}), False)):
        assert ("PhysicalStorageBuffer" in disassembled(export.spirv(device))) == expected
        np.testing.assert_array_equal(export(x, device=device), x + x)


@pytest.mark.parametrize("format", ["vulkan-spirv-fb", "vulkan-spirv-fb-ptr"])
def test_iree_accepts_what_the_pass_makes_and_it_reads_back(format):
    capabilities = "Shader,Int64,PhysicalStorageBufferAddresses"
    sources = real_iree.sources(real_iree.program("mlp_128")).replace("embedded-elf-x86_64", format)
    converted = hx.parse(sources).apply(f"convert-to-spirv{{capabilities={capabilities}}}")
    assert str(converted).count("spirv.module") == 3
    assert real_iree.canonical(str(converted))
    for ours, again in zip(
        converted.exports.values(), hx.parse(str(converted)).exports.values(), strict=True
    ):
        assert bytes(ours.spirv()) == bytes(again.spirv())


@cache
def finished(name, *flags):
    options = ["--iree-hal-target-device=vulkan", "--compile-to=executable-targets", *flags]
    return real_iree.tools.compile_str(real_iree.program(name), extra_args=options).decode()


@pytest.mark.parametrize("flags", [(), ("--iree-vulkan-target=ampere",)])
@pytest.mark.parametrize("name", ["mlp_128", "layer_norm_1024x768", "matmul_i8_512"])
def test_irees_own_spirv_opens_prints_back_and_serializes(name, flags):
    module = hx.parse(finished(name, *flags))
    assert real_iree.canonical(str(module)) == real_iree.canonical(finished(name, *flags))
    for export in module.exports.values():
        validate(bytes(export.spirv()), "1.3")


def test_irees_own_spirv_dispatches(rng):
    (export,) = hx.parse(finished("matvec_2048")).exports.values()
    a, x, y = (
        rng.standard_normal((2048, 2048), np.float32),
        rng.standard_normal(2048, np.float32),
        np.zeros(2048, np.float32),
    )
    export.dispatch({0: a, 1: x, 2: y}, device="vulkan")
    np.testing.assert_allclose(y, a @ x, atol=1e-3)
    with pytest.raises(hx.Error, match="use dispatch"):
        export(a, x, device="vulkan")
    export.dispatch({0: a, 1: -x, 2: y}, device="cpu")
    np.testing.assert_allclose(y, -a @ x, atol=1e-3)


CHAIN = """func.func @main(%x: tensor<4x4xf32>, %w: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = stablehlo.dot %x, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %1 = stablehlo.dot %0, %w : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %2 = stablehlo.dot %1, %0 : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %2 : tensor<4x4xf32>
}"""
SQUARE = """func.func @main(%x: tensor<64xi32>) -> tensor<64xi32> {
  %0 = arith.muli %x, %x : tensor<64xi32>
  return %0 : tensor<64xi32>
}"""


def as_finished(text):
    options = ["--iree-hal-target-device=vulkan", "--compile-to=executable-targets"]
    return hx.parse(real_iree.tools.compile_str(text, extra_args=options))


def test_irees_own_spirv_runs_on_tensors_that_share_a_transient_buffer(rng):
    x, w = rng.integers(-3, 4, (2, 4, 4)).astype(np.float32)
    assert np.array_equal(as_finished(CHAIN)["main"](x, w, device="vulkan"), x @ w @ w @ x @ w)


def test_overlapping_bindings_keep_their_offsets_in_one_buffer():
    (export,) = as_finished(SQUARE).exports.values()
    for source, target in [(0, 0), (0, 64), (64, 0)]:
        memory = np.arange(192, dtype=np.int32)
        wanted = memory.copy()
        wanted[target : target + 64] = memory[source : source + 64] ** 2
        export.dispatch({0: memory[source:], 1: memory[target:]}, device="vulkan")
        assert np.array_equal(memory, wanted)
    with pytest.raises(hx.Error, match="binding 1 starts 260 bytes after set 0, binding 0"):
        export.dispatch({0: memory, 1: memory[65:]}, device="vulkan")


def test_finished_spirv_for_another_subgroup_size_is_refused():
    (export,) = hx.parse(
        finished("row_sum_2048x2048", "--iree-vulkan-target=rdna3")
    ).exports.values()
    with pytest.raises(hx.Error, match="built for subgroup size 32 or 64"):
        export.dispatch({}, device="vulkan")


def test_a_numbered_memory_space_is_the_storage_class_that_iree_gives_it():
    memrefs = [f"memref<12xf32, {space}>" for space in (0, 1, *range(3, 12))]
    arguments = ", ".join(f"%a{n}: {memref}" for n, memref in enumerate(memrefs))
    flags = ["--iree-hal-target-device=vulkan", "--compile-to=executable-sources"]
    compiled = real_iree.tools.compile_str(real_iree.program("add_80"), extra_args=flags).decode()
    vulkan = re.search(r"#hal.executable.target<.*?\}>", compiled)[0]
    target = f"""hal.executable.target = {vulkan},
        spirv.target_env = #spirv.target_env<#spirv.vce<v1.5, [Shader], []>, api=Vulkan, #spirv.resource_limits<>>"""
    result = real_iree.tool(
        "iree-opt",
        "--pass-pipeline=builtin.module(func.func(iree-spirv-map-memref-storage-class))",
        text=f"func.func @f({arguments}) attributes {{{target}}} {{ return }}",
    )
    assert result.returncode == 0, result.stderr
    capabilities = ["Shader", "PhysicalStorageBufferAddresses"]
    ours = [str(hx.spirv_type(memref, capabilities)).split()[-1][:-1] for memref in memrefs]
    assert ours == re.findall(r"storage_class<(\w+)>", result.stdout)


def test_without_device_addresses_memory_space_11_is_cross_workgroup_as_in_2021():
    converted = str(hx.spirv_type("memref<12xf32, 11>"))
    assert converted == "!spirv.ptr<!spirv.struct<(!spirv.array<12 x f32>)>, CrossWorkgroup>"
