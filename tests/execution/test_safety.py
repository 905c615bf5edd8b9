"""Bad arguments and bad kernels raise, and touch nothing that they should not."""

import _thread
import threading

import numpy as np
import pytest
from kernels import executable, generic, kernel, line_of, tensor_body

import hal_explore as hx
from hal_explore.backends.cpu.driver.device import cpu_device

COPY = """%offset = CONSTANT(0) : index
%n = CONSTANT(1) : index
%in = SUBSPAN(0) offset(%offset) : memref<?xf32>{%n}
%out = SUBSPAN(1) : memref<?xf32>{%n}
memref.copy %in, %out : memref<?xf32> to memref<?xf32>"""
X = np.arange(4, dtype=np.float32)


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([], {}, r"takes 1 input, not 0\nhint: in order: 4xf32"),
        ([X.astype(float)], {}, r"(?s)input 0 is 4xf64.*astype\('float32'\)"),
        ([X.reshape(2, 2)], {}, r"(?s)input 0 is 2x2xf32.*reshape\(\(4,\)\)"),
        ([[0.0, 1, 2, 3]], {}, "expected an array or a BufferView, not list"),
        ([hx.BufferView(X, encoding="opaque")], {}, "opaque encoding"),
        ([X], {"constants": (0,)}, "the layout has 2 push constants, but constants= has 1"),
        ([X], {"constants": (2**32, 4)}, "does not fit in 32 bits"),
        ([X], {"constants": ("0", 4)}, "an int or a float"),
        ([X], {"workgroups": -1}, "cannot launch"),
        ([X], {"workgroups": (2**31,) * 3}, "cannot launch"),
        ([X], {"device": "cpuu"}, "did you mean 'cpu'"),
    ],
)
def test_bad_arguments(inputs, options, message):
    with pytest.raises(hx.Error, match=message):
        kernel(COPY)(*inputs, **{"constants": (0, 4)} | options)


@pytest.mark.parametrize(
    ("bindings", "constants", "message"),
    [
        ({(0, 0): X}, (4, 4), "needs 20 bytes of set 0, binding 0, which has 16"),
        ({(0, 0): X}, (0, -1), "out of bounds"),
        ({}, (0, 4), "binding 0, which was not given"),
        ({(0, 0): X, (1, 0): X}, (0, 4), "the layout has no set 1"),
        ({(0, 0): X, (0, 1): bytes(16)}, (0, 4), "read-only"),
        ({(0, 0): X, (0, 1): np.broadcast_to(np.float32(0), 4)}, (0, 4), "read-only"),
    ],
)
def test_bad_bindings_are_refused_before_anything_is_written(bindings, constants, message, device):
    target = np.zeros(4, np.float32)
    with pytest.raises(hx.Error, match=message):
        kernel(COPY).dispatch({(0, 1): target} | bindings, constants, device)
    assert not target.any()


def test_a_kernel_may_not_write_a_read_only_binding():
    text = executable(COPY).replace("storage_buffer>]", "storage_buffer, ReadOnly>]")
    with pytest.raises(hx.Error, match="writes set 0, binding 1, which is read-only"):
        hx.parse(text)["kernel"](X, constants=(0, 4))


