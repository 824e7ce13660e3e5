"""What a stream remembers between observations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from mprules.distributions import PointMass, Value, unchecked
from mprules.engine.api.streaming.compiled_filter import Posteriors
from mprules.engine.api.streaming.feedback import Feedback
from mprules.engine.api.streaming.graphs import Snapshot, Values
from mprules.engine.batch.plate_values import MixedBatch
from mprules.engine.model.observations import is_whole, plain_point
from mprules.engine.model.variables import Variable

_POINTS = frozenset(PointMass.parametrisations())


class Layout(NamedTuple):
    """What decides the shape of a step's graph."""

    missing: frozenset[tuple[Variable, object]]
    """Each variable that is missing in whole or in part, with a key that tells where."""
    has_counted: bool
    """Whether the priors already hold the model's fixed observations."""


@dataclass(slots=True)
class State:
    """All that a stream remembers. It is replaced whole, so a step that is cut short anywhere leaves no trace."""

    values: Values
    data: Values
    """Those of the `values` that the user gives."""
    layout: Layout
    next_priors: Values
    snapshots: dict[Layout, Snapshot]
    """The graphs of the latest layouts, the newest last."""
    posteriors: Posteriors | None = None
    """A filter's last, if a kernel may go on from them."""

    def layout_after(self, changes: Values, counts_once: bool) -> Layout:
        """That of the step which makes these changes. A model `counts_once` if it has fixed observations."""
        layout, has_counted = self.layout, counts_once and bool(self.next_priors)
        if has_counted is layout.has_counted and not layout.missing and _POINTS.issuperset(map(type, changes.values())):
            return layout
        missing = [
            (variable, (value.labels.tobytes(), len(value.parts)) if type(value) is MixedBatch else type(value))
            for variable, value in changes.items()
            if type(value) is MixedBatch or not is_whole(value)
        ]
        return Layout(frozenset([*missing, *(each for each in layout.missing if each[0] not in changes)]), has_counted)


@dataclass(slots=True)
class Ahead:
    """Where kernels have taken a filter since it stood at `base`. It becomes a `State` only when a graph is needed."""

    base: State
    given: Values | list[Value]
    """The last step's data, or just their numbers."""
    before: Posteriors
    posteriors: Posteriors

    @property
    def data(self) -> Values:
        if not isinstance(self.given, list):
            return self.given
        return dict(zip(self.base.data, map(plain_point, self.given), strict=True))

    def as_state(self, feedback: Sequence[Feedback], counts_once: bool) -> State:
        data = self.data
        values = {**self.base.values, **data}
        next_priors: dict[Variable, Any] = {}
        with unchecked():
            for each, before, after in zip(feedback, self.before.values, self.posteriors.values, strict=False):
                values |= each.values(before)
                next_priors |= each.values(after)
        layout = self.base.layout_after(data, counts_once)
        return State(values, data, layout, next_priors, self.base.snapshots, self.posteriors)
