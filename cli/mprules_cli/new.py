"""`mprules new`."""

from pathlib import Path
from typing import Annotated

import typer


def command(name: Annotated[str, typer.Argument(help="The package's name, such as my-nodes.")]) -> None:
    """Write a new package of nodes into the folder NAME, with a working example, tests and CI."""
    from mprules_cli.scaffold import write_package

    write_package(name, Path.cwd())
    print(f"Wrote the package {name}. Its README says how to install it and add a node. Try:")
    print(f"  cd {name}\n  mprules check")
