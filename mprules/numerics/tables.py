"""The quantities that are integrated over, and tables of their values."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mprules._text import member_label
from mprules.distributions import Domain
from mprules.integration.integrals import Array as Array
from mprules.integration.integrals import Divergent as Divergent
from mprules.integration.integrals import OutOfReach as OutOfReach
from mprules.integration.integrals import OverLimit as OverLimit
from mprules.integration.integrals import require_within_limit

_FAR_TAIL_WEIGHT, _MOST_FROM_FAR_TAIL = 1e-12, 1e-3


@dataclass(frozen=True, slots=True)
class Quantity:
    """An interface, or one member of a group. Name and index alone identify it."""

    name: str
    index: int | None
    domain: Domain = field(compare=False)
    shape: tuple[int, ...] = field(compare=False)

    def __hash__(self) -> int:
        return hash(self.name) + (self.index or 0)

    @property
    def label(self) -> str:
        return member_label(self.name, self.index)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_choice(self) -> bool:
        return self.domain.is_choice


Block = tuple[Quantity, ...]
"""The variables that one distribution is over."""
Table = dict[Quantity, Array]
"""A column of values for each variable."""


class Cloud(NamedTuple):
    """Rows of values whose weighted sums are expectations. The weights sum to 1, and some may be negative."""

    table: Table
    weights: Array


def comes_from_far_tail(values: Array, weights: Array) -> Array:
    """For each row of values at a cloud's points, whether its expectation is infinite or too far out to find."""
    terms = abs(np.where(np.isfinite(values), values, 0.0) * weights)
    return np.asarray(terms[:, abs(weights) < _FAR_TAIL_WEIGHT].sum(1) > _MOST_FROM_FAR_TAIL * (1 + terms.sum(1)))


def choices(shape: tuple[int, ...]) -> Array:
    """Every value of a binary number, or of a one-hot array."""
    return np.eye(math.prod(shape)).reshape(-1, *shape) if shape else np.array([0.0, 1.0])


def class_index(column: Array) -> Array:
    """The position in `choices` of each value."""
    return column.astype(int) if column.ndim == 1 else column.reshape(len(column), -1).argmax(1)


def length(table: Table) -> int:
    return len(next(iter(table.values()))) if table else 1


def select(table: Table, rows: Any) -> Table:
    if type(rows) is list and rows:
        rows = np.array(rows)  # Once, and not for each column.
    return {variable: column[rows] for variable, column in table.items()}


def concatenate(tables: Sequence[Table]) -> Table:
    return {variable: np.concatenate([table[variable] for table in tables]) for variable in tables[0]}


def cross(*tables: Table) -> Table:
    """Every combination of the tables' rows; the last table's vary fastest."""
    lengths = [length(table) for table in tables]
    require_within_limit(math.prod(lengths))
    crossed: Table = {}
    for position, table in enumerate(tables):
        repeats, tiles = math.prod(lengths[position + 1 :]), math.prod(lengths[:position])
        for variable, column in table.items():
            tile = column.repeat(repeats, 0)
            crossed[variable] = (
                tile if tiles == 1 else tile[None].repeat(tiles, 0).reshape(tiles * len(tile), *tile.shape[1:])
            )
    return crossed


def independent(clouds: Sequence[Cloud]) -> Cloud:
    table = cross(*(cloud.table for cloud in clouds))
    weights = np.ones(1)
    for cloud in clouds:
        weights = (weights[:, None] * cloud.weights).ravel()
    return Cloud(table, weights)


def mixed(parts: Sequence[tuple[float, Cloud]]) -> Cloud:
    weights = np.concatenate([share * cloud.weights for share, cloud in parts])
    return Cloud(concatenate([cloud.table for _, cloud in parts]), weights)


def flatten(table: Table, block: Iterable[Quantity]) -> Array:
    """The block's values side by side, a row each."""
    return np.concatenate([table[variable].reshape(-1, variable.size) for variable in block], axis=1)


def embedded(table: Table, block: Iterable[Quantity]) -> Array:
    """As `flatten`, but an angle is its cosine and sine, whose moments do not depend on where a turn begins."""
    columns = [(variable, flatten(table, [variable])) for variable in block]
    return np.hstack([np.hstack([np.cos(x), np.sin(x)]) if v.domain.is_periodic else x for v, x in columns])


def split(rows: Array, block: Block) -> Table:
    """The inverse of `flatten`."""
    rows = rows.reshape(len(rows), -1)
    table, start = {}, 0
    for variable in block:
        table[variable] = rows[:, start : start + variable.size].reshape(-1, *variable.shape)
        start += variable.size
    return table


def by_choice(table: Table) -> Iterator[tuple[int, Array]]:
    """The rows that agree on every binary and one-hot variable, each set with a number that stands for its values."""
    code = np.zeros(length(table), dtype=int)
    for variable, column in table.items():
        if variable.domain.is_choice:
            code = code * max(2, variable.size) + class_index(column)
    for each in np.unique(code).tolist() if np.count_nonzero(code) else [0]:
        yield each, (code == each).nonzero()[0]
