# A meta-analysis of a few noisy estimates, as in Rubin's eight schools.
mu ~ Normal(0, 5)
tau ~ HalfCauchy(5)

theta[1:J] ~ Normal(mu, tau)
y ~ Normal(theta, sigma)
