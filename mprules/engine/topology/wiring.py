"""What each rule of a node reads, shared by all nodes of one kind with the same clusters."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from mprules.engine.errors import ModelError
from mprules.engine.fallback.dispatch import Fallback, FallbackDispatcher, Purpose
from mprules.engine.fallback.evaluation import Evaluation
from mprules.engine.model.variables import Slot
from mprules.rules.call.dispatcher import Dispatcher
from mprules.rules.resolve.delivery import delivered, in_order, passes_moments, unfactorised
from mprules.rules.resolve.point_masses import admits_point_mass
from mprules.rules.resolve.registry import registry
from mprules.rules.spec.node import Factorisation, NodeSpec
from mprules.rules.spec.rule import Kind
from mprules.rules.spec.selectors import Channel, Form, Read, Selector


class _Arrangement(NamedTuple):
    positions: Mapping[str, Sequence[int]]
    """By interface."""
    clusters: Sequence[Sequence[int]]
    """The positions of the unknown variables, cluster by cluster."""
    marginals: Factorisation
    """The clusters as selectors, with every known value on its own."""
    unfactorised: Factorisation


@lru_cache(maxsize=256)
def _arrangement(spec: NodeSpec, slots: tuple[Slot, ...], labels: tuple[int | None, ...]) -> _Arrangement:
    positions: dict[str, list[int]] = {name: [] for name in spec.interfaces}
    members: dict[int, list[int]] = {}
    for position, label in enumerate(labels):
        positions[slots[position][0]].append(position)
        if label is not None:
            members.setdefault(label, []).append(position)
    clusters = list(members.values())
    joints = [{slots[position][0] for position in cluster} for cluster in clusters if len(cluster) > 1]
    clusters_of = Counter(name for cluster in clusters for name in {slots[at][0] for at in cluster})
    in_a_joint = set().union(*joints)
    for name in in_a_joint:
        if clusters_of[name] > 1:
            raise ModelError(
                f"it splits the group {name!r} unevenly. Keep the members in one block, or give each its own."
            )
    alone = [spec.whole(name) for name in spec.interfaces if name not in in_a_joint]
    return _Arrangement(positions, clusters, in_order(spec, [*map(spec.cluster, joints), *alone]), unfactorised(spec))


@registry.remembered
def _declared(spec: NodeSpec, algorithm: type, channel: Channel) -> frozenset[str]:
    """The interfaces that declared dependencies read on a channel."""
    declared = [registry.dependencies_for(spec.node, target, algorithm) for target in spec.targets]
    reads = [read for each in declared if each for read in each.reads]
    return frozenset(name for read in reads if read.channel == channel for name in read.selector.names)


class Wiring:
    """`labels` give each slot's cluster, or None for a known value; `separate_known` reads those as marginals.

    A deterministic node that `is_separated` has each variable in a cluster of its own, and passes on moments.
    """

    def __init__(
        self,
        spec: NodeSpec,
        slots: tuple[Slot, ...],
        algorithm: type,
        labels: tuple[int | None, ...],
        separate_known: bool,
        fallback: Fallback | None = None,
        is_separated: bool = False,
        dispatcher: type[Dispatcher] = Dispatcher,
    ) -> None:
        self.spec = spec
        self.slots = slots
        self.algorithm = algorithm
        self.labels = labels
        self.is_separated = is_separated
        self._dispatcher = dispatcher
        self.fallback = fallback
        self.falls_back = bool(fallback and fallback.targets)
        """Whether some of its messages may come from its definition."""
        self.positions, self.clusters, self.marginals, joint = _arrangement(spec, slots, labels)
        together = not is_separated and (spec.is_deterministic or (len(self.clusters) <= 1 and not separate_known))
        self._is_factorised = not together
        self.factorisation = joint if together else self.marginals
        self._calls: dict[object, Dispatcher] = {}

    @cached_property
    def reads_marginals(self) -> bool:
        """Whether a rule reads the marginal of an unknown variable."""
        unknown = {self.slots[position][0] for cluster in self.clusters for position in cluster}
        return len(self.clusters) > 1 or bool(_declared(self.spec, self.algorithm, "q") & unknown)

    def reads_message(self, position: int) -> bool:
        """Whether its declared dependencies read the message at this position, whatever the clusters."""
        return self.slots[position][0] in _declared(self.spec, self.algorithm, "m")

    @cached_property
    def is_exact_forward(self) -> bool:
        """Whether only exact rules can serve it, and none reads more than belief propagation delivers."""
        if self.falls_back or self.is_separated:
            return False
        known = {self.slots[position][0] for position, label in enumerate(self.labels) if label is None}
        return not registry.dependencies(self.spec.node) and not any(
            rule.approximates and all(admits_point_mass(p.types) for p in rule.parameters if p.selector.name in known)
            for rule in registry.rules(self.spec.node)
        )

    def message(self, position: int) -> Dispatcher:
        name, index = self.slots[position]
        if self.is_separated and position == 0:
            return self.prediction()
        if name not in self._calls:
            return self._call(name, Kind.MESSAGE, Selector((name,), Form.ONE if index is None else Form.OWN))
        return self._calls[name]

    def joint(self, cluster: Selector) -> Dispatcher:
        return self._calls.get(cluster) or self._call(cluster, Kind.MARGINAL, cluster)

    def energy(self) -> Dispatcher:
        return self._calls.get(None) or self._call(None, Kind.ENERGY, None)

    def prediction(self, any_channel: bool = False) -> Dispatcher:
        """The message towards the output from the inputs' posteriors, read as messages if a rule takes them so."""
        if any_channel not in self._calls:
            channel: Channel = "q" if self.is_product else "m"
            reads = tuple(Read(channel, self.spec.whole(name)) for name in self.spec.inputs)
            target = Selector((self.spec.output,))
            # It is the first cavity of the readers' integrals, where a rule that is too slow must not serve either.
            dispatcher = self._dispatcher if self.integrates_output else Dispatcher
            call = dispatcher(self.spec, Kind.MESSAGE, target, reads, self.algorithm, any_channel or self.is_separated)
            self._calls[any_channel] = self._or_integrated(call, Purpose.MOMENTS) if self.integrates_output else call
        return self._calls[any_channel]

    @property
    def is_product(self) -> bool:
        """Whether it is separated, and a rule for marginals combines several unknown inputs, as a sum needs none."""
        return self.is_separated and len(self.clusters) > 2 and passes_moments(self.spec, self.algorithm)

    @property
    def integrates_output(self) -> bool:
        """Whether it is deterministic, and the message towards its output may come from its definition."""
        return self.spec.is_deterministic and self.fallback is not None and self.spec.output in self.fallback.targets

    @property
    def is_link(self) -> bool:
        """Whether it is a function that gives a rate, a scale or a probability. Such sites settle from any start."""
        return self.integrates_output and self.evaluation.output.domain.test is not None

    def output_marginal(self, purpose: Purpose) -> Dispatcher:
        """For a node that `integrates_output`: the output's marginal, from the messages on all its interfaces."""
        reads = [Read("m", self.spec.whole(name)) for name in self.spec.interfaces]
        call = Dispatcher(self.spec, Kind.MESSAGE, Selector((self.spec.output,)), reads, self.algorithm)
        return self._calls.setdefault(purpose, self._or_integrated(call, purpose))

    def conditional(self, positions: tuple[int, ...]) -> Dispatcher:
        """The message towards the output from messages at these positions, and from the marginals of the rest."""
        if positions not in self._calls:
            apart = {self.slots[at][0] for cluster in self.clusters for at in cluster if at not in positions}
            reads = tuple(Read("q" if name in apart else "m", self.spec.whole(name)) for name in self.spec.inputs)
            target = Selector((self.spec.output,))
            self._calls[positions] = Dispatcher(self.spec, Kind.MESSAGE, target, reads, self.algorithm)
        return self._calls[positions]

    @property
    def has_approximated(self) -> bool:
        """Whether a rule that is not exact has been chosen."""
        chosen = (bound for call in self._calls.values() for bound in call.bindings.values())
        is_integrated = any(call.kind is Kind.MESSAGE for call in self.integrated)
        return is_integrated or any(bound.rule and bound.rule.approximates for bound in chosen)

    @property
    def integrated(self) -> list[FallbackDispatcher]:
        """The calls that have fallen back on the definition."""
        return [call for call in self._calls.values() if isinstance(call, FallbackDispatcher) and call.has_integrated]

    @cached_property
    def evaluation(self) -> Evaluation:
        return Evaluation(self.spec, self.fallback.quantities if self.fallback else ())

    def _or_integrated(self, call: Dispatcher, purpose: Purpose) -> Dispatcher:
        return FallbackDispatcher(call, self.fallback, self.evaluation, purpose) if self.fallback else call

    def _with_fallback(self, call: Dispatcher) -> Dispatcher:
        """The factorisation decides the method: a variable that is alone in its cluster gets a variational message."""
        if call.kind is not Kind.MESSAGE or call.target is None:
            return self._or_integrated(call, Purpose.ENERGY if call.target is None else Purpose.JOINT)
        name = call.target.name
        if not (self.fallback and name in self.fallback.targets):
            return call
        if self.spec.is_deterministic and name == self.spec.output:
            return self._or_integrated(call, Purpose.FORWARD)
        is_alone = self._is_factorised and self.spec.whole(name) in self.marginals
        return self._or_integrated(call, Purpose.VARIATIONAL if is_alone else Purpose.SITE)

    def _call(self, key: object, kind: Kind, target: Selector | None) -> Dispatcher:
        factorisation = self.factorisation if kind is Kind.MESSAGE or self.spec.is_deterministic else self.marginals
        reads = delivered(self.spec, kind, target, factorisation, self.algorithm)
        call = self._calls[key] = self._with_fallback(self._dispatcher(self.spec, kind, target, reads, self.algorithm))
        return call
