"""Class variables and their messages as tables.

A table holds logarithms. Its first axis is a plate's, or has length 1, and then comes an axis for each variable.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mprules.distributions import Bernoulli, Categorical, Distribution, PointMass, domains
from mprules.elimination.triangular import Floats
from mprules.engine.batch.plate_values import FLAT, Message, alike, is_batched, select
from mprules.engine.model.arguments import slots_of
from mprules.engine.model.variables import Factor, Site, Variable
from mprules.engine.topology.vertices_and_nodes import Vertex
from mprules.rules.spec.node import NodeSpec, Stochastic
from mprules.rules.spec.origin import call_site


def classes_of(vertex: Vertex) -> int:
    return (vertex.variable.shape or (2,))[0]


def values_of(vertex: Vertex, classes: Any) -> Floats:
    """The values that stand for these classes: 0 and 1, or one-hot vectors."""
    is_class = np.equal.outer(classes, np.arange(classes_of(vertex)) if vertex.variable.shape else 1)
    return np.asarray(is_class, float)


def point_at(vertex: Vertex, classes: Any) -> PointMass:
    return PointMass.of_rank(len(vertex.variable.shape or ()), values_of(vertex, classes))


def from_logs(logs: Floats, vertex: Vertex) -> Distribution:
    """The distribution of a vertex that is proportional to a table's exponential."""
    logs = logs[0] if len(logs) == 1 else logs
    return Categorical.from_natural(logs) if vertex.variable.shape else Bernoulli.from_natural(logs.T[1] - logs.T[0])


def logs_of(message: Message, vertex: Vertex, size: int | None) -> Floats:
    """A message on a vertex as a table."""
    parts = [(index, select(message, index)) for index, _ in alike([message], size or 1)]
    logs = np.zeros((size or 1 if is_batched(message) else 1, classes_of(vertex)), order="F")
    for index, part in parts:
        if isinstance(part, Bernoulli | Categorical | PointMass):
            logs[index] = part.log_probabilities
        elif part is not FLAT:
            logs[index] = part.logpdf(values_of(vertex, np.arange(classes_of(vertex))[:, None])).T
    return logs


def log_table(variables: Sequence[Variable], logs: Variable, site: Site) -> Factor:
    """A factor on class variables that is given by its table, as a vector. It has no rules."""
    slots = slots_of(LOG_TABLE, (len(variables) - 1,))
    return Factor(LOG_TABLE, slots, [*variables, logs], None, site, LOG_TABLE.algorithm, None, defines=False)


LOG_TABLE = NodeSpec(
    log_table,
    Stochastic,
    ("out", "others", "logs"),
    frozenset({"others"}),
    call_site()[0],
    domains=dict.fromkeys(["out", "others"], domains.one_hot | domains.binary),
)
