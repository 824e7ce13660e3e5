"""A start that breaks symmetry. From identical priors, a mixture's components would never part, nor a product leave 0.

Several seeds are each given a few iterations, and the run goes on from the one with the least free energy.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain

import numpy as np

from mprules.distributions import Bernoulli, Categorical
from mprules.engine.batch.plate_values import is_batched, select
from mprules.engine.cells.cell import Held
from mprules.engine.messages.exact_graph import ExactGraph
from mprules.engine.run.schedule import Schedule
from mprules.engine.run.symmetry.class_counts import named_after_votes
from mprules.engine.run.symmetry.mixtures import Mixture, Reader
from mprules.engine.run.symmetry.partitions import (
    Labels,
    named_by_size,
    partitions,
    rearrangements,
    standardised,
    swaps,
)
from mprules.engine.run.symmetry.paths import Paths
from mprules.engine.run.symmetry.products import Seed, product_seeds

_ADAPTING_ROUNDS = 3
"""How often the other marginals are updated while the seeded ones stay as they are."""
_STRIDE = 4
"""The iterations between two looks at a trial's free energy."""
_MOST_STRIDES = 10
_MOST_TRIALS = 100
_WORTHWHILE = 0.1
"""The least gain in free energy, in nats, for which a trial goes on or replaces the best."""
_MOST_WORDS_TRIED = 20_000
"""With more words in documents, the first seed is taken. A large corpus parts them well, and each trial is long."""
_MOST_ITEMS_TRIED = 2_000
"""With votes on more items, the majority is taken as the seed. It is then a sound estimate of the raters' habits."""
_BLUR = 0.3
"""The share of a seeded class that is spread over all, where the data are classes: else they would pin it for good."""


