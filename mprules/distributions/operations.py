"""The open tables `prod`, `prod_logscale`, `divide` and `convolve`. Add with `@prod.register(First, Second)`."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from multipledispatch import Dispatcher

from .base import Distribution
from .domains import RANK_NAMES
from .errors import MissingOperationError

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Operation(Dispatcher):  # type: ignore[misc]
    """A `multipledispatch` table on two distributions that explains a missing pair."""

    def __init__(self, name: str, doc: str, advice: str = "") -> None:
        super().__init__(name, doc)
        self.registrations: list[tuple[tuple[type, ...], Callable[..., Any]]] = []
        """Every entry in order, also one that a later entry overwrote."""
        self._advice = advice
        self.resolved: dict[tuple[type, type], Callable[[Any, Any], Any]] = {}

    def add(self, signature: tuple[Any, ...], func: Callable[..., Any]) -> None:
        super().add(signature, func)
        if all(isinstance(each, type) for each in signature):
            self.registrations.append((signature, func))
        self.resolved.clear()

    def register(self, first: Any, second: Any) -> Callable[[_Function], _Function]:
        """Enter a function for this pair of types. A tuple of types stands for each of them."""

        def enter(function: _Function) -> _Function:
            self.add((first, second), function)
            return function

        return enter

    def commutative(self, first: Any, second: Any) -> Callable[[_Function], _Function]:
        """Enter a function for this pair of types, in either order."""

        def enter(function: _Function) -> _Function:
            self.add((second, first), wraps(function)(lambda a, b: function(b, a)))
            self.add((first, second), function)
            return function

        return enter

    def __call__(self, a: Distribution, b: Distribution) -> Any:
        types = type(a), type(b)
        function = self.resolved.get(types)
        if function is None:
            function = self.dispatch(*types)
            if function is None:
                raise self.missing(a, b)
            self.resolved[types] = function
        return function(a, b)

    def missing(self, a: object, b: object) -> MissingOperationError:
        """The error for a pair that has no entry."""
        if not (isinstance(a, Distribution) and isinstance(b, Distribution)):
            wrong = b if isinstance(a, Distribution) else a
            return MissingOperationError(
                f"{self.name} takes distributions, but got {wrong!r:.80}; write a known value as PointMass(x)"
            )
        pair = f"{type(a).__name__}, {type(b).__name__}"
        first, second = a.support.rank, b.support.rank
        if first != second:
            return MissingOperationError(
                f"{self.name}({pair}) is not defined, because the shapes differ: "
                f"a value of the first is {RANK_NAMES[first]}, but one of the second is {RANK_NAMES[second]}"
            )
        advice = f"Define it with @{self.name}.register({pair}){self._advice}"
        if not first and a.support.bounds != b.support.bounds:
            advice = (
                f"A value of the first is {a.support.requirement}, but one of the second is {b.support.requirement}, "
                f"so a link such as np.exp or scipy.special.expit may be missing. If not: {advice}"
            )
        return MissingOperationError(f"{self.name}({pair}) is not defined. {advice}")


prod = Operation(
    "prod",
    "The normalised product of two messages on one variable.",
    ", or multiply two univariate densities numerically with prod(LogPdf.of(a), b)",
)
prod_logscale = Operation("prod_logscale", "The logarithm of the integral of the product of two messages.")
divide = Operation("divide", "The message that gives the first when multiplied by the second. It may be improper.")
convolve = Operation("convolve", "The distribution of the sum of two independent variables.")


@prod_logscale.register(Distribution, Distribution)
def logscale_at_mean(a: Distribution, b: Distribution) -> Any:
    """a(x) b(x) = scale * product(x) at every x, so any point inside the support gives the scale."""
    a.require_proper("log scale in a product")
    b.require_proper("log scale in a product")
    product = prod(a, b)
    x = product.mean
    if product.support.discrete:
        x = product.mode if hasattr(product, "mode") else x // 1
    return a.logpdf(x) + b.logpdf(x) - product.logpdf(x)
