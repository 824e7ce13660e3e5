"""An approximate prediction far from the origin, where a saturation or a dead band is in another of its pieces.

Most methods are poor or lose their digits at large means, so one is held to its claim there only where the function
is linear over the whole input, and there is nothing to approximate.
"""

from contextlib import suppress

import numpy as np

from mprules.audit.verification.checks.invoke import Fault
from mprules.audit.verification.comparisons.rescale import is_free_normal, means_scaled
from mprules.audit.verification.comparisons.residuals import ROUNDING
from mprules.audit.verification.one_case import Refused, Trial
from mprules.claims import Claim
from mprules.distributions import PointMass
from mprules.numerics.adapters import NORMALS
from mprules.numerics.joints import draws_of
from mprules.numerics.tables import OutOfReach, Table, flatten, select
from mprules.rules.definition.integrand import NoAnswer

_FACTORS = (-40.0, 40.0)
_REACH = 4.0
"""Linearity is tried on draws that are moved to this many times their distance from the mean."""
_SPARE_POINTS = 12


def check_linear_pieces(trial: Trial, claim: Claim) -> None:
    """Raise `Fault` if the rule breaks its claim on this case with its means far out."""
    case = trial.case
    is_forward = case.rule.spec.is_deterministic and case.targets == (case.output,) and not case.rule.reads_own_edge
    uncertain = [each for each in case.given() if not isinstance(each[1], PointMass)]
    if not (is_forward and uncertain and all(is_free_normal(*each) for each in uncertain)):
        return
    for factor in _FACTORS:
        try:
            with suppress(NoAnswer, OutOfReach, Refused):
                far = trial.on(means_scaled(case, factor))
                if _is_linear(far) and isinstance((outcome := far.check_behaviour(())).value, NORMALS):
                    far.check_mathematics(outcome, claim)
        except Fault as fault:
            if fault.finding.check == "poor-approximation":  # To raise or overflow here is fragile, not wrong.
                raise


def _is_linear(trial: Trial) -> bool:
    rng = np.random.default_rng(0)
    integrand = trial.case.integrand(trial.definition, rng)
    count = _SPARE_POINTS + sum(variable.size for variable in integrand.messages)
    offsets: Table = {}
    table = select(integrand.valid_point | integrand.known, [0] * count)
    for variable, message in integrand.messages.items():
        offsets[variable] = _REACH * (draws_of(message, (variable,), rng, count)[variable] - message.mean)
        table[variable] = message.mean + offsets[variable]
    outputs = integrand.outputs(table).reshape(count, -1)
    if not np.isfinite(outputs).all():
        return False
    design, changes = np.c_[flatten(offsets, tuple(offsets)), np.ones(count)], outputs - outputs[0]
    misfit = changes - design @ np.linalg.lstsq(design, changes)[0]
    return bool((abs(misfit) <= ROUNDING * abs(outputs).max(0)).all())
