"""Users' numbers, checked once on their way into a model."""

import math
from typing import Any

import numpy as np

from mprules.distributions import (
    ClassLabels,
    Domain,
    LinearConstraint,
    PointMass,
    Value,
    domains,
)
from mprules.distributions.class_labels import MANY_CLASSES
from mprules.distributions.elementwise import everywhere
from mprules.engine.batch.plate_values import FLAT, Message, MixedBatch, alike, select, where_present
from mprules.engine.errors import ModelError
from mprules.engine.model.plate_data import along_plate, padded
from mprules.engine.model.raw_data import numbers
from mprules.engine.model.variables import PlateAxis, Shape

_FLOAT = np.dtype(float)
_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})
_FEW_ENTRIES = 32


def total(array: Value) -> float:
    """The sum of all entries, as a quick test for NaN and infinity. For a few entries Python is faster than numpy."""
    return sum(array.ravel().tolist()) if array.size < _FEW_ENTRIES else float(np.add.reduce(array, None))


def _point_mass(array: Value, label: str, size: int | None) -> PointMass:
    """A point mass from a checked copy; in a plate of `size`, the first axis runs over the elements."""
    rank = array.ndim - (size is not None)
    if rank > 2 or not array.size:
        raise ModelError(f"{label} must be a number, a vector or a matrix, but has shape {array.shape}.")
    # Fortran order makes the batch axis contiguous, which is what lets numpy run fast over small events.
    return PointMass.of_rank(rank, array if size is None else np.asfortranarray(array))


def constant(array: Value, label: str, size: int | None = None) -> PointMass:
    """A point mass with no entry missing or infinite."""
    require_finite(array, label)
    return _point_mass(array, label, size)


def require_finite(array: Value, label: str) -> None:
    if not (math.isfinite(array) if not array.ndim else everywhere(np.isfinite(array))):
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        entry = f" at {where}" if where else ""
        raise ModelError(f"{label} is {array[tuple(where)]}{entry}. A constant must be finite, not NaN or infinite.")


def if_plain(given: Any, shape: Shape) -> Value | None:
    """Quickly, a finite number or vector of this shape, as floats of our own. None for anything else."""
    kind = type(given)
    if not shape:
        return float(given) if kind in _NUMBERS and math.isfinite(given) else None
    if kind is np.ndarray:
        if given.shape != shape or (given.dtype is not _FLOAT and given.dtype.type not in _NUMBERS):
            return None
        return given.astype(_FLOAT) if math.isfinite(sum(given.tolist())) else None
    is_vector = kind in (list, tuple) and (len(given),) == shape and _NUMBERS.issuperset(map(type, given))
    return np.array(given, _FLOAT) if is_vector and all(map(math.isfinite, given)) else None


def plain_point(plain: Value) -> PointMass:
    """The point mass of what `if_plain` gave."""
    return PointMass.of_rank(0 if type(plain) is float else 1, plain)


def observation(given: object, label: str, domain: Domain | None, shape: Shape, plate: PlateAxis | None) -> Message:
    """An observed value: a point mass, flat where NaN marks it missing, and a constraint where part of it is."""
    if plate is None:
        array, size = numbers(given, label), None
    else:
        array, size = along_plate(numbers(padded(given, label, plate), label), label, plate), plate.size
    rank = array.ndim - (size is not None)
    present, is_partial = None, False
    if not math.isfinite(total(array)):
        if np.isnan(array).all():
            return FLAT
        present, is_partial = _present(array, label, rank, domain)
    if rank == 0 and shape and domain is not None and domain.name == domains.one_hot.name:
        _check_labels(array, label, shape[0])
        if size and shape[0] >= MANY_CLASSES:
            labels = ClassLabels(shape[0], np.nan_to_num(array))
            return labels if present is None else where_present(present, labels)
        array, rank = (array[..., None] == np.arange(shape[0])).astype(float), 1
    if shape is not None and array.shape[array.ndim - rank :] != shape:
        raise _wrong_shape(array.shape[size is not None :], label, shape, plate.shape if plate else ())
    if is_partial:
        return _partly_observed(array)
    if present is not None and not present.all():
        array[~present] = array[present][0]  # A valid stand-in keeps element numbers right in the check below.
    value = _point_mass(array, label, size)
    if domain is not None:
        check_domain(value, domain, label)
    return value if present is None else where_present(present, value)


