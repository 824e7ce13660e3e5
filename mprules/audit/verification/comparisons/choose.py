"""Choosing how to compare a result with the right answer."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from mprules.audit.verification.cases.examples import example, usual_for
from mprules.audit.verification.checks.invoke import Outcome
from mprules.audit.verification.comparisons.residuals import (
    Comparison,
    Energies,
    LogDensities,
    Moments,
    ScaledCloud,
    Statistics,
)
from mprules.distributions import Composite, FactorizedCluster, LogPdf, PointMass, domains, prod, prod_logscale
from mprules.distributions.draws import Draw, Style
from mprules.numerics.adapters import is_proper
from mprules.numerics.joints import blocks_of, cloud_of, draws_of, has_density, log_density_of
from mprules.numerics.marginalise import Marginalised
from mprules.numerics.tables import (
    Array,
    Cloud,
    OutOfReach,
    Quantity,
    Table,
    choices,
    concatenate,
    cross,
    independent,
    length,
    select,
)
from mprules.rules.definition.integrand import Integrand, NoAnswer
from mprules.rules.spec.rule import Kind

_MOST_CHOICES = 64
_STEP, _LEAST_SINGULAR_VALUE = 1e-5, 1e-6
"""For a Jacobian by central differences, and for its rank."""


def exact_comparisons(integrand: Integrand, outcome: Outcome, draw: Draw) -> Iterator[Comparison]:
    """The comparisons that may settle whether the result is exact, the cheapest first."""
    kind, result = integrand.kind, outcome.value
    if kind is Kind.ENERGY:
        yield Energies(integrand)
    elif draw.style is Style.VAGUE:
        # Moments may be infinite here, so only densities can be compared.
        if not has_density(result, integrand.free) or (integrand.is_constrained and kind is Kind.MARGINAL):
            raise NoAnswer
        yield by_log_densities(integrand, outcome, draw)
    elif integrand.is_forward:
        is_step = integrand.output.domain.discrete and any(not v.domain.discrete for v in integrand.hidden)
        if not is_step and not isinstance(result, LogPdf) and is_proper(result):
            yield by_moments(integrand, outcome, draw, order=4)
        if has_density(result, integrand.free):
            yield by_log_densities(integrand, outcome, draw)
        if isinstance(result, LogPdf) and is_proper(result):
            yield by_moments(integrand, outcome, draw, order=4)
    elif not integrand.is_constrained:
        if has_density(result, integrand.free) or kind is Kind.MESSAGE:
            yield by_log_densities(integrand, outcome, draw)
        else:
            yield by_moments(integrand, outcome, draw, order=2)
    elif kind is Kind.MARGINAL:
        yield _constrained_joint(integrand, outcome, draw)
    else:
        if has_density(result, integrand.free):
            yield by_log_densities(integrand, outcome, draw)
        if not (domain := integrand.free[0].domain).discrete:
            if domain.rank == 0 or domain.name == domains.real_vector.name:
                yield _singular_message(integrand, draw)
            yield from _inverse(integrand, outcome, draw)


def trial_points(integrand: Integrand, outcome: Outcome | None, draw: Draw, count: int) -> Table:
    """Where to compare densities. Binary and one-hot variables take every value. The rest take `count` values from
    all over their domain, that of the valid point, and some from where the result has its mass."""
    others = [variable for variable in integrand.free if not variable.is_choice]
    classes = cross(*({v: choices(v.shape)} for v in integrand.free if v.is_choice))
    if length(classes) > _MOST_CHOICES:
        classes = select(classes, draw.rng.permutation(length(classes))[:_MOST_CHOICES])
    if not others:
        return classes
    tables = [
        {v: np.array([draw.value(v.domain, v.shape) for _ in range(count)]) for v in others},
        {variable: integrand.valid_point[variable] for variable in others},
    ]
    is_cheap = all(variable.domain.discrete for variable in integrand.hidden)
    is_interval = is_cheap and [variable.shape for variable in others] == [()]
    samples = draws_of(outcome.value, outcome.variables, draw.rng, 500 if is_interval else 2) if outcome else {}
    if samples.keys() >= set(others):
        tables.append({variable: samples[variable][:3] for variable in others})
        if is_interval:
            # Either side of the ends of the result's mass, where a wrong bound shows.
            low, high = samples[others[0]].min(), samples[others[0]].max()
            step = 1 if others[0].domain.discrete else (high - low) / 100
            tables.append({others[0]: np.array([low - step, low, high, high + step])})
    elif integrand.is_forward:
        tables.append({others[0]: integrand.typical_outputs(4)})
    points = concatenate(tables)
    return cross(classes, select(points, np.all([_is_inside(v, points[v]) for v in others], axis=0)))


def _is_inside(variable: Quantity, column: Array) -> Array:
    """Within the domain and, for a density, off its very edge, where a sample can land by rounding."""
    on_edge = np.isin(column.reshape(len(column), -1), variable.domain.bounds).any(1) & (not variable.domain.discrete)
    return np.asarray(variable.domain.holds(column) & ~on_edge)


def by_log_densities(integrand: Integrand, outcome: Outcome, draw: Draw) -> LogDensities:
    points = partial(trial_points, integrand, outcome, draw)
    return LogDensities(integrand, points(3 if integrand.hidden else 5), points, draw.style.is_extreme)


def by_moments(
    integrand: Integrand,
    outcome: Outcome,
    draw: Draw,
    order: int,
    reference: Any = None,
    statistics: Statistics | None = None,
) -> Moments:
    """The moments of the result, or of its product with `reference`."""

    def claim(outcome: Outcome, effort: int) -> ScaledCloud:
        if reference is None:
            scale = outcome.logscale if integrand.is_forward and outcome.logscale is not None else math.nan
            unnormalised = type(outcome.value) is LogPdf and not math.isnan(scale)
            return _cloud(integrand, outcome, effort, draw), scale + (outcome.value.log_integral if unnormalised else 0)

        def potential(table: Table) -> Any:
            return sum(log_density_of(each, outcome.variables, table) for each in (outcome.value, reference))

        return Marginalised(potential, {}, {outcome.variables[0]: reference}, max(1, effort)).cloud(), math.nan

    truth = partial(integrand.posterior, reference=reference, guide=outcome.value)
    return Moments(integrand, truth, claim, order, reference, statistics)


def _cloud(integrand: Integrand, outcome: Outcome, effort: int, draw: Draw) -> Cloud:
    if not is_proper(outcome.value):
        raise OutOfReach("its result is improper, and has no moments to compare")
    left_out = {v: integrand.known[v] for v in integrand.targets if v not in outcome.variables}
    return independent([cloud_of(outcome.value, outcome.variables, effort, draw.rng), Cloud(left_out, np.ones(1))])


def reference_for(integrand: Integrand, draw: Draw) -> Any:
    """A proper distribution of a message's target, to multiply it by."""
    return example(usual_for(integrand.free[0].domain), integrand.free, Draw(draw.rng))


