"""Turns a failed parse into an error that names the cause, knowing the habits that people bring from other tools."""

import re
import unicodedata
from contextlib import suppress

from lark import Token, UnexpectedCharacters, UnexpectedToken

from mcdsl.errors import ModelError, Span, nearest
from mcdsl.syntax.tokens import CLOSERS, NEWLINE, OPENS_AS_BUGS, StrayCharacter, TokenStream

_RESERVED = {"in", "and", "or", "not", "inf", "NA", "true", "false"}
_VALUE_STARTS = {"NAME", "NUMBER", "TEXT", "INF", "NA", "TRUE", "FALSE"}
_EXCERPT = 200
_BUGS_RELATION = re.compile(r"<-|~\s*+d(?!irichlet|ouble_|iscrete_)[a-z]")  # Stan has `model {` too
_LOOP_FORM = "write 'for i in 1:N { ... }'"

# The ASCII meant by characters that word processors and input methods put in, where NFKC does not give it.
_LOOKALIKES = {
    lookalike: meant
    for lookalikes, meant in [
        ("“”„‘’«»「」", '"'),
        ("−–—‐‑", "-"),
        ("×·⋅∗", "*"),
        ("÷", "/"),
        ("∼˜〜", "~"),
        ("≤", "<="),
        ("≥", ">="),
        ("≠", "!="),
        ("←", "="),
        ("∞", "inf"),
        ("∈", "in"),
        ("、،", ","),
        ("。", "."),
        ("【", "["),
        ("】", "]"),
        ("²", "^2"),
        ("³", "^3"),
    ]
    for lookalike in lookalikes
}

# Signs of other languages: a pattern that covers the failing character, and the fix.
_FOREIGN_SIGNS = [
    (r"<<?-|:=", "write '=' to define a quantity, or '~' for a random variable"),
    (r"//|/\*", "a comment starts with '#'"),
    (r"&&?", "write 'and'"),
    (r"\|\|", "write 'or'"),
    (r"\|", "a log density is written logpdf(Normal(mu, sd), y), and 'or' joins conditions"),
    (r"!(?!=)", "write 'not'"),
    (r"%\*%", "write '@' for a matrix product"),
    (r"\.[*/^]", "leave out the dot: * / and ^ are already elementwise"),
    (r"[-+*/]=", "each quantity is defined once; use sum(), or an array with an element for each step"),
    (r"=[<>]|<>", "the comparisons are < <= > >= == and !="),
    (r"\?", "write ifelse(condition, a, b)"),
    (r"'[^'\n]*'", "text goes in double quotes"),
    (r"'", "write transpose(x)"),
    (r"\\", "a statement continues by itself inside brackets, and after an operator or comma"),
    (r"\$", "a column of the data is used by its own name"),
    (r"%+", "for a remainder, write a - b * floor(a / b)"),
]

# Statements of other languages: a pattern for how they start, the cause and the fix.
_FOREIGN_STATEMENTS = [
    (
        r"(model|data|parameters|functions|transformed \w+|generated quantities)\s*\{",
        "a model has no blocks",
        "write the statements by themselves, in any order",
    ),
    (
        r"(real|int|vector|row_vector|matrix|array|simplex|var)(\s*<\w|(\[.*\])? +\w)",
        "variables are not declared",
        "write 'x ~ Distribution(...)' or 'x = ...'; 'x[1:N]' gives a shape",
    ),
    (r"target\s*\+=", "the log density is not a variable", "write 'factor expr'; logpdf(D, x) is a log density"),
    (
        r"(import|from|with) +\w|library\(",
        "a model is not a script",
        "write just the statements, as in x ~ Normal(0, 1)",
    ),
    (r"for\b.*:[^\S\n]*(\n|$)", "a loop's body goes in braces", _LOOP_FORM),
    (r"data +[\w./]", "a file name goes in double quotes", 'write data "file.csv"'),
    (r"(if|else|while)\b(?!\s*[=~\[])", "a model has no conditional statements", "write x = ifelse(condition, a, b)"),
    (
        r"(log|logit|probit|cloglog)\s*\(.*\)\s*(<-|=|~)",
        "the left side must be a name, not a function of one",
        "apply the inverse on the right, as in p = inv_logit(...), or write 'observe ly = log(y)'",
    ),
    (r"(?!for\b)\w+\(.*\)\s*=", "the left side must be a name", "index with x[i]; define a function with 'def f(x) ='"),
]


