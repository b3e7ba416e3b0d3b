"""The gradient of each univariate log density, in its value and its continuous parameters."""

import numpy as np
import pytest
from distribution_cases import UNIVARIATE, Call, run

from mcdsl import expr as ex
from mcdsl.errors import ModelError

CALLS = [call for call, _ in UNIVARIATE]
POINTS = (0.0, 0.23, 0.71, 1.0, 2.0, 2.6, 3.0, 5.0, 6.0, 9.0)


def check(call, native):
    states = {}
    distribution = call.batch(states).distribution
    if call.name == "NoncentralHypergeometric":  # only its odds may be random
        distribution = type(distribution)(*call.arguments[:3], distribution.odds)
    x, i = ex.state("x", [len(POINTS)]), ex.index(len(POINTS))
    states[x] = np.array(POINTS)
    support, density = distribution.support, distribution.log_density(x[i])
    conditions = [support.spans(x[i]), ex.is_finite(density), ex.is_whole(x[i]) | (not support.discrete)]
    is_used = ex.evaluate(ex.all_of(conditions), [i], states)
    if not support.discrete:
        is_used = is_used & (states[x] % 1 != 0 if states[x][is_used].any() else False)  # the rest hold kinks and edges
        is_used |= distribution.has_atoms & ex.evaluate(ex.all_of(conditions), [i], states)
    total = ex.total(i, ex.select(ex.data(is_used)[i], density, 0.0))
    is_valid = ex.all_of(r.condition for r in distribution.requirements() if not r.condition.free)
    arrays = [array for array in states if array is not x or not (support.discrete or distribution.has_atoms)]
    tensors = ex.gradient(total, arrays)
    for array, tensor in zip(arrays, tensors, strict=True):
        found, point = ex.evaluate(tensor.body, tensor.indices, states), np.array(states[array], float)
        if native:
            compiled = run(lambda k, out, t=tensor: k.set(out[tuple(t.indices)], t.body), array.shape, states)
            np.testing.assert_allclose(compiled, found, rtol=1e-6, atol=1e-6)
        for at in np.ndindex(point.shape):
            step = np.zeros(point.shape)
            step[at] = 1e-5
            sides = [states | {array: point + sign * step} for sign in (1, -1)]
            if array.shape or all(ex.evaluate(is_valid, given=side) for side in sides):
                above, below, here = (ex.evaluate(total, given=given) for given in (*sides, states))
                if abs(above + below - 2 * here) < 1e-6:  # no jump or kink, as at a bound that a point lies on
                    assert found[at] == pytest.approx((above - below) / 2e-5, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_densities(call):
    check(call, native=call.name in ("Mixture", "ZeroInflated", "Censored"))


@pytest.mark.parametrize("call", [call for call in CALLS if not call.within], ids=repr)
def test_truncated_densities(call):
    cut = Call(call.name, *call.arguments, within=(0.1, 5.5), **call.keywords)
    try:
        cut.batch({}).distribution.requirements()
    except ModelError:
        pytest.skip("cannot be truncated with random parameters")
    check(cut, native=repr(call) in ("Gamma(3, 2)", "Beta(2, 5)", "StudentT(3.5, 1, 2)", "Poisson(4.5)"))
