# An intercept and a slope for each group, correlated with each other.
mu[1:2] ~ Normal(0, 5)
tau[1:2] ~ HalfNormal(1)
R ~ LKJ(2, 2)
sigma ~ HalfNormal(1)

for j in 1:J { b[j, 1:2] ~ MvNormal(mu, diag(tau) @ R @ diag(tau)) }
y ~ Normal(b[group, 1] + b[group, 2] * x, sigma)
