"""Comparing results as distributions, and saying where they differ."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from mprules.distributions import Distribution, FactorizedCluster, convert, isclose

RTOL = 1e-8
ATOL = 1e-12


def assert_close(actual: object, expected: object, *, rtol: float = RTOL, atol: float = ATOL) -> None:
    """Assert that two distributions, in any parametrisations, or two numbers or arrays are the same."""
    __tracebackhide__ = True
    if lines := mismatch(actual, expected, rtol, atol):
        raise AssertionError("\n".join(lines))


def mismatch(actual: object, expected: object, rtol: float, atol: float, what: str = "result") -> list[str]:
    """The lines that describe how two results differ; none when they agree."""
    if isinstance(actual, Distribution) and isinstance(expected, Distribution):
        if isclose(actual, expected, rtol, atol):
            return []
        details = list(_distributions(actual, expected, rtol, atol))
    elif any(each is None or isinstance(each, Distribution) for each in (actual, expected)):
        if actual is expected:
            return []
        details = []
    elif not (details := list(_numbers("value", actual, expected, rtol, atol))):
        return []
    lines = [f"got:      {actual!r}", f"expected: {expected!r}", *details]
    return [f"The {what} differs (rtol={rtol:g}, atol={atol:g}).", *(f"  {line}" for line in lines)]


def _distributions(actual: Distribution, expected: Distribution, rtol: float, atol: float) -> Iterator[str]:
    if isinstance(actual, FactorizedCluster) and isinstance(expected, FactorizedCluster):
        yield from _clusters(actual, expected, rtol, atol)
        return
    with suppress(TypeError):
        actual = convert(actual, type(expected))
    if type(actual) is not type(expected):
        yield f"{type(actual).__name__} cannot be written as {type(expected).__name__}"
        return
    for name, ours, theirs in zip(expected.parameters, actual.params, expected.params, strict=False):
        yield from _numbers(name, ours, theirs, rtol, atol)


def _clusters(actual: FactorizedCluster, expected: FactorizedCluster, rtol: float, atol: float) -> Iterator[str]:
    if actual.blocks.keys() != expected.blocks.keys():
        yield f"blocks: got {list(actual.blocks)}, expected {list(expected.blocks)}"
        return
    for members, block in expected.blocks.items():
        if not isclose(actual.blocks[members], block, rtol, atol):
            yield from (f"{members} {line}" for line in _distributions(actual.blocks[members], block, rtol, atol))


def _numbers(name: str, actual: object, expected: object, rtol: float, atol: float) -> Iterator[str]:
    ours, theirs = np.asarray(actual, dtype=float), np.asarray(expected, dtype=float)
    if ours.shape != theirs.shape:
        yield f"{name}: got shape {ours.shape}, expected {theirs.shape}"
    elif len(wrong := np.argwhere(~np.isclose(ours, theirs, rtol=rtol, atol=atol))):
        index = tuple(wrong[0].tolist())
        label = f"{name}{list(index) if index else ''}"
        others = f" ({len(wrong)} of {ours.size} entries differ)" if len(wrong) > 1 else ""
        got, wanted = float(ours[index]), float(theirs[index])
        yield f"{label}: got {got:.12g}, expected {wanted:.12g}, off by {got - wanted:.3g}{others}"
