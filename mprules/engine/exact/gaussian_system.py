"""A linear-Gaussian region as a sparse system of equations.

A deterministic node's output is no unknown of its own, but an affine function of the unknowns before it. So each row of
`a + b * x` is one equation in a and b.
"""

import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mprules.distributions.row_projections import FEW_ROWS, DeferredVariances
from mprules.elimination.fronts import Fronts
from mprules.elimination.gaussian import Equations, GaussianSolution
from mprules.elimination.junction_tree import ABSENT, Integers
from mprules.elimination.normal_equations import NormalEquations, PrecisionPlan
from mprules.elimination.triangular import Floats, summarise
from mprules.engine.exact.affine import Affine, Elements, Measurements, Term, constant, side_by_side, total
from mprules.engine.exact.linearisation import Shape
from mprules.engine.topology.couplings import Coupling
from mprules.engine.topology.regions import Region
from mprules.engine.topology.vertices_and_nodes import Mask, Vertex

_TALL = 256
"""More elements than this on the same unknowns are summarised before they join the others."""
_MOST_HEADS = 64
"""More are separate constraints and no chains, and would only make a wide last clique."""
_MOST_TERMS = 8
"""Outside a plate, an expression of more unknowns becomes one. Else each step of a long sum would hold them all."""


class Unknowns:
    """Which of a region's vertices are unknowns, with their numbers, and which are `derived` from them."""

    def __init__(self, region: Region, shapes: Mapping[Vertex, Shape]) -> None:
        self.derived: dict[Vertex, Coupling] = {}
        copies = [each for each in region.couplings if each.node.is_copy and not each.node.is_indexing]
        copied = {vertex for copy in copies for vertex in copy.vertices[1:]}
        terms: dict[Vertex, set[Vertex]] = {}
        for coupling in region.couplings:
            node, (output, *inputs) = coupling.node, coupling.vertices
            is_whole = coupling.is_predictive or not region.is_predictive or node.active is True
            if node.factor.spec.is_deterministic and output.node is node and is_whole and coupling not in copies:
                used = set().union(*(terms.get(each, (each,)) for each in inputs))
                if output not in copied and (node.size or len(used) <= max(_MOST_TERMS, len(inputs))):
                    self.derived[output], terms[output] = coupling, used
        aliases = {copy.node.vertices[0] for copy in copies}
        # Eliminated before what defines it, a vertex is solved for from its own equation. The other way round, a decay
        # would run backwards and magnify errors. So what comes later gets lower numbers, and starts go last.
        order = {each.node.vertices[0]: i for i, each in enumerate(region.couplings) if each not in copies}
        own = [vertex for vertex in region.vertices if vertex not in self.derived and vertex not in aliases]
        self.own = sorted(own, key=lambda vertex: (vertex.size is None, -order.get(vertex, -1)))
        counts, lengths = [each.size or 1 for each in self.own], [math.prod(shapes[each]) for each in self.own]
        self.sizes = np.repeat(lengths, counts)
        self._ends = np.cumsum(np.multiply(counts, lengths))
        self._numbers: dict[Hashable, Integers] = {
            vertex: np.arange(end - count * length, end).reshape(count, length)[::-1]
            for vertex, end, count, length in zip(self.own, self._ends.tolist(), counts, lengths, strict=True)
        }
        for copy in copies:
            output = copy.node.vertices[0]
            numbers = self._numbers[output] = np.full((output.size or 1, math.prod(shapes[output])), ABSENT)
            for position in filter(None, copy.positions):
                readers, sources = copy.node.maps[position].pairs()
                numbers[readers] = self._numbers[copy.node.vertices[position]][sources]
        self._starts = {start for copy in copies if ((start := copy.node.vertices[2]).size or 1) <= _MOST_HEADS}

    def last(self, constraints: Iterable[Collection[Term]]) -> NDArray[np.bool_]:
        """Which variables start a chain: a plate's, or an unrolled one whose steps hold these constraints."""
        place: dict[Term, int] = {vertex: number for number, vertex in enumerate(self.own)}
        steps = [sorted(each, key=lambda vertex: place.get(vertex, -1)) for each in constraints]
        defined = {step[0] for step in steps}
        heads = {vertex for _, *inputs in steps if defined.isdisjoint(inputs) for vertex in inputs if not vertex.size}
        starts = self._starts | heads if len(heads) <= _MOST_HEADS else self._starts
        return np.repeat([vertex in starts for vertex in self.own], [vertex.size or 1 for vertex in self.own])

    def of(self, terms: Iterable[Term]) -> Integers:
        """Their numbers side by side: a row for each element, or one for all."""
        key = tuple(terms)
        if key not in self._numbers:
            self._numbers[key] = side_by_side([*map(self._of_term, key)])
        return self._numbers[key]

    def _of_term(self, term: Term) -> Integers:
        if isinstance(term, Elements):
            return self._of_term(term.term)[term.copy.maps[1].pairs()[1]]
        return self._numbers[term]

    def vertex_of(self, unknown: int) -> Vertex:
        return self.own[int(np.searchsorted(self._ends, unknown, "right"))]


