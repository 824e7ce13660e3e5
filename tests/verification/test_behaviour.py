"""What is found by running a rule, whatever its mathematics; and what cannot be verified."""

import math
import random
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

from mprules import (
    DefaultAlgorithm,
    Deterministic,
    Group,
    Stochastic,
    define_average_energy,
    define_factor_node,
    define_message_update_rule,
    domains,
    list_rules,
)
from mprules.audit.verification import verify_rule, verify_rules
from mprules.distributions import (
    Distribution,
    Gamma,
    GammaShapeRate,
    LogPdf,
    MultivariateNormal,
    MvNormalMeanCovariance,
    NormalMeanPrecision,
    NormalMeanVariance,
    PointMass,
    UnivariateNormal,
)


def shift_node(domain=domains.real):
    @define_factor_node(
        type=Deterministic, interfaces=["out", "x", "c"], domains=dict.fromkeys(["out", "x", "c"], domain)
    )
    def shift(x, c):
        return x + c

    return shift


def forward(function, domain=domains.real, **options):
    node = shift_node(domain)
    define_message_update_rule(node, "out", m=["x", "c"], **options)(function)
    return verify_rule(list_rules(node)[0])


def checks(verdict):
    return [finding.check for finding in verdict.findings]


def shifted(x: UnivariateNormal, c: PointMass) -> NormalMeanVariance:
    return NormalMeanVariance(x.mean + c.mean, x.variance)


def another_class(x: UnivariateNormal, c: PointMass) -> NormalMeanPrecision:
    return shifted(x, c)


def bare_number(x: UnivariateNormal, c: PointMass):
    return x.mean + c.mean


def nothing(x: UnivariateNormal, c: PointMass):
    shifted(x, c)


def scipy_object(x: UnivariateNormal, c: PointMass):
    return stats.norm(x.mean + c.mean, x.std)


def nan_when_negative(x: UnivariateNormal, c: PointMass):
    return NormalMeanVariance.unvalidated(x.mean + np.sqrt(c.mean) ** 2, x.variance)


def a_vector(x: UnivariateNormal, c: PointMass):
    return MvNormalMeanCovariance([x.mean, c.mean], np.eye(2))


def broken_log_density(x: UnivariateNormal, c: PointMass):
    return LogPdf(lambda y: x.log_pdf(y - c.mean))


def global_randomness(x: UnivariateNormal, c: PointMass):
    return NormalMeanVariance(x.mean + c.mean + 1e-9 * random.random(), x.variance)


def misspelt(x: UnivariateNormal, c: PointMass):
    return NormalMeanVariance(x.mean + c.mean, x.var)


def never(x: UnivariateNormal, c: PointMass):
    raise NotImplementedError


def clamped(x: UnivariateNormal, c: PointMass):
    return NormalMeanVariance(x.mean + c.mean, max(x.variance, 0.1))


def first_parameters(x: UnivariateNormal, c: PointMass):
    return NormalMeanVariance(x.params[0] + c.mean, x.variance)


@pytest.mark.parametrize(
    ("function", "check"),
    [
        (another_class, "invalid-result"),
        (bare_number, "invalid-result"),
        (nothing, "invalid-result"),
        (scipy_object, "invalid-result"),
        (nan_when_negative, "invalid-result"),
        (a_vector, "invalid-result"),
        (broken_log_density, "invalid-result"),
        (global_randomness, "nondeterministic"),
        (misspelt, "rule-raises"),
        (never, "rule-raises"),
        (clamped, "wrong-result"),
        (first_parameters, "wrong-result"),
    ],
)
def test_a_fault_gets_its_check(function, check):
    assert checks(forward(function)) == [check]


def calls_a_moment(x: UnivariateNormal, c: PointMass):
    return NormalMeanVariance(x.mean() + c.mean, x.variance)


def adds_a_distribution(x: UnivariateNormal, c: PointMass):
    return NormalMeanVariance(x.mean + c, x.variance)


