"""Model text -> a syntax tree with source spans."""

from mcdsl.syntax import ast
from mcdsl.syntax.parser import is_bugs, parse, parse_expression, read_source

__all__ = ["ast", "is_bugs", "parse", "parse_expression", "read_source"]
