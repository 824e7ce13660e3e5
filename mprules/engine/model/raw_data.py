"""Users' lists, arrays and pandas objects as float arrays, with NaN for whatever marks a missing value."""

import datetime
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from mprules.distributions import Distribution, PointMass, Value
from mprules.engine.errors import ModelError

_FIXES = {
    "M": "dates or times, which have no unit or origin here. Count from an origin, as in "
    "(t - t.min()) / np.timedelta64(1, 'D') for days",
    "m": "durations, which have no unit here. Divide by one, as in t / np.timedelta64(1, 's') for seconds",
    "c": "complex numbers. Pass np.real(z), np.abs(z), or both parts as a vector",
}
"""By numpy's letter for each kind of value that would otherwise be cast to a meaningless float."""
_KINDS: dict[str, tuple[type, ...]] = {
    "M": (datetime.date, datetime.time, np.datetime64),
    "m": (datetime.timedelta, np.timedelta64),
    "c": (complex, np.complexfloating),
}


def from_pandas(*names: str) -> tuple[Any, ...]:
    """These attributes of pandas, or none if the user has not imported it."""
    pandas = sys.modules.get("pandas")
    return tuple([getattr(pandas, name) for name in names]) if pandas else ()


def numbers(given: object, label: str) -> Value:
    """A private float copy of a number, list, array or pandas object; None, NA and masked entries become NaN."""
    if type(given) is np.ndarray and given.dtype == float:
        return given.copy("K")
    if isinstance(given, float) or (isinstance(given, int) and given.bit_length() < sys.float_info.max_exp):
        return np.array(float(given))
    if isinstance(given, PointMass):
        given = given.value
    if isinstance(given, Distribution):
        name = type(given).__name__
        raise ModelError(
            f"{label} is a {name}. Add it as a variable of its own, g.add(name, {name}, ...), and pass that."
        )
    plain = _unmasked(given, label)
    with suppress(TypeError, ValueError):
        plain = np.asarray(plain)
    if type(plain) is np.ndarray:
        if plain.dtype.kind in _FIXES:
            raise ModelError(f"{label} holds {_FIXES[plain.dtype.kind]}.")
        if plain.dtype.kind in "fiub":
            return np.array(plain, float, order="K")
        if plain.dtype.kind == "O" and (found := _from_objects(plain, label)) is not None:
            return found
    raise ModelError(f"{label} must be a number or a rectangular array of numbers, not {given!r:.200}.")


def _unmasked(given: Any, label: str) -> Any:
    """With NaN for the masked entries of arrays at any depth, whose masks numpy would drop."""
    if isinstance(given, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(given), np.nan, numbers(given.filled(0), label))
    if isinstance(given, list | tuple):
        kinds = set(map(type, given))
        if kinds.intersection(from_pandas("Series")):
            common_index((f"{label}'s item {number}", item) for number, item in enumerate(given))
        if any(issubclass(kind, list | tuple | np.ma.MaskedArray) for kind in kinds):
            return [_unmasked(item, label) for item in given]
    return given


def _from_objects(array: Value, label: str) -> Value | None:
    """The floats that an array of Python objects stands for, or None if it holds something else."""
    kinds = set(map(type, array.flat))
    for letter, classes in _KINDS.items():
        if any(issubclass(kind, classes + (from_pandas("Period") if letter == "M" else ())) for kind in kinds):
            raise ModelError(f"{label} holds {_FIXES[letter]}.")
    if markers := kinds.intersection(map(type, (np.ma.masked, *from_pandas("NA")))):
        is_missing = np.array([type(entry) in markers for entry in array.flat]).reshape(array.shape)
        array = np.where(is_missing, np.nan, array)
    try:
        with suppress(TypeError, ValueError):
            return array.astype(float)
    except OverflowError:
        raise ModelError(f"{label} holds a whole number beyond 1.8e308, the largest float. Change its unit.") from None
    for place, entry in np.ndenumerate(array):
        if isinstance(entry, str) and not _is_number(entry):
            raise ModelError(
                f"{label} holds the text {entry!r:.40} at {list(place)}. If it comes from read_csv, give that "
                "na_values=, decimal=, thousands= or header=; for class names, pass their codes from pd.factorize."
            )
    return None


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


class RowIndex(NamedTuple):
    """The index of a pandas object, with the `label` that error messages call the object by."""

    label: str
    labels: Any


def common_index(labelled: Iterable[tuple[str, object]], known: RowIndex | None = None) -> RowIndex | None:
    """The index of the pandas objects among values that are paired by position. Differing ones are refused."""
    tables = from_pandas("Series", "DataFrame")
    for label, given in labelled:
        if isinstance(given, tables):
            known = known or RowIndex(label, given.index)
            if len(given) == len(known.labels) and not given.index.equals(known.labels):
                raise ModelError(
                    f"{label} and {known.label[0].lower()}{known.label[1:]} have different indexes, so their rows may "
                    "not belong together. Align them, as in y.loc[x.index], or pass .to_numpy() to pair by position."
                )
    return known
