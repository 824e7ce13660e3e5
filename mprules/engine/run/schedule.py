"""One iteration: components commit their loop messages and marginals in turn, and are tested for convergence."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from mprules.distributions import Distribution, damp
from mprules.engine.batch.distance import distance
from mprules.engine.batch.plate_values import Message, elementwise
from mprules.engine.cells.cell import Held, beneath, pull
from mprules.engine.messages.message_graph import MessageGraph
from mprules.engine.run.stall_errors import stalled_marginals

_BRISK = 0.1
"""Steps that shrink to this share between two reviews need no help."""
_MOST_DAMPING = 0.9


@dataclass(slots=True)
class Component:
    """The held cells of variables that belief propagation solves together."""

    loops: list[Held] = field(default_factory=list)
    marginals: list[Held] = field(default_factory=list)


class Schedule:
    """The order in which held cells take their new values, and the damping of those on loops."""

    def __init__(self, graph: MessageGraph, damping: float) -> None:
        self._graph = graph
        self._damping = damping
        self._components: dict[int, Component] = defaultdict(Component)
        self._turns: list[list[Held]] = []
        self._loops: dict[Held, Message | None] = {}
        """The messages on loops, each with the value that it had before its present one."""
        self._last_step = math.inf
        self.held: list[Held] = []

    def add(self, loops: list[Held], marginals: list[Held]) -> None:
        """Take on more held cells, and order the turns anew."""
        for held in loops:
            self._components[held.component].loops.append(held)
        for held in marginals:
            self._components[held.component].marginals.append(held)
        self.held += loops + marginals
        components = [self._components[number] for number in self._order()]
        self._turns = [turn for component in components for turn in (component.loops, component.marginals) if turn]
        self._loops |= dict.fromkeys(loops)

    def _order(self) -> Iterator[int]:
        """Each component after those whose marginals it reads without an initial value; initialised components last."""
        lacking = {number: _unset_beneath(component) for number, component in self._components.items()}
        order = TopologicalSorter({number: {held.component for held in unset} for number, unset in lacking.items()})
        with suppress(CycleError):  # What lies before the cycle is still ordered.
            order.prepare()
        ready = sorted(map(self._priority, order.get_ready()))
        while ready:
            _, number = heapq.heappop(ready)
            del lacking[number]
            yield number
            order.done(number)
            for reader in order.get_ready():
                heapq.heappush(ready, self._priority(reader))
        if lacking:
            stuck = {number: {held for held in unset if held.component in lacking} for number, unset in lacking.items()}
            raise stalled_marginals(self._graph, stuck)

    def _priority(self, number: int) -> tuple[bool, int]:
        return all(held.initial for held in self._components[number].marginals if held.dependents), number

    def start(self) -> None:
        """Give the held cells that have no value yet their initial one."""
        self._last_step = math.inf
        for held in self.held:
            if held.is_stale and held.initial is not None:
                held.set(pull(held.initial))
                held.is_initial = True

    def iterate(self, tolerance: float | None) -> bool:
        """One turn for each component. True if every held value that a cell reads moved by less than `tolerance`.

        With None, more iterations follow whatever happens, so marginals that nothing reads are left for those.
        """
        settled = tolerance is not None
        for everything in self._turns:
            turn = everything if tolerance is not None else [held for held in everything if held.dependents]
            for held, new in zip(turn, [pull(held.source) for held in turn], strict=True):
                if new is held.value:
                    continue
                if settled and tolerance is not None and held.dependents:
                    settled = distance(new, held.value, held.size, floor=1.0) < tolerance
                if held in self._loops and not held.is_initial:
                    self._loops[held] = held.value
                    new = elementwise(self._damp, [new, held.value], held.size) if self._damping else new
                held.set(new)
                held.is_initial = False
        return settled

    def review_damping(self) -> None:
        """Damp more if the loops' messages are about to swing back, or their steps have stopped shrinking."""
        moves = [(pull(held.source), held, before) for held, before in self._loops.items() if before is not None]
        if not moves:
            return
        step = max(distance(new, held.value, held.size, floor=1.0) for new, held, _ in moves)
        two_steps = max(distance(new, before, held.size, floor=1.0) for new, held, before in moves)
        is_slow = step > _BRISK * self._last_step
        if is_slow and (two_steps < step or step >= self._last_step):
            self._damping = min((1 + self._damping) / 2, _MOST_DAMPING)
        self._last_step = step

    def _damp(self, values: list[Distribution], size: int | None) -> Distribution:
        return damp(values[0], values[1], self._damping)


def _unset_beneath(component: Component) -> set[Held]:
    """The marginals without an initial value that a component's update reads."""
    cells = beneath([held.source for held in (*component.loops, *component.marginals)])
    return {cell for cell in cells if type(cell) is Held and cell.initial is None}
