"""`mprules check`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from mprules_cli.common import Targets, load, project_settings, running_user_code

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
    time_limit: Annotated[float | None, typer.Option(metavar="SECONDS", help="The time allowed for one rule.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="How many rules to verify at once.")] = None,
) -> None:
    """Check the structure and the mathematics of rules. Exits with 1 if it finds errors, and 2 if it cannot run."""
    from mprules.audit.catalogue import selection
    from mprules.audit.checking import Audit
    from mprules.render.progress import progress_bar

    settings = project_settings(targets)
    ignored = [*(() if select else settings.ignore), *(ignore or ())]
    audit = Audit(
        selection(select or settings.select, ignored),
        static=settings.static if static is None else static,
        seed=settings.seed if seed is None else seed,
        time_limit=settings.time_limit if time_limit is None else time_limit,
    )
    scope = load(targets, settings)
    with running_user_code(), progress_bar() as progress:
        report = audit.run(scope, jobs=jobs, progress=progress)
    _print(report, output_format)
    raise typer.Exit(int(report.fails(settings.strict if strict is None else strict)))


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
            for text in (*layout(report.issues), issue_text.summary(report)):
                console.print(text, soft_wrap=True)
