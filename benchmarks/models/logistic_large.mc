# A logistic regression on many rows.
alpha ~ Normal(0, 2.5)
beta[1:K] ~ Normal(0, 2.5)
y ~ Bernoulli(logit=alpha + X @ beta)
