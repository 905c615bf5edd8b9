"""The stages at which some text appears or disappears."""

from collections.abc import Sequence

from hal_explore.analysis.logs.history import Event
from hal_explore.analysis.logs.stages import Stages
from hal_explore.errors import listed
from hal_explore.reader.dump import Part, find_parts, root_of


def _holders(text: str, wanted: str) -> Sequence[str]:
    """The functions that contain `wanted` or, if it is outside them all, the outermost op."""
    if wanted not in text:
        return ()
    root = find_parts(text := f"\n{text}\n", root_of(text)[0])
    functions: list[Part] = [part for part in root.walk() if part.kind == "func"]
    inside = [
        function for function in functions if text.find(wanted, function.start, function.end) >= 0
    ]
    return [f"@{function.name}" if function.name else function.op for function in inside] or [
        str(root)
    ]


def text_history(stages: Stages, wanted: str) -> list[Event]:
    events: list[Event] = []
    for number, dump in enumerate(stages.dumps):
        if dump.is_cut or not stages.changed(number):
            continue
        texts = stages.before(number) or "", stages.text(number)
        if dump.language == "mlir":
            old, new = (_holders(text, wanted) for text in texts)
        else:
            old, new = ([stages.scope(number)] if wanted in text else [] for text in texts)
        for kind, word, these, those in (("appears", "in", new, old), ("goes", "from", old, new)):
            if names := [name for name in dict.fromkeys(these) if name not in those]:
                events.append(Event(number, kind, f"{word} {listed(names, 3)}"))
    return events
