"""Belief propagation through an affine node, with or without normal noise."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress

from mprules import distributions as d
from mprules.derive import polynomials as p
from mprules.derive.conjugate import Density, MeanField
from mprules.derive.expectations import MEAN_SQUARE, Reader, bracketed, identifier, sum_of
from mprules.derive.fitting import NoClosedForm
from mprules.derive.linear_form import SIZE, Coefficient, LinearForm
from mprules.derive.subject import Drafts, Inputs, Subject
from mprules.distributions import Value
from mprules.rules.explain.stubs import Stub

_NORMALS = (d.UnivariateNormal, d.MultivariateNormal)
_BY_MOMENTS = ("NormalMeanVariance", "MvNormalMeanCovariance")
_TERMS = {
    (0, 0, 0): ("{a} * {x}.mean", "{squared} * {x}.variance"),
    (0, 1, 1): ("linalg.dot({a}, {x}.mean)", "linalg.quadratic_form({x}.covariance, {a})"),
    (1, 0, 1): ("linalg.scale({x}.mean, {a}, 1)", "linalg.scale({x}.variance, linalg.outer({a}, {a}), 2)"),
    (1, 1, 0): ("linalg.scale({a}, {x}.mean, 1)", "linalg.scale({squared}, {x}.covariance, 2)"),
    (1, 1, 2): ("linalg.matvec({a}, {x}.mean)", "linalg.sandwich({a}, {x}.covariance)"),
}
"""The mean and covariance of a term, by the ranks of the output, the input and the coefficient."""


def draft(subject: Subject) -> Drafts:
    return _Linear(subject).drafts()


def _negated(code: str) -> str:
    code = bracketed(code)
    return code if code == "0" else code[1:] if code.startswith("-") else f"-{code}"


class _Linear:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._form, self._out = subject, LinearForm(subject), subject.spec.output
        form, self._reader = self._form, subject.reader()
        self._is_exact = subject.spec.is_deterministic
        self._ranks = {name: len(subject.variables[name].shape) for name in (self._out, *form.signals)}
        self._normal, self._noise = _BY_MOMENTS[form.rank], form.noise
        self._parameters: dict[Value, tuple[type, ...]] = {v.name: (d.PointMass,) for v in form.parameters}
        if uncertain := p.names_in(*form.precision):
            for _ in range(2):
                mean = self._reader.expected(form.precision)
            self._reader.expected({p.power(p.LOG, name): 1.0 for name in uncertain})
            if any(self._reader.families[name] for name in uncertain):
                self._noise = f"1 / {bracketed(mean, '+-*/')}"
                self._parameters |= {name: self._reader.types(name) for name in uncertain}
        self._mean, self._spread, self._rest, self._message = map(
            self._reader.local, ("mean", "covariance" if form.rank else "variance", "residual", "message")
        )

    def drafts(self) -> Drafts:
        form, subject = self._form, self._subject
        drafts = Drafts(helpers=form.helpers, parameters=tuple(self._parameters))
        drafts.rules += [self._forwards()] * (self._out not in subject.known)
        drafts.rules += map(self._backwards, form.signals)
        for name in self._parameters:
            drafts.obstacles[name] = f"the node is linear in {', '.join(form.signals)} for a known value of it"
        if self._is_exact and len(form.signals) > 1:
            drafts.rules.append(self._joint_of_inputs())
        for cluster in subject.clusters(list(self._ranks)):
            drafts.rules += [self._joint(cluster)] if cluster else []
            drafts.rules += self._from_marginals(cluster, drafts)
        return drafts

    def _types(self, names: Iterable[str], *also: type) -> dict[Value, tuple[type, ...]]:
        return {name: (_NORMALS[self._ranks[name]], *also) for name in names}

    def _rule(self, target: Value, m: Value, q: Value, returns: str, body: list[str], logscale: Value = None) -> Stub:
        m, q = (m | self._parameters, q) if self._is_exact else (m, q | self._parameters)
        return self._subject.rule(target, m, q, returns, body, logscale)

    def _term(self, name: str) -> tuple[str, str]:
        """The mean and covariance of an input's term, or of minus the output."""
        a, rank = self._form.coefficients.get(name, Coefficient("-1", 0))
        x, size = identifier(name), a if bracketed(a) != a else a.removeprefix("-")
        if a == "0":
            return "0", "0"
        if size == "1":
            return f"{a[:-1]}{x}.mean", f"{x}.{'covariance' if self._ranks[name] else 'variance'}"
        mean, spread = _TERMS[self._form.rank, self._ranks[name], rank]
        a = a if mean.startswith("linalg") else bracketed(a)
        return mean.format(a=a, x=x), spread.format(a=a, x=x, squared=f"{bracketed(size, '+-*/')} ** 2")

    def _sums(self, names: Iterable[str]) -> tuple[str, str]:
        """The mean of the terms and the offset, and the covariance of the terms alone."""
        terms = [self._term(name) for name in names]
        return sum_of([*(mean for mean, _ in terms), self._form.offset]), sum_of(spread for _, spread in terms)

    def _vector(self, mean: str, size: str) -> str:
        return f"np.zeros({size})" if mean == "0" and self._form.rank else mean

    def _forwards(self) -> Stub:
        form = self._form
        mean, spread = self._sums(form.signals)
        spread = sum_of([spread, self._noise.replace(SIZE, f"{self._mean}.shape[-1]")])
        body, returns = [f"{self._mean} = {mean}"], self._normal
        if self._is_exact:
            known = " and ".join(f"isinstance({identifier(name)}, PointMass)" for name in form.signals)
            body += [f"if {known}:", f"    return PointMass.of_rank({form.rank}, {self._mean})"]
            returns += " | PointMass"
        body.append(f"return {self._normal}({self._mean}, {spread})")
        return self._rule(self._out, self._types(form.signals, d.PointMass), {}, returns, body, "0")

    def _backwards(self, name: str) -> Stub:
        """The residual is what the output leaves for one input's term, and the message is its density there."""
        form, out, rest, message = self._form, identifier(self._out), self._rest, self._message
        others = [each for each in form.signals if each != name]
        (a, rank), own = form.coefficients[name], self._ranks[name]
        mean, spread = self._sums(others)
        spread = sum_of([spread, self._noise.replace(SIZE, f"{out}.dimension")])
        minus_mean = self._vector(_negated(mean), f"{out}.dimension")
        if spread == mean == "0":
            body, rest = [], out
        elif spread == "0":
            body = [f"{rest} = {out}.shifted({minus_mean})"]
        else:
            body = [f"{rest} = convolve({out}, {self._normal}({minus_mean}, {spread}))"]
        is_square = form.rank == own and (not rank or self._subject.is_as_long_as_output(name))
        returns = _NORMALS[own].__name__
        if a == "0":
            raise NoClosedForm(f"its output does not depend on {name}")
        if is_square and not rank:
            scale = "0" if a in ("1", "-1") else f"-{f'{out}.dimension * ' * own}log(abs({a}))"
            scale = scale.replace(f"abs({a})", a.removeprefix("-")) if not form.parameters and "(" not in a else scale
        else:
            scale = f"-linalg.logabsdet({a})" if is_square else "None"
        if self._is_exact:
            known = " and ".join(f"isinstance({identifier(each)}, PointMass)" for each in (self._out, *others))
            value = f"{out}.value" if mean == "0" else f"{out}.value - {bracketed(mean)}".replace("- -", "+ ")
            if not rank:
                fraction = re.fullmatch(r"(-?)(\d+) / (\d+)", a)
                inverse = fraction.expand(r"\1\3 / \2") if fraction else f"1 / {bracketed(a, '+-*/')}"
                exact = f"Scaled(PointMass.of_rank({own}, {value}).scaled({inverse}), {scale})"
                exact = exact.replace(".scaled(1 / 1)", "").replace(" / 1)", ")")
            else:
                exact = f"Scaled(*linear_solution({a}, {value}, ranks={form.rank, own}))"
            body[:0] = [f"if {known}:", f"    return {exact}"]
            returns += " | PointMass"
        pulled = {
            (0, 1): f"rank_one_normal({rest}, {a})",
            (1, 0): f"{rest}.along({a})",
            (1, 1): f"{rest}.pulled_back({a if rank else f'linalg.scale({a}, np.eye({out}.dimension), 2)'})",
        }.get((form.rank, own), f"{rest}.pulled_back({a})")
        pulled = rest if a == "1" else pulled
        if scale == "None" and form.rank:
            peak = _TERMS[form.rank, own, rank][0].format(a=a, x=message)
            body += [f"{message} = {pulled}", f"if not ({rest}.is_proper and {message}.is_proper):"]
            body += [f"    return Scaled({message}, None)"]
            pulled, scale = message, f"{rest}.logpdf({peak}) - {message}.logpdf({message}.mean)"
        m = self._types([self._out, *others], d.PointMass)
        return self._rule(name, m, {}, f"Scaled[{returns}]", [*body, f"return Scaled({pulled}, {scale})"])

    def _joint_of_inputs(self) -> Stub:
        form, inputs, out = self._form, self._subject.spec.inputs, identifier(self._out)
        total = out if form.offset == "0" else f"{out}.shifted({_negated(form.offset)})"
        coefficients = {name: each.code for name, each in form.coefficients.items()}
        body = [
            f"return linear_joint({total}, {_mapping({n: identifier(n) for n in inputs})}, {_mapping(coefficients)})"
        ]
        return self._rule(inputs, self._types(self._ranks, d.PointMass), {}, "Distribution", body)

    def _ties(self, cluster: tuple[str, ...]) -> tuple[dict[str, str], str]:
        """The coefficients of a cluster's members in the residual, and the mean of the rest of it, negated."""
        coefficients = {self._out: "1"} | {name: _negated(each.code) for name, each in self._form.coefficients.items()}
        return {name: coefficients[name] for name in cluster}, self._sums(n for n in self._ranks if n not in cluster)[0]

    def _joint(self, cluster: tuple[str, ...]) -> Stub:
        (coefficients, mean), size = self._ties(cluster), f"{identifier(self._out)}.dimension"
        noise = self._reader.local("noise")
        body = [
            f"{noise} = {self._normal}({self._vector(mean, size)}, {self._noise.replace(SIZE, size)})",
            f"return linear_joint({noise}, {_mapping({n: identifier(n) for n in cluster})}, {_mapping(coefficients)})",
        ]
        known = {name: (d.PointMass,) for name in self._ranks if name not in cluster}
        return self._rule(cluster, self._types(cluster), known, "Distribution", body)

    def _from_marginals(self, cluster: tuple[str, ...], drafts: Drafts) -> list[Stub]:
        """The energy, and the messages towards what sets the noise, where only `cluster` is joint."""
        form, rest = self._form, self._rest
        coefficients, mean = self._ties(cluster)
        if cluster:
            q: Inputs = {name: (d.PointMass,) for name in self._ranks if name not in cluster}
            q[cluster] = (d.MultivariateNormal,)
            ranks = [self._ranks[name] for name in cluster]
            image = (
                f"linear_image(q_{'_'.join(cluster)}, [{', '.join(coefficients.values())}], {ranks=}, rank={form.rank})"
            )
            line = f"{rest} = {image}" + f".shifted({_negated(mean)})" * (mean != "0")
        else:
            q, line = (
                self._types(self._ranks, d.PointMass),
                f"{rest} = {self._normal}({', '.join(self._sums(self._ranks))})",
            )
        if self._noise == form.noise:
            size = f"{rest}.dimension"
            noise = f"{self._normal}({self._vector('0', size)}, {self._noise.replace(SIZE, size)})"
            return [self._rule(None, {}, q, "Value", [line, f"return {noise}.cross_entropy({rest})"])]
        ((monomial, number),) = form.precision.items()
        logs = {p.power(p.LOG, *statistic.names): exponent / 2 for statistic, exponent in monomial}
        square = p.multiply(form.precision, {p.power(MEAN_SQUARE): -0.5})
        density = Density(p.add(square, logs, {(): math.log(number / math.tau) / 2}), {p.power(MEAN_SQUARE): 1.0})
        writer = _OfNoise(
            self._subject, density, drafts, {name for name, types in self._parameters.items() if len(types) == 1}
        )
        writer.given, writer.line = q, [line, f"{self._reader.local(MEAN_SQUARE)} = {rest}.second_moment"]
        rules = [writer.energy()]
        for name in sorted(p.names_in(monomial) - self._subject.known):
            with suppress(NoClosedForm):
                rules.append(writer.message(name))
                drafts.obstacles.pop(name, None)
        return rules


class _OfNoise(MeanField):
    """Mean-field rules for what sets the noise. `given` types the other inputs, and `line` finds their residual."""

    given: dict[Value, tuple[type, ...]]
    line: list[str]

    def inputs(self, reader: Reader) -> dict[Value, tuple[type, ...]]:
        taken = {name for key in self.given for name in ([key] if isinstance(key, str) else key)}
        return self.given | {name: types for name, types in super().inputs(reader).items() if name not in taken}

    def mean_square(self, reader: Reader) -> list[str]:
        return list(self.line)

    def logscale(self, name: str) -> None:
        return None


def _mapping(codes: dict[str, str]) -> str:
    return f"{{{', '.join(f'{name!r}: {code}' for name, code in codes.items())}}}"
