"""The coordinates in which continuous variables are integrated."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mprules.numerics.frames import frame_of
from mprules.numerics.tables import Array, Quantity, Table


class Lifted(NamedTuple):
    """Values of all variables. Row i comes from the point `sources[i]`; a point may give no row, or several."""

    sources: Array
    table: Table
    log_jacobian: Array


class Space:
    """Every value of some continuous variables, in coordinates fitted to the distributions `guides`."""

    finds_every_point = True
    """If not, an integral for which `lift` gives no row is unknown, rather than zero."""

    def __init__(self, guides: Mapping[Quantity, Any]) -> None:
        self.frames = {variable: frame_of(variable, guide) for variable, guide in guides.items()}
        self.dimension = sum(frame.chart.size for frame in self.frames.values())

    def lift(self, known: Table, z: Array) -> Lifted:
        table, log_jacobian, start = dict(known), np.zeros(len(z)), 0
        for variable, frame in self.frames.items():
            table[variable], log_part = frame.values(z[:, start : start + frame.chart.size])
            log_jacobian += log_part
            start += frame.chart.size
        return Lifted(np.arange(len(z)), table, log_jacobian)
