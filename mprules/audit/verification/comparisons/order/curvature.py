"""The curvature of a first-order site. It need not be the exact one, but it must be one that some method gives."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from mprules.audit.verification.checks.invoke import Fault
from mprules.audit.verification.comparisons.calls import Call, Caller, Miss
from mprules.audit.verification.comparisons.order.ladder import SPREADS, Ladder
from mprules.audit.verification.comparisons.order.regression import Regression, at_means, output_given
from mprules.audit.verification.comparisons.order.tangents import cavity_region
from mprules.audit.verification.comparisons.rescale import means_scaled
from mprules.audit.verification.report.reproduction import numbers
from mprules.integration.methods import normal_rule
from mprules.numerics.tables import Array, OutOfReach, cross, split
from mprules.rules.definition.integrand import NoAnswer

_RUNGS_AND_EFFORTS = ((3, 0), (5, 2))
_RELATIVE, _ABSOLUTE = 0.02, 2e-4
"""Two curvatures are the same to this share, or this many nats over one ordinary standard deviation."""
_NONE = 5e-3
_REACH = np.array([0.1, 0.3, 0.6, 1, 1.5, 2.2, 3, 4.5, 7, 10])
"""The ordinary standard deviations from the mean at which a bound is tried."""
_BOUND_SLACK = 2e-3
_FARTHER = (3.0, -1.0, -3.0)
"""A slip that only adds curvature is a bound in places, so a bound is also tried at these multiples of the means."""


def require_known_curvature(ladder: Ladder) -> None:
    """Looked for on a cheap rung first, and before any blame on a finer one."""
    for index, effort in _RUNGS_AND_EFFORTS:
        if (unexplained := _unexplained(ladder, index, effort)) is None:
            return
        call = unexplained
    claimed, truth, _ = cavity_region(call).tangents(call, effort)
    found, exact = (numbers(-each.curvature.squeeze(), 4) for each in (claimed, truth))
    methods = "a linearisation, Fisher scoring or a lower bound"
    how = f": its slope is right, but its curvature {found} is neither the exact {exact} nor that of {methods}"
    raise Miss(call, how)


def _unexplained(ladder: Ladder, index: int, effort: int) -> Call | None:
    call, spread = ladder.rung(index), float(SPREADS[index])
    if _is_local_method(call, spread, effort, ladder.caller):
        return None
    if not _is_bound(call, spread, effort):
        return call
    for factor in _FARTHER:
        with suppress(Fault, NoAnswer, OutOfReach):
            far = ladder.at(means_scaled(ladder.case, factor), spread)
            if not (_is_bound(far, spread, effort) or _is_local_method(far, spread, effort, ladder.caller)):
                return far
    return None


def _is_local_method(call: Call, spread: float, effort: int, caller: Caller) -> bool:
    region = cavity_region(call)
    axes, (claimed, truth, _) = region.axes / spread, region.tangents(call, effort)
    found, exact = (axes.T @ each.curvature @ axes for each in (claimed, truth))
    slack = _ABSOLUTE + _RELATIVE * abs(found).max()
    if abs(found).max() < _NONE:
        return True
    # Where the exact message is not concave, methods add curvature in many ways.
    least_exact, least_found, least_added = np.linalg.eigvalsh([exact, found, found - exact])[:, 0]
    is_repaired = least_exact < -_ABSOLUTE < least_found and least_added > -slack
    if is_repaired and abs(found).max() <= abs(exact).max() + slack:
        return True
    for curvature in _curvatures(call, truth.curvature, caller):
        if any(abs(found - axes.T @ each @ axes).max() <= slack for each in (curvature, np.diag(curvature.diagonal()))):
            return True
    return False


def _curvatures(call: Call, exact: Array, caller: Caller) -> Iterator[Array]:
    """Those of Laplace's method, Gauss-Newton and Fisher scoring."""
    yield exact
    with suppress(OutOfReach, AttributeError):
        yield Regression.of(call, caller).site(call)[1]
    if not call.integrand.is_deterministic:
        point, region = at_means(call.case), cavity_region(call)
        outputs = output_given(point, call, caller)
        near = split(region.centre + normal_rule(region.axes.shape[1])[0] @ region.axes.T, call.integrand.free)
        rest = {variable: column for variable, column in point.items() if variable not in (*near, *outputs.table)}
        logs = caller.definition.log_density(cross(rest, near, outputs.table)).reshape(-1, len(outputs.weights))
        yield region.tangent(np.where(np.isfinite(logs).all(0), logs, 0.0) @ outputs.weights).curvature


def _is_bound(call: Call, spread: float, effort: int) -> bool:
    """Whether the site, made to touch the exact message at the cavity's mean, lies nowhere above it."""
    region = cavity_region(call)
    size = region.axes.shape[1]
    directions = np.vstack([np.eye(size), np.random.default_rng(0).normal(size=(2 * size - 2, size)) / size**0.5])
    steps = np.vstack([np.zeros(size), *(sign * reach * directions for reach in _REACH for sign in (1, -1))])
    inside = call.integrand.free[0].domain.holds(
        split(region.centre + steps / spread @ region.axes.T, call.integrand.free)[call.integrand.free[0]]
    )
    claimed, truth = (logs - logs[0] for logs in region.logs(call, steps[inside] / spread, effort))
    slack = _BOUND_SLACK * (np.linalg.norm(steps[inside], axis=1) + abs(claimed))
    return not (np.isfinite(truth) & (claimed - truth > slack)).any()
