"""`infer`: run a model once."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack

from mprules._text import listing
from mprules.distributions import unchecked
from mprules.engine.api.hyperparameters import hyperparameters
from mprules.engine.api.inference_result import InferenceResult
from mprules.engine.api.integrated_result import IntegratedResult
from mprules.engine.api.joint_draws import Names
from mprules.engine.api.posteriors import presented
from mprules.engine.batch.plate_values import Message
from mprules.engine.cells.cell import Cell, beneath, pull
from mprules.engine.diagnose.diagnosis import explained
from mprules.engine.display import Tick, progress_bar
from mprules.engine.errors import ModelError, NoDataError, NoPredictionError, StalledError, UnsettledError
from mprules.engine.model.data_inputs import DataInputs
from mprules.engine.model.model import Model
from mprules.engine.model.variables import Variable
from mprules.engine.predict.averaged import Averaged
from mprules.engine.run.attempts import attempted
from mprules.engine.run.memory import paused_collection
from mprules.engine.run.options import Options, Settings
from mprules.engine.run.pilot import first_cavities
from mprules.engine.run.run import Run
from mprules.engine.topology.factor_graph import FactorGraph
from mprules.rules.explain.not_found import RuleNotFoundError

_ROUGH_ITERATIONS, _ROUGH_TOLERANCE = 100, 1e-5
_EARLY_CHECKS = (12, 100)
"""Iterations after which a long run is checked for what would make it start again, such as lost digits."""


def infer(
    model: Model,
    *,
    data: Mapping[str, object] | None = None,
    free_energy: bool = False,
    progress: bool = True,
    integrate: Names = None,
    **options: Unpack[Options],
) -> InferenceResult:
    """Compute the posterior of every named variable.

    Args:
        data: Values for the variables added with `observed=...` or `g.data`.
        free_energy: Whether to compute the Bethe free energy after each iteration.
        progress: Whether a long run shows a progress bar on a terminal.
        integrate: Up to three numbers, such as standard deviations, to integrate out by quadrature.
        factorisation: `"mean-field"` or blocks of names; left out, belief propagation.
        init: Initial marginals by name.
        init_messages: Initial messages by name, for loops.
        iterations: How many to run; left out, as many as convergence takes.
        tolerance: The relative change at which to stop.
        damping: The old message's weight in each update of a message on a loop; left out, it rises if they swing.
        loops: `"propagate"` sends messages round loops that would otherwise be solved exactly.
        project: By name, an exponential family to hold a marginal to, or `PointMass` for its mode.
        fallback: Whether a message or an energy that has no rule is integrated from its node's definition.
        ctx: Services for the rules, such as `rng`.
        callbacks: Functions for `"before_rule"` and `"after_rule"`.
    """
    settings = Settings.of(model, options)
    data_inputs = DataInputs(model)
    values = data_inputs.checked({} if data is None else data)
    if lacking := [name for name, variable in data_inputs.variables.items() if variable not in values]:
        raise NoDataError(f"The model waits for {listing(lacking)}. Call infer(..., data={{{lacking[0]!r}: ...}}).")
    if integrate is None or not (integrated := hyperparameters(model, integrate)):
        return _result(model, values, settings, free_energy, progress)
    if free_energy:
        raise ModelError("A run with integrate= has no free energy. Leave free_energy= out, and read log_evidence.")
    rough = replace(settings, iterations=_ROUGH_ITERATIONS, tolerance=_ROUGH_TOLERANCE)

    def conditional(fixed: Mapping[Variable, Message], is_rough: bool) -> InferenceResult:
        return _result(model, {**values, **fixed}, rough if is_rough else settings, False, False)

    return IntegratedResult(integrated, conditional)


def _result(
    model: Model, values: Mapping[Variable, Message], settings: Settings, free_energy: bool, progress: bool
) -> InferenceResult:
    try:
        with paused_collection(), progress_bar(progress) as tick:
            topology = settings.with_joint_sites(FactorGraph(model, values))

            def attempt(settings: Settings) -> InferenceResult:
                return _infer(Run(topology, settings), free_energy, tick)

            try:
                return attempted(attempt, settings)
            except UnsettledError:
                if settings.init_messages or not (cavities := first_cavities(topology, settings)):
                    raise
            return attempted(attempt, replace(settings, init_messages=cavities))
    except (RuleNotFoundError, StalledError) as error:
        raise explained(error, model, values, settings, free_energy) from None


def _but_forecasts(run: Run, cells: list[Cell]) -> list[Cell]:
    """The cells that need no forecast. Those that do are computed when they are read, but what they read is now."""
    readers: dict[Cell, list[Cell]] = {}
    for cell in beneath(cells) if run.graph.forecasts else ():
        for each in cell.inputs:
            readers.setdefault(each, []).append(cell)
    later: set[Cell] = set()
    waiting: list[Cell] = [cell for cell in readers if isinstance(cell, Averaged)]
    while waiting:
        if (cell := waiting.pop()) not in later:
            later.add(cell)
            waiting += readers.get(cell, ())
    read = [cell for cell, above in readers.items() if not later.isdisjoint(above)]
    return [cell for cell in (*cells, *read) if cell not in later]


def _infer(run: Run, wants_free_energy: bool, tick: Tick) -> InferenceResult:
    latent = run.latent()
    cells = [run.graph.reported(vertex) for vertex in latent.values()]
    constraints = run.constraints()
    run.prepare([*cells, *constraints, *run.solutions(), *([run.free_energy] if wants_free_energy else [])])
    for constraint in constraints:
        run.read(constraint)
    energies = []
    for iteration in run.iterate():
        if iteration in _EARLY_CHECKS:
            run.require_digits()
            run.require_solvable()
        if wants_free_energy:
            energies.append(run.read(run.free_energy))
        tick("iterations", iteration, run.settings.iterations)
    posteriors: dict[str, Any] = {}
    with unchecked():
        for count, cell in enumerate([*run.solutions(), *_but_forecasts(run, cells)], 1):
            with suppress(NoPredictionError):
                pull(cell)
            if not count % 1000:
                tick("posteriors", count, len(cells))
        run.require_digits()
        for (name, vertex), cell in zip(latent.items(), cells, strict=True):
            if not (cell.is_stale or vertex in run.graph.left_to_draws):
                posteriors[name] = presented(cell.value, vertex.size, name)
    return InferenceResult(run, posteriors, energies if wants_free_energy else None)
