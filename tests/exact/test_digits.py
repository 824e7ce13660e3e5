"""Ill-conditioned models against arithmetic of 120 digits. Each answer is right to a thousandth of its deviation."""

import mpmath
import numpy as np
import pytest
from scipy.linalg import block_diag

from mprules import Model, ModelError, Stream, infer
from mprules.distributions import linalg
from mprules.elimination.triangular import independent_noises
from stdrules import GammaShapeRate, MvNormalMeanCovariance, NormalMeanPrecision, NormalMeanVariance, SoftDot

pytestmark = pytest.mark.slow

PRECISE = mpmath.mp.clone()
PRECISE.dps = 120


def exact(array):
    return PRECISE.matrix(np.asarray(array, float).tolist())


def floats(matrix):
    return np.array(matrix.tolist(), float)


def assert_right(mean, variance, true_mean, true_variance):
    np.testing.assert_array_less(abs(mean - true_mean), 1e-3 * np.sqrt(true_variance))
    np.testing.assert_allclose(variance, true_variance, rtol=2e-3)


def design(rng, n=30):
    """Regressors as people bring them."""
    kind = rng.integers(4)
    if kind == 0:
        return np.c_[np.ones(n), 10 ** rng.uniform(0, 9.5) + np.arange(n)]
    if kind == 1:
        return np.vander(rng.choice([10, 100, 2000]) + np.arange(n), rng.integers(2, 5))
    if kind == 2:
        return np.c_[np.ones(n), np.eye(3)[np.arange(n) % 3]]
    x = rng.normal(size=n)
    return np.c_[x, x + 10 ** rng.uniform(-9, 0) * rng.normal(size=n), rng.normal(size=n)]


def least_squares(X, y, noise, prior):
    """The posterior's mean and covariance, in high precision."""
    covariance = (exact(X).T * exact(X) / noise + PRECISE.eye(X.shape[1]) / prior) ** -1
    return covariance * exact(X).T * exact(y) / noise, covariance


def regression_case(seed):
    rng = np.random.default_rng(seed)
    X, noise, prior = design(rng), 10 ** rng.uniform(-4, 1), 10 ** rng.uniform(0, 20)
    y = np.linspace(1, 3, len(X)) ** 2 + noise**0.5 * rng.normal(size=len(X))
    return X, y, noise, prior


@pytest.mark.parametrize("form", ["dot", "soft dot", "scalars"])
@pytest.mark.parametrize("seed", range(16))
def test_a_regression_keeps_its_digits(seed, form):
    X, y, noise, prior = regression_case(seed)
    mean, covariance = least_squares(X[:-1], y[:-1], noise, prior)
    y[-1] = np.nan
    g, d = Model(), X.shape[1]
    if form == "scalars":
        weights = [g.add(f"w{j}", NormalMeanVariance, 0, prior) for j in range(d)]
    else:
        w = g.add("w", MvNormalMeanCovariance, np.zeros(d), prior * np.eye(d))
    with g.plate(len(y)) as t:
        if form == "soft dot":
            g.add("y", SoftDot, w, t.each(X), 1 / noise, observed=y)
        else:
            fit = (
                t.each(X) @ w if form == "dot" else sum(each * t.each(x) for each, x in zip(weights, X.T, strict=True))
            )
            g.add("y", NormalMeanVariance, fit, noise, observed=y)
    result = infer(g)
    found = [
        np.hstack([getattr(each, moment) for each in result.posteriors.values()]) for moment in ("mean", "variance")
    ]
    assert_right(*found, floats(mean)[:, 0], floats(covariance).diagonal())
    spread = floats(exact(X) * covariance * exact(X).T).diagonal() + noise
    assert_right(result.predictions["y"].mean, result.predictions["y"].variance, floats(exact(X) * mean)[:, 0], spread)
    X, y = exact(X[:-1]), exact(y[:-1])
    misfit = ((y.T * y)[0] - (y.T * X * mean)[0]) / noise
    log_volume = len(y) * PRECISE.log(2 * PRECISE.pi * noise) - PRECISE.log(PRECISE.det(covariance / prior))
    assert result.log_evidence == pytest.approx(-float(misfit + log_volume) / 2, abs=1e-3, rel=1e-8)


