"""What the HAL's host ops share: their types, and the runtime call that most of them stand for."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, cast

from xdsl.ir import ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import IRDLOperation, irdl_attr_definition
from xdsl.pattern_rewriter import RewritePattern
from xdsl.traits import HasCanonicalizationPatternsTrait


@irdl_attr_definition
class AllocatorType(ParametrizedAttribute, TypeAttribute):
    name = "hal.allocator"


@irdl_attr_definition
class BufferType(ParametrizedAttribute, TypeAttribute):
    name = "hal.buffer"


@irdl_attr_definition
class BufferViewType(ParametrizedAttribute, TypeAttribute):
    name = "hal.buffer_view"


ALLOCATOR, BUFFER, BUFFER_VIEW = AllocatorType(), BufferType(), BufferViewType()

Argument = SSAValue | int | str | Sequence[SSAValue]


class Folds(HasCanonicalizationPatternsTrait):
    patterns: ClassVar[tuple[RewritePattern, ...]] = ()
    """`context.py` sets them."""

    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return cls.patterns


class ImportOp(IRDLOperation):
    """An op that is one call into the HAL's runtime. Running it and `hal-to-vm` both make that call."""

    PARAMETERS: ClassVar[Sequence[str]] = ()
    """The runtime's names for the arguments, which are also the op's for its fields."""

    @property
    def import_name(self) -> str:
        return self.name

    def arguments(self) -> Mapping[str, Argument]:
        found = {name: getattr(self, name) for name in self.PARAMETERS}
        return {name: _plain(value) for name, value in found.items() if value is not None}


def _plain(value: object) -> Argument:
    """An operand as it is, and an attribute as the int or string in it."""
    value = getattr(value, "value", value)
    value = getattr(value, "data", value)
    return cast(Argument, getattr(value, "bits", value))


def receiver(name: str) -> str:
    """The format of `<%x : !hal.thing>`, with which most of these ops start."""
    return f"`<` ${name} `:` type(${name}) `>`"


RESULT = "`:` type($result) attr-dict-with-keyword"
