"""A model's variables and factors, and the arithmetic that makes unnamed ones."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Number
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np
from numpy.typing import NDArray

from mprules._text import abridged, member_label, suggestion
from mprules.engine.errors import ModelError
from mprules.engine.model.labels import Labels
from mprules.engine.model.operators import Operator
from mprules.engine.model.raw_data import RowIndex
from mprules.rules.spec.node import Factorisation, NodeSpec

Shape = tuple[int, ...] | None
"""The shape of one value, or None where the declarations do not tell."""
Slot = tuple[str, int | None]
"""An interface, and the index of a member if it is a group."""

PENDING = ...
"""The value of a variable whose data comes when the model runs."""

_SYMBOLS = {"add": " + ", "sub": " - ", "mul": " * ", "dot": " @ "}
_LABEL_DEPTH = 2
_MOST_TERMS = 4


class Site(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


_shared_site = lru_cache(maxsize=256)(Site)


def caller() -> Site:
    """The line that called our caller."""
    frame = sys._getframe(2)
    return _shared_site(frame.f_code.co_filename, frame.f_lineno)


class PlateAxis:
    """What variables know of their plate. The elements of a nested one are numbered row by row, along one axis."""

    length: int
    """The number of elements for each one of the `outer` plate."""
    size: int
    """The number of elements in all."""
    site: Site
    outer: PlateAxis | None = None
    own_labels: Labels | None = None
    index: RowIndex | None = None
    """That of the first pandas object to give its elements their values."""
    columns: RowIndex | None = None
    """For an inner plate, those of the first table to do so."""

    @property
    def nest(self) -> tuple[PlateAxis, ...]:
        """The plates round it, outermost first, and itself."""
        return (*self.outer.nest, self) if self.outer else (self,)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.outer.shape, self.length) if self.outer else (self.length,)


class Builder(Protocol):
    """What variables and plates ask of their `Model`."""

    site: Site
    variables: dict[str, Variable]
    open_plate: PlateAxis | None
    copies: dict[Hashable, Variable]
    indices: set[Variable]

    def operand(self, given: object, label: str | Variable) -> Variable: ...

    def operate(self, operator: Operator, operands: list[object], site: Site) -> Variable: ...

    def apply(self, function: Callable[..., Any], operands: Sequence[object], site: Site) -> Variable: ...

    def subscript(self, variable: Variable, index: tuple[object, ...], site: Site) -> Variable: ...

    def is_class(self, variable: Variable) -> bool: ...

    def derive(self, output: Variable, spec: NodeSpec, source: Variable, site: Site) -> Variable: ...


@dataclass(eq=False, repr=False, slots=True)
class Factor:
    """One use of a node. `variables` fill `slots`, the output first. It `defines` that, unless `g.factor` added it."""

    spec: NodeSpec
    slots: tuple[Slot, ...]
    variables: list[Variable]
    plate: PlateAxis | None
    site: Site
    algorithm: object
    factorisation: Factorisation | None
    defines: bool
    sources: NDArray[np.intp] | None = None
    """For `x[index]`: the element of x that each element of the output is."""

    def interface(self, position: int) -> str:
        return member_label(*self.slots[position])

    def __str__(self) -> str:
        return f"the {self.spec.name} node of {self.variables[0].label!r} (added at {self.site})"


@dataclass(eq=False, repr=False, slots=True)
class Variable:
    """A variable of a model. `+`, `-`, `*`, `/` and `@` make new, unnamed variables from it.

    `value` is None for a latent variable. Otherwise it is a point mass, flat where the observation is missing, or
    `PENDING`. A chain's `previous` variable has a `start` and `follows` the variable of that name.
    """

    model: Builder
    name: str | None
    plate: PlateAxis | None
    shape: Shape
    value: Any = None
    factor: Factor | None = None
    follows: str | None = None
    start: Variable | None = None
    has_function: bool = False
    """Whether a function node lies beneath it, with no named variable between."""

    __pandas_priority__ = 5000

    @property
    def size(self) -> int | None:
        """The number of elements, in a plate."""
        return self.plate.size if self.plate else None

    @property
    def is_constant(self) -> bool:
        return self.name is None and self.value is not None

    @property
    def is_unknown(self) -> bool:
        """Whether it is a latent random variable, or a function of one."""
        waiting, seen = [self], {self}
        while waiting:
            if (variable := waiting.pop()).value is None:
                if not (variable.factor and variable.factor.spec.is_deterministic):
                    return True
                waiting += (new := {*variable.factor.variables[1:]} - seen)
                seen |= new
        return False

    def followed(self) -> Variable:
        """For a chain's `previous` variable, the variable whose earlier element it is."""
        name, variables = str(self.follows), self.model.variables
        followed = variables.get(name)
        if followed and followed.plate and self.plate in followed.plate.nest[:-1]:
            raise ModelError(
                f"previous({name!r}) is taken along the plate at {self.plate and self.plate.site}, but {name!r} is in "
                "a plate inside that one. Make the chain's plate the inner one, and transpose its data."
            )
        if followed is None or followed.plate is not self.plate:
            members = [other for other, each in variables.items() if each.plate is self.plate]
            raise ModelError(
                f"The plate at {self.plate and self.plate.site} uses previous({name!r}), but never defines {name!r}. "
                f"{suggestion(name, members)}"
            )
        if None not in (followed.shape, self.shape) and followed.shape != self.shape:
            raise ModelError(f"The chain {name!r} has shape {followed.shape}, but its start has shape {self.shape}.")
        return followed

    @property
    def label(self) -> str:
        """The name or, for an unnamed variable, a short formula."""
        return self._label(_LABEL_DEPTH)

    def _label(self, depth: int) -> str:
        if self.name is not None:
            return self.name
        if self.follows is not None:
            return f"previous({self.follows})"
        if self.factor is None:
            if self.plate is None and self.shape == ():
                return f"{self.value.value:g}"
            return f"[{'x'.join(map(str, self.shape))}]" if self.shape else "[each]"
        if hasattr(self.factor.spec.node, "formula"):
            return f"{self.factor.spec.name}({', '.join(abridged(self.factor.spec.inputs, _MOST_TERMS))})"
        if layout := getattr(self.factor.spec.node, "layout", None):
            *switches, first = (each._label(depth) for each in self.factor.variables[1 : len(layout.shapes) + 1])
            return f"({first}, ...)[{', '.join(switches)}]"
        if (sources := self.factor.sources) is not None:
            source = self.factor.variables[1]
            is_repeated = source.plate is None or (self.plate and source.plate in self.plate.nest)
            return source._label(depth) + ("" if is_repeated else "[each]" if self.plate else f"[{sources[0]}]")
        if len(self.factor.variables) == 2:  # The same variable in another form.
            return self.factor.variables[1]._label(depth)
        if not depth:
            return "..."
        name, inputs = self.factor.spec.name, self.factor.variables[1:]
        is_matrix_product = name not in ("add", "sub") and len(inputs[0].shape or ()) == 2
        symbol = " @ " if is_matrix_product else _SYMBOLS[name]
        formula = symbol.join(abridged([each._label(depth - 1) for each in inputs[: _MOST_TERMS + 1]], _MOST_TERMS))
        return formula if depth == _LABEL_DEPTH else f"({formula})"

    def __repr__(self) -> str:
        return f"Variable({self.label!r})"

    def __add__(self, other: object) -> Variable:
        return self.model.operate(operator.add, [self, other], caller())

    def __radd__(self, other: object) -> Variable:
        starts_builtin_sum = type(other) is int and other == 0
        return self if starts_builtin_sum else self.model.operate(operator.add, [other, self], caller())

    def __sub__(self, other: object) -> Variable:
        return self.model.operate(operator.sub, [self, other], caller())

    def __rsub__(self, other: object) -> Variable:
        return self.model.operate(operator.sub, [other, self], caller())

    def __neg__(self) -> Variable:
        return self._times(-1.0, self, caller())

    def __mul__(self, other: object) -> Variable:
        return self._times(self, other, caller())

    def __rmul__(self, other: object) -> Variable:
        return self._times(other, self, caller())

    def __truediv__(self, other: object) -> Variable:
        divisor = self.model.operand(other, f"The divisor of {self.label!r}")
        if divisor.is_constant and not np.all(divisor.value.value):
            raise ModelError(f"{self.label!r} can be divided only by a number other than 0, not {divisor.label!r}.")
        if not divisor.is_constant or divisor.shape != ():
            return self.model.apply(np.divide, [self, divisor], caller())
        reciprocal = Variable(self.model, None, divisor.plate, (), divisor.value.with_params(1 / divisor.value.value))
        return self._times(reciprocal, self, caller())

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: object, **options: object) -> Variable:
        """numpy asks this for `array @ variable`, `np.exp(variable)` and the like."""
        name = ufunc.__name__
        if method != "__call__" or ufunc.nout != 1 or options:
            raise ModelError(
                f"This use of numpy's {name} on {self.label!r} is not built in. "
                "Put it in a function f, and write g.add(name, f, x)."
            )
        if name in ("add", "subtract"):
            return self.model.operate(operator.add if name == "add" else operator.sub, list(operands), caller())
        if name in ("multiply", "matmul"):
            return (self._times if name == "multiply" else self._matrix_product)(operands[0], operands[1], caller())
        return self.model.apply(ufunc, self._operands(*operands), caller())

    def __array_function__(
        self, function: Callable[..., Any], types: object, operands: tuple[object, ...], options: dict[str, object]
    ) -> object:
        """numpy would take a variable for one true object: `np.mean(x)` would be x, and `np.where(z, 1, 5)` 1."""
        if function in (np.shape, np.ndim):
            return self.shape if function is np.shape else len(self.shape or ())
        if function is np.dot and not options:
            first, second = self._operands(*operands)
            return (self._times if () in (first.shape, second.shape) else self._matrix_product)(first, second, caller())
        raise ModelError(
            f"numpy's {function.__name__} cannot take {self.label!r}. Apply it to data before t.each, and to one "
            "value of a variable in a function f, as in g.add(name, f, x). A plate's elements are x[0], x[1] and so on."
        )

    @property
    def __array_interface__(self) -> NoReturn:
        """numpy looks here for `array[z]`, which is the one chance to say more than its own IndexError."""
        if self.model.is_class(self):
            raise ModelError(
                f"numpy cannot hold {self.label!r} or index by it. Put constants in a plate, as in "
                "`with g.plate(2) as k: means = k.each([0, 3])`, and write means[z]. For a total, use Python's sum."
            )
        raise AttributeError("__array_interface__")

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Number):
            raise ModelError(
                f"{self.label!r} has no one value to compare with {other!r}. Compare data before t.each, and a "
                "variable in a function f, as in g.add(name, f, x)."
            )
        return self is other

    __hash__ = object.__hash__

    def __lt__(self, other: object) -> NoReturn:
        raise ModelError(
            f"{self.label!r} has no one value to compare. For the probability that one exceeds another, write "
            "g.add(name, GreaterThan, a, b); for the larger of them, g.add(name, Max, a, b)."
        )

    __le__ = __gt__ = __ge__ = __lt__

    def __pow__(self, other: object) -> Variable:
        return self.model.apply(np.power, self._operands(self, other), caller())

    def __rpow__(self, other: object) -> Variable:
        return self.model.apply(np.power, self._operands(other, self), caller())

    def __rtruediv__(self, other: object) -> Variable:
        return self.model.apply(np.divide, self._operands(other, self), caller())

    def __abs__(self) -> Variable:
        return self.model.apply(np.absolute, [self], caller())

    def __matmul__(self, other: object) -> Variable:
        return self._matrix_product(self, other, caller())

    def __rmatmul__(self, other: object) -> Variable:
        return self._matrix_product(other, self, caller())

    def _operands(self, *given: object) -> list[Variable]:
        return [each if each is self else self.model.operand(each, self) for each in given]

    def _times(self, left: object, right: object, site: Site) -> Variable:
        first, second = self._operands(left, right)
        ranks = [len(first.shape or ()), len(second.shape or ())]
        if ranks == [1, 1] and any(each.name is None and each.has_function for each in (first, second)):
            return self.model.apply(np.multiply, [first, second], site)
        if 2 in ranks or min(ranks) == 1:
            raise ModelError(
                f"{first.label} * {second.label} would be elementwise, which no node computes. Write @ for a matrix or "
                "dot product."
            )
        return self.model.operate(operator.mul, [second, first] if second.is_constant else [first, second], site)

    def _matrix_product(self, left: object, right: object, site: Site) -> Variable:
        first, second = self._operands(left, right)
        if () in (first.shape, second.shape):
            waiting = [each.name for each in (first, second) if each.shape == () and each.name and not each.factor]
            hint = f", or give its length, as in g.data({waiting[0]!r}, shape=(3,))" if waiting else ""
            raise ModelError(f"{first.label} @ {second.label} has a scalar operand. Write * to scale{hint}.")
        if len(first.shape or ()) == 2:
            return self.model.operate(operator.mul, [first, second], site)
        if len(second.shape or ()) < 2:
            return self.model.operate(operator.matmul, [first, second], site)
        raise ModelError(f"{first.label} @ {second.label} has its matrix on the right. Write matrix.T @ {first.label}.")

    def __getitem__(self, index: object) -> Variable:
        return self.model.subscript(self, index if isinstance(index, tuple) else (index,), caller())

    __iter__ = None


