"""`Stream`: a model that stays open, so that new observations re-run only what depends on them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any, NoReturn, TypeVar, Unpack

from mprules.engine.api.message_views import EdgeMessages, messages_on
from mprules.engine.api.streaming.compiled_filter import CompiledFilter, Posteriors
from mprules.engine.api.streaming.feedback import Feedback, counted_once
from mprules.engine.api.streaming.graphs import CHECK_EVERY, FREE_ENERGY, JointFeedback, Snapshot, StreamGraph, Values
from mprules.engine.api.streaming.joint_feedback import NormalFeedback, is_normal, joint_feedback, no_joint
from mprules.engine.api.streaming.rows import rows
from mprules.engine.api.streaming.states import Ahead, Layout, State
from mprules.engine.api.streaming.step_digits import is_well_conditioned, require_digits_of_prediction
from mprules.engine.api.streaming.subscriptions import Subscription
from mprules.engine.batch.plate_values import FLAT
from mprules.engine.diagnose.diagnosis import explained
from mprules.engine.errors import ModelError, NoDataError, NoPredictionError, StalledError
from mprules.engine.model.data_inputs import DataInputs
from mprules.engine.model.model import Model
from mprules.engine.model.variables import Variable
from mprules.engine.run.attempts import attempted
from mprules.engine.run.options import Options, Settings
from mprules.engine.run.run import Run
from mprules.engine.topology.factor_graph import FactorGraph
from mprules.rules.explain.not_found import RuleNotFoundError

_MOST_GRAPHS = 8
_FEWEST_STEPS_ELIMINATED = 16
_MOST_UNCHECKED_STEPS = 1024
"""With digits to spare, a compiled filter is next checked when it is twice as old, or after this many steps."""
_Result = TypeVar("_Result")


_News = Sequence[tuple[Subscription, Any, Any]]
"""Each subscriber's new value, raw and as shown."""
_Outcome = tuple[State | Ahead, dict[str, Any], _News]
"""What a step leads to if it is accepted, the posteriors that were wanted, and the news."""


