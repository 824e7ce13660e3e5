"""Sum-product on a junction tree, in logarithms.

Cliques of one shape share an array, whose first axis runs over them. Going up the tree, each table becomes the
conditional of its frontal variables given its separator; coming down, it becomes the clique's marginal.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mprules.elimination.discrete_order import cheapest_tree
from mprules.elimination.junction_tree import ABSENT, Integers, Scopes
from mprules.elimination.triangular import Floats

_SMALL_TABLE = 64
"""Up to this many entries, an array of tables is stored with the cliques' axis contiguous."""
_FEW_ENTRIES = 256
"""Up to this many entries, one call of `logaddexp` is quicker than a shift by the maximum."""
_TILE = 1 << 17
"""Marginals are read from about this many entries at a time, which fit in a cache."""
_LOWEST = -1e300
"""Subtracted in place of -inf, it keeps an impossible entry impossible and makes no NaN."""


class ImpossibleError(ValueError):
    """The factors rule out every configuration. That shows where `variable` is eliminated."""

    def __init__(self, variable: int) -> None:
        super().__init__("every configuration is ruled out")
        self.variable = variable


def log_sum(logs: Floats, axes: tuple[int, ...]) -> Floats:
    """log Σ exp over these axes, which keep the length 1."""
    total: Floats
    if logs.size <= _FEW_ENTRIES or not axes:
        total = np.logaddexp.reduce(logs, axes, keepdims=True)
        return total
    peak = np.maximum(_reduced(np.maximum, logs, axes), _LOWEST)
    terms = logs - peak
    with np.errstate(divide="ignore"):
        total = np.log(_reduced(np.add, np.exp(terms, out=terms), axes)) + peak
    return total


def _reduced(operation: np.ufunc, array: Floats, axes: tuple[int, ...]) -> Floats:
    """One axis at a time and outermost first, since numpy is slow over many short axes at once."""
    for axis in sorted(axes, key=lambda axis: -array.strides[axis]):
        if array.shape[axis] == 2:
            before = (slice(None),) * axis
            array = operation(array[(*before, slice(1))], array[(*before, slice(1, 2))])
        else:
            array = operation.reduce(array, axis, keepdims=True)
    return array


def _view(tables: Any, before: Sequence[int], after: Sequence[int]) -> Any:
    """The tables with their axes in another order. Of two that have one number, this takes the diagonal."""
    operands: list[Any] = [tables, [0, *before], [0, *after]]
    return np.einsum(*operands)


