"""The cells that multiply the messages on a variable."""

from collections.abc import Iterator, Sequence
from functools import reduce
from math import prod as product_of
from typing import Any

import numpy as np

from mprules.distributions import ClassLabels, Composite, Distribution, prod, prod_over_batch
from mprules.engine.batch.plate_values import (
    FLAT,
    Apply,
    Entry,
    Message,
    MixedBatch,
    PlateValue,
    alike,
    assemble,
    elementwise,
    select,
)
from mprules.engine.cells.cell import Cell, Elementwise
from mprules.engine.cells.rule_cells import RuleCell
from mprules.engine.switch.node import layout_of
from mprules.engine.topology.vertices_and_nodes import Node, Vertex

TILE = 1 << 17
"""How many numbers of a large plate are worked on at once when only their total is wanted; this many fit in a cache."""
SMALLEST_TILE = 1 << 10
_FEW = 256
"""Up to this many elements, a rule's quicker way to their total saves nothing."""
_LAZY_TILES = 4
"""Messages that are kept as their parts take so little work that they go this many cachefuls at once."""


def multiply(values: Sequence[Distribution], size: int | None = None) -> Any:
    """From last to first: the prior comes first, and likelihoods add up more cheaply among themselves."""
    if len(values) == 2:
        return prod(*values)
    return reduce(lambda later, earlier: prod(earlier, later), reversed(values)) if values else FLAT


class Product(Elementwise):
    """The product of some of the messages on `vertex`."""

    __slots__ = ("vertex",)

    def __init__(self, inputs: Sequence[Cell], vertex: Vertex, size: int | None) -> None:
        super().__init__(inputs, size)
        self.vertex = vertex

    apply = staticmethod(multiply)

    def describe(self) -> str:
        return describe_product(self.vertex)


def describe_product(vertex: Vertex) -> str:
    factor = vertex.variable.factor
    where = f" (added at {factor.site})" if factor else ""
    return f"the product of the messages on {vertex.variable.label!r}{where}"


def product(cells: Sequence[Cell], vertex: Vertex, size: int | None) -> Cell:
    return cells[0] if len(cells) == 1 else Product(cells, vertex, size)


def all_but_one(cells: Sequence[Cell], vertex: Vertex) -> list[Cell]:
    """For each cell, the product of the others. Sums over a binary tree make that O(n) in all, and never divide."""
    levels = [list(cells)]
    while len(levels[-1]) > 1:
        below = levels[-1]
        levels.append([product(below[i : i + 2], vertex, vertex.size) for i in range(0, len(below), 2)])
    outside: list[list[Cell]] = [[]]
    for level in reversed(levels[:-1]):
        with_sibling = [outside[i // 2] + level[i ^ 1 : (i ^ 1) + 1] for i in range(len(level))]
        outside = [[product(parts, vertex, vertex.size)] for parts in with_sibling]
    return [parts[0] for parts in outside]


class Reduction(Cell):
    """One value for a whole plate from an elementwise cell, which a large plate computes in tiles and never stores."""

    __slots__ = ("_tiled", "_totalled", "count", "node", "source", "tile")

    def __init__(self, source: Cell, count: int, numbers: int) -> None:
        super().__init__()
        self.source = source
        self.node = source.node
        self.count = count
        self.tile = _tile_length(numbers)
        self._totalled = source if count > _FEW and isinstance(source, RuleCell) and source.offers_total else None
        self._tiled = self._totalled or (source if isinstance(source, Elementwise) and count > self.tile else None)

    def expand(self) -> Sequence[Cell]:
        if not self._tiled:
            return [self.source]
        if not self.source.inputs:
            self.source.inputs = self.source.expand()
        return self.source.inputs

    def parts(self, values: list[PlateValue]) -> Iterator[tuple[Any, int]]:
        """Each batch of alike elements, with its length."""
        if self._totalled and (value := self._totalled.with_total(values)) is not None:
            yield value, self.count
            return
        start = 0
        while start < self.count:
            value, size = values[0], self.count
            if self._tiled:
                size = min(self.tile, self.count - start)
                tile = values if size == self.count else [select(each, slice(start, start + size)) for each in values]
                value = elementwise(self._tiled.apply, tile, size)
                if isinstance(value, Composite) and value.batch_size:  # It may never build its elements' matrices.
                    self.tile = max(self.tile, _LAZY_TILES * TILE * size // sum(map(np.size, value.params)))
            for index, count in alike([value], size):
                yield (value if count == size else select(value, index)), count
            start += size

    def describe(self) -> str:
        return self.source.describe()


def _tile_length(numbers: int) -> int:
    # Wide elements get more than a cacheful, since a rule's overhead would otherwise outweigh its work.
    return max(TILE // numbers, min(8 * SMALLEST_TILE, 8 * TILE // numbers), SMALLEST_TILE)


def numbers_per_element(node: Node, *vertices: Vertex) -> int:
    """Roughly how many numbers one element's work on these vertices takes; a vector's distribution holds a matrix."""
    observed = node.vertices[0].value
    present = observed.parts[-1] if type(observed) is MixedBatch else observed
    if isinstance(present, ClassLabels) and layout_of(node.factor.spec):
        return 1  # A mixture's rules take the labels as they are, or else its switch needs all their vectors anyway.
    shapes = [vertex.variable.shape or () for vertex in vertices]
    return max(product_of(shape) ** (2 if len(shape) == 1 else 1) for shape in shapes)


class PlateProduct(Reduction):
    """The product of a plate's messages to a variable that its elements share."""

    __slots__ = ()

    def compute(self, values: list[PlateValue]) -> Any:
        return multiply([prod_over_batch(part, count) for part, count in self.parts(values) if part is not FLAT])


class OtherElements(Cell):
    """For each element of a plate, the product of the other elements' messages."""

    __slots__ = ("vertex",)
    size: int

    def __init__(self, messages: Cell, vertex: Vertex, size: int) -> None:
        super().__init__([messages], size)
        self.vertex = vertex

    def compute(self, values: list[Message]) -> Any:
        return other_elements(values[0], self.size)

    def describe(self) -> str:
        return describe_product(self.vertex)


def halved(value: Message, size: int, combine: Apply) -> tuple[Message, Message, Message]:
    """The two halves of a plate value, and their combination followed by the element left over, if there is one."""
    half = size // 2
    left, right = select(value, slice(half)), select(value, slice(half, 2 * half))
    pairs = elementwise(combine, [left, right], half)
    if size % 2:
        pairs = assemble([(slice(half), pairs), (half, select(value, size - 1))], half + 1)
    return left, right, pairs


def other_elements(value: Message, size: int) -> Any:
    """For each element, the product of the others: that of everything outside its pair, times its partner."""
    if size == 1:
        return FLAT
    half = size // 2
    left, right, pairs = halved(value, size, multiply)
    outside = other_elements(pairs, size - half)  # At most log2(size) deep.
    outside_pair = select(outside, slice(half))
    entries: list[Entry] = [
        (slice(half), elementwise(multiply, [outside_pair, right], half)),
        (slice(half, 2 * half), elementwise(multiply, [outside_pair, left], half)),
    ]
    if size % 2:
        entries.append((size - 1, select(outside, half)))
    return assemble(entries, size)
