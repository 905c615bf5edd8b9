"""FLOPs and bytes, against counts that follow from the shapes."""

import pytest
import real_iree

import hal_explore as hx

PRODUCT = """func.func @main(%x: tensor<?x5x{0}>, %w: tensor<5x7x{0}>, %y: tensor<?x7x{0}>) -> tensor<?x7x{0}> {{
  %0 = linalg.matmul ins(%x, %w : tensor<?x5x{0}>, tensor<5x7x{0}>) outs(%y : tensor<?x7x{0}>) -> tensor<?x7x{0}>
  return %0 : tensor<?x7x{0}>
}}"""
LOOPING = """func.func @main(%x: tensor<6xf32>, %n: tensor<6xi32>) -> tensor<6xf32> {{
  %0 = linalg.map ins(%x, %n : tensor<6xf32>, tensor<6xi32>) outs(%x : tensor<6xf32>) (%a: f32, %count: i32, %o: f32) {{
    %zero = arith.constant 0 : i32
    %two = arith.constant 2 : i32
    %five = arith.constant 5 : i32
    %r = scf.for %i = %zero to {} step %two iter_args(%s = %a) -> f32 : i32 {{
      %t = math.fma %s, %a, %a : f32
      %e = math.exp %t : f32
      scf.yield %e : f32
    }}
    linalg.yield %r : f32
  }}
  return %0 : tensor<6xf32>
}}"""


def dispatches(text, *shapes):
    return [
        command for command in hx.parse(text)["main"].record(*shapes).commands if command.bindings
    ]


@pytest.mark.parametrize("rows", [3, 11])
@pytest.mark.parametrize("compile", [str, real_iree.sources], ids=["input", "sources"])
def test_a_product_follows_its_dynamic_shape(compile, rows):
    (command,) = dispatches(
        compile(PRODUCT.format("f32")), f"{rows}x5xf32", "5x7xf32", f"{rows}x7xf32"
    )
    assert command.flops == 2 * rows * 5 * 7
    assert command.bytes == 4 * (rows * 5 + 5 * 7 + 2 * rows * 7)
    assert command.seconds is None


@pytest.mark.parametrize(("type", "flops"), [("i32", 0), ("complex<f32>", None)])
def test_integers_do_not_count_and_complex_numbers_are_unknown(type, flops):
    shapes = (f"{shape}x{type}" for shape in ("3x5", "5x7", "3x7"))
    assert dispatches(PRODUCT.format(type), *shapes)[0].flops == flops


@pytest.mark.parametrize(("bound", "flops"), [("%five", 6 * 3 * 3), ("%count", None)])
def test_a_loop_counts_unless_the_data_bound_it(bound, flops):
    assert dispatches(LOOPING.format(bound), "6xf32", "6xi32")[0].flops == flops


def test_a_compiled_kernel_has_neither():
    flags = *real_iree.CPU, "--compile-to=hal"
    text = real_iree.tool("iree-compile", "-", *flags, text=PRODUCT.format("f32")).stdout
    (command,) = dispatches(text, "3x5xf32", "5x7xf32", "3x7xf32")
    assert (command.flops, command.bytes) == (None, None)


def test_the_bytes_of_a_gather_are_shown_as_a_bound():
    text = """func.func @main(%table: tensor<64xf32>, %at: tensor<2xi32>) -> tensor<2xf32> {
      %e = tensor.empty() : tensor<2xf32>
      %0 = linalg.map ins(%at : tensor<2xi32>) outs(%e : tensor<2xf32>) (%i: i32, %o: f32) {
        %index = arith.index_cast %i : i32 to index
        %v = tensor.extract %table[%index] : tensor<64xf32>
        linalg.yield %v : f32
      }
      return %0 : tensor<2xf32>
    }"""
    assert "≤ 272 B" in repr(hx.parse(text)["main"].profile("64xf32=1", "2xi32=3", roof=False))
