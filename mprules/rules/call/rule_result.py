"""What a call returns."""

from collections.abc import Mapping, Sequence
from typing import Any

from mprules.rules.display import Displayable
from mprules.rules.resolve.request import Request
from mprules.rules.spec.rule import Kind, Rule, Scaled, Undefined
from mprules.rules.spec.selectors import Read


def for_total(rule: Rule, k: int | None, arguments: Sequence[object], keywords: Mapping[str, object]) -> object:
    """Runs a rule that asks for `only_total`, where nothing is wanted of a batch but its sum or its product."""
    return rule.function(*arguments, **{**keywords, "only_total": True})


class RuleResult(Displayable):
    """A rule's `value`, with the `rule` that made it. `rule` is None for a joint that needed none."""

    __slots__ = ("_arguments", "_keywords", "_logscale_found", "_reads", "_returned", "request", "rule", "value")

    def __init__(
        self,
        returned: object,
        rule: Rule | None,
        request: Request,
        reads: Sequence[Read],
        arguments: Sequence[object],
        keywords: Mapping[str, object],
    ) -> None:
        self.value: Any = returned.value if type(returned) is Scaled else returned
        self.rule = rule
        self.request = request
        self._returned = returned
        self._reads = reads
        self._arguments = arguments
        self._keywords = keywords

    @property
    def inputs(self) -> dict[Read, Any]:
        """What was read: a distribution or a `Group` for each selector."""
        return dict(zip(self._reads, self._arguments, strict=True))

    @property
    def value_for_total(self) -> Any:
        """What the rule gives where only the batch's total is wanted: `value`, unless it asks for `only_total`."""
        if self.rule is None or "only_total" not in self.rule.extras:
            return self.value
        returned = for_total(self.rule, None, self._arguments, self._keywords)
        return returned.value if type(returned) is Scaled else returned

    @property
    def logscale(self) -> Any:
        """The log of the message's normalising constant, or None where that is undefined."""
        return None if isinstance(logscale := self.logscale_or_undefined(), Undefined) else logscale

    @property
    def logscale_reason(self) -> str | None:
        """Why `logscale` is undefined, if it is."""
        return logscale.reason if isinstance(logscale := self.logscale_or_undefined(), Undefined) else None

    def logscale_or_undefined(self) -> Any:
        if self.rule is None or self.request.kind is not Kind.MESSAGE:
            return Undefined("only a message has a log scale")
        if not hasattr(self, "_logscale_found"):
            self._logscale_found = self.rule.logscale_of(self._returned, self._arguments, self._keywords)
        return self._logscale_found
