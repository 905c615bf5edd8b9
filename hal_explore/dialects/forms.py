"""The old way to ask about host ops, until its last importers use the ops' own fields."""

from typing import Any


class Form:
    def __init__(self, op: Any) -> None:
        self._op = op

    def text(self, name: str) -> str:
        if name == "symbols":
            return ", ".join(map(str, self._op.entry_points))
        return str(self._op.result_encoding)

    @property
    def symbol(self) -> str:
        op = self._op
        return op.callee.root_reference.data if op.name == "util.call" else op.global_name


def form_of(op: Any) -> Form:
    return Form(op)


def has_form(op: Any) -> bool:
    return True


def text_of(op: Any) -> str:
    return str(op.type)
