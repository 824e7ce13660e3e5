"""Finding every cell that a result depends on, and resolving the cycles among them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from graphlib import CycleError, TopologicalSorter

from mprules.engine.cells.cell import Cell, Elementwise, Held
from mprules.engine.cells.chain_cells import Shift
from mprules.engine.cells.logscale_cells import cut_logscales
from mprules.engine.cells.recurrence import Recurrence
from mprules.engine.cells.routing_cells import Relay
from mprules.engine.cells.shortcuts import add_shortcuts
from mprules.engine.messages.exact_graph import ExactGraph
from mprules.engine.run.stall_errors import stalled_messages
from mprules.engine.topology.loops import loop_breakers
from mprules.engine.topology.vertices_and_nodes import Edge, Vertex


def plan(graph: ExactGraph, roots: Iterable[Cell]) -> tuple[list[Cell], list[Held], list[Held]]:
    """Make the roots ready to pull. Gives the new cells, and those of them that hold loop messages and marginals."""
    cells, marginals, has_cycles = _discover(roots)
    if not has_cycles:
        return cells, [], marginals
    loops: list[Held] = []
    long_steps: set[Cell] = set()
    components = _strong_components(cells)
    breaking = cache(lambda: _messages_from(graph, loop_breakers(graph.topology, graph.initial_messages)))
    # Messages also wait for each other where there is no loop, if a rule reads the one on its own edge.
    leaving = cache(lambda: _messages_from(graph, graph.topology.vertices.values()))
    while components:
        component = components.pop()
        if order := _recurrence_order(component):
            shifts, body = order
            recurrence = Recurrence(shifts, body)
            for slot, shift in enumerate(shifts):
                shift.inputs, shift.slot = [recurrence], slot
            cells.append(recurrence)
            long_steps.update(body if recurrence.may_compile else ())
            continue
        if relays := [cell for cell in component if isinstance(cell, Relay)]:
            loops += map(_hold, [each for each in relays if not each.is_cavity] or relays)
        elif cut := _cut(component, breaking()) or _cut(component, leaving()):
            loops += cut
        elif not cut_logscales(component, breaking()):
            for cell in cells:
                cell.is_planned = False
            raise stalled_messages(component)
        components += _strong_components(component)
    if long_steps:
        add_shortcuts(cells, long_steps)
    return cells, loops, marginals


def _hold(relay: Relay) -> Held:
    if relay.initial:
        relay.initial.is_planned = True
    held = Held(relay.inputs[0], relay.initial, relay.vertex)
    held.size, held.is_cavity, held.yardstick = relay.size, relay.is_cavity, relay.yardstick
    relay.inputs = [held]
    return held


def _messages_from(graph: ExactGraph, vertices: Iterable[Vertex]) -> dict[Cell, Edge]:
    edges = (edge for vertex in vertices for edge in vertex.edges if not graph.is_absorbed(edge))
    return {graph.received(edge.node, edge.position): edge for edge in edges}


def _cut(component: list[Cell], messages: Mapping[Cell, Edge]) -> list[Held]:
    """Make the component read held copies of these messages. They have no initial value, so they start from priors."""
    copies: dict[Cell, Held] = {}
    for cell in component:
        if edge := messages.get(cell):
            # Towards x[index] it has that variable's elements, and so starts from its prior.
            held = copies[cell] = Held(cell, None, edge.node.vertices[0] if edge.node.is_indexing else edge.vertex)
            held.size, held.is_planned = edge.node.size if edge.map.is_many_to_one else edge.vertex.size, True
    for cell in component if copies else ():
        cell.inputs = [copies.get(each, each) for each in cell.inputs]
    return list(copies.values())


def _discover(roots: Iterable[Cell]) -> tuple[list[Cell], list[Held], bool]:
    """A depth-first walk, which meets a cell that it is still beneath exactly when there is a cycle."""
    found: list[Cell] = []
    held: list[Held] = []
    above: set[Cell] = set()
    has_cycles = False
    later = list(roots)
    while later:
        waiting = [later.pop()]
        while waiting:
            cell = waiting[-1]
            if cell.is_planned:
                waiting.pop()
            elif cell in above:
                above.remove(cell)
                cell.is_planned = True
                found.append(waiting.pop())
            else:
                above.add(cell)
                cell.inputs = cell.expand()
                for each in cell.inputs:
                    if each in above:
                        has_cycles = True
                    elif not each.is_planned:
                        waiting.append(each)
                if type(cell) is Held:
                    held.append(cell)
                    later += filter(None, (cell.source, cell.initial))
    return found, held, has_cycles


def _strong_components(cells: Sequence[Cell]) -> list[list[Cell]]:
    """The strongly connected components that hold a cycle: sets of cells that all depend on each other."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    number = {cell: i for i, cell in enumerate(cells)}
    columns: list[int] = []
    row_ends = [0]
    for cell in cells:
        columns += {number[each] for each in cell.inputs if each in number}
        row_ends.append(len(columns))
    matrix = csr_array(([1.0] * len(columns), columns, row_ends), shape=(len(cells),) * 2)
    members_of: dict[int, list[Cell]] = {}
    for cell, label in zip(cells, connected_components(matrix, connection="strong")[1].tolist(), strict=True):
        members_of.setdefault(label, []).append(cell)
    return [members for members in members_of.values() if len(members) > 1 or members[0] in members[0].inputs]


def _recurrence_order(component: list[Cell]) -> tuple[list[Shift], list[Elementwise]] | None:
    """If the cycles all run one way along a chain: the shifts, and the other cells in an order for one element."""
    shifts = [cell for cell in component if isinstance(cell, Shift)]
    body = {cell: None for cell in component if isinstance(cell, Elementwise) and cell.size is not None}
    if len({shift.forward for shift in shifts}) != 1 or len(shifts) + len(body) < len(component):
        return None
    try:
        order = TopologicalSorter({cell: [each for each in cell.inputs if each in body] for cell in body})
        return shifts, list(order.static_order())
    except CycleError:
        return None
