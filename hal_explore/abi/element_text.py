"""Parses and prints elements with no bit lost. Numbers have C's syntax, as in IREE's tools."""

import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from hal_explore.abi.element_type import ElementType, Kind, float_info
from hal_explore.errors import Error

_NOT_DECIMAL = re.compile(r"[^0-9eE.+\- ]")
_PLAIN_INTEGERS = re.compile(r"(?:[-+]?(?:[1-9][0-9]{0,17}|0) )*+")
_INTEGER = re.compile(
    r"([-+]?)(?:0[xX]([0-9a-fA-F]{1,32})|(0[0-7]{0,43})|([1-9][0-9]{0,39}))(?:\.0*)?"
)
_NAN = re.compile(r"([-+]?)(s?)nan(?:\((0x[0-9a-f]{1,16}|[0-9]{1,16})\))?", re.IGNORECASE)
_BOOLEANS = {"true": 1, "false": 0}
_Scalar = TypeVar("_Scalar", int, float, complex)
_Element = TypeVar("_Element", bound=np.generic)


def parse_elements(words: Sequence[str], type: ElementType) -> NDArray[np.generic]:
    words = (
        [word.replace("\u2212", "-") for word in words] if not "".join(words).isascii() else words
    )
    if type.is_float:
        return _parse_floats(words, type)
    if type.kind == Kind.COMPLEX:
        return _parse_complex(words, type)
    if type.dtype.type is np.void:
        raise Error(f"an element of {type} is {2 * type.bytes} hex digits, not '{words[0][:40]}'")
    return _parse_integers(words, type)


def _positions(mask: NDArray[np.bool_]) -> list[int]:
    return np.flatnonzero(mask).tolist()


def _convert(parse: Callable[[str], _Scalar], word: str, type: ElementType) -> _Scalar:
    try:
        if "_" not in word and word.isascii():
            return parse(word)
    except (ValueError, OverflowError):
        pass
    raise Error(f"'{word[:40]}' is not a value of {type}")


def _integer(word: str) -> int:
    if word.lower() in _BOOLEANS:
        return _BOOLEANS[word.lower()]
    if (match := _INTEGER.fullmatch(word)) is None:
        raise ValueError(word)
    sign, hexadecimal, octal, decimal = match.groups()
    return int(sign + (hexadecimal or octal or decimal), 16 if hexadecimal else 8 if octal else 10)


def _parse_integers(words: Sequence[str], type: ElementType) -> NDArray[np.generic]:
    plain = _PLAIN_INTEGERS.fullmatch(" ".join(words) + " ")
    values = list(map(int, words)) if plain else [_convert(_integer, word, type) for word in words]
    bits = 1 if type.dtype == np.bool_ else type.bits
    low = 0 if type.kind == Kind.UNSIGNED or type.dtype == np.bool_ else -(1 << bits - 1)
    high = (1 << (bits - 1 if type.kind == Kind.SIGNED else bits)) - 1
    for value in (min(values), max(values)):
        if not low <= value <= high:
            raise Error(f"{value} does not fit in {type}, which holds {low} to {high}")
    mask = (1 << bits) - 1
    return np.array([value & mask for value in values], f"u{type.bytes}").view(type.dtype)


def _parse_complex(words: Sequence[str], type: ElementType) -> NDArray[np.generic]:
    wide = np.array([_convert(complex, word, type) for word in words])
    with np.errstate(all="ignore"):
        return _unless_overflown(wide.astype(type.dtype), words, type)


def _unless_overflown(
    values: NDArray[_Element], words: Sequence[str], type: ElementType
) -> NDArray[_Element]:
    for i in _positions(np.isinf(values)):
        if "inf" not in words[i].lower():
            raise Error(f"{words[i][:40]} is too large for {type}")
    return values


def _float(word: str) -> float:
    if _NAN.fullmatch(word):
        return float("nan")
    return float.fromhex(word) if "x" in word.lower() else float(word)


