# A hidden Markov model with three states, each with its own level and spread.
for k in 1:3 { P[k, 1:3] ~ Dirichlet([1, 1, 1]) }
level[1:3] ~ Ordered(Normal([-3, 0, 3], 1))    # under a vague prior, every tool's chains stick in minor modes
spread[1:3] ~ LogNormal(0, 0.5)

state[1:T] ~ MarkovChain(P, initial=[1, 1, 1] / 3)
y ~ Normal(level[state], spread[state])
