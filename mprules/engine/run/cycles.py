"""Finding every cell that a result depends on, and resolving the cycles among them."""

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

from mprules.engine.cells.cell import Cell, Elementwise, Held
from mprules.engine.cells.chain_cells import Recurrence, Shift
from mprules.engine.cells.routing_cells import Relay
from mprules.engine.messages.message_graph import MessageGraph
from mprules.engine.run.stall_errors import stalled_messages


def plan(graph: MessageGraph, roots: Iterable[Cell]) -> tuple[list[Cell], list[Held], list[Held]]:
    """Make the roots ready to pull. Gives the new cells, and those of them that hold loop messages and marginals."""
    cells, marginals, has_cycles = _discover(roots)
    loops: list[Held] = []
    components = _strong_components(cells) if has_cycles else []
    while components:
        component = components.pop()
        if order := _recurrence_order(component):
            shifts, body = order
            recurrence = Recurrence(shifts, body)
            for slot, shift in enumerate(shifts):
                shift.inputs, shift.slot = [recurrence], slot
            cells.append(recurrence)
            continue
        relays = [cell for cell in component if isinstance(cell, Relay)]
        if not relays:
            for cell in cells:
                cell.is_planned = False
            raise stalled_messages(graph, [component, *(other for other in components if _is_stalled(other))])
        for relay in relays:
            relay.initial.is_planned = True
            held = Held(relay.inputs[0], relay.initial, relay.vertex)
            held.size = relay.size
            relay.inputs = [held]
            loops.append(held)
        components += _strong_components(component)
    return cells, loops, marginals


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


def _is_stalled(component: list[Cell]) -> bool:
    return Relay not in map(type, component) and _recurrence_order(component) is None
