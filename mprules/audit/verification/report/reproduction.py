"""Cases and results as text: to read, and to paste into Python."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import lru_cache
from inspect import isroutine
from typing import Any

import numpy as np

from mprules import distributions
from mprules._text import name_of
from mprules.audit.verification.cases.case import Case, by_key
from mprules.audit.verification.cases.guess_constructor import constructor_parameters
from mprules.audit.verification.cases.selection import target_label
from mprules.distributions import Distribution, FactorizedCluster, LogPdf, MixtureDistribution, PointMass
from mprules.numerics.adapters import is_undeclared, lists_parameters
from mprules.numerics.tables import Table
from mprules.rules.spec.algorithms import listed_examples
from mprules.rules.spec.rule import Kind

_CALLS = {
    Kind.MESSAGE: "call_message_update_rule",
    Kind.MARGINAL: "call_marginal_update_rule",
    Kind.ENERGY: "call_average_energy",
}


def numbers(value: Any, digits: int | None = 6) -> str:
    """A number or a nested list; exact if `digits` is None."""
    if digits is None:
        return repr(value if type(value) is float else np.asarray(value).tolist())
    if np.ndim(value):
        return f"[{', '.join(numbers(entry, digits) for entry in value)}]"
    return f"{float(value) + 0.0:.{digits}g}"


def literal(value: object, digits: int | None = None) -> str:
    """An expression for a distribution, or a group of them."""
    if isinstance(value, list):
        return f"[{', '.join(literal(member, digits) for member in value)}]"
    if isinstance(value, PointMass):
        return f"PointMass({numbers(value.value, digits)}{'' if value.batch_size is None else ', batched=True'})"
    if isinstance(value, FactorizedCluster):
        blocks = ", ".join(f"{members!r}: {literal(block, digits)}" for members, block in value.blocks.items())
        return f"FactorizedCluster({{{blocks}}})"
    if isinstance(value, MixtureDistribution):
        return f"MixtureDistribution({numbers(value.weights, digits)}, {literal(list(value.components), digits)})"
    if isinstance(value, Distribution) and lists_parameters(type(value)):
        return f"{type(value).__name__}({', '.join(numbers(param, digits) for param in value.params)})"
    if is_undeclared(type(value)) and hasattr(value, "logpdf"):
        return _constructor_call(value, digits)
    return numbers(value, digits) if isinstance(value, float | np.ndarray) else repr(value)


def _constructor_call(value: object, digits: int | None) -> str:
    """A call of the class, if it keeps each argument in an attribute of the same name; else its repr."""

    def argument(name: str) -> str:
        held = getattr(value, name)
        text = f"numpy.array({numbers(held, digits)})" if type(held) is np.ndarray else literal(held, digits)
        return f"{name}={text}"

    cls = type(value)
    with suppress(AttributeError, TypeError, ValueError):
        return f"{cls.__name__}({', '.join(argument(each.name) for each in constructor_parameters(cls))})"
    has_repr = any("__repr__" in vars(base) for base in cls.__mro__ if base not in (object, Distribution))
    return repr(value) if has_repr else f"{cls.__name__}(...)"


def values_of(row: Table) -> str:
    return ", ".join(f"{variable.label} = {numbers(value)}" for variable, value in row.items())


def _keywords(case: Case) -> list[str]:
    channels = by_key(case.ports, case.inputs, case.layout)
    if case.logscales:
        channels["logscales"] = incoming_logscales(case)
    return [
        f"{channel}={{{', '.join(f'{key!r}: {literal(given)}' for key, given in inputs.items())}}}"
        for channel, inputs in channels.items()
        if inputs
    ]


def incoming_logscales(case: Case) -> dict[Any, Any]:
    scales = by_key(case.ports, [case.logscales.get(port.block[0], 0.0) for port in case.ports], case.layout)["m"]
    return {key: [scale or 0.0 for scale in each] if isinstance(each, list) else each for key, each in scales.items()}


def described(case: Case, attribute: str = "value") -> tuple[str, str]:
    """The end of a sentence, such as `for m={...}`; and a line that makes the call and prints the `attribute`."""
    keywords = _keywords(case)
    return _in_words(case, keywords), _in_python(case, keywords, attribute)


def _in_words(case: Case, keywords: list[str]) -> str:
    towards = "" if case.k is None else f"towards {case.targets[0].label} "
    under = "" if case.algorithm is None else f" under {_construction(case.algorithm)}"
    return f"{towards}for {', '.join(keywords) or 'no inputs'}{under}"


def _construction(setting: Any) -> str:
    """An expression for an algorithm, or for the value of one of its settings."""
    if isinstance(setting, Enum):
        return f"{type(setting).__name__}[{setting.name!r}]"
    if is_dataclass(setting) and not isinstance(setting, type):
        given = (f"{each.name}={_construction(getattr(setting, each.name))}" for each in fields(setting) if each.init)
        return f"{type(setting).__name__}({', '.join(given)})"
    return name_of(setting) if isroutine(setting) else repr(setting)


def _names_in(setting: Any) -> Iterator[object]:
    """What its expression needs imported."""
    if isroutine(setting):
        yield setting
    elif isinstance(setting, Enum):
        yield type(setting)
    elif is_dataclass(setting) and not isinstance(setting, type):
        yield type(setting)
        for each in fields(setting):
            yield from _names_in(getattr(setting, each.name))


def _in_python(case: Case, keywords: list[str], attribute: str) -> str:
    """What was defined inside a function is named as it is there."""
    rule = case.rule
    call, target = _CALLS[rule.kind], target_label(rule, case.k)
    arguments = [name_of(rule.node), *([] if target is None else [repr(target)]), *keywords]
    named = [rule.node, *_classes(case.inputs)]
    modules = [rule.origin.module] if rule.origin.module in sys.modules else []
    if case.algorithm is not None or listed_examples(rule.algorithm):
        algorithm = rule.default_algorithm() if case.algorithm is None else case.algorithm
        arguments.append(f"algorithm={_construction(algorithm)}")
        named += _names_in(algorithm)
    elif not issubclass(rule.spec.algorithm_type, rule.algorithm):
        arguments.append(f"algorithm={rule.algorithm.__name__}")
        named.append(rule.algorithm)
    if "rng" in rule.extras:
        arguments.append("ctx={'rng': numpy.random.default_rng(0)}")
    if "numpy." in (listed := ", ".join(arguments)):
        modules.append("numpy")
    imports: dict[str, dict[str, None]] = {"mprules": {call: None}}
    for each in {id(each): each for each in named}.values():
        if home := _home(each, rule.spec.origin.module):
            imports.setdefault(home, {})[name_of(each)] = None
    imports = {module: {} for module in modules if module != "__main__"} | imports
    lines = [_import(module, *names) for module, names in imports.items()]
    return "; ".join([*lines, f"print({call}({listed}).{attribute})"])


def _classes(inputs: Iterable[object]) -> Iterator[type]:
    for given in inputs:
        yield PointMass if isinstance(given, PointMass) else LogPdf if isinstance(given, LogPdf) else type(given)
        if isinstance(given, LogPdf | MixtureDistribution):
            yield from _classes(given.parts)


@lru_cache
def _import(module: str, *names: str) -> str:
    if all(part.isidentifier() for part in module.split(".")):
        return f"from {module} import {', '.join(names)}" if names else f"import {module}"
    loaded = f"importlib.import_module({module!r})"  # A file such as my-rules.py.
    return "; ".join(["import importlib", *([f"{name} = {loaded}.{name}" for name in names] or [loaded])])


def _home(thing: object, declared_in: str) -> str | None:
    """A module from which it can be imported by its name."""
    name, defined_in = name_of(thing), str(getattr(thing, "__module__", ""))
    for module in (distributions.__name__, defined_in.lstrip("_"), defined_in, declared_in):
        if getattr(sys.modules.get(module), name, None) is thing:
            return module
    return None
