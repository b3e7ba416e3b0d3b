x = np.exp(1)
