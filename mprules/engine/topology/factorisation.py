"""From a factorisation to each node's clusters and to the components that are updated together."""

from collections.abc import Collection, Hashable, Sequence
from operator import attrgetter

from mprules.engine.errors import ModelError
from mprules.engine.model.functions import is_function
from mprules.engine.model.model import Block, Blocks
from mprules.engine.model.variables import Variable
from mprules.engine.switch.node import layout_of
from mprules.engine.topology.couplings import Algebra, algebra_at, is_normal_vector
from mprules.engine.topology.disjoint_sets import DisjointSets
from mprules.engine.topology.factor_graph import FactorGraph
from mprules.engine.topology.fallbacks import fallback_of
from mprules.engine.topology.sampling_limit import (
    MOST_SAMPLED_PRODUCTS,
    MOST_SHARING_A_FACTOR,
    WithoutLogDensities,
    WithoutSampling,
)
from mprules.engine.topology.separation import has_free_output, require_moments_suffice, unknown_inputs, with_downstream
from mprules.engine.topology.switch_wiring import SwitchWiring
from mprules.engine.topology.vertices_and_nodes import Node, Vertex
from mprules.engine.topology.wiring import Wiring
from mprules.rules.call.dispatcher import Dispatcher
from mprules.rules.resolve.delivery import MEAN_FIELD, passes_moments
from mprules.rules.resolve.registry import registry
from mprules.rules.spec.rule import Kind
from mprules.rules.spec.selectors import Form


def wire(
    topology: FactorGraph,
    factorisation: Blocks | None,
    apart: dict[Vertex, int],
    missing: Collection[Hashable] | None = None,
    joins_products: bool = False,
) -> bool:
    """Give each node its wiring, and say whether any live node reads a marginal of an unknown variable.

    The variables `apart` are in the blocks with those numbers, whatever the factorisation. If nodes may fall back on
    their definitions, `missing` holds the kinds of message that are known to need that. With
    `joins_products`, the factors of a product share a block, as the inputs of any other deterministic node do.
    """
    registry.drop_reloaded()  # The lookups below are remembered, and would not notice a reloaded module.
    products = _products(topology, apart)
    free = [] if factorisation is None or joins_products else [*filter(has_free_output, products)]
    blocks, separated = _separate(topology, factorisation, free)
    blocks |= apart
    limited = _past_limits(topology, [node for node in products if node.edges and node not in separated], missing)
    mean_field = isinstance(factorisation, str)
    wirings: dict[object, Wiring] = {}
    live = set()
    for node in topology.nodes:
        factor = node.factor
        is_separated = node in separated and node.active is not False
        is_derived_quantity = node.active is False and factor.spec.is_deterministic
        if is_separated:
            labels = tuple([None if vertex.known else at for at, vertex in enumerate(node.vertices)])
        elif is_derived_quantity or (factor.factorisation is None and not blocks):
            labels = tuple([None if vertex.known else 0 for vertex in node.vertices])
        else:
            labels = _labels(node, blocks)
        may_fall_back = missing is not None or is_function(factor.spec)
        fallback = fallback_of(topology, node, missing or ()) if may_fall_back else None
        separates_known = mean_field or bool(factor.factorisation)
        kind = factor.spec, factor.slots, type(factor.algorithm)
        key = *kind, labels, separates_known, fallback, is_separated, limited.get(node, Dispatcher)
        if key not in wirings:
            try:
                wirings[key] = (SwitchWiring if layout_of(factor.spec) else Wiring)(*key)
            except ModelError as error:
                raise ModelError(f"The factorisation is impossible for {factor}: {error}") from None
        node.wiring = wirings[key]
        if node.active is not False:
            live.add(node.wiring)
    variational = any(wiring.reads_marginals for wiring in live)
    if variational:
        number_components(topology, blocks)
        require_moments_suffice(topology, separated, attrgetter("component") if mean_field else blocks.__getitem__)
    return variational