class _Subscripting(Variable):
    """It serves in subscripts. If it has a `fault`, it has no value or shape, and any other use raises that."""

    __slots__ = ("fault",)

    def __init__(self, model: Builder, plate: PlateAxis | None, value: Any) -> None:
        super().__init__(model, None, plate, (), value)
        self.fault = value if isinstance(value, str) else ""
        if self.fault:
            del self.value, self.shape

    def __getattr__(self, name: str) -> NoReturn:
        raise ModelError(self.fault) if name in ("value", "shape") else AttributeError(name)


class Column(_Subscripting):
    """A single value for each element of a plate. Its `entries` are as the user gave them, and may be labels."""

    __slots__ = ("entries",)

    def __init__(self, model: Builder, plate: PlateAxis | None, entries: NDArray[Any], value_or_fault: Any) -> None:
        super().__init__(model, plate, value_or_fault)
        self.entries = entries

    def _label(self, depth: int) -> str:
        return "[each]" if self.fault else super()._label(depth)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            raise ModelError(f"Compare the data itself, as in t.each(column == {other!r}).")
        return super().__eq__(other)

    __hash__ = object.__hash__


class Row(_Subscripting):
    """A variable of nested plates with the first entries of its index, as in `x[i]` of `x[i][j]`."""

    __slots__ = ("index", "whole")

    def __init__(self, whole: Variable, index: tuple[object, ...]) -> None:
        fault = f"{whole.label!r} needs an index for each of its closed plates, as in x[i, j], but has {len(index)}."
        super().__init__(whole.model, None, fault)
        self.whole, self.index = whole, index

    def __getitem__(self, index: object) -> Variable:
        rest = index if isinstance(index, tuple) else (index,)
        return self.model.subscript(self.whole, (*self.index, *rest), caller())

    def _label(self, depth: int) -> str:
        return f"{self.whole.label}[...]"


def require_distinct(variables: list[Variable]) -> None:
    """Refuse a latent variable that is on one node twice."""
    seen = set()
    for variable in variables:
        if variable in seen and variable.value is None:
            raise ModelError(
                f"{variable.label!r} is used twice on one node, whose messages would treat the two as independent. "
                "Use it once, as in 2 * x for x + x, or in NormalMeanPrecision(x, tau[z]) for components that share it."
            )
        seen.add(variable)
