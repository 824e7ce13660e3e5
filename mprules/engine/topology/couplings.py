"""Couplings: nodes seen as linear-Gaussian or discrete factors, as far as their declarations tell."""

from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache

from mprules.distributions import domains
from mprules.engine.topology.noise_scales import is_noise_scale
from mprules.engine.topology.vertices_and_nodes import Mask, Node, Vertex
from mprules.rules.resolve.registry import registry
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.rule import Kind


class Algebra(Enum):
    GAUSSIAN = "linear-Gaussian"
    DISCRETE = "discrete"


@dataclass(frozen=True, eq=False)
class Coupling:
    """A node as a factor over the variables at `positions`. Its other variables are parameters of that factor.

    A `predictive` one stands for the node where it has dropped out, or everywhere if it is deterministic.
    """

    node: Node
    positions: tuple[int, ...]
    is_predictive: bool

    @property
    def kind(self) -> Hashable:
        wiring = self.node.wiring
        return wiring.spec, wiring.algorithm, wiring.labels, self.positions, self.is_predictive

    @property
    def vertices(self) -> list[Vertex]:
        return [self.node.vertices[position] for position in self.positions]

    @property
    def mask(self) -> Mask:
        """The elements at which it holds."""
        if not self.is_predictive:
            return self.node.active
        return self.node.factor.spec.is_deterministic or self.node.active is False or ~self.node.active

    @property
    def is_variational(self) -> bool:
        """Whether some parameter is unknown, so that the factor is an average over its marginal."""
        return len(self.node.wiring.clusters) > 1

    @property
    def is_potential(self) -> bool:
        """Whether it is a Gaussian factor that need be no density of its output, and so is read off its joint rule."""
        factor = self.node.factor
        spec = factor.spec
        if factor.defines or spec.function or spec.groups or len(self.positions) < 2:
            return False
        kinds = {rule.kind for rule in registry.rules(spec.node)}
        return kinds >= {Kind.MARGINAL, Kind.ENERGY} and algebra_at(self.node, 0) is Algebra.GAUSSIAN

    @property
    def needs_energy_rule(self) -> bool:
        """Whether the solver knows it only up to a constant."""
        return self.is_variational or self.is_potential


@lru_cache(maxsize=1024)
def _algebra(spec: NodeSpec, interface: str) -> Algebra | None:
    names = {domain.name for domain in spec.domain(interface).alternatives}
    if names & {domains.real.name, domains.real_vector.name, domains.real_matrix.name}:
        return Algebra.GAUSSIAN
    return Algebra.DISCRETE if names <= {domains.binary.name, domains.one_hot.name} else None


def algebra_at(node: Node, position: int) -> Algebra | None:
    seen = set()
    while node.is_copy and node not in seen and (followed := node.vertices[1].node):
        seen.add(node)
        node, position = followed, 0
    return _algebra(node.factor.spec, node.factor.slots[position][0])


def is_latent_vector(vertex: Vertex) -> bool:
    return bool(vertex.edges) and not vertex.is_derived and is_normal_vector(vertex)


def is_normal_vector(vertex: Vertex) -> bool:
    node = vertex.node
    return node is not None and len(vertex.variable.shape or ()) == 1 and algebra_at(node, 0) is Algebra.GAUSSIAN


def live_coupling(node: Node, takes_vectors: bool) -> Coupling | None:
    """The node as inference sees it. With `takes_vectors`, a node on one latent vector counts too."""
    if not node.edges or node.wiring.falls_back or node.wiring.is_separated:
        return None
    if node.is_copy:
        return Coupling(node, tuple(node.edges), False)
    spec = node.factor.spec
    # An observed function of one variable is a constraint on it. Any other node on one variable just sends a message.
    joints = [cluster for cluster in node.wiring.clusters if len(cluster) > 1 or (spec.is_deterministic and cluster[0])]
    if takes_vectors and len(node.edges) == 1 and all(is_latent_vector(edge.vertex) for edge in node.edges.values()):
        joints = [*node.wiring.clusters]  # Its noise may be singular.
    if len(joints) != 1 or registry.dependencies(spec.node):
        return None
    algebras = {algebra_at(node, position) for position in joints[0]}
    is_conditional = algebras == {Algebra.DISCRETE} or algebras == {Algebra.GAUSSIAN} == {algebra_at(node, 0)}
    return Coupling(node, tuple(joints[0]), False) if is_conditional else None


def _is_coefficient(node: Node, position: int) -> bool:
    """Whether it is a matrix that a random number or vector reads, as a transition does its own."""
    own, output = (len(node.vertices[at].variable.shape or ()) for at in (position, 0))
    return own == 2 > output and not node.factor.spec.is_deterministic


def predictive_coupling(node: Node) -> Coupling | None:
    """The node as a conditional distribution, if it has dropped out anywhere."""
    if node.wiring.integrates_output or node.wiring.is_separated:
        return None
    output = node.vertices[0]
    is_whole = node.active is True and not (output.has_gaps and node.factor.spec.is_deterministic)
    if is_whole or (output.known and not output.has_gaps) or (algebra := algebra_at(node, 0)) is None:
        return None
    uncertain = [at for at, vertex in enumerate(node.vertices) if vertex.has_gaps or not vertex.known]
    positions = [at for at in uncertain if algebra_at(node, at) is algebra and not _is_coefficient(node, at)]
    if len(positions) < 2 or (node.factor.spec.is_deterministic and positions != uncertain):
        return None
    if algebra is Algebra.GAUSSIAN and not all(at in positions or is_noise_scale(node, at) for at in uncertain):
        return None  # Such a parameter would count as noise, although other nodes may share it.
    return Coupling(node, tuple(positions), True)
