import numpy as np
import pytest
from distribution_cases import UNIVARIATE, Call, at, draws, inf, of, run
from scipy import stats

from mcdsl import expr as ex
from mcdsl.distributions import DISTRIBUTIONS, Truncated
from mcdsl.expr import Op

POINTS = np.array([-30, -3.1, -1, -0.2, 0, 1e-3, 0.3, 0.5, 0.97, 1, 1.5, 2, 2.9, 3, 4, 5, 6, 7, 12, 19, 20, 45])
TINY = np.finfo(float).tiny
each_case = pytest.mark.parametrize(("call", "law"), [pytest.param(c, of(law), id=repr(c)) for c, law in UNIVARIATE])
SCIPY_BACKED = {Op.NDTRI, Op.GAMMAINC, Op.GAMMAINCC, Op.BETAINC}


def with_states(call):
    """Sums over a range need it fixed by the data; everything else is tested with parameters that can change."""
    states = {}
    return call.batch(
        None if call.name in ("BetaBinomial", "Hypergeometric", "NoncentralHypergeometric") else states
    ).distribution, states


def possible(distribution, states):
    def is_possible(x):
        is_whole = ex.is_whole(x) if distribution.support.discrete else True
        restrictions = [restriction.condition for restriction in distribution.restrictions(x)]
        return ex.all_of([distribution.support.spans(x), is_whole, *restrictions])

    return POINTS[at(is_possible, POINTS, states)]


def assert_follows(sample, cdf, jumps):
    """Kolmogorov-Smirnov, with each value spread over its jump in the CDF so that the test is exact for any law."""
    values, which = np.unique(sample, return_inverse=True)
    upper = cdf(values)[which]
    lower = cdf(np.nextafter(values, -inf) - 1e-9)[which] if jumps else upper
    assert stats.kstest(np.random.default_rng(1).uniform(np.minimum(lower, upper), upper), "uniform").pvalue > 1e-4


def test_the_table_has_every_univariate_distribution_and_form():
    elsewhere = {"MarkovChain", "Dirichlet", "Multinomial", "Ordered", "Flat", "Density", "LogDensity"}
    elsewhere |= {"MvNormal", "MvStudentT", "Wishart", "InverseWishart", "LKJ", "Subset", "Interval", "Rounded"}
    assert {call.name for call, _ in UNIVARIATE} == set(DISTRIBUTIONS) - elsewhere
    used = {DISTRIBUTIONS[call.name].bind(call.arguments, call.keywords)[0] for call, _ in UNIVARIATE}
    for name in set(DISTRIBUTIONS) - elsewhere - {"Censored"}:
        assert used.issuperset(DISTRIBUTIONS[name].forms), name


@each_case
def test_density_and_support(call, law):
    distribution, states = with_states(call)
    for requirement in distribution.requirements():
        assert ex.evaluate(requirement.condition, ex.in_order(requirement.condition.free), states).all()
    x = possible(distribution, states)
    with np.errstate(all="ignore"):
        assert np.exp(at(distribution.log_density, x, states)) == pytest.approx(law.pdf(x), rel=1e-10, abs=1e-300)
    if " in " not in repr(call) and call.name != "Censored":
        assert not SCIPY_BACKED & {part.op for part in ex.walk(distribution.log_density(ex.local()))}


@each_case
def test_tails(call, law):
    distribution, states = with_states(call)
    for function, expected, ends in (
        (distribution.log_cdf, law.cdf, [-inf, 0]),
        (distribution.log_survival, law.sf, [0, -inf]),
    ):
        assert np.exp(at(function, POINTS, states)) == pytest.approx(expected(POINTS), rel=1e-9, abs=1e-12)
        assert list(at(function, [-inf, inf], states)) == ends


