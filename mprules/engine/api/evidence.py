"""The log evidence of a tree."""

from collections.abc import Callable, Iterator

from mprules.engine.batch.plate_values import select
from mprules.engine.cells.cell import Cell
from mprules.engine.cells.logscale_cells import logscale, plate_total
from mprules.engine.cells.product_cells import Product
from mprules.engine.errors import ModelError
from mprules.engine.run.attempts import attempted
from mprules.engine.run.run import Run
from mprules.engine.topology.factorisation import number_components
from mprules.engine.topology.pruning import is_recurrent
from mprules.engine.topology.vertices_and_nodes import Vertex
from mprules.rules.explain.not_found import RuleNotFoundError
from mprules.rules.spec.rule import Undefined

_ROOTS_TRIED = 4


def log_evidence(run: Run) -> float:
    """A singular joint shows only now, and takes a run of its own that eliminates it."""
    return attempted(
        lambda settings: _log_evidence(run if settings is run.settings else Run(run.topology, settings)), run.settings
    )


def _log_evidence(run: Run) -> float:
    """From log scales or from the free energy, whichever the rules allow. Over a plate the latter is quicker."""
    ways: list[Callable[[Run], float | Undefined]] = [_from_logscales, _from_free_energy]
    if any(node.size for node in run.topology.nodes):
        ways.reverse()
    if run.graph.region_of:
        ways = [_from_free_energy]
    reasons = []
    for way in ways:
        try:
            found = way(run)
        except RuleNotFoundError as error:
            found = Undefined(f"there is no {error.request}")
        if not isinstance(found, Undefined):
            return found
        reasons.append(found.reason)
    raise ModelError(f"The log evidence needs either log scales or the free energy, but {', and '.join(reasons)}.")


def _from_free_energy(run: Run) -> float:
    return -float(run.read(run.free_energy))


def _from_logscales(run: Run) -> float | Undefined:
    total = 0.0
    for term in _terms(run):
        if isinstance(term, Undefined):
            return term
        total += term
    return total


def _terms(run: Run) -> Iterator[float | Undefined]:
    """One for each connected part of the graph, and for each stochastic node whose values are all known."""
    topology, graph = run.topology, run.graph
    number_components(topology, {})
    parts: dict[int, list[Vertex]] = {}
    for vertex in topology.vertices.values():
        if vertex.edges:
            parts.setdefault(vertex.component, []).append(vertex)
    copies = [copy for copy in topology.copies if copy.edges]
    chains = {copy.vertices[0].component for copy in copies}
    if not all(map(is_recurrent, copies)):
        yield Undefined("log scales do not add up over a chain whose elements may be unconnected")
    for component, part in parts.items():
        # Any variable of a connected part sees all its evidence, but an improper message on the way hides it.
        roots = [vertex for vertex in part if vertex.size is None] or part
        for root in dict.fromkeys(roots[-_ROOTS_TRIED:][::-1] + roots[:_ROOTS_TRIED]):
            term = _logscale(run, graph.belief(root), root.size, is_connected=component in chains)
            if not isinstance(term, Undefined):
                break
        yield term
    for node in topology.nodes:
        if node.active is not False and not node.edges and not node.factor.spec.is_deterministic:
            output = node.vertices[0]
            message = graph.rule(node, 0)
            scored = Product([message, graph.known(output)], output, node.size)
            yield _logscale(run, scored, node.size, is_connected=False)


def _logscale(run: Run, belief: Cell, size: int | None, is_connected: bool) -> float | Undefined:
    each = run.read(logscale(belief))
    total = select(each, 0) if is_connected else plate_total(each, size)
    return total if isinstance(total, Undefined) else float(total.value)
