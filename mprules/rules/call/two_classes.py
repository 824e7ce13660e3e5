"""A distribution over two classes is a Bernoulli or a Categorical. A rule for either serves both."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from mprules.distributions import Bernoulli, Categorical, Distribution, convert
from mprules.rules.call.inputs import SEQUENCES, Input
from mprules.rules.resolve.request import canonical_key
from mprules.rules.spec.group import Group
from mprules.rules.spec.node import NodeSpec

Converter = Callable[[Any], Any]


def conversions(spec: NodeSpec | None, given: Mapping[Input, object]) -> Iterator[list[Converter]]:
    """For each form into which some input can go, a function for each input."""
    for family in (Bernoulli, Categorical) if spec else ():
        converters: list[Converter] = [
            partial(_in_form, family) if spec and _admits(spec, key, family) else _unchanged for _, key in given
        ]
        before = [*map(_classes, given.values())]
        try:
            after = [_classes(each(value)) for each, value in zip(converters, given.values(), strict=True)]
        except TypeError:  # It has more classes.
            continue
        if after != before:
            yield converters


def _admits(spec: NodeSpec, key: Any, family: type[Distribution]) -> bool:
    domain = spec.domains.get(str(canonical_key(spec, key)))
    return domain is None or any(each.is_choice and each.rank == family.support.rank for each in domain.alternatives)


def _classes(value: Any) -> object:
    return [*map(type, value)] if type(value) in SEQUENCES else type(value)


def _unchanged(value: Any) -> Any:
    return value


def _in_form(family: type[Distribution], value: Any) -> Any:
    if type(value) in SEQUENCES:
        return Group(_in_form(family, member) for member in value)
    return convert(value, family) if isinstance(value, Bernoulli | Categorical) else value
