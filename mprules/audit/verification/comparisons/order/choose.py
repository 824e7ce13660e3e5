"""How the inputs narrow, and what is compared as they do, for each kind of rule."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from mprules.audit.verification.cases.case import Port
from mprules.audit.verification.comparisons.calls import Call, Caller, Miss
from mprules.audit.verification.comparisons.distance import weighting
from mprules.audit.verification.comparisons.order.curvature import require_known_curvature
from mprules.audit.verification.comparisons.order.ladder import Ladder, Unsettled
from mprules.audit.verification.comparisons.order.moments import Moments, require_energy, require_moments
from mprules.audit.verification.comparisons.order.regression import (
    Regression,
    at_means,
    has_normal_noise,
    input_on_output,
    output_moments,
)
from mprules.audit.verification.comparisons.order.tangents import require_laplace, require_site
from mprules.audit.verification.comparisons.predictions import is_prediction
from mprules.audit.verification.comparisons.rescale import (
    has_spread,
    is_free_normal,
    moved,
    narrowed,
    normal_like,
    rescaled,
    with_inputs,
)
from mprules.distributions import PointMass
from mprules.numerics.adapters import NORMALS
from mprules.numerics.tables import OutOfReach
from mprules.rules.spec.rule import Kind

Test = Callable[[], None]
_NUDGE = 0.1
"""In standard deviations."""
_LEAP = 0.3
"""Clear of a fold, beside which an observed output has two roots however narrow the inputs."""
_STEP, _PROBES = 1e-4, 4


def require_order(call: Call, caller: Caller, order: int) -> None:
    """Raise `Miss` if the rule is not of this order. The means may have fallen on a kink or a pole of the
    definition, where no method is, so a failure counts only if it recurs a little way off."""

    def nudged(leap: float, port: Port, given: Any) -> Any:
        if not is_free_normal(port, given):
            return given
        step = (leap + _NUDGE * given.std) * caller.draw.rng.uniform(0.5, 1.5, given.event_shape)
        return moved(given, (given.mean + step).round(3))

    attempt = call
    for leap in (0.0, _LEAP, -2 * _LEAP) if call.integrand.is_constrained else (0.0,):
        with suppress(Miss, Unsettled):
            return _require_any(_tests(attempt, caller, order))
        attempt = caller.call(with_inputs(call.case, partial(nudged, leap)))
    return _require_any(_tests(attempt, caller, order))


def _require_any(tests: Iterator[Test]) -> None:
    failures: list[Exception] = []
    for test in tests:
        try:
            return test()
        except (Miss, OutOfReach) as failure:
            failures.append(failure)
    raise min(failures, key=lambda each: (not isinstance(each, Miss), not isinstance(each, Unsettled)))


def _tests(call: Call, caller: Caller, order: int) -> Iterator[Test]:
    """The senses in which the rule may be of this order. One is enough."""
    case, integrand, result = call.case, call.integrand, call.outcome.value
    on_output, cavity = input_on_output(call), integrand.cavity
    is_backward = on_output is not None and case.targets != (case.output,)
    is_site = cavity is not None and not isinstance(cavity, PointMass) and not integrand.free[0].domain.discrete
    is_site = is_site and len(integrand.free[0].shape) < 2 and hasattr(cavity, "covariance")
    if integrand.kind is Kind.ENERGY:
        yield partial(require_energy, Ladder(case, caller), order)
        return
    if integrand.is_deterministic and is_backward and not case.output.domain.discrete:
        if isinstance(on_output, (*NORMALS, PointMass)) or not is_site:
            yield from _through_function(call, caller, order)
        else:
            yield from _site(Ladder(case, caller, lambda _: on_output), order)
        return
    # Normal noise and a normal message merge exactly, so that message keeps its width, which the rule must allow for.
    is_merged = is_backward and isinstance(on_output, (*NORMALS, PointMass)) and has_normal_noise(call, caller)
    ladder = Ladder(case, caller, (lambda _: on_output) if is_merged else None)
    if is_site and not integrand.is_forward:
        yield from _site(ladder, order, _near_prediction(call, caller) if is_merged else None)
        return
    is_normal, reference = isinstance(result, NORMALS), weighting(call, caller.draw)
    if is_prediction(call) and reference is None:
        yield partial(require_moments, ladder, order, None, is_normal, partial(_prediction, caller, False))
        if order == 1 and is_normal and not integrand.is_deterministic:
            yield partial(require_moments, ladder, order, None, True, partial(_prediction, caller, True))
        return
    has_slope = is_normal and (order == 2 or (is_merged and integrand.kind is Kind.MARGINAL))
    yield partial(require_moments, ladder, order, reference, has_slope)
    if order == 1 and integrand.kind is Kind.MESSAGE and not integrand.is_forward and reference is None:
        yield partial(require_laplace, ladder)


def _site(ladder: Ladder, order: int, near_prediction: Ladder | None = None) -> Iterator[Test]:
    def first_order() -> None:
        require_site(ladder, 1)
        require_known_curvature(ladder)

    def as_filter() -> None:
        require_site(ladder, 1)
        require_site(near_prediction or ladder, 2, lambda call: Regression.of(call, ladder.caller).site(call))

    if order == 1:
        yield first_order
    else:
        yield partial(require_site, ladder, 2)
        yield as_filter


def _through_function(call: Call, caller: Caller, order: int) -> Iterator[Test]:
    """Towards the inputs of a deterministic node. What arrives on its output narrows about their image."""
    ladder, integrand = Ladder(call.case, caller, _consistent_output(call, caller)), call.integrand
    has_prior = integrand.cavity is not None or integrand.kind is Kind.MARGINAL
    reference = weighting(call, caller.draw)
    exact = partial(require_moments, ladder, order, reference, False)
    is_normal = all(isinstance(given, (*NORMALS, PointMass)) for given in call.case.inputs)
    if has_prior and is_normal and not isinstance(integrand.cavity, PointMass):
        # To first order the Kalman update is exact. To second, it is what a sigma-point filter sets out to compute.
        yield partial(exact, lambda call: Regression.of(call, caller).posterior(call))
        if order == 1:
            return
    yield exact
    if not has_prior and reference is None:
        yield partial(require_laplace, ladder) if order == 1 else partial(_fails_at_first_order, ladder)


def _fails_at_first_order(ladder: Ladder) -> None:
    """A result that is far off hides the exact one's mass from the integral, but its slope still shows it."""
    require_laplace(ladder)
    raise OutOfReach("the integral that defines its result does not converge well enough to compare")


