"""What a result can ask of the model that it came from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from mcdsl.errors import Source
    from mcdsl.expr import Expr
    from mcdsl.graph import ModelGraph
    from mcdsl.results.quantity import Floats, Quantity
    from mcdsl.results.result import Result


class Fit(Protocol):
    """`most` limits the draws of each chain, which are then evenly spaced. Each method may raise ModelError."""

    source: Source
    graph: ModelGraph  # as the user wrote it, before any transform
    stride: int  # under `only`, a long run keeps all its variables at just every so many draws, and these use those

    def prior(self) -> Result:
        """A run with nothing observed, which gives the prior and the prior predictive."""

    def states(self, most: int | None = None) -> Mapping[Expr, Floats]:
        """For each variable's storage, its draws as (chain, draw, *shape)."""

    def log_density(self) -> Quantity:
        """Of the model as written, at each draw."""

    def observed(self) -> list[Quantity]:
        """The observed cells, as one draw of one chain."""

    def log_likelihood(self, most: int | None = None) -> list[Quantity]:
        """Of each observation."""

    def replicates(self, most: int | None = None) -> list[Quantity]:
        """Posterior predictive draws of the observed cells."""

    def predict(self, data: object, most: int | None = None) -> list[Quantity]:
        """Draws of all that these rows add to the model."""
