"""Telling an author's refusal from an accident."""

import dis
import traceback

from mprules.distributions import ContradictionError, ImproperError
from mprules.integration.integrals import OutOfReach

_LIBRARIES = ("numpy", "scipy", "mprules")


class Declined(OutOfReach):
    """A method or operation refuses these values on purpose."""


def is_deliberate(error: BaseException) -> bool:
    """Whether it is the author's refusal, or an error that says that there is no such result."""
    return isinstance(error, ImproperError | ContradictionError) or is_own_refusal(error)


def is_own_refusal(error: BaseException) -> bool:
    """Whether it is a `NotImplementedError`, or a `ValueError` from the author's own `raise` or `assert`."""
    if isinstance(error, NotImplementedError):
        return True
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_raise = dis.opname[frame.f_code.co_code[frame.f_lasti]] in ("RAISE_VARARGS", "RERAISE")
    is_own = str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES
    return isinstance(error, ValueError | AssertionError) and is_raise and is_own


def described(error: BaseException) -> str:
    return f"raises {type(error).__name__}: {str(error).rstrip('.')}"