def _prediction(caller: Caller, is_linearised: bool, call: Call) -> Moments:
    """By the law of total variance. A linearisation takes the noise at the inputs' means."""
    regression = Regression.of(call, caller)
    noise = output_moments(at_means(call.case), call, caller)[1][0] if is_linearised else regression.noise
    return regression.y_mean, regression.signal + noise


def _consistent_output(call: Call, caller: Caller) -> Callable[[float], Any]:
    """The output for inputs about one standard deviation off their means, as uncertain as they make it."""
    case, given, rng = call.case, input_on_output(call), caller.draw.rng
    centre = at_means(narrowed(case, _STEP))
    steps = {variable: np.zeros((_PROBES, *variable.shape)) for variable in centre}
    for port, each in case.given():
        if has_spread(port, each) and isinstance(each, NORMALS) and len(port.block) == 1:
            steps[port.block[0]] = each.sample(rng, _PROBES) - each.mean
    read = {variable for port in case.ports for variable in port.block}
    steps |= {
        v: centre[v] * rng.uniform(0.3, 0.6, (_PROBES, *v.shape))
        for v in case.targets
        if v not in read and not v.domain.discrete
    }

    def outputs(spread: float) -> Any:
        table = {variable: column + spread * steps[variable] for variable, column in centre.items()}
        return output_moments(table, call, caller)[0].reshape(-1, *case.output.shape)

    image = outputs(0.0)[0]
    if isinstance(given, PointMass):
        return lambda spread: PointMass(outputs(spread)[0])
    if not isinstance(given, NORMALS):
        return lambda spread: moved(rescaled(given, spread), outputs(spread)[0])
    gains = np.sqrt((((outputs(_STEP) - image) / _STEP) ** 2).mean(0))
    gains = np.where(gains > 0, gains, 1.0)
    covariance, offset = given.covariance * np.multiply.outer(gains, gains), gains * rng.normal(size=gains.shape)
    return lambda spread: normal_like(given, image + spread * offset, covariance * spread**2)


def _near_prediction(call: Call, caller: Caller) -> Ladder:
    """A ladder on which the data come ever closer to their prediction. Farther off, sigma-point rules differ."""
    given, shape = input_on_output(call), call.case.output.shape
    means, noises = output_moments(at_means(call.case), call, caller)
    offset = np.sqrt(noises[0].diagonal()) * caller.draw.rng.normal(size=len(means[0]))

    def output(spread: float) -> Any:
        mean = (means[0] + spread * offset).reshape(shape)
        return PointMass(mean) if isinstance(given, PointMass) else moved(given, mean)

    return Ladder(call.case, caller, output)
