"""Explaining why messages or marginals wait for each other, and what would start them."""

import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from mprules._text import MOST_SHOWN, abridged
from mprules.engine.cells.cell import Cell, Held
from mprules.engine.cells.chain_cells import Shift
from mprules.engine.cells.product_cells import OtherElements
from mprules.engine.cells.pushforward_cells import Projected
from mprules.engine.cells.rule_cells import RuleCell
from mprules.engine.errors import InitKeyword, StalledError
from mprules.engine.messages.message_graph import MessageGraph
from mprules.engine.topology.loops import loop_breakers
from mprules.engine.topology.vertices_and_nodes import Vertex

T = TypeVar("T")
_MOST_ROUNDS = 50


def stalled_messages(graph: MessageGraph, components: list[list[Cell]]) -> StalledError:
    """`components` are the sets of cells that wait for each other. The error shows a cycle in the first."""
    involved = {_recipient(cell): None for component in components for cell in component}
    breakers = [vertex for vertex in loop_breakers(graph.topology, graph.initial_messages) if vertex in involved]
    inside = set(components[0])
    start = next((cell for cell in components[0] if _recipient(cell) in breakers[:MOST_SHOWN]), components[0][0])
    cycle = _cycle({cell: [each for each in cell.inputs if each in inside] for cell in components[0]}, start)
    passed = [vertex for cell in reversed(cycle) if (vertex := _recipient(cell))]
    can_name_breakers = breakers and all(each.variable.name for each in breakers)
    names = _names(breakers if can_name_breakers else filter(None, involved))
    problem = "Messages wait for each other round the loop"
    if not names:
        advice = "Name one of these variables with g.add(name, expression), and give it in init_messages."
    else:
        advice = f"Start it with vague messages from these variables: {_argument('init_messages', names)}."
    return _error(problem, passed, advice, names, "init_messages")


def stalled_marginals(graph: MessageGraph, waiting: Mapping[int, set[Held]]) -> StalledError:
    """`waiting` holds, for each component that cannot start, the marginals that it lacks."""
    sources = {component: sorted({held.component for held in lacking}) for component, lacking in waiting.items()}
    start = next(iter(sources))
    for _ in sources:  # Every component here waits for another, so a walk this long ends on a cycle.
        start = sources[start][0]
    components = _cycle(sources, start)
    lacked = [
        next(held.vertex for held in waiting[component] if held.component == after)
        for component, after in zip(components, [*components[1:], components[0]], strict=True)
    ]
    names = _names(_enough_to_start(waiting))
    advice = f"Start them with initial marginals, such as the priors: {_argument('init', names)}."
    if not names:
        advice = "Only joint marginals could start them, and those cannot be given. Factorise further."
    return _error("Marginals wait for each other in the cycle", lacked, advice, names, "init")


def _enough_to_start(waiting: Mapping[int, set[Held]]) -> list[Vertex]:
    """Greedily start the components that lack the fewest variables. In a large model, soon take all the rest."""
    remaining = {component: set(lacking) for component, lacking in waiting.items()}
    chosen: list[Vertex] = []
    for _ in range(_MOST_ROUNDS):
        if not remaining:
            break
        costs = {component: sum(map(_cost, lacking)) for component, lacking in remaining.items()}
        if (least := min(costs.values())) == math.inf:
            return []
        cheapest = [component for component, cost in costs.items() if cost == least]
        started = set(cheapest if least == 0 else cheapest[:1])
        given = set().union(*(remaining[component] for component in started))
        chosen += _to_initialise(given)
        remaining = {
            component: {held for held in lacking if held not in given and held.component not in started}
            for component, lacking in remaining.items()
            if component not in started
        }
    chosen += _to_initialise(set().union(*remaining.values()))
    return list(dict.fromkeys(chosen))


def _to_initialise(lacking: set[Held]) -> list[Vertex]:
    """The named variables that give these marginals initial values. A joint cannot have one."""
    in_order = sorted(lacking, key=lambda held: held.component)
    return [source for held in in_order if not held.is_joint for source in named_sources(held.vertex)]


def _cost(held: Held) -> float:
    return math.inf if held.is_joint else held.size or 1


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


def _recipient(cell: Cell) -> Vertex | None:
    """The variable that a cell is a message to, if it is one."""
    if isinstance(cell, RuleCell) and cell.position is not None:
        return cell.node.vertices[cell.position]
    if isinstance(cell, Projected):
        return cell.node.vertices[0]
    if isinstance(cell, Shift):
        return cell.copy.vertices[0 if cell.forward else 1]
    return cell.vertex if isinstance(cell, OtherElements) else None


def _cycle(successors: Mapping[T, Sequence[T]], start: T) -> list[T]:
    """The shortest cycle through `start`, which lies on one."""
    reached_from: dict[T, T] = {}
    waiting = deque([start])
    while start not in reached_from:
        item = waiting.popleft()
        for successor in successors[item]:
            if successor not in reached_from:
                reached_from[successor] = item
                waiting.append(successor)
    cycle = [reached_from[start]]
    while cycle[-1] != start:
        cycle.append(reached_from[cycle[-1]])
    return cycle[::-1]


def _names(vertices: Iterable[Vertex]) -> tuple[str, ...]:
    return tuple(vertex.variable.name for vertex in vertices if vertex.variable.name)


def _argument(keyword: str, names: Sequence[str]) -> str:
    shown = ", ".join(f"{name!r}: ..." for name in names[:MOST_SHOWN])
    rest = f" and {len(names) - MOST_SHOWN} more, in the error's .initialise" if len(names) > MOST_SHOWN else ""
    return f"{keyword}={{{shown}}}{rest}"


def _error(
    problem: str, cycle: list[Vertex], advice: str, names: tuple[str, ...], keyword: InitKeyword
) -> StalledError:
    labels = tuple(vertex.variable.label for i, vertex in enumerate(cycle) if i == 0 or vertex is not cycle[i - 1])
    labels = labels[:-1] if len(labels) > 1 and labels[0] == labels[-1] else labels
    shown = [*abridged(labels), labels[0]]
    site = next((vertex.variable.factor.site for vertex in cycle if vertex.variable.factor), None)
    return StalledError(f"{problem} {' -> '.join(shown)}.", advice, labels, names, keyword, site)
