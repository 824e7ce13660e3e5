"""Whether a stochastic node's definition integrates to 1 over its output."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from mprules.audit.issues import Place
from mprules.audit.mathematics.densities.density import MOST_POINTS_IN_A_LOOP, ROUGH, Density, differs
from mprules.audit.mathematics.densities.mass import Estimate, NoMass
from mprules.audit.mathematics.subjects import Assessment, Flaw
from mprules.audit.verification.cases.domain_inference import layouts_for
from mprules.audit.verification.cases.shape_search import Layout, layouts_of
from mprules.audit.verification.process.meter import Meter
from mprules.audit.verification.report.reproduction import numbers, values_of
from mprules.distributions import Flat, domains
from mprules.distributions.draws import Draw
from mprules.integration.integrals import Array
from mprules.numerics.adapters import agree, has_trusted_logpdf, is_proper
from mprules.numerics.tables import OutOfReach, Table, select
from mprules.rules.definition.evaluate import BrokenDefinition, Definition
from mprules.rules.resolve.registry import registry
from mprules.rules.spec.node import NodeSpec

_TRIALS, _TRIALS_OF_ARRAYS, _ATTEMPTS = 6, 4, 30
_MOST_READINGS = 36
_HINT = (
    "Check its normalising constant, and that domains= says where the output lies. Its rules are judged once it is a "
    "density. For a factor that is not meant to be one, suppress this error and say so."
)


class _Trial(NamedTuple):
    inputs: Table
    density: Density
    log_total: Estimate


def assess_definition(spec: NodeSpec, place: Place, seed: int, meter: Meter) -> Assessment:
    definition = Definition(spec, meter)
    try:
        layouts = _layouts(definition)
        if not layouts:
            return Assessment("inapplicable", "it accepts no values of its domains, as its rules' verdicts say")
        verdict = _assess(definition, layouts, place, seed, meter)
        if verdict.status == "verified" or spec.logpdf is None:
            return verdict
        if _is_coupling(definition, layouts[0], seed):
            return Assessment("inapplicable", "it couples two interfaces symmetrically, and is the density of neither")
        for reading in islice(_other_readings(spec, layouts[0]), _MOST_READINGS):
            if _assess(definition, [reading], place, seed, meter).status == "verified":
                return Assessment("verified")
    except BrokenDefinition:
        return Assessment("inapplicable", "it cannot be evaluated, as its rules' verdicts say")
    return verdict


def _layouts(definition: Definition) -> list[Layout]:
    """The shapes that its first rules are verified on, or else those of its declared domains."""
    spec = definition.spec
    is_declared = all(name in spec.domains for name in spec.interfaces)
    for rule in () if is_declared else registry.rules(spec.node):
        if layouts := layouts_for(rule, definition):
            return layouts
    return layouts_of(definition, {name: spec.domain(name) for name in spec.interfaces})


def _assess(definition: Definition, layouts: list[Layout], place: Place, seed: int, meter: Meter) -> Assessment:
    trials: list[_Trial] = []
    obstacle, is_known_to_be_density = "its density is zero or undefined for every input that was tried", False
    # One layout for each shape of the output, then the others; at most one is large.
    by_output = {layout[0].shape: layout for layout in reversed(layouts)}
    chosen = sorted(by_output.values(), key=lambda layout: layout[0].size)[:_TRIALS_OF_ARRAYS]
    chosen += [layout for layout in layouts[::-1] if layout[0].size <= 2] or chosen[:1]
    wanted = _TRIALS if layouts[-1][0].size == 1 or layouts[0][0].domain.discrete else _TRIALS_OF_ARRAYS + 1
    for attempt in range(_ATTEMPTS):
        layout = chosen[attempt % len(chosen)]
        draw = Draw(np.random.default_rng([seed, attempt // 2]), mirrored=attempt % 2 == 1)
        meter.start_case()
        try:
            inputs = {variable: draw.value(variable.domain, variable.shape)[None] for variable in layout[1:]}
            density = _density(definition, layout, inputs)
            if density is None:
                is_known_to_be_density = True
                wanted -= 1
            else:
                density = density.searched()
                trials.append(_Trial(inputs, density, density.mass.log_total))
        except _Flat:
            return Assessment("inapplicable", "it is flat on purpose")
        except NoMass:
            continue
        except OutOfReach as out_of_reach:
            obstacle, wanted = str(out_of_reach), wanted - 1
        if trials and differs(0.0, trials[-1].log_total):
            return _wrong(definition.spec, place, trials[-1], numbers(np.exp(trials[-1].log_total.value)))
        if len(trials) >= wanted:
            break
    errors = [float(trial.log_total.error) for trial in trials]
    if is_known_to_be_density or any(trial.log_total.error < trial.density.accuracy for trial in trials):
        return Assessment("verified")
    if trials and not min(errors) < ROUGH and any(trial.density.shape in ((), (1,), (1, 1)) for trial in trials):
        return _wrong(definition.spec, place, trials[0], "infinity")
    return Assessment("unverified", f"its integral is known only to {min(errors):.1g}" if trials else obstacle)


class _Flat(Exception):
    """The definition returns the flat message."""


def _density(definition: Definition, layout: Layout, inputs: Table) -> Density | None:
    """That of the output. None for one of our families or scipy's, which are checked elsewhere."""
    output = layout[0]
    if definition.spec.logpdf is None:
        returned = definition.call(inputs)
        if isinstance(returned, Flat):
            raise _Flat
        if returned is None or not is_proper(returned):
            raise NoMass
        if has_trusted_logpdf(returned) or type(returned).__module__.startswith("scipy."):
            return None
        return Density.of(returned, output)

    def function(values: Array) -> Array:
        logs = definition.log_density({output: values} | select(inputs, np.zeros(len(values), int)))
        if output.is_choice and np.isnan(logs).any():
            raise NoMass  # It refuses these inputs.
        return logs

    landmarks = tuple(column[0] for column in inputs.values())
    return Density(function, output.domain, output.shape, landmarks=landmarks, most_points=MOST_POINTS_IN_A_LOOP)


