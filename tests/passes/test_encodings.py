"""Tensor encodings: their bytes against NumPy's packing and IREE's, and data-tiled programs."""

from functools import cache

import kernels
import numpy as np
import pytest
import real_iree
from iree.compiler import tools

import hal_explore as hx

TILING = "--iree-opt-data-tiling"
HIP = ["--iree-hal-target-device=hip", "--iree-rocm-target=gfx942"]
TARGETS = {
    "generic": [*real_iree.CPU, TILING],
    "avx512": [*real_iree.CPU[:2], "--iree-llvmcpu-target-cpu=znver4", TILING],
    "hip": [*HIP, TILING],
    "vulkan": ["--iree-hal-target-device=vulkan", TILING],
}
TWO_PRODUCTS = """
func.func @main(%x: tensor<Mx10xf32>, %w: tensor<10x21xf32>, %v: tensor<21x5xf32>) -> tensor<Mx5xf32> {
  %0 = stablehlo.dot %x, %w : (tensor<Mx10xf32>, tensor<10x21xf32>) -> tensor<Mx21xf32>
  %1 = stablehlo.abs %0 : tensor<Mx21xf32>
  %2 = stablehlo.dot %1, %v : (tensor<Mx21xf32>, tensor<21x5xf32>) -> tensor<Mx5xf32>
  return %2 : tensor<Mx5xf32>
}
"""


def layout(dimensions, sizes, order, more="", resolver="iree_cpu.cpu"):
    info = f"innerDimsPos = {dimensions}, innerTileSizes = {sizes}, outerDimsPerm = {order}{more}"
    configuration = f"configuration = {{encoding_info = {{{info}}}}}"
    return f"#iree_encoding.layout<[#{resolver}_encoding_resolver<{configuration}>]>"


SWIZZLE = (
    ', swizzle = {expandShape = [[["CrossThread", 4 : i16, 1 : i8]], [["CrossIntrinsic", 2 : i16], '
    '["Internal", 3 : i16, "One"]]], permutation = [2, 0, 1]}'
)
ROWS = layout([0, 1], [4, 2], [0, 1])
PADDED = "#iree_encoding.layout<[#iree_encoding.padding<[0, 3]>]>"
UNRESOLVED = (
    "#iree_encoding.encoding<operand_index = 0 : index, op_type = matmul, "
    "element_types = [f32, f32, f32], iteration_sizes = [?, 5, 7]>"
)
# Each encoding of a 6x7 tensor, and the same packing in NumPy.
PACKINGS = {
    "rows": (ROWS, lambda x: np.pad(x, ((0, 2), (0, 1))).reshape(2, 4, 4, 2).transpose(0, 2, 1, 3)),
    "columns": (
        layout([1, 0], [4, 3], [1, 0]),
        lambda x: np.pad(x, ((0, 0), (0, 1))).reshape(2, 3, 2, 4).transpose(2, 0, 3, 1),
    ),
    "one side": (
        layout([0], [4], []),
        lambda x: np.pad(x, ((0, 2), (0, 0))).reshape(2, 4, 7).transpose(0, 2, 1),
    ),
    "swizzled": (
        layout([0, 1], [4, 6], [0, 1], SWIZZLE, "iree_gpu.gpu"),
        lambda x: np.pad(x, ((0, 2), (0, 5))).reshape(2, 4, 2, 2, 3).transpose(0, 2, 4, 1, 3),
    ),
    "padded": (PADDED, lambda x: np.pad(x, ((0, 0), (0, 3)))),
    "identity": ("#iree_encoding.layout<[#iree_encoding.identity]>", lambda x: x),
    "unresolved": (UNRESOLVED, lambda x: x),
}
X = np.arange(1, 43, dtype=np.float32).reshape(6, 7)