class Seeding:
    """`free_energy` is None if the rules cannot give it. Then the first seed that runs is taken."""

    def __init__(
        self,
        graph: ExactGraph,
        schedule: Schedule,
        read: Reader,
        free_energy: Callable[[], float | None],
        rng: np.random.Generator,
    ) -> None:
        self._graph, self._schedule, self._read, self._free_energy, self._rng = graph, schedule, read, free_energy, rng
        self._unseeded = schedule.values()
        self._seeds: dict[object, Seed] = {}
        """The best so far, for each mixture and for the products."""
        self._best: Seed | None = None
        self._least = math.inf
        self._trials_left = _MOST_TRIALS
        self._paths = Paths()

    def run(self, mixtures: list[Mixture]) -> None:
        """Leave the held cells as the best trial did."""
        options: dict[object, Iterator[Seed]] = {mixture: self._for_mixture(mixture) for mixture in mixtures}
        options[None] = product_seeds(self._graph, self._unseeded, self._schedule.from_priors, self._read, self._rng)
        self._seeds = {owner: seed for owner, seeds in options.items() if (seed := next(seeds, None)) is not None}
        if not self._seeds:
            return
        self._try(self._seeds)
        for owner in list(self._seeds):
            while self._trials_left and (seed := next(options[owner], None)) is not None:
                self._try(self._seeds | {owner: seed})
        if self._best:
            self._schedule.assign(self._best)
        else:
            self._schedule.restart(self._unseeded)

    def _try(self, seeds: dict[object, Seed]) -> None:
        schedule, seed = self._schedule, {held: value for each in seeds.values() for held, value in each.items()}
        self._trials_left -= 1
        schedule.restart(self._unseeded)
        schedule.assign(seed)
        # A seed may fail where another runs. If all do, the run meets the fault itself, and reports it.
        with suppress(LookupError, ValueError, ArithmeticError), np.errstate(all="ignore"):
            for _ in range(_ADAPTING_ROUNDS if seed else 0):
                schedule.adapt_to({held.component for held in seed})
            self._paths.end_trial()
            energy = self._descend() if self._trials_left or self._best else None
            if energy is None:
                self._best, self._trials_left = schedule.values(), 0
            elif energy < self._least - _WORTHWHILE:
                self._best, self._least, self._seeds = schedule.values(), energy, seeds

    def _descend(self) -> float | None:
        """Iterate until the free energy levels off or cannot catch up with the best, or the path is a known one."""
        self._schedule.iterate()
        energy = self._free_energy()
        for strides_left in reversed(range(_MOST_STRIDES)):
            if energy is None:
                break
            for _ in range(_STRIDE):
                self._schedule.iterate()
            before, energy = energy, self._free_energy()
            if energy is None or before - energy < max(_WORTHWHILE, (energy - self._least) / (strides_left + 1)):
                break
            if self._has_joined(energy):
                break
        return energy

    def _has_joined(self, energy: float) -> bool:
        """Only where one mixture is all that is seeded do its classes tell the whole state."""
        owner, *others = self._seeds
        if others or not isinstance(owner, Mixture):
            return False
        return self._paths.has_joined(owner.probabilities(self._graph, self._read), energy)

    def _for_mixture(self, mixture: Mixture) -> Iterator[Seed]:
        """The priors alone if they tell the classes apart; then partitions of the data; then mends of the best."""
        graph, read, rng = self._graph, self._read, self._rng
        cells = [cell for each in mixture.switches if type(cell := graph.marginal(each)) is Held]
        if len(cells) < len(mixture.switches) or any(cell.initial or cell.vertex.value is not None for cell in cells):
            return
        alike = None
        with suppress(LookupError, ValueError):
            alike = set(mixture.alike_classes(graph, read))
        is_symmetric = alike is None or bool(alike)
        if not is_symmetric and not mixture.parameters.isdisjoint(graph.initial_marginals):
            return
        shape, prior = cells[0].vertex.variable.shape, self._schedule.priors[cells[0].vertex]
        if shape is None:
            shape = prior.event_shape
        classes, documents = shape[0] if shape else 2, mixture.documents
        points = mixture.points(graph, read, classes)
        are_classes = np.isin(points, (0, 1)).mean() > 0.5 and len(np.unique(points[:, 0])) <= 3
        blur = _BLUR if are_classes or documents is not None or mixture.pools_classes else 0.0
        are_votes = mixture.pools_classes and points.shape[1] == classes

        weights = np.broadcast_to(getattr(select(prior, 0), "probabilities", 1.0), classes)
        is_shared = not (mixture.is_sequence or is_batched(prior)) and documents is None

        def by_size(labels: Labels) -> Labels:
            return named_by_size(labels, weights) if is_shared and np.ptp(weights) else labels

        def seed(labels: Labels) -> Seed:
            labels = named_after_votes(labels, points) if are_votes else labels
            rows = ((1 - blur) * np.eye(classes) + blur / classes)[labels if documents is None else labels[documents]]
            parts = np.split(rows, np.cumsum([cell.size or 1 for cell in cells[:-1]], dtype=int))
            parts = [np.asfortranarray(part) if cell.size else part[0] for cell, part in zip(cells, parts, strict=True)]
            return {c: Categorical(p) if shape else Bernoulli(p[..., 1]) for c, p in zip(cells, parts, strict=True)}

        has_many_votes = are_votes and len(points) > _MOST_ITEMS_TRIED
        if has_many_votes or (documents is not None and len(documents) > _MOST_WORDS_TRIED):
            self._trials_left = 1
        if are_votes:
            yield seed(points.argmax(1))
        if not is_symmetric:
            yield {}
        seen = set()
        for labels in partitions(points, classes, mixture.is_sequence, rng):
            _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
            if (key := hash(first[inverse].tobytes())) not in seen:
                seen.add(key)
                yield seed(by_size(labels))
        if documents is not None:
            return
        mended, unlike = None, [] if alike is None or are_votes else mixture.unlike_classes(alike, weights)
        while self._best is not mended and (mended := self._best):
            self._schedule.assign(mended)
            labels = mixture.probabilities(graph, read).argmax(1)
            # A partition's labels are arbitrary, unlike those that the priors alone have led to.
            swapped = swaps(labels, unlike if self._seeds[mixture] else [])
            for rearranged in chain(map(by_size, rearrangements(standardised(points), labels, classes)), swapped):
                if self._best is mended:
                    yield seed(rearranged)