@pytest.mark.parametrize(
    ("function", "advice"),
    [(calls_a_moment, "not x.mean()"), (adds_a_distribution, "x.value"), (misspelt, "'variance'")],
)
def test_a_slip_gets_its_line_and_a_hint_of_its_own(function, advice):
    (finding,) = forward(function).findings
    assert f"test_behaviour.py:{function.__code__.co_firstlineno + 1}, `return " in finding.hint
    assert advice in finding.hint


@pytest.mark.parametrize(("logscale", "found"), [(0, []), (1e-3, ["wrong-logscale"]), (math.inf, ["wrong-logscale"])])
def test_the_log_scale_is_checked(logscale, found):
    assert checks(forward(shifted, logscale=logscale)) == found


def test_an_input_that_is_unlocked_and_altered_is_noticed():
    def in_place(x: MultivariateNormal, c: PointMass):
        result = MvNormalMeanCovariance(x.mean + c.mean, x.covariance)
        c.mean.setflags(write=True)
        c.mean[0] = 0
        return result

    (finding,) = forward(in_place, domains.real_vector("d")).findings
    assert finding.check == "mutated-input"
    assert "Alters 'c'" in finding.message
    assert "PointMass([0.0" not in finding.message


def broadcasts(x: MultivariateNormal, c: MultivariateNormal):
    return MvNormalMeanCovariance(x.mean + c.mean, x.covariance + c.covariance)


def transposes_the_batch(x: MultivariateNormal, c: MultivariateNormal):
    return MvNormalMeanCovariance(x.mean + c.mean, x.covariance.T + c.covariance)


def needs_all_batched(x: MultivariateNormal, c: MultivariateNormal):
    return MvNormalMeanCovariance(np.stack([x.mean, c.mean]).sum(0), x.covariance + c.covariance)


def takes_the_first(x: MultivariateNormal, c: MultivariateNormal):
    return MvNormalMeanCovariance(np.atleast_2d(x.mean + c.mean)[0], x.covariance + c.covariance)


@pytest.mark.parametrize("function", [transposes_the_batch, needs_all_batched, takes_the_first])
def test_a_batched_rule_must_match_its_loop(function):
    assert forward(function, domains.real_vector("d")).status == "verified"
    assert checks(forward(function, domains.real_vector("d"), batched=True)) == ["batch-mismatch"]


def test_a_rule_that_broadcasts_is_verified():
    assert forward(broadcasts, domains.real_vector("d"), batched=True).status == "verified"


@pytest.mark.parametrize(
    ("pool", "expected"),
    [(np.mean, []), (np.sum, ["batch-mismatch"])],
    ids=["average", "sum"],
)
def test_a_quicker_total_must_be_the_total(pool, expected):
    @define_factor_node(type=Stochastic, interfaces=["out", "precision"], domains={"precision": domains.positive})
    def centred(precision):
        return NormalMeanVariance(0.0, 1 / precision)

    @define_message_update_rule(centred, "precision", q=["out"], batched=True)
    def towards_precision(out: UnivariateNormal, *, only_total: bool = False):
        return GammaShapeRate(1.5, (pool(out.second_moment) if only_total else out.second_moment) / 2)

    @define_average_energy(centred, q=["out", "precision"], batched=True)
    def energy(out: UnivariateNormal, precision: Gamma, *, only_total: bool = False):
        is_pooled = only_total and precision.batch_size is None
        square = pool(out.second_moment) if is_pooled else out.second_moment
        return (square * precision.mean + math.log(2 * math.pi) - precision.mean_log) / 2

    assert [checks(verify_rule(rule)) for rule in list_rules(centred)] == [expected] * 2


