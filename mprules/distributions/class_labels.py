"""Observed classes, kept as their numbers. Of many classes, such as words, the one-hot vectors would not fit."""

from typing import Any, Self

import numpy as np

from .base import Distribution, cached
from .composite import Composite
from .dirichlet import Dirichlet
from .elementwise import Value
from .point_mass import PointMass, ScalarPointMass, VectorPointMass
from .tempering import tempered

MANY_CLASSES = 17
"""From this many, a batch keeps a class's number in place of a vector with an entry for each class."""


class _OfClasses(Composite):
    """Its first part holds class numbers. What has an entry for each class is built only if something reads it."""

    __slots__ = ("classes",)
    parameters = {}

    def __init__(self, classes: int, *numbers: Value) -> None:
        self.classes = classes
        Composite.__init__(self, *map(ScalarPointMass.unvalidated, numbers))

    @property
    def event_shape(self) -> tuple[int, ...]:
        return (self.classes,)

    @property
    def structure(self) -> object:
        return type(self), self.classes

    @cached
    def labels(self) -> Value:
        return np.asarray(self._parts[0].value, np.intp).reshape(-1)

    @property
    def batch_size(self) -> int | None:
        return self._parts[0].batch_size or self._parts[-1].batch_size  # type: ignore[no-any-return]

    def _one_hot(self) -> Value:
        return np.asfortranarray(np.equal.outer(self._parts[0].value, np.arange(self.classes)), float)


class ClassLabels(_OfClasses, VectorPointMass):
    """`ClassLabels(classes, labels)`: the one-hot vector of a class, or a batch of them."""

    __slots__ = ()

    def __new__(cls, *_: Any) -> Self:
        return object.__new__(cls)

    @classmethod
    def unvalidated(cls, *params: Value) -> Any:
        return VectorPointMass.unvalidated(*params)

    @classmethod
    def of(cls, d: Distribution) -> "ClassLabels | None":
        """A batch of known one-hot vectors by their numbers, or None. `d` keeps them, so data are converted once."""
        if isinstance(d, ClassLabels):
            return d
        if not isinstance(d, VectorPointMass) or d.batch_size is None:
            return None
        cache = d._cache = {} if d._cache is None else d._cache
        if "class_labels" not in cache:
            labels = cls(d.dimension, d.value @ np.arange(d.dimension))
            cache["class_labels"] = labels if np.array_equal(labels._one_hot(), d.value) else None
        return cache["class_labels"]  # type: ignore[no-any-return]

    @cached
    def value(self) -> Value:
        return self._one_hot()

    mean = mode = harmonic_mean = geometric_weights = probabilities = value
    __repr__ = VectorPointMass.__repr__

    def mean_log_at(self, p: Dirichlet | VectorPointMass) -> Value:
        """E[log p] at each label."""
        if isinstance(p, RepeatedDirichlet) and p.batch_size:
            return p.table.mean_log.T.take(self.labels * len(p.table.a) + p.labels)
        if p.batch_size:
            return p.mean_log[np.arange(p.batch_size), self.labels]
        return p.mean_log.take(self.labels) if self.batch_size else float(p.mean_log[self.labels[0]])

    def counted(self) -> Dirichlet:
        """The Dirichlet whose concentrations are 1, and 2 at the label."""
        return _Counts(self.classes, self.labels if self.batch_size else self._parts[0].value, 1.0)


def class_numbers(known: PointMass) -> Value:
    """For each element of a binary or one-hot value, its class."""
    return known.labels if isinstance(known, ClassLabels) else known.probabilities.argmax(-1).reshape(-1)


class _Counts(_OfClasses, Dirichlet):
    """A Dirichlet whose concentrations are 1, but for a count that is added at one class."""

    __slots__ = ()

    @classmethod
    def unvalidated(cls, *params: Value) -> Any:
        return Dirichlet.unvalidated(*params)

    @cached
    def a(self) -> Value:
        return 1 + np.asarray(self._parts[1].value)[..., None] * self._one_hot()

    def prod_over_batch(self, n: int) -> Distribution:
        return self.from_natural(self.group_totals(np.zeros(n, np.intp), 1)[0][0])

    def group_totals(self, groups: Value, count: int) -> list[Value]:
        """The natural parameters of the product over each of `count` groups of elements."""
        weights = self._parts[1].value
        weights = weights if np.ndim(weights) else np.full(len(groups), weights)
        return [np.bincount(self.labels * count + groups, weights, self.classes * count).reshape(-1, count).T]


class RepeatedDirichlet(_OfClasses, Dirichlet):
    """The elements of the batch `table` at some positions."""

    __slots__ = ("table",)

    def __init__(self, table: Dirichlet, positions: Value) -> None:
        self.table = table
        super().__init__(table.dimension, positions)

    @classmethod
    def unvalidated(cls, *params: Value) -> Any:
        return Dirichlet.unvalidated(*params)

    @property
    def structure(self) -> object:
        return type(self), id(self.table)

    def _at(self, rows: Value) -> Value:
        return rows.T.take(self.labels if self.batch_size else self.labels[0], -1).T

    @cached
    def a(self) -> Value:
        return self._at(self.table.a)

    @cached
    def mean_log(self) -> Value:
        return self._at(self.table.mean_log)


@tempered.register
def _tempered_counts(message: _Counts, power: Value) -> Distribution:
    labels, count = message._parts
    return _Counts(message.classes, labels.value, power * count.value)
