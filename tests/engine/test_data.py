"""Data as users hold it: with gaps, masks, indexes and columns that are not numbers."""

import datetime
import io

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

from mprules import Model, ModelError, Stream, infer
from stdrules import (
    Categorical,
    Dirichlet,
    MvNormalMeanCovariance,
    MvNormalMeanPrecision,
    NormalMeanVariance,
    NormalMixture,
    Wishart,
)

NOISE = np.array([[0.5, 0.2, 0.1], [0.2, 0.4, -0.1], [0.1, -0.1, 0.6]])
STEP = np.array([[0.3, 0.1, 0.0], [0.1, 0.2, 0.05], [0.0, 0.05, 0.4]])


def with_gaps(n, seed=0, share=0.35):
    rng = np.random.default_rng(seed)
    return np.where(rng.random((n, 3)) < share, np.nan, rng.normal(size=(n, 3)))


def conditioned(states, y):
    """By dense algebra, for y = state + noise: the states' means, y's means and variances, and the log evidence."""
    seen, total = ~np.isnan(y.ravel()), states + np.kron(np.eye(len(y)), NOISE)
    inverse = np.linalg.inv(total[np.ix_(seen, seen)])
    weights = inverse @ y.ravel()[seen]
    variances = (total - total[:, seen] @ inverse @ total[seen]).diagonal()
    found = [each.reshape(y.shape) for each in (states[:, seen] @ weights, total[:, seen] @ weights, variances)]
    return *found, multivariate_normal(cov=total[np.ix_(seen, seen)]).logpdf(y.ravel()[seen])


def walk(n):
    steps = np.arange(1, n + 1)
    return np.kron(np.ones((n, n)), np.eye(3)) + np.kron(np.minimum.outer(steps, steps), STEP)


@pytest.mark.parametrize("loops", ["exact", "propagate"])
@pytest.mark.parametrize(("n", "seed"), [(1, 0), (2, 1), (12, 2), (120, 3)])
@pytest.mark.parametrize("is_chain", [False, True])
def test_partly_missing_vectors_in_a_plate(n, seed, is_chain, loops):
    y, g = with_gaps(n, seed), Model()
    x = g.add("start", MvNormalMeanCovariance, np.zeros(3), np.eye(3))
    with g.plate(n) as t:
        if is_chain:
            x = g.add("x", MvNormalMeanCovariance, t.previous("x", start=x), STEP)
        g.add("y", MvNormalMeanCovariance, x, NOISE, observed=y)
    result, gaps = infer(g, free_energy=True, loops=loops), np.isnan(y)
    states, means, variances, evidence = conditioned(walk(n) if is_chain else np.kron(np.ones((n, n)), np.eye(3)), y)
    assert np.allclose(result.posteriors[x].mean, states)
    assert np.allclose(result.predictions["y"].mean[gaps], means[gaps])
    assert np.allclose(result.predictions["y"].variance[gaps], variances[gaps])
    assert np.allclose([result.log_evidence, -result.free_energy[-1]], evidence)
    assert result.is_exact


def test_partly_missing_vectors_in_a_filter():
    y, g = with_gaps(12), Model()
    x = g.add("x", MvNormalMeanCovariance, g.add("before", MvNormalMeanCovariance, np.zeros(3), np.eye(3)), STEP)
    g.add("y", MvNormalMeanCovariance, x, NOISE, observed=...)
    stream, energies = Stream(g, feedback={"before": "x"}), []
    stream.subscribe_free_energy(energies.append)
    for n, posteriors in enumerate(stream.run(y), 1):
        states, means, _, evidence = conditioned(walk(n), y[:n])
        gaps = np.isnan(y[n - 1])
        assert np.allclose(posteriors["x"].mean, states[-1])
        assert np.allclose(stream.posterior("y").mean[gaps], means[-1, gaps])
        assert np.isclose(-sum(energies), evidence)


