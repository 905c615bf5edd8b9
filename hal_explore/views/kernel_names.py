"""Shorter forms of IREE's names for kernels, as in `main_dispatch_3_matmul_8x24x32_f32`."""

import re

_NUMBERING = re.compile(r".*?_dispatch_\d+_(?=.)")
_SHAPE = re.compile(r"_(?:\d|D(?![a-wyz])).*")


def kernel_label(name: str) -> str:
    """`matmul_8x24x32_f32`. Any other name stays whole."""
    numbering = _NUMBERING.match(name)
    return name[numbering.end() :] if numbering else name


def kernel_kind(name: str) -> str:
    """`matmul`. Any other name stays whole."""
    label = kernel_label(name)
    return name if label == name else _SHAPE.sub("", label) or label
