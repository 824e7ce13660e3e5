"""Every standard node in tiny models, against sums over a grid. The nodes come from the registry."""

from contextlib import suppress
from itertools import product

import numpy as np
import pytest

import stdrules
from mprules import Model, ModelError, RuleNotFoundError, infer
from mprules.distributions import MissingOperationError, PointMass
from mprules.rules.resolve.registry import registry

MATRIX, TABLE = np.array([[1.3, 0.4], [0.4, 0.9]]), np.array([[0.7, 0.4], [0.3, 0.6]])
VALUES = {
    "real": lambda i: 0.4 + 0.9 * i,
    "positive": lambda i: 9.5 - 0.8 * i,
    "unit_interval": lambda i: 0.35,
    "binary": lambda i: 1 - i % 2,
    "count": lambda i: 7,
    "one_hot": lambda i: np.eye(2)[i % 2],
    "simplex": lambda i: TABLE[:, 0],
    "real_vector": lambda i: np.array([0.5, -0.8]) + 0.7 * i,
    "positive_vector": lambda i: np.array([2.5, 4.0]),
    "real_matrix": lambda i: np.array([[0.5, -0.8], [1.1, 0.3]]),
    "positive_matrix": lambda i: 9 * TABLE,
    "positive_definite": lambda i: MATRIX * (1 + i),
    "positive_semidefinite": lambda i: MATRIX * (1 + i),
    "column_stochastic": lambda i: TABLE,
}
PRIORS = {
    "real": [(stdrules.NormalMeanVariance, 0.6, 0.8)],
    "positive": [(stdrules.GammaShapeRate, 90.0, 7.0), (stdrules.InverseGamma, 90.0, 990.0)],
    "unit_interval": [(stdrules.Beta, 9.0, 14.0)],
    "binary": [(stdrules.Bernoulli, 0.3)],
    "one_hot": [(stdrules.Categorical, TABLE[:, 1])],
    "simplex": [(stdrules.Dirichlet, [9.0, 14.0])],
    "real_vector": [(stdrules.MvNormalMeanCovariance, [0.2, -0.4], MATRIX / 40)],
    "positive_definite": [(stdrules.Wishart, 80.0, MATRIX / 80), (stdrules.InverseWishart, 80.0, MATRIX * 80)],
    "column_stochastic": [(stdrules.DirichletCollection, 40 * TABLE)],
}
PRIORS["positive_semidefinite"] = PRIORS["positive_definite"]
WIDER = {("ConditionalTable", "a"): np.hstack([TABLE, TABLE[::-1] ** 2 / (TABLE**2).sum(0)])}
WIDER["MatrixNormalWeightedMeanPrecision", "precision"] = np.kron(MATRIX, MATRIX) + np.eye(4)
TOLERANCE = 1e-4
SPECS = [spec for spec in registry.nodes() if spec.origin.module.startswith("stdrules.")]
IMPROPER = [stdrules.Uninformative]
KNOWN_INPUTS = [stdrules.GammaCollection]
STEPS = [stdrules.GreaterThan, stdrules.Between, stdrules.BothAbove, stdrules.Max]
"""This grid is too coarse for a step or a kink. test_comparisons.py has a fine one."""
IN_OTHER_FILES = [stdrules.Autoregressive, stdrules.GCV, stdrules.HalfCauchy]
"""They have no density, no mean, or no exact posterior."""
IN_OTHER_FILES += [stdrules.MvNormalGamma, stdrules.MvNormalWishart, stdrules.ConjugateRegression]
IN_OTHER_FILES += [stdrules.ConjugateMvNormal, stdrules.GaussianCoupling]


def grid(prior):
    """Values and their probabilities: all of a choice's, or an even grid in unconstrained coordinates."""
    shape = prior.event_shape
    if prior.support.is_choice:
        return list(np.eye(2)) if shape else [0, 1], prior.probabilities
    chart = prior.support.chart(shape, prior.support.bounds)
    draws = chart.coordinates(prior.sample(np.random.default_rng(0), 2000))
    steps = np.array([*product(np.linspace(-7, 7, {1: 57, 2: 29, 3: 15}[chart.size]), repeat=chart.size)])
    steps = steps[np.linalg.norm(steps, axis=1) <= 7]
    values, log_jacobian = chart.values(draws.mean(0) + steps @ np.linalg.cholesky(np.atleast_2d(np.cov(draws.T))).T)
    weights = np.exp(prior.logpdf(values) + log_jacobian)
    return list(values), weights / weights.sum()


def total_moments(weights, means, variances=0.0):
    mean = np.tensordot(weights, np.array(means, float), 1)
    return mean, np.tensordot(weights, (np.array(means) - mean) ** 2 + variances, 1)


