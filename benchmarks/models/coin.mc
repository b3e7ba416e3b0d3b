# The bias of a coin that is thought to be about fair.
theta ~ Beta(10, 10)
h ~ Binomial(n, theta)