def explain(failure: UnexpectedToken | UnexpectedCharacters | StrayCharacter, tokens: TokenStream) -> ModelError:
    if isinstance(failure, UnexpectedToken):
        token = failure.token
        return (
            _foreign(token.value, tokens)
            or _unpaired_bracket(token, tokens)
            or _misplaced(token, set(failure.expected), tokens)
        )
    position = failure.position if isinstance(failure, StrayCharacter) else failure.pos_in_stream
    assert position is not None
    span = Span(tokens.source, position, position + 1)
    return _foreign(span, tokens) or stray_character(span)


def _covering(pattern: str, at: Span) -> Span | None:
    """A match of `pattern` that includes the first character of `at`."""
    for match in re.compile(pattern).finditer(at.source.text, max(0, at.start - _EXCERPT), at.start + _EXCERPT):
        if match.start() <= at.start < match.end():
            return Span(at.source, *match.span())
    return None


def _foreign(at: Span, tokens: TokenStream) -> ModelError | None:
    if tokens.has_statements:
        if _BUGS_RELATION.search(at.source.text) and (opening := OPENS_AS_BUGS.match(at.source.text)):
            span = Span(at.source, *opening.span("opening"))
            return ModelError("this is a BUGS model", span, "rename the file so that it ends in .bug")
        first: Span = tokens.statement[0].value if tokens.statement else at
        for pattern, cause, fix in _FOREIGN_STATEMENTS:
            if re.match(pattern, at.source.text[first.start : first.start + _EXCERPT]):
                return ModelError(cause, first, fix)
    for pattern, fix in _FOREIGN_SIGNS:
        if sign := _covering(pattern, at):
            return ModelError(f"{sign.text!r} is not part of the language", sign, fix)
    return None


def stray_character(span: Span) -> ModelError:
    character = span.text
    if character == '"':
        return ModelError("this text has no closing quote", span, 'end it with " on the same line')
    if character.isascii() and character.isprintable():
        return ModelError(f"unexpected character '{character}'", span)
    meant = _LOOKALIKES.get(character, unicodedata.normalize("NFKC", character))
    fix = f"write '{meant}'" if meant.isascii() and meant.isprintable() else "delete it"
    description = f"U+{ord(character):04X} {unicodedata.name(character, '').lower()}".strip()
    shown = f"'{character}' ({description})" if character.isprintable() else description
    return ModelError(f"unexpected character {shown}", span, fix)


def _unpaired_bracket(token: Token, tokens: TokenStream) -> ModelError | None:
    text = str(token)
    if not tokens.open_brackets:
        return ModelError(f"this '{text}' closes nothing", token.value) if text in CLOSERS.values() else None
    opener = tokens.open_brackets[-1]
    closer = CLOSERS[str(opener)]
    if text in CLOSERS.values() and text != closer and not (tokens.in_brackets and text == "}"):
        if not tokens.in_brackets:
            return ModelError(f"this '{text}' closes nothing", token.value)
        return ModelError(f"this '{opener}' is closed by '{text}'", opener.value, f"it needs '{closer}'")
    if token.type == "$END" or (tokens.in_brackets and not _is_closed(str(opener), token, tokens)):
        return ModelError(f"this '{opener}' is never closed", opener.value, f"add the missing '{closer}'")
    return None


def _is_closed(opener: str, failed: Token, tokens: TokenStream) -> bool:
    change = {opener: 1, CLOSERS[opener]: -1}
    depth = 1 + change.get(str(failed), 0)
    with suppress(UnexpectedCharacters):
        while depth:
            token = next(tokens.lexed, None)
            if token is None:
                return False
            depth += change.get(str(token), 0)
    return True


