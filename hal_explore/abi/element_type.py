"""Element types: their names, their codes in both of IREE's numberings, and their NumPy types."""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from importlib import import_module

import numpy as np
from numpy.typing import DTypeLike

from hal_explore.errors import Error

KIND_SHIFT = 24
BITS_MASK = 0xFF


class Kind(IntEnum):
    """IREE's numerical types: the top byte of today's code."""

    OPAQUE = 0x00
    INTEGER = 0x10
    SIGNED = 0x11
    UNSIGNED = 0x12
    BOOLEAN = 0x13
    FLOAT = 0x21
    BRAIN_FLOAT = 0x22
    COMPLEX = 0x23
    F8_E5M2 = 0x24
    F8_E4M3_FN = 0x25
    F8_E5M2_FNUZ = 0x26
    F8_E4M3_FNUZ = 0x27
    F8_E8M0_FNU = 0x28


_KINDS_OF_2021 = {0x00: Kind.OPAQUE, 0x01: Kind.SIGNED, 0x02: Kind.UNSIGNED, 0x03: Kind.FLOAT}
_PREFIXES = {Kind.INTEGER: "i", Kind.SIGNED: "si", Kind.UNSIGNED: "ui", Kind.OPAQUE: "*"}
_INTEGER_KINDS = (Kind.INTEGER, Kind.SIGNED, Kind.UNSIGNED)

# Types of one fixed width. The rest are a prefix and any width.
_FIXED: dict[tuple[Kind, int], tuple[str, str]] = {
    (Kind.BOOLEAN, 8): ("i1", "bool"),
    (Kind.INTEGER, 1): ("i1_packed", "bool"),
    (Kind.FLOAT, 4): ("f4E2M1FN", "float4_e2m1fn"),
    (Kind.FLOAT, 16): ("f16", "float16"),
    (Kind.FLOAT, 32): ("f32", "float32"),
    (Kind.FLOAT, 64): ("f64", "float64"),
    (Kind.BRAIN_FLOAT, 16): ("bf16", "bfloat16"),
    (Kind.COMPLEX, 64): ("cf64", "complex64"),
    (Kind.COMPLEX, 128): ("cf128", "complex128"),
    (Kind.F8_E5M2, 8): ("f8E5M2", "float8_e5m2"),
    (Kind.F8_E4M3_FN, 8): ("f8E4M3FN", "float8_e4m3fn"),
    (Kind.F8_E5M2_FNUZ, 8): ("f8E5M2FNUZ", "float8_e5m2fnuz"),
    (Kind.F8_E4M3_FNUZ, 8): ("f8E4M3FNUZ", "float8_e4m3fnuz"),
    (Kind.F8_E8M0_FNU, 8): ("f8E8M0FNU", "float8_e8m0fnu"),
}
_SYNONYMS = {"complex<f32>": "cf64", "complex<f64>": "cf128", "f4": "f4E2M1FN", "index": "i64"}
_FIXED_BY_NAME = {name: key for key, (name, _) in _FIXED.items()}
_INTEGER_WIDTHS = (1, 2, 4, 8, 16, 32, 64)


def dtype_named(name: str) -> np.dtype[np.generic] | None:
    """Look a dtype up in NumPy, and only then in `ml_dtypes`, which is slow to import."""
    found = getattr(np, name, None) or getattr(import_module("ml_dtypes"), name, None)
    return found and np.dtype(found)


@lru_cache(64)
def _name_of(dtype: np.dtype[np.generic]) -> str:
    return dtype.name


def float_info(dtype: np.dtype[np.generic]) -> "np.finfo[np.floating]":
    """`np.finfo`, for the narrow floats too."""
    return import_module("numpy" if dtype.isbuiltin == 1 else "ml_dtypes").finfo(dtype)


