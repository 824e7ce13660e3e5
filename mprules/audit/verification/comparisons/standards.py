"""What a rule is held to, and the tolerance of each standard. `judgement` adds the integral's own error to that."""

import re
from collections.abc import Callable, Iterator
from enum import Enum
from functools import partial

import numpy as np

from mprules.audit.verification.checks.invoke import Outcome
from mprules.audit.verification.comparisons import choose
from mprules.audit.verification.comparisons.fit_parameters import sufficient_statistics
from mprules.audit.verification.comparisons.judgement import Doubt, Judgement, Ruling, judge
from mprules.audit.verification.comparisons.local_residuals import AtTheCavity, AtTheMode
from mprules.audit.verification.comparisons.residuals import BULK, Comparison, Energies, LogDensities
from mprules.distributions import ExponentialFamily, LogPdf, PointMass
from mprules.distributions.draws import Draw
from mprules.numerics.adapters import NORMALS, is_proper
from mprules.numerics.joints import has_density
from mprules.numerics.tables import Array, OutOfReach
from mprules.rules.definition.integrand import Integrand
from mprules.rules.spec.rule import Kind, Rule

_SAYS_LOCAL = re.compile(
    r"lineari|laplace|taylor|unscented|sigma.point|\bbound|delta method|first.order", re.IGNORECASE
)
_SAYS_CURVATURE = re.compile(r"laplace|second.order", re.IGNORECASE)
_OPEN_DOMAINS = ("real", "nonzero", "positive", "nonnegative", "unit_interval", "real_vector", "positive_vector")
_SAYS_MOMENTS = re.compile(r"moment|expectation.propagation|\bEP\b", re.IGNORECASE)


class Standard(Enum):
    """The value ends the sentence "it must ..."."""

    EXACT = "be exact"
    SAMPLING = "be within its own sampling error of the exact result"
    MOMENTS = "match the exact mean and variance"
    LOCAL = "come close to the exact result when its inputs are concentrated"


_TOLERANCES = {Standard.EXACT: 1e-5, Standard.MOMENTS: 2e-3, Standard.LOCAL: 0.1}
_EXTREME_TOLERANCE, _SAMPLING_TOLERANCE = 1e-3, 5e-3
_FEWER_EFFORTS = 4
"""Extreme inputs and samplers have wide tolerances, which the finest integral would not repay."""
_FIRST_RUNS, _CONFIRMING_RUNS = (4, 1.5), (24, 2.0)
"""How many times a sampler is run, and by how many standard deviations of one run their average may be off."""
_MOST_SCATTER = 0.15


def standard_of(rule: Rule) -> Standard:
    if rule.approximates is None:
        return Standard.EXACT
    if "rng" in rule.extras:
        return Standard.SAMPLING
    if rule.kind is Kind.ENERGY or _SAYS_LOCAL.search(str(rule.approximates)):
        return Standard.LOCAL
    reads_cavity = rule.kind is Kind.MESSAGE and any(read == ("m", rule.target) for read in rule.accepts)
    return Standard.MOMENTS if reads_cavity or _SAYS_MOMENTS.search(str(rule.approximates)) else Standard.LOCAL


def assess(
    rule: Rule, integrand: Integrand, outcome: Outcome, draw: Draw, rerun: Callable[[int], Outcome]
) -> tuple[Judgement, Comparison]:
    """Hold one outcome to its rule's standard. `rerun` calls the rule again with another seed."""
    standard = standard_of(rule)
    if standard is Standard.EXACT:
        comparisons = choose.exact_comparisons(integrand, outcome, draw)
    else:
        outcome = outcome._replace(logscale=None)
        comparisons = _approximate_comparisons(rule, integrand, outcome, draw)
    obstacle = OutOfReach("there is no way to compare its result with the definition")
    failed: list[tuple[Judgement, Comparison]] = []
    for comparison in comparisons:
        residuals = partial(comparison.residuals, outcome)
        try:
            if standard is Standard.SAMPLING:
                judgement = _within_sampling_error(comparison, rerun)
            elif draw.style.is_extreme:
                judgement = judge(residuals, _EXTREME_TOLERANCE, _FEWER_EFFORTS)
            else:
                judgement = judge(residuals, _TOLERANCES[standard])
        except OutOfReach as error:
            obstacle = obstacle if isinstance(obstacle, Doubt) else error
            continue
        if judgement.ruling is Ruling.AGREES or standard is Standard.EXACT:
            return judgement, comparison
        failed.append((judgement, comparison))
    if not failed:
        raise obstacle
    return failed[0]


def _approximate_comparisons(rule: Rule, integrand: Integrand, outcome: Outcome, draw: Draw) -> Iterator[Comparison]:
    """The ways in which an approximate result may be close. Passing any one is enough."""
    standard, cavity, result = standard_of(rule), integrand.cavity, outcome.value
    if rule.kind is Kind.ENERGY:
        yield Energies(integrand)
        return
    if standard is Standard.LOCAL and cavity is not None and integrand.free[0].domain.name in _OPEN_DOMAINS:
        yield AtTheCavity(integrand, curved=bool(_SAYS_CURVATURE.search(str(rule.approximates))))
        return
    reference = None if isinstance(cavity, PointMass) else cavity
    if reference is None and rule.kind is Kind.MESSAGE:
        if isinstance(result, LogPdf):
            yield LogDensities(integrand, outcome, draw)
            return
        if not is_proper(result):
            reference = choose.reference_for(integrand, draw)
    yield choose.by_moments(integrand, outcome, draw, 2, reference)
    if isinstance(result, ExponentialFamily) and not isinstance(result, NORMALS) and len(outcome.variables) == 1:
        yield choose.by_moments(integrand, outcome, draw, 1, reference, partial(sufficient_statistics, result))
    if standard is Standard.LOCAL and isinstance(result, NORMALS) and is_proper(result) and has_density(result, ()):
        yield AtTheMode(integrand, outcome)


def _within_sampling_error(comparison: Comparison, rerun: Callable[[int], Outcome]) -> Judgement:
    """The average of a few runs must lie within the scatter of one. A failure is confirmed on many more."""
    judgement = _judge_runs(comparison, rerun, *_FIRST_RUNS)
    return judgement if judgement.ruling is Ruling.AGREES else _judge_runs(comparison, rerun, *_CONFIRMING_RUNS)


def _judge_runs(comparison: Comparison, rerun: Callable[[int], Outcome], runs: int, scatters: float) -> Judgement:
    outcomes = [rerun(seed)._replace(logscale=None) for seed in range(runs)]

    def each(effort: int) -> Array:
        return np.array([comparison.residuals(outcome, effort) for outcome in outcomes])

    scatter = each(0).std(0, ddof=1)
    # Far in a tail an estimate rests on a few lucky samples, and its scatter says little of its error.
    is_steady = scatter < _MOST_SCATTER
    if isinstance(comparison, LogDensities):
        is_steady[:-1] &= comparison.truth(0) > np.nanmax(comparison.truth(0)) - BULK
    if is_steady.sum() < 1 + isinstance(comparison, LogDensities):
        raise OutOfReach("its sampling error is too large to compare anything")
    tolerance = np.where(is_steady, scatters * scatter + _SAMPLING_TOLERANCE, 0.0)
    return judge(lambda effort: np.where(is_steady, each(effort).mean(0), np.nan), tolerance, _FEWER_EFFORTS)