class _Placement(NamedTuple):
    """Where some `rows` of a batch of tables lie: on the same `axes` of cliques of one `kind`.

    The rows are sorted by clique. If several share one, `firsts` says where those of each of the `slots` begin.
    """

    kind: int
    axes: tuple[int, ...]
    rows: Integers | slice
    slots: Integers | slice
    firsts: Integers | None
    length: int

    def add(self, cliques: list[Floats], logs: Floats) -> None:
        """Multiply in a table for each row, or one for all."""
        target, axes = cliques[self.kind], sorted(set(self.axes))
        if axes != [*self.axes]:
            logs = _view(logs, self.axes, axes)
        if self.firsts is not None:
            logs = np.add.reduceat(np.broadcast_to(logs, (self.length, *logs.shape[1:])), self.firsts)
        target[self.slots] += logs[(slice(None), *(slice(None) if i in axes else None for i in range(1, target.ndim)))]

    def read(self, cliques: list[Floats]) -> Floats:
        """The marginal for each row."""
        source, axes = cliques[self.kind], sorted(set(self.axes))
        others = tuple(i for i in range(1, source.ndim) if i not in axes)
        slots, length = self.slots, max(1, _TILE * len(source) // source.size)
        if len(source) > length and (isinstance(slots, np.ndarray) or slots.stop - slots.start > length):
            slots = np.arange(len(source))[slots]
            tiles = [_as_slice(slots[start : start + length]) for start in range(0, len(slots), length)]
            logs = np.concatenate([log_sum(source[tile], others) for tile in tiles]).squeeze(others)
        else:
            logs = log_sum(source[slots], others).squeeze(others)
        if len(axes) < len(self.axes):
            diagonal, logs = logs, np.full((len(logs), *(source.shape[i] for i in self.axes)), -np.inf)
            _view(logs, self.axes, axes)[...] = diagonal
        elif axes != [*self.axes]:
            logs = _view(logs, axes, self.axes)
        return logs if self.firsts is None else logs.repeat(np.diff(self.firsts, append=self.length), 0)


class _Step(NamedTuple):
    """Cliques of one kind and round, whose separators lie alike in their parents. Roots have none."""

    kind: int
    slots: slice
    frontal_axes: tuple[int, ...]
    separators: _Placement | None
    cliques: Integers


class Cliques:
    """The plan for factors over `scopes`. Within a batch of scopes, the variables of a column have equal `classes`.

    It may serve many independent `copies` of that problem. Those of variable or row i are numbered from i * copies.
    """

    def __init__(self, classes: Integers, scopes: Sequence[Scopes], sweep: Integers, copies: int = 1) -> None:
        self._copies = copies
        self._tree = tree = cheapest_tree(classes, scopes, sweep, copies)
        # Axes go in the order of elimination, so that a separator's have the same order in the parent.
        order = np.lexsort((tree.members, tree.clique_of[tree.members], tree.cliques))
        self._axis = np.empty_like(order)
        self._axis[order] = 1 + np.arange(len(order)) - tree.starts[tree.cliques]
        self._members = members = np.full((tree.rounds[-1], self._axis.max()), ABSENT)
        members[tree.cliques, self._axis - 1] = tree.members
        shapes = np.where(members == ABSENT, 0, classes[members])
        self._kind = _labels(shapes.T)
        counts, examples = copies * np.bincount(self._kind), shapes[np.unique(self._kind, return_index=True)[1]]
        self._shapes = [(count, *filter(None, shape)) for count, shape in zip(counts, examples.tolist(), strict=True)]
        self._slot = np.empty_like(self._kind)
        self._steps = self._plan_steps()
        self._placements = [[*self._place(batch)] for batch in scopes]
        self._batch_shapes = [(copies * len(batch), *classes[batch[0]]) for batch in scopes]

    def _plan_steps(self) -> list[_Step]:
        tree, members = self._tree, self._members
        numbers = np.arange(len(members))
        is_separator = (members != ABSENT) & (tree.clique_of[members] != numbers[:, None])
        parents = tree.homes(np.where(is_separator, members, ABSENT))
        axes = np.zeros_like(members)
        rows = np.nonzero(is_separator)[0]
        axes[is_separator] = self._axis[tree.memberships(parents[rows], members[is_separator][:, None])[:, 0]]
        rounds = np.repeat(np.arange(len(tree.rounds) - 1), np.diff(tree.rounds))
        labels = _labels([rounds, self._kind, self._kind[parents], *axes.T])
        by_kind = np.lexsort((labels, self._kind))
        self._slot[by_kind] = numbers - np.searchsorted(self._kind[by_kind], self._kind[by_kind])
        steps = []
        for cliques in self._together(labels):
            first = cliques[0]
            kind, start, above = (
                int(self._kind[first]),
                int(self._slot[first]),
                tuple(filter(None, axes[first].tolist())),
            )
            frontal = tuple(range(1, len(self._shapes[kind]) - len(above)))
            separators = self._placement(parents[cliques], np.arange(len(cliques)), above) if above else None
            slots = slice(start * self._copies, (start + len(cliques)) * self._copies)
            steps.append(_Step(kind, slots, frontal, separators, cliques))
        return steps

    def _place(self, scopes: Scopes) -> Iterator[_Placement]:
        homes = self._tree.homes(scopes)
        axes = self._axis[self._tree.memberships(homes, scopes)]
        for rows in self._together(_labels([self._kind[homes], *axes.T])):
            yield self._placement(homes[rows], rows, tuple(axes[rows[0]].tolist()))

    def _together(self, labels: Integers) -> list[Integers]:
        """The items that share a batch. The copies of one are batch enough, and lie side by side."""
        order = np.argsort(labels, kind="stable")
        ends = range(1, len(order) + 1) if self._copies > 1 else np.bincount(labels).cumsum().tolist()
        return [order[start:stop] for start, stop in pairwise([0, *ends])]

    def _members_of(self, cliques: Integers) -> Integers:
        """A row of variables for each copy of each."""
        members = self._members[cliques, None] * self._copies + np.arange(self._copies)[:, None]
        return np.reshape(members, (-1, members.shape[-1]))

    def _placement(self, homes: Integers, rows: Integers, axes: tuple[int, ...]) -> _Placement:
        kind, slots, firsts = int(self._kind[homes[0]]), self._slot[homes], None
        if (copies := self._copies) > 1:
            own, home = (slice(each.item() * copies, (each.item() + 1) * copies) for each in (rows, slots))
            return _Placement(kind, axes, own, home, None, copies)
        if len(rows) > 1:
            order = np.argsort(slots, kind="stable")
            rows, slots = rows[order], slots[order]
            if not (is_new := np.diff(slots, prepend=-1) > 0).all():
                firsts, slots = np.flatnonzero(is_new), slots[is_new]
        return _Placement(kind, axes, _as_slice(rows), _as_slice(slots), firsts, len(rows))

    def solve(self, tables: Sequence[Floats]) -> "Beliefs":
        """For each batch of scopes, log-tables with a first axis of its length or of 1."""
        cliques = [
            np.zeros(shape, order="F" if math.prod(shape[1:]) <= _SMALL_TABLE else "C") for shape in self._shapes
        ]
        for logs, placements in zip(tables, self._placements, strict=True):
            for placement in placements:
                placement.add(cliques, logs if len(logs) == 1 else logs[placement.rows])
        log_partition = math.fsum([self._collect(cliques, step) for step in self._steps])
        for kind, slots, frontal_axes, separators, _ in reversed(self._steps):
            if separators is not None:
                own = cliques[kind][slots]
                own[separators.rows] += separators.read(cliques)[(slice(None), *(None for _ in frontal_axes))]
        return Beliefs(cliques, self._placements, self._batch_shapes, log_partition)

    def draws(self, beliefs: "Beliefs", n: int, rng: np.random.Generator) -> Integers:
        """A row of `n` joint draws for each variable: down the tree, each clique's frontal ones given its separator."""
        classes = np.zeros((len(self._tree.clique_of) * self._copies, n), np.intp)
        for kind, slots, frontal_axes, _, cliques in reversed(self._steps):
            logs, frontal = beliefs.cliques[kind][slots], len(frontal_axes)
            members, sizes = self._members_of(cliques).T, logs.shape[1:]
            case = np.zeros((len(logs), n), np.intp)
            for member, size in zip(members[frontal:], sizes[frontal:], strict=False):
                case = case * size + classes[member]
            chosen = _chosen(logs.reshape(len(logs), math.prod(sizes[:frontal]), -1), case, rng)
            classes[members[:frontal]] = np.unravel_index(chosen, sizes[:frontal])
        return classes

    def _collect(self, cliques: list[Floats], step: _Step) -> float:
        """Send the cliques' messages up, each scaled to a maximum of 1. Gives the logarithm of what that took out."""
        own = cliques[step.kind][step.slots]
        message = log_sum(own, step.frontal_axes)
        own -= np.maximum(message, _LOWEST)
        peaks = message.max(tuple(range(1, message.ndim)), keepdims=True)
        if not (scale := float(peaks.sum())) > -np.inf:
            raise ImpossibleError(int(self._members_of(step.cliques)[peaks.argmin(), 0]))
        if step.separators is not None:
            step.separators.add(cliques, (message - peaks).squeeze(step.frontal_axes)[step.separators.rows])
        return scale


class Beliefs(NamedTuple):
    cliques: list[Floats]
    placements: list[list[_Placement]]
    shapes: list[tuple[int, ...]]
    log_partition: float

    def log_marginals(self, batch: int) -> Floats:
        """The marginal over each scope of a batch."""
        logs = np.empty(self.shapes[batch], order="F")
        for placement in self.placements[batch]:
            logs[placement.rows] = placement.read(self.cliques)
        return logs


def _chosen(logs: Floats, columns: Integers, rng: np.random.Generator) -> Integers:
    """For each table and each of its given columns, a row drawn by those weights, through a binary search."""
    totals = np.exp(logs - np.maximum(logs.max(1, keepdims=True), _LOWEST)).cumsum(1)
    tables = np.arange(len(logs))[:, None]
    level = rng.random(columns.shape) * totals[tables, -1, columns]
    rows = np.zeros_like(columns)
    for bit in reversed(range((logs.shape[1] - 1).bit_length())):
        tried = np.minimum(rows + (1 << bit), logs.shape[1] - 1)
        rows = np.where(totals[tables, tried - 1, columns] <= level, tried, rows)
    return rows


def _labels(columns: Iterable[Integers]) -> Integers:
    """Numbers from 0 that sort as the rows do, and are equal where those are."""
    first, *rest = columns
    labels = first
    for column in rest:
        base = int(column.max()) + 1
        if int(labels.max()) * base > np.iinfo(np.intp).max // 2:
            labels = np.unique(labels, return_inverse=True)[1]
        labels = labels * base + column
    return np.unique(labels, return_inverse=True)[1]


def _as_slice(index: Integers) -> Integers | slice:
    is_run = len(index) == 1 or (np.diff(index) == 1).all()
    return slice(int(index[0]), int(index[-1]) + 1) if is_run else index