def connected_by_messages(topology: FactorGraph) -> DisjointSets[Vertex]:
    connected: DisjointSets[Vertex] = DisjointSets()
    for node in topology.nodes:
        for cluster in node.wiring.clusters if node.edges else ():
            for position in cluster[1:]:
                connected.join(node.vertices[cluster[0]], node.vertices[position])
    return connected


def number_components(topology: FactorGraph, blocks: dict[Vertex, int]) -> None:
    """Number the sets of variables that messages connect, in the order of their blocks and then of their creation."""
    connected = connected_by_messages(topology)
    numbers: dict[Vertex, int] = {}
    for vertex in sorted((each for each in topology.vertices.values() if each.edges), key=lambda v: blocks.get(v, 0)):
        vertex.component = numbers.setdefault(connected.find(vertex), len(numbers))


def _labels(node: Node, blocks: dict[Vertex, int]) -> tuple[int | None, ...]:
    """For each slot, the number of its cluster, or None where it is known."""
    factor = node.factor
    if factor.factorisation is None:
        keys: list[object] = [blocks.get(vertex) for vertex in node.vertices]
    else:
        cluster_of = {name: cluster for cluster in factor.factorisation for name in cluster.names}
        keys = [slot if cluster_of[slot[0]].form is Form.ALL else cluster_of[slot[0]] for slot in factor.slots]
    numbers: dict[object, int] = {}
    return tuple(
        [None if v.known else numbers.setdefault(key, len(numbers)) for key, v in zip(keys, node.vertices, strict=True)]
    )


def _products(topology: FactorGraph, apart: Collection[Vertex]) -> list[Node]:
    """The deterministic nodes that could have their unknown inputs in different blocks."""
    return [
        node
        for node in topology.nodes
        if passes_moments(node.factor.spec, type(node.factor.algorithm))
        if len(inputs := unknown_inputs(node)) > 1 and not any(each in apart for each in inputs)
    ]


def _past_limits(
    topology: FactorGraph, products: list[Node], missing: Collection[Hashable] | None
) -> dict[Node, type[Dispatcher]]:
    """For products whose slow rules would take too long, a dispatcher that refuses those. A named algorithm stands."""
    by_default = [node for node in products if node.factor.algorithm is node.factor.spec.algorithm]
    sizes = {node: node.factor.plate.size if node.factor.plate else 1 for node in by_default}

    def is_crowded(node: Node) -> bool:
        shares = any(each.size is None or (each.node and each.node.is_indexing) for each in unknown_inputs(node))
        return shares and sizes[node] > MOST_SHARING_A_FACTOR

    def is_integrated_with_others(node: Node) -> bool:
        """A log-density that is itself an integral is too slow inside one over several dimensions."""
        readers = (each for each, at in topology.uses(node.vertices[0]) if at)
        fallbacks = (fallback_of(topology, each, missing or ()) for each in readers if len(unknown_inputs(each)) > 1)
        return missing is not None and any(each and each.targets for each in fallbacks)

    # Any node that falls back would read all of a message's samples at each point of its integrals.
    many = by_default if missing or sum(sizes.values()) > MOST_SAMPLED_PRODUCTS else []
    slowest = [node for node in by_default if is_crowded(node) or is_integrated_with_others(node)]
    return {**dict.fromkeys(many, WithoutSampling), **dict.fromkeys(slowest, WithoutLogDensities)}


def _separate(
    topology: FactorGraph, factorisation: Blocks | None, products: list[Node]
) -> tuple[dict[Vertex, int], set[Node]]:
    """The blocks, and the nodes that they separate. A product whose factors share a block ties its output to them."""
    while True:
        separated = with_downstream(topology, products)
        blocks = _blocks(topology, factorisation, separated)
        kept = [node for node in products if len({blocks[each] for each in unknown_inputs(node)}) > 1]
        if len(kept) == len(products):
            return blocks, separated
        products = kept


