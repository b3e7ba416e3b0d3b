"""Each map's density against the model's own and a numerical Jacobian, and its gradient against differences."""

import numpy as np
import pytest

from mcdsl import expr as ex
from mcdsl.analysis.coordinates import Coordinates
from mcdsl.graph import Proofs, build_graph
from mcdsl.syntax import parse

SCALE = "m ~ Normal(0, 1); s ~ HalfNormal(1); "
MATRIX = "[[2, 0.5], [0.5, 1]]"
MODELS = {
    "bounds": "a ~ Gamma(2, 1); b ~ Beta(2, 3); c ~ Normal(0, 1) in [-inf, 2]; d ~ Uniform(-3, 5)",
    "mixed bounds": "x[1] ~ Gamma(2, 1); x[2] ~ Normal(0, 1); x[3] ~ Beta(2, 2)",
    "random bounds": "a ~ Beta(2, 2); b ~ Uniform(0, 1 - a); c ~ Normal(0, 1) in [b, inf]",
    "bound from data": "t ~ Gamma(2, 1); y ~ Uniform(0, t); observe y = 3",
    "ordered": SCALE + "x[1:3] ~ Ordered(Normal(m, s))",
    "ordered and positive": "for j in 1:2 { x[j, 1:3] ~ Ordered(Gamma(2, 1)) }",
    "hierarchy": SCALE + "x[1:3] ~ Normal(m, s); z[1:2] ~ StudentT(4, x[1:2], s)",
    "two statements": SCALE + "x[2] ~ Normal(m, s); x[1] ~ Logistic(1, 2 * s)",
    "sequence": SCALE + "x[1] ~ Normal(0, 1); x[2:4] ~ Normal(m * x[1:3], s)",
    "backward sequence": SCALE + "x[4] ~ Normal(0, 1); for t in 1:3 { x[t] ~ Normal(x[t + 1], s * exp(x[t + 1] / 4)) }",
    "whitened": SCALE + f"for j in 1:2 {{ x[j, 1:2] ~ MvNormal([m, j], s * {MATRIX}) }}",
    "whitened by precision": SCALE + f"x[1:2] ~ MvNormal([m, 1], precision=s * {MATRIX})",
}


def differences(function, at):
    return np.array([(function(at + step) - function(at - step)) / 2e-6 for step in 1e-6 * np.eye(len(at))])


@pytest.mark.parametrize("name", MODELS)
def test_a_map_keeps_the_distribution(name):
    graph, random = build_graph(parse(MODELS[name]), []), np.random.default_rng(1)
    coordinates = Coordinates(graph, graph.variables, Proofs(graph.variables))
    maps = coordinates.maps
    shares = {state: random.random(each.free.shape) for each in maps if each.centring for state in each.centring[:2]}

    def flat(values, state):
        return np.concatenate(
            [ex.evaluate(v, m.variable.indices, state).ravel() for v, m in zip(values, maps, strict=True)]
        )

    def state_at(position):
        parts = np.split(position, np.cumsum([each.variable.size for each in maps])[:-1])
        state = shares | {each.free: part.reshape(each.free.shape) for each, part in zip(maps, parts, strict=True)}
        for each in maps:
            state[each.variable.storage] = ex.evaluate(each.from_free, each.variable.indices, state)
        return state

    def values(position):
        return flat([each.variable.element for each in maps], state_at(position))

    def log_density(position):
        return ex.evaluate(coordinates.log_density, (), state_at(position))

    gaps = []
    for position in random.normal(0, 0.7, (3, coordinates.size)):
        state = state_at(position)
        assert flat([each.to_free for each in maps], state) == pytest.approx(position)
        assert flat(coordinates.gradients, state) == pytest.approx(differences(log_density, position), 1e-5, 1e-6)
        own = sum(ex.evaluate(factor.total, (), state) for factor in graph.factors)
        gaps.append(own + np.linalg.slogdet(differences(values, position))[1] - log_density(position))
    assert np.ptp(gaps) < 1e-6
