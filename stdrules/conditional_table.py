"""f(out, in, a) = a[i, j] when out is class i and j numbers the classes of all the parents, the last running fastest.

This is `DiscreteTransition` with several parents. Taken together they are one class variable, so most rules are its.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from mprules import (
    Group,
    Scaled,
    Stochastic,
    define_average_energy,
    define_factor_node,
    define_marginal_update_rule,
    define_message_update_rule,
    define_overload,
    domains,
)
from mprules.distributions import Bernoulli, Categorical, Contingency, DirichletCollection, PointMass, Value, linalg
from mprules.distributions.elementwise import weighted

from . import discrete_transition as one_parent
from ._families import Class, Switch
from .discrete_transition import DiscreteTransition, Table

_MERGE = "For several parents, merge their axes into one, as `table.reshape(k, -1)` does."


@define_factor_node(
    type=Stochastic,
    interfaces=["out", "in...", "a"],
    domains={
        "out": domains.one_hot("k"),
        "in": domains.one_hot | domains.binary,
        "a": domains.column_stochastic("k", "configurations"),
    },
    min_group_length=2,
)
def ConditionalTable(parents: Sequence[Value], a: Value) -> Categorical:
    """The column of `a` that the parents' classes pick."""
    configuration = reduce(np.multiply.outer, [x if np.ndim(x) else [1 - x, x] for x in parents])
    return Categorical(np.asarray(a) @ np.ravel(configuration))


@define_overload(DiscreteTransition)
def with_any_number_of_parents(*inputs: Any, **named: Any) -> tuple[object, list[object]] | None:
    """The parents, then `table[y, p, q]`; or the matrix that it is once the parents' axes are merged."""
    if named.keys() - {"a"} or not (inputs or named):
        return None
    *parents, table = *inputs, *named.values()
    if len(parents) < 2 and not isinstance(table, list | tuple | np.ndarray):
        return None
    found = _shape(table)
    if len(parents) < 2 and len(found) <= 2:
        return (Categorical, [table]) if not parents and len(found) == 1 else None
    shapes = [*map(_shape, parents)]
    if found is not None and None not in shapes:
        classes = tuple(shape[0] if shape else 2 for shape in shapes)
        if found[1:] not in (classes, (math.prod(classes),)):
            raise ValueError(
                f"the table has shape {found}, but the parents' numbers of classes are {list(classes)}. The output's "
                f"axis comes first, then one for each parent, so give it the shape (k, {', '.join(map(str, classes))})"
                f"; or (k, {math.prod(classes)}), if the table is a variable."
            )
    if found is not None and len(found) > 2:
        if not hasattr(table, "__len__"):
            raise ValueError(f"a table that is a variable must be a matrix. {_MERGE}")
        table = _as_matrix(domains.as_numbers(table, "the table"))
    return ConditionalTable, [parents, table]


@define_overload(DirichletCollection)
def with_a_matrix_alone(*inputs: Any, **named: Any) -> None:
    if any(isinstance(each, list | np.ndarray) and len(_shape(each)) > 2 for each in (*inputs, *named.values())):
        raise ValueError(f"the concentrations must be a matrix. {_MERGE}")


def _shape(argument: Any) -> Any:
    """That of a variable, which may be None, or of a constant."""
    return argument.shape if hasattr(argument, "shape") else domains.as_numbers(argument, "each argument").shape


def _as_matrix(table: Value) -> Value:
    is_valid = domains.simplex.holds(np.moveaxis(table, 0, -1))
    if not is_valid.all():
        where = np.argwhere(~is_valid)[0].tolist()
        domains.simplex.check(table[(slice(None), *where)], f"table[:, {', '.join(map(str, where))}]")
    return table.reshape(len(table), -1)


def _outer_sum(logs: Sequence[Value]) -> Value:
    """A sum for each configuration, of one entry from each vector."""
    total = np.zeros(1)
    for each in logs:
        pairs = total[..., :, None] + each[..., None, :]
        total = pairs.reshape(*pairs.shape[:-2], -1)
    return total


def _together(parents: Group[Switch]) -> Categorical:
    """The distribution of independent parents' configuration."""
    logs = _outer_sum([each.log_probabilities for each in parents.selected])
    return Categorical.with_logs(np.exp(logs), logs)


def _flattened(parents: Contingency) -> Categorical:
    return Categorical(parents.p.reshape(*parents.p.shape[:-2], -1))


def _around(k: int, values: Value, others: Group[Switch]) -> tuple[Value, Value]:
    """Values for each configuration on the axes (parents before, parent k, parents after), and the others' logs."""
    logs = [each.log_probabilities for each in others.selected]
    before, after = _outer_sum(logs[:k])[..., :, None, None], _outer_sum(logs[k:])[..., None, None, :]
    return values.reshape(*values.shape[:-1], before.shape[-3], -1, after.shape[-1]), before + after


def _summed(k: int, logs: Value, others: Group[Switch]) -> tuple[Categorical, Value]:
    return Categorical.normalise_logs(np.logaddexp.reduce(np.add(*_around(k, logs, others)), axis=(-3, -1)))


