"""The cells that carry messages between x and `x[index]`."""

from typing import Any

from mprules.engine.batch.groups import Groups, are_disjoint, disjoint_products
from mprules.engine.batch.index_maps import Indexed
from mprules.engine.batch.plate_values import Message, PlateValue, select
from mprules.engine.cells.cell import Cell, Finder
from mprules.engine.cells.product_cells import describe_product
from mprules.engine.topology.vertices_and_nodes import Node, Vertex


def picked(node: Node, value: PlateValue, is_marginal: bool = False) -> Any:
    """For each element of `x[index]`, the value at its element of x."""
    index_map = node.maps[1]
    if not isinstance(index_map, Indexed):
        return value
    return index_map.groups.spread(value, is_marginal) if node.size else select(value, index_map.source(0) or 0)


class Picked(Cell):
    """Its input, which is about x, at each element of `x[index]`."""

    __slots__ = ("copy",)

    def __init__(self, copy: Node, find: Finder) -> None:
        super().__init__(size=copy.size, find=find)
        self.copy = copy

    def compute(self, values: list[PlateValue]) -> Any:
        return picked(self.copy, values[0])


class PickedMarginal(Picked):
    """The same for a marginal, of which rules read moments. Those of vectors are gathered only if they are read."""

    __slots__ = ()

    def compute(self, values: list[PlateValue]) -> Any:
        return picked(self.copy, values[0], is_marginal=True)


class GroupProducts(Cell):
    """For each element of x, the product of the messages from its copies."""

    __slots__ = ("groups", "vertex")

    def __init__(self, messages: Cell, groups: Groups, vertex: Vertex) -> None:
        super().__init__([messages], vertex.size)
        self.groups, self.vertex = groups, vertex

    def compute(self, values: list[Message]) -> Any:
        return self.groups.products(values[0])

    def describe(self) -> str:
        return describe_product(self.vertex)


class DisjointProducts(Cell):
    """The product of several `GroupProducts` that reach different elements, as a mixture's components do."""

    __slots__ = ("parts",)

    def __init__(self, parts: list[GroupProducts]) -> None:
        super().__init__([each.inputs[0] for each in parts], parts[0].size)
        self.parts = parts

    def compute(self, values: list[Message]) -> Any:
        return disjoint_products([each.groups for each in self.parts], values)

    def describe(self) -> str:
        return self.parts[0].describe()


def with_disjoint_joined(messages: list[Cell]) -> list[Cell]:
    """The same product from fewer cells. Multiplied in turn, each of them would split the plate at its own elements."""
    parts = [each for each in messages if type(each) is GroupProducts]
    if len(parts) < 2 or not are_disjoint([each.groups for each in parts]):
        return messages
    return [*(each for each in messages if type(each) is not GroupProducts), DisjointProducts(parts)]


class OthersInGroup(GroupProducts):
    """For each copy of an element of x, the product of the messages from its other copies."""

    __slots__ = ()

    def __init__(self, messages: Cell, index_map: Indexed, vertex: Vertex) -> None:
        super().__init__(messages, index_map.groups, vertex)
        self.size = index_map.size

    def compute(self, values: list[Message]) -> Message:
        return self.groups.others(values[0])
