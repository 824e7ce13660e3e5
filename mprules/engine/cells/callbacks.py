"""Callbacks around each rule call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from mprules._text import suggestion
from mprules.engine.errors import ModelError
from mprules.rules.spec.rule import Rule

EVENTS = ("before_rule", "after_rule")


@dataclass(slots=True)
class RuleCall:
    """What a callback receives. `annotations` stay with the message, and `result` is None before the call."""

    rule: Rule
    node: str
    """The variable that the node defines."""
    target: str | None
    inputs: dict[str, Any]
    annotations: dict[str, Any] = field(default_factory=dict)
    result: Any = None


Callbacks = Mapping[str, Callable[[RuleCall], object]]


def checked_callbacks(callbacks: Callbacks | None) -> Callbacks:
    if callbacks is not None and not isinstance(callbacks, Mapping):
        raise ModelError(f"callbacks= maps events to functions, as in {{'after_rule': print}}, not {callbacks!r:.80}.")
    for event, callback in (callbacks or {}).items():
        if event not in EVENTS:
            raise ModelError(f"callbacks names the unknown event {event!r}. {suggestion(event, EVENTS)}")
        if not callable(callback):
            raise ModelError(f"callbacks[{event!r}] must be a function, not {callback!r:.80}.")
    return dict(callbacks or {})