def test_a_total_may_not_average_what_each_element_weighs_otherwise():
    @define_factor_node(type=Stochastic, interfaces=["out", "precision"], domains={"precision": domains.positive})
    def centred(precision):
        return NormalMeanVariance(0.0, 1 / precision)

    @define_average_energy(centred, q=["out", "precision"], batched=True)
    def energy(out: UnivariateNormal, precision: Gamma, *, only_total: bool = False):
        square = np.mean(out.second_moment) if only_total else out.second_moment
        return (square * precision.mean + math.log(2 * math.pi) - precision.mean_log) / 2

    (rule,) = list_rules(centred)
    assert checks(verify_rule(rule)) == ["batch-mismatch"]


def test_a_batched_log_scale_must_match_its_loop():
    assert checks(forward(shifted, batched=True, logscale=lambda x, c: 0 * math.exp(c.mean))) == ["batch-mismatch"]


def test_a_rule_is_not_tried_on_inputs_that_a_more_specific_one_takes():
    node = shift_node()

    @define_message_update_rule(node, "out", m=["x", "c"])
    def general(x: UnivariateNormal | PointMass, c: UnivariateNormal | PointMass):
        return NormalMeanPrecision(x.mean + c.mean, 1 / (x.variance + c.variance))

    assert checks(verify_rule(list_rules(node)[0])) == ["rule-raises"]

    @define_message_update_rule(node, "out", m=["x", "c"])
    def known(x: PointMass, c: PointMass):
        return PointMass(x.mean + c.mean)

    assert [verdict.status for verdict in verify_rules(list_rules(node))] == ["verified", "verified"]


def interchangeable_rules(**definition):
    @define_factor_node(
        type=Stochastic, interfaces=["out", "mean", "variance"], domains={"variance": domains.positive}, **definition
    )
    class Noise:
        pass

    @define_message_update_rule(Noise, "out", m=["mean", "variance"])
    def from_messages(mean: PointMass, variance: PointMass):
        return NormalMeanVariance(mean.mean, variance.mean)

    @define_message_update_rule(Noise, "out", q=["mean", "variance"])
    def from_marginals(mean: PointMass | UnivariateNormal, variance: PointMass):
        return NormalMeanPrecision(mean.mean, variance.mean)

    @define_message_update_rule(Noise, "mean", q=["out", "variance"])
    def alone(out: PointMass, variance: PointMass):
        return NormalMeanVariance(out.mean, variance.mean)

    return verify_rules(list_rules(Noise))


def test_without_a_definition_rules_are_compared_with_each_other():
    first, second, alone = interchangeable_rules()
    assert checks(first) == checks(second) == ["inconsistent-rules"]
    assert "from_marginals" in first.findings[0].message
    assert (alone.status, alone.reason) == ("unverified", "its node has no definition to compare it with")


def test_with_a_definition_only_the_wrong_one_of_two_rules_is_blamed():
    assert list(map(checks, interchangeable_rules(function=NormalMeanVariance))) == [[], ["wrong-result"], []]


def test_a_node_too_large_to_integrate_names_the_limit():
    @define_factor_node(type=Stochastic, interfaces=["out", "x..."], min_group_length=9)
    def tangle(xs):
        return NormalMeanVariance(math.cos(sum(xs)), 1.0)

    @define_average_energy(tangle, q=["out", "x..."])
    def energy(out: PointMass, xs: Group[UnivariateNormal]):
        cosine, doubled = (math.cos(n * xs.sum("mean")) * math.exp(n * n * xs.sum("variance") / -2) for n in (1, 2))
        return (math.log(2 * math.pi) + out.mean**2 - 2 * out.mean * cosine + (1 + doubled) / 2) / 2

    verdict = verify_rule(list_rules(tangle)[0])
    assert verdict.status == "unverified"
    assert "the limit" in verdict.reason


def test_an_algorithm_that_cannot_be_constructed_leaves_its_rule_unverified():
    @dataclass(frozen=True)
    class Tuned(DefaultAlgorithm):
        order: int

    verdict = forward(shifted, algorithm=Tuned)
    assert verdict.status == "unverified"
    assert "Tuned has settings without defaults" in verdict.reason


