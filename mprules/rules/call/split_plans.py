"""A call for a joint whose point masses split off."""

import math
from typing import Any

from mprules.distributions import FactorizedCluster, PointMass, prod
from mprules.rules.call.bound import SEQUENCES, Inputs, Plan
from mprules.rules.call.rule_result import RuleResult
from mprules.rules.resolve.point_masses import Split
from mprules.rules.resolve.request import Request, canonical_key
from mprules.rules.spec.group import Group
from mprules.rules.spec.rule import Kind
from mprules.rules.spec.selectors import member_label


class SplitPlan:
    """Gives a `FactorizedCluster` of the point masses and of what the rule for the other members returns."""

    def __init__(self, split: Split, request: Request, m: Inputs, q: Inputs, algorithm: object) -> None:
        self._split, self.request = split, request
        self._rest = None
        if split.free:
            kind, target, rest = split.remaining_call(m)
            self._rest = Plan(kind, request.node, target, rest, q, algorithm)
        self.rule = self._rest.rule if self._rest else None
        self.origin = (self.rule or split.spec).origin

    def run(self, m: Inputs, q: Inputs, algorithm: object, ctx: Inputs | None, logscales: Inputs | None) -> RuleResult:
        split = self._split
        messages = split.members(m)
        blocks: dict[tuple[str, ...], Any] = {}
        log_jacobian = 0.0
        for member, message in messages.items():
            if isinstance(message, PointMass):
                blocks[member_label(*member),] = message
            elif self._rest is not None and member == split.free[0]:
                kind, _, rest = split.remaining_call(m)
                result = self._rest.run(rest, q, algorithm, ctx, None)
                labels = tuple(member_label(*each) for each in split.free)
                blocks[labels] = prod(message, result.value) if kind is Kind.MESSAGE else result.value
                log_jacobian = self._log_jacobian(result)
        cluster = FactorizedCluster(blocks, log_jacobian)
        return RuleResult(cluster, self.rule, self.request, None, list(self.request.inputs), self._read(m, q), {})

    def _log_jacobian(self, message: RuleResult) -> Any:
        """Where the output pins a continuous input to a point, the log scale holds the Jacobian; NaN without one."""
        spec = self._split.spec
        name, _ = self._split.free[0]
        if not (spec.is_deterministic and isinstance(message.value, PointMass)) or spec.domain(name).discrete:
            return 0.0
        return math.nan if message.logscale is None else 0.0 - message.logscale

    def _read(self, m: Inputs, q: Inputs) -> list[Any]:
        spec = self._split.spec
        given = {
            (channel, canonical_key(spec, key)): Group(value) if type(value) in SEQUENCES else value
            for channel, inputs in (("m", m), ("q", q))
            for key, value in inputs.items()
        }
        return [given[read.channel, read.selector.key] for read in self.request.inputs]
