"""A node as the derivations see it, and the drafts that they make."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from mprules.audit.verification.cases.shape_search import Layout, layouts_of
from mprules.derive.constants import Constants
from mprules.derive.expectations import Reader, identifier
from mprules.derive.fitting import Fitter, NoClosedForm, Values
from mprules.distributions import Value
from mprules.numerics.tables import Table
from mprules.rules.definition.budget import Budget
from mprules.rules.definition.evaluate import BrokenDefinition, Definition
from mprules.rules.explain.stubs import Stub, snake_name
from mprules.rules.spec.algorithms import default_for_rules
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.rule import Kind
from mprules.rules.spec.selectors import Read, Selector

_MOST_WITH_EVERY_JOINT = 3
"""A node with more uncertain interfaces gets the joint of all, and that with its output observed."""

SIZES_MATTER = "its constants change with its sizes; fix those in domains=, as in real_vector(3) or one_hot(3)"
NODE = "<node>"
"""Stands in code for the node's name."""

Inputs = dict[str | tuple[str, ...], tuple[type, ...]]
"""The classes that a rule takes on each interface or joint."""


@dataclass
class Drafts:
    """Rules that are not yet verified."""

    rules: list[Stub] = field(default_factory=list)
    helpers: list[str] = field(default_factory=list)
    """The constants and functions that they use."""
    obstacles: dict[str, str] = field(default_factory=dict)
    """Why the message towards an interface has no closed form."""
    parameters: tuple[str, ...] = ()
    """The interfaces that stay outside a belief propagation cluster."""


def _all_layouts(spec: NodeSpec, budget: Budget | None = None) -> list[Layout]:
    definition = Definition(spec, budget)
    if found := layouts_of(definition, {name: spec.domain(name) for name in spec.interfaces}):
        return found
    why = f" ({type(definition.refusal).__name__}: {definition.refusal})" if definition.refusal else ""
    raise BrokenDefinition(f"it accepts no values of the domains in domains={why}")


def layouts(spec: NodeSpec, budget: Budget | None) -> list[Layout]:
    """The smallest and the largest shapes of the interfaces that the definition is tried on."""
    found = _all_layouts(spec, budget)
    if len({frozenset((v.name, len(v.shape)) for v in layout) for layout in found}) > 1:
        raise NoClosedForm("an interface may be a number or an array; declare one of them in domains=")
    found = sorted(found, key=lambda layout: sum(variable.size for variable in layout))
    return found[:1] if len(found) == 1 else [found[0], found[-1]]


class Subject:
    def __init__(self, spec: NodeSpec, layout: Layout, known: frozenset[str], budget: Budget | None) -> None:
        self.spec, self.known = spec, known
        self.variables = {variable.name: variable for variable in layout}
        self.definition, self.constants = Definition(spec, budget), Constants(spec)
        self.fitter = Fitter(self.constants)
        self.prefix = snake_name(spec)

    def table(self, values: Values) -> Table:
        return {self.variables[name]: np.asarray(column, dtype=float) for name, column in values.items()}

    def log_density(self, values: Values) -> Value:
        return self.definition.log_density(self.table(values))

    def outputs(self, values: Values) -> Value:
        return self.definition.outputs(self.table(values), self.variables[self.spec.output].shape)

    def is_as_long_as_output(self, name: str) -> bool:
        sizes = {(each[0].size, next(v.size for v in each if v.name == name)) for each in _all_layouts(self.spec)}
        return all(rows == columns for rows, columns in sizes)

    def classes(self, name: str) -> int:
        return self.variables[name].size if self.variables[name].shape else 2

    def reading(self, function: str, arguments: Sequence[str], known: Iterable[str]) -> str:
        """A call of one of `readings`, which evaluate the definition as the rule runs."""
        if len({frozenset((v.name, v.shape) for v in layout) for layout in _all_layouts(self.spec)}) > 1:
            raise NoClosedForm(SIZES_MATTER)
        given = [f"{n}={n}" if identifier(n) == n else f"**{{{n!r}: {identifier(n)}}}" for n in known]
        return f"{function}({', '.join([*arguments, *given])})"

    def clusters(self, names: Sequence[str]) -> list[tuple[str, ...]]:
        """The joints that are left of these interfaces as some are observed, then `()` for at most one uncertain."""
        if self.spec.is_deterministic:
            return []
        free = tuple(name for name in names if name not in self.known)
        smaller = combinations(free, 2) if len(free) == _MOST_WITH_EVERY_JOINT else [free[1:]]
        return [*(each for each in (free, *smaller) if len(each) > 1), ()]

    def reader(self, known: Iterable[str] = ()) -> Reader:
        return Reader(self.constants, {name: v.domain for name, v in self.variables.items()}, {*self.known, *known})

    def rule(
        self,
        target: str | tuple[str, ...] | None,
        m: Mapping[str, tuple[type, ...]],
        q: Mapping[Value, tuple[type, ...]],
        returns: str,
        body: Iterable[str],
        logscale: str | None = None,
    ) -> Stub:
        """A message towards an interface, the joint over a tuple of them, or the energy."""
        kind = Kind.ENERGY if target is None else Kind.MESSAGE if isinstance(target, str) else Kind.MARGINAL
        inputs = {Read("m", self._selector(key)): types for key, types in m.items()}
        inputs |= {Read("q", self._selector(key)): types for key, types in q.items()}
        options = (*([f"logscale={logscale}"] if logscale else []), "batched=True")
        selector, algorithm = self._selector(target) if target else None, default_for_rules(self.spec.algorithm_type)
        return Stub(self.spec, kind, selector, algorithm, inputs, returns, options, tuple(body))

    def _selector(self, key: str | tuple[str, ...]) -> Selector:
        return self.spec.whole(key) if isinstance(key, str) else self.spec.cluster(key)
