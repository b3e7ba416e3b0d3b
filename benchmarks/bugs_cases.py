"""The models in models/bugs/: how their data were simulated, what is scored, and the starts that JAGS needs."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from cases import MODELS, Case, Data, coin_flips, elements
from numpy.random import Generator
from scipy.special import expit

FOLDER = MODELS / "bugs"
BUGS_CASES: list[Case] = []


def _case(*scored: str, jags_start: Callable[[Data], Data] | None = None) -> Callable:
    def add(simulate: Callable[[Generator], Data]) -> None:
        name = simulate.__name__.lstrip("_")
        BUGS_CASES.append(Case(name, scored, lambda random, _: simulate(random), FOLDER, 1, None, ".bug", jags_start))

    return add


def _missing(values: np.ndarray, where: np.ndarray) -> np.ndarray:
    return np.where(where, None, values)


def _just_after(limits: list, is_censored: list) -> np.ndarray:
    return _missing(np.add(limits, 1), np.equal(is_censored, 0))


@_case("b.0", "b.shade", "b.beach", "b.both", "sd.nest")
def _hatching(random: Generator) -> Data:
    shade, beach, eggs = np.arange(24) % 2, np.arange(24) // 12, random.integers(15, 90, 24)
    chance = expit(random.normal(-0.3 + 0.9 * shade + 0.2 * beach - 0.6 * shade * beach, 0.35))
    return {"nests": 24, "shade": shade, "beach": beach, "eggs": eggs, "hatched": random.binomial(eggs, chance)}


@_case(*elements("b", 4), "sd.animal", "sd.extra")
def _ticks(random: Generator) -> Data:
    treated, mass = np.arange(60) % 2, random.lognormal(3.2, 0.3, 60).round(1)
    animal = random.normal(-1 - 0.5 * treated + 0.9 * np.log(mass), 0.5)
    ticks = random.poisson(random.lognormal(animal[:, None] + [0.2, 0, 0, 0], 0.35))
    return {"deer": 60, "captures": 4, "treated": treated, "mass": mass, "ticks": ticks}


@_case("pooled", "between", "next.effect")
def _trials(random: Generator) -> Data:
    usual, new = random.integers(40, 900, 20) + random.integers(0, 20, (2, 20))
    base = random.normal(-2.2, 0.5, 20)
    infected = random.binomial([usual, new], expit([base, random.normal(base - 0.3, 0.15)]))
    return {"trials": 20, "n.usual": usual, "n.new": new, "r.usual": infected[0], "r.new": infected[1]}


@_case("overall", "sd.between", "sd.within")
def _kilns(random: Generator) -> Data:
    return {"firings": 8, "bricks": 5, "strength": random.normal(random.normal(2100, 60, (8, 1)), 70, (8, 5)).round()}


@_case(
    "shape",
    *elements("half.life", 4),
    jags_start=lambda data: {"shape": 1, "hours": _just_after(data["stopped"], data["running"])},
)
def _bearings(random: Generator) -> Data:
    lubricant, stopped = np.arange(80) // 20, random.choice([30, 45, 60], 80)
    hours = (np.array([28, 40, 33, 24])[lubricant] * random.weibull(2.8, 80)).round(1)
    running = hours > stopped
    times = {"hours": _missing(hours, running), "stopped": stopped, "running": running.astype(int)}
    return {"N": 80, "lubricants": 4, "lubricant": lubricant + 1, **times}


@_case(
    *("b.0", "b.age", "b.resin", "shape", "sd.frailty"),
    jags_start=lambda data: {"shape": 1, "months": _just_after(data["last.seen"], data["intact"])},
)
def _fillings(random: Generator) -> Data:
    age, resin = random.integers(18, 75, 40), random.integers(0, 2, (40, 3))
    rate = np.exp(random.normal(-6 + 0.01 * age, 0.7)[:, None] + 0.7 * resin)
    months, seen = ((random.exponential(1 / rate)) ** (1 / 1.3) + 0.1).round(1), random.integers(40, 140, (40, 3))
    times = {"months": _missing(months, months > seen), "last.seen": seen, "intact": (months > seen).astype(int)}
    return {"patients": 40, "age": age, "resin": resin, **times}


@_case("b.photo", "still.there[3]", "still.there[12]")
def _adoption(random: Generator) -> Data:
    photo = np.arange(44) % 2
    wait, limit = np.ceil(random.exponential(20 * np.exp(-1.1 * photo))), random.integers(10, 40, 44)
    grid = [*np.unique(wait[wait <= limit]), 40]
    times = {"days": np.minimum(wait, limit), "adopted": (wait <= limit).astype(int), "grid": grid}
    return {"dogs": 44, "K": len(grid) - 1, "photo": photo, **times}


@_case("b.sweet", "b.oak", "sd.judge", *elements("threshold", 3), jags_start=lambda _: {"unsorted": [-1, 0, 1]})
def _tasting(random: Generator) -> Data:
    sweet, oak = np.array([0, 1, 0, 1]), np.array([0, 0, 1, 1])
    liking = random.logistic(0.9 * sweet - 0.5 * oak + random.normal(0, 1.1, (60, 1)))
    return {"judges": 60, "sweet": sweet, "oak": oak, "grade": 1 + np.digitize(liking, [-1.5, 0.3, 2])}


@_case("share[1]", "centre[1]", "centre[2]", "sigma", jags_start=lambda _: {"centre": [120, None], "gap": 5})
def _wings(random: Generator) -> Data:
    wing = np.sort(random.normal(118 + 11 * (random.random(60) < 0.45), 3)).round(1)
    return {"N": 60, "wing": wing, "sex": [1, *[None] * 58, 2], "ones": [1, 1]}


@_case("knee", "level", "slope[1]", "slope[2]", "sigma")
def _thaw(random: Generator) -> Data:
    air = np.sort(random.uniform(-8, 12, 32)).round(1)
    return {"N": 32, "air": air, "flow": random.normal(5 + np.where(air > 1, 0.9, 0.2) * (air - 1), 0.3).round(2)}


@_case("last", "before", "change")
def _outages(random: Generator) -> Data:
    return {"T": 96, "cuts": random.poisson(np.repeat([3.2, 1.1], [40, 56]))}


@_case("b.0", "b.salt", "usual", "tau.people", "tau.diary")
def _salt(random: Generator) -> Data:
    intake = random.normal(9, 2, 150)
    diary = random.normal(intake[:, None], 1.5, (150, 2)).round(1)
    return {"N": 150, "diary": diary, "high": coin_flips(random, 0.5 * intake - 5)}


@_case("b.0", "b.exposed", "prevalence", "says.yes[1]", "says.yes[2]")
def _solvents(random: Generator) -> Data:
    exposed = (random.random(1000) < 0.4).astype(int)
    recalled, ill = coin_flips(random, 2.6 * exposed - 1.5), coin_flips(random, 0.8 * exposed - 0.9)
    return {"N": 1000, "exposed": _missing(exposed, np.arange(1000) >= 120), "recalled": recalled, "ill": ill}


@_case("herd[1]", "herd[2]", "rho", "sigma")
def _calves(random: Generator) -> Data:
    week, line = np.array([2, 6, 10, 14, 18]), random.multivariate_normal([40, 5.5], [[25, 1.2], [1.2, 0.4]], 30)
    kg = _missing(random.normal(line[:, :1] + line[:, 1:] * week, 2.5).round(1), random.random((30, 5)) < 0.05)
    priors = {"origin": [0, 0], "vague": 1e-6 * np.eye(2), "R": np.diag([20, 0.2])}
    return {"calves": 30, "weighings": 5, "week": week, "kg": kg, **priors}


@_case("b.0", "b.age", "Sigma[1,1]", "Sigma[1,4]", "Sigma[4,4]")
def _antlers(random: Generator) -> Data:
    age = np.arange(3, 7)
    cm = random.multivariate_normal(30 + 8 * age, 30 * 0.85 ** np.abs(age - age[:, None]), 22).round(1)
    return {"stags": 22, "ages": 4, "age": age, "cm": cm, "R": np.eye(4)}


@_case("room", "excess", "kept", "sigma")
def _cooling(random: Generator) -> Data:
    minutes = np.sort(random.uniform(1, 35, 26)).round(1)
    return {"N": 26, "minutes": minutes, "degrees": random.normal(22 + 70 * 0.9**minutes, 3).round(1)}


@_case(
    *elements("typical", 3),
    *elements("sd.own", 3),
    "sigma",
    jags_start=lambda data: {"own": [[5, 4, 2.5]] * data["plants"], "typical": [5, 4, 2.5]},
)
def _sunflowers(random: Generator) -> Data:
    day = np.arange(15, 106, 15)
    top, middle, width = random.lognormal(np.log([190, 52, 13]), [0.2, 0.08, 0.08], (7, 3)).T[..., None]
    return {"plants": 7, "visits": 7, "day": day, "cm": random.normal(top * expit((day - middle) / width), 6).round()}


@_case("sigma", "trend[1]", "trend[15]", "trend[30]")
def _storms(random: Generator) -> Data:
    policies, years = random.integers(800, 1500, 30), np.arange(30)
    claims = random.poisson(policies * np.exp(-4 + 0.5 * np.sin(years / 5) + 0.02 * years))
    return {"years": 30, "policies": policies, "claims": claims}


@_case("b.0", "b.traffic", "sigma", "area[1]", "area[20]")
def _parishes(random: Generator) -> Data:
    places = np.indices((6, 7)).reshape(2, -1)
    borders = (np.abs(places[:, None] - places[..., None]).sum(0) == 1).astype(int)
    root = np.linalg.cholesky(np.diag(borders.sum(0)) - 0.95 * borders)
    area = 0.6 * np.linalg.solve(root.T, random.normal(size=42))
    expected, traffic = random.uniform(3, 30, 42).round(1), random.normal(size=42).round(2)
    cases = random.poisson(expected * np.exp(0.25 * traffic + area))
    return {"N": 42, "borders": borders, "expected": expected, "traffic": traffic, "cases": cases}


@_case(
    *("q", "carriers", "carrier[8]"),
    jags_start=lambda data: {"genotype": [2 + (is_liver or 0) for is_liver in data["liver"]]},
)
def _kennel(random: Generator) -> Data:
    """Twelve founders, and then six litters of four, the later ones bred from the earlier."""
    copies, sire, dam = [*random.binomial(2, 0.4, 12)], [None] * 12, [None] * 12
    for parents in [(1, 2), (3, 4), (5, 6), (13, 7), (17, 21), (25, 30)]:
        for _ in range(4):
            copies.append(sum(random.random() < copies[parent - 1] / 2 for parent in parents))
        sire, dam = sire + [parents[0]] * 4, dam + [parents[1]] * 4
    passes = np.array([[1, 0], [0.5, 0.5], [0, 1]])
    mendel = np.array([[np.convolve(one, other) for other in passes] for one in passes])
    liver = _missing(np.equal(copies, 2).astype(int), np.isin(np.arange(1, 37), [2, 5]))
    return {"founders": 12, "dogs": 36, "sire": sire, "dam": dam, "mendel": mendel, "shows": [0, 0, 1], "liver": liver}


@_case("location", "scale", "once.a.century")
def _gusts(random: Generator) -> Data:
    return {"N": 45, "gust": random.gumbel(27, 4, 45).round(1)}


@_case("b.0", "b.voles")
def _litters(random: Generator) -> Data:
    voles = random.normal(size=90).round(2)
    cubs = random.poisson(np.exp(0.7 + 0.4 * voles))
    found = np.flatnonzero(cubs)
    return {"N": len(found), "voles": voles[found], "cubs": cubs[found], "ones": np.ones_like(found)}


def _even_split(data: Data) -> Data:
    owners = np.multiply(data["in.favour"], data["owners"]) // np.add(data["owners"], data["tenants"])
    return {"from.owners": owners, "from.tenants": data["in.favour"] - owners}


@_case("p.owner", "p.tenant", "from.owners[1]", "from.tenants[2]", jags_start=_even_split)
def _ballots(random: Generator) -> Data:
    owners, tenants = random.integers(10, 120, (2, 20))
    in_favour = random.binomial(owners, 0.3) + random.binomial(tenants, 0.65)
    return {"wards": 20, "owners": owners, "tenants": tenants, "in.favour": in_favour}


@_case("P[1,1]", "P[1,3]", "P[2,3]", "P[4,1]", "good.in.two.years")
def _roads(random: Generator) -> Data:
    chances = np.array([[0.7, 0.25, 0.05, 0], [0, 0.6, 0.3, 0.1], [0, 0, 0.65, 0.35], [0.5, 0, 0, 0.5]])
    roads = np.array([60, 45, 30, 15])
    return {"allowed": (chances > 0).astype(int), "roads": roads, "moves": random.multinomial(roads, chances)}
