"""Rules that tie: duplicates, and overlaps that no narrower rule settles."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from mprules.audit.issues import RuleIssue, issue, mention
from mprules.audit.static.ties import Signature, Table
from mprules.rules.resolve.registry import registry
from mprules.rules.spec.rule import Rule
from mprules.rules.spec.selectors import Form, Read, Selector
from mprules.rules.spec.type_relations import Union, meet, union


def check_ties(rules: Sequence[Rule]) -> Iterator[RuleIssue]:
    """The ties in which one of `rules` takes part, whichever package declares the other rule."""
    covered = set(rules)
    tables: dict[object, list[Rule]] = defaultdict(list)
    for node in dict.fromkeys(rule.node for rule in rules):
        for rule in registry.rules(node):
            # A nearer algorithm, or a rule that needs no point mass swapped, wins outright: only these compete.
            tables[node, rule.kind, rule.target, rule.algorithm, frozenset(rule.accepts)].append(rule)
    for rivals in tables.values():
        if len(rivals) > 1 and not covered.isdisjoint(rivals):
            yield from _check_table(rivals, covered)


def _check_table(rivals: list[Rule], covered: set[Rule]) -> Iterator[RuleIssue]:
    slots = _slots(rivals[0])
    groups = [index for index, read in enumerate(slots) if read.selector.form in (Form.ALL, Form.OTHERS)]
    table = Table([tuple(_accepted(rule, read) for read in slots) for rule in rivals], groups)
    seen = set()
    for empty in _emptiable(rivals[0], slots):
        for earlier, later, inputs in table.ties(empty):
            other, rule = sorted((rivals[earlier], rivals[later]), key=covered.__contains__)
            if rule in covered and (earlier, later) not in seen:
                seen.add((earlier, later))
                yield _duplicate(rule, other) if inputs is None else _ambiguous(rule, other, slots, inputs)


def _slots(rule: Rule) -> list[Read]:
    """The inputs whose classes vary independently: a group that does not share the target's index is one."""
    indexed = rule.spec.matched_with(rule.target.name) if rule.target else frozenset()
    return [
        part
        for parameter in rule.parameters
        for part in parameter.read.parts(rule.target if parameter.selector.name in indexed else None)
    ]


def _accepted(rule: Rule, slot: Read) -> Union:
    return rule.accepts[slot.parts(rule.target)[0]]


def _emptiable(rule: Rule, slots: list[Read]) -> Iterator[list[int]]:
    """Each set of slots that can be without members at once, the empty set first."""
    together: dict[frozenset[str], list[int]] = defaultdict(list)
    for index, (_, selector) in enumerate(slots):
        if rule.spec.min_group_length < {Form.ALL: 1, Form.OTHERS: 2}.get(selector.form, 0):
            together[rule.spec.matched_with(selector.name)].append(index)
    for size in range(len(together) + 1):
        for chosen in combinations(together.values(), size):
            yield [index for indices in chosen for index in indices]


def _duplicate(rule: Rule, other: Rule) -> RuleIssue:
    message = f"It has the same target, algorithm and input types as {mention(other, rule)}."
    return issue("duplicate-rule", rule, message, "Remove one, or move one to an algorithm of its own.")


def _ambiguous(rule: Rule, other: Rule, slots: list[Read], inputs: Signature) -> RuleIssue:
    given = dict(zip(slots, inputs, strict=True))
    shown = ", ".join(f"{read}: {union(classes) or 'no members'}" for read, classes in given.items())
    message = f"It ties with {mention(other, rule)} on ({shown}): neither is more specific."
    if empty := [read.selector for read, classes in given.items() if not classes]:
        return issue("ambiguous-short-group", rule, message, _longer_group(rule, empty))
    hint = "Add that rule, or narrow the annotations of one of the two."
    return issue("ambiguous-rules", rule, f"{message} A rule for ({_settling(rule, other)}) would settle it.", hint)


def _longer_group(rule: Rule, empty: list[Selector]) -> str:
    length = 2 if any(selector.form is Form.OTHERS for selector in empty) else 1
    return f"Declare min_group_length={length} on {rule.spec.name}, or make one rule accept all that the other does."


def _settling(rule: Rule, other: Rule) -> str:
    """The parameters of the rule that is more specific than both, and takes all that they share."""
    # Where one reads a whole group and the other its two parts, the parts can say more.
    finer = max(rule, other, key=lambda each: len(each.parameters))
    narrowed = (
        parameter._replace(types=meet(_accepted(rule, parameter.read), _accepted(other, parameter.read)))
        for parameter in finer.parameters
    )
    return ", ".join(f"{parameter.name}: {parameter.annotation}" for parameter in narrowed)
