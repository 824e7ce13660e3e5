"""The settings of an algorithm that a rule is tried under."""

import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import Field, fields, is_dataclass, replace
from enum import Enum
from itertools import combinations, product
from typing import Any, Literal, get_args, get_origin

from mprules.rules.declare.annotations import alternatives, evaluate
from mprules.rules.spec.algorithms import listed_examples
from mprules.rules.spec.rule import Rule

_MOST_COMBINATIONS = 64
"""Beyond this many, settings are changed one and two at a time."""


def other_settings(rule: Rule) -> list[object]:
    """The algorithm's own examples, and every choice of its boolean, literal and enum settings, but the default."""
    if "algorithm" not in rule.extras:
        return []
    found = [default := rule.default_algorithm()]
    for start in [default, *listed_examples(default)]:
        for each in _variations(start):
            if not any(_same(each, other) for other in found):
                found.append(each)
    return found[1:]


def _same(first: Any, second: Any) -> bool:
    try:
        return bool(first == second)
    except ValueError:  # A setting is an array.
        return first is second


def _variations(algorithm: Any) -> Iterator[Any]:
    options = {each.name: values for each in fields(algorithm) if each.init and (values := _choices(algorithm, each))}
    groups: list[tuple[str, ...]] = [tuple(options)]
    if math.prod(map(len, options.values())) > _MOST_COMBINATIONS:
        groups = [*combinations(options, 1), *combinations(options, 2)]
    yield algorithm
    for names in groups:
        for chosen in product(*(options[name] for name in names)):
            with suppress(ValueError, TypeError, AssertionError):  # The algorithm refuses this combination.
                yield replace(algorithm, **dict(zip(names, chosen, strict=True)))


def _choices(algorithm: Any, setting: Field[Any]) -> list[Any]:
    current = getattr(algorithm, setting.name)
    if is_dataclass(current) and not isinstance(current, type):
        return list(_variations(current))
    kinds = [type(current)]
    for cls in type(algorithm).__mro__[:-1]:
        with suppress(Exception):  # An annotation in quotes may name something of another module, or of a function.
            names = getattr(sys.modules.get(cls.__module__), "__dict__", {})
            kinds += alternatives(evaluate(setting.type, cls, {"Literal": Literal, **vars(cls), **names}))
    values = list(dict.fromkeys(value for kind in kinds for value in _values_of(kind)))
    return [current, *(value for value in values if not _same(value, current))] if values else []


def _values_of(kind: Any) -> list[Any]:
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    if isinstance(kind, type) and issubclass(kind, Enum):
        return list(kind)
    return [False, True] if kind is bool else [None] if kind is type(None) else []