def _blocks(topology: FactorGraph, factorisation: Blocks | None, separated: Collection[Node]) -> dict[Vertex, int]:
    """The number of each unknown variable's block; empty under belief propagation."""
    if factorisation is None:
        return {}
    tied: DisjointSets[Vertex] = DisjointSets()
    for node in topology.nodes:
        if node.factor.spec.is_deterministic and node not in separated:
            unknown = [vertex for vertex in node.vertices if not vertex.known]
            if node.active is False:  # A derived quantity must not change the posteriors that it reads.
                unknown = [vertex for vertex in unknown if vertex.needed is False]
            for vertex in unknown[1:]:
                tied.join(unknown[0], vertex)
    listed = {} if isinstance(factorisation, str) else _listed(topology, factorisation)
    for vertex in topology.vertices.values():
        for other in () if vertex in listed else _joined_by_gaps(vertex):
            if other.node not in separated:
                tied.join(other, vertex)
    roots = {vertex: tied.find(vertex) for vertex in topology.vertices.values() if not vertex.known}
    if isinstance(factorisation, str):
        if factorisation != MEAN_FIELD:
            raise ModelError(f"factorisation={factorisation!r} is unknown. Write {MEAN_FIELD!r} or [['a'], ['b']].")
        numbers: dict[Vertex, int] = {}
        return {vertex: numbers.setdefault(root, len(numbers)) for vertex, root in roots.items()}
    first_listed: dict[Vertex, Vertex] = {}
    for vertex in (vertex for vertex in listed if vertex in roots):
        other = first_listed.setdefault(roots[vertex], vertex)
        if listed[other] != listed[vertex]:
            raise ModelError(
                f"The factorisation separates {other.variable.label!r} from {vertex.variable.label!r}, but a "
                "deterministic node or a chain ties them together. Put them in one block."
            )
    rest = len(factorisation)
    blocks = {vertex: listed[first_listed[root]] if root in first_listed else rest for vertex, root in roots.items()}
    derived = (node.vertices[0] for node in topology.nodes if node in separated)
    return blocks | {vertex: number for number, vertex in enumerate(derived, rest + 1)}


def _joined_by_gaps(vertex: Vertex) -> list[Vertex]:
    """A partly missing vector's classes, or else its mean. In another block they would take its gaps as seen."""
    node, is_partial = vertex.node, vertex.value is not None and not vertex.known and len(vertex.edges) == 1
    if not (node and is_partial and is_normal_vector(vertex)):
        return []
    spec, inputs = node.factor.spec, {at: edge.vertex for at, edge in node.edges.items() if at}
    classes = [each for at, each in inputs.items() if algebra_at(node, at) is Algebra.DISCRETE]
    if classes and node.factor.factorisation:
        raise ModelError(
            f"{node.factor} would take the missing entries of its output as seen, and be sure of their rows' classes. "
            "Write the mixture by indexing, as in g.add(name, MvNormalMeanPrecision, mean[z], precision[z], ...)."
        )
    if classes or node.factor.factorisation:
        return classes
    clusters = {each: spec.cluster([spec.output, node.factor.slots[at][0]]) for at, each in inputs.items()}
    means = (each for each in clusters if is_normal_vector(each))
    return [each for each in means if registry.rules_for(spec.node, Kind.MARGINAL, clusters[each])][:1]


def members_of(block: Block) -> Sequence[str | Variable]:
    """A block of one may be written without brackets."""
    return [block] if isinstance(block, str | Variable) else block


def _listed(topology: FactorGraph, factorisation: Blocks) -> dict[Vertex, int]:
    listed: dict[Vertex, int] = {}
    for number, block in enumerate(factorisation):
        for name in members_of(block):
            vertex = topology.named(name)
            if listed.setdefault(vertex, number) != number:
                raise ModelError(f"The factorisation lists {vertex.variable.label!r} in two blocks. Keep it in one.")
    return listed
