"""Reads and prints dense literals, bit for bit.

An attribute holds its elements as bytes, laid out as in MLIR's hex strings, and NumPy views those.
A splat holds one element, however large its type.
"""

import math
import re
import struct
from typing import TypeGuard, cast

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import (
    AnyDenseElement,
    AnyFloat,
    BytesAttr,
    ComplexType,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    FloatData,
    RankedStructure,
)
from xdsl.ir import Attribute

from hal_explore.abi.element_type import dtype_named
from hal_explore.dialects.shapes import element_of, integer_bits, shape_of
from hal_explore.errors import Error

Dense = DenseIntOrFPElementsAttr[AnyDenseElement]

_LONGEST_LIST = 100
_TOKEN = re.compile(r"[\[\]]|[^\[\](),\s]+")
_FLOAT = re.compile(r"-?\d+(\.\d*([eE][-+]?\d+)?)?")
_INTEGER = re.compile(r"-?(0x[0-9a-fA-F]+|\d+)")


def is_dense(attribute: object) -> TypeGuard[Dense]:
    return isinstance(attribute, DenseIntOrFPElementsAttr)


def numpy_type(element: Attribute) -> np.dtype[np.generic] | None:
    """The type that lays elements out as MLIR's hex strings do, if NumPy has one."""
    if bits := integer_bits(element):
        size = -(-bits // 8)
        signed = bits > 1 and not str(element).startswith("ui")
        return np.dtype(f"{'i' if signed else 'u'}{size}") if size in (1, 2, 4, 8) else None
    name = str(element)
    if isinstance(element, ComplexType):
        return {"complex<f32>": np.dtype("c8"), "complex<f64>": np.dtype("c16")}.get(name)
    if name in ("f16", "f32", "f64"):
        return np.dtype(f"float{name[1:]}")
    name = "bfloat16" if name == "bf16" else re.sub(r"^f(\d)E", r"float\1_e", name).lower()
    return dtype_named(name) if "float" in name else None


def _dtype(type: Attribute) -> np.dtype[np.generic]:
    if (dtype := numpy_type(element_of(type))) is None:
        raise Error(f"literals of {element_of(type)} are not supported")
    return dtype


def dense_attr(type: Attribute, values: NDArray[np.generic]) -> Dense:
    return DenseIntOrFPElementsAttr(
        cast("RankedStructure[AnyDenseElement]", type), BytesAttr(values.tobytes())
    )


def stored_values(attr: Dense) -> NDArray[np.generic]:
    """The elements in a row, or the one element of a splat."""
    return np.frombuffer(attr.data.data, _dtype(attr.type))


def dense_array(attr: Dense) -> NDArray[np.generic]:
    """A read-only array of the literal's shape."""
    values, shape = stored_values(attr), shape_of(attr.type)
    return np.broadcast_to(values[0], shape) if values.size == 1 else values.reshape(shape)


def read_dense(literal: str, type: Attribute) -> Dense:
    """The attribute for what stands between `dense<` and `>`."""
    dtype, shape, bits = _dtype(type), shape_of(type), integer_bits(element_of(type))
    count = math.prod(shape)
    if literal.startswith('"'):
        values = _read_hex(literal.strip('"'), dtype, count, bits)
    else:
        words = _words(re.sub(r"//.*", "", literal), shape, 2 if dtype.kind == "c" else 1)
        values = _read_integers(words, dtype, bits) if bits else _read_floats(words, dtype)
    if values.size not in (1, count):
        raise Error(f"the literal has {values.size} elements, but {type} has {count}")
    return dense_attr(type, values)


def _read_hex(
    text: str, dtype: np.dtype[np.generic], count: int, bits: int | None
) -> NDArray[np.generic]:
    try:
        data = np.frombuffer(bytes.fromhex(text.removeprefix("0x")), np.uint8)
        if bits == 1 and data.size != count:
            # MLIR once packed booleans, and wrote a splat as one byte.
            if data.size == 1 and (data[0] in (0, 1, 255) or count > 8):
                return data & 1
            if data.size != -(-count // 8):
                raise Error(f"the literal has {data.size} bytes, but its type has {count} elements")
            return np.unpackbits(data, bitorder="little")[:count]
        return data.view(dtype)
    except ValueError:
        raise Error(f"expected hex digits for whole {dtype.itemsize}-byte elements") from None


def _words(literal: str, shape: tuple[int, ...], parts: int) -> list[str]:
    """The numbers of a literal, once its brackets are known to match the shape."""
    words: list[str] = []
    counts: list[int] = []
    for token in _TOKEN.findall(literal):
        if token == "[":
            counts.append(0)
        elif token == "]":
            depth = len(counts) - 1
            per_element = parts if depth == len(shape) - 1 else 1
            if not 0 <= depth < len(shape) or counts.pop() != shape[depth] * per_element:
                raise Error(f"the literal's brackets do not match the shape {list(shape)}")
            if counts:
                counts[-1] += 1
        else:
            if counts and len(counts) == len(shape):
                counts[-1] += 1
            elif counts or "[" in literal or len(words) == parts:
                raise Error(f"the literal's brackets do not match the shape {list(shape)}")
            words.append(token)
    if counts or len(words) % parts:
        raise Error("the literal is incomplete")
    return words


def _read_integers(words: list[str], dtype: np.dtype[np.generic], bits: int) -> NDArray[np.generic]:
    values: list[int] = []
    for word in words:
        if bits == 1 and word in ("true", "false"):
            value = int(word == "true")
        elif _INTEGER.fullmatch(word) and len(word) < 100:
            value = int(word, 16 if "x" in word else 10)
        else:
            raise Error(f"expected an integer, not '{word[:40]}'")
        if not -(2 ** (bits - 1)) <= value < 2**bits:
            raise Error(f"{word} does not fit in {bits} bits")
        values.append(value % 2**bits)
    return np.array(values, f"u{dtype.itemsize}").view(dtype)


def _read_floats(words: list[str], dtype: np.dtype[np.generic]) -> NDArray[np.generic]:
    part = np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype
    patterns = {i: word for i, word in enumerate(words) if not _FLOAT.fullmatch(word)}
    with np.errstate(all="ignore"):
        values = np.array([0.0 if i in patterns else float(w) for i, w in enumerate(words)]).astype(
            part
        )
    for i, word in patterns.items():
        if not re.fullmatch(r"0x[0-9a-fA-F]+", word) or int(word, 16) >> 8 * part.itemsize:
            raise Error(
                f"expected a float or its {8 * part.itemsize} bits in hex, not '{word[:40]}'"
            )
        values.view(f"u{part.itemsize}")[i] = int(word, 16)
    return values.view(dtype)


# xDSL holds a scalar as a Python float. A NaN's payload rides in the top of that float's mantissa.
_MANTISSA_BITS = {"f16": 10, "bf16": 7, "f32": 23}


def nan_attr(bits: int, type: AnyFloat) -> FloatAttr[AnyFloat]:
    """The scalar with these bits, which must be a NaN's."""
    if (width := _MANTISSA_BITS.get(str(type))) is None:
        return FloatAttr(
            next(type.iter_unpack(bits.to_bytes(type.compile_time_size, "little"))), type
        )
    double = bits >> type.bitwidth - 1 << 63 | 0x7FF << 52 | bits % 2**width << 52 - width
    return FloatAttr.new([FloatData(*struct.unpack("<d", struct.pack("<Q", double))), type])


def float_array(value: float, type: AnyFloat) -> NDArray[np.generic]:
    """A scalar's bits as a zero-dimensional array."""
    dtype = _dtype(type)
    data = type.pack((value,))
    if math.isnan(value) and (width := _MANTISSA_BITS.get(str(type))):
        (double,) = struct.unpack("<Q", struct.pack("<d", value))
        bits = int.from_bytes(data, "little") >> width << width | double % 2**52 >> 52 - width
        data = bits.to_bytes(len(data), "little")
    return np.frombuffer(data, dtype).reshape(())


def float_text(value: NDArray[np.generic]) -> str:
    """A zero-dimensional float as MLIR reads it: in few digits, or as bits if it is not finite."""
    with np.errstate(all="ignore"):
        number = float(value)
        for text in (f"{number:.6e}", f"{number:#.9g}", f"{number:#.17g}"):
            if math.isfinite(number) and np.array(float(text)).astype(value.dtype) == value:
                return text
    return f"0x{value.tobytes()[::-1].hex().upper()}"


def dense_text(attr: Dense) -> str:
    """`dense<...>`, without the type."""
    values, bits = stored_values(attr), integer_bits(element_of(attr.type))
    data = attr.data.data
    if values.size and data == data[: values.itemsize] * values.size:
        return f"dense<{_element_text(values[:1], bits)}>"
    if values.size > _LONGEST_LIST and bits != 1:
        return f'dense<"0x{data.hex().upper()}">'
    items = [_element_text(values[i : i + 1], bits) for i in range(values.size)]
    for extent in reversed(shape_of(attr.type) if items else ()):
        items = [f"[{', '.join(items[i : i + extent])}]" for i in range(0, len(items), extent)]
    return f"dense<{''.join(items)}>"


def _element_text(element: NDArray[np.generic], bits: int | None) -> str:
    if bits == 1:
        return "true" if element[0] else "false"
    if bits:
        value = int(element[0]) % 2**bits
        negative = element.dtype.kind == "i" and value >> bits - 1
        return str(value - 2**bits if negative else value)
    if element.dtype.kind == "c":
        parts = element.view(f"f{element.itemsize // 2}")
        return f"({float_text(parts[:1].reshape(()))},{float_text(parts[1:].reshape(()))})"
    return float_text(element.reshape(()))
