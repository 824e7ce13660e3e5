"""How a model is to be run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Literal, Self, TypedDict

from mprules._text import suggestion
from mprules.distributions import Bernoulli, Categorical, Distribution, convert, stack
from mprules.engine.batch.plate_values import select
from mprules.engine.cells.callbacks import Callbacks
from mprules.engine.errors import ModelError
from mprules.engine.model.arguments import domain_of
from mprules.engine.model.model import Blocks, Initial, Model
from mprules.engine.topology.factor_graph import FactorGraph
from mprules.engine.topology.joint_sites import with_joint_sites
from mprules.engine.topology.projections import Families
from mprules.engine.topology.regions import Strategy
from mprules.engine.topology.vertices_and_nodes import Vertex

MOST_ITERATIONS = 2000
MOST_INTEGRATED = 3
"""How many variables `integrate=` takes."""


class Options(TypedDict, total=False):
    """The keywords of `infer` and `Stream`."""

    factorisation: Blocks | None
    init: Initial | None
    init_messages: Initial | None
    iterations: int | None
    tolerance: float | None
    damping: float | None
    loops: Literal["exact", "propagate"]
    project: Families | None
    fallback: bool
    ctx: Mapping[str, object] | None
    callbacks: Callbacks | None


@dataclass(frozen=True)
class Settings:
    """`Options`, checked and with every keyword present, and the `strategy` of this attempt."""

    factorisation: Blocks | None = None
    init: Initial | None = None
    init_messages: Initial | None = None
    iterations: int | None = None
    tolerance: float | None = None
    damping: float | None = None
    loops: str = "exact"
    project: Families | None = None
    fallback: bool = False
    ctx: Mapping[str, object] | None = None
    callbacks: Callbacks | None = None
    strategy: Strategy = field(default_factory=Strategy)

    @classmethod
    def of(cls, model: object, options: Options) -> Self:
        """The model's defaults with the caller's options over them."""
        if not isinstance(model, Model):
            raise ModelError(f"Expected a Model, not {model!r:.80}.")
        keywords = Options.__optional_keys__
        if unknown := [keyword for keyword in options if keyword not in keywords]:
            raise TypeError(f"Unexpected keyword {unknown[0]!r}. {suggestion(unknown[0], sorted(keywords))}")
        defaults = Options(factorisation=model.factorisation, init=model.init, init_messages=model.init_messages)
        return cls(**defaults | options)

    def with_joint_sites(self, topology: FactorGraph) -> FactorGraph:
        has_products = self.fallback and self.factorisation is None
        return with_joint_sites(topology, self.project, self.loops == "exact", has_products)

    def __post_init__(self) -> None:
        if self.iterations is not None and not (isinstance(self.iterations, Integral) and self.iterations >= 1):
            raise ModelError(f"iterations={self.iterations!r} must be a whole number, at least 1.")
        if self.tolerance is not None and not (isinstance(self.tolerance, Real) and self.tolerance > 0):
            raise ModelError(f"tolerance={self.tolerance!r} must be a positive number, such as 1e-8.")
        if self.loops not in ("exact", "propagate"):
            raise ModelError(f"loops={self.loops!r} is unknown. Write 'exact', the default, or 'propagate'.")
        if self.fallback not in (True, False):
            raise ModelError(f"fallback={self.fallback!r} must be True or False.")
        if self.damping is not None and not (isinstance(self.damping, Real) and 0 <= self.damping < 1):
            raise ModelError(
                f"damping={self.damping!r} must be at least 0 and below 1: it is the old message's weight."
            )


def initial_values(topology: FactorGraph, given: Initial | None, keyword: str) -> dict[Vertex, Distribution]:
    """The argument `keyword`, checked against the variables that it names."""
    if given is not None and not isinstance(given, Mapping):
        raise ModelError(f"{keyword}= maps variables' names to distributions, not {given!r:.80}.")
    values = {}
    for name, value in (given or {}).items():
        vertex = topology.named(name)
        checked = _checked(value, vertex, f"{keyword}[{vertex.variable.label!r}]")
        if not vertex.has_gaps:  # Else the data happen to bear on none of its unknown elements.
            values[vertex] = checked
    return values


def _checked(value: object, vertex: Vertex, label: str) -> Distribution:
    variable = vertex.variable
    if vertex.known and variable.value is not None and not vertex.has_gaps:
        raise ModelError(f"{label} is given, but {variable.label!r} is observed. Leave it out.")
    if variable.plate and isinstance(value, Sequence) and value and all(isinstance(v, Distribution) for v in value):
        value = stack(value)
    if not isinstance(value, Distribution):
        raise ModelError(f"{label} must be a distribution, not {value!r:.80}. For a value, write PointMass(value).")
    size = variable.size
    if value.batch_size not in (None, size):
        expected = f"its plate has {size} elements" if size else "it is not in a plate"
        raise ModelError(f"{label} is a batch of {value.batch_size}, but {expected}.")
    if isinstance(value, Bernoulli | Categorical) and {variable.shape, value.event_shape} == {(), (2,)}:
        value = convert(value, Categorical if variable.shape else Bernoulli) if domain_of(variable).discrete else value
    if value.params and variable.shape not in (None, value.event_shape):
        raise ModelError(f"{label} has dimensions {value.event_shape}, but the variable has {variable.shape}.")
    checked: Distribution = value if vertex.size == size else select(value, slice(vertex.size))
    return checked
