"""The cells that hold a variable to a family, or to its mode."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

from mprules.distributions import (
    Distribution,
    ExponentialFamily,
    Flat,
    ImproperError,
    LogPdf,
    Nonconjugate,
    PointMass,
    convert,
    divide,
)
from mprules.engine.batch.plate_values import FLAT
from mprules.engine.cells.cell import Cell, Elementwise, Finder
from mprules.engine.errors import UnsolvableError
from mprules.engine.topology.vertices_and_nodes import Vertex
from mprules.numerics.modes import mode_of, with_plain_mode
from mprules.numerics.projection import multiplied, projection
from mprules.numerics.tables import OutOfReach


class Projecting(Elementwise):
    """A step on the way to the projection of `vertex` onto `target`: a family, or a parametrisation of one."""

    __slots__ = ("target", "vertex")

    def __init__(
        self, vertex: Vertex, target: Any, size: int | None, inputs: Sequence[Cell] = (), find: Finder | None = None
    ) -> None:
        super().__init__(inputs, size, find)
        self.vertex, self.target = vertex, target

    def describe(self) -> str:
        return f"the projection of {self.vertex.variable.label!r} onto {self.target.__name__}"


class InFamily(Elementwise):
    """Passes a message on. If it is outside the family, the run starts again with a site for its `kind` of sender."""

    __slots__ = ("_accepted", "_kind")

    def __init__(self, message: Cell, family: type[ExponentialFamily], kind: Hashable) -> None:
        super().__init__([message], message.size)
        self._accepted, self._kind = (family, Flat, PointMass), kind

    def apply(self, values: list[Any], size: int | None) -> Any:
        if not isinstance(values[0], self._accepted):
            raise UnsolvableError(f"a {type(values[0]).__name__} message needs projecting", self._kind)
        return values[0]


class Multipliable(Elementwise):
    """A univariate message in a form that has a product over a plate."""

    __slots__ = ()

    def apply(self, values: list[Any], size: int | None) -> Any:
        (message,) = values
        has_product = isinstance(message, ExponentialFamily | Nonconjugate | Flat | PointMass)
        return message if has_product or message.support.discrete else LogPdf.of(message)


class TiltedProjection(Projecting):
    """The projection of the product of its inputs: a cavity, and the messages that a site stands for."""

    __slots__ = ()

    def apply(self, values: list[Any], size: int | None) -> Any:
        if not (messages := [each for each in values if each is not FLAT]):
            return FLAT
        try:
            return projection(messages, self.target.family)
        except ImproperError as error:
            cavity = values[0]
            is_spoilt = cavity is not FLAT and not cavity.is_proper
            advice = " The other messages are improper together; damping= may keep them proper." * is_spoilt
            raise ImproperError(f"it does not exist. {error}.{advice}") from None
        except OutOfReach as error:
            raise ImproperError(f"it may not exist, and cannot be computed: {error}.") from None


class Site(Projecting):
    """The projection divided by the cavity. The projection starts as a prior or flat, and the cavity flat."""

    __slots__ = ()

    def apply(self, values: list[Any], size: int | None) -> Any:
        marginal, cavity = values
        if marginal is FLAT or isinstance(cavity, PointMass):
            return FLAT
        if isinstance(marginal, PointMass):
            return marginal
        if isinstance(marginal, self.target.family):
            return divide(marginal, cavity)
        with suppress(ImproperError, OutOfReach):
            return projection([marginal], self.target.family)
        return FLAT


class Marginal(TiltedProjection):
    """Its input as a proper member of the family, in the parametrisation that was asked for."""

    __slots__ = ()

    def apply(self, values: list[Any], size: int | None) -> Any:
        if not isinstance(values[0], Distribution) or (values[0] is FLAT and self.vertex.needed is not True):
            return values[0]
        marginal = super().apply([FLAT, *values], size)
        if not marginal.is_proper:
            raise ImproperError(f"it does not exist. The marginal {marginal!r} is improper.")
        is_as_asked = self.target is self.target.family or isinstance(marginal, PointMass)
        return marginal if is_as_asked else convert(marginal, self.target)


class Objective(Projecting):
    """The product of its inputs, or a stand-in with the same mode. `check` refuses one whose mode misleads."""

    __slots__ = ("_check",)

    def __init__(self, vertex: Vertex, inputs: Sequence[Cell], check: Callable[[Distribution], None]) -> None:
        super().__init__(vertex, PointMass, vertex.size, inputs)
        self._check = check

    def apply(self, values: list[Any], size: int | None) -> Any:
        if (product := multiplied(values)) is FLAT:
            return FLAT
        self._check(product)
        return with_plain_mode(product)


class Mode(Projecting):
    """That of its first input, as a point mass."""

    __slots__ = ()

    def apply(self, values: list[Any], size: int | None) -> Any:
        is_dropped = values[0] is FLAT and self.vertex.needed is not True
        return values[0] if is_dropped or not isinstance(values[0], Distribution) else mode_of(values[0])
