"""The cells that solve a linear-Gaussian region."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from mprules.distributions import (
    ContradictionError,
    Distribution,
    ImproperError,
    PointMass,
)
from mprules.elimination.fronts import BUDGET
from mprules.elimination.gaussian import InconsistentError, UndeterminedError
from mprules.elimination.junction_tree import TooWideError
from mprules.elimination.normal_equations import NormalEquations
from mprules.elimination.triangular import Floats
from mprules.engine.batch.plate_values import as_value, elementwise, shifted
from mprules.engine.cells.cell import Cell, Computed
from mprules.engine.errors import ImproperPosteriorError, ModelError, UnsolvableError
from mprules.engine.exact.affine import Affine, Measurements, constant, from_moments, means, measurements, total
from mprules.engine.exact.gaussian_marginals import Quotient, divided_out, normal_of, without_site
from mprules.engine.exact.gaussian_system import GaussianSystem, Posterior, Residuals, Unknowns
from mprules.engine.exact.linearisation import Conditional, Linearisation, Shape
from mprules.engine.exact.potentials import Potential
from mprules.engine.exact.solver import Inflow, Solver, Surroundings
from mprules.engine.model.shapes import output_shape
from mprules.engine.topology.couplings import Coupling
from mprules.engine.topology.regions import Region, sender_kind
from mprules.engine.topology.vertices_and_nodes import Node, Vertex

_MOST_SLOPES = 50_000_000


class _Solution(NamedTuple):
    posterior: Posterior
    quantities: dict[Vertex, Affine]
    noises: dict[Coupling, Residuals]
    fillers: list[Residuals]


class GaussianSolver(Solver):
    def __init__(self, region: Region, graph: Surroundings, together: Sequence[Vertex] = ()) -> None:
        """The vertices `together` are kept in one clique, so that their joint can be read."""
        self._region, self._graph, self._together = region, graph, together
        self._shapes = _shapes(region, graph)
        self._linearisations: dict[Hashable, Cell] = {}
        self._measured: dict[int, tuple[Any, list[Measurements]]] = {}
        """For each inflow, its last message and that one's equations. A prior's stay the same."""
        self.solution = Computed(self._solve, find=self._inputs)

    def marginal(self, vertex: Vertex) -> Cell:
        def compute(solution: _Solution) -> Distribution:
            posterior, quantity, shape = solution.posterior, solution.quantities[vertex], self._shapes[vertex]
            return (not shape and posterior.many_numbers(quantity)) or normal_of(*posterior.moments(quantity), shape)

        return Computed(compute, [self.solution], vertex.size)

    def square_root(self, vertex: Vertex) -> Cell:
        """The mean of a vertex outside plates, and an R whose R Rᵀ is its covariance."""

        def compute(solution: _Solution) -> tuple[Floats, Floats]:
            mean, root, variances = solution.posterior.distribution(solution.quantities[vertex])
            return mean[0], root[0] * np.sqrt(variances[0])

        return Computed(compute, [self.solution])

    def joint(self, node: Node, positions: Sequence[int]) -> Cell:
        return self.joint_of([node.vertices[position] for position in positions], node.size)

    def joint_of(self, vertices: Sequence[Vertex], size: int | None = None) -> Cell:
        def compute(solution: _Solution) -> Distribution:
            stacked = _stacked(vertices, solution.quantities)
            return normal_of(*solution.posterior.moments(stacked), stacked.offset.shape[1:])

        return Computed(compute, [self.solution], size)

    def cavity(self, vertex: Vertex, sent: Cell, size: int | None) -> Cell:
        return Quotient(lambda *values: elementwise(divided_out, [*values], size), [self.marginal(vertex), sent], size)

    def draws(self, solution: _Solution, n: int, rng: np.random.Generator) -> Callable[[Vertex], Floats]:
        x = solution.posterior.solution.draws(n, rng)

        def of(vertex: Vertex) -> Floats:
            values = solution.posterior.at(solution.quantities[vertex], x)
            shape = (n, vertex.size or 1)
            return np.array(np.broadcast_to(values, (*shape, values.shape[2]))).reshape(shape + self._shapes[vertex])

        return of

    def cavity_by_moments(self, vertex: Vertex, site: Cell, size: int | None) -> Cell:
        """That of a site on a vector, which is proper but may be singular."""
        return Computed(lambda *values: elementwise(without_site, [*values], size), [self.marginal(vertex), site], size)

    def free_energy(self) -> Iterator[tuple[Node, Cell]]:
        def energy_of(coupling: Coupling) -> Callable[[_Solution], PointMass]:
            return lambda solution: as_value(solution.posterior.energy(solution.noises[coupling]))

        for coupling in self._region.couplings:
            if not (coupling.node.factor.spec.is_deterministic or coupling.needs_energy_rule):
                yield coupling.node, Computed(energy_of(coupling), [self.solution])
        yield self._unknowns.own[-1].edges[0].node, Computed(self._negative_entropy, [self.solution])

    def _negative_entropy(self, solution: _Solution) -> Any:
        posterior = solution.posterior
        if posterior.solution.is_overdetermined:
            raise ModelError(
                f"Some noise-free observations near {self._unknowns.own[0].variable.label!r} follow from the others, "
                "so together they have no density. Leave the repeated ones out, or give them noise."
            )
        return as_value(sum(map(posterior.energy, solution.fillers)) - posterior.solution.entropy)

    @cached_property
    def _unknowns(self) -> Unknowns:
        return Unknowns(self._region, self._shapes)

    @cached_property
    def _system(self) -> GaussianSystem:
        has_index = any(each.node.is_indexing for each in self._region.couplings)
        return GaussianSystem(self._unknowns, has_index or bool(self._potentials))

    @cached_property
    def _potentials(self) -> set[Coupling]:
        return {each for each in self._region.couplings if each.is_potential}

    @cached_property
    def _inflows(self) -> list[Inflow]:
        return list(self._graph.inflows(self._region))

    @cached_property
    def _given(self) -> dict[Coupling, list[Cell]]:
        """For a copy node, its known inputs. For any other, its `Potential`, or its `Conditional` and given output."""
        return {coupling: self._cells_of(coupling) for coupling in self._region.couplings}

    def _cells_of(self, coupling: Coupling) -> list[Cell]:
        node, graph = coupling.node, self._graph
        if len(coupling.positions) > BUDGET.widest:
            raise UnsolvableError(f"{node.factor} joins too many variables", self._region.name)
        others = {
            at: graph.parameter(coupling, each) for at, each in enumerate(node.vertices) if at not in coupling.positions
        }
        if node.is_copy:
            return [others.get(at) or graph.flat for at in range(1, len(node.vertices))]
        shapes = tuple(self._shapes.get(each, each.variable.shape or ()) for each in node.vertices)
        if coupling in self._potentials:
            return [Potential(coupling, shapes, graph.quiet, others)]
        self._require_room(node, shapes[0], [shapes[at] for at in coupling.positions if at])
        output = others.pop(0, None)
        # The steps of an unrolled model mostly share their constants, and with them their conditional.
        key = node.size and coupling, coupling.kind, repr(node.factor.algorithm), shapes, *others.values()
        if key not in self._linearisations:
            self._linearisations[key] = Linearisation(
                coupling, shapes, graph.quiet, graph.forward(coupling), [*others.values()]
            )
        return [self._linearisations[key], *filter(None, [output])]

    def _require_room(self, node: Node, output: Shape, inputs: list[Shape]) -> None:
        """A shared matrix has far more slopes than the plate has data."""
        entries = sum(math.prod(shape) for shape in inputs if len(shape) == 2)
        if not node.factor.spec.is_deterministic or (node.size or 1) * math.prod(output) * entries <= _MOST_SLOPES:
            return
        raise self._too_large(f"{node.factor} has more than {_MOST_SLOPES:,} coefficients")

    def _too_large(self, reason: str) -> ModelError:
        """Past a limit, messages take over. Round a loop through a matrix they would take more room still."""
        region, has_matrix = self._region, any(len(shape) == 2 for shape in self._shapes.values())
        if region.is_predictive or not (has_matrix and region.has_loop(self._graph.topology)):
            return UnsolvableError(reason, region.name)
        return ModelError(f"A loop through a matrix is too large: {reason}. Write W @ x + b as W @ x, with a 1 in x.")

    def _inputs(self) -> list[Cell]:
        copies = [each for each in self._given if each.node.is_copy and not each.node.is_indexing and each.node.size]
        known = [cell for copy in copies for cell in self._given[copy]]
        conditionals = [self._given[coupling][0] for coupling in self._unknowns.derived.values()]
        return [
            Computed(partial(self._quantities, copies), [*known, *conditionals]),
            *(cell for cells in self._given.values() for cell in cells),
            *(each.cell for each in self._inflows),
        ]

    def _solve(self, quantities: dict[Vertex, Affine], *values: Any) -> _Solution:
        remaining = iter(values)
        given = {coupling: [next(remaining) for _ in cells] for coupling, cells in self._given.items()}
        noises, residuals = {}, []
        for coupling, (conditional, *output) in given.items():
            node = coupling.node
            if coupling in self._potentials:
                together = _stacked(coupling.vertices, quantities)
                residuals += [Residuals.of(together, each, node.size) for each in conditional]
            elif (node.is_indexing or not node.is_copy) and self._unknowns.derived.get(
                node.vertices[0]
            ) is not coupling:
                mean = _mean(coupling, conditional, quantities)
                length = mean.offset.shape[1]
                observed = constant(means(output[0], node.size, length)) if output else quantities[node.vertices[0]]
                covariance = np.zeros((1, length, length)) if node.is_indexing else conditional.covariance
                noise = from_moments(np.zeros((1, length)), covariance, is_given=True)
                noises[coupling] = Residuals.of(
                    total([observed.times(-np.eye(length)[None]), mean]), noise, node.size, coupling.mask
                )
                for pull in () if node.is_indexing else measurements(conditional.pull, node.size, False):
                    residuals.append(Residuals.of(quantities[coupling.vertices[-1]], pull, node.size))
        for inflow, message in zip(self._inflows, remaining, strict=True):
            for measured in self._measurements(inflow, message):
                residuals.append(
                    Residuals.of(
                        quantities[inflow.vertex], measured, inflow.cell.size or inflow.vertex.size, inflow.mask
                    )
                )
        fillers = [] if self._region.is_predictive else self._fillers(quantities)
        posterior = self._eliminate([*noises.values(), *residuals, *fillers], quantities)
        return _Solution(posterior, quantities, noises, fillers)

    def _quantities(self, copies: Sequence[Coupling], *values: Any) -> dict[Vertex, Affine]:
        """Each vertex as a function of the unknowns. It seldom changes from one iteration to the next."""
        quantities, remaining = {}, iter(values)
        for vertex in self._region.vertices:
            length = math.prod(self._shapes[vertex])
            quantities[vertex] = Affine({vertex: np.eye(length)[None]}, np.zeros((1, length)))
        for node in (copy.node for copy in copies):
            output, before, start = node.vertices[0], next(remaining), next(remaining)
            known = shifted(start, before, node.size or 1, node.length)
            known = means(known, node.size, math.prod(self._shapes[output]))
            quantities[output] = Affine(quantities[output].terms, known)
        for output, coupling in self._unknowns.derived.items():
            quantities[output] = _mean(coupling, next(remaining), quantities)
        return quantities

    def _measurements(self, inflow: Inflow, message: Any) -> list[Measurements]:
        if (last := self._measured.get(id(inflow))) and last[0] is message:
            return last[1]
        try:
            found = measurements(message, inflow.cell.size or inflow.vertex.size, by_moments=inflow.edge is None)
        except (TypeError, AttributeError, ImproperError) as error:
            culprit = sender_kind(inflow.edge.node, inflow.edge.position) if inflow.edge else self._region.name
            raise UnsolvableError(f"a message on {inflow.vertex.variable.label!r} is not normal", culprit) from error
        self._measured[id(inflow)] = message, found
        return found

    def _fillers(self, quantities: dict[Vertex, Affine]) -> list[Residuals]:
        """Standard normals for the elements that dropped out, of which nothing else here speaks."""
        fillers = []
        for vertex in self._unknowns.own:
            if vertex.needed is not True:
                ones = np.ones(quantities[vertex].offset.shape)
                fillers.append(
                    Residuals.of(
                        quantities[vertex],
                        Measurements(np.eye(ones.size)[None], 0 * ones, ones),
                        vertex.size,
                        ~vertex.needed,
                    )
                )
        return fillers

    def _eliminate(self, residuals: list[Residuals], quantities: dict[Vertex, Affine]) -> Posterior:
        try:
            together = [_stacked(self._together, quantities)] if self._together else []
            posterior = self._system.solve(residuals, [*quantities.values(), *together])
        except TooWideError as error:
            raise self._too_large(f"the loops are too many to eliminate: {error}") from None
        except InconsistentError as error:
            label = self._unknowns.vertex_of(error.unknown).variable.label
            raise ContradictionError(
                f"The evidence is contradictory: noise-free observations near {label!r} disagree."
            ) from None
        except UndeterminedError as error:
            label = self._unknowns.vertex_of(error.unknown).variable.label
            raise ImproperPosteriorError(
                f"The posterior of {label!r} is improper, or so nearly that rounding error would decide it: the "
                "data do not tell it apart from other variables. Give it a narrower prior, or centre the inputs."
            ) from None
        if self._potentials and not isinstance(posterior.solution, NormalEquations):
            raise UnsolvableError("an indefinite factor has no stable square root", self._region.name)
        return posterior


def _mean(coupling: Coupling, conditional: Conditional, quantities: dict[Vertex, Affine]) -> Affine:
    inputs = [quantities[coupling.node.vertices[position]] for position in coupling.positions if position]
    if coupling.node.is_indexing:
        return inputs[0].picked(coupling.node)
    return total([*map(Affine.times, inputs, conditional.slopes), constant(conditional.offset)])


def _stacked(vertices: Sequence[Vertex], quantities: dict[Vertex, Affine]) -> Affine:
    members = [quantities[vertex] for vertex in vertices]
    lengths = [member.offset.shape[1] for member in members]
    return total(map(Affine.times, members, np.split(np.eye(sum(lengths))[None], np.cumsum(lengths)[:-1], 2)))


def _shapes(region: Region, graph: Surroundings) -> dict[Vertex, Shape]:
    """Each vertex's shape. Where its own node leaves that open, the nodes that read it tell; else it is a number."""
    shapes: dict[Vertex, Shape] = {}

    def shape_of(vertex: Vertex) -> Shape | None:
        return shapes.get(vertex, vertex.variable.shape)

    for vertex in region.vertices:
        if (shape := vertex.variable.shape) is not None:
            shapes[vertex] = shape
    if len(shapes) == len(region.vertices):
        return shapes
    for vertex in (each for each in graph.topology.vertices.values() if each.variable.shape is None):
        options: list[Shape] = [()]
        for node, position in graph.topology.uses(vertex):
            spec, slots, known = node.factor.spec, node.factor.slots, [*map(shape_of, node.vertices)]
            if node.is_copy:
                options += [each for each in known if each]
                continue
            with suppress(ValueError):
                options += [output_shape(spec, slots, known) or ()] if position == 0 else []
                sizes = spec.tie_sizes(
                    (slot[0], "", each) for slot, each in zip(slots, known, strict=True) if each is not None
                )
                vectors = [each for each in spec.domain(slots[position][0]).alternatives if each.rank == 1]
                options += [(sizes[size],) for each in vectors for size in each.sizes if size in sizes]
        shapes[vertex] = max(options, key=len)
    return shapes
