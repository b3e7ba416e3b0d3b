"""Ten models that samplers are often compared on, with simulated data of the sizes that are used for that."""

from __future__ import annotations

import numpy as np
from cases import Case, Data, coin_flips, elements


def _coin(random: np.random.Generator, scale: int) -> Data:
    return {"n": 100 * scale, "h": random.binomial(100 * scale, 0.6)}


def _pumps(random: np.random.Generator, scale: int) -> Data:
    hours = np.geomspace(1, 120, 10 * scale)
    return {"N": len(hours), "t": hours, "x": random.poisson(random.gamma(0.7, 1, len(hours)) * hours)}


def _rats(random: np.random.Generator, scale: int) -> Data:
    animals, days = 30 * scale, np.arange(8.0, 37.0, 7.0)
    lines = random.normal(240, 14, (animals, 1)) + random.normal(6, 0.7, (animals, 1)) * (days - days.mean())
    return {"N": animals, "T": len(days), "x": days, "xbar": days.mean(), "y": random.normal(lines, 6)}


def _eight_schools(random: np.random.Generator, scale: int) -> Data:
    errors = random.uniform(9, 18, 8 * scale)
    return {"J": len(errors), "sigma": errors, "y": random.normal(random.normal(6, 4, len(errors)), errors)}


def _radon(random: np.random.Generator, scale: int) -> Data:
    rows, groups = 12_000 * scale, 400
    shares = random.lognormal(0, 1.2, groups)  # a few large groups, and many with a handful of rows
    group, floor = random.choice(groups, rows, p=shares / shares.sum()), random.binomial(1, 0.4, rows)
    response = random.normal(random.normal(1, 0.6, groups)[group] - 0.7 * floor, 0.9)
    return {"N": rows, "J": groups, "county": group + 1, "floor_measure": floor, "log_radon": response}


def _diamonds(random: np.random.Generator, scale: int) -> Data:
    rows = 5000 * scale
    sizes = random.normal(size=(rows, 1)) + random.normal(0, 0.02, (rows, 7))  # seven measures of nearly one thing
    design = np.column_stack([sizes, random.normal(0, 0.35, (rows, 17))]).round(4)
    return {"K": 24, "X": design, "y": random.normal(8 + design @ random.normal(0, 0.4, 24), 0.12)}


def _wells(random: np.random.Generator, scale: int) -> Data:
    rows = 3020 * scale
    dist, arsenic = random.gamma(1.6, 30, rows).round(3), 0.5 + random.exponential(1.1, rows).round(2)
    educ = random.integers(13, size=rows)
    switched = coin_flips(random, -0.2 - 0.009 * dist + 0.47 * arsenic + 0.04 * educ)
    return {"dist": dist, "arsenic": arsenic, "educ": educ, "switched": switched}


def _mixture(random: np.random.Generator, scale: int) -> Data:
    return {"N": 1000 * scale, "y": random.normal(random.choice([-2.75, 2.75], 1000 * scale, p=[0.6, 0.4]))}


def _garch(random: np.random.Generator, scale: int) -> Data:
    shocks, variance = random.normal(size=200 * scale), 0.25
    for t in range(len(shocks)):
        shocks[t] *= np.sqrt(variance)
        variance = 1.5 + 0.5 * shocks[t] ** 2 + 0.3 * variance
    return {"T": len(shocks), "sigma1": 0.5, "y": 5 + shocks}


def _logistic_large(random: np.random.Generator, scale: int) -> Data:
    design = random.normal(size=(100_000 * scale, 20)).round(4)
    return {"K": 20, "X": design, "y": coin_flips(random, design @ np.linspace(-0.5, 0.5, 20) - 0.5)}


RATS = Case("rats", ("mu_alpha", "mu_beta", "tau_alpha", "tau_beta", "tau_y", "alpha[1]", "beta[1]"), _rats)
RADON = Case("radon", ("mu_a", "b", "sigma_a", "sigma_y", *elements("a", 3)), _radon)
CLASSIC_CASES = (
    Case("coin", ("theta",), _coin),
    Case("pumps", ("alpha", "beta", *elements("theta", 10)), _pumps),
    RATS,
    Case("eight_schools", ("mu", "tau", *elements("theta", 8)), _eight_schools),
    RADON,
    Case("diamonds", ("intercept", "sigma", *elements("b", 24)), _diamonds),
    Case("wells", ("alpha", *elements("beta", 3)), _wells),
    Case("mixture", ("theta", *elements("mu", 2), *elements("sigma", 2)), _mixture),
    Case("garch", ("mu", "alpha0", "alpha1", "beta1"), _garch),
    Case("logistic_large", ("alpha", *elements("beta", 20)), _logistic_large),
)
