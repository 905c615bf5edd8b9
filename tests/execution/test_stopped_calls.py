"""When one dispatch cannot run, those before it can still be looked at."""

import pickle

import numpy as np
import pytest
import real_iree

import hal_explore as hx

PROGRAM = """
func.func @main(%x: tensor<4xi32>, %y: tensor<4xi32>) -> tensor<4xi32> {
  %sum = arith.addi %x, %x : tensor<4xi32>
  %first = util.optimization_barrier %sum : tensor<4xi32>
  %quotient = arith.divsi %first, %y : tensor<4xi32>
  %second = util.optimization_barrier %quotient : tensor<4xi32>
  %product = arith.muli %second, %second : tensor<4xi32>
  return %product : tensor<4xi32>
}"""
X = np.arange(4, dtype=np.int32)


@pytest.fixture(params=["division by zero", "cannot run 'acme.divide'"])
def failing(request):
    """A function whose second dispatch fails when it runs, or when it is compiled; and the cause."""
    text = real_iree.sources(PROGRAM)
    if "acme" in request.param:
        text = text.replace("arith.divsi", "acme.divide")
    return hx.parse(text)["main"], request.param


@pytest.mark.parametrize("name", ["cpu", "vulkan"])
def test_the_error_of_a_call_leads_to_the_earlier_values(failing, name):
    main, cause = failing
    x = X.copy()
    with pytest.raises(hx.Error, match=cause) as caught:
        main(x, X, device=name)
    x[:] = -1
    recording = caught.value.recording
    first, second = recording.commands
    np.testing.assert_array_equal(first.outputs[0], 2 * X)
    np.testing.assert_array_equal(second.inputs[0], 2 * X)
    with pytest.raises(hx.Error, match=cause):
        _ = second.outputs
    assert [(found.kind, found.command) for found in recording.findings] == [("stopped", 1)]
    assert cause in recording.error.message
    assert "2 commands until it stopped" in repr(recording)
    assert ".recording" in caught.value._render_traceback_()[-1]
    assert pickle.loads(pickle.dumps(caught.value)).message == caught.value.message


def test_other_errors_have_no_recording(failing):
    with pytest.raises(hx.Error) as caught:
        failing[0](X, X[:2])
    assert caught.value.recording is None


def test_a_later_command_says_which_one_did_not_run(failing):
    main, cause = failing
    recording = main.record(X, X)
    assert recording.error is None
    with pytest.raises(hx.Error, match=f"since command 1 did not run: .*{cause}"):
        _ = recording.commands[2].inputs


def test_a_comparison_claims_only_what_ran(failing):
    main, cause = failing
    comparison = hx.compare(main, X, X)
    assert cause in comparison.error.message
    np.testing.assert_array_equal(comparison.recording.commands[0].outputs[0], 2 * X)
    assert "first difference: unknown; none in the 1 command that ran" in repr(comparison)
    assert "stopped at command 1" in comparison._html()
    for attribute in ("first_difference", "first_nan"):
        with pytest.raises(hx.Error, match=f"the comparison stopped.*{cause}"):
            getattr(comparison, attribute)
