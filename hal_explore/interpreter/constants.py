"""The bytes of a program's constants: literals, resources, and composites of them."""

import re

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.ir import Attribute, Operation
from xdsl.irdl import IRDLOperation
from xdsl.utils.hints import isa

from hal_explore.abi.encoding import Encoding
from hal_explore.abi.memory import MemoryAccess
from hal_explore.abi.packing import Bytes, pack
from hal_explore.dialects.dense import dense_array, is_dense
from hal_explore.dialects.hal.buffer_view import element_code
from hal_explore.dialects.hal_folding import CONSTANT_MEMORY, CONSTANT_USAGE, WHOLE_BUFFER
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.resources import RESOURCE, resource_bytes
from hal_explore.dialects.shapes import is_tensor, shape_of, stored_type
from hal_explore.errors import Error
from hal_explore.interpreter import imports
from hal_explore.limits import require_memory
from hal_explore.reader.text import read_attribute, read_type
from hal_explore.runtime.buffer import Allocator, Buffer, View

_COMPOSITE = re.compile(r"#util\.composite<\s*(\d+)xi8\s*,\s*")
"""A composite may hold a whole model's weights, so the reader keeps it as text until it is used."""


def constant_bytes(op: Operation, value: Attribute) -> Bytes:
    if isinstance(value, StringAttr):
        return np.frombuffer(value.data.encode(), np.uint8)
    if is_dense(value) and (element := stored_type(value.type)):
        values = dense_array(value)
        require_memory(values.nbytes, "this constant")
        return pack(values, element)
    text = str(value)
    if match := _COMPOSITE.match(text):
        parts = read_attribute(text[match.end() : text.rindex("]")].rstrip(", \n") + "]", op)
        if not isa(parts, ArrayAttr[Attribute]):
            raise Error("a composite constant holds a list of values")
        chunks = [constant_bytes(op, part) for part in parts]
        data = np.concatenate([np.zeros(0, np.uint8), *chunks])
        if data.size != int(match[1]):
            raise Error(f"this constant has {data.size:,} bytes, but says that it has {match[1]}")
        return data
    if match := RESOURCE.fullmatch(text):
        return resource_bytes(op, match[1], read_type(match[2], op))
    raise cannot_run(op, f"with the value {text:.60}")


def constant_buffer(op: Operation, value: Attribute) -> Buffer:
    return Allocator().wrap(constant_bytes(op, value), access=MemoryAccess.READ)


def constant_view(op: IRDLOperation, value: Attribute) -> View:
    type: Attribute | None = getattr(value, "type", None)
    if type is None or not is_tensor(type):
        raise cannot_run(op, f"with the value {value!s:.60}")
    data = imports.wrap_bytes(
        Allocator(),
        memory_types=CONSTANT_MEMORY.bits,
        buffer_usage=CONSTANT_USAGE.bits,
        source=constant_buffer(op, value),
        offset=0,
        length=WHOLE_BUFFER,
    )
    return imports.create_view(
        data, element_code(op, type), Encoding.DENSE_ROW_MAJOR, shape_of(type)
    )
