"""`infer(integrate=...)`: the model runs with its hyperparameters fixed at each point of a lattice.

Each run's evidence is the point's posterior weight, and the other posteriors are the mixtures of the runs'.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any, NoReturn

import numpy as np

from mprules._text import listing
from mprules.distributions import PointMass, Value, unchecked
from mprules.distributions.base import generator
from mprules.distributions.elementwise import Seed
from mprules.engine.api.hyperparameter_functions import function_of
from mprules.engine.api.hyperparameters import Hyperparameter
from mprules.engine.api.inference_result import ByName, InferenceResult
from mprules.engine.api.joint_draws import Draws, Names, require_count
from mprules.engine.api.lattice_mixtures import coarse_axes, is_settled, mixture_over
from mprules.engine.batch.plate_values import Message, elementwise
from mprules.engine.cells.cell import Cell, Source
from mprules.engine.errors import ModelError
from mprules.engine.model.arguments import domain_of
from mprules.engine.model.variables import Variable
from mprules.engine.predict.outcomes import PartlyKnown
from mprules.engine.topology.vertices_and_nodes import Vertex
from mprules.integration.between_points import filled_cells, stratified
from mprules.integration.integrals import OutOfReach
from mprules.integration.lattice import DEPTHS, MOST_POINTS, Lattice, Lattices, Point

_ADVICE = (
    "Each needs a proper prior with a smooth density. If the data barely tell them apart, integrate fewer, or narrow "
    "their priors."
)
_FUNCTION_POINTS = 1 << 16
"""For a function of the hyperparameters alone. A long plate of them takes as few as a sixteenth."""
Given = Callable[[Point], Any]
"""A variable's distribution in the run at a point."""
Conditional = Callable[[Mapping[Variable, Message], bool], InferenceResult]
"""Runs the model with these variables observed, and for only a few iterations if a rough answer will do."""


