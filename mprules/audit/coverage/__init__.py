"""What a node's rules cover, and what they leave out."""

from mprules.audit.coverage.completeness import MOST_FACTORISATIONS, Completeness, FactorisationCoverage
from mprules.audit.coverage.needs import Need
from mprules.audit.coverage.table import Coverage, Row, coverage_of, rule_coverage

__all__ = [
    "MOST_FACTORISATIONS",
    "Completeness",
    "Coverage",
    "FactorisationCoverage",
    "Need",
    "Row",
    "coverage_of",
    "rule_coverage",
]
