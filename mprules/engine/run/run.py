"""A run: the graph of cells that `infer` and streams pull on, and the loop that stops at convergence."""

import math
import warnings
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from mprules.distributions import unchecked
from mprules.engine.cells.callbacks import checked_callbacks
from mprules.engine.cells.cell import Cell, Held, pull
from mprules.engine.cells.recurrence import Recurrence, Sweep
from mprules.engine.errors import ConvergenceWarning, StalledError, UnsolvableError
from mprules.engine.messages.exact_graph import ExactGraph
from mprules.engine.messages.free_energy import FreeEnergy
from mprules.engine.messages.projected_graph import ProjectedGraph
from mprules.engine.run.conditioning import require_digits
from mprules.engine.run.cycles import plan
from mprules.engine.run.line_search import line_searches
from mprules.engine.run.options import MOST_ITERATIONS, Settings, initial_values
from mprules.engine.run.priors import Priors
from mprules.engine.run.schedule import Schedule
from mprules.engine.run.stopping.convergence import INTEGRALS_TOLERANCE, Convergence
from mprules.engine.run.stopping.extrapolation import Extrapolation
from mprules.engine.run.stopping.stagnation import hidden_distance
from mprules.engine.run.symmetry.mixtures import Mixture, find_mixtures
from mprules.engine.run.symmetry.seeding import Seeding
from mprules.engine.topology.factor_graph import FactorGraph
from mprules.engine.topology.factorisation import wire
from mprules.engine.topology.loops import loop_breakers
from mprules.engine.topology.projections import projections
from mprules.engine.topology.regions import RegionFinder
from mprules.engine.topology.vertices_and_nodes import Vertex
from mprules.rules.explain.not_found import RuleNotFoundError
from mprules.rules.spec.services import Services, no_correction

_LEAPING = range(50, MOST_ITERATIONS - 200)
"""The iterations at which a run is extrapolated. A later leap would hide slow progress from the last verdict."""
_MOST_HIDDEN = 0.01
"""In standard deviations: how much rounding may hide from a run that counts as converged."""
_JOIN = "put variables that depend strongly on each other in one block"