class IntegratedResult(InferenceResult):
    """A run takes much memory, so only its posteriors are kept. Predictions and draws run the model again."""

    def __init__(self, hyperparameters: list[Hyperparameter], conditional: Conditional) -> None:
        self._hyperparameters, self._conditional = hyperparameters, conditional
        self._kept: dict[tuple[Point, Variable], Message] = {}
        self._unconverged: set[Point] = set()
        names = self.integrated = tuple(each.variable.label for each in hyperparameters)
        try:
            axes = [each.axis for each in hyperparameters]
            self._lattices = Lattices(self._log_density, axes, partial(self._log_density, is_rough=True))
        except OutOfReach as error:
            raise ModelError(f"The posterior of {listing(names)} cannot be integrated: {error}. {_ADVICE}") from None
        self._lattice = lattice = self._lattices.to_depth(DEPTHS[0])
        points: list[Point] = [*map(tuple, lattice.points)]
        run = self._at(points[0])._run
        super().__init__(run, {}, None)
        self.converged, self.log_evidence = self._unconverged.isdisjoint(points), lattice.log_integral
        topology = run.topology
        unknown = [name for name in topology.model.variables if name in self.posteriors or name in names]
        observed = {name: topology.named(name) for name in self.predictions if name not in names}
        self.posteriors = ByName(run, {name: topology.named(name) for name in unknown}, self._posterior, {})
        self.predictions = ByName(run, observed, partial(self._mixed, "imputation"), {})

    def _at(self, point: Point, is_rough: bool = False) -> InferenceResult:
        pairs = zip(self._hyperparameters, point, strict=True)
        return self._conditional({each.variable: PointMass(each.value_at(u)) for each, u in pairs}, is_rough)

    def _log_density(self, point: Point, is_rough: bool = False) -> float:
        """That of the data and the coordinates together."""
        result = self._at(point, is_rough)
        try:
            log_evidence = result.log_evidence
        except ModelError as error:
            values = ", ".join(f"{each.value_at(u):.3g}" for each, u in zip(self._hyperparameters, point, strict=True))
            raise ModelError(
                f"integrate= needs the evidence given {listing(self.integrated)} = {values}. {error}"
            ) from None
        run = result._run
        for vertex in () if is_rough else run.latent().values():
            if not (cell := run.graph.reported(vertex)).is_stale:
                self._kept[point, vertex.variable] = cell.value
        self._unconverged |= set() if result.converged or is_rough else {point}
        pairs = zip(self._hyperparameters, point, strict=True)
        return log_evidence + math.fsum(each.log_jacobian(u) for each, u in pairs)

    def _posterior(self, vertex: Vertex) -> Cell:
        if vertex.variable.label not in self.integrated:
            return self._mixed("reported", vertex)
        number = self.integrated.index(vertex.variable.label)
        own = self._hyperparameters[number]
        _, lattice = self._deep_enough(lambda point: PointMass(own.value_at(point[number])), None)
        return Source(own.posterior(lattice, number), None)

    def _mixed(self, reading: str, vertex: Vertex) -> Cell:
        given = self._given(reading, vertex)
        if reading == "reported" and vertex.known and vertex.value is None and not vertex.variable.shape:
            return Source(self._function(vertex, given), vertex.size)
        try:
            halvings = self._halvings(vertex, given)
        except OutOfReach:
            reason = (
                f"{vertex.variable.label!r} follows {listing(self.integrated)} so closely that no lattice of "
                f"{MOST_POINTS} points resolves it. Use the draws from result.sample()."
            )
            return Source(PartlyKnown(reason), vertex.size)
        return Source(self._deep_enough(given, vertex.size, halvings)[0], vertex.size)

    def _given(self, reading: str, vertex: Vertex) -> Given:
        @cache
        def given(point: Point) -> Any:
            if reading == "reported" and (kept := self._kept.get((point, vertex.variable))) is not None:
                return kept
            run = self._at(point)._run
            return run.read(getattr(run.graph, reading)(run.topology.vertices[vertex.variable]))

        return given

    def _function(self, vertex: Vertex, given: Given) -> Any:
        mixture, lattice = self._deep_enough(given, vertex.size)
        count = max(_FUNCTION_POINTS // max(1, (vertex.size or 1) // 64), _FUNCTION_POINTS // 16)
        points, weights = filled_cells(lattice, count, np.random.default_rng(0))
        pairs = zip(self._hyperparameters, points.T, strict=True)
        values = {self._run.topology.vertices[each.variable]: each.values_at(column) for each, column in pairs}
        with unchecked():
            return function_of(self._run, vertex, values, weights, mixture)

    def _halvings(self, vertex: Vertex, given: Given) -> Value:
        """How often each axis's step must be halved for this variable. An interval may lie between all the points."""
        halvings, is_class = np.zeros(len(self.integrated), int), domain_of(vertex.variable).is_choice
        if is_class and vertex.node and vertex.node.factor.spec.is_deterministic and vertex.value is None:
            for each in (each for each in vertex.node.vertices[1:] if not each.known):
                with suppress(ModelError):
                    halvings = np.maximum(halvings, self._halvings(each, self._given("reported", each)))
        while True:
            lattice = self._lattices.to_depth(DEPTHS[0], halvings)
            is_coarse = coarse_axes(lattice, [given(tuple(point)) for point in lattice.points], vertex.size, is_class)
            if not is_coarse.any():
                return halvings
            if len(lattice.points) << is_coarse.sum() > MOST_POINTS:
                raise OutOfReach
            halvings = halvings + is_coarse

    def _deep_enough(self, given: Given, size: int | None, halvings: Value = 0) -> tuple[Any, Lattice]:
        """The mixture over the first lattice that holds its moments, or else over the deepest that the model allows."""

        def over(depth: float) -> tuple[Any, Lattice]:
            lattice = self._lattices.to_depth(depth, halvings)
            components = [given(tuple(point)) for point in lattice.points]
            return elementwise(partial(mixture_over, lattice), components, size), lattice

        found = over(DEPTHS[0])
        with suppress(OutOfReach, ValueError, ArithmeticError):
            for depth in DEPTHS[1:]:
                found = found if is_settled(found[0]) else over(depth)
        return found

    @property
    def is_exact(self) -> bool:
        return False

    @property
    def free_energy_shares(self) -> NoReturn:
        raise ModelError("A result with integrate= has no free energy. Read its log_evidence.")

    def messages(self, name: str | Variable) -> NoReturn:
        raise ModelError("A result with integrate= is a mixture of many runs, and keeps no messages.")

    def observations(self, name: str) -> Value | None:
        return None if name in self.integrated else super().observations(name)

    def sample(self, n: int = 1000, rng: Seed = None, *, variables: Names = None) -> Draws:
        return self._draws(n, rng, variables, lambda result, *how: [result.sample(*how[:2], variables=how[2])])[0]

    def _posterior_and_predictive(self, n: int, rng: Seed, variables: Names, predictive: bool) -> tuple[Draws, Draws]:
        posterior, new = self._draws(
            n, rng, variables, lambda each, *how: each._posterior_and_predictive(*how, predictive)
        )
        return posterior, Draws({name: new[name] for name in new if name not in self.integrated}, {})

    def _draws(self, n: int, seed: Seed, variables: Names, draw: Callable[..., Any]) -> list[Draws]:
        """The model runs at stratified values of the hyperparameters, and each run gives its share of the draws.

        With d of them, m runs leave an error of about m^(-(d + 1) / 2d), which is kept below that of n random draws.
        """
        require_count(n, "draws")
        rng, model, axes = generator(seed), self._run.topology.model, len(self.integrated)
        listed = [variables] if isinstance(variables, str | Variable) else variables
        wanted = None if listed is None else [model[each].label for each in listed]
        runs = min(n, MOST_POINTS, math.ceil((16 * n) ** (axes / (axes + 1))))
        points = stratified(self._lattice, runs, rng)
        counts = rng.permutation(np.bincount(np.arange(n) % runs))
        pairs = zip(map(tuple, points), counts.tolist(), strict=True)
        parts = [draw(self._at(point), count, rng, wanted) for point, count in pairs]
        order = rng.permutation(n)
        found = [
            Draws({name: np.concatenate([each[name] for each in table])[order] for name in table[0]}, table[0].refusals)
            for table in zip(*parts, strict=True)
        ]
        for name, each, column in zip(self.integrated, self._hyperparameters, points.T, strict=True):
            if wanted is None or name in wanted:
                found[0][name] = each.values_at(column).value.repeat(counts)[order]
        return found
