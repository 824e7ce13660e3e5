"""Harder forms of the setups that a rule has passed: a larger size, and unusual shape parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from mprules.audit.verification.cases.case import Case, ports_of
from mprules.audit.verification.cases.extents import LARGEST, SHAPE_RANGES
from mprules.audit.verification.cases.selection import Setup
from mprules.audit.verification.cases.shape_search import enlarged
from mprules.distributions.draws import Style
from mprules.rules.definition.evaluate import Definition

_MOST_COST_TO_ENLARGE = 0.6
"""The estimated seconds of a case, above which a larger one is not tried."""


class Pass(NamedTuple):
    """A case on which the rule agreed with the definition, at `cost` estimated seconds."""

    setup: Setup
    case: Case
    cost: float
    has_shape_parameters: bool


def follow_ups(passes: Sequence[Pass], definition: Definition) -> Iterator[Setup]:
    yield from _at_large_size(passes, definition)
    if shaped := [each for each in passes if each.has_shape_parameters]:
        setup = min(shaped, key=lambda each: (sum(each.setup.is_known), each.cost)).setup
        for turn, shapes in enumerate(SHAPE_RANGES):
            yield replace(setup, style=Style.VAGUE, shape_range=shapes, seed=setup.seed + turn)


def _at_large_size(passes: Sequence[Pass], definition: Definition) -> Iterator[Setup]:
    """For each choice of domains, the affordable setup with the fewest point masses."""
    cheap = [each for each in passes if LARGEST in each.setup.sizes and each.cost < _MOST_COST_TO_ENLARGE]
    done = set()
    for setup, case, _, _ in sorted(cheap, key=lambda each: (sum(each.setup.is_known), each.cost)):
        if setup.domains not in done and (layout := enlarged(setup.layout, definition)):
            done.add(setup.domains)
            yield replace(setup, layout=layout, ports=ports_of(case.rule, layout, setup.k), is_large=True)
