"""Sums of products of powers of statistics, such as `shape * log(rate) - rate * out`."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from mprules.distributions import Value

_FUNCTIONS = {"np": np, "log": np.log, "exp": np.exp, "log_gamma": gammaln}
_CANCELLED = 1e-11
"""A sum this small beside its terms is zero."""


class Statistic(NamedTuple):
    """A function of one or two interfaces, as code with a `{}` for each."""

    template: str
    names: tuple[str, ...]

    def at(self, values: Mapping[str, Value]) -> Value:
        code = self.template.format(*(f"x[{index}]" for index in range(len(self.names))))
        return eval(code, _FUNCTIONS | {"x": [values[name] for name in self.names]})


PLAIN, COMPLEMENT, LOG, LOG_COMPLEMENT = "{}", "(1 - {})", "log({})", "log(1 - {})"
EXP, LOG_GAMMA, LOG_FACTORIAL = "exp({})", "log_gamma({})", "log_gamma({} + 1)"

Monomial = tuple[tuple[Statistic, float], ...]
Polynomial = dict[Monomial, float]


def power(template: str, *names: str, exponent: float = 1) -> Monomial:
    return ((Statistic(template, names), exponent),)


def names_in(*monomials: Monomial) -> set[str]:
    return {name for monomial in monomials for statistic, _ in monomial for name in statistic.names}


def merged(factors: Iterable[tuple[Statistic, float]]) -> Monomial:
    exponents: dict[Statistic, float] = {}
    for statistic, exponent in factors:
        exponents[statistic] = exponents.get(statistic, 0) + exponent
    return tuple(sorted((statistic, exponent) for statistic, exponent in exponents.items() if exponent))


def add(*polynomials: Polynomial) -> Polynomial:
    terms: dict[Monomial, list[float]] = {}
    for polynomial in polynomials:
        for monomial, coefficient in polynomial.items():
            terms.setdefault(monomial, []).append(coefficient)
    return {
        monomial: sum(each) for monomial, each in terms.items() if abs(sum(each)) > _CANCELLED * max(map(abs, each))
    }


def multiply(*polynomials: Polynomial) -> Polynomial:
    def pair(first: Polynomial, second: Polynomial) -> Polynomial:
        return add(*({merged(m + n): a * b} for m, a in first.items() for n, b in second.items()))

    return reduce(pair, polynomials, {(): 1.0})


def scaled(polynomial: Polynomial, factor: float, plus: float = 0.0) -> Polynomial:
    return add(multiply(polynomial, {(): factor}), {(): plus})


def reciprocal(term: Polynomial) -> Polynomial:
    ((monomial, coefficient),) = term.items()
    return {tuple((statistic, -exponent) for statistic, exponent in monomial): 1 / coefficient}


def by_factor(polynomial: Polynomial, name: str) -> dict[Monomial, Polynomial]:
    """The coefficient of each function of one interface. That of `()` is what does not depend on it."""
    found: dict[Monomial, Polynomial] = {}
    for monomial, coefficient in polynomial.items():
        own = tuple(factor for factor in monomial if name in factor[0].names)
        found.setdefault(own, {})[tuple(factor for factor in monomial if factor not in own)] = coefficient
    return found


def with_complement(polynomial: Polynomial, name: str) -> Polynomial:
    """The same, in powers of x and 1 - x of one total degree, so that probabilities need no subtraction."""
    x = Statistic(PLAIN, (name,))
    degrees = {monomial: int(dict(monomial).get(x, 0)) for monomial in polynomial}
    one, most = {power(PLAIN, name): 1.0, power(COMPLEMENT, name): 1.0}, max(degrees.values(), default=0)
    return add(*(multiply({each: polynomial[each]}, *[one] * (most - degree)) for each, degree in degrees.items()))


def column(monomial: Monomial, values: Mapping[str, Value]) -> Value:
    return reduce(np.multiply, (statistic.at(values) ** float(exponent) for statistic, exponent in monomial), 1.0)


def evaluate(polynomial: Polynomial, values: Mapping[str, Value]) -> Value:
    return sum(coefficient * column(monomial, values) for monomial, coefficient in polynomial.items())
