"""Writing a repeated part of a model once, to build it as a plate or unrolled."""

import numpy as np


class _InPlate:
    def __init__(self, g, plate):
        self.add, self.each, self.data, self._plate = g.add, plate.each, np.asarray, plate

    def previous(self, name, start):
        return self._plate.previous(name, start=start)


class _Unrolled:
    def __init__(self, g, index):
        self._g, self._index = g, index

    def add(self, name, *arguments, **named):
        return self._g.add(f"{name}{self._index}", *arguments, **named)

    def each(self, values):
        return np.asarray(values)[self._index]

    data = each

    def previous(self, name, start):
        return self._g[f"{name}{self._index - 1}"] if self._index else start


def repeat(g, size, plated):
    """Yields one builder for a plate, or one for each element, which adds its index to each name."""
    if plated:
        with g.plate(size) as plate:
            yield _InPlate(g, plate)
    else:
        yield from (_Unrolled(g, index) for index in range(size))
