"""Sums over the table of a node whose interfaces have finitely many values, in logarithms."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .bernoulli import Bernoulli, as_bernoulli
from .categorical import Categorical, Contingency
from .elementwise import Value, log, sum_last, weighted


class FactorTable:
    """A node's probabilities as nested lists, with a level for each interface. An entry may be a batch.

    With `logs`, the entries are logarithms.
    The methods take a distribution or a known value for each interface, in order, and `None` for a message's target.
    """

    def __init__(self, entries: Sequence[Any], logs: bool = False) -> None:
        self.shape: tuple[int, ...] = ()
        flat: list[Any] = [entries]
        while isinstance(flat[0], list | tuple):
            self.shape += (len(flat[0]),)
            flat = [entry for row in flat for entry in row]
        columns = np.stack(np.broadcast_arrays(*flat), -1).astype(float)
        self._logs = (columns if logs else log(columns)).reshape(*columns.shape[:-1], *self.shape)

    def _along(self, axes: Sequence[int], values: Value, rank: int) -> Value:
        """Values over some interfaces, shaped to broadcast against the table."""
        lengths = [length if axis in axes else 1 for axis, length in enumerate(self.shape)]
        return values.reshape(*values.shape[:-rank], *lengths)

    def _summed(self, messages: Sequence[Any], keep: Sequence[int]) -> Value:
        logs = self._logs
        for axis, message in enumerate(messages):
            if message is not None:
                logs = logs + self._along([axis], message.log_probabilities, 1)
        return np.logaddexp.reduce(logs, tuple(a - len(self.shape) for a in range(len(self.shape)) if a not in keep))

    def categorical(self, *messages: Any) -> tuple[Categorical, Value]:
        """The message towards a one-hot interface, and its log scale."""
        return Categorical.normalise_logs(self._summed(messages, [messages.index(None)]))

    def bernoulli(self, *messages: Any) -> tuple[Bernoulli, Value]:
        """The message towards a binary interface, and its log scale."""
        message, logscale = self.categorical(*messages)
        return as_bernoulli(message), logscale

    def joint(self, *messages: Any, over: Sequence[int]) -> Contingency:
        """A row for each class of the first interface in `over`, and a column for each configuration of the rest."""
        logs = self._summed(messages, over)
        return Contingency.from_natural(logs.reshape(*logs.shape[: -len(over)], self.shape[over[0]], -1))

    def energy(self, marginals: Mapping[tuple[int, ...], Any]) -> Value:
        """-E[log table], from the marginal of each cluster, keyed by its interfaces' positions."""
        weights = 1.0
        for axes, marginal in marginals.items():
            weights = weights * self._along(axes, marginal.probabilities, min(len(axes), 2))
        return -sum_last(weighted(weights, self._logs), len(self.shape))