def test_annotations_that_do_not_fit_the_domains_leave_a_rule_unverified():
    assert "no input fits" in forward(shifted, domains.real_vector).reason


class Rayleigh(Distribution):
    """A third party's class, with the least that the protocol asks, and a `logpdf` that takes one value."""

    parameters = {"scale": domains.positive}  # noqa: RUF012
    support = domains.positive

    def logpdf(self, x):
        return math.log(x / self.scale**2) - x**2 / (2 * self.scale**2)


class Triangle:
    """One that is no `Distribution`, and so makes its own examples and points."""

    support = domains.positive

    def __init__(self, top):
        self.top = top

    @classmethod
    def example(cls, rng, shape):
        return cls(rng.uniform(1, 3))

    def quadrature(self, effort):
        points, weights = np.polynomial.legendre.leggauss(8 << effort)
        return self.top * (points + 1) / 2, weights * (points + 1) / 2


class Opaque:
    pass


def waiting_time_verdict(cls, mean_of):
    @define_factor_node(
        type=Stochastic, interfaces=["out", "rate"], domains=dict.fromkeys(["out", "rate"], domains.positive)
    )
    def waiting(rate):
        return GammaShapeRate(1, rate)

    @define_message_update_rule(waiting, "rate", q=["out"])
    def towards_rate(out: cls | Gamma):
        return GammaShapeRate(2, out.mean if isinstance(out, Gamma) else mean_of(out))

    return verify_rule(list_rules(waiting)[0])


@pytest.mark.parametrize(
    ("cls", "mean_of"), [(Rayleigh, lambda q: q.scale * math.sqrt(math.pi / 2)), (Triangle, lambda q: 2 * q.top / 3)]
)
def test_a_third_party_class_serves_as_an_input(cls, mean_of):
    assert waiting_time_verdict(cls, mean_of).status == "verified"
    assert checks(waiting_time_verdict(cls, lambda q: 1.01 * mean_of(q))) == ["wrong-result"]


def test_a_class_that_cannot_be_made_says_what_it_lacks():
    assert "example(cls, rng, shape)" in waiting_time_verdict(Opaque, float).reason


@pytest.mark.parametrize(("power", "status"), [(1, "verified"), (2, "wrong")])
def test_a_third_party_class_serves_as_a_message_and_a_result(power, status):
    @define_factor_node(type=Deterministic, interfaces=["out", "c", "x"], domains={"c": domains.positive})
    def scaled(c, x):
        return c * x

    @define_message_update_rule(scaled, "out", m=["c", "x"], logscale=0)
    def towards_out(c: PointMass, x: Rayleigh) -> Rayleigh:
        return Rayleigh(c.mean**power * x.scale)

    assert verify_rule(list_rules(scaled)[0]).status == status


MODULE = """
from mprules import Deterministic, Group, define_factor_node, define_message_update_rule
from mprules.distributions import NormalMeanVariance, PointMass, UnivariateNormal

@define_factor_node(type=Deterministic, interfaces=["out", "in..."], function=sum)
class Sum: ...

@define_message_update_rule(Sum, "in[k]", m=["out", "in[!k]"])
def backwards(out: PointMass, others: Group[UnivariateNormal]):
    return NormalMeanVariance(1234.5, others.sum("variance"))
"""


@pytest.mark.parametrize("name", ["sums", "my-sums"])
def test_the_reproduction_runs_in_a_fresh_interpreter(name, project, tmp_path):
    (tmp_path / f"{name}.py").write_text(MODULE)
    sys.path.insert(0, str(tmp_path))
    (finding,) = verify_rule(list_rules(__import__(name).Sum)[0]).findings
    printed = subprocess.run([sys.executable, "-c", finding.reproduction], capture_output=True, text=True, check=True)
    assert "1234.5" in printed.stdout
