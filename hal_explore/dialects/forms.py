"""The `stream`, `check` and `util` ops of a host program.

We run these but never rewrite them, and their syntax shifts between releases. So they keep their
text, as opaque ops do, and a pattern for each picks out its operands.
"""

import re
from collections.abc import Sequence
from functools import cache, lru_cache

from xdsl.ir import Operation, SSAValue
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import StringLiteral

from hal_explore.dialects.opaque import Hole, OpaqueOp, cannot_run

_NOISE = re.compile(
    r"\b(?:on|to|from)\(#(?:[^()]|\([^()]*\))*\)"
    r"|\bloc\(.*\)\s*$"
    r"|(?:\battributes\s*)?\{[a-z_][\w.]*(?: = [^{}]*)?\}",
    re.DOTALL,
)
"""Affinities, locations and attributes. There is one device, and they change nothing on it."""
_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_PLAIN = re.compile(r'"[a-zA-Z0-9_.]*+"')
_SHORTHAND = {
    "R": r"!stream\.resource<(?P<lifetime>\w+|\*)>",
    "ANY": r"![\w.]+(?:<[\w*]+>)?(?:\{%\d+\})?",
    "AWAIT": r"(?:await\([%\d,]+\)=>)?",
    "SYMBOL": r'@(?P<symbol>[\w$.\-]+|"[^"]*")',
    "TENSOR": r"(?P<type>tensor<.*>)(?:\{(?P<dims>[%\d,]*)\})?",
}
# Spaces are left out. `<name>` is one operand.
_PATTERNS = {
    "stream.resource.alloc": r"(?:uninitialized)?:R\{<size>\}",
    "stream.resource.alloca": r"uninitialized(?:indeterminate)?AWAIT:?R\{<size>\}=>ANY",
    "stream.resource.dealloca": r"(?:origin)?AWAIT<resource>:ANY=>ANY",
    "stream.resource.size": r"<resource>:ANY",
    "stream.resource.subview": r"<resource>\[<offset>\]:ANY->R\{<size>\}",
    "stream.resource.load": r"<resource>\[<offset>\]:ANY->(?P<type>.+)",
    "stream.resource.store": r"<value>,<resource>\[<offset>\]:(?P<type>.+)->ANY",
    "stream.resource.try_map": r"<source>\[<offset>\]:ANY->i1,R\{<size>\}",
    "stream.file.constant": r"<source>\[<offset>for<size>\]:ANY->ANY",
    "stream.file.read": r"AWAIT<source>\[<start>\],<resource>\[<offset>\],<size>:ANY->ANY=>ANY",
    "stream.tensor.import": r"(?:consume)?<source>:ANY->TENSORinR\{<size>\}",
    "stream.tensor.export": r"<resource>:TENSORinANY->(?P<into>.+)",
    "stream.timepoint.immediate": r"=>ANY",
    "stream.timepoint.join": r"max\([%\d,]+\)=>ANY",
    "stream.timepoint.await": r"(?:sync)?%\d+=>(?P<resources>[%\d,]+):.*",
    "stream.timepoint.import": r"(?P<fences>[%\d,]+):.*",
    "stream.timepoint.export": r"%\d+=>\(!hal\.fence\)",
    "stream.timepoint.chain_external": r"%\d+=>\(<fence>:!hal\.fence\)",
    "stream.tensor.trace": r'(?P<key>"[^"]*")=\[(?P<tensors>.*)\]',
    "hal.fence.create": r"device\(.*",
    "hal.fence.join": r"at\(\[(?P<fences>[%\d,]*)\]\).*",
    "hal.fence.await": r"until\(\[(?P<fences>[%\d,]*)\]\).*",
    "hal.fence.signal": r"\W<fence>:.*",
    "hal.fence.query": r"\W<fence>:.*",
    "stream.timepoint.barrier": r"<resource>:ANY=>ANY",
    "stream.cmd.execute": r"(?:once)?AWAITwith\((?P<captures>.*)\)\{\}=>ANY",
    "stream.cmd.concurrent": r"\{\}",
    "stream.cmd.serial": r"\{\}",
    **dict.fromkeys(
        ("stream.cmd.flush", "stream.cmd.invalidate", "stream.cmd.discard"), r"%\d+\[.*"
    ),
    "stream.cmd.fill": r"<value>,<resource>\[<offset>for<size>\]:(?P<type>\w+)->ANY",
    "stream.cmd.copy": r"<source>\[<start>\],<resource>\[<offset>\],<size>:ANY->ANY",
    "stream.cmd.dispatch": (
        r"\{?(?P<symbols>@[^{}\[(]+)\}?(?:\[(?P<workload>[%\d,]*)\])?"
        r"(?:\((?P<constants>[%\d,]*):(?P<types>[^)]*)\))?\{(?P<bindings>.*)\}"
    ),
    "util.align": r"<value>,<alignment>:\w+",
    "util.null": r":ANY",
    "util.status.check_ok": r"<value>(?:,.*)?",
    **dict.fromkeys(("util.range.min", "util.range.max"), r"(?P<values>[%\d,]+):\w+"),
    **dict.fromkeys(("util.cmp.eq", "util.cmp.ne"), r"<left>,<right>:.*"),
    "util.switch": r"\w+from\[(?P<values>[%\d,]*)\]at<index>else<default>:.*",
    "util.call": r"SYMBOL\((?P<arguments>[%\d,]*)\):.*",
    "util.global": r"(?:private|public)?(?:mutable)?SYMBOL.*",
    "util.global.load": r"(?:immutable)?SYMBOL:.*",
    "util.global.store": r"<value>,SYMBOL:.*",
    **{
        f"check.expect_{each}": r"(?:<%\d+>)?\(<value>\):.*"
        for each in ("true", "false", "all_true")
    },
    "check.expect_eq": r"(?:<%\d+>)?\(<actual>,<expected>\):.*",
    "check.expect_almost_eq": (
        r"(?:<%\d+>)?\(<actual>,<expected>(?:,atol(?P<atol>[^,)]+))?(?:,rtol(?P<rtol>[^,)]+))?\):.*"
    ),
}


