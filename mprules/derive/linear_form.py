"""Reading a node as out = Σ coefficient * input + offset + normal noise, with each part as code."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mprules.derive import polynomials as p
from mprules.derive.conjugate import density_of
from mprules.derive.expectations import identifier, sum_of
from mprules.derive.fitting import NoClosedForm, Values
from mprules.derive.polynomials import Polynomial
from mprules.derive.readings import STEP, moments
from mprules.derive.subject import NODE, Subject
from mprules.distributions import Value, domains

SIZE = "<size>"
"""Stands in code for the length of the output."""

_ROWS, _PROBES = 12, 40
_SAME = 1e-10
_SIGNAL = re.compile(r"(in|[xyzuv]|state|mean|mu|signal|prev|previous|input|value)_?\d*$")
"""Of two inputs that multiply, one that is named so is taken for the uncertain one."""


class Coefficient(NamedTuple):
    code: str
    rank: int
    """0 for a number, which may multiply a vector."""


class LinearForm:
    def __init__(self, subject: Subject) -> None:
        self._subject, spec = subject, subject.spec
        self.helpers: list[str] = []
        output, *self._inputs = subject.variables.values()
        if output.domain.name not in (domains.real.name, domains.real_vector.name):
            raise NoClosedForm(f"its output's domain is {output.domain.name}")
        self.rank = len(output.shape)
        self._moments = self._moments_of_output()
        self.signals: list[str] = []
        """The inputs that may be uncertain. The others are `parameters`."""
        real = [v.name for v in self._inputs if v.domain.name in (domains.real.name, domains.real_vector.name)]
        for name in sorted(real, key=lambda name: (not _SIGNAL.match(name), -real.index(name))):
            if name not in subject.known and self._is_affine([*self.signals, name]):
                self.signals.append(name)
        if not self.signals and (spec.is_deterministic or not self.rank):
            raise NoClosedForm("its output is affine in no real input")
        self.signals.sort(key=spec.interfaces.index)
        self.parameters = [v for v in self._inputs if v.name not in self.signals]
        self.coefficients = {name: self._coefficient(name) for name in self.signals}
        self.offset = self._code(lambda values: self._at(values)[0], "offset", "offset_of").code
        self.precision: Polynomial = {}
        """The noise's precision, if it is one term in numbers on which nothing else depends."""
        self.noise = "0" if spec.is_deterministic else self._noise()

    def _moments_of_output(self) -> Callable[[Values], tuple[Value, Value]]:
        """The function from the inputs to the output's mean and covariance."""
        subject, out = self._subject, self._subject.spec.output
        is_scalar = not any(variable.shape for variable in subject.variables.values())
        density = None
        if is_scalar and not subject.spec.is_deterministic:
            # The mean and the variance may have formulas where the log-density, which divides them, has none.
            with suppress(NoClosedForm):
                density = density_of(subject)
        if density:
            parts = p.by_factor(density.expanded, out)
            x, square = p.power(p.PLAIN, out), p.power(p.PLAIN, out, exponent=2)
            if density.bounds or square not in parts or not parts.keys() <= {(), x, square} or not self._inputs:
                raise NoClosedForm("its output is not normal")

            def from_density(values: Values) -> tuple[Value, Value]:
                variance = -0.5 / p.evaluate(parts[square], values) + 0 * values[self._inputs[0].name]
                return p.evaluate(parts.get(x, {}), values) * variance, variance

            return from_density
        if subject.spec.logpdf is not None or not self._inputs:
            raise NoClosedForm("the definition must take inputs and return a normal distribution")
        return lambda values: moments(subject.definition, subject.table(values), subject.variables[out].shape)

    def _is_affine(self, names: list[str]) -> bool:
        for wide in (False, True):
            first, other = (self._subject.fitter.draw(self._inputs, _PROBES, wide) for _ in range(2))
            first |= self._subject.fitter.draw([v for v in self._inputs if v.name not in names], _PROBES)
            second = first | {name: other[name] for name in names}
            between = first | {name: 0.25 * first[name] + 0.75 * second[name] for name in names}
            (a, noise), (b, other_noise), (c, _) = map(self._moments, (first, second, between))
            size = abs(a) + abs(b) + np.median(abs(a))
            if not ((abs(0.25 * a + 0.75 * b - c) <= _SAME * size).all() and _same(noise, other_noise)):
                return False
        return True

    def _at(self, values: Values, **signals: Value) -> tuple[Value, Value]:
        """The moments at these parameters, with the other inputs zero unless given."""
        count = len(next(iter(values.values()))) if values else 1
        zeros = {v.name: np.zeros((count, *v.shape)) + signals.get(v.name, 0) for v in self._inputs}
        return self._moments(zeros | dict(values))

    def _coefficient(self, name: str) -> Coefficient:
        variable = self._subject.variables[name]

        def slopes(values: Values) -> Value:
            steps = STEP * np.eye(variable.size).reshape(-1, *variable.shape)
            origin = self._at(values)[0]
            columns = [(self._at(values, **{name: step})[0] - origin) / STEP for step in steps]
            return np.stack(columns, -1) if variable.shape else columns[0]

        return self._code(slopes, f"{name}_coefficient", "coefficient_of", repr(name))

    def _noise(self) -> str:
        def covariance(values: Values) -> Value:
            return self._at(values)[1]

        if not self.rank:
            with suppress(NoClosedForm):
                precision = (
                    self._subject.fitter.fit(lambda x: 1 / covariance(x), self.parameters, "")
                    if self.parameters
                    else {}
                )
                rest = " ".join([self.offset, *(each.code for each in self.coefficients.values())])
                is_apart = p.names_in(*precision).isdisjoint(re.findall(r"\w+", rest))
                if (
                    len(precision) == 1
                    and is_apart
                    and all(each.template == p.PLAIN for each, _ in next(iter(precision)))
                ):
                    self.precision = precision
        code, rank = self._code(covariance, "noise", "noise_of")
        return f"linalg.scale({code}, np.eye({SIZE}), 2)" if self.rank and not rank else code

    def _code(self, function: Callable[[Values], Value], what: str, reading: str, *arguments: str) -> Coefficient:
        """A number, vector or matrix that depends on the parameters: a formula, or else a call of `reading`."""
        try:
            return self._formula(function, what)
        except NoClosedForm:
            if self._subject.spec.logpdf is not None or not self.parameters:
                raise
        code = self._subject.reading(reading, [NODE, *arguments], [v.name for v in self.parameters])
        return Coefficient(code, function(self._subject.fitter.draw(self.parameters, 1)).ndim - 1)

    def _formula(self, function: Callable[[Values], Value], what: str) -> Coefficient:
        subject, fitter = self._subject, self._subject.fitter
        words = f"its {what.replace('_', ' ')}"
        points = fitter.draw(self.parameters, _ROWS)
        values = function(points)
        rank = values.ndim - 1
        if not values.any() and not function(fitter.draw(self.parameters, _PROBES, wide=True)).any():
            return Coefficient("0", 0)

        def formula(number: Callable[[Values], Value]) -> Polynomial:
            return fitter.fit(number, self.parameters, words) if self.parameters else p.add({(): number({})[0]})

        def times(weight: Polynomial, array: str) -> str:
            number = subject.reader().written(weight)
            if not array or number in ("1", "-1"):
                return number.removesuffix("1") + array if array else number
            return f"linalg.scale({number}, {array}, {rank})" if p.names_in(*weight) else f"{number} * {array}"

        for code, array in self._arrays(values.shape[1:]):

            def ratio(x: Values, array: Callable[[Values], Value] = array) -> Value:
                found, unit = function(x).reshape(-1, values[0].size), np.reshape(array(x), (-1, values[0].size))
                multiple = (found * unit).sum(1) / (unit * unit).sum(1)
                if not _same(found, multiple[:, None] * unit):
                    raise NoClosedForm(words)
                return multiple

            with suppress(NoClosedForm):
                return Coefficient(times(formula(ratio), code), rank if code else 0)
        matrices: dict[p.Monomial, Value] = {}
        for index in np.ndindex(values.shape[1:]):
            for monomial, number in formula(lambda x: function(x)[:, *index]).items():  # noqa: B023
                matrices.setdefault(monomial, np.zeros(values.shape[1:]))[index] = number
        terms = []
        for position, (monomial, matrix) in enumerate(matrices.items()):
            name = f"{subject.prefix}_{what}{f'_{position}' * (len(matrices) > 1)}".upper()
            matrix[abs(matrix) < np.finfo(float).eps * abs(matrix).max()] = 0
            self.helpers.append(f"{name} = np.array({subject.constants.array(matrix)}, dtype=float)")
            terms.append(times({monomial: 1.0}, name))
        if not (used := [identifier(v.name) for v in self.parameters if v.name in p.names_in(*matrices)]):
            return Coefficient(sum_of(terms), rank)
        name, signature = f"{subject.prefix}_{what}", ", ".join(f"{each}: PointMass" for each in used)
        self.helpers.append(f"def {name}({signature}) -> Value:\n    return {sum_of(terms)}")
        return Coefficient(f"{name}({', '.join(used)})", rank)

    def _arrays(self, shape: tuple[int, ...]) -> Iterator[tuple[str, Callable[[Values], Value]]]:
        """Arrays of which a coefficient may be a multiple: the identity, or a form of one parameter."""
        if not shape or shape == (shape[0], shape[0]):
            yield "", lambda _: np.eye(shape[0]) if shape else np.ones(1)
        for variable in self.parameters:
            forms: list[tuple[str, Callable[[Value], Value]]] = [("{}.value", np.asarray)] * (
                variable.shape == shape != ()
            )
            if len(shape) == 2:
                forms += [("{}.value.mT", np.matrix_transpose)] * (variable.shape == shape[::-1])
                forms += [("{}.mean_inverse", np.linalg.inv)] * (variable.shape == shape and variable.domain.square)
                diagonal = ("{0}.value[..., None] * np.eye({0}.dimension)", lambda x: x[..., None] * np.eye(shape[0]))
                forms += [diagonal] * (variable.shape * 2 == shape)
            for template, form in forms:
                yield template.format(identifier(variable.name)), lambda x, f=form, name=variable.name: f(x[name])  # type: ignore[misc]


def _same(first: Value, second: Value) -> bool:
    axes = tuple(range(1, first.ndim))
    return bool((abs(first - second) <= _SAME * abs(first).max(axes, keepdims=True)).all())
