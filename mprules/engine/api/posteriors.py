"""Values on their way out of the engine."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mprules.distributions import Composite, Distribution, ExponentialFamily, broadcast
from mprules.distributions.comparison import in_one_parametrisation
from mprules.engine.batch.plate_values import FLAT, MixedBatch, alike, assemble, select
from mprules.engine.errors import ModelError
from mprules.engine.model.observations import total


class Elements(Sequence[Any]):
    """A plate's distributions, where they are not of one family. An attribute such as `.mean` gives an array."""

    def __init__(self, value: MixedBatch) -> None:
        self._value = value

    def __len__(self) -> int:
        return len(self._value.labels)

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        return select(self._value, chosen) if isinstance(chosen, int) else [self[i] for i in chosen]

    def by_family(self) -> tuple[Any, list[Any]]:
        """Labels and batches: element i is element i of `batches[labels[i]]`."""
        return self._value.labels, list(self._value.parts)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        first = getattr(self[0], name)
        if np.asarray(first).dtype != float:
            return np.array([getattr(element, name) for element in self])
        found = np.empty((len(self), *np.shape(first)))
        for index, _ in alike([self._value], len(self)):
            found[index] = getattr(select(self._value, index), name)
        return found

    def __repr__(self) -> str:
        return f"Elements({len(self)} of {', '.join(dict.fromkeys(type(part).__name__ for part in self._value.parts))})"


def presented(value: Any, size: int | None, name: str) -> Any:
    """A value for the user: free of NaN, and in a plate with a batch axis on every parameter."""
    if type(value) is MixedBatch or (isinstance(value, Composite) and isinstance(value, ExponentialFamily)):
        value = _as_one_distribution(value, size or 1)
    if type(value) is MixedBatch:
        return Elements(value)
    if not isinstance(value, Distribution):
        return value
    for param in value.params:
        if math.isnan(param if type(param) is float else total(param)) and np.isnan(param).any():
            raise ModelError(f"The result for {name!r} is NaN: {value!r}. Run `mprules check` on the model's rules.")
    if size is None or value is FLAT:
        return value
    return broadcast(value, size) if value.params else Elements(MixedBatch(np.zeros(size, np.intp), [value]))


def _as_one_distribution(value: Any, size: int) -> Any:
    """The value as one ordinary distribution, if it is all of one family."""
    indices = [index for index, _ in alike([value], size)]
    parts = [select(value, index) for index in indices]
    converted = in_one_parametrisation(parts) if all(isinstance(part, ExponentialFamily) for part in parts) else None
    return value if converted is None else assemble(zip(indices, converted, strict=True), size)
