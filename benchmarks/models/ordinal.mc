# Answers on a five-point scale, by a cumulative logit regression.
b[1:K] ~ Normal(0, 2)
cuts[1:4] ~ Ordered(Normal(0, 3))
y ~ OrderedLogistic(X @ b, cuts)
