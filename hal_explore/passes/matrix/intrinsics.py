"""What the `kind` of an `iree_codegen.inner_tiled` stands for.

An intrinsic's name gives its family and sizes, and the vendor's manual gives the rest. IREE adds
only the order in which a tile lists its elements.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hal_explore.abi import matrix_layouts
from hal_explore.abi.matrix_layouts import Digit, Instruction, K, Layout, M, N
from hal_explore.dialects.matrix.inner_tiled import (
    DataTiledMmaLayout,
    InnerTiledOp,
    MmaLayout,
    Settings,
    VirtualMmaLayout,
)
from hal_explore.dialects.opaque import cannot_run

_NAME = re.compile(r"(\w+?)_[A-Z]+\d+_(\d+)x(\d+)x(\d+)(?:x(\d+)B|x\d)?_[A-Z]+(\d+)\w*")
_AXES = (("block", "m", "k"), ("block", "k", "n"), ("block", "m", "n"))
"""The dimensions of each operand's matrices."""


class Kind(NamedTuple):
    tiles: Sequence[Sequence[Digit]]
    """For each operand, the digits of a position in its whole tile."""
    instruction: Instruction | None
    """How each lane lists its part of the tiles, where that is specified."""


def kind_of(op: InnerTiledOp) -> Kind:
    kind = op.kind
    if not isinstance(kind, MmaLayout | VirtualMmaLayout | DataTiledMmaLayout):
        raise cannot_run(op, f"with {kind}")
    if not (named := _NAME.fullmatch(kind.intrinsic)):
        raise cannot_run(op, f"with {kind.intrinsic}")
    family, (m, n, k, blocks, bits) = named[1], (int(size or 1) for size in named.groups()[1:])
    instruction = _instruction(family, (m, n, k, blocks), bits)
    if isinstance(kind, DataTiledMmaLayout):
        if instruction is None or blocks > 1 or m != n:
            raise cannot_run(op, f"with {kind.intrinsic} in data tiles")
        return _data_tiled(op, kind, instruction)
    extents = {"block": blocks, "m": m, "n": n, "k": k}
    tiles = [[Digit(axis, extents[axis]) for axis in axes] for axes in _AXES]
    if instruction is None or (kind.flag("col_major") and (m != n or blocks > 1)):
        return Kind(tiles, None)
    lhs, rhs, acc = map(_in_row_major_order, instruction, _AXES)
    if kind.flag("col_major"):
        acc = acc.renamed({"m": "n", "n": "m"})
    return Kind(tiles, Instruction(lhs, rhs, acc))


def _instruction(family: str, sizes: tuple[int, int, int, int], bits: int) -> Instruction | None:
    match family, sizes:
        # A virtual MFMA splits each lane's factors between instructions, and so acts as a longer one.
        case "MFMA" | "VMFMA", (m, n, k, blocks) if m == n and matrix_layouts.is_mfma(
            m, k, blocks, is_f64=bits == 64
        ):
            return matrix_layouts.mfma(m, k, blocks, is_f64=bits == 64)
        case "VDMFMA", (8, 16, 64 | 128 as k, 1):
            return _dense_by_sparse(k)
        case "WMMAR3", (16, 16, 16, 1):
            return matrix_layouts.rdna3_wmma()
        case "WMMAR4" | "WMMA", (16, 16, 4 | 16 | 32 | 64 | 128 as k, 1):
            return matrix_layouts.rdna4_wmma(k)
        case "NV_MMA_SYNC", (16, 8, k, 1) if k * bits == 256:
            return matrix_layouts.mma_sync(16, k, bits)
        case _:
            return None


def _dense_by_sparse(k: int) -> Instruction:
    """IREE's product of 8 rows on sparse MFMAs, in which each row is shared by two lanes."""
    lhs = Layout((K(4, k // 4), M(8), K(2, k // 8)), (K(k // 8),))
    return Instruction(lhs, matrix_layouts.mfma(16, k).rhs, Layout((M(4, 2), N(16)), (M(2),)))


def _in_row_major_order(layout: Layout, axes: Sequence[str]) -> Layout:
    """IREE lists a lane's elements as they lie in the matrix, whatever the registers' order."""
    elements = sorted(layout.elements, key=lambda digit: (axes.index(digit.axis), -digit.step))
    return layout._replace(elements=tuple(elements))


def _data_tiled(op: InnerTiledOp, kind: Settings, instruction: Instruction) -> Kind:
    """A tile is stored by subgroup, then by instruction, and then in the order of the lanes.

    Instructions that are interleaved come after the lanes, as does a lane's last run of elements.
    """
    if kind.count("subgroups_k") > 1:
        raise cannot_run(op, "with subgroups_k")
    tiles: list[list[Digit]] = []
    layouts: list[Layout] = []
    for number, (layout, axes) in enumerate(zip(instruction, ("mk", "nk", "mn"), strict=True)):
        lanes = [digit for digit in layout.lanes if digit.axis != "copy"]
        before = [digit for digit in layout.elements if digit.step > 1]
        after = [digit for digit in layout.elements if digit.step == 1]
        for axis in reversed(axes):
            is_interleaved = number in kind.numbers(f"operands_interleaving_intrinsics_{axis}")
            digit = Digit(f"intrinsic {axis}", kind.count(f"intrinsics_{axis}"))
            (after if is_interleaved else before).insert(0, digit)
        subgroups = [Digit(f"subgroup {axis}", kind.count(f"subgroups_{axis}")) for axis in axes]
        tiles.append([*subgroups, *before, *lanes, *after])
        layouts.append(Layout(layout.lanes, (*before, *after)))
    return Kind(tiles, Instruction(*layouts))
