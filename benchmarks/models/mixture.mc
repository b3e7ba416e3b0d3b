# Two normal components, and a label for each row.
theta ~ Beta(5, 5)
mu[1:2] ~ Ordered(Normal(0, 2))
sigma[1:2] ~ HalfNormal(2)

for i in 1:N {
  z[i] ~ Categorical([theta, 1 - theta])
  y[i] ~ Normal(mu[z[i]], sigma[z[i]])
}
