"""Comments that silence one declaration's issues, with a reason."""

import re
import tokenize
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from mprules.audit.catalogue import checks, matching
from mprules.audit.errors import AuditError
from mprules.audit.issues import Place, RuleIssue, issue
from mprules.audit.source import SourceFile

_MARKER = re.compile(r"#\s*mprules\s*:\s*(?=ignore|noqa|disable)")
_DIRECTIVE = re.compile(r"ignore\s*\[(?P<checks>[^\]]*)\](?P<reason>[^#]*)")
_FORM = "Write `# mprules: ignore[CODE] the reason` on the declaration, or on the line above it."


@dataclass
class _Comment:
    place: Place
    lines: range
    """The lines of the declaration that it stands on."""
    checks: list[str] = field(default_factory=list)
    fault: str = ""
    used: set[str] = field(default_factory=set)


class Suppressions:
    """The suppression comments of the files met so far, and which of them have silenced something."""

    def __init__(self) -> None:
        self._files: dict[str, list[_Comment]] = {}
        self._by_line: dict[tuple[str, int], list[_Comment]] = defaultdict(list)

    def silences(self, found: RuleIssue) -> bool:
        self._comments(found.file)
        for comment in self._by_line[found.file, found.line]:
            if found.check in comment.checks:
                comment.used.add(found.check)
                return True
        return False

    def faults(self, files: Iterable[str], ran: Collection[str]) -> Iterator[RuleIssue]:
        """The comments in `files` that are malformed, or silence nothing although their check `ran`."""
        for comment in (comment for file in files for comment in self._comments(file)):
            if comment.fault:
                yield issue("invalid-suppression", comment.place, comment.fault, _FORM)
            for name in comment.checks:
                if name in ran and name not in comment.used:
                    message = f"{checks()[name].code} ({name}) is suppressed here, but does not occur."
                    yield issue("unused-suppression", comment.place, message, "Remove it from the comment.")

    def _comments(self, file: str) -> list[_Comment]:
        if file not in self._files:
            self._files[file] = list(_read_comments(file))
            for comment in self._files[file]:
                for line in comment.lines:
                    self._by_line[file, line].append(comment)
        return self._files[file]


def _read_comments(file: str) -> Iterator[_Comment]:
    source = SourceFile(file)
    if not any(map(_MARKER.search, source.lines)):
        return
    with suppress(tokenize.TokenError, SyntaxError):  # The file has been edited since it was imported.
        for token in tokenize.generate_tokens(iter(source.lines).__next__):
            if token.type == tokenize.COMMENT and (marker := _MARKER.search(token.string)):
                line = token.start[0]
                header = source.header(next(filter(source.is_code, range(line, len(source.lines) + 1)), line))
                comment = _Comment(Place(header.name or "comment", file, line), header.lines)
                try:
                    comment.checks = _parse(token.string[marker.end() :])
                except AuditError as error:
                    comment.fault = f"This comment suppresses nothing. {error}"
                yield comment


def _parse(directive: str) -> list[str]:
    parsed = _DIRECTIVE.match(directive)
    if parsed is None or not (patterns := parsed["checks"].replace(",", " ").split()):
        raise AuditError("It names no check in square brackets.")
    names = []
    for pattern in patterns:
        check, *others = matching(pattern)
        if others:
            raise AuditError(f"{pattern!r} stands for several checks: give each one's whole code or name.")
        names.append(check.name)
    if not re.search(r"\w", parsed["reason"]):
        raise AuditError("It gives no reason.")
    return names
