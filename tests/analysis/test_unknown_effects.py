"""An op that we do not know is never said to read or to write."""

import re

import numpy as np
import pytest
import real_iree
from kernels import kernel

import hal_explore as hx

FAT = "memref<8xf32, #amdgpu.address_space<fat_raw_buffer>>"
SUBSPANS = """%c0 = arith.constant 0 : index
%in = SUBSPAN(0) flags(ReadOnly) : memref<8xf32>
%out = SUBSPAN(1) : memref<8xf32>
"""
THROUGH_A_CAST = f"""{SUBSPANS}%cast = vendor.buffer_cast %in : memref<8xf32> to {FAT}
%v = vector.load %cast[%c0] : {FAT}, vector<8xf32>
vector.store %v, %out[%c0] : memref<8xf32>, vector<8xf32>"""
X = np.arange(8, dtype=np.float32)


def test_pictures_say_what_is_unknown():
    export = kernel(THROUGH_A_CAST)
    assert [subspan.access for subspan in export.subspans] == ["unknown", "writeonly"]
    assert "vendor.buffer_cast may read or write binding 0" in repr(export)
    for shown in (export.subspans, export.layout):
        assert "access unknown" in shown._repr_html_()
        assert "readwrite" not in shown._repr_html_()


@pytest.mark.parametrize(
    "run",
    [
        lambda export: export(X),
        lambda export: export.inspect(X),
        lambda export: export.dispatch({(0, 0): X.tobytes(), (0, 1): X.copy()}),
    ],
)
def test_the_kernel_is_refused_by_the_name_of_the_op(run):
    with pytest.raises(hx.Error, match=r"cannot run 'vendor\.buffer_cast'"):
        run(kernel(THROUGH_A_CAST))


def test_a_memref_that_a_helper_returns_keeps_its_access():
    helper = "func.func private @same(%m: memref<8xf32>) -> memref<8xf32> {\nreturn %m : memref<8xf32>\n}"
    body = f"""{SUBSPANS}%from = func.call @same(%in) : (memref<8xf32>) -> memref<8xf32>
        memref.copy %from, %out : memref<8xf32> to memref<8xf32>"""
    np.testing.assert_array_equal(kernel(body, extra=helper)(X), X)


def test_memrefs_that_a_loop_carries_keep_their_access():
    export = kernel(f"""{SUBSPANS}%c1 = arith.constant 1 : index
        %r:2 = scf.for %i = %c0 to %c1 step %c1 iter_args(%a = %in, %b = %out) -> (memref<8xf32>, memref<8xf32>) {{
          scf.yield %a, %b : memref<8xf32>, memref<8xf32>
        }}
        memref.copy %r#0, %r#1 : memref<8xf32> to memref<8xf32>""")
    assert [subspan.access for subspan in export.subspans] == ["readonly", "writeonly"]


def test_a_recording_has_no_finding_that_rests_on_a_guess():
    text = real_iree.sources("""func.func @main(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
      %0 = stablehlo.dot %x, %x : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
      %1 = stablehlo.dot %0, %0 : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
      %2 = stablehlo.reverse %1, dims = [0] : tensor<8x8xf32>
      %3 = stablehlo.dot %2, %0 : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
      return %3 : tensor<8x8xf32>
    }""")
    known = hx.parse(text)["main"].record("8x8xf32").commands[0]
    # The first kernel's loads and its store become ops that we do not know.
    text = re.sub(r"iree_tensor_ext\.dispatch\.tensor\.(load|store)", r"other.\1", text, count=3)
    recording = hx.parse(text)["main"].record("8x8xf32")
    first = recording.commands[0]
    assert not recording.findings
    assert (first.reads, first.writes, first.is_exact) == ((), (), False)
    assert first.unknown == (*known.reads, *known.writes)
    for shown in (recording, first):
        assert "may read or write" in repr(shown)
        assert "may read or write" in shown._repr_html_()