@pytest.mark.parametrize("factorisation", ["mean-field", [["precision"]]])
def test_partly_missing_vectors_in_a_variational_run(factorisation):
    """A precision that the prior all but fixes must give the means of the exact model."""
    y, g = with_gaps(30), Model()
    mean = g.add("mean", MvNormalMeanCovariance, np.zeros(3), np.eye(3))
    prior = Wishart(1e8, np.linalg.inv(NOISE) / 1e8)
    precision = g.add("precision", Wishart, *prior.params)
    with g.plate(len(y)):
        g.add("y", MvNormalMeanPrecision, mean, precision, observed=y)
    result = infer(
        g,
        factorisation=factorisation,
        free_energy=True,
    )
    states, means, _, evidence = conditioned(np.kron(np.ones((30, 30)), np.eye(3)), y)
    assert np.allclose(result.posteriors["mean"].mean, states[0], atol=1e-5)
    assert np.allclose(result.predictions["y"].mean[np.isnan(y)], means[np.isnan(y)], atol=1e-5)
    assert (np.diff(result.free_energy) < 1e-5).all()
    assert abs(result.free_energy[-1] + evidence) < 1e-4


@pytest.mark.parametrize("factorisation", ["mean-field", [["mean"]]])
def test_missing_entries_do_not_count_as_observed_under_a_factorisation(factorisation):
    y, g = np.ones((100, 2)), Model()
    y[5:, 0] = np.nan
    mean = g.add("mean", MvNormalMeanCovariance, np.zeros(2), np.eye(2))
    with g.plate(100):
        g.add("y", MvNormalMeanCovariance, mean, np.eye(2), observed=y)
    assert infer(g, factorisation=factorisation).posteriors["mean"].variance == pytest.approx([1 / 6, 1 / 101])


def test_only_a_real_vector_can_be_partly_missing():
    g = Model()
    with pytest.raises(ModelError, match="only a real vector"):
        g.add("y", Categorical, g.add("p", Dirichlet, [1, 1, 1]), observed=[0, np.nan, 0])


def mean_of(y):
    g = Model()
    m = g.add("m", NormalMeanVariance, 0, 1e12)
    with g.plate(len(y)):
        g.add("y", NormalMeanVariance, m, 1.0, observed=y)
    return infer(g).posteriors["m"].mean


def column(text, **options):
    return pd.read_csv(io.StringIO(text), skip_blank_lines=False, **options)["y"]


@pytest.mark.parametrize(
    "y",
    [
        [1, pd.NA, 3],
        (1.0, np.ma.masked, 3.0),
        list(np.ma.masked_equal([1, -999, 3], -999)),
        np.array([1, pd.NA, 3], dtype=object),
        pd.Series([1, pd.NA, 3]),
        pd.Series([1, None, 3], dtype="category"),
        pd.array([1, None, 3], dtype="Int64"),
        column("y\n1\nNA\n3\n", dtype_backend="numpy_nullable"),
        column("y\n 1\n\n3.0\n", dtype=str),
    ],
)
def test_every_mark_of_a_missing_value(y):
    assert np.isclose(mean_of(y), 2)


@pytest.mark.parametrize(
    ("y", "fix"),
    [
        (pd.Series(pd.to_datetime(["2024-01-01", None])), "origin"),
        (pd.Series(pd.date_range("2024", periods=2, tz="UTC")), "origin"),
        (pd.Series(pd.period_range("2024", periods=2, freq="M")), "origin"),
        (pd.Series(pd.date_range("2024", periods=2)).astype("category"), "origin"),
        ([datetime.date(2024, 1, 1), None], "origin"),
        ([np.datetime64(1, "ns"), None], "origin"),
        (np.ma.masked_all(2, "timedelta64[s]"), "seconds"),
        (pd.Series(pd.to_timedelta([1, None], unit="s")), "seconds"),
        (pd.Series([1 + 2j, 3]), "np.real"),
        ([np.complex128(1j), None], "np.real"),
        (column("x;y\n0;1\n0;2,5\n", sep=";"), r"'2,5' at \[1\].*decimal="),
        (column("y\n1\n-\n"), r"'-' at \[1\].*na_values="),
    ],
)
def test_columns_that_are_not_real_numbers_are_refused_with_the_fix(y, fix):
    with pytest.raises(ModelError, match=fix):
        mean_of(y)
    with pytest.raises(ModelError, match=fix), (g := Model()).plate(2) as t:
        t.each(y) * g.add("slope", NormalMeanVariance, 0, 1)