def _wrong(spec: NodeSpec, place: Place, trial: _Trial, total: str) -> Assessment:
    domain = trial.density.domain
    at = f" at {values_of({v: column[0] for v, column in trial.inputs.items()})}" if trial.inputs else ""
    found = f"{'sums' if domain.discrete else 'integrates'} to {total} over {spec.output!r} ({domain.name})"
    message = f"The definition is no density: it {found}{at}, not to 1."
    return Assessment("wrong", flaws=(Flaw("unnormalised-definition", place, message, _HINT),))


def _other_readings(spec: NodeSpec, layout: Layout) -> Iterator[Layout]:
    """The layout with usual domains for the numbers whose own were neither declared nor implied."""
    options = []
    for variable in layout:
        is_open = variable.name not in spec.domains and variable.domain is domains.real
        usual = (domains.positive, domains.unit_interval, domains.count, domains.binary)
        others = usual if variable == layout[0] else usual[:3]
        options.append([variable, *(replace(variable, domain=domain) for domain in others if is_open)])
    readings = islice(product(*options), 1, 2000)
    return iter(sorted(readings, key=lambda each: sum(a is not b for a, b in zip(each, layout, strict=True))))


def _is_coupling(definition: Definition, layout: Layout, seed: int) -> bool:
    """Whether it is an undirected factor, such as exp(J a b), which no slip makes out of a conditional density.

    That is one that treats the output and an input alike and, unlike noise, is not a function of their difference
    alone. Between classes it is one that is not a table of probabilities below 1.
    """
    output, draw = layout[0], Draw(np.random.default_rng(seed))
    table = {v: np.array([draw.value(v.domain, v.shape) for _ in range(24)]) for v in layout}
    logs = definition.log_density(table)
    for other in (v for v in layout[1:] if (v.domain.name, v.shape) == (output.domain.name, output.shape)):
        with suppress(OutOfReach):
            swapped = definition.log_density(table | {output: table[other], other: table[output]})
            if not (np.isfinite(logs).any() and agree(swapped, logs)):
                continue
            if output.domain.discrete:
                return bool(np.nanmax(logs) >= 0)
            step = table[output][::-1] ** 2
            return not agree(definition.log_density(table | {v: table[v] + step for v in (output, other)}), logs, 1e-6)
    return False