class TinyModel:
    """The node with at most one latent input. A continuous function's output is seen through normal noise."""

    def __init__(self, spec, known, latent=None, prior=None):
        self.spec, self.known, self.latent, self.prior = spec, known, latent, prior
        self.is_noisy = spec.is_deterministic and not spec.domain(spec.output).discrete
        self.values, self.weights = grid(prior[0](*prior[1:])) if prior else ([None], np.ones(1))
        self.outputs = [self.output_at(value) for value in self.values]
        self.seen = self.likelihood(self.outputs[self.weights.argmax()]).sample(np.random.default_rng(1))

    def __repr__(self):
        return f"{self.spec.name} with {self.latent} ~ {self.prior} and {self.known}"

    def arguments(self, latent):
        given = self.known | ({self.latent: latent} if self.latent else {})
        members = {name: [value for slot, value in given.items() if slot[0] == name] for name in self.spec.inputs}
        return [each if name in self.spec.groups else each[0] for name, each in members.items()]

    def output_at(self, value):
        output = self.spec.function(*self.arguments(value))
        return PointMass(output) if self.spec.is_deterministic else output

    def noise(self, shape):
        return (stdrules.MvNormalMeanCovariance, 30 * MATRIX) if shape else (stdrules.NormalMeanVariance, 0.7)

    def likelihood(self, output):
        family, spread = self.noise(output.event_shape)
        return family(output.value, spread) if self.is_noisy else output

    def run(self, is_observed):
        g = Model()
        arguments = self.arguments(g.add("x", *self.prior) if self.prior else None)
        if is_observed and self.is_noisy:
            family, spread = self.noise(np.shape(self.seen))
            g.add("y", family, g.add("out", self.spec.node, *arguments), spread, observed=self.seen)
        else:
            g.add("out", self.spec.node, *arguments, **({"observed": self.seen} if is_observed else {}))
        return infer(g, ctx={"rng": 0})

    def predicted(self, weights):
        means, variances = zip(*((each.mean, each.variance) for each in self.outputs), strict=True)
        return total_moments(weights, means, np.array(variances))

    def answers(self):
        """Check all that is not refused, and name it."""
        with suppress(ModelError):
            self.check(self.run(False).posteriors["out"], self.predicted(self.weights))
            yield "prediction"
        with suppress(RuleNotFoundError, MissingOperationError, ModelError):
            result = self.run(True)
            joint = self.weights * np.exp([self.likelihood(each).logpdf(self.seen) for each in self.outputs])
            if self.prior:
                self.check(result.posteriors["x"], total_moments(joint / joint.sum(), self.values))
            yield "posterior"
            with suppress(ModelError):
                assert result.log_evidence == pytest.approx(np.log(joint.sum()), abs=TOLERANCE), self
                yield "evidence"
            if result.is_exact:
                later = result.posteriors["out"] if self.is_noisy else result.predictions["out"]
                self.check(later, self.predicted(joint / joint.sum()))

    def check(self, found, expected):
        mean, variance = expected
        assert np.all(abs(found.mean - mean) <= TOLERANCE * variance**0.5 + 1e-12), (self, found, expected)
        assert found.variance == pytest.approx(variance, rel=10 * TOLERANCE, abs=1e-12), self


def tiny_models(spec):
    """One for each choice of the inputs' domains that the definition takes, each input, and each prior for it."""
    members = range(max(2, spec.min_group_length))
    slots = [(name, k) for name in spec.inputs for k in (members if name in spec.groups else [None])]
    for chosen in product(*(spec.domain(name).alternatives for name in spec.inputs)):
        names = {name: domain.name for name, domain in zip(spec.inputs, chosen, strict=True)}
        known = {slot: WIDER.get((spec.name, slot[0]), VALUES[names[slot[0]]](i)) for i, slot in enumerate(slots)}
        try:
            model = TinyModel(spec, known)
        except ValueError:
            continue
        yield model
        for slot in (slot for slot in slots if slot[1] in (None, 1)):
            for prior in PRIORS.get(names[slot[0]], []):
                with suppress(ValueError):  # The prior reaches values that the node refuses.
                    yield TinyModel(spec, known, slot, prior)


@pytest.mark.parametrize(
    "spec", [each for each in SPECS if each.node not in IMPROPER + STEPS + IN_OTHER_FILES], ids=lambda spec: spec.name
)
def test_a_node_is_right_or_refuses(spec):
    answers = {model: set(model.answers()) for model in tiny_models(spec)}
    with_latent = [found for model, found in answers.items() if model.prior and spec.node not in KNOWN_INPUTS]
    assert {"prediction", "posterior", "evidence"} in (with_latent or answers.values()), answers


def test_an_improper_prior_leaves_the_likelihood_and_predicts_nothing():
    g = Model()
    g.add("y", stdrules.NormalMeanVariance, g.add("x", stdrules.Uninformative), 2.0, observed=3.0)
    g.add("u", stdrules.Probit, g.add("v", stdrules.Uninformative))
    result = infer(g)
    assert (result.posteriors["x"].mean, result.posteriors["x"].variance) == pytest.approx((3, 2))
    with pytest.raises(ModelError, match="no proper distribution"):
        _ = result.posteriors["u"].mean
