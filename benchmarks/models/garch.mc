# GARCH(1, 1), with a flat prior over the stationary region.
mu ~ Flat()
alpha0 ~ Flat() in [0, inf]
alpha1 ~ Flat() in [0, 1]
beta1 ~ Flat() in [0, 1 - alpha1]

variance[1] = sigma1^2
for t in 2:T { variance[t] = alpha0 + alpha1 * (y[t - 1] - mu)^2 + beta1 * variance[t - 1] }
y ~ Normal(mu, var=variance)
