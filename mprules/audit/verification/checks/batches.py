"""Holding a `batched` rule to what a loop gives."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mprules.audit.verification.cases.case import Case
from mprules.audit.verification.cases.extents import LARGEST, MIDDLE
from mprules.audit.verification.checks.invoke import Outcome, Raised, fault, run, same_outcome
from mprules.audit.verification.process.meter import Meter
from mprules.audit.verification.report.reproduction import literal
from mprules.distributions import Distribution, Flat, MissingOperationError, prod_over_batch, stack, take
from mprules.numerics.adapters import is_undeclared
from mprules.rules.spec.rule import Kind

_HINT = (
    "Any input, and any one parameter of it, may carry a leading batch axis. Index and sum from the last axis "
    "(`x[..., 0]`, `axis=-1`, `.mT`), or remove batched=True."
)
_TOTAL_HINT = (
    "What a rule returns stands for every element, so return an average and not a sum, and average only what "
    "enters linearly with a factor that the batch shares."
)


def longest_batch(case: Case, thorough: bool) -> int:
    """How many cases `check_batches` has a use for."""
    return LARGEST if thorough or any(size >= LARGEST for each in case.layout for size in each.shape) else MIDDLE


def check_batches(cases: Sequence[Case], meter: Meter, thorough: bool) -> None:
    """Stack cases that differ only in their numbers into batches, and compare each batch with a loop over it."""
    ports = [i for i, given in enumerate(cases[0].inputs) if not is_undeclared(type(given)) and type(given) is not Flat]
    looped: dict[Hashable, Outcome] = {}
    for size, batched, partly in _arrangements(cases[0], ports, len(cases), thorough):
        try:
            inputs = [
                _batch([case.inputs[index] for case in cases[:size]], partly) if index in batched else given
                for index, given in enumerate(cases[0].inputs)
            ]
        except TypeError:
            return
        batch = replace(cases[0], inputs=inputs)
        # Every batch starts with the first case, and a longer one with the elements of a shorter.
        keys = [index and (index, partly, *batched) for index in range(size)]
        try:
            for index, key in enumerate(keys):
                if key not in looped:
                    looped[key] = run(replace(batch, inputs=[_element(given, index) for given in inputs]), meter)
        except Raised:
            continue  # Inputs of different cases need not go together.
        _compare(batch, [looped[key] for key in keys], meter)


def _arrangements(case: Case, ports: list[int], most: int, thorough: bool) -> Iterator[tuple[int, list[int], bool]]:
    """The batch's size, the inputs that are batched, and whether only in their first parameter."""
    if not ports:
        return
    # A batch as long as an axis is where broadcasting goes wrong without an error.
    lengths = sorted({min(max(size, 2), most) for variable in case.layout for size in variable.shape or (2,)})
    yield from ((size, ports, False) for size in (lengths if not thorough else dict.fromkeys([1, *lengths, most])))
    if thorough:
        yield lengths[-1], ports, True
    if len(ports) > 1:
        yield from ((lengths[-1], [index], False) for index in (ports[:5] if thorough else ports[-1:]))
    if len(ports) > 2 and thorough:
        yield lengths[-1], ports[1:], False


def _batch(elements: list[Distribution], partly: bool) -> Distribution:
    batch = stack(elements)
    if not partly or len(batch.parameters) < 2:
        return batch
    try:
        return type(batch)(batch.params[0], *elements[0].params[1:])
    except ValueError:
        return batch


def _compare(batch: Case, looped: Sequence[Outcome], meter: Meter) -> None:
    size = len(looped)
    try:
        together = run(batch, meter, announce=True)
    except Raised as raised:
        after = f", a batch of {size}, where a loop works"
        raise fault("batch-mismatch", batch, f"{raised.who} {raised}", after, _HINT) from None
    if batch.rule.kind is not Kind.ENERGY and is_undeclared(type(together.value)):
        return  # Nothing says how to take an element of it.
    for index, alone in enumerate(looped):
        if {_length(together.value), _length(together.logscale)} - {None, size}:
            raise fault("batch-mismatch", batch, f"Returns {_shown(together)}", f", a batch of {size}", _HINT)
        element = Outcome(_element(together.value, index), _element(together.logscale, index), together.variables)
        if "rng" not in batch.rule.extras and not same_outcome(batch, element, alone):
            after = f", where element {index} alone gives {_shown(alone)}"
            raise fault("batch-mismatch", batch, f"Returns {_shown(together)}", after, _HINT)
    if "only_total" in batch.rule.extras and "rng" not in batch.rule.extras:
        _compare_totals(batch, together, size, meter)


def _compare_totals(batch: Case, together: Outcome, size: int, meter: Meter) -> None:
    try:
        expected = _total(together, size)
    except (ValueError, MissingOperationError):
        return  # These messages have no product, so no model asks for it.
    after = f", where the batch of {size} has the total {_shown(expected)}"
    try:
        found = _total(run(batch, meter, announce=True, only_total=True), size)
        if same_outcome(batch, found, expected):
            return
        outcome = f"adds up to {_shown(found)}"
    except (Raised, ValueError, MissingOperationError) as error:
        outcome = f"fails by {error}"
    raise fault("batch-mismatch", batch, f"With only_total, {outcome}", after, _TOTAL_HINT, "value_for_total")


def _total(outcome: Outcome, size: int) -> Outcome:
    value = outcome.value
    total = prod_over_batch(value, size) if isinstance(value, Distribution) else np.broadcast_to(value, size).sum()
    return Outcome(total, None, outcome.variables)


def _length(value: object) -> int | None:
    return len(value) if isinstance(value, np.ndarray) and value.ndim else getattr(value, "batch_size", None)


def _element(value: Any, index: int) -> Any:
    if isinstance(value, Distribution):
        return take(value, index)
    return value if _length(value) is None else value[index]


def _shown(outcome: Outcome) -> str:
    scale = "" if outcome.logscale is None else f" with log scale {literal(outcome.logscale, 6)}"
    return literal(outcome.value, 6) + scale
