"""Proposes the ranks, sizes and group lengths to try, and keeps those that a node's definition accepts."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice, permutations, product
from typing import Any

import numpy as np

from mprules.audit.verification.cases.axes import (
    axes_of,
    fits_sizes,
    has_classes,
    has_computed_size,
    is_long,
    length_of_axis,
    sizes_by_sum,
)
from mprules.audit.verification.cases.extents import (
    LARGE_GROUP,
    LARGE_SIZE,
    LARGEST,
    MIDDLE,
    OTHER_SIZES,
    SIZES,
    SMALLEST,
)
from mprules.distributions import Domain, Flat, domains
from mprules.distributions.draws import Draw
from mprules.distributions.sizes import length_of, names_in
from mprules.numerics.adapters import density_method, event_shape_of, is_proper, samples_of, support_of
from mprules.numerics.tables import Array, Quantity, Table
from mprules.rules.definition.evaluate import Definition
from mprules.rules.resolve.registry import registry

Layout = tuple[Quantity, ...]
"""A node's variables in interface order."""

_FOUND = registry.new_cache()
_MOST_ENTRIES_IN_GROUP = 6
_ATTEMPTS, _ATTEMPTS_WITH_ARRAYS = 40, 4
_MOST_ASSIGNMENTS, _MOST_UNUSUAL_LAYOUTS = 64, 3


def weight(layout: Layout) -> float:
    """Orders layouts from the simplest, by their entries and axes."""
    return sum(variable.size + len(variable.shape) / 2 for variable in layout)


def layouts_of(definition: Definition, allowed: Mapping[str, Domain]) -> list[Layout]:
    """Each size and group length, square and rectangular; the simplest first."""
    spec = definition.spec
    key = (layouts_of, spec, *allowed.values())
    if key not in _FOUND:
        derived = spec.has_definition and spec.logpdf is None
        names = spec.inputs if derived else spec.interfaces
        found: list[Layout] = []
        draw = _Values()
        for chosen in product(*(allowed[name].alternatives for name in names)):
            found += _Search(definition, dict(zip(names, chosen, strict=True)), allowed[spec.output], draw).layouts()
        if not found:
            return []
        _FOUND[key] = sorted(found, key=weight)
    layouts: list[Layout] = _FOUND[key]
    return layouts


def enlarged(layout: Layout, definition: Definition) -> Layout | None:
    """The layout with `LARGE_SIZE` on each axis that is free to have it, if the definition accepts that."""
    spec = definition.spec
    given = layout[1:] if spec.has_definition and spec.logpdf is None else layout
    search = _Search(definition, {variable.name: variable.domain for variable in given}, layout[0].domain, _Values())
    return search.large_layout(group_length(layout))


def group_length(layout: Layout) -> int:
    return 1 + max(variable.index or 0 for variable in layout)


class _Values(Draw):
    """The numbers that a search tries."""

    def __init__(self) -> None:
        super().__init__(np.random.default_rng(0))
        self._drawn: dict[Hashable, Array] = {}

    def column(self, variable: Quantity, attempt: int) -> Array:
        """Drawing costs more than calling the definition, so layouts share the values that they can."""
        key = variable.name, variable.index, id(variable.domain), variable.shape, attempt
        if (value := self._drawn.get(key)) is None:
            value = self._drawn[key] = self.value(variable.domain, variable.shape)[None]
        return value

    def between(self, low: float, high: float) -> float:
        """Unrounded, since a search needs more numbers than there are of three digits."""
        return float(low * (high / low) ** self.rng.random())


