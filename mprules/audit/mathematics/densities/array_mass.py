"""The mass of a density over vectors or matrices: in closed form, on a grid, or by importance sampling."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from mprules.audit.mathematics.densities.mass import LogDensity, Mass, NoMass, finite_or_zero
from mprules.integration.charts import Chart, Definite
from mprules.integration.integrals import Array, stretched
from mprules.integration.methods import if_gaussian, normal_rule, rotation

_FITS, _POINTS_PER_FIT = 12, 150
_ENOUGH_TO_FIT = 0.2
"""The effective share of the points at which their weighted moments are trusted."""
_FINEST_STEPS = {2: 0.15, 3: 0.4}
"""Of a grid, in each dimension that has one."""
_RADII, _DIRECTIONS, _DEPTH = np.arange(4.0, 15.0), 40, 9.0
_NEARLY_SINGULAR, _SINGULAR = 1e-7, 1e-13
_KNEE, _FRINGE = 3.0, 0.8
_REPLICATES, _SCATTERED_POINTS = 6, 24_000


def on_chart(log_density: LogDensity, chart: Chart, landmarks: Array, most_points: int, may_be_normal: bool) -> Mass:
    """Over two or more coordinates. `landmarks` are values that may lie near the mass."""

    def log_integrand(u: Array) -> Array:
        values, log_jacobian = chart.values(u)
        return finite_or_zero(log_density(values) + log_jacobian)

    rng, size = np.random.default_rng(0), chart.size
    centre, root = _frame(log_integrand, chart.coordinates(landmarks) if len(landmarks) else np.zeros((1, size)), rng)
    log_stretch = np.linalg.slogdet(root)[1]
    if may_be_normal and (exact := if_gaussian(lambda _, z: log_integrand(centre + z @ root.T), 1, size, effort=2)):
        u = centre + exact.points @ root.T
        values, log_jacobian = chart.values(u)
        if not log_jacobian.any():  # The rule is exact for polynomials in the coordinates alone.
            weights = normal_rule(size)[1][None]
            return Mass(values, log_integrand(u), weights, float(exact.logs[0] + log_stretch), is_polynomial_rule=True)
    if size in _FINEST_STEPS:
        radius = _radius(lambda z: log_integrand(centre + z @ root.T), size, rng)
        z, log_volumes, cruder = _grid(size, radius, most_points, rng)
    else:
        z, log_volumes, cruder = _scattered(size, most_points, rng)
    u = centre + z @ root.T
    values, log_jacobian = chart.values(u)
    if isinstance(chart, Definite):  # Mass on matrices that rounding has made singular is lost.
        cruder.append(_is_well_conditioned(values))
    return Mass.of(values, log_integrand(u) - log_jacobian, log_volumes + log_jacobian + log_stretch, cruder)


def on_inverses(log_density: LogDensity, chart: Definite, most_points: int) -> Mass:
    """Through the density of the inverse matrix, which for some families is the smoother."""

    def of_inverse(inverses: Array) -> Array:
        logs = np.full(len(inverses), -np.inf)
        regular = _is_well_conditioned(inverses, _SINGULAR)
        jacobian = (chart.d + 1) * np.linalg.slogdet(inverses[regular])[1]
        logs[regular] = log_density(np.linalg.inv(inverses[regular])) - jacobian
        return logs

    mass = on_chart(of_inverse, chart, np.zeros(0), most_points, may_be_normal=False)
    logs = mass.logs + (chart.d + 1) * np.linalg.slogdet(mass.points)[1]
    return replace(mass, points=np.linalg.inv(mass.points), logs=logs)


def _is_well_conditioned(matrices: Array, least: float = _NEARLY_SINGULAR) -> Array:
    """Whether the determinant of the correlations is above `least`."""
    log_diagonal = np.log(np.diagonal(matrices, 0, 1, 2)).sum(1)
    return np.asarray(np.linalg.slogdet(matrices)[1] - log_diagonal > math.log(least))


def _radius(log_integrand: LogDensity, size: int, rng: np.random.Generator) -> float:
    """How far a grid must reach for the tails not to matter to a second moment."""
    directions = rng.standard_normal((_DIRECTIONS, size))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    distances = stretched(_RADII, _KNEE)[0]
    logs = log_integrand((distances[:, None, None] * directions).reshape(-1, size)).reshape(len(distances), -1).max(1)
    matters = logs + (size + 2) * np.log(distances) > log_integrand(np.zeros((1, size)))[0] - _DEPTH
    return float(min(_RADII[matters].max(initial=_RADII[0]) + 1, _RADII[-1]) / _FRINGE)


def _frame(log_integrand: LogDensity, starts: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Roughly the centre of the mass and a square root of its covariance, by tempered importance sampling."""
    size = starts.shape[1]
    starts = np.vstack([starts[np.isfinite(starts).all(1)], np.zeros(size)])
    centre, root = starts[log_integrand(starts).argmax()], np.eye(size)
    count, settled = _POINTS_PER_FIT * size, 0
    for _ in range(_FITS):
        z = 1.3 * rng.standard_normal((count, size))
        logs = log_integrand(centre + z @ root.T) + (z**2).sum(1) / (2 * 1.3**2)
        if np.isfinite(logs).sum() <= 2 * size:
            root = root / 2
            continue
        for power in 0.6 ** np.arange(40):
            weights = np.exp(power * (logs - logs.max()))
            weights /= weights.sum()
            if _ENOUGH_TO_FIT * np.isfinite(logs).sum() * (weights @ weights) < 1:
                break
        mean = weights @ z
        covariance = (weights * (z - mean).T) @ (z - mean) + 1e-4 * np.eye(size)
        centre, root = centre + root @ mean, root @ np.linalg.cholesky(covariance)
        if (settled := settled + (power == 1)) == 2:
            break
    if not np.isfinite(root).all():
        raise NoMass("its mass was not found")
    return centre, root


