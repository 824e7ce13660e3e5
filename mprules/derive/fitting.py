"""Recovering a formula from a function's values.

Along each interface in turn, a few statistics are found that span the function. Their products are then fitted by
least squares, and the result must hold on fresh values over many orders of magnitude.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, permutations

import numpy as np

from mprules.derive import polynomials as p
from mprules.derive.constants import Constants
from mprules.derive.polynomials import Monomial, Polynomial, power
from mprules.distributions import Domain, Value, domains
from mprules.numerics.tables import Quantity

Values = Mapping[str, Value]
Function = Callable[[Values], Value]

_LINES, _POINTS_PER_LINE, _POOL, _SPARE_ROWS = 4, 40, 200, 24
_EXACT, _HOLDS = 1e-11, 1e-7
"""The relative misfit that counts as none: where a formula is fitted, and where it is tested on far-flung values."""
_STANDARD_ERRORS = 30
_MOST_TERMS, _MOST_PAIRED, _MOST_CONFIGURATIONS = 600, 12, 16
_ORDINARY_DECADES, _WIDE_DECADES = 1.5, 4


class NoClosedForm(Exception):
    """Why some rule cannot be derived, as a clause."""


class Fitter:
    def __init__(self, constants: Constants) -> None:
        self.constants, self.rng = constants, np.random.default_rng(0)
        self.units: dict[str, float] = {}
        """Multiplies the draws of an interface whose support lies far from 1."""

    def draw(self, variables: Sequence[Quantity], n: int, wide: bool = False) -> dict[str, Value]:
        return {v.name: self._draw(v.domain, (n, *v.shape), wide) * self.units.get(v.name, 1) for v in variables}

    def _draw(self, domain: Domain, shape: tuple[int, ...], wide: bool) -> Value:
        decades, (low, high) = _WIDE_DECADES if wide else _ORDINARY_DECADES, domain.bounds
        size = 10 ** self.rng.uniform(-decades, decades, shape)
        if domain.is_choice:
            classes = self.rng.integers(shape[-1] if domain.rank else 2, size=shape[0])
            return np.eye(shape[-1])[classes] if domain.rank else classes * 1.0
        if domain.square:
            root = self.rng.normal(size=shape)
            return root @ root.mT + np.eye(shape[-1])
        if wide and self.constants.hints:  # A definition may change its formula at one of its own numbers.
            near = self.rng.choice(self.constants.hints, shape) * self.rng.uniform(0.5, 2, shape)
            size = np.where((self.rng.random(shape) < 0.3) & (high == np.inf), near, size)
        if domain.discrete:
            return np.minimum(max(low, 0) + np.floor(self.rng.random(shape) * 2 * size.clip(4, 1e6)), high)
        if np.isfinite(high - low):
            return low + (high - low) * size / (1 + size)
        if np.isfinite(low) or np.isfinite(high):
            return low + size if np.isfinite(low) else high - size
        return size * self.rng.choice((-1, 1), shape) if wide else 2 * self.rng.normal(size=shape)

    def fit(self, function: Function, variables: Sequence[Quantity], what: str) -> Polynomial:
        """The function as a formula of the scalar variables, wherever it is finite."""
        scalars = [each for each in variables if not each.shape]
        pool, values = _finite(function, self.draw(variables, _POOL))
        if len(values) < _LINES:
            raise NoClosedForm(f"{what} is finite for almost no values of the declared domains")
        factors = (
            [] if np.ptp(values) == 0 else [m for v in scalars for m in self._along(function, v, scalars, pool, what)]
        )
        terms: list[Monomial] = [()]
        for factor in dict.fromkeys(factors):
            terms += [p.merged(term + factor) for term in terms if p.names_in(term).isdisjoint(p.names_in(factor))]
            if len(terms) > _MOST_TERMS:
                raise NoClosedForm(f"{what} may have over {_MOST_TERMS} terms, which is the limit")
        if len(values) < (rows := 2 * len(terms) + _SPARE_ROWS):
            pool, values = _finite(function, self.draw(variables, rows * _POOL // len(values)))
        found = self._solve(terms, pool, values)
        for points, truth in ((pool, values), _finite(function, self.draw(variables, _POOL, wide=True))):
            size = abs(truth) + sum(abs(c * p.column(term, points)) for term, c in found.items())
            if (abs(p.evaluate(found, points) - truth) > _HOLDS * size + _EXACT * np.median(abs(values))).any():
                raise NoClosedForm(f"{what} is not one sum of products of known statistics for all values")
        return found

    def _solve(self, terms: list[Monomial], points: Values, values: Value) -> Polynomial:
        """Least squares, repeated without the terms that are zero to within rounding."""
        while terms and values.any():
            design, target = _weighted(terms, points, values)
            norms = np.linalg.norm(design, axis=0).clip(np.finfo(float).tiny)
            inverse = np.linalg.pinv(design / norms) / norms[:, None]
            found = inverse @ target
            found += inverse @ (target - design @ found)
            noise = np.clip(np.std(target - design @ found), np.finfo(float).eps, _EXACT)
            errors = _STANDARD_ERRORS * noise * np.linalg.norm(inverse, axis=1)
            if (is_real := abs(found) > errors).all():
                return {t: self.constants.recognise(c, e)[0] for t, c, e in zip(terms, found, errors, strict=True)}
            terms = [term for term, keep in zip(terms, is_real, strict=True) if keep]
        return {}

    def _along(
        self, function: Function, variable: Quantity, scalars: Sequence[Quantity], pool: Values, what: str
    ) -> list[Monomial]:
        """The fewest statistics that span the function on several lines along one interface."""
        usual, rare = _usual(variable), list(dict.fromkeys(self._rare(variable, scalars)))
        lines = []
        # A choice can switch a term off, so each configuration of the choices gets a line.
        choices = [pool[each.name] for each in scalars if each.is_choice and each != variable]
        configurations = np.unique(choices, axis=1, return_index=True)[1][:_MOST_CONFIGURATIONS] if choices else ()
        for row in {*range(_LINES), *configurations}:
            fixed = {name: np.repeat(values[row : row + 1], _POINTS_PER_LINE, 0) for name, values in pool.items()}
            points, values = _finite(function, fixed | self.draw([variable], _POINTS_PER_LINE))
            if values.any():
                lines.append(_weighted([(), *usual, *rare], points, values))
        is_finite = np.all([np.isfinite(design).all(0) for design, _ in lines] or [[False]], 0)

        def misfit(chosen: Sequence[int]) -> float:
            bases = [(_basis(design[:, [0, *chosen]]), target) for design, target in lines]
            return max((float(abs(target - q @ (q.T @ target)).max()) for q, target in bases), default=0.0)

        start = [i for i in np.flatnonzero(is_finite).tolist() if 0 < i <= len(usual)]
        extras = [i for i in np.flatnonzero(is_finite).tolist() if i > len(usual)]
        chosen = start
        if misfit(chosen) > _EXACT and extras:
            extras.sort(key=lambda i: max(misfit([*start, i]), _EXACT))
            options = [extras[:1], *combinations(extras[:_MOST_PAIRED], 2)]
            chosen = next(([*start, *each] for each in options if misfit([*start, *each]) <= _EXACT), start)
        if misfit(chosen) > _EXACT:
            raise NoClosedForm(f"{what} is no sum of known statistics of {variable.name}")
        for index in reversed(chosen):
            if misfit(fewer := [i for i in chosen if i != index]) <= _EXACT:
                chosen = fewer
        return [[(), *usual, *rare][i] for i in chosen]

    def _rare(self, variable: Quantity, scalars: Sequence[Quantity]) -> Iterator[Monomial]:
        name, is_signed = variable.name, variable.domain.bounds[0] < 0
        for other in scalars:
            for pair in permutations((name, other.name)) if other != variable else ():
                yield from (power(template, *pair) for template in ("log_gamma({} - {} + 1)", "({} ** {})"))
                for template in ("log_gamma({} + {})", "abs({} - {})", "log({} + {})"):
                    yield power(template, *sorted(pair, key=[v.name for v in scalars].index))
        yield from (power(template, name) for template in (p.EXP, "np.cos({})", "np.sin({})", "abs({})", "log(1 + {})"))
        yield from (power(p.EXP, name, exponent=-1), power(p.LOG, name, exponent=2), power(p.LOG_GAMMA, name))
        for exponent in (-2, -1, 2, 3, 4, *(() if is_signed else (0.5, -0.5, *self.constants.hints))):
            yield from (power(p.PLAIN, name, exponent=sign * exponent) for sign in (1, -1))
        for hint in self.constants.hints:
            c, more = self.constants.text(hint), self.constants.text(hint + 1)
            shifted = (f"log_gamma({{}} + {c})", f"log_gamma({more} - {{}})", f"abs({{}} - {c})", f"abs({{}} + {c})")
            yield from (power(template, name) for template in shifted)
        for hint in self.constants.hints:  # A decay over a known time, and its square.
            for rate in (-hint, -2 * hint, -1 / hint, -2 / hint, hint):
                yield power(f"exp({self.constants.text(rate)} * {{}})", name)


def _usual(variable: Quantity) -> list[Monomial]:
    """The statistics of the standard families on a domain, the most common first."""
    name, domain = variable.name, variable.domain
    x, square, inverse = (power(p.PLAIN, name, exponent=each) for each in (1, 2, -1))
    if domain.discrete:
        return [x] if domain.is_choice else [x, power(p.LOG_FACTORIAL, name)]
    if domain.bounds == domains.unit_interval.bounds:
        return [x, power(p.LOG, name), power(p.LOG_COMPLEMENT, name), square]
    return [x, square] if domain.bounds[0] < 0 else [x, power(p.LOG, name), inverse, square]


def _finite(function: Function, points: Values) -> tuple[Values, Value]:
    values = function(points)
    keep = np.isfinite(values)
    return {name: each[keep] for name, each in points.items()}, values[keep]


def _weighted(terms: Sequence[Monomial], points: Values, values: Value) -> tuple[Value, Value]:
    """A design matrix and its target, with rows scaled so that rounding errors are alike."""
    weights = 1 / (abs(values) + np.median(abs(values[values != 0])))
    return np.stack([p.column(term, points) * weights for term in terms], 1), values * weights


def _basis(design: Value) -> Value:
    vectors, sizes, _ = np.linalg.svd(design / abs(design).max(0).clip(np.finfo(float).tiny), full_matrices=False)
    return vectors[:, sizes > 100 * np.finfo(float).eps * sizes[0]]
