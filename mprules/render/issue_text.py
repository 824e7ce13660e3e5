"""An audit's issues for people to read."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from textwrap import indent

from rich.text import Text

from mprules._text import plural
from mprules.audit.issues import Report, RuleIssue
from mprules.audit.source import SourceFile
from mprules.render.console import display_path, printable

_COLOURS = {"error": "bold red", "warning": "bold yellow"}
_EXCERPT_LINES = 8
_LINE_LENGTH = 200


def concise(issues: Sequence[RuleIssue]) -> Iterator[Text]:
    """One line for each issue."""
    return (_headline(issue, " ".join(issue.message.split())) for issue in issues)


def full(issues: Sequence[RuleIssue]) -> Iterator[Text]:
    """Each issue with the source of its declaration, a hint, and the call that reproduces it."""
    source = cache(SourceFile)
    for issue in issues:
        first, _, details = issue.message.partition("\n")
        lines = [_headline(issue, first)]
        if details:
            lines.append(Text(printable(indent(details, "    "))))
        lines += _excerpt(source(issue.file), issue)
        for label, text in (("hint", issue.hint), ("reproduce", issue.reproduction)):
            if text:
                lines.append(Text.assemble((f"  {label}: ", "bold cyan"), printable(indent(text, "    ").lstrip())))
        yield Text("\n").join([*lines, Text()])


def _headline(issue: RuleIssue, message: str) -> Text:
    colour = _COLOURS[issue.severity]
    return Text.assemble(
        (printable(f"{display_path(issue.file)}:{issue.line}: "), "bold"),
        (issue.code, colour),
        printable(f" {issue.rule}: {message}"),
        (" [warning]" if issue.severity == "warning" else "", colour),
    )


def _excerpt(source: SourceFile, issue: RuleIssue) -> Iterator[Text]:
    numbers = range(issue.line, source.header(issue.line).lines.stop)[:_EXCERPT_LINES]
    for number, line in zip(numbers, source.lines[issue.line - 1 : numbers.stop], strict=False):
        gutter = f"  {number:>{len(str(numbers[-1]))}} | "
        yield Text.assemble((gutter, "blue"), printable(line.rstrip()[:_LINE_LENGTH]))


def approximations(report: Report) -> Iterator[Text]:
    """A line for each verified rule that is not exact."""
    for rule in report.approximations:
        error = f"; its error at ordinary spread is up to {rule.error}" if rule.error else ""
        yield Text(printable(f"{display_path(rule.file)}:{rule.line}: {rule.name} meets {rule.claim}{error}."), "dim")


def _statuses(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[each]} {each}" for each in ("verified", "wrong", "unverified") if counts.get(each))


def summary(report: Report) -> Text:
    """The closing line: what was checked, and what was found."""
    checked = f"Checked {plural(report.rules, 'rule')}"
    if report.rules:
        counts = {"verified": report.verified, "wrong": report.wrong, "unverified": report.unverified}
        checked += f": {'structure only' if report.static else _statuses(counts)}"
    for kind in dict(report.mathematics):
        statuses = Counter(status for each, status in report.mathematics if each == kind)
        total = statuses.total()
        checked += f"; {f'{total} families' if kind == 'family' and total > 1 else plural(total, kind)}"
        checked += f": {_statuses(statuses)}"
    found = " and ".join(plural(count, kind) for kind in ("error", "warning") if (count := report.count(kind)))
    style = _COLOURS["error" if report.count("error") else "warning"] if found else "bold green"
    suppressed = f" ({report.suppressed} suppressed)" if report.suppressed else ""
    return Text.assemble(f"{checked}. ", (f"Found {found or 'no issues'}{suppressed}.", style))
