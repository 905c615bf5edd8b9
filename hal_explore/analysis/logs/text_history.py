"""The stages at which some text appears or disappears."""

from hal_explore.analysis.logs.history import Event
from hal_explore.analysis.logs.stages import Stages
from hal_explore.errors import listed
from hal_explore.reader.dump import find_parts, root_of


def _holders(text: str, wanted: str) -> dict[str, int]:
    """The functions that contain `wanted` or, if it is outside them all, the outermost op.

    Each has the first line on which it is, from 0.
    """
    if wanted not in text:
        return {}
    root = find_parts(text := f"\n{text}\n", root_of(text)[0])
    places: dict[str, int] = {}
    for part in root.walk():
        if part.kind == "func" and (place := text.find(wanted, part.start, part.end)) >= 0:
            places.setdefault(f"@{part.name}" if part.name else part.op, place)
    places = places or {str(root): text.index(wanted)}
    return {name: text.count("\n", 1, place) for name, place in places.items()}


def _whole(scope: str, text: str, wanted: str) -> dict[str, int]:
    """As `_holders`, for a language in which we know no functions."""
    return {scope: text.count("\n", 0, text.index(wanted))} if wanted in text else {}


def text_history(stages: Stages, wanted: str) -> list[Event]:
    events: list[Event] = []
    for number, dump in enumerate(stages.dumps):
        if dump.is_cut or not stages.changed(number):
            continue
        texts = stages.before(number) or "", stages.text(number)
        if dump.language == "mlir":
            old, new = (_holders(text, wanted) for text in texts)
        else:
            old, new = (_whole(stages.scope(number), text, wanted) for text in texts)
        for kind, word, these, those in (("appears", "in", new, old), ("goes", "from", old, new)):
            if names := [name for name in these if name not in those]:
                events.append(Event(number, kind, f"{word} {listed(names, 3)}", these[names[0]]))
    return events