def _grid(size: int, radius: float, most_points: int, rng: np.random.Generator) -> tuple[Array, Array, list[Array]]:
    """The trapezoidal rule in a ball, turned so that its lines miss any kink. Cruder rules take every other line."""
    ball = math.pi ** (size / 2) / math.gamma(size / 2 + 1)
    step = max(_FINEST_STEPS[size], radius * (ball / most_points) ** (1 / size))
    axis = np.arange(-int(radius / step), int(radius / step) + 1)
    indices = np.stack(np.meshgrid(*[axis] * size), -1).reshape(-1, size)
    indices = indices[step * np.linalg.norm(indices, axis=1) <= radius]
    z, log_steps = stretched(step * (indices + rng.uniform(-0.5, 0.5, size)), _KNEE)
    halves = [2.0 * (line % 2) for line in (*indices.T, indices.sum(1))]
    is_inner = step * np.linalg.norm(indices, axis=1) < _FRINGE * radius
    # A grid is far better than its halves where the density is smooth, and about twice as good where it is not.
    cruder = [(1 + half) / 2 for half in halves]
    return z @ rotation(size, rng), log_steps.sum(1) + size * math.log(step), [*cruder, is_inner]


def _scattered(size: int, most_points: int, rng: np.random.Generator) -> tuple[Array, Array, list[Array]]:
    """Randomly shifted Kronecker sequences, spread with heavier tails than a normal's. Each is a cruder rule."""
    count = min(most_points, _SCATTERED_POINTS) // _REPLICATES
    primes = [n for n in range(2, 20 * size) if all(n % k for k in range(2, math.isqrt(n) + 1))][:size]
    uniform = (np.arange(count)[:, None] * np.sqrt(primes) + rng.random((_REPLICATES, 1, size))) % 1
    t = ndtri(uniform.reshape(-1, size))
    z, log_steps = stretched(1.05 * t, 2.2)
    log_volumes = (log_steps + t**2 / 2 + math.log(1.05 * math.sqrt(2 * math.pi))).sum(1) - math.log(len(t))
    replicate = np.arange(_REPLICATES).repeat(count)
    # The average of the replicates is closer to the truth than each of them is.
    cruder = [0.6 + 0.4 * _REPLICATES * (replicate == index) for index in range(_REPLICATES)]
    return z, log_volumes, cruder
