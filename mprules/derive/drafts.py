"""Choosing how to derive a node, and keeping the drafts that it lacks."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mprules.audit.errors import AuditError
from mprules.derive import conjugate, finite, groups, linear
from mprules.derive.fitting import NoClosedForm
from mprules.derive.subject import SIZES_MATTER, Drafts, Subject, layouts
from mprules.rules.definition.budget import Budget
from mprules.rules.definition.evaluate import BrokenDefinition
from mprules.rules.explain.stubs import Stub, would_tie
from mprules.rules.resolve.delivery import mean_field
from mprules.rules.resolve.registry import registry
from mprules.rules.spec.node import Factorisation, NodeSpec
from mprules.rules.spec.type_relations import all_accepted


class Attempt(NamedTuple):
    drafts: Drafts
    is_mean_field: bool
    failure: str = ""
    """Why there are no drafts at all."""


def attempt(
    spec: NodeSpec, factorisation: Factorisation | None, known: frozenset[str], budget: Budget | None = None
) -> Attempt:
    """The drafts of the first derivation that fits. Without a factorisation, exact ones come first."""
    if not spec.has_definition:
        raise AuditError(f"{spec.name} has no definition to derive rules from. Give it function= or logpdf=.")
    is_mean_field = not spec.is_deterministic and factorisation == mean_field(spec)
    reasons = []
    try:
        with np.errstate(all="ignore"):
            subjects = [Subject(spec, layout, known, budget) for layout in layouts(spec, budget)]
            choices = [name for name, variable in subjects[0].variables.items() if variable.is_choice]
            exact = finite if spec.output in choices else linear
            if spec.groups:
                if is_mean_field:
                    raise NoClosedForm("mean-field messages are not derived for a node with a group")
                methods = [groups]
            elif spec.is_deterministic:
                methods = [exact]
            elif is_mean_field:
                methods = [conjugate]
            else:
                methods = [conjugate, finite] if choices == [spec.output] else [exact, conjugate]
                # An observation whose distribution a class picks has a table, once all else is known.
                methods += [finite] * (exact is linear and not known.issuperset(choices))
            for method in methods:
                try:
                    first, *others = (method.draft(subject) for subject in subjects)
                    if any(other != first for other in others):
                        raise NoClosedForm(SIZES_MATTER)
                    return Attempt(first, method is conjugate)
                except NoClosedForm as obstacle:
                    reasons.append(str(obstacle))
    except NoClosedForm as obstacle:
        reasons.append(str(obstacle))
    except BrokenDefinition as broken:
        raise AuditError(f"The definition of {spec.name} cannot be evaluated: {broken}. Mend it first.") from None
    is_array = len(reasons) > 1 and "is an array" in reasons[-1]
    return Attempt(Drafts(), is_mean_field, reasons[0 if is_array else -1])


def is_written(draft: Stub) -> bool:
    """Whether the node has a rule that takes all the draft's inputs, or would tie with it."""
    return would_tie(draft) or any(
        rule.algorithm is draft.algorithm
        and rule.accepts.keys() == draft.inputs.keys()
        and all(all_accepted(types, rule.accepts[read]) for read, types in draft.inputs.items())
        for rule in registry.rules_for(draft.spec.node, draft.kind, draft.target)
    )


def unwritten(drafts: Drafts) -> Drafts:
    return replace(drafts, rules=[rule for rule in drafts.rules if not is_written(rule)])