def _mean_logs(out: Switch, a: Table) -> Value:
    """E[log a[out, j]] for each configuration j."""
    return linalg.weighted_matvec(a.mean_log.mT, out.probabilities)


@define_message_update_rule(ConditionalTable, "out", m=["in..."], q=["a"], batched=True)
def forwards(parents: Group[Switch], a: Table) -> Scaled[Categorical]:
    if not parents.all(PointMass) or a.batch_size is not None:
        return one_parent.forwards(_together(parents), a)
    column = 0  # Known parents pick one, which costs less than weighing them all.
    for each in parents.selected:
        column = column * each.probabilities.shape[-1] + each.probabilities.argmax(-1)
    return Scaled(*Categorical.normalise_logs(a.mean_log.T[column]))


@define_message_update_rule(ConditionalTable, "in[k]", m=["out", "in[!k]"], q=["a"], batched=True)
def backwards(out: Class | Bernoulli, others: Group[Switch], a: Table, *, k: int) -> Scaled[Categorical]:
    to_all = one_parent.backwards(out, a)
    message, logscale = _summed(k, to_all.value.log_probabilities, others)
    return Scaled(message, logscale + to_all.logscale)


@define_message_update_rule(ConditionalTable, "out", m=["in...", "a"], logscale=0, batched=True)
def predictive(parents: Group[Switch], a: DirichletCollection) -> Categorical:
    return one_parent.predictive(_together(parents), a)


@define_message_update_rule(ConditionalTable, "out", q=["in...", "a"], batched=True)
def towards_out(parents: Group[Switch], a: Table) -> Categorical:
    return one_parent.towards_out(_together(parents), a)


@define_message_update_rule(ConditionalTable, "out", q=[("in",), "a"], batched=True)
def towards_out_from_joint(parents: Contingency, a: Table) -> Categorical:
    return one_parent.towards_out(_flattened(parents), a)


@define_message_update_rule(ConditionalTable, "in[k]", q=["out", "in[!k]", "a"], batched=True)
def towards_parent(out: Class | Bernoulli, others: Group[Switch], a: Table, *, k: int) -> Categorical:
    mean_logs, log_weights = _around(k, _mean_logs(out, a), others)
    return Categorical.from_natural(weighted(np.exp(log_weights), mean_logs).sum((-3, -1)))


@define_message_update_rule(ConditionalTable, "in[k]", m=["in[!k]"], q=["out", "a"], batched=True)
def among_parents(others: Group[Switch], out: Categorical | Bernoulli, a: Table, *, k: int) -> Categorical:
    return _summed(k, _mean_logs(out, a), others)[0]


def table_logscale(out: Class | Bernoulli, parents: Group[Switch]) -> Value:
    return one_parent.table_logscale(out, _together(parents))


@define_message_update_rule(ConditionalTable, "a", q=["out", "in..."], logscale=table_logscale, batched=True)
def towards_table(out: Class | Bernoulli, parents: Group[Switch]) -> DirichletCollection:
    return one_parent.towards_table(out, _together(parents))


@define_message_update_rule(ConditionalTable, "a", q=["out", ("in",)], batched=True)
def towards_table_from_parents(out: Class | Bernoulli, parents: Contingency) -> DirichletCollection:
    return one_parent.towards_table(out, _flattened(parents))


@define_message_update_rule(ConditionalTable, "a", q=[("out", "in")], batched=True)
def towards_table_from_joint(joint: Contingency) -> DirichletCollection:
    return one_parent.towards_table_from_joint(joint)


@define_marginal_update_rule(ConditionalTable, ("out", "in"), m=["out", "in..."], q=["a"], batched=True)
def joint_of_all(out: Class | Bernoulli, parents: Group[Switch], a: Table) -> Contingency:
    return one_parent.joint_of_out_and_in(_together(Group([out])), _together(parents), a)


@define_marginal_update_rule(ConditionalTable, ("in",), m=["in..."], q=["out", "a"], batched=True)
def joint_of_parents(parents: Group[Switch], out: Class | Bernoulli, a: Table) -> Contingency:
    logs = _mean_logs(out, a) + _together(parents).log_probabilities
    return Contingency.from_natural(logs.reshape(*logs.shape[:-1], parents.selected[0].probabilities.shape[-1], -1))


@define_average_energy(ConditionalTable, q=["out", "in...", "a"], batched=True)
def energy(out: Class | Bernoulli, parents: Group[Switch], a: Table) -> Value:
    return one_parent.energy(out, _together(parents), a)


@define_average_energy(ConditionalTable, q=["out", ("in",), "a"], batched=True)
def energy_from_parents(out: Class | Bernoulli, parents: Contingency, a: Table) -> Value:
    return one_parent.energy(out, _flattened(parents), a)


@define_average_energy(ConditionalTable, q=[("out", "in"), "a"], batched=True)
def energy_from_joint(joint: Contingency, a: Table) -> Value:
    return one_parent.energy_from_joint(joint, a)
