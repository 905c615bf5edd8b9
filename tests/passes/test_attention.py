"""`iree_linalg_ext.attention` and `online_attention`, against NumPy and IREE."""

import kernels
import ml_dtypes
import numpy as np
import pytest
import real_iree

import hal_explore as hx

PLAIN = ("b m k", "b j k", "b j n", "b m n")
"""The loops of the query, key, value and result."""
UNCHANGED = "iree_linalg_ext.yield %score : f32"
NATURAL = ", decomposition_config = {use_exp2 = false}"
CAPPED = "%capped = math.tanh %score : f32\niree_linalg_ext.yield %capped : f32"
CAUSAL = """
%row = iree_linalg_ext.index 1 : index
%column = iree_linalg_ext.index 2 : index
%seen = arith.cmpi ule, %column, %row : index
%never = arith.constant 0xFF800000 : f32
%capped = math.tanh %score : f32
%kept = arith.select %seen, %capped, %never : f32
iree_linalg_ext.yield %kept : f32"""


def attention(types, outs, loops=PLAIN, mask="", region=UNCHANGED, config=""):
    """The op on `%a`, `%b`, `%c` and perhaps the mask `%d`. `outs` maps each output to its type."""
    is_online = len(outs) == 3
    rows = " ".join(loop for loop in loops[3].split() if loop != "n")
    used = [*loops[:3], "", *([mask] if mask else []), loops[3], *([rows] * 2 if is_online else [])]
    names = ", ".join(sorted({loop for own in used for loop in own.split()}))
    maps = ", ".join(f"affine_map<({names}) -> ({', '.join(own.split())})>" for own in used)
    ins = [f"tensor<{type}>" for type in types]
    element = types[0].rpartition("x")[2]
    ins.insert(3, element)
    results = ", ".join(f"tensor<{type}>" for type in outs.values())
    return f"""%scale = arith.constant 0.25 : {element}
{", ".join(f"%r{n}" for n in range(len(outs)))} = iree_linalg_ext.{"online_" if is_online else ""}attention
    <{{indexing_maps = [{maps}]{config}}}>
    ins(%a, %b, %c, %scale{", %d" if mask else ""} : {", ".join(ins)})
    outs({", ".join(outs)} : {results}) {{
^bb0(%score: f32):
{region}
}} -> {results}"""


def kernel_for(types, result, **options):
    body = attention(types, {"%e0": result}, **options)
    return kernels.kernel(kernels.tensor_body(types, [result], body))


def run(arrays, shape, device, **options):
    result = kernels.type_of(np.empty(shape, arrays[0].dtype))
    kernel = kernel_for([*map(kernels.type_of, arrays)], result, **options)
    return np.asarray(kernel(*arrays, device=device)).astype(np.float64)


def program(types, result, sizes="", **options):
    """A function. `sizes` defines `%e`, the output, if that is dynamic."""
    arguments = ", ".join(f"%{name}: tensor<{t}>" for name, t in zip("abcd", types, strict=False))
    return f"""func.func @main({arguments}) -> tensor<{result}> {{
{sizes or f"%e = tensor.empty() : tensor<{result}>"}
{attention(types, {"%e": result}, **options)}
return %r0 : tensor<{result}>
}}"""


def operands(rng, batch, queries, keys, depth=8, columns=5, dtype=np.float32):
    shapes = (batch, queries, depth), (batch, keys, depth), (batch, keys, columns)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def expected(q, k, v, change=lambda scores: scores):
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    weights = np.exp(change(q @ k.swapaxes(-1, -2) * 0.25))
    with np.errstate(invalid="ignore"):
        return weights @ v / weights.sum(-1, keepdims=True)


def test_a_mask_may_hide_whole_blocks_of_keys_and_whole_rows(rng, device):
    q, k, v = operands(rng, 2, 19, 300)
    mask = rng.random((2, 19, 300)) < 0.5
    mask[0, 3, :290] = mask[1, 4] = False
    found = run([q, k, v, mask], (2, 19, 5), device, mask="b m j")
    wanted = expected(q, k, v, lambda scores: np.where(mask, scores, -np.inf))
    assert np.isnan(wanted).sum() == 5
    np.testing.assert_allclose(found, wanted, atol=2e-6)


