"""The bytes of a program's constants: literals, resources, and composites of them."""

import re
from typing import Any

import numpy as np
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Attribute, Operation

from hal_explore.abi.packing import Bytes, pack
from hal_explore.dialects.dense import dense_array, is_dense
from hal_explore.dialects.opaque import cannot_run
from hal_explore.dialects.resources import RESOURCE, resource_bytes
from hal_explore.dialects.shapes import stored_type
from hal_explore.errors import Error
from hal_explore.limits import require_memory
from hal_explore.reader.text import read_attribute, read_type

_COMPOSITE = re.compile(r"#util\.composite<\s*(\d+)xi8\s*,\s*")


def constant_bytes(op: Operation, value: Attribute) -> Bytes:
    if isinstance(value, StringAttr):
        return np.frombuffer(value.data.encode(), np.uint8)
    if is_dense(value) and (element := stored_type(value.type)):
        values = dense_array(value)
        require_memory(values.nbytes, "this constant")
        return pack(values, element)
    text = str(value)
    if match := _COMPOSITE.match(text):
        parts: Any = read_attribute(text[match.end() : text.rindex("]")].rstrip(", \n") + "]", op)
        data = np.concatenate(
            [np.zeros(0, np.uint8), *(constant_bytes(op, each) for each in parts.data)]
        )
        if data.size != int(match[1]):
            raise Error(f"this constant has {data.size:,} bytes, but says that it has {match[1]}")
        return data
    if match := RESOURCE.fullmatch(text):
        return resource_bytes(op, match[1], read_type(match[2], op))
    raise cannot_run(op, f"with the value {text:.60}")