def _singular_message(integrand: Integrand, draw: Draw) -> Moments:
    """A message that lies on a point or a plane has no density, so its product with one is compared."""
    reference = reference_for(integrand, draw)

    def claim(outcome: Outcome, effort: int) -> ScaledCloud:
        try:
            product = outcome.value if isinstance(outcome.value, PointMass) else prod(reference, outcome.value)
        except (NotImplementedError, ValueError) as error:
            raise OutOfReach(f"its result has no density, and no product with one ({error})") from None
        scale = math.nan
        if outcome.logscale is not None and reference.logpdf(product.mean) > -math.inf:
            scale = outcome.logscale + prod_logscale(reference, outcome.value)
        return cloud_of(product, outcome.variables, effort, draw.rng), scale

    return Moments(integrand, partial(integrand.posterior, reference=reference), claim, 2, reference)


def _inverse(integrand: Integrand, outcome: Outcome, draw: Draw) -> Iterator[Moments]:
    """The output was computed from the valid point. If it determines the target, that point is the answer."""
    (target,), point = integrand.free, integrand.valid_point
    if integrand.hidden or not isinstance(outcome.value, PointMass):
        return
    steps = _STEP * np.eye(target.size).reshape(-1, *target.shape)
    moved = [integrand.outputs(cross(integrand.known, {target: point[target] + sign * steps})) for sign in (1, -1)]
    jacobian = (moved[0] - moved[1]).reshape(target.size, -1) / (2 * _STEP)
    if np.isfinite(jacobian).all() and np.linalg.matrix_rank(jacobian, tol=_LEAST_SINGULAR_VALUE) == target.size:
        is_square = jacobian.shape[0] == jacobian.shape[1]
        right = (Cloud({target: point[target]}, np.ones(1)), -np.linalg.slogdet(jacobian)[1] if is_square else math.nan)

        def claim(outcome: Outcome, effort: int) -> ScaledCloud:
            return _cloud(integrand, outcome, effort, draw), math.nan if outcome.logscale is None else outcome.logscale

        yield Moments(integrand, lambda _: right, claim, 1)


def _constrained_joint(integrand: Integrand, outcome: Outcome, draw: Draw) -> Moments:
    """A joint on the level set of an observed output. If its entropy includes the Jacobian, that is compared too."""
    result = outcome.value
    counts_jacobian = isinstance(result, FactorizedCluster) and result.log_jacobian != 0
    counts_jacobian |= any(isinstance(part, Composite) for _, part in blocks_of(result, outcome.variables))

    def truth(effort: int) -> ScaledCloud:
        cloud, log_evidence = integrand.posterior(effort)
        return cloud, log_evidence - cloud.weights @ integrand.log_messages(cloud.table, integrand.messages)

    def claim(outcome: Outcome, effort: int) -> ScaledCloud:
        return _cloud(integrand, outcome, effort, draw), outcome.value.entropy() if counts_jacobian else math.nan

    return Moments(integrand, truth, claim, 2)
