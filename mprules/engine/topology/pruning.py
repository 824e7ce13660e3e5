"""Which nodes the observations depend on, and which variables they fix."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mprules.engine.batch.plate_values import FLAT, Pieces
from mprules.engine.topology.elements import Link, Mask, Node, Vertex

if TYPE_CHECKING:
    from mprules.engine.topology.factor_graph import Structure


def find_active(structure: Structure) -> None:
    """Mark where each variable is observed or leads to an observation. Its node is active just there."""
    for vertex in structure.vertices.values():
        if vertex.value is not None and vertex.value is not FLAT:
            vertex.needed = _observed(vertex)
    for node in structure.nodes:
        if not node.factor.defines:
            node.vertices[0].needed = True
    changed = True
    while changed:
        for node in reversed(structure.nodes):
            if node.factor.defines:
                node.active = node.vertices[0].needed
            if node.active is not False:
                for vertex in node.vertices[1:]:
                    if vertex.needed is not True:
                        _need(vertex, node.active)
        changed = False
        for link in structure.links:
            changed |= _follow(link)


def find_known(structure: Structure) -> None:
    """Mark the variables whose values are given, or computed from such, wherever they are needed."""
    for vertex in structure.vertices.values():
        if type(vertex.value) is Pieces:
            vertex.known = vertex.has_gaps = np.array_equal(vertex.needed, _observed(vertex))
        else:
            vertex.known = vertex.value is not None and vertex.value is not FLAT
    for link in structure.links:
        _derive(link.vertices)
    for node in structure.nodes:
        if node.factor.defines and node.vertices[0].value is None and node.factor.spec.is_deterministic:
            _derive(node.vertices)


def find_pinned(structure: Structure) -> None:
    """Mark the variables that an observation may fix to a point or a plane, through deterministic nodes."""
    for vertex in structure.vertices.values():
        vertex.may_be_pinned = vertex.known or type(vertex.value) is Pieces
    waiting = [node for node in structure.nodes if node.vertices[0].may_be_pinned]
    while waiting:
        node = waiting.pop()
        if node.factor.spec.is_deterministic and node.vertices[0].may_be_pinned:
            free = [edge.vertex for edge in node.edges.values() if not edge.vertex.may_be_pinned]
            if len(free) == 1:
                free[0].may_be_pinned = True
                waiting += [edge.node for edge in free[0].edges if isinstance(edge.node, Node)]


def is_recurrent(link: Link) -> bool:
    """Whether the variable that a link follows depends on its own previous value."""
    previous, current, _ = link.vertices
    seen, waiting = {current}, [current]
    while waiting:
        node = waiting.pop().node
        new = [each for each in (node.vertices[1:] if node else ()) if each.size and each not in seen]
        seen.update(new)
        waiting += new
    return previous in seen


def _observed(vertex: Vertex) -> Mask:
    return vertex.value.labels > 0 if type(vertex.value) is Pieces else True


def _derive(vertices: list[Vertex]) -> None:
    output, *inputs = vertices
    if all(each.known for each in inputs):
        output.known, output.has_gaps = True, any(each.has_gaps for each in inputs)


def _need(vertex: Vertex, mask: Mask) -> bool:
    """Mark more of a vertex as needed, and say whether that changed anything."""
    before = vertex.needed
    if mask is True:
        vertex.needed = True
        return before is not True
    after = np.logical_or(before, np.any(mask) if vertex.size is None else mask)
    is_mixed = after.any() and not after.all()
    vertex.needed = after if is_mixed else bool(after.all())
    return not np.array_equal(before, vertex.needed)


def _follow(link: Link) -> bool:
    """Pass need from a previous variable to the element before it, and to the start."""
    previous, current, start = link.vertices
    link.active = previous.needed
    if previous.needed is False:
        return False
    needed = np.broadcast_to(previous.needed, link.size)
    earlier = np.append(needed[1:], False)
    if current.needed is not True and current.value is None and is_recurrent(link):
        earlier = np.logical_or.accumulate(earlier[::-1])[::-1]
    return _need(current, earlier) | _need(start, needed[0])
