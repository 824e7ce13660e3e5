"""What a rule's annotations say of its interfaces' domains."""

from dataclasses import replace

from mprules.audit.verification.inputs.families import BROAD
from mprules.audit.verification.inputs.layouts import Layout
from mprules.distributions import Distribution, Domain, Flat, LogPdf, MixtureDistribution, PointMass, domains
from mprules.rules.registry import registry
from mprules.rules.rule import Kind, Rule
from mprules.rules.selectors import Form

_SILENT = (*BROAD, PointMass, LogPdf, Flat, MixtureDistribution)
"""Classes whose `support` says nothing of their instances'."""


def domains_for(rule: Rule) -> dict[str, Domain]:
    """Each interface's domain. Where none is declared it is `real`, unless the annotations clearly say otherwise."""
    spec = rule.spec
    found = {}
    takes_arrays = any(support.rank for name in spec.interfaces for support in _supports(rule, name, points=True))
    for name in spec.interfaces:
        own = _supports(rule, name) or [each for each in _supports(rule, name, points=True) if each.rank]
        if name in spec.domains:
            found[name] = spec.domains[name]
        elif own:
            found[name] = _joined(own)
        else:
            others = [support for other in registry.rules(rule.node) for support in _supports(other, name)]
            arrays = [support for support in others if support.rank]
            if arrays and (takes_arrays or len(arrays) == len(others)):
                found[name] = _joined(arrays)
            else:
                found[name] = _joined(others) if others and all(each.discrete for each in others) else domains.real
    return found


def suits_result(rule: Rule, layout: Layout) -> bool:
    """Of a target's alternative ranks, a message is for those that its return annotation allows."""
    if rule.kind is not Kind.MESSAGE or rule.target is None or any(cls in _SILENT for cls in rule.returns):
        return True
    name = rule.target.name
    ranks = {cls.support.rank for cls in rule.returns if issubclass(cls, Distribution)}
    ranks &= {domain.rank for domain in rule.spec.domain(name).alternatives}
    target = next(variable for variable in layout if variable.name == name)
    return not ranks or target.is_choice or len(target.shape) in ranks


def _supports(rule: Rule, name: str, points: bool = False) -> list[Domain]:
    """The supports of the classes that a rule takes or gives on an interface."""
    classes = [
        cls
        for p in rule.parameters
        if p.selector.names == (name,)
        for cls in p.types
        if p.selector.form is not Form.JOINT
    ]
    if rule.kind is Kind.MESSAGE and rule.target is not None and rule.target.name == name and not classes:
        classes = list(rule.returns)
    supports = [
        getattr(cls, "support", None)
        for cls in classes
        if cls not in _SILENT and (points or not issubclass(cls, PointMass))
    ]
    return [replace(support, sizes=()) for support in supports if isinstance(support, Domain)]


def _joined(supports: list[Domain]) -> Domain:
    """The widest support of each rank."""
    widest: dict[int, Domain] = {}
    for support in sorted(supports, key=lambda each: (not each.discrete, each.test is None, each.bounds[1])):
        widest[support.rank] = support
    joined, *rest = widest.values()
    for support in rest:
        joined |= support
    return joined
