"""`hal-explore run` beside the real `iree-run-module`, on the same flags."""

from pathlib import Path

import numpy as np
import pytest
import real_iree

import hal_explore as hx
from hal_explore.cli import main
from hal_explore.execution.caller import Caller

FLOATS = ("f16", "bf16", "f32", "f64")
SIGNATURES = {
    **{name: [f"tensor<?x{name}>"] for name in FLOATS},
    "cube": ["tensor<?x?x?xi32>"],
    "point": ["tensor<f32>"],
    "pair": ["tensor<?xf32>", "tensor<?xf32>"],
    "scalars": ["i32", "f32", "i1", "index", "i64", "i8"],
}
SCALARS = ["--function=scalars", *(f"--input={x}" for x in (6, 1.5, 1, 3, -7, -3))]
PAIR = ["--function=pair", "--input=2xf32=1 2", "--input=1xf32=3"]


def identity(name, types):
    parameters = ", ".join(f"%x{i}: {type}" for i, type in enumerate(types))
    values, results = ", ".join(f"%x{i}" for i in range(len(types))), ", ".join(types)
    return f"func.func @{name}({parameters}) -> ({results}) {{ return {values} : {results} }}"


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modules")
    text = "\n".join(identity(*pair) for pair in SIGNATURES.items())
    flags = [*real_iree.CPU, "--iree-input-demote-f64-to-f32=false"]
    (folder / "a.vmfb").write_bytes(real_iree.tools.compile_str(text, extra_args=flags))
    (folder / "a.mlir").write_text(str(hx.iree.sources(text, flags)))
    return folder


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Path("two.npy").open("wb") as file:
        np.save(file, np.float32([1, 2]))
        np.save(file, np.float32([3]))
    np.float32([1, 2, 3]).tofile("three.bin")


@pytest.fixture
def ours(modules, capfd):
    def run(*flags):
        status = main(["run", f"--module={modules}/a.mlir", *flags])
        said = capfd.readouterr()
        return status, said.out + said.err

    return run


@pytest.fixture
def theirs(modules):
    def run(*flags):
        done = real_iree.tool("iree-run-module", f"--module={modules}/a.vmfb", *flags)
        return min(done.returncode, 1), done.stdout + done.stderr

    return run


@pytest.mark.parametrize(
    "flags",
    [
        SCALARS,
        [*SCALARS, *["--output=-"] * 6],
        ["--function=f32", "--input=1024xf32=1"],
        ["--function=f32", "--input=1025xf32=1"],
        ["--function=cube", "--input=3x20x20xi32=7", "--output=-"],
        ["--function=point", "--input=f32=2", "--output_max_element_count=0"],
        *(
            [
                "--function=cube",
                "--input=2x2x2xi32=1 2 3 4 5 6 7 8",
                f"--output_max_element_count={count}",
            ]
            for count in (-1, 0, 3, 4, 8)
        ),
        ["--function=pair", "--input=*two.npy"],
        ["--function=pair", "--input=@two.npy", "--input=+two.npy"],
        ["--function=pair", "--input=@two.npy", "--input=*two.npy"],
        ["--function=pair", "--input=+two.npy", "--input=@two.npy"],
        ["--function=pair", "--input=@two.npy", "--input=@two.npy"],
        ["--function=pair", "--input=2xf32=@three.bin", "--input=1xf32=+three.bin"],
        [*PAIR, "--expected_output=*two.npy"],
        [*PAIR, "--expected_output=@two.npy", "--expected_output=+two.npy"],
        [*PAIR, "--device=local-sync://"],
    ],
    ids=" ".join,
)
def test_it_prints_what_iree_prints(flags, ours, theirs):
    status, said = theirs(*flags)
    assert status == 0, said
    assert ours(*flags) == (0, said)


@pytest.mark.parametrize(
    ("type", "actual", "expected", "flags", "status"),
    [
        ("f32", "12345.654", "12345.7", [], 0),
        ("f32", "12345.5", "12345.7", [], 1),
        ("f32", "12345.654", "12345.7", ["--expected_rtol=0"], 1),
        ("f32", "91", "100", ["--expected_rtol=0.095"], 0),
        ("f32", "100", "91", ["--expected_rtol=0.095"], 1),
        ("f32", "nan", "-nan", [], 0),
        ("f32", "inf", "inf", [], 0),
        ("f32", "1e38", "inf", ["--expected_rtol=1"], 1),
        ("f32", "0", "-0", [], 0),
        ("f32", "0", "-0", ["--equality_mode=exact"], 1),
        ("f32", "nan", "nan", ["--equality_mode=exact"], 0),
        ("f16", "0", "0.0009", [], 0),
        ("bf16", "0", "0.009", [], 0),
        ("f64", "0", "0.0002", [], 1),
        *(
            (type, "1", "1.25", [f"--expected_{flagged}_threshold=0.3"], int(type != flagged))
            for type in FLOATS
            for flagged in FLOATS
        ),
    ],
)
def test_it_has_irees_tolerance(type, actual, expected, flags, status, ours, theirs):
    values = f"--input=1x{type}={actual}", f"--expected_output=1x{type}={expected}"
    for run in (theirs, ours):
        found, said = run(f"--function={type}", *values, *flags)
        assert found == status
        assert ("[FAILED]" if status else "[SUCCESS]") in said


