"""What has been seen of each method of a family, over all the members that were tried."""

from typing import Any

from mprules.audit.mathematics.families.methods import READ_MOMENTS
from mprules.audit.mathematics.places import owner_of, place_of_class, place_of_method
from mprules.audit.mathematics.subjects import Assessment, Flaw
from mprules.distributions import Distribution, ExponentialFamily

_CORRECT = "Correct it, or the logpdf if that is what is wrong."
_RENAME = "Rules and results read a parameter of this name as the moment. Rename it, or correct the logpdf."
_NORMALISE = (
    "Check its normalising constant, and that `support`, `bounds` and `parameters` allow no more than they should. "
    "A message that is no density says so with `is_proper = False`."
)


class Evidence:
    """Methods go by name, and `logpdf` stands for the normalisation."""

    def __init__(self, cls: Any) -> None:
        self._cls = cls
        self.flaws: dict[str, Flaw] = {}
        self._confirmed: set[str] = set()
        self._doubts: dict[str, str] = {}
        self._suspicions: dict[str, str] = {}
        self._convergent: set[str] = set()

    def confirm(self, name: str) -> None:
        self._confirmed.add(name)

    def doubt(self, name: str, why: str, converges: bool = False) -> None:
        """This member decided nothing. If its integral `converges` at all, no suspicion stands."""
        self._doubts.setdefault(name, why)
        if converges:
            self._convergent.add(name)

    def suspect(self, name: str, message: str) -> None:
        """A fault only if it is so for every member, as when a finite value is given for an integral that diverges."""
        self._doubts.setdefault(name, message)
        self._suspicions.setdefault(name, message)

    def refute(self, name: str, message: str) -> None:
        if name == "logpdf":
            flaw = Flaw("unnormalised-family", place_of_class(self._cls), message, _NORMALISE)
        else:
            hint = _RENAME if name in getattr(self._cls, "parameters", ()) else _CORRECT
            flaw = Flaw("wrong-family-method", place_of_method(self._cls, name), message, hint)
        self.flaws.setdefault(name, flaw)

    @property
    def undecided(self) -> list[str]:
        return [name for name in self._doubts if name not in self._confirmed and name not in self.flaws]

    def conclusion(self) -> Assessment:
        for name in self.undecided:
            if name in self._suspicions and name not in self._convergent:
                self.refute(name, self._suspicions[name])
        if self.flaws:
            nearest = min(map(self._remove_from_cause, self.flaws))
            causes = (flaw for name, flaw in self.flaws.items() if self._remove_from_cause(name) == nearest)
            return Assessment("wrong", flaws=tuple(causes))
        if self.undecided:
            return Assessment("unverified", self._doubts[self.undecided[0]])
        if self._confirmed:
            return Assessment("verified")
        return Assessment("inapplicable", "it is never a proper density")

    def _remove_from_cause(self, name: str) -> int:
        """What is inherited, or reads the moments, goes wrong through other methods: those are the ones to correct."""
        if name != "logpdf" and owner_of(self._cls, name) in (Distribution, ExponentialFamily):
            return 2
        return int(name in READ_MOMENTS)
