"""A stream's graph. Which observations are missing decides which nodes drop out, so each such pattern has its own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mprules.engine.api.posteriors import presented, shaped
from mprules.engine.api.streaming.feedback import Feedback
from mprules.engine.api.streaming.step_digits import collinearity, has_digits_to_spare, is_shrunk_too_far, notably_above
from mprules.engine.cells.cell import Cell, Elementwise, Held, State
from mprules.engine.cells.step import Step, upstream
from mprules.engine.errors import NoDataError, NoPredictionError
from mprules.engine.model.variables import PENDING, Factor, Variable
from mprules.engine.run.conditioning import prior_message
from mprules.engine.run.magnification import lost_digits
from mprules.engine.run.run import Run
from mprules.rules.explain.not_found import RuleNotFoundError
from mprules.tracing import Untraceable

FREE_ENERGY = None
"""Stands where a variable's name would, to ask for the free energy."""
CHECK_EVERY = 64
Values = Mapping[Variable, Any]


@dataclass(slots=True)
class Snapshot:
    """A graph as a finished step left it: its inputs, and the values of its held cells."""

    graph: StreamGraph
    version: int
    values: Values
    is_settled: bool
    held: list[Any]


class StreamGraph:
    """A run whose `inputs` can be given new values. Its `version` goes up before anything in it changes."""

    def __init__(self, run: Run, inputs: Iterable[Variable]) -> None:
        self.run = run
        self.version = 0
        vertices = run.topology.vertices
        sources = ((each, run.graph.known(vertices[each])) for each in inputs if each in vertices)
        self._sources = {variable: cell for variable, cell in sources if isinstance(cell, State)}
        self._constraints = run.constraints()
        weighing = (node for node in run.topology.nodes if 0 in node.edges and node.wiring.message(0).reads_logscales)
        self._guards = [run.graph.sent(node.edges[0]) for node in weighing]
        """Messages whose rules see the evidence behind all of a node's inputs, and may refuse what it means."""
        self._cells: dict[str | None, Cell] = {name: run.graph.posterior(each) for name, each in run.latent().items()}
        self._sizes = {variable.name: vertex.size for variable, vertex in vertices.items() if variable.name}
        self._shapes = {each.name: each.plate.shape if each.plate else () for each in vertices if each.name}
        self._for_feedback: dict[Variable | Factor, Cell] = {}
        self.steps = 0
        self._most_collinearity = 0.0
        self._is_settled = False
        run.watch()
        run.prepare([*self._constraints, *self._guards, *self._cells.values()])

    def load(self, values: Values) -> None:
        """Set the inputs that have changed."""
        for variable, value in values.items():
            if (source := self._sources.get(variable)) and value is not source.value:
                source.set(None if value is PENDING else value)
                self._is_settled = False

    def cell(self, name: str | None) -> Cell:
        """The cell of a posterior, of an observation's prediction, or of the free energy."""
        if name not in self._cells:
            run, graph = self.run, self.run.graph
            if name is FREE_ENERGY:
                cell: Cell = run.free_energy
            else:
                vertex = run.topology.named(name)
                cell = graph.imputation(vertex) if vertex.known and vertex.node else graph.posterior(vertex)
            if run.prepare([cell]):
                self._is_settled = False
            self._cells[name] = cell
        return self._cells[name]

    def read(self, name: str | None) -> Any:
        cell = self._cells.get(name) or self.cell(name)
        if not self._is_settled:
            self.settle()
        return self.run.read(cell) if cell.is_stale else cell.value

    def shown(self, name: str, value: Any) -> Any:
        """A value that has been read, as the user gets it."""
        return shaped(presented(value, self._sizes[name], name), self._shapes[name])

    def as_step(self, data: Iterable[Variable], priors: Sequence[Variable], names: Sequence[str]) -> Step:
        """The posteriors `names`, which have just been read, as a function of the values of `data` and `priors`.

        They are followed by all that is computed on the way.
        """
        if self.run.schedule.held:
            raise Untraceable("the model iterates at each observation")
        inputs = [self._sources.get(each) or Cell() for each in (*data, *priors)]
        outputs = [self._cells[name] for name in names]
        if not _above(inputs[-len(priors) :]).issuperset(outputs):
            raise Untraceable("a posterior does not depend on what is fed back")
        varying = _above(inputs)
        body, others = upstream([each for each in (*outputs, *self._constraints) if each in varying], varying)
        if not all(isinstance(cell, Elementwise) and cell.size is None for cell in body):
            raise Untraceable("the model has a plate, or a part that is eliminated")
        step = Step(inputs, body, [*outputs, *body], [each for each in others if each not in inputs])
        if step.has_callbacks:
            raise Untraceable("callbacks must see every call")
        return step

    def square_root(self, variable: Variable) -> Any:
        """The posterior mean of a normal vector, named or not, and a square root of its covariance."""
        return self._read_once_made(variable, lambda: self.run.graph.square_root(self.run.topology.vertices[variable]))

    def joint(self, factor: Factor) -> Any:
        """The posterior over the unknown variables of a factor that is eliminated."""

        def make() -> Cell:
            graph, node = self.run.graph, next(each for each in self.run.topology.nodes if each.factor is factor)
            if graph.has_unsolved_loops or node.vertices[0] not in graph.region_of:
                raise NoPredictionError(f"{factor} lies on a loop that cannot be eliminated")
            return graph.solvers[graph.region_of[node.vertices[0]]].joint(node, [*node.edges])

        return self._read_once_made(factor, make)

    def _read_once_made(self, key: Variable | Factor, make: Callable[[], Cell]) -> Any:
        if key not in self._for_feedback:
            self._for_feedback[key] = make()
            self._is_settled &= not self.run.prepare([self._for_feedback[key]])
        self.settle()
        return self.run.read(self._for_feedback[key])

    @cached_property
    def _varying(self) -> set[Cell]:
        return _above([*self._sources.values()])

    def require_digits_of_step(self, name: str) -> bool:
        """Of one that has given the posterior `name`. Tells whether it has so many that no check is needed."""
        if self.run.settings.strategy.solves_trees:
            return False
        vertex, posterior = self.run.topology.named(name), self.read(name)
        prior = prior_message(self.run.graph, vertex)
        messages = [cell.value for cell in self._varying if not cell.is_stale]
        if prior and not prior.is_stale and has_digits_to_spare(posterior, prior.value, messages):
            return True
        if is_shrunk_too_far(posterior, messages):
            raise lost_digits(vertex)
        return False

    def is_due_for_a_check(self, doubtful: Sequence[str]) -> bool:
        """Digits go slowly, or when a vague prior meets its first data. That is at the start, where checks are dense,
        or later, as when a regressor has been zero so far. Then the `doubtful` posteriors' collinearity jumps."""
        self.steps += 1
        level = 0.0 if self.run.settings.strategy.solves_trees else collinearity(map(self.read, doubtful))
        is_early = self.steps < CHECK_EVERY and self.steps.bit_count() == 1
        if self.steps % CHECK_EVERY == 0 or (is_early and doubtful):
            self._most_collinearity = notably_above(level)
            return True
        return level > self._most_collinearity

    def settle(self) -> None:
        """Check the observations against each other and iterate, if the model needs that and its data has changed."""
        if not self._is_settled:
            for constraint in self._constraints:
                self.run.read(constraint)
            self.run.settle()
            for guard in self._guards:
                with suppress(NoDataError, RuleNotFoundError):
                    self.run.read(guard)
            self._is_settled = True

    def snapshot(self, values: Values) -> Snapshot:
        held = self.run.schedule.held
        return Snapshot(self, self.version, values, self._is_settled, [cell.value for cell in held] if held else [])

    def resume(self, snapshot: Snapshot) -> None:
        """Take up where another graph of the same model stood."""
        self.load(snapshot.values)
        saved = dict(zip(_places(snapshot.graph.run.schedule.held), snapshot.held, strict=False))
        held = self.run.schedule.held
        for place, cell in zip(_places(held), held, strict=True):
            cell.set(saved.get(place))
        self._is_settled = snapshot.is_settled and not any(cell.is_stale for cell in held)
        self.run.graph.holds_marginals &= not self._is_settled


class JointFeedback(ABC):
    """`replacements` read `inputs`, and stand for the priors' nodes of `members`. The `extra` factors are added."""

    members: Sequence[Feedback]
    inputs: list[Variable]
    replacements: dict[Factor, Factor]
    extra: list[Factor]

    @abstractmethod
    def start(self, values: Values) -> Values:
        """The inputs for independent priors, from the members' own inputs."""

    @abstractmethod
    def values(self, graph: StreamGraph) -> Values:
        """The inputs of the next step."""


def _above(sources: Sequence[Cell]) -> set[Cell]:
    """Every cell that reads these, directly or not."""
    waiting, found = list(sources), set()
    while waiting:
        for cell in waiting.pop().dependents or ():
            if cell not in found:
                found.add(cell)
                waiting.append(cell)
    return found


def _places(held: list[Held]) -> Iterator[object]:
    """For each held cell, a key that it has in every graph of its model."""
    seen: Counter[object] = Counter()
    for cell in held:
        about = cell.vertex.variable, cell.is_joint, type(cell.source)
        seen[about] += 1
        yield about, seen[about]
