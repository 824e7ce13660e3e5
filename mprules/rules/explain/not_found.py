"""The error of a failed lookup, which explains itself when it is shown."""

from functools import cached_property
from typing import TYPE_CHECKING

from mprules.rules.display import Displayable
from mprules.rules.resolve.request import Request

if TYPE_CHECKING:
    from mprules.rules.explain.near_miss import NearMissReport


class RuleNotFoundError(LookupError):
    """No rule serves `request`. `report` holds the diagnosis, the nearest rules and what to try.

    `context` says where in a model the request arose, and `advice` what to change there.
    """

    def __init__(self, request: Request, context: str = "", advice: str = "") -> None:
        super().__init__(request, context, advice)
        self.request = request
        self.context = context
        self.advice = advice
        self.place: object = None
        """The engine's node that made the request, until the advice has been worked out."""

    @cached_property
    def report(self) -> "NearMissReport":
        from mprules.rules.explain.near_miss import explain  # Only a failure pays for this import.

        return explain(self.request)

    def __str__(self) -> str:
        return Displayable.__repr__(self)  # type: ignore[arg-type]

    __rich__ = Displayable.__rich__
    _repr_html_ = Displayable._repr_html_
