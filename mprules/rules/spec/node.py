"""What is known about a declared node."""

import builtins
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any

from mprules._text import name_of, plural, suggestion
from mprules.distributions import Distribution, domains
from mprules.distributions.domains import Domain
from mprules.distributions.sizes import Axis, SizeMismatch, solve
from mprules.rules.display import Displayable
from mprules.rules.errors import Malformed
from mprules.rules.spec.algorithms import DefaultAlgorithm
from mprules.rules.spec.conditions import Condition
from mprules.rules.spec.origin import Origin
from mprules.rules.spec.selectors import Form, Selector, parse_selector


class NodeType(Enum):
    DETERMINISTIC = "Deterministic"
    STOCHASTIC = "Stochastic"


Deterministic = NodeType.DETERMINISTIC
Stochastic = NodeType.STOCHASTIC

Factorisation = tuple[Selector, ...]
"""A node's clusters, each as the selector of its marginal: `name`, a joint, or `group...` for independent members."""
InitialMessage = Distribution | Callable[[tuple[int, ...]], Distribution]
"""A message, or a function that makes one for values of a shape."""


@dataclass(eq=False, repr=False)
class NodeSpec(Displayable):
    """A node's declaration. `interfaces` holds bare names, the output first; `groups` says which are groups."""

    node: Any
    type: NodeType
    interfaces: tuple[str, ...]
    groups: frozenset[str]
    origin: Origin
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Alias to interface."""
    domains: Mapping[str, Domain] = field(default_factory=dict)
    """The declared domains; `domain` supplies the default."""
    conditions: tuple[Condition, ...] = ()
    min_group_length: int = 1
    matched_groups: tuple[tuple[str, ...], ...] = ()
    function: Callable[..., Any] | None = None
    """From the inputs' values to the output (deterministic) or to its distribution (stochastic)."""
    logpdf: Callable[..., Any] | None = None
    """From every interface's value to the log-density."""
    factorisation: Factorisation | None = None
    """The only factorisation under which the node runs, if it has one."""
    algorithm: object = field(default_factory=DefaultAlgorithm)
    """The default algorithm: an instance, or a class when its settings have no defaults."""
    initial_messages: Mapping[str, InitialMessage] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return name_of(self.node)

    @property
    def summary(self) -> str:
        """The first paragraph of the node's own docstring, on one line."""
        return " ".join(inspect.cleandoc(self.node.__doc__ or "").split("\n\n")[0].split())

    @cached_property
    def output(self) -> str:
        return self.interfaces[0]

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return self.interfaces[1:]

    @cached_property
    def is_deterministic(self) -> bool:
        return self.type is Deterministic

    @property
    def has_definition(self) -> bool:
        return self.function is not None or self.logpdf is not None

    @property
    def algorithm_type(self) -> builtins.type:
        return self.algorithm if isinstance(self.algorithm, type) else type(self.algorithm)

    @property
    def targets(self) -> tuple[Selector, ...]:
        """The targets of the node's messages."""
        return tuple(Selector((name,), Form.OWN if name in self.groups else Form.ONE) for name in self.interfaces)

    def domain(self, interface: str) -> Domain:
        return self.domains.get(interface, domains.real)

    def initial_message(self, interface: str, shape: tuple[int, ...]) -> Distribution:
        given = self.initial_messages[interface]
        return given if isinstance(given, Distribution) else given(shape)

    def whole(self, interface: str) -> Selector:
        """The selector of an interface, or of every member of a group."""
        return Selector((interface,), Form.ALL if interface in self.groups else Form.ONE)

    def cluster(self, names: Iterable[str]) -> Selector:
        """The selector of the marginal over these interfaces taken together."""
        ordered = tuple(sorted(names, key=self.interfaces.index))
        return Selector(ordered, Form.JOINT if len(ordered) > 1 or ordered[0] in self.groups else Form.ONE)

    def matched_with(self, group: str) -> frozenset[str]:
        """The groups that share an index with `group`, itself included."""
        return frozenset({group}.union(*(names for names in self.matched_groups if group in names)))

    def canonical(self, name: str) -> str:
        """The interface that a name, an alias or a spelling such as `in_` stands for; an unknown name is unchanged."""
        for spelling in (name, name.removesuffix("_")):
            if spelling in self.interfaces:
                return spelling
            if spelling in self.aliases:
                return self.aliases[spelling]
        return name

    def interface(self, name: str) -> str:
        """As `canonical`, but an unknown name is a fault."""
        if (found := self.canonical(str(name))) not in self.interfaces:
            hint = suggestion(str(name), [*self.interfaces, *self.aliases])
            raise Malformed("unknown-interface", f"{self.name} has no interface {name!r}.", hint)
        return found

    def selector(self, written: object) -> Selector:
        """Parse a selector, resolve its aliases, and check that its form suits the interface."""
        parsed = parse_selector(written)
        if parsed.form is Form.JOINT:
            return self._joint(parsed.names)
        name = self.interface(parsed.name)
        if name in self.groups and parsed.form is Form.ONE:
            hint = f"Write '{name}...' for every member, '{name}[k]' for one, or '{name}[!k]' for all the others."
            raise Malformed("selector-form", f"{name!r} is a group of {self.name}.", hint)
        if name not in self.groups and parsed.form is not Form.ONE:
            message = f"{written!r} selects members, but {name!r} is not a group of {self.name}."
            raise Malformed("selector-form", message, f"Write {name!r}, or declare the interface as '{name}...'.")
        return Selector((name,), parsed.form)

    def _joint(self, written: tuple[str, ...]) -> Selector:
        members = [parse_selector(name) for name in written]
        names = tuple(self.interface(member.name) for member in members)
        cluster = self.cluster(set(names))
        if any(member.form is not Form.ONE for member in members):
            fault = "names a group by a selector, but a joint takes whole groups by their bare names"
        elif len(set(names)) < len(names):
            fault = "names an interface twice"
        elif cluster.form is not Form.JOINT:
            fault = "has one member, whose marginal is no joint"
        elif cluster.names != names:
            fault = "is not in interface order"
        else:
            return cluster
        raise Malformed("bad-cluster", f"The cluster {written!r} {fault}.", f"Write {cluster.written!r}.")

    def check_group_lengths(self, lengths: Mapping[str, int]) -> None:
        for name, length in lengths.items():
            if length < self.min_group_length:
                raise ValueError(
                    f"The group {name!r} of {self.name} needs at least {plural(self.min_group_length, 'member')}, "
                    f"but has {length}. Pass a longer list."
                )
        for names in self.matched_groups:
            given = {name: lengths[name] for name in names if name in lengths}
            if len(set(given.values())) > 1:
                found = " and ".join(f"{name!r} has {length}" for name, length in given.items())
                raise ValueError(f"Matched groups of {self.name} need the same number of members, but {found}.")

    def tie_sizes(self, shapes: Iterable[tuple[str, str, tuple[int, ...]]]) -> dict[str, int]:
        """The value of each named size, from `(interface, label, shape)` triples; a mismatch raises."""
        axes = []
        for interface, label, shape in shapes:
            for domain in self.domain(interface).alternatives:
                if domain.rank == len(shape):
                    axes += [Axis(size, n, label, shape) for size, n in zip(domain.sizes, shape, strict=False)]
                    break
        try:
            return solve(axes)
        except SizeMismatch as mismatch:
            raise ValueError(f"The dimensions of {self.name}'s arguments do not match: {mismatch}.") from None
