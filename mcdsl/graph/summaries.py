"""Summaries of the data, such as mean(x), that keep their fitted values when rows are added for prediction."""

from __future__ import annotations

import collections
from collections.abc import Container
from typing import Any

from numpy.typing import NDArray

from mcdsl import expr as ex
from mcdsl.expr import Op, Tensor
from mcdsl.graph.guards import fold
from mcdsl.graph.rows import sizes
from mcdsl.graph.values import Value
from mcdsl.syntax import ast

_REDUCTIONS = ("sum", "prod", "logsumexp", "mean", "sd", "max", "min", "length", "nrow")


def is_summary(call: ast.Call) -> bool:
    """`max(a, b)` is elementwise."""
    return call.function.name in _REDUCTIONS and len(call.arguments) == 1


class Summaries:
    """One build records them, and the next reuses them. A result for each row differs in shape, and is left alone."""

    def __init__(self, sizing: Container[ast.Node]) -> None:
        self._sizing, self._is_frozen = sizing, False
        self._calls: collections.Counter[ast.Call] = collections.Counter()
        self._values: dict[tuple[ast.Call, int], NDArray[Any]] = {}

    def freeze(self) -> None:
        self._is_frozen = True
        self._calls.clear()

    def through(self, call: ast.Call, result: Value) -> Value:
        if not is_summary(call) or call in self._sizing:
            return result
        self._calls[call] += 1
        key, body = (call, self._calls[call]), result.tensor.body
        over = ex.in_order(body.free)
        if not self._is_frozen:
            if all(leaf.op is Op.CHECK for leaf in body.inputs) and ex.without_checks(body).is_constant:
                values, missing = fold(body, over)
                if not missing.any():
                    self._values[key] = values
        elif key in self._values and self._values[key].shape == sizes(over):
            return result._replace(tensor=Tensor(result.tensor.axes, ex.data(self._values[key])[over]))
        return result
