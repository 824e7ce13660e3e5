"""Checking a constructor's arguments, and switching that off in hot loops."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar, Token
from functools import lru_cache

import numpy as np

from .domains import Domain, as_numbers
from .elementwise import Value
from .sizes import Axis, Size, SizeMismatch, solve

_BATCH = "batch_size"
_checking = ContextVar("checking", default=True)
is_checking = _checking.get


class unchecked:
    """Inside `with unchecked():`, constructors neither validate nor copy: they keep the arrays they are given."""

    __slots__ = ("_token",)
    _token: Token[bool]

    def __enter__(self) -> None:
        self._token = _checking.set(False)

    def __exit__(self, *_exception: object) -> None:
        _checking.reset(self._token)


def owned(value: object, domain: Domain, label: str, batched: bool | None = None) -> Value:
    """A checked private copy of a parameter. Unless `batched` says, one axis more than the domain's is a batch."""
    if type(value) is float:
        domain.check(value, label, bool(batched))
        return value
    array = as_numbers(value, label)
    if batched is None:
        batched = array.ndim == domain.rank + 1
    domain.check(array, label, batched)
    if domain.square:
        array = (array + array.mT) / 2
    return np.array(array, order="F" if batched else "C") if array.ndim else float(array)


def check_sizes_agree(family: str, domains: Mapping[str, Domain], params: Sequence[Value]) -> None:
    """Refuse parameters that differ in the batch's length or in a size tied by name."""
    arrays = [
        (name, domain.rank, domain.sizes, param.shape)
        for (name, domain), param in zip(domains.items(), params, strict=True)
        if type(param) is not float
    ]
    try:
        _solve_sizes(*arrays)
    except SizeMismatch as mismatch:
        raise ValueError(f"{family}: {mismatch}; make them agree") from None


@lru_cache(maxsize=1024)
def _solve_sizes(*arrays: tuple[str, int, tuple[Size, ...], tuple[int, ...]]) -> None:
    """Each array has its name, the rank and sizes of its domain, and its shape."""
    solve(
        Axis(size, length, name, shape)
        for name, rank, sizes, shape in arrays
        for size, length in zip((_BATCH,) * (len(shape) - rank) + sizes, shape, strict=False)
    )