class Residuals(NamedTuple):
    """Quantities that are zero up to independent noises. `size` counts the elements that they stand for."""

    quantities: Affine
    precisions: Floats
    size: int

    @classmethod
    def of(cls, quantity: Affine, measured: Measurements, size: int | None, mask: Mask = True) -> "Residuals":
        precisions = (
            measured.precisions if mask is True else np.where(np.reshape(mask, (-1, 1)), measured.precisions, 0.0)
        )
        return cls(total([quantity.times(measured.matrix), constant(-measured.values)]), precisions, size or 1)


class GaussianSystem:
    """Solves for one set of unknowns again and again, and keeps the plan while the equations' places stay the same."""

    def __init__(self, unknowns: Unknowns, tries_precisions: bool) -> None:
        self._unknowns, self._tries_precisions = unknowns, tries_precisions
        self._key: object = None
        self._plan: Fronts | None = None
        self._precision_plan: PrecisionPlan | None = None
        self._rows: dict[int, tuple[Affine, Floats]] = {}
        """For each batch of residuals, by its place: the last quantities, and their rows."""

    def solve(self, residuals: Sequence[Residuals], asked: Sequence[Affine]) -> "Posterior":
        """Each affine function that will be `asked` for must have its unknowns in one clique."""
        by_shape: dict[tuple[int, ...], list[Equations]] = {}
        shapes = []
        for place, each in enumerate(residuals):
            equations = self._equations(each, place)
            shapes.append(equations.precisions.shape)
            by_shape.setdefault(equations.rows.shape[1:], []).append(equations)
        batches = [
            alike[0] if len(alike) == 1 else Equations(*map(np.concatenate, zip(*alike, strict=True)))
            for alike in by_shape.values()
        ]
        key = [(*each.quantities.terms, *shape) for each, shape in zip(residuals, shapes, strict=True)]
        if self._key != key:
            self._key, self._plan, self._precision_plan = key, None, None

        def places() -> list[tuple[Integers, int]]:
            covered = {each[:-2] for each in key}
            scopes: dict[int, list[Integers]] = {}
            for terms in dict.fromkeys(tuple(each.terms) for each in asked if len(each.terms) > 1):
                if terms not in covered:
                    scopes.setdefault(self._unknowns.of(terms).shape[1], []).append(self._unknowns.of(terms))
            found = [(each.unknowns, each.rows.shape[1]) for each in batches]
            return found + [(np.concatenate(alike), 0) for alike in scopes.values()]

        if self._tries_precisions and all(each.precisions.max() < np.inf for each in batches):
            self._precision_plan = self._precision_plan or PrecisionPlan(self._unknowns.sizes, places())
            with suppress(np.linalg.LinAlgError):
                return Posterior(self._unknowns, NormalEquations(self._precision_plan, batches))
        if self._plan is None:
            last = self._unknowns.last(each.quantities.terms for each in residuals if each.precisions.max() == np.inf)
            self._plan = Fronts(self._unknowns.sizes, places(), last)
        return Posterior(self._unknowns, GaussianSolution(self._plan, batches))

    def _equations(self, residuals: Residuals, place: int) -> Equations:
        quantities, precisions, size = residuals
        terms, offset = quantities.terms, quantities.offset
        unknowns, height = self._unknowns.of(terms), precisions.shape[1]
        if len(unknowns) == 1 and size > _TALL and precisions.min() >= 0 and precisions.max() < np.inf:
            rows, precisions, _ = summarise([*terms.values(), offset[..., None]], precisions, size)
            rows[..., -1] *= -1
            return Equations(unknowns, rows, precisions)
        precisions = np.broadcast_to(precisions, (size, height)).reshape(len(unknowns), -1)
        last, rows = self._rows.get(place) or (None, precisions)
        if not (last and last.is_same(quantities) and rows.shape[:2] == precisions.shape):
            width, start = unknowns.shape[1] + 1, 0
            # Sums of precisions go row by row, and a triangularisation column by column.
            is_by_rows = self._tries_precisions and len(unknowns) > 1
            columns = (
                np.empty((size, height, width)).transpose(2, 0, 1) if is_by_rows else np.empty((width, size, height))
            )
            for matrix in (*terms.values(), -offset[..., None]):
                columns[start : start + matrix.shape[2]] = matrix.transpose(2, 0, 1)
                start += matrix.shape[2]
            # Elements that share all their unknowns make one tall problem.
            rows = columns.reshape(len(columns), len(unknowns), -1).transpose(1, 2, 0)
            if self._tries_precisions and size > _TALL:
                self._rows[place] = quantities, rows
        return Equations(unknowns, rows, precisions)


