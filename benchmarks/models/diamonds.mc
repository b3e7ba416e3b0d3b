# A linear regression on strongly correlated columns.
intercept ~ StudentT(3, 8, 10)
sigma ~ HalfStudentT(3, 10)

b[1:K] ~ Normal(0, 1)
y ~ Normal(intercept + X @ b, sigma)
