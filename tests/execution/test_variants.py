"""Profiles, conditions, fit, and the variant that a call picks."""

import json
import subprocess

import numpy as np
import pytest
import real_iree

import hal_explore as hx

LAYOUT = "#hal.pipeline.layout<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer>]>"


def environment(capabilities, limits=""):
    return f"spirv.target_env = #spirv.target_env<#spirv.vce<v1.3, [{capabilities}], []>, #spirv.resource_limits<{limits}>>"


def writing(name, number):
    return f"""func.func @{name}() {{
      %out = hal.interface.binding.subspan layout({LAYOUT}) binding(0) alignment(64) : memref<i32>
      %number = arith.constant {number} : i32
      memref.store %number, %out[] : memref<i32>
      return
    }}"""


def variant(name, settings, number=0, export="", more="", functions="", format="vulkan-spirv-fb"):
    return f"""hal.executable.variant @{name} target(<"vulkan-spirv", "{format}", {{{settings}}}>) {{
      hal.executable.export @which ordinal(0) layout({LAYOUT}) {export}
      {more}
      builtin.module {{ {writing("which", number)} {functions} }}
    }}"""


def module_of(*variants):
    return hx.parse(f"hal.executable @library {{\n{chr(10).join(variants)}\n}}")


def run(export, device, **options):
    return int(np.asarray(export(constants=[0], device=device, **options)))


CHOICES = (
    variant("wide", environment("Shader, Int8, Int16, Float64"), 1),
    variant("narrow", environment("Shader, Int8"), 2),
    variant("plain", environment("Shader"), 3),
)


@pytest.mark.parametrize(("bits", "picked"), [(7, 1), (1, 2), (5, 2), (2, 3), (0, 3)])
def test_a_call_picks_the_first_variant_that_has_all_its_bits(bits, picked):
    module = module_of(*CHOICES).apply("materialize-executable-conditions")
    gpu = hx.device("vulkan").limited_to({"compute.bitwidths.int": bits})
    assert run(module["which"], gpu) == run(module["library::wide::which"], gpu) == picked
    assert run(module["library::plain::which"], gpu) == 3
    assert [each.ok for each in module.fit(gpu)] == [picked == 1, picked <= 2, True]


def test_conditions_are_valid_for_iree_and_made_once():
    once = module_of(*CHOICES).apply("materialize-executable-conditions")
    assert (
        'iree.spirv.features = ["vulkan-spirv", "compute.bitwidths.fp=2", "compute.bitwidths.int=3"]'
        in str(once)
    )
    assert str(once).count("hal.executable.condition") == 2
    assert real_iree.canonical(str(once))
    assert str(once.apply("materialize-executable-conditions")) == str(once)


def test_a_capability_that_no_query_covers_is_named():
    with pytest.raises(hx.Error, match="capability Int64Atomics"):
        module_of(variant("a", environment("Shader, Int64Atomics"))).apply(
            "materialize-executable-conditions"
        )


def test_with_no_variant_left_each_says_why():
    module = module_of(*CHOICES[:2]).apply("materialize-executable-conditions")
    with pytest.raises(hx.Error, match=r"(?s)no variant.*@wide: .*no i8, i16.*@narrow: .*no i8"):
        run(module["which"], hx.device("vulkan").limited_to({"compute.bitwidths.int": 4}))


def test_an_exports_condition_and_fallback(device):
    condition = """condition(%device: !hal.device, %n: index) -> i1 {
      %limit = arith.constant 100 : index
      %small = arith.cmpi ult, %n, %limit : index
      hal.return %small : i1
    }"""
    other = f"hal.executable.export @other ordinal(1) layout({LAYOUT})"
    export = module_of(
        variant("a", "", 1, f"{condition} fallback(@other)", other, writing("other", 2))
    )["which"]
    assert [run(export, device, workload=n) for n in (99, 100)] == [1, 2]
    with pytest.raises(hx.Error, match="pass workload= with 1 value"):
        run(export, device)
    with pytest.raises(hx.Error, match="is false on .*no fallback"):
        run(module_of(variant("a", "", 1, condition))["which"], device, workload=100)


FINISHED = f"""hal.executable.variant @pointers target(<"vulkan-spirv", "vulkan-spirv-bda-v1">) {{
  hal.executable.export @which ordinal(0) layout({LAYOUT})
  builtin.module {{
    spirv.module PhysicalStorageBuffer64 GLSL450 requires #spirv.vce<v1.5, [Shader, PhysicalStorageBufferAddresses], []> {{
      spirv.func @which() "None" {{ spirv.Return }}
      spirv.EntryPoint "GLCompute" @which
      spirv.ExecutionMode @which "LocalSize", 1, 1, 1
    }}
  }}
}}"""


def test_a_finished_variant_needs_the_addresses_that_it_asks_for():
    export, gpu = module_of(FINISHED)["which"], hx.device("vulkan")
    assert export(constants=[0], device=gpu) == ()
    with pytest.raises(hx.Error, match="address.mode = 1, but the device offers 0"):
        export(constants=[0], device=gpu.limited_to({"address.mode": 0}))


