"""The items that `Stream.run` is given, each as a mapping from names to values."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from mprules.engine.errors import ModelError
from mprules.engine.model.raw_data import from_pandas
from mprules.engine.model.variables import Variable

_PLAIN = frozenset({float, int, np.float64, np.ndarray, list, tuple})


def rows(observations: Iterable[Any], waiting: Mapping[str, Variable]) -> Iterator[Mapping[str, object]]:
    """`waiting` holds the variables that wait for data. If there is just one, an item may be its value."""
    if isinstance(observations, Mapping):
        raise ModelError("Stream.run takes one item for each step. For a mapping of columns, pass pd.DataFrame(data).")
    only = next(iter(waiting)) if len(waiting) == 1 else None
    if isinstance(observations, from_pandas("DataFrame")):
        observations = _of_frame(observations, waiting, only)
    series = from_pandas("Series")
    for item in observations:
        is_named = type(item) not in _PLAIN and (
            isinstance(item, Mapping) or (isinstance(item, series) and only in item.index)
        )
        yield item if only is None or is_named else {only: item}


def _of_frame(frame: Any, waiting: Mapping[str, Variable], only: str | None) -> Iterable[Any]:
    """Columns go to the variables of their names. Once every variable has one, the other columns are not needed."""
    if all(name in frame.columns for name in waiting):
        frame = frame[list(waiting)]
    elif only is not None:
        is_number = frame.shape[1] == 1 and waiting[only].shape != (1,) and waiting[only].size is None
        return (row[0] if is_number else row for row in frame.itertuples(index=False, name=None))
    if not frame.columns.is_unique:
        raise ModelError(f"The DataFrame has several columns named {frame.columns[frame.columns.duplicated()][0]!r}.")
    names = list(frame.columns)
    return (dict(zip(names, row, strict=True)) for row in frame.itertuples(index=False, name=None))
