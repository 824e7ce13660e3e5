"""Numerical verification of rules against their node's definition."""

from mprules.audit.clock import TIME_LIMIT
from mprules.audit.verification.runner import verify_rule, verify_rules
from mprules.audit.verification.verdicts import Check, Finding, MeasuredError, Status, Verdict

__all__ = ["TIME_LIMIT", "Check", "Finding", "MeasuredError", "Status", "Verdict", "verify_rule", "verify_rules"]
