"""Boolean gates on variables that are 0 or 1. A message sums the other messages over the gate's truth table."""

from collections.abc import Callable
from itertools import product
from typing import TypeAlias

import numpy as np

from mprules import (
    Deterministic,
    Scaled,
    define_factor_node,
    define_marginal_update_rule,
    define_message_update_rule,
    domains,
)
from mprules.distributions import Bernoulli, Categorical, Contingency, Value
from mprules.distributions.elementwise import log

from ._families import Binary

Bit: TypeAlias = Binary | Categorical
"""A node that takes a binary variable as a switch answers with a categorical over two classes."""

_gate = define_factor_node(
    type=Deterministic, interfaces=["out", "in1", "in2"], domains=dict.fromkeys(["out", "in1", "in2"], domains.binary)
)


@_gate
def AND(in1: Value, in2: Value) -> Value:
    """Both inputs."""
    return in1 * in2


@_gate
def OR(in1: Value, in2: Value) -> Value:
    """Either input."""
    return in1 + in2 - in1 * in2


@_gate
def IMPLY(in1: Value, in2: Value) -> Value:
    """in2, or not in1."""
    return 1 - in1 + in1 * in2


@define_factor_node(type=Deterministic, interfaces=["out", "in"], domains=dict.fromkeys(["out", "in"], domains.binary))
def NOT(x: Value) -> Value:
    """The opposite of the input."""
    return 1 - x


@define_message_update_rule(NOT, "out", m=["in"], logscale=0, batched=True)
@define_message_update_rule(NOT, "in", m=["out"], logscale=0, batched=True)
def negated(other: Bit) -> Bernoulli:
    if other.is_faint:
        return Bernoulli.from_natural(_log_mass(other, 0) - _log_mass(other, 1))
    zero, one = _masses(other)
    return Bernoulli.from_weights(zero=one, one=zero)


def _masses(message: Bit) -> Value:
    """P(0) and P(1)."""
    return message.p.T if isinstance(message, Categorical) else (message.complement, message.mean)


def _log_mass(message: Bit, value: int) -> Value:
    return message.log_probabilities.T[value]


def _summed(rows: list[tuple[int, int, int]], first: Bit, second: Bit) -> Scaled[Bernoulli]:
    """The message on the first column of a truth table, from those on the other two."""
    if not (first.is_faint or second.is_faint):
        weights, left, right = [0.0, 0.0], _masses(first), _masses(second)
        for target, a, b in rows:
            weights[target] = weights[target] + left[a] * right[b]
        zero, one = weights
        return Scaled(Bernoulli.from_weights(zero, one), log(zero + one))
    logs: list[Value] = [-np.inf, -np.inf]
    for target, a, b in rows:
        logs[target] = np.logaddexp(logs[target], _log_mass(first, a) + _log_mass(second, b))
    with np.errstate(invalid="ignore"):
        return Scaled(Bernoulli.from_natural(logs[1] - logs[0]), np.logaddexp(*logs))


def _define_rules(gate: Callable[[int, int], int]) -> None:
    table = [(gate(a, b), a, b) for a, b in product((0, 1), repeat=2)]

    @define_message_update_rule(gate, "out", m=["in1", "in2"], batched=True)
    def towards_out(in1: Bit, in2: Bit) -> Scaled[Bernoulli]:
        return _summed(table, in1, in2)

    @define_message_update_rule(gate, "in1", m=["out", "in2"], batched=True)
    def towards_in1(out: Bit, in2: Bit) -> Scaled[Bernoulli]:
        return _summed([(a, y, b) for y, a, b in table], out, in2)

    @define_message_update_rule(gate, "in2", m=["out", "in1"], batched=True)
    def towards_in2(out: Bit, in1: Bit) -> Scaled[Bernoulli]:
        return _summed([(b, y, a) for y, a, b in table], out, in1)

    @define_marginal_update_rule(gate, ("in1", "in2"), m=["out", "in1", "in2"], batched=True)
    def joint_of_inputs(out: Bit, in1: Bernoulli | Categorical, in2: Bernoulli | Categorical) -> Contingency:
        logs = np.array([_log_mass(out, y) + _log_mass(in1, a) + _log_mass(in2, b) for y, a, b in table]).T
        return Contingency.from_natural(logs.reshape(*logs.shape[:-1], 2, 2))


for _each in (AND, OR, IMPLY):
    _define_rules(_each)
