"""What the text alone proves about a model's expressions."""

from collections.abc import Callable, Iterable, Sequence

from mcdsl.syntax import ast, rewriting
from mcdsl.syntax.rewriting import Statements

CONTINUOUS = {"Beta", "ChiSquared", "Exponential", "Flat", "Gamma", "Laplace", "Logistic", "LogNormal", "Normal"}
CONTINUOUS |= {"Pareto", "StudentT", "Uniform", "Weibull"}

Holds = Callable[[ast.Node], bool]


class Fact:
    """A property that expressions inherit from their parts, and names from the statements that define them."""

    def __init__(
        self,
        statements: Statements,
        of_expression: Callable[[ast.Node, Holds], bool],
        of_name: Callable[[Sequence[ast.Binding], Holds], bool],
        given: Iterable[str] = (),
    ) -> None:
        self._of_expression, self._names = of_expression, set(given)
        self._known: dict[ast.Node, bool] = {}
        bindings = rewriting.bindings(statements)
        readers: dict[str, list[str]] = {}
        for name, own in bindings.items():
            for read in rewriting.names(*own):
                readers.setdefault(read, []).append(name)
        pending: Iterable[str] = bindings
        while found := [name for name in pending if name not in self._names and of_name(bindings[name], self)]:
            self._names.update(found)
            self._known.clear()
            pending = {reader for name in found for reader in readers.get(name, ())}

    def __call__(self, root: ast.Node) -> bool:
        for node in rewriting.upwards(root, self._known):
            is_name = isinstance(node, ast.Name) and node.name in self._names
            self._known[node] = is_name or self._of_expression(node, self._known.__getitem__)
        return self._known[root]


def operands(node: ast.Node) -> list[ast.Node]:
    """Its children, but for the name of a function."""
    return list(node.children())[isinstance(node, ast.Call) :]
