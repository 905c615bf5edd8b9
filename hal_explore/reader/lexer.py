"""xDSL's tokens from one regular expression: faster than its own lexer, and linear on bad input."""

import re
from dataclasses import dataclass

from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Span, Token
from xdsl.utils.mlir_lexer import (
    KIND_BY_PUNCTUATION_SPELLING,
    MLIRLexer,
    MLIRToken,
    MLIRTokenKind,
    StringLiteral,
)

SPACE = r"(?:\s++|//[^\n]*+)*+"
STRING = r'"(?:[^"\\\n]++|\\.)*+"'
SUFFIX = r"(?:[0-9]++|[a-zA-Z$._-][a-zA-Z0-9$._-]*+)"
BARE = r"[a-zA-Z_][a-zA-Z0-9_$.]*+"

_PATTERNS = {
    MLIRTokenKind.BARE_IDENT: BARE,
    MLIRTokenKind.PERCENT_IDENT: f"%{SUFFIX}",
    None: r"->|\{-\#|\#-\}|\.\.\.|[-:,=<>{}()\[\]+?/*|]",
    MLIRTokenKind.FLOAT_LIT: r"[0-9]++\.[0-9]*+(?:[eE][+-]?[0-9]++)?",
    MLIRTokenKind.INTEGER_LIT: r"0x[0-9a-fA-F]++|[0-9]++",
    MLIRTokenKind.HASH_IDENT: f"#{SUFFIX}",
    MLIRTokenKind.EXCLAMATION_IDENT: f"!{SUFFIX}",
    MLIRTokenKind.CARET_IDENT: rf"\^{SUFFIX}",
    MLIRTokenKind.AT_IDENT: f"@(?:{BARE}|{STRING})",
    MLIRTokenKind.STRING_LIT: STRING,
    MLIRTokenKind.EOF: r"\Z",
}
_TOKEN = re.compile(f"{SPACE}(?:{'|'.join(f'({pattern})' for pattern in _PATTERNS.values())})")
_KINDS = (None, *_PATTERNS)
_SPACE = re.compile(SPACE)
_BRACKET = re.compile(rf"{STRING}|//[^\n]*+|->|>=|[<>()\[\]{{}}]")
_LINE_BREAK = re.compile(rf"({STRING})|(?=\s|//){SPACE}")
_CLOSERS = {"<": ">", "(": ")", "[": "]", "{": "}"}


def skip_space(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position


def on_one_line(text: str) -> str:
    """The same tokens without comments and line breaks."""
    return text if text.isprintable() else _LINE_BREAK.sub(lambda match: match[1] or " ", text)


@dataclass
class Lexer(MLIRLexer):
    previous_end: int = 0
    """Where the token before the newest one ended."""

    def lex(self) -> MLIRToken:
        text = self.input.content
        self.previous_end = self.pos
        match = _TOKEN.match(text, self.pos)
        if match is None:
            start = skip_space(text, self.pos)
            cause = (
                "this string never ends" if text[start] == '"' else f"unexpected {text[start]!r}"
            )
            raise ParseError(Span(start, start + 1, self.input), cause)
        group = match.lastindex or 0
        start, self.pos = match.span(group)
        kind = _KINDS[group] or KIND_BY_PUNCTUATION_SPELLING[match[group]]
        if kind is not MLIRTokenKind.STRING_LIT:
            return Token(kind, Span(start, self.pos, self.input))
        literal = StringLiteral(start, self.pos, self.input)
        if text.find("\\", start, self.pos) >= 0:
            try:
                literal.bytes_contents.decode()
            except UnicodeDecodeError:
                kind = MLIRTokenKind.BYTES_LIT
        return Token(kind, literal)

    def end_of_brackets(self, start: int) -> int:
        """The position after the bracket that closes the one at `start`."""
        expected: list[str] = []
        for match in _BRACKET.finditer(self.input.content, start):
            token = match[0]
            if token in _CLOSERS:
                is_comparison = self.input.content.startswith("<=", match.start())
                if match.start() == start or not is_comparison:
                    expected.append(_CLOSERS[token])
            elif expected and token[0] == expected[-1]:
                expected.pop()
                if not expected:
                    return match.start() + 1
            elif token in _CLOSERS.values():
                span = Span(match.start(), match.end(), self.input)
                raise ParseError(span, f"expected '{expected[-1]}' before this '{token}'")
        raise ParseError(Span(start, start + 1, self.input), "this bracket is never closed")
