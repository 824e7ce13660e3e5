"""Belief propagation through a finite node with a group, whose table is read from the definition for each length."""

import math
from dataclasses import replace

from mprules import distributions as d
from mprules.derive.expectations import identifier
from mprules.derive.fitting import NoClosedForm
from mprules.derive.subject import NODE, Drafts, Inputs, Subject
from mprules.rules.spec.selectors import Form, Read, Selector


def draft(subject: Subject) -> Drafts:
    spec, variables = subject.spec, subject.variables
    group, *others = sorted(spec.groups)
    if others or not (variables[group].is_choice and variables[spec.output].is_choice):
        raise NoClosedForm(
            f"{group} is a group, which is derived where it is the only one and, like the output, finite"
        )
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
        if name == group:
            rest = Read("m", Selector((group,), Form.OTHERS))
            inputs = {rest if read.selector.name == group else read: each for read, each in rule.inputs.items()}
            rule = replace(rule, target=Selector((group,), Form.OWN), inputs=inputs)
        drafts.rules.append(rule)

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
