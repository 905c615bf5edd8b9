"""The stages at which some text comes or goes."""

from collections.abc import Sequence

from hal_explore.analysis.logs.history import Event
from hal_explore.analysis.logs.stages import Stages
from hal_explore.errors import listed
from hal_explore.reader.dump import Part, find_parts, root_of


def _holders(text: str, wanted: str) -> Sequence[str]:
    """The functions that have it or, if it is outside them all, the outermost op."""
    if wanted not in text:
        return ()
    root = find_parts(text := f"\n{text}\n", root_of(text)[0])
    functions: list[Part] = [each for each in root.walk() if each.kind == "func"]
    inside = [each for each in functions if text.find(wanted, each.start, each.end) >= 0]
    return [f"@{each.name}" if each.name else each.op for each in inside] or [str(root)]


def text_history(stages: Stages, wanted: str) -> list[Event]:
    events: list[Event] = []
    for number, dump in enumerate(stages.dumps):
        if dump.is_cut or not stages.changed(number):
            continue
        texts = stages.before(number) or "", stages.text(number)
        old, new = (
            _holders(each, wanted)
            if dump.language == "mlir"
            else [stages.scope(number)] * (wanted in each)
            for each in texts
        )
        for kind, word, these, those in (("appears", "in", new, old), ("goes", "from", old, new)):
            if names := [each for each in dict.fromkeys(these) if each not in those]:
                events.append(Event(number, kind, f"{word} {listed(names, 3)}"))
    return events
