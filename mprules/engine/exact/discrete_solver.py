"""The cells that solve a discrete region."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from mprules.distributions import Contingency, ContradictionError, Distribution
from mprules.distributions.elementwise import weighted
from mprules.elimination.discrete import Beliefs, Cliques, ImpossibleError
from mprules.elimination.junction_tree import Integers, TooWideError
from mprules.elimination.triangular import Floats
from mprules.engine.batch.plate_values import FLAT, as_value, assemble
from mprules.engine.cells.cell import Cell, Computed
from mprules.engine.cells.chain_cells import Shift
from mprules.engine.errors import TablesTooLargeError, UnsolvableError
from mprules.engine.exact.discrete_tables import classes_of, from_logs, logs_of, values_of
from mprules.engine.exact.discrete_unknowns import Batches, Place, Unknowns
from mprules.engine.exact.solver import Inflow, Solver, Surroundings
from mprules.engine.exact.tabulation import UNREADABLE, Tabulation
from mprules.engine.topology.couplings import Coupling
from mprules.engine.topology.regions import Region, sender_kind
from mprules.engine.topology.vertices_and_nodes import Node, Vertex

_MANY_COPIES = 64
"""From this many elements, a batch for each clique is no slower than a batch for each round."""


class _Plan(NamedTuple):
    """Each unknown has a scope of its own, for all that flows in. They lie in a batch for each number of classes."""

    cliques: Cliques
    batches: Batches
    singles: dict[int, Integers]
    places: dict[Hashable, Place]
    """Of each coupling, and of each number of classes."""


class _Solution:
    def __init__(self, beliefs: Beliefs, tables: dict[Hashable, Floats]) -> None:
        self.log_partition, self.beliefs, self._tables = beliefs.log_partition, beliefs, tables
        self._marginals: dict[int, Floats] = {}

    def log_marginals(self, place: Place) -> Floats:
        if place.batch not in self._marginals:
            self._marginals[place.batch] = self.beliefs.log_marginals(place.batch)
        return self._marginals[place.batch][place.rows]

    def energy(self, key: Hashable, place: Place) -> float:
        """-E[log table], over the rows of a place."""
        return -float(weighted(np.exp(self.log_marginals(place)), self._tables[key]).sum())


class DiscreteSolver(Solver):
    def __init__(self, region: Region, graph: Surroundings) -> None:
        self._region, self._graph = region, graph
        self._couplings = [each for each in region.couplings if not each.node.is_copy]
        self._live = {each.node: each for each in self._couplings if not each.is_predictive}
        self.solution = Computed(self._solve, find=self._inputs)

    def marginal(self, vertex: Vertex) -> Cell:
        return Computed(
            lambda found: from_logs(self._log_marginal(found, vertex), vertex), [self.solution], vertex.size
        )

    def _log_marginal(self, solution: _Solution, vertex: Vertex) -> Floats:
        singles = solution.log_marginals(self._plan.places[classes_of(vertex)])
        return singles[self._unknowns.among_alike[self._unknowns.numbers[vertex]]]

    def joint(self, node: Node, positions: Sequence[int]) -> Cell:
        """The known members of a group take their axes too, as they do in a marginal rule's result."""
        coupling, names = self._live[node], dict.fromkeys(node.factor.slots[at][0] for at in positions)
        members = [at for name in names for at in node.wiring.positions[name]]
        known = {members.index(at): node.vertices[at] for at in members if at not in positions}

        def compute(solution: _Solution, *values: Any) -> Any:
            index = np.flatnonzero(np.broadcast_to(coupling.mask, node.size or 1))
            logs = np.expand_dims(solution.log_marginals(self._plan.places[coupling]), [1 + i for i in known])
            for (i, vertex), value in zip(known.items(), values, strict=True):
                point = logs_of(value, vertex, node.size)
                others = [1 + j for j in range(len(members)) if j != i]
                logs = logs + np.expand_dims(point if len(point) == 1 else point[index], others)
            if coupling.mask is True or node.size is None:
                return _as_joint(logs)
            return assemble([(slice(node.size), FLAT), (index, _as_joint(logs))], node.size)

        parameters = [self._graph.parameter(coupling, vertex) for vertex in known.values()]
        return Computed(compute, [self.solution, *parameters], node.size)

    def cavity(self, vertex: Vertex, sent: Cell, size: int | None) -> Cell:
        def compute(solution: _Solution, message: Any) -> Distribution:
            own = logs_of(message, vertex, size)
            # What the message itself rules out stays ruled out, and so cannot matter to its sender.
            return from_logs(self._log_marginal(solution, vertex) - np.where(own > -np.inf, own, 0.0), vertex)

        return Computed(compute, [self.solution, sent], size)

    def draws(self, solution: _Solution, n: int, rng: np.random.Generator) -> Callable[[Vertex], Floats]:
        classes = self._plan.cliques.draws(solution.beliefs, n, rng)
        return lambda vertex: values_of(vertex, classes[self._unknowns.numbers[vertex]].T)

    def free_energy(self) -> Iterator[tuple[Node, Cell]]:
        def energy(coupling: Coupling, solution: _Solution) -> Any:
            return as_value(solution.energy(coupling, self._plan.places[coupling]))

        for node, coupling in self._live.items():
            if not (node.factor.spec.is_deterministic or coupling.is_variational):
                yield node, Computed(partial(energy, coupling), [self.solution])
        yield self._region.vertices[0].edges[0].node, Computed(self._negative_entropy, [self.solution])

    def _negative_entropy(self, solution: _Solution) -> Any:
        places = self._plan.places
        energy = sum(solution.energy(key, places[key]) for key in [*self._tabulations, *self._plan.singles])
        return as_value(self._unknowns.idle_entropy - solution.log_partition - energy)

    @cached_property
    def _unknowns(self) -> Unknowns:
        if any(vertex.variable.shape is None for vertex in self._region.vertices):
            raise UnsolvableError("a variable's number of classes is unknown", self._region.name)
        return Unknowns(self._region)

    @cached_property
    def _plan(self) -> _Plan:
        unknowns, batches = self._unknowns, Batches(self._unknowns.classes)
        singles = {k: np.flatnonzero(unknowns.classes == k) for k in np.unique(unknowns.classes).tolist()}
        scopes: dict[Hashable, Integers] = {k: numbers[:, None] for k, numbers in singles.items()}
        for coupling in self._couplings:
            scopes[coupling] = unknowns.scopes(coupling.vertices, coupling.node.size, coupling.mask)
        places = {key: batches.place(key, each) for key, each in scopes.items()}
        classes, factors, sweep = unknowns.classes, batches.scopes(), unknowns.sweep
        if (copies := self._copies) > 1:
            classes, factors = classes[::copies], [each[::copies] // copies for each in factors]
            sweep = np.arange(len(classes))
        try:
            return _Plan(Cliques(classes, factors, sweep, copies), batches, singles, places)
        except TooWideError as error:
            raise TablesTooLargeError(f"the loops are too many to eliminate: {error}", self._region.name) from None

    @property
    def _copies(self) -> int:
        """The size of the region's plate, if it has many elements that are alike and apart. They share one plan."""
        vertices, couplings = self._region.vertices, self._region.couplings
        size, *others = {each.size or 1 for each in vertices}
        are_apart = not others and all(each.mask is True and not each.node.is_copy for each in couplings)
        return size if are_apart and size >= _MANY_COPIES else 1

    @cached_property
    def _tabulations(self) -> dict[Coupling, Cell]:
        shared: dict[Hashable, Cell] = {}
        found = {}
        for coupling in self._couplings:
            node = coupling.node
            others = [each for at, each in enumerate(node.vertices) if at not in coupling.positions]
            parameters = [self._graph.parameter(coupling, each) for each in others]
            # The steps of an unrolled model mostly share their constants, and with them their table.
            shapes = [each.variable.shape for each in node.vertices]
            key = node.size and coupling, coupling.kind, repr(node.factor.algorithm), *shapes, *parameters
            if key not in shared:
                shared[key] = Tabulation(coupling, self._graph.quiet, parameters)
            found[coupling] = shared[key]
        return found

    @cached_property
    def _inflows(self) -> list[Inflow]:
        """With the known values that a chain's copy node hands on."""
        inflows = list(self._graph.inflows(self._region))
        for copy in (each for each in self._region.couplings if each.node.is_copy):
            if len(copy.positions) == len(copy.node.vertices):
                continue
            output, *sources = copy.node.vertices
            cells = [
                self._graph.flat if at in copy.positions else self._graph.parameter(copy, source)
                for at, source in enumerate(sources, 1)
            ]
            copied = Shift(copy.node, True, cells.copy)
            inflows.append(Inflow(output, copied, self._region.is_predictive or output.needed))
        return inflows

    def _inputs(self) -> list[Cell]:
        _ = self._plan  # A region that is too wide is given up before any table is read.
        return [*self._tabulations.values(), *(each.cell for each in self._inflows)]

    def _solve(self, *values: Any) -> _Solution:
        plan, unknowns, remaining = self._plan, self._unknowns, iter(values)
        tables: dict[Hashable, Floats] = {}
        for coupling, logs in zip(self._tabulations, remaining, strict=False):
            tables[coupling] = logs if len(logs) == 1 or coupling.mask is True else logs[coupling.mask]
        tables |= {k: np.zeros((len(numbers), k), order="F") for k, numbers in plan.singles.items()}
        for inflow, message in zip(self._inflows, remaining, strict=True):
            rows = unknowns.among_alike[unknowns.numbers[inflow.vertex]]
            if inflow.vertex.node and inflow.vertex.node.is_copy:  # Its elements may repeat an unknown.
                np.add.at(tables[classes_of(inflow.vertex)], rows, self._logs(inflow, message))
            else:
                tables[classes_of(inflow.vertex)][rows] += self._logs(inflow, message)
        try:
            return _Solution(plan.cliques.solve(plan.batches.tables(tables)), tables)
        except ImpossibleError as error:
            label = unknowns.vertex_of(error.variable).variable.label
            raise ContradictionError(f"The evidence is contradictory: it rules out every class of {label!r}.") from None

    def _logs(self, inflow: Inflow, message: Any) -> Floats:
        """A table for each element of the inflow's vertex, or one for all."""
        vertex, size = inflow.vertex, inflow.cell.size or inflow.vertex.size
        try:
            logs = logs_of(message, vertex, size)
        except UNREADABLE as error:
            culprit = sender_kind(inflow.edge.node, inflow.edge.position) if inflow.edge else self._region.name
            raise UnsolvableError(f"a message on {vertex.variable.label!r} is not over its classes", culprit) from error
        if inflow.mask is not True:
            logs = np.where(np.reshape(inflow.mask, (-1, 1)), logs, 0.0)
        return logs.sum(0, keepdims=True) * (size // len(logs)) if size and not vertex.size else logs


def _as_joint(logs: Floats) -> Contingency:
    """The first variable against the configurations of the rest."""
    flat = logs.reshape(*logs.shape[:2], -1)
    return Contingency.from_natural(flat[0] if len(flat) == 1 else flat)