class Stream:
    """A model whose data arrives over time. It takes the options of `infer`.

    `feedback={"prior": "posterior"}` makes an online filter: at each observation after the first, the variable `prior`
    starts from the last posterior of the other. An observation takes effect whole, or not at all.
    """

    def __init__(self, model: Model, *, feedback: Mapping[str, str] | None = None, **options: Unpack[Options]) -> None:
        self._settings = Settings.of(model, options)
        self._model = model
        self._data_inputs = DataInputs(model)
        self._feedback = [Feedback(model[prior], model[posterior]) for prior, posterior in (feedback or {}).items()]
        self._fed_back = [each.posterior for each in self._feedback]
        inputs = chain(self._data_inputs.variables.values(), *(feedback.inputs for feedback in self._feedback))
        values = {variable: variable.value for variable in inputs}
        self._unobserved = {each: FLAT for each in self._data_inputs.variables.values() if each.factor}
        """What a filter's step starts from: an observation that it is not given has been counted already."""
        self._factors = list(model.factors)
        self._square_roots: list[JointFeedback] = []
        """For the vectors that are fed back alone, once their covariances have proved too ill-conditioned for that."""
        self._joints = joint_feedback(model, self._feedback, self._settings)
        self._counted_once = counted_once(model, self._feedback)
        self._subscriptions: dict[Subscription, None] = {}
        data = {variable: variable.value for variable in self._data_inputs.variables.values()}
        self._now: State | Ahead = State(values, data, Layout(frozenset(), has_counted=False), {}, {})
        self._compiled: tuple[CompiledFilter, Settings, list[Subscription]] | None = None
        self._next_check = CHECK_EVERY
        """The count of compiled steps at which the graph must take one, to check for lost digits."""
        self.compiled_steps = 0
        """How many observations a kernel has taken."""
        self._look(lambda graph: None)

    @property
    def why_not_compiled(self) -> str | None:
        """What stopped the last attempt to compile a filter's step, if anything did."""
        return self._compiled[0].reason if self._compiled else None

    def observe(self, data: Mapping[str, object] | None = None, /, **named: object) -> None:
        """Give values to some of the variables that wait for data, NaN for missing, and notify the subscribers."""
        self._observe(named if data is None else {**data, **named}, ())

    def run(self, observations: Iterable[Any]) -> Iterator[dict[str, Any]]:
        """Observe each item in turn, and yield the posteriors that are fed back or, without feedback, all of them.

        An item maps names to values; if only one variable waits for data, it may be just the value. A DataFrame's items
        are its rows.
        """
        names = self._fed_back or self._look(lambda graph: list(graph.run.latent()))
        for item in rows(observations, self._data_inputs.variables):
            yield self._observe(item, names)

    def posterior(self, name: str) -> Any:
        """The current posterior of a latent variable, or the prediction of an observed one."""
        if type(now := self._now) is Ahead and name in self._fed_back:
            return now.posteriors.values[self._fed_back.index(name)]
        return self._look(partial(self._read_posterior, name))

    def free_energy(self) -> float:
        """The current free energy. In an exact filter it is -log p(this observation | the earlier ones)."""
        return float(self._look(lambda graph: graph.read(FREE_ENERGY)))

    def messages(self, name: str) -> list[EdgeMessages]:
        """The messages to and from a variable on each of its edges."""

        def find(graph: StreamGraph) -> list[EdgeMessages]:
            graph.settle()
            return messages_on(graph.run, graph.run.topology.named(name))

        return self._look(find)

    def subscribe(self, name: str, callback: Callable[[Any], object]) -> Subscription:
        """Call back with the variable's posterior after each observation that changes it."""
        return self._subscribe(self._model[name].label, callback)

    def subscribe_free_energy(self, callback: Callable[[float], object]) -> Subscription:
        """Call back with the free energy after each observation."""
        return self._subscribe(FREE_ENERGY, callback)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A Stream cannot be pickled or copied, since it holds its model and its callbacks. Pickle the "
            "distributions from stream.posterior(name), and start a new stream with them as its priors."
        )

    def _read_posterior(self, name: str, graph: StreamGraph) -> Any:
        value = graph.read(name)
        if not self._feedback:
            graph.run.require_digits()
        return graph.shown(name, value)

    def _subscribe(self, name: str | None, callback: Callable[[Any], object]) -> Subscription:
        if not callable(callback):
            raise ModelError(f"A subscription needs a function to call, not {callback!r:.80}.")
        self._look(lambda graph: graph.cell(name))
        subscription = Subscription(self._subscriptions, name, callback)
        self._subscriptions[subscription] = None
        return subscription

    def _observe(self, data: Mapping[str, object], wanted: Iterable[str]) -> dict[str, Any]:
        after, found, news = self._by_kernel(data, wanted) or self._by_graph(self._data_inputs.checked(data), wanted)
        before, count = self._now, self.compiled_steps
        try:
            self._now, self.compiled_steps = after, count + (type(after) is Ahead)
            for subscription, value, shown in news:
                subscription.callback(shown)
                subscription.last = value
            return found
        except BaseException:
            self._now, self.compiled_steps = before, count
            raise

    def _by_kernel(self, given: Mapping[str, object], wanted: Iterable[str]) -> _Outcome | None:
        """The step, if it has been compiled. Now and then one is left to the graph, which checks for lost digits."""
        now = self._now
        if not (now.posteriors and self._compiled) or self.compiled_steps >= self._next_check:
            return None
        compiled, settings, subscriptions = self._compiled
        if settings is not self._settings or subscriptions != [*self._subscriptions]:
            return None
        inputs = self._data_inputs
        data = inputs.plain_numbers(given) or {**now.data, **self._unobserved, **inputs.checked(given)}
        if (after := compiled.step(data, now.posteriors)) is None:
            return None
        news = []
        for subscription, place in zip(subscriptions, compiled.subscribed) if subscriptions else ():  # noqa: B905
            news.append((subscription, after.values[place], after.values[place]))
        ahead = Ahead(now if isinstance(now, State) else now.base, data, now.posteriors, after)
        return ahead, dict(zip(wanted, after.values)), news  # noqa: B905

    def _by_graph(self, changes: Values, wanted: Iterable[str]) -> _Outcome:
        before = self._state
        if self._feedback:
            changes = {**self._unobserved, **changes, **before.next_priors}
        values, layout = {**before.values, **changes}, before.layout_after(changes, any(self._counted_once))
        data = {variable: values[variable] for variable in before.data}
        (found, next_priors, news, posteriors), snapshots = self._take(
            self._update, values, layout, changes, wanted, data
        )
        return State(values, data, layout, next_priors, snapshots, posteriors), found, news

    @property
    def _state(self) -> State:
        if isinstance(now := self._now, State):
            return now
        self._now = state = now.as_state(self._feedback, any(self._counted_once))
        return state

    def _learn(self, graph: StreamGraph, data: Values, is_miss: bool) -> Posteriors | None:
        """Show the step that the graph has taken to the compiler, if it is a filter's with no joint to keep."""
        subscriptions = [*self._subscriptions]
        names = [each.name for each in subscriptions if each.name is not FREE_ENERGY]
        if not self._feedback or self._joints_under(self._settings) or len(names) < len(subscriptions):
            return None
        if not self._compiled or self._compiled[1] is not self._settings or self._compiled[2] != subscriptions:
            self._compiled = CompiledFilter(self._feedback, names), self._settings, subscriptions
        try:
            return self._compiled[0].learn(graph, data, self._state.posteriors, is_miss)
        except NoDataError:
            return None

    def _update(
        self, graph: StreamGraph, wanted: Iterable[str], data: Values
    ) -> tuple[dict[str, Any], Values, _News, Posteriors | None]:
        """The posteriors that are `wanted`, the next priors, the subscribers' news, and what a kernel goes on from."""
        for subscription in self._subscriptions:
            graph.cell(subscription.name)
        next_priors: dict[Variable, Any] = {}
        doubtful = []
        for feedback in self._feedback:
            next_priors |= feedback.values(graph.read(feedback.posterior))
            if not graph.require_digits_of_step(feedback.posterior):
                doubtful.append(feedback.posterior)
        for unused in self._square_roots:
            next_priors |= dict.fromkeys(unused.inputs)
        for joint in self._joints_under(graph.run.settings):
            try:
                next_priors |= joint.values(graph)
            except NoPredictionError:
                raise no_joint(joint.members) from None
        if not self._feedback:
            with suppress(NoDataError):
                graph.settle()
        raw = {name: graph.read(name) for name in wanted}
        news = []
        for subscription in self._subscriptions:
            with suppress(NoDataError):  # It is called once the data that it depends on has come.
                value = graph.read(name := subscription.name)
                if name is FREE_ENERGY:
                    news.append((subscription, value, value))
                elif value is not subscription.last:
                    news.append((subscription, value, graph.shown(name, value)))
        is_overdue = self._next_check <= self.compiled_steps
        if self._feedback and (graph.is_due_for_a_check(doubtful) or is_overdue):
            self._review_digits(graph)
        found = {name: graph.shown(name, value) for name, value in raw.items()}
        return found, next_priors, news, self._learn(graph, data, is_miss=not is_overdue)

    def _review_digits(self, graph: StreamGraph) -> None:
        """Raise `LostDigitsError` to bring in elimination, or go back to messages once a vague start has washed out."""
        run = graph.run
        vertices = {each.posterior: run.topology.named(each.posterior) for each in self._feedback}
        run.require_digits(vertices.values())
        for name, vertex in vertices.items():
            if not (vertex.edges or run.settings.strategy.solves_trees):
                require_digits_of_prediction(vertex, graph.read(name))
        may_return = run.settings.strategy.solves_trees and graph.steps >= _FEWEST_STEPS_ELIMINATED
        posteriors = (graph.read(each.posterior) for each in self._feedback)
        has_room = (may_return or self.compiled_steps > 0) and all(map(is_well_conditioned, posteriors))
        room = min(self.compiled_steps, _MOST_UNCHECKED_STEPS) if has_room else 0
        self._next_check = self.compiled_steps + max(room, CHECK_EVERY - 1)
        if may_return and has_room:
            self._settings = replace(run.settings, strategy=replace(run.settings.strategy, solves_trees=False))

    def _joints_under(self, settings: Settings) -> list[JointFeedback]:
        if not settings.strategy.solves_trees:
            return self._joints
        joined = {member for joint in self._joints for member in joint.members}
        vectors = [each for each in self._feedback if each not in joined and is_normal(each) and each.ends[0].shape]
        self._square_roots = self._square_roots or [NormalFeedback([each]) for each in vectors]
        return self._joints + self._square_roots

    def _look(self, read: Callable[[StreamGraph], _Result]) -> _Result:
        """Read from the current graph."""
        state = self._state

        def outcome(graph: StreamGraph) -> _Result | NoDataError:
            try:
                return read(graph)
            except NoDataError as error:  # It leaves the graph sound, so that is kept.
                return error

        found, snapshots = self._take(outcome, state.values, state.layout, {})
        self._now = replace(state, snapshots=snapshots)
        if isinstance(found, NoDataError):
            raise found
        return found

    def _take(
        self, step: Callable[..., _Result], values: Values, layout: Layout, changes: Values, *arguments: object
    ) -> tuple[_Result, dict[Layout, Snapshot]]:
        """Take a step on the graph of `layout`. Gives its result, and the snapshots to keep if that is accepted."""

        def attempt(settings: Settings) -> tuple[_Result, Snapshot]:
            self._settings = settings
            graph = self._graph(values, layout, changes)
            return step(graph, *arguments), graph.snapshot(values)

        try:
            # In a context of its own, an interrupt cannot leave the constructors' checks switched off.
            found, snapshot = copy_context().run(attempted, attempt, self._settings)
        except (RuleNotFoundError, StalledError) as error:
            raise explained(error, self._model, {}, self._settings, free_energy=False) from None
        snapshots = self._state.snapshots.copy()
        snapshots.pop(layout, None)
        snapshots[layout] = snapshot
        return found, snapshots if len(snapshots) <= _MOST_GRAPHS else dict(islice(snapshots.items(), 1, None))

    def _graph(self, values: Values, layout: Layout, changes: Values) -> StreamGraph:
        """The graph of `layout`, holding `values`. One that a failed step has touched is laid out afresh."""
        snapshot, joints = self._state.snapshots.get(layout), self._joints_under(self._settings)
        is_current = snapshot and snapshot.values is self._state.values
        for joint in joints:
            if not values.get(joint.inputs[0]):  # The last step left none, though a read since may have made the graph.
                values, is_current = {**values, **joint.start(values)}, False
        if snapshot and snapshot.version == snapshot.graph.version and snapshot.graph.run.settings is self._settings:
            graph = snapshot.graph
            graph.version += 1
            graph.load(changes if is_current else values)
            return graph
        counted, dropped = self._counted_once if layout.has_counted else ({}, set())
        missing = {variable: values[variable] for variable, _ in layout.missing} | counted
        replaced = {each.factor: each.replacement for each in self._feedback}
        for joint in joints:
            replaced |= joint.replacements
        factors = [
            *(replaced.get(each, each) for each in self._factors),
            *(each for joint in joints for each in joint.extra),
        ]
        topology = FactorGraph(self._model, missing, factors, omitted=dropped)
        topology = self._settings.with_joint_sites(topology)
        graph = StreamGraph(Run(topology, self._settings), values)
        if snapshot:
            graph.resume(snapshot)
        graph.load(values)
        return graph