def test_columns_with_different_indexes_are_refused():
    table = pd.DataFrame({"x": [1.0, 2, 3], "y": [2.0, 4, 6]})
    g = Model()
    slope = g.add("slope", NormalMeanVariance, 0, 1e12)
    with g.plate(3) as t:
        mean = t.each(table.x) * slope
        with pytest.raises(ModelError, match="different indexes"):
            t.each(table[::-1])
        with pytest.raises(ModelError, match="different indexes"):
            g.add("y", NormalMeanVariance, mean, 1.0, observed=table.y[::-1])
        g.add("y", NormalMeanVariance, mean, 1.0, observed=...)
    with pytest.raises(ModelError, match="different indexes"):
        infer(g, data={"y": table.y[::-1]})
    assert np.isclose(infer(g, data={"y": table.y}).posteriors["slope"].mean, 2)
    with pytest.raises(ModelError, match="different indexes"):
        g.add("v", MvNormalMeanCovariance, table.x, np.eye(3), observed=table.y[::-1])
    with pytest.raises(ModelError, match="different indexes"):
        g.add("v", MvNormalMeanCovariance, np.zeros(3), np.eye(3), observed=[table.x, table.y[::-1]])


def test_a_frame_streams_by_rows():
    table = pd.DataFrame({"day": pd.date_range("2024", periods=3), "x": [1, 2, 3], "y": pd.array([2, None, 6])})
    g = Model()
    g.add("y", NormalMeanVariance, g.data("x") * g.add("b", NormalMeanVariance, 0, 1e12), 1.0, observed=...)
    assert np.allclose([each["b"].mean for each in Stream(g, feedback={"b": "b"}).run(table)], 2)
    with pytest.raises(ModelError, match="'Y' does not wait"):
        next(Stream(g).run(table[["x", "y"]].rename(columns={"y": "Y"})))
    h = Model()
    h.add(
        "v",
        MvNormalMeanCovariance,
        h.add("m", MvNormalMeanCovariance, [0, 0], 1e6 * np.eye(2)),
        np.eye(2),
        observed=...,
    )
    *_, last = Stream(h, feedback={"m": "m"}).run(table[["x", "y"]])
    assert np.allclose(last["m"].mean, [2, 4])


@pytest.mark.parametrize("huge", [10**400, [1, 10**400]])
def test_a_whole_number_beyond_the_floats_is_refused(huge):
    with pytest.raises(ModelError, match="the largest float"):
        Model().add("y", NormalMeanVariance, 0, 1, observed=huge)


@pytest.mark.parametrize("is_chain", [False, True])
def test_a_missing_entry_says_nothing_of_its_rows_class(is_chain):
    g, centres, y = Model(factorisation="mean-field"), np.array([[0, 0], [1.5, 6]]), np.array([[1.0, np.nan], [0, 1]])
    with g.plate(2) as k:
        mean, moves = g.add("mean", MvNormalMeanCovariance, k.each(centres), 1e-9 * np.eye(2)), k.each([[0.5] * 2] * 2)
    with g.plate(2) as t:
        z = g.add("z", Categorical, moves[t.previous("z", start=[1, 0])] if is_chain else [0.5, 0.5])
        g.add("y", MvNormalMeanCovariance, mean[z], np.eye(2), observed=y)
    assert infer(g).posteriors["z"].p[0, 1] == pytest.approx(1 / (1 + np.exp(0.125 - 0.5)), abs=1e-6)


def test_a_mixture_node_that_would_take_a_missing_entry_as_seen_is_refused():
    g = Model()
    z, means = g.add("z", Categorical, [0.5, 0.5]), [np.zeros(2), np.ones(2)]
    g.add("y", NormalMixture, z, means, [np.eye(2)] * 2, observed=[1.0, np.nan])
    with pytest.raises(ModelError, match="by indexing"):
        infer(g, factorisation="mean-field")
