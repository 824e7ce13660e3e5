"""`mprules which`."""

from typing import Annotated

import typer

from mprules_cli.lookup import Algorithm, Imports, Node, find_node

Target = Annotated[
    str,
    typer.Argument(
        metavar="TARGET", help="An interface (out), a member (in[1]), a joint (out,mean or in,) or the word energy."
    ),
]
Messages = Annotated[
    list[str] | None,
    typer.Option(
        "-m",
        "--m",
        metavar="NAME=TYPE",
        help="A message's type. For a group, one type, or one for each member with _ for a member left out.",
    ),
]
Marginals = Annotated[
    list[str] | None, typer.Option("-q", "--q", metavar="NAME=TYPE", help="A marginal's type; a joint is a,b=TYPE.")
]


def command(
    node: Node,
    target: Target,
    m: Messages = None,
    q: Marginals = None,
    algorithm: Algorithm = None,
    imports: Imports = None,
) -> None:
    """Show the rule that serves inputs of the given types, or why none does (exit code 1).

    Without inputs, show every rule for the target.
    """
    from mprules.render.console import make_console, printable
    from mprules.rules.explain.not_found import RuleNotFoundError
    from mprules.rules.resolve.registry import registry
    from mprules.rules.resolve.resolution import AmbiguousRuleError, resolve
    from mprules_cli.names import algorithm_named, request_named

    spec = find_node(node, imports)
    request = request_named(spec, target, m or [], q or [], algorithm_named(spec, algorithm))
    console = make_console()
    if request is None:
        console.print("No rule is needed: every member of the joint is a point mass.")
        return
    candidates = registry.rules_for(spec.node, request.kind, request.target)
    listed = [rule for rule in candidates if algorithm is None or issubclass(request.algorithm, rule.algorithm)]
    try:
        if request.inputs or not listed:
            if (found := resolve(request)) is None:
                raise RuleNotFoundError(request)
            listed = [found.rule]
    except (RuleNotFoundError, AmbiguousRuleError) as error:
        console.print(error if isinstance(error, RuleNotFoundError) else printable(str(error)), soft_wrap=True)
        raise typer.Exit(1) from None
    for index, rule in enumerate(listed):
        console.line(min(index, 1))
        console.print(rule, soft_wrap=True)
