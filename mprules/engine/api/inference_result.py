"""What `infer` returns."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np

from mprules._text import suggestion
from mprules.distributions import Value
from mprules.distributions.elementwise import Seed
from mprules.engine.api.drawn_predictions import with_draws
from mprules.engine.api.evidence import log_evidence
from mprules.engine.api.exactness import fallbacks, is_exact
from mprules.engine.api.joint_draws import Draws, Names, joint_draws
from mprules.engine.api.layouts import Layout, layout_of, observations_of
from mprules.engine.api.message_views import EdgeMessages, messages_on
from mprules.engine.api.posteriors import presented, shaped
from mprules.engine.api.result_pickles import FORMAT, Packed, StoredValues, packed, require_format, unpacked
from mprules.engine.batch.plate_values import FLAT
from mprules.engine.cells.cell import Cell
from mprules.engine.cells.recurrence import Sweep
from mprules.engine.display import Summarised
from mprules.engine.draws.plan import Plan
from mprules.engine.errors import ModelError
from mprules.engine.model.observations import is_whole
from mprules.engine.model.variables import Variable
from mprules.engine.predict.outcomes import require_prediction
from mprules.engine.run.run import Run
from mprules.engine.topology.loops import has_loops
from mprules.engine.topology.vertices_and_nodes import Vertex
from mprules.rules.display import Displayable

_FACTS = (
    "iterations",
    "converged",
    "free_energy",
    "free_energy_shares",
    "has_loops",
    "is_exact",
    "log_evidence",
    "fallbacks",  # Last, since computing the others may add to it.
)
_Contents = dict[str, dict[str, Packed]]


class ByName(Mapping[str, Any]):
    """Distributions by variable name. Those not computed yet are computed when they are first read."""

    def __init__(
        self, run: Run, vertices: dict[str, Vertex], cell_of: Callable[[Vertex], Cell], computed: dict[str, Any]
    ) -> None:
        self._run, self._vertices, self._cell_of, self._computed = run, vertices, cell_of, computed

    def __getitem__(self, key: str | Variable) -> Any:
        name = str(key.name) if isinstance(key, Variable) else key
        return self._shaped(name, require_prediction(self._value(name)))

    def _shaped(self, name: str, value: Any) -> Any:
        plate = self._vertices[name].variable.plate
        return shaped(value, plate.shape) if plate else value

    def _value(self, name: str) -> Any:
        if name not in self._computed:
            if name not in self._vertices:
                raise KeyError(self._why_not(name))
            vertex = self._vertices[name]
            self._computed[name] = presented(self._run.read(self._cell_of(vertex)), vertex.size, name)
        return self._computed[name]

    def _why_not(self, name: str) -> str:
        variables = self._run.topology.model.variables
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
        return repr({name: self._shaped(name, self._value(name)) for name in self})


class InferenceResult(Displayable, Summarised):
    """`posteriors` by name; `free_energy` after each iteration, if it was asked for; `converged`, `iterations`."""

    _renderer = "mprules.render.inference_cards"
    integrated: tuple[str, ...] = ()
    """The variables that `integrate=` took by quadrature."""

    def __init__(self, run: Run, posteriors: dict[str, Any], free_energy: list[float] | None) -> None:
        self._run = run
        self._free_energy = free_energy
        self.iterations = run.iterations
        self.converged = run.converged
        observed = {
            variable.name: vertex
            for variable, vertex in run.topology.vertices.items()
            if variable.name and vertex.value is not None and vertex.node is not None
        }
        missing = {name: vertex for name, vertex in observed.items() if vertex.value is FLAT}
        posterior, imputation = (partial(with_draws, run, each) for each in (run.graph.reported, run.graph.imputation))
        self.posteriors: Mapping[str, Any] = ByName(run, run.latent() | missing, posterior, posteriors)
        self.predictions: Mapping[str, Any] = ByName(run, observed, imputation, {})
        """For each observed variable, what the rest of the model says of it."""

    @property
    def sweeps(self) -> list[Sweep]:
        """For each direction of each chain, how many steps were compiled, and why others were not."""
        return self._run.sweeps()

    @property
    def free_energy(self) -> list[float]:
        """The Bethe free energy after each iteration."""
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
        """Whether the graph of the unknown variables has a loop."""
        return has_loops(self._run.topology)

    @property
    def is_exact(self) -> bool:
        """Whether exact rules and elimination gave the true posteriors."""
        return is_exact(self._run)

    @property
    def fallbacks(self) -> list[str]:
        """What has been computed from a definition, for want of a rule."""
        return fallbacks(self._run)

    @cached_property
    def log_evidence(self) -> float:
        """log p(observations): exact, or under expectation propagation its own estimate."""
        return log_evidence(self._run)

    def messages(self, name: str | Variable) -> list[EdgeMessages]:
        """The messages to and from a variable on each of its edges."""
        return messages_on(self._run, self._run.topology.named(name))

    def sample(self, n: int = 1000, rng: Seed = None, *, variables: Names = None) -> Draws:
        """`n` draws by name, along the first axis, that are joint within each block. `rng` is a seed or a generator.

        Left out, `variables` are those with a posterior and the observations with gaps, which are filled. One that has
        no joint draw is then left out with a warning. If it was asked for, that is a `NoPredictionError`.
        """
        gappy = [name for name in self.predictions if not np.all(is_whole(self._run.topology.named(name).value))]
        return joint_draws(self._run, self._plan, n, rng, variables, [*self.posteriors, *gappy])[0]

    def _posterior_and_predictive(self, n: int, rng: Seed, variables: Names, predictive: bool) -> tuple[Draws, Draws]:
        observed = [name for name in self.predictions if self.observations(name) is not None]
        latent = [name for name in self.posteriors if name not in observed]
        return joint_draws(self._run, self._plan, n, rng, variables, latent, observed if predictive else ())

    @cached_property
    def _plan(self) -> Plan:
        return Plan(self._run)

    def layout(self, name: str) -> Layout:
        """How a variable's elements are arranged and labelled."""
        return layout_of(self._run.topology, self._run.topology.named(name))

    def observations(self, name: str) -> Value | None:
        """An observed variable's data in its plate's shape, with NaN for what is missing."""
        return observations_of(self._run.topology.named(name))

    def __getitem__(self, name: object) -> NoReturn:
        raise TypeError(f"A result is not a mapping. Write result.posteriors[{name!r}].")

    def __reduce__(self) -> tuple[Any, ...]:
        return open_result, (FORMAT, self._contents())

    def _contents(self) -> _Contents:
        """Everything but the messages is computed now, since the model and its rules are not stored."""
        tables = {"posteriors": self.posteriors, "predictions": self.predictions}
        contents = {key: {name: packed(table.__getitem__, name) for name in table} for key, table in tables.items()}
        names = {**contents["posteriors"], **contents["predictions"]}
        contents["layouts"] = {name: packed(lambda each: self.layout(each)._asdict(), name) for name in names}
        contents["observations"] = {name: packed(self.observations, name) for name in self.predictions}
        return contents | {"facts": {name: packed(partial(getattr, self), name) for name in _FACTS}}


