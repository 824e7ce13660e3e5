"""Guesses at the classes of some points, from their geometry alone."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]
Labels = NDArray[np.intp]

_SAMPLE = 2000
"""So many points place the centres."""
_RESTARTS = 4
_CONTENDERS = 5
"""Greedy k-means++ draws this many points for each new centre, and keeps the best."""
_LLOYD_STEPS = 8
_WINDOWS = (3, 9, 27)
_RANDOM_GUESSES = 2
_SPLITS_TRIED = 2


def partitions(points: Points, classes: int, is_sequence: bool, rng: np.random.Generator) -> Iterator[Labels]:
    """By k-means in several views of the points, the likeliest first; then at random."""
    standard = standardised(points)
    views = [points - points.mean(0), standard] if points.shape[1] > 1 else [standard]
    if (points > 0).all():
        views.append(standardised(np.log(points)))
    if is_sequence:
        from scipy.ndimage import uniform_filter1d

        views += [uniform_filter1d(views[0], width, axis=0) for width in _WINDOWS]
        views.append(np.hstack([views[0], np.roll(views[0], 1, 0), np.roll(views[0], -1, 0)]))
    for view in views:
        yield k_means(view, classes, rng)
    for _ in range(_RANDOM_GUESSES):
        yield rng.integers(classes, size=len(points))


def standardised(points: Points) -> Points:
    spread = points.std(0)
    return np.asarray((points - points.mean(0)) / np.where(spread, spread, 1.0))


def k_means(points: Points, classes: int, rng: np.random.Generator) -> Labels:
    from scipy.cluster.vq import vq

    sample = points if len(points) <= _SAMPLE else points[rng.choice(len(points), _SAMPLE, replace=False)]

    def fitted() -> tuple[float, Points]:
        centres = _spread_out(sample, classes, rng)
        for _ in range(_LLOYD_STEPS):
            labels, distances = vq(sample, centres)
            members = labels == np.arange(classes)[:, None]
            counts = members.sum(1, keepdims=True)
            centres = np.where(counts, members @ sample / np.maximum(counts, 1), centres)
        return float(distances @ distances), centres

    _, centres = min((fitted() for _ in range(_RESTARTS)), key=lambda fit: fit[0])
    return np.asarray(vq(points, centres)[0], np.intp)


def _spread_out(points: Points, count: int, rng: np.random.Generator) -> Points:
    """Greedy k-means++."""
    chosen, squares = [], np.ones(len(points))
    for number in range(count):
        drawn = rng.choice(
            len(points), _CONTENDERS if number else 1, p=squares / squares.sum() if squares.any() else None
        )
        after = np.minimum(((points - points[drawn, None]) ** 2).sum(2), squares if number else np.inf)
        best = after.sum(1).argmin()
        chosen.append(drawn[best])
        squares = after[best]
    return points[chosen]


def rearrangements(points: Points, labels: Labels, classes: int, rng: np.random.Generator) -> Iterator[Labels]:
    """Split a class that looks like two, and to free a label for that, merge the two others that are least apart.

    It mends what k-means does to classes of unlike widths or sizes.
    """
    members = [np.flatnonzero(labels == label) for label in range(classes)]
    if spare := [label for label, each in enumerate(members) if len(each) < 2]:
        merges = [(spare[0], spare[0])]
    else:
        pairs = combinations(range(classes), 2)
        merges = sorted(pairs, key=lambda pair: _separation(points[members[pair[0]]], points[members[pair[1]]]))
    splits = []
    for label, each in enumerate(members):
        if len(each) > 1 and (half := k_means(points[each], 2, rng) == 1).any():
            splits.append((_separation(points[each[half]], points[each[~half]]), label, each[half]))
    for _, label, half in sorted(splits, key=lambda split: -split[0])[:_SPLITS_TRIED]:
        for kept, freed in [pair for pair in merges if label not in pair][:1]:
            rearranged = np.where(labels == freed, kept, labels)
            rearranged[half] = freed
            yield rearranged


def _separation(first: Points, second: Points) -> float:
    """The distance between two sets' centres, in their spreads along the line that joins those."""
    line = first.mean(0) - second.mean(0)
    spread = float((first @ line).std() + (second @ line).std())
    return float(line @ line) / spread if spread else np.inf
