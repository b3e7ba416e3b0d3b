"""Matching a derived conditional to a family, checking the match, and drawing from it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from mcdsl.plugin import (
    Claim,
    Conditional,
    Declined,
    Distribution,
    Expr,
    Factor,
    FreeScale,
    Kernel,
    Kind,
    LogMass,
    ModelGraph,
    Obstacle,
    Printer,
    Site,
    Step,
    Target,
    Variable,
    derive_conditional,
    distributions,
    expr,
    inside,
    is_conditional,
    watch_bounds,
)
from mcdsl_gibbs.changes import Change, changes
from mcdsl_gibbs.families import FAMILIES, Family
from mcdsl_gibbs.refusals import failed_check, in_no_family, obstructed

_THINNEST_RANGE = 1e-7  # in standard deviations
_FEWEST_TOGETHER = 8
_LONGEST_BOUND = 40  # characters
_INSET = 1e-9  # relative to a bound: clear of its rounding


def claim_conjugate(target: Target, variable: Variable) -> Claim | Declined:
    conditional = derive_conditional(target.blanket(variable), target.proofs)
    if isinstance(conditional, Obstacle):
        return obstructed(target, variable, conditional)
    declined = in_no_family(target, variable, conditional)
    for step in _candidates(target, variable, conditional):
        if not expr.evaluate(step.can_draw(step.conditional), variable.indices, target.probe).all():
            continue
        if is_conditional(variable, target.graph.factors_of([variable]), target.probe, step.log_density, *step.ends):
            return _claim(target, step)
        declined = failed_check(variable, step.law.name)
    return declined


def _candidates(target: Target, variable: Variable, original: Conditional) -> Iterator[ConjugateStep]:
    proofs = target.proofs
    least, greatest = proofs.bounds(variable.envelope[0])[0], proofs.bounds(variable.envelope[1])[1]
    for change, conditional in changes(original, least >= 0 and not variable.discrete):
        if variable.discrete and _is_always(conditional.lower, 0):
            conditional = conditional._replace(lower=expr.ZERO)
        for family in FAMILIES:
            fits = family.support[0] <= least and greatest <= family.support[1]
            if family.base is None:
                fits &= not variable.discrete
            else:
                on_base = conditional.coefficients.get(family.base, expr.ZERO)
                fits &= _is_always(on_base, -1) and proofs.is_whole(change.shift)
            if fits and conditional.coefficients.keys() <= {*family.statistics, family.base}:
                yield ConjugateStep(variable, family, change, conditional, (original.lower, original.upper))


def _is_always(quantity: Expr, value: float) -> bool:
    return quantity.is_constant and bool((expr.evaluate(quantity, expr.in_order(quantity.free)) == value).all())


class ConjugateStep(Step):
    """`conditional` is that of the changed variable, and `ends` are the bounds of the variable itself."""

    one_at_a_time = True

    def __init__(
        self, variable: Variable, family: Family, change: Change, conditional: Conditional, ends: tuple[Expr, Expr]
    ) -> None:
        self.variable, self.family, self.change, self.conditional, self.ends = (
            variable,
            family,
            change,
            conditional,
            ends,
        )
        self.law = self._law(conditional)
        self.factors: Sequence[Factor] = ()  # that read the variable
        self.is_truncated = (conditional.lower, conditional.upper) != self.law.support[:2]
        self.arguments = [*conditional.coefficients.values(), conditional.lower, conditional.upper]
        self.is_stateless = not self.is_truncated  # which may walk from where it is

    def _law(self, conditional: Conditional) -> distributions.Family:
        coefficients = [conditional.coefficients.get(statistic, expr.ZERO) for statistic in self.family.statistics]
        return self.family.law(**self.family.parameters(*coefficients, conditional.lower))

    def log_density(self, x: Expr) -> Expr:
        """Of the variable itself, before truncation."""
        return self.law.log_density(self.change.forward(x)) + self.change.log_slope(x)

    def can_draw(self, conditional: Conditional) -> Expr:
        """Whether the family is proper, and the range is not so thin a sliver of it that inversion loses its digits."""
        law = self._law(conditional)
        conditions = [requirement.condition for requirement in law.requirements()]
        conditions += map(expr.is_finite, law.given.values())
        if self.is_truncated and "sd" in law.arguments:
            conditions.append(conditional.upper - conditional.lower > _THINNEST_RANGE * law.arguments["sd"])
        return expr.all_of(conditions)

    def restricted(self, conditional: Conditional) -> Distribution:
        law = self._law(conditional)
        return distributions.Truncated(law, conditional.lower, conditional.upper) if self.is_truncated else law

    def emit(self, kernel: Kernel, warming_up: Expr) -> None:
        variable = self.variable
        arguments = [*self.arguments, *(self.ends if self.change.power != 1 else ())]
        if variable.size > 1:
            arguments = kernel.hoist_all(arguments, [variable.storage])
        is_missing = self._emit_most(kernel, self._with(arguments))
        with kernel.loops(variable.indices), kernel.when(is_missing):
            arguments = list(kernel.let_all(arguments))
            now = self._with(arguments)

            def put(u: Expr) -> None:
                x = self.change.backward(u)
                if self.change.power != 1:  # a root may round onto a bound, or past it
                    x = inside(x, distributions.Support(arguments[-2], arguments[-1]))
                kernel.set(variable.element, x)

            can_draw = self.can_draw(now)
            if not self.is_truncated:
                message = f"the posterior is improper: neither its prior nor the data bound '{variable.name}'"
                can_draw = expr.check(Site(message, variable.span, fatal=True), can_draw, 0, can_draw)
            can_draw = kernel.let(can_draw)
            with kernel.when(can_draw):
                put(self.restricted(now).draw(kernel))
            if self.is_truncated and not variable.discrete and not self.is_known:
                with kernel.when(~can_draw):
                    _walk(kernel, self.change.forward(variable.element), now, put)
                    watch_bounds(kernel, variable)

    def _with(self, arguments: Sequence[Expr]) -> Conditional:
        *coefficients, lower, upper = arguments[: len(self.arguments)]
        return Conditional(dict(zip(self.conditional.coefficients, coefficients, strict=True)), lower, upper)

    @property
    def _is_coupled(self) -> bool:
        return any(self.variable.storage in argument.inputs for argument in self.arguments)

    def _emit_most(self, kernel: Kernel, conditional: Conditional) -> Expr:
        """Draw independent elements in SIMD vectors. Gives the condition on those that still have to be drawn."""
        variable, law = self.variable, self._law(conditional)
        if (
            variable.size * kernel.lanes < _FEWEST_TOGETHER
            or self._is_coupled
            or self.is_truncated
            or self.change.power != 1
        ):
            return expr.TRUE
        attempt = law.try_variate(lambda name: kernel.random_array(name, variable.storage.shape)[variable.indices])
        if attempt is None:
            return expr.TRUE
        value, is_exact = attempt
        value = self.change.backward(inside(value, law.support))
        kernel.set(variable.element, expr.select(is_exact & self.can_draw(conditional), value, -expr.INF))
        return expr.equal(variable.element, -expr.INF)

    def marginal_factors(self) -> list[Factor] | None:
        """By Bayes' rule at any one point, the marginal is the joint density over the conditional one."""
        variable, x = self.variable, self.variable.element
        if self._is_coupled or self.is_truncated or variable.discrete or any(f.requirement for f in self.factors):
            return None
        point = self.law.arguments.get(
            "mu", FreeScale(*self.ends).from_free(expr.ZERO)
        )  # a normal's mean may be far out
        there = {variable.storage: expr.tabulate(variable.indices, point)}
        owned = [f._replace(owner=None) if f.owner is variable else f for f in self.factors]
        own = Factor(variable.indices, -self.log_density(x), variable.span)
        return [
            f._replace(log_density=expr.substitute(f.log_density, there), is_probability=False) for f in (*owned, own)
        ]

    @property
    def is_known(self) -> bool:
        return all(argument.is_constant for argument in (*self.arguments, self.change.shift))

    def formulas(self, graph: ModelGraph) -> list[str]:
        printer = Printer(graph, self.variable.indices)
        subject = printer.text(self.change.forward(self.variable.element))
        text = f"{subject} | rest ~ {printer.call(self.law.name, self.law.given)}"
        if self.is_truncated:
            ends = map(printer.text, (self.conditional.lower, self.conditional.upper))
            text += f" in [{', '.join(end if len(end) <= _LONGEST_BOUND else '...' for end in ends)}]"
        return [text]


