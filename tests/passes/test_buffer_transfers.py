"""Programs at `executable-configurations`, whose kernels move tensors to and from memrefs."""

from functools import cache

import numpy as np
import pytest
import real_iree
from iree.compiler import tools
from kernels import executable, kernel

import hal_explore as hx

TARGETS = {
    "llvm-cpu": real_iree.CPU,
    "vulkan": ["--iree-hal-target-device=vulkan"],
    "hip": ["--iree-hal-target-device=hip", "--iree-rocm-target=gfx942"],
    "cuda": ["--iree-hal-target-device=cuda", "--iree-cuda-target=sm_80"],
}
PROGRAM = """
func.func @main(%x: tensor<6x10xf32>, %w: tensor<10x5xf32>, %rows: tensor<?x16xf32>)
    -> (tensor<6x15xf32>, tensor<?x16xf32>) {
  %0 = stablehlo.dot %x, %w : (tensor<6x10xf32>, tensor<10x5xf32>) -> tensor<6x5xf32>
  %1 = stablehlo.concatenate %0, %x, dim = 1 : (tensor<6x5xf32>, tensor<6x10xf32>) -> tensor<6x15xf32>
  %2 = stablehlo.multiply %rows, %rows : tensor<?x16xf32>
  return %1, %2 : tensor<6x15xf32>, tensor<?x16xf32>
}
"""
X, W, ROWS = (
    np.arange(np.prod(shape), dtype=np.float32).reshape(shape) % 7
    for shape in ((6, 10), (10, 5), (3, 16))
)


@cache
def compiled(target, phase="executable-configurations"):
    return tools.compile_str(
        PROGRAM, extra_args=[*TARGETS[target], f"--compile-to={phase}"]
    ).decode()


@pytest.mark.parametrize("target", TARGETS)
def test_a_configured_program_runs(target):
    module = hx.parse(compiled(target))
    assert real_iree.canonical(str(module)) == real_iree.canonical(compiled(target))
    for device in ("cpu", "vulkan"):
        joined, squares = module["main"](X, W, ROWS, device=device)
        np.testing.assert_array_equal(joined, np.hstack([X @ W, X]))
        np.testing.assert_array_equal(squares, ROWS * ROWS)


def test_it_touches_the_bytes_that_its_sources_do():
    def touched(recording):
        return [
            [(span.buffer.name, span.offset, span.length) for span in spans]
            for command in recording.commands
            for spans in (command.reads, command.writes)
        ]

    sources, configured = (
        hx.parse(text)["main"].record(X, W, ROWS)
        for text in (compiled("hip", "executable-sources"), compiled("hip"))
    )
    assert touched(configured) == touched(sources)
    assert not configured.findings
    for command in configured.commands:
        assert command.is_exact
        assert not command.inspect().findings


def test_a_configured_kernel_is_shared_among_workgroups():
    type = "512x512xf32"
    export = kernel(f"""%in = SUBSPAN(0) : memref<{type}>
      %out = SUBSPAN(1) : memref<{type}>
      %x = iree_codegen.load_from_buffer %in : memref<{type}> -> tensor<{type}>
      %y = arith.addf %x, %x : tensor<{type}>
      iree_codegen.store_to_buffer %y, %out : tensor<{type}> into memref<{type}>""")
    run = export.inspect(f"{type}=1")
    assert not run.findings
    assert len(np.unique(run.writers(1))) > 1


def test_a_loaded_tensor_keeps_its_values_when_its_memref_is_written(device):
    export = kernel("""%c0 = arith.constant 0 : index
      %nine = arith.constant 9 : i32
      %in = SUBSPAN(0) : memref<4xi32>
      %out = SUBSPAN(1) : memref<4xi32>
      %x = iree_codegen.load_from_buffer %in : memref<4xi32> -> tensor<4xi32>
      memref.store %nine, %in[%c0] : memref<4xi32>
      iree_codegen.store_to_buffer %x, %out : tensor<4xi32> into memref<4xi32>
      %first = memref.load %out[%c0] : memref<4xi32>
      %twice = arith.addi %first, %first : i32
      memref.store %twice, %out[%c0] : memref<4xi32>""")
    results = export("4xi32=1 2 3 4", "4xi32=0", device=device)
    np.testing.assert_array_equal(results, [[9, 2, 3, 4], [2, 2, 3, 4]])


def test_a_tensor_must_have_the_shape_of_its_memref():
    export = kernel("""%n = CONSTANT(0) : index
      %in = SUBSPAN(0) : memref<4xi32>
      %out = SUBSPAN(1) : memref<?xi32>{%n}
      %x = iree_codegen.load_from_buffer %in : memref<4xi32> -> tensor<4xi32>
      iree_codegen.store_to_buffer %x, %out : tensor<4xi32> into memref<?xi32>""")
    np.testing.assert_array_equal(export("4xi32=1 2 3 4", constants=[4]), [1, 2, 3, 4])
    with pytest.raises(hx.Error, match="dimension 0 is 4 and 3"):
        export("4xi32=1", constants=[3])


FAT = "memref<8xf32, #amdgpu.address_space<fat_raw_buffer>>"
THROUGH_A_CAST = f"""%c0 = arith.constant 0 : index
%bytes = arith.constant 8 : i64
%in = SUBSPAN(0) : memref<8xf32>
%out = SUBSPAN(1) : memref<8xf32>
%cast = amdgpu.fat_raw_buffer_cast %in boundsCheck(false) resetOffset : memref<8xf32> to {FAT}
%v = vector.load %cast[%c0] : {FAT}, vector<8xf32>
vector.store %v, %out[%c0] : memref<8xf32>, vector<8xf32>"""


@pytest.mark.parametrize("flags", [(), ("print_generic_op_form",)])
def test_a_buffer_cast_is_a_view(flags):
    export = hx.parse(real_iree.canonical(executable(THROUGH_A_CAST), *flags))["kernel"]
    assert [subspan.access for subspan in export.subspans] == ["readonly", "writeonly"]
    x = np.arange(8, dtype=np.float32)
    np.testing.assert_array_equal(export(x), x)
