"""A program's view of its parameters: those that the user gave, under what it has written to them."""

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, StringAttr, i64
from xdsl.ir import Block

from hal_explore.abi.encoding import ViewType
from hal_explore.abi.packing import Bytes
from hal_explore.dialects import io_parameters, util
from hal_explore.dialects.stream.parameter import ParameterOp, Reference
from hal_explore.errors import Error
from hal_explore.runtime.buffer import Allocator, Buffer
from hal_explore.runtime.parameters import Parameter, ParameterName, Parameters


class ParameterStore:
    def __init__(self, table: Block, given: Parameters) -> None:
        self._table, self._given = table, given
        self._written: dict[ParameterName, dict[tuple[int, int], Buffer]] = {}
        """By offset and length, the oldest first."""

    def read(self, name: ParameterName, offset: int, length: int, type: ViewType | None) -> Bytes:
        parameter = self._given.find(name)
        self._require_match(name, parameter, offset, length, type)
        data = parameter.read()
        if name in self._written:
            data = Allocator().clone(data).data
            for (start, size), part in list(self._written[name].items()):
                data[start : start + size] = part.data
        return data[offset : offset + length]

    def write(self, name: ParameterName, offset: int, part: Buffer) -> None:
        parts = self._written.setdefault(name, {})
        parts.pop((offset, part.byte_length), None)
        parts[offset, part.byte_length] = part

    def _require_match(
        self,
        name: ParameterName,
        parameter: Parameter,
        offset: int,
        length: int,
        type: ViewType | None,
    ) -> None:
        if min(offset, length) < 0 or offset + length > parameter.size:
            is_match = False
        elif length < parameter.size:
            # To take the start of a larger one would read, say, f64 weights as f32.
            is_match = offset > 0 or self._is_used_in_parts(name.key)
        else:
            is_match = not (type and parameter.type) or _may_hold(parameter.type, type)
        if is_match:
            return
        has = f"{parameter.size:,} bytes" + (f" ({parameter.type})" if parameter.type else "")
        wanted = f"{length:,} bytes" + (f" ({type})" if type else "")
        where = f" in {parameter.file.path.name}" if parameter.file else ""
        start = f" at offset {offset:,}" if offset else ""
        raise Error(
            f"the parameter {name}{where} has {has}, but the program takes {wanted}{start}",
            hint="check its shape and element type",
        )

    def _is_used_in_parts(self, key: str) -> bool:
        return any(
            _may_name_a_later_part(reference, key)
            for op in self._table.walk()
            if isinstance(op, ParameterOp | io_parameters.ParameterOp)
            for reference in op.references
        )


def _may_name_a_later_part(reference: Reference, key: str) -> bool:
    text, offset = reference.key.owner, reference.offset.owner
    if isinstance(text, util.BytesOp) and text.value != StringAttr(key):
        return False
    return not (isinstance(offset, arith.ConstantOp) and offset.value == IntegerAttr(0, i64))


def _may_hold(given: ViewType, wanted: ViewType) -> bool:
    """Bytes stand for any type, as they must for one that NumPy or the file's format lacks."""
    element = given.element_type.signless
    is_same = (given.shape, element) == (wanted.shape, wanted.element_type.signless)
    return is_same or (str(element) == "i8" and len(given.shape) == 1)
