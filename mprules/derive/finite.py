"""Belief propagation through a node with finitely many values, whose table may depend on known numbers."""

import math
from contextlib import suppress
from itertools import product

import numpy as np
from scipy.special import logit

from mprules import distributions as d
from mprules.derive import polynomials as p
from mprules.derive.conjugate import with_square
from mprules.derive.expectations import MEAN_SQUARE, identifier
from mprules.derive.fitting import Function, NoClosedForm, Values
from mprules.derive.readings import MOST_ENTRIES, log_probability
from mprules.derive.subject import NODE, Drafts, Inputs, Subject
from mprules.distributions import Value, domains
from mprules.numerics.tables import Quantity

_MOST_FITTED_ENTRIES, _SUPPORT_DRAWS = 128, 400
_NEAR_CERTAIN = 1e-3
"""Nearer to 1 than this, a probability has lost digits of its log-odds."""


def draft(subject: Subject) -> Drafts:
    spec, drafts = subject.spec, Drafts()
    names = [name for name, variable in subject.variables.items() if variable.is_choice]
    known: dict[str, tuple[type, ...]] = {name: (d.PointMass,) for name in subject.variables if name not in names}
    types: dict[str, tuple[type, ...]] = {
        name: (d.Categorical if subject.variables[name].shape else d.Bernoulli, d.PointMass) for name in names
    }
    is_observation = spec.output in known
    note = f"The {'log-densities' if is_observation else 'probabilities'}, indexed by [{', '.join(names)}]."
    if (entries := math.prod(map(subject.classes, names))) > MOST_ENTRIES:
        raise NoClosedForm(f"its table has {entries} entries, and the limit is {MOST_ENTRIES}")
    try:
        code = f"FactorTable({_entries(subject, names, list(known))}{', logs=True' * is_observation})"
    except NoClosedForm:
        code = subject.reading("table_of", [NODE], known)
    if known:
        table = f"{subject.prefix}_table({', '.join(map(identifier, known))})"
        signature = ", ".join(f"{identifier(name)}: PointMass" for name in known)
        drafts.helpers.append(
            f'def {subject.prefix}_table({signature}) -> FactorTable:\n    """{note}"""\n    return {code}'
        )
    else:
        table = f"{subject.prefix.upper()}_TABLE"
        drafts.helpers.append(f"# {note}\n{table} = {code}")
    drafts.obstacles = dict.fromkeys(known, "the table is derived for a known value of it")
    drafts.parameters = tuple(known)
    everything = ", ".join(map(identifier, names))

    for name in [name for name in names if name not in subject.known]:
        family = types[name][0].__name__
        arguments = ", ".join("None" if each == name else identifier(each) for each in names)
        m = {each: types[each] for each in names if each != name}
        body = [f"return Scaled(*{table}.{family.lower()}({arguments}))"]
        m, marginal = (m | known, {}) if spec.is_deterministic else (m, known)
        drafts.rules.append(subject.rule(name, m, marginal, f"Scaled[{family}]", body))

    if spec.is_deterministic and len(names) > 2:
        joint = f"{table}.joint({everything}, over={tuple(range(1, len(names)))})"
        blocks = [f"{tuple(names[1:])}: {joint}", *(f"({name!r},): {identifier(name)}" for name in known)]
        body = [f"return FactorizedCluster({{{', '.join(blocks)}}})" if known else f"return {joint}"]
        m = types if len(names) > 3 else types | {name: types[name][:1] for name in names[1:]}
        drafts.rules.append(
            subject.rule(spec.inputs, m | known, {}, "FactorizedCluster" if known else "Contingency", body)
        )
    for cluster in subject.clusters(names):
        axes, rest = tuple(map(names.index, cluster)), [name for name in names if name not in cluster]
        marginals = [f"({names.index(name)},): {identifier(name)}" for name in rest]
        q: Inputs = {name: types[name][-1:] if cluster else types[name] for name in rest}
        q |= known.items()
        if cluster:
            m, body = {name: types[name][:1] for name in cluster}, [f"return {table}.joint({everything}, over={axes})"]
            drafts.rules.append(subject.rule(cluster, m, q, "Contingency", body))
            q, marginals = q | {cluster: (d.Contingency,)}, [f"{axes}: q_{'_'.join(cluster)}", *marginals]
        drafts.rules.append(subject.rule(None, {}, q, "Value", [f"return {table}.energy({{{', '.join(marginals)}}})"]))
    return drafts


def _entries(subject: Subject, names: list[str], parameters: list[str]) -> str:
    """The table as nested lists of code."""
    classes = [np.eye(v.size) if v.shape else np.arange(2.0) for v in map(subject.variables.__getitem__, names)]
    shape = tuple(map(len, classes))
    if parameters and math.prod(shape) > _MOST_FITTED_ENTRIES:
        raise NoClosedForm("its table is too long to print")
    rows = list(product(*classes))
    if parameters:
        entries = [_formula(subject, dict(zip(names, row, strict=True)), parameters) for row in rows]
    else:
        values = _probability(subject, dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)))
        entries = [subject.constants.text(value) for value in np.nan_to_num(values)]
    for length in reversed(shape):
        entries = [f"[{', '.join(entries[start : start + length])}]" for start in range(0, len(entries), length)]
    return entries[0]


def _probability(subject: Subject, values: Values) -> Value:
    return np.exp(log_probability(subject.definition, subject.table(values)))


def _formula(subject: Subject, row: Values, parameters: list[str]) -> str:
    """One entry as a polynomial in the parameters, or the exponential or logistic function of one."""
    variables = [subject.variables[name] for name in parameters]

    def with_row(values: Values) -> Values:
        return {**{name: np.repeat([x], len(values[parameters[0]]), 0) for name, x in row.items()}, **values}

    def entry(values: Values) -> Value:
        return _probability(subject, with_row(values))

    if subject.spec.output in parameters:
        return _log_density(subject, lambda values: subject.log_density(with_row(values)), variables)
    for link, template in ((np.asarray, "{}"), (np.log, "exp({})"), (_log_odds, "expit({})")):
        with suppress(NoClosedForm):
            found = subject.fitter.fit(lambda values: link(entry(values)), variables, "an entry")  # noqa: B023
            for name in [v.name for v in variables if v.domain == domains.unit_interval and link is np.asarray]:
                if min(found.values(), default=0) < 0:
                    found = p.with_complement(found, name)
            return template.format(subject.reader().written(found))
    raise NoClosedForm(f"its table is no polynomial, exponential or logistic function of {', '.join(parameters)}")


def _log_density(subject: Subject, function: Function, variables: list[Quantity]) -> str:
    """An observation's density underflows in its tails, so its entry stays a logarithm."""
    if not np.isfinite(function(subject.fitter.draw(variables, _SUPPORT_DRAWS))).all():
        raise NoClosedForm("its density is zero or undefined on part of the declared domains")
    terms, residual = with_square(
        subject, subject.fitter.fit(function, variables, "its log-density"), function, variables
    )
    square = f"({subject.reader().written(residual)}) ** 2"
    return subject.reader().written(terms, lambda statistic, _: square if statistic.template == MEAN_SQUARE else None)


def _log_odds(probability: Value) -> Value:
    return np.where(probability < 1 - _NEAR_CERTAIN, logit(probability), np.nan)