@pytest.mark.parametrize("where", ["cpu", "vulkan"])
class TestOnBothDevices:
    @pytest.mark.parametrize(
        ("dtype", "tolerance"), [(np.float16, 1e-3), (ml_dtypes.bfloat16, 8e-3)]
    )
    def test_narrow_floats_are_rounded_once(self, rng, where, dtype, tolerance):
        q, k, v = operands(rng, 3, 1, 140, dtype=dtype)
        bias = rng.standard_normal(140).astype(dtype)
        found = run([q, k, v, bias], (3, 1, 5), where, mask="j")
        wanted = expected(q, k, v, lambda scores: scores + bias.astype(np.float64))
        np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=1e-6)

    def test_a_region_sees_the_scaled_score_and_its_place(self, rng, where):
        q, k, v = operands(rng, 1, 150, 150)
        wanted = expected(q, k, v, lambda x: np.where(np.tri(150, dtype=bool), np.tanh(x), -np.inf))
        found = run([q, k, v], (1, 150, 5), where, region=CAUSAL, config=NATURAL)
        np.testing.assert_allclose(found, wanted, atol=2e-6)

    def test_heads_may_share_keys_that_lie_in_pages(self, rng, where):
        q, k, v = operands(rng, 2, 12, 180)
        arrays = [q.reshape(2, 3, 4, 8), k.reshape(2, 45, 4, 8), v.reshape(2, 45, 4, 5)]
        arrays[2] = arrays[2].transpose(3, 1, 0, 2).copy()
        loops = ("b g m k", "b p j k", "n p b j", "b g m n")
        found = run(arrays, (2, 3, 4, 5), where, loops=loops)
        np.testing.assert_allclose(found.reshape(2, 12, 5), expected(q, k, v), atol=2e-6)

    def test_shapes_may_be_dynamic_and_must_agree(self, rng, where):
        sizes = """%c1 = arith.constant 1 : index
        %rows = tensor.dim %a, %c1 : tensor<2x?x8xf32>
        %e = tensor.empty(%rows) : tensor<2x?x5xf32>"""
        text = program(["2x?x8xf32", "2x?x8xf32", "2x?x5xf32"], "2x?x5xf32", sizes)
        main = hx.parse(real_iree.sources(text))["main"]
        for queries, keys in ((1, 1), (37, 131)):
            arrays = operands(rng, 2, queries, keys)
            np.testing.assert_allclose(main(*arrays, device=where), expected(*arrays), atol=2e-6)
        with pytest.raises(hx.Error, match=r"the shapes disagree.* 131.* 130"):
            main(*arrays[:2], arrays[2][:, 1:].copy(), device=where)

    @pytest.mark.parametrize("base", [2, np.e])
    def test_online_attention_continues_from_its_outputs(self, rng, where, base):
        q, k, v = operands(rng, 2, 7, 200)
        scores = q.astype(np.float64) @ k.swapaxes(1, 2) * 0.25

        def state(keys):
            peak = scores[..., :keys].max(-1)
            weights = np.exp(scores[..., :keys] - peak[..., None])
            return weights @ v[:, :keys], peak / np.log(base), weights.sum(-1)

        arrays = [q, k[:, 9:].copy(), v[:, 9:].copy(), *(x.astype(np.float32) for x in state(9))]
        types = [*map(kernels.type_of, arrays)]
        config = "" if base == 2 else NATURAL
        outs = dict(zip(("%d", "%e", "%f"), types[3:], strict=True))
        body = kernels.tensor_body(types, types[3:], attention(types[:3], outs, config=config))
        for found, wanted in zip(
            kernels.kernel(body)(*arrays, device=where), state(200), strict=True
        ):
            np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5)


def test_regions_and_masked_rows_are_as_in_iree(rng):
    """IREE's scores are in base 2: a region sees them so, and a mask of the least float overflows."""
    arrays = [*operands(rng, 2, 4, 8, columns=4), rng.standard_normal((2, 4, 8), np.float32)]
    arrays[3][0, :3] = np.array([-np.inf, np.finfo(np.float32).min, -1e30])[:, None]
    text = program([*map(kernels.type_of, arrays)], "2x4x4xf32", mask="b m j", region=CAPPED)
    wanted = real_iree.run(text, "main", *arrays)
    assert np.isnan(wanted).sum() == 8
    main = hx.parse(real_iree.sources(text))["main"]
    for where in ("cpu", "vulkan"):
        np.testing.assert_allclose(main(*arrays, device=where), wanted, atol=1e-5)
    recording = main.record(*arrays)
    assert recording.findings == []
    (dispatch,) = (command for command in recording.commands if command.bindings)
    assert dispatch.inspect().findings == []


@pytest.mark.parametrize("where", ["cpu", "vulkan"])
def test_attention_is_parallel_and_its_scratch_does_not_grow_with_the_keys(where):
    def plan(keys):
        types = ["1x1024x64xf32", f"1x{keys}x64xf32", f"1x{keys}x64xf32", f"1x1024x{keys}xi1"]
        return kernels.launch(kernel_for(types, types[0], mask="b m j"), where)

    (count, scratch), (_, scratch_for_more) = plan(4096), plan(65536)
    assert count >= 16
    assert 0 < scratch_for_more <= scratch < 1024 * 4096 * 4 / 8


def test_each_spelling_prints_back_as_iree_reads_it():
    text = program(["2x4x8xf32"] * 3, "2x4x8xf32", region=CAUSAL)
    wanted = real_iree.canonical(text)
    older = text.replace("<{indexing", "{indexing").replace("]}>", "]}")
    generic = real_iree.canonical(text, "print_generic_op_form")
    for spelling in (text, wanted, older, generic):
        assert real_iree.canonical(str(hx.parse(spelling))) == wanted


def test_maps_that_are_not_attention_are_refused():
    with pytest.raises(hx.Error, match="not those of softmax"):
        kernel_for(["4x4x4xf32"] * 4, "4x4x4xf32", mask="b m n")


def test_a_recording_has_the_exact_bytes_of_each_operand():
    types = ["2x3x8xf32", "2x7x8xf32", "2x7x5xf32"]
    main = hx.parse(real_iree.sources(program(types, "2x3x5xf32")))["main"]
    (command,) = main.record(*types).commands
    assert command.is_exact
    assert [*map(str, command.reads)] == [
        "argument 0[0:192]",
        "argument 1[0:448]",
        "argument 2[0:280]",
    ]
    assert [*map(str, command.writes)] == ["external 0[0:120]"]