class _Search:
    """The layouts in which each interface has one given domain."""

    def __init__(self, definition: Definition, chosen: dict[str, Domain], output: Domain, draw: _Values) -> None:
        self._definition, self._spec, self._chosen, self._output = definition, definition.spec, chosen, output
        self._axes = {name: axes_of(name, domain) for name, domain in chosen.items()}
        self._classes = {self._axes[name][0] for name, domain in chosen.items() if has_classes(domain)}
        self._classes -= {axis for axis in self._classes if isinstance(axis, str | int) and names_in(axis) != (axis,)}
        self._draw = draw

    def layouts(self) -> Iterator[Layout]:
        spec = self._spec
        least = max(2, spec.min_group_length)
        by_length = {}
        for length in range(least, max(least, LARGE_GROUP) + 2) if spec.groups else (least,):
            tied = self._tied(length)
            by_length[length] = self._with_length(length, tied) or (self._with_length(length, {}) if tied else [])
        whole = {length: list(filter(self._reads_all, found)) for length, found in by_length.items()}
        for length, found in (whole if any(whole.values()) else by_length).items():
            small = [layout for layout in found if _group_entries(layout) <= _MOST_ENTRIES_IN_GROUP]
            yield from small or (sorted(found, key=_group_entries)[:1] if length <= max(least + 1, LARGE_GROUP) else [])

    def large_layout(self, length: int) -> Layout | None:
        tied = self._tied(length)
        free = self._free_axes(tied)
        layout = self._layout(length, tied | dict.fromkeys(free, LARGE_SIZE)) if free else None
        return layout if layout and self._reads_all(layout) else None

    def _tied(self, length: int) -> dict[Hashable, int]:
        """The classes of a switch are most likely the members of a group."""
        return dict.fromkeys([*self._classes, *self._spec.groups], length) if self._spec.groups else {}

    def _free_axes(self, tied: dict[Hashable, int]) -> list[Hashable]:
        every_axis = (axis for axes in self._axes.values() for axis in axes)
        names = (name for axis in every_axis for name in (names_in(axis) if isinstance(axis, str | int) else [axis]))
        return [name for name in dict.fromkeys(names) if name not in tied]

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
        free = self._free_axes(tied)

        def accepted(assignments: Iterable[tuple[int, ...]]) -> Iterator[tuple[tuple[int, ...], Layout]]:
            for each in dict.fromkeys(assignments):
                if layout := self._layout(length, tied | dict(zip(free, each, strict=True))):
                    yield each, layout

        def first_few(assignments: Iterable[tuple[int, ...]], long: bool = False) -> list[Layout]:
            found = (layout for _, layout in accepted(assignments) if not long or is_long(layout))
            return list(islice(found, _MOST_UNUSUAL_LAYOUTS))

        smallest = (SMALLEST,) * len(free)
        square = dict(accepted((size,) * len(free) for size in SIZES))
        if len(square) == 2 and not any(map(has_computed_size, self._chosen.values())):
            square.pop(smallest, None)  # Beside one fixed size, a 1 passes only by broadcasting.
        mixtures = islice(product((MIDDLE, LARGEST), repeat=len(free)), _MOST_ASSIGNMENTS)
        candidates = [each for each in mixtures if len(set(each)) > 1]
        rectangular = dict(accepted(candidates))
        if free and not any(map(is_long, (square | rectangular).values())):
            if larger := first_few([(size,) * len(free) for size in OTHER_SIZES], long=bool(square)):
                return larger
            # Sizes that work only when one of them is 1 may be related in a way that was not declared, as by a product.
            small = [*square.values(), *rectangular.values()] or first_few(
                islice(product((*SIZES, LARGE_SIZE), repeat=len(free)), _MOST_ASSIGNMENTS)
            )
            if small and not any(map(is_long, small)):
                return [*small, *first_few(sizes_by_sum(len(free)), long=True)]
            return small
        if all(isinstance(axis, str) for axis in free):
            rectangular |= accepted(permutations((SMALLEST, MIDDLE)) if len(free) == 2 else [])
        elif square:
            # Unnamed sizes are varied only if the definition checks them, by refusing some. Indexing by a class also
            # works on a table that is too large, so there the sizes must work with 2 and 3 exchanged as well.
            checks_sizes = len(rectangular) < len(candidates) or sum(map(bool, self._axes.values())) == 1
            exchanged = {tuple(MIDDLE + LARGEST - size for size in sizes) for sizes in rectangular}
            rectangular = {
                sizes: layout
                for sizes, layout in rectangular.items()
                if checks_sizes and (not self._classes or sizes in exchanged)
            }
        return [*square.values(), *rectangular.values()]

    def _layout(self, length: int, sizes: dict[Hashable, int]) -> Layout | None:
        shapes = {name: tuple(length_of_axis(axis, sizes) for axis in axes) for name, axes in self._axes.items()}
        if any(0 in shape or (has_classes(self._chosen[name]) and shape[0] < 2) for name, shape in shapes.items()):
            return None
        variables = tuple(
            Quantity(name, index, domain, shapes[name])
            for name, domain in self._chosen.items()
            for index in (range(length) if name in self._spec.groups else [None])
        )
        if not self._spec.has_definition:
            return variables
        for attempt in range(_ATTEMPTS_WITH_ARRAYS if any(variable.shape for variable in variables) else _ATTEMPTS):
            point = {variable: self._draw.column(variable, attempt) for variable in variables}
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
            if not (has_classes(domain) and shape[0] < 2) and fits_sizes(domain, shape, sizes):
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
        return tuple(length_of(size, sizes) or MIDDLE for size in self._output.sizes)

    def _of_shape(self, shape: tuple[int, ...]) -> list[tuple[Domain, tuple[int, ...]]]:
        fitting = [domain for domain in self._output.alternatives if domain.rank == len(shape)]
        if not fitting and self._spec.output not in self._spec.domains and len(shape) <= 2:
            fitting = [(domains.real, domains.real_vector, domains.real_matrix)[len(shape)]]
        return [(domain, shape) for domain in fitting]


def _group_entries(layout: Layout) -> int:
    """The length of the groups times the longest axis of a member."""
    members = [variable for variable in layout if variable.index is not None]
    return max((((variable.index or 0) + 1) * max(variable.shape, default=1) for variable in members), default=0)
