"""Mean-field rules of a scalar node whose log-density is a sum of products of statistics."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations, permutations

import numpy as np

from mprules import distributions as d
from mprules.derive import polynomials as p
from mprules.derive.expectations import MEAN_SQUARE, Reader, bracketed, identifier, sum_of
from mprules.derive.fitting import Function, NoClosedForm, Values
from mprules.derive.polynomials import Monomial, Polynomial, power
from mprules.derive.subject import Drafts, Subject
from mprules.distributions import Value, domains
from mprules.numerics.tables import Quantity
from mprules.rules.explain.stubs import Stub

_SUPPORT_DRAWS = 400
_CANCELLED = 1e-11
_UNDERFLOW = -700.0
"""Below this, a definition that takes the logarithm of a density may give -inf inside its support."""


@dataclass
class Density:
    """log f as `terms`, in which MEAN_SQUARE stands for the square of `residual`, wherever the `bounds` hold."""

    terms: Polynomial
    residual: Polynomial = field(default_factory=dict)
    bounds: list[p.Statistic] = field(default_factory=list)

    @property
    def expanded(self) -> Polynomial:
        def expand(monomial: Monomial, coefficient: float) -> Polynomial:
            rest = tuple(factor for factor in monomial if factor[0].template != MEAN_SQUARE)
            return p.multiply({rest: coefficient}, *[self.residual] * 2 * (rest != monomial))

        return p.add(*(expand(*term) for term in self.terms.items()))


def draft(subject: Subject) -> Drafts:
    if shaped := [name for name, variable in subject.variables.items() if variable.shape]:
        raise NoClosedForm(f"mean-field rules are derived for numbers, and {shaped[0]} is an array")
    density, drafts = density_of(subject), Drafts()
    known = {name for bound in density.bounds for name in bound.names}
    writer = MeanField(subject, density, drafts, known)
    names = [name for name in subject.variables if name not in subject.known]
    for name in names:  # A first pass finds which families the node's own messages bring to each interface.
        with suppress(NoClosedForm):
            writer.message(name)
    drafts.helpers.clear()
    for name in names:
        try:
            drafts.rules.append(writer.message(name))
        except NoClosedForm as obstacle:
            drafts.obstacles[name] = str(obstacle)
    drafts.rules.append(writer.energy())
    return drafts


def density_of(subject: Subject) -> Density:
    fitter, output = subject.fitter, subject.spec.output
    for unit in (1.0, *subject.constants.hints):
        fitter.units[output] = unit
        points = fitter.draw(list(subject.variables.values()), _SUPPORT_DRAWS)
        if (inside := np.isfinite(subject.log_density(points))).any():
            break
    for name, variable in subject.variables.items():
        if variable.domain == domains.real and inside.any() and (points[name][inside] >= 0).all():
            raise NoClosedForm(f"the definition takes no negative {name}; say so in domains=, as with domains.positive")
    variables = list(subject.variables.values())
    terms = fitter.fit(subject.log_density, variables, "its log-density")
    wide = fitter.draw(variables, _SUPPORT_DRAWS, wide=True)
    both = {name: np.concatenate([points[name], wide[name]]) for name in points}
    inside = np.concatenate([inside, np.isfinite(subject.log_density(wide))])
    unexplained = ~inside & ~(p.evaluate(terms, both) < _UNDERFLOW)
    unexplained[_SUPPORT_DRAWS:] &= ~(abs(p.evaluate(terms, wide)) > -_UNDERFLOW)
    holding = {bound: bound.at(both) for bound in _possible_bounds(subject) if bound.at(both)[inside].all()}
    bounds = []
    for bound in sorted(holding, key=lambda bound: (holding[bound].sum(), len(bound.names))):
        if (~holding[bound] & ~inside)[:_SUPPORT_DRAWS].any() or (~holding[bound] & unexplained).any():
            bounds.append(bound)
            inside, unexplained = inside | ~holding[bound], unexplained & holding[bound]
    if unexplained[:_SUPPORT_DRAWS].any():
        raise NoClosedForm("its density is zero or undefined on part of the declared domains, past no simple bound")
    for name, variable in subject.variables.items():
        if variable.is_choice:
            terms = min(terms, p.with_complement(terms, name), key=len)
    return Density(*with_square(subject, terms, subject.log_density, variables), bounds)


def _possible_bounds(subject: Subject) -> Iterator[p.Statistic]:
    yield from (p.Statistic("{} <= {}", pair) for pair in permutations(subject.variables, 2))
    for limit in (1.0, *subject.constants.hints, *(-hint for hint in subject.constants.hints)):
        for relation in ("<=", ">="):
            template = f"{{}} {relation} {subject.constants.text(limit)}"
            yield from (p.Statistic(template, (name,)) for name in subject.variables)


def with_square(
    subject: Subject, terms: Polynomial, function: Function, variables: Sequence[Quantity]
) -> tuple[Polynomial, Polynomial]:
    """The terms and the residual of a completed square. That cancels the constant's digits, so it is measured again."""
    terms, residual = _complete_square(terms)
    first = next(iter(residual), ())
    if () not in residual or first[0][0].template != p.PLAIN:
        return terms, residual
    (name,), points = p.names_in(first), subject.fitter.draw(variables, _SUPPORT_DRAWS)
    points[name] = points[name] - p.evaluate(residual, points)
    varying = {m: c for m, c in terms.items() if m}
    rest = {m: c for m, c in varying.items() if all(each.template != MEAN_SQUARE for each, _ in m)}
    found = function(points) - p.evaluate(rest, points)
    if not np.isfinite(found).any():
        return terms, residual
    constant = np.median(found[np.isfinite(found)])
    return p.add(varying, {(): constant * (abs(constant) > _CANCELLED)}), residual


