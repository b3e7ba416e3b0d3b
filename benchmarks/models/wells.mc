# Whether a household changes its well, as in Gelman and Hill's logistic regression.
alpha ~ Normal(0, 2.5)
beta[1:3] ~ Normal(0, 2.5)

chance = inv_logit(alpha + beta[1] * dist / 100 + beta[2] * arsenic + beta[3] * educ / 4)
switched ~ Bernoulli(chance)
