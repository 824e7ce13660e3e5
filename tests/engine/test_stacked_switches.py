"""A mixture's components in one batch, against a call for each component and against updates in numpy."""

import numpy as np
import pytest
from scipy import special

from mprules import Model, Stochastic, define_average_energy, define_factor_node, define_message_update_rule, infer
from mprules.distributions import PointMass
from mprules.engine.topology import stacks
from stdrules import (
    Bernoulli,
    Beta,
    Categorical,
    Dirichlet,
    GammaShapeRate,
    MvNormalMeanCovariance,
    MvNormalMeanPrecision,
    NormalMeanPrecision,
    NormalMeanVariance,
    Poisson,
    Wishart,
)

RNG = np.random.default_rng(0)
N, K = 24, 3
CLASSES = np.arange(N) % K
Y = RNG.normal(3.0 * CLASSES)
POINTS = RNG.normal(3.0 * CLASSES[:, None], size=(N, 2))
VOTES = np.where(RNG.random((N, 4)) < 0.7, CLASSES[:, None], RNG.integers(K, size=(N, 4))) * 1.0
START = {"z": Categorical(0.7 * np.eye(K)[CLASSES] + 0.1)}


def with_gaps(data):
    data = np.array(data, float)
    data.flat[[1, 6, 7]] = np.nan
    return data


def normal_parts(g):
    with g.plate(K):
        return g.add("mean", NormalMeanVariance, 0, 100), g.add("precision", GammaShapeRate, 2, 1)


def switch(g, **observed):
    return g.add("z", Categorical, g["shares"], **observed)


def numbers(g, y=Y, **observed):
    mean, precision = normal_parts(g)
    with g.plate(N):
        z = switch(g, **observed)
        g.add("y", NormalMeanPrecision, mean[z], precision[z], observed=y)


def vectors(g, y=POINTS):
    with g.plate(K):
        mean = g.add("mean", MvNormalMeanCovariance, np.zeros(2), 100 * np.eye(2))
        precision = g.add("precision", Wishart, 3, np.eye(2))
    with g.plate(N):
        z = switch(g)
        g.add("y", MvNormalMeanPrecision, mean[z], precision[z], observed=y)


def shared_noise_and_known_means(g):
    noise = g.add("noise", GammaShapeRate, 2, 1)
    with g.plate(K) as k:
        mean = k.each([0.0, 3.0, 6.0])
    with g.plate(N):
        g.add("y", NormalMeanPrecision, mean[switch(g)], noise, observed=Y)


def own_noise(g):
    mean, _ = normal_parts(g)
    with g.plate(N):
        g.add("y", NormalMeanPrecision, mean[switch(g)], g.add("noise", GammaShapeRate, 2, 1), observed=Y)


def options_with_other_readers(g):
    mean, precision = normal_parts(g)
    g.add("calibration", NormalMeanVariance, mean[0], 0.5, observed=0.2)
    with g.plate(N):
        z = switch(g)
        g.add("y", NormalMeanPrecision, mean[z], precision[z], observed=Y)
        g.add("count", Poisson, precision[z], observed=CLASSES)


def hierarchy(g):
    centre = g.add("centre", NormalMeanVariance, 0, 100)
    with g.plate(K):
        mean = g.add("mean", NormalMeanVariance, centre, 10)
    with g.plate(N):
        g.add("y", NormalMeanVariance, mean[switch(g)], 1, observed=Y)


def chain(g):
    mean, precision = normal_parts(g)
    with g.plate(K):
        moves = g.add("moves", Dirichlet, np.ones(K))
    with g.plate(N) as t:
        z = g.add("z", Categorical, moves[t.previous("z", start=np.eye(K)[0])])
        g.add("y", NormalMeanPrecision, mean[z], precision[z], observed=Y)


def votes(g, data=VOTES):
    with g.plate(4), g.plate(K):
        confusion = g.add("confusion", Dirichlet, np.ones(K))
    with g.plate(N):
        z = switch(g)
        with g.plate(4) as rater:
            g.add("vote", Categorical, confusion[rater, z], observed=data)


def votes_in_rows(g):
    """The last items and the last rater have none."""
    item, rater = np.nonzero(np.tri(N - 2, 3))
    with g.plate(4), g.plate(K):
        confusion = g.add("confusion", Dirichlet, np.ones(K))
    with g.plate(N):
        z = switch(g)
    with g.plate(len(item)) as t:
        g.add("vote", Categorical, confusion[t.each(rater), z[t.each(item)]], observed=VOTES[item, rater])


def binary_votes(g):
    with g.plate(4), g.plate(2):
        rate = g.add("rate", Beta, 1, 1)
    with g.plate(N):
        z = g.add("z", Bernoulli, 0.4)
        with g.plate(4) as rater:
            g.add("vote", Bernoulli, rate[rater, z], observed=with_gaps(VOTES == 0))
    return {"z": Bernoulli(0.2 + 0.6 * (CLASSES == 0))}


