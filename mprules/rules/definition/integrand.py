"""The right answer for a case, from the node's definition alone."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from mprules.audit.verification.cases.case import Case, ignored_inputs
from mprules.distributions import PointMass
from mprules.numerics.adapters import log_equality
from mprules.numerics.expectation import Expectation
from mprules.numerics.frames import frame_of
from mprules.numerics.joints import draws_of, log_density_of
from mprules.numerics.level_sets import LevelSet, Space
from mprules.numerics.marginalise import Marginalised
from mprules.numerics.point_sets import Span
from mprules.numerics.tables import (
    Array,
    Block,
    Cloud,
    OutOfReach,
    Quantity,
    Table,
    by_choice,
    cross,
    length,
    select,
)
from mprules.rules.definition.evaluate import Definition
from mprules.rules.spec.rule import Kind

_CAREFUL_FROM = 2


class NoAnswer(Exception):
    """The definition gives nothing for this input, such as an infinite energy, so it is no valid input."""


class Integrand:
    """exp(E_q[log f]) times the messages that a rule reads, where f is a delta for a deterministic node.

    Point masses are `known`, and so is a variable that the rule does not read: its result must hold at any value.
    """

    def __init__(self, case: Case, definition: Definition, rng: np.random.Generator) -> None:
        self.case, self._definition, self._rng = case, definition, rng
        self.is_deterministic = case.rule.spec.is_deterministic
        self.messages: dict[Quantity, Any] = {}
        self._marginals: dict[Block, Any] = {}
        self.known: Table = {}
        read = list(case.targets if case.rule.kind is Kind.MESSAGE else ())
        for (parameter, block), given in case.given():
            if case.rule.kind is Kind.MESSAGE and block == case.targets:
                continue
            read += block
            if isinstance(given, PointMass):
                self.known[block[0]] = np.asarray(given.value)[None]
            elif parameter.channel == "m":
                self.messages[block[0]] = given
            else:
                self._marginals[block] = given
        if len(set(read)) < len(read):
            raise OutOfReach("it reads one interface twice, which no factorisation defines")
        if self.is_deterministic and (self._marginals or case.rule.kind is Kind.ENERGY):
            raise OutOfReach("the logarithm of a deterministic node's density has no expectation under a marginal")
        self.unread = [variable for variable in case.layout if variable not in read]
        self.known |= {variable: case.valid_point[variable] for variable in self.unread}
        self.free = tuple(variable for variable in case.targets if variable not in self.known)
        """The variables that the result is a density of."""
        self._expectation = Expectation(definition.log_density, self._marginals, Span.STATISTICS, rng)
        self._forward: Expectation | None = None

    @property
    def hidden(self) -> dict[Quantity, Any]:
        """The variables that a message integrates out."""
        skipped = (*self.free, self.case.output) if self.is_deterministic else self.free
        return {variable: message for variable, message in self.messages.items() if variable not in skipped}

    @property
    def is_forward(self) -> bool:
        return self.is_deterministic and self.case.targets == (self.case.output,)

    @property
    def is_constrained(self) -> bool:
        """Whether the output is given exactly and varies continuously, so that f is a Dirac delta."""
        output = self.case.output
        if not self.is_deterministic or output in self.messages or output.domain.discrete:
            return False
        return any(not v.domain.discrete for v in (*self.hidden, *self.free) if v != output)

    @property
    def compares_reals(self) -> bool:
        """Whether the observed output can only equal or not equal a function of known real numbers: no density."""
        if not self.is_deterministic or self.is_constrained or self.case.output.domain.discrete:
            return False
        return self.case.output in self.known and sum(not variable.domain.discrete for variable in self.known) > 1

    def outputs(self, table: Table) -> Array:
        return self._definition.outputs(table, self.case.output.shape)

    def typical_outputs(self, count: int) -> Array:
        """The output at draws from the incoming messages."""
        table = select(self.case.valid_point, [0] * count)
        for variable, message in self.messages.items():
            table |= draws_of(message, (variable,), self._rng, count)
        return self.outputs(table)

    def energy(self, effort: int) -> float:
        self._definition.careful = effort >= _CAREFUL_FROM
        return -float(self._expectation.given(self.known, effort)[0])

    def leaves_support(self) -> bool:
        """Whether a marginal reaches where the density is zero, be it too far out in a tail for any quadrature."""
        for (variable, *others), marginal in self._marginals.items():
            if not (others or variable.shape or variable.domain.discrete):
                far = frame_of(variable, marginal).values(np.array([[-1e4], [-30], [30], [1e4]]))[0]
                table = select(self.case.valid_point, [0] * len(far)) | {variable: far}
                if np.isneginf(self._definition.log_density(table)[variable.domain.holds(far)]).any():
                    return True
        return False

    def log_values(self, points: Table, effort: int) -> Array:
        """The logarithm of the message, or of the unnormalised joint, at each row of values of the free variables."""
        return self._integral(cross(self.known, points), self.hidden, self.messages, effort).logs

    def posterior(self, effort: int, reference: Any, guide: Any) -> tuple[Cloud, float]:
        """The result times the distribution `reference`, if any, normalised; and the logarithm of what that took.

        `guide` shows where to look for a message's mass.
        """
        output = self.case.output
        if self.is_forward and reference is None:
            return self._pushforward(effort)
        messages = self.messages | ({} if reference is None else {self.free[0]: reference})
        hidden = self.hidden | {v: messages.get(v, guide) for v in self.free if not (self.is_forward and v == output)}
        integral = self._integral(self.known, hidden, messages, effort)
        table, weights = integral.cloud()
        if self.is_forward:
            table = {output: self.outputs(table)}
        return Cloud(table, weights), float(integral.logs[0])

    def log_messages(self, table: Table, messages: Mapping[Quantity, Any]) -> Array:
        """The sum over the messages on the variables that the table has."""
        total = np.zeros(length(table))
        for variable in (variable for variable in messages if variable in table):
            total += log_density_of(messages[variable], (variable,), table)
        return total

    def _integral(
        self, known: Table, hidden: Mapping[Quantity, Any], messages: Mapping[Quantity, Any], effort: int
    ) -> Marginalised:
        self._definition.careful = effort >= _CAREFUL_FROM
        constrained = self.is_constrained and self.case.output not in messages

        def level_set(guides: Mapping[Quantity, Any], given: Table) -> Space:
            return LevelSet(guides, self.outputs, self.case.output, given, effort)

        potential = partial(self._potential, messages, constrained, effort)
        return Marginalised(potential, known, hidden, effort, level_set if constrained else None)

    def _potential(self, messages: Mapping[Quantity, Any], constrained: bool, effort: int, table: Table) -> Array:
        logs = self.log_messages(table, messages) + self._switched_off(table)
        possible = np.flatnonzero(logs > -np.inf)
        if constrained or not len(possible):
            return logs
        table = table if len(possible) == len(logs) else select(table, possible)
        if not self.is_deterministic:
            logs[possible] += self._expectation.given(table, effort)
            return logs
        output, outputs = self.case.output, self.outputs(table)
        refused = np.isnan(outputs.reshape(len(outputs), -1)).any(1)
        if output in messages:
            fit = self.log_messages({output: outputs}, messages)
        else:
            fit = log_equality(outputs, table[output])
        logs[possible] += np.where(refused, np.nan, fit)
        return logs

    def _switched_off(self, table: Table) -> Array:
        """An input that a switch turns off adds no evidence, so a rule takes its log scale back out of its own."""
        logs = np.zeros(length(table))
        for _, rows in by_choice(table) if self.case.logscales else ():
            choice = {variable: column[rows[:1]] for variable, column in table.items() if variable.is_choice}
            ignored = ignored_inputs(self.case, choice, self._definition)
            logs[rows] = -sum(self.case.logscales.get(variable, 0.0) for variable in ignored)
        return logs

    def _pushforward(self, effort: int) -> tuple[Cloud, float]:
        self._definition.careful = effort >= _CAREFUL_FROM
        if self._forward is None:
            direction = self._rng.normal(size=self.case.output.size)

            def powers(table: Table) -> Array:
                return np.asarray((self.outputs(table).reshape(length(table), -1) @ direction)[:, None] ** [1, 2, 3, 4])

            blocks: dict[Block, Any] = {(variable,): message for variable, message in self.messages.items()}
            self._forward = Expectation(powers, blocks, Span.POWERS, self._rng)
        inputs, weights = self._forward.cloud(effort, self.known)
        table = cross(self.known, inputs)
        outputs = self.outputs(table)
        valid = np.isfinite(outputs.reshape(len(outputs), -1)).all(1)
        if abs(weights[~valid]).sum() > 1e-9:
            raise NoAnswer
        weights = (weights * np.exp(self._switched_off(table)))[valid]
        return Cloud({self.case.output: outputs[valid]}, weights / weights.sum()), float(np.log(weights.sum()))
