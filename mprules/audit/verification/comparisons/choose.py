"""Choosing how to compare a result with the right answer."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from mprules.audit.verification.cases.examples import example
from mprules.audit.verification.checks.invoke import Outcome
from mprules.audit.verification.comparisons.moments import Moments, ScaledCloud
from mprules.audit.verification.comparisons.residuals import Comparison, Energies, LogDensities, log_kernel
from mprules.distributions import Composite, FactorizedCluster, LogPdf, PointMass, domains, prod, prod_logscale
from mprules.distributions.draws import Draw, Style
from mprules.distributions.usual import spread_over, usual_for
from mprules.numerics.adapters import NORMALS, is_proper
from mprules.numerics.joints import blocks_of, cloud_of, has_density, has_fourth_moments, lies_on_points, log_density_of
from mprules.numerics.marginalise import Marginalised
from mprules.numerics.tables import Array, Cloud, OutOfReach, Table, cross, flatten, independent
from mprules.rules.definition.integrand import Integrand, NoAnswer
from mprules.rules.spec.rule import Kind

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
        yield LogDensities(integrand, outcome, draw)
    elif integrand.is_forward:
        yield from _forward(integrand, outcome, draw)
    elif not integrand.is_constrained:
        if has_density(result, integrand.free) or kind is Kind.MESSAGE:
            yield LogDensities(integrand, outcome, draw)
        else:
            yield by_moments(integrand, outcome, draw, order=2)
    elif kind is Kind.MARGINAL:
        yield _constrained_joint(integrand, outcome, draw)
    else:
        if has_density(result, integrand.free):
            yield LogDensities(integrand, outcome, draw)
        if not (domain := integrand.free[0].domain).discrete:
            if domain.rank == 0 or domain.name == domains.real_vector.name:
                yield _singular_message(integrand, draw)
            yield from _inverse(integrand, outcome, draw)


def _forward(integrand: Integrand, outcome: Outcome, draw: Draw) -> Iterator[Comparison]:
    """For the distribution of a deterministic output."""
    result, output = outcome.value, integrand.output.domain
    is_step = output.discrete and any(not v.domain.discrete for v in integrand.hidden)
    # The moments of a matrix take a grid, where a change of variables takes none.
    density_first = isinstance(result, LogPdf) or output.square
    if density_first and has_density(result, integrand.free):
        yield LogDensities(integrand, outcome, draw)
    if not is_step and is_proper(result) and has_fourth_moments(result, outcome.variables):
        yield by_moments(integrand, outcome, draw, order=4)
    if not density_first and has_density(result, integrand.free):
        yield LogDensities(integrand, outcome, draw)


def by_moments(
    integrand: Integrand,
    outcome: Outcome,
    draw: Draw,
    order: int,
    reference: Any = None,
    statistics: Callable[[Array], Array] | None = None,
    truth: Callable[[int], ScaledCloud] | None = None,
) -> Moments:
    """The moments of the result, or of its product with `reference`."""

    def claim(outcome: Outcome, effort: int) -> ScaledCloud:
        if reference is None:
            scale = outcome.logscale if integrand.is_forward and outcome.logscale is not None else math.nan
            unnormalised = type(outcome.value) is LogPdf and not math.isnan(scale)
            return _cloud(integrand, outcome, effort, draw), scale + (outcome.value.log_integral if unnormalised else 0)

        if isinstance(reference, NORMALS) and isinstance(outcome.value, NORMALS):
            with suppress(NotImplementedError, ValueError):
                return _cloud(integrand, outcome._replace(value=prod(reference, outcome.value)), effort, draw), math.nan

        def potential(table: Table) -> Any:
            about = (
                np.ravel(reference.mean)
                if isinstance(reference, NORMALS)
                else flatten(integrand.valid_point, integrand.free)[0]
            )
            return log_kernel(outcome, table, about) + log_density_of(reference, outcome.variables, table)

        return Marginalised(potential, {}, {outcome.variables[0]: reference}, max(1, effort)).cloud(), math.nan

    truth = truth or partial(integrand.posterior, reference=reference, guide=outcome.value)
    return Moments(integrand, truth, claim, order, reference, statistics)


def _cloud(integrand: Integrand, outcome: Outcome, effort: int, draw: Draw) -> Cloud:
    if not is_proper(outcome.value):
        raise OutOfReach("its result is improper, and has no moments to compare")
    left_out = {v: integrand.known[v] for v in integrand.targets if v not in outcome.variables}
    return independent([cloud_of(outcome.value, outcome.variables, effort, draw.rng), Cloud(left_out, np.ones(1))])


def reference_for(integrand: Integrand, draw: Draw) -> Any:
    """A proper distribution of a message's target, to multiply it by."""
    domain = integrand.free[0].domain
    return spread_over(domain) or example(usual_for(domain), integrand.free, Draw(draw.rng))


def _singular_message(integrand: Integrand, draw: Draw) -> Moments:
    """A message that lies on a point or a plane has no density, so its product with one is compared."""
    reference = reference_for(integrand, draw)

    def claim(outcome: Outcome, effort: int) -> ScaledCloud:
        if lies_on_points(outcome.value):
            table, weights = cloud_of(outcome.value, outcome.variables, effort, draw.rng)
            table = {variable: variable.domain.reduced(column) for variable, column in table.items()}
            logs = np.log(weights) + log_density_of(reference, outcome.variables, table)
            if (total := np.logaddexp.reduce(logs)) == -np.inf:
                return Cloud(table, weights), math.nan
            return Cloud(
                table, np.exp(logs - total)
            ), math.nan if outcome.logscale is None else outcome.logscale + total
        try:
            product = prod(reference, outcome.value)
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
    counts_jacobian &= integrand.is_deterministic

    def truth(effort: int) -> ScaledCloud:
        cloud, log_evidence = integrand.posterior(effort)
        return cloud, log_evidence - cloud.weights @ integrand.log_messages(cloud.table, integrand.messages)

    def claim(outcome: Outcome, effort: int) -> ScaledCloud:
        return _cloud(integrand, outcome, effort, draw), outcome.value.entropy() if counts_jacobian else math.nan

    return Moments(integrand, truth, claim, 2)
