"""Drawing from under a proved envelope. A point under the squeeze is kept without evaluating the density."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mcdsl.plugin import Expr, Kernel, Site, expr
from mcdsl_rejection.alias import alias_table
from mcdsl_rejection.block import Floats
from mcdsl_rejection.envelope import Envelope
from mcdsl_rejection.trials import RejectionStep


class EnvelopeStep(RejectionStep):
    def __init__(self, envelope: Envelope, suspects: Sequence[Floats]) -> None:
        super().__init__(envelope.block.variables, envelope.block.checked_log_density, envelope.block.work)
        self._suspects, self._has_visited = suspects, expr.state("visited")
        self._block, pieces = envelope.block, envelope.pieces
        # Each piece is two entries: the part under its squeeze, and the part between squeeze and envelope.
        masses = np.exp(pieces.ceiling + pieces.volume - envelope.masses.most)
        squeezed = np.exp(pieces.floor - pieces.ceiling)
        if any(check.attr.fatal for check in self._block.checks):  # bounds do not see an index leave its range
            squeezed[:] = 0.0
        weights = np.concatenate([masses * squeezed, masses * (1 - squeezed)])
        entries = np.flatnonzero(weights > 0)
        own, alias = alias_table(weights[entries])
        # A slot is one of the two outcomes of a bucket. It has all that a draw reads, side by side.
        entry = np.stack([entries, entries[alias]], axis=1).ravel()
        piece, is_sure = entry % len(masses), entry < len(masses)
        shares = np.stack([own, 1 - own], axis=1).ravel()
        self._buckets, self._own = float(len(own)), expr.data(own)
        widths = envelope.space.widths(pieces.boxes)[piece]
        widths[:, 0] = np.minimum(widths[:, 0], 1e300 * shares) / np.maximum(shares, 1e-300)
        offsets = np.stack([np.zeros_like(own), own], axis=1).ravel()
        sides = np.stack([pieces.boxes.lower[piece], widths, pieces.boxes.upper[piece]], axis=2).reshape(len(piece), -1)
        heights = np.where(is_sure, 1.0, squeezed[piece]), pieces.ceiling[piece]
        self._slots = expr.data(np.column_stack([offsets, *heights, sides]))

    def emit(self, kernel: Kernel, warming_up: Expr) -> None:
        if self._suspects:  # each is proposed once, for the run to report what goes wrong there
            points, number = expr.data(np.stack(self._suspects)), expr.index(len(self._suspects))
            with kernel.when(~warming_up & expr.equal(self._has_visited[()], 0)), kernel.loop(number):
                self._block.store(kernel, [points[number, side] for side in range(points.shape[1])])
                kernel.let(self._block.checked_log_density)
                kernel.set(self._has_visited[()], 1.0)
        super().emit(kernel, warming_up)

    def log_envelope(self) -> Expr:
        slot, x = expr.index(self._slots.shape[0]), self._block.elements[0]
        _, _, ceiling, lower, _, upper = (self._slots[slot, column] for column in range(6))
        return expr.largest(slot, expr.select((lower <= x) & (x <= upper), ceiling, -expr.INF))

    def emit_proposal(self, kernel: Kernel) -> Expr:
        return self._propose(kernel)[1]

    def _propose(self, kernel: Kernel) -> tuple[Expr, Expr]:
        """Gives the share of the envelope that is known to be under the density, and the log of the envelope."""
        block = self._block
        scaled = kernel.let(kernel.random("uniform") * expr.known(self._buckets))
        bucket = kernel.let(expr.to_int(scaled))
        rest = kernel.let(scaled - bucket)
        slot = kernel.let(2 * bucket + expr.to_int(rest >= self._own[bucket]))
        offset, squeezed, ceiling, *sides = (self._slots[slot, column] for column in range(self._slots.shape[1]))
        # What is left of the uniform is uniform again, and gives the first coordinate: as fine as inversion would be.
        # It runs only up to the slot's share of the bucket, which the first width has been divided by.
        fractions = [rest - offset, *(kernel.random("uniform") for _ in block.names[1:])]
        point = []
        for side, (fraction, is_whole) in enumerate(zip(fractions, block.is_whole, strict=True)):
            lower, width, upper = sides[3 * side : 3 * side + 3]
            inside = expr.floor(lower + fraction * width) if is_whole else lower + fraction * width
            point.append(expr.select(inside < upper, inside, upper))
        block.store(kernel, point)
        return squeezed, ceiling

    def emit_trial(self, kernel: Kernel) -> None:
        block, (squeezed, ceiling) = self._block, self._propose(kernel)
        kernel.stop_if(squeezed >= 1)
        below_ceiling = kernel.let(block.checked_log_density - ceiling)
        site = Site("the proved envelope is below the density at {}, which is a bug in mcdsl", None, fatal=True)
        below_ceiling = expr.check(site, ~(below_ceiling > 1e-6), block.elements[0], below_ceiling)
        kernel.stop_if(squeezed + (1 - squeezed) * kernel.random("uniform") < expr.exp(below_ceiling))
