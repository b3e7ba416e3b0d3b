"""The posteriors of ../models in NumPyro, parameterised as in pymc_models.py."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.special import gammaln
from numpyro import deterministic, factor
from numpyro import distributions as d

# From random starts, chains on these can stay in a minor mode.
STARTS = {"hmm": {"level": [-3.0, 0.0, 3.0]}, "mixture": {"mu": [-1.0, 1.0]}}


def _draw(name, distribution, *shape):
    return numpyro.sample(name, distribution.expand(shape) if shape else distribution)


def _observe(distribution, values):
    numpyro.sample("observed", distribution, obs=values)


def _ordered_normal(name, mean, sd, size):
    values = _draw(name, d.ImproperUniform(d.constraints.ordered_vector, (), (size,)))
    factor(f"{name}_prior", d.Normal(mean, sd).log_prob(values).sum())
    return values


def _autoregression(first, inputs, weight):
    """x[0] = first, and x[t] = inputs[t - 1] + weight x[t - 1]."""
    last, earlier = jax.lax.scan(lambda last, new: (new + weight * last, last), first, inputs)
    return jnp.append(earlier, last)


def _logistic(design, outcome):
    beta = _draw("beta", d.Normal(0, 2.5), design.shape[1])
    _observe(d.Bernoulli(logits=_draw("alpha", d.Normal(0, 2.5)) + jnp.dot(design, beta)), outcome)


def coin(data):
    _observe(d.Binomial(data.n, _draw("theta", d.Beta(10, 10))), data.h)


def pumps(data):
    rates = d.Gamma(_draw("alpha", d.Exponential(1)), _draw("beta", d.Gamma(0.1, 1)))
    _observe(d.Poisson(_draw("theta", rates, data.N) * data.t), data.x)


def rats(data):
    def sd(name):
        return jax.lax.rsqrt(_draw(f"tau_{name}", d.Gamma(0.001, 0.001)))

    def effects(name):
        return _draw(name, d.Normal(_draw(f"mu_{name}", d.Normal(0, 1000)), sd(name)), data.N)[:, None]

    _observe(d.Normal(effects("alpha") + effects("beta") * (data.x - data.xbar), sd("y")), data.y)


def eight_schools(data):
    theta = _draw("mu", d.Normal(0, 5)) + _draw("tau", d.HalfCauchy(5)) * _draw("standard", d.Normal(), data.J)
    _observe(d.Normal(deterministic("theta", theta), data.sigma), data.y)


def radon(data):
    a = _draw("a", d.Normal(_draw("mu_a", d.Normal(0, 10)), _draw("sigma_a", d.HalfNormal(1))), data.J)
    mean = a[data.county - 1] + _draw("b", d.Normal(0, 10)) * data.floor_measure
    _observe(d.Normal(mean, _draw("sigma_y", d.HalfNormal(1))), data.log_radon)


def diamonds(data):
    mean = _draw("intercept", d.StudentT(3, 8, 10)) + jnp.dot(data.X, _draw("b", d.Normal(), data.K))
    _observe(d.Normal(mean, _draw("sigma", d.FoldedDistribution(d.StudentT(3, 0, 10)))), data.y)


def wells(data):
    _logistic(np.column_stack([data.dist, data.arsenic, data.educ]) / [100, 1, 4], data.switched)


def mixture(data):
    theta, mu, sigma = _draw("theta", d.Beta(5, 5)), _ordered_normal("mu", 0, 2, 2), _draw("sigma", d.HalfNormal(2), 2)
    parts = [jnp.log(share) + d.Normal(mu[k], sigma[k]).log_prob(data.y) for k, share in enumerate([theta, 1 - theta])]
    factor("y", jnp.logaddexp(*parts).sum())


def garch(data):
    mu = _draw("mu", d.ImproperUniform(d.constraints.real, (), ()))
    alpha0 = _draw("alpha0", d.ImproperUniform(d.constraints.positive, (), ()))
    alpha1 = _draw("alpha1", d.Beta(1, 2))  # the margin of a uniform density on the triangle
    beta1 = deterministic("beta1", _draw("fraction", d.Uniform()) * (1 - alpha1))
    variance = _autoregression(data.sigma1**2, alpha0 + alpha1 * (data.y[:-1] - mu) ** 2, beta1)
    _observe(d.Normal(mu, jnp.sqrt(variance)), data.y)


def logistic_large(data):
    _logistic(data.X, data.y)


def hmm(data):
    moves = _draw("P", d.Dirichlet(np.ones(3)), 3)
    emission = d.Normal(
        _ordered_normal("level", np.array([-3.0, 0.0, 3.0]), 1, 3), _draw("spread", d.LogNormal(0, 0.5), 3)
    )
    log_densities = emission.log_prob(data.y[:, None])
    peaks = jax.lax.stop_gradient(log_densities.max(axis=1, keepdims=True))

    def forward(predicted, densities):
        joint = predicted * densities
        return (joint[:, None] * moves).sum(axis=0) / joint.sum(), joint.sum()

    _, totals = jax.lax.scan(forward, jnp.full(3, 1 / 3), jnp.exp(log_densities - peaks))
    factor("y", jnp.log(totals).sum() + peaks.sum())


def gaussian_process(data):
    decay = jnp.exp(-0.5 * np.subtract.outer(data.x, data.x) ** 2 / _draw("lengthscale", d.InverseGamma(5, 5)) ** 2)
    amplitude, noise = _draw("amplitude", d.HalfNormal(2)), _draw("noise", d.HalfNormal(1))
    _observe(d.MultivariateNormal(np.zeros(data.N), amplitude**2 * decay + noise**2 * np.eye(data.N)), data.y)


def volatility(data):
    phi = _draw("phi", d.Uniform(-1, 1))
    shocks = _draw("sigma", d.HalfNormal(1)) * _draw("standard", d.Normal(), data.T)
    h = _draw("mu", d.Normal(0, 5)) + _autoregression(shocks[0] / jnp.sqrt(1 - phi**2), shocks[1:], phi)
    _observe(d.Normal(0, jnp.exp(deterministic("h", h) / 2)), data.y)


def item_response(data):
    centre, spread = _draw("mu_difficulty", d.Normal(0, 2)), _draw("sigma_difficulty", d.HalfNormal(2))
    ability, difficulty = _draw("ability", d.Normal(), data.J), _draw("difficulty", d.Normal(centre, spread), data.K)
    logs = _draw("sigma_discrimination", d.HalfNormal(0.5)) * _draw("standard", d.Normal(), data.K)
    discrimination, item = deterministic("discrimination", jnp.exp(logs)), data.item - 1
    _observe(d.Bernoulli(logits=discrimination[item] * (ability[data.person - 1] - difficulty[item])), data.correct)


def crossed(data):
    intercept = _draw("intercept", d.Normal(0, 5))
    items = _draw("item_means", d.Normal(intercept, _draw("sigma_item", d.HalfNormal(1))), data.K)
    deterministic("v", items - intercept)
    raters = _draw("u", d.Normal(0, _draw("sigma_rater", d.HalfNormal(1))), data.J)
    mean = _draw("slope", d.Normal(0, 2)) * data.x + raters[data.rater - 1] + items[data.item - 1]
    _observe(d.Normal(mean, _draw("sigma", d.HalfNormal(1))), data.y)


def horseshoe(data):
    scales = _draw("tau", d.HalfCauchy(0.01)) * _draw("lambda", d.HalfCauchy(1), data.K)
    b = deterministic("b", scales * _draw("standard", d.Normal(), data.K))
    mean = _draw("intercept", d.Normal(0, 5)) + jnp.dot(data.X, b)
    _observe(d.Normal(mean, _draw("sigma", d.LogNormal(0, 0.5))), data.y)


def varying_slopes(data):
    mu, tau = _draw("mu", d.Normal(0, 5), 2), _draw("tau", d.HalfNormal(1), 2)
    rho = 2 * _draw("share", d.Beta(2, 2)) - 1  # LKJ(2) in two dimensions
    intercepts = _draw("intercepts", d.Normal(mu[0], tau[0]), data.J)
    expected = mu[1] + rho * tau[1] / tau[0] * (intercepts - mu[0])
    slopes = _draw("slopes", d.Normal(expected, tau[1] * jnp.sqrt(1 - rho**2)))
    deterministic("R", rho + (1 - rho) * np.eye(2))
    deterministic("b", jnp.column_stack([intercepts, slopes]))
    mean = intercepts[data.group - 1] + slopes[data.group - 1] * data.x
    _observe(d.Normal(mean, _draw("sigma", d.HalfNormal(1))), data.y)


def ordinal(data):
    # Only the two cuts beside each answer are needed. The outer ones stand for infinities.
    edges = jnp.pad(_ordered_normal("cuts", 0, 3, 4), 1, constant_values=(-1e3, 1e3))
    eta = jnp.dot(data.X, _draw("b", d.Normal(0, 2), data.K))
    factor("y", jnp.log(jax.nn.sigmoid(edges[data.y] - eta) - jax.nn.sigmoid(edges[data.y - 1] - eta)).sum())


def negative_binomial(data):
    a = _draw("a", d.Normal(_draw("mu_a", d.Normal(0, 3)), _draw("sigma_a", d.HalfNormal(1))), data.J)
    log_mean = np.log(data.exposure) + a[data.group - 1] + jnp.dot(data.X, _draw("b", d.Normal(), data.K))
    # Written out, because NegativeBinomial2 is several times slower.
    size = _draw("dispersion", d.Gamma(2, 0.2))
    powers = data.y * log_mean + size * jnp.log(size) - (data.y + size) * jnp.log(size + jnp.exp(log_mean))
    factor("y", (gammaln(data.y + size) - gammaln(size) + powers).sum())


def survival(data):
    shape = _draw("shape", d.Gamma(2, 1))
    log_scale = _draw("intercept", d.Normal(0, 5)) + jnp.dot(data.X, _draw("b", d.Normal(), data.K))
    log_hazard = shape * (np.log(data.time) - log_scale)  # cumulative
    factor("time", ((jnp.log(shape) + log_hazard) * (1 - data.censored) - jnp.exp(log_hazard)).sum())
