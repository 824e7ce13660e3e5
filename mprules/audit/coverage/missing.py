"""Stubs for the rules that a factorisation lacks, with a guess at the families that they will get."""

from dataclasses import replace

from mprules import distributions as families
from mprules.audit.coverage.needs import Known, Need, Needs
from mprules.distributions import Distribution, PointMass
from mprules.rules.explain.stubs import Stub, would_tie
from mprules.rules.resolve.registry import registry
from mprules.rules.spec.node import Factorisation, NodeSpec
from mprules.rules.spec.selectors import Form, Read, Selector
from mprules.rules.spec.type_relations import family

_USUAL_FAMILY: dict[str, type] = {
    "real": families.UnivariateNormal,
    "nonzero": families.UnivariateNormal,
    "positive": families.Gamma,
    "nonnegative": families.Gamma,
    "unit_interval": families.Beta,
    "binary": families.Bernoulli,
    "count": families.Poisson,
    "real_vector": families.MultivariateNormal,
    "simplex": families.Dirichlet,
    "one_hot": families.Categorical,
    "positive_definite": families.Wishart,
    "column_stochastic": families.DirichletCollection,
}


def missing_rules(spec: NodeSpec, factorisation: Factorisation, algorithm: type, known: Known) -> list[Stub]:
    """A stub for each message, joint and energy that has no rule and is not declared unsupported."""
    needs = Needs(spec, algorithm)
    found = (needs.need(slot, factorisation, known) for slot in needs.slots(factorisation))
    return [_stub(spec, need, algorithm, known) for need in dict.fromkeys(found) if need and need.status == "missing"]


def _stub(spec: NodeSpec, need: Need, algorithm: type, known: Known) -> Stub:
    strict: dict[Read, tuple[type, ...]] = {}
    lenient: dict[Read, tuple[type, ...]] = {}
    for read in need.reads:
        is_known = known.issuperset(read.selector.names)
        guess = (PointMass,) if is_known else _arriving(spec, read.selector)
        for part in read.parts(need.target):
            strict[part] = guess
            lenient[part] = (*guess, PointMass) if _may_be_known(need, read) and Distribution not in guess else guess
    returned = _returned(spec, need.target) if need.target else ()
    returns = returned[0] if len(returned) == 1 else Distribution
    stub = Stub(spec, need.kind, need.target, algorithm, lenient, returns)
    return replace(stub, inputs=strict) if would_tie(stub) else stub


def _may_be_known(need: Need, read: Read) -> bool:
    """Whether a point mass can arrive here: not as a joint, nor on the target, from which it would split off."""
    selector, target = read.selector, need.target
    is_on_target = target is not None and selector.form in (Form.ONE, Form.OWN) and selector.name in target.names
    return selector.form is not Form.JOINT and not is_on_target


def _families(classes: list[type]) -> tuple[type, ...]:
    telling = (cls for cls in classes if not issubclass(cls, PointMass | families.Flat) and cls is not Distribution)
    return tuple(dict.fromkeys(map(family, telling)))


def _returned(spec: NodeSpec, selector: Selector) -> tuple[type, ...]:
    rules = [rule for rule in registry.rules(spec.node) if rule.target and rule.target.key == selector.key]
    return _families([cls for rule in rules if not rule.unsupported for cls in rule.returns])


def _arriving(spec: NodeSpec, selector: Selector) -> tuple[type, ...]:
    """What the node's rules already take or give on an interface or joint; else what is usual for its domain."""
    parameters = [p for rule in registry.rules(spec.node) if not rule.unsupported for p in rule.parameters]
    taken = [cls for parameter in parameters if parameter.selector.key == selector.key for cls in parameter.types]
    if found := _families(taken) or _returned(spec, selector):
        return found
    domains = [domain for name in selector.names for domain in spec.domain(name).alternatives]
    usual = tuple(dict.fromkeys(_USUAL_FAMILY.get(domain.name, Distribution) for domain in domains))
    if selector.form is not Form.JOINT:
        return (Distribution,) if Distribution in usual else usual
    if set(usual) <= {families.UnivariateNormal, families.MultivariateNormal}:
        return (families.MultivariateNormal,)
    return (families.Contingency if set(usual) <= {families.Bernoulli, families.Categorical} else Distribution,)
