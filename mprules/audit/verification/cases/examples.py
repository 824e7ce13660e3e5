"""An example of each family.

Examples are spread out, yet have the moments that rules use: E[1/x] for a gamma, E[X⁻¹] for a Wishart.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from mprules import distributions as ours
from mprules.audit.verification.cases.admitted_families import ON_ANY_SCALAR
from mprules.audit.verification.cases.guess_constructor import undeclared_example
from mprules.distributions import Distribution, Domain, PointMass, domains
from mprules.distributions.draws import Draw, Style
from mprules.numerics.adapters import (
    has_light_tails,
    is_ours,
    is_proper,
    is_undeclared,
    samples_of,
    support_of,
)
from mprules.numerics.tables import Array, Block, OutOfReach, Quantity

_NARROW = 0.02
"""The relative standard deviation of a concentrated distribution."""


def example(
    cls: Any, block: Block, draw: Draw, centre: Array | None = None, from_definition: Callable[[], Any] | None = None
) -> Any:
    """A proper `cls` over the block, with its mass in the domain. A concentrated one lies about `centre`, if given."""
    variable = block[0]
    if len(block) > 1 and variable.domain.discrete:
        variable = Quantity("", None, cls.support, tuple(max(2, each.size) for each in block))
    elif len(block) > 1:
        variable = Quantity("", None, domains.real_vector, (sum(each.size for each in block),))
    if issubclass(cls, PointMass):
        return PointMass(draw.value(variable.domain, variable.shape) if centre is None else centre)
    if cls is ours.Flat:
        return ours.Flat()
    if cls in ON_ANY_SCALAR:
        parts = [example(usual_for(variable.domain), block, draw, centre) for _ in range(2)]
        return ours.LogPdf.of(parts[0]) if cls is ours.LogPdf else cls(draw.probabilities(2), parts)
    if is_undeclared(cls) and not hasattr(cls, "example"):
        return undeclared_example(cls, variable, draw, from_definition)
    narrow = draw.style is Style.NARROW
    for _ in range(20):
        with suppress(ValueError):
            if narrow and centre is None:
                centre = draw.value(variable.domain, variable.shape)
            made = _make(cls, variable, draw, centre if narrow else None)
            if is_proper(made) and _lies_in(made, variable):
                return made
            # A family wider than the domain, such as a normal on a positive interface, fits when concentrated.
            narrow, centre = True, None
    raise OutOfReach(f"no {cls.__name__} was found that lies in the domain {variable.domain.name} of {variable.label}")


def usual_for(domain: Domain) -> type:
    """A class whose mass can lie in a continuous domain."""
    if domain.rank:
        if domain.name != domains.real_vector.name:
            raise OutOfReach(f"there is no usual density on the domain {domain.name} to weigh its result by")
        return ours.MvNormalMeanCovariance
    low, high = np.isfinite(domain.bounds)
    return ours.Beta if low and high else ours.GammaShapeRate if low else ours.NormalMeanVariance


def _lies_in(distribution: Any, variable: Quantity) -> bool:
    if variable.domain.test is None or (support_of(distribution) or domains.real).name == variable.domain.name:
        return True
    samples = samples_of(distribution, variable.shape, np.random.default_rng(0), 50)
    if samples is not None and isinstance(distribution, ours.UnivariateNormal):
        samples = distribution.mean + 4 * (samples - distribution.mean)
    return samples is None or bool(variable.domain.holds(samples).all())


def _make(cls: Any, variable: Quantity, draw: Draw, centre: Array | None) -> Any:
    if hasattr(cls, "example"):
        return cls.example(draw.rng, variable.shape)
    for family, recipe in _RECIPES.items():
        if issubclass(cls, family) and (is_ours(cls) or issubclass(cls, ours.ExponentialFamily)):
            with suppress(TypeError, AttributeError):
                return _readable(ours.convert(recipe(variable, draw, centre), cls))
    for _ in range(10):
        if has_light_tails(made := _from_parameters(cls, variable.shape, draw), variable):
            break
    return made


def _readable(distribution: Distribution) -> Distribution:
    """With parameters of four digits."""
    rounded = []
    for param in distribution.params:
        largest = float(np.max(np.abs(param))) or 1.0
        rounded.append(np.round(param, 3 - int(np.floor(np.log10(largest)))))
    return type(distribution)(*rounded)


def _from_parameters(cls: type[Distribution], shape: tuple[int, ...], draw: Draw) -> Distribution:
    sizes = dict(zip(cls.support.sizes, shape, strict=False))
    usual = shape[0] if shape else 3
    plain = Draw(draw.rng)
    params = []
    for domain in (each.alternatives[0] for each in cls.parameters.values()):
        named = [size if isinstance(size, int) else sizes.get(size, usual) for size in domain.sizes]
        unnamed = shape if len(shape) == domain.rank else (usual,) * domain.rank
        params.append(plain.value(domain, tuple(named) or unnamed))
    return cls(*params)


def _normal(variable: Quantity, draw: Draw, centre: Array | None) -> Distribution:
    if centre is not None:
        return ours.NormalMeanVariance(centre, _NARROW**2 * draw.between(0.5, 2))
    return ours.NormalMeanVariance(draw.real(), draw.between(0.3, 3.5) * draw.scale(12, 0.01))


def _multivariate_normal(variable: Quantity, draw: Draw, centre: Array | None) -> Distribution:
    if centre is not None:
        return ours.MvNormalMeanCovariance(centre, draw.definite(variable.size, _NARROW**2))
    mean = draw.value(domains.real_vector, variable.shape)
    return ours.MvNormalMeanCovariance(mean, draw.definite(variable.size, draw.scale(12, 0.01)))


def _shape_and_mean(draw: Draw, centre: Array | None, least: float) -> tuple[float, float]:
    if centre is not None:
        return draw.between(0.5, 2) / _NARROW**2, abs(float(centre))
    return draw.between(least, 7), draw.positive()


def _gamma(_variable: Quantity, draw: Draw, centre: Array | None) -> Distribution:
    shape, mean = _shape_and_mean(draw, centre, 2.3)
    if draw.style is Style.VAGUE and centre is None:
        shape = draw.between(0.55, 0.85)
    return ours.GammaShapeRate(shape, float(f"{shape / mean:.3g}"))


def _inverse_gamma(_variable: Quantity, draw: Draw, centre: Array | None) -> Distribution:
    shape, mean = _shape_and_mean(draw, centre, 3.3)
    return ours.InverseGamma(shape, float(f"{(shape - 1) * mean:.3g}"))


def _concentrations(variable: Quantity, draw: Draw, centre: Array | None) -> Array:
    if centre is not None:
        return centre / _NARROW**2
    scale = draw.scale(20, 1)
    return np.reshape([draw.between(2.1 * scale, 7 * scale) for _ in range(variable.size)], variable.shape)


def _beta(variable: Quantity, draw: Draw, centre: Array | None) -> Distribution:
    if centre is not None and not 0 < centre < 1:
        centre = draw.value(domains.unit_interval, ())
    shares = (None, None) if centre is None else (centre, 1 - centre)
    return ours.Beta(*(_concentrations(variable, draw, share) for share in shares))


def _degrees_and_mean(variable: Quantity, draw: Draw, centre: Array | None) -> tuple[float, Array]:
    if centre is not None:
        return 2 / _NARROW**2, centre
    return variable.shape[0] + draw.between(4.1, 7), draw.value(domains.positive_definite, variable.shape)


def _wishart(variable: Quantity, draw: Draw, centre: Array | None) -> Distribution:
    df, mean = _degrees_and_mean(variable, draw, centre)
    return ours.Wishart(df, mean / df)


def _inverse_wishart(variable: Quantity, draw: Draw, centre: Array | None) -> Distribution:
    df, mean = _degrees_and_mean(variable, draw, centre)
    return ours.InverseWishart(df, mean * (df - variable.shape[0] - 1))


def _uniform(variable: Quantity, draw: Draw, centre: Array | None) -> Distribution:
    if centre is not None:
        return ours.Uniform(centre - _NARROW, centre + _NARROW)
    return ours.Uniform(*sorted(float(draw.value(variable.domain, ())) for _ in range(2)))


_RECIPES: dict[type, Callable[[Quantity, Draw, Array | None], Distribution]] = {
    ours.UnivariateNormal: _normal,
    ours.MultivariateNormal: _multivariate_normal,
    ours.Gamma: _gamma,
    ours.InverseGamma: _inverse_gamma,
    ours.Beta: _beta,
    ours.Dirichlet: lambda *given: ours.Dirichlet(_concentrations(*given)),
    ours.DirichletCollection: lambda *given: ours.DirichletCollection(_concentrations(*given)),
    ours.Wishart: _wishart,
    ours.InverseWishart: _inverse_wishart,
    ours.Uniform: _uniform,
    ours.Poisson: lambda _, draw, __: ours.Poisson(
        draw.between(*(130, 300) if draw.style is Style.LARGE else (0.4, 5))
    ),
}
