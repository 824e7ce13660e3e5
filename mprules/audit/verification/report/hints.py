"""What to tell the author of a rule that raised, or gave a wrong result."""

import math
import traceback
from pathlib import Path

from mprules import claims
from mprules._text import suggestion
from mprules.audit.verification.cases.case import Case
from mprules.distributions import PointMass
from mprules.rules.spec.node import NodeSpec

_ON_PURPOSE = "If the rule is inexact on purpose, give approximates= one of mprules.claims."
_PROMISES = {
    claims.Moments: "the exact result's expected statistics; for a site, once the cavity is multiplied in",
    claims.Gradient: "the gradient of E[log f] by the mean parameters of the input on its own edge",
    claims.UpperBound: "an energy that is never below the exact one, and equals it as the inputs narrow",
    claims.Within: "at most that error on ordinary inputs",
    claims.Sampling: "the exact result, to within the scatter between runs",
}
_ORDERS = {
    1: "the exact value and slope as the inputs narrow",
    2: "the exact value and slope as the inputs narrow, and the exact first correction for their variance",
}


def for_claim(claim: claims.Claim) -> str:
    promise = _ORDERS[claim.order] if isinstance(claim, claims.Order) else _PROMISES[type(claim)]
    advice = 'To see the strongest claim that it does meet, check it with approximates="any words".'
    return f"{claim.label} promises {promise}. {advice}"


def for_exception(error: BaseException, case: Case) -> str:
    """The last line of the rule's own file that ran, and the likely mistake."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == case.rule.file]
    if not frames or not frames[-1].line:
        return _advice(error, case)
    place = f"{Path(frames[-1].filename).name}:{frames[-1].lineno}"
    return f"It fails at {place}, `{frames[-1].line}`. {_advice(error, case)}".rstrip()


def _advice(error: BaseException, case: Case) -> str:
    text, frames = str(error), traceback.extract_tb(error.__traceback__)
    if "NoneType" in text and any(parameter.as_group for parameter in case.rule.parameters):
        return "A Group has None where a member is left out: use its .selected, or its .sum(...)."
    if isinstance(error, ValueError) and any(frame.name == "__init__" for frame in frames):
        return "A distribution that it builds has invalid parameters: check their formula."
    if isinstance(error, AttributeError) and error.name:
        return suggestion(error.name, [name for name in dir(error.obj) if not name.startswith("_")])
    if isinstance(error, TypeError) and "not callable" in text:
        return "Moments are properties: write x.mean, not x.mean()."
    if isinstance(error, TypeError) and any(type(given).__name__ in text for given in case.inputs):
        return "Inputs are distributions, known values too: compute with x.mean, or a point mass's x.value."
    if isinstance(error, ValueError | ArithmeticError):
        return (
            "If the input is invalid, narrow the node's domains= or the annotations, or have the definition raise "
            "ValueError. To refuse values that have no closed form, raise NotImplementedError."
        )
    return ""


def for_wrong_result(case: Case, energy: float = math.nan, right_energy: float = math.nan) -> str:
    if math.isclose(energy, -right_energy, rel_tol=1e-4):
        return "The sign is reversed: an energy is minus E[log f]."
    if any(port.parameter.channel == "q" and not isinstance(given, PointMass) for port, given in case.given()):
        return f"Check each expectation: E[g(x)] is not g(E[x]). {_ON_PURPOSE}"
    return f"Correct the rule or the definition. {_ON_PURPOSE}"


def for_definition(spec: NodeSpec) -> str:
    if spec.logpdf is not None:
        return f"It is called as logpdf({', '.join(spec.interfaces)}), with a list for a group, and returns a number."
    call = f"It is called with the values of ({', '.join(spec.inputs)}), a list for a group, and returns the output"
    if spec.is_deterministic:
        return f"{call}. For its distribution, use type=Stochastic."
    return f"{call}'s distribution. For a value use type=Deterministic, and for a log-density logpdf=."