def _walk(kernel: Kernel, current: Expr, conditional: Conditional, put: Callable[[Expr], None]) -> None:
    """A Metropolis step, for a density that only its bounds make proper. That depends on other elements alone."""
    scale = FreeScale(conditional.lower, conditional.upper)
    here = kernel.let(scale.to_free(current))
    there = kernel.let(here + 2.5 * kernel.random("normal"))
    proposal = kernel.let(scale.from_free(there))
    gain = conditional.log_density(proposal) - conditional.log_density(current)
    gain += scale.log_jacobian(there) - scale.log_jacobian(here)
    with kernel.when(scale.contains(proposal) & (gain > -kernel.random("exponential"))):
        put(proposal)


def _claim(target: Target, step: ConjugateStep) -> Claim:
    variable, law, change = step.variable, step.law, step.change
    step.factors = target.graph.factors_of([variable])
    name = "truncated " * step.is_truncated + "shifted " * (change.shift is not expr.ZERO) + law.name
    power = "" if change.power == 1 else " in its square" if change.power == 2 else f" in its power {change.power:g}"
    if not step.is_known:
        return Claim((variable,), Kind.CONDITIONAL, f"conjugate: {name}{power}", step)
    log_evidence, centre, arguments = _log_evidence(step), _centre(step), list(law.arguments.values())

    def with_figures() -> Claim:
        shown, log_mass = "", None
        if variable.size == 1:
            shown = f"({', '.join(f'{expr.evaluate(each, variable.indices).item():.10g}' for each in arguments)})"
        if log_evidence is not None:
            there = {variable.storage: expr.evaluate(centre, variable.indices)}
            log_mass = LogMass(float(expr.evaluate(log_evidence, (), there)))
        return Claim((variable,), Kind.INDEPENDENT, f"conjugate: {name}{shown}{power}", step, log_mass=log_mass)

    return expr.stated(with_figures)


def _log_evidence(step: ConjugateStep) -> Expr | None:
    """Bayes' rule at any one point: evidence = joint density / posterior density."""
    variable, change, x = step.variable, step.change, step.variable.element
    joint = expr.without_checks(expr.add_all(factor.total for factor in step.factors))
    if joint.inputs != {variable.storage}:
        return None
    log_posterior = step.restricted(step.conditional).log_density(change.forward(x)) + change.log_slope(x)
    return joint - expr.total(variable.indices, log_posterior)


def _centre(step: ConjugateStep) -> Expr:
    """The point in range nearest the bulk, where neither density is so small that their ratio loses its digits."""
    lower, upper = step.ends
    bulk = step.change.backward(step.family.centre(*step.law.given.values()))
    if step.variable.discrete:
        return expr.clamp(bulk, expr.ceil(lower), expr.floor(upper))
    end = expr.clamp(bulk, lower, upper)
    inset = expr.minimum(_INSET * expr.select(expr.equal(end, 0), 1.0, abs(end)), (upper - lower) / 2)
    return expr.select(bulk <= lower, lower + inset, expr.select(bulk >= upper, upper - inset, bulk))
