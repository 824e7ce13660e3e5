"""Data that is given when a model runs."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np

from mprules._text import suggestion
from mprules.distributions import Domain, PointMass, Value
from mprules.engine.batch.plate_values import Message, MixedBatch
from mprules.engine.errors import ModelError
from mprules.engine.model import observations as data
from mprules.engine.model.expressions import with_unnamed
from mprules.engine.model.model import Model
from mprules.engine.model.plate_data import pair_rows
from mprules.engine.model.variables import PENDING, PlateAxis, Variable


class DataInputs:
    """The variables of a model that wait for data, and the checks that their values must pass."""

    def __init__(self, model: Model) -> None:
        self.variables = {name: each for name, each in model.variables.items() if each.value is PENDING}
        self._domains: dict[Variable, list[Domain]] = {variable: [] for variable in self.variables.values()}
        for factor in with_unnamed(model.factors) if self.variables else ():
            for (interface, _), variable in zip(factor.slots, factor.variables, strict=True):
                domain = factor.spec.domains.get(interface)
                if variable in self._domains and domain and domain not in self._domains[variable]:
                    self._domains[variable].append(domain)
        self._unrestricted = {
            name: each
            for name, each in self.variables.items()
            if not each.plate and each.shape is not None and len(each.shape) < 2
            if all(domain.test is None and domain.rank == len(each.shape) for domain in self._domains[each])
        }
        """Those that take any finite value of their shape, as most of a stream's do."""

    def checked(self, given: Mapping[str, object]) -> dict[Variable, Message]:
        """The user's data as point masses, flat where missing."""
        if not hasattr(given, "items"):
            raise ModelError(f"Data is a mapping from names to values, as in {{'y': 2.0}}, not {given!r:.80}.")
        values: dict[Variable, Message] = {}
        plates: dict[PlateAxis, PlateAxis] = {}  # Copies, since this data's indexes do not bind the next.
        for name, raw in given.items():
            if (variable := self._unrestricted.get(name)) and (plain := data.if_plain(raw, variable.shape)) is not None:
                values[variable] = data.plain_point(plain)
                continue
            variable = self.variables.get(name)
            if variable is None:
                raise ModelError(
                    f"{name!r} does not wait for data, as a variable added with observed=... or g.data(name) does. "
                    f"{suggestion(str(name), self.variables)}"
                )
            label, domains = f"The value of {name!r}", self._domains[variable]
            if plate := variable.plate:
                pair_rows(plate, label, raw, lambda each: plates.setdefault(each, copy(each)))
            first = domains[0] if domains else None
            value = values[variable] = data.observation(raw, label, first, variable.shape, variable.plate)
            if variable.factor is None and (type(value) is MixedBatch or not data.is_whole(value)):
                raise ModelError(f"{label} is NaN, but an input cannot be missing: no node says what it might be.")
            for domain in domains[1:]:
                data.check_domain(value, domain, label)
        return values

    def plain_numbers(self, given: Any) -> list[Value] | None:
        """The user's data in the order of `variables`, if each of those has a value that needs no further check."""
        if type(given) is not dict or len(given) != len(self.variables):
            return None
        numbers = []
        for name, variable in self._unrestricted.items():
            if (plain := data.if_plain(given.get(name), variable.shape)) is None:
                return None
            numbers.append(plain)
        return numbers if len(numbers) == len(given) else None

    def stand_ins(self) -> dict[Variable, Message]:
        """For each variable, a value in all its domains."""
        values: dict[Variable, Message] = {}
        for variable, domains in self._domains.items():
            shape = variable.shape or ()
            first_class = np.indices(shape)[0] == 0 if shape else 0.0
            candidates = [np.ones(shape), first_class, *([np.eye(*shape)] if len(shape) == 2 else [])]
            fitting = [each for each in candidates if all(domain.contains(each) for domain in domains)]
            values[variable] = PointMass((fitting or candidates)[0])
        return values
