"""Finding the node that a command names."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mprules.audit.settings import Settings
from mprules_cli.common import fail, load, project_settings

if TYPE_CHECKING:
    from mprules.audit.loading.targets import Scope
    from mprules.rules.spec.node import NodeSpec

Node = Annotated[
    str,
    typer.Argument(
        metavar="NODE", help="MODULE:NAME, FILE:NAME, or a bare name from this project or an installed rule package."
    ),
]
Imports = Annotated[
    list[str] | None, typer.Option("--import", "-i", metavar="TARGET", help="Load this module, file or folder too.")
]
Algorithm = Annotated[
    str | None, typer.Option(metavar="NAME", help="An algorithm's class. By default, the node's own.")
]


def factorisation_option(default: str) -> object:
    meaning = f"mean-field, bp, or clusters as in 'out,mean;precision'. By default, {default}."
    return typer.Option("--factorisation", "--factorization", "-f", metavar="CLUSTERS", help=meaning)


def load_well_formed(targets: Sequence[str | Path] | None, settings: Settings) -> "Scope":
    """As `load`, but a malformed declaration stops the command, since its rule would seem to be missing."""
    scope = load(targets, settings)
    if scope.problems:
        problems = "\n".join(f"  {problem}" for problem in scope.problems)
        fail(f"Some declarations are malformed; mend them first (`mprules check` shows each in its place).\n{problems}")
    return scope


def find_node(written: str, imports: list[str] | None) -> "NodeSpec":
    """Look in the named module, else in the imports and the project's targets, else in the installed rule packages."""
    from mprules.rules.explain.installed_packages import installed_packages
    from mprules.rules.resolve.registry import registry
    from mprules_cli.names import nodes_named, one_node

    if written.endswith(".py"):
        fail(f"{written} is a file, not a node. Write {written}:NAME.")
    home, _, name = written.rpartition(":" if ":" in written else ".")
    settings = project_settings([home] if home else None)
    declares_nothing = home.partition(".")[0] in ("mprules", *sys.stdlib_module_names) and ":" not in written
    sources: list[list[str] | None] = [[home]] if home and not declares_nothing else []
    sources += [imports] if imports else []
    sources += [None] if settings.targets else []
    nearest_first = [load_well_formed(each, settings).subjects for each in sources]
    if (declares_nothing or not home) and not nodes_named(name, registry.nodes()) and installed_packages():
        load_well_formed(installed_packages(), settings)
    return one_node(name, next((specs for specs in nearest_first if nodes_named(name, specs)), registry.nodes()))
