"""Belief propagation through a node with a group. The definition gives each length's table or weights."""

import math
from dataclasses import replace

from mprules import distributions as d
from mprules.derive.expectations import identifier
from mprules.derive.fitting import NoClosedForm
from mprules.derive.readings import weights_at
from mprules.derive.subject import NODE, Drafts, Inputs, Subject
from mprules.rules.explain.stubs import Stub
from mprules.rules.spec.selectors import Form, Read, Selector

_PROBED_LENGTH = 3


def draft(subject: Subject) -> Drafts:
    spec, (group, *others) = subject.spec, sorted(subject.spec.groups)
    output, member = subject.variables[spec.output], subject.variables[group]
    if not others and member.is_choice and output.is_choice:
        return _finite(subject, group)
    if spec.is_deterministic and spec.inputs == (group,) and member.domain == output.domain == d.domains.real:
        return _affine(subject, group)
    raise NoClosedForm(f"{group} is a group, and the node is neither finite nor a weighted sum of its numbers alone")


def _towards_member(rule: Stub, group: str) -> Stub:
    rest = Read("m", Selector((group,), Form.OTHERS))
    inputs = {rest if read.selector.name == group else read: types for read, types in rule.inputs.items()}
    return replace(rule, target=Selector((group,), Form.OWN), inputs=inputs)


def _affine(subject: Subject, group: str) -> Drafts:
    spec, members, out = subject.spec, identifier(group), identifier(subject.spec.output)
    try:
        weights_at(subject.definition, max(spec.min_group_length, _PROBED_LENGTH))
    except d.NoClosedFormError:
        raise NoClosedForm(f"its output is not affine in {group}") from None
    offset, weights, terms, mean, variance, a = map(
        subject.reader().local, ("offset", "weights", "terms", "mean", "variance", "weight")
    )
    types: dict[str, tuple[type, ...]] = dict.fromkeys(spec.interfaces, (d.UnivariateNormal, d.PointMass))
    read = f"{offset}, {weights} = {subject.reading('weights_of', [NODE, f'len({members})'], ())}"
    sums = [
        read,
        f"{terms} = [(w, x) for w, x in zip({weights}, {members}, strict=True) if x is not None]",
        f"{mean} = {offset} + sum(w * x.mean for w, x in {terms})",
        f"{variance} = sum(w**2 * x.variance for w, x in {terms})",
    ]
    forwards = [
        f"if {members}.all(PointMass):",
        f"    return PointMass.of_rank(0, {mean})",
        f"return NormalMeanVariance({mean}, {variance})",
    ]
    backwards = [
        f"{a} = {weights}[list({members}).index(None)]",
        f"if isinstance({out}, PointMass) and {members}.all(PointMass):",
        f"    return Scaled(*linear_solution({a}, {out}.value - {mean}, ranks=(0, 0)))",
        f"return Scaled(convolve({out}, NormalMeanVariance(-{mean}, {variance})).pulled_back({a}), -log(abs({a})))",
    ]
    joint = [
        f'{terms} = {{f"{group}[{{k}}]": x for k, x in enumerate({members})}}',
        f"return linear_joint({out}.shifted(-{offset}), {terms}, dict(zip({terms}, {weights}, strict=True)))",
    ]
    rules = [
        subject.rule(spec.output, {group: types[group]}, {}, "NormalMeanVariance | PointMass", sums + forwards, "0"),
        _towards_member(
            subject.rule(group, types, {}, "Scaled[UnivariateNormal | PointMass]", sums + backwards), group
        ),
        subject.rule((group,), types, {}, "Distribution", [read, *joint]),
    ]
    return Drafts(rules[spec.output in subject.known :])


def _finite(subject: Subject, group: str) -> Drafts:
    spec, variables = subject.spec, subject.variables
    names = [name for name, variable in variables.items() if variable.is_choice]
    known: dict[str, tuple[type, ...]] = {name: (d.PointMass,) for name in variables if name not in names}
    types: dict[str, tuple[type, ...]] = {
        name: (d.Categorical if variables[name].shape else d.Bernoulli, d.PointMass) for name in names
    }
    drafts = Drafts(obstacles=dict.fromkeys(known, "the table is derived for a known value of it"))
    drafts.parameters, local = tuple(known), subject.reader().local("table")

    def table(length: str = f"len({identifier(group)})") -> str:
        return f"{local} = {subject.reading('table_of', [NODE, length], known)}"

    def arguments(target: str | None = None) -> str:
        return ", ".join(f"*{identifier(n)}" if n == group else "None" if n == target else identifier(n) for n in names)

    def axes(first: int) -> str:
        return f"range({'1, ' * first}len({local}.shape))"

    for name in [name for name in names if name not in subject.known]:
        family = types[name][0].__name__
        body = [table(), f"return Scaled(*{local}.{family.lower()}({arguments(name)}))"]
        m = {each: types[each] for each in names if each != name or each == group}
        m, q = (m | known, {}) if spec.is_deterministic else (m, known)
        rule = subject.rule(name, m, q, f"Scaled[{family}]", body)
        drafts.rules.append(_towards_member(rule, group) if name == group else rule)

    for first in (1,) if spec.is_deterministic or spec.output in subject.known else (0, 1):
        cluster, body = tuple(names[first:]), [table(), f"return {local}.joint({arguments()}, over={axes(first)})"]
        if spec.is_deterministic:
            drafts.rules += [] if known else [subject.rule(cluster, types, {}, "Contingency", body)]
            continue
        seen: Inputs = {spec.output: (d.PointMass,)} if first else {}
        drafts.rules.append(subject.rule(cluster, {n: types[n] for n in cluster}, seen | known, "Contingency", body))
        joint, fixed = f"q_{'_'.join(cluster)}", math.prod(subject.classes(name) for name in cluster if name != group)
        entries = f"math.prod({joint}.probabilities.shape[-2:])" + f" / {fixed}" * (fixed > 1)
        marginals = f"(0,): {identifier(spec.output)}, " * first + f"tuple({axes(first)}): {joint}"
        body = [
            table(f"round(math.log({entries}, {subject.classes(group)}))"),
            f"return {local}.energy({{{marginals}}})",
        ]
        drafts.rules.append(subject.rule(None, {}, seen | known | {cluster: (d.Contingency,)}, "Value", body))
    if not spec.is_deterministic:
        body = [table(), f"return {local}.energy({{(axis,): q for axis, q in enumerate([{arguments()}])}})"]
        drafts.rules.append(subject.rule(None, {}, types | known, "Value", body))
    return drafts
