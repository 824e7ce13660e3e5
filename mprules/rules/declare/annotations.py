"""From a function's annotations to the classes that it dispatches on."""

import builtins
import inspect
import numbers
import sys
import typing
from collections.abc import Callable, Mapping
from inspect import Parameter, Signature, unwrap
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, TypeVar, get_args, get_origin

import numpy as np

from mprules.distributions import Distribution
from mprules.rules.errors import Malformed
from mprules.rules.spec.group import Group
from mprules.rules.spec.rule import Scaled

_PLAIN_VALUES = (numbers.Number, np.ndarray, np.generic)


def signature_of(function: Callable[..., Any]) -> Signature:
    """A signature in which an annotation may name what is not defined, as under `if TYPE_CHECKING`."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def evaluate(annotation: object, function: Callable[..., Any], scope: Mapping[str, Any]) -> Any:
    """An annotation as an object, even if it was written as text or names local classes."""
    if all(isinstance(member, type) for member in alternatives(annotation)):
        return annotation
    holder = SimpleNamespace(__annotations__={"value": annotation})
    return typing.get_type_hints(holder, getattr(unwrap(function), "__globals__", {}), dict(scope))["value"]


def alternatives(annotation: Any) -> list[Any]:
    """The members of a union, through aliases and type variables."""
    if get_origin(annotation) in (typing.Union, UnionType):
        return [found for member in get_args(annotation) for found in alternatives(member)]
    if isinstance(annotation, TypeVar):
        bounds = annotation.__constraints__ or (annotation.__bound__ or Any,)
        return [found for bound in bounds for found in alternatives(bound)]
    if type(annotation).__name__ == "TypeAliasType":
        return alternatives(annotation.__value__)
    return [annotation]


def dispatch_types(
    parameter: Parameter, function: Callable[..., Any], scope: Mapping[str, Any]
) -> tuple[tuple[type, ...], bool]:
    """The classes that a parameter accepts, and whether it takes them as a `Group`."""
    name = parameter.name
    if parameter.annotation is Parameter.empty:
        hint = f"Rules dispatch on annotations: write `{name}: UnivariateNormal`, or `{name}: Distribution` for any."
        raise Malformed("missing-annotation", f"The parameter {name!r} has no annotation.", hint)
    try:
        members = alternatives(evaluate(parameter.annotation, function, scope))
    except Exception as error:
        message = f"The annotation of {name!r}, {parameter.annotation!r}, cannot be evaluated: {error}."
        hint = "Define or import its classes above the rule, outside `if TYPE_CHECKING`."
        raise Malformed("unusable-annotation", message, hint) from None
    as_group = len(members) == 1 and Group in (members[0], get_origin(members[0]))
    if as_group:
        members = alternatives((*get_args(members[0]), Distribution)[0])
    for member in members:
        if hint := _why_unusable(member):
            shown = member.__name__ if isinstance(member, type) else member
            raise Malformed("unusable-annotation", f"A rule cannot dispatch on {shown}, in {name!r}.", hint)
    return tuple(dict.fromkeys(get_origin(member) or member for member in members)), as_group


def _why_unusable(member: Any) -> str:
    cls = get_origin(member) or member
    if cls is Group:
        return "Put the union inside one group: Group[A | B]."
    if cls is NoneType:
        return "An input is never None; annotate the distribution alone."
    if cls in (Any, object):
        return "Write Distribution to accept every family."
    if not isinstance(cls, type):
        return "Annotate it with a distribution class, a union of them, or Group[...] of those."
    if issubclass(cls, _PLAIN_VALUES):
        return "Inputs are distributions: a known value arrives as a PointMass."
    if cls.__module__ in (builtins.__name__, "collections.abc"):
        return "Inputs are distributions, and a group's members arrive as Group[...]."
    try:
        issubclass(Distribution, cls)
    except TypeError:
        return "Use a base class, or a @runtime_checkable protocol that has methods only."
    return ""


def result_types(annotation: object, function: Callable[..., Any], scope: Mapping[str, Any]) -> tuple[type, ...]:
    """The classes that a return annotation allows, or none where it does not say."""
    try:
        members = alternatives(evaluate(annotation, function, scope))
    except Exception:
        return ()  # Nothing dispatches on the result, so it may name a class that is defined later.
    found: list[Any] = []
    for member in members:
        is_scaled = Scaled in (member, get_origin(member))
        found += alternatives((*get_args(member), Any)[0]) if is_scaled else [member]
    classes = tuple(get_origin(member) or member for member in found)
    usable = all(isinstance(cls, type) and cls not in (Any, Parameter.empty) for cls in classes)
    return classes if usable else ()
