"""`x[index]`: an element of a plate, from outside that plate, or else an entry of a vector."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mprules.distributions import PointMass
from mprules.engine.errors import ModelError
from mprules.engine.model.arguments import domain_of
from mprules.engine.model.copies import element, own_elements
from mprules.engine.model.labels import Labels, entries_of, positions
from mprules.engine.model.variables import Column, PlateAxis, Row, Site, Variable


class Places(NamedTuple):
    """A position along one axis for each element of `plate`."""

    positions: NDArray[np.intp]
    plate: PlateAxis | None

    def over(self, inner: PlateAxis | None) -> NDArray[np.intp]:
        return self.positions if inner is self.plate else self.positions[own_elements(self.plate, inner)]


def subscripted(variable: Variable, index: tuple[object, ...], site: Site) -> Variable:
    """The index has an entry for each of the variable's plates that is closed, and then one for a vector's entry."""
    closed = closed_plates(variable)
    if len(index) < len(closed):
        return Row(variable, index)
    if closed:
        variable = _element(variable, closed, index[: len(closed)], site)
    for subscript in index[len(closed) :]:
        variable = _entry(variable, subscript, site)
    return variable


def closed_plates(variable: Variable) -> list[PlateAxis]:
    """Those of the variable's plates that the model is not inside now, outermost first."""
    here = variable.model.open_plate
    return [each for each in variable.plate.nest if not (here and each in here.nest)] if variable.plate else []


def innermost(plates: Iterable[PlateAxis | None]) -> PlateAxis | None:
    """Of plates that are all open."""
    return max(filter(None, plates), key=lambda plate: len(plate.nest), default=None)


def _element(variable: Variable, closed: list[PlateAxis], index: tuple[object, ...], site: Site) -> Variable:
    places = [_places(variable, each, axis.length, axis.own_labels) for each, axis in zip(index, closed, strict=True)]
    plate = innermost([closed[0].outer, *(each.plate for each in places)])
    sources = own_elements(closed[0].outer, plate)
    for each, axis in zip(places, closed, strict=True):
        sources = sources * axis.length + each.over(plate)
    return element(variable, sources, plate, site)


def _entry(variable: Variable, subscript: object, site: Site) -> Variable:
    model, shape = variable.model, variable.shape
    if shape is None or len(shape) != 1:
        what = "is a matrix" if shape else "has no entries" if shape == () else "has no known length"
        advice = " Its elements are indexed from outside its plate, once that is closed." if variable.plate else ""
        raise ModelError(f"{variable.label!r} {what}, so it cannot take the index {subscript!r:.60}.{advice}")
    if isinstance(subscript, slice):
        if not len(rows := np.eye(shape[0])[subscript]):
            raise ModelError(f"The slice {subscript} takes none of the {shape[0]} entries of {variable.label!r}.")
        return model.operand(rows, variable) @ variable
    found = _places(variable, subscript, shape[0], None)
    units = (found.positions[:, None] == np.arange(shape[0])).astype(float, "F")
    unit = Variable(model, None, found.plate, shape, PointMass.of_rank(1, units if found.plate else units[0]))
    return model.apply(np.vecdot, [unit, variable], site) if domain_of(variable).is_choice else unit @ variable


def _places(variable: Variable, subscript: object, length: int, labels: Labels | None) -> Places:
    if isinstance(subscript, Places):
        return subscript
    what, here = repr(variable.label), variable.model.open_plate
    plate = (
        subscript.plate if isinstance(subscript, Column) else subscript if isinstance(subscript, PlateAxis) else None
    )
    if plate is not None and not (here and plate in here.nest):
        raise ModelError(f"The index of {what} belongs to the plate at {plate.site} and cannot be used outside it.")
    if isinstance(subscript, Column):
        entries = subscript.entries.reshape(plate.shape if plate else ())
    elif isinstance(subscript, PlateAxis):
        if labels is None and subscript.length <= length:
            return Places(np.arange(subscript.size) % subscript.length, plate)
        entries = np.broadcast_to(_own_entries(subscript, labels), subscript.shape)
    elif isinstance(subscript, Variable):
        raise ModelError(
            f"The index of {what} is {subscript.label!r}, which is neither a class variable nor data as given. "
            "Work it out in numpy, and write x[t.each(index)]."
        )
    elif isinstance(subscript, slice) or subscript is ... or (entries := entries_of(subscript)).ndim:
        raise ModelError(
            f"The index of {what} is {subscript!r:.60}, but it takes one element at a time. "
            "For several, write x[t.each(index)] inside `with g.plate(len(index)) as t:`."
        )
    return Places(positions(entries, length, labels, what).reshape(-1), plate)


def _own_entries(plate: PlateAxis, wanted: Labels | None) -> NDArray[np.generic]:
    """A plate as an index stands for its labels, if both sides have some, and else for its positions."""
    if wanted is None:
        return np.arange(plate.length)
    keys = plate.own_labels.keys if plate.own_labels else wanted.keys[: plate.length]
    return np.fromiter([*keys, *range(len(keys), plate.length)], object)
