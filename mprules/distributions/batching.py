"""Moving between distributions and batches of them."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from .base import Distribution
from .comparison import in_one_parametrisation
from .kept_logs import KeepsLogs, kept_logs
from .operations import prod

_D = TypeVar("_D", bound=Distribution)


def take(d: _D, index: Any) -> _D:
    """The element at an int, or the batch at a slice or an index array. Shared parameters stay shared."""
    return d if d.batch_size is None else d._taken(index)


def broadcast(d: _D, n: int) -> _D:
    """A batch of `n` in which every parameter has a batch axis. Shared ones are viewed, not copied."""
    if d.batch_size not in (None, n):
        raise ValueError(f"cannot broadcast a batch of {d.batch_size} to {n}")
    if isinstance(d, KeepsLogs) and d.batch_size == n and len(d.params) == 1:
        return d
    if isinstance(d, KeepsLogs) and (logs := d.kept_logs) is not None:
        return d.with_logs(*(np.broadcast_to(each, (n, *d.event_shape)) for each in (d.p, logs)))
    ranked = zip(d.params, d.param_ranks, strict=True)
    return d.with_params(*(p if np.ndim(p) > rank else np.broadcast_to(p, (n, *np.shape(p))) for p, rank in ranked))


def stack(elements: Sequence[_D]) -> _D:
    """One batch from unbatched distributions of one family and size. Anything else raises `TypeError`."""
    if not elements:
        raise TypeError("cannot stack an empty list of distributions")
    is_uniform = len({element.structure for element in elements}) == 1
    alike: Sequence[Any] | None = elements if is_uniform else in_one_parametrisation(elements)
    if alike is None:
        names = ", ".join(dict.fromkeys(type(element).__name__ for element in elements))
        raise TypeError(f"cannot stack distributions that have no parametrisation in common: {names}")
    first = alike[0]
    try:
        params = [np.array(column, order="F") for column in zip(*(element.params for element in alike), strict=True)]
    except ValueError:
        raise TypeError(f"cannot stack {type(first).__name__} distributions of different sizes") from None
    if any(param.ndim != rank + 1 for param, rank in zip(params, first.param_ranks, strict=True)):
        raise TypeError("cannot stack distributions that are batches already")
    stacked: _D = first.with_params(*params)
    if isinstance(stacked, KeepsLogs) and any(kept_logs(element) is not None for element in alike):
        return stacked.with_logs(stacked.p, np.array([element.natural[0] for element in alike], order="F"))
    return stacked


def prod_over_batch(d: Distribution, n: int) -> Distribution:
    """The product of the `n` elements of a batch, whose parameters may be partly or wholly shared.

    A class can offer a quicker way as its method `prod_over_batch(n)`; any other is halved with `prod`.
    """
    if n < 1 or d.batch_size not in (None, n):
        raise ValueError(f"cannot multiply {n} elements of a batch of {d.batch_size}")
    if n == 1:
        return take(d, 0)
    quick: Callable[[int], Distribution] | None = getattr(d, "prod_over_batch", None)
    if quick is not None:
        return quick(n)
    half = n // 2
    product = prod_over_batch(prod(take(d, slice(half)), take(d, slice(half, 2 * half))), half)
    return prod(product, take(d, n - 1)) if n % 2 else product
