# Stochastic volatility: the log variance of the returns is a stationary autoregression.
mu ~ Normal(0, 5)
phi ~ Uniform(-1, 1)
sigma ~ HalfNormal(1)

h[1] ~ Normal(mu, sigma / sqrt(1 - phi^2))
for t in 2:T { h[t] ~ Normal(mu + phi * (h[t - 1] - mu), sigma) }
y ~ Normal(0, exp(h / 2))
