"""Scatter, sort, top-k, scan and FFT of `iree_linalg_ext`, against NumPy and IREE."""

import numpy as np
import pytest
import real_iree
from kernels import kernel, tensor_body, type_of, whole

import hal_explore as hx

REPLACE = "iree_linalg_ext.yield %x : f32"
ADD = "%z = arith.addf %x, %y : f32\niree_linalg_ext.yield %z : f32"
SUBTRACT = "%z = arith.subf %x, %y : f32\niree_linalg_ext.yield %z : f32"


def region(body, more=""):
    return f"{{\n^bb0(%x: f32, %y: f32{more}):\n{body}\n}}"


def ordered_by(predicate, more=""):
    return region(f"%z = arith.cmpf {predicate}, %x, %y : f32\niree_linalg_ext.yield %z : i1", more)


def tensors(*arrays):
    return ", ".join(f"tensor<{type_of(array)}>" for array in arrays)


def on_tensors(inputs, outputs, op):
    """A kernel of `%a`, `%b`, ... that stores the results of `op`, which have the types of `outputs`."""
    names = ", ".join(f"%r{number}" for number in range(len(outputs)))
    body = f"{names} = {op} {tensors(*outputs)}"
    return kernel(tensor_body([*map(type_of, inputs)], [*map(type_of, outputs)], body))


def check(export, inputs, expected, device):
    results = export(*inputs, device=device)
    for result, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
        np.testing.assert_array_equal(result, wanted)
    if device == hx.device("cpu"):
        assert not export.inspect(*inputs).findings


def numbers(rng, *shape):
    """Few enough different ones that many are equal."""
    return rng.integers(-9, 10, shape).astype(np.float32)


def scatter_in_place(table, inputs, body, dimensions="0", *, unique=True):
    """Its last argument is the table, which it updates."""
    type = type_of(table)
    bound = f"!DISPATCH.tensor<readwrite:tensor<{type}>>"
    names = ", ".join(["%a", "%b", "%c"][: len(inputs)])
    text = f"""%table = SUBSPAN({len(inputs)}) : {bound}
%old = DISPATCH.tensor.load %table, {whole(type)} : {bound} -> tensor<{type}>
%new = iree_linalg_ext.scatter dimension_map = [{dimensions}] unique_indices({str(unique).lower()})
  ins({names} : {tensors(*inputs)}) outs(%old : tensor<{type}>) {region(body)} -> tensor<{type}>
DISPATCH.tensor.store %new, %table, {whole(type)} : tensor<{type}> -> {bound}"""
    return kernel(tensor_body([*map(type_of, inputs)], [], text))


def test_scatter_with_swapped_indices_a_mask_and_short_slices(device, rng):
    table, updates = numbers(rng, 4, 5, 6), numbers(rng, 2, 2, 3)
    indices = np.array([[[4, 0], [1, 3]], [[99, -1], [0, 2]]], np.int64)
    mask = np.array([[True, True], [False, True]])
    expected = table.copy()
    for (column, row), update in zip(indices[mask], updates[mask], strict=True):
        expected[row, column, :3] = update - table[row, column, :3]
    inputs = [updates, indices, mask]
    check(scatter_in_place(table, inputs, SUBTRACT, "1, 0"), [*inputs, table], [expected], device)


def test_scatter_applies_repeated_indices_in_order(device, rng):
    table, updates = numbers(rng, 5, 700), numbers(rng, 30, 700)
    indices = rng.integers(0, 5, 30).astype(np.int32)
    expected = table.copy()
    for index, update in zip(indices, updates, strict=True):
        expected[index] = update - expected[index]
    export = scatter_in_place(table, [updates, indices], SUBTRACT, unique=False)
    check(export, [updates, indices, table], [expected], device)


def test_scatter_into_a_copy_leaves_the_original(device, rng):
    table, updates, indices = numbers(rng, 9), numbers(rng, 3), np.array([[7], [0], [7]], np.int32)
    expected = table.copy()
    np.add.at(expected, indices[:, 0], updates)
    op = f"""iree_linalg_ext.scatter dimension_map = [0] unique_indices(false)
      ins(%a, %b : {tensors(updates, indices)}) outs(%c : {tensors(table)}) {region(ADD)} ->"""
    inputs = [updates, indices, table]
    check(on_tensors(inputs, [table], op), inputs, [expected], device)


def test_scatter_into_a_copy_is_a_phase_of_its_own_on_vulkan(gpu, rng):
    table, updates = numbers(rng, 300, 70), numbers(rng, 100, 70)
    indices = rng.permutation(300)[:100].astype(np.int32)
    expected = table.copy()
    expected[indices] += updates
    op = f"""iree_linalg_ext.scatter dimension_map = [0] unique_indices(true)
      ins(%a, %b : {tensors(updates, indices)}) outs(%c : {tensors(table)}) {region(ADD)} ->"""
    export = on_tensors([updates, indices, table], [table], op)
    check(export, [updates, indices, table], [expected], gpu)
    assert "kernel.phases = 2" in export.lower("vulkan")["kernel-split-phases"].text


