"""Joint draws of all the coefficients of a Gaussian linear predictor, alone or with the variance that scales them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from mcdsl.plugin import (
    Claim,
    Declined,
    Expr,
    Factor,
    GaussianBlock,
    Kernel,
    Kind,
    LogMass,
    ModelGraph,
    Printer,
    Step,
    Target,
    Variable,
    expr,
    integrate_out,
)
from mcdsl_gibbs.conjugate import claim_conjugate

_MOST_FIXED = 20  # elements
_DEAR_WORK, _DEAR_WORK_A_ROW = 200_000, 30  # multiplications


def claim_blocks(target: Target, variables: Sequence[Variable]) -> Iterator[Claim | Declined]:
    for block in target.gaussian_blocks(variables):
        if isinstance(block, Declined):
            yield block
        elif target.may_try and (in_parts := _claim_in_parts(target, block)) is not None:
            yield in_parts
        elif (joint := _claim_with_scale(target, block, variables)) is not None:
            yield joint
        elif block.is_coupled:
            yield _claim(block)


def _describe(block: GaussianBlock) -> str:
    if block.size == 1:
        return "Normal"
    return f"MvNormal of {block.size:,} elements" + ", sparse" * (block.pattern.sparse > block.pattern.side)


def _claim(block: GaussianBlock) -> Claim:
    reason, step = f"conjugate: {_describe(block)}", GaussianStep(block)
    if not block.matrix.is_constant:
        return Claim(block.variables, Kind.CONDITIONAL, reason, step)
    log_mass = expr.add_all(factor.total for factor in block.marginal_factors())
    claim = Claim(block.variables, Kind.INDEPENDENT, reason, step)
    if not log_mass.is_constant:
        return claim
    return expr.stated(lambda: claim._replace(log_mass=LogMass(float(expr.evaluate(log_mass)))))


def _claim_in_parts(target: Target, block: GaussianBlock) -> Claim | None:
    """Crossed effects fill the factorisation. Each is then drawn in turn, together with all the fixed effects.

    This is the collapsed sampler of Papaspiliopoulos, Roberts and Zanella (2020). It mixes well if the design is
    well connected, which is also what causes the fill.
    """
    pattern, rows = block.pattern, max(math.prod(row.size for row in factor.rows) for factor in block.factors)
    effects = [variable for variable in block.variables if variable.size > _MOST_FIXED]
    work = len(pattern.targets) + pattern.side**3 / 6
    if len(effects) < 2 or block.common_scale is not None or work < max(_DEAR_WORK, _DEAR_WORK_A_ROW * rows):
        return None
    steps = []
    for effect in effects:
        members = [variable for variable in block.variables if variable is effect or variable not in effects]
        part = GaussianBlock(members, target.graph.factors_of(members)).recentred(target.probe)
        if not part.agrees_with_factors(target.probe):
            return None
        steps.append(GaussianStep(part))
    reason = f"conjugate: MvNormal, for {', '.join(effect.name for effect in effects)} in turn"
    return Claim(block.variables, Kind.CONDITIONAL, reason, InTurn(steps), is_tentative=True)


def _claim_with_scale(target: Target, block: GaussianBlock, offered: Sequence[Variable]) -> Claim | None:
    """If one variable scales the whole precision, it is conjugate with the block integrated out. The block follows."""
    scales = [variable for variable in offered if variable.storage in block.matrix.inputs]
    if block.common_scale is None or len(scales) != 1 or scales[0].size > 1 or scales[0].discrete:
        return None
    first = claim_conjugate(
        target.on(integrate_out(target.graph, block.variables, block.marginal_factors())), scales[0]
    )
    if isinstance(first, Declined):
        return None
    variables, then = (scales[0], *block.variables), f" for {scales[0].name}, then {_describe(block)}"
    is_alone = block.matrix.inputs == {scales[0].storage}
    step, kind = InTurn([first.step, GaussianStep(block)]), first.kind if is_alone else Kind.CONDITIONAL
    return expr.amended(first, lambda c: c._replace(variables=variables, kind=kind, reason=c.reason + then, step=step))


class GaussianStep(Step):
    is_stateless = True

    def __init__(self, block: GaussianBlock) -> None:
        self._block = block

    def emit(self, kernel: Kernel, warming_up: Expr) -> None:
        self._block.emit_update(kernel)

    def formulas(self, graph: ModelGraph) -> list[str]:
        block, printer = self._block, Printer(graph)
        terms = [
            f"A{n}" if scale is expr.ONE else f"{printer.text(scale)} * A{n}" for n, scale in enumerate(block.parts, 1)
        ]
        fixed = all(array.is_constant for array in block.parts.values())
        source = "summed once from the data" if fixed else "summed over the rows at each draw"
        names = ", ".join(variable.name for variable in block.variables)
        return [f"{names} | rest ~ MvNormal(precision = {' + '.join(terms)}), with the A and the mean's terms {source}"]

    def marginal_factors(self) -> list[Factor]:
        return self._block.marginal_factors()


class InTurn(Step):
    """Steps that tune nothing."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps, self.is_stateless = steps, all(step.is_stateless for step in steps)

    def emit(self, kernel: Kernel, warming_up: Expr) -> None:
        for step in self._steps:
            step.emit(kernel, warming_up)

    def formulas(self, graph: ModelGraph) -> list[str]:
        return [line for step in self._steps for line in step.formulas(graph)]
