"""BUGS and JAGS text -> the syntax tree of the same model in .mc. The result depends on no data."""

from lark import UnexpectedCharacters, UnexpectedToken

from mcdsl.errors import ModelError, Source, Span
from mcdsl.syntax import ast, limits
from mcdsl.syntax.bugs.builder import BugsBuilder, Parsed
from mcdsl.syntax.bugs.idioms import lowered
from mcdsl.syntax.parser import cached_parser


def parse_bugs(source: Source) -> ast.Program:
    parser = cached_parser("bugs.lark", BugsBuilder, "contextual", "program").parse_interactive(source.text)
    try:
        for token in parser.iter_parse():  # each is fed to the parser once it has its place
            token.value = Span(source, token.start_pos, token.start_pos + len(token))
            if len(parser.parser_state.state_stack) > limits.MAX_STACK:
                raise limits.too_nested(token.value)
        parsed: Parsed = parser.feed_eof()
    except (UnexpectedToken, UnexpectedCharacters) as failure:
        raise _mistake(source, failure) from None
    return ast.Program(Span(source, 0, len(source.text)), lowered(parsed))


def _mistake(source: Source, failure: UnexpectedToken | UnexpectedCharacters) -> ModelError:
    if isinstance(failure, UnexpectedToken) and failure.token.type == "$END":
        end = len(source.text.rstrip())
        return ModelError("the model ends too soon", Span(source, end - 1, end), "is a } missing?")
    start = failure.pos_in_stream or 0
    text = str(failure.token) if isinstance(failure, UnexpectedToken) else failure.char
    hint = ""
    if text in ("list", "Data", "Inits"):
        hint = "put the data in a file of its own, for --data"
    elif text in ("const", "inits"):
        hint = "this is the language of BUGS 0.6; put constants in the data, and write model { ... }"
    elif source.text[:start].rstrip().endswith(")") and text == "{":
        hint = "BUGS has no `if`; use ifelse(), step() or equals()"
    return ModelError(f"'{text}' is not expected here", Span(source, start, start + len(text)), hint)
