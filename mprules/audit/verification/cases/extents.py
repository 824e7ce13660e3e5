"""The sizes, group lengths and shape parameters that rules are tried at."""

SIZES = SMALLEST, MIDDLE, LARGEST = 1, 2, 3
"""Every rule is tried at these, with its axes equal and unequal."""
LARGE_SIZE = 4
"""Tried where the integral is in closed form."""
OTHER_SIZES = range(LARGE_SIZE, 10)
"""For a definition that accepts none of `SIZES`, or none but the smallest."""
LARGE_GROUP = 4
"""Groups have from 2 members to one more than this."""
SHAPE_RANGES = (0.55, 0.95), (1.55, 1.95), (0.15, 0.45), (1.1, 1.45), (25.0, 120.0)
"""For a shape parameter, either side of the ordinary range. Moments begin to exist at 1 and 2, so formulas branch
there, and asymptotic series take over further up."""
