"""What `infer` returns."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from mprules.engine.errors import ModelError
from mprules.engine.logscales import plate_total
from mprules.engine.loops import has_loops
from mprules.engine.messages import EdgeMessages, messages_on
from mprules.engine.outputs import presented
from mprules.engine.partition import number_units
from mprules.engine.pieces import FLAT
from mprules.engine.runs import Run
from mprules.engine.structure import Node, Vertex
from mprules.engine.variables import Variable
from mprules.rules.display import Displayable
from mprules.rules.rule import Undefined
from mprules.rules.wording import suggestion

_ROOTS_TRIED = 4


class ByName(Mapping[str, Any]):
    """Distributions by variable name. Those not computed yet are computed when they are first read."""

    def __init__(self, run: Run, vertices: dict[str, Vertex], cell_of: Any, computed: dict[str, Any]) -> None:
        self._run, self._vertices, self._cell_of, self._computed = run, vertices, cell_of, computed

    def __getitem__(self, key: str | Variable) -> Any:
        name = str(key.name) if isinstance(key, Variable) else key
        if name not in self._computed:
            if name not in self._vertices:
                raise KeyError(self._why_not(name))
            vertex = self._vertices[name]
            self._computed[name] = presented(self._run.read(self._cell_of(vertex)), vertex.size, name)
        return self._computed[name]

    def _why_not(self, name: str) -> str:
        variables = self._run.structure.model.variables
        if name not in variables:
            return f"The model has no variable {name!r}. {suggestion(str(name), self._vertices)}"
        if variables[name].value is None:
            return f"{name!r} is not an observation. See result.posteriors."
        return f"{name!r} is observed. result.predictions has what the model predicts for an observation."

    def __contains__(self, name: object) -> bool:
        return name in self._vertices

    def __iter__(self) -> Iterator[str]:
        return iter(self._vertices)

    def __len__(self) -> int:
        return len(self._vertices)

    def __repr__(self) -> str:
        return repr(dict(self))


class InferenceResult(Displayable):
    """`posteriors` by name; `free_energy` after each iteration, if it was asked for; `converged`, `iterations`."""

    _renderer = "mprules.render.inference"

    def __init__(self, run: Run, posteriors: dict[str, Any], free_energy: list[float] | None) -> None:
        self._run = run
        self._free_energy = free_energy
        self.iterations = run.iterations
        self.converged = run.converged
        observed = {
            variable.name: vertex
            for variable, vertex in run.structure.vertices.items()
            if variable.name and vertex.value is not None and vertex.node is not None
        }
        missing = {name: vertex for name, vertex in observed.items() if vertex.value is FLAT}
        self.posteriors: Mapping[str, Any] = ByName(run, run.latent() | missing, run.graph.posterior, posteriors)
        self.predictions: Mapping[str, Any] = ByName(run, observed, run.graph.prediction, {})
        """For each observed variable, missing or not, its distribution under the posteriors of its node's inputs."""

    @property
    def free_energy(self) -> list[float]:
        if self._free_energy is None:
            raise AttributeError("The free energy was not computed. Call infer(..., free_energy=True).")
        return self._free_energy

    @property
    def free_energy_shares(self) -> dict[str, float]:
        """The last free energy by node, keyed by each node's output. A variable's entropy goes to its own node."""
        self._run.read(self._run.free_energy)
        return self._run.free_energy.shares()

    @cached_property
    def has_loops(self) -> bool:
        return has_loops(self._run.structure)

    @property
    def is_exact(self) -> bool:
        """Whether this was plain belief propagation on a tree."""
        return not (self._iterates or self.has_loops)

    @property
    def _iterates(self) -> bool:
        return self._run.graph.variational or bool(self._run.schedule.held)

    @cached_property
    def log_evidence(self) -> float:
        """log p(observations), from the messages' log scales or, where one is undefined, from the free energy."""
        if self._iterates or has_loops(self._run.structure, among_live_nodes=True):
            raise ModelError(
                "The log evidence is exact only under belief propagation on a tree. "
                "Minus the free energy approximates it: call infer(..., free_energy=True)."
            )
        total = 0.0
        for term in self._evidence_terms():
            if isinstance(term, Undefined):
                return -float(self._run.read(self._run.free_energy))
            total += term
        return total

    def _evidence_terms(self) -> Iterator[float | Undefined]:
        run, graph = self._run, self._run.graph
        number_units(run.structure, {})
        unknown = [vertex for vertex in run.structure.vertices.values() if vertex.edges]
        parts: dict[int, list[Vertex]] = {}
        for vertex in unknown:
            parts.setdefault(vertex.unit, []).append(vertex)
        for part in parts.values():
            # Any variable of a connected part sees all its evidence, but an improper message on the way hides it.
            roots = [vertex for vertex in part if vertex.size is None] or part
            for root in dict.fromkeys(roots[-_ROOTS_TRIED:][::-1] + roots[:_ROOTS_TRIED]):
                logscale = plate_total(run.read(graph.logscale(graph.belief(root))), root.size)
                if not isinstance(logscale, Undefined):
                    break
            yield logscale if isinstance(logscale, Undefined) else logscale.value
        for node in filter(_scores_known_values, run.structure.nodes):
            yield -plate_total(run.read(graph.energy(node)), node.size).value

    def messages(self, name: str | Variable) -> list[EdgeMessages]:
        """The messages to and from a variable on each of its edges."""
        return messages_on(self._run, self._run.structure.named(name))


def _scores_known_values(node: Node) -> bool:
    return node.active is not False and not node.edges and not node.factor.spec.is_deterministic
