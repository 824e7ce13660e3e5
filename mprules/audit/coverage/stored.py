"""Coverage as JSON, a stored format. It holds no absolute path."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mprules.audit.coverage.completeness import FactorisationCoverage
from mprules.audit.coverage.needs import Need
from mprules.audit.coverage.table import Coverage
from mprules.audit.errors import AuditError
from mprules.audit.loading.discovery import import_root
from mprules.rules.resolve.delivery import formula
from mprules.rules.spec.rule import Rule
from mprules.rules.spec.selectors import Read

FORMAT = "mprules-coverage"
VERSION = 1
Json = dict[str, Any]

_FOLDERS_OF_A_SOURCE_FILE = re.compile(r"(?:\b[A-Za-z]:|(?<![\w.]))[/\\](?:[^/\\\n:'\"]+[/\\])+(?=[\w.-]+\.py\b)")


def published_path(file: str) -> str:
    """A source file's path from the folder that it is imported from."""
    path = Path(file)
    return path.relative_to(import_root(path)).as_posix() if path.is_absolute() else path.name


def published_reason(coverage: Coverage, rule: Rule) -> str:
    """Why a rule is unsupported, unverified or wrong, with the folders of source files left out."""
    if (verdict := coverage.verdicts.get(rule)) is None:
        return rule.unsupported or ""
    reason = "\n".join(finding.message for finding in verdict.findings) or verdict.reason
    return _FOLDERS_OF_A_SOURCE_FILE.sub("", reason)


def to_json(coverages: Iterable[Coverage]) -> str:
    nodes = [_node(coverage) for coverage in coverages]
    return json.dumps({"format": FORMAT, "version": VERSION, "nodes": nodes}, indent=2) + "\n"


def read_json(path: Path) -> Json:
    """A stored report of this version."""
    remedy = "Write one with `mprules coverage --output-format json`"
    try:
        stored = json.loads(path.read_bytes())
    except OSError as error:
        raise AuditError(f"{path} cannot be read: {error.strerror}. {remedy}.") from None
    except (ValueError, RecursionError) as error:
        raise AuditError(f"{path} is not JSON: {error}. {remedy}.") from None
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise AuditError(f"{path} is not a coverage report. {remedy}.")
    if stored.get("version") != VERSION:
        raise AuditError(
            f"{path} is a coverage report of version {stored.get('version')!r}, but this mprules reads version "
            f"{VERSION}. {remedy} from the release to compare with, or use the mprules that wrote it."
        )
    return stored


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
    return {
        "name": rule.name,
        "algorithm": rule.algorithm.__name__,
        "inputs": [{**_read(p.read), "types": [cls.__name__ for cls in p.types]} for p in rule.parameters],
        "returns": [cls.__name__ for cls in rule.returns],
        "approximates": rule.approximates and str(rule.approximates),
        "status": coverage.status(rule),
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


def _factorisation(found: FactorisationCoverage) -> Json:
    return {
        "algorithm": found.algorithm.__name__,
        "factorisation": formula(found.clusters),
        "messages": asdict(found.messages),
        "free_energy": asdict(found.free_energy),
        "needs": [_need(need) for need in found.needs],
    }