class Posterior(NamedTuple):
    unknowns: Unknowns
    solution: GaussianSolution | NormalEquations

    def moments(self, quantity: Affine) -> tuple[Floats, Floats]:
        """The means and the covariances."""
        mean, covariance = self.solution.moments(*self._parts(quantity))
        return mean + quantity.offset, covariance if mean.shape[1] == 1 else (covariance + covariance.mT) / 2

    def many_numbers(self, quantity: Affine) -> DeferredVariances | None:
        """Its distribution, if it is a number at many elements that share unknowns. Most readers want only a total."""
        solution, size = self.solution, len(quantity.matrix)
        if size <= FEW_ROWS or not isinstance(solution, NormalEquations):
            return None
        unknowns, matrix = self._parts(quantity)
        if not solution.has_repeats(unknowns):
            return None
        return DeferredVariances.of(
            size,
            lambda: (solution.means(unknowns, matrix) + quantity.offset)[:, 0],
            lambda: solution.moments(unknowns, matrix)[1][:, 0, 0],
            lambda: solution.total_variance(unknowns, matrix) / size,
        )

    def at(self, quantity: Affine, x: Floats) -> Floats:
        """Its value for each row of `x`, which holds every unknown. The axes are the rows, the elements, a value's."""
        value = quantity.offset[..., None]
        for term, matrix in quantity.terms.items():
            numbers = self.unknowns.of([term])
            own, matrix = x.T[numbers], np.where(numbers[:, None] == ABSENT, 0.0, matrix)
            value = value + (matrix * own if matrix.shape[2] == 1 else matrix @ own)
        return np.moveaxis(value, 2, 0)

    def energy(self, residuals: Residuals) -> float:
        """-E[log of the noises' density]. A constraint has no density, and adds nothing."""
        mean, covariance = self.moments(residuals.quantities)
        squares = mean * mean + covariance.diagonal(0, 1, 2)
        is_noisy = (residuals.precisions > 0) & (residuals.precisions < np.inf)
        precisions = np.where(is_noisy, residuals.precisions, 1.0)
        terms = is_noisy * (precisions * squares - np.log(precisions / math.tau))
        return float(terms.sum()) * residuals.size / len(terms) / 2

    def distribution(self, quantity: Affine) -> tuple[Floats, Floats, Floats]:
        """The means, and the matrices that turn independent noises of the given variances into the deviations."""
        mean, root, variances = self.solution.distribution(*self._parts(quantity))
        return mean + quantity.offset, root, variances

    def _parts(self, quantity: Affine) -> tuple[Integers, Floats]:
        return self.unknowns.of(quantity.terms), quantity.matrix
