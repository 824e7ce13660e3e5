"""A rule beside a request, input by input."""

from dataclasses import dataclass
from typing import Literal

from mprules.rules.resolve.point_masses import can_swap, source_of
from mprules.rules.resolve.request import Request
from mprules.rules.spec.rule import Rule
from mprules.rules.spec.selectors import Read
from mprules.rules.spec.type_relations import all_accepted, family, union

Fault = Literal["type", "channel", "missing", "unread"]
CHANNEL_NAMES = {"m": "message", "q": "marginal"}

# What each fault adds to a rule's distance from a request; the nearest rules are reported.
_OTHER_ALGORITHM = 1
_OTHER_PARAMETRISATION = 2
_OTHER_CHANNEL = 3
_OTHER_FAMILY = 4
_OTHER_INPUT = 9


@dataclass(frozen=True)
class InputCheck:
    """One input: the classes that the rule `accepts` on `read`, and those `given` on `source`."""

    read: Read
    accepts: tuple[type, ...]
    source: Read | None
    given: frozenset[type]
    fault: Fault | None

    @property
    def ok(self) -> bool:
        return self.fault is None

    @property
    def rejected(self) -> list[type]:
        """The given classes that the rule does not take."""
        return sorted((cls for cls in self.given if not issubclass(cls, self.accepts)), key=lambda cls: cls.__name__)

    @property
    def remark(self) -> str:
        if self.source is None:
            return "not given"
        if self.fault == "unread":
            return f"got {union(self.given)}, which the rule does not read"
        swapped = f" as a {CHANNEL_NAMES[self.source.channel]}" if self.source != self.read else ""
        return f"got {union(self.given) or 'no members'}{swapped}"

    @property
    def distance(self) -> int:
        if self.fault in ("missing", "unread"):
            return _OTHER_INPUT
        families = tuple(map(family, self.accepts))
        types = _OTHER_PARAMETRISATION if all_accepted(self.given, families) else _OTHER_FAMILY
        return types * bool(self.rejected) + _OTHER_CHANNEL * (self.fault == "channel")


@dataclass(frozen=True)
class NearMiss:
    """A rule for the request's target, and how well it fits."""

    rule: Rule
    algorithm_ok: bool
    inputs: tuple[InputCheck, ...]

    @property
    def faults(self) -> set[Fault]:
        return {check.fault for check in self.inputs if check.fault}

    @property
    def distance(self) -> int:
        return sum(check.distance for check in self.inputs) + _OTHER_ALGORITHM * (not self.algorithm_ok)


def compare(rule: Rule, request: Request) -> NearMiss:
    unread = dict(request.inputs)
    checks = []
    for read, accepts in rule.accepts.items():
        source = source_of(rule, read, unread)
        if source not in unread:
            checks.append(InputCheck(read, accepts, None, frozenset(), "missing"))
            continue
        given = unread.pop(source)
        fault: Fault | None = None if all_accepted(given, accepts) else "type"
        if source != read and not can_swap(request, source):
            fault = "channel"
        checks.append(InputCheck(read, accepts, source, given, fault))
    checks += [InputCheck(read, (), read, given, "unread") for read, given in unread.items() if given]
    return NearMiss(rule, issubclass(request.algorithm, rule.algorithm), tuple(checks))
