"""Ten kinds of model that people fit, each at a usual size and at a larger one."""

from __future__ import annotations

import numpy as np
from cases import Case, Data, coin_flips, elements


def _hmm(random: np.random.Generator, scale: int) -> Data:
    moves = random.choice(3, 200 * scale, p=[0.85, 0.1, 0.05])
    state = moves.cumsum() % 3
    return {"T": len(state), "y": random.normal(np.array([-3, 0, 3.5])[state], np.array([0.8, 0.6, 1])[state])}


def _gaussian_process(random: np.random.Generator, scale: int) -> Data:
    x = np.sort(random.uniform(0, 10, 20 * scale))
    return {"N": len(x), "x": x, "y": random.normal(np.sin(x) + 0.5 * np.cos(2.3 * x), 0.3)}


def _volatility(random: np.random.Generator, scale: int) -> Data:
    h = random.normal(0, 0.3, 300 * scale)
    for t in range(1, len(h)):
        h[t] += 0.95 * h[t - 1]
    return {"T": len(h), "y": random.normal(0, np.exp((h - 1) / 2))}


def _item_response(random: np.random.Generator, scale: int) -> Data:
    people, items = 100 * scale, 20
    difficulty, discrimination = random.normal(size=items), random.lognormal(0, 0.4, items)
    person, item = np.nonzero(random.random((people, items)) < 0.9)  # some go unanswered
    correct = coin_flips(random, discrimination[item] * (random.normal(size=people)[person] - difficulty[item]))
    return {"J": people, "K": items, "person": person + 1, "item": item + 1, "correct": correct}


def _crossed(random: np.random.Generator, scale: int) -> Data:
    rows, raters, items = 1500 * scale, 60 * scale, 30 * scale
    rater, item, x = random.integers(raters, size=rows), random.integers(items, size=rows), random.normal(size=rows)
    y = random.normal(3 + 0.3 * x + random.normal(0, 0.5, raters)[rater] + random.normal(0, 0.7, items)[item])
    return {"J": raters, "K": items, "rater": rater + 1, "item": item + 1, "x": x, "y": y}


def _horseshoe(random: np.random.Generator, scale: int) -> Data:
    design = random.normal(size=(60 * scale, 500)).round(4)
    return {"K": 500, "X": design, "y": random.normal(1 + design[:, :4] @ [3, -2.5, 2, -2])}


def _varying_slopes(random: np.random.Generator, scale: int) -> Data:
    groups = 30 * scale
    b = random.multivariate_normal([1, -0.5], [[0.64, 0.16], [0.16, 0.25]], groups, method="cholesky")
    group, x = random.integers(groups, size=15 * groups), random.normal(size=15 * groups)
    return {"J": groups, "group": group + 1, "x": x, "y": random.normal(b[group, 0] + b[group, 1] * x, 0.7)}


def _ordinal(random: np.random.Generator, scale: int) -> Data:
    design = random.normal(size=(500 * scale, 6)).round(4)
    latent = random.logistic(design @ np.linspace(-0.8, 0.8, 6))
    return {"K": 6, "X": design, "y": 1 + np.digitize(latent, [-2, -0.6, 0.5, 1.8])}


def _negative_binomial(random: np.random.Generator, scale: int) -> Data:
    rows, groups = 500 * scale, 25 * scale
    design, group = random.normal(size=(rows, 3)).round(4), random.integers(groups, size=rows)
    exposure = random.uniform(0.5, 2, rows)
    mean = exposure * np.exp(random.normal(1.5, 0.6, groups)[group] + design @ [0.4, -0.3, 0.1])
    y = random.negative_binomial(3, 3 / (3 + mean))
    return {"J": groups, "K": 3, "X": design, "group": group + 1, "exposure": exposure, "y": y}


def _survival(random: np.random.Generator, scale: int) -> Data:
    rows = 500 * scale
    design = np.column_stack([random.integers(2, size=rows), random.normal(size=(rows, 4)).round(4)])
    life = np.exp(2 + design @ [0.5, -0.3, 0.2, 0, 0.1]) * random.weibull(1.5, rows)
    followed = random.uniform(2, 25, rows)
    return {"K": 5, "X": design, "time": np.minimum(life, followed), "censored": (life > followed).astype(int)}


_ITEM_SCALES = ("mu_difficulty", "sigma_difficulty", "sigma_discrimination")
_ITEMS = (*elements("difficulty", 20, 5), *elements("discrimination", 20, 5), *elements("ability", 3))
_USUAL = (
    Case("hmm", ("P[1,1]", "P[2,2]", "P[3,3]", *elements("level", 3), *elements("spread", 3)), _hmm),
    Case("gaussian_process", ("amplitude", "lengthscale", "noise"), _gaussian_process),
    Case("volatility", ("mu", "phi", "sigma", *elements("h", 300, 100)), _volatility),
    Case("item_response", (*_ITEM_SCALES, *_ITEMS), _item_response),
    Case("crossed", ("intercept", "slope", "sigma_rater", "sigma_item", "sigma", "u[1]", "v[1]"), _crossed),
    Case("horseshoe", ("intercept", "sigma", "tau", *elements("b", 8)), _horseshoe),
    Case("varying_slopes", ("mu[1]", "mu[2]", "tau[1]", "tau[2]", "R[1,2]", "sigma", "b[1,2]"), _varying_slopes),
    Case("ordinal", (*elements("b", 6), *elements("cuts", 4)), _ordinal),
    Case("negative_binomial", ("mu_a", "sigma_a", "dispersion", *elements("b", 3), "a[1]"), _negative_binomial),
    Case("survival", ("intercept", "shape", *elements("b", 5)), _survival),
)
APPLIED_CASES = tuple(case._replace(scale=scale) for case in _USUAL for scale in (1, 5))
