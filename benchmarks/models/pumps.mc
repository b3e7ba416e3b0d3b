# A failure rate for each pump, as in the Pumps example of BUGS.
alpha ~ Exponential(1)
beta ~ Gamma(0.1, 1)

theta[1:N] ~ Gamma(alpha, beta)
x ~ Poisson(theta * t)
