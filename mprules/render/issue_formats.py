"""An audit's issues for programs to read: JSON, GitHub's workflow commands and SARIF."""

import json
import os
from collections import Counter, defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mprules.audit.catalogue import Check, checks
from mprules.audit.issues import Report, RuleIssue

_DATA_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _DATA_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


def as_json(report: Report) -> str:
    summary = {"rules": report.rules, "verified": report.verified, "unverified": report.unverified}
    mathematics: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for kind, status in report.mathematics:
        mathematics[kind][status] += 1
    whole = {
        "issues": list(map(asdict, report.issues)),
        "summary": summary,
        "mathematics": mathematics,
        "approximations": list(map(asdict, report.approximations)),
    }
    return json.dumps(whole, indent=2)


def as_github(report: Report) -> str:
    """One annotation for each issue."""
    lines = []
    for issue in report.issues:
        properties = {
            "title": f"mprules {issue.code} ({issue.check})",
            "file": _in_workspace(issue.file).as_posix(),
            "line": str(issue.line),
        }
        listed = ",".join(f"{key}={value.translate(_PROPERTY_ESCAPES)}" for key, value in properties.items())
        lines.append(f"::{issue.severity} {listed}::{_whole_text(issue).translate(_DATA_ESCAPES)}")
    return "\n".join(lines)


def as_sarif(report: Report) -> str:
    """A SARIF 2.1.0 log."""
    from importlib.metadata import version

    names = list(checks())
    driver = {"name": "mprules", "version": version("mprules"), "rules": list(map(_descriptor, checks().values()))}
    results = [
        {
            "ruleId": issue.code,
            "ruleIndex": names.index(issue.check),
            "level": issue.severity,
            "message": _message(_whole_text(issue)),
            "locations": [_location(issue)],
        }
        for issue in report.issues
    ]
    log = {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    }
    return json.dumps(log, indent=2)


def _descriptor(check: Check) -> dict[str, Any]:
    return {
        "id": check.code,
        "name": check.name,
        "shortDescription": _message(check.what),
        "fullDescription": _message(f"{check.what} {check.why}"),
        "help": _message(f"{check.why} `mprules explain {check.code}` shows an example."),
        "defaultConfiguration": {"level": check.severity},
    }


def _location(issue: RuleIssue) -> dict[str, Any]:
    path = _in_workspace(issue.file)
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    return {
        "physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": max(issue.line, 1)}},
        "logicalLocations": [{"name": issue.rule}],
    }


def _message(text: str) -> dict[str, str]:
    """SARIF reads `{0}` in a message as a placeholder (section 3.11.5), and `[text](target)` as a link (3.11.6)."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}


def _whole_text(issue: RuleIssue) -> str:
    reproduction = issue.reproduction and f"Reproduce: {issue.reproduction}"
    return "\n".join(filter(None, [f"{issue.rule}: {issue.message}", issue.hint, reproduction]))


def _in_workspace(file: str) -> Path:
    """The path from the repository's root, which is how code hosts name a file."""
    path, root = Path(file), Path(os.environ.get("GITHUB_WORKSPACE") or Path.cwd())
    return path.relative_to(root) if path.is_relative_to(root) else path
