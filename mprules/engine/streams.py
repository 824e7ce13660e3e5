"""`Stream`: a model that stays open, so that new observations re-run only what depends on them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Unpack

from mprules.distributions import Distribution, PointMass, convert, unchecked
from mprules.engine.cells import Cell, State, pull
from mprules.engine.diagnosis import advise
from mprules.engine.errors import ModelError, NoDataError
from mprules.engine.messages import EdgeMessages, messages_on
from mprules.engine.model import Model
from mprules.engine.outputs import presented
from mprules.engine.pieces import FLAT, Pieces
from mprules.engine.runs import Run
from mprules.engine.settings import Options, Settings
from mprules.engine.structure import Structure
from mprules.engine.supplied import Inlets
from mprules.engine.variables import PENDING, Variable
from mprules.rules.resolution import RuleNotFoundError

_MOST_LAYOUTS = 8
_FREE_ENERGY = None


class Subscription:
    """Calls back with each new value until it is cancelled. It also works as a context manager."""

    def __init__(self, active: dict["Subscription", None], name: str | None, callback: Callable[[Any], object]) -> None:
        self._active = active
        self.name = name
        self.callback = callback
        self.last: object = None

    def cancel(self) -> None:
        self._active.pop(self, None)

    def __enter__(self) -> "Subscription":
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()


class _Feedback:
    """Sets the parameters of a prior's node to those of a posterior."""

    def __init__(self, prior: Variable, posterior: Variable) -> None:
        factor, name = prior.factor, prior.label
        family = factor and factor.spec.node
        if not (factor and isinstance(family, type) and issubclass(family, Distribution)):
            raise ModelError(f"feedback sets {name!r}, so its node must be a distribution, such as NormalMeanVariance.")
        if prior.plate or posterior.plate or not all(each.is_constant for each in factor.variables[1:]):
            raise ModelError(f"feedback sets {name!r}, so it must have constant parameters, and be in no plate.")
        if posterior.value is not None or (
            None not in (prior.shape, posterior.shape) and prior.shape != posterior.shape
        ):
            raise ModelError(f"feedback sets {name!r} from {posterior.label!r}, which must be latent and of its shape.")
        self.family, self.prior, self.posterior = family, factor, posterior.label
        self.inputs = [Variable(prior.model, None, None, each.shape, each.value) for each in factor.variables[1:]]
        self.replacement = factor.with_variables([prior, *self.inputs])

    def parameters(self, posterior: Distribution) -> dict[Variable, Any]:
        if type(posterior) is not self.family:
            try:
                posterior = convert(posterior, self.family)
            except (TypeError, ValueError) as error:
                raise ModelError(f"The posterior of {self.posterior!r} cannot be fed back: {error}") from None
        return dict(zip(self.inputs, map(PointMass.of_rank, posterior.param_ranks, posterior.params), strict=True))


class _Layout:
    """The run for one pattern of missing observations, with the cells that the stream has asked it for."""

    def __init__(self, run: Run, inputs: Iterable[Variable]) -> None:
        self.run = run
        vertices = run.structure.vertices
        self.sources: dict[Variable, Any] = {
            each: run.graph.known(vertices[each]) for each in inputs if each in vertices
        }
        self.constraints = run.constraints()
        self.cells: dict[str | None, Cell] = {}
        run.watch()
        run.prepare(self.constraints)

    def cell(self, name: str | None) -> Cell:
        if name not in self.cells:
            run, graph = self.run, self.run.graph
            if name is _FREE_ENERGY:
                cell: Cell = run.free_energy
            else:
                vertex = run.structure.named(name)
                cell = graph.prediction(vertex) if vertex.known and vertex.node else graph.posterior(vertex)
            run.prepare([cell])
            self.cells[name] = cell
        return self.cells[name]