def test_scatter_touches_only_its_rows_and_shares_them_among_workgroups(rng):
    table, updates = numbers(rng, 64, 4096), numbers(rng, 3, 4096)
    indices = np.array([5, 60, 17], np.int32)
    export = scatter_in_place(table, [updates, indices], REPLACE)
    run = export.inspect(updates, indices, table)
    writers = run.writers(2).reshape(64, -1)
    assert list(np.flatnonzero((writers >= 0).any(1))) == [5, 17, 60]
    assert len(np.unique(writers[indices])) > 1
    assert (run.readers(2) < 0).all()


@pytest.mark.parametrize("index", [5, -1])
def test_scatter_checks_its_indices(device, rng, index):
    table, updates, indices = numbers(rng, 5, 2), numbers(rng, 2, 2), np.array([1, index], np.int32)
    export = scatter_in_place(table, [updates, indices], REPLACE)
    message = f"index {index} is out of bounds for dimension 0, of extent 5"
    with pytest.raises(hx.Error, match=message):
        export(updates, indices, table, device=device)
    (finding,) = export.inspect(updates, indices, table).findings
    assert message in finding.message


@pytest.mark.parametrize(
    ("shape", "axis", "predicate"), [((3, 37, 2), 1, "olt"), ((64,), 0, "oge"), ((4, 1), 1, "olt")]
)
def test_sort_is_stable(device, rng, shape, axis, predicate):
    keys = numbers(rng, *shape)
    tags = rng.integers(0, 1000, shape).astype(np.int32)
    order = np.argsort(keys if predicate == "olt" else -keys, axis, kind="stable")
    both = tensors(keys, tags)
    op = f"""iree_linalg_ext.sort dimension({axis}) ins(%a, %b : {both}) outs(%e0, %e1 : {both})
      {ordered_by(predicate, ", %i: i32, %j: i32")} ->"""
    expected = [np.take_along_axis(array, order, axis) for array in (keys, tags)]
    check(on_tensors([keys, tags], expected, op), [keys, tags], expected, device)


def test_sort_of_a_row_too_long_for_a_quadratic_one(rng):
    """In the syntax that has no inputs. NaNs have no order, but no element may be lost."""
    keys = rng.standard_normal(1_000_003).astype(np.float32)
    op = f"iree_linalg_ext.sort dimension(0) outs(%a : {tensors(keys)}) {ordered_by('olt')} ->"
    export = on_tensors([keys], [keys], op)
    np.testing.assert_array_equal(export(keys), np.sort(keys))
    keys[::7] = np.nan
    np.testing.assert_array_equal(np.sort(export(keys)), np.sort(keys))


def test_sort_on_memrefs(device, rng):
    keys = numbers(rng, 3, 10)
    export = kernel(f"""%keys = SUBSPAN(0) : memref<3x10xf32>
      iree_linalg_ext.sort dimension(1) outs(%keys : memref<3x10xf32>) {ordered_by("olt")}""")
    check(export, [keys], [np.sort(keys)], device)


@pytest.mark.parametrize("name", ["topk", "topk_v2"])
def test_top_k_prefers_the_first_of_equal_values(device, rng, name):
    values = numbers(rng, 40, 3)
    order = np.argsort(-values, 0, kind="stable")[:6].astype(np.int32)
    expected = [np.take_along_axis(values, order, 0), order]
    starts = [np.full((6, 3), -np.inf, np.float32), np.full((6, 3), 2**31 - 1, np.int32)]
    op = f"""iree_linalg_ext.{name} dimension(0) ins(%a : {tensors(values)})
      outs(%b, %c : {tensors(*starts)}) {ordered_by("ogt")} ->"""
    export = on_tensors([values, *starts], expected, op)
    check(export, [values, *starts], expected, device)


@pytest.mark.parametrize("inclusive", ["true", "false"])
def test_scan(device, rng, inclusive):
    values, starts = numbers(rng, 3, 11, 2), numbers(rng, 3, 2)
    terms = values if inclusive == "true" else np.hstack([starts[:, None], values[:, :-1]])
    totals = np.subtract.accumulate(terms, 1)
    op = f"""iree_linalg_ext.scan dimension(1) inclusive({inclusive}) ins(%a : {tensors(values)})
      outs(%e0, %b : {tensors(values, starts)}) {region(SUBTRACT)} ->"""
    expected = [totals, totals[:, -1]]
    check(on_tensors([values, starts], expected, op), [values, starts], expected, device)


def fft_stages(type, stages):
    lines = []
    parts = "%a, %b"
    for stage in stages:
        results = "%r0, %r1" if stage == stages[-1] else f"%real{stage}, %imaginary{stage}"
        lines.append(f"""%s{stage} = arith.constant {stage} : index
          {results} = iree_linalg_ext.fft ins(%s{stage} : index)
          outs({parts} : tensor<{type}>, tensor<{type}>) : tensor<{type}>, tensor<{type}>""")
        parts = results
    return kernel(tensor_body([type] * 2, [type] * 2, "\n".join(lines)))


