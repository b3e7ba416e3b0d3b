"""Turns a failed parse of a BUGS model into an error that names the cause."""

import re

from lark import UnexpectedCharacters, UnexpectedToken

from mcdsl.errors import ModelError, Source, Span
from mcdsl.syntax.mistakes import stray_character

_EXCERPT = 200
_HERE = "\0"
_OLD = "this is the language of BUGS 0.6; write model { ... }, and give constants and files with --data"

# Patterns for the text around the failure, in which \0 marks its place, and the fix.
_HABITS = [
    (
        r"\0(list\s*\(|Data|DATA|Inits|INITS)",
        "put data and initial values in files of their own, for --data and --init",
    ),
    (r"\0(const|inits)\b|\bmodel\s+\0\w+\s*;|\bdata\s+\0\w", _OLD),
    (r"\b(if|while)\s*\([^\n]*\0|\belse\s*\0", "BUGS has no conditional statements; use ifelse(), step() or equals()"),
    (r"\)\s*\0~", "a function cannot stand to the left of ~; compute it in a data block"),
    (r"\0%", "the only operator of this form is %*%; a remainder is a - b * trunc(a / b)"),
    (r"/\0\*|\0/\*", "this comment has no closing */"),
    (r"\0//|/\0/", "a comment starts with '#'"),
    (r"\0[&|]", "write && or ||"),
    (r"\0<-", "a relation has one <-; to compare with a negative number, write '< -'"),
    (r"\0([<>]|[=!]=)", "comparisons do not chain: write a < b && b < c"),
    (r"\w\s*\0=(?!=)", "arguments have no names in BUGS, and '==' compares"),
    (r"[\])]\0\[", "only a name takes indices, all in one pair of brackets"),
    (r"\A\s*\0", "a BUGS model is written model { ... }"),
]


def explain(source: Source, failure: UnexpectedToken | UnexpectedCharacters) -> ModelError:
    if isinstance(failure, UnexpectedToken) and failure.token.type == "$END":
        end = len(source.text.rstrip())
        hint = "is a } missing?" if "{" in source.text else "a BUGS model is written model { ... }"
        return ModelError("the model ends too soon", Span(source, max(0, end - 1), end), hint)
    start = failure.pos_in_stream or 0
    text = str(failure.token) if isinstance(failure, UnexpectedToken) else failure.char
    span = Span(source, start, start + len(text))
    if not (text.isascii() and text[0].isprintable()):
        return stray_character(span)
    around = source.text[max(0, start - _EXCERPT) : start] + _HERE + source.text[start : start + _EXCERPT]
    hint = next((fix for pattern, fix in _HABITS if re.search(pattern, around)), "")
    return ModelError(f"'{text[:40]}' is not expected here", span, hint)
