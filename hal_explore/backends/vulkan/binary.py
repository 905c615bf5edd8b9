"""A SPIR-V binary under construction: its sections, ids, types and constants.

Instructions must come in a fixed order of sections, so there is a list for each, and they are joined
at the end. Anything that needs an id gets one on first mention, which allows forward references.
Each type and constant is declared once.
"""

import struct
from collections.abc import Hashable
from typing import cast

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import (
    AnyFloat,
    f16,
    f32,
    f64,
    i32,
)
from xdsl.ir import Attribute

from hal_explore.abi.spirv_grammar import number, table
from hal_explore.dialects.shapes import element_of, integer_bits, is_vector, shape_of
from hal_explore.dialects.spirv.conversion import EXPLICIT_LAYOUT
from hal_explore.dialects.spirv.types import AnyArrayType, PointerType, StructType
from hal_explore.errors import Error

MAGIC = 0x07230203
_SECTIONS = (
    "head",
    "imports",
    "model",
    "entries",
    "modes",
    "names",
    "decorations",
    "types",
    "code",
)
Words = list[int]


def string_words(text: str) -> Words:
    """A literal string: UTF-8, ended and padded with zero bytes."""
    data = text.encode()
    return np.frombuffer(data + bytes(4 - len(data) % 4), "<u4").tolist()


class Binary:
    def __init__(self) -> None:
        self.sections: dict[str, list[Words]] = {name: [] for name in _SECTIONS}
        self.ids: dict[Hashable, int] = {}
        self.aliases: dict[Hashable, int] = {}
        """The SSA values that take the id of something else, such as a constant."""
        self.types: dict[tuple[Attribute, bool], int] = {}

    def to_bytes(self, version: tuple[int, int]) -> bytes:
        major, minor = version
        words = [MAGIC, major << 16 | minor << 8, 0, len(self.ids) + 1, 0]
        for section in self.sections.values():
            for opcode, *operands in section:
                words += (len(operands) + 1 << 16 | opcode, *operands)
        return np.array(words, "<u4").tobytes()

    def id(self, key: Hashable) -> int:
        return self.aliases.get(key) or self.ids.setdefault(key, len(self.ids) + 1)

    def add(self, section: str, name: str, *operands: int) -> None:
        self.sections[section].append([table("opcodes")[name], *operands])

    def declare(
        self, name: str, *operands: int, type: int | None = None, key: Hashable = None
    ) -> int:
        """The id of a type or constant. Those that differ only in decorations need a `key`."""
        key = name, type, key, *operands
        if key not in self.ids:
            self.add("types", name, *([type] if type else ()), self.id(key), *operands)
        return self.ids[key]

    def decorate(self, target: int, name: str, *operands: int) -> None:
        self.add("decorations", "Decorate", target, number("Decoration", name), *operands)

    def type(self, type: Attribute, *, is_block: bool = False) -> int:
        if (known := self.types.get((type, is_block))) is None:
            known = self.types[type, is_block] = self._new_type(type, is_block)
        return known

    def _new_type(self, type: Attribute, is_block: bool) -> int:
        if bits := integer_bits(type):
            return (
                self.declare("TypeInt", bits, str(type)[0] == "s")
                if bits > 1
                else self.declare("TypeBool")
            )
        if type in (f16, f32, f64):
            return self.declare("TypeFloat", cast(AnyFloat, type).bitwidth)
        if is_vector(type) and len(shape_of(type)) == 1:
            return self.declare("TypeVector", self.type(element_of(type)), *shape_of(type))
        if isinstance(type, PointerType):
            pointee, storage = type.data
            target = self.type(
                pointee, is_block=isinstance(pointee, StructType) and storage in EXPLICIT_LAYOUT
            )
            return self.declare("TypePointer", number("StorageClass", storage), target)
        if isinstance(type, AnyArrayType):
            element, length, stride = type.data
            size = () if length is None else (self.integer(length),)
            id = self.declare(
                "TypeArray" if size else "TypeRuntimeArray", self.type(element), *size, key=type
            )
            if stride:
                self.decorate(id, "ArrayStride", stride)
            return id
        if isinstance(type, StructType) and (members := type.data.members) is not None:
            id = self.declare(
                "TypeStruct", *(self.type(member.type) for member in members), key=(type, is_block)
            )
            if is_block:
                self.decorate(id, "Block")
            for position, member in enumerate(members):
                offset = [] if member.offset is None else [f"Offset={member.offset}"]
                for note in (*offset, *member.decorations):
                    name, *values = note.split("=")
                    self.add(
                        "decorations",
                        "MemberDecorate",
                        id,
                        position,
                        number("Decoration", name),
                        *map(int, values),
                    )
            return id
        raise Error(f"cannot write the type {type} as SPIR-V")

    def integer(self, value: int) -> int:
        return self.constant(i32, np.uint32(value))

    def constant(self, type: Attribute, value: np.generic | NDArray[np.generic]) -> int:
        id = self.type(type)
        if isinstance(type, AnyArrayType) or is_vector(type):
            element = type.data.element if isinstance(type, AnyArrayType) else element_of(type)
            parts = np.reshape(value, (-1, *shape_of(element)))
            return self.declare(
                "ConstantComposite", *(self.constant(element, part) for part in parts), type=id
            )
        if getattr(type, "bitwidth", 0) == 1:
            return self.declare(f"Constant{bool(value)}", type=id)
        data = value.tobytes().ljust(4, b"\0")
        return self.declare("Constant", *struct.unpack(f"<{len(data) // 4}I", data), type=id)
