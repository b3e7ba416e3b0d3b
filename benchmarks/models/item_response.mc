# The two-parameter logistic model of who answers which item correctly.
mu_difficulty ~ Normal(0, 2)
sigma_difficulty ~ HalfNormal(2)
sigma_discrimination ~ HalfNormal(0.5)

ability[1:J] ~ Normal(0, 1)
difficulty[1:K] ~ Normal(mu_difficulty, sigma_difficulty)
discrimination[1:K] ~ LogNormal(0, sigma_discrimination)
correct ~ Bernoulli(logit=discrimination[item] * (ability[person] - difficulty[item]))
