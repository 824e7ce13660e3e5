"""Explaining why marginals or messages wait for each other, where the priors do not start them."""

from collections.abc import Callable, Iterable, Mapping

from mprules._text import MOST_SHOWN, abridged
from mprules.engine.cells.cell import Cell, Held
from mprules.engine.errors import InitKeyword, StalledError
from mprules.engine.topology.vertices_and_nodes import Vertex


def stalled_messages(component: list[Cell]) -> StalledError:
    """`component` holds cells that wait for each other, with no message from a variable among them."""
    outputs = [cell.node.vertices[0] for cell in component if cell.node]
    advice = "Give one of them an initial marginal in init=, or change the factorisation."
    return _error("Rules wait for each other at", outputs, advice, _names(outputs), "init")


def stalled_marginals(waiting: Mapping[int, set[Held]], has_prior: Callable[[Held], bool]) -> StalledError:
    """`waiting` holds, for each component that cannot start, the marginals that it lacks."""
    lacked = {
        component: sorted((held for held in unset if not has_prior(held)), key=lambda held: held.component)
        for component, unset in waiting.items()
    }
    path: dict[int, Held] = {}
    component = next(iter(lacked))
    while component not in path:  # Every component here waits for another, so the walk ends on a cycle.
        path[component] = lacked[component][0]
        component = path[component].component
    cycle = [held.vertex for held in [*path.values()][[*path].index(component) :]]
    givable = [unset for unset in lacked.values() if not any(held.is_joint for held in unset)]
    names = _names(source for held in min(givable, key=len, default=[]) for source in named_sources(held.vertex))
    shown = ", ".join(f"{name!r}: ..." for name in names[:MOST_SHOWN])
    rest = f" and {len(names) - MOST_SHOWN} more, in the error's .initialise" if len(names) > MOST_SHOWN else ""
    advice = f"Their priors give no start, so give initial marginals: init={{{shown}}}{rest}."
    if not names:
        advice = "Only joint marginals could start them, and those cannot be given. Factorise further."
    return _error("Marginals wait for each other in the cycle", cycle, advice, names, "init")


def named_sources(vertex: Vertex) -> list[Vertex]:
    """The named variables from whose initial marginals this one's follows."""
    roots, waiting = [], [vertex]
    while waiting:
        each = waiting.pop()
        if each.variable.name is not None:
            roots.append(each)
        elif each.node is not None:
            inputs = each.node.vertices[1:2] if each.node.is_copy else each.node.vertices[1:]
            waiting += [source for source in inputs if not source.known]
    return roots


def _names(vertices: Iterable[Vertex]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(vertex.variable.name for vertex in vertices if vertex.variable.name))


def _error(
    problem: str, cycle: list[Vertex], advice: str, names: tuple[str, ...], keyword: InitKeyword
) -> StalledError:
    labels = tuple(dict.fromkeys(vertex.variable.label for vertex in cycle))
    site = next((vertex.variable.factor.site for vertex in cycle if vertex.variable.factor), None)
    return StalledError(
        f"{problem} {' -> '.join([*abridged(labels), *labels[:1]])}.", advice, labels, names, keyword, site
    )