def _misplaced(token: Token, expected: set[str], tokens: TokenStream) -> ModelError:
    span: Span = token.value
    words = [str(word) for word in tokens.statement]
    found = {"$END": "the end of the text", NEWLINE: "the end of the line"}.get(token.type, f"'{token[:40]}'")
    if token.type == "$END" and words:
        span = tokens.statement[-1].value
    if str(token) in _RESERVED and "NAME" in expected and (not words or "NUMBER" not in expected):
        return ModelError(f"'{token}' is a reserved word", span, "choose another name, or join this to the line above")
    if not words and "OPEN_BRACE" in expected:
        return ModelError(f"expected '{{', but found {found}", span, _LOOP_FORM)
    if not words and tokens.has_statements:
        continues = str(token) in "+-*/^@~=" or token.type == "COMPARISON"
        fix = "to continue a line, end it with the operator" if continues else "write 'name ~ ...' or 'name = ...'"
        return ModelError(f"a statement cannot start with {found}", span, fix)
    wanted, fix = _in_statement_head(token, words, expected, tokens) or _in_expression(token, words, expected, tokens)
    return ModelError(f"expected {wanted}, but found {found}", span, fix)


def _in_statement_head(
    token: Token, words: list[str], expected: set[str], tokens: TokenStream
) -> tuple[str, str] | None:
    """What was wanted and the fix, for a failure in the fixed part of a statement."""
    if not tokens.has_statements:
        return None
    kind = tokens.statement[0].type
    if kind == "FOR" and ("in" not in words or ("NUMBER" not in expected and not tokens.in_brackets)):
        wanted = "'{'" if "in" in words else "a name" if "NAME" in expected else "'in'"
        return wanted, _LOOP_FORM
    if kind == "DATA":
        return "one file name in double quotes", 'write data "file.csv"'
    if kind == "KEEP":
        return "names with commas between them", "write 'keep a, b'"
    if "=" in words or "~" in words or kind in ("FOR", "FACTOR"):
        return None
    if kind == "DEF":
        return "a function's name, its parameters and '='", "write 'def f(a, b) = ...'"
    if tokens.in_brackets:
        return None
    if kind == "OBSERVE":
        return "a name" if len(words) == 1 else "'='", "write 'observe x = ...'"
    if token == "[":
        return "'~' or '='", "put all the indices in one pair of brackets, as in x[i, j]"
    meant = nearest(words[0], ["observe", "for", "factor", "def", "keep", "data"]) if len(words) == 1 else None
    return f"'~' or '=' after '{words[0][:40]}'", f"did you mean '{meant}'?" if meant and meant != words[0] else ""


def _in_expression(token: Token, words: list[str], expected: set[str], tokens: TokenStream) -> tuple[str, str]:
    """What was wanted and the fix, for a failure within an expression or just after one."""
    text, previous = str(token), words[-1] if words else ""
    bracket = str(tokens.open_brackets[-1]) if tokens.in_brackets else ""
    if previous == "in" and "NUMBER" not in expected:
        return "'['", "write 'in [lo, hi]', with 'inf' for an open end"
    if "NUMBER" in expected:
        if bracket == "[" and ":" in (text, previous):
            return "a value", "a range needs both ends, as in x[2:N]; ':' alone is a whole axis"
        if bracket == "[" and text in (",", "]"):
            return "a value", "write ':' for a whole axis, as in X[i, :], and 'inf' for an open bound"
        return "a value", ""
    wanted = f"an operator, ',' or '{CLOSERS[bracket]}'" if bracket else "an operator or the end of the statement"
    if token.type == "COMPARISON":
        return "one comparison", "comparisons do not chain: write 'a < b and b < c'"
    if text == ":":
        return wanted, "a range is 'first:last' and has no step"
    if text in ("T", "I") and previous == ")":
        censoring = "; censor with Censored(D, lower=, upper=)" * (text == "I")
        return wanted, "truncate with 'in [lo, hi]', as in 'in [0, inf]'" + censoring
    if text in ("if", "for"):
        return wanted, "write ifelse(condition, a, b)" if text == "if" else "a loop is a statement of its own"
    if text in ("=", "~") and not bracket and tokens.statement[0].line != token.line:
        return wanted, "this continues the line above; does that end with a stray operator?"
    if text in ("=", "~"):
        return wanted, "a new statement needs a new line or ';'" + (", and '==' compares" if text == "=" else "")
    if token.type in _VALUE_STARTS or text == "(":
        return wanted, "is a ',' or '*' missing?" if bracket else "is a '*' or ';' missing?"
    if text == "," and not bracket:
        return wanted, "a list goes in [ ], and decimals take a point"
    if text in (",", "]") and "in" in words:
        return "two bounds", "write 'in [lo, hi]', with 'inf' for an open end"
    return wanted, ""