@pytest.mark.parametrize(
    ("limits", "reason"),
    [
        ({}, None),
        ({"subgroup_size": 8}, "built for subgroup size 32, but the device's is 8"),
        ({"workgroup_size": (32, 1024, 64)}, "workgroup size is 64 × 2 × 1"),
        ({"workgroup_invocations": 127}, "128 invocations"),
        ({"sets": 0}, "1 descriptor sets"),
        ({"bindings": 0}, "1 bindings"),
        ({"push_constant_bytes": 0}, "4 push constant bytes"),
        ({"offset_alignment": 256}, "aligned to 64 bytes"),
    ],
)
def test_each_limit(limits, reason):
    sizes = "<workgroup_size = [64 : index, 2 : index, 1 : index], subgroup_size = 32 : index>"
    (verdict,) = module_of(variant("a", "", export=sizes)).fit(hx.Profile({}, **limits))
    assert (verdict.variant, verdict.ok, len(verdict.reasons)) == (
        "a",
        not reason,
        int(bool(reason)),
    )
    assert not reason or reason in verdict.reasons[0]


@pytest.mark.parametrize("key", ["iree_codegen.target_info", "iree.gpu.target"])
def test_irees_gpu_target_under_either_key(key):
    flags = [
        "--iree-hal-target-device=vulkan",
        "--iree-vulkan-target=ampere",
        "--compile-to=executable-sources",
    ]
    text = real_iree.tools.compile_str(real_iree.program("add_80"), extra_args=flags).decode()
    module = hx.parse(text.replace("iree_codegen.target_info", key))
    (verdict,) = module.fit(hx.Profile({}, subgroup_size=8))
    required = {each.subject: each.required for each in verdict.requirements if each.problem}
    assert required == {
        "compute.bitwidths.fp": 3,
        "compute.bitwidths.int": 7,
        "storage.bitwidths": 3,
        "subgroup.ops": 3,
        "dotprod.ops": 1,
        "coopmatrix.ops": 1,
        "subgroup size": "32",
    }
    (export,) = module.exports.values()
    for device in ("cpu", "vulkan"):
        assert np.asarray(export("80xf32=2", device=device)).tolist() == [4] * 80


def test_a_profile_answers_zero_for_what_it_lacks_and_none_for_what_nobody_has():
    profile = hx.Profile({"compute.bitwidths.int": 1})
    asked = [
        ("hal.dispatch", "compute.bitwidths.int"),
        ("hal.dispatch", "address.mode"),
        ("hal.dispatch", "nope"),
        ("x", "address.mode"),
    ]
    assert [profile.query(*each) for each in asked] == [1, 0, None, None]


def test_each_device_is_what_vulkaninfo_reports(tmp_path):
    profiles = []
    for number in range(len(hx.devices()) - 1):
        subprocess.run(
            ["vulkaninfo", f"--json={number}", "-o", tmp_path / "info.json"],
            capture_output=True,
            check=True,
        )
        profiles.append(hx.Profile.load(tmp_path / "info.json"))
    for each in hx.devices()[1:]:
        assert each.profile in profiles
        assert len(each.limits) == 10


def test_a_profile_saves_and_loads(tmp_path):
    (profile := hx.device("vulkan").profile).save(tmp_path / "a.json")
    assert hx.Profile.load(tmp_path / "a.json") == profile


def test_a_profile_of_version_1_opens():
    profile = hx.Profile.load(real_iree.ROOT / "tests/data/profile.v1.json")
    assert profile == hx.Profile(
        {"storage.bitwidths": 2}, "A phone", workgroup_size=(128, 128, 64), sets=4
    )


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        ("{", "is not JSON"),
        ("[1]", "neither a saved profile"),
        ({"format": "hal_explore.profile", "version": 2}, "version 2"),
        (
            {
                "format": "hal_explore.profile",
                "version": 1,
                "features": {"adress.mode": 1},
                "limits": {},
            },
            "did you mean 'address.mode'",
        ),
        (
            {
                "format": "hal_explore.profile",
                "version": 1,
                "features": {},
                "limits": {"workgroup_size": 4},
            },
            "three numbers",
        ),
    ],
)
def test_a_bad_profile_says_why(document, reason, tmp_path):
    (tmp_path / "a.json").write_text(
        document if isinstance(document, str) else json.dumps(document)
    )
    with pytest.raises(hx.Error, match=reason):
        hx.Profile.load(tmp_path / "a.json")


def test_names_stay_text_in_pictures():
    profile = hx.Profile({}, "<script>")
    fit = module_of(variant('"<script>"', "")).fit(profile)
    for shown in (profile, fit):
        assert "<script>" not in shown._repr_html_()
        assert "&lt;script&gt;" in shown._repr_html_()


def test_the_shader_shown_is_that_of_the_variant_that_runs():
    module = module_of(*CHOICES).apply("materialize-executable-conditions")
    gpu = hx.device("vulkan").limited_to({"compute.bitwidths.int": 1})
    for target in (gpu, gpu.profile):
        wide, narrow, plain = (
            bytes(module[f"library::{each}::which"].spirv(target))
            for each in ("wide", "narrow", "plain")
        )
        assert bytes(module["which"].spirv(target)) == wide == narrow != plain


def test_finished_spirv_does_not_fit_the_cpu():
    finished = module_of(CHOICES[2]).lower("vulkan")[-1].module
    assert [finished.fit(each)[0].reasons for each in ("vulkan", "cpu")] == [
        [],
        ["it is SPIR-V already"],
    ]
