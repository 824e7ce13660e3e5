"""Nonlinear nodes for mprules, through the unscented transform."""

from .nodes import nonlinear, polar_to_cartesian
from .transform import Unscented

__all__ = ["Unscented", "nonlinear", "polar_to_cartesian"]
