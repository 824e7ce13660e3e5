"""Algorithms: frozen dataclasses that choose among a node's rules and carry their settings."""

from collections.abc import Iterable
from dataclasses import dataclass, is_dataclass
from inspect import isroutine

from mprules._text import name_of
from mprules.rules.errors import Malformed


@dataclass(frozen=True)
class DefaultAlgorithm:
    """Belief propagation inside a cluster and variational messages between clusters. Subclasses inherit its rules."""


def lineage(algorithm: type) -> tuple[type, ...]:
    """The algorithms whose rules and dependencies serve `algorithm`, nearest first."""
    return algorithm.__mro__[:-1]


def default_for_rules(node_algorithm: type) -> type:
    """The algorithm of a rule that names none, on a node that runs under `node_algorithm`."""
    return DefaultAlgorithm if issubclass(node_algorithm, DefaultAlgorithm) else node_algorithm


def algorithm_class(algorithm: object) -> type:
    """The class that a declaration names."""
    if not isinstance(algorithm, type):
        hint = f"Write algorithm={type(algorithm).__name__}." if is_dataclass(algorithm) else ""
        raise Malformed("invalid-option", f"algorithm= takes an algorithm's class, not {algorithm!r}.", hint)
    if not is_dataclass(algorithm):
        raise Malformed(
            "invalid-option",
            f"{algorithm.__name__} is not an algorithm.",
            "Decorate it with @dataclass(frozen=True), and derive it from DefaultAlgorithm to inherit those rules.",
        )
    return algorithm


def algorithm_instance(algorithm: object) -> object:
    """An algorithm to run under: a class stands for its default settings."""
    if not is_dataclass(algorithm):
        raise TypeError(f"algorithm= takes an algorithm such as DefaultAlgorithm(), not {algorithm!r}.")
    if not isinstance(algorithm, type):
        return algorithm
    try:
        return algorithm()
    except TypeError as error:
        name = name_of(algorithm)
        raise TypeError(f"{name} has settings without defaults: pass algorithm={name}(...). {error}") from None


def listed_examples(algorithm: object) -> list[object]:
    """The settings that an algorithm's `examples` class method lists for verification."""
    cls = algorithm if isinstance(algorithm, type) else type(algorithm)
    if not isroutine(method := getattr(cls, "examples", None)):
        return []
    listed = list(returned) if isinstance(returned := method(), Iterable) else [None]
    if not all(is_dataclass(each) and not isinstance(each, type) for each in listed):
        raise TypeError(f"{cls.__name__}.examples() must return a list of {cls.__name__} instances.")
    return [each for each in listed if isinstance(each, cls)]
