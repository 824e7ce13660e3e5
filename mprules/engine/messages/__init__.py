"""Which cells a factor graph needs for its messages, marginals, predictions and free energy."""
