"""`exp`, `expit` or `ndtr` of a number. Its quantiles are its input's, where a matched family's would be far off."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from mprules.distributions import Composite, Distribution, PointMass, Value
from mprules.distributions.elementwise import LOG_2PI, Seed
from mprules.distributions.entry_laws import Law
from mprules.engine.batch.plate_values import FLAT
from mprules.engine.model.formulas import Input
from mprules.engine.model.functions import is_function
from mprules.engine.predict.outcomes import PartlyKnown
from mprules.engine.topology.vertices_and_nodes import Node


class _Link(NamedTuple):
    function: Callable[[Value], Value]
    inverse: Callable[[Value], Value]
    log_slope: Callable[[Value], Value]
    high: float


_LINKS = {
    "exp": _Link(np.exp, np.log, lambda x: x, np.inf),
    "expit": _Link(special.expit, special.logit, lambda x: special.log_expit(x) + special.log_expit(-x), 1.0),
    "ndtr": _Link(special.ndtr, special.ndtri, lambda x: -(x * x + LOG_2PI) / 2, 1.0),
}


def link_of(node: Node) -> str | None:
    """The name of the function, if the node applies one of these to its one input, a number."""
    if not is_function(spec := node.factor.spec) or node.vertices[1].variable.shape != ():
        return None
    formula = spec.node.formula
    names = (name for name, link in _LINKS.items() if formula.function is link.function)
    return next(names, None) if formula.arguments == (Input(0),) else None


def through_link(name: str, values: list[Any], _size: int | None) -> Any:
    """From the output's matched moments and the input's posterior."""
    is_whole = all(each is not FLAT and not isinstance(each, PointMass | PartlyKnown) for each in values)
    return Pushforward(name, *values) if is_whole else values[0]


class Pushforward(Composite):
    """An increasing function of a number. Its parts are a distribution with its moments, and that of the number."""

    __slots__ = ("link",)

    def __init__(self, link: str, moments: Distribution, argument: Distribution) -> None:
        self.link = link
        super().__init__(moments, argument)

    @property
    def structure(self) -> object:
        return super().structure, self.link

    @property
    def bounds(self) -> tuple[Value, Value]:
        return 0.0, _LINKS[self.link].high

    @property
    def mean(self) -> Value:
        return self._parts[0].mean

    @property
    def variance(self) -> Value:
        return self._parts[0].variance

    covariance = variance

    def logpdf(self, x: Value) -> Value:
        link, x = _LINKS[self.link], np.asarray(x, float)
        with np.errstate(all="ignore"):
            logs = self._parts[1].logpdf(argument := link.inverse(x)) - link.log_slope(argument)
        return np.where((x > 0) & (x < link.high), logs, -np.inf)[()]

    def entrywise(self) -> Law:
        return _LinkedLaw(_LINKS[self.link], self._parts[1]._law)

    def sample(self, rng: Seed, n: int | None = None) -> Value:
        return self.quantile(rng.random(self.sample_shape(n)))

    def __repr__(self) -> str:
        return f"{self.link}({self._parts[1]!r})"


class _LinkedLaw(NamedTuple):
    link: _Link
    argument: Law

    def cdf(self, x: Value) -> Value:
        return self.argument.cdf(self.link.inverse(np.clip(x, 0.0, self.link.high)))

    def sf(self, x: Value) -> Value:
        return self.argument.sf(self.link.inverse(np.clip(x, 0.0, self.link.high)))

    def ppf(self, p: Value) -> Value:
        return self.link.function(self.argument.ppf(p))
