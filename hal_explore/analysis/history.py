"""The stages at which a subspan takes a new form."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hal_explore.analysis.stages import Stages, Version
from hal_explore.errors import Error, UnknownName, listed, suggest
from hal_explore.reader.lexer import SUFFIX

_VALUE = rf"%{SUFFIX}"
_SUBSPAN = re.compile(r"hal\.interface\.binding\.subspan [^\n]*")
_SLOT = re.compile(r"(?: set\((\d+)\))? binding\((\d+)\)")
_STATE = '!llvm.struct<"iree_hal_executable_dispatch_state'


class Event(NamedTuple):
    stage: int
    kind: str
    form: str


class _Form(NamedTuple):
    kind: str
    text: str


def _functions_for(stages: Stages, name: str) -> set[str]:
    """`name` is an export's, or an executable's."""
    name, known = name.replace("@", "").rpartition("::")[2], dict[str, None]()
    found = set[str]()
    for number in {
        dump.content: n for n, dump in enumerate(stages.dumps) if dump.language == "mlir"
    }.values():
        for part in (
            each for each in stages.root(number).walk() if each.kind in ("func", "executable")
        ):
            known[part.name] = None
            found |= {
                each.name for each in part.walk() if each.kind == "func" and part.name == name
            }
    if found := found or {each for each in known if each.startswith(f"{name}_")}:
        return found
    raise UnknownName(
        f"no stage has an export or executable {name!r}", hint=suggest(name, filter(None, known))
    )


def _number(text: str, value: str) -> str | None:
    match = re.search(
        rf"{re.escape(value)} = (?:arith\.constant|vm\.const\.i\d+) (\d+|(?=\.zero))", text
    )
    return match and match[1]


def _subspan_forms(text: str, set: int, binding: int) -> Iterator[_Form]:
    for line in _SUBSPAN.findall(text):
        if (slot := _SLOT.search(line)) and (int(slot[1] or 0), int(slot[2])) == (set, binding):
            type = re.sub(r"\{%[^{}]*\}$", "", line.rpartition(" : ")[2])
            given = re.search(rf" offset\(({_VALUE})\)", line)
            offset = (_number(text, given[1]) or "?") if given else "0"
            kind = "memref" if type.startswith("memref") else "tensor"
            yield _Form(kind, type + f" at offset {offset}" * (offset != "0"))


def _lowered_form(stages: Stages, version: Version, set: int, binding: int) -> _Form | None:
    """What stands for a binding in a function that has no subspans."""
    text, op = stages.text_of(version), version.part.op
    if op == "spirv.func":
        around = stages.root(version.dump).walk()
        module = [each for each in around if version.part in each.children]
        head = (
            stages.printout(version.dump).text[module[0].start : version.part.start]
            if module
            else ""
        )
        variables = re.findall(
            rf"GlobalVariable \S+ bind\({set}, {binding}\)[^\n]*? : (!\S[^\n]*?>)(?: loc\(.*)?\n",
            head,
        )
        if variables:
            return _Form("SPIR-V variable", f"bind({set}, {binding}) : {variables[0]}")
        return _Form("pointer", "a device address") if "PhysicalStorageBuffer" in text else None
    if op == "llvm.func":
        return (
            _Form("pointer", "!llvm.ptr, from the dispatch state's binding_ptrs")
            if _STATE in text
            else None
        )
    if op == "vm.func" and "vm.list.get" in text:
        return _Form("buffer", "!vm.buffer, from the entry point's list of bindings")
    if match := re.search(r"util\.list\.get [^\n]*: !util\.list<([^\n]*?)>(?: ->|\n)", text):
        return _Form("buffer", f"{match[1]}, from the entry point's list of bindings")
    return None


def _shape(form: str) -> str:
    match = re.search(r"(?:tensor|memref)<((?:[\d?]+x)*)", form)
    return match[1] if match else ""


def subspan_history(stages: Stages, name: str, set_: int, binding: int) -> list[Event]:
    functions, events = _functions_for(stages, name), list[Event]()
    seen, slots, looked_at = dict[str, set[_Form]](), set[tuple[str, str]](), set[object]()
    for number, dump in enumerate(stages.dumps):
        # An adaptor only runs other passes. If it shows a change, the pass around it made that.
        if (
            dump.content in looked_at
            or dump.is_cut
            or ("Adaptor" in dump.title and not dump.is_before)
        ):
            continue
        looked_at.add(dump.content)
        if dump.language == "llvm" and dump.scope and dump.scope.rpartition("@")[2] in functions:
            events += [Event(number, "pointer", "ptr, from the launch record")] * bool(
                events and events[-1].kind == "buffer"
            )
        parts = stages.root(number).walk() if dump.language == "mlir" else ()
        for part in (each for each in parts if each.kind == "func" and each.name in functions):
            text = stages.text_of(Version(number, part))
            slots |= {slot for line in _SUBSPAN.findall(text) for slot in _SLOT.findall(line)}
            now, earlier = [*_subspan_forms(text, set_, binding)], seen.setdefault(part.name, set())
            if not now and earlier:
                now = [
                    _lowered_form(stages, Version(number, part), set_, binding) or _Form("gone", "")
                ]
                now = now if part.op != "spirv.func" or part is not dump.root else []
            for form in (each for each in dict.fromkeys(now) if each not in earlier):
                is_flat = form.kind == "memref" and _shape(form.text).count("x") == 1
                was_other = any(_shape(each.text) != _shape(form.text) for each in earlier)
                kind = "flattened" if is_flat and was_other else form.kind
                text = (
                    f"@{part.name}: " * (sum(map(bool, seen.values())) - bool(earlier) > 0)
                    + form.text
                )
                if events and events[-1].stage == number:
                    text = f"{events.pop().form}; {text}"
                events.append(Event(number, kind, text))
            earlier |= {*now}
    if not events:
        known = sorted((int(each[0] or 0), int(each[1])) for each in slots)
        raise Error(
            f"no stage of {name} has a subspan of set {set_}, binding {binding}",
            hint=f"its (set, binding) pairs are: {listed(known)}",
        )
    return events