def converter(encoding, *, encodes, shape="6x7", element="f32", loaded=None):
    """A kernel that sets or unsets an encoding. The first push constant gives a `?`."""
    plain, encoded = (f"tensor<{shape}x{element}{end}>" for end in ("", f", {encoding}"))
    source, target = (plain, encoded) if encodes else (encoded, plain)
    dims, constant = "", ""
    if "?" in shape:
        dims = "{%n}"
        constant = "%word = CONSTANT(0) : i32\n%n = arith.index_cast %word : i32 to index"
    sizes = shape.replace("x", ", ").replace("?", "%n")
    whole = f"offsets = [0, 0], sizes = [{sizes}], strides = [1, 1]"
    read, written = (
        f"!DISPATCH.tensor<readonly:{source}>{dims}",
        f"!DISPATCH.tensor<writeonly:{target}>{dims}",
    )
    op = "set_encoding" if encodes else "unset_encoding"
    return f"""{constant}
%in = SUBSPAN(0) : {read}
%out = SUBSPAN(1) : {written}
%a = DISPATCH.tensor.load %in, {loaded or whole} : {read} -> {source}
%b = iree_encoding.{op} %a : {source} -> {target}{"" if encodes else dims}
DISPATCH.tensor.store %b, %out, {whole} : {target} -> {written}"""


@cache
def sources(target, rows):
    flags = [*TARGETS[target], "--compile-to=executable-sources"]
    return tools.compile_str(TWO_PRODUCTS.replace("M", rows), extra_args=flags).decode()


