"""Finding out what a model lacks, and what would work, from one sweep over the first elements of its plates."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from mprules.distributions import Distribution, PointMass, take
from mprules.engine.cells import Cell
from mprules.engine.errors import ModelError, StalledError
from mprules.engine.model import Model
from mprules.engine.pieces import FLAT
from mprules.engine.rule_cells import RuleCell
from mprules.engine.runs import Run
from mprules.engine.settings import Settings
from mprules.engine.stalls import named_sources
from mprules.engine.structure import Node, Structure
from mprules.engine.supplied import Inlets
from mprules.engine.variables import Site, Variable
from mprules.rules.delivery import MEAN_FIELD
from mprules.rules.resolution import AmbiguousRuleError, RuleNotFoundError

Values = Mapping[Variable, Any]

_ELEMENTS = 3
_MOST_TRIAL_NODES = 100_000
"""The search for a factorisation stops after trial runs of this many nodes in all."""
_MOST_TRIALS = 40
_MOST_SHOWN = 12


@dataclass(frozen=True)
class ModelProblem:
    check: Literal["missing-rule", "stalled-loop", "invalid-model"]
    message: str
    hint: str
    name: str
    file: str
    line: int


def diagnose(model: Model) -> list[ModelProblem]:
    """Why `infer(model)` would fail. Data that has yet to come is stood in for."""
    values = _stand_ins(model)
    try:
        settings = Settings.of(model, {"iterations": 1})
        failures = list(_missing_rules(model, values, settings))
    except StalledError as error:
        site = Site(*error.site or model.site)
        return [ModelProblem("stalled-loop", error.problem, error.advice, error.cycle[0], *site)]
    except (ValueError, TypeError, AmbiguousRuleError) as error:
        is_about_stand_ins = values and not isinstance(error, ModelError | AmbiguousRuleError)
        return [] if is_about_stand_ins else [ModelProblem("invalid-model", str(error), "", "model", *model.site)]
    problems: dict[Site, ModelProblem] = {}
    for failure in failures:
        factor = _node_of(failure).factor
        if factor.site not in problems:
            advise(failure, model, values, settings, free_energy=False)
            hint = f"{failure.advice} Settings given to Model(...) are checked with it." if failure.advice else ""
            message = f"There is no {failure.request}. {failure.context}"
            hint = hint or str(failure.report)
            problems[factor.site] = ModelProblem("missing-rule", message, hint, factor.variables[0].label, *factor.site)
    return list(problems.values())


def advise(error: RuleNotFoundError, model: Model, values: Values, settings: Settings, free_energy: bool) -> None:
    """Add to the error a factorisation that a trial run has got through, if one can be found."""
    if not isinstance(getattr(error, "cell", None), RuleCell):
        return
    settings = replace(settings, iterations=1, callbacks=None, ctx=None)
    search = _Search(model, {**_stand_ins(model), **values}, settings, free_energy)
    if found := search.run(_node_of(error)):
        added = {name: value for name, value in (found.init or {}).items() if name not in (settings.init or {})}
        arguments = [f"factorisation={_shortened(found.factorisation)}"]
        if added:
            shown = [f"{name!r}: {_constructor(value)}" for name, value in list(added.items())[:_MOST_SHOWN]]
            arguments.append(f"init={{{', '.join(shown + ['...'] * (len(added) > _MOST_SHOWN))}}}")
        error.advice = f"It runs with `{', '.join(arguments)}`."


class _Search:
    """Separates the variables of the node that fails, one at a time, for as long as that moves the failure on."""

    def __init__(self, model: Model, values: Values, settings: Settings, free_energy: bool) -> None:
        self._model, self._values, self._settings, self._free_energy = model, values, settings, free_energy
        self._trials = min(_MOST_TRIALS, _MOST_TRIAL_NODES // len(model.factors))

    def run(self, failed: Node) -> Settings | None:
        given = self._settings.factorisation
        blocks = [] if given is None or isinstance(given, str) else [_names(self._model, block) for block in given]
        waiting = self._refinements(blocks, failed)
        seen = set()
        while waiting and self._trials > 2:
            blocks = waiting.pop(0)
            if (key := frozenset(map(frozenset, blocks))) not in seen:
                seen.add(key)
                outcome = self._try(blocks)
                if isinstance(outcome, Settings):
                    return self._try(blocks + self._rest(blocks)) if self._rest(blocks) else outcome  # type: ignore[return-value]
                waiting += self._refinements(blocks, outcome) if outcome else []
        return next((found for each in (MEAN_FIELD, None) if isinstance(found := self._try(each), Settings)), None)

    def _refinements(self, blocks: list[list[str]], failed: Node) -> list[list[list[str]]]:
        if failed.factor.spec.is_deterministic:
            return []
        unknown = [vertex for vertex in reversed(failed.vertices) if not vertex.known]
        names = [source.variable.label for vertex in unknown for source in named_sources(vertex)]
        return [
            [*filter(None, ([each for each in block if each != name] for block in blocks)), [name]]
            for name in dict.fromkeys(names)
        ]

    def _rest(self, blocks: list[list[str]]) -> list[list[str]]:
        """The one variable that is left over, if so: a proposal is clearer with it named."""
        listed = {name for block in blocks for name in block}
        rest = [name for name, each in self._model.variables.items() if each.value is None and name not in listed]
        return [rest] if len(rest) == 1 and self._model[rest[0]].factor.spec.is_deterministic is False else []  # type: ignore[union-attr]

    def _try(self, factorisation: Any) -> Settings | Node | None:
        """The settings under which a trial gets through; else the node at which a rule is missing, if that is why."""
        settings = replace(self._settings, factorisation=factorisation)
        for _ in range(2):
            if self._trials <= 0:
                break
            self._trials -= 1
            try:
                failure = next(_missing_rules(self._model, self._values, settings, self._free_energy), None)
                return settings if failure is None else _node_of(failure)
            except StalledError as stall:
                with suppress(ValueError, LookupError):
                    priors = self._priors(stall.initialise) if stall.keyword == "init" else {}
                    settings = replace(settings, init={**(settings.init or {}), **priors})
            except (ValueError, TypeError, LookupError):
                break
        return None

    def _priors(self, names: tuple[str, ...]) -> dict[str, Distribution]:
        unobserved = {each: FLAT for each in self._model.variables.values() if each.factor and each.value is not None}
        run = Run(Structure(self._model, {**self._values, **unobserved}, limit=1), Settings(MEAN_FIELD, iterations=1))
        return {name: take(run.read(run.graph.prediction(run.structure.named(name))), 0) for name in names}


def _missing_rules(
    model: Model, values: Values, settings: Settings, free_energy: bool = False
) -> Iterator[RuleNotFoundError]:
    run = Run(Structure(model, values, limit=_ELEMENTS), settings)
    roots: list[Cell] = [run.graph.posterior(vertex) for vertex in run.latent().values()]
    roots += [run.free_energy] if free_energy else []
    run.prepare(roots)
    try:
        run.settle()
    except RuleNotFoundError as error:
        yield error
        return
    failures = 0
    for root in roots:
        try:
            run.read(root)
        except RuleNotFoundError as error:
            yield error
            if (failures := failures + 1) == _MOST_TRIALS:
                return


def _node_of(error: RuleNotFoundError) -> Node:
    node: Node = error.cell.node  # type: ignore[attr-defined]
    return node


def _names(model: Model, block: Any) -> list[str]:
    return [model[each].label for each in ([block] if isinstance(block, str | Variable) else block)]


def _shortened(factorisation: Any) -> str:
    if isinstance(factorisation, list) and len(factorisation) > _MOST_SHOWN:
        return f"{factorisation[:_MOST_SHOWN]}"[:-1] + ", ...]"
    return repr(factorisation)


def _constructor(value: Distribution) -> str:
    return f"{type(value).__name__}({', '.join(repr(np.asarray(param).tolist()) for param in value.params)})"


def _stand_ins(model: Model) -> dict[Variable, Any]:
    """For each variable that waits for data, a value in all its domains."""
    inlets = Inlets(model)
    values = {}
    for variable in inlets.variables.values():
        shape = variable.shape or ()
        first_class = np.zeros(shape)
        first_class[(0,) * bool(shape) or ...] = 1.0
        candidates = [np.ones(shape), first_class, *([np.eye(*shape)] if len(shape) == 2 else [])]
        fitting = [each for each in candidates if all(domain.contains(each) for domain in inlets.domains[variable])]
        values[variable] = PointMass((fitting or candidates)[0])
    return values