def _complete_square(terms: Polynomial) -> tuple[Polynomial, Polynomial]:
    """A square that is left expanded cancels catastrophically, far from the origin."""
    options: list[tuple[Polynomial, Polynomial]] = [(terms, {})]
    for statistic in dict.fromkeys(each for monomial in terms for each, exponent in monomial if exponent == 2):
        parts, x = p.by_factor(terms, statistic.names[0]), ((statistic, 1),)
        weight = parts.get(((statistic, 2),), {})
        if len(weight) == 1 and x in parts:
            inverse = p.scaled(p.reciprocal(weight), 0.5)
            # A term that would share a variable with the weight is no part of the square.
            shift = {m: c for m, c in p.multiply(parts[x], inverse).items() if not p.names_in(m) & p.names_in(*weight)}
            residual = {x: 1.0} | shift
            rest = p.add(terms, p.multiply(weight, residual, residual, {(): -1.0}))
            square = power(MEAN_SQUARE, *sorted(p.names_in(*residual)))
            options.append((p.add(rest, p.multiply(weight, {square: 1.0})), residual))
    return min(options, key=lambda option: len(option[0]))


class MeanField:
    """Writes the rules for a density. A subclass may read the residual's variables as one joint."""

    def __init__(self, subject: Subject, density: Density, drafts: Drafts, known: set[str]) -> None:
        self.subject, self.density, self._drafts, self._known = subject, density, drafts, known
        self._sent: dict[str, type] = {}

    def inputs(self, reader: Reader) -> dict[Value, tuple[type, ...]]:
        return {name: reader.types(name) for name in self.subject.variables}

    def mean_square(self, reader: Reader) -> list[str]:
        """E[r²] = E[r]² + Σ E[∂r]² Π variance, over the mixed derivatives of a multilinear residual r."""
        residual = self.density.residual
        for name in (names := [name for name in self.subject.variables if name in p.names_in(*residual)]):
            if set(p.by_factor(residual, name)) - {(), power(p.PLAIN, name)}:
                reader.families[name] = ()
        uncertain, terms = [name for name in names if reader.families[name]], []
        for chosen in (each for count in range(len(uncertain) + 1) for each in combinations(uncertain, count)):
            slope = residual
            for name in chosen:
                slope = p.by_factor(slope, name).get(power(p.PLAIN, name), {})
            if slope:
                code = reader.expected(slope if max(slope.values()) > 0 else p.scaled(slope, -1))
                factors = [f"{bracketed(code, '+-*/')} ** 2"] * (code != "1")
                terms.append(" * ".join([*factors, *(f"{identifier(name)}.variance" for name in chosen)]))
        return [f"{reader.local(MEAN_SQUARE)} = {sum_of(terms)}"]

    def _rule(self, target: str | None, write: Callable[[Reader], tuple[str, str, str | None]]) -> Stub:
        reader = self.subject.reader(self._known)
        for name, family in self._sent.items():
            if reader.families[name] and family not in reader.families[name]:
                reader.families[name] += (family,)
        for _ in range(2):  # The first pass finds which inputs must be known, and so how to read them.
            returns, result, logscale = write(reader)
            body = self.mean_square(reader) if reader.local(MEAN_SQUARE) in result else []
        for bound in self.density.bounds:
            test = bound.template.format(*(f"{identifier(name)}.value" for name in bound.names))
            complaint = f"{self.subject.prefix} needs {bound.template.format(*bound.names)}"
            body[:0] = [f"if not everywhere({test}):", f"    raise ContradictionError({complaint!r})"]
        q = {name: types for name, types in self.inputs(reader).items() if name != target}
        return self.subject.rule(target, {}, q, returns, [*body, f"return {result}"], logscale)

    def energy(self) -> Stub:
        return self._rule(None, lambda reader: ("Value", reader.expected(p.scaled(self.density.terms, -1)), None))

    def message(self, name: str) -> Stub:
        if bounds := [bound.template.format(*bound.names) for bound in self.density.bounds if name in bound.names]:
            raise NoClosedForm(f"no family has the support {bounds[0]}")
        is_squared = name in p.names_in(*self.density.residual)
        parts = p.by_factor(self.density.expanded if is_squared else self.density.terms, name)
        parts.pop((), None)
        family, parameters = _family(self.subject.variables[name].domain, name, parts)
        self._sent[name] = d.UnivariateNormal if issubclass(family, d.UnivariateNormal) else _BASES.get(family, family)
        if family is d.LogPdf:
            return self._log_pdf(name, parts)
        is_normalised = name == self.subject.spec.output and self.subject.spec.logpdf is None
        logscale = {} if is_normalised else self.logscale(name)
        if name == self.subject.spec.output and family is d.Bernoulli:
            logscale = {}
        if family is d.NormalWeightedMeanPrecision:
            family, parameters = _by_mean(*parameters)

        def write(reader: Reader) -> tuple[str, str, str | None]:
            cls = family.__name__
            code = _CALLS.get(family, f"{cls}({{}}, {{}})").format(*map(reader.expected, parameters))
            if logscale is None or not p.names_in(*logscale):
                return cls, code, None if logscale is None else reader.expected(logscale)
            families, scale = dict(reader.families), reader.expected(logscale)
            if reader.families != families:  # A log scale is not worth refusing a family for.
                reader.families = families
                return cls, code, None
            return f"Scaled[{cls}]", f"Scaled({code}, {scale})", None

        return self._rule(name, write)

    def logscale(self, name: str) -> Polynomial | None:
        """log ∫ f over one interface, if the message is always proper and that has a formula."""
        parts = p.by_factor(self.density.expanded, name)
        rest = parts.pop((), {})
        family, parameters = _family(self.subject.variables[name].domain, name, parts)
        if not issubclass(family, d.ExponentialFamily) or family is d.Bernoulli:
            return None

        def log_integral(values: Values) -> Value:
            columns = [p.evaluate(each, values) + 0 * values[name] for each in parameters]
            inside = np.all([np.isfinite(columns[0]), *(bound.at(values) for bound in self.density.bounds)], 0)
            message = family.unvalidated(*(np.where(inside, each, 1.0) for each in columns))
            message.require_proper("log scale")
            return np.where(inside, p.evaluate(rest, values) + message.log_partition(), np.nan)

        def rounded(values: Values) -> Value:
            found = log_integral(values)
            return np.where(abs(found) < _CANCELLED * (1 + abs(p.evaluate(rest, values))), 0.0, found)

        with suppress(NoClosedForm, d.ImproperError):
            return self.subject.fitter.fit(rounded, list(self.subject.variables.values()), "its log scale")
        return None

    def _log_pdf(self, name: str, parts: Mapping[Monomial, Polynomial]) -> Stub:
        domain = self.subject.variables[name].domain
        if getattr(domains, domain.name, None) != domain or domain.is_periodic:
            raise NoClosedForm(f"no family lives on the domain {domain.name}")
        function, others = f"{self.subject.prefix}_log_message_{name}", sorted(p.names_in(*parts) - {name})

        def write(reader: Reader) -> tuple[str, str, str | None]:
            reader.families |= dict.fromkeys(others, ())
            arguments = [*map(reader.expected, parts.values()), *(f"{identifier(each)}.value" for each in others)]
            options = [f"support=domains.{domain.name}", *["linear=True"] * (not others)]
            return "LogPdf", f"LogPdf({', '.join([function, *arguments, *options])})", None

        reader = self.subject.reader()
        weights = [reader.local(f"c{index}") for index in range(len(parts))]
        terms = [f"{c} * {reader.written({m: 1}, suffix='')}" for c, m in zip(weights, parts, strict=True)]
        signature = ", ".join(f"{identifier(each)}: Value" for each in (name, *weights, *others))
        formula = sum_of(terms).replace("* 1 /", "/")
        self._drafts.helpers.append(f"def {function}({signature}) -> Value:\n    return {formula}")
        return self._rule(name, write)


