"""Which nodes may fall back on their definitions, and what they need to know of their variables for that."""

from collections.abc import Collection, Hashable

from mprules.distributions import Domain, ExponentialFamily, domains
from mprules.engine.fallback.dispatch import Fallback
from mprules.engine.fallback.families import Family
from mprules.engine.model.arguments import domain_of
from mprules.engine.model.functions import is_function, real_domain
from mprules.engine.topology.factor_graph import FactorGraph
from mprules.engine.topology.vertices_and_nodes import Node, Vertex
from mprules.numerics.tables import Quantity
from mprules.rules.resolve.registry import registry
from mprules.rules.spec.rule import Kind


def fallback_kind(node: Node, interface: str) -> tuple[object, ...]:
    """What the messages that fall back together have in common."""
    return node.factor.spec, type(node.factor.algorithm), tuple(each.known for each in node.vertices), interface


def fallback_of(topology: FactorGraph, node: Node, missing: Collection[Hashable]) -> Fallback | None:
    """`missing` holds the `fallback_kind` of each message that has turned out to have no rule."""
    spec = node.factor.spec
    if not spec.has_definition or any(each.variable.shape is None for each in node.vertices):
        return None
    targets = frozenset(name for name in spec.interfaces if is_function(spec) or fallback_kind(node, name) in missing)
    family, kinds = None, [_domain(node, position) for position in range(len(node.vertices))]
    if spec.is_deterministic and targets and kinds[0] == domains.real:
        family, kinds[0] = _needed_by_readers(topology, node.vertices[0])
    shapes = [each.variable.shape or () for each in node.vertices]
    quantities = tuple(
        Quantity(*slot, kind, shape) for slot, kind, shape in zip(node.factor.slots, kinds, shapes, strict=True)
    )
    return Fallback(quantities, (*kinds, *shapes), targets, family)


def _domain(node: Node, position: int) -> Domain:
    """The interface's or, if it declares none, that of the node that defines the variable."""
    vertex, declared = node.vertices[position], node.factor.spec.domains.get(node.factor.slots[position][0])
    variable, shape = vertex.variable, vertex.variable.shape or ()
    domain = declared or domain_of(variable.followed() if variable.follows else variable)
    return next((each for each in domain.alternatives if each.rank == len(shape)), real_domain(shape))


def _needed_by_readers(topology: FactorGraph, vertex: Vertex) -> tuple[Family | None, Domain]:
    """The domain to which a number's readers confine it, with the family of the messages that they send to it."""
    for reader, position in topology.uses(vertex):
        spec, interface = reader.factor.spec, reader.factor.slots[position][0]
        if (
            reader.is_indexing
            and position
            and (found := _needed_by_readers(topology, reader.vertices[0]))[1] != domains.real
        ):
            return found
        if reader is vertex.node or reader.is_copy or is_function(spec):
            continue
        domain = _domain(reader, position)
        if domain.bounds != domains.real.bounds and not domain.discrete:
            rules = (each for each in registry.rules(spec.node) if each.kind is Kind.MESSAGE and each.target)
            sent = (cls for rule in rules if rule.target and rule.target.name == interface for cls in rule.returns)
            families = (cls.family for cls in sent if issubclass(cls, ExponentialFamily) and hasattr(cls, "family"))
            return next((each for each in families if each.support.bounds == domain.bounds), None), domain
        is_rescaled = spec.is_deterministic and position and sum(not each.known for each in reader.vertices[1:]) == 1
        output = reader.vertices[0]
        is_followed = is_rescaled and not (output.variable.shape or spec.groups)
        if is_followed and (found := _needed_by_readers(topology, output))[1] != domains.real:
            return found
    return None, domains.real
