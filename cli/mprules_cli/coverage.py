"""`mprules coverage`."""

import sys
from difflib import unified_diff
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from mprules_cli.common import Targets, fail, project_settings, projects_of, running_user_code, say
from mprules_cli.lookup import load_well_formed

if TYPE_CHECKING:
    from mprules.audit.coverage.table import CoverageReport

Format = Literal["terminal", "markdown", "json", "html"]
_BY_SUFFIX: dict[str, Format] = {".md": "markdown", ".json": "json", ".html": "html"}

OutputFormat = Annotated[Format | None, typer.Option(help="By default terminal, or what the suffix of --output says.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to this file.")]
Readme = Annotated[Path | None, typer.Option(metavar="FILE", help="Write Markdown into this file's marked region.")]
Check = Annotated[
    bool, typer.Option("--check", help="Write nothing; exit with 1 if --readme (README.md) or --output is stale.")
]
Against = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Exit with 1 if a rule of this earlier JSON report is lost.")
]
Nodes = Annotated[list[str] | None, typer.Option("--node", metavar="NAME", help="Show this node alone; repeatable.")]
Static = Annotated[bool, typer.Option("--static", help="Skip numerical verification, and show no verdicts.")]


def command(
    targets: Targets = None,
    output_format: OutputFormat = None,
    output: Output = None,
    readme: Readme = None,
    check: Check = False,
    against: Against = None,
    nodes: Nodes = None,
    static: Static = False,
) -> None:
    """Show each node's rules with their verdicts, and what each factorisation lacks."""
    from mprules.audit.coverage.losses import lost_rules
    from mprules.audit.coverage.table import coverage_of
    from mprules.audit.loading.targets import Scope
    from mprules.audit.mathematics.subjects import subjects_of
    from mprules.render.markdown import REGION_START, with_region
    from mprules.render.progress import progress_bar
    from mprules_cli.names import one_node

    settings = project_settings(targets)
    if check and not output:
        readme = readme or settings.root / "README.md"
    form = output_format or (_BY_SUFFIX.get(output.suffix) if output else None if readme or against else "terminal")
    if output and form in (None, "terminal"):
        fail("--output needs a format: end the name in .md, .json or .html, or pass --output-format.")
    if output and output.is_file() and REGION_START in _read(output):
        fail(f"--output would replace all of {output}. Pass it as --readme to write its marked region alone.")
    document = _read(readme) if readme else ""
    scope = Scope()
    for own, group in projects_of(targets).items():
        scope.include(load_well_formed(group, own))
    for each in scope.unreached:
        say(str(each))
    if readme:
        with_region(document, "", str(readme))  # Refuse before verification, which takes a while.
    shown = Scope(list(dict.fromkeys(one_node(name, scope.subjects) for name in nodes))) if nodes else scope
    if not shown.subjects and not subjects_of(shown):
        fail("The targets declare no node, rule or family, so there is no coverage to show.")
    losses = lost_rules(against, coverage_of(scope, static=True).nodes) if against else []
    if form or readme:
        with progress_bar() as progress, running_user_code():
            static = static or settings.static
            limit = settings.time_limit
            report = coverage_of(shown, static=static, seed=settings.seed, time_limit=limit, progress=progress)
    is_fresh = True
    if form == "terminal":
        _print(report)
    elif losses and output and against and output.resolve() == against.resolve():
        say(f"{output} is left as it is, since it records rules that are now lost.")
    elif form and output:
        is_fresh &= _update(output, "--output", _rendered(report, form), check)
    elif form:
        sys.stdout.buffer.write(_rendered(report, form).encode(errors="backslashreplace"))
    if readme:
        is_fresh &= _update(readme, "--readme", with_region(document, _rendered(report, "markdown")), check)
    for loss in losses:
        say(f"lost: {loss}")
    if against and not losses:
        say(f"No rule of {against} is lost.")
    raise typer.Exit(0 if is_fresh and not losses else 1)


def _print(report: "CoverageReport") -> None:
    from mprules.render.console import make_console
    from mprules.render.coverage.node import card_with_advice
    from mprules.render.coverage.overview import overview_card, tallies
    from mprules.render.terminal import TerminalCard, styled

    console = make_console()
    if not sys.stdout.isatty():
        console.width = max(console.width, 120)
    for card in (overview_card(report), *map(card_with_advice, report.nodes)):
        console.print(TerminalCard(card))
        console.line()
    for line in tallies(report):  # Again, since the opening has scrolled away.
        console.print(styled(line, console.options.ascii_only))


def _rendered(report: "CoverageReport", form: Format) -> str:
    from mprules.audit.coverage.stored import to_json
    from mprules.render.coverage.node import coverage_card
    from mprules.render.coverage.overview import overview_card
    from mprules.render.coverage.page import coverage_page
    from mprules.render.markdown import card_markdown

    if form == "markdown":
        return "\n".join(map(card_markdown, (overview_card(report), *map(coverage_card, report.nodes))))
    return to_json(report) if form == "json" else coverage_page(report)


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode()
    except OSError as error:
        fail(f"{path} cannot be read: {error.strerror}.")
    except UnicodeDecodeError:
        fail(f"{path} is not UTF-8 text. Save it as UTF-8.")


def _update(path: Path, option: str, text: str, check: bool) -> bool:
    """Write the file if it differs; under `check`, only say so and return False."""
    old = _read(path) if path.is_file() else ""
    if old.splitlines() == text.splitlines():
        say(f"{path} is up to date.")
        return True
    if check:
        remedy = f"`{option} {path}` and no --check"
        difference = unified_diff(old.splitlines(), text.splitlines(), str(path), "the rules", n=0, lineterm="")
        say("\n".join([*islice(difference, 20), f"{path} is stale. Update it with {remedy}."]))
        return False
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(errors="backslashreplace"))
    except OSError as error:
        fail(f"{path} cannot be written: {error.strerror}.")
    say(f"Wrote {path}.")
    return True
