# A regression with more coefficients than rows, nearly all of them zero, under a horseshoe prior.
intercept ~ Normal(0, 5)
sigma ~ LogNormal(0, 0.5)
tau ~ HalfCauchy(0.01)

lambda[1:K] ~ HalfCauchy(1)
b[1:K] ~ Normal(0, tau * lambda)
y ~ Normal(intercept + X @ b, sigma)
