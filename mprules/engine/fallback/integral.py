"""One integral over a node's variables: of its factor times the messages, or of the factor's logarithm."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

import numpy as np

from mprules.distributions import Beta, Flat, PointMass, take
from mprules.distributions.elementwise import weighted
from mprules.engine.errors import ModelError
from mprules.engine.fallback.evaluation import Evaluation
from mprules.engine.fallback.measures import Charted, Kernel, Whitened, as_rows, measure_of, rows
from mprules.numerics.tables import Array, Block, OutOfReach, Table, choices
from mprules.numerics.tilted import Tilted, tilted_moments

Beliefs = Mapping[Block, Any]
"""A message or a marginal for each of some variables, or sets of variables."""
Features = Callable[[Table, dict[Block, Array]], list[Array]]
"""From the variables' columns and the blocks' coordinates to the columns whose moments are wanted."""

_NEGLIGIBLE = 12.0
"""A definition may fail at inputs whose log-density is this far below the peak: 4.9 standard deviations of a normal."""
_MOST_TERMS = 4096
_ROUNDING = 1e-9
_HARMLESS = 0.5
"""Stands in for an output that does not exist, at a point that gets no weight."""
_NEAR_A_BOUND = 1e-6
"""A probability this near to 0 or 1 is taken from its logarithms, where they are known."""
_MOST_LOST = 1e-4
"""The share of the mass that may lie where the factor has rounded to zero."""
_FLOAT = np.finfo(float)


class Integral:
    """Over the variables that have `messages`. The log-density is averaged over those that have `marginals`."""

    def __init__(self, evaluation: Evaluation, messages: Beliefs, marginals: Beliefs, size: int) -> None:
        self._evaluation, self._marginals, self._size = evaluation, marginals, size
        self._known: Table = {}
        self._output = None
        self._log_lost = np.full(size, -np.inf)
        """The highest density that rounding may have hidden, at any point so far."""
        self.measures: dict[Block, Whitened | Charted] = {}
        self.kernels: dict[Block, Kernel] = {}
        """Of the choices, and of a deterministic node's output."""
        for block, message in messages.items():
            if evaluation.spec.is_deterministic and block[0] == evaluation.output:
                self._output = self.kernels[block] = Kernel(message)
            elif isinstance(message, PointMass):
                self._known[block[0]] = as_rows(message.value, len(block[0].shape))
            elif block[0].is_choice or message.support.is_choice:
                if len(block) > 1:
                    raise OutOfReach("it needs a sum over the joint of several classes")
                self.kernels[block] = Kernel(message)
            else:
                shape = block[0].shape if len(block) == 1 else message.event_shape
                self.measures[block] = measure_of(message, block[0].domain, shape)
        self._choices = {block: kernel for block, kernel in self.kernels.items() if kernel is not self._output}
        if np.prod([float(max(block[0].size, 2)) for block in self._choices]) > _MOST_TERMS:
            raise OutOfReach(f"it is a sum over more than {_MOST_TERMS} combinations of classes")
        is_observed = self._output and isinstance(self._output.message, PointMass)
        if is_observed and self.measures and not evaluation.output.domain.discrete:
            raise OutOfReach("its output is observed without noise. Observe a normal whose mean it is")

    def tilted(self, features: Features) -> Tilted:
        """The moments of the features, under the factor times the messages."""
        found = self._moments(features, is_tilted=True)
        if (self._log_lost > found.log_mass + np.log(_MOST_LOST)).any():
            raise ModelError(
                "the answer depends on inputs at which a probability, a rate or a scale rounds to the edge of its "
                "range. Look for an outlier or a prior far from the data. As the last step of an expression, "
                "scipy.special.expit and ndtr do not round."
            )
        return found

    def averaged(self, features: Features) -> Tilted:
        """The moments of the features and, last, of the factor's logarithm, under the messages alone."""
        return self._moments(features, is_tilted=False)

    def _moments(self, features: Features, is_tilted: bool) -> Tilted:
        def integrand(elements: Any, u: Array) -> tuple[Array, Array]:
            columns, coordinates, log_density = self._placed(elements, u)
            terms = []
            for values in product(*(choices(block[0].shape) for block in self._choices)):
                logs = log_density
                for (block, kernel), value in zip(self._choices.items(), values, strict=True):
                    columns[block[0]] = value[None, None]
                    logs = logs + take(kernel.message, elements).logpdf(value)
                log_factor, with_output = self._log_factor(elements, columns, u.shape[1:], logs)
                wanted = features(with_output, coordinates)
                if is_tilted:
                    logs = logs + log_factor
                else:
                    is_lost = np.isinf(log_factor) & (logs < np.max(logs, 0) - _NEGLIGIBLE)
                    logs, wanted = np.where(is_lost, -np.inf, logs), [*wanted, log_factor]
                stacked = np.empty((len(wanted), *u.shape[1:]))
                for row, column in zip(stacked, wanted, strict=True):
                    row[...] = column
                terms.append((np.broadcast_to(logs, u.shape[1:]), stacked))
            if len(terms) == 1:
                return terms[0]
            return np.concatenate([logs for logs, _ in terms]), np.concatenate([each for _, each in terms], 1)

        is_normal = all(isinstance(each, Whitened) for each in self.measures.values())
        return tilted_moments(integrand, self._size, sum(each.dimension for each in self.measures.values()), is_normal)

    def _placed(self, elements: Any, u: Array) -> tuple[Table, dict[Block, Array], Any]:
        columns = {quantity: rows(values, elements)[None] for quantity, values in self._known.items()}
        coordinates, logs, first = {}, np.zeros((1, 1)), 0
        for block, measure in self.measures.items():
            coordinates[block] = u[first : (first := first + measure.dimension)]
            values, own = measure.place(elements, coordinates[block])
            logs, start = logs + own, 0
            for quantity in block:
                entries = values[..., start : (start := start + quantity.size)]
                columns[quantity] = entries.reshape(*u.shape[1:], *quantity.shape)
        return columns, coordinates, logs

    def _log_factor(self, elements: Any, columns: Table, leading: tuple[int, ...], logs: Any) -> tuple[Any, Table]:
        """With the columns, to which a deterministic node adds its output. `logs` are the messages' own."""
        evaluation, output = self._evaluation, self._evaluation.output
        if self._marginals:
            return self._mean_log_factor(elements, columns, leading), columns
        found = evaluation(columns, leading)
        if self._output is None:
            factor, is_invalid = found, ~(found < np.inf)
        else:
            low, high = output.domain.bounds
            is_inside = (found >= low) & (found <= high)
            is_invalid = np.asarray(~is_inside.reshape(*leading, -1).all(-1))
            found = np.where(is_inside, found, _HARMLESS) if is_invalid.any() else found
            factor = self._at_output(elements, found)
            if evaluation.is_sigmoid and isinstance(self._output.message, Beta) and _is_near_a_bound(found):
                natural = take(self._output.message, elements).natural
                factor = sum(map(weighted, natural, evaluation.log_tails(columns, leading)))
        if is_invalid.any():
            depth = np.where(is_invalid, np.max(logs, 0) - logs, np.inf)
            worst = np.unravel_index(np.nan_to_num(depth, nan=np.inf).argmin(), leading)
            if depth[worst] < _NEGLIGIBLE:
                evaluation.require_valid(columns, leading, tuple(map(int, worst)))
            factor = np.where(is_invalid, -np.inf, factor)
        if not np.sum(factor) < np.inf:  # The output overflowed.
            factor = np.where(factor < np.inf, factor, -np.inf)
        if self.measures and np.min(factor) == -np.inf:
            lost = np.where(factor == -np.inf, logs + self._log_unrounded(elements, found), -np.inf)
            self._log_lost[elements] = np.fmax(self._log_lost[elements], np.fmax.reduce(lost))
        return factor, columns if self._output is None else columns | {output: found}

    def _log_unrounded(self, elements: Any, found: Array) -> Any:
        """The most that a factor of zero may have been before it was rounded."""
        output = self._evaluation.output
        if self._output is None:
            return np.log(_FLOAT.epsneg) if output.is_choice else -np.inf
        if output.shape or output.domain.discrete or not output.domain.test:
            return -np.inf
        low, high = output.domain.bounds
        gap = _FLOAT.epsneg * (high - low) if high - low < np.inf else _FLOAT.tiny
        is_at_edge = ((found == low) | (found == high)) & np.isfinite(found)
        return np.where(is_at_edge, self._at_output(elements, found.clip(low + gap, high - gap)), -np.inf)

    def _at_output(self, elements: Any, output: Array) -> Any:
        if self._output is None or isinstance(message := self._output.message, Flat):
            return 0.0
        if not isinstance(message, PointMass):
            return self._output.at(elements, output)
        is_equal = np.isclose(output, take(message, elements).value, _ROUNDING, 0.0)
        return np.log(is_equal.reshape(*output.shape[:2], -1).all(-1).astype(float))

    def _mean_log_factor(self, elements: Any, columns: Table, leading: tuple[int, ...]) -> Array:
        """An inner integral, whose elements are this one's points."""
        owners = np.tile(np.arange(self._size)[elements], leading[0])
        given = {block: take(marginal, owners) for block, marginal in self._marginals.items()}
        for each, column in columns.items():
            values = np.broadcast_to(column, leading + each.shape).reshape(-1, *each.shape)
            given[(each,)] = PointMass.of_rank(len(each.shape), values)
        return Integral(self._evaluation, given, {}, len(owners)).averaged(no_features).mean.reshape(leading)


def _is_near_a_bound(probability: Array) -> bool:
    return bool(probability.min() < _NEAR_A_BOUND or probability.max() > 1 - _NEAR_A_BOUND)


def no_features(columns: Table, coordinates: dict[Block, Array]) -> list[Array]:
    return []


def entries_of(column: Array) -> list[Array]:
    """A column for each entry of a column of vectors."""
    return [*np.moveaxis(column.reshape(*column.shape[:2], -1), -1, 0)]
