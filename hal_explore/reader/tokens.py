"""Shorter paths for the questions that a parser asks of nearly every token.

xDSL's own go through five to ten calls for each, which is a fifth of the time that reading takes.
These do the same, and leave errors to it.
"""

from xdsl.parser import Parser
from xdsl.utils.mlir_lexer import (
    KIND_BY_PUNCTUATION_SPELLING,
    MLIRToken,
    MLIRTokenKind,
    PunctuationSpelling,
)


class TokenReader(Parser):
    def _consume_token(self, expected_kind: MLIRTokenKind | None = None) -> MLIRToken:
        state = self._parser_state
        token = state.current_token
        assert expected_kind is None or token.kind is expected_kind
        state.current_token = state.lexer.lex()
        return token

    def _parse_optional_token(self, expected_kind: MLIRTokenKind) -> MLIRToken | None:
        state = self._parser_state
        token = state.current_token
        if token.kind is not expected_kind:
            return None
        state.current_token = state.lexer.lex()
        return token

    def parse_optional_characters(self, text: str) -> str | None:
        span = self._parser_state.current_token.span
        if span.input.content[span.start : span.end] != text:
            return None
        self._consume_token()
        return text

    def parse_optional_punctuation(
        self, punctuation: PunctuationSpelling
    ) -> PunctuationSpelling | None:
        token = self._parse_optional_token(KIND_BY_PUNCTUATION_SPELLING[punctuation])
        return None if token is None else punctuation

    def parse_punctuation(
        self, punctuation: PunctuationSpelling, context_msg: str = ""
    ) -> PunctuationSpelling:
        if self._parse_optional_token(KIND_BY_PUNCTUATION_SPELLING[punctuation]) is None:
            return super().parse_punctuation(punctuation, context_msg)
        return punctuation

    def parse_optional_keyword(self, keyword: str) -> str | None:
        if self._parser_state.current_token.kind is not MLIRTokenKind.BARE_IDENT:
            return None
        return self.parse_optional_characters(keyword)
