"""Feeding back the joint of several variables, where their marginals would forget how they depend on each other.

The priors' nodes are replaced by ones that take the joint as data, and a hidden variable gathers the next joint. The
engine then solves the step like any other model with loops.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from mprules._text import listing
from mprules.distributions import MultivariateNormal, MvNormalMeanCovariance, PointMass, UnivariateNormal, linalg
from mprules.elimination.triangular import independent_noises
from mprules.engine.api.streaming.discrete_feedback import DiscreteFeedback, is_discrete
from mprules.engine.api.streaming.feedback import Feedback
from mprules.engine.api.streaming.graphs import JointFeedback, StreamGraph, Values
from mprules.engine.errors import ModelError
from mprules.engine.exact.linearisation import moments
from mprules.engine.model.arguments import slots_of
from mprules.engine.model.model import Model
from mprules.engine.model.variables import Factor, Variable
from mprules.engine.run.options import Settings
from mprules.engine.topology.dependence import Dependence
from mprules.engine.topology.factor_graph import FactorGraph
from mprules.engine.topology.factorisation import wire
from mprules.engine.topology.projections import projections
from mprules.rules.resolve.registry import nodespec


class NormalFeedback(JointFeedback):
    """Each prior is `root @ u + mean` for one standard normal u. This square-root form keeps its digits."""

    def __init__(self, members: Sequence[Feedback]) -> None:
        self.members, self.inputs, self.replacements = members, [], {}
        priors, posteriors = zip(*(each.ends for each in members), strict=True)
        model, self._shapes = priors[0].model, [each.shape or () for each in priors]
        self._ends = np.cumsum([math.prod(shape) for shape in self._shapes])
        size = int(self._ends[-1])
        standard = Variable(model, f"({', '.join(each.label for each in priors)})", None, (size,))
        for member, prior, shape in zip(members, priors, self._shapes, strict=True):
            root, mean = (
                Variable(model, None, None, each, PointMass(np.ones(each))) for each in ((*shape, size), shape)
            )
            self.inputs += [root, mean]
            self.replacements[member.factor] = _defining(prior, root @ standard + mean)
        spec, parameters = (
            nodespec(MvNormalMeanCovariance),
            [model.operand(each, "") for each in (np.zeros(size), np.eye(size))],
        )
        site = members[0].factor.site
        standard.factor = Factor(
            spec, slots_of(spec, ()), [standard, *parameters], None, site, spec.algorithm, None, True
        )
        places = np.split(np.eye(size), self._ends[:-1], 1)
        terms = [
            place @ each if shape else place[:, 0] * each
            for place, each, shape in zip(places, posteriors, self._shapes, strict=True)
        ]
        self._gathered = reduce(operator.add, terms) if len(terms) > 1 else posteriors[0]
        self.extra = [self._gathered.factor] if len(terms) > 1 and self._gathered.factor else []

    def start(self, values: Values) -> Values:
        parts = [moments(member.prior(values)) for member in self.members]
        root = np.zeros((self._ends[-1],) * 2)
        for end, (mean, covariance) in zip(self._ends, parts, strict=True):
            lower, variances = independent_noises(covariance)
            own = lower * np.sqrt(variances) if variances.min() > 0 else linalg.square_root(covariance)
            root[end - mean.size : end, end - mean.size : end] = own[0]
        return self._split(np.concatenate([mean[0] for mean, _ in parts]), root)

    def values(self, graph: StreamGraph) -> Values:
        mean, root = graph.square_root(self._gathered)
        padded = np.hstack([root, np.zeros((len(root),) * 2)])
        return self._split(mean, np.asarray(np.linalg.qr(padded.T, "r")).T)

    def _split(self, mean: np.ndarray, root: np.ndarray) -> Values:
        rows = zip(np.split(root, self._ends[:-1]), np.split(mean, self._ends[:-1]), strict=True)
        arrays = (array for pair in rows for array in pair)
        return {
            each: PointMass.of_rank(len(each.shape or ()), array.reshape(each.shape or ()))
            for each, array in zip(self.inputs, arrays, strict=True)
        }


def _defining(variable: Variable, expression: Variable) -> Factor:
    assert expression.factor is not None
    return replace(expression.factor, variables=[variable, *expression.factor.variables[1:]])


def is_normal(feedback: Feedback) -> bool:
    return issubclass(feedback.family, UnivariateNormal | MultivariateNormal)


def joint_feedback(model: Model, feedback: Sequence[Feedback], settings: Settings) -> list[JointFeedback]:
    """One for each set of posteriors that depend on each other."""
    if len(feedback) < 2 or settings.loops == "propagate":
        return []
    topology = FactorGraph(model, {})
    wire(topology, settings.factorisation, projections(topology, settings.project).points)
    sets = Dependence(topology).sets([topology.named(each.posterior) for each in feedback])
    return [_of_kind([feedback[index] for index in indices]) for indices in sets if len(indices) > 1]


def _of_kind(members: list[Feedback]) -> JointFeedback:
    if all(map(is_normal, members)):
        return NormalFeedback(members)
    if all(map(is_discrete, members)):
        return DiscreteFeedback(members)
    raise no_joint(members)


def no_joint(members: Sequence[Feedback]) -> ModelError:
    return ModelError(
        f"The posteriors of {listing(each.posterior for each in members)} depend on each other, but their joint cannot "
        "be fed back: that takes linear-Gaussian or discrete nodes, on numbers or vectors. Make them one variable, or "
        "pass loops='propagate' to feed back their marginals alone, which is an approximation."
    )
