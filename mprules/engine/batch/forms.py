"""Taking a distribution apart into its numbers, and putting other numbers in their place."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from mprules.distributions import Composite, Distribution, Flat, Value
from mprules.distributions.kept_logs import KeepsLogs, kept_logs

_AGREEMENT = 1e-8
"""Two ways to compute one step may differ by this share of a parameter's largest entry."""


class Form:
    """All of a value but its numbers, which are its parameters and any logarithms that it keeps."""

    __slots__ = ("_has_logs", "_parts", "_template", "key", "make", "shapes")

    def __init__(self, value: Any) -> None:
        self._template = value
        self._parts = [*map(Form, value.parts)] if isinstance(value, Composite) else None
        self._has_logs = self._parts is None and kept_logs(value) is not None
        self.shapes: list[tuple[int, ...]] = []
        """Those of the numbers of one element."""
        self.make: Any = None
        """Gives a value of a plain family from its numbers."""
        if self._parts is not None:
            self.shapes = [shape for part in self._parts for shape in part.shapes]
        elif isinstance(value, Distribution):
            ranked = zip(value.params, value.param_ranks, strict=False)
            self.shapes = [param.shape[-rank:] if rank else () for param, rank in ranked] * (1 + self._has_logs)
            if self.shapes:
                is_plain = type(value).with_params is Distribution.with_params
                self.make = value.unvalidated if is_plain else value.with_params
                if isinstance(value, KeepsLogs) and self._has_logs:
                    self.make = value.with_logs
        structure = value.structure if isinstance(value, Distribution) else id(value)
        self.key: Hashable = structure, *self.shapes, *(part.key for part in self._parts or ())

    @property
    def is_opaque(self) -> bool:
        """Whether some part is known only by its identity, which another object may have once it is gone."""
        if self._parts is not None:
            return any(part.is_opaque for part in self._parts)
        return not (self.shapes or isinstance(self._template, Flat | None))

    def numbers(self, value: Any) -> list[Value]:
        if self._parts is not None:
            return [each for form, part in zip(self._parts, value.parts, strict=True) for each in form.numbers(part)]
        return [*value.params, *(value.natural if self._has_logs else ())] if self.shapes else []

    def build(self, numbers: Iterator[Value]) -> Any:
        """The value with the next of these numbers, which may be batched or traced."""
        if self.make:
            return self.make(*islice(numbers, len(self.shapes)))
        if self._parts is not None:
            return self._template.with_parts([part.build(numbers) for part in self._parts])
        return self._template

    def matches(self, numbers: Sequence[Value], expected: Any) -> bool:
        """Whether these numbers, in this form, are the `expected` value to rounding error."""
        other = Form(expected)
        if other.key != self.key and not (self._has_logs and type(expected) is type(self._template)):
            return False
        return all(map(_agree, numbers, self.numbers(expected)))


def _agree(found: Value, expected: Value) -> bool:
    pairs = list(zip(np.ravel(found).tolist(), np.ravel(expected).tolist(), strict=False))
    allowed = _AGREEMENT * max((abs(y) for _, y in pairs if abs(y) < np.inf), default=0.0)
    return np.shape(found) == np.shape(expected) and all(x == y or abs(x - y) <= allowed for x, y in pairs)