def _parse_floats(words: Sequence[str], type: ElementType) -> NDArray[np.generic]:
    try:
        if _NOT_DECIMAL.search(" ".join(words)):
            raise ValueError
        doubles = np.array(list(map(float, words)))
    except ValueError:
        doubles = np.array([_convert(_float, word, type) for word in words])
    with np.errstate(all="ignore"):
        values = doubles if type.bits == 64 else _to_f32(doubles, words)
        # IREE reads a narrower float as f32, and lets the rounding from there overflow.
        values = _unless_overflown(values, words, type).astype(type.dtype)
    for i in _positions(np.isnan(doubles)):
        values.view(f"u{type.bytes}")[i] = _nan_bits(words[i], type)
    return values


def _to_f32(doubles: NDArray[np.float64], words: Sequence[str]) -> NDArray[np.float32]:
    """Round to f32 as if from the decimal text.

    Rounding by way of a double goes wrong if that lies exactly halfway between two floats.
    """
    singles = doubles.astype(np.float32)
    others = np.nextafter(singles, np.where(doubles > singles, np.inf, -np.inf).astype(np.float32))
    for i in _positions(
        np.isfinite(doubles) & ((singles.astype(np.float64) + others) / 2 == doubles)
    ):
        error = (
            0
            if "x" in words[i].lower() or len(words[i]) > 1000
            else Fraction(words[i]) - Fraction(doubles[i])
        )
        if error and (error > 0) == (others[i] > singles[i]):
            singles[i] = others[i]
    return singles


def _quiet_nan(type: ElementType, negative: bool) -> int:
    with np.errstate(all="ignore"):
        nan = np.array(-np.nan if negative else np.nan, np.float32).astype(type.dtype)
        if not np.isnan(nan):
            raise Error(f"{type} has no NaN")
    return int(nan.view(f"u{type.bytes}"))


def _quiet_bit(type: ElementType) -> int:
    return (1 << float_info(type.dtype).nmant) >> 1


def _nan_bits(word: str, type: ElementType) -> int:
    match = _NAN.fullmatch(word)
    assert match is not None
    bits, quiet = _quiet_nan(type, match[1] == "-"), _quiet_bit(type)
    payload = int(match[3], 16 if "x" in match[3].lower() else 10) if match[3] else 0
    if not payload and not match[2]:
        return bits
    if not 0 < payload < quiet or bits % (2 * quiet) != quiet:
        raise Error(f"{type} has no {word}")
    is_signalling = bool(match[2])
    return (bits ^ quiet if is_signalling else bits) | payload


def format_elements(values: NDArray[np.generic], type: ElementType) -> list[str]:
    """For each value of a flat array, the shortest text that reads back as the same bits."""
    if type.dtype.type is np.void:
        return [bytes(element).hex().upper() for element in values]
    if type.kind == Kind.COMPLEX:
        return [word.strip("()") for word in values.astype(str).tolist()]
    if not type.is_float:
        return list(
            map(str, values.astype(np.uint64 if type.kind == Kind.UNSIGNED else np.int64).tolist())
        )
    with np.errstate(all="ignore"):
        wide = (
            values if type.kind == Kind.FLOAT and not type.is_packed else values.astype(np.float32)
        )
        words: list[str] = [word.removesuffix(".0") for word in wide.astype(str).tolist()]
    for i in _positions(np.isnan(wide)):
        words[i] = _nan_text(int(values[i : i + 1].view(f"u{type.bytes}")[0]), type)
    return words


def _nan_text(bits: int, type: ElementType) -> str:
    for word in ("nan", "-nan"):
        if bits == _quiet_nan(type, word == "-nan"):
            return word
    quiet = _quiet_bit(type)
    sign = "-" if bits >> type.bits - 1 else ""
    name = "nan" if bits & quiet else "snan"
    return f"{sign}{name}({bits % quiet:#x})"