def smoothed(A, Q, z, noise, vague, y):
    """Rauch-Tung-Striebel."""
    A, Q, z = exact(A), exact(Q), exact(z)
    mean, covariance, steps = PRECISE.zeros(len(z), 1), PRECISE.eye(len(z)) * vague, []
    for value in y:
        ahead, wide = A * mean, A * covariance * A.T + Q
        steps.append((mean, covariance, ahead, wide))
        gain = wide * z / ((z.T * wide * z)[0] + noise)
        mean, covariance = ahead + gain * (value - (z.T * ahead)[0]), wide - gain * z.T * wide
    found = []
    for earlier, spread, ahead, wide in reversed(steps):
        found.append((floats(mean)[:, 0], floats(covariance).diagonal()))
        gain = spread * A.T * wide**-1
        mean, covariance = earlier + gain * (mean - ahead), spread + gain * (covariance - wide) * gain.T
    return np.array(found[::-1]).transpose(1, 0, 2)


def chain_case(seed):
    rng = np.random.default_rng(seed)
    trend, season = (
        np.array([[1.0, 1], [0, 1]]),
        np.array([[1.0, 0, 0, 0], [0, -1, -1, -1], [0, 1, 0, 0], [0, 0, 1, 0]]),
    )
    cases = [(trend, [1.0, 0]), (season, [1.0, 1, 0, 0]), (np.eye(3) + np.eye(3, k=1), [1.0, 0, 0])]
    A, z = [*cases, (rng.normal(size=(3, 3)) / 2, rng.normal(size=3))][rng.integers(4)]
    shocks = 10 ** rng.uniform(-8, 0, len(A)) * (np.arange(len(A)) < rng.integers(1, 6))
    noise, vague = 10 ** rng.uniform(-6, 1), 10 ** rng.uniform(0, 14)
    y = rng.choice([0, 5, 1e4]) + noise**0.5 * rng.normal(size=12).cumsum()
    return A, np.diag(shocks), np.array(z), noise, vague, y


@pytest.mark.parametrize("seed", range(30))
def test_a_chain_with_a_vague_start_and_singular_noise_keeps_its_digits(seed):
    A, Q, z, noise, vague, y = case = chain_case(seed)
    g = Model()
    start = g.add("start", MvNormalMeanCovariance, np.zeros(len(A)), vague * np.eye(len(A)))
    with g.plate(len(y)) as t:
        x = g.add("x", MvNormalMeanCovariance, A @ t.previous("x", start=start), Q)
        g.add("y", NormalMeanVariance, z @ x, noise, observed=y)
    found = infer(g).posteriors["x"]
    assert_right(found.mean, found.variance, *smoothed(*case))


def late_regressors(kind, n=170):
    """Two of three are zero for a long time, so a vague prior meets their first data far from the start."""
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(n), 1e8 + np.arange(n), np.ones(n)] if kind == "timestamp" else rng.normal(size=(n, 3))
    X[:150, 1:] = 0
    return X, X @ [1, 0.5, 2] + rng.normal(size=n)


@pytest.mark.parametrize("callbacks", [{}, {"after_rule": id}])
@pytest.mark.parametrize(("kind", "vague"), [("timestamp", 1e6), ("timestamp", 1e10), ("random", 1e14)])
def test_a_filter_keeps_its_digits_when_a_regressor_starts_late(kind, vague, callbacks):
    X, y = late_regressors(kind)
    g = Model()
    w = g.add("w", MvNormalMeanCovariance, np.zeros(3), vague * np.eye(3))
    g.add("y", NormalMeanVariance, g.data("x", shape=(3,)) @ w, 1.0, observed=...)
    stream = Stream(g, feedback={"w": "w"}, callbacks=callbacks)
    found = [*stream.run({"x": x, "y": value} for x, value in zip(X, y, strict=True))][-1]["w"]
    mean, covariance = map(floats, least_squares(X, y, 1.0, vague))
    assert_right(found.mean, found.variance, mean[:, 0], covariance.diagonal())
    assert callbacks or stream.compiled_steps > 80


