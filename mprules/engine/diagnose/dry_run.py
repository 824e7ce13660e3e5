"""Dry runs: one sweep over the first elements of a model's plates, to see whether its rules are there."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from mprules.distributions import Distribution, take
from mprules.engine.batch.plate_values import FLAT, Message
from mprules.engine.errors import StalledError
from mprules.engine.model.model import Model
from mprules.engine.model.variables import Variable
from mprules.engine.run.attempts import attempted
from mprules.engine.run.options import Settings
from mprules.engine.run.run import Run
from mprules.engine.topology.factor_graph import FactorGraph
from mprules.rules.explain.not_found import RuleNotFoundError
from mprules.rules.resolve.delivery import MEAN_FIELD

_ELEMENTS = 3


@dataclass(frozen=True)
class DryRun:
    """A model with `values` for its data, to be tried under various settings."""

    model: Model
    values: Mapping[Variable, Message]
    free_energy: bool = False

    def missing_rules(self, settings: Settings) -> Iterator[RuleNotFoundError]:
        """The lookups that fail. Any other fault raises."""
        return iter(attempted(lambda each: list(self._missing_rules(each)), settings))

    def _missing_rules(self, settings: Settings) -> Iterator[RuleNotFoundError]:
        settings = replace(settings, iterations=1, tolerance=None, callbacks=None)
        run = Run(FactorGraph(self.model, self.values, limit=_ELEMENTS), settings)
        roots = [run.graph.posterior(vertex) for vertex in run.latent().values()]
        roots += run.constraints() + run.solutions() + ([run.free_energy] if self.free_energy else [])
        run.prepare(roots)
        try:
            run.settle()
        except RuleNotFoundError as error:
            yield error
            return
        for root in roots:
            try:
                run.read(root)
            except RuleNotFoundError as error:
                yield error

    def outcome(self, settings: Settings) -> Settings | RuleNotFoundError | None:
        """The settings, with priors for what had to be initialised, if they get through; or else a missing rule."""
        with suppress(ValueError, TypeError, LookupError):  # These settings fail for a reason of their own.
            for _ in range(3):  # The marginals may stall, then the loops, and then it runs.
                try:
                    return next(self.missing_rules(settings), settings)
                except StalledError as stall:
                    settings = self._started(settings, stall)
        return None

    def _started(self, settings: Settings, stall: StalledError) -> Settings:
        priors = self._priors(stall.initialise)
        if stall.keyword == "init":
            return replace(settings, init={**(settings.init or {}), **priors})
        return replace(settings, init_messages={**(settings.init_messages or {}), **priors})

    def _priors(self, names: tuple[str, ...]) -> dict[str, Distribution]:
        unobserved = {each: FLAT for each in self.model.variables.values() if each.factor and each.value is not None}
        run = Run(
            FactorGraph(self.model, {**self.values, **unobserved}, limit=1),
            Settings(MEAN_FIELD, iterations=1, loops="propagate"),
        )
        return {name: take(run.read(run.graph.prediction(run.topology.named(name))), 0) for name in names}
