# Overdispersed counts with an exposure, covariates and an effect for each group.
mu_a ~ Normal(0, 3)
sigma_a ~ HalfNormal(1)
b[1:K] ~ Normal(0, 1)
dispersion ~ Gamma(2, 0.2)

a[1:J] ~ Normal(mu_a, sigma_a)
y ~ NegativeBinomial(mean=exposure * exp(a[group] + X @ b), dispersion=dispersion)