def operands(rows):
    random = np.random.default_rng(0)
    shapes = (rows, 10), (10, 21), (21, 5)
    return [random.integers(-4, 5, shape).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize("name", PACKINGS)
def test_the_bytes_lie_as_the_encoding_says(name, device):
    encoding, packed = PACKINGS[name]
    result = kernels.kernel(converter(encoding, encodes=True))(X, device=device)
    assert bytes(result) == packed(X).tobytes()
    assert np.array_equal(result, X)
    decode = kernels.kernel(converter(encoding, encodes=False))
    for given in (result, X):
        assert bytes(decode(given, device=device)) == X.tobytes()


@pytest.mark.parametrize("rows", [0, 1, 4, 6])
def test_a_dynamic_dimension_is_padded_to_whole_tiles(rows, device):
    encode = kernels.kernel(converter(ROWS, encodes=True, shape="?x7"))
    result = encode(X[:rows], constants=[rows], device=device)
    tiles = np.pad(X[:rows], ((0, -rows % 4), (0, 1))).reshape(-1, 4, 4, 2).transpose(0, 2, 1, 3)
    assert bytes(result) == tiles.tobytes()
    assert encode.subspans[1].byte_length is None
    assert encode.subspans.at([rows])[1].byte_length == tiles.nbytes
    decode = kernels.kernel(converter(ROWS, encodes=False, shape="?x7"))
    assert np.array_equal(decode(result, constants=[rows], device=device), X[:rows])


def test_tiles_of_packed_elements(device):
    values = np.arange(42).reshape(6, 7) % 8
    given = hx.BufferView(values.astype(hx.ElementType.parse("i4").dtype))
    result = kernels.kernel(converter(ROWS, encodes=True, element="i4"))(given, device=device)
    low, high = PACKINGS["rows"][1](values).reshape(-1, 2).T
    assert bytes(result) == (low | high << 4).astype(np.uint8).tobytes()
    assert np.array_equal(result, given)


@pytest.mark.parametrize("shape", ["203x301", "?x301"])
def test_workgroups_share_a_computed_result_by_whole_tiles(shape):
    x = np.random.default_rng(0).random((203, 301), np.float32)
    encoding = layout([1, 0], [7, 5], [1, 0])
    body = converter(encoding, encodes=True, shape=shape).replace(
        "%b = iree_encoding.set_encoding %a",
        f"%negated = arith.negf %a : tensor<{shape}xf32>\n%b = iree_encoding.set_encoding %negated",
    )
    run = kernels.kernel(body).inspect(x, constants=[203] if "?" in shape else [])
    tiles = np.pad(-x, ((0, 2), (0, 0))).reshape(41, 5, 43, 7).transpose(2, 0, 3, 1)
    assert bytes(run.results) == tiles.tobytes()
    assert run.findings == []
    writers = run.writers(1).reshape(43 * 41, -1)
    assert (writers == writers[:, :1]).all()
    assert writers.min() == 0 < writers.max()


@pytest.mark.parametrize("value", [f"dense<{X.tolist()}>", "dense_resource<x>"])
def test_a_constant_with_an_encoding_is_valid_at_each_stage(value):
    body = converter(ROWS, encodes=True).replace(
        "iree_encoding.set_encoding %a : tensor<6x7xf32> ->", f"arith.constant {value} :"
    )
    blob = f'{{-# dialect_resources: {{builtin: {{x: "0x04000000{X.tobytes().hex()}"}}}} #-}}'
    export = hx.parse(kernels.executable(body) + blob)["kernel"]
    assert bytes(export(-X)) == PACKINGS["rows"][1](X).tobytes()
    assert bytes(export.lower()["kernel-drop-encodings"].run(-X)) == bytes(export(-X))


def test_bufferization_refuses_a_subspan_that_still_has_tiles():
    module = hx.parse(kernels.executable(converter(ROWS, encodes=True)))
    with pytest.raises(hx.Error, match="kernel-distribute first"):
        module.apply("kernel-drop-encodings,kernel-generalize,kernel-bufferize")


def test_a_binding_must_hold_the_padding_too():
    encode = kernels.kernel(converter(ROWS, encodes=True))
    with pytest.raises(hx.Error, match=r"256"):
        encode.dispatch({(0, 0): X, (0, 1): np.zeros(42, np.float32)})


@pytest.mark.parametrize(
    ("encoding", "reason"),
    [
        (layout([0, 1], [4, 2], [0, 1], ", scalableTiles = [true, false]"), "scalable"),
        (layout([0, 1], [-(2**63), 2], [0, 1]), "dynamic"),
        (layout([0, 2], [4, 2], [0, 1]), "do not fit a tensor of rank 2"),
        (layout([0, 1], [0, 2], [0, 1]), "do not fit a tensor of rank 2"),
        (layout([0, 1], [4, 2], [0, 0]), "no order of 2 dimensions"),
        (layout([0, 1], [4, 5], [0, 1], SWIZZLE), r"factors \[2, 3\] do not make 5"),
        ("#iree_encoding.layout<[#iree_cpu.cpu_encoding_resolver<>]>", "no encoding_info"),
        (PADDED.replace("]>]>", "]>, #iree_encoding.identity]>"), "one layout for all devices"),
        ("#iree_encoding.testing<>", "we do not know where"),
    ],
)
def test_an_encoding_that_does_not_place_the_elements_is_refused(encoding, reason):
    encode = kernels.kernel(converter(encoding, encodes=True))
    assert encode.subspans[1].byte_length is None
    assert "layout is unknown" in repr(encode.subspans)
    with pytest.raises(hx.Error, match=reason):
        encode(X)


def test_a_tiled_subspan_is_loaded_whole(device):
    backwards = "offsets = [5, 0], sizes = [6, 7], strides = [-1, 1]"
    decode = kernels.kernel(converter(ROWS, encodes=False, loaded=backwards))
    with pytest.raises(hx.Error, match=r"loaded and stored whole.*dimension 0, with stride -1"):
        decode(X, device=device)
    flip = kernels.kernel(converter(PADDED, encodes=False, loaded=backwards))
    assert np.array_equal(flip(X, device=device), X[::-1])


def test_a_slice_may_not_reach_into_the_padding():
    shifted = "offsets = [0, 1], sizes = [6, 7], strides = [1, 1]"
    decode = kernels.kernel(converter(PADDED, encodes=False, loaded=shifted))
    with pytest.raises(hx.Error, match="out of bounds"):
        decode(X)
    assert [finding.kind for finding in decode.inspect(X).findings] == ["out-of-bounds"]


@pytest.mark.parametrize("name", ["swizzled", "padded"])
def test_inspect_shows_that_tiles_are_touched_whole_and_padded_rows_are_not(name):
    encoding, packed = PACKINGS[name]
    touched = (packed(X) != 0 if name == "padded" else np.ones_like(packed(X), bool)).ravel()
    read = kernels.kernel(converter(encoding, encodes=False)).inspect(X)
    written = kernels.kernel(converter(encoding, encodes=True)).inspect(X)
    for users in (read.readers(0), written.writers(1)):
        assert np.array_equal(users[::4] != read.NOBODY, touched)
    assert read.findings == written.findings == []
    assert name in read._repr_html_()


@pytest.mark.parametrize("where", ["cpu", "vulkan"])
@pytest.mark.parametrize(
    ("target", "rows"), [("generic", "6"), ("avx512", "?"), ("hip", "6"), ("vulkan", "6")]
)
def test_a_data_tiled_program(target, rows, where):
    main = hx.parse(sources(target, rows))["main"]
    for count in (6,) if rows == "6" else (1, 35):
        x, w, v = operands(count)
        assert np.array_equal(main(x, w, v, device=where), np.abs(x @ w) @ v)


@pytest.mark.parametrize(
    "phase", ["dispatch-creation", "flow", "stream", "executable-configurations"]
)
def test_a_data_tiled_program_at_another_phase(phase):
    flags = [*TARGETS["generic"], f"--compile-to={phase}"]
    text = tools.compile_str(TWO_PRODUCTS.replace("M", "?"), extra_args=flags).decode()
    x, w, v = operands(6)
    assert np.array_equal(hx.parse(text)["main"](x, w, v), np.abs(x @ w) @ v)


@pytest.mark.parametrize(("target", "rows"), [("generic", "6"), ("avx512", "?"), ("hip", "6")])
def test_a_recording_has_the_exact_ranges_and_no_finding(target, rows):
    recording = hx.parse(sources(target, rows))["main"].record(*operands(6))
    assert recording.findings == []
    for command in recording.commands:
        (result,) = command.outputs
        assert command.is_exact
        assert [written.length for written in command.writes] == [result.byte_length]
        assert command.inspect().findings == []
    assert any(
        result.byte_length > 4 * np.asarray(result).size for result in recording.commands[0].outputs
    )


def test_iree_writes_the_same_bytes(tmp_path):
    """IREE runs each dispatch on the bytes that we gave it, and compares its result with ours."""
    recording = hx.parse(sources("generic", "6"))["main"].record(*operands(6))
    for command in recording.commands:
        path = command.save(tmp_path / str(command.number))
        compiled = path.with_suffix(".vmfb")
        done = real_iree.tool(
            "iree-compile", "--compile-from=executable-sources", path, "-o", compiled
        )
        assert done.returncode == 0, done.stderr
        flags = [
            f"--{flag}=@{file}"
            for flag, stem in (("input", "input"), ("expected_output", "expected"))
            for file in sorted(path.parent.glob(f"{stem}*.npy"))
        ]
        done = real_iree.tool("iree-run-module", f"--module={compiled}", "--function=main", *flags)
        assert "[SUCCESS]" in done.stdout, done.stdout + done.stderr


def test_swizzled_bytes_are_those_of_the_packs_and_transposes_that_iree_lowers_to():
    nest = "builtin.module(hal.executable(hal.executable.variant(builtin.module(func.func({})))))"
    pipeline = nest.format("iree-codegen-materialize-device-encoding,canonicalize")
    text = sources("hip", "6")
    lowered = real_iree.tool("iree-opt", f"--pass-pipeline={pipeline}", text=text).stdout
    ours, irees = hx.parse(text), hx.parse(lowered)
    names = [name for name in ours.exports if name.startswith("_encoding")]
    assert len(names) == 3
    for name in names:
        values = np.random.default_rng(0).random(ours[name].subspans[0].shape, np.float32)
        assert "swizzled" in repr(ours[name](values))
        assert irees[name].subspans[1].layout is None
        assert bytes(ours[name](values)) == bytes(irees[name](values))


def test_xdsl_opt_runs_a_pass_on_a_data_tiled_program():
    options = "--allow-unregistered-dialect", "-p", "kernel-drop-encodings"
    done = real_iree.tool("xdsl-opt", *options, text=sources("generic", "6"))
    assert done.returncode == 0, done.stderr
    assert "#iree_encoding.encoding" not in done.stdout
    x, w, v = operands(6)
    assert np.array_equal(hx.parse(done.stdout)["main"](x, w, v), np.abs(x @ w) @ v)


@pytest.mark.parametrize("target", ["generic", "hip"])
def test_encodings_print_as_iree_reads_them(target):
    text = sources(target, "?")
    assert real_iree.canonical(str(hx.parse(text))) == real_iree.canonical(text) is not None