class Run:
    """A model's graph under some settings, with the schedule that iterates on it."""

    def __init__(self, topology: FactorGraph, settings: Settings) -> None:
        self._plate_cells: list[Cell] = []
        self.topology = topology
        self.settings = settings
        held = projections(topology, settings.project)
        missing = settings.strategy.missing_rules if settings.fallback else None
        variational = wire(topology, settings.factorisation, held.points, missing, settings.strategy.joins_products)
        services = Services(settings.ctx)
        services.setdefault("matrix_correction", no_correction)
        finder = RegionFinder(topology, settings.strategy, settings.loops == "exact", held.points)
        new_graph = partial(ProjectedGraph, held, settings.strategy.ruled_out) if settings.project else ExactGraph
        self.graph: ExactGraph = new_graph(
            topology, variational, services, checked_callbacks(settings.callbacks), finder
        )
        marginals = initial_values(topology, settings.init, "init")
        messages = initial_values(topology, settings.init_messages, "init_messages")
        if marginals and loop_breakers(topology, messages):
            messages = marginals | messages  # An initial marginal starts a loop as well as anything.
        self.graph.initialise(marginals, messages)
        self.schedule = Schedule(settings.damping or 0.0, line_searches(self.graph))
        self.iterations = 0
        self.converged = True
        self._unwatched: list[Cell] = []
        self._is_watching = False
        self._stall: StalledError | None = None

    def __del__(self) -> None:
        # The cells refer to each other, so their large arrays would otherwise wait for the cycle collector.
        for cell in self._plate_cells:
            cell.value = None

    @cached_property
    def free_energy(self) -> FreeEnergy:
        return FreeEnergy(self.graph, self.settings.strategy.solves_trees)

    def latent(self) -> dict[str, Vertex]:
        """The named variables that have a posterior of their own."""
        vertices = self.topology.vertices
        return {
            name: vertex
            for name, variable in self.topology.model.variables.items()
            if (vertex := vertices.get(variable)) and (vertex.value is None or (vertex.edges and not vertex.known))
        }

    def constraints(self) -> list[Cell]:
        """Cells that fail if an observation contradicts the known inputs of its node, which sends no message."""
        return [
            self.graph.constraint(node)
            for node in self.topology.nodes
            if not node.edges and node.active is not False and node.vertices[0].value is not None
        ]

    def solutions(self) -> list[Cell]:
        """The cells that eliminate. They are read with the posteriors, while the run can still be attempted again."""
        return [solver.solution for solver in self.graph.solvers.values()]

    def sweeps(self) -> list[Sweep]:
        return [cell.sweep for cell in self._plate_cells if isinstance(cell, Recurrence) and cell.sweep]

    def require_digits(self, vertices: Iterable[Vertex] = ()) -> None:
        """Raise `LostDigitsError` if rounding may have spoilt the computed posteriors of these, or of all variables."""
        require_digits(self.graph, vertices or self.latent().values(), self.settings.strategy.solves_trees)

    def require_solvable(self) -> None:
        """Raise `UnsolvableError` for a region that no iteration reads, such as a forecast's."""
        for cell in self.solutions():
            try:
                self.read(cell)
            except UnsolvableError:
                raise
            except (ValueError, ArithmeticError):
                continue  # The last iteration may not have this fault.

    def prepare(self, roots: Iterable[Cell]) -> bool:
        """Make cells ready to pull, and say whether that gave the iterations more to do."""
        if self._stall is not None:
            raise self._stall
        try:
            cells, loops, marginals = plan(self.graph, [*roots, *self.schedule.objectives])
        except StalledError as stall:
            self._stall = stall  # The cells planned before stay good, but no more can be.
            raise
        self._unwatched += cells
        self._plate_cells += [cell for cell in cells if cell.size]
        if self._is_watching or loops or marginals:
            self.watch()
        if loops or marginals:
            self.schedule.add(loops, marginals)
        return bool(loops or marginals)

    def watch(self) -> None:
        """Let a change to a source or a held cell reach what depends on it. A single sweep never needs that."""
        self._is_watching = True
        for cell in self._unwatched:
            for each in (cell.shortcut or cell).inputs:
                if each.dependents is None:
                    each.dependents = [cell]
                else:
                    each.dependents.append(cell)
        self._unwatched.clear()

    def iterate(self) -> Iterator[int]:
        """Update the components in turn until they settle or the iterations are used, yielding after each round."""
        settings, schedule = self.settings, self.schedule
        stops_early = settings.iterations is None or settings.tolerance is not None
        limit = settings.iterations or MOST_ITERATIONS
        tolerance = settings.tolerance or (INTEGRALS_TOLERANCE if self.graph.falls_back else None)
        convergence = Convergence(tolerance, limit, stops_early)
        reviewed: dict[Held, Any] = {}
        may_leap = settings.iterations is None and self.graph.variational
        extrapolation = Extrapolation(schedule, self._free_energy_if_any)
        self._start()
        for self.iterations in range(1, limit + 1):
            is_review = convergence.is_review(self.iterations)
            with unchecked():
                if is_review and settings.damping is None:
                    schedule.review_damping()
                step = schedule.iterate(convergence.ceiling(self.iterations), stops_early or self.iterations == limit)
                self.converged = convergence.has_converged(self.iterations, step)
                if is_review:
                    self.converged |= convergence.is_noise(step, partial(schedule.displacement, reviewed))
                    reviewed = schedule.values() if step < math.inf else {}
                    if may_leap and not self.converged and self.iterations in _LEAPING and extrapolation.review():
                        convergence.note_leap()
            self.graph.holds_marginals = False
            yield self.iterations
            if self.converged and stops_early:
                break
        if stops_early and not self.converged:
            _warn(f"No convergence after {limit} iterations. Raise iterations=, or {_JOIN}.")
        elif stops_early and self.graph.variational and self._has_stagnated():
            self.converged = False
            _warn(f"The run is so slow that rounding error hides its steps. Centre the data, or {_JOIN}.")
        for mixture in self._mixtures:
            with unchecked():
                collapse = mixture.collapse(self.graph, self._pull)
            if collapse:
                _warn(collapse)

    def _has_stagnated(self) -> bool:
        with unchecked():
            return hidden_distance(self.schedule) > max(_MOST_HIDDEN, self.settings.tolerance or 0.0)

    def sweep(self) -> None:
        """One iteration from the unseeded start, which shows whether the rules are there."""
        with unchecked():
            self.schedule.start(self._priors())
            self.schedule.iterate(may_be_last=True)

    def _start(self) -> None:
        with unchecked():
            if self.schedule.start(self._priors()):
                self.graph.holds_marginals = False
                is_seeded = "rng" in (self.settings.ctx or ())
                rng = self.graph.context.services["rng"] if is_seeded else np.random.default_rng(0)
                Seeding(self.graph, self.schedule, self._pull, self._free_energy_if_any, rng).run(self._mixtures)

    def _priors(self) -> Priors:
        # The schedule keeps them, and must not keep the run alive through them.
        return Priors(self.graph, partial(Run._pull, weakref.proxy(self)))

    @cached_property
    def _mixtures(self) -> list[Mixture]:
        return find_mixtures(self.topology) if self.graph.variational else []

    def _free_energy_if_any(self) -> float | None:
        with suppress(RuleNotFoundError, NotImplementedError):
            return float(self._pull(self.free_energy))
        return None

    def _pull(self, cell: Cell) -> Any:
        """A cell's value as the held cells stand, with no iteration."""
        if not cell.is_planned and self.prepare([cell]):
            self.schedule.start(self.schedule.priors)
        return pull(cell)

    def settle(self) -> None:
        """Run all the iterations, if the model needs any."""
        if self.schedule.held:
            for _ in self.iterate():
                pass

    def read(self, cell: Cell) -> Any:
        """The value of any cell, planned or not."""
        if not cell.is_planned and self.prepare([cell]):
            self.settle()
        with unchecked():
            return pull(cell)


def _warn(message: str) -> None:
    warnings.warn(message, ConvergenceWarning, stacklevel=4)
