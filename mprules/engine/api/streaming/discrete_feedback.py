"""Feeding back the joint of several class variables.

Each prior takes its own marginal, as it would alone. One more factor on them all holds the joint divided by those.
"""

import math
from collections.abc import Sequence

import numpy as np

from mprules._text import listing
from mprules.distributions import Bernoulli, Categorical, VectorPointMass
from mprules.elimination.discrete import log_sum
from mprules.engine.api.streaming.feedback import Feedback
from mprules.engine.api.streaming.graphs import JointFeedback, StreamGraph, Values
from mprules.engine.errors import ModelError
from mprules.engine.exact.discrete_tables import log_table
from mprules.engine.model.variables import Variable

MOST_CONFIGURATIONS = 2**16


def is_discrete(feedback: Feedback) -> bool:
    return issubclass(feedback.family, Bernoulli | Categorical)


class DiscreteFeedback(JointFeedback):
    def __init__(self, members: Sequence[Feedback]) -> None:
        self.members, self.replacements = members, {}
        priors, posteriors = zip(*(each.ends for each in members), strict=True)
        self._shape = tuple((each.shape or (2,))[0] for each in priors)
        if (size := math.prod(self._shape)) > MOST_CONFIGURATIONS:
            raise ModelError(
                f"The posteriors of {listing(each.posterior for each in members)} depend on each other, and their "
                f"joint has {size} entries, where {MOST_CONFIGURATIONS} can be fed back. Pass loops='propagate' to "
                "feed back their marginals alone, which is an approximation."
            )
        self._zeros, site = VectorPointMass.unvalidated(np.zeros(size)), members[0].factor.site
        logs, blank = (Variable(priors[0].model, None, None, (size,), self._zeros) for _ in range(2))
        self.inputs = [logs]
        # These factors have no rules. Two on the same variables make a loop, so they are eliminated.
        tables = (priors, logs), (priors, blank), (posteriors, blank), (posteriors, blank)
        self.extra = [log_table(variables, table, site) for variables, table in tables]

    def start(self, values: Values) -> Values:
        return {self.inputs[0]: self._zeros}

    def values(self, graph: StreamGraph) -> Values:
        logs = ratio = graph.joint(self.extra[-1]).log_probabilities.reshape(self._shape)
        for axis in range(logs.ndim):
            marginal = log_sum(logs, tuple(other for other in range(logs.ndim) if other != axis))
            ratio = ratio - np.where(marginal > -np.inf, marginal, 0.0)
        return {self.inputs[0]: VectorPointMass.unvalidated(ratio.ravel())}
