"""The message graph with its regions solved by elimination, and with messages everywhere else."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from operator import itemgetter
from types import MappingProxyType

from mprules.distributions import linalg
from mprules.engine.batch.index_maps import Indexed, Whole
from mprules.engine.batch.plate_values import FLAT, MixedBatch
from mprules.engine.cells.callbacks import Callbacks
from mprules.engine.cells.cell import Cell, Computed, Elementwise, Source
from mprules.engine.cells.product_cells import product
from mprules.engine.cells.routing_cells import Choice
from mprules.engine.cells.rule_cells import PushedForward
from mprules.engine.exact.discrete_solver import DiscreteSolver
from mprules.engine.exact.gaussian_solver import GaussianSolver
from mprules.engine.exact.solver import Inflow, Solver, SolverClass
from mprules.engine.messages.message_graph import by_interface, gate, made_once
from mprules.engine.messages.predictions import PredictiveGraph
from mprules.engine.model.observations import is_whole
from mprules.engine.predict.averaged import Averaged
from mprules.engine.predict.outcomes import PartlyKnown
from mprules.engine.predict.predictor import AsNormal, ForwardAsNormal
from mprules.engine.predict.simulated import Simulated, SimulatedNoise
from mprules.engine.topology.couplings import Algebra, Coupling, algebra_at
from mprules.engine.topology.factor_graph import FactorGraph
from mprules.engine.topology.forecasts import Forecast, Parameters, descendants, forecasts
from mprules.engine.topology.loops import End, has_loop, live_clusters
from mprules.engine.topology.projections import has_written_site
from mprules.engine.topology.regions import Region, RegionFinder
from mprules.engine.topology.simulations import reading_stand_ins, simulations
from mprules.engine.topology.vertices_and_nodes import Edge, Node, Vertex
from mprules.rules.spec.selectors import Selector
from mprules.rules.spec.services import Services

SOLVERS: dict[Algebra, SolverClass] = {Algebra.GAUSSIAN: GaussianSolver, Algebra.DISCRETE: DiscreteSolver}


class ExactGraph(PredictiveGraph):
    points: Mapping[Vertex, int] = MappingProxyType({})
    """The variables that `project=` makes point masses, with their blocks."""

    def __init__(
        self, topology: FactorGraph, variational: bool, services: Services, callbacks: Callbacks, finder: RegionFinder
    ) -> None:
        super().__init__(topology, variational, services, callbacks)
        self._finder = finder
        self.quiet = replace(self.context, callbacks={})
        self.solvers = {
            region: SOLVERS[region.algebra](region, self) for region in finder.regions() if region.algebra in SOLVERS
        }
        self.region_of = {vertex: each for each in self.solvers if not each.is_predictive for vertex in each.vertices}
        self.predictive_region_of = {
            vertex: each for each in self.solvers if each.is_predictive for vertex in each.vertices
        }
        self.predicts_apart |= bool(self.solvers)

    @cached_property
    def has_unsolved_loops(self) -> bool:
        """Whether messages go round a loop, in some block."""

        def ends(vertex: Vertex) -> list[End]:
            outside = [
                end for edge, end in zip(vertex.edges, live_clusters(vertex), strict=True) if not self.is_absorbed(edge)
            ]
            return [*outside, (self.region_of[vertex], Whole(None))] if vertex in self.region_of else outside

        return not self._finder.is_forest and has_loop(self.topology, self.topology.vertices.values(), ends)

    def _is_tied(self, node: Node) -> bool:
        """Whether it has dropped out with inputs that depend on each other, and no region predicts it."""
        if self._finder.is_forest or self._is_predicted_by_region(node.vertices[0]):
            return False
        return self._finder.dependence.at_dropped_elements(node)

    @cached_property
    def _tied(self) -> dict[Vertex, Node]:
        nodes = (each for each in self.topology.nodes if each.active is not True)
        return {node.vertices[0]: node for node in nodes if not self._finder.approximates(node) and self._is_tied(node)}

    @cached_property
    def approximates_predictions(self) -> bool:
        """Whether some are averaged over parameters numerically, or take dependent inputs as independent."""
        return bool(self.forecasts) or any(map(self._is_tied, filter(self._finder.approximates, self.topology.nodes)))

    @cached_property
    def _joints(self) -> dict[Vertex, Region]:
        return {vertex: each for each in self._finder.normal_regions() for vertex in each.vertices}

    @cached_property
    def forecasts(self) -> dict[Vertex, Forecast]:
        averaged = forecasts(self.topology, self._tied, self.points, self._joints) if self._tied else {}
        if not self._simulated:
            return averaged
        parameters = {each for forecast in averaged.values() for alike in forecast.parameters for each in alike}
        still_rough = reading_stand_ins(self.topology, {*self.points, *parameters})
        still_rough |= descendants(self.topology, still_rough, lambda each: each.needed is not True)
        averaged = {vertex: each for vertex, each in averaged.items() if vertex not in still_rough}
        outputs = (self._simulated | (still_rough & self._tied.keys())) - averaged.keys()
        dependence = self._finder.dependence
        return averaged | simulations(self.topology, outputs, self.points, dependence, self._is_predicted_by_region)

    @cached_property
    def _simulated(self) -> set[Vertex]:
        return reading_stand_ins(self.topology, self.points)

    def _solver_of(self, vertex: Vertex) -> Solver:
        return self.solvers[self.region_of[vertex]]

    def is_absorbed(self, edge: Edge) -> bool:
        """Whether the edge lies inside a region, so that inference sends no message along it."""
        return edge.vertex in self.region_of and (edge.node, edge.position) in self.region_of[edge.vertex].absorbed

    def _live_marginal(self, vertex: Vertex) -> Cell:
        return self.belief(vertex) if vertex in self.region_of else super()._live_marginal(vertex)

    def belief(self, vertex: Vertex) -> Cell:
        return self._solved(vertex) if vertex in self.region_of else super().belief(vertex)

    @made_once
    def _solved(self, vertex: Vertex) -> Cell:
        observed = []
        if type(vertex.value) is MixedBatch:  # The solver has met the constraints; a whole value stays a point mass.
            observed = [Choice([self.known(vertex), self.flat, gate(is_whole(vertex.value), vertex.size)], vertex.size)]
        return product([self._solver_of(vertex).marginal(vertex), *observed], vertex, vertex.size)

    def _live_joint(self, node: Node, cluster: Selector) -> Cell:
        edges = [edge for at, edge in node.edges.items() if node.factor.slots[at][0] in cluster.names]
        if self.is_absorbed(edges[0]):
            return self._solver_of(edges[0].vertex).joint(node, [edge.position for edge in edges])
        return super()._live_joint(node, cluster)

    def _cavity(self, edge: Edge) -> Cell:
        if edge.vertex in self.region_of and not (self.is_absorbed(edge) or isinstance(edge.map, Indexed)):
            solver = self._solver_of(edge.vertex)
            if isinstance(solver, GaussianSolver) and edge.vertex.variable.shape and has_written_site(edge):
                return solver.cavity_by_moments(edge.vertex, self.sent(edge), edge.node.size)
            return solver.cavity(edge.vertex, self.sent(edge), edge.node.size)
        return super()._cavity(edge)

    def _others(self, edge: Edge) -> Cell:
        if edge.vertex in self.region_of and not self.is_absorbed(edge):
            return self._solver_of(edge.vertex).cavity(edge.vertex, self.arriving(edge), edge.vertex.size)
        return super()._others(edge)

    def _can_divide(self, edge: Edge) -> bool:
        return edge.vertex not in self.region_of and super()._can_divide(edge)

    def prediction(self, vertex: Vertex) -> Cell:
        if self._is_predicted_by_region(vertex):
            return self._predicted_exactly(vertex)
        if vertex in self.forecasts:
            return self.forecast(vertex)
        return _refusal(vertex.node) if vertex.node and vertex in self._refused else super().prediction(vertex)

    @cached_property
    def _refused(self) -> set[Vertex]:
        needy = {*self._tied, *(self._simulated if self._finder.solves_loops else ())}
        return {each for each in needy if each not in self.forecasts and not self._is_predicted_by_region(each)}

    @cached_property
    def left_to_draws(self) -> set[Vertex]:
        """In a variational run, the variables with a prediction that only joint draws can give."""
        if not (self.variational and self._refused):
            return set()
        return self._refused | descendants(self.topology, self._refused, lambda each: each.needed is not True)

    @made_once
    def forecast(self, vertex: Vertex) -> Cell:
        return Computed(itemgetter(vertex), [self._averaged(self.forecasts[vertex])], vertex.size)

    @made_once
    def _averaged(self, forecast: Forecast) -> Cell:
        def joint(parameters: Parameters) -> Cell:
            if len(parameters) == 1:
                return self.posterior(parameters[0])
            return GaussianSolver(self._joints[parameters[0]], self, together=parameters).joint_of(parameters)

        def given(vertex: Vertex) -> Cell:
            return self._inferred(vertex) if vertex in forecast.body else self.posterior(vertex)

        kind = Averaged if forecast.parameters else SimulatedNoise if forecast.linear_parts else Simulated
        return kind(forecast, self.quiet, self.findings, joint, given)

    def _is_predicted_by_region(self, vertex: Vertex) -> bool:
        return vertex in self.predictive_region_of and vertex.node in self.predictive_region_of[vertex].predicted

    def imputation(self, vertex: Vertex) -> Cell:
        node = vertex.node
        if node is None or vertex.value is FLAT:
            return super().imputation(vertex)
        if self._needs_joint(node):
            replica = self._replica(node)
        elif self._is_predicted_by_region(vertex) or vertex in self._tied:
            replica = self.predictor(node, self.context, lambda: by_interface(node, self.posterior))
        elif vertex in self._simulated:
            replica = super().prediction(vertex)
        else:
            return super().imputation(vertex)
        if type(vertex.value) is not MixedBatch:
            return replica if vertex.known else self.posterior(vertex)
        in_gaps = self.prediction(vertex) if vertex.known else self.posterior(vertex)
        return Choice([replica, in_gaps, gate(is_whole(vertex.value), vertex.size)], vertex.size)

    def _needs_joint(self, node: Node) -> bool:
        """Whether an observed node's inputs are dependent, or one is a vector whose covariance may have lost digits."""
        has_vector = any(each.variable.shape and each in self.region_of for each in node.vertices[1:])
        return (has_vector and algebra_at(node, 0) is Algebra.GAUSSIAN) or self._finder.dependence.at_active_elements(
            node
        )

    def _replica(self, node: Node) -> Cell:
        """What the node would give if it were observed once more."""
        if node.factor.spec.is_deterministic:
            return self.known(node.vertices[0])
        if self._finder.approximates(node) and algebra_at(node, 0) is Algebra.DISCRETE:
            return super().prediction(node.vertices[0])
        if node not in self._replicas:
            is_tied = self._finder.solves_loops and self._finder.dependence.at_active_elements(node)
            return _refusal(node) if is_tied else super().prediction(node.vertices[0])
        solver, twin = self._replicas[node]
        return solver.marginal(twin)

    @cached_property
    def _replicas(self) -> dict[Node, tuple[Solver, Vertex]]:
        observed = [
            each.node
            for each in self.topology.vertices.values()
            if each.node and each.value is not None and each.value is not FLAT
        ]
        found = self._finder.replicas(
            each for each in observed if not each.factor.spec.is_deterministic and self._needs_joint(each)
        )
        regions = {region for region, _ in found.values() if region.algebra in SOLVERS}
        solvers = {region: SOLVERS[region.algebra](region, self) for region in regions}
        return {node: (solvers[region], twin) for node, (region, twin) in found.items() if region in solvers}

    @made_once
    def _predicted_exactly(self, vertex: Vertex) -> Cell:
        return self.solvers[self.predictive_region_of[vertex]].marginal(vertex)

    def square_root(self, vertex: Vertex) -> Cell:
        """A normal vector's posterior as its mean and a square root of its covariance."""
        regions = self.predictive_region_of if self._is_predicted_by_region(vertex) else self.region_of
        if vertex in regions and isinstance(solver := self.solvers[regions[vertex]], GaussianSolver):
            return solver.square_root(vertex)
        return Computed(lambda normal: (normal.mean, linalg.square_root(normal.covariance)), [self.posterior(vertex)])

    def inflows(self, region: Region) -> Iterator[Inflow]:
        """Everything that bears on the region's vertices, apart from its couplings."""
        for vertex in region.vertices:
            node = vertex.node
            if region.is_predictive and vertex not in region.inferred and node not in region.predicted:
                yield Inflow(vertex, self._by_moments(vertex, self.posterior(vertex), region), True)
                continue
            for edge in vertex.edges:
                if (edge.node, edge.position) not in region.absorbed:
                    # A product of vectors' messages would add precisions, and lose the digits that elimination keeps.
                    is_apart = vertex.variable.shape and not isinstance(edge.map, Indexed)
                    yield Inflow(vertex, self.sent(edge) if is_apart else self.arriving(edge), True, edge)
            if vertex.value is not None:
                yield Inflow(vertex, self.known(vertex), True)
            if region.is_predictive and node and node.active is not True and node not in region.predicted:
                yield Inflow(
                    vertex,
                    self._by_moments(vertex, self.prediction(vertex), region),
                    node.active is False or ~node.active,
                )

    def _by_moments(self, vertex: Vertex, cell: Cell, region: Region) -> Cell:
        if region.algebra is not Algebra.GAUSSIAN:
            return cell
        readers = [node for node, at in self.topology.uses(vertex) if at and (node in region.predicted or node.is_copy)]
        return AsNormal(cell, [node.vertices[0] for node in readers], self.findings)

    def parameter(self, coupling: Coupling, vertex: Vertex) -> Cell:
        """The value or the marginal of one of a coupling's other variables."""
        if coupling.is_predictive:
            return self.posterior(vertex)
        return self.marginal(vertex) if vertex.known or not coupling.node.is_copy else self.flat

    def forward(self, coupling: Coupling) -> Elementwise:
        """A cell whose `apply` gives the node's output from a value for each of its input interfaces."""
        node = coupling.node
        if coupling.is_predictive:
            cell = self.predictor(node, self.quiet, list)
            is_gaussian = algebra_at(node, 0) is Algebra.GAUSSIAN
            return ForwardAsNormal(cell, node.vertices[:1], self.findings) if is_gaussian else cell
        return PushedForward(self.quiet, node, node.wiring.conditional(coupling.positions), list)


def _refusal(node: Node) -> Cell:
    reason = (
        f"There is no prediction from {node.factor}. Its inputs depend on each other through nodes that cannot be "
        "eliminated. result.sample() may give draws of it. With loops='propagate' they are taken as independent, "
        "which is an approximation. In a plate, the other elements can be read by index."
    )
    return Source(PartlyKnown(reason), node.size)
