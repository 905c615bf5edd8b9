"""The stages at which a subspan takes a new form: a new type, offset or lowered representation.

Each dump of the export's function is parsed for the binding's subspans. Their forms are compared
with those in the last dump of the same function and variant, and each new one is an event.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hal_explore.abi.layout import Slot
from hal_explore.analysis.logs.dumped_subspans import DumpedSubspan, subspans_in
from hal_explore.analysis.logs.stages import Stages, Version
from hal_explore.errors import Error, UnknownName, listed, suggest
from hal_explore.reader.dump import Part

_STATE = '!llvm.struct<"iree_hal_executable_dispatch_state'


class Event(NamedTuple):
    stage: int
    kind: str
    form: str
    line: int | None = None
    """The line of the stage's diff that it is about, from 0: an old one if some text goes."""


@dataclass(frozen=True)
class _Form:
    kind: str
    text: str
    shape: tuple[int, ...] | None = None
    line: int = field(default=0, compare=False)
    """Counted from the first line of its function."""


_GONE, _UNREADABLE = _Form("gone", ""), _Form("unknown", "a subspan here cannot be read")


def _functions_for(stages: Stages, name: str) -> set[str]:
    """The names of the functions of the export or executable called `name`."""
    name = name.replace("@", "").rpartition("::")[2]
    known: dict[str, None] = {}
    found = set[str]()
    for number in {
        dump.content: n for n, dump in enumerate(stages.dumps) if dump.language == "mlir"
    }.values():
        for part in (
            inner for inner in stages.root(number).walk() if inner.kind in ("func", "executable")
        ):
            known[part.name] = None
            found |= {
                inner.name for inner in part.walk() if inner.kind == "func" and part.name == name
            }
    if found := found or {symbol for symbol in known if symbol.startswith(f"{name}_")}:
        return found
    raise UnknownName(
        f"no stage has an export or executable {name!r}", hint=suggest(name, filter(None, known))
    )


def _form_of(subspan: DumpedSubspan) -> _Form:
    text = subspan.type
    if subspan.offset != 0:
        text += f" at offset {'?' if subspan.offset is None else subspan.offset}"
    return _Form("memref" if subspan.is_memref else "tensor", text, subspan.shape, subspan.line)


def _lowered_form(stages: Stages, version: Version, set: int, binding: int) -> _Form | None:
    """What stands for a binding in a function that has no subspans."""
    text, op = stages.text_of(version), version.part.op
    if op == "spirv.func":
        around = stages.root(version.dump).walk()
        module = [outer for outer in around if version.part in outer.children]
        head = (
            stages.printout(version.dump).text[module[0].start : version.part.start]
            if module
            else ""
        )
        variable = re.search(
            rf"GlobalVariable \S+ bind\({set}, {binding}\)[^\n]*? : (!\S[^\n]*?>)(?: loc\(.*)?\n",
            head,
        )
        if variable:
            above = head.count("\n", variable.start())
            return _Form("SPIR-V variable", f"bind({set}, {binding}) : {variable[1]}", line=-above)
        return _Form("pointer", "a device address") if "PhysicalStorageBuffer" in text else None
    if op == "llvm.func":
        if _STATE in text:
            return _Form("pointer", "!llvm.ptr, from the dispatch state's binding_ptrs")
        return _Form("unknown", "in an llvm.func that does not load the dispatch state")
    if op == "vm.func" and "vm.list.get" in text:
        return _Form("buffer", "!vm.buffer, from the entry point's list of bindings")
    if match := re.search(r"util\.list\.get [^\n]*: !util\.list<([^\n]*?)>(?: ->|\n)", text):
        return _Form("buffer", f"{match[1]}, from the entry point's list of bindings")
    return None


