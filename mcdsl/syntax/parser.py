"""Reads model text and drives Lark's parser over it."""

import functools
import importlib.util
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import mcdsl_grammars
from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken

from mcdsl.errors import ModelError, Source, Span
from mcdsl.syntax import ast, limits
from mcdsl.syntax.builder import TreeBuilder
from mcdsl.syntax.tokens import OPENS_AS_BUGS, StrayCharacter, TokenStream


def is_bugs(source: Source) -> bool:
    suffix = Path(source.name).suffix.lower()
    return suffix in (".bug", ".bugs", ".jags") or suffix != ".mc" and bool(OPENS_AS_BUGS.match(source.text))


def parse(text: str, name: str = "<model>") -> ast.Program:
    if is_bugs(source := _source(text, name)):
        from mcdsl.syntax.bugs import parse_bugs

        return parse_bugs(source)
    return ast.Program(Span(source, 0, len(source.text)), _parse(source, "program"))


def parse_expression(text: str, name: str) -> ast.Expression:
    """One expression, such as the value of a command-line option."""
    expression: ast.Expression = _parse(_source(text, name), "lone_expression")
    return expression


def read_source(path: Path) -> str:
    """The text of a model file in UTF-8, UTF-16 or UTF-32."""
    most_bytes = 4 * (limits.MAX_CHARACTERS + 1)
    try:
        with path.open("rb") as file:
            raw = file.read(most_bytes + 1)
        if len(raw) > most_bytes:
            raise limits.too_long(str(path))
        return _plain_lines(raw.decode(json.detect_encoding(raw)))
    except OSError as error:
        raise ModelError(f"cannot read the model {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ModelError(f"{path}, line {line}: this is not Unicode text", hint="save the file as UTF-8") from None
    except ValueError as error:
        raise ModelError(f"cannot read the model {str(path)!r}: {error}") from None


def _plain_lines(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _source(text: str, name: str) -> Source:
    if len(text) > limits.MAX_CHARACTERS:
        raise limits.too_long(name)
    return Source(name, _plain_lines(text))


def _parse(source: Source, start: str) -> Any:
    parser = cached_parser("mc.lark", TreeBuilder, "basic", "program", "lone_expression").parse_interactive(
        source.text, start
    )
    state = parser.parser_state
    lexed = parser.lexer_thread.lex(state)  # type: ignore[no-untyped-call]
    tokens = TokenStream(source, lexed, has_statements=start == "program")
    try:
        for token in tokens:
            parser.feed_token(token)
            if len(state.state_stack) > limits.MAX_STACK:
                raise limits.too_nested(token.value)
        end = Token("$END", "")
        end.value = Span(source, len(source.text), len(source.text))
        return parser.feed_token(end)
    except (UnexpectedToken, UnexpectedCharacters, StrayCharacter) as failure:
        from mcdsl.syntax.mistakes import explain

        raise explain(failure, tokens) from None


@functools.cache
def cached_parser(name: str, builder: type[TreeBuilder], lexer: str, *starts: str) -> Lark:
    # Building the tables takes a tenth of a small run, so Lark keeps them. It pickles them, which is why they lie with
    # the package's bytecode: whoever can write there can already run code. Lark rebuilds a stale or damaged file, and
    # does without one that it cannot write.
    grammar = Path(mcdsl_grammars.__file__).with_name(name)
    cache = Path(importlib.util.cache_from_source(str(grammar))).with_suffix(".tables")
    with suppress(OSError):
        cache.parent.mkdir(parents=True, exist_ok=True)
    return Lark(
        grammar.read_text(encoding="utf-8"),
        parser="lalr",
        lexer=lexer,
        start=list(starts),
        transformer=builder(),
        cache=str(cache),
    )