def one_class_for_all(g):
    mean, precision = normal_parts(g)
    z = switch(g)
    with g.plate(N):
        g.add("y", NormalMeanPrecision, mean[z], precision[z], observed=Y / 10)
    return {"z": Categorical([0.5, 0.3, 0.2])}


def latent_output(g):
    mean, precision = normal_parts(g)
    with g.plate(N):
        z = switch(g)
        g.add("y", NormalMeanVariance, g.add("x", NormalMeanPrecision, mean[z], precision[z]), 0.1, observed=Y)
    g.factorisation = ["shares", "mean", "precision", "z", "x"]


MODELS = {
    "numbers with gaps": lambda g: numbers(g, with_gaps(Y)),
    "some classes seen": lambda g: numbers(g, observed=np.where(np.arange(N) < 5, CLASSES, np.nan)),
    "votes with gaps": lambda g: votes(g, with_gaps(VOTES)),
    "vectors with gaps": lambda g: vectors(g, np.where(np.arange(N)[:, None] == 4, np.nan, POINTS)),
} | {
    each.__name__: each
    for each in (
        *(numbers, vectors, shared_noise_and_known_means, own_noise, options_with_other_readers, hierarchy, chain),
        *(votes, votes_in_rows, binary_votes, one_class_for_all, latent_output),
    )
}


def run(fill, **options):
    g = Model(factorisation="mean-field")
    g.add("shares", Dirichlet, np.ones(K))
    return infer(g, init=fill(g) or START, iterations=4, **options)


def number_of_calls(fill):
    calls = []
    run(fill, callbacks={"after_rule": calls.append})
    return len(calls)


@pytest.mark.parametrize("name", MODELS)
def test_one_batch_gives_what_a_call_for_each_component_does(name, monkeypatch):
    stacked, fewer = run(MODELS[name], free_energy=True), number_of_calls(MODELS[name])
    monkeypatch.setattr(stacks, "MOST_IN_ALL", 0)
    apart = run(MODELS[name], free_energy=True)
    assert fewer < number_of_calls(MODELS[name])
    np.testing.assert_allclose(stacked.free_energy, apart.free_energy, rtol=1e-12)
    assert stacked.free_energy_shares == pytest.approx(apart.free_energy_shares, abs=1e-10)
    for variable, expected in apart.posteriors.items():
        np.testing.assert_allclose(stacked.posteriors[variable].mean, expected.mean, rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("is_batched", [True, False])
def test_an_authors_rule_gets_each_option_in_its_own_parametrisation(is_batched):
    @define_factor_node(type=Stochastic, interfaces=["out", "centre"])
    def blurred(centre):
        return MvNormalMeanCovariance(centre, np.eye(2))

    @define_message_update_rule(blurred, "centre", q=["out"], batched=is_batched)
    def towards_centre(out: PointMass) -> MvNormalMeanCovariance:
        return MvNormalMeanCovariance(out.value, np.eye(2))

    @define_average_energy(blurred, q=["out", "centre"], batched=is_batched)
    def energy(out: PointMass, centre: MvNormalMeanCovariance) -> float:
        mean, covariance = centre.params
        return (((out.value - mean) ** 2).sum(-1) + np.einsum("...ii", covariance)) / 2 + np.log(2 * np.pi)

    def fill(g, *node):
        with g.plate(K):
            mean = g.add("mean", MvNormalMeanCovariance, np.zeros(2), 100 * np.eye(2))
        with g.plate(N):
            g.add("y", node[0], mean[switch(g)], *node[1:], observed=POINTS)

    own = run(lambda g: fill(g, blurred), free_energy=True)
    standard = run(lambda g: fill(g, MvNormalMeanPrecision, np.eye(2)), free_energy=True)
    np.testing.assert_allclose(own.free_energy, standard.free_energy, rtol=1e-10)


def test_votes_with_gaps_follow_the_updates_in_numpy():
    said = with_gaps(VOTES)[..., None] == np.arange(K)
    z = START["z"].p
    for _ in range(4):
        shares, confusion = 1 + z.sum(0), 1 + np.einsum("nk,nrc->rkc", z, said)
        logs = special.digamma(confusion) - special.digamma(confusion.sum(-1, keepdims=True))
        z = special.softmax(special.digamma(shares) + np.einsum("rkc,nrc->nk", logs, said), 1)
    posteriors = run(MODELS["votes with gaps"]).posteriors
    np.testing.assert_allclose(posteriors["confusion"].a, confusion, rtol=1e-10)
    np.testing.assert_allclose(posteriors["z"].p, z, rtol=1e-10)
