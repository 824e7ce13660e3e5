"""Coverage that has been lost since a stored report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mprules.audit.coverage.stored import Json, read_json
from mprules.audit.coverage.table import Coverage
from mprules.audit.errors import AuditError
from mprules.distributions import Distribution
from mprules.rules.errors import Malformed
from mprules.rules.resolve.request import Request
from mprules.rules.resolve.resolution import best_matches
from mprules.rules.spec.rule import Kind, role_of
from mprules.rules.spec.selectors import Form, Read, parse_selector
from mprules.rules.spec.type_relations import admitted, descendants

_GONE = "the node is gone"


def lost_rules(path: Path, coverages: Sequence[Coverage]) -> list[str]:
    """A line for each rule that was removed or narrowed. Renaming, moving, widening, merging or splitting is fine."""
    stored = read_json(path)
    try:
        return [loss for node in stored["nodes"] for loss in _losses(node, coverages)]
    except (KeyError, TypeError, ValueError, Malformed) as error:
        message = f"{path} is damaged ({type(error).__name__}: {error}). Write it again with `mprules coverage`."
        raise AuditError(message) from None


def _losses(node: Json, coverages: Sequence[Coverage]) -> Iterator[str]:
    namesakes = [each for each in coverages if each.spec.name == node["name"]]
    coverage = min(namesakes, key=lambda each: each.spec.origin.module != node["module"], default=None)
    for row in node["rows"]:
        kind = Kind(row["kind"])
        role = role_of(kind, row["target"] and parse_selector(row["target"]))
        for rule in row["rules"]:
            if rule["status"] == "unsupported":
                continue
            reason = _why_lost(coverage, kind, row["target"], rule, node["algorithms"][0]) if coverage else _GONE
            if reason:
                yield f"{node['name']}, {role}: {rule['name']} ({reason})"


def _why_lost(coverage: Coverage, kind: Kind, written_target: object, rule: Json, old_default: str) -> str:
    spec = coverage.spec
    algorithms = {cls.__name__: cls for algorithm in coverage.algorithms for cls in algorithm.__mro__}
    if rule["algorithm"] not in algorithms:
        return f"the node has no rules under {rule['algorithm']}"
    classes = _classes_by_name(coverage)
    inputs: dict[Read, frozenset[type]] = {}
    try:
        target = None if written_target is None else spec.selector(written_target)
        for given in rule["inputs"]:
            if unknown := [name for name in given["types"] if name not in classes]:
                return f"no rule takes a {unknown[0]}"
            read = Read(given["channel"], spec.selector(given["selector"]))
            inputs |= dict.fromkeys(read.parts(target), frozenset(classes[name] for name in given["types"]))
    except Malformed as fault:
        return fault.message.rstrip(".")
    own = algorithms[rule["algorithm"]]
    was_default = old_default in algorithms and issubclass(algorithms[old_default], own)
    for algorithm in [own, spec.algorithm_type] if was_default else [own]:
        if unserved := _unserved(Request(kind, spec.node, target, algorithm, inputs)):
            return f"no rule takes {unserved.given} under {algorithm.__name__}"
    return ""


def _classes_by_name(coverage: Coverage) -> dict[str, type]:
    """Every class that an old annotation may name; of two namesakes, the one that the node's rules know."""
    taken = [cls for rule in coverage.rules for parameter in rule.parameters for cls in parameter.types]
    related = [each for cls in dict.fromkeys(taken) for each in (*descendants(cls), *cls.__mro__)]
    return {cls.__name__: cls for cls in (*descendants(Distribution), *related, *taken)}


def _unserved(request: Request) -> Request | None:
    """A case of the request that no rule serves, found by splitting its unions and families."""
    winners = best_matches(request)
    if winners and not winners[0].rule.unsupported:
        return None
    for read, classes in request.inputs.items():
        if read.selector.form in (Form.ALL, Form.OTHERS):
            continue  # A group may mix its classes, so one rule has to take them all.
        cases = sorted(classes, key=lambda cls: cls.__name__) if len(classes) > 1 else admitted(tuple(classes))
        if cases and (len(classes) > 1 or classes.isdisjoint(cases)):
            narrowed = (replace(request, inputs={**request.inputs, read: frozenset({cls})}) for cls in cases)
            return next(filter(None, map(_unserved, narrowed)), None)
    return request
