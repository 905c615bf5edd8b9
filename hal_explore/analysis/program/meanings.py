"""What each push constant means: to the kernel that loads it, and to the host that computes it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hal_explore.abi.layout import Slot
from hal_explore.analysis.kernel.constants import Constant
from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.program.commands import CommandFacts
from hal_explore.analysis.program.formulas import formula_of
from hal_explore.dialects.hal import command_buffer
from hal_explore.dialects.stream.dispatch import DispatchOp
from hal_explore.errors import listed


class Meaning(NamedTuple):
    ordinal: int
    meaning: str
    formula: str
    value: int

    def __str__(self) -> str:
        formula = "" if self.formula == str(self.value) else f" = {self.formula}"
        return f"constant {self.ordinal}: {self.meaning}{formula} = {self.value}"


def binding_name(export: ExportFacts, slot: Slot) -> str:
    return f"set {slot[0]} binding {slot[1]}" if export.has_sets else f"binding {slot[1]}"


def _uses(export: ExportFacts, constant: Constant) -> str:
    uses = [f"byte offset of {binding_name(export, subspan.slot)}" for subspan in constant.offsets]
    uses += [
        f"dimension {axis} of {binding_name(export, subspan.slot)}"
        for subspan, axis in constant.dimensions
    ]
    if uses:
        return listed(dict.fromkeys(uses), 3)
    if constant.is_loaded is None:
        return "use unknown"
    if not constant.is_loaded:
        return "unused"
    return "loaded by the shader" if export.lowered else "used in the computation"


def meaning(export: ExportFacts, constant: Constant) -> str:
    """From the kernel alone."""
    uses = _uses(export, constant)
    return f"{uses}, high word" if constant.is_high_word else uses


def _meanings_to_host(op: command_buffer.DispatchOp, words: Sequence[int]) -> Iterator[Meaning]:
    """The kernel is compiled code, so only the host's side is known."""
    for ordinal, (operand, value) in enumerate(zip(op.constants, words, strict=True)):
        formula = formula_of(operand)
        name = formula.name or "use unknown"
        if formula.is_high_word:
            yield Meaning(ordinal, f"{name}, high word", f"{formula.text} >> 32", value)
        else:
            yield Meaning(ordinal, name, formula.text, value)


def meanings_of(command: CommandFacts) -> Iterator[Meaning]:
    if command.variant and isinstance(command.op, command_buffer.DispatchOp):
        yield from _meanings_to_host(command.op, command.constants)
        return
    if (export := command.export) is None or not isinstance(
        command.op, DispatchOp | command_buffer.DispatchOp
    ):
        return
    formulas = [*map(formula_of, command.op.constants)]
    parts = [*zip(export.constants, formulas, command.constants, strict=False)]
    is_high = [constant.is_high_word or formula.is_high_word for constant, formula, _ in parts]
    for i, (constant, formula, value) in enumerate(parts):
        name = (not constant.offsets and formula.name) or _uses(export, constant)
        if is_high[i]:
            name += ", high word"
        elif any(is_high[i + 1 : i + 2]):
            name += ", low word"
        text = f"{formula.text} >> 32" if formula.is_high_word else formula.text
        yield Meaning(constant.ordinal, name, text, value)
