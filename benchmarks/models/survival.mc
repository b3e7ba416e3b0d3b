# Weibull lifetimes that covariates stretch or shrink, some still running when the study ends.
intercept ~ Normal(0, 5)
b[1:K] ~ Normal(0, 1)
shape ~ Gamma(2, 1)
time ~ Censored(Weibull(shape, exp(intercept + X @ b)), right=censored)
