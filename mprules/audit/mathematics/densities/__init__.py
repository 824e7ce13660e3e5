"""Integrating a density that is known only by its logarithm."""