class StoredResult(InferenceResult):
    """A result that has been unpickled."""

    def __init__(self, contents: _Contents) -> None:
        self._stored = contents | {"facts": {"fallbacks": packed(lambda _: [], "fallbacks")} | contents["facts"]}
        self.posteriors, self.predictions = StoredValues(contents["posteriors"]), StoredValues(contents["predictions"])

    def __getattribute__(self, name: str) -> Any:
        return unpacked(self._stored["facts"][name]) if name in _FACTS else super().__getattribute__(name)

    def messages(self, name: str | Variable) -> NoReturn:
        raise ModelError("A pickled result keeps no messages. Call infer on the model again to see them.")

    def sample(self, *_: object, **__: object) -> NoReturn:
        raise ModelError(
            "A pickled result keeps each variable's marginal, and no joint to draw from. Call infer on the model "
            "again, or pickle result.sample(n) or result.to_arviz() beside it."
        )

    _posterior_and_predictive = sample

    @property
    def sweeps(self) -> NoReturn:
        raise AttributeError("A pickled result does not say how it was run. Call infer on the model again.")

    def layout(self, name: str) -> Layout:
        if entry := self._stored.get("layouts", {}).get(name):
            return Layout(**unpacked(entry))
        size = (self.predictions if name in self.predictions else self.posteriors)[name].batch_size
        return Layout((size,), (None,), (None,)) if size else Layout()

    def observations(self, name: str) -> Value | None:
        entry = self._stored.get("observations", {}).get(name)
        return unpacked(entry) if entry else None

    def _contents(self) -> _Contents:
        return self._stored


def open_result(version: int, contents: _Contents) -> InferenceResult:
    """Pickles name this function, so it keeps its module and its name."""
    require_format(version)
    return StoredResult(contents)
