"""Guesses at the classes of some points, from their geometry alone."""

from collections.abc import Iterable, Iterator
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
_SPLITS_TRIED = 3
_RIDGE = 1e-9
"""Added to the variances of standardised points, so that a class may lie in a plane."""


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


def rearrangements(points: Points, labels: Labels, classes: int) -> Iterator[Labels]:
    """Merge the two classes that are least apart; or split one that looks like two, with a label that a merge frees.

    It mends what k-means does to classes of unlike widths, shapes or sizes, and where there are labels to spare.
    """
    members = [np.flatnonzero(labels == label) for label in range(classes)]
    used = [label for label, each in enumerate(members) if len(each) > 1]
    moments = {label: (points[members[label]].mean(0), _covariance(points[members[label]])) for label in used}
    merges = sorted(combinations(used, 2), key=lambda pair: _separation(moments[pair[0]], moments[pair[1]]))
    for kept, freed in merges[:1]:
        yield np.where(labels == freed, kept, labels)
    spare = [(label, label) for label in range(classes) if label not in used]
    splits = {label: _best_split(points[members[label]]) for label in used}
    for label in sorted(used, key=lambda label: -splits[label][0])[:_SPLITS_TRIED]:
        for kept, freed in [pair for pair in spare + merges if label not in pair][:1]:
            rearranged = np.where(labels == freed, kept, labels)
            rearranged[members[label][splits[label][1]]] = freed
            yield rearranged


def named_by_size(labels: Labels, weights: Points) -> Labels:
    """The same partition, in which a larger class has a label of more weight."""
    names = np.empty(len(weights), np.intp)
    names[np.argsort(np.bincount(labels, minlength=len(weights)), kind="stable")] = np.argsort(weights, kind="stable")
    return names[labels]


def swaps(labels: Labels, pairs: Iterable[tuple[int, int]]) -> Iterator[Labels]:
    """For each pair of classes, the labels with those two exchanged."""
    return (np.where(labels == j, k, np.where(labels == k, j, labels)) for j, k in pairs)


def _covariance(points: Points) -> Points:
    return np.cov(points.T, bias=True) + _RIDGE * np.eye(points.shape[1])


def _separation(first: tuple[Points, Points], second: tuple[Points, Points]) -> float:
    """Fisher's criterion, from two means and covariances."""
    line = first[0] - second[0]
    return float(line @ np.linalg.solve(first[1] + second[1], line))


def _best_split(points: Points) -> tuple[float, NDArray[np.bool_]]:
    """The cut across a coordinate or a principal axis that explains the largest share of the variance along it.

    Gives that share, and which points lie beyond the cut.
    """
    axes = np.hstack([np.eye(points.shape[1]), np.linalg.eigh(_covariance(points))[1]])
    centred = points - points.mean(0)
    along = np.sort(centred[:: len(points) // _SAMPLE + 1] @ axes, axis=0)
    before = np.arange(1, len(along))[:, None]
    between = (along - along.mean(0)).cumsum(0)[:-1] ** 2 / (before * (len(along) - before))
    shares = between / (along.var(0) + _RIDGE)
    cut, axis = np.unravel_index(shares.argmax(), shares.shape)
    return float(shares[cut, axis]), centred @ axes[:, axis] > along[cut : cut + 2, axis].mean()
