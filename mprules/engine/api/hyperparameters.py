"""The numbers that `integrate=` names, and their posteriors from a lattice."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np
import scipy

from mprules.distributions import ImproperError, LogPdf, MixtureDistribution, PointMass, Value
from mprules.distributions.domains import Domain
from mprules.engine.api.joint_draws import Names
from mprules.engine.errors import ModelError
from mprules.engine.model.arguments import domain_of
from mprules.engine.model.model import Model
from mprules.engine.model.variables import Variable
from mprules.engine.run.options import MOST_INTEGRATED
from mprules.integration.charts import Box
from mprules.integration.lattice import Axis, Lattice
from mprules.numerics.adapters import bounds_of

_SPLINE_DEGREE = 5
_LOGARITHMIC = Axis(start=0.0, longest_step=1.0, reach=20.0)
"""Other posteriors change with each e-fold of a scale, even where its own is level."""
_PRIOR_REACH = 20.0
"""In the prior's standard deviations."""


@dataclass(frozen=True)
class Hyperparameter:
    """Its `chart` takes a real coordinate to its value: a scale's coordinate is its logarithm."""

    variable: Variable
    chart: Box
    axis: Axis

    def value_at(self, coordinate: float) -> float:
        return float(self.chart.entries(np.asarray(coordinate))[0])

    def values_at(self, coordinates: Value) -> PointMass:
        return PointMass.of_rank(0, self.chart.entries(coordinates)[0])

    def log_jacobian(self, coordinate: float) -> float:
        return float(self.chart.entries(np.asarray(coordinate))[1])

    def posterior(self, lattice: Lattice, number: int) -> LogPdf | MixtureDistribution:
        """A spline through the log weights on its axis, or one for each stretch where a valley parts them."""
        coordinates, weights = lattice.along(number)
        coordinates, weights = coordinates[weights > 0], weights[weights > 0]
        gaps = 1 + np.flatnonzero(np.round(np.diff(coordinates) / lattice.steps[number]) > 1)
        splines = [*map(self._spline, np.split(coordinates, gaps), np.split(np.log(weights), gaps))]
        return MixtureDistribution(np.add.reduceat(weights, np.r_[0, gaps]), splines) if gaps.size else splines[0]

    def _spline(self, coordinates: Value, logs: Value) -> LogPdf:
        bounds = self.chart.low, self.chart.high
        support = Domain("interval", 0, "between {} and {}".format(*bounds), bounds=bounds)
        return LogPdf.of(LogPdf(partial(interpolated, bounds, coordinates, logs), support=support))


def interpolated(bounds: tuple[float, float], coordinates: Value, logs: Value, x: Value) -> Value:
    """The tails go on along the last chords. Pickles name this function, so it keeps its module and its name."""
    chart = Box((), *bounds)
    u = chart.coordinates(x.reshape(-1)).reshape(x.shape)
    inside = u.clip(coordinates[0], coordinates[-1])
    spline = scipy.interpolate.make_interp_spline(coordinates, logs, min(_SPLINE_DEGREE, len(logs) - 1))
    slopes = np.diff(logs) / np.diff(coordinates)
    found = spline(inside) + np.where(u < inside, slopes[0], slopes[-1]) * (u - inside) - chart.entries(u)[1]
    return np.where(np.isfinite(u), found, -np.inf)


def hyperparameters(model: Model, names: Names) -> list[Hyperparameter]:
    """The argument `integrate`, checked."""
    listed = [*names] if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(name, str | Variable) for name in listed):
        raise ModelError(f"integrate= takes the names of variables, as in ['tau'], not {names!r:.80}.")
    variables = dict.fromkeys(model[name] for name in listed if name is not None)
    if len(variables) > MOST_INTEGRATED:
        raise ModelError(
            f"integrate= takes at most {MOST_INTEGRATED} variables, not {len(variables)}: each multiplies the "
            "number of runs by about 15. Use a factorisation instead."
        )
    return [*map(_checked, variables)]


def _checked(variable: Variable) -> Hyperparameter:
    def refuse(reason: str) -> NoReturn:
        raise ModelError(f"integrate= cannot take {variable.label!r}: {reason}.")

    factor, domain = variable.factor, domain_of(variable)
    if variable.value is not None or factor is None:
        refuse("it is observed or known")
    if factor.spec.is_deterministic:
        refuse("it is a function of other variables. Name those instead")
    if variable.plate or variable.shape or domain.discrete:
        refuse("it is not one continuous number outside any plate")
    prior: Any = None
    if factor.spec.function and not factor.spec.groups and all(each.is_constant for each in factor.variables[1:]):
        prior = factor.spec.function(*(each.value.value for each in factor.variables[1:]))
    low, high = bounds_of(prior)
    chart = Box((), max(low, domain.bounds[0]), min(high, domain.bounds[1]))
    if math.isfinite(chart.low) or math.isfinite(chart.high):
        return Hyperparameter(variable, chart, _LOGARITHMIC)
    spread = 1.0
    with suppress(AttributeError, ImproperError):
        spread = float(prior.std)
    return Hyperparameter(variable, chart, Axis(float(getattr(prior, "mode", 0.0)), math.inf, _PRIOR_REACH * spread))