def test_a_scalar_is_read_bare_or_as_it_is_printed(ours):
    """IREE refuses `i32=6`, and fails any expected scalar."""
    printed = [line.partition(": ")[2] for line in ours(*SCALARS)[1].splitlines()[1:]]
    assert ours("--function=scalars", *(f"--input={x}" for x in printed)) == ours(*SCALARS)
    for texts in (printed, [text.partition("=")[2] for text in printed]):
        assert ours(*SCALARS, *(f"--expected_output={x}" for x in texts))[0] == 0
        status, said = ours(*SCALARS, *(f"--expected_output={x}" for x in ["5", *texts[1:]]))
        assert (status, said.count("[FAILED]")) == (1, 1)


def test_a_plus_before_a_number_is_its_sign(ours):
    """To IREE it starts a path."""
    assert ours("--function=f32", "--input=2xf32=+1 +2")[1].endswith("\n2xf32=1 2\n")
    assert ours(*(flag.replace("1.5", "+1.5") for flag in SCALARS)) == ours(*SCALARS)


@pytest.mark.parametrize("suffix", ["npy", "bin"])
@pytest.mark.parametrize("modes", ["@+", "++", "+@"])
@pytest.mark.parametrize("call", [PAIR, SCALARS], ids=["views", "scalars"])
def test_it_writes_the_values_that_iree_writes(call, modes, suffix, ours, theirs):
    def written(run):
        path = Path(f"out.{suffix}")
        np.save("out.npy", np.float32([9]))
        Path("out.bin").write_bytes(b"old")
        places = [f"--output={mode}{path}" for mode in modes.ljust(len(call) - 1, "+")]
        assert run(*call, *places)[0] == 0
        if suffix == "bin":
            return path.read_bytes()
        with path.open("rb") as file:
            arrays = []
            while file.peek():
                array = np.load(file)
                arrays.append((array.dtype, array.tolist()))
        return arrays

    assert written(ours) == written(theirs)


def test_a_flagfile(ours, theirs):
    Path("inner").write_text("--input=1xf32=3")
    Path("outer").write_bytes(
        b'# A remark.\r\n\r\n// Another.\r\n  --function = "pair" \r\n'
        b"--input=2xf32=1 2\r\n--flagfile=inner\r\n"
    )
    assert ours("--flagfile=outer") == theirs("--flagfile=outer") == theirs(*PAIR)
    assert ours("--flagfile", "outer") == ours(*PAIR)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--flagfile=missing"], "cannot read missing"),
        (["--flagfile=loop"], "includes itself"),
        (["--flagfile=bare"], "bare:2:1"),
        (["--function=pair", "--input=*missing.npy"], "there is no file missing.npy"),
        (["--function=pair", "--input=*two.npy", "--input=+two.npy"], "no more arrays"),
        (["--function=pair", *["--input=2xf32=+three.bin"] * 2], "has 4 left"),
        (["--function=f32", "--input=2xf32=@three.bin"], "is 8 bytes, but three.bin has 12"),
        ([*PAIR, "--device=vulkan://99"], "unknown device"),
        ([*PAIR, "--device=localhost"], "unknown device"),
    ],
)
def test_a_refusal_names_its_cause(flags, cause, ours):
    Path("loop").write_text("--flagfile=./loop")
    Path("bare").write_text("--function=pair\n2xf32=1 2")
    status, said = ours(*flags)
    assert status == 1
    assert cause in said


@pytest.mark.parametrize("uri", ["vulkan", "vulkan://", "vulkan://0", "vulkan:0"])
def test_a_device_may_be_named_as_in_iree(uri, ours, monkeypatch):
    backends, call = [], Caller.call

    def noting(caller, arguments, backend, view_class):
        backends.append(backend)
        return call(caller, arguments, backend, view_class)

    expected = ours(*PAIR)
    monkeypatch.setattr(Caller, "call", noting)
    assert ours(*PAIR, f"--device={uri}") == expected
    assert backends == [hx.device("vulkan").backend]


def test_no_output_is_written_unless_all_are(ours):
    before = Path("two.npy").read_bytes()
    assert ours(*PAIR, "--output=@two.npy", "--output=@missing/b.npy")[0] == 1
    assert Path("two.npy").read_bytes() == before
