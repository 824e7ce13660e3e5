"""Proposes the ranks, sizes and group lengths to try, and keeps those that a node's definition accepts."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product
from typing import Any

import numpy as np

from mprules.distributions import Domain, Flat, domains
from mprules.distributions.draws import Draw
from mprules.numerics.adapters import density_method, event_shape_of, is_proper, samples_of, support_of
from mprules.numerics.tables import Quantity, Table
from mprules.rules.definition.evaluate import Definition
from mprules.rules.resolve.registry import registry

Layout = tuple[Quantity, ...]
"""A node's variables in interface order."""

LARGE_GROUP = 4
_FOUND = registry.new_cache()
_MOST_ENTRIES_IN_GROUP = 6


def weight(layout: Layout) -> float:
    """Orders layouts from the simplest, by their entries and axes."""
    return sum(variable.size + len(variable.shape) / 2 for variable in layout)


def layouts_of(definition: Definition, allowed: Mapping[str, Domain]) -> list[Layout]:
    """Sizes 1, 2 and 3, square and rectangular, and groups of 2 to 5; the simplest first."""
    spec = definition.spec
    key = (layouts_of, spec, *allowed.values())
    if key not in _FOUND:
        derived = spec.has_definition and spec.logpdf is None
        names = spec.inputs if derived else spec.interfaces
        found: list[Layout] = []
        for chosen in product(*(allowed[name].alternatives for name in names)):
            found += _Search(definition, dict(zip(names, chosen, strict=True)), allowed[spec.output]).layouts()
        if not found:
            return []
        _FOUND[key] = sorted(found, key=weight)
    layouts: list[Layout] = _FOUND[key]
    return layouts


