"""What is known about a declared rule, and how it is run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from mprules._text import name_of
from mprules.claims import Claim, Gradient, Moments, Sampling, UpperBound
from mprules.distributions import PointMass
from mprules.rules.display import Displayable
from mprules.rules.spec.algorithms import algorithm_instance, listed_examples
from mprules.rules.spec.group import Group
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.origin import Origin
from mprules.rules.spec.selectors import Channel, Form, Read, Selector
from mprules.rules.spec.services import Services

T_co = TypeVar("T_co", covariant=True)
_OWN, _OTHERS = Form.OWN, Form.OTHERS  # Reading an enum's member is slow for code that every call runs.


class Kind(Enum):
    MESSAGE = "message"
    MARGINAL = "marginal"
    ENERGY = "energy"

    __hash__ = object.__hash__  # Enum's own hash runs Python code on every cached lookup.


def role_of(kind: Kind, target: Selector | str | None) -> str:
    """What a rule computes, in words."""
    if kind is Kind.ENERGY:
        return "average energy"
    return f"message towards {target}" if kind is Kind.MESSAGE else f"joint over {target}"


@dataclass(frozen=True, slots=True)
class Scaled(Generic[T_co]):
    """A message with the log scale that the rule's body computed for it."""

    value: T_co
    logscale: Any


@dataclass(frozen=True, slots=True)
class Undefined:
    """Stands where a log scale is not known, and says why."""

    reason: str


class Parameter(NamedTuple):
    """A positional parameter of a rule: it takes any of `types`, inside a `Group` if `as_group`."""

    name: str
    channel: Channel
    selector: Selector
    types: tuple[type, ...]
    as_group: bool

    @property
    def read(self) -> Read:
        return Read(self.channel, self.selector)

    @property
    def annotation(self) -> str:
        union = " | ".join(cls.__name__ for cls in self.types)
        return f"Group[{union}]" if self.as_group else union

    def select(self, members: Sequence[object], k: int | None) -> object:
        """This parameter's argument, from all the members of its group."""
        form = self.selector.form
        if form is _OWN and k is not None:
            return Group(m if j == k else None for j, m in enumerate(members)) if self.as_group else members[k]
        group = members if type(members) is Group else Group(members)
        return group.without(k) if form is _OTHERS and k is not None and members[k] is not None else group


@dataclass(frozen=True, eq=False, repr=False)
class Rule(Displayable):
    """A declared rule. `target` is None for an energy."""

    kind: Kind
    spec: NodeSpec
    target: Selector | None
    parameters: tuple[Parameter, ...]
    function: Callable[..., Any]
    origin: Origin
    algorithm: type
    extras: tuple[str, ...] = ()
    """The keyword-only parameters: `k`, `algorithm`, `logscales` and services."""
    returns: tuple[type, ...] = ()
    """The annotated result's classes, without `Scaled`; empty when there is no usable annotation."""
    logscale: float | Callable[..., Any] | None = None
    approximates: Claim | str | None = None
    """What an inexact rule promises, or only a reason in words."""
    batched: bool = False
    unsupported: str | None = None

    @property
    def name(self) -> str:
        return name_of(self.function)

    @property
    def role(self) -> str:
        return role_of(self.kind, self.target)

    @property
    def claim(self) -> Claim | None:
        return self.approximates if isinstance(self.approximates, Claim) else None

    @property
    def reads_own_edge(self) -> bool:
        """Whether it is a message that reads the cavity, or the marginal, of its own target."""
        return self.kind is Kind.MESSAGE and any(read.selector == self.target for read in self.accepts)

    def misfit(self, claim: Claim) -> str | None:
        """Why the claim makes no sense for this rule, if it does not."""
        if isinstance(claim, UpperBound) and self.kind is not Kind.ENERGY:
            return "only an energy can be a bound. The message that a local bound gives meets claims.Order(1)"
        if isinstance(claim, Moments) and self.kind is Kind.ENERGY:
            return "an energy is a number, and has no moments. Claim Order(2), UpperBound() or Within(error)"
        if isinstance(claim, Gradient) and not self.reads_own_edge:
            return "only a message that reads its own edge, in m= or q=, has a distribution to take the gradient at"
        if isinstance(claim, Sampling) and "rng" not in self.extras:
            return "its scatter cannot be measured unless it takes its random numbers from `*, rng`"
        return None

    @property
    def node(self) -> Any:
        return self.spec.node

    @property
    def file(self) -> str:
        return self.origin.file

    @property
    def line(self) -> int:
        return self.origin.line

    @property
    def location(self) -> str:
        return f"{self.file}:{self.line}"

    @cached_property
    def accepts(self) -> Mapping[Read, tuple[type, ...]]:
        """The classes accepted for each part (see `Read.parts`) of the inputs."""
        return {part: p.types for p in self.parameters for part in p.read.parts(self.target)}

    def default_algorithm(self) -> object:
        """An algorithm under which this rule runs: the node's own where that serves."""
        serves = issubclass(self.spec.algorithm_type, self.algorithm)
        chosen = self.spec.algorithm if serves else self.algorithm
        try:
            return algorithm_instance(chosen)
        except TypeError:
            if not (listed := listed_examples(chosen)):
                raise
            return listed[0]

    def keywords(self, k: int | None, algorithm: object, services: Services, logscales: object) -> dict[str, object]:
        """The arguments for the keyword-only parameters."""
        own = {"k": k, "algorithm": algorithm, "logscales": logscales, "only_total": False}
        return {name: own[name] if name in own else services[name] for name in self.extras}

    def logscale_of(self, returned: object, arguments: Sequence[Any], keywords: Mapping[str, object]) -> Any:
        """The log scale of the message that the function `returned` for these arguments, or `Undefined`."""
        if self.logscale is None and type(returned) is not Scaled:
            return Undefined(f"the rule {self.name} declares no log scale")
        for parameter, argument in zip(self.parameters, arguments, strict=True):
            if parameter.channel == "q" and not (
                argument.all(PointMass) if parameter.as_group else isinstance(argument, PointMass)
            ):
                return Undefined(f"the rule {self.name} reads {parameter.read}, which is not a point mass")
        if isinstance(returned, Scaled):
            logscale = returned.logscale
        else:
            logscale = self.logscale(*arguments, **keywords) if callable(self.logscale) else self.logscale
        return Undefined(f"the rule {self.name} has none for these inputs") if logscale is None else logscale


@dataclass(frozen=True, eq=False)
class Dependencies:
    """What the rules towards `target` read under `algorithm`, in place of what the factorisation delivers."""

    spec: NodeSpec
    algorithm: type
    target: Selector
    reads: tuple[Read, ...]
    origin: Origin

    @property
    def is_addition(self) -> bool:
        """Whether it names the target's own marginal alone, which is then read beside the usual inputs."""
        return self.target.form is Form.ONE and self.reads == (Read("q", self.target),)
