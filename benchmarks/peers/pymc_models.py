"""The posteriors of ../models in PyMC: vectorised, with labels summed out, and centred only where data are strong."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt


def _ordered_normal(name, mean, sd, start):
    return pm.Normal(name, mean, sd, shape=len(start), transform=pm.distributions.transforms.ordered, initval=start)


def _autoregression(first, inputs, weight):
    """x[0] = first, and x[t] = inputs[t - 1] + weight x[t - 1]."""
    rest = pytensor.scan(lambda new, last, w: new + w * last, [inputs], [first], [weight], return_updates=False)
    return pt.concatenate([first[None], rest])


def _logistic(design, outcome):
    logit = pm.Normal("alpha", 0, 2.5) + design @ pm.Normal("beta", 0, 2.5, shape=design.shape[1])
    pm.Bernoulli("outcome", logit_p=logit, observed=outcome)


def unrelated(data):
    """Fills PyTensor's cache with what any earlier model would have left there."""
    design = np.cos(np.arange(18.0)).reshape(6, 3)
    mean = design @ pm.Normal("weights", 0.2, 1.3, shape=3)
    pm.Normal("y", mean, pm.LogNormal("spread", 0.1, 0.6), observed=np.sin(np.arange(6.0)))


def coin(data):
    pm.Binomial("h", data.n, pm.Beta("theta", 10, 10), observed=data.h)


def pumps(data):
    theta = pm.Gamma("theta", pm.Exponential("alpha", 1), pm.Gamma("beta", 0.1, 1), shape=data.N)
    pm.Poisson("x", data.t * theta, observed=data.x)


def rats(data):
    def effects(name, start):
        mean, precision = pm.Normal(f"mu_{name}", 0, 1000, initval=start), pm.Gamma(f"tau_{name}", 0.001, 0.001)
        return pm.Normal(name, mean, tau=precision, shape=data.N)[:, None]

    slope, level = np.polyfit(data.x - data.xbar, data.y.mean(axis=0), 1)  # the default start of 0 is far out
    lines = effects("alpha", level) + effects("beta", slope) * (data.x - data.xbar)
    pm.Normal("y", lines, tau=pm.Gamma("tau_y", 0.001, 0.001, initval=1 / data.y.var()), observed=data.y)


def eight_schools(data):
    theta = pm.Normal("mu", 0, 5) + pm.HalfCauchy("tau", 5) * pm.Normal("standard", shape=data.J)
    pm.Normal("y", pm.Deterministic("theta", theta), data.sigma, observed=data.y)


def radon(data):
    a = pm.Normal("a", pm.Normal("mu_a", 0, 10), pm.HalfNormal("sigma_a", 1), shape=data.J)
    mean = a[data.county - 1] + pm.Normal("b", 0, 10) * data.floor_measure
    pm.Normal("log_radon", mean, pm.HalfNormal("sigma_y", 1), observed=data.log_radon)


def diamonds(data):
    mean = pm.StudentT("intercept", nu=3, mu=8, sigma=10) + data.X @ pm.Normal("b", shape=data.K)
    pm.Normal("y", mean, pm.HalfStudentT("sigma", nu=3, sigma=10), observed=data.y)


def wells(data):
    _logistic(np.column_stack([data.dist, data.arsenic, data.educ]) / [100, 1, 4], data.switched)


def mixture(data):
    theta, mu = pm.Beta("theta", 5, 5), _ordered_normal("mu", 0, 2, [-1.0, 1.0])
    pm.NormalMixture("y", pt.stack([theta, 1 - theta]), mu, pm.HalfNormal("sigma", 2, shape=2), observed=data.y)


def garch(data):
    mu, alpha1 = pm.Flat("mu"), pm.Beta("alpha1", 1, 2)  # the margin of a uniform density on the triangle
    inputs = pm.HalfFlat("alpha0") + alpha1 * (data.y[:-1] - mu) ** 2
    variance = _autoregression(pt.constant(data.sigma1**2, dtype="float64"), inputs, pm.Uniform("beta1", 0, 1 - alpha1))
    pm.Normal("y", mu, pt.sqrt(variance), observed=data.y)


def logistic_large(data):
    _logistic(data.X, data.y)


def hmm(data):
    moves = pm.Dirichlet("P", np.ones((3, 3)))
    level = _ordered_normal("level", [-3, 0, 3], 1, [-3.0, 0.0, 3.0])
    emission = pm.Normal.dist(level, pm.LogNormal("spread", 0, 0.5, shape=3))
    log_densities = pm.logp(emission, data.y[:, None])
    peaks = log_densities.max(axis=1, keepdims=True)

    def forward(densities, predicted, moves):
        joint = predicted * densities
        return (joint[:, None] * moves).sum(axis=0) / joint.sum(), joint.sum()

    start = pt.constant(np.full(3, 1 / 3))
    _, totals = pytensor.scan(forward, [pt.exp(log_densities - peaks)], [start, None], [moves], return_updates=False)
    pm.Potential("y", pt.log(totals).sum() + peaks.sum())