def test_fft_without_coefficients(device, rng):
    signal = numbers(rng, 2, 8) + 1j * numbers(rng, 2, 8)
    shuffled = signal[:, [0, 4, 2, 6, 1, 5, 3, 7]]
    export = fft_stages("2x8xf32", [1, 2, 3])
    real, imaginary = map(np.asarray, export(shuffled.real, shuffled.imag, device=device))
    np.testing.assert_allclose(real + 1j * imaginary, np.fft.fft(signal), atol=1e-4)


@pytest.mark.parametrize("stage", [0, 4, 70])
def test_fft_refuses_a_stage_that_its_rows_lack(rng, stage):
    with pytest.raises(hx.Error, match=f"a transform of 8 elements has no stage {stage}"):
        fft_stages("8xf32", [stage])(numbers(rng, 8), numbers(rng, 8))


PROGRAM = f"""
func.func @main(%matrix: tensor<?x?xf32>, %table: tensor<50x16xf32>, %rows: tensor<6x1xi32>, %u: tensor<6x16xf32>)
    -> (tensor<?x?xf32>, tensor<?x?xf32>, tensor<50x16xf32>, tensor<6x3xf32>, tensor<6x3xi32>, tensor<6x9xcomplex<f32>>) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %matrix, %c0 : tensor<?x?xf32>
  %n = tensor.dim %matrix, %c1 : tensor<?x?xf32>
  %empty = tensor.empty(%m, %n) : tensor<?x?xf32>
  %sorted = iree_linalg_ext.sort dimension(1) ins(%matrix : tensor<?x?xf32>) outs(%empty : tensor<?x?xf32>)
    {ordered_by("olt")} -> tensor<?x?xf32>
  %one = arith.constant 1.0 : f32
  %row = tensor.empty(%n) : tensor<?xf32>
  %ones = linalg.fill ins(%one : f32) outs(%row : tensor<?xf32>) -> tensor<?xf32>
  %scan:2 = iree_linalg_ext.scan dimension(0) inclusive(false) ins(%matrix : tensor<?x?xf32>)
    outs(%empty, %ones : tensor<?x?xf32>, tensor<?xf32>) {region(SUBTRACT)} -> tensor<?x?xf32>, tensor<?xf32>
  %doubled = arith.addf %u, %u : tensor<6x16xf32>
  %scattered = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false)
    ins(%doubled, %rows : tensor<6x16xf32>, tensor<6x1xi32>) outs(%table : tensor<50x16xf32>)
    {region(SUBTRACT)} -> tensor<50x16xf32>
  %top:2 = chlo.top_k(%u, k = 3) : tensor<6x16xf32> -> (tensor<6x3xf32>, tensor<6x3xi32>)
  %spectrum = stablehlo.fft %u, type = RFFT, length = [16] : (tensor<6x16xf32>) -> tensor<6x9xcomplex<f32>>
  return %sorted, %scan#0, %scattered, %top#0, %top#1, %spectrum
    : tensor<?x?xf32>, tensor<?x?xf32>, tensor<50x16xf32>, tensor<6x3xf32>, tensor<6x3xi32>, tensor<6x9xcomplex<f32>>
}}
"""


@pytest.fixture(scope="module")
def program():
    """IREE's sources for it, some arguments, and IREE's results."""
    rng = np.random.default_rng(0)
    rows = np.array([[3], [49], [3], [0], [7], [49]], np.int32)
    arguments = numbers(rng, 5, 21), numbers(rng, 50, 16), rows, numbers(rng, 6, 16)
    expected = real_iree.run(PROGRAM, "main", *(argument.copy() for argument in arguments))
    return real_iree.sources(PROGRAM), arguments, expected


def test_a_program_agrees_with_iree(device, program):
    text, arguments, expected = program
    results = hx.parse(text)["main"](*arguments, device=device)
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, atol=1e-4)


def test_each_stage_of_a_scatter_reads_back_and_runs(rng):
    inputs = numbers(rng, 2, 3), np.array([3, 1], np.int32), numbers(rng, 4, 3)
    expected = inputs[2].copy()
    expected[inputs[1]] += inputs[0]
    trace = scatter_in_place(inputs[2], inputs[:2], ADD).lower()
    for name in ("kernel-generalize", "kernel-distribute", "kernel-bufferize"):
        np.testing.assert_array_equal(hx.parse(trace[name].text)["kernel"](*inputs), expected)


def test_a_program_prints_back_and_has_exact_ranges_and_no_findings(program):
    text, arguments, _ = program
    module = hx.parse(text)
    assert real_iree.canonical(str(module)) == real_iree.canonical(text)
    generic = str(hx.parse(real_iree.canonical(text, "print_generic_op_form")))
    assert '"iree_linalg_ext.' not in generic
    recording = module["main"].record(*arguments)
    assert not recording.findings
    for command in recording.commands:
        assert command.is_exact
        assert command.name in ("fill", "copy") or not command.inspect().findings
