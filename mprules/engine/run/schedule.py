"""One iteration: components commit their loop messages and marginals in turn."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from mprules.distributions import Distribution, ImproperError, damp
from mprules.engine.batch.distance import movement
from mprules.engine.batch.plate_values import FLAT, Message, elementwise
from mprules.engine.cells.cell import Held, beneath, pull
from mprules.engine.cells.product_cells import multiply
from mprules.engine.errors import ImproperPosteriorError, StalledError
from mprules.engine.run.cavities import first_value, halfway, restrained
from mprules.engine.run.line_search import LineSearch
from mprules.engine.run.priors import Priors
from mprules.engine.run.turn_order import role_of, turn_order
from mprules.rules.explain.not_found import RuleNotFoundError

_BRISK = 0.1
"""Steps that shrink to this share between two reviews need no help."""
_MOST_DAMPING = 0.9
_MOST_RETREATS = 20


class Schedule:
    """The order in which held cells take their new values, and the damping of those on loops.

    A component is the held cells of variables that belief propagation solves together.
    """

    def __init__(self, damping: float, searches: Mapping[int, LineSearch]) -> None:
        self._damping = damping
        self._searches = dict(searches)
        """For the components that take gradient steps, and have no messages on loops."""
        self.objectives = [cell for search in searches.values() for cell in search.cells]
        self._loops: dict[Held, Message | None] = {}
        """The messages on loops, each with the value that it had before its present one."""
        self._sound_cavities: dict[Held, Message] = {}
        """The last whose sites gave a proper posterior."""
        self._last_step = math.inf
        self._turns: list[list[Held]] | None = None
        self._lacking: dict[int, set[Held]] = {}
        """For each component, the marginals without a given initial value that its update reads."""
        self._unusable: set[type] = {type(FLAT)}
        """The classes of prior that cannot stand in for a marginal."""
        self.priors: Priors
        self.held: list[Held] = []
        self.from_priors: set[Held] = set()
        """The marginals that start from their priors."""

    def add(self, loops: list[Held], marginals: list[Held]) -> None:
        """Take on more held cells."""
        self.held += loops + marginals
        self._loops |= dict.fromkeys(loops)
        for held in loops:
            self._searches.pop(held.component, None)
        self._turns = None

    def start(self, priors: Priors) -> bool:
        """Give the held cells that have no value yet their initial one. True if a marginal took its prior for that."""
        self._last_step, self.priors = math.inf, priors
        if self._turns is None:
            self._turns = self._ordered()
        initial = {
            held: priors.with_observed(held, pull(held.initial) if held.initial else self._from_prior(held))
            for held in self.held
            if held.is_stale and (held.initial or held in self.from_priors or held in self._loops)
        }
        self.assign(initial, is_initial=True)
        return not self.from_priors.isdisjoint(initial)

    def restart(self, values: Mapping[Held, Any]) -> None:
        """Go back to a start. The order may have changed since, so that other marginals need their priors."""
        self.assign(values, is_initial=True)
        self.start(self.priors)

    def _from_prior(self, held: Held) -> Any:
        search = self._searches.get(held.component)
        return (search.start if search else first_value)(held, self.priors[held.vertex])

    def _ordered(self) -> list[list[Held]]:
        loops: dict[int, list[Held]] = defaultdict(list)
        marginals: dict[int, list[Held]] = defaultdict(list)
        for held in self.held:
            (loops if held in self._loops else marginals)[held.component].append(held)
        for number in dict.fromkeys(held.component for held in self.held):
            cells = beneath([held.source for held in (*loops[number], *marginals[number])])
            unset = (cell for cell in cells if type(cell) is Held and cell.initial is None)
            self._lacking[number] = {held for held in unset if held not in self._loops}
        order, self.from_priors = turn_order(self._lacking, marginals, self._has_prior)
        return [turn for number in order for turn in (loops[number], marginals[number]) if turn]

    def _has_prior(self, held: Held) -> bool:
        return not held.is_joint and type(self.priors[held.vertex]) not in self._unusable

    def values(self) -> dict[Held, Any]:
        return {held: held.value for held in self.held}

    def assign(self, values: Mapping[Held, Any], is_initial: bool = False) -> None:
        for held, value in values.items():
            held.set(value)
            held.is_initial = is_initial and value is not None

    def iterate(self, ceiling: float = 0.0, may_be_last: bool = False) -> float:
        """One turn for each component. Gives the largest movement of a value that a cell reads; from `ceiling`, inf.

        If more iterations follow whatever happens, marginals that nothing reads are left for those.
        """
        step = 0.0 if ceiling else math.inf
        for everything in self._turns or ():
            turn = everything if may_be_last else [held for held in everything if held.dependents]
            try:
                if search := self._searches.get(everything[0].component):
                    moved = search.advance(everything)
                    step = max(step, moved) if moved < ceiling else math.inf
                    continue
                values = self._next_values(turn)
            except (RuleNotFoundError, ImproperError):
                if not self._start_otherwise(everything[0].component):
                    raise
                return self.iterate(ceiling, may_be_last)
            yardsticks = {held: held.yardstick.value for held in turn if held.yardstick}
            for held, new in zip(turn, values, strict=True):
                if new is held.value:
                    continue
                if step < ceiling and held.dependents:
                    moved = _step_of(new, held, yardsticks.get(held))
                    step = max(step, moved) if moved < ceiling else math.inf
                if held in self._loops and not held.is_initial:
                    self._loops[held] = held.value
                    new = elementwise(self._damp, [new, held.value], held.size) if self._damping else new
                    new = restrained(new, held, self.priors[held.vertex]) if held.is_cavity else new
                if held.is_cavity:
                    self._sound_cavities[held] = held.value
                held.set(new)
                held.is_initial = False
        return step

    def _next_values(self, turn: list[Held]) -> list[Any]:
        """Where sites of negative precision leave no posterior, their cavities retreat towards the last that did."""
        for _ in range(_MOST_RETREATS if self._sound_cavities else 0):
            try:
                return [pull(held.source) for held in turn]
            except ImproperPosteriorError:
                own = (held for held in self._sound_cavities if held.component == turn[0].component)
                self.assign({held: halfway(held, self._sound_cavities[held]) for held in own})
        return [pull(held.source) for held in turn]

    def _start_otherwise(self, component: int) -> bool:
        """If the component read a prior, such as a uniform one, that its rules may not take: start again without it."""
        suspects = [held for held in self._lacking[component] if held.is_initial]
        if not suspects:
            return False
        suspect = max(suspects, key=lambda held: (role_of(held.vertex), held.component))
        if type(suspect.value) in self._unusable:
            return False
        self._unusable.add(type(suspect.value))
        try:
            self._turns = self._ordered()
        except StalledError:
            return False
        self.assign(dict.fromkeys(self.held))
        self.start(self.priors)
        return True

    def adapt_to(self, fixed: Collection[int]) -> None:
        """One turn for each component that is not `fixed`, and has all that it reads."""
        for turn in self._turns or ():
            component = turn[0].component
            if component in fixed or any(held.is_stale for held in self._lacking[component]):
                continue
            if search := self._searches.get(component):
                search.settle(turn)
            else:
                self.assign({held: pull(held.source) for held in turn if held.dependents})

    def displacement(self, earlier: Mapping[Held, Any]) -> float:
        """The largest movement since these `values`."""
        moves = (movement(held.value, value, held.size) for held, value in earlier.items() if held.dependents)
        return max(moves, default=0.0)

    def review_damping(self) -> None:
        """Damp more if the loops' messages are about to swing back, or their steps have stopped shrinking."""
        moves = [(pull(held.source), held, before) for held, before in self._loops.items() if before is not None]
        if not moves:
            return
        step = max(movement(new, held.value, held.size) for new, held, _ in moves)
        two_steps = max(movement(new, before, held.size) for new, held, before in moves)
        is_slow = step > _BRISK * self._last_step
        if is_slow and (two_steps < step or step >= self._last_step):
            self._damping = min((1 + self._damping) / 2, _MOST_DAMPING)
        self._last_step = step

    def _damp(self, values: list[Distribution], size: int | None) -> Distribution:
        return values[0] if values[1] is FLAT else damp(values[0], values[1], self._damping)


def _step_of(new: Message, held: Held, yardstick: Message | None) -> float:
    if yardstick is None:
        return movement(new, held.value, held.size)
    after, before = (elementwise(multiply, [yardstick, each], held.size) for each in (new, held.value))
    return movement(after, before, held.size)
