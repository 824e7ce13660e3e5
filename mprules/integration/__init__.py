"""Numerical integration of plain functions, which knows no distribution.

`charts` maps a constrained set onto unconstrained coordinates, and `methods` integrates there: in closed form for a
Gaussian, by `adaptive` bisection, or on a grid. `integrals` holds what they share, and the limit on their cost.
"""
