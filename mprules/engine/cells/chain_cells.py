"""The cells that carry messages from one element of a chain to the next."""

from typing import Any

from mprules.engine.batch.chunked_scan import Sweep
from mprules.engine.batch.plate_values import PlateValue, elementwise, reverse, select, shifted
from mprules.engine.cells.cell import Cell, Elementwise, Finder, locate
from mprules.engine.topology.vertices_and_nodes import Node


class Shift(Cell):
    """Its first input moved one element on, `forward` or back; its second input fills the gap."""

    __slots__ = ("copy", "forward", "slot")
    size: int

    def __init__(self, copy: Node, forward: bool, find: Finder) -> None:
        super().__init__(size=copy.size, find=find)
        self.copy = copy
        self.forward = forward
        self.slot: int | None = None
        """Set where the shift lies on a recurrence: its one input then solves that, and this is its place there."""

    def compute(self, values: list[Any]) -> Any:
        if self.slot is not None:
            return values[0][self.slot]
        moving, first = values
        if self.forward:
            return shifted(first, moving, self.size)
        return reverse(shifted(first, reverse(moving), self.size))


class FirstElement(Cell):
    """The first element of its input: what a chain says of its start."""

    __slots__ = ()

    def compute(self, values: list[PlateValue]) -> Any:
        return select(values[0], 0)


class Recurrence(Cell):
    """The values of `shifts` that feed themselves through the elementwise cells of `body`, given in order."""

    __slots__ = ("_body", "_forward", "_outputs")
    size: int

    def __init__(self, shifts: list[Shift], body: list[Elementwise]) -> None:
        inside = {*shifts, *body}
        read = [each for cell in body for each in cell.inputs] + [shift.inputs[0] for shift in shifts]
        outside = list(dict.fromkeys(each for each in read if each not in inside))
        super().__init__([*(shift.inputs[1] for shift in shifts), *outside], shifts[0].size)
        place = {cell: i for i, cell in enumerate([*shifts, *outside, *body])}
        self._body = [(cell, [place[each] for each in cell.inputs]) for cell in body]
        self._outputs = [place[shift.inputs[0]] for shift in shifts]
        self._forward = shifts[0].forward

    def compute(self, values: list[PlateValue]) -> list[PlateValue]:
        starts, given = values[: len(self._outputs)], values[len(self._outputs) :]
        if self._forward:
            return Sweep(self._step, self._is_batched, given, self.size).run(starts)
        solved = Sweep(self._step, self._is_batched, [*map(reverse, given)], self.size).run(starts)
        return [*map(reverse, solved)]

    def _is_batched(self) -> bool:
        return not any(cell.is_looped for cell, _ in self._body)

    def _step(self, known: list[PlateValue], size: int | None) -> list[PlateValue]:
        """What some elements hand on, from what they were handed and their own inputs."""
        for cell, places in self._body:
            values = [known[i] for i in places]
            try:
                known.append(cell.apply(values, None) if size is None else elementwise(cell.apply, values, size))
            except Exception as error:
                locate(error, cell)
                raise
        return [known[i] for i in self._outputs]
