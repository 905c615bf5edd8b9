"""What IREE leaves on disk opens as it is: folders of dumps, bytecode, and IR of any phase."""

import shutil
import sys

import numpy as np
import onnx
import pytest
import real_iree
from onnx import TensorProto, helper, numpy_helper
from reports import data_of

import hal_explore as hx
from hal_explore.cli.report import write_report
from hal_explore.reader.phases import PHASES, phase_to_resume

MODEL = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %sum = arith.addf %x, %x : tensor<4xf32>
  %kept = util.optimization_barrier %sum : tensor<4xf32>
  %product = arith.mulf %kept, %x : tensor<4xf32>
  return %product : tensor<4xf32>
}"""
X = np.arange(4, dtype=np.float32)


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dumps")
    (folder / "model.mlir").write_text(MODEL)
    done = real_iree.tool(
        "iree-compile",
        *(folder / "model.mlir", *real_iree.CPU, "-o", folder / "model.vmfb"),
        f"--dump-compilation-phases-to={folder / 'phases'}",
        f"--iree-hal-dump-executable-files-to={folder / 'executables'}",
    )
    assert done.returncode == 0, done.stderr
    return folder


def file_of(dumps, phase):
    (file,) = (dumps / "phases").glob(f"*.{phase}.mlir")
    return file


def assert_is_the_model(module):
    assert len(module.exports) == 2
    np.testing.assert_array_equal(module["main"](X), 2 * X * X)


def test_a_folder_of_phases_opens_at_executable_sources(dumps):
    assert_is_the_model(hx.load(dumps / "phases"))
    assert str(hx.load(dumps / "phases", phase="flow")) == str(hx.load(file_of(dumps, "flow")))
    with pytest.raises(hx.Error, match="has no phase 'streams'") as caught:
        hx.load(dumps / "phases", phase="streams")
    assert "'stream'" in caught.value.hint


def test_the_phases_of_a_compile_that_failed_open_at_the_last(dumps, tmp_path):
    for phase in ("input", "abi"):
        shutil.copy(file_of(dumps, phase), tmp_path)
    assert str(hx.load(tmp_path)) == str(hx.load(file_of(dumps, "abi")))
    shutil.copy(file_of(dumps, "abi"), tmp_path / "other.2.abi.mlir")
    with pytest.raises(hx.Error, match="several programs: model, other"):
        hx.load(tmp_path)


def test_a_file_that_is_only_named_for_the_hal_phase_is_refused(dumps, tmp_path):
    assert hx.load(dumps / "phases", phase="hal")["main"].record(X).events
    flags = "--compile-to=executable-sources", f"--dump-compilation-phases-to={tmp_path}"
    real_iree.tool("iree-compile", dumps / "model.mlir", *real_iree.CPU, *flags)
    with pytest.raises(hx.Error, match="is not at the hal phase"):
        hx.load(tmp_path, phase="hal")


def test_a_folder_of_executables_opens_as_one_module(dumps):
    module = hx.load(dumps / "executables")
    assert list(module.exports) == list(hx.load(dumps / "phases").exports)
    np.testing.assert_array_equal(next(iter(module.exports.values()))(X), 2 * X)
    configured = hx.load(dumps / "executables", phase="executable-configurations")
    assert "translation_info" in str(configured)
    assert "translation_info" not in str(module)
    for opened in (module, configured):
        assert real_iree.canonical(str(opened)) is not None
        assert "executables" in opened._html()


def test_other_folders_and_misplaced_options_are_refused(dumps):
    with pytest.raises(hx.Error, match="no phases or executables"):
        hx.load(dumps)
    with pytest.raises(hx.Error, match="phase= picks"):
        hx.load(dumps / "model.mlir", phase="flow")
    with pytest.raises(hx.Error, match="part= picks"):
        hx.load(dumps / "phases", part=0)


def test_bytecode_opens_if_iree_is_installed(dumps, tmp_path, monkeypatch):
    path = tmp_path / "sources.mlirbc"
    real_iree.tool("iree-opt", file_of(dumps, "executable-sources"), "--emit-bytecode", "-o", path)
    assert_is_the_model(hx.load(path))
    write_report(path, tmp_path / "report.html")
    assert "main_dispatch_1" in data_of(tmp_path / "report.html")
    assert str(hx.parse(path.read_bytes())) == str(hx.iree.sources(path)) == str(hx.load(path))
    with pytest.raises(hx.Error, match="IREE cannot read the bytecode"):
        hx.parse(path.read_bytes()[:40])
    monkeypatch.setitem(sys.modules, "iree.compiler.tools.binaries", None)
    with pytest.raises(hx.Error, match="is MLIR bytecode, and IREE's compiler is not installed"):
        hx.load(path)


@pytest.mark.parametrize("phase", PHASES[: PHASES.index("executable-configurations")])
def test_sources_goes_on_from_any_earlier_phase(dumps, phase):
    assert_is_the_model(hx.iree.sources(str(file_of(dumps, phase))))


def test_the_phase_is_taken_from_the_ir(dumps):
    alike = {"input": None, "abi": None, "executable-configurations": "executable-sources"}
    for phase in PHASES:
        assert phase_to_resume(file_of(dumps, phase).read_text(), phase) == alike.get(phase, phase)
    with pytest.raises(hx.Error, match="at the hal phase"):
        hx.iree.sources(file_of(dumps, "hal"))


@pytest.fixture
def onnx_file(tmp_path):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [4]) for name in "xy")
    nodes = [helper.make_node("Sub", ["x", "two"], ["d"]), helper.make_node("Relu", ["d"], ["y"])]
    two = numpy_helper.from_array(np.full(4, 2, np.float32), "two")
    graph = helper.make_graph(nodes, "shifted", [x], [y], [two])
    path = tmp_path / "a model.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def test_an_onnx_file_goes_through_irees_importer(onnx_file):
    np.testing.assert_array_equal(hx.iree.sources(str(onnx_file))["shifted"](X), [0, 0, 0, 1])
    onnx_file.write_text("not a model")
    with pytest.raises(hx.Error, match=r"importer refused .*\n.*DecodeError"):
        hx.iree.sources(onnx_file)


def test_an_onnx_file_names_what_it_needs(onnx_file, monkeypatch):
    with pytest.raises(hx.Error, match="is an ONNX model") as caught:
        hx.load(onnx_file)
    assert "hx.iree.sources" in caught.value.hint
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(hx.Error, match="needs the onnx package") as caught:
        hx.iree.sources(onnx_file)
    assert caught.value.hint == "pip install onnx"
