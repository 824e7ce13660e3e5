"""Running a model again, when an attempt shows that other parts of it should be eliminated."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from numpy.linalg import LinAlgError

from mprules.distributions import ImproperError
from mprules.engine.errors import LostDigitsError, TablesTooLargeError, UnsolvableError
from mprules.engine.run.options import Settings

_Result = TypeVar("_Result")


def attempted(attempt: Callable[[Settings], _Result], settings: Settings) -> _Result:
    """The result of the first attempt that needs no other strategy."""
    while True:
        strategy = settings.strategy
        try:
            return attempt(settings)
        except UnsolvableError as error:
            if error.culprit in strategy.ruled_out:
                raise
            strategy = replace(strategy, ruled_out=strategy.ruled_out | {error.culprit})
            if isinstance(error, TablesTooLargeError):
                strategy = replace(strategy, propagates_classes=True)
        except (LostDigitsError, ImproperError, LinAlgError):
            # Rounding can make a matrix singular, so these may be lost digits too.
            if strategy.solves_trees:
                raise
            strategy = replace(strategy, solves_trees=True)
        settings = replace(settings, strategy=strategy)