def _expanded(pattern: str) -> str:
    pattern = re.sub(r"(?<!\?P)<([a-z]+)>", r"(?P<\1>%\\d+)", pattern)
    return re.sub(
        "|".join(sorted(_SHORTHAND, key=len, reverse=True)),
        lambda word: _SHORTHAND[word[0]],
        pattern,
    )


def text_of(op: OpaqueOp) -> str:
    """With `%0` for an operand, `$0` for a region's argument and `{}` for a region."""
    return _NOISE.sub("", _joined(op.pieces))


def _joined(parts: Sequence[str | Hole]) -> str:
    marks = {"operand": "%{}", "argument": "${}", "region": "{{}}", "successor": "^{}"}
    pieces = (
        marks[each.kind].format(each.number) if isinstance(each, Hole) else each for each in parts
    )
    return "".join(pieces)


def _masked(string: str) -> str:
    """In hex, so that nothing in a name looks like syntax."""
    return string if _PLAIN.fullmatch(string) else f'"~{string.encode().hex()}"'


def _unmasked(string: str) -> str:
    return bytes.fromhex(string[2:-1]).decode() if string.startswith('"~') else string


def _contents(string: str) -> str:
    return StringLiteral(0, len(string), Input(string, "")).bytes_contents.decode(errors="replace")


class Form:
    """An op's parts, by the names in its pattern."""

    def __init__(self, op: OpaqueOp, match: re.Match[str]) -> None:
        self.op, self._match = op, match

    def text(self, name: str) -> str:
        return _STRING.sub(lambda x: _unmasked(x[0]), self._match[name] or "")

    def names(self, part: str) -> list[str]:
        """The symbols or strings of a part, up to its first comma."""
        found = (each.lstrip("@") for each in self._match[part].split(",")[0].split("::"))
        return [_contents(_unmasked(each)) if each.startswith('"') else each for each in found]

    def operands_in(self, text: str) -> Sequence[SSAValue]:
        return [self.op.operands[int(each)] for each in re.findall(r"%(\d+)", text)]

    def operands(self, name: str) -> Sequence[SSAValue]:
        return self.operands_in(self._match[name] or "")

    @property
    def parts(self) -> Sequence[str]:
        return list(self._match.groupdict())

    @property
    def symbol(self) -> str:
        return self.names("symbol")[0]


def has_form(op: Operation) -> bool:
    return isinstance(op, OpaqueOp) and op.name in _PATTERNS


@lru_cache(maxsize=1 << 12)
def _match(name: str, pieces: tuple[str | Hole, ...]) -> re.Match[str] | None:
    text = _NOISE.sub("", _STRING.sub(lambda x: _masked(x[0]), _joined(pieces)))
    if re.search(r"%\d+\s+\d", text):  # Without the space, it would be another operand's number.
        return None
    return _pattern(name).fullmatch("".join(text.split()))


@cache
def _pattern(name: str) -> re.Pattern[str]:
    return re.compile(_expanded(_PATTERNS[name]))


def form_of(op: Operation) -> Form:
    assert isinstance(op, OpaqueOp)
    if (match := _match(op.name, op.pieces)) is None:
        raise cannot_run(op, "in this form")
    return Form(op, match)
