# Regression on a Gaussian process with a squared exponential kernel.
amplitude ~ HalfNormal(2)
lengthscale ~ InverseGamma(5, 5)
noise ~ HalfNormal(1)

kernel = amplitude^2 * exp(-0.5 * ((x[:, new] - x[new, :]) / lengthscale)^2)
y ~ MvNormal(0, kernel + noise^2 * identity(N))
