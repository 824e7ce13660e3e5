"""The families that an annotation admits."""

import inspect
from collections.abc import Iterable
from typing import Any, NamedTuple

from mprules import distributions as ours
from mprules.audit.verification.cases.guess_constructor import how_to_declare
from mprules.distributions import Distribution, Domain, PointMass
from mprules.distributions.usual import USUAL_FAMILIES
from mprules.numerics.adapters import gives_examples, is_undeclared, lists_parameters, support_of
from mprules.numerics.tables import Block, OutOfReach
from mprules.rules.spec.type_relations import descendants

BROAD = (Distribution, ours.ExponentialFamily, ours.Nonconjugate, ours.Composite)
ON_ANY_SCALAR = (ours.LogPdf, ours.MixtureDistribution)


class Family(NamedTuple):
    """Parametrisations of the same distributions. One that is not `named` is admitted only by a broad base class."""

    classes: tuple[Any, ...]
    named: bool

    @property
    def is_point(self) -> bool:
        return issubclass(self.classes[0], PointMass)

    @property
    def name(self) -> str:
        return str(_family_of(self.classes[0]).__name__)

    @property
    def support(self) -> Domain | None:
        """None where the class does not say."""
        return None if self.classes[0] in (*ON_ANY_SCALAR, ours.Flat) else support_of(self.classes[0])

    def fits(self, block: Block) -> bool:
        support, domain = self.support, block[0].domain
        if len(block) > 1:
            if support is None or self.is_point or len({variable.domain.discrete for variable in block}) > 1:
                return False
            if domain.discrete:
                return support.discrete and support.rank == 2 and all(v.is_choice for v in block)
            return support.rank == 1 and support.test is None
        if self.classes[0] is ours.Flat:
            return domain.rank < 2
        if self.classes[0] in ON_ANY_SCALAR:
            return not domain.rank and not domain.discrete
        if support is None or self.is_point:
            return support is None or support.rank == domain.rank
        if support.rank != domain.rank or (domain.discrete and not support.discrete):
            return False
        if not self.named:
            return support.name == domain.name or (domain.name, support.name) in _ALSO_USUAL
        if support.rank:
            return domain.test is None or support.name == domain.name or (support.square and domain.square)
        return not support.discrete or domain.bounds[0] <= support.bounds[0] <= support.bounds[1] <= domain.bounds[1]


_ALSO_USUAL = {("real", "positive"), ("nonzero", "real"), ("nonnegative", "positive")}
"""Pairs of an interface's domain and another support whose families are tried on it."""


def _family_of(cls: type) -> type:
    family: type = getattr(cls, "family", cls) if issubclass(cls, ours.ExponentialFamily) else cls
    return family


def families_of(annotation: Iterable[type], package: str) -> list[Family]:
    """What a union admits: our classes, and those of the annotation's own package and of `package`, the rule's."""
    found: dict[type, dict[type, bool]] = {}
    for written in annotation:
        named = written not in BROAD
        known = {"mprules", package, written.__module__.partition(".")[0]}
        classes = [
            cls
            for base in ([written] if named else USUAL_FAMILIES)
            for cls in descendants(base)
            if issubclass(cls, written) and _has_examples(cls) and cls.__module__.partition(".")[0] in known
        ]
        if not classes:
            advice = how_to_declare(written) + ("" if _has_logpdf(written) else ", and a method `logpdf(self, x)`")
            raise OutOfReach(f"there is no way to make a {written.__name__} to try it on: {advice}")
        for cls in classes:
            members = found.setdefault(_family_of(cls), {})
            members[cls] = members.get(cls, False) or (named and cls is not ours.Flat)
    return [Family(tuple(members), any(members.values())) for members in found.values()]


def _has_logpdf(cls: type) -> bool:
    return getattr(cls, "logpdf", Distribution.logpdf) is not Distribution.logpdf


def _has_examples(cls: Any) -> bool:
    if gives_examples(cls) or lists_parameters(cls) or cls in (*ON_ANY_SCALAR, ours.Flat):
        return True
    can_construct = cls.__init__ is not Distribution.__init__ and not inspect.isabstract(cls)
    return is_undeclared(cls) and _has_logpdf(cls) and can_construct
