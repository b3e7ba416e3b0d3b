# Ratings, with crossed effects of who rates and of what is rated.
intercept ~ Normal(0, 5)
slope ~ Normal(0, 2)
sigma_rater ~ HalfNormal(1)
sigma_item ~ HalfNormal(1)
sigma ~ HalfNormal(1)

u[1:J] ~ Normal(0, sigma_rater)
v[1:K] ~ Normal(0, sigma_item)
y ~ Normal(intercept + slope * x + u[rater] + v[item], sigma)
