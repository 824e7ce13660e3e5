"""Coverage as JSON, a stored format. It holds no absolute path."""

import json
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mprules.audit.coverage.completeness import Completeness, FactorisationCoverage
from mprules.audit.coverage.needs import Need
from mprules.audit.coverage.overview import COLUMNS, applies, node_status, offers
from mprules.audit.coverage.table import Checked, Coverage, CoverageReport
from mprules.audit.errors import AuditError
from mprules.audit.loading.namespaces import import_root
from mprules.rules.resolve.delivery import formula
from mprules.rules.spec.rule import Rule
from mprules.rules.spec.selectors import Read

if TYPE_CHECKING:
    from mprules.audit.verification.verdicts import MeasuredError

FORMAT = "mprules-coverage"
VERSION = 2
_READABLE = (1, 2)
"""Their nodes list rules alike, in all that `losses` reads."""
NEGLIGIBLE_ERROR = 1e-6
"""A smaller error is published as this bound, since its digits may be rounding, which differs between machines."""
Json = dict[str, Any]

_FOLDERS_OF_A_SOURCE_FILE = re.compile(r"(?:\b[A-Za-z]:|(?<![\w.]))[/\\](?:[^/\\\n:'\"]+[/\\])+(?=[\w.-]+\.py\b)")


def published_path(file: str) -> str:
    """A source file's path from the folder that it is imported from."""
    path = Path(file)
    return path.relative_to(import_root(path)).as_posix() if path.is_absolute() else path.name


def published_reason(coverage: Coverage, rule: Rule) -> str:
    """Why a rule is unsupported, unverified, wrong or fragile, with the folders of source files left out."""
    if (verdict := coverage.verdicts.get(rule)) is None:
        return rule.unsupported or ""
    reason = "\n".join(finding.message for finding in verdict.findings) or verdict.reason
    return _FOLDERS_OF_A_SOURCE_FILE.sub("", reason)


def published_flaws(checked: Checked) -> str:
    """Why a family or a definition is wrong or unverified, likewise."""
    if (found := checked.assessment) is None or found.status == "verified":
        return ""
    return _FOLDERS_OF_A_SOURCE_FILE.sub("", "\n".join(flaw.message for flaw in found.flaws) or found.reason)


def published_error(coverage: Coverage, rule: Rule) -> "MeasuredError | None":
    """An approximate rule's measured error, to two digits."""
    if (verdict := coverage.verdicts.get(rule)) is None or verdict.error is None:
        return None
    return replace(verdict.error, value=max(float(f"{verdict.error.value:.2g}"), NEGLIGIBLE_ERROR))


def to_json(report: CoverageReport) -> str:
    stored = {
        "format": FORMAT,
        "version": VERSION,
        "overview": list(map(_overview, report.nodes)),
        "nodes": list(map(_node, report.nodes)),
        "checks": list(map(_checked, report.checks)),
    }
    return json.dumps(stored, indent=2) + "\n"


def read_json(path: Path) -> Json:
    """A stored report of this version or an earlier one."""
    remedy = "Write one with `mprules coverage --output-format json`"
    try:
        stored = json.loads(path.read_bytes())
    except OSError as error:
        raise AuditError(f"{path} cannot be read: {error.strerror}. {remedy}.") from None
    except (ValueError, RecursionError) as error:
        raise AuditError(f"{path} is not JSON: {error}. {remedy}.") from None
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise AuditError(f"{path} is not a coverage report. {remedy}.")
    if stored.get("version") not in _READABLE:
        raise AuditError(
            f"{path} is a coverage report of version {stored.get('version')!r}, but this mprules reads versions "
            f"up to {VERSION}. {remedy} from the release to compare with, or use the mprules that wrote it."
        )
    return stored


def _overview(coverage: Coverage) -> Json:
    row: Json = {"name": coverage.spec.name, "module": coverage.spec.origin.module, "status": node_status(coverage)}
    for column in COLUMNS:
        found = [_which(each) | _completeness(judged) for judged, each in offers(coverage, column)]
        row[column.replace(" ", "_")] = found if applies(coverage, column) else None
    return row


def _checked(checked: Checked) -> Json:
    subject = checked.subject
    return {
        "kind": subject.kind,
        "name": subject.name,
        "module": subject.module,
        "status": checked.status,
        "reason": published_flaws(checked) or None,
    }


def _node(coverage: Coverage) -> Json:
    spec = coverage.spec
    return {
        "name": spec.name,
        "module": spec.origin.module,
        "type": spec.type.value.lower(),
        "interfaces": [spec.whole(name).written for name in spec.interfaces],
        "algorithms": [algorithm.__name__ for algorithm in coverage.algorithms],
        "rows": [
            {
                "kind": row.kind.value,
                "target": row.target and row.target.written,
                "rules": [_rule(coverage, rule) for rule in row.rules],
            }
            for row in coverage.rows
        ],
        "factorisations": [_factorisation(each) for each in coverage.factorisations],
        "exhaustive": coverage.is_exhaustive,
    }


def _read(read: Read) -> Json:
    return {"channel": read.channel, "selector": read.selector.written}


def _rule(coverage: Coverage, rule: Rule) -> Json:
    error = published_error(coverage, rule)
    return {
        "name": rule.name,
        "algorithm": rule.algorithm.__name__,
        "inputs": [{**_read(p.read), "types": [cls.__name__ for cls in p.types]} for p in rule.parameters],
        "returns": [cls.__name__ for cls in rule.returns],
        "approximates": rule.claim.why or rule.claim.label if rule.claim else rule.approximates,
        "claim": rule.claim and rule.claim.label,
        "error": error and {"value": error.value if math.isfinite(error.value) else None, "unit": error.unit},
        "status": coverage.status(rule),
        "fragile": coverage.is_fragile(rule),
        "reason": published_reason(coverage, rule) or None,
        "file": published_path(rule.file),
        "line": rule.line,
    }


def _need(need: Need) -> Json:
    return {
        "kind": need.kind.value,
        "target": need.target and need.target.written,
        "inputs": [_read(read) for read in need.reads],
        "status": need.status,
        "rules": sorted(rule.name for rule in need.rules),
        "if_known": need.if_known,
    }


def _completeness(found: Completeness) -> Json:
    return {"status": found.status, "complete": found.complete, "if_known": found.if_known}


def _which(found: FactorisationCoverage) -> Json:
    return {"algorithm": found.algorithm.__name__, "factorisation": formula(found.clusters)}


def _factorisation(found: FactorisationCoverage) -> Json:
    return {
        **_which(found),
        "messages": _completeness(found.messages),
        "free_energy": _completeness(found.free_energy),
        "needs": [_need(need) for need in found.needs],
    }
