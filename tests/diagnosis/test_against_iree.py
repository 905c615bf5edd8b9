"""`compare` with real IREE on one side."""

import numpy as np
import pytest
from miscompiles import miscompile

import hal_explore as hx
from hal_explore.backends.iree import compiler

DEVICES = "cpu", "iree"


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("concatenated_bytes", "reduction_9x5_i8"),
        ("half_maximum", "broadcast_12x4_f16"),
    ],
)
def test_a_miscompiled_kernel_is_found(name, kernel):
    text, flags, inputs, wanted = miscompile(name)
    main = hx.iree.sources(text, flags)["main"]
    ours = main(*inputs)
    assert all(map(np.array_equal, ours if isinstance(ours, tuple) else [ours], wanted))
    comparison = hx.compare(main, *inputs, devices=DEVICES)
    assert comparison.first_difference.name.endswith(kernel)
    assert not comparison.ok
    for shown in (repr(comparison), comparison._repr_html_().replace("&#39;", "'")):
        assert "iree: IREE's kernels and runtime, on vulkan" in shown


def test_our_two_back_ends_say_that_iree_did_not_run():
    text, flags, inputs, _ = miscompile("half_maximum")
    comparison = hx.compare(hx.iree.sources(text, flags)["main"], *inputs)
    assert comparison.ok
    assert "IREE did not run" in repr(comparison)
    assert "IREE did not run" in comparison._repr_html_()


def test_a_wrong_program_of_right_dispatches_is_found():
    text, flags, inputs, wanted = miscompile("returned_argument")
    main = hx.parse(compiler.compile_to("input", text, flags, start=None))["main"]
    comparison = hx.compare(main, *inputs, devices=DEVICES)
    assert (comparison.first_difference, comparison.ok) == (None, False)
    assert "whole program: result 1 differs" in repr(comparison)
    assert np.array_equal(comparison.facts.whole.difference.elements.expected, wanted[1])
    from_sources = hx.compare(hx.iree.sources(text, flags)["main"], *inputs, devices=DEVICES)
    assert "earlier phases are not checked" in repr(from_sources)


def test_rounding_is_no_difference_and_one_compile_serves(rng, monkeypatch):
    shapes = (8, 32), (32, 24), (24,), (24, 10)
    inputs = [rng.standard_normal(shape, np.float32) for shape in shapes]
    compiles, compile = [], compiler.compile_vmfb
    monkeypatch.setattr(
        compiler,
        "compile_vmfb",
        lambda *given, **named: compiles.append(1) or compile(*given, **named),
    )
    classify = hx.parse(str(hx.example("mlp")))["classify"]
    comparison = hx.compare(classify, *inputs, devices=DEVICES)
    assert comparison.ok, comparison
    assert (len(comparison.recording.commands), len(compiles)) == (3, 1)
    assert not hx.compare(classify, *inputs, devices=DEVICES[::-1], rtol=0, atol=0).ok
