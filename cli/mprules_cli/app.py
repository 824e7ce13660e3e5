"""The commands, gathered into one application."""

from typing import Annotated

import typer

from mprules_cli import check, coverage, derive, explain, new, stub, which
from mprules_cli.common import refusing

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _module in (check, coverage, which, derive, stub, explain, new):
    app.command(_module.__name__.rpartition(".")[2])(refusing()(_module.command))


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