@each_case
def test_draws(call, law):
    distribution, states = with_states(call)
    sample = draws(distribution, states, 1000 if call.name == "SkewNormal" else 20_000)  # SciPy's CDF is slow
    lower, upper = (ex.evaluate(bound, (), states) for bound in distribution.support[:2])
    jumps = distribution.support.discrete or distribution.has_atoms
    assert ((lower <= sample) & (sample <= upper) if jumps else (lower < sample) & (sample < upper)).all()
    assert_follows(sample, law.cdf, jumps)


def rare_ranges():
    """One case of each name, cut to a range so unlikely that most draws come from inversion."""
    for call, law in {call.name: (call, law) for call, law in UNIVARIATE[::-1]}.values():
        if call.name not in ("Bernoulli", "Censored"):
            yield pytest.param(call, of(law), id=repr(call))


@pytest.mark.parametrize(("call", "law"), list(rare_ranges()))
def test_truncated_draws(call, law):
    whole, states = with_states(call)
    grid = np.arange(-40, 200.0) if whole.support.discrete else np.arange(-40, 60, 0.125)
    tail = law.sf(grid)
    start = min(np.argmax(tail < 0.05), np.count_nonzero(tail > 1e-9) - 1)
    lower, upper = grid[start], grid[start + 12]
    before = lower - whole.support.discrete
    sample = draws(Truncated(whole, lower, upper), states, 1000)
    assert ((lower <= sample) & (sample <= upper)).all()
    mass = law.sf(before) - law.sf(upper)
    assert_follows(sample, lambda x: (law.sf(before) - law.sf(x)) / mass, whole.support.discrete)


@pytest.mark.parametrize(
    "call", [c for c, _ in UNIVARIATE if c.name in ("Mixture", "OrderedLogistic", "VonMises", "BetaBinomial")], ids=repr
)
def test_machine_code_agrees_where_a_density_has_loops_or_gathers(call):
    distribution, states = with_states(call)
    points = possible(distribution, states)
    k, x = ex.index(len(points)), ex.state("x", points.shape)
    functions = distribution.log_density, distribution.log_cdf

    def emit(builder, out):
        builder.set_all((out[row, k], function(x[k])) for row, function in enumerate(functions))

    expected = np.array([at(function, points, states) for function in functions])
    assert run(emit, expected.shape, states | {x: points}) == pytest.approx(expected, rel=1e-11, abs=1e-13)


@pytest.mark.parametrize(
    ("call", "law"),
    [
        (Call("Gamma", 0.001, 0.001), stats.gamma(0.001, 0, 1000)),
        (Call("InverseGamma", 0.001, 0.001), stats.invgamma(0.001, 0, 0.001)),
        (Call("Beta", 0.001, 0.002), stats.beta(0.001, 0.002)),
        (Call("Beta", 0.001, 3), stats.beta(0.001, 3)),
        (Call("Weibull", 0.002, 1), stats.weibull_min(0.002)),
    ],
    ids=lambda value: repr(value) if isinstance(value, Call) else "",
)
def test_draws_beyond_the_doubles_stay_inside_the_support(call, law):
    sample = draws(*with_states(call))
    assert (sample >= TINY).all() and (sample < law.support()[1]).all() and (1 / sample >= TINY).all()
    for point in (1e-300, 1e-100, 1e-10, 0.5, 1e100, 1e300):
        assert stats.binomtest(int((sample <= point).sum()), len(sample), law.cdf(point)).pvalue > 1e-4


def test_a_small_gamma_shape_survives_a_scale_that_brings_it_back_into_range():
    sample = draws(*with_states(Call("Gamma", 0.001, 1e-300)))
    # P(X < x) is (rate x)^shape / shape! when rate x is tiny.
    assert stats.binomtest(int((sample < 1e-200).sum()), len(sample), 10**-0.5 / 0.999424).pvalue > 1e-4


@pytest.mark.parametrize("call", [Call("Gamma", -0.5, 1), Call("Beta", np.nan, 1, within=(0.2, 0.3))], ids=repr)
def test_invalid_parameters_draw_nan_and_do_not_hang(call):
    assert np.isnan(draws(*with_states(call), count=3)).all()