@pytest.mark.parametrize("callbacks", [{}, {"after_rule": id}])
@pytest.mark.parametrize("vague", [1e12, 1e14, 1e16])
def test_a_chain_keeps_its_digits_when_its_data_starts_late(vague, callbacks):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(900, 3)), rng.normal(size=900)
    y[:808] = np.nan
    g = Model()
    start = g.add("start", MvNormalMeanCovariance, np.zeros(3), vague * np.eye(3))
    with g.plate(len(y)) as t:
        w = g.add("w", MvNormalMeanCovariance, t.previous("w", start=start), 1e-20 * np.eye(3))
        g.add("y", NormalMeanVariance, t.each(X) @ w, 1.0, observed=y)
    found = infer(g, callbacks=callbacks).posteriors["w"][-1]
    mean, covariance = map(floats, least_squares(X[808:], y[808:], 1.0, vague))
    assert_right(found.mean, found.variance, mean[:, 0], covariance.diagonal())


@pytest.mark.parametrize("callbacks", [{}, {"after_rule": id}])
@pytest.mark.parametrize("vague", [1e15, 1e16])
def test_a_chain_keeps_its_digits_when_one_vague_entry_meets_its_data_late(vague, callbacks):
    n, rng = 250, np.random.default_rng(0)
    X, y = rng.normal(size=(n, 3)), rng.normal(size=n)
    X[:200, 2] = 0
    g = Model()
    start = g.add("start", MvNormalMeanCovariance, np.zeros(3), np.diag([1, 1, vague]))
    with g.plate(n) as t:
        w = g.add("w", MvNormalMeanCovariance, t.previous("w", start=start), np.eye(3) / 8)
        g.add("y", NormalMeanVariance, t.each(X) @ w, 1.0, observed=y)
    found = infer(g, callbacks=callbacks).posteriors["w"]
    steps, rows = np.diff(np.eye(n + 1), axis=0), np.c_[np.zeros((n, 3)), block_diag(*X)]
    precision = 8 * np.kron(steps.T @ steps, np.eye(3)) + rows.T @ rows + np.diag([1, 1, 1 / vague] + [0] * 3 * n)
    covariance = np.linalg.inv(precision)[3:]
    assert_right(found.mean.ravel(), found.variance.ravel(), covariance @ rows.T @ y, covariance.diagonal(3))


def filtered(A, vague, X, y):
    """The last mean and variances of a Kalman filter in which every noise is standard."""
    A, mean, covariance = exact(A), PRECISE.zeros(len(A), 1), PRECISE.eye(len(A)) * vague
    for z, value in zip(map(exact, X), y, strict=True):
        mean, covariance = A * mean, A * covariance * A.T + PRECISE.eye(len(A))
        if not np.isnan(value):
            gain = covariance * z / ((z.T * covariance * z)[0] + 1)
            mean, covariance = mean + gain * (value - (z.T * mean)[0]), covariance - gain * z.T * covariance
    return floats(mean)[:, 0], floats(covariance).diagonal()


