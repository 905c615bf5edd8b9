"""A call leaves its arguments alone and gives results of its own, unless the program declares outputs."""

import threading

import numpy as np
import pytest
import real_iree

import hal_explore as hx

ACCUMULATE = """func.func @main(%a: tensor<2x2xf32>, %c: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %0 = linalg.matmul ins(%a, %a : tensor<2x2xf32>, tensor<2x2xf32>) outs(%c : tensor<2x2xf32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}"""
# Reading a value on the host keeps a call from being planned.
ACCUMULATE_IN_A_LOOP = """func.func @main(%a: tensor<2x2xf32>, %c: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = tensor.extract %a[%c0, %c0] : tensor<2x2xf32>
  %whole = arith.fptosi %first : f32 to i32
  %n = arith.index_cast %whole : i32 to index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %c) -> tensor<2x2xf32> {
    %0 = linalg.matmul ins(%a, %a : tensor<2x2xf32>, tensor<2x2xf32>) outs(%sum : tensor<2x2xf32>) -> tensor<2x2xf32>
    scf.yield %0 : tensor<2x2xf32>
  }
  return %r : tensor<2x2xf32>
}"""
OUTPUT = """func.func @main(%x: tensor<2x2xT>, %o: STORAGE {iree.abi.output = 0 : index}) -> tensor<2x2xT> {
  %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x2xT>) -> tensor<2x2xT>
  return %0 : tensor<2x2xT>
}"""
X = np.float32([[1, 2], [3, 4]])


def main_of(text):
    return hx.parse(real_iree.sources(text))["main"]


def with_output(storage="tensor<2x2xT>"):
    return OUTPUT.replace("STORAGE", storage).replace("xT>", "xf32>")


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("text", [ACCUMULATE, ACCUMULATE_IN_A_LOOP], ids=["planned", "interpreted"])
@pytest.mark.parametrize("form", ["array", "read-only", "view", "uploaded", "twice"])
def test_an_argument_that_the_program_updates_in_place_stays_unchanged(text, form, device):
    main, a, c = main_of(text), X.copy(), X.copy()
    forms = {"read-only": read_only, "view": hx.BufferView, "uploaded": device.upload}
    given = a if form == "twice" else forms.get(form, np.asarray)(c)
    for _ in range(3):
        assert np.array_equal(main(a, given, device=device), X @ X + X)
    assert np.array_equal(given, X)
    assert np.array_equal(a, X)


def test_one_view_given_twice_is_two_values_in_a_recording_too():
    view = hx.BufferView(X.copy())
    command = main_of(ACCUMULATE).record(view, view).commands[0]
    assert np.array_equal(command.outputs[0], X @ X + X)
    assert command.inspect().findings == []


@pytest.mark.parametrize("uploads", [False, True])
def test_a_result_shares_no_memory_with_an_argument(uploads, device):
    main = main_of("""func.func @main(%x: tensor<2x2xf32>) -> (tensor<4xf32>, tensor<2x2xf32>) {
      %0 = stablehlo.reshape %x : (tensor<2x2xf32>) -> tensor<4xf32>
      return %0, %x : tensor<4xf32>, tensor<2x2xf32>
    }""")
    view = device.upload(X) if uploads else hx.BufferView(X.copy())
    flat, same = main(view, device=device)
    view.buffer.write(np.zeros(4, np.float32))
    assert np.array_equal(flat, X.ravel())
    assert np.array_equal(same, X)


def test_a_result_shares_no_memory_with_a_constant():
    main = main_of("""func.func @main() -> tensor<4xi32> {
      %0 = arith.constant dense<[1, 2, 3, 5]> : tensor<4xi32>
      return %0 : tensor<4xi32>
    }""")
    main().buffer.write(np.zeros(4, np.int32))
    assert str(main()) == "4xi32=1 2 3 5"


