"""BUGS and JAGS text -> the syntax tree of the same model in .mc. The result depends on no data."""

from lark import UnexpectedCharacters, UnexpectedToken

from mcdsl.errors import Source, Span
from mcdsl.syntax import ast, limits
from mcdsl.syntax.bugs import idioms, scopes, shapes
from mcdsl.syntax.bugs.builder import BugsBuilder, Parsed, check_size
from mcdsl.syntax.bugs.mistakes import explain
from mcdsl.syntax.bugs.products import with_zero_products
from mcdsl.syntax.bugs.sums import with_sums_solved
from mcdsl.syntax.parser import cached_parser


def parse_bugs(source: Source) -> ast.Program:
    declared, data, model = _parsed(source)
    whole = Span(source, 0, len(source.text))
    check_size(ast.Program(whole, (*data, *model)), *(extent for own in declared.values() for extent in own))
    statements = shapes.with_shapes_spelt_out(scopes.as_one_block(data, model), declared)
    for rewrite in (with_sums_solved, idioms.with_known_simplexes, idioms.with_order_in_priors, with_zero_products):
        statements = rewrite(statements)
    check_size(program := ast.Program(whole, statements))
    return program


def _parsed(source: Source) -> Parsed:
    parser = cached_parser("bugs.lark", BugsBuilder, "contextual", "program").parse_interactive(source.text)
    try:
        for token in parser.iter_parse():  # each is fed to the parser once it has its place
            assert token.start_pos is not None
            token.value = Span(source, token.start_pos, token.start_pos + len(token))
            if len(parser.parser_state.state_stack) > limits.MAX_STACK:
                raise limits.too_nested(token.value)
        parsed: Parsed = parser.feed_eof()  # type: ignore[no-untyped-call]
    except (UnexpectedToken, UnexpectedCharacters) as failure:
        raise explain(source, failure) from None
    return parsed