START = """%c0 = arith.constant 0 : index
%c4 = arith.constant 4 : index
%one = arith.constant 1 : i32
%data = SUBSPAN(0) : memref<4xi32>
%word = memref.load %data[%c0] : memref<4xi32>
%i = arith.index_cast %word : i32 to index
"""
FAULTS = {
    "store": (
        "memref.store %one, %data[%i] : memref<4xi32>",
        4,
        "index 4 is out of bounds for dimension 0, of extent 4",
    ),
    "negative index": (
        "memref.store %one, %data[%i] : memref<4xi32>",
        -1,
        "index -1 is out of bounds",
    ),
    "far index": (
        "memref.store %one, %data[%i] : memref<4xi32>",
        2**31 - 1,
        "index 2147483647 is out of bounds",
    ),
    "division": (
        "%q = arith.divsi %one, %word : i32\nmemref.store %q, %data[%c0] : memref<4xi32>",
        0,
        "division by zero",
    ),
    "step": ("scf.for %j = %c0 to %c4 step %i {\n}", 0, "step must be positive, not 0"),
    "subview": (
        "%v = memref.subview %data[%i] [2] [2] : memref<4xi32> to memref<2xi32, strided<[2], offset: ?>>",
        2,
        "offset 2, size 2 and stride 2 is out of bounds",
    ),
    "vector": (
        "%v = vector.load %data[%i] : memref<4xi32>, vector<4xi32>",
        1,
        "offset 1, size 4 is out of bounds",
    ),
    "subspan": (
        "%s = SUBSPAN(0) offset(%i) : memref<2xi32>\nmemref.store %one, %s[%c0] : memref<2xi32>",
        12,
        "needs 8 bytes at offset 12, but its binding has 16",
    ),
    "dimension": ("%s = SUBSPAN(0) : memref<?xi32>{%i}", -5, "dimension 0 cannot be -5"),
    "allocation": (
        "%s = memref.alloc(%i, %i) : memref<?x?xi32>\n%v = memref.load %s[%c0, %c0] : memref<?x?xi32>\nmemref.store %v, %data[%c0] : memref<4xi32>",
        9,
        "bounds its size",
    ),
    "assumption": (
        "%j = util.assume.int %i<umax = 8, udiv = 4> : index",
        6,
        "assumes <umax = 8, udiv = 4> of a value that is 6",
    ),
    "assert": ('cf.assert %ok, "not {one}"\n', 0, r"not \(one\)"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_names_its_line_and_leaves_the_neighbours_alone(name, device):
    body, word, message = FAULTS[name]
    text = executable(f"{START}%ok = arith.cmpi eq, %word, %one : i32\n{body}")
    memory = np.zeros(64, np.int32)
    memory[30] = word
    with pytest.raises(hx.Error, match=message) as raised:
        hx.parse(text)["kernel"].dispatch({0: memory[30:34]}, device=device)
    assert raised.value.line == line_of(text, "%ok =") + 1
    assert np.flatnonzero(memory).tolist() == [30] * bool(word)


def test_a_gather_is_checked_and_the_next_call_works(device):
    body = "%i = arith.index_cast %x0 : i32 to index\n%y = tensor.extract %a[%i] : tensor<4xf32>\nlinalg.yield %y : f32"
    export = kernel(
        tensor_body(
            ["4xf32", "200000xi32"],
            ["200000xf32"],
            generic([("%b", "200000xi32"), ("%e0", "200000xf32")], ["i", "i"], "i", body),
        )
    )
    indices = np.arange(200_000, dtype=np.int32) % 4
    indices[123_456] = 77
    with pytest.raises(hx.Error, match="index 77 is out of bounds"):
        export(X, indices, device=device)
    np.testing.assert_array_equal(export(X, indices % 4, device=device), X[indices % 4])


def test_dynamic_shapes_must_agree(device):
    body = COPY.replace(
        "%out = SUBSPAN(1) : memref<?xf32>{%n}", "%out = SUBSPAN(1) : memref<?xf32>{%offset}"
    )
    with pytest.raises(hx.Error, match="dimension 0 is 4 and 8"):
        kernel(body)(X, constants=(8, 4), device=device)


def test_a_window_must_stay_inside_its_operand(device):
    body = generic(
        [("%a", "4xf32"), ("%e0", "4xf32")], ["i + 1", "i"], "i", "linalg.yield %x0 : f32"
    )
    with pytest.raises(hx.Error, match="indices 1 to 4 are out of bounds"):
        kernel(tensor_body(["4xf32"], ["4xf32"], body))(X, device=device)


def test_a_result_too_large_for_memory_is_refused():
    body = "%out = SUBSPAN(0) : memref<1000000x1000000xf32>\n%v = arith.constant 1.0 : f32\nlinalg.fill ins(%v : f32) outs(%out : memref<1000000x1000000xf32>)"
    with pytest.raises(hx.Error, match="needs 4,000,000,000,000 bytes"):
        kernel(body)()


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("%t = gpu.cluster_id x", "gpu.cluster_id"),
        (
            "%v = builtin.unrealized_conversion_cast %data : memref<4xi32> to memref<999xi32>",
            "builtin.unrealized_conversion_cast",
        ),
        ("%v = SUBSPAN(0) : memref<5xi24>", "hal.interface.binding.subspan"),
    ],
)
def test_an_op_that_cannot_run_safely_is_refused_by_name(body, name, device):
    with pytest.raises(hx.Error, match=f"cannot run '{name}'"):
        kernel(START + body).dispatch({0: np.zeros(4, np.int32)}, device=device)


def test_an_export_without_a_function_fails_only_when_run():
    export = hx.parse(executable(COPY).replace("func.func @kernel", "func.func @other"))["kernel"]
    assert len(export.subspans) == 0
    with pytest.raises(hx.Error, match="no function of that name"):
        export(constants=(0, 4))


ENDLESS = {
    "while": (
        "%true = arith.constant true\nscf.while : () -> () {\nscf.condition(%true)\n} do {\nscf.yield\n}",
        None,
    ),
    "for": (
        "%far = arith.constant 9000000000000000000 : index\nscf.for %j = %c0 to %far step %c4 {\nmemref.store %one, %data[%c0] : memref<4xi32>\n}",
        3,
    ),
    "workgroups": ("", (2**31, 2**16)),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_an_interrupt_stops_an_endless_dispatch(name):
    body, workgroups = ENDLESS[name]
    export = kernel(START + body)
    export.dispatch({0: np.zeros(4, np.int32)}, workgroups=0)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        export.dispatch({0: np.zeros(4, np.int32)}, workgroups=workgroups)
    np.testing.assert_array_equal(kernel(COPY)(X, constants=(0, 4)), X)


def test_zeroing_a_result_at_an_offset_stays_inside_it(device, monkeypatch):
    body = """%offset = arith.constant 512 : index
%out = SUBSPAN(0) offset(%offset) : memref<16xi8>
%c1 = arith.constant 1 : index
%seven = arith.constant 7 : i8
memref.store %seven, %out[%c1] : memref<16xi8>"""
    memory = np.full(2048, 9, np.uint8)
    monkeypatch.setattr(
        "hal_explore.execution.call_layout.take", lambda size, _: (memory[1024:][:size], 0)
    )
    kernel(body)(device=device)
    assert memory.tolist() == [9] * 1024 + [0, 7] + [0] * 14 + [9] * 1008


def test_an_interrupt_leaves_no_fault_to_the_next_call():
    export = kernel("""%in = SUBSPAN(0) : memref<i32>
        %out = SUBSPAN(1) : memref<i32>
        %x = memref.load %in[] : memref<i32>
        %y = arith.divui %x, %x : i32
        memref.store %y, %out[] : memref<i32>""")
    cpu = cpu_device()
    run = cpu._run_job

    def interrupted(*arguments):
        run(*arguments)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu, "_run_job", interrupted)
        with pytest.raises(KeyboardInterrupt):
            export("i32=0")
    assert str(export("i32=7")) == "i32=1"
