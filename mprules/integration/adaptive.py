"""Adaptive integration in one and two dimensions."""

import math
from functools import cache

import numpy as np

from mprules.integration.integrals import Array, Integrals, LogIntegrand, collected, evaluate, log_sum_by, stretched

_MOST_BISECTIONS = 40


@cache
def _clenshaw_curtis(intervals: int) -> tuple[Array, Array]:
    """Points on [-1, 1], the ends included, and their weights. Every other point makes the rule of half the order."""
    order = np.arange(intervals + 1)
    angles = np.pi * order / intervals
    chebyshev_integrals = np.array([0.0 if n % 2 else 2 / (1 - n * n) for n in order])
    return -np.cos(angles), np.linalg.solve(np.cos(np.outer(order, angles)), chebyshev_integrals)


def by_bisection(h: LogIntegrand, count: int, effort: int, panels: int, tolerance: float) -> Integrals:
    """Halve each panel until it is resolved, which finds jumps, kinks and several narrow peaks."""
    (nodes, fine), (_, coarse) = _clenshaw_curtis(16), _clenshaw_curtis(8)
    reach, log_tolerance = 8.0 + effort, math.log(tolerance)
    half = reach / panels
    rows = np.arange(count).repeat(panels)
    middles = np.tile(np.linspace(half - reach, reach - half, panels), count) + 0.0137 * (1 + effort)
    settled: list[tuple[Array, Array, Array]] = []
    found = np.full(count, -np.inf)
    for depth in range(_MOST_BISECTIONS + 1):
        z, log_steps = stretched(middles[:, None] + half * nodes, 2.0)
        logs = evaluate(h, z[..., None], rows) + log_steps + math.log(half)
        if depth == 0:
            at_ends = logs.reshape(count, -1)[:, [0, -1]].max(1)
        peak = logs.max(1)
        scaled = np.nan_to_num(np.exp(logs - peak[:, None]))
        log_mass = peak + np.log(scaled @ fine)
        log_error = peak + np.log(abs(scaled @ fine - scaled[:, ::2] @ coarse))
        # A peak far narrower than the spacing shows only as a steep rise in the logarithm.
        rise = peak - np.where(np.isfinite(logs), logs, np.inf).min(1)
        inner = ~np.isin(logs.argmax(1), (0, len(nodes) - 1))
        hidden = np.where(inner & (rise > 50), peak + rise / 4, -np.inf)
        allowed = np.logaddexp(found, log_sum_by(rows, log_mass, count))[rows] + log_tolerance
        again = (np.maximum(log_error, hidden) > allowed) & (depth < _MOST_BISECTIONS)
        settled.append((rows[~again].repeat(len(nodes)), z[~again].ravel(), (logs[~again] + np.log(fine)).ravel()))
        found = np.logaddexp(found, log_sum_by(rows[~again], log_mass[~again], count))
        if not again.any():
            break
        half /= 2
        rows, middles = rows[again].repeat(2), (middles[again, None] + [-half, half]).ravel()
    rows, points, logs = map(np.concatenate, zip(*settled, strict=True))
    integrals = collected(rows, points[:, None], logs, count)
    return integrals._replace(logs=np.where(at_ends > found - 6, np.nan, integrals.logs))


def nested(h: LogIntegrand, count: int, effort: int) -> Integrals:
    """Bisection within bisection, since a grid converges slowly across an edge."""
    panels, tolerance = 3 + effort, 10.0 ** -(2 + effort)

    def inner(rows: Array, first: Array) -> Integrals:
        def along(lines: Array, second: Array) -> Array:
            return h(rows[lines], np.hstack([first[lines], second]))

        return by_bisection(along, len(rows), effort, panels, tolerance / 30)

    def outer_integrand(rows: Array, first: Array) -> Array:
        logs = inner(rows, first).logs
        return np.where(np.isnan(logs), -np.inf, logs)

    outer = by_bisection(outer_integrand, count, effort, panels, tolerance)
    heavy = np.flatnonzero(outer.shares > tolerance * 1e-4) if outer.shares.any() else np.arange(1)
    lines = inner(outer.rows[heavy], outer.points[heavy])
    sources = heavy[lines.rows]
    points = np.hstack([outer.points[sources], lines.points])
    return Integrals(outer.logs, outer.rows[sources], points, outer.shares[sources] * lines.shares)
