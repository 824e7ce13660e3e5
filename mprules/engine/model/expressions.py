"""A model's factors with those of its unnamed variables, and with nested sums merged."""

import operator
from collections import Counter
from dataclasses import replace

from mprules.engine.errors import ModelError
from mprules.engine.model.arguments import slots_of
from mprules.engine.model.variables import Factor, Variable, require_distinct


def with_unnamed(factors: list[Factor]) -> list[Factor]:
    """The factors with those of the unnamed variables they use, each after its inputs', and sums flattened."""
    defined: set[Variable] = set()
    ordered: list[Factor] = []
    waiting = [(factor, False) for factor in reversed(factors)]
    while waiting:
        factor, inputs_done = waiting.pop()
        if inputs_done:
            ordered.append(factor)
        elif not (factor.defines and factor.variables[0] in defined):
            if factor.defines:
                defined.add(factor.variables[0])
            waiting.append((factor, True))
            for variable in factor.variables:
                if (source := variable.start or variable).factor and source not in defined:
                    waiting.append((source.factor, False))
    return _flattened(ordered)


def _flattened(factors: list[Factor]) -> list[Factor]:
    sums = [factor for factor in factors if factor.defines and factor.spec.node is operator.add]
    if len(sums) < 2:
        return factors
    used = (each.start or each for factor in factors for each in factor.variables[factor.defines :])
    uses = Counter(each for each in used if each.name is None)
    inner = {
        term: term.factor
        for factor in sums
        for term in factor.variables[1:]
        if uses.get(term) == 1 and term.factor and term.factor.spec is factor.spec and term.plate is factor.plate
    }
    if not inner:
        return factors
    flat: dict[Factor, Factor | None] = dict.fromkeys(inner.values())
    for factor in (factor for factor in sums if factor not in flat):
        terms, waiting = [factor.variables[0]], factor.variables[:0:-1]
        while waiting:
            term = waiting.pop()
            if term in inner:
                waiting += inner[term].variables[:0:-1]
            else:
                terms.append(term)
        try:
            require_distinct(terms)
        except ModelError as error:
            raise ModelError(f"In the sum at {factor.site}: {error}") from None
        flat[factor] = replace(factor, variables=terms, slots=slots_of(factor.spec, (len(terms) - 1,)))
    return [kept for factor in factors if (kept := flat.get(factor, factor))]