class _History:
    """Follows one binding through each function, and each variant, that it is asked about."""

    def __init__(self, stages: Stages, slot: Slot) -> None:
        self._stages, self._slot = stages, slot
        self.events: list[Event] = []
        self.slots: set[Slot] = set()
        self._forms: dict[tuple[object, int], Counter[_Form]] = {}
        self._last: dict[tuple[str, str | None], Counter[_Form]] = {}
        """By function and variant."""
        self._ever: dict[str, Counter[_Form]] = {}
        self._mixed_up: set[str] = set()
        """Names of several functions that the log does not tell apart. Each form is reported only once."""

    def _read(self, version: Version) -> Iterator[_Form]:
        subspans = subspans_in(self._stages.printout(version.dump).standalone(version.part))
        if subspans is None:
            yield _UNREADABLE
            return
        self.slots |= {subspan.slot for subspan in subspans}
        own = [_form_of(subspan) for subspan in subspans if subspan.slot == self._slot]
        yield from own or [_lowered_form(self._stages, version, *self._slot) or _GONE]

    def _forms_in(self, version: Version) -> Counter[_Form]:
        key = self._stages.dumps[version.dump].content, version.part.start
        if key not in self._forms:
            self._forms[key] = Counter(self._read(version))
        return self._forms[key]

    def see(self, number: int, functions: Sequence[Part]) -> None:
        """Add the events of dump `number`, given the functions in it that we follow."""
        dump, variants = self._stages.dumps[number], self._stages.variants
        places = [(part.name, variants.of(number, part)) for part in functions]
        earlier = {name: self._ever[name].copy() for name, _ in places if name in self._ever}
        for part, (name, variant) in zip(functions, places, strict=True):
            if part.op == "spirv.func" and part is dump.root:
                continue  # Its variables are in the module around it.
            now = self._forms_in(Version(number, part))
            has_subspan = any(form.shape is not None or form == _UNREADABLE for form in now)
            if not (has_subspan or name in self._ever):
                continue
            ever = self._ever.setdefault(name, Counter())
            known = [key for key in self._last if key[0] == name]
            if variant is None and len(known) == 1:
                variant = known[0][1]
            if places.count((name, variant)) > 1 or (variant is None and known[1:]):
                self._mixed_up.add(name)
            if name in self._mixed_up:
                last = ever
            else:  # A variant that is new was made from an earlier one, as linking does.
                last = self._last.get((name, variant), earlier.get(name, Counter[_Form]()))
            self._last[name, variant] = now
            # A pass may copy a subspan, which is reported only if another form disappeared.
            has_lost = name not in self._mixed_up and any(form not in now for form in last)
            for form in now:
                if form not in last or (has_lost and now[form] > last[form]):
                    has_rivals = len({v for n, v in (*places, *known) if v and n == name}) > 1
                    self._report(Version(number, part), variant if has_rivals else None, form)
            ever |= now

    def _report(self, version: Version, variant: str | None, form: _Form) -> None:
        number, function = version.dump, version.part.name
        start = self._stages.dumps[number].root.start
        line = form.line + self._stages.printout(number).text.count("\n", start, version.part.start)
        shapes = {earlier.shape for earlier in self._ever[function]} - {None}
        is_flat = form.kind == "memref" and len(form.shape or ()) == 1
        kind = "flattened" if is_flat and shapes - {form.shape} else form.kind
        names = [variant, function if len(self._ever) > 1 else None]
        place = "::".join(f"@{name}" for name in names if name)
        text = f"{place}: {form.text}" if place else form.text
        if self.events and self.events[-1].stage == number:
            first = self.events.pop()
            text, line = f"{first.form}; {text}", first.line
        self.events.append(Event(number, kind, text, line))


def subspan_history(stages: Stages, name: str, set_: int, binding: int) -> list[Event]:
    functions = _functions_for(stages, name)
    history = _History(stages, (set_, binding))
    events = history.events
    for number, dump in enumerate(stages.dumps):
        # An adaptor only runs other passes. If it shows a change, the pass around it made that.
        if dump.is_cut or ("Adaptor" in dump.title and not dump.is_before):
            continue
        if dump.language == "mlir":
            parts = stages.root(number).walk()
            history.see(
                number, [part for part in parts if part.kind == "func" and part.name in functions]
            )
            continue
        is_own = dump.language == "llvm" and (dump.scope or "").rpartition("@")[2] in functions
        if is_own and events and events[-1].kind == "buffer":
            events.append(Event(number, "pointer", "ptr, from the launch record"))
    if not events:
        raise Error(
            f"no stage of {name} has a subspan of set {set_}, binding {binding}",
            hint=f"its (set, binding) pairs are: {listed(sorted(history.slots))}",
        )
    return events
