"""Every check: its code, its name, and the explanation that `mprules explain` and the manual show."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from mprules._text import suggestion
from mprules.audit.errors import AuditError

Severity = Literal["error", "warning"]

_GROUPS = ("declarations", "tables", "mathematics", "families", "models", "suppressions")


@dataclass(frozen=True)
class Check:
    """One kind of issue. `setup + bad` is a module that has it, and `setup + good` is the same module mended."""

    code: str
    name: str
    group: str
    what: str
    why: str
    setup: str
    bad: str
    good: str
    severity: Severity = "error"


@cache
def checks() -> Mapping[str, Check]:
    """The checks by name, in the order of their codes."""
    found = {}
    for group in _GROUPS:
        page = tomllib.loads(Path(__file__).with_name(f"{group}.toml").read_text(encoding="utf-8"))
        for entry in page["check"]:
            found[entry["name"]] = Check(**{"group": page.get("group", group), "setup": page["setup"], **entry})
    return found


def matching(pattern: str) -> list[Check]:
    """The checks that a name, a code, the start of a code, or `ALL` stands for."""
    wanted = pattern.strip().upper()
    found = [
        check
        for check in checks().values()
        if wanted in ("ALL", check.name.upper()) or (wanted and check.code.startswith(wanted))
    ]
    if not found:
        guess = suggestion(pattern.lower(), checks())
        advice = guess if guess.endswith("?") else "`mprules explain` lists them all."
        raise AuditError(f"{pattern!r} is not the code or name of a check. {advice}")
    return found


def selection(select: Iterable[str] | None, ignore: Iterable[str]) -> frozenset[str]:
    """The names of the checks to run. Where both lists match a check, the narrower pattern decides."""
    wanted = ["ALL"] if select is None else _split(select)
    if not wanted:
        raise AuditError("The selection of checks is empty. Name some, or leave it out to run them all.")
    patterns = [(matching(each), True) for each in wanted]
    patterns += [(matching(each), False) for each in _split(ignore)]
    patterns.sort(key=lambda pattern: -len(pattern[0]))
    chosen = {check.name: is_selected for found, is_selected in patterns for check in found}
    return frozenset(name for name, is_selected in chosen.items() if is_selected)


def _split(patterns: Iterable[str]) -> list[str]:
    texts = [patterns] if isinstance(patterns, str) else patterns
    return [pattern for text in texts for pattern in text.replace(",", " ").split()]
