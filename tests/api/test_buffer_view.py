import math
import mmap
import os

import ml_dtypes
import numpy as np
import pytest

import hal_explore as hx

GRID = np.arange(24, dtype=np.int32).reshape(4, 6)


def test_a_dense_array_is_shared_both_ways():
    view = hx.BufferView(GRID)
    for each in (np.asarray(view), np.from_dlpack(view), np.asarray(view.reshape(-1, 2))):
        assert np.shares_memory(each, GRID)
    part = view.subview((1, 0), (2, 6))
    assert np.shares_memory(np.asarray(part), GRID[1:3])
    assert (part.buffer.byte_offset, part.byte_length) == (24, 48)


def test_any_dlpack_tensor_is_shared():
    class Tensor:
        __dlpack__, __dlpack_device__ = GRID.__dlpack__, GRID.__dlpack_device__

    assert np.shares_memory(np.asarray(hx.BufferView(Tensor())), GRID)


@pytest.mark.parametrize(
    "array",
    [GRID.T, GRID[::-1, ::2], GRID.astype(">i4"), np.broadcast_to(GRID[0], (3, 6)), GRID[1, 2]],
)
def test_any_strides_and_byte_order_give_the_right_values(array):
    assert bytes(hx.BufferView(array)) == np.asarray(array).astype("<i4").tobytes()


def test_an_opaque_encoding_is_carried_and_has_no_layout():
    buffer = hx.Allocator().wrap(bytes(range(10)))
    made = hx.BufferView.from_buffer(buffer, (4, 6), "f32", "opaque")
    for view in (made, hx.BufferView(made), made.reshape(24), hx.BufferView.parse(str(made))):
        assert (view.encoding, bytes(view)) == (hx.Encoding.OPAQUE, bytes(range(10)))
    for ask in (
        lambda: made.offset((0, 0)),
        lambda: made.range((0, 0), (1, 1)),
        lambda: made.subview((0, 0), (1, 1)),
        lambda: np.asarray(made),
        lambda: hx.BufferView.allocate(4, "f32", "opaque"),
    ):
        with pytest.raises(hx.Error, match="opaque encoding has no"):
            ask()
    with pytest.raises(hx.Error, match="needs 96 bytes, but its buffer has 10"):
        hx.BufferView(made, encoding="dense_row_major")


def test_wrap_shares_clone_copies_and_wrap_or_clone_chooses():
    allocator = hx.Allocator()
    assert np.shares_memory(allocator.wrap(GRID).map(), GRID)
    assert np.shares_memory(allocator.wrap_or_clone(GRID).map(), GRID)
    assert not np.shares_memory(allocator.clone(GRID).map(), GRID)
    assert allocator.wrap_or_clone(GRID.T).map().tobytes() == GRID.T.tobytes()
    assert allocator.wrap_or_clone(b"ab", access=hx.MemoryAccess.ALL).map().flags.writeable
    assert not allocator.allocate(5).map().any()
    with pytest.raises(hx.Error, match="not contiguous"):
        allocator.wrap(GRID.T)
    with pytest.raises(hx.Error, match="read-only"):
        allocator.wrap(b"ab", access=hx.MemoryAccess.WRITE)


def test_a_buffers_rules_are_enforced():
    read_only = hx.Allocator().wrap(GRID, access=hx.MemoryAccess.READ)
    assert not np.asarray(hx.BufferView.from_buffer(read_only, 24, "i32")).flags.writeable
    assert GRID.flags.writeable
    hidden = hx.Allocator().allocate(8, hx.MemoryType.DEVICE_LOCAL, hx.BufferUsage.DISPATCH_STORAGE)
    with pytest.raises(hx.Error, match="needs memory type HOST_VISIBLE"):
        hidden.map()
    with pytest.raises(hx.Error, match="needs usage TRANSFER_SOURCE"):
        np.asarray(hx.BufferView.from_buffer(hidden, 2, "i32"))


