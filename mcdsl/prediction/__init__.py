"""What follows from a posterior once it is drawn: replicated data, likelihoods, predictions, and fake data."""
