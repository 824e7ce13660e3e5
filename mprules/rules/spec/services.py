"""Services: what a rule asks for by a keyword-only parameter, and a caller supplies in `ctx`."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from mprules._text import suggestion

CALL_EXTRAS = ("k", "algorithm", "logscales", "only_total")
"""Keyword-only parameters that the call itself fills."""

TINY = 1e-12


class MatrixCorrection(Protocol):
    """Repairs a precision that may be singular: a matrix (`rank=2`) or a scalar (`rank=0`), batched or not."""

    def __call__(self, precision: Any, rank: int = 2) -> Any: ...


def replace_zero_diagonal(precision: Any, rank: int = 2) -> Any:
    """The `matrix_correction` of direct calls: exact zeros on the diagonal become 1e-12."""
    if isinstance(precision, float):
        return precision or TINY
    if rank and precision.ndim == 2:
        entries = precision.diagonal().tolist()
        if 0 not in entries:
            return precision
        corrected = precision.astype(float)
        for index, entry in enumerate(entries):
            corrected[index, index] = entry or TINY
        return corrected
    diagonal = precision.diagonal(0, -2, -1) if rank else precision
    if np.count_nonzero(diagonal) == np.size(diagonal):
        return precision
    correction = np.where(diagonal == 0, TINY, 0.0)
    return precision + (correction[..., None] * np.eye(precision.shape[-1]) if rank else correction)


def no_correction(precision: Any, rank: int = 2) -> Any:
    """The `matrix_correction` of models: beside a vague prior, even 1e-12 would count as an observation."""
    return precision


_DEFAULTS: dict[str, Callable[[], object]] = {
    "rng": np.random.default_rng,
    "matrix_correction": lambda: replace_zero_diagonal,
}


def define_service(name: str, default: Callable[[], object]) -> None:
    """Let rules ask for `name`; `default()` makes its value where `ctx` has none."""
    if name in CALL_EXTRAS:
        raise ValueError(f"{name!r} is filled by the call itself; choose another name for the service.")
    _DEFAULTS[name] = default


def service_names() -> list[str]:
    return list(_DEFAULTS)


class Services(dict[str, Any]):
    """A caller's `ctx`, with defaults made on first use."""

    def __init__(self, ctx: Mapping[str, object] | None = None) -> None:
        if ctx is not None and not isinstance(ctx, Mapping):
            raise TypeError(f"ctx= maps the names of services to their values, as in ctx={{'rng': rng}}, not {ctx!r}.")
        if ctx:
            for name in ctx.keys() - _DEFAULTS.keys():
                raise ValueError(f"ctx names {name!r}, which is not a service. {suggestion(name, _DEFAULTS)}")
            self.update(ctx)
            if isinstance(seed := ctx.get("rng"), int):
                self["rng"] = np.random.default_rng(seed)

    def __missing__(self, name: str) -> object:
        return self.setdefault(name, _DEFAULTS[name]())