def _present(array: Value, label: str, rank: int, domain: Domain | None) -> tuple[Value, bool]:
    """Which values have any entry, and whether some of those lack another."""
    if np.isinf(array).any():
        raise ModelError(f"{label} holds an infinite value. Observations are finite; NaN marks a missing one.")
    missing, event = np.isnan(array), tuple(range(-rank, 0))
    partly = missing.any(event) & ~missing.all(event)
    is_free_vector = rank == 1 and (domain is None or domains.real_vector.name in [d.name for d in domain.alternatives])
    if partly.any() and not is_free_vector:
        element = f" at element {int(np.argmax(partly))}" if partly.ndim else ""
        raise ModelError(f"{label} is partly missing{element}, as only a real vector can be. Make all of it NaN.")
    return ~missing.all(event), bool(partly.any())


def _partly_observed(array: Value) -> Message:
    """Constraints on the entries that are present. In a plate, an element's label tells how many it has."""
    seen, identity = ~np.isnan(array), np.eye(array.shape[-1])
    if array.ndim == 1:
        return LinearConstraint(identity[seen], array[seen])
    array, counts = np.where(seen, array, 0.0), seen.sum(1)
    entries = np.argsort(~seen, axis=1, kind="stable")
    used = np.union1d(counts, [0, len(identity)])
    constraints = []
    for count in used[1:-1].tolist():
        own = entries[counts == count, :count]
        chosen = own[0] if (own == own[0]).all() else entries[:, :count]
        constraints.append(LinearConstraint(identity[chosen], np.take_along_axis(array, entries[:, :count], 1)))
    return MixedBatch(used.searchsorted(counts), (FLAT, *constraints, PointMass.of_rank(1, np.asfortranarray(array))))


def is_present(observed: object) -> Any:
    """Whether an observation has any entry; for a plate with gaps, element by element."""
    return observed.labels > 0 if type(observed) is MixedBatch else observed is not FLAT


def is_whole(observed: object) -> Any:
    """Whether it has all its entries."""
    if type(observed) is MixedBatch:
        return observed.labels == len(observed.parts) - 1
    return observed is not FLAT and type(observed) is not LinearConstraint


def _check_labels(labels: Value, label: str, classes: int) -> None:
    wrong = ~np.isnan(labels) & ((labels < 0) | (labels >= classes) | (labels != np.floor(labels)))
    if wrong.any():
        found, row = labels[wrong][0], f" Row {wrong.argmax()} is the first such." if wrong.ndim else ""
        missing = " pandas writes -1 for a missing category: make that NaN." if found == -1 else ""
        raise ModelError(f"{label} holds {found:g}, but class labels run from 0 to {classes - 1}.{row}{missing}")


def _wrong_shape(found: tuple[int, ...], label: str, shape: tuple[int, ...], axes: tuple[int, ...]) -> ModelError:
    found, expected = (*axes, *found), (*axes, *shape)
    several = not axes and found[1:] == shape
    hint = " For several observations, add the variable inside `with g.plate(n):`." if several else ""
    return ModelError(f"{label} has shape {found}, but the model's dimensions call for {expected}.{hint}")


def check_domain(value: object, domain: Domain, label: str) -> None:
    """Refuse a known value outside an interface's domain."""
    if type(value) is MixedBatch:
        for index, _ in alike([value], len(value.labels)):
            check_domain(select(value, index), domain, label)
    elif isinstance(value, ClassLabels) and any(each.name == domains.one_hot.name for each in domain.alternatives):
        return
    elif isinstance(value, PointMass) and all(
        each.test or each.rank != value.support.rank for each in domain.alternatives
    ):
        try:
            domain.check(value.value, label, value.batch_size is not None)
        except ValueError as error:
            raise ModelError(str(error)) from None


def shape_of(observed: Message) -> Shape:
    """The shape of one observed value, unless all are missing."""
    value = observed.parts[-1] if type(observed) is MixedBatch else observed
    return value.event_shape if isinstance(value, PointMass | LinearConstraint) else None
