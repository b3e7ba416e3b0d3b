"""Independence Metropolis-Hastings. Proposals do not depend on the state, so a batch of them is evaluated at once.

It sticks wherever the proposal is too thin, and R-hat cannot see that. So its claim is tentative: it gives up unless
every chain climbs to the same mode, the weights have a light tail and little mass lies beyond the proposal's reach.
It goes on watching the weights as it runs.
The first proposal of each batch is a random-walk step, which can leave a point that independent ones cannot.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcdsl.plugin import (
    Claim,
    Coordinates,
    Declined,
    Expr,
    Kernel,
    Kind,
    Machine,
    Step,
    Target,
    Variable,
    expr,
    split_continuous,
)
from mcdsl_mh.batches import BATCH, Batches, for_each_lane
from mcdsl_mh.climbing import Peak, climb
from mcdsl_mh.proposal import COMPONENTS, HEAVIEST_TAIL, Proposal, Sample, fit
from mcdsl_mh.reach import MOST_MISSED, beyond_reach

_MOST_DIMENSIONS, _ALWAYS_TRIED = 50, 12
_ROWS_FOR_EACH_DIMENSION = 10  # past a few dimensions, only a nearly normal posterior can be covered
_NEGLIGIBLE = 9.0  # a mode with this much less log mass
_LONGEST_AUTOCORRELATION = 12.0  # steps; NUTS is as quick, and safer
_LARGEST_SHARE = 0.01  # of all the weight, for one proposal
_SHORTEST_JUDGED = 20_000  # proposals; a weight that is tolerable among so many shows well enough in the ESS of fewer
_LAST_DIGITS, _SMALLEST = 1e-13, 1e-280  # this near a bound, relatively or absolutely, a number soon rounds onto it
# In operations on one lane.
_PROPOSAL_COST, _ELEMENT_COST, _FITTING_BUDGET, _HEAVY = 300, 250, 3e7, 1e5


def claim_independent(target: Target, is_named: bool) -> Claim | Declined:
    variables = tuple(target.graph.variables)
    size, rows = sum(v.size for v in variables), max(math.prod(i.size for i in f.rows) for f in target.graph.factors)
    if len(split_continuous(variables)[0]) < len(variables):
        return Declined(variables, "independent proposals need every variable to be continuous and free")
    if size > _MOST_DIMENSIONS or size > max(_ALWAYS_TRIED, rows / _ROWS_FOR_EACH_DIMENSION) and not is_named:
        return Declined(variables, f"independent proposals seldom fit {size:,} dimensions")
    coordinates = Coordinates(target.graph, variables, target.proofs)
    if any(each.centring for each in coordinates.maps):
        return Declined(variables, "independent proposals would miss the neck of a hierarchy's funnel")
    reason = f"{size} dimension{'s' * (size > 1)}, by independent proposals fitted in warm-up"
    return Claim(variables, Kind.GENERIC, reason, Independent(coordinates, target.eliminated), is_tentative=True)


def _is_clear_of_rounding(variable: Variable) -> Expr:
    """A proposal that rounds onto a bound or overflows is rejected, which cuts off any posterior that goes on there."""
    (lower, upper), x = variable.envelope, variable.element
    size = expr.maximum(x, -x)
    margin = _LAST_DIGITS * size + _SMALLEST
    return expr.everywhere(variable.indices, (lower < x - margin) & (x + margin < upper) & (size < 1 / _SMALLEST))


class Independent(Step):
    warmup = first_window = 20
    _batches: Batches  # made by `emit`

    def __init__(self, coordinates: Coordinates, eliminated: int) -> None:
        self._coordinates, size = coordinates, coordinates.size
        parts = expr.walk(coordinates.log_density, lambda part: not part.is_constant)
        operations = sum(
            math.prod((*(i.size for i in p.free if i.op is expr.Op.INDEX), *p.shape))
            for p in parts
            if not p.is_constant
        )
        self._step_cost, self._draw_cost = _PROPOSAL_COST + operations, _ELEMENT_COST * (size / 4 + eliminated)
        self._peaks: dict[Machine, Peak] = {}
        self._centre, self._axes = expr.state("centre", [size]), expr.state("axes", [size, size])
        self._thresholds, self._scales, self._log_peaks, self._rates = (expr.state("", [COMPONENTS]) for _ in range(4))
        # The current point: whitened, as variables, and its log weight and log proposal density.
        self._whitened, self._values = expr.state("whitened", [size]), expr.state("values", [size])
        self._log_weight, self._log_proposal = expr.state("log weight"), expr.state("log proposal")
        self._steps, self._left = (expr.state(name, (), expr.Type.INT) for name in ("steps", "left"))
        self._tried, self._accepted, self._heaviest = map(expr.state, ("tried", "accepted", "heaviest"))
        self._at_edge = expr.state("at edge")  # steps whose draw was nearly lost to rounding

    def survey(self, machine: Machine) -> int:
        start = self._batches.position(machine)
        with np.errstate(all="ignore"):
            peak = climb(heights := functools.partial(self._batches.at, machine), start)
            if not peak.is_reached:  # a draw of the prior may be lost on a plateau
                peak = max(peak, climb(heights, machine.random.uniform(-2, 2, len(start))), key=lambda end: end.height)
        self._peaks[machine] = peak
        self._batches.move_to(machine, peak.position if peak.is_reached else start)
        machine.failures()  # the points tried are no part of the posterior
        return self.warmup

    def save(self, machine: Machine) -> Any:
        return tuple(self._peaks.get(machine, ()))

    def restore(self, machine: Machine, saved: Any) -> None:
        if saved:
            self._peaks[machine] = Peak(*saved)

    def confer(self, machines: Sequence[Machine]) -> str:
        ends = [self._peaks[machine] for machine in machines if machine in self._peaks]
        peaks = [peak for peak in ends if peak.is_reached]
        if 2 * len(peaks) <= len(machines):
            return "the chains found no mode"
        best = max(peaks, key=lambda peak: peak.log_mass)
        for peak in ends:
            lower = best.log_mass - peak.log_mass if peak.is_reached else best.height - peak.height
            if lower < _NEGLIGIBLE and np.linalg.norm(np.linalg.solve(best.axes, peak.position - best.position)) > 1:
                return "the chains found different modes"
        count = int(np.clip(_FITTING_BUDGET / self._step_cost, 400, 3000))
        heights = functools.partial(self._batches.at, machines[0])
        try:
            with np.errstate(all="ignore"):
                sample = fit(best, heights, count, machines[0].random)
                steps = self._steps_for_each_draw(sample)
        except np.linalg.LinAlgError:
            steps = 0
        if any(site.fatal for site, *_ in machines[0].failures()) or not steps:
            return "no proposal covers the posterior"
        with np.errstate(all="ignore"):
            witness = beyond_reach(sample, heights, machines[0].random)
        if witness is not None:  # whichever sampler runs next must account for where the chains were left
            self._batches.move_to(machines[0], witness)
        machines[0].failures()  # the points tried are no part of the posterior
        if witness is not None:
            return "the posterior reaches further than any proposal"
        for machine in machines:
            self._adopt(machine, sample.proposal, sample.log_mean_weight, steps)
        return ""

    def _steps_for_each_draw(self, sample: Sample) -> int:
        """The most effective draws for the work, with enough of them effective. 0 if none will do."""
        steps = np.array([1, 2, 3, 4, 6, 8, 12, 16])
        times = sample.autocorrelation_times(steps)
        if not (sample.tail_shape < HEAVIEST_TAIL and times[0] < _LONGEST_AUTOCORRELATION):
            return 0
        longest = 3.0 if sample.tail_shape < HEAVIEST_TAIL / 2 else 1.5  # rare weights lengthen these times unseen
        costs = times * (steps * self._step_cost + self._draw_cost)
        return int(steps[np.argmin(np.where(times <= max(longest, times[-1]), costs, np.inf))])

    def _adopt(self, machine: Machine, proposal: Proposal, log_mean_weight: float, steps: int) -> None:
        """Weights are scaled to a mean of 1. The chain accepts its first valid proposal, so the starts are spread."""
        settings = {
            self._values: self._batches.move_to(machine, proposal.centre),
            self._centre: proposal.centre,
            self._axes: proposal.axes,
            self._thresholds: np.cumsum(proposal.shares) - proposal.shares,
            self._scales: np.diff(proposal.scales, prepend=0),
            self._log_peaks: proposal.log_peaks + log_mean_weight,
            self._rates: -0.5 / proposal.scales**2,
        }
        for state, value in {**settings, self._log_weight: -np.inf, self._steps: steps}.items():
            machine[state][...] = value

    def emit(self, kernel: Kernel, warming_up: Expr) -> None:
        coordinates, i = self._coordinates, expr.index(self._coordinates.size)
        batches = self._batches = Batches(kernel.program, coordinates, self._step_cost > _HEAVY)
        whitened = expr.state("whitened", [i.size, BATCH])
        log_proposals, log_weights, bars = (expr.state("batch", [BATCH]) for _ in range(3))
        left, log_weight, chosen = kernel.var(self._left[()]), kernel.var(self._log_weight[()]), kernel.var(-1)
        remaining, accepted = kernel.var(self._steps[()]), kernel.var(0.0)
        with kernel.repeat():
            with kernel.when(left < 1):
                self._emit_batch(kernel, whitened, log_proposals, log_weights, bars)
                kernel.set(left, BATCH)
            count = kernel.let(expr.minimum(left, remaining))
            kernel.set(chosen, -1)
            with kernel.loop(expr.index(0), count) as step:
                at = kernel.let(BATCH - left + step)
                is_accepted = kernel.let(bars[at] > log_weight)
                kernel.set_all(
                    [
                        (log_weight, expr.select(is_accepted, log_weights[at], log_weight)),
                        (chosen, expr.select(is_accepted, at, chosen)),
                        (accepted, accepted + is_accepted),
                    ]
                )
            with kernel.when(chosen >= 0):
                kernel.set(self._log_proposal[()], log_proposals[chosen])
                with kernel.loop(i):
                    kernel.set_all(
                        [(self._whitened[i], whitened[i, chosen]), (self._values[i], batches.values[i, chosen])]
                    )
            kernel.set_all([(left, left - count), (remaining, remaining - count)])
            kernel.stop_if(remaining < 1)
        kernel.set_all([(self._left[()], left), (self._log_weight[()], log_weight)])
        for variable, place in zip(coordinates.variables, coordinates.places, strict=True):
            kernel.set(variable.element, self._values[place])
        steps = expr.to_real(self._steps[()])
        at_edge = expr.select(expr.all_of(map(_is_clear_of_rounding, coordinates.variables)), 0.0, steps)
        for total, more in ((self._tried, steps), (self._accepted, accepted), (self._at_edge, at_edge)):
            kernel.set(total[()], expr.select(warming_up, 0.0, total[()] + more))

    def _emit_batch(self, kernel: Kernel, whitened: Expr, log_proposals: Expr, log_weights: Expr, bars: Expr) -> None:
        """A proposal is accepted if its bar is above the current log weight."""
        size, batches = self._coordinates.size, self._batches
        (i, j), component, lane = expr.indices([size, size]), expr.index(COMPONENTS), expr.index(BATCH)
        noise, uniform = kernel.random_array("normal", [size, BATCH]), kernel.random_array("uniform", [2, BATCH])

        def propose(k: Kernel, lane: Expr) -> None:
            is_past = uniform[0, lane] > self._thresholds[component]
            scale = k.let(expr.total(component, expr.select(is_past, self._scales[component], 0.0)))
            walked = self._whitened[i] + 2.38 / expr.sqrt(expr.extent(i)) * noise[i, lane]
            k.set(whitened[i, lane], expr.select(lane > 0, scale * noise[i, lane], walked))
            k.set(batches.points[i, lane], self._centre[i] + expr.total(j, self._axes[i, j] * whitened[j, lane]))
            distance = k.let(expr.total(j, expr.square(whitened[j, lane])))
            k.set(
                log_proposals[lane],
                expr.logsumexp(component, self._log_peaks[component] + self._rates[component] * distance),
            )

        for_each_lane(kernel.program, propose)(kernel, BATCH)
        batches.evaluate(kernel, BATCH)
        log_weight = batches.heights[lane] - log_proposals[lane]
        kernel.set_all([(log_weights[lane], log_weight), (bars[lane], log_weight - expr.log(uniform[1, lane]))])
        kernel.add(bars[0], log_proposals[0] - self._log_proposal[()])  # the walk compares densities alone
        heaviest = expr.largest(lane, expr.select(lane > 0, log_weights[lane], 0.0))
        kernel.set(self._heaviest[()], expr.maximum(self._heaviest[()], heaviest))

    def doubt(self, machines: Sequence[Machine]) -> str:
        tried = sum(float(machine[self._tried]) for machine in machines)
        if sum(float(machine[self._at_edge]) for machine in machines) > MOST_MISSED * tried:
            return "the posterior goes nearer a bound than floating-point numbers can follow"
        heaviest = max(float(machine[self._heaviest]) for machine in machines)
        is_heavy = heaviest > math.log(_LARGEST_SHARE * max(tried, _SHORTEST_JUDGED))
        return "the proposal is too thin in part of the posterior" if is_heavy else ""

    def statistics(self, machines: Sequence[Machine]) -> dict[str, float]:
        tried, accepted = (
            sum(float(machine[total]) for machine in machines) for total in (self._tried, self._accepted)
        )
        return {"acceptance": accepted / tried, "proposals": tried} if tried else {}
