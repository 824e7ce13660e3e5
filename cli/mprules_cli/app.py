"""The commands, gathered into one application."""

from typing import Annotated

import typer

from mprules_cli import check, coverage, explain, new, stub, which

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("check")(check.command)
app.command("coverage")(coverage.command)
app.command("which")(which.command)
app.command("stub")(stub.command)
app.command("explain")(explain.command)
app.command("new")(new.command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"mprules {version('mprules')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Check message-passing rules, and show what they cover."""
