"""An audit's issues for people to read."""

from collections.abc import Iterator, Sequence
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


def summary(report: Report) -> Text:
    """The closing line: what was checked, and what was found."""
    if report.static:
        verdicts = "structure only"
    else:
        counts = {"verified": report.verified, "wrong": report.wrong, "unverified": report.unverified}
        verdicts = ", ".join(f"{count} {status}" for status, count in counts.items() if count)
    checked = f"Checked {plural(report.rules, 'rule')}" + (f": {verdicts}. " if report.rules else ". ")
    found = " and ".join(plural(count, kind) for kind in ("error", "warning") if (count := report.count(kind)))
    style = _COLOURS["error" if report.count("error") else "warning"] if found else "bold green"
    suppressed = f" ({report.suppressed} suppressed)" if report.suppressed else ""
    return Text.assemble(checked, (f"Found {found or 'no issues'}{suppressed}.", style))
