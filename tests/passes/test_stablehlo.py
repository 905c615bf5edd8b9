"""StableHLO runs as its spec says, or is refused by name."""

import numpy as np
import pytest
import real_iree
from stablehlo_cases import CASES, OPEN_IN_THE_SPEC, STRUCTURED, I, J, M, case

import hal_explore as hx
from hal_explore.reader.printer import print_ir
from hal_explore.reader.stablehlo import to_generic_form
from hal_explore.reader.text import read_text


def module_of(cases):
    return "".join(one.text(f"f{number}") for number, one in enumerate(cases))


def check(function, one, **options):
    results = function(*one.inputs, **options)
    for result, wanted in zip(
        results if len(one.wanted) > 1 else [results], one.wanted, strict=True
    ):
        result = np.asarray(result)
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        result, wanted = result.astype(np.float64), wanted.astype(np.float64)
        np.testing.assert_allclose(result, wanted, rtol=1e-6)
        assert np.array_equal(np.signbit(result[wanted == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.parametrize("one", CASES, ids=lambda one: one.op.split()[0].partition("(")[0])
def test_an_op_gives_numpys_result(one):
    check(hx.parse(one.text())["main"], one)


def test_iree_agrees_where_the_spec_is_silent():
    module = hx.parse(module_of(OPEN_IN_THE_SPEC))
    for number, one in enumerate(OPEN_IN_THE_SPEC):
        check(module[f"f{number}"], one, device="iree")


@pytest.mark.parametrize("flags", [(), ("enable_debug_info",)])
def test_the_generic_form_is_the_same_program_to_iree(flags):
    text = module_of(CASES)
    module = read_text(real_iree.canonical(text, *flags), "cases")
    to_generic_form(module)
    printed = str(print_ir(module))
    assert " stablehlo." not in printed
    assert real_iree.canonical(printed) == real_iree.canonical(text)


def test_irees_generic_form_runs():
    module = hx.parse(real_iree.canonical(module_of(STRUCTURED), "print_generic_op_form"))
    for number, one in enumerate(STRUCTURED):
        check(module[f"f{number}"], one)


def test_constants_and_calls_run_and_the_module_stays_as_written():
    module = hx.parse("""
    func.func @main(%x: tensor<2xui8>) -> (tensor<ui8>, tensor<i32>) {
      %c = stablehlo.constant dense<[200, 3]> : tensor<2xui8>
      %low = stablehlo.constant dense<0> : tensor<ui8>
      %0 = stablehlo.maximum %x, %c {mhlo.sharding = "{replicated}"} : tensor<2xui8>
      %1 = stablehlo.reduce(%0 init: %low) applies stablehlo.maximum across dimensions = [0]
          : (tensor<2xui8>, tensor<ui8>) -> tensor<ui8>
      %2 = call @widen(%1) : (tensor<ui8>) -> tensor<i32>
      return %1, %2 : tensor<ui8>, tensor<i32>
    }
    func.func private @widen(%x: tensor<ui8>) -> tensor<i32> {
      %0 = stablehlo.convert %x : (tensor<ui8>) -> tensor<i32>
      return %0 : tensor<i32>
    }""")
    before = str(module)
    assert [np.asarray(x).item() for x in module["main"](np.uint8([1, 100]))] == [200, 200]
    assert {command.line for command in module["main"].record("2xui8").commands} == {5, 6, 12}
    assert str(module) == before


SUM = "reduce(%a init: %b) applies stablehlo.{} across dimensions = {}".format
ZERO, SQUARE = np.float32(0), M[:, :4]
REFUSED = {
    "'stablehlo.cholesky' in": case("cholesky %a, lower = true", [SQUARE], SQUARE),
    "'stablehlo.power' on i8": case("power %a, %b", [I, J], I),
    "with TOTALORDER": case("compare LT, %a, %b, TOTALORDER", [M, M], M > 0),
    "with 'result_accuracy'": case("exponential %a {result_accuracy = 1}", [M], M),
    "its 'algorithm'": case(
        "dot_general %a, %b, contracting_dims = [0] x [0], algorithm = <>", [I, J], I[0]
    ),
    "from f32 to f16": case("dot %a, %b", [M, M[0]], np.float16(M[:, 0])),
    "across no dimensions": case(SUM("add", []), [M, ZERO], M),
    "whose body has 'stablehlo.xor' on f32": case(SUM("xor", [0]), [M, ZERO], M[0]),
    r"with the dimensions \[0, 2\]": case("transpose %a, dims = [0, 2]", [M], M),
    "results disagree": case("slice %a [0:2, 0:5]", [M], M),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_is_not_understood_is_refused_if_it_is_reached(reason):
    refused, right = REFUSED[reason], case("abs %a", [I], np.abs(I))
    module = hx.parse(refused.text() + right.text("other"))
    with pytest.raises(hx.Error, match=reason):
        module["main"](*refused.inputs)
    check(module["other"], right)


@pytest.mark.parametrize("type", ["tensor<?xf32>", "tensor<2xcomplex<f32>>"])
def test_other_types_are_refused(type):
    module = hx.parse(f"""func.func @main(%x: {type}) -> {type} {{
      %0 = stablehlo.negate %x : {type}
      return %0 : {type}
    }}""")
    with pytest.raises(hx.Error) as caught:
        module["main"](np.ones(2, np.complex64 if "complex" in type else np.float32))
    assert f"cannot run 'stablehlo.negate' on {type}" in str(caught.value)
