"""The frontal matrices of a junction tree over vectors: which cliques make a batch, and where each equation goes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mprules.elimination.junction_tree import ABSENT, Budget, Integers, JunctionTree, TooWideError

BUDGET = Budget(widest=1000, cheap=1000, trivial=24, dense_share=0.3, most_fill=2e6)
PRECISION_BUDGET = Budget(widest=2000, cheap=200, trivial=24, dense_share=0.15, most_fill=2e6)
FEW_EQUATIONS, _WIDEST_LAST = 2000, 128
"""With so few equations a round's overhead outweighs its work, and the last clique may be this wide."""
MOST_NUMBERS = 300_000_000
"""In all the frontal matrices and the cliques' covariances together."""
MOST_OPERATIONS = 1e11
_TILE = 1 << 19


class Placement(NamedTuple):
    """Where the `items` of a batch stand in a front: in which of its cliques, and in which columns."""

    items: Integers | slice
    cliques: Integers
    columns: Integers


class Feed(NamedTuple):
    """The equations of the batch `source`, and the row of its clique's matrix at which each item's begin."""

    source: int
    placement: Placement
    first_rows: Integers


@dataclass
class Front:
    """A batch of cliques with `frontal` columns to eliminate. `columns` gives the number of each one's unknown."""

    columns: Integers
    frontal: int
    height: int
    feeds: list[Feed] = field(default_factory=list)
    parents: list[tuple[int, Placement]] = field(default_factory=list)

    @property
    def width(self) -> int:
        return int(self.columns.shape[1])

    def tiles(self, draws: int) -> Iterator[slice]:
        """Runs of cliques that are short enough to hold so many draws of all their columns at once."""
        step = max(1, _TILE // (draws * self.width))
        return (slice(start, start + step) for start in range(0, len(self.columns), step))

    @property
    def rows_passed_on(self) -> int:
        return min(self.height, self.width - self.frontal)


class Fronts:
    """The plan of an elimination. It depends on where the equations' unknowns are, and not on their numbers.

    A variable of size d owns d consecutive unknowns. Each batch of equations is given as its unknowns and its height.
    Those of height 0 come last, and only keep their unknowns in one clique. A feed's `source` counts the others, and
    then the equations that each front passes on. `last` marks the variables that wait for the others; a plan for
    precision matrices has none, and its fronts have no heights to pay for.
    """

    def __init__(
        self, sizes: Integers, batches: Sequence[tuple[Integers, int]], last: NDArray[np.bool_] | None
    ) -> None:
        self.count = int(sizes.sum())
        self._owner = np.append(np.repeat(np.arange(len(sizes)), sizes), ABSENT)
        self._first = np.append(sizes.cumsum() - sizes, ABSENT)
        budget = PRECISION_BUDGET if last is None else BUDGET
        if sum(len(unknowns) * max(height, 1) for unknowns, height in batches) <= FEW_EQUATIONS:
            budget = replace(budget, trivial=_WIDEST_LAST)
        self._tree = tree = JunctionTree(sizes, [self._scopes(each) for each, _ in batches], budget, last)
        ends = np.append(0, sizes[tree.members].cumsum())
        self._offsets = ends[:-1] - ends[tree.starts[tree.cliques]]
        self._widths = np.diff(ends[tree.starts])
        self._frontal = np.bincount(tree.clique_of, sizes).astype(np.intp)
        self._unknowns = np.repeat(self._first[tree.members] - ends[:-1], sizes[tree.members]) + np.arange(ends[-1])
        self._begins = ends[tree.starts]
        self._front_of, self._place_of = np.zeros((2, tree.rounds[-1]), np.intp)
        self.fronts: list[Front] = []
        self._lay_out(batches, has_heights=last is not None)

    def placements(self, unknowns: Integers) -> Iterator[tuple[int, Placement]]:
        """For a batch of rows of unknowns that each lie in one clique: each front that holds some, and where."""
        return self._placements(unknowns, self._tree.homes(self._scopes(unknowns)))

    def _scopes(self, unknowns: Integers) -> Integers:
        owners = self._owner[unknowns]
        return owners[:, (self._first[owners] == unknowns).any(0, where=unknowns != ABSENT)]

    def _placements(self, unknowns: Integers, homes: Integers) -> Iterator[tuple[int, Placement]]:
        owners = self._owner[unknowns]
        columns = self._offsets[self._tree.memberships(homes, owners)] + unknowns - self._first[owners]
        columns[unknowns == ABSENT] = ABSENT
        for front, items in _groups(np.where(homes == ABSENT, ABSENT, self._front_of[homes])):
            if front != ABSENT:
                yield front, Placement(items, self._place_of[homes[items]], columns[items])

    def _lay_out(self, batches: Sequence[tuple[Integers, int]], has_heights: bool) -> None:
        heights = np.zeros(len(self._widths) + 1, np.intp)
        sources = []

        def enter(unknowns: Integers, height: int) -> None:
            homes = self._tree.homes(self._scopes(unknowns))
            sources.append((unknowns, homes, heights[homes] + height * _earlier_equals(homes)))
            np.add.at(heights, homes, height * has_heights)

        for unknowns, height in batches:
            enter(unknowns, height)
        numbers = operations = 0
        for first, stop in pairwise(self._tree.rounds):
            widths, frontal = self._widths[first:stop], self._frontal[first:stop]
            kinds = (frontal * 64 + _magnitude(widths - frontal)) * 64 + _magnitude(heights[first:stop])
            for _, items in _groups(kinds):
                cliques = np.arange(first, stop)[items]
                width, height = int(self._widths[cliques].max()), max(1, int(heights[cliques].max()))
                numbers += len(cliques) * width * (height + width)
                depth = height + width if has_heights else int(self._frontal[cliques[0]])
                operations += len(cliques) * width * width * depth
                if numbers > MOST_NUMBERS or operations > MOST_OPERATIONS:
                    raise TooWideError("its frontal matrices are too large")
                front = self._front(cliques, width, height)
                enter(front.columns[:, front.frontal :], front.rows_passed_on)
        empty = sum(not height for _, height in batches)
        for source, (unknowns, homes, first_rows) in enumerate(sources):
            is_front = source >= len(batches)
            for target, placement in self._placements(unknowns, homes) if is_front or batches[source][1] else ():
                self.fronts[target].feeds.append(
                    Feed(source - is_front * empty, placement, first_rows[placement.items])
                )
                if is_front:
                    self.fronts[source - len(batches)].parents.append((target, placement))

    def _front(self, cliques: Integers, width: int, height: int) -> Front:
        self._front_of[cliques], self._place_of[cliques] = len(self.fronts), np.arange(len(cliques))
        across = np.arange(width)
        unknowns = self._unknowns.take(self._begins[cliques, None] + across, mode="clip")
        columns = np.where(across < self._widths[cliques, None], unknowns, ABSENT)
        self.fronts.append(Front(columns, int(self._frontal[cliques[0]]), height))
        return self.fronts[-1]


def _magnitude(counts: Integers) -> Integers:
    """Cliques of one magnitude are padded to one size, which at most doubles them."""
    return np.frexp(counts)[1].astype(np.intp)


def _groups(labels: Integers) -> Iterator[tuple[int, Integers | slice]]:
    """Each label with its positions."""
    if (labels == labels[0]).all():
        yield int(labels[0]), slice(None)
        return
    order = np.argsort(labels, kind="stable")
    for items in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        yield int(labels[items[0]]), items


def _earlier_equals(labels: Integers) -> Integers:
    """For each label, how many before it are the same."""
    order = np.argsort(labels, kind="stable")
    counts = np.empty_like(labels)
    counts[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return counts
