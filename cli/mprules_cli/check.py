"""`mprules check`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from mprules_cli.common import Targets, load, projects_of, running_user_code, say

if TYPE_CHECKING:
    from mprules.audit.issues import Report

OutputFormat = Literal["full", "concise", "json", "github", "sarif"]


def command(
    targets: Targets = None,
    output_format: Annotated[OutputFormat, typer.Option(help="How to print the issues.")] = "full",
    select: Annotated[
        list[str] | None, typer.Option(metavar="CHECKS", help="Run only these: names, codes or the start of a code.")
    ] = None,
    ignore: Annotated[list[str] | None, typer.Option(metavar="CHECKS", help="Leave these checks out.")] = None,
    strict: Annotated[bool | None, typer.Option("--strict/--no-strict", help="Let warnings fail the run.")] = None,
    static: Annotated[
        bool | None, typer.Option("--static/--no-static", help="Skip the numerical verification of rules.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Seeds the inputs on which rules are verified.")] = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="When one call of a rule counts as a hang.")
    ] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="How many rules to verify at once.")] = None,
) -> None:
    """Check the structure and the mathematics of rules. Exits with 1 if it finds errors, and 2 if it cannot run."""
    from mprules.audit.catalogue import selection
    from mprules.audit.checking import Audit
    from mprules.audit.issues import Report
    from mprules.audit.loading.targets import nothing_declared
    from mprules.render.progress import progress_bar

    options = {"strict": strict, "static": static, "seed": seed, "time_limit": time_limit}
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    projects = []
    for own, group in projects_of(targets).items():
        settings = replace(own, **given)
        ignored = [*(() if select else settings.ignore), *(ignore or ())]
        selected = selection(select or settings.select, ignored)
        audit = Audit(selected, static=settings.static, seed=settings.seed, time_limit=settings.time_limit)
        if not (scope := load(group, settings)).is_empty or scope.unreached:
            projects.append((settings, audit, scope))
    if all(scope.is_empty for *_, scope in projects):
        raise nothing_declared(" ".join(targets or ()))
    with running_user_code(), progress_bar() as progress:
        reports = [(own, audit.run(scope, jobs=jobs, progress=progress)) for own, audit, scope in projects]
    whole = Report.joined([report for _, report in reports])
    for settings, report in reports:
        if report.static and not whole.static:
            say(f"The settings in {settings.root} turn verification off, so its rules count as unverified.")
    _print(whole, output_format)
    raise typer.Exit(int(any(report.fails(settings.strict) for settings, report in reports)))


def _print(report: "Report", output_format: OutputFormat) -> None:
    from mprules.render import issue_formats, issue_text
    from mprules.render.console import make_console

    console = make_console()
    match output_format:
        case "json":
            print(issue_formats.as_json(report))
        case "sarif":
            print(issue_formats.as_sarif(report))
        case "github":
            print(f"{issue_formats.as_github(report)}\n{issue_text.summary(report).plain}".lstrip())
        case _:
            layout = issue_text.full if output_format == "full" else issue_text.concise
            for text in (*layout(report.issues), *issue_text.approximations(report), issue_text.summary(report)):
                console.print(text, soft_wrap=True)
