"""A fault that a checked run or a recording shows."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hal_explore.analysis.kernel.subspans import Subspan


class Finding(NamedTuple):
    """The fields after `line` are None where they do not apply."""

    kind: str
    message: str
    line: int | None
    workgroup: tuple[int, int, int] | None = None
    """The first workgroup in which the fault was seen."""
    binding: int | None = None
    """The flat index. `offset` counts from this binding's start or, with none, the allocation's."""
    offset: int | None = None
    length: int | None = None
    command: int | None = None
    thread: tuple[int, int, int] | None = None
    """The first thread of `workgroup` in which the fault was seen."""

    @property
    def title(self) -> str:
        """Many commands may share a kernel and even a line, so it has the number too."""
        command = "" if self.command is None else f", command {self.command}"
        line = "" if self.line is None else f", line {self.line}"
        return f"{self.kind}{command}{line}"

    def __str__(self) -> str:
        return f"{self.title}: {self.message}"


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(
        dict.fromkeys(findings),
        key=lambda finding: (finding.line or 0, (finding.workgroup or ())[::-1]),
    )


def misalignment(subspan: Subspan, binding: int, start: int = 0) -> Iterator[Finding]:
    """Report a subspan that is not aligned to its elements. `start` is the binding's byte offset."""
    element = subspan.element_type
    if (
        element
        and subspan.offset is not None
        and (start + subspan.offset) % (size := element.bytes)
    ):
        message = (
            f"{subspan.type_name} starts at byte {start + subspan.offset:,}, "
            f"which is not a multiple of {size}"
        )
        yield Finding(
            "misaligned",
            message,
            subspan.line,
            binding=binding,
            offset=subspan.offset,
            length=subspan.byte_length,
        )
