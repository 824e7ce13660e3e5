"""What the messages of a switched node read. Its components never meet, so their inputs are in clusters apart."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NoReturn

from mprules.engine.errors import ModelError
from mprules.engine.model.variables import Slot
from mprules.engine.switch.node import Switch
from mprules.engine.topology.wiring import Wiring
from mprules.rules.call.dispatcher import Dispatcher
from mprules.rules.explain.not_found import RuleNotFoundError
from mprules.rules.resolve.request import Request
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.rule import Kind
from mprules.rules.spec.selectors import Read, Selector


class SwitchWiring(Wiring):
    """The switches may be joint with each other, and then with the output. All else must be apart."""

    def __init__(
        self, spec: NodeSpec, slots: tuple[Slot, ...], algorithm: type, labels: tuple[int | None, ...], *_: object
    ) -> None:
        node: Switch = spec.node
        self._layout = layout = node.layout
        self.rules = node.rules(algorithm)
        of_switches = {labels[at] for at in layout.switches} - {None}
        self._joint = [at for at in (0, *layout.switches) if len(of_switches) == 1 and labels[at] in of_switches]
        apart = [
            [at for at in (*layout.switches, *positions) if labels[at] is not None and at not in self._joint[1:]]
            for positions in layout.components
        ]
        self._is_tied = any(len({labels[at] for at in each}) < len(each) for each in apart)
        self._is_variational = any(len({labels[at] for at in each}) > 1 for each in apart)
        if not self._is_tied:
            own = [self._joint[0] if at in self._joint else at for at in range(len(labels))]
            labels = tuple(None if label is None else at for at, label in zip(own, labels, strict=True))
        super().__init__(spec, slots, algorithm, labels, separate_known=True)

    @cached_property
    def reads_marginals(self) -> bool:
        unknown = (at for at in self._layout.uses if self.labels[at] is not None)
        return self._is_variational or any(map(self._reads_own_marginal, unknown))

    @property
    def is_mean_field(self) -> bool:
        """Whether every message reads marginals alone."""
        return not self._is_tied and len(self._joint) < 2

    @property
    def is_transition(self) -> bool:
        """Whether its output is a class, joint with its one switch and apart from some unknown input."""
        is_joint = self._layout.is_between_classes and self._joint == [0, 1]
        return is_joint and self._is_variational and not (self._is_tied or self._reads_own_marginal(0))

    def _reads_own_marginal(self, position: int) -> bool:
        uses = self._layout.uses.get(position, ())
        return bool(uses and self.rules and self.rules.reads_own_marginal(uses[0][1]))

    def conditional(self, positions: tuple[int, ...]) -> Dispatcher:
        return self._refusal(Kind.MESSAGE, None) if self._is_tied else super().conditional(positions)

    def _call(self, key: object, kind: Kind, target: Selector | None) -> Dispatcher:
        if self._is_tied or self._layout.base is None:
            return self._refusal(kind, target)
        layout, names = self._layout, self.spec.interfaces
        targets = [self.positions[name][0] for name in target.names] if target else []
        read = set(range(len(names)))
        if targets and targets[0] > layout.switches[-1]:
            read = {*layout.switches, *(at for c, _ in layout.uses[targets[0]] for at in layout.components[c])}
        if kind is Kind.MESSAGE and not self._reads_own_marginal(targets[0]):
            read.remove(targets[0])
        is_inside = bool(targets) and targets[0] in self._joint
        is_joint_read = len(self._joint) > 1 and not is_inside
        reads = [
            Read("m" if is_inside and at in self._joint and (at,) != tuple(targets) else "q", Selector((names[at],)))
            for at in sorted(read)
            if not (is_joint_read and at in self._joint)
        ]
        if is_joint_read:
            reads.append(Read("q", self.spec.cluster(names[at] for at in self._joint)))
        return self._calls.setdefault(key, Dispatcher(self.spec, kind, target, reads, self.algorithm))

    def _refusal(self, kind: Kind, target: Selector | None) -> Dispatcher:
        return (_Tied if self._layout.base else _Selected)(self.spec, kind, target, (), self.algorithm)


class _Tied(Dispatcher):
    def _look_up(self, values: Sequence[object], k: int | None) -> NoReturn:
        raise TiedSwitchError(Request(self.kind, self.spec.node, self.target, self.algorithm, {}))


class _Selected(Dispatcher):
    def _look_up(self, values: Sequence[object], k: int | None) -> NoReturn:
        raise ModelError(
            "what a class variable picks, and any function of it, can only be the input of a random variable. "
            "It cannot be observed, start a chain or serve as an index. Add noise to it, or use stdrules.Mixture"
        )


class TiedSwitchError(RuleNotFoundError):
    """No rule could serve, so there are no near misses to show."""

    report: Any = (
        "A node whose inputs a class variable picks runs with its unknown inputs in blocks apart from each other, "
        "from that variable and from its output."
    )

    def __str__(self) -> str:
        return " ".join(filter(None, ["No rule serves this factorisation.", self.context, self.report, self.advice]))

    __rich__ = __str__

    def _repr_html_(self) -> Any:
        return None
