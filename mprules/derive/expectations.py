"""Code for the expectation of a polynomial under independent marginals, and the families that have it."""

import keyword
from collections.abc import Callable, Collection, Iterable, Mapping

from mprules import distributions as d
from mprules.derive import polynomials as p
from mprules.derive.constants import Constants
from mprules.derive.polynomials import Monomial, Polynomial
from mprules.distributions import Domain, domains

MEAN_SQUARE = "mean_square"
"""The template of a statistic that stands for a squared residual. A rule computes its mean in a local of this name."""

_POSITIVE = (d.Gamma, d.InverseGamma, d.LogPdf)
_MOMENTS: dict[tuple[str, float], tuple[str, tuple[type, ...]]] = {
    (p.PLAIN, 1): ("{0}.mean", (d.Distribution,)),
    (p.PLAIN, 2): ("({0}.mean**2 + {0}.variance)", (d.Distribution,)),
    (p.PLAIN, -1): ("{0}.mean_inverse", _POSITIVE),
    (p.COMPLEMENT, 1): ("{0}.complement", (d.Bernoulli,)),
    (p.LOG, 1): ("{0}.mean_log", (*_POSITIVE, d.Beta, d.HalfNormal)),
    (p.LOG_COMPLEMENT, 1): ("{0}.mean_log_complement", (d.Beta, d.LogPdf)),
    (p.LOG_GAMMA, 1): ("{0}.mean_log_gamma", _POSITIVE),
    (p.LOG_FACTORIAL, 1): ("{0}.mean_log_factorial", (d.Poisson,)),
    (p.EXP, 1): ("exp({0}.mean + {0}.variance / 2)", (d.UnivariateNormal,)),
    (p.EXP, -1): ("exp({0}.variance / 2 - {0}.mean)", (d.UnivariateNormal,)),
}
_USUAL: dict[Domain, tuple[type, ...]] = {
    domains.real: (d.UnivariateNormal,),
    domains.positive: (d.Gamma, d.InverseGamma, d.Beta),
    domains.nonnegative: (d.Gamma, d.InverseGamma, d.Beta),
    domains.unit_interval: (d.Beta,),
    domains.binary: (d.Bernoulli,),
    domains.count: (d.Poisson,),
}


def identifier(name: str) -> str:
    """An interface as a rule's parameter."""
    return f"{name}_" if keyword.iskeyword(name) or name == "algorithm" else name


def sum_of(terms: Iterable[str]) -> str:
    ordered = sorted((term for term in terms if term != "0"), key=lambda term: term.startswith("-"))
    return " + ".join(ordered).replace("+ -", "- ") or "0"


def bracketed(code: str, operators: str = "+-") -> str:
    """In brackets if one of the operators stands outside all others."""
    depth = 0
    for index, character in enumerate(code):
        depth += (character in "([") - (character in ")]")
        if not depth and character in operators and code[index - 1 : index + 2 : 2] == "  ":
            return f"({code})"
    return code


class Reader:
    """Writes what one rule reads of its inputs, and narrows each input's `families` to those that have it."""

    def __init__(self, constants: Constants, on: Mapping[str, Domain], known: Collection[str]) -> None:
        self.constants, self.domains = constants, on
        self.families = {name: () if name in known else _USUAL.get(domain, ()) for name, domain in on.items()}

    def types(self, name: str) -> tuple[type, ...]:
        return *self.families[name], d.PointMass

    def local(self, name: str) -> str:
        """A variable's name that hides no input."""
        return self.local(f"{name}_") if name in self.domains else name

    def expected(self, polynomial: Polynomial) -> str:
        """Terms that share a logarithm are collected, and 0 log 0 is 0 where it can arise."""
        collected: dict[Monomial, Polynomial] = {}
        for monomial, coefficient in polynomial.items():
            for name in p.names_in(monomial):
                self._narrow(name, tuple(factor for factor in monomial if name in factor[0].names))
            logs = tuple(factor for factor in monomial if factor[0].template in (p.LOG, p.LOG_COMPLEMENT))
            logs = logs if p.names_in(logs).isdisjoint(p.names_in(tuple({*monomial} - {*logs}))) else ()
            collected.setdefault(logs, {})[tuple(f for f in monomial if f not in logs)] = coefficient
        terms = []
        for logs, weight in collected.items():
            may_be_infinite = any(self.domains[name].contains(0.0) for name in p.names_in(logs))
            if logs and p.names_in(*weight) and (may_be_infinite or len(weight) > 1):
                sign = -1 if all(coefficient < 0 for m, coefficient in weight.items() if m) else 1
                first, second = self.expected(p.scaled(weight, sign)), self.written({logs: 1}, self._moment)
                product = f"weighted({first}, {second})" if may_be_infinite else f"({first}) * {second}"
                terms.append("-" * (sign < 0) + product)
            else:
                terms += [self.written({m + logs: c}, self._moment) for m, c in weight.items()]
        return sum_of(sorted(terms, key=lambda term: not any(identifier(name) in term for name in self.domains)))

    def _narrow(self, name: str, own: Monomial) -> None:
        (statistic, exponent), *others = own
        if statistic.template != MEAN_SQUARE:
            having = () if others else _MOMENTS.get((statistic.template, exponent), ("", ()))[1]
            self.families[name] = tuple(cls for cls in self.families[name] if issubclass(cls, having))

    def _moment(self, statistic: p.Statistic, exponent: float) -> str | None:
        if statistic.template == MEAN_SQUARE:
            return self.local(MEAN_SQUARE)
        if any(self.families[name] for name in statistic.names) or statistic.template == p.LOG_COMPLEMENT:
            return _MOMENTS.get((statistic.template, exponent), ("",))[0].format(identifier(statistic.names[0]))
        return None

    def written(
        self,
        polynomial: Polynomial,
        moment: Callable[[p.Statistic, float], str | None] = lambda *_: None,
        suffix: str = ".value",
    ) -> str:
        """The polynomial at known values, but for the factors that `moment` writes."""
        terms = []
        for monomial, coefficient in sorted(polynomial.items(), key=lambda term: not term[0]):
            above: list[str] = []
            below: list[str] = []
            for statistic, exponent in monomial:
                if code := moment(statistic, exponent):
                    above.append(code)
                    continue
                code = statistic.template.format(*(identifier(name) + suffix for name in statistic.names))
                code += f" ** {bracketed(self.constants.text(abs(exponent)), '*/')}" * (abs(exponent) != 1)
                (above if exponent > 0 else below).append(code)
            number = self.constants.text(abs(coefficient))
            above = above if above and number == "1" else [number, *above]
            term = " / ".join([" * ".join(above), *below])
            terms.append(term if coefficient > 0 else term[1:] if term.startswith("-") else f"-{term}")
        return sum_of(terms)