@pytest.mark.parametrize(
    ("A", "vague", "gap"),
    [(np.eye(2), 1e14, slice(1, 15)), (np.array([[1.2, 0.3], [0.3, 1.2]]), 1.0, slice(100, 150))],
    ids=["vague start", "explosive"],
)
def test_a_filter_keeps_its_digits_across_a_gap(A, vague, gap):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(gap.stop + 2, 2)), rng.normal(size=gap.stop + 2)
    y[gap] = np.nan
    g = Model()
    before = g.add("before", MvNormalMeanCovariance, np.zeros(2), vague * np.eye(2))
    w = g.add("w", MvNormalMeanCovariance, A @ before, np.eye(2))
    g.add("y", NormalMeanVariance, g.data("x", shape=(2,)) @ w, 1.0, observed=...)
    stream = Stream(g, feedback={"before": "w"})
    found = [*stream.run({"x": x, "y": value} for x, value in zip(X, y, strict=True))][-1]["w"]
    assert_right(found.mean, found.variance, *filtered(A, vague, X, y))


def random_walk(start, Q, H, y):
    """The filtered and the smoothed means and variances, where `H[t] @ x` is observed with standard noise."""
    mean, covariance, steps = PRECISE.zeros(len(start), 1), exact(start), []
    for noise, h, value in zip(Q, map(exact, H), map(exact, y), strict=True):
        predicted = covariance + exact(noise)
        gain = predicted * h.T * (h * predicted * h.T + PRECISE.eye(h.rows)) ** -1
        mean, covariance = mean + gain * (value - h * mean), predicted - gain * h * predicted
        steps.append((mean, covariance, predicted))
    back = [(mean, covariance)]
    for (m, P, _), (_, _, predicted) in zip(steps[-2::-1], steps[:0:-1], strict=True):
        gain = P * predicted**-1
        back.append((m + gain * (back[-1][0] - m), P + gain * (back[-1][1] - predicted) * gain.T))
    return [np.stack([(floats(m)[:, 0], floats(P).diagonal()) for m, P, *_ in each], 1) for each in (steps, back[::-1])]


def assert_walks_right(form, start, Q, H, y):
    g, d, k = Model(), len(start), y.shape[1]
    x = g.add("start", MvNormalMeanCovariance, np.zeros(d), start)

    def step(name, before, noise, h, value):
        x = g.add(name, MvNormalMeanCovariance, before, noise)
        g.add(f"y of {name}", MvNormalMeanCovariance, h @ x, np.eye(k), observed=value)
        return x

    if form == "chain":
        with g.plate(len(y)) as t:
            step("x", t.previous("x", start=x), t.each(Q), t.each(H), y)
        found = infer(g).posteriors["x"]
        found = found.mean, found.variance
    else:
        if form == "unrolled":
            for t, row in enumerate(zip(Q, H, y, strict=True)):
                x = step(f"x{t}", x, *row)
            posteriors = [*map(infer(g).posteriors.get, (f"x{t}" for t in range(len(y))))]
        else:
            x = step("x", x, g.data("Q", (d, d)), g.data("H", (k, d)), ...)
            if form == "filter with a later state":
                g.add("later", 1.0 * x)
            name = "x" if form == "filter" else "later"
            rows = ({"Q": noise, "H": h, "y of x": value} for noise, h, value in zip(Q, H, y, strict=True))
            posteriors = [each[name] for each in Stream(g, feedback={"start": name}).run(rows)]
        found = np.stack([(each.mean, each.variance) for each in posteriors], 1)
    assert_right(*found, *random_walk(start, Q, H, y)[form in ("chain", "unrolled")])


FORMS = ["chain", "unrolled", "filter", "filter with a later state"]


def plain_walk(d, k, seed=0, n=110):
    rng = np.random.default_rng(seed)
    return np.eye(d), np.tile(np.eye(d) / 8, (n, 1, 1)), rng.normal(size=(n, k, d)), rng.normal(size=(n, k))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("size", "d", "k"), [(1e14, 2, 2), (2.0**47, 3, 3), (2.0**51, 3, 1), (2.0**51, 2, 2)])
def test_a_common_shock_leaves_the_small_noises_beside_it(size, d, k, form):
    start, Q, H, y = plain_walk(d, k)
    Q[100] = size + np.eye(d)
    assert_walks_right(form, start, Q, H, y)


