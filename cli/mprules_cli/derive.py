"""`mprules derive`."""

from typing import Annotated

import typer

from mprules_cli.common import running_user_code
from mprules_cli.lookup import Imports, Node, factorisation_option, find_node
from mprules_cli.stub import Known, known_interfaces

Factorisation = Annotated[str | None, factorisation_option("the most exact with a closed form")]
Existing = Annotated[bool, typer.Option("--existing", help="Also derive the rules that the node already has.")]


def command(
    node: Node,
    factorisation: Factorisation = None,
    known: Known = None,
    existing: Existing = False,
    imports: Imports = None,
) -> None:
    """Print whole rules for a node, derived from its definition and verified against it."""
    from mprules.derive.derivation import derive
    from mprules_cli.names import factorisation_named

    spec = find_node(node, imports)
    clusters = spec.factorisation if factorisation is None else factorisation_named(spec, factorisation)
    with running_user_code():
        derivation = derive(spec, clusters, known_interfaces(spec, known), existing)
    print(derivation.source, end="")
    if derivation.gaps and not derivation.rules:
        raise typer.Exit(1)
