"""`mprules stub`."""

from typing import TYPE_CHECKING, Annotated

import typer

from mprules_cli.common import fail
from mprules_cli.lookup import Algorithm, Imports, Node, factorisation_option, find_node

if TYPE_CHECKING:
    from mprules.rules.spec.node import NodeSpec

Factorisation = Annotated[str | None, factorisation_option("the node's own, or else bp")]
Known = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="An interface that is always a constant or an observation.")
]


def known_interfaces(spec: "NodeSpec", known: list[str] | None) -> frozenset[str]:
    from mprules.rules.errors import Malformed

    try:
        return frozenset(spec.interface(name.strip()) for each in known or () for name in each.split(","))
    except Malformed as fault:
        fail(str(fault))


def command(
    node: Node,
    factorisation: Factorisation = None,
    known: Known = None,
    algorithm: Algorithm = None,
    imports: Imports = None,
) -> None:
    """Print, ready to paste, the rules that a node still lacks for a factorisation."""
    from mprules._text import plural
    from mprules.audit.coverage.missing import missing_rules
    from mprules.rules.explain.stubs import source_of
    from mprules.rules.resolve.delivery import formula
    from mprules_cli.names import algorithm_named, factorisation_named

    spec = find_node(node, imports)
    names = known_interfaces(spec, known)
    clusters = factorisation_named(spec, factorisation)
    stubs = missing_rules(spec, clusters, algorithm_named(spec, algorithm), names)
    lacks = plural(len(stubs), "rule") if stubs else "no rule"
    print(f"# {' '.join(spec.name.split())} lacks {lacks} for {formula(clusters)}.")
    if stubs:
        print("# The selectors are what each rule gets; the families are a guess, to narrow or widen.")
        print(source_of(stubs), end="")