class _Search:
    """The layouts in which each interface has one given domain."""

    def __init__(self, definition: Definition, chosen: dict[str, Domain], output: Domain) -> None:
        self._definition, self._spec, self._chosen, self._output = definition, definition.spec, chosen, output
        self._axes = {name: _axes(name, domain) for name, domain in chosen.items()}
        self._classes = {self._axes[name][0] for name, domain in chosen.items() if _has_classes(domain)}
        self._classes -= {axis for axis in self._classes if isinstance(axis, int)}
        self._draw = Draw(np.random.default_rng(0))

    def layouts(self) -> Iterator[Layout]:
        spec = self._spec
        least = max(2, spec.min_group_length)
        by_length = {}
        for length in range(least, max(least, LARGE_GROUP) + 2) if spec.groups else (least,):
            # The classes of a switch are most likely the members of a group.
            tied = dict.fromkeys([*self._classes, *spec.groups], length) if spec.groups else {}
            by_length[length] = self._with_length(length, tied) or (self._with_length(length, {}) if tied else [])
        whole = {length: list(filter(self._reads_all, found)) for length, found in by_length.items()}
        for length, found in (whole if any(whole.values()) else by_length).items():
            small = [layout for layout in found if _group_entries(layout) <= _MOST_ENTRIES_IN_GROUP]
            yield from small or (sorted(found, key=_group_entries)[:1] if length <= max(least + 1, LARGE_GROUP) else [])

    def _reads_all(self, layout: Layout) -> bool:
        """False where the definition silently ignores a last entry or member, as `zip` and `x[0] + x[1]` do."""
        if not (self._spec.has_definition and any(v.shape for v in layout)) or any(v.is_choice for v in layout):
            return True
        inputs = layout[1:] if self._spec.is_deterministic else layout
        varied = [variable for variable in inputs if variable.domain.test is None]
        table = {v: self._draw.value(v.domain, v.shape)[None].repeat(1 + 2 * len(varied), 0) for v in layout}
        for row, variable in enumerate(varied):
            table[variable].reshape(-1, variable.size)[[2 * row, 2 * row + 1], -1] = -7.3, 7.3
        definition, shape = self._definition, layout[0].shape
        results = definition.outputs(table, shape) if self._spec.is_deterministic else definition.log_density(table)
        is_same = (results[:-1] == results[-1]) & np.isfinite(results[-1])
        return not varied or not is_same.reshape(len(varied), -1).all(1).any()

    def _with_length(self, length: int, tied: dict[Hashable, int]) -> list[Layout]:
        every_axis = dict.fromkeys(axis for axes in self._axes.values() for axis in axes)
        free = [axis for axis in every_axis if not isinstance(axis, int) and axis not in tied]

        def attempt(assignments: Iterable[tuple[int, ...]]) -> dict[tuple[int, ...], Layout]:
            tried = {each: self._layout(length, tied | dict(zip(free, each, strict=True))) for each in assignments}
            return {each: layout for each, layout in tried.items() if layout}

        square = attempt(dict.fromkeys((size,) * len(free) for size in (1, 2, 3)))
        if len(square) == 2:
            square.pop((1,) * len(free), None)  # Beside one fixed size, a 1 passes only by broadcasting.
        candidates = [each for each in islice(product((2, 3), repeat=len(free)), 64) if len(set(each)) > 1]
        rectangular = attempt(candidates)
        if not (square or rectangular):
            unusual = [(size,) * len(free) for size in range(4, 9)]
            unusual += islice(product(range(1, 5), repeat=len(free)), 64)
            return list(attempt(dict.fromkeys(unusual) if free else ()).values())[:3]
        if all(isinstance(axis, str) for axis in free):
            rectangular |= attempt([(1, 2), (2, 1)] if len(free) == 2 else [])
        elif square:
            # Unnamed sizes are varied only if the definition checks them, by refusing some. Indexing by a class also
            # works on a table that is too large, so there the sizes must work with 2 and 3 exchanged as well.
            checks_sizes = len(rectangular) < len(candidates) or sum(map(bool, self._axes.values())) == 1
            rectangular = {
                sizes: layout
                for sizes, layout in rectangular.items()
                if checks_sizes and (not self._classes or tuple(5 - size for size in sizes) in rectangular)
            }
        return [*square.values(), *rectangular.values()]

    def _layout(self, length: int, sizes: dict[Hashable, int]) -> Layout | None:
        if any(sizes[axis] < 2 for axis in self._classes):
            return None
        variables = tuple(
            Quantity(name, index, domain, tuple(a if isinstance(a, int) else sizes[a] for a in self._axes[name]))
            for name, domain in self._chosen.items()
            for index in (range(length) if name in self._spec.groups else [None])
        )
        if not self._spec.has_definition:
            return variables
        for _ in range(4 if any(variable.shape for variable in variables) else 40):
            point = {variable: self._draw.value(variable.domain, variable.shape)[None] for variable in variables}
            if layout := self._completed(point, sizes):
                return layout
        return None

    def _completed(self, point: Table, sizes: dict[Hashable, int]) -> Layout | None:
        """The layout of a point, with the output that the definition gives there; None if it refuses the point."""
        returned = self._definition.call(point)
        if returned is None:
            return None
        try:
            if self._spec.logpdf is not None:
                return None if math.isnan(np.asarray(returned).item()) else tuple(point)
            outputs = self._values(returned) if self._spec.is_deterministic else self._draws(returned, sizes)
        except (TypeError, ValueError, AttributeError):
            expected = "a value" if self._spec.is_deterministic or self._spec.logpdf else "a distribution"
            self._definition.refusal = TypeError(f"it returns a {type(returned).__name__}, not {expected}")
            return None
        for domain, shape in outputs:
            if _has_classes(domain) and shape[0] < 2:
                continue
            named = zip(domain.sizes, shape, strict=False)
            if all(length == (size if isinstance(size, int) else sizes.get(size, length)) for size, length in named):
                return Quantity(self._spec.output, None, domain, shape), *point
        return None

    def _values(self, returned: object) -> list[tuple[Domain, tuple[int, ...]]]:
        value = np.asarray(returned, dtype=float)
        if not np.isfinite(value).all():
            return []
        if isinstance(returned, bool | np.bool_) and self._spec.output not in self._spec.domains:
            return [(domains.binary, ())]
        return self._of_shape(value.shape)

    def _draws(self, distribution: Any, sizes: dict[Hashable, int]) -> list[tuple[Domain, tuple[int, ...]]]:
        density_method(distribution, discrete=False)
        if isinstance(distribution, Flat):
            return [(domain, (2,) * domain.rank) for domain in self._output.alternatives]
        if not is_proper(distribution):
            return []
        if hasattr(distribution, "rvs"):
            shape = np.shape(distribution.rvs(size=2, random_state=self._draw.rng))[1:]
            support = domains.count if hasattr(distribution, "logpmf") and not shape else None
            if shape == () and (squeezed := self._output.alternatives[0].rank) and hasattr(distribution, "dim"):
                shape = (1,) * squeezed
            if samples_of(distribution, shape, self._draw.rng, 2) is None:
                return []
        else:
            shape, support = self._event_shape(distribution, sizes), support_of(distribution)
        if isinstance(support, Domain) and self._spec.output not in self._spec.domains and self._output.test is None:
            return [(replace(support, sizes=()), shape)]
        return self._of_shape(shape)

    def _event_shape(self, distribution: Any, sizes: dict[Hashable, int]) -> tuple[int, ...]:
        """The shape of one value: as declared, else that of a sample or the mean, else the output domain's."""
        if (shape := event_shape_of(distribution)) is not None:
            return shape
        if not any(domain.rank for domain in self._output.alternatives) and self._spec.output in self._spec.domains:
            return ()
        with suppress(Exception):
            return tuple(np.shape(distribution.sample(self._draw.rng, 2))[1:])
        with suppress(Exception):
            return tuple(np.asarray(distribution.mean, dtype=float).shape)
        return tuple(size if isinstance(size, int) else sizes.get(size, 2) for size in self._output.sizes)

    def _of_shape(self, shape: tuple[int, ...]) -> list[tuple[Domain, tuple[int, ...]]]:
        fitting = [domain for domain in self._output.alternatives if domain.rank == len(shape)]
        if not fitting and self._spec.output not in self._spec.domains and len(shape) <= 2:
            fitting = [(domains.real, domains.real_vector, domains.real_matrix)[len(shape)]]
        return [(domain, shape) for domain in fitting]


def _has_classes(domain: Domain) -> bool:
    """Whether the first axis runs over classes, of which there are at least two."""
    return domain.rank > 0 and domain.bounds == (0, 1)


def _axes(name: str, domain: Domain) -> tuple[Hashable, ...]:
    """For each axis a fixed length, the name of a size, or a key that stands for an unnamed one."""
    return domain.sizes or tuple((name, 0 if domain.square else axis) for axis in range(domain.rank))


def _group_entries(layout: Layout) -> int:
    """The length of the groups times the longest axis of a member."""
    members = [variable for variable in layout if variable.index is not None]
    return max((((variable.index or 0) + 1) * max(variable.shape, default=1) for variable in members), default=0)
