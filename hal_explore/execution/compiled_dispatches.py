"""What can be said of a dispatch whose kernel IREE has compiled: what its bindings claim, and no more."""

from collections.abc import Sequence

from xdsl.ir import Operation

from hal_explore.analysis.kernel.outline import ExportFacts
from hal_explore.analysis.program.commands import ByteRange, CommandFacts, merged
from hal_explore.dialects.origin import line_of
from hal_explore.errors import Error
from hal_explore.interpreter.submissions import CompiledDispatch


def claimed_facts(
    command: CompiledDispatch, op: Operation, bindings: Sequence[ByteRange], number: int
) -> CommandFacts:
    """Only a layout says that a binding is read-only, and a binary has none that we read."""
    export = command.declaration and ExportFacts(command.declaration)
    is_read_only = [False] * len(bindings)
    if export:
        is_read_only = [binding.read_only for binding in export.layout.bindings]
        if (wanted := len(is_read_only)) != len(bindings):
            raise Error(
                f"@{export.name} has {wanted} bindings, but the dispatch gives {len(bindings)}"
            )
    claims = list(zip(bindings, is_read_only, strict=True))
    return CommandFacts(
        name=command.export,
        constants=command.words,
        reads=merged([bytes for bytes, only_reads in claims if only_reads]),
        writes=(),
        is_exact=False,
        line=line_of(op),
        number=number,
        export=export,
        op=op,
        bindings=tuple(bindings),
        unknown=merged([bytes for bytes, only_reads in claims if not only_reads]),
        workgroups=tuple(command.workgroups),
        variant=command.variant,
    )