_BASES: dict[type, type] = {d.GammaShapeRate: d.Gamma}
_CALLS: dict[type, str] = {
    d.Bernoulli: "Bernoulli.from_natural({})",
    d.Poisson: "Poisson(exp({}))",
    d.NegativeBinomial: "NegativeBinomial({}, np.expm1({}))",
    d.HalfNormal: "HalfNormal(1 / ({}))",
    d.Flat: "Flat()",
}


def _family(
    domain: d.Domain, name: str, parts: Mapping[Monomial, Polynomial]
) -> tuple[type[d.Distribution], list[Polynomial]]:
    """The family whose statistics these are, and its parameters."""
    x, square, inverse = (power(p.PLAIN, name, exponent=each) for each in (1, 2, -1))
    log, log_complement, factorial = (power(each, name) for each in (p.LOG, p.LOG_COMPLEMENT, p.LOG_FACTORIAL))

    def of(statistic: Monomial, factor: float = 1, plus: float = 0) -> Polynomial:
        return p.scaled(parts.get(statistic, {}), factor, plus)

    if not parts:
        return d.Flat, []
    if domain == domains.binary and parts.keys() <= {x, complement := power(p.COMPLEMENT, name)}:
        return d.Bernoulli, [p.add(of(x), of(complement, -1))]
    if domain == domains.count:
        if parts.keys() <= {x, factorial} and not of(factorial, plus=1):
            return d.Poisson, [of(x)]
        if parts.keys() == {x}:
            return d.NegativeBinomial, [{(): 1.0}, of(x, -1)]
        if len(rest := parts.keys() - {x, factorial}) == 1 and not of(factorial, plus=1):
            (((template, names), exponent), *others) = rising = rest.pop()
            shift = template.removeprefix("log_gamma({} + ").removesuffix(")")
            if template.startswith("log_gamma({} + ") and exponent == 1 and not others and not of(rising, plus=-1):
                # No family has the mean of this statistic, so an interface that gives the shape must be known.
                shape = power(shift.replace("{}", "{0}"), *(each for each in names if each != name))
                return d.NegativeBinomial, [{shape: 1.0}, of(x, -1)]
    if domain.discrete:
        raise NoClosedForm(f"no family of counts has its statistics of {name}")
    if domain == domains.real and square in parts and parts.keys() <= {x, square}:
        return d.NormalWeightedMeanPrecision, [of(x), of(square, -2)]
    if domain == domains.unit_interval and parts.keys() <= {log, log_complement}:
        return d.Beta, [of(log, plus=1), of(log_complement, plus=1)]
    if domain in (domains.positive, domains.nonnegative):
        if parts.keys() <= {log, x}:
            return d.GammaShapeRate, [of(log, plus=1), of(x, -1)]
        if parts.keys() <= {log, inverse}:
            return d.InverseGamma, [of(log, -1, -1), of(inverse, -1)]
        if parts.keys() == {square}:
            return d.HalfNormal, [of(square, -2)]
    return d.LogPdf, []


def _by_mean(weighted_mean: Polynomial, precision: Polynomial) -> tuple[type[d.Distribution], list[Polynomial]]:
    """A normal by its mean, if that is independent of its precision."""
    if len(precision) == 1:
        mean = p.multiply(weighted_mean, p.reciprocal(precision))
        if p.names_in(*mean).isdisjoint(p.names_in(*precision)):
            return d.NormalMeanPrecision, [mean, precision]
    return d.NormalWeightedMeanPrecision, [weighted_mean, precision]
