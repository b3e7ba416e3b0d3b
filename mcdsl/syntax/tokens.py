"""What the grammar cannot say about tokens: which line ends count, which words are names, and which brackets pair."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from lark import Token

from mcdsl.errors import Source, Span
from mcdsl.syntax.limits import MAX_NESTING, too_nested

CLOSERS = {"(": ")", "[": "]", "{": "}"}
NEWLINE = "_NEWLINE"
_GAP = r"(?:\s|#[^\n]*+|/\*(?s:.*?)\*/)*+"
OPENS_AS_BUGS = re.compile(rf"{_GAP}(?P<opening>(model|data)(?={_GAP};?{_GAP}\{{)|var(?=\b{_GAP}[A-Za-z]))")

_STATEMENT_WORDS = {"OBSERVE", "FOR", "FACTOR", "DEF", "KEEP", "DATA", "CHAIN"}
_BEFORE_A_STATEMENT = {"\n", ";", "{"}
_AFTER_A_TARGET = re.compile(r"\[|[^\S\n]*(\[[^\n#;~=]*\][^\S\n]*)?(~|=(?!=)|<-|->)")
_HAS_AN_ARROW = re.compile(r'(?:"[^"\n]*"|[^"\n#;{}~-]|-(?!>))*+->')
_CONTINUES_A_LINE = {*"+-*/^@<>:,~=", "->", "**", "<=", ">=", "==", "!=", "and", "or", "not", "in"}
# Persian and Indic spelling needs the joiners, and β₀ is a natural name.
_ALSO_IN_NAMES = "\u200c\u200d₀₁₂₃₄₅₆₇₈₉."


class StrayCharacter(Exception):
    """A character that belongs to no token."""

    def __init__(self, position: int) -> None:
        self.position = position


class TokenStream:
    """The tokens that the parser sees, each with its `Span` as its `value`, and the context of the latest one."""

    def __init__(self, source: Source, lexed: Iterable[Token], *, has_statements: bool) -> None:
        self.source = source
        self.lexed = iter(lexed)
        self.has_statements = has_statements
        self.open_brackets: list[Token] = []
        self.statement: list[Token] = []
        """The tokens that the parser has accepted since the current statement began."""

    def __iter__(self) -> Iterator[Token]:
        for token in self.lexed:
            if token.type == NEWLINE and self._line_continues():
                continue
            assert token.start_pos is not None
            token.value = Span(self.source, token.start_pos, token.start_pos + len(token))
            if token.type in _STATEMENT_WORDS and not self._opens_statement(token):
                token.type = "NAME"
            elif token.type == "NAME" and not token.isascii():
                _check_name(token)
            if self.has_statements and not self.statement and _HAS_AN_ARROW.match(self.source.text, token.start_pos):
                marker = Token("ARROW_LINE", "")
                marker.value = token.value
                yield marker
            yield token
            self._accept(token)

    @property
    def in_brackets(self) -> bool:
        return bool(self.open_brackets) and str(self.open_brackets[-1]) != "{"

    def _line_continues(self) -> bool:
        return self.in_brackets or (bool(self.statement) and str(self.statement[-1]) in _CONTINUES_A_LINE)

    def _opens_statement(self, word: Token) -> bool:
        return (
            self.has_statements and not self.statement and not _AFTER_A_TARGET.match(self.source.text, word.value.end)
        )

    def _accept(self, token: Token) -> None:
        text = str(token)
        if text in CLOSERS:
            self.open_brackets.append(token)
            if len(self.open_brackets) > MAX_NESTING:
                raise too_nested(token.value)
        elif text in ")]}":
            self.open_brackets.pop()
        if text in _BEFORE_A_STATEMENT:
            self.statement.clear()
        else:
            self.statement.append(token)


def _check_name(name: Token) -> None:
    for offset, character in enumerate(name):
        valid = (f"_{character}".isidentifier() or character in _ALSO_IN_NAMES) if offset else character.isidentifier()
        if not valid or unicodedata.decomposition(character).startswith("<wide>"):
            raise StrayCharacter(name.value.start + offset)
