"""Tables of inputs and expected results."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pytest

from mprules.rules.call.direct import call_average_energy, call_marginal_update_rule, call_message_update_rule
from mprules.rules.call.rule_result import RuleResult
from mprules.testing.differences import ATOL, RTOL, mismatch

Target = str | tuple[str, ...] | None


@dataclass(frozen=True, kw_only=True)
class Case:
    """One call and what it should give: a distribution, an energy, or the class of the exception that it raises.

    The log scale is compared only where one is given.
    """

    expected: Any
    m: Mapping[Any, Any] = field(default_factory=dict)
    q: Mapping[Any, Any] = field(default_factory=dict)
    logscale: Any = None
    algorithm: object = None
    ctx: Mapping[str, object] | None = None
    id: str | None = None


def case_table(
    node: object, target: Target, cases: Iterable[Case], *, rtol: float = RTOL, atol: float = ATOL
) -> Callable[[Case], None]:
    """A pytest test with an item for each case; assign it to a name that starts with `test_`.

    `target` is a name for a message, a tuple of names for a joint, or None for the average energy.
    """
    rows = list(cases)
    if not rows or not all(isinstance(row, Case) for row in rows):
        raise ValueError("A table needs a list of one or more Case(m=..., q=..., expected=...).")
    if target is None and any(row.m for row in rows):
        raise ValueError("An average energy (target None) reads marginals alone: give its inputs as q=.")

    @pytest.mark.parametrize("case", [pytest.param(row, id=row.id or str(index)) for index, row in enumerate(rows)])
    def test(case: Case) -> None:
        if isinstance(case.expected, type) and issubclass(case.expected, BaseException):
            with pytest.raises(case.expected):
                _call(node, target, case)
            return
        result = _call(node, target, case)
        lines = mismatch(result.value, case.expected, rtol, atol)
        if case.logscale is not None:
            lines += mismatch(result.logscale, case.logscale, rtol, atol, "log scale")
        if lines:
            pytest.fail("\n".join([*lines, "", repr(result)]), pytrace=False)

    return test


def _call(node: object, target: Target, case: Case) -> RuleResult:
    if target is None:
        return call_average_energy(node, case.q, algorithm=case.algorithm, ctx=case.ctx)
    if isinstance(target, str):
        return call_message_update_rule(node, target, case.m, case.q, algorithm=case.algorithm, ctx=case.ctx)
    return call_marginal_update_rule(node, target, case.m, case.q, algorithm=case.algorithm, ctx=case.ctx)
