"""The length of an axis: a number, a name, or arithmetic on them such as `"dy*dx"`."""

import ast
import math
from collections.abc import Iterable, Mapping
from functools import cache
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

Size = str | int

_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Pow: np.power,
}
_LONGEST_TEXT = 200
_ROUNDING = 1e-6
_MOST_CANDIDATES = 1_000_000


class Axis(NamedTuple):
    """An axis of the array `label`, whose shape is `shape`: its declared size and its actual length."""

    size: Size
    length: int
    label: str
    shape: tuple[int, ...]


class SizeMismatch(ValueError):
    """Arrays whose sizes are tied do not fit each other."""


def checked(size: object) -> Size:
    """The size, as a number if it names nothing. One that cannot be parsed raises `ValueError`."""
    if isinstance(size, str):
        size = size.strip()
        if names_in(size):
            return size
    length = length_of(size, {}) if isinstance(size, str) else size
    if not isinstance(length, Integral) or int(length) < 1:
        raise ValueError(f"a fixed size must be a whole number above 0, but is {size!r}")
    return int(length)


@cache
def _parsed(size: str) -> ast.expr:
    if size.isidentifier():
        return ast.Name(size)
    try:
        tree = ast.parse(size, mode="eval").body if len(size) <= _LONGEST_TEXT else None
    except (SyntaxError, ValueError):
        tree = None
    if tree is None or not _is_arithmetic(tree):
        raise ValueError(
            f"the size {size!r:.200} cannot be parsed; write a name, or join names and whole numbers "
            "with + - * / // and brackets, as in 'dy*dx'. A power is written 'd**2'"
        )
    return tree


def _is_arithmetic(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return type(node.op) in _OPERATORS and _is_arithmetic(node.left) and _is_arithmetic(node.right)
    return isinstance(node, ast.Name) or (isinstance(node, ast.Constant) and type(node.value) is int)


@cache
def names_in(size: Size) -> tuple[str, ...]:
    nodes = ast.walk(_parsed(size)) if isinstance(size, str) else ()
    return tuple(dict.fromkeys(node.id for node in nodes if isinstance(node, ast.Name)))


def length_of(size: Size, named: Mapping[Any, int]) -> int | None:
    """The length for these values of the names; None if one is missing, or that is no whole number above 0."""
    if not isinstance(size, str):
        return size
    if size in named:
        return named[size]
    length = _value(_parsed(size), named)
    return round(length) if 1 / 2 < length < np.inf and abs(length - round(length)) < _ROUNDING else None


@np.errstate(all="ignore")
def _value(node: Any, named: Mapping[Any, Any]) -> Any:
    if isinstance(node, ast.BinOp):
        return _OPERATORS[type(node.op)](_value(node.left, named), _value(node.right, named), dtype=float)
    return named.get(node.id, np.nan) if isinstance(node, ast.Name) else node.value


def solve(axes: Iterable[Axis]) -> dict[str, int]:
    """The value of each name that the axes determine. Raises `SizeMismatch` if no values fit them all."""
    named: dict[str, int] = {}
    set_by: dict[str, Axis] = {}
    waiting = []
    for axis in axes:
        if not isinstance(size := axis.size, str):
            continue  # A fixed length is the domain's to check.
        if not size.isidentifier():
            waiting.append(axis)
        elif named.setdefault(size, axis.length) == axis.length:
            set_by.setdefault(size, axis)
        else:
            raise _mismatch(axis, named, set_by)
    while ready := [axis for axis in waiting if len(set(names_in(axis.size)) - named.keys()) <= 1]:
        waiting.remove(axis := ready[0])
        unknown = next((name for name in names_in(axis.size) if name not in named), None)
        if unknown is None:
            if length_of(axis.size, named) != axis.length:
                raise _mismatch(axis, named, set_by)
        elif (values := _solutions(axis.size, axis.length, unknown, tuple(named.items()))) == []:
            raise _mismatch(axis, named, set_by)
        elif values and len(values) == 1:
            named[unknown], set_by[unknown] = values[0], axis
    return named


@cache
def _solutions(size: str, length: int, unknown: str, named: tuple[tuple[str, int], ...]) -> list[int] | None:
    """The values of one name that give this length, or None if there are too many to try."""
    numbers = [node.value for node in ast.walk(_parsed(size)) if isinstance(node, ast.Constant)]
    others: Any = [*numbers, *(value for name, value in named if name in names_in(size))]
    # The others may have been subtracted from the unknown, or have divided it.
    most = (length + 1 + sum(others)) * (math.prod(other + 1 for other in others) if {*size} & {*"/-"} else 1)
    candidates = np.arange(1, min(most, _MOST_CANDIDATES) + 1)
    fits = abs(_value(_parsed(size), dict(named) | {unknown: candidates}) - length) < _ROUNDING
    return candidates[fits].tolist() if fits.any() or most <= _MOST_CANDIDATES else None


def _mismatch(axis: Axis, named: Mapping[str, int], set_by: Mapping[str, Axis]) -> SizeMismatch:
    known = [name for name in names_in(axis.size) if name in named]
    others = " and ".join(dict.fromkeys(f"{set_by[name].label} has shape {set_by[name].shape}" for name in known))
    if len(known) == len(names_in(axis.size)) and (expected := length_of(axis.size, named)):
        need = f"is {expected}, not {axis.length}"
    else:
        need = f"cannot be {axis.length}"
    cause = f"{others}, so " if others else ""
    return SizeMismatch(f"{axis.label} has shape {axis.shape}, but {cause}the size {axis.size} {need}")