def test_only_what_a_call_writes_or_returns_is_copied():
    size = 1 << 22
    main = main_of(f"""func.func @main(%x: tensor<{size}xf32>, %c: tensor<f32>) -> tensor<f32> {{
      %0 = linalg.dot ins(%x, %x : tensor<{size}xf32>, tensor<{size}xf32>) outs(%c : tensor<f32>) -> tensor<f32>
      return %0 : tensor<f32>
    }}""")
    x, c = np.zeros(size, np.float32), np.ones((), np.float32)
    assert main._caller._uses.changed == {1}
    assert float(np.asarray(main(x, c))) == 1


@pytest.mark.parametrize("storage", ["tensor<2x2xT>", "!hal.buffer"])
@pytest.mark.parametrize("order", ["dense", "sliced", "transposed", "reversed", "swapped"])
def test_a_declared_output_is_filled_whatever_its_strides(storage, order, device):
    output = {
        "dense": np.zeros((2, 2), "f4"),
        "sliced": np.zeros((2, 4), "f4")[:, :2],
        "transposed": np.zeros((2, 2), "f4").T,
        "reversed": np.zeros((2, 2), "f4")[::-1],
        "swapped": np.zeros((2, 2), ">f4"),
    }[order]
    result = main_of(with_output(storage))(X, output, device=device)
    assert np.array_equal(output, X.T)
    assert np.array_equal(result, X.T)


def test_an_uploaded_output_is_filled(device):
    output = device.upload(np.zeros((2, 2), "f4"))
    main_of(with_output())(X, output, device=device)
    assert np.array_equal(output, X.T)


def test_an_output_may_be_the_input(device):
    x = X.copy()
    main_of(with_output())(x, x, device=device)
    assert np.array_equal(x, X.T)


def test_an_output_is_known_from_the_declaration_where_the_import_does_not_consume():
    text, output = real_iree.sources(with_output()), np.zeros((2, 2), "f4")
    assert " consume " in text
    hx.parse(text.replace(" consume ", " "))["main"](X, output)
    assert np.array_equal(output, X.T)


def test_torchs_mutable_argument_is_an_output(device):
    main = main_of("""func.func @main(%a: !torch.tensor<[2,2],f32>) {
      %v = torch.copy.to_vtensor %a : !torch.vtensor<[2,2],f32>
      %0 = torch.aten.mul.Tensor %v, %v : !torch.vtensor<[2,2],f32>, !torch.vtensor<[2,2],f32> -> !torch.vtensor<[2,2],f32>
      torch.overwrite.tensor.contents %0 overwrites %a : !torch.vtensor<[2,2],f32>, !torch.tensor<[2,2],f32>
      return
    }""")
    x = X.copy().T
    main(x, device=device)
    assert np.array_equal(x, X.T**2)


def test_outputs_that_cannot_be_filled_are_refused():
    with pytest.raises(hx.Error, match="argument 1 is an output, but .* read-only"):
        main_of(with_output())(X, read_only(np.zeros((2, 4), "f4")[:, :2]))
    main = main_of("""func.func @main(%x: tensor<2xf32>, %a: tensor<2xf32> {iree.abi.output = 0 : index},
        %b: tensor<2xf32> {iree.abi.output = 1 : index}) -> (tensor<2xf32>, tensor<2xf32>) {
      %0 = arith.addf %x, %x : tensor<2xf32>
      %1 = arith.mulf %x, %x : tensor<2xf32>
      return %0, %1 : tensor<2xf32>, tensor<2xf32>
    }""")
    memory = np.zeros(4, "f4")
    for outputs in ((memory[:2], memory[1:3]), (memory[::2], memory[:2])):
        with pytest.raises(hx.Error, match="shares? memory"):
            main(X[0], *outputs)


def test_threads_lose_no_update_to_a_global(device):
    main = main_of("""util.global private mutable @count = dense<0> : tensor<4xi32>
    func.func @main(%step: tensor<4xi32>) -> tensor<4xi32> {
      %old = util.global.load @count : tensor<4xi32>
      %new = arith.addi %old, %step : tensor<4xi32>
      util.global.store %new, @count : tensor<4xi32>
      return %new : tensor<4xi32>
    }""")
    seen = []

    def count():
        seen.extend(int(np.asarray(main("4xi32=1", device=device))[0]) for _ in range(25))

    threads = [threading.Thread(target=count) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(seen) == list(range(1, 101))
