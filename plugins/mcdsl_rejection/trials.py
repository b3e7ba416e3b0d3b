"""What every form of rejection sampling shares: a loop of trials, their count, and giving up."""

from __future__ import annotations

from collections.abc import Sequence

from mcdsl.plugin import Expr, Kernel, Machine, ModelError, Step, Trials, Variable, expr

_MOST_OPERATIONS = 1e9  # for one draw
_FEWEST_TRIES = 20_000


class RejectionStep(Step):
    def __init__(self, variables: Sequence[Variable], log_target: Expr, work: int) -> None:
        self.variables, self.log_target = variables, log_target
        self._most_tries = float(max(_FEWEST_TRIES, _MOST_OPERATIONS // (work + 20)))
        self._accepted = expr.state("accepted", (), expr.Type.INT)  # adding to a double would hold up the next draw
        self._rejected, self._gave_up = expr.state("rejected"), expr.state("gave up")

    @property
    def is_inside(self) -> Expr:
        return expr.all_of(expr.everywhere(v.indices, v.is_inside) for v in self.variables)

    def log_envelope(self) -> Expr:
        """At the stored value of a single unknown, on the scale of `log_target`."""
        raise NotImplementedError

    def emit_proposal(self, kernel: Kernel) -> Expr:
        """Store a draw from the envelope in the variables, and give the log of the envelope there."""
        raise NotImplementedError

    def emit_trial(self, kernel: Kernel) -> None:
        """Store a proposal in the variables, and `kernel.stop_if` it is accepted."""
        raise NotImplementedError

    def emit(self, kernel: Kernel, warming_up: Expr) -> None:
        tries = kernel.var(0.0)
        with kernel.repeat():
            self.emit_trial(kernel)
            kernel.add(tries, 1.0)
            kernel.add(self._rejected[()], 1.0)
            kernel.add(self._gave_up[()], tries >= expr.known(self._most_tries))
            kernel.stop_if(self._gave_up[()] > 0)
        kernel.add(self._accepted[()], 1)

    def verify(self, machine: Machine) -> None:
        if machine[self._gave_up]:
            message = f"rejection sampling accepted none of {self._most_tries:,.0f} proposals in a row"
            raise ModelError(message, hint="use a proposal closer to the posterior, a lower bound, or another sampler")

    def statistics(self, machines: Sequence[Machine]) -> dict[str, float]:
        accepted, rejected = (sum(float(m[count]) for m in machines) for count in (self._accepted, self._rejected))
        return {"acceptance": accepted / (accepted + rejected)} if accepted else {}

    def trials(self, count: int, seed: int) -> Trials | None:
        from mcdsl_rejection.demonstration import demonstrate

        return None if any(v.is_reparameterised for v in self.variables) else demonstrate(self, count, seed)