class Stream:
    """A model whose data arrives over time. It takes the options of `infer`.

    `feedback={"prior": "posterior"}` makes an online filter: at each observation after the first, the variable `prior`
    starts from the last posterior of the other. An observation takes effect whole, or not at all.
    """

    def __init__(self, model: Model, *, feedback: Mapping[str, str] | None = None, **options: Unpack[Options]) -> None:
        self._settings = Settings.of(model, options)
        self._model = model
        self._inlets = Inlets(model)
        self._feedback = [_Feedback(model[prior], model[posterior]) for prior, posterior in (feedback or {}).items()]
        self._values: dict[Variable, Any] = {}
        self._next_priors: dict[Variable, Any] = {}
        self._subscriptions: dict[Subscription, None] = {}
        self._layouts: dict[object, _Layout] = {}
        self._layout = self._layout_for({})

    def observe(self, data: Mapping[str, object] | None = None, /, **named: object) -> None:
        """Give values to some of the variables that wait for data, NaN for missing, and notify the subscribers."""
        given = self._inlets.checked(named if data is None else {**data, **named})
        before = self._values, self._layout, self._next_priors
        self._values = {**self._values, **self._next_priors, **given}
        held: list[tuple[State, Any]] = []
        try:
            layout = self._layout = self._layout_for(self._values)
            held = [(cell, cell.value) for cell in layout.run.schedule.held]
            self._load(self._values if layout is not before[1] else {**self._next_priors, **given})
            self._update()
        except BaseException as error:
            if isinstance(error, RuleNotFoundError):
                advise(error, self._model, self._values, self._settings, _FREE_ENERGY in self._layout.cells)
            self._values, self._layout, self._next_priors = before
            self._load(self._layout.sources)
            for cell, value in held:
                cell.set(value)
            raise

    def run(self, observations: Iterable[Any]) -> Iterator[dict[str, Any]]:
        """Observe each item in turn, and yield the posteriors that are fed back or, without feedback, all of them.

        An item maps names to values; if only one variable waits for data, it may be just the value.
        """
        names = [each.posterior for each in self._feedback] or list(self._layout.run.latent())
        only = next(iter(self._inlets.variables)) if len(self._inlets.variables) == 1 else None
        for item in observations:
            self.observe(item if only is None or isinstance(item, Mapping) else {only: item})
            yield {name: self.posterior(name) for name in names}

    def posterior(self, name: str) -> Any:
        """The current posterior of a latent variable, or the prediction of an observed one."""
        return self._presented(name, self._current(name))

    def free_energy(self) -> float:
        """The current free energy. In an exact filter it is -log p(this observation | the earlier ones)."""
        return float(self._current(_FREE_ENERGY))

    def messages(self, name: str) -> list[EdgeMessages]:
        """The messages to and from a variable on each of its edges."""
        return messages_on(self._layout.run, self._layout.run.structure.named(name))

    def subscribe(self, name: str, callback: Callable[[Any], object]) -> Subscription:
        """Call back with the variable's posterior after each observation that changes it."""
        return self._subscribe(self._model[name].label, callback)

    def subscribe_free_energy(self, callback: Callable[[float], object]) -> Subscription:
        return self._subscribe(_FREE_ENERGY, callback)

    def _subscribe(self, name: str | None, callback: Callable[[Any], object]) -> Subscription:
        if not callable(callback):
            raise ModelError(f"A subscription needs a function to call, not {callback!r:.80}.")
        self._layout.cell(name)
        subscription = Subscription(self._subscriptions, name, callback)
        self._subscriptions[subscription] = None
        return subscription

    def _layout_for(self, values: Mapping[Variable, Any]) -> _Layout:
        missing = {each: value for each, value in values.items() if value is FLAT or type(value) is Pieces}
        key = frozenset([(each, v is FLAT or v.labels.tobytes()) for each, v in missing.items()]) if missing else None
        if key not in self._layouts:
            if len(self._layouts) == _MOST_LAYOUTS:
                del self._layouts[next(iter(self._layouts))]
            structure = Structure(self._model, missing, {each.prior: each.replacement for each in self._feedback})
            inputs = [*self._inlets.variables.values(), *(v for each in self._feedback for v in each.inputs)]
            self._layouts[key] = _Layout(Run(structure, self._settings), inputs)
        return self._layouts[key]

    def _load(self, changed: Iterable[Variable]) -> None:
        sources = self._layout.sources
        for variable in changed:
            value = self._values.get(variable, variable.value)
            if variable in sources and value is not sources[variable].value:
                sources[variable].set(None if value is PENDING else value)

    def _update(self) -> None:
        layout, subscriptions = self._layout, list(self._subscriptions)
        cells = [layout.cell(each.name) for each in subscriptions]
        fed_back = [layout.cell(each.posterior) for each in self._feedback]
        try:
            layout.run.settle()
            with unchecked():
                for cell in layout.constraints:
                    pull(cell)
                self._next_priors = {}
                for feedback, cell in zip(self._feedback, fed_back, strict=True):
                    self._next_priors |= feedback.parameters(pull(cell))
        except NoDataError:
            if self._feedback:
                raise
        news = []
        for subscription, cell in zip(subscriptions, cells, strict=True):
            try:
                news.append((subscription, layout.run.read(cell)))
            except NoDataError:
                continue  # It is called once all the data that it depends on has come.
        for subscription, value in news:
            if value is not subscription.last:
                subscription.callback(self._presented(subscription.name, value))
                subscription.last = value

    def _current(self, name: str | None) -> Any:
        layout = self._layout
        is_new = name not in layout.cells
        cell = layout.cell(name)
        if is_new:
            layout.run.settle()
        return layout.run.read(cell) if cell.is_stale else cell.value

    def _presented(self, name: str | None, value: Any) -> Any:
        return value if name is _FREE_ENERGY else presented(value, self._layout.run.structure.named(name).size, name)
