"""`mprules explain`."""

from typing import Annotated

import typer


def command(
    check: Annotated[str, typer.Argument(help="A check's code or name. The start of a code lists several.")] = "ALL",
) -> None:
    """Say what a check finds and why that matters, with a bad and a good example."""
    from mprules.audit.catalogue import matching
    from mprules.render import explanations
    from mprules.render.console import make_console

    found = matching(check)
    console = make_console()
    if len(found) > 1:
        console.print(explanations.overview(found))
        return
    console.print(explanations.prose(found[0]))
    for part in explanations.examples(found[0]):
        console.print(part, soft_wrap=True)