@pytest.mark.parametrize("form", FORMS)
def test_a_start_that_is_vague_in_one_direction_is_not_taken_for_singular(form):
    start, *rest = plain_walk(2, 2, n=5)
    assert_walks_right(form, 1e14 * np.outer([1, 0.7], [1, 0.7]) + start, *rest)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("vague", "precise"), [(1e18, 1.0), (1.0, 1e9), (1e18, 1e8)])
def test_entries_that_data_shrink_unequally_keep_their_digits(vague, precise, form):
    start, Q, H, y = plain_walk(3, 1)
    start[2, 2], H[:100, :, 2] = vague, 0.0
    H[100, 0, 1] *= precise
    assert_walks_right(form, start, Q, H, y)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", [6, 16, 52, 445, 648, 1442])
def test_one_very_precise_observation_keeps_its_digits(seed, form):
    rng = np.random.default_rng(seed)
    start, Q, H, y = plain_walk(d := 2 + seed % 2, 1, seed, n=130)
    start[-1, -1], H[:121, :, -1] = 10 ** rng.uniform(0, 16), 0.0
    H[121, 0] *= 10 ** np.array([rng.uniform(5, 10), *rng.uniform(0, 4, d - 1)])
    y[121] *= abs(H[121, 0, 0]) ** rng.integers(2)
    assert_walks_right(form, start, Q, H, y)


@pytest.mark.parametrize("seed", range(6))
def test_a_filter_notices_a_variance_that_rounding_has_made_negative(seed):
    start, Q, H, y = plain_walk(3, 1, seed)
    start[2, 2], H[:100, :, 2] = 1e19, 0.0
    H[100, 0, :] *= 1e9, 1.0, 0.1
    assert_walks_right("filter", start, Q, H, y)


@pytest.mark.parametrize("batch", [(), (50,)])
def test_a_faint_correlation_with_a_vague_entry_is_no_pivot(batch):
    a, b = np.diag([1, 1, 1e18]), np.array([[1, 0.3, 1e-16], [0.3, 1, 2e-16], [1e-16, 2e-16, 1]])
    covariance = (exact(a) ** -1 + exact(b)) ** -1
    found, mean = linalg.parallel_sum(np.broadcast_to(a, (*batch, 3, 3)), b, np.ones(3))
    assert abs(found - floats(covariance)).max() < 1e-12
    assert abs(mean - floats(covariance * exact(a) ** -1).sum(1)).max() < 1e-12


def test_a_huge_noise_that_is_singular_but_for_rounding_stays_singular():
    v = np.random.default_rng(0).normal(size=(200, 2, 1))
    assert not independent_noises(1e15 * v @ v.mT)[1][:, 1].any()


def timestamps(soft):
    time, g = 1.7e9 + np.arange(60), Model()
    y = np.arange(60) / 30 + 0.1 * np.random.default_rng(0).normal(size=60)
    w, tau = g.add("w", MvNormalMeanCovariance, np.zeros(2), 1e24 * np.eye(2)), g.add("tau", GammaShapeRate, 1e-9, 1e-9)
    with g.plate(60) as t:
        row = t.each(np.c_[np.ones(60), time])
        g.add("y", *((SoftDot, w, row) if soft else (NormalMeanPrecision, row @ w)), tau, observed=y)
    return infer(g, factorisation="mean-field", init={"tau": GammaShapeRate(1, 1)}), np.polyfit(
        np.arange(60), y, 1, cov=True
    )


def test_a_variational_regression_on_timestamps_is_least_squares():
    result, (slopes, covariance) = timestamps(soft=False)
    assert_right(result.posteriors["w"].mean[1], result.posteriors["w"].variance[1], slopes[0], covariance[0, 0])


def test_it_is_refused_where_a_rule_must_read_the_covariance():
    with pytest.raises(ModelError, match=r"'w' are so nearly collinear.*Centre"):
        timestamps(soft=True)
