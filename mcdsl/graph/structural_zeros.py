"""`Dirichlet(counts=...)` where some counts are 0: those elements are 0, and the rest are a shorter Dirichlet."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from mcdsl import expr as ex
from mcdsl.distributions import Dirichlet
from mcdsl.graph.declarations import Target
from mcdsl.graph.expressions import Expressions
from mcdsl.graph.factors import statement_rows
from mcdsl.graph.symbols import Symbol
from mcdsl.syntax import ast, parse, rewriting


def without_structural_zeros(
    program: ast.Program, draws: Sequence[tuple[Symbol, Target]], expressions: Expressions
) -> ast.Program | None:
    """The program with such statements written out for the data at hand, if it has any."""
    changes: dict[ast.Statement, list[ast.Statement]] = {}
    added: list[ast.Statement] = []
    for symbol, target in draws:
        statement, law = target.statement, target.statement.value
        if not (isinstance(law, ast.Call) and law.function.name == "Dirichlet" and "counts" in law.keywords):
            continue
        rows = statement_rows(symbol, target, expressions)
        if not (isinstance(rows.distribution, Dirichlet) and rows.distribution.alpha.body.is_constant):
            continue
        alpha = rows.distribution.alpha
        counts = ex.evaluate(alpha.body, (*rows.over, *alpha.indices)).reshape(rows.cells.shape)
        if counts.min() == 0 and np.isfinite(counts).all() and counts.any(axis=1).all():
            places = np.stack(np.unravel_index(rows.cells, symbol.shape), axis=-1) + 1
            text = "\n".join(_statements(places, counts))
            names = {"x": symbol.name, "row": rewriting.unused_name("row", rewriting.names(program))}
            written = rewriting.renamed(parse(text), names)
            added += rewriting.simplified(written.statements, lambda n: dataclasses.replace(n, span=statement.span))  # noqa: B023
            changes[statement] = []
    if not changes:
        return None
    return dataclasses.replace(program, statements=(*rewriting.replaced(program.statements, changes), *added))


def _statements(places: np.typing.NDArray[np.intp], counts: np.typing.NDArray[np.float64]) -> Iterator[str]:
    """A loop for each set of rows that have their zeros in the same places. `places` is (row, element, axis)."""
    along = int(np.argmax(places[0, 0] != places[0, -1]))
    patterns = places[:, :, along] * np.where(counts > 0, 1, -1)
    for pattern in np.unique(patterns, axis=0):
        rows = (patterns == pattern).all(axis=1)

        def element(columns: np.typing.NDArray[np.intp]) -> str:
            positions = [f"{each.tolist()}[row]" for each in places[rows, 0].T]  # noqa: B023
            positions[along] = str(columns.tolist())
            return f"x[{', '.join(positions)}]"

        free = pattern > 0
        law = f"~ Dirichlet({counts[rows][:, free].tolist()}[row, :])" if free.sum() > 1 else "= 1"
        zeros = "" if free.all() else f"; {element(-pattern[~free])} = 0"
        yield f"for row in 1:{rows.sum()} {{ {element(pattern[free])} {law}{zeros} }}"
