"""Recognising a fitted number, and writing it as a person would."""

import inspect
import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property

import numpy as np

from mprules.distributions import Value
from mprules.rules.spec.node import NodeSpec

_ROUNDING = 2e-12
_NORMALISER = "0.5 * math.log(2 * math.pi)"
_SHORT_DECIMAL = 7
"""A number of up to this many significant digits is written out."""
_LARGEST_DENOMINATOR, _MOST_HINTS = 200, 8
_LOOSEST_FORMULA = 1e-9
"""A number known less well than this, relatively, would match some formula by chance."""


def _mentioned(function: object, depth: int = 2) -> Iterator[object]:
    """The values that a function's code names. They only suggest formulas, which its values must then bear out."""
    yield from getattr(function, "keywords", {}).values()
    if inspect.isfunction(function) and depth:
        scopes = inspect.getclosurevars(function)
        named = [*scopes.nonlocals.values(), *scopes.globals.values(), *(function.__defaults__ or ())]
        yield from (*function.__code__.co_consts, *named)
        yield from (value for each in named for value in _mentioned(each, depth - 1))


class Constants:
    def __init__(self, spec: NodeSpec) -> None:
        numbers = [each for each in _mentioned(spec.logpdf or spec.function) if isinstance(each, int | float)]
        self.hints = list(dict.fromkeys(abs(float(x)) for x in numbers if 0 < abs(x) < 1e300))[:_MOST_HINTS]

    @cached_property
    def _terms(self) -> tuple[list[str], Value]:
        """Small multiples of well-known constants and of functions of the hints, simplest first."""
        plain = {f"{x:.12g}": x for x in (2.0, *self.hints) if x != 1 and _digits(x, _ROUNDING * x) <= _SHORT_DECIMAL}
        named = {
            "math.log(2 * math.pi)": math.log(math.tau),
            "math.log(math.pi)": math.log(math.pi),
            "math.pi": math.pi,
        }
        for function in (math.log, math.sqrt, math.lgamma):
            named |= {f"math.{function.__name__}({text})": function(x) for text, x in plain.items()}
        for function in (math.log, math.lgamma):
            named |= {f"math.{function.__name__}({x + 1:.12g})": function(x + 1) for x in plain.values()}
        multiples = {"": 1.0, "0.5 * ": 0.5} | {f"{text} * ": x for text, x in plain.items()}
        terms = {f"{multiple}{text}": a * b for multiple, a in multiples.items() for text, b in named.items()}
        for text, x in plain.items():
            terms |= {f"1 / {text}": 1 / x, f"1 / {text}**2": x**-2, f"0.5 / {text}**2": x**-2 / 2, f"{text}**2": x * x}
            terms |= {f"math.pi / {text}": math.pi / x, f"{text} / math.pi": x / math.pi}
        for degrees in (30, 45, 60, *plain.values()):
            for function in (math.cos, math.sin):
                terms[f"math.{function.__name__}({degrees:.12g})"] = function(degrees)
                terms[f"math.{function.__name__}(math.radians({degrees:.12g}))"] = function(math.radians(degrees))
        terms |= {"math.pi / 180": math.pi / 180, "180 / math.pi": 180 / math.pi}
        texts = [sign + text for text in terms for sign in ("", "-")]
        return texts, np.outer(list(terms.values()), (1, -1)).ravel()

    def recognise(self, value: float, error: float = 0.0) -> tuple[float, str]:
        """The simplest number within `error` of a value, and its code."""
        error = max(error, _ROUNDING * abs(value))
        digits = _digits(value, error)
        decimal = float(f"{value:.{digits}g}")
        if digits > _SHORT_DECIMAL and error < _LOOSEST_FORMULA * abs(value):
            fraction = Fraction(value).limit_denominator(_LARGEST_DENOMINATOR)
            if abs(fraction - value) <= error:
                return float(fraction), f"{fraction.numerator} / {fraction.denominator}"
            texts, terms = self._terms
            for i in np.flatnonzero(abs(terms - value) <= error):
                return float(terms[i]), texts[i]
            logs = [i for i, text in enumerate(texts) if "math.l" in text]
            pairs = np.argwhere(abs(terms[logs, None] + terms[logs] - value) <= error)
            for i, j in sorted(pairs, key=lambda pair: (_NORMALISER not in texts[logs[pair[0]]], sum(pair))):
                return float(terms[logs[i]] + terms[logs[j]]), _sum(texts[logs[i]], texts[logs[j]])
        return decimal, repr(decimal + 0.0).removesuffix(".0")

    def text(self, value: float) -> str:
        return self.recognise(float(value))[1]

    def array(self, values: Value) -> str:
        return f"[{', '.join(map(self.array, values))}]" if np.ndim(values) else self.text(values)


def _sum(first: str, second: str) -> str:
    """Two terms as one factor, whose bracket never opens with a minus."""
    if first.startswith("-") and second.startswith("-"):
        return f"-({first[1:]} + {second[1:]})"
    first, second = (second, first) if first.startswith("-") else (first, second)
    return f"({first} + {second})".replace("+ -", "- ")


def _digits(value: float, error: float) -> int:
    return next((digits for digits in range(1, 17) if abs(float(f"{value:.{digits}g}") - value) <= error), 17)
