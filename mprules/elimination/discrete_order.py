"""Choosing the junction tree of a discrete model, where a clique costs the product of its variables' class counts.

Rounds of minimum degree give large batches, but along a chain they make cliques up to three times as wide as a sweep
does. So where they prove costly, variables are also tried one at a time, in a few orders, and the cheapest tree wins.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from mprules.elimination.junction_tree import Budget, Integers, JunctionTree, Scopes, TooWideError, incidence

WIDEST = 24
"""One clique's table has at most 2 to this power entries."""
MOST_ENTRIES = 2**26
GROWTH = 16
"""All cliques together may have `MOST_ENTRIES`, or this many times the entries of the factors' own tables."""

_ROUNDS = Budget(widest=WIDEST, cheap=WIDEST, trivial=8, patience=40)
_STEP = 2000
"""The overhead of one round, in table entries."""
_HUB = 32
"""A variable with more neighbours than this waits until the end of a sweep."""
_MOST_FOR_MIN_FILL = 3000


def cheapest_tree(classes: Integers, scopes: Sequence[Scopes], sweep: Integers, copies: int = 1) -> JunctionTree:
    """`sweep` lists the variables in the model's own order of time. The tree will be worked for `copies` at once.

    Raises `TooWideError` past the limits.
    """
    widths = np.log2(np.maximum(classes, 2))
    given = sum(float(np.exp2(widths[batch].sum(1)).sum()) for batch in scopes)
    limit, step = max(MOST_ENTRIES / copies, GROWTH * given), _STEP / copies
    best, least = None, np.inf
    with suppress(TooWideError):
        tree = JunctionTree(widths, scopes, _ROUNDS if copies == 1 else replace(_ROUNDS, trivial=0))
        if _entries(tree, widths) <= limit:
            best, least = tree, _cost(tree, widths, step)
    if least > step * (len(classes) + 1):
        factors = incidence(scopes, len(classes))
        if (factors @ widths).max(initial=0) <= WIDEST:
            neighbours = (factors.T @ factors).tocsr()
            for order in _orders(neighbours, widths, sweep):
                with suppress(TooWideError):
                    tree = _TreeInOrder(widths, neighbours, order, min(limit, least))
                    if _cost(tree, widths, step) < least:
                        best, least = tree, _cost(tree, widths, step)
                if least <= 2 * step * len(classes):
                    break
    if best is None:
        raise TooWideError(f"it needs a table of over 2^{WIDEST} entries, or over {limit * copies:.3g} entries in all")
    return best


def _entries(tree: JunctionTree, widths: NDArray[Any]) -> float:
    return float(np.exp2(np.add.reduceat(widths[tree.members], tree.starts[:-1])).sum())


def _cost(tree: JunctionTree, widths: NDArray[Any], step: float) -> float:
    return _entries(tree, widths) + step * (len(tree.rounds) - 1)


def _orders(neighbours: scipy.sparse.csr_array, widths: NDArray[Any], sweep: Integers) -> Iterator[Integers]:
    """Backwards in time, along the narrowest band, forwards in time, and by least fill."""
    is_hub = np.diff(neighbours.indptr) > _HUB
    hubs, rest = np.flatnonzero(is_hub), sweep[~is_hub[sweep]]
    yield np.append(rest[::-1], hubs)
    if len(rest):
        banded = scipy.sparse.csgraph.reverse_cuthill_mckee(neighbours[rest][:, rest], symmetric_mode=True)
        yield np.append(rest[banded], hubs)
    yield np.append(rest, hubs)
    if len(widths) <= _MOST_FOR_MIN_FILL:
        with suppress(TooWideError):
            yield _by_least_fill(neighbours, widths.tolist())


def _by_least_fill(neighbours: scipy.sparse.csr_array, widths: list[float]) -> Integers:
    """Each time, the variable whose clique joins the fewest new pairs; of those, the narrowest."""
    near = [set(row.tolist()) - {v} for v, row in enumerate(np.split(neighbours.indices, neighbours.indptr[1:-1]))]

    def score(v: int) -> tuple[float, float, int]:
        own = near[v]
        width = widths[v] + sum(map(widths.__getitem__, own)) if len(own) < WIDEST else np.inf
        return np.inf if width > WIDEST else sum(len(own - near[u]) - 1 for u in own), width, v

    scores = {v: score(v) for v in range(len(near))}
    heap, order = sorted(scores.values()), []
    while scores:
        _, width, v = entry = heapq.heappop(heap)
        if scores.get(v) != entry:
            continue
        if width > WIDEST:
            raise TooWideError("every clique left is too wide")
        order.append(v)
        del scores[v]
        changed = set(near[v])
        for u in near[v]:
            if new := near[v] - near[u] - {u}:
                changed.update(*(near[u] & near[w] for w in new))
            near[u] |= new
            near[u].remove(v)
        for u in changed - {v}:
            scores[u] = score(u)
            heapq.heappush(heap, scores[u])
    return np.array(order)


class _TreeInOrder(JunctionTree):
    """A clique for each variable, eliminated in `order`. A round holds the cliques of one height in the tree."""

    def __init__(
        self, widths: NDArray[Any], neighbours: scipy.sparse.csr_array, order: Integers, most_entries: float
    ) -> None:
        self._order, self._most_entries = order, most_entries
        self._later = scipy.sparse.triu(neighbours[order][:, order], 1, "csr")
        super().__init__(widths, [], Budget(widest=WIDEST, cheap=0, trivial=0))

    def _eliminate(self, sizes: NDArray[Any], *_: object) -> tuple[Integers, Integers]:
        widths, starts, later = (
            each.tolist() for each in (sizes[self._order], self._later.indptr, self._later.indices)
        )
        inherited: dict[int, set[int]] = {}
        members: list[int] = []
        heights, lengths, entries = [0] * len(widths), [], 0.0
        for v in range(len(widths)):
            clique = inherited.pop(v, None) or {v}
            clique.update(later[starts[v] : starts[v + 1]])
            width = sum(map(widths.__getitem__, clique))
            if width > WIDEST or (entries := entries + 2**width) > self._most_entries:
                raise TooWideError("this order is too costly")
            members += clique
            lengths.append(len(clique))
            clique.remove(v)
            if clique:
                parent = min(clique)
                inherited.setdefault(parent, set()).update(clique)
                heights[parent] = max(heights[parent], heights[v] + 1)
        numbers = np.argsort(np.argsort(heights, kind="stable"))
        self.clique_of[self._order] = numbers
        self.rounds += np.bincount(heights).cumsum().tolist()
        return np.repeat(numbers, lengths), self._order[members]
