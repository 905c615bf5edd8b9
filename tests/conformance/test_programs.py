"""IREE's end-to-end tests, which check themselves, where a checkout has them beside it."""

import pytest
import real_iree

import hal_explore as hx

FILES = sorted((real_iree.ROOT.parent / "shared/conformance/e2e").glob("*.mlir"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_correct_program_has_no_findings(path):
    for function in hx.load(path).functions.values():
        recording = function.record()
        assert recording.findings == []
        kernels = {each.name: each for each in recording.commands if each.bindings}
        for command in kernels.values():
            assert command.inspect().findings == []


@pytest.mark.parametrize("where", ["cpu", "vulkan"])
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_each_function_passes_its_own_checks(path, where):
    functions = hx.load(path).functions
    assert functions
    for function in functions.values():
        reason = None
        if (
            "softmax_large" in path.name
            and hx.device(where).limits.get("storage_range", 2**32) < 2**28
        ):
            reason = "storage range"
        if reason:
            with pytest.raises(hx.Error, match=reason):
                function(device=where)
        else:
            function(device=where)
