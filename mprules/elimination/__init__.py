"""Exact inference by variable elimination, on plain arrays: junction trees, and the algebra that runs on them."""
