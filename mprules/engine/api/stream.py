"""`Stream`: a model that stays open, so that new observations re-run only what depends on them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, Self, TypeVar, Unpack

from mprules.engine.api.message_views import EdgeMessages, messages_on
from mprules.engine.api.posteriors import presented
from mprules.engine.api.stream_feedback import Feedback
from mprules.engine.api.stream_graphs import FREE_ENERGY, StreamGraph
from mprules.engine.batch.plate_values import FLAT, MixedBatch
from mprules.engine.diagnose.diagnosis import explained
from mprules.engine.errors import ModelError, NoDataError, StalledError
from mprules.engine.model.data_inputs import DataInputs
from mprules.engine.model.model import Model
from mprules.engine.model.variables import Variable
from mprules.engine.run.attempts import attempted
from mprules.engine.run.options import Options, Settings
from mprules.engine.run.run import Run
from mprules.engine.topology.factor_graph import FactorGraph
from mprules.rules.explain.not_found import RuleNotFoundError

_MOST_GRAPHS = 8
_Result = TypeVar("_Result")


class Subscription:
    """Calls back with each new value until it is cancelled, or its `with` block ends."""

    def __init__(self, active: dict["Subscription", None], name: str | None, callback: Callable[[Any], object]) -> None:
        self._active = active
        self.name = name
        self.callback = callback
        self.last: object = None

    def cancel(self) -> None:
        """Stop calling back."""
        self._active.pop(self, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()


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
        inputs = chain(self._data_inputs.variables.values(), *(feedback.inputs for feedback in self._feedback))
        self._values = {variable: variable.value for variable in inputs}
        self._unobserved = {each: FLAT for each in self._data_inputs.variables.values() if each.factor}
        """What a filter's step starts from: an observation that it is not given has been counted already."""
        replaced = {feedback.factor: feedback.replacement for feedback in self._feedback}
        self._factors = [replaced.get(factor, factor) for factor in model.factors]
        self._missing: dict[Variable, object] = {}
        """For each variable that is missing in whole or in part, a key that tells where."""
        self._next_priors: dict[Variable, Any] = {}
        self._subscriptions: dict[Subscription, None] = {}
        self._graphs: dict[object, StreamGraph] = {}
        try:
            self._graph = self._graph_for_missing()
        except StalledError as error:
            raise self._explained(error) from None

    def observe(self, data: Mapping[str, object] | None = None, /, **named: object) -> None:
        """Give values to some of the variables that wait for data, NaN for missing, and notify the subscribers."""
        self._observe(named if data is None else {**data, **named}, ())

    def _observe(self, data: Mapping[str, object], wanted: Iterable[str]) -> dict[str, Any]:
        changes = self._data_inputs.checked(data)
        if self._feedback:
            changes = self._unobserved | changes | self._next_priors
        undo = {variable: self._values[variable] for variable in changes}
        next_priors, snapshot = self._next_priors, self._graph.snapshot()
        try:
            self._load(changes)
            return self._attempted(lambda: self._update(wanted))
        except BaseException as error:
            failure = self._explained(error)
            self._load(undo)
            self._graph.restore(snapshot)
            self._next_priors = next_priors
            if failure is error:
                raise
            raise failure from None

    def run(self, observations: Iterable[Any]) -> Iterator[dict[str, Any]]:
        """Observe each item in turn, and yield the posteriors that are fed back or, without feedback, all of them.

        An item maps names to values; if only one variable waits for data, it may be just the value.
        """
        names = [each.posterior for each in self._feedback] or list(self._graph.run.latent())
        only = next(iter(self._data_inputs.variables)) if len(self._data_inputs.variables) == 1 else None
        for item in observations:
            yield self._observe(item if only is None or isinstance(item, Mapping) else {only: item}, names)

    def posterior(self, name: str) -> Any:
        """The current posterior of a latent variable, or the prediction of an observed one."""
        return self._presented(name, self._read(name))

    def free_energy(self) -> float:
        """The current free energy. In an exact filter it is -log p(this observation | the earlier ones)."""
        return float(self._read(FREE_ENERGY))

    def messages(self, name: str) -> list[EdgeMessages]:
        """The messages to and from a variable on each of its edges."""
        self._graph.settle()
        return messages_on(self._graph.run, self._graph.run.topology.named(name))

    def subscribe(self, name: str, callback: Callable[[Any], object]) -> Subscription:
        """Call back with the variable's posterior after each observation that changes it."""
        return self._subscribe(self._model[name].label, callback)

    def subscribe_free_energy(self, callback: Callable[[float], object]) -> Subscription:
        """Call back with the free energy after each observation."""
        return self._subscribe(FREE_ENERGY, callback)

    def _subscribe(self, name: str | None, callback: Callable[[Any], object]) -> Subscription:
        if not callable(callback):
            raise ModelError(f"A subscription needs a function to call, not {callback!r:.80}.")
        self._graph.cell(name)
        subscription = Subscription(self._subscriptions, name, callback)
        self._subscriptions[subscription] = None
        return subscription

    def _load(self, changes: dict[Variable, Any]) -> None:
        self._values |= changes
        pattern_changed = False
        for variable, value in changes.items():
            if value is FLAT or type(value) is MixedBatch:
                self._missing[variable] = value.labels.tobytes() if type(value) is MixedBatch else True
                pattern_changed = True
            elif self._missing and self._missing.pop(variable, None):
                pattern_changed = True
        if pattern_changed:
            self._graph, changes = self._graph_for_missing(), self._values
        self._graph.load(changes)

    def _attempted(self, step: Callable[[], _Result]) -> _Result:
        """Take the step, on a new graph if it shows that other parts of the model should be eliminated."""

        def attempt(settings: Settings) -> _Result:
            if settings is not self._settings:
                self._settings, self._graphs = settings, {}
                self._graph = self._graph_for_missing()
                self._graph.load(self._values)
            return step()

        return attempted(attempt, self._settings)

    def _graph_for_missing(self) -> StreamGraph:
        key = frozenset(self._missing.items())
        graph = self._graphs.pop(key, None)
        if graph is None:
            missing = {variable: self._values[variable] for variable in self._missing}
            topology = FactorGraph(self._model, missing, self._factors)
            graph = StreamGraph(Run(topology, self._settings), self._values)
        self._graphs[key] = graph
        if len(self._graphs) > _MOST_GRAPHS:
            del self._graphs[next(iter(self._graphs))]
        return graph

    def _update(self, wanted: Iterable[str]) -> dict[str, Any]:
        graph = self._graph
        for subscription in self._subscriptions:
            graph.cell(subscription.name)
        if self._feedback:
            self._next_priors = {}
            for feedback in self._feedback:
                self._next_priors |= feedback.values(graph.read(feedback.posterior))
        else:
            with suppress(NoDataError):
                graph.settle()
        found = {name: self._presented(name, graph.read(name)) for name in wanted}
        news = []
        for subscription in self._subscriptions:
            with suppress(NoDataError):  # It is called once the data that it depends on has come.
                news.append((subscription, graph.read(subscription.name)))
        for subscription, value in news:
            if value is not subscription.last or subscription.name is FREE_ENERGY:
                subscription.callback(self._presented(subscription.name, value))
                subscription.last = value
        return found

    def _read(self, name: str | None) -> Any:
        try:
            return self._attempted(lambda: self._graph.read(name))
        except RuleNotFoundError as error:
            raise self._explained(error) from None

    def _presented(self, name: str | None, value: Any) -> Any:
        return value if name is FREE_ENERGY else presented(value, self._graph.sizes[name], name)

    def _explained(self, error: BaseException) -> BaseException:
        return explained(error, self._model, {}, self._settings, free_energy=False)