def gaussian_process(data):
    decay = pt.exp(-0.5 * np.subtract.outer(data.x, data.x) ** 2 / pm.InverseGamma("lengthscale", 5, 5) ** 2)
    covariance = pm.HalfNormal("amplitude", 2) ** 2 * decay + pm.HalfNormal("noise", 1) ** 2 * np.eye(data.N)
    pm.MvNormal("y", np.zeros(data.N), covariance, observed=data.y)


def volatility(data):
    phi, shocks = pm.Uniform("phi", -1, 1), pm.HalfNormal("sigma", 1) * pm.Normal("standard", shape=data.T)
    h = pm.Normal("mu", 0, 5) + _autoregression(shocks[0] / pt.sqrt(1 - phi**2), shocks[1:], phi)
    pm.Normal("y", 0, pt.exp(pm.Deterministic("h", h) / 2), observed=data.y)


def item_response(data):
    centre, spread = pm.Normal("mu_difficulty", 0, 2), pm.HalfNormal("sigma_difficulty", 2)
    ability, difficulty = pm.Normal("ability", shape=data.J), pm.Normal("difficulty", centre, spread, shape=data.K)
    logs = pm.HalfNormal("sigma_discrimination", 0.5) * pm.Normal("standard", shape=data.K)
    discrimination, item = pm.Deterministic("discrimination", pt.exp(logs)), data.item - 1
    logit = discrimination[item] * (ability[data.person - 1] - difficulty[item])
    pm.Bernoulli("correct", logit_p=logit, observed=data.correct)


def crossed(data):
    intercept = pm.Normal("intercept", 0, 5)
    items = pm.Normal("item_means", intercept, pm.HalfNormal("sigma_item", 1), shape=data.K)
    pm.Deterministic("v", items - intercept)
    raters = pm.Normal("u", 0, pm.HalfNormal("sigma_rater", 1), shape=data.J)
    mean = pm.Normal("slope", 0, 2) * data.x + raters[data.rater - 1] + items[data.item - 1]
    pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=data.y)


def horseshoe(data):
    scales = pm.HalfCauchy("tau", 0.01) * pm.HalfCauchy("lambda", 1, shape=data.K)
    b = pm.Deterministic("b", scales * pm.Normal("standard", shape=data.K))
    pm.Normal("y", pm.Normal("intercept", 0, 5) + data.X @ b, pm.LogNormal("sigma", 0, 0.5), observed=data.y)


def varying_slopes(data):
    mu, tau = pm.Normal("mu", 0, 5, shape=2), pm.HalfNormal("tau", 1, shape=2)
    rho = 2 * pm.Beta("share", 2, 2) - 1  # LKJ(2) in two dimensions
    intercepts = pm.Normal("intercepts", mu[0], tau[0], shape=data.J)
    slopes = pm.Normal("slopes", mu[1] + rho * tau[1] / tau[0] * (intercepts - mu[0]), tau[1] * pt.sqrt(1 - rho**2))
    pm.Deterministic("R", rho + (1 - rho) * np.eye(2))
    pm.Deterministic("b", pt.stack([intercepts, slopes], axis=1))
    mean = intercepts[data.group - 1] + slopes[data.group - 1] * data.x
    pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=data.y)


def ordinal(data):
    # Only the two cuts beside each answer are needed. The outer ones stand for infinities.
    edges = pt.concatenate([[-1e3], _ordered_normal("cuts", 0, 3, [-1.5, -0.5, 0.5, 1.5]), [1e3]])
    eta = data.X @ pm.Normal("b", 0, 2, shape=data.K)
    pm.Potential("y", pt.log(pt.sigmoid(edges[data.y] - eta) - pt.sigmoid(edges[data.y - 1] - eta)).sum())


def negative_binomial(data):
    a = pm.Normal("a", pm.Normal("mu_a", 0, 3), pm.HalfNormal("sigma_a", 1), shape=data.J)
    mean = data.exposure * pt.exp(a[data.group - 1] + data.X @ pm.Normal("b", shape=data.K))
    pm.NegativeBinomial("y", mu=mean, alpha=pm.Gamma("dispersion", 2, 0.2), observed=data.y)


def survival(data):
    shape, log_scale = pm.Gamma("shape", 2, 1), pm.Normal("intercept", 0, 5) + data.X @ pm.Normal("b", shape=data.K)
    log_hazard = shape * (np.log(data.time) - log_scale)  # cumulative
    pm.Potential("time", ((1 - data.censored) * (pt.log(shape) + log_hazard) - pt.exp(log_hazard)).sum())