@pytest.mark.parametrize("dtype", [np.float16, np.bool_, ml_dtypes.bfloat16, ml_dtypes.int4])
@pytest.mark.parametrize("name", ["a.npy", "a.bin"])
def test_files_go_both_ways(dtype, name, tmp_path):
    view = hx.BufferView((GRID[:3, :3] % 5).astype(dtype))
    view.save(tmp_path / name)
    assert str(hx.BufferView.load(tmp_path / name, str(view.type))) == str(view)


def test_npy_files_are_numpys(tmp_path):
    np.save(tmp_path / "theirs.npy", np.asfortranarray(GRID.astype(">i4")))
    hx.BufferView.load(tmp_path / "theirs.npy").save(tmp_path / "ours.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "ours.npy"), GRID, strict=True)
    with pytest.raises(hx.Error, match="holds 4x6xi32, not 4x6xf32"):
        hx.BufferView.load(tmp_path / "ours.npy", "4x6xf32")
    (tmp_path / "cut.npy").write_bytes((tmp_path / "ours.npy").read_bytes()[:-1])
    with pytest.raises(hx.Error, match="cannot read"):
        hx.BufferView.load(tmp_path / "cut.npy")


@pytest.mark.parametrize(
    ("mistake", "reason"),
    [
        (lambda view: view.offset((4, 0)), "index 4 is out of bounds for dimension 0"),
        (lambda view: view.offset((-1, 0)), "index -1 is out of bounds"),
        (lambda view: view.offset(1), "has rank 2"),
        (lambda view: view.offset((0.5, 0)), "must be integers"),
        (lambda view: view.reshape(5, -1), "cannot reshape"),
        (lambda view: view.buffer.subspan(90, 8), "do not fit"),
        (lambda view: hx.BufferView(view, "f32"), "int32 does not hold f32"),
        (lambda view: hx.BufferView([1, 2]), "say its type"),
        (lambda view: hx.BufferView(np.array(["a"])), "no HAL element type"),
    ],
)
def test_mistakes_are_named(mistake, reason):
    with pytest.raises(hx.Error, match=reason):
        mistake(hx.BufferView(GRID))


@pytest.mark.parametrize(
    "shape",
    [(), (0,), (3, 0), (2**28,), (2**14, 2**14), (2**27, 2), (64, 64, 64, 64, 4, 4), (2,) * 28],
)
@pytest.mark.parametrize("type", ["f32", "i2", "i1_packed", "cf128", "*248"])
def test_the_picture_is_small_whatever_the_view(shape, type):
    # Pages that are only read cost no memory.
    size = -(-math.prod(shape) * hx.ElementType.parse(type).bits // 8)
    pages = np.frombuffer(mmap.mmap(-1, size + 1, mmap.MAP_PRIVATE, mmap.PROT_READ), np.uint8)
    view = hx.BufferView.from_buffer(hx.Allocator().wrap(pages), shape, type)
    assert repr(view).startswith(f"{view.type}=")
    assert len((repr(view) + view._repr_html_()).encode()) < 200_000


def test_saving_over_the_file_that_a_view_is_mapped_from(tmp_path):
    np.save(path := tmp_path / "weights.npy", values := np.arange(1 << 16, dtype=np.float32))
    path.chmod(0o640)
    (link := tmp_path / "link.npy").symlink_to(path)
    view = hx.BufferView(np.load(path, mmap_mode="r"))
    view.subview(0, 4).save(link)
    np.testing.assert_array_equal(np.load(path), values[:4])
    np.testing.assert_array_equal(view, values)
    assert sorted(tmp_path.iterdir()) == [link, path]
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o640)


def test_saving_to_a_pipe():
    reader, writer = os.pipe()
    hx.BufferView.parse("2xi8=1 2").save(f"/dev/fd/{writer}")
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert pipe.read() == b"\1\2"
