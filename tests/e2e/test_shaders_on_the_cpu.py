"""IREE's own SPIR-V on the CPU: as whole programs, and as the last stages of its logs."""

import runpy

import numpy as np
import pytest
import real_iree
from miscompiles import miscompile

import hal_explore as hx

CORPUS = runpy.run_path(str(real_iree.ROOT / "benchmarks/stage_programs.py"))
PROGRAMS, TARGETS = CORPUS["PROGRAMS"], CORPUS["TARGETS"]


def finished(text, flags):
    options = [*flags, "--compile-to=executable-targets"]
    return hx.parse(real_iree.tools.compile_str(text, extra_args=options))


def agree(results, wanted):
    given = results if isinstance(results, tuple | list) else [results]
    return all(np.array_equal(*pair) for pair in zip(given, wanted, strict=True))


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("softmax_odd", TARGETS["rdna3"]),
        ("product_i8", TARGETS["rdna3"]),
        ("product_dynamic", TARGETS["vulkan"]),
        ("elementwise_dynamic", [*TARGETS["ampere"], "--iree-vulkan-dispatch-abi=bda"]),
    ],
    ids=["subgroups", "matrices", "constants", "addresses"],
)
def test_a_finished_program_agrees_with_numpy(name, flags):
    program = PROGRAMS[name]
    inputs = program.inputs()
    result = finished(program.text, flags)["main"](*inputs)
    wanted = program.reference(*(array.astype(np.float64) for array in inputs))
    np.testing.assert_allclose(result, wanted, atol=1e-4)


BYTES = """func.func @main(%x: tensor<37xi8>, %y: tensor<37xi8>) -> tensor<37xi8> {
  %0 = arith.subi %x, %y : tensor<37xi8>
  return %0 : tensor<37xi8>
}"""


def test_bytes_that_are_stored_atomically_in_words_do_not_race(rng):
    x, y = rng.integers(-128, 128, (2, 37)).astype(np.int8)
    module = finished(BYTES, TARGETS["vulkan"])
    assert "spirv.AtomicOr" in str(module)
    assert np.array_equal(module["main"](x, y), x - y)
    (command,) = module["main"].record(x, y).commands
    checked = command.inspect()
    assert not checked.findings
    assert checked.workgroups == (1, 1, 1)
    assert checked.writers(2)[:37].tolist() == [0] * 37
    (export,), memory = module.exports.values(), np.full(40, 9, np.int8)
    export.dispatch({0: x, 1: y, 2: memory[:37]})
    assert np.array_equal(memory, [*(x - y), 9, 9, 9])


def on_iree(case):
    results = hx.iree.sources(case.text, case.flags)["main"](*case.inputs, device="iree")
    assert not agree(results, case.wanted)
    return results if isinstance(results, tuple) else [results]


def test_a_lost_sign_gives_irees_wrong_answer_from_the_conversion_on():
    text, flags, inputs, _ = case = miscompile("signed_product")
    assert agree(finished(text, flags)["main"](*inputs), on_iree(case))
    command = hx.iree.sources(text, flags)["main"].record(*inputs).commands[-1]
    check = hx.iree.trace(text, flags).check(command)
    assert check.first_difference.name == "iree-convert-to-spirv"


def test_a_shader_is_right_at_its_own_subgroup_size_and_as_wrong_as_iree_at_the_devices():
    text, flags, inputs, wanted = case = miscompile("argmax_after_transpose")
    module = finished(text, flags)
    assert agree(module["main"](*inputs), wanted)
    lanes = hx.device("vulkan").profile.limits["subgroup_size"]
    resized = hx.parse(str(module).replace("choices = [16]", f"choices = [{lanes}]"))
    assert agree(resized["main"](*inputs), on_iree(case))


def test_a_binding_that_ends_inside_a_word_has_its_last_byte():
    text, flags, (x, *others), wanted = case = miscompile("concatenated_bytes")
    main = finished(text, flags)["main"]
    assert agree(main(x, *others), wanted)
    cut = x.copy()
    cut[-1, -1] = 0  # For a word that is not all inside its binding, lavapipe reads zero.
    assert agree(main(cut, *others), on_iree(case))


def test_halves_that_are_read_as_floats_are_out_of_bounds():
    text, flags, inputs, _ = miscompile("half_maximum")
    with pytest.raises(hx.Error, match=r"(?s)out of bounds .* spirv.Load .* : f32"):
        finished(text, flags)["main"](*inputs)


def test_each_form_of_a_shader_in_a_log_runs_and_a_dropped_barrier_is_found():
    program = PROGRAMS["row_sum"]
    (x,) = program.inputs()
    trace = hx.iree.trace(program.text, TARGETS["ampere"])
    names = (
        "iree-convert-to-spirv",
        "spirv-lower-abi-attrs",
        "iree-codegen-propagate-dispatch-config",
        "iree-hal-conversion",
    )
    for name in names:
        result = trace[name].run(x, name="main_dispatch_0")
        np.testing.assert_allclose(result, x.sum(axis=1), atol=1e-4)
    assert not trace[names[1]].inspect(x).findings

    whole = str(finished(program.text, TARGETS["ampere"])).splitlines()
    unfenced = hx.parse("\n".join(line for line in whole if "ControlBarrier" not in line))
    findings = unfenced["main"].record(x).commands[-1].inspect().findings
    assert "race" in {finding.kind for finding in findings}


@pytest.mark.parametrize(
    ("name", "target", "stages"),
    [
        (
            "product_f16_f32",
            "ampere",
            [
                "iree-spirv-tile-to-cooperative-ops",
                "iree-spirv-vectorize-to-cooperative-ops",
                "iree-convert-to-spirv",
            ],
        ),
        ("product_i8", "valhall4", ["iree-spirv-convert-gpu-target"]),
    ],
    ids=["tiles of subgroups", "dot products outside a shader"],
)
def test_the_stages_on_the_way_to_a_shader_agree_with_numpy(name, target, stages):
    program = PROGRAMS[name]
    a, b = program.inputs()
    trace = hx.iree.trace(program.text, TARGETS[target])
    for stage in stages:
        wanted = a.astype(np.float64) @ b.astype(np.float64)
        np.testing.assert_allclose(trace[stage].run(a, b), wanted, atol=1e-4)
    assert not trace[stages[0]].inspect(a, b).findings
