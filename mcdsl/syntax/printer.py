"""A translated model as .mc text, with the comments and blank lines of its source and no needless brackets."""

import math
import re
from collections import deque
from collections.abc import Callable, Sequence

from mcdsl.errors import ModelError, Span
from mcdsl.syntax import ast, rewriting

_LEVELS = {"or": 1, "and": 2, "not": 3, ":": 5, "+": 6, "-": 6, "*": 7, "/": 7, "@": 7, "^": 9}
_COMPARISON, _SIGN, _ATOM = 4, 8, 10
_RESERVED = {"and", "or", "not", "in", "new", "inf", "NA", "true", "false"}
_REMARK = re.compile(r"#([^\n]*)|/\*((?s:.*?))\*/|\n(?=[^\S\n]*\n)")  # a comment, or the start of a blank line


def program_text(program: ast.Program) -> str:
    for node in program.walk():
        if isinstance(node, ast.Crossed):
            message = "this cannot be converted: if two indices are vectors, BUGS crosses them and .mc pairs them up"
            raise ModelError(message, node.span, "write loops, or declare the single values among them with var")
    page = _Page(program.span.source.text)
    page.add(program.statements, "")
    page.add_remarks_before(program.span.end, "")
    return "\n".join(page.lines).strip()


class _Page:
    def __init__(self, source: str) -> None:
        self.lines = [""]
        self._source, self._remarks = source, deque(_REMARK.finditer(source))
        self._printed_to = 0  # in the source

    def add(self, statements: Sequence[ast.Statement], indent: str) -> None:
        for statement in statements:
            self.add_remarks_before(statement.span.start, indent)
            self._add_line(
                indent + _head(statement), statement.values.span if isinstance(statement, ast.For) else statement.span
            )
            if isinstance(statement, ast.For):
                self.add(statement.body, indent + "  ")
                self.add_remarks_before(statement.span.end, indent + "  ")
                if not self.lines[-1]:
                    self.lines.pop()
                self._add_line(indent + "}", statement.span)

    def _add_line(self, line: str, span: Span) -> None:
        self.lines.append(line)
        self._printed_to = max(self._printed_to, span.end)

    def add_remarks_before(self, end: int, indent: str) -> None:
        while self._remarks and (remark := self._remarks[0]).start() < end:
            self._remarks.popleft()
            if remark[0] == "\n":
                if self.lines[-1] and not self.lines[-1].endswith("{"):
                    self.lines.append("")
                continue
            first, *others = (remark[1] if remark[2] is None else remark[2]).rstrip().split("\n")
            line_start = self._source.rfind("\n", 0, remark.start()) + 1
            if line_start < self._printed_to:
                self.lines[-1] += f"  #{first}"
            else:  # what stands before it, such as a declaration, was not printed
                subject = self._source[line_start : remark.start()].strip(" \t,;{}")
                self.lines.append(f"{indent}# {subject}:{first}" if subject else f"{indent}#{first}")
            self.lines += [f"{indent}# {line.strip().lstrip('* ')}".rstrip() for line in others]
            self._printed_to = max(self._printed_to, remark.end())


def _head(statement: ast.Statement) -> str:
    if isinstance(statement, ast.For):
        return f"for {expression_text(statement.variable)} in {expression_text(statement.values)} {{"
    if isinstance(statement, ast.Keep):
        return f"keep {', '.join(map(expression_text, statement.names))}"
    if isinstance(statement, ast.Factor):
        return f"factor {expression_text(statement.value)}"
    assert isinstance(statement, ast.Binding)
    word, sign = "observe " * isinstance(statement, ast.Observe), "~" if isinstance(statement, ast.Draw) else "="
    return f"{word}{expression_text(rewriting.left_side(statement))} {sign} {expression_text(statement.value)}"


def expression_text(root: ast.Expression) -> str:
    spelt: dict[ast.Node, tuple[str, int]] = {}

    def text(node: ast.Node, least: int) -> str:
        own, level = spelt[node]
        return f"({own})" if level < least else own

    for node in rewriting.upwards(root):
        spelt[node] = _spelt(node, text)
    return text(root, 0)


def _spelt(node: ast.Node, text: Callable[[ast.Node, int], str]) -> tuple[str, int]:
    """With how tightly it binds. `text` brackets a child that binds more loosely than a given level."""

    def listed(items: Sequence[ast.Node], *more: str) -> str:
        return ", ".join([*(text(item, 0) for item in items), *more])

    match node:
        case ast.Number(value=value):
            digits = "NA" if math.isnan(value) else re.sub(r"\.0$|(?<=e)\+|(?<=e-)0", "", repr(value))
            return digits, _SIGN if value < 0 else _ATOM
        case ast.Name(name=name):
            return f"`{name}`" if name in _RESERVED or name.endswith(".") else name, _ATOM
        case ast.Range(first=first, last=last):  # 1:n-1 would be right, but reads as in R
            return f"{text(first, _SIGN)}:{text(last, _SIGN)}", _LEVELS[":"]
        case ast.Unary(operator="not", operand=operand):
            return f"not {text(operand, _LEVELS['not'])}", _LEVELS["not"]
        case ast.Unary(operand=operand):
            return f"-{text(operand, _SIGN + 1)}", _SIGN
        case ast.Binary(operator="^", left=left, right=right):
            return f"{text(left, _ATOM)}^{text(right, _SIGN)}", _LEVELS["^"]
        case ast.Binary(operator=operator, left=left, right=right):
            level = _LEVELS.get(operator, _COMPARISON)
            return f"{text(left, level + (level == _COMPARISON))} {operator} {text(right, level + 1)}", level
        case ast.Call(function=function, arguments=arguments, keywords=keywords):
            named = [f"{key}={text(value, 0)}" for key, value in keywords.items()]
            return f"{function.name}({listed(arguments, *named)})", _ATOM
        case ast.Truncated(distribution=distribution, lower=lower, upper=upper):
            return f"{text(distribution, 0)} in [{listed([lower, upper])}]", 0
        case ast.Subscript(base=base, indices=indices):
            return f"{text(base, _ATOM)}[{listed(indices)}]", _ATOM
        case ast.List(items=items):
            return f"[{listed(items)}]", _ATOM
    return "new" if isinstance(node, ast.NewAxis) else ":", _ATOM