@dataclass(frozen=True)
class ElementType:
    """The type of a buffer view's elements: a numerical kind and a width in bits.

    >>> hex(hx.ElementType.parse("f32").code)
    '0x21000020'
    """

    kind: Kind
    bits: int

    def __post_init__(self) -> None:
        whole = self.bits in (1, 2, 4) or (0 < self.bits <= BITS_MASK and self.bits % 8 == 0)
        if (self.kind, self.bits) not in _FIXED and not (self.kind in _PREFIXES and whole):
            kind = self.kind.name.lower().replace("_", " ")
            raise Error(f"there is no {self.bits}-bit {kind} element type")

    @staticmethod
    def parse(name: "str | ElementType") -> "ElementType":
        """The type that IREE's tools or MLIR call `name`: "f32", "ui8", "complex<f32>", "*16"."""
        word = str(name).strip()
        if key := _FIXED_BY_NAME.get(_SYNONYMS.get(word, word)):
            return ElementType(*key)
        if match := re.fullmatch(r"(i|si|ui|\*|x)([0-9]{1,3})", _SYNONYMS.get(word, word)):
            kind = next((k for k, prefix in _PREFIXES.items() if prefix == match[1]), Kind.OPAQUE)
            return ElementType(kind, int(match[2]))
        raise Error(
            f"unknown element type '{word[:40]}'",
            hint=f"use iN, siN, uiN, *N (opaque) or one of {', '.join(_FIXED_BY_NAME)}",
        )

    @staticmethod
    def from_code(code: int) -> "ElementType":
        """The type with this code, in today's numbering or in that of 2021."""
        if not isinstance(code, int | np.integer):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise Error(f"an element type code is an integer, not {code!r:.40}")
        kind, bits = divmod(int(code), 1 << KIND_SHIFT)
        if bits > BITS_MASK or (kind not in _KINDS_OF_2021 and kind not in list(Kind)):
            raise Error(f"{code} ({code:#x}) is not an element type code")
        return ElementType(_KINDS_OF_2021[kind] if kind in _KINDS_OF_2021 else Kind(kind), bits)

    @staticmethod
    def from_dtype(dtype: DTypeLike) -> "ElementType":
        """The type that holds a NumPy type's values. Signed integers are signless."""
        try:
            dtype = np.dtype(dtype)
        except (TypeError, ValueError):
            raise Error(f"{dtype!r:.40} is not a NumPy type") from None
        if found := _BY_DTYPE.get(_name_of(dtype)):
            return found
        if dtype.type is np.void and not dtype.names:
            return ElementType(Kind.OPAQUE, dtype.itemsize * 8)
        raise Error(f"NumPy's {dtype} has no HAL element type", hint="convert it with .astype()")

    @property
    def name(self) -> str:
        """What `iree-run-module` calls this type."""
        fixed = _FIXED.get((self.kind, self.bits))
        return fixed[0] if fixed else f"{_PREFIXES[self.kind]}{self.bits}"

    @property
    def code(self) -> int:
        """The 32-bit code in today's numbering."""
        return self.kind << KIND_SHIFT | self.bits

    @property
    def code_2021(self) -> int | None:
        """The code in the numbering of 2021, which lacked some types and all signless ones."""
        kind = Kind.SIGNED if self.kind in (Kind.INTEGER, Kind.BOOLEAN) else self.kind
        old = next((old for old, new in _KINDS_OF_2021.items() if new == kind), None)
        return None if old is None else old << KIND_SHIFT | self.bits

    @property
    def dtype(self) -> np.dtype[np.generic]:
        """The NumPy type of one element. NumPy gives a packed element a whole byte."""
        found = dtype_named(self.dtype_name) if self.dtype_name else None
        return np.dtype(f"V{self.bytes}") if found is None else found

    @property
    def dtype_name(self) -> str | None:
        """The name of `dtype`, or None if NumPy can hold the type only as raw bytes."""
        if fixed := _FIXED.get((self.kind, self.bits)):
            return fixed[1]
        if self.is_integer and self.bits in _INTEGER_WIDTHS:
            return f"{'u' if self.kind == Kind.UNSIGNED else ''}int{self.bits}"
        return None

    @property
    def bytes(self) -> int:
        """The bytes that one element touches."""
        return -(-self.bits // 8)

    @property
    def is_packed(self) -> bool:
        """Whether several elements share a byte."""
        return self.bits < 8

    @property
    def is_integer(self) -> bool:
        """Whether it is an integer, with a sign or without."""
        return self.kind in _INTEGER_KINDS

    @property
    def is_float(self) -> bool:
        """Whether it is a real floating-point type."""
        return self.kind >= Kind.FLOAT and self.kind != Kind.COMPLEX

    @property
    def signless(self) -> "ElementType":
        """This type as a kernel sees it."""
        return ElementType(Kind.INTEGER, self.bits) if self.is_integer else self

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"ElementType({self.name!r})"


NAMED_TYPES = (
    *(ElementType(*key) for key in _FIXED),
    *(
        ElementType(kind, bits)
        for kind in _INTEGER_KINDS
        for bits in _INTEGER_WIDTHS
        if (kind, bits) not in _FIXED
    ),
)
"""Every type whose values NumPy can hold."""

_BY_DTYPE = {type.dtype_name: type for type in reversed(NAMED_TYPES)}
